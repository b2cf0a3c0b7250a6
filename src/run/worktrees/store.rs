//! The worktrees of one repository, in the user's state folder.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::error::{Result, WorktreeError};
use super::merge_log::MergeLog;
use super::record::{TreeMark, TreeOutcome, TreeRecord};
use super::tree::Tree;
use super::work::Work;
use super::{KeptWorktree, RunId, confined_command};
use crate::git::{GitError, OWN_REFS, ObjectId, Repository};
use crate::run::places::create_private_folder;
use crate::threads::{WAITING_THREADS, map_on_threads};

/// The worktrees that runs have left of the repository around one folder.
pub struct WorktreeStore {
    pub(super) repository: Repository,
    /// The workspace inside the checkout.
    pub(super) subfolder: PathBuf,
    folder: PathBuf,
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

#[derive(Debug, Clone, Serialize)]
pub struct WorktreeListing {
    #[serde(flatten)]
    pub worktree: KeptWorktree,
    /// The latest run that has it.
    pub run_id: RunId,
    pub name: Option<String>,
    pub state: WorktreeState,
    pub outcome: TreeOutcome,
    pub changed_files: Vec<String>,
}

/// A tree that a target stands for.
#[derive(Debug, Clone, Serialize)]
pub struct SelectedTree {
    pub branch: String,
    pub label: String,
    pub outcome: TreeOutcome,
    /// The target was this very tree, and not its run.
    #[serde(skip)]
    pub is_named: bool,
}

impl WorktreeStore {
    pub fn open(workspace: &Path, state_folder: Option<&Path>) -> Result<Self> {
        let state_folder = state_folder.ok_or(WorktreeError::NoStateFolder)?;
        let workspace = workspace.canonicalize()?;
        let repository = match Repository::around(&workspace, confined_command) {
            Err(GitError::NoRepository) => return Err(WorktreeError::NoRepository(workspace)),
            found => found?,
        };
        let subfolder = repository.subfolder(&workspace).ok_or(WorktreeError::OutsideCheckout)?.to_owned();
        let common = repository.common_folder().canonicalize()?;
        let name = common.iter().rfind(|name| *name != ".git").unwrap_or_default().to_string_lossy();
        let name: String =
            name.chars().filter(|letter| letter.is_ascii_alphanumeric() || *letter == '-').take(30).collect();
        let digest = hex::encode(&Sha256::digest(common.as_os_str().as_bytes())[..6]);
        let folder = state_folder.join("worktrees").join(format!("{name}-{digest}"));
        Ok(Self { subfolder, folder: folder.canonicalize().unwrap_or(folder), repository })
    }

    /// The commit that a new worktree starts from, or why there can be none.
    pub(super) fn base(&self) -> Result<ObjectId> {
        let head = self.repository.head()?;
        if self.subfolder.parent().is_some() && !self.repository.has_path(head, &self.subfolder) {
            return Err(WorktreeError::NotInHead(self.subfolder.clone()));
        }
        Ok(head)
    }

    pub(super) fn create(
        &self,
        run_id: &RunId,
        number: u32,
        name: Option<&str>,
        label: &str,
    ) -> Result<Tree> {
        let base = self.base()?;
        let made = create_private_folder(&self.folder);
        made.map_err(|error| WorktreeError::NoFolder(self.folder.clone(), error))?;
        let record = TreeRecord {
            run_id: run_id.clone(),
            number,
            name: name.map(str::to_owned),
            label: label.to_owned(),
            subfolder: self.subfolder.clone(),
            parts: Vec::new(),
            taken_over_by: Vec::new(),
            steps: Vec::new(),
            steps_begun: 0,
            left_as: Vec::new(),
            user_edit_after: None,
            script_succeeded: false,
        };
        Tree::create(
            self.folder.canonicalize()?.join(format!("{run_id}-{number}")),
            record,
            &self.repository,
            base,
        )
    }

    pub(super) fn merge_log(&self) -> MergeLog {
        MergeLog(self.folder.join("merges"))
    }

