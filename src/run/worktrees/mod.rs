//! A git worktree for each isolated step. One that holds work is never removed unasked.

mod error;
mod fate;
mod merge;
mod merge_log;
mod open_trees;
mod record;
mod rewind;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod work;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::watch;

use self::error::Result;
pub(crate) use self::error::WorktreeError;
pub use self::fate::{TreeFate, TreeStatus};
pub use self::merge::{MergeOptions, Merged};
use self::open_trees::{EnteringStep, OpenTrees, SharedTree};
pub use self::record::{StepOutcome, TreeMark, TreeOutcome};
pub use self::store::{SelectedTree, WorktreeListing, WorktreeState, WorktreeStore};
use super::{KeptWorktree, RunId};
use crate::agent::tools::{Mode, Workspace, confined_command};
use crate::git::FileChange;
use crate::lock;

/// The worktrees of one run. Making this touches no file.
///
/// The caller lets one step at a time into a named tree and, outside git, into the workspace.
#[derive(Clone)]
pub struct Worktrees {
    trees: Arc<OpenTrees>,
    /// Each piece of work on another thread holds a receiver.
    busy: watch::Sender<()>,
}

/// What enters a tree, with its label.
#[derive(Clone, Copy)]
pub enum TreeUser<'a> {
    Agent(&'a str),
    Command(&'a str),
}

/// One step's use of a worktree. If it is dropped, [`Worktrees::finish`] settles the tree.
pub struct TreeLease {
    pub workspace: Arc<Workspace>,
    /// What the user should be told. Each comes once in a run.
    pub notes: Vec<String>,
    /// None where the step works in the workspace itself.
    pub mark: Option<TreeMark>,
    tree: Option<SharedTree>,
}

#[derive(Default)]
pub struct LeftTree {
    pub mark: Option<TreeMark>,
    pub kept: Option<Kept>,
}

pub struct Kept {
    pub worktree: KeptWorktree,
    /// False if an earlier step in the same named tree has reported it.
    pub is_first_report: bool,
}

impl KeptWorktree {
    /// For the end of an agent's prose.
    pub(crate) fn note(&self) -> String {
        format!("[work kept in the worktree {} on branch {}]", self.path, self.branch)
    }
}

impl Worktrees {
    pub fn new(workspace: Arc<Workspace>, run_id: RunId, state_folder: Option<PathBuf>, mode: Mode) -> Self {
        Self {
            trees: Arc::new(OpenTrees::new(workspace, run_id, state_folder, mode)),
            busy: watch::Sender::default(),
        }
    }

    /// Keeps named trees even when they are clean, as a package's workspaces are.
    pub fn keep_named_trees(&self) {
        self.trees.keeps_named_trees.store(true, Relaxed);
    }

    /// The first call looks at the disk.
    pub fn is_git(&self) -> bool {
        self.trees.is_git()
    }

    /// A fresh tree, or the run's tree of that name. Outside git, the workspace itself.
    pub async fn enter_tree(&self, name: Option<&str>, user: TreeUser<'_>) -> Result<TreeLease> {
        let entering = user.entering(name);
        self.lease(move |trees| trees.enter(&entering)).await
    }

    /// For a step that goes on where it was cut off: its tree as it left it, if that is still there.
    pub async fn reenter_tree(
        &self,
        mark: &TreeMark,
        name: Option<&str>,
        user: TreeUser<'_>,
    ) -> Result<TreeLease> {
        let (mark, entering) = (mark.clone(), user.entering(name));
        self.lease(move |trees| trees.reenter(&mark, &entering)).await
    }

    /// For a simulated step, which edits nothing: the refusals and notes of [`Self::enter_tree`],
    /// but the workspace itself in place of a checkout.
    pub async fn rehearse(&self) -> Result<TreeLease> {
        self.lease(OpenTrees::rehearse).await
    }

    /// Call it when the step has ended, however it ended. A clean tree without a name is removed.
    pub async fn leave_tree(&self, lease: TreeLease, outcome: StepOutcome) -> LeftTree {
        let Some(tree) = lease.tree else { return LeftTree::default() };
        lease.workspace.wait_until_quiet().await;
        self.off_thread(move |trees| Ok(trees.leave(&tree, outcome))).await.unwrap_or_default()
    }

    /// Settles every tree that is left, and returns the kept ones that have not been reported.
    pub async fn finish(&self, script_succeeded: bool) -> Vec<KeptWorktree> {
        self.busy.closed().await;
        let mut kept = Vec::new();
        for tree in self.trees.held() {
            let workspace = lock(&tree).workspace.clone();
            workspace.wait_until_quiet().await;
            kept.extend(
                self.off_thread(move |trees| Ok(trees.settle(&tree, script_succeeded))).await.ok().flatten(),
            );
        }
        kept
    }

    /// What has become of a step's work. `chain` has the marks of all the runs that this one
    /// resumes. It blocks, and changes nothing.
    pub fn inspect(&self, mark: &TreeMark, chain: &[TreeMark]) -> TreeStatus {
        let is_ours = self.trees.holds(&mark.branch);
        let status = self.trees.with_history(chain, |history, store| history.status(store, mark, is_ours));
        status.unwrap_or(TreeStatus {
            fate: TreeFate::Removed,
            changed_in_head: Vec::new(),
            root: None,
            is_as_left: true,
        })
    }

    /// What merges of the chain's trees did to the workspace's files, in order. It blocks.
    pub fn merged_changes(&self, chain: &[TreeMark]) -> Vec<FileChange> {
        self.trees.with_history(chain, |history, store| history.merged_changes(store)).unwrap_or_default()
    }

    /// Removes the clean trees of these runs that no mark names. It blocks.
    pub fn remove_abandoned(&self, runs: &[RunId], chain: &[TreeMark]) {
        self.trees.store().iter().for_each(|store| store.remove_abandoned(runs, chain));
    }

    /// For each step that replays, in order: its tree now belongs to this run too.
    pub async fn take_over(&self, mark: &TreeMark) -> Result<Option<Kept>> {
        let mark = mark.clone();
        self.off_thread(move |trees| trees.take_over(&mark)).await
    }

    async fn lease(
        &self,
        make: impl FnOnce(&OpenTrees) -> Result<TreeLease> + Send + 'static,
    ) -> Result<TreeLease> {
        self.off_thread(make).await.map_err(|cause| WorktreeError::NotMade(Box::new(cause)))
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&OpenTrees) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (trees, busy) = (self.trees.clone(), self.busy.subscribe());
        let finished = tokio::task::spawn_blocking(move || {
            let _busy = busy;
            work(&trees)
        });
        finished.await.map_err(std::io::Error::other)?
    }
}

impl TreeUser<'_> {
    fn entering(self, name: Option<&str>) -> EnteringStep {
        let (Self::Agent(label) | Self::Command(label)) = self;
        EnteringStep {
            tree_name: name.map(str::to_owned),
            label: label.to_owned(),
            is_agent: matches!(self, Self::Agent(_)),
        }
    }
}
