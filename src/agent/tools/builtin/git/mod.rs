//! `git`, which only reads. A resume compares its text with what earlier versions gave, so the
//! format must stay as it is.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Lookup, ToolError, ToolResult, Workspace};
use crate::agent::tools::confined_command;
use crate::agent::tools::text::{OUTPUT_LIMIT, excerpt, looks_binary};
use crate::git::{CommitSummary, DiffFormat, DiffSides, GitError, ObjectId, Repository, Scope};

/// Reads the repository. `diff` alone shows all uncommitted changes, new files too; `main...HEAD`
/// what a branch adds. `show` with `path` gives that file as it was.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Git {
    #[serde(alias = "subcommand", alias = "action")]
    command: Subcommand,
    /// A commit or a range.
    #[serde(alias = "rev", alias = "ref")]
    revision: Option<String>,
    path: Option<String>,
    #[serde(default)]
    staged: bool,
    /// Only line counts.
    #[serde(default)]
    stat: bool,
    /// First line, from 1.
    offset: Option<usize>,
    /// Lines; for log 30 by default.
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

    fn look(&self, workspace: &Workspace, _cancel: &CancellationToken) -> ToolResult {
        let root = workspace.real_root()?;
        let repository = Repository::around(root, confined_command)?;
        let prefix = (repository.subfolder(root))
            .ok_or_else(|| ToolError::new("the workspace is not a checkout of its repository"))?;
        let (revision, path) = match self.revision.as_deref().map(|text| text.split_once(':').ok_or(text)) {
            Some(Ok((revision, path))) => (revision, Some(path)),
            Some(Err(revision)) => (revision, self.path.as_deref()),
            None => ("", self.path.as_deref()),
        };
        let relative = workspace.resolve_for_reading(path.unwrap_or("."))?;
        let default_lines = if self.command == Subcommand::Log { 30 } else { usize::MAX };
        let mut page = Page::new(self.offset.unwrap_or(1), self.limit.unwrap_or(default_lines));
        let path = prefix.iter().chain(&relative).collect();
        let query = Query { call: self, repository, prefix, relative, path, revision };
        match self.command {
            Subcommand::Status => query.status(&mut page),
            Subcommand::Log => query.log(&mut page),
            Subcommand::Diff => query.diff(query.sides()?, &mut page),
            Subcommand::Show => query.show(&mut page),
            Subcommand::Blame => query.blame(&mut page),
        }?;
        Ok(page.finish())
    }
}

impl From<GitError> for ToolError {
    fn from(error: GitError) -> Self {
        match error {
            GitError::NoRepository => Self::new("the workspace is not in a git repository"),
            _ => Self::new(error),
        }
    }
}

struct Query<'a> {
    call: &'a Git,
    repository: Repository,
    /// The workspace inside the checkout.
    prefix: &'a Path,
    /// The path asked for, inside the workspace.
    relative: PathBuf,
    /// The same path inside the checkout. Nothing outside it is shown.
    path: PathBuf,
    /// Empty if none was given.
    revision: &'a str,
}

/// The commits that a revision names.
enum Span {
    One(ObjectId),
    Range { from: ObjectId, to: ObjectId, from_fork: bool },
}