    /// Oldest first.
    fn trees(&self) -> Vec<Tree> {
        let folders = self.folder.read_dir().into_iter().flatten().flatten();
        let mut trees: Vec<Tree> = folders.filter_map(|entry| Tree::load(entry.path())).collect();
        trees.sort_by_key(|tree| (tree.record.run_id.clone(), tree.record.number));
        trees
    }

    /// `target` is a branch, with or without `kin-wf/`; a path; or a run's id, its prefix or `last`.
    /// Also returns whether it names a single tree.
    fn matching(&self, target: Option<&str>) -> Result<(Vec<Tree>, bool)> {
        let mut trees = self.trees();
        let Some(target) = target else { return Ok((trees, false)) };
        let path = Path::new(target).canonicalize().unwrap_or_else(|_| target.into());
        if let Some(place) = trees.iter().position(|tree| tree.path() == path) {
            return Ok((vec![trees.swap_remove(place)], true));
        }
        let short = target.strip_prefix(OWN_REFS).unwrap_or(target);
        let (prefix, number) =
            short.split_once('/').map_or((short, None), |(run, number)| (run, Some(number)));
        let runs = || trees.iter().flat_map(|tree| tree.record.runs()).map(|(run, _)| run);
        let named = || runs().filter(|run| !prefix.is_empty() && run.as_str().starts_with(prefix));
        if named().min() != named().max() {
            return Err(WorktreeError::AmbiguousRun(prefix.to_owned()));
        }
        let wanted = if prefix == "last" { runs().max() } else { named().next() }.cloned();
        let number_of = |tree: &Tree| {
            let own = tree.record.runs().find(|&(run, _)| Some(run) == wanted.as_ref())?.1;
            number.is_none_or(|number| number == own.to_string()).then_some(own)
        };
        trees.retain(|tree| number_of(tree).is_some());
        trees.sort_by_key(number_of);
        if trees.is_empty() {
            Err(WorktreeError::NoMatch(target.to_owned()))
        } else {
            Ok((trees, number.is_some()))
        }
    }

    /// All worktrees, or those that `target` stands for.
    pub fn select(&self, target: Option<&str>) -> Result<Vec<SelectedTree>> {
        let (trees, is_named) = self.matching(target)?;
        let select = |tree: Tree| SelectedTree {
            outcome: outcome_of(&tree),
            branch: tree.branch(),
            label: tree.record.label.clone(),
            is_named,
        };
        Ok(trees.into_iter().map(select).collect())
    }

    pub fn list(&self, target: Option<&str>) -> Result<Vec<WorktreeListing>> {
        let (trees, _) = self.matching(target)?;
        let examine = |tree: &Tree| {
            let works = tree.work();
            (works.as_ref().ok().and_then(|works| tree.changed_files(works).ok()).unwrap_or_default(), works)
        };
        let examined = map_on_threads(&trees, WAITING_THREADS, examine);
        let listings = trees.iter().zip(examined).map(|(tree, (files, works))| WorktreeListing {
            state: if tree.is_in_use() {
                WorktreeState::InUse
            } else {
                self.state_of(tree, works.as_deref())
            },
            outcome: outcome_of(tree),
            changed_files: files.iter().map(|path| path.display().to_string()).collect(),
            worktree: tree.as_kept(),
            run_id: tree.record.latest_run().clone(),
            name: tree.record.name.clone(),
        });
        Ok(listings.collect())
    }

    /// How a tree stands to the user's checkout. Work that could not be read counts as unmerged.
    pub(super) fn state_of(&self, tree: &Tree, works: Result<&[Work], &WorktreeError>) -> WorktreeState {
        let (Ok(works), Ok(head)) = (works, self.repository.head()) else { return WorktreeState::Unmerged };
        let has_arrived = |path: &PathBuf| {
            let theirs = || std::fs::read(self.repository.folder().join(path)).ok();
            tree.read_plain_file(path).is_some_and(|ours| theirs() == Some(ours))
        };
        let is_merged =
            |&tip: &ObjectId| self.repository.contains(head, tip) || self.merged_tips(tree).contains(&tip);
        let is_settled = |work: &Work| {
            work.status.changed.is_empty()
                && work.stray_commits.iter().all(is_merged)
                && work.loose.iter().all(has_arrived)
        };
        // A submodule's commits show as a change in its parent, and its branch is not removed.
        if works.iter().all(Work::is_empty) {
            WorktreeState::Clean
        } else if works.iter().all(is_settled) && works[0].tips.iter().all(is_merged) {
            WorktreeState::Merged
        } else {
            WorktreeState::Unmerged
        }
    }

