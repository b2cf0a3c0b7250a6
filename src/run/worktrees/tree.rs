//! One worktree on disk: making it, claiming it and removing it.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::error::Result;
use super::record::{Part, TreeRecord};
use super::{KeptWorktree, confined_command};
use crate::git::{GitError, ObjectId, Repository, remove_folder, remove_large_folder, write_stash_guard};
use crate::run::places::write_whole;

const RECORD: &str = "record.json";
/// Exists from before the first agent enters until removal begins. Without it there is no work.
const IN_SERVICE: &str = "in-service";

pub(super) struct Tree {
    pub record: TreeRecord,
    folder: PathBuf,
    /// A lock on the folder.
    claim: Option<File>,
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.release();
    }
}

impl Tree {
    pub fn create(folder: PathBuf, record: TreeRecord, source: &Repository, base: ObjectId) -> Result<Self> {
        fs::create_dir(&folder)?;
        let claim = File::open(&folder)?;
        let _ = claim.lock();
        let mut tree = Self { record, folder, claim: Some(claim) };
        let made = tree.add_part(source, PathBuf::new(), base).and_then(|()| {
            // A sparse checkout may leave the subfolder out.
            fs::create_dir_all(tree.workspace_root())?;
            Ok(fs::write(tree.folder.join(IN_SERVICE), "")?)
        });
        if made.is_err() {
            let _ = tree.remove(true);
        }
        made.map(|()| tree)
    }

    /// Submodules come from the user's own copies, so nothing is fetched and their commits are shared.
    fn add_part(&mut self, source: &Repository, path: PathBuf, base: ObjectId) -> Result<()> {
        let part = Part { path: path.clone(), repository: source.common_folder().to_owned(), base };
        let place = self.place_of(&part);
        // The record comes first, so that whatever a kill leaves can be found.
        self.record.parts.push(part);
        self.save()?;

        let added = source.add_worktree(&place, &self.branch(), base)?;
        if !place.join(".gitmodules").exists() {
            return Ok(());
        }
        for entry in added.index_entries()? {
            if let Some(commit) = entry.submodule_commit()
                && let Ok(nested) = Repository::at(&source.folder().join(&entry.path), confined_command)
                && nested.has_object(commit)
            {
                self.add_part(&nested, path.join(entry.path), commit)?;
            }
        }
        Ok(())
    }

    pub fn save(&self) -> io::Result<()> {
        write_whole(&self.folder.join(RECORD), &self.record)
    }

    pub fn load(folder: PathBuf) -> Option<Self> {
        let record: TreeRecord = serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
        (!record.parts.is_empty()).then_some(Self { record, folder, claim: None })
    }

    /// Returns false if a run or another command holds the tree.
    pub fn claim(&mut self) -> bool {
        while self.claim.is_none() && !self.is_in_use() {
            let Ok(folder) = File::open(&self.folder) else { break };
            // Whoever holds it without using it is only looking, for a moment.
            self.claim = (!matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock))).then_some(folder);
        }
        self.claim.is_some()
    }

    pub fn release(&mut self) {
        // A fork in another thread may share the file for a moment, so closing it is not enough.
        let _ = self.claim.take().as_ref().map(File::unlock);
    }

    /// Whether a run or another command holds the tree.
    pub fn is_in_use(&self) -> bool {
        let Ok(folder) = File::open(&self.folder) else { return false };
        let looked = folder.try_lock_shared();
        let _ = folder.unlock();
        matches!(looked, Err(fs::TryLockError::WouldBlock))
    }

    pub fn branch(&self) -> String {
        self.record.branch()
    }

    pub fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch())
    }

    /// Under this, refs keep the work that a rewind took out of the tree.
    pub fn rewound_refs(&self) -> String {
        format!("refs/{}/", self.branch())
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join("checkout")
    }

    pub fn place_of(&self, part: &Part) -> PathBuf {
        self.path().iter().chain(&part.path).collect()
    }

    pub fn workspace_root(&self) -> PathBuf {
        self.path().iter().chain(&self.record.subfolder).collect()
    }

    pub fn write_log(&self) -> PathBuf {
        self.folder.join("written")
    }

    /// Fills the folder that comes first on the `PATH` of the tree's commands.
    pub fn prepare_programs(&self) -> Result<PathBuf> {
        let folder = self.folder.join("programs");
        write_stash_guard(&folder)?;
        Ok(folder)
    }

    pub fn as_kept(&self) -> KeptWorktree {
        KeptWorktree {
            path: self.path().display().to_string(),
            branch: self.branch(),
            label: self.record.label.clone(),
        }
    }

    /// False if the user has deleted the checkout, and only the branch is left.
    pub fn has_files(&self, part: &Part) -> bool {
        self.folder.join(IN_SERVICE).exists() && self.place_of(part).exists()
    }

    /// The part's own checkout or, without one, the repository that has its branch.
    pub fn open(&self, part: &Part) -> Result<Repository, GitError> {
        let place = self.has_files(part).then(|| self.place_of(part));
        Repository::at(place.as_deref().unwrap_or(&part.repository), confined_command)
    }

    /// Unless `discard` is set, a submodule keeps a branch with new commits: nothing else may hold them.
    pub fn remove(&self, discard: bool) -> Result<()> {
        if self.folder.join(IN_SERVICE).exists() {
            fs::remove_file(self.folder.join(IN_SERVICE))?;
        }
        for part in self.record.parts.iter().rev() {
            let Ok(source) = self.open(part) else { continue };
            let has_commits = source.target_of(&self.branch_ref()).is_some_and(|tip| tip != part.base);
            let mut refs = vec![format!("{}*", self.rewound_refs())];
            refs.extend((discard || !part.is_submodule() || !has_commits).then(|| self.branch_ref()));
            source.forget_worktree(&self.place_of(part), &refs)?;
        }
        remove_large_folder(&self.path())?;
        Ok(remove_folder(&self.folder)?)
    }
}
