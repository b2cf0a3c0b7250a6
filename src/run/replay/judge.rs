//! Whether an entry still holds. This blocks on the disk if the entry has terms.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;

use super::{Reason, ResumeSettings};
use crate::agent::Message;
use crate::agent::tools::Footprint;
use crate::agent::tools::footprint::{Edits, FileWrite, ReadCheck, Staleness, named_files};
use crate::git::FileVersion;
use crate::lock;
use crate::run::journal::{Chain, EntryKind, Progress, StepName, Terms};
use crate::run::worktrees::{TreeFate, TreeMark, TreeStatus};

const NOT_REACHED: u64 = u64::MAX;

/// The entries that might serve one call.
pub struct Candidates {
    /// The latest first.
    pub entries: Vec<usize>,
    pub is_borrowed: bool,
    /// Whether the agent that would run it can go on from a transcript.
    pub can_go_on: bool,
    /// How many answers the script had got when it made the call.
    pub moment: u64,
}

pub enum Verdict {
    Replay(usize),
    GoOn(usize, Box<Progress>),
    Afresh {
        index: usize,
        reason: Reason,
        /// A worktree that was made for the step, and in which it had done nothing yet.
        tree: Option<Box<TreeMark>>,
    },
}

impl Verdict {
    #[inline]
    pub fn index(&self) -> usize {
        let (Self::Replay(index) | Self::GoOn(index, _) | Self::Afresh { index, .. }) = *self;
        index
    }
}

/// The earlier runs of a chain, and how far the resumed run has come through them.
pub struct EarlierRuns {
    pub chain: Chain,
    pub(super) settings: ResumeSettings,
    /// By entry, what has become of its changes to the workspace. Most entries have none.
    pub edits: HashMap<usize, Edits>,
    /// The latest entry of each step that has terms, under all the step's names.
    by_step: HashMap<StepName, usize>,
    /// For each entry, the moment at which the script got its answer, or another in its place.
    reached: Vec<AtomicU64>,
    /// The same for this run's live calls, by number.
    reached_live: Mutex<HashMap<usize, u64>>,
}

impl EarlierRuns {
    pub(super) fn new(chain: Chain, settings: ResumeSettings) -> Self {
        let mut by_step = HashMap::default();
        for index in (0..chain.entries.len()).filter(|&index| chain.terms(index).is_some()) {
            for step in chain.steps(index) {
                by_step.entry(step).or_insert(index);
            }
        }
        let tracked = if by_step.is_empty() { 0 } else { chain.entries.len() };
        let reached = std::iter::repeat_with(|| AtomicU64::new(NOT_REACHED)).take(tracked).collect();
        let (edits, reached_live) = Default::default();
        let mut earlier = Self { chain, settings, edits, by_step, reached, reached_live };
        earlier.find_edits();
        earlier
    }

    pub(super) fn find_edits(&mut self) {
        let Some(tracker) = self.settings.workspace.tracker() else { return };
        let edits_of = |&index: &usize| {
            let names: Vec<_> = self.chain.steps(index).iter().map(StepName::to_string).collect();
            Some((index, tracker.read(|history| history.edits_of(&names))))
                .filter(|(_, edits)| !edits.is_empty())
        };
        self.edits = self.by_step.values().filter_map(edits_of).collect();
    }

    /// False if no entry has terms, so that nothing depends on how far the run has come.
    pub(super) fn has_terms(&self) -> bool {
        !self.reached.is_empty()
    }

    pub(super) fn reach(&self, index: usize, moment: u64) {
        if let Some(reached) = self.reached.get(index) {
            reached.fetch_min(moment, Relaxed);
        }
    }

    pub(super) fn reach_live(&self, agent: usize, moment: u64) {
        lock(&self.reached_live).insert(agent, moment);
    }

    pub fn is_reached(&self, index: usize) -> bool {
        self.reached.get(index).is_some_and(|reached| reached.load(Relaxed) != NOT_REACHED)
    }

    /// Whether a later entry has gone on from this one.
    pub(super) fn is_continued(&self, index: usize) -> bool {
        self.chain
            .steps(index)
            .last()
            .and_then(|step| self.by_step.get(step))
            .is_some_and(|&latest| latest != index)
    }

