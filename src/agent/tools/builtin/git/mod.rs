//! `git`, which only reads.

mod by_program;

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{
    BlameOptions, Commit, Diff, DiffFormat, DiffOptions, DiffStatsFormat, Oid, Repository, Sort, Status,
    StatusOptions, Tree,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Lookup, ToolError, ToolResult, Workspace};
use crate::agent::tools::text::{OUTPUT_LIMIT, excerpt, looks_binary};
use crate::agent::tools::workspace::is_in_kin_folder;
use crate::agent::tools::{needs_git_program, repository_around};

/// Reads the git repository. `diff` with no revision shows every uncommitted change, new files
/// included; `main...HEAD` shows what a branch adds. `show` gives a commit, or with `path` that
/// file as it was.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Git {
    #[serde(alias = "subcommand", alias = "action")]
    command: Subcommand,
    /// A commit, or for log and diff a range such as `main..HEAD`.
    #[serde(alias = "rev", alias = "ref")]
    revision: Option<String>,
    /// Only this file or folder. blame needs one.
    path: Option<String>,
    /// For diff: only what is staged.
    #[serde(default)]
    staged: bool,
    /// For diff and show: only the changed files and their line counts.
    #[serde(default)]
    stat: bool,
    /// The first line of the output to give, counted from 1.
    offset: Option<usize>,
    /// The most lines to give; for log, which has one commit a line, 30 by default.
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Subcommand {
    Status,
    Log,
    Diff,
    Show,
    Blame,
}

impl Lookup for Git {
    const NAME: &str = "git";

    fn look(&self, workspace: &Workspace, cancel: &CancellationToken) -> ToolResult {
        let root = workspace.real_root()?;
        let repository = repository_around(root).map_err(|error| match error.code() {
            git2::ErrorCode::NotFound => ToolError::new("the workspace is not in a git repository"),
            _ => error.into(),
        })?;
        let checkout = repository.workdir().and_then(|checkout| checkout.canonicalize().ok());
        let prefix = (checkout.and_then(|checkout| Some(root.strip_prefix(checkout).ok()?.to_owned())))
            .ok_or_else(|| ToolError::new("the workspace is not a checkout of its repository"))?;

        let (revision, path) = match self.revision.as_deref().map(|text| text.split_once(':').ok_or(text)) {
            Some(Ok((revision, path))) => (Some(revision), Some(path)),
            Some(Err(revision)) => (Some(revision), self.path.as_deref()),
            None => (None, self.path.as_deref()),
        };
        let relative = workspace.resolve_for_reading(path.unwrap_or("."))?;
        let default_lines = if self.command == Subcommand::Log { 30 } else { usize::MAX };
        let mut page = Page::new(self.offset.unwrap_or(1), self.limit.unwrap_or(default_lines));
        let scope = prefix.iter().chain(&relative).collect();
        let revision = revision.filter(|revision| !revision.is_empty());
        let query = Query { call: self, repository, root, prefix, relative, scope, revision, cancel };
        query.answer(&mut page)?;
        Ok(page.finish())
    }
}

struct Query<'a> {
    call: &'a Git,
    repository: Repository,
    root: &'a Path,
    /// The workspace inside the checkout.
    prefix: PathBuf,
    /// The path asked for, inside the workspace.
    relative: PathBuf,
    /// The same path inside the checkout. Nothing outside it is shown.
    scope: PathBuf,
    revision: Option<&'a str>,
    cancel: &'a CancellationToken,
}

/// The commits that a revision names.
enum Span<'a> {
    One(Commit<'a>),
    Range { from: Commit<'a>, to: Commit<'a>, from_fork: bool },
}

