//! Visiting the workspace's files on all cores.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use ignore::overrides::OverrideBuilder;
use ignore::{DirEntry, WalkBuilder, WalkState};
use tokio_util::sync::CancellationToken;

use super::credentials::{credentials_under, refuse_credentials};
use super::workspace::{explain, is_in_kin_folder, or_dot};
use super::{ToolError, ToolResult, Workspace};
use crate::lock;

/// A walk that follows no symlink and enters neither `.git`, `.kin` nor the user's credentials.
pub(super) struct Walk<'a> {
    pub workspace: &'a Workspace,
    /// A file or folder, relative to the root and already vetted.
    pub start: &'a Path,
    /// Keeps only the files that match this line of gitignore syntax.
    pub only: Option<&'a str>,
    pub include_ignored: bool,
    pub cancel: &'a CancellationToken,
}

impl Walk<'_> {
    /// Each thread makes one visitor, which gets every entry that is not a folder, with its path
    /// relative to the root. Returns the folders that could not be listed.
    pub fn visit<Visitor>(&self, mut make_visitor: impl FnMut() -> Visitor) -> Result<Unsearched, ToolError>
    where
        Visitor: FnMut(&Path, &DirEntry) + Send,
    {
        let root = self.workspace.real_root()?;
        self.workspace.folder()?.metadata(or_dot(self.start)).map_err(|error| explain(self.start, &error))?;
        refuse_credentials(root, self.start).map_err(|error| explain(self.start, &error))?;
        let (start, credentials) = (root.join(self.start), credentials_under(root));
        // An override in the walker would bring ignored files back, so it is applied afterwards.
        let mut only = OverrideBuilder::new(&start);
        if let Some(pattern) = self.only {
            only.add(pattern).map_err(ToolError::new)?;
        }
        let only = &only.build().map_err(ToolError::new)?;

        // Outside a repository, a .gitignore above the workspace is not about it.
        let is_in_repository = root.ancestors().any(|folder| {
            let marker = folder.join(".git");
            marker.is_file() || marker.join("HEAD").exists()
        });
        let respect_ignores = !self.include_ignored && !self.workspace.is_artifact(self.start);
        let mut builder = WalkBuilder::new(&start);
        builder
            .standard_filters(respect_ignores)
            .hidden(false)
            .current_dir(root)
            .require_git(is_in_repository)
            .parents(respect_ignores && (is_in_repository || start != root))
            .filter_entry(move |entry| {
                entry.file_name() != ".git"
                    && !credentials.iter().any(|place| place == entry.path())
                    && !is_in_kin_folder(Path::new(entry.file_name()))
            });
        let prefix_length = root.as_os_str().len() + usize::from(root.parent().is_some());
        let unsearched = Unsearched::default();
        builder.build_parallel().run(|| {
            let unsearched = &unsearched;
            let mut visitor = make_visitor();
            Box::new(move |entry| {
                if self.cancel.is_cancelled() {
                    return WalkState::Quit;
                }
                let entry = match entry {
                    Ok(entry) => entry,
                    Err(error) => {
                        // An ignore file that cannot be read or parsed only makes the search wider.
                        if let Some(cause) = error.io_error() {
                            unsearched.add_failure(
                                without_prefix(path_of(&error).unwrap_or(root), prefix_length),
                                cause,
                            );
                        }
                        return WalkState::Continue;
                    }
                };
                let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
                if entry.depth() > 0 && only.matched(entry.path(), is_folder).is_ignore() {
                    return WalkState::Skip;
                }
                if !is_folder {
                    visitor(without_prefix(entry.path(), prefix_length), &entry);
                }
                WalkState::Continue
            })
        });
        if self.cancel.is_cancelled() { Err(ToolError::new("cancelled")) } else { Ok(unsearched) }
    }
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } | ignore::Error::WithLineNumber { err, .. } => path_of(err),
        _ => None,
    }
}

/// What a search could not look into: the entries that sort first, and a count of all.
#[derive(Default)]
pub(super) struct Unsearched(Mutex<(BTreeSet<String>, usize)>);

impl Unsearched {
    const MOST_NAMED: usize = 5;

    pub fn add(&self, path: &Path, cause: impl Display) {
        let (first, total) = &mut *lock(&self.0);
        *total += 1;
        first.insert(format!("{}: {cause}", or_dot(path).display()));
        if first.len() > Self::MOST_NAMED {
            first.pop_last();
        }
    }

    /// What was removed during the walk holds no match.
    pub fn add_failure(&self, path: &Path, cause: &io::Error) {
        if cause.kind() != io::ErrorKind::NotFound {
            self.add(path, cause);
        }
    }

    pub fn absorb(&self, other: Self) {
        let ((first, total), (other_first, other_total)) = (&mut *lock(&self.0), &mut *lock(&other.0));
        first.append(other_first);
        *total += *other_total;
    }

    /// The answer of a search. One that found nothing may say so only if it looked everywhere.
    pub fn answer(&self, found: Option<String>, if_nothing: &str) -> ToolResult {
        let (first, total) = &*lock(&self.0);
        if *total == 0 {
            return Ok(found.unwrap_or_else(|| if_nothing.to_owned()));
        }
        let named: Vec<_> = first.iter().take(Self::MOST_NAMED).map(String::as_str).collect();
        let others =
            if *total > named.len() { format!("; and {} more", total - named.len()) } else { String::new() };
        let list = named.join("; ") + &others;
        match found {
            Some(found) => Ok(format!("{found}\n[incomplete; not searched: {list}]")),
            None => Err(ToolError(format!(
                "the search is incomplete, and the rest gave nothing. Not searched: {list}"
            ))),
        }
    }
}

/// `Path::strip_prefix` parses every component, which shows in a walk of many files.
fn without_prefix(path: &Path, length: usize) -> &Path {
    use std::os::unix::ffi::OsStrExt;
    Path::new(std::ffi::OsStr::from_bytes(path.as_os_str().as_bytes().get(length..).unwrap_or_default()))
}
