//! Readying a tree that a resumed run has taken over for a step that runs live.

use super::error::Result;
use super::record::TreeMark;
use super::tree::Tree;
use crate::git::{CheckoutState, MergedTree, ObjectId, Repository};

impl Tree {
    /// Takes out the work of the steps after `last_replayed`, and brings in what `head` has gained.
    /// A tree that the user has changed stays as it is. Returns what the user should be told.
    pub fn ready_for_live_step(
        &mut self,
        last_replayed: Option<&TreeMark>,
        head: ObjectId,
    ) -> Result<Vec<String>> {
        let is_last_step =
            |mark: &&TreeMark| self.record.steps.last().is_some_and(|step| step.number == mark.step);
        let rewind_to = last_replayed.filter(|mark| !is_last_step(mark));
        let (branch, mut states, mut notes) = (self.branch(), self.look_for_user_edits()?, Vec::new());
        if let Some(mark) = rewind_to {
            let has_user_edit = self.record.user_edit_after.is_some_and(|step| step >= mark.step);
            if states != mark.left_as && (has_user_edit || !self.can_restore(mark)) {
                return Ok(vec![format!(
                    "the worktree on {branch} may hold changes of yours, so it is not rewound: \
                     the steps that run again find their earlier edits there"
                )]);
            }
            notes.extend(self.rewind(&states, mark)?.map(|commit| {
                format!("the worktree on {branch} was rewound to its last replayed step; `git diff {branch} {commit}` shows it as it was")
            }));
            states.clone_from(&mark.left_as);
        }
        if !self.follow_head(&states, head)? {
            notes.push(format!(
                "the worktree on {branch} cannot take in your later commits, so its steps do not see them"
            ));
        }
        Ok(notes)
    }

    /// Returns the state of each part. After a kill, nobody knows how the last step left the tree.
    pub fn look_for_user_edits(&mut self) -> Result<Vec<CheckoutState>> {
        let (states, _) = self.capture()?;
        if states != self.record.left_as {
            self.record.user_edit_after = Some(self.record.steps_begun);
            self.record.left_as.clone_from(&states);
        }
        Ok(states)
    }

    /// git prunes the trees of a mark after some weeks.
    fn can_restore(&self, mark: &TreeMark) -> bool {
        let has_objects = |(part, state): (_, &CheckoutState)| {
            self.open(part).is_ok_and(|repository| {
                [state.head, state.staged, state.files].iter().all(|&id| repository.has_object(id))
            })
        };
        mark.left_as.len() == self.record.parts.len()
            && self.record.parts.iter().zip(&mark.left_as).all(has_objects)
    }

    /// Returns a commit that keeps the tree as it was, if that differs.
    fn rewind(&mut self, states: &[CheckoutState], mark: &TreeMark) -> Result<Option<ObjectId>> {
        let mut kept = None;
        for ((part, &from), &to) in self.record.parts.iter().zip(states).zip(&mark.left_as).rev() {
            if from != to {
                let repository = self.open(part)?;
                let commit = repository.commit_state(from, "Work of steps that ran again")?;
                repository.set_ref(&format!("{}{}", self.rewound_refs(), commit.short()), commit)?;
                repository.restore(from, to, &self.branch_ref())?;
                kept = Some(commit);
            }
        }
        self.record.steps.retain(|step| step.number <= mark.step);
        self.record.parts[0].base = mark.base;
        self.record.left_as.clone_from(&mark.left_as);
        self.save()?;
        Ok(kept)
    }

    /// Returns false, with nothing changed, if the tree's work conflicts with `head`.
    fn follow_head(&mut self, states: &[CheckoutState], head: ObjectId) -> Result<bool> {
        let (part, from) = (&self.record.parts[0], states[0]);
        if part.base == head {
            return Ok(true);
        }
        let repository = self.open(part)?;
        let moves_a_submodule = self.record.parts[1..].iter().any(|submodule| {
            repository.file_entry_at(head, &submodule.path)
                != repository.file_entry_at(part.base, &submodule.path)
        });
        let Some(to) = merged_state(&repository, from, head)?
            .filter(|_| !moves_a_submodule && repository.contains(head, part.base))
        else {
            return Ok(false);
        };
        repository.restore(from, to, &self.branch_ref())?;
        self.record.parts[0].base = head;
        self.record.left_as = [&[to], &states[1..]].concat();
        self.save()?;
        Ok(true)
    }
}

/// Committed work stays committed, and the rest stays staged or unstaged. None at a conflict.
fn merged_state(
    repository: &Repository,
    state: CheckoutState,
    head: ObjectId,
) -> Result<Option<CheckoutState>> {
    let merge = |tree| -> Result<_> {
        let ours = repository.commit(tree, &[state.head], "Work in a worktree")?;
        Ok(match repository.merge_commits(ours, head)? {
            MergedTree::Clean(tree) => Some(tree),
            MergedTree::Conflicts(_) => None,
        })
    };
    let (Some(committed), Some(staged), Some(files)) =
        (merge(repository.tree_of(state.head)?)?, merge(state.staged)?, merge(state.files)?)
    else {
        return Ok(None);
    };
    let head = if repository.contains(head, state.head) {
        head
    } else {
        repository.commit(committed, &[state.head, head], "Merge the commits made since the run stopped\n")?
    };
    Ok(Some(CheckoutState { head, staged, files }))
}
