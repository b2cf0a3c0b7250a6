//! How a checkout differs from HEAD, and storing that as trees.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::index::{FOLDER_MODE, SUBMODULE_MODE, StoredFile};
use super::paths::{path_list, words_and_path};
use super::program::GitCommand;
use super::{ObjectId, Repository, Result, Scope};

/// Paths are relative to the checkout. Changes inside submodules are left out.
#[derive(Debug, Default)]
pub(crate) struct Status {
    pub changed: Vec<ChangedPath>,
    /// Folders that are repositories of their own, and no submodules. Each ends with `/`.
    pub nested_repositories: Vec<PathBuf>,
    /// A folder that a rule ignores as a whole is one path.
    pub ignored: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct ChangedPath {
    pub path: PathBuf,
    /// As in `git status --short`: the index against HEAD, and the file against the index.
    pub letters: [u8; 2],
    indexed: Option<StoredFile>,
    has_file: bool,
}

impl ChangedPath {
    pub fn is_conflicted(&self) -> bool {
        self.letters == *b"UU"
    }

    /// The index has content that neither HEAD nor the file has.
    pub fn has_content_only_in_index(&self) -> bool {
        self.is_staged() && self.letters[1] != b' ' && self.indexed.is_some()
    }

    fn is_staged(&self) -> bool {
        !b" ?U".contains(&self.letters[0])
    }
}

/// All that `git status` compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CheckoutState {
    pub head: ObjectId,
    /// The tree of the index.
    pub staged: ObjectId,
    /// The tree of the files, tracked or not, but for the ignored ones.
    pub files: ObjectId,
}

impl Status {
    pub fn is_clean(&self) -> bool {
        self.changed.is_empty() && self.nested_repositories.is_empty()
    }

    fn add(&mut self, record: &[u8]) -> Option<()> {
        let letter = |byte| if byte == b'.' { b' ' } else { byte };
        let (path, letters, indexed, file_mode) = match record.first()? {
            b'1' => {
                let ([_, letters, _, _, mode, file_mode, _, id], path) = words_and_path(record)?;
                let letters = <[u8; 2]>::try_from(letters.as_bytes()).ok()?.map(letter);
                (path, letters, StoredFile::parse(mode, id), file_mode)
            }
            b'u' => {
                let ([_, _, _, _, mode, _, file_mode, _, id, _], path) = words_and_path(record)?;
                (path, *b"UU", StoredFile::parse(mode, id), file_mode)
            }
            b'?' if !record.ends_with(b"/") => (words_and_path::<1>(record)?.1, *b"??", None, ""),
            kind => {
                let paths = if *kind == b'?' { &mut self.nested_repositories } else { &mut self.ignored };
                paths.push(words_and_path::<1>(record)?.1.to_owned());
                return Some(());
            }
        };
        self.changed.push(ChangedPath {
            path: path.into(),
            letters,
            indexed,
            has_file: file_mode != "000000",
        });
        Some(())
    }
}

impl Repository {
    pub fn status(&self) -> Result<Status> {
        read_status(self.status_command().arg("--ignored=matching").converting_files())
    }

    /// Without the ignored files. A filter that it runs can write nothing.
    pub fn status_within(&self, scope: &Scope<'_>) -> Result<Status> {
        read_status(self.status_command().args(scope.pathspecs()).comparing_files())
    }