    /// The tree's commits that a recorded merge has brought, which history does not show after a squash.
    pub(super) fn merged_tips(&self, tree: &Tree) -> Vec<ObjectId> {
        let Ok(head) = self.repository.head() else { return Vec::new() };
        let merges = self.merge_log().read([tree.record.run_id.as_str()], Some(&tree.branch())).into_iter();
        let merges = merges.filter(|merge| merge.is_in_effect(&self.repository, head));
        merges.flat_map(|merge| merge.tips).collect()
    }

    pub(super) fn find(&self, branch: &str) -> Result<Tree> {
        let folder = self.folder.join(branch.trim_start_matches(OWN_REFS).replace('/', "-"));
        Tree::load(folder)
            .filter(|tree| tree.branch() == branch)
            .ok_or_else(|| WorktreeError::Gone(branch.to_owned()))
    }

    pub(super) fn claim(&self, branch: &str) -> Result<Tree> {
        let mut tree = self.find(branch)?;
        if !tree.claim() {
            return Err(WorktreeError::InUse {
                branch: branch.to_owned(),
                run: tree.record.latest_run().clone(),
            });
        }
        if self.repository.folder().starts_with(tree.path()) {
            return Err(WorktreeError::InsideTree(branch.to_owned()));
        }
        Ok(tree)
    }

    /// All of a worktree's work as a patch against the commit that it started from.
    pub fn diff(&self, branch: &str) -> Result<Vec<u8>> {
        self.find(branch)?.diff()
    }

    pub fn remove(&self, branch: &str, force: bool) -> Result<()> {
        let tree = self.claim(branch)?;
        let works = tree.work();
        match self.state_of(&tree, works.as_deref()) {
            WorktreeState::Unmerged if !force => Err(WorktreeError::Unmerged(branch.to_owned())),
            WorktreeState::Merged if self.merged_tips(&tree).is_empty() => {
                self.record_merge_by_hand(&tree, works?.swap_remove(0).tips)?;
                tree.remove(false)
            }
            state => tree.remove(state == WorktreeState::Unmerged),
        }
    }

    /// Removes the trees that these runs made and no step entered, as a kill during a checkout leaves.
    pub(super) fn remove_abandoned(&self, runs: &[RunId], chain: &[TreeMark]) {
        let entered: HashSet<_> = chain.iter().map(TreeMark::branch).collect();
        for mut tree in self.trees() {
            let is_abandoned = runs.contains(&tree.record.run_id)
                && tree.record.taken_over_by.is_empty()
                && !entered.contains(&*tree.branch());
            if is_abandoned && tree.claim() && tree.work().is_ok_and(|works| works.iter().all(Work::is_empty))
            {
                // One that stays costs only space.
                let _ = tree.remove(false);
            }
        }
    }

    /// Once the tree is gone, nothing else tells a resume that its work was merged.
    fn record_merge_by_hand(&self, tree: &Tree, tips: Vec<ObjectId>) -> Result<()> {
        let base = tree.record.parts[0].base;
        let committed = self.repository.changes_between(base, tips.last().copied().unwrap_or(base))?;
        self.record_merge(tree, tips, self.repository.head()?, committed, Vec::new())
    }
}

/// A step counts as stopped until it has ended, since a killed run records nothing more.
fn outcome_of(tree: &Tree) -> TreeOutcome {
    let has_step_under_way = tree.record.left_as.is_empty() && tree.is_in_use();
    if has_step_under_way { TreeOutcome::Running } else { tree.record.outcome() }
}
