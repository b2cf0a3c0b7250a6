//! Bringing worktrees' work into the user's checkout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::error::{Result, WorktreeError};
use super::merge_log::MergeRecord;
use super::store::{WorktreeState, WorktreeStore};
use super::tree::Tree;
use crate::agent::tools::write_beneath;
use crate::git::{FileChange, FileVersion, MergedTree, ObjectId, Repository, TreeChange};

#[derive(Clone, Copy, Debug, Default)]
pub struct MergeOptions {
    /// The trees stay after their merge.
    pub keep: bool,
    /// One commit holds the work of all the trees.
    pub squash: bool,
}

/// The merge of one worktree.
#[derive(Debug, Default, Serialize)]
pub struct Merged {
    pub branch: String,
    /// Always empty: a tree with conflicts is not merged. `--json` has always had the field.
    conflicts: [(); 0],
    pub is_removed: bool,
    pub notes: Vec<String>,
}

/// A tree whose work is in a commit that the checkout is about to move to.
struct PreparedTree {
    tree: Tree,
    tips: Vec<ObjectId>,
    committed: Vec<TreeChange>,
    loose: Vec<PathBuf>,
    notes: Vec<String>,
}

impl WorktreeStore {
    /// Merges worktrees in order, and adds each to `merged`. It stops at the first that fails.
    pub fn merge(&self, branches: &[String], options: MergeOptions, merged: &mut Vec<Merged>) -> Result<()> {
        let at_once = if options.squash { branches.len().max(1) } else { 1 };
        branches.chunks(at_once).try_for_each(|branches| self.merge_at_once(branches, options, merged))
    }

    fn merge_at_once(
        &self,
        branches: &[String],
        options: MergeOptions,
        merged: &mut Vec<Merged>,
    ) -> Result<()> {
        let head = self.repository.head()?;
        let (mut result, mut prepared) = (head, Vec::new());
        let stopped = branches.iter().try_for_each(|branch| {
            prepared.push(self.prepare(branch, &mut result, options).map_err(not_merged(branch))?);
            Ok(())
        });
        if prepared.is_empty() {
            return stopped;
        }
        if options.squash {
            result = self.squash(head, result, &prepared)?;
        }
        let mut files = self
            .move_checkout(result, &prepared)
            .map_err(not_merged(&branches[..prepared.len()].join(", ")))?;
        for tree in prepared {
            merged.push(self.conclude(tree, result, &mut files, options)?);
        }
        stopped
    }

    /// Merges a tree into the commit `result`. The user's checkout stays as it is.
    fn prepare(&self, branch: &str, result: &mut ObjectId, options: MergeOptions) -> Result<PreparedTree> {
        let (user, tree) = (&self.repository, self.claim(branch)?);
        if user.is_in_the_middle_of_an_operation() {
            return Err(WorktreeError::Unfinished(user.folder().to_owned()));
        }
        let (mut notes, mut loose, mut tips, mut combined) = (Vec::new(), Vec::new(), Vec::new(), *result);
        // Submodules first, so that their parents record the new commits.
        for part in tree.record.parts.iter().rev() {
            let repository = tree.open(part)?;
            let staged =
                if tree.has_files(part) { commit_everything(&repository, &label_of(&tree))? } else { None };
            notes.extend(staged.map(|commit| {
                format!("what was only staged is in a commit of its own; see `git show {commit}`")
            }));
            let work = tree.work_in(part, &repository)?;
            loose.extend(work.loose);
            if part.is_submodule() {
                // The agent may have left its branch, and only a branch keeps commits from being pruned.
                if let [tip] = work.tips[..] {
                    repository.set_ref(&tree.branch_ref(), tip)?;
                }
                if !work.tips.is_empty() {
                    let submodule = part.path.display();
                    notes
                        .push(format!("{submodule} has new commits on {branch}; run `git submodule update`"));
                }
                continue;
            }
            let earlier = self.merged_tips(&tree);
            for &tip in work.tips.iter().filter(|tip| !earlier.contains(tip)) {
                combined = combine(user, combined, tip, &tree)?;
            }
            let aside = work.stray_commits.iter().filter(|&&commit| !user.contains(combined, commit));
            notes.extend(aside.map(|commit| {
                format!("the agent set work aside, which is not merged; see `git show {commit}`")
            }));
            // A squash leaves the commit of the staged content behind.
            if !options.squash || staged.is_none() {
                tips = work.tips;
            }
        }
        let committed = user.changes_between(*result, combined)?;
        *result = combined;
        Ok(PreparedTree { tree, tips, committed, loose, notes })
    }

    fn squash(&self, head: ObjectId, result: ObjectId, trees: &[PreparedTree]) -> Result<ObjectId> {
        let files = self.repository.tree_of(result)?;
        if files == self.repository.tree_of(head)? {
            return Ok(head);
        }
        let subject = match trees {
            [only] => format!("Keep the work of agent: {}", label_of(&only.tree)),
            _ => format!("Keep the work of {} agents", trees.len()),
        };
        let lines = trees.iter().map(|each| format!("{}: {}\n", each.tree.branch(), label_of(&each.tree)));
        Ok(self.repository.commit(files, &[head], &format!("{subject}\n\n{}", lines.collect::<String>()))?)
    }