    /// In a submodule git would run with that one's config, which an agent may have written.
    fn status_command(&self) -> GitCommand<'_> {
        (self.git("status --porcelain=v2 -z -uall --no-renames --ignore-submodules=dirty"))
            .setting("status.showStash", "false")
    }

    /// Stores what `status` lists. The index and the refs stay as they are, and the time that it
    /// takes does not grow with the files that are unchanged.
    pub fn capture(&self, status: &Status) -> Result<CheckoutState> {
        let head = self.head()?;
        let staged = status.changed.iter().filter(|change| change.is_staged());
        let staged =
            self.edit_tree(self.tree_of(head)?, staged.map(|change| (&*change.path, change.indexed)))?;
        let unstaged = status.changed.iter().filter(|change| change.letters[1] != b' ');
        let (present, deleted): (Vec<_>, Vec<_>) = unstaged.partition(|change| change.has_file);
        let files = self.edit_tree(staged, deleted.iter().map(|change| (&*change.path, None)))?;
        let files = self.store_files(files, present.iter().map(|change| (&*change.path, change.indexed)))?;
        Ok(CheckoutState { head, staged, files })
    }

    /// `tree` with these files of the checkout in it. What the index has for a file decides about
    /// its line endings and, on some file systems, its mode.
    pub(super) fn store_files<'a>(
        &self,
        tree: ObjectId,
        files: impl Iterator<Item = (&'a Path, Option<StoredFile>)> + Clone,
    ) -> Result<ObjectId> {
        let paths = path_list(files.clone().map(|(path, _)| path));
        if paths.is_empty() {
            return Ok(tree);
        }
        // In the git folder, where a confined git can write.
        let scratch = tempfile::TempDir::with_prefix_in("kinflow-", self.git_folder())?;
        let index = scratch.path().join("index");
        self.add_entries(&index, files.filter_map(|(path, indexed)| Some((path, indexed?))))?;
        let add = self.git("update-index --add --remove --replace -z --stdin").with_index(&index);
        add.setting("core.sparseCheckout", "false").converting_files().input(paths).run()?;
        let entries = self.entries_of(&index)?;
        self.edit_tree(tree, entries.iter().map(|entry| (&*entry.path, Some(entry.stored))))
    }

    /// `tree` with other content at some paths. None removes a path.
    pub(super) fn edit_tree<'a>(
        &self,
        tree: ObjectId,
        edits: impl Iterator<Item = (&'a Path, Option<StoredFile>)>,
    ) -> Result<ObjectId> {
        let (edits, original): (Vec<_>, _) = (edits.collect(), self.library.find_tree(tree.0)?);
        let (mut removals, mut additions) =
            (git2::build::TreeUpdateBuilder::new(), git2::build::TreeUpdateBuilder::new());
        // libgit2 lets no folder take a file's place, nor the reverse, within one update.
        let mut removed = HashSet::new();
        for &(path, stored) in &edits {
            let is_folder = |path: &Path| {
                original.get_path(path).ok().map(|entry| entry.filemode() == FOLDER_MODE.cast_signed())
            };
            let in_the_way = match (is_folder(path), stored) {
                (Some(false), None) | (Some(true), Some(_)) => Some(path),
                (None, Some(_)) => path.ancestors().find(|above| is_folder(above) == Some(false)),
                _ => None,
            };
            if let Some(path) = in_the_way.filter(|&path| removed.insert(path)) {
                removals.remove(path.as_os_str().as_bytes())?;
            }
            if let Some(StoredFile { mode, id }) = stored {
                additions.upsert(path.as_os_str().as_bytes(), id.0, file_mode(mode))?;
            }
        }
        let mut tree = tree.0;
        let has_additions = edits.iter().any(|(_, stored)| stored.is_some());
        for (mut update, is_needed) in [(removals, !removed.is_empty()), (additions, has_additions)] {
            if is_needed {
                tree = update.create_updated(&self.library, &self.library.find_tree(tree)?)?;
            }
        }
        Ok(ObjectId(tree))
    }
}

fn read_status(command: GitCommand<'_>) -> Result<Status> {
    let mut status = Status::default();
    for record in command.output()?.split(|&byte| byte == 0) {
        status.add(record);
    }
    Ok(status)
}

fn file_mode(mode: u32) -> git2::FileMode {
    match mode {
        0o100755 => git2::FileMode::BlobExecutable,
        0o120000 => git2::FileMode::Link,
        SUBMODULE_MODE => git2::FileMode::Commit,
        _ => git2::FileMode::Blob,
    }
}