    /// Whether the script had yet to get this step's answer at that moment.
    fn is_ahead(&self, step: &StepName, moment: u64) -> bool {
        let reached = match self.by_step.get(step) {
            Some(&index) => Some(self.reached[index].load(Relaxed)),
            None if step.run == self.settings.run_id => lock(&self.reached_live).get(&step.agent).copied(),
            None => None,
        };
        reached.is_none_or(|reached| reached > moment)
    }

    pub(super) fn needs_the_disk(&self, case: &Candidates) -> bool {
        let has_conditions =
            |terms: &Terms| !terms.footprint.is_empty() || terms.tree.is_some() || !terms.after.is_empty();
        let needs = |&index: &usize| {
            self.chain.terms(index).is_some_and(|terms| has_conditions(terms) || terms.can_go_on)
        };
        case.entries.iter().any(needs)
    }

    /// The latest entry that can serve, or else the reason why the latest cannot.
    pub(super) fn judge(&self, case: &Candidates) -> Verdict {
        let is_usable = |&index: &usize| self.settings.is_simulated || !self.chain.is_simulated(index);
        let mut latest = None;
        for index in case.entries.iter().copied().filter(is_usable) {
            let afresh = |reason| Verdict::Afresh { index, reason, tree: None };
            let verdict = match self.chain.entries[index].kind {
                EntryKind::Answer | EntryKind::Simulated => match self.check_answer(index, case) {
                    Ok(()) => return Verdict::Replay(index),
                    Err(reason) => afresh(reason),
                },
                _ if latest.is_some() => afresh(Reason::default()),
                _ => self.judge_unanswered(index, case),
            };
            latest = latest.or(Some(verdict));
            // An older answer knows nothing of these edits.
            if self.edits.get(&index).is_some_and(|edits| !edits.surviving.is_empty()) {
                break;
            }
        }
        let reason = "its answer was simulated".into();
        latest.unwrap_or(Verdict::Afresh { index: case.entries[0], reason, tree: None })
    }

    fn check_answer(&self, index: usize, case: &Candidates) -> Result<(), Reason> {
        let Some(terms) = self.chain.terms(index).filter(|terms| !terms.once) else { return Ok(()) };
        if let Some(reason) = &terms.never {
            return Err(reason.clone().into());
        }
        if terms.footprint.wrote && !self.chain.run_of(index).knows_changes {
            return Err(Staleness::Untracked.into());
        }
        let Some(mark) = &terms.tree else { return self.check_in_workspace(index, &terms.footprint, case) };
        let status = self.settings.worktrees.inspect(mark, &self.chain.marks);
        if status.fate == TreeFate::Merged {
            return Ok(());
        }
        let reads_all = terms.footprint.has_unseen_reads() && !mark.step_changed_tree();
        self.check_in_worktree(index, &terms.footprint, &status, reads_all)?;
        if reads_all && !status.is_as_left {
            return Err("its commands may have read any file, and its worktree was changed".into());
        }
        Ok(())
    }

    fn judge_unanswered(&self, index: usize, case: &Candidates) -> Verdict {
        let (terms, kind) = (self.chain.terms(index), self.chain.entries[index].kind);
        let what = if kind == EntryKind::Failure { "it failed" } else { "it was cut off" };
        let afresh = |reason: Reason, tree: Option<&TreeMark>| Verdict::Afresh {
            index,
            reason,
            tree: tree.cloned().map(Box::new),
        };
        let Some(terms) = terms.filter(|terms| terms.can_go_on || kind != EntryKind::Failure) else {
            return afresh(what.into(), None);
        };
        let Some(mut progress) = self.chain.progress(index) else {
            return afresh(format!("{what}, and its transcript is damaged").into(), None);
        };
        let mut status =
            terms.tree.as_ref().map(|mark| self.settings.worktrees.inspect(mark, &self.chain.marks));
        // A step that has only read can go on in a new worktree.
        if let Some(status) =
            status.as_mut().filter(|status| status.fate == TreeFate::Removed && !progress.footprint.wrote)
        {
            status.fate = TreeFate::NoWork;
        }
        if !(terms.can_go_on && case.can_go_on) || progress.turns() == 0 {
            let is_unused =
                |status: &TreeStatus| status.fate == TreeFate::Kept && status.changed_in_head.is_empty();
            let is_unused = status.as_ref().is_some_and(is_unused) && !progress.footprint.wrote;
            return afresh(what.into(), terms.tree.as_ref().filter(|_| is_unused));
        }
        let footprint = &progress.footprint;
        let holds = match &status {
            None => self.check_in_workspace(index, footprint, case),
            Some(status) if status.fate == TreeFate::Merged => Err("its worktree was merged".into()),
            Some(status) => {
                let is_clean = terms.tree.as_ref().is_some_and(|mark| !mark.step_changed_tree());
                self.check_in_worktree(index, footprint, status, footprint.has_unseen_reads() && is_clean)
            }
        };
        if let Err(reason) = holds {
            return afresh(format!("{what}, and {reason}").into(), None);
        }
        let tree = status.as_ref().map(|status| status.root.as_deref());
        progress.settle_open_calls(|step, write| self.was_made(step, write, tree));
        Verdict::GoOn(index, Box::new(progress))
    }