    /// Returns what that did to the checkout's files.
    fn move_checkout(
        &self,
        commit: ObjectId,
        trees: &[PreparedTree],
    ) -> Result<BTreeMap<PathBuf, FileChange>> {
        let version = |path: &Path| FileVersion::of_file(&self.repository.folder().join(path));
        let mut files = BTreeMap::new();
        for TreeChange { path, .. } in trees.iter().flat_map(|tree| &tree.committed) {
            files
                .insert(path.clone(), FileChange { path: path.clone(), before: version(path)?, after: None });
        }
        self.repository.fast_forward(commit)?;
        for change in files.values_mut() {
            change.after = version(&change.path)?;
        }
        files.retain(|_, change| change.before != change.after);
        Ok(files)
    }

    fn conclude(
        &self,
        PreparedTree { tree, tips, committed, loose, mut notes }: PreparedTree,
        commit: ObjectId,
        files: &mut BTreeMap<PathBuf, FileChange>,
        options: MergeOptions,
    ) -> Result<Merged> {
        let files = committed.iter().filter_map(|change| files.remove(&change.path)).collect();
        self.record_merge(&tree, tips, commit, committed, files)?;
        let copied: Vec<_> = loose.iter().filter(|path| self.copy_if_absent(&tree, path)).collect();
        notes.extend(match copied[..] {
            [] => None,
            [only] => Some(format!("copied {}, which git ignores", only.display())),
            [first, ..] => {
                Some(format!("copied {} files that git ignores, such as {}", copied.len(), first.display()))
            }
        });
        let is_removed =
            !options.keep && self.state_of(&tree, tree.work().as_deref()) != WorktreeState::Unmerged;
        if is_removed {
            tree.remove(false)?;
        } else if !options.keep {
            notes
                .push(format!("{} holds work that a merge cannot carry, so it stays", tree.path().display()));
        }
        Ok(Merged { branch: tree.branch(), is_removed, notes, conflicts: [] })
    }

    pub(super) fn record_merge(
        &self,
        tree: &Tree,
        tips: Vec<ObjectId>,
        commit: ObjectId,
        committed: Vec<TreeChange>,
        files: Vec<FileChange>,
    ) -> Result<()> {
        let steps = tree.record.steps.iter().map(|step| step.number).collect();
        let record = MergeRecord { branch: tree.branch(), steps, tips, commit, committed, files };
        Ok(self.merge_log().append(&tree.record.run_id, &record)?)
    }

    fn copy_if_absent(&self, tree: &Tree, path: &Path) -> bool {
        let checkout = self.repository.folder();
        checkout.join(path).symlink_metadata().is_err()
            && tree
                .read_plain_file(path)
                .is_some_and(|content| write_beneath(checkout, path, &content).is_ok())
    }
}

fn not_merged(branch: &str) -> impl FnOnce(WorktreeError) -> WorktreeError {
    let branch = branch.to_owned();
    move |cause| match cause {
        WorktreeError::Conflict { .. } => cause,
        _ => WorktreeError::NotMerged { branch, cause: Box::new(cause) },
    }
}

fn label_of(tree: &Tree) -> String {
    tree.record.label.chars().filter(|letter| !letter.is_control()).take(60).collect()
}

/// Commits whatever is uncommitted, on the worktree's HEAD. Content that is only staged gets a
/// commit first, which is returned.
fn commit_everything(repository: &Repository, label: &str) -> Result<Option<ObjectId>> {
    if let Some(lock) = repository.index_lock() {
        return Err(WorktreeError::Locked(lock));
    }
    let status = repository.status()?;
    if repository.is_in_the_middle_of_an_operation()
        || status.changed.iter().any(|change| change.is_conflicted())
    {
        return Err(WorktreeError::Unfinished(repository.folder().to_owned()));
    }
    if status.changed.is_empty() {
        return Ok(None);
    }
    let state = repository.capture(&status)?;
    let commit_staged = || {
        repository.commit(state.staged, &[state.head], &format!("Keep what was staged by agent: {label}\n"))
    };
    let staged = status
        .changed
        .iter()
        .any(|change| change.has_content_only_in_index())
        .then(commit_staged)
        .transpose()?;
    let mut tip = staged.unwrap_or(state.head);
    if state.files != repository.tree_of(tip)? {
        tip = repository.commit(state.files, &[tip], &format!("Keep the work of agent: {label}\n"))?;
    }
    repository.move_head(state.head, tip, state.files)?;
    Ok(staged)
}

/// A commit that contains both: one of them if that will do.
fn combine(user: &Repository, ours: ObjectId, tip: ObjectId, tree: &Tree) -> Result<ObjectId> {
    if user.contains(ours, tip) {
        return Ok(ours);
    }
    if user.contains(tip, ours) {
        return Ok(tip);
    }
    match user.merge_commits(ours, tip)? {
        MergedTree::Clean(files) => {
            Ok(user.commit(files, &[ours, tip], &format!("Merge {}: {}\n", tree.branch(), label_of(tree)))?)
        }
        MergedTree::Conflicts(paths) => {
            let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            Err(WorktreeError::Conflict { branch: tree.branch(), files: paths.join(", "), tip })
        }
    }
}