impl Query<'_> {
    fn answer(&self, page: &mut Page) -> Result<(), ToolError> {
        if self.call.command == Subcommand::Blame && self.relative.as_os_str().is_empty() {
            return Err(ToolError::new("blame needs the path of a file"));
        }
        match self.call.command {
            _ if needs_git_program(&self.repository) => self.ask_git_program(page),
            Subcommand::Log => self.log(page),
            Subcommand::Status => self.status(page),
            Subcommand::Diff => self.diff(page),
            Subcommand::Show => self.show(page),
            Subcommand::Blame => self.blame(page),
        }
    }

    fn commit(&self, name: &str) -> Result<Commit<'_>, ToolError> {
        let object = self.repository.revparse_single(if name.is_empty() { "HEAD" } else { name });
        object.and_then(|object| object.peel_to_commit()).map_err(|error| {
            let branches = self.repository.branches(None).into_iter().flatten().flatten();
            let mut names: Vec<String> = (branches
                .filter_map(|(branch, _)| Some(branch.get().shorthand().ok()?.to_owned())))
            .filter(|name| !name.starts_with("kin-wf/"))
            .collect();
            names.sort();
            names.truncate(20);
            ToolError(format!("no such commit: {}; the branches are [{}]", error.message(), names.join(", ")))
        })
    }

    fn named_commit(&self) -> Result<Commit<'_>, ToolError> {
        self.commit(self.revision.unwrap_or_default())
    }

    fn span(&self) -> Result<Span<'_>, ToolError> {
        let Some((from, to)) = self.revision.and_then(|range| range.split_once("..")) else {
            return self.named_commit().map(Span::One);
        };
        let from_fork = to.starts_with('.');
        Ok(Span::Range { from: self.commit(from)?, to: self.commit(to.trim_start_matches('.'))?, from_fork })
    }

    /// The old side of a diff, and the new side unless that is the files or the index.
    fn sides(&self) -> Result<(Option<Oid>, Option<Oid>), ToolError> {
        if self.revision.is_none() && self.repository.head().is_err() {
            return Ok((None, None));
        }
        Ok(match self.span()? {
            Span::One(commit) => (Some(commit.id()), None),
            Span::Range { from, to, from_fork: false } => (Some(from.id()), Some(to.id())),
            Span::Range { from, to, .. } => {
                (Some(self.repository.merge_base(from.id(), to.id())?), Some(to.id()))
            }
        })
    }

    fn tree(&self, commit: Option<Oid>) -> Result<Option<Tree<'_>>, git2::Error> {
        commit.map(|commit| self.repository.find_commit(commit)?.tree()).transpose()
    }

    /// What a commit has at the scope.
    fn entry(&self, commit: &Commit<'_>) -> Option<(Oid, i32)> {
        if self.scope.as_os_str().is_empty() {
            return Some((commit.tree_id(), git2::FileMode::Tree.into()));
        }
        commit.tree().ok()?.get_path(&self.scope).ok().map(|entry| (entry.id(), entry.filemode()))
    }

    fn has_file(&self, commit: &Commit<'_>) -> bool {
        self.entry(commit).is_some_and(|(_, mode)| mode != i32::from(git2::FileMode::Tree))
    }

    /// A path of the repository as the file tools take it, unless it is hidden from them.
    fn in_workspace<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.strip_prefix(&self.prefix).ok().filter(|relative| !is_in_kin_folder(relative))
    }

    fn status(&self, page: &mut Page) -> Result<(), ToolError> {
        let head = self.repository.find_reference("HEAD")?;
        let branch = head.symbolic_target()?.map(|name| name.trim_start_matches("refs/heads/"));
        page.push(&format!("## {}\n", branch.unwrap_or("HEAD (no branch)")));
        self.unignore_what_git_lists()?;
        let mut options = StatusOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true).disable_pathspec_match(true);
        if self.scope.parent().is_some() {
            options.pathspec(&self.scope)?;
        }
        for entry in self.repository.statuses(Some(&mut options))?.iter() {
            let Some(path) = self.in_workspace(Path::new(std::ffi::OsStr::from_bytes(entry.path_bytes())))
            else {
                continue;
            };
            let letter = |flags: [Status; 4]| {
                let mut letters = flags.into_iter().zip("AMDT".chars());
                letters.find(|&(flag, _)| entry.status().contains(flag)).map_or(' ', |(_, letter)| letter)
            };
            let staged =
                [Status::INDEX_NEW, Status::INDEX_MODIFIED, Status::INDEX_DELETED, Status::INDEX_TYPECHANGE];
            let unstaged = [Status::WT_NEW, Status::WT_MODIFIED, Status::WT_DELETED, Status::WT_TYPECHANGE];
            let (staged, unstaged) = match entry.status() {
                status if status.is_conflicted() => ('U', 'U'),
                Status::WT_NEW => ('?', '?'),
                _ => (letter(staged), letter(unstaged)),
            };
            page.push(&format!("{staged}{unstaged} {}\n", path.display()));
        }
        Ok(())
    }

    fn log(&self, page: &mut Page) -> Result<(), ToolError> {
        let mut walk = self.repository.revwalk()?;
        // Any other order reads the whole history before the first commit.
        walk.set_sorting(Sort::NONE)?;
        match self.span()? {
            Span::One(commit) => walk.push(commit.id())?,
            Span::Range { from, to, .. } => walk.push(to.id()).and_then(|()| walk.hide(from.id()))?,
        }
        for id in walk.take_while(|_| !self.cancel.is_cancelled()) {
            let commit = self.repository.find_commit(id?)?;
            if self.scope.parent().is_some() {
                let entry = self.entry(&commit);
                let is_root_without_it = commit.parent_count() == 0 && entry.is_none();
                if is_root_without_it || commit.parents().any(|parent| self.entry(&parent) == entry) {
                    continue;
                }
            }
            let subject = excerpt(commit.summary_bytes().unwrap_or_default(), || 0);
            if !page.push(&format!("{} {subject}\n", byline(&commit))) {
                break;
            }
        }
        Ok(())
    }

    fn diff_options(&self) -> Result<DiffOptions, git2::Error> {
        let mut options = DiffOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true).show_untracked_content(true);
        options.disable_pathspec_match(true).include_typechange(true).max_size(16 << 20);
        if self.scope.parent().is_some() {
            options.pathspec(&self.scope)?;
        }
        Ok(options)
    }

    fn diff(&self, page: &mut Page) -> Result<(), ToolError> {
        let (old, new) = self.sides()?;
        let (old, new, options) = (self.tree(old)?, self.tree(new)?, &mut self.diff_options()?);
        let diff = match new {
            Some(new) => self.repository.diff_tree_to_tree(old.as_ref(), Some(&new), Some(options))?,
            None if self.call.staged => {
                self.repository.diff_tree_to_index(old.as_ref(), None, Some(options))?
            }
            None => {
                self.unignore_what_git_lists()?;
                self.repository.diff_tree_to_workdir_with_index(old.as_ref(), Some(options))?
            }
        };
        self.print_diff(diff, page)
    }

    fn print_diff(&self, mut diff: Diff<'_>, page: &mut Page) -> Result<(), ToolError> {
        diff.find_similar(None)?;
        if self.call.stat {
            page.push(&String::from_utf8_lossy(&diff.stats()?.to_buf(DiffStatsFormat::FULL, 200)?));
            return Ok(());
        }
        let printed = diff.print(DiffFormat::Patch, |delta, _, line| {
            let origin = Some(line.origin()).filter(|origin| "+- ".contains(*origin)).map(String::from);
            let is_hidden = delta.new_file().path().is_none_or(|path| self.in_workspace(path).is_none());
            is_hidden || page.push(&(origin.unwrap_or_default() + &String::from_utf8_lossy(line.content())))
        });
        if page.is_full { Ok(()) } else { Ok(printed?) }
    }

    fn file_at(&self, commit: &Commit<'_>) -> Result<String, ToolError> {
        let (path, short) = (self.relative.display(), short_id(commit.id()));
        let blob = self.entry(commit).and_then(|(id, _)| self.repository.find_blob(id).ok());
        match blob.as_ref().map(git2::Blob::content) {
            None => Err(ToolError(format!("{short} has no file {path}"))),
            Some(content) if looks_binary(content) => Err(ToolError(format!("{path} is a binary file"))),
            Some(content) => Ok(String::from_utf8_lossy(content).into_owned()),
        }
    }

    fn show(&self, page: &mut Page) -> Result<(), ToolError> {
        let commit = self.named_commit()?;
        if self.has_file(&commit) && !self.call.stat {
            page.push(&self.file_at(&commit)?);
            return Ok(());
        }
        page.push(&format!(
            "{}\n{}\n\n",
            byline(&commit),
            String::from_utf8_lossy(commit.message_bytes()).trim()
        ));
        let (old, new) = (self.tree(commit.parent_id(0).ok())?, commit.tree()?);
        let diff =
            self.repository.diff_tree_to_tree(old.as_ref(), Some(&new), Some(&mut self.diff_options()?))?;
        self.print_diff(diff, page)
    }

    fn blame(&self, page: &mut Page) -> Result<(), ToolError> {
        let commit = self.named_commit()?;
        let text = self.file_at(&commit)?;
        let hunks = match self.blame_by_program(commit.id()) {
            Some(hunks) => hunks,
            None => {
                let mut options = BlameOptions::new();
                let blame =
                    self.repository.blame_file(&self.scope, Some(options.newest_commit(commit.id())))?;
                blame.iter().map(|hunk| (hunk.final_commit_id(), hunk.lines_in_hunk())).collect()
            }
        };
        let mut lines = (1..).zip(text.lines());
        for (commit, length) in hunks {
            let byline = byline(&self.repository.find_commit(commit)?);
            for (number, line) in lines.by_ref().take(length) {
                page.push(&format!("{byline} {number}\t{}\n", excerpt(line.as_bytes(), || 0)));
            }
        }
        Ok(())
    }
}

