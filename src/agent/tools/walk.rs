//! Visiting the workspace's files on all cores.

use std::path::Path;

use ignore::overrides::OverrideBuilder;
use ignore::{DirEntry, WalkBuilder, WalkState};
use tokio_util::sync::CancellationToken;

use super::workspace::{explain, is_in_kin_folder, or_dot};
use super::{ToolError, Workspace};

/// A walk that follows no symlink and enters neither `.git` nor `.kin`.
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
    /// relative to the root.
    pub fn visit<Visitor>(&self, mut make_visitor: impl FnMut() -> Visitor) -> Result<(), ToolError>
    where
        Visitor: FnMut(&Path, &DirEntry) + Send,
    {
        let root = self.workspace.real_root()?;
        self.workspace.folder()?.metadata(or_dot(self.start)).map_err(|error| explain(self.start, &error))?;
        let start = root.join(self.start);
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
            .filter_entry(|entry| {
                entry.file_name() != ".git" && !is_in_kin_folder(Path::new(entry.file_name()))
            });
        let prefix_length = root.as_os_str().len() + usize::from(root.parent().is_some());
        builder.build_parallel().run(|| {
            let mut visitor = make_visitor();
            Box::new(move |entry| {
                if self.cancel.is_cancelled() {
                    return WalkState::Quit;
                }
                let Ok(entry) = entry else { return WalkState::Continue };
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
        if self.cancel.is_cancelled() { Err(ToolError::new("cancelled")) } else { Ok(()) }
    }
}

/// `Path::strip_prefix` parses every component, which shows in a walk of many files.
fn without_prefix(path: &Path, length: usize) -> &Path {
    use std::os::unix::ffi::OsStrExt;
    Path::new(std::ffi::OsStr::from_bytes(path.as_os_str().as_bytes().get(length..).unwrap_or_default()))
}
