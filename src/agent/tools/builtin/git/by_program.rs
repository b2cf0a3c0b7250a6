//! The same answers from the `git` program, for repositories that libgit2 gets wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::process::Command;

use git2::Oid;

use super::{Page, Query, Span, Subcommand};
use crate::agent::tools::text::bounded;
use crate::agent::tools::workspace::or_dot;
use crate::agent::tools::{ToolError, ToolResult, git_command, paths_in, run_git};

/// Nothing that a submodule's or the repository's config names is run for a diff.
const PLAIN_DIFF: [&str; 3] = ["--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"];

impl Query<'_> {
    /// Only commit ids and a vetted path reach the command line.
    pub(super) fn ask_git_program(&self, page: &mut Page) -> Result<(), ToolError> {
        let mut command = git_command(self.root);
        let shape = if self.call.stat { "--stat" } else { "-p" };
        let is_range = self.revision.is_some_and(|revision| revision.contains(".."));
        let mut path = Some(or_dot(&self.relative));
        match self.call.command {
            Subcommand::Status => command.args(["status", "--short", "--branch", "-uall", PLAIN_DIFF[2]]),
            Subcommand::Log => {
                path = path.filter(|_| self.scope.parent().is_some());
                let count = format!("--max-count={}", page.end_line.min(1 << 30));
                command.args(["log", "--format=%h %as (%an) %s", "--no-show-signature", &count]);
                command.arg(self.span_as_ids()?.replace("...", ".."))
            }
            Subcommand::Diff => {
                command.args(["diff", shape]).args(PLAIN_DIFF);
                command.args((self.call.staged && !is_range).then_some("--cached"));
                let has_commit = self.revision.is_some() || self.repository.head().is_ok();
                command.args(has_commit.then(|| self.span_as_ids()).transpose()?)
            }
            Subcommand::Show => match self.named_commit()? {
                commit if self.has_file(&commit) && !self.call.stat => {
                    path = None;
                    command.args(["cat-file", "blob", &format!("{}:{}", commit.id(), self.scope.display())])
                }
                commit => {
                    command.args(["show", shape, "--date=short", &commit.id().to_string()]).args(PLAIN_DIFF)
                }
            },
            Subcommand::Blame => {
                let commit = self.named_commit()?.id().to_string();
                command.args(["blame", "--no-textconv", "--date=short", &commit])
            }
        };
        command.args(path.into_iter().flat_map(|path| [Path::new("--"), path]));
        page.push(&first_output(command)?);

        if self.call.command == Subcommand::Diff && !self.call.staged && !is_range {
            let mut command = git_command(self.root);
            command.args(["ls-files", "--others", "--exclude-standard", "--"]).args(path);
            for untracked in first_output(command)?.lines() {
                page.push(&format!("new file, not shown: {untracked}\n"));
            }
        }
        Ok(())
    }

    /// The commit and the length of each run of lines, unless `git` is missing. On a file with a long
    /// history libgit2 takes twenty times as long.
    pub(super) fn blame_by_program(&self, newest: Oid) -> Option<Vec<(Oid, usize)>> {
        let mut command = git_command(self.root);
        command
            .args(["blame", "--incremental", "--no-textconv", &newest.to_string(), "--"])
            .arg(&self.relative);
        let output = run_git(&mut command).ok()?;
        // Only the head of a hunk is a commit and three numbers: the old line, the line and the length.
        let hunk = |line: &str| {
            let [commit, _, first, length] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            let commit = Oid::from_str_ext(commit, self.repository.object_format()).ok()?;
            Some((first.parse::<usize>().ok()?, (commit, length.parse().ok()?)))
        };
        let hunks: BTreeMap<_, _> = String::from_utf8_lossy(&output).lines().filter_map(hunk).collect();
        Some(hunks.into_values().collect())
    }

    /// libgit2 drops a `!name` rule that undoes a rule of another ignore file, so `git` says which
    /// files are untracked, if it is installed. It is not asked for the whole status or diff, for
    /// which it would run the filters that the repository's config names.
    pub(super) fn unignore_what_git_lists(&self) -> Result<(), ToolError> {
        let mut command = git_command(self.root);
        command.args(["ls-files", "-z", "--others", "--exclude-standard", "--full-name", "--"]);
        let untracked = run_git(command.arg(or_dot(&self.relative))).unwrap_or_default();
        let with_folders: BTreeSet<_> = paths_in(&untracked).flat_map(Path::ancestors).collect();
        let mut rules = String::new();
        for path in with_folders.into_iter().filter(|path| path.parent().is_some()) {
            if self.repository.is_path_ignored(path)? {
                let pattern = pattern_for(path);
                // The first rule is what keeps the second from being dropped.
                rules += &format!("/{pattern}\n!/{pattern}\n");
            }
        }
        Ok(self.repository.add_ignore_rule(&rules)?)
    }

    fn span_as_ids(&self) -> Result<String, ToolError> {
        Ok(match self.span()? {
            Span::One(commit) => commit.id().to_string(),
            Span::Range { from, to, from_fork } => {
                format!("{}{}{}", from.id(), if from_fork { "..." } else { ".." }, to.id())
            }
        })
    }
}

/// The path as an ignore rule spells it.
fn pattern_for(path: &Path) -> String {
    let spell = |letter| match letter {
        '*' | '?' | '[' | '\\' | ' ' => format!("\\{letter}"),
        _ if letter.is_ascii_control() => "?".to_owned(),
        char::REPLACEMENT_CHARACTER => "*".to_owned(),
        _ => letter.to_string(),
    };
    path.to_string_lossy().chars().map(spell).collect()
}

/// What git prints, as far as any page can reach.
fn first_output(mut command: Command) -> ToolResult {
    const MOST_BYTES: usize = 16 << 20;
    let run = move || -> std::io::Result<(String, bool)> {
        let (reader, writer) = std::io::pipe()?;
        let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        drop(command);
        let mut output = Vec::new();
        reader.take(MOST_BYTES as u64).read_to_end(&mut output)?;
        let succeeded = child.wait()?.success() || output.len() == MOST_BYTES;
        Ok((String::from_utf8_lossy(&output).into_owned(), succeeded))
    };
    match run().map_err(|error| ToolError(format!("this repository needs the `git` program: {error}")))? {
        (output, true) => Ok(output),
        (output, false) => Err(ToolError(bounded(output, "git failed"))),
    }
}
