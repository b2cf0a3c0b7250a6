//! Commits and trees: their ancestry, their differences, and making new ones.

use std::path::{Path, PathBuf};

use git2::Signature;
use serde::{Deserialize, Serialize};

use super::index::{FOLDER_MODE, StoredFile};
use super::repository::open_at;
use super::{CheckoutState, ObjectId, Repository, Result, any_path, path_from};

/// A path at which two trees differ.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TreeChange {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub before: Option<StoredFile>,
    pub after: Option<StoredFile>,
}

pub(crate) enum MergedTree {
    Clean(ObjectId),
    Conflicts(Vec<PathBuf>),
}

impl Repository {
    /// Only in the main worktree does libgit2 see where a shallow history ends.
    fn with_history<T>(&self, ask: impl FnOnce(&git2::Repository) -> Result<T, git2::Error>) -> Result<T> {
        let main = self.library.is_worktree().then(|| open_at(self.common_folder())).transpose()?;
        Ok(ask(main.as_ref().unwrap_or(&self.library))?)
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn contains(&self, tip: ObjectId, commit: ObjectId) -> bool {
        tip == commit
            || self.with_history(|history| history.graph_descendant_of(tip.0, commit.0)).unwrap_or(false)
    }

    pub fn merge_base(&self, one: ObjectId, other: ObjectId) -> Result<ObjectId> {
        self.with_history(|history| history.merge_base(one.0, other.0)).map(ObjectId)
    }

    pub fn has_object(&self, id: ObjectId) -> bool {
        self.library.odb().is_ok_and(|objects| objects.exists(id.0))
    }

    /// Of a commit, or the tree itself.
    pub fn tree_of(&self, id: ObjectId) -> Result<ObjectId> {
        Ok(ObjectId(self.library.find_object(id.0, None)?.peel_to_tree()?.id()))
    }

    /// What a commit or a tree has at a path: a file or a folder.
    pub(super) fn entry_at(&self, id: ObjectId, path: &Path) -> Option<StoredFile> {
        let entry = self.library.find_object(id.0, None).ok()?.peel_to_tree().ok()?.get_path(path).ok()?;
        Some(StoredFile { mode: entry.filemode().cast_unsigned(), id: ObjectId(entry.id()) })
    }

    pub fn has_path(&self, id: ObjectId, path: &Path) -> bool {
        self.entry_at(id, path).is_some()
    }

    /// What [`Self::changes_between`] would list for a path: a file or a submodule, but no folder.
    pub fn file_entry_at(&self, id: ObjectId, path: &Path) -> Option<StoredFile> {
        self.entry_at(id, path).filter(|entry| entry.mode != FOLDER_MODE)
    }

    /// The files that differ between two commits or trees.
    pub fn changes_between(&self, before: ObjectId, after: ObjectId) -> Result<Vec<TreeChange>> {
        if self.tree_of(before)? == self.tree_of(after)? {
            return Ok(Vec::new());
        }
        let listing = self.git("diff-tree -r -z --ignore-submodules=none").ids([before, after]).output()?;
        let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
        let changes = fields.chunks_exact(2).filter_map(|record| {
            let words: Vec<_> = str::from_utf8(record[0]).ok()?.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old, new, _] = words[..] else { return None };
            let (before, after) = (StoredFile::parse(old_mode, old), StoredFile::parse(new_mode, new));
            Some(TreeChange { path: path_from(record[1]).into(), before, after })
        });
        Ok(changes.collect())
    }

    /// Makes a commit that no ref points at. It is the user's, if git knows who that is.
    pub fn commit(&self, tree: ObjectId, parents: &[ObjectId], message: &str) -> Result<ObjectId> {
        let author =
            self.library.author_from_env().or_else(|_| Signature::now("kinflow", "kinflow@localhost"))?;
        let parents = parents.iter().map(|parent| self.library.find_commit(parent.0));
        let (parents, tree) = (parents.collect::<Result<Vec<_>, _>>()?, self.library.find_tree(tree.0)?);
        let parents: Vec<_> = parents.iter().collect();
        Ok(ObjectId(self.library.commit(None, &author, &author, message, &tree, &parents)?))
    }

    /// A commit of a checkout's files, which leads to a commit of its index and then to its HEAD.
    pub fn commit_state(&self, state: CheckoutState, message: &str) -> Result<ObjectId> {
        self.commit(state.files, &[self.commit(state.staged, &[state.head], "Staged changes")?], message)
    }

    /// Merges in memory. Unlike the program, libgit2 runs no merge driver of the repository's.
    pub fn merge_commits(&self, ours: ObjectId, theirs: ObjectId) -> Result<MergedTree> {
        self.with_history(|history| {
            // libgit2 looks for attributes in the index too, and cannot parse a sparse or split one.
            if history.index().is_err() {
                history.set_index(&mut git2::Index::new_ext(history.object_format())?)?;
            }
            let (ours, theirs) = (history.find_commit(ours.0)?, history.find_commit(theirs.0)?);
            let mut merged = history.merge_commits(&ours, &theirs, None)?;
            if !merged.has_conflicts() {
                return Ok(MergedTree::Clean(ObjectId(merged.write_tree_to(history)?)));
            }
            let entries = merged
                .conflicts()?
                .flatten()
                .filter_map(|sides| sides.our.or(sides.their).or(sides.ancestor));
            Ok(MergedTree::Conflicts(entries.map(|entry| path_from(&entry.path).into()).collect()))
        })
    }
}
