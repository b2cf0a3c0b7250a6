//! One worktree on disk: its record, what work it holds, and its removal.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use git2::{Oid, ReflogEntry, Repository};
use serde::{Deserialize, Serialize};

use super::changes::{self, Tracked};
use super::checkout::{self, contains, folder_of, parse_id};
use super::{KeptWorktree, Result, RunId};
use crate::agent::tools::{Workspace, paths_in, repository_at};

const RECORD: &str = "record.json";
/// Exists from before the first agent enters until removal begins. Without it there is no work.
const IN_SERVICE: &str = "in-service";
const WRITE_LOG: &str = "written";

/// It lies beside the checkout, where no agent can write.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub run_id: RunId,
    pub number: u32,
    pub name: Option<String>,
    pub label: String,
    /// The workspace inside the checkout.
    pub subfolder: PathBuf,
    /// The checkout itself, then its submodules, parents first.
    pub parts: Vec<Part>,
}

/// A linked worktree of the repository or of one of its submodules.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    pub path: PathBuf,
    /// The common git folder.
    pub repository: PathBuf,
    pub base: String,
}

impl Part {
    pub fn is_submodule(&self) -> bool {
        self.path.parent().is_some()
    }
}

pub struct Tree {
    pub record: Record,
    folder: PathBuf,
    /// A lock on the folder, unless another process holds it.
    claim: Option<File>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WorktreeState {
    /// Its run is using it.
    InUse,
    Clean,
    /// All of its work is in the checkout that asks.
    Merged,
    Unmerged,
}

/// What one part holds beyond its base.
#[derive(Default)]
pub struct Work {
    pub uncommitted: Vec<PathBuf>,
    /// The new commits that its branch and HEAD point at.
    pub tips: Vec<Oid>,
    /// New commits that the agent left behind, and its stashes.
    pub stray_commits: Vec<Oid>,
    /// What no commit would carry, relative to the whole checkout: ignored files that a write tool
    /// made, files that git does not watch, and folders that git takes for other repositories.
    pub loose: Vec<PathBuf>,
}

impl Work {
    fn is_empty(&self) -> bool {
        self.uncommitted.is_empty()
            && self.tips.is_empty()
            && self.stray_commits.is_empty()
            && self.loose.is_empty()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // A fork in another thread may share the file for a moment, so closing it is not enough.
        let _ = self.claim.as_ref().map(File::unlock);
    }
}

impl Tree {
    pub fn create(folder: PathBuf, record: Record, source: &Repository, base: Oid) -> Result<Self> {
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
    fn add_part(&mut self, source: &Repository, path: PathBuf, base: Oid) -> Result<()> {
        let part =
            Part { path: path.clone(), repository: source.commondir().to_owned(), base: base.to_string() };
        let place = self.place_of(&part);
        // The record comes first, so that whatever a kill leaves can be found.
        self.record.parts.push(part);
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&serde_json::to_vec(&self.record).map_err(std::io::Error::from)?)?;
        draft.persist(self.folder.join(RECORD)).map_err(std::io::Error::from)?;

        let added = checkout::add(source, &place, &self.branch(), base)?;
        if !place.join(".gitmodules").exists() {
            return Ok(());
        }
        for Tracked { path: submodule, submodule: commit, .. } in changes::tracked(&added)? {
            if let Some(commit) = commit
                && let Ok(nested) = repository_at(&folder_of(source).join(&submodule))
                && nested.find_commit(commit).is_ok()
            {
                self.add_part(&nested, path.join(submodule), commit)?;
            }
        }
        Ok(())
    }

    pub fn load(folder: PathBuf) -> Option<Self> {
        let record: Record = serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
        (!record.parts.is_empty()).then_some(Self { record, folder, claim: None })
    }