fn short_id(id: Oid) -> String {
    id.to_string().chars().take(10).collect()
}

fn byline(commit: &Commit<'_>) -> String {
    let author = commit.author();
    let local_time = author.when().seconds().saturating_add(i64::from(author.when().offset_minutes()) * 60);
    let date = jiff::Timestamp::from_second(local_time).unwrap_or_default().strftime("%Y-%m-%d");
    format!("{} {date} ({})", short_id(commit.id()), String::from_utf8_lossy(author.name_bytes()))
}

/// A window of lines onto an output, bounded in bytes.
struct Page {
    text: String,
    next_line: usize,
    first_line: usize,
    end_line: usize,
    is_full: bool,
}

impl Page {
    fn new(offset: usize, limit: usize) -> Self {
        let first_line = offset.max(1);
        let end_line = first_line.saturating_add(limit.max(1));
        Self { text: String::new(), next_line: 1, first_line, end_line, is_full: false }
    }

    /// Returns whether there is room for more.
    fn push(&mut self, lines: &str) -> bool {
        for line in lines.split_inclusive('\n') {
            self.is_full |= self.next_line == self.end_line || self.text.len() >= OUTPUT_LIMIT;
            if self.is_full {
                return false;
            }
            if self.next_line >= self.first_line {
                let kept = line.floor_char_boundary(2000);
                self.text.push_str(&line[..kept]);
                self.text.push_str(if kept < line.len() { "…\n" } else { "" });
            }
            self.next_line += usize::from(line.ends_with('\n'));
        }
        true
    }

    fn finish(mut self) -> String {
        if self.is_full {
            let _ = write!(
                self.text,
                "[there is more: call again with offset {}, or give a path]",
                self.next_line
            );
        }
        if self.text.is_empty() { "[nothing to show]".to_owned() } else { self.text }
    }
}