impl Query<'_> {
    fn scope(&self) -> Scope<'_> {
        Scope { path: &self.path, hidden_folder: ".kin" }
    }

    fn commit(&self, name: &str) -> Result<ObjectId, ToolError> {
        self.repository.resolve(if name.is_empty() { "HEAD" } else { name }).map_err(|error| {
            let references = self.repository.user_refs().unwrap_or_default();
            let branches = references.iter().map(|(name, _)| name);
            let mut names: Vec<_> = branches
                .filter_map(|name| name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/remotes/")))
                .collect();
            names.sort_unstable();
            names.truncate(20);
            ToolError::new(format!("no such commit: {error}; the branches are [{}]", names.join(", ")))
        })
    }

    fn span(&self) -> Result<Span, ToolError> {
        let Some((from, to)) = self.revision.split_once("..") else {
            return self.commit(self.revision).map(Span::One);
        };
        let from_fork = to.starts_with('.');
        Ok(Span::Range { from: self.commit(from)?, to: self.commit(to.trim_start_matches('.'))?, from_fork })
    }

    fn sides(&self) -> Result<DiffSides, ToolError> {
        let uncommitted = if self.call.staged { DiffSides::Index } else { DiffSides::Files };
        if self.revision.is_empty() {
            return Ok(uncommitted(self.repository.head().ok()));
        }
        Ok(match self.span()? {
            Span::One(commit) => uncommitted(Some(commit)),
            Span::Range { from, to, from_fork: false } => DiffSides::Commits(Some(from), to),
            Span::Range { from, to, .. } => {
                DiffSides::Commits(Some(self.repository.merge_base(from, to)?), to)
            }
        })
    }

    fn status(&self, page: &mut Page) -> Result<(), ToolError> {
        let branch = self.repository.head_ref()?;
        let branch =
            branch.as_deref().map_or("HEAD (no branch)", |name| name.trim_start_matches("refs/heads/"));
        page.push(&format!("## {branch}\n"));
        let status = self.repository.status_within(&self.scope())?;
        let changed = status.changed.iter().map(|change| (change.path.as_os_str(), change.letters));
        let nested = status.nested_repositories.iter().map(|path| (path.as_os_str(), *b"??"));
        let mut lines: Vec<_> = changed.chain(nested).collect();
        lines.sort_unstable();
        for (path, letters) in lines {
            let Ok(path) = Path::new(path).strip_prefix(self.prefix) else { continue };
            page.push(&format!("{} {}\n", letters.escape_ascii(), path.display()));
        }
        Ok(())
    }

    fn log(&self, page: &mut Page) -> Result<(), ToolError> {
        let (tip, stop) = match self.span()? {
            Span::One(commit) => (commit, None),
            Span::Range { from, to, .. } => (to, Some(from)),
        };
        // No line is shorter than 20 bytes, so more than this would not fit.
        let most = page.end_line.min(page.first_line.saturating_add(OUTPUT_LIMIT / 20));
        for id in self.repository.log(tip, stop, &self.path, most)? {
            let commit = self.repository.summary_of(id)?;
            if !page.push(&format!("{} {}\n", byline(&commit), excerpt(&commit.subject, || 0))) {
                break;
            }
        }
        Ok(())
    }

    fn diff(&self, sides: DiffSides, page: &mut Page) -> Result<(), ToolError> {
        let format = if self.call.stat { DiffFormat::LineCounts } else { DiffFormat::Patch };
        page.push(&String::from_utf8_lossy(&self.repository.diff(sides, format, &self.scope())?));
        Ok(())
    }

    fn file_at(&self, commit: ObjectId) -> Result<String, ToolError> {
        let path = self.relative.display();
        match self.repository.file_at(commit, &self.path)? {
            None => Err(ToolError::new(format!("{} has no file {path}", commit.short()))),
            Some(content) if looks_binary(&content) => {
                Err(ToolError::new(format!("{path} is a binary file")))
            }
            Some(content) => Ok(String::from_utf8_lossy(&content).into_owned()),
        }
    }

    fn show(&self, page: &mut Page) -> Result<(), ToolError> {
        let commit = self.repository.summary_of(self.commit(self.revision)?)?;
        if self.repository.has_file(commit.id, &self.path) && !self.call.stat {
            page.push(&self.file_at(commit.id)?);
            return Ok(());
        }
        page.push(&format!("{}\n{}\n\n", byline(&commit), commit.message.trim()));
        self.diff(DiffSides::Commits(commit.first_parent, commit.id), page)
    }

    fn blame(&self, page: &mut Page) -> Result<(), ToolError> {
        if self.relative.as_os_str().is_empty() {
            return Err(ToolError::new("blame needs the path of a file"));
        }
        let newest = self.commit(self.revision)?;
        let text = self.file_at(newest)?;
        let mut lines = (1..).zip(text.lines());
        for (commit, length) in self.repository.blame(newest, &self.path)? {
            let byline = byline(&self.repository.summary_of(commit)?);
            for (number, line) in lines.by_ref().take(length) {
                page.push(&format!("{byline} {number}\t{}\n", excerpt(line.as_bytes(), || 0)));
            }
        }
        Ok(())
    }
}

fn byline(commit: &CommitSummary) -> String {
    format!("{} {} ({})", commit.id.short(), commit.date, commit.author)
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