    /// Returns false if a run or another command holds the tree.
    pub fn claim(&mut self) -> bool {
        let is_free = |folder: &File| !matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock));
        self.claim = self.claim.take().or_else(|| File::open(&self.folder).ok().filter(is_free));
        self.claim.is_some()
    }

    pub fn branch(&self) -> String {
        format!("kin-wf/{}/{}", self.record.run_id, self.record.number)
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
        self.folder.join(WRITE_LOG)
    }

    pub fn as_kept(&self) -> KeptWorktree {
        KeptWorktree {
            path: self.path().display().to_string(),
            branch: self.branch(),
            label: self.record.label.clone(),
        }
    }

    /// The part's own checkout or, if the user has deleted that, the repository that has its branch.
    pub fn open(&self, part: &Part) -> Result<(Repository, bool)> {
        let has_files = self.folder.join(IN_SERVICE).exists() && self.place_of(part).exists();
        Ok((
            repository_at(&if has_files { self.place_of(part) } else { part.repository.clone() })?,
            has_files,
        ))
    }

    pub fn is_clean(&self) -> bool {
        self.record.parts.iter().all(|part| self.work_in(part).is_ok_and(|work| work.is_empty()))
    }

    pub fn work_in(&self, part: &Part) -> Result<Work> {
        let (repository, has_files) = self.open(part)?;
        let base = parse_id(&repository, &part.base)?;
        let is_new = |commit: &Oid| !commit.is_zero() && !contains(&repository, base, *commit);
        let mut work = Work::default();
        work.tips
            .extend(repository.refname_to_id(&format!("refs/heads/{}", self.branch())).ok().filter(is_new));
        if !has_files {
            return Ok(work);
        }
        let head = repository.refname_to_id("HEAD")?;
        work.tips.retain(|&branch| !contains(&repository, head, branch));
        work.tips.extend(Some(head).filter(is_new));
        work.stray_commits = self.stray_commits(&repository, base, &work.tips)?;
        work.uncommitted = changes::uncommitted(&repository)?;
        work.loose = self.loose_files(part, &repository, &work.uncommitted)?;
        Ok(work)
    }

    fn stray_commits(&self, repository: &Repository, base: Oid, tips: &[Oid]) -> Result<Vec<Oid>> {
        let says = |entry: &ReflogEntry<'_>, words: &str| {
            String::from_utf8_lossy(entry.message_bytes().unwrap_or_default()).contains(words)
        };
        // What an amend, a rebase or a reset replaced counts only if nothing has taken its place.
        let moves = repository.reflog("HEAD")?;
        let left = moves.iter().filter(|entry| tips.is_empty() || says(entry, "checkout: moving from"));
        let mut candidates: Vec<Oid> = left.map(|entry| entry.id_old()).collect();
        // Reading a log that does not exist would create it.
        if repository.refname_to_id("refs/stash").is_ok() {
            let (stashes, mark) = (repository.reflog("refs/stash")?, format!(" {}: ", self.branch()));
            candidates.extend(stashes.iter().filter(|entry| says(entry, &mark)).map(|entry| entry.id_new()));
        }
        let mut stray = Vec::new();
        for commit in candidates.into_iter().filter(|commit| !commit.is_zero()) {
            if ![base].iter().chain(tips).chain(&stray).any(|&tip| contains(repository, tip, commit)) {
                stray.push(commit);
            }
        }
        Ok(stray)
    }

    fn loose_files(
        &self,
        part: &Part,
        repository: &Repository,
        uncommitted: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let log = if self.write_log().exists() { fs::read(self.write_log())? } else { Vec::new() };
        let mut loose: BTreeSet<PathBuf> = (paths_in(&log).map(|path| self.record.subfolder.join(path)))
            .filter(|path| self.part_holding(path).is_some_and(|holder| holder.path == part.path))
            .filter(|path| self.path().join(path).is_file())
            .collect();
        if paths_in(&log).any(|path| path == Path::new(Workspace::ANY_FILE)) {
            loose.extend(changes::ignored(repository)?.iter().map(|path| part.path.join(path)));
        }
        for path in uncommitted {
            if changes::is_repository_entry(path) {
                loose.insert(part.path.join(path));
            } else {
                loose.remove(&part.path.join(path));
            }
        }
        for Tracked { path, submodule, is_unwatched } in changes::tracked(repository)? {
            let path = part.path.join(path);
            loose.remove(&path);
            let is_filled_by_agent = submodule.is_some()
                && self.record.parts.iter().all(|part| part.path != path)
                && self.path().join(&path).read_dir().is_ok_and(|mut entries| entries.next().is_some());
            if is_filled_by_agent || is_unwatched && self.path().join(&path).is_file() {
                loose.insert(path);
            }
        }
        Ok(loose.into_iter().collect())
    }

    fn part_holding(&self, path: &Path) -> Option<&Part> {
        self.record.parts.iter().rfind(|part| path.starts_with(&part.path))
    }

    /// How the tree stands to the user's checkout. What cannot be read counts as unmerged.
    pub fn state(&mut self, user: &Repository) -> WorktreeState {
        if !self.claim() {
            return WorktreeState::InUse;
        }
        let Ok(works) = self.record.parts.iter().map(|part| self.work_in(part)).collect::<Result<Vec<_>>>()
        else {
            return WorktreeState::Unmerged;
        };
        let head = user.refname_to_id("HEAD");
        let has_arrived = |path: &PathBuf| {
            let (ours, theirs) = (fs::read(self.path().join(path)), fs::read(folder_of(user).join(path)));
            ours.is_ok_and(|ours| theirs.is_ok_and(|theirs| ours == theirs))
        };
        let is_in_history = |&tip: &Oid| head.as_ref().is_ok_and(|&head| contains(user, head, tip));
        let is_settled = |work: &Work| {
            work.uncommitted.is_empty()
                && work.stray_commits.iter().all(is_in_history)
                && work.loose.iter().all(has_arrived)
        };
        // A submodule's commits show as a change in its parent, and its branch is not removed.
        if works.iter().all(Work::is_empty) {
            WorktreeState::Clean
        } else if works.iter().all(is_settled) && works[0].tips.iter().all(is_in_history) {
            WorktreeState::Merged
        } else {
            WorktreeState::Unmerged
        }
    }

    /// Unless `discard` is set, a submodule keeps a branch with new commits: nothing else may hold them.
    pub fn remove(&self, discard: bool) -> Result<()> {
        let branch = self.branch();
        if self.folder.join(IN_SERVICE).exists() {
            fs::remove_file(self.folder.join(IN_SERVICE))?;
        }
        for part in self.record.parts.iter().rev() {
            let Ok(source) = repository_at(&part.repository) else { continue };
            let tip = source.refname_to_id(&format!("refs/heads/{branch}"));
            let keeps_branch =
                !discard && part.is_submodule() && tip.is_ok_and(|tip| tip.to_string() != part.base);
            checkout::unregister(&source, &self.place_of(part), (!keeps_branch).then_some(&branch))?;
        }
        checkout::remove_folder(&self.path())?;
        Ok(checkout::remove_folder(&self.folder)?)
    }
}
