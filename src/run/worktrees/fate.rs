//! What has become of the trees of earlier runs, for a resume to judge their steps by.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::error::Result;
use super::merge_log::{MergeRecord, is_in_effect};
use super::record::TreeMark;
use super::store::WorktreeStore;
use crate::git::{CheckoutState, FileChange, OWN_REFS, ObjectId};
use crate::run::RunId;

/// Where the work of a step is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeFate {
    /// The step left its tree clean.
    NoWork,
    Kept,
    Merged,
    /// The tree was removed unmerged, or its merge was undone, or it was rewound past the step.
    Removed,
    /// Another run or command holds the tree.
    InUse,
}

#[derive(Clone, Debug)]
pub struct TreeStatus {
    pub fate: TreeFate,
    /// The files that differ between the tree's base and HEAD, but for those that merges of the
    /// chain's own trees account for. They are relative to the workspace.
    pub changed_in_head: Vec<PathBuf>,
    /// The workspace inside the tree, if that is kept.
    pub root: Option<PathBuf>,
    /// False if the step only looked at the tree, in the state that the run left it in, and the
    /// user has changed its files since.
    pub is_as_left: bool,
}

/// The merges of a chain of runs, as seen from one HEAD.
pub(super) struct ChainHistory {
    pub head: ObjectId,
    merges: Vec<MergeRecord>,
    /// By base.
    changed_in_head: HashMap<ObjectId, Option<Vec<PathBuf>>>,
}

impl ChainHistory {
    pub fn read(store: &WorktreeStore, chain: &[TreeMark]) -> Result<Self> {
        let runs = chain.iter().filter_map(|mark| mark.branch.strip_prefix(OWN_REFS)?.split('/').next());
        let runs: BTreeSet<_> = runs.filter(|run| RunId::parse(run).is_some()).collect();
        let (head, mut merges) = (store.repository.head()?, store.merge_log().read(runs, None));
        merges.retain(|merge| merge.is_in_effect(&store.repository, head));
        Ok(Self { head, merges, changed_in_head: HashMap::new() })
    }

    pub fn merged_changes(&self, store: &WorktreeStore) -> Vec<FileChange> {
        let in_workspace = |change: &FileChange| {
            Some(FileChange {
                path: change.path.strip_prefix(&store.subfolder).ok()?.to_owned(),
                ..change.clone()
            })
        };
        self.merges.iter().flat_map(|merge| &merge.files).filter_map(in_workspace).collect()
    }

    /// `is_ours` says that this run holds the tree already.
    pub fn status(&mut self, store: &WorktreeStore, mark: &TreeMark, is_ours: bool) -> TreeStatus {
        let mut tree = store.find(&mark.branch).ok().filter(|tree| tree.record.has_step(mark.step));
        // A later step in the tree may have changed this one's files again.
        let last_state = tree.as_ref().and_then(|tree| tree.record.left_as.first().copied());
        tree.take_if(|tree| !tree.has_files(&tree.record.parts[0]));
        let is_merged_by_hand = || {
            let states = mark.left_as.first().into_iter().chain(&last_state);
            states.into_iter().any(|state| self.has_in_head(store, mark, state))
        };
        let is_recorded =
            |merge: &MergeRecord| merge.branch == mark.branch && merge.steps.contains(&mark.step);
        let fate = match &tree {
            _ if self.merges.iter().any(is_recorded) || is_merged_by_hand() => TreeFate::Merged,
            _ if !mark.has_work => TreeFate::NoWork,
            Some(tree) => {
                if !is_ours && tree.is_in_use() {
                    TreeFate::InUse
                } else {
                    TreeFate::Kept
                }
            }
            None => TreeFate::Removed,
        };
        if !self.changed_in_head.contains_key(&mark.base) {
            self.changed_in_head.insert(mark.base, self.changed_by_others(store, mark.base).ok());
        }
        let files = |states: &[CheckoutState]| Vec::from_iter(states.iter().map(|state| state.files));
        let is_as_left = tree.as_ref().is_none_or(|tree| {
            let saw_last_state = !mark.is_change && files(&mark.left_as) == files(&tree.record.left_as);
            !saw_last_state || tree.capture().is_ok_and(|(now, _)| files(&now) == files(&mark.left_as))
        });
        let root = tree.map(|tree| tree.workspace_root());
        let changed = self.changed_in_head[&mark.base].clone();
        // Without the base, nothing can be said of what the step read.
        let fate = if changed.is_none() && fate != TreeFate::Merged { TreeFate::Removed } else { fate };
        TreeStatus { fate, changed_in_head: changed.unwrap_or_default(), root, is_as_left }
    }

    /// Whether HEAD has the work of the tree in this state: each of its changes or, where conflicts
    /// were resolved, a commit of them that has not been reverted.
    fn has_in_head(&self, store: &WorktreeStore, mark: &TreeMark, state: &CheckoutState) -> bool {
        let repository = &store.repository;
        let Some(Ok(changes)) =
            (self.head != mark.base).then(|| repository.changes_between(mark.base, state.files))
        else {
            return false;
        };
        let mut tips =
            repository.target_of(&format!("refs/heads/{}", mark.branch)).into_iter().chain([state.head]);
        let is_in_history = || {
            tips.any(|tip| {
                repository.tree_of(tip).is_ok_and(|tree| tree == state.files)
                    && repository.contains(self.head, tip)
            })
        };
        !changes.is_empty() && is_in_effect(&changes, is_in_history, repository, self.head)
    }

    fn changed_by_others(&self, store: &WorktreeStore, base: ObjectId) -> Result<Vec<PathBuf>> {
        let changes = store.repository.changes_between(base, self.head)?;
        // Each file as the chain's merges alone would have left it.
        let mut expected: HashMap<_, _> =
            changes.iter().map(|change| (&change.path, change.before)).collect();
        for merged in self.merges.iter().flat_map(|merge| &merge.committed) {
            if let Some(version) = expected.get_mut(&merged.path).filter(|version| **version == merged.before)
            {
                *version = merged.after;
            }
        }
        let unexpected = changes.iter().filter(|change| expected[&change.path] != change.after);
        // A command can read above the workspace.
        let up: PathBuf = store.subfolder.iter().map(|_| "..").collect();
        let relative = |path: &PathBuf| {
            path.strip_prefix(&store.subfolder).map_or_else(|_| up.join(path), PathBuf::from)
        };
        Ok(unexpected.map(|change| relative(&change.path)).collect())
    }
}