    /// `tree` is None for a step in the workspace, and else has its worktree if that is still there.
    fn was_made(&self, step: &StepName, write: &FileWrite, tree: Option<Option<&Path>>) -> Option<bool> {
        let (path, before) = (&write.change.path, write.change.before);
        match tree {
            Some(Some(root)) => FileVersion::of_file(&root.join(path)).ok().map(|now| now != before),
            Some(None) => Some(false),
            None => {
                let tracker = self.settings.workspace.tracker()?;
                tracker.read(|history| history.has_write(&step.to_string(), path, before))
            }
        }
    }

    fn check_in_workspace(
        &self,
        index: usize,
        footprint: &Footprint,
        case: &Candidates,
    ) -> Result<(), Reason> {
        let edits = self.edits.get(&index);
        if let Some(edits) = edits.filter(|edits| !edits.undone.is_empty()) {
            return Err(format!("its edits to {} were undone", named_files(&edits.undone)).into());
        }
        let own = self.chain.steps(index);
        let is_ahead = &|name: &str| {
            StepName::parse(name).is_some_and(|step| {
                own.contains(&step) || !case.is_borrowed && self.is_ahead(&step, case.moment)
            })
        };
        let reads_all = footprint.has_unseen_reads() && edits.is_none_or(|edits| !edits.is_certain);
        self.with_check(index, footprint, |check| {
            check.in_workspace(is_ahead, !case.is_borrowed)?;
            if reads_all { check.unseen_in_workspace(is_ahead, !case.is_borrowed) } else { Ok(()) }
        })
        .map_err(Reason::from)
    }

    fn check_in_worktree(
        &self,
        index: usize,
        footprint: &Footprint,
        status: &TreeStatus,
        reads_all: bool,
    ) -> Result<(), Reason> {
        match status.fate {
            TreeFate::Removed => Err("its worktree was removed".into()),
            TreeFate::InUse => Err("its worktree is in use".into()),
            _ if reads_all && !status.changed_in_head.is_empty() => {
                Err(Staleness::FilesChanged(status.changed_in_head.clone()).into())
            }
            _ => Ok(self.with_check(index, footprint, |check| check.in_worktree(&status.changed_in_head))?),
        }
    }

    pub(super) fn with_check<T>(
        &self,
        index: usize,
        footprint: &Footprint,
        run: impl FnOnce(ReadCheck<'_>) -> T,
    ) -> T {
        let tool_results = &|| {
            let Progress { own, subagents, .. } = self.chain.progress(index).unwrap_or_default();
            let messages = subagents.into_values().chain([own]).flat_map(|conversation| conversation.cut_off);
            messages
                .filter_map(
                    |message| if let Message::Tool { text, .. } = message { Some(text + "\n") } else { None },
                )
                .collect()
        };
        let ResumeSettings { workspace, tools, cancel, .. } = &self.settings;
        run(ReadCheck { workspace, settings: tools, cancel, footprint, tool_results })
    }
}

impl From<Staleness> for Reason {
    fn from(staleness: Staleness) -> Self {
        staleness.to_string().into()
    }
}
