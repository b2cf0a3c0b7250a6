//! Which recorded answer serves which call, and when. docs/resume.md states the rules.
//!
//! An entry's index is its place in the order that results reached the script. Nothing here touches
//! a file on the engine's thread: a call whose entries have terms waits for a verdict from another.

mod borrowing;
mod index;
mod judge;
mod open;
mod queue;
mod sequences;
mod spare;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use tokio::task::JoinHandle;

use self::index::Index;
pub use self::judge::EarlierRuns;
use self::judge::{Candidates, Verdict};
pub use self::open::{EditsChoice, ResumeError, ResumeSettings};
use self::queue::{AnsweredCall, Waiting, WaitingCalls};
use self::sequences::Sequences;
pub use self::sequences::sequences_of;
use self::spare::SpareEntries;
use super::call::Call;
use super::journal::{Chain, EntryKind, Progress, Renamed, Value, escaped};
use super::worktrees::TreeMark;
use super::{RunId, StepKind};
use crate::agent::Usage;
use crate::exec::{CallId, CallKind};

/// Ends a list that is linked by indices.
const NONE: u32 = u32::MAX;

type Reason = Cow<'static, str>;

pub struct Replay {
    pub earlier: Arc<EarlierRuns>,
    pub resumed: RunId,
    /// Not built while calls come in the recorded order.
    by_path: OnceLock<Index>,
    /// Built only in a run with workers.
    by_written_path: OnceLock<Index>,
    is_claimed: Vec<bool>,
    first_unclaimed: usize,
    waiting: WaitingCalls,
    /// Built for the first call that has no entry under its key.
    spare: Option<SpareEntries>,
    sequences: Sequences,
    /// Counts the answers that the script has got.
    moment: u64,
    /// Entries that could not serve their own calls, while those calls are live.
    reruns: BTreeSet<usize>,
    /// For each live call, the entry in `reruns`, and all the entries that it takes the place of.
    live: HashMap<CallId, (Option<usize>, Vec<usize>)>,
    /// Calls that must run live and have been held back. They go to the engine in the order of the script.
    held: BTreeMap<usize, Call>,
    /// Cases for the other thread, each with its call. One with none is about the first spare entry.
    unjudged: Vec<(Candidates, Option<Call>)>,
    judging: Option<JoinHandle<Vec<Verdict>>>,
    /// The calls of the cases that are being judged.
    judged_calls: Vec<Option<Call>>,
    spare_verdict: Option<Verdict>,
}

/// Why a call was not replayed, and what it takes over.
pub struct NotReplayed {
    pub reason: Reason,
    /// The entry that it goes on from.
    pub going_on: Option<(usize, Box<Progress>)>,
    /// The worktree to go back into.
    pub tree: Option<TreeMark>,
    /// The entries at its place, whose edits may still be in the workspace.
    pub predecessors: Vec<usize>,
}

/// A recorded answer whose turn has come.
pub struct ReplayedCall {
    pub id: CallId,
    pub answer: ReplayedAnswer,
    /// The worktree that the run takes over.
    pub tree: Option<TreeMark>,
    pub call: AnsweredCall,
    pub index: usize,
    /// The call's path, if the entry was recorded under another.
    pub path: Option<String>,
    /// The call's label and phase, if the entry has others.
    pub names: Option<Renamed>,
    /// The call's number and line less the entry's.
    pub shift: (i64, i64),
    pub saved: Usage,
}

pub enum ReplayedAnswer {
    Text(String),
    Json(String),
    Command { code: i32, output: String },
}

impl ReplayedCall {
    /// Whether the script was told where the step's work is kept.
    pub fn gets_tree_note(&self) -> bool {
        self.call.kind == StepKind::Agent && !self.call.shared.is_node()
    }
}

impl Replay {
    fn new(earlier: EarlierRuns, resumed: RunId) -> Self {
        let count = earlier.chain.entries.len();
        Self {
            earlier: Arc::new(earlier),
            resumed,
            by_path: OnceLock::new(),
            by_written_path: OnceLock::new(),
            is_claimed: vec![false; count],
            first_unclaimed: 0,
            waiting: WaitingCalls::with_capacity(count),
            spare: None,
            sequences: Sequences::default(),
            moment: 0,
            reruns: BTreeSet::new(),
            live: HashMap::default(),
            held: BTreeMap::new(),
            unjudged: Vec::new(),
            judging: None,
            judged_calls: Vec::new(),
            spare_verdict: None,
        }
    }

    /// Keeps the call if a recorded answer may serve it, and may hand it back if it must run live.
    pub fn offer(&mut self, call: Call) -> Option<Call> {
        let (chain, path, next) = (&self.earlier.chain, escaped(&call.request.path), self.first_unclaimed);
        let has_hash = |&index: &usize| !self.is_claimed[index] && chain.hash(index) == call.hash;
        if matches!(call.kind, CallKind::Approval { .. }) {
            return Some(self.missed(call, "an approval is asked for again".into(), None));
        }
        if next < self.is_claimed.len()
            && has_hash(&next)
            && chain.path(next) == &*path
            && self.is_plain_answer(next)
        {
            return self.apply(call, Verdict::Replay(next));
        }
        let entries: Vec<_> = self.at_path(&path).filter(has_hash).collect();
        if entries.is_empty() {
            return self.queue_to_borrow(call);
        }
        let case = self.case(&call, entries, false);
        if self.earlier.needs_the_disk(&case) {
            self.unjudged.push((case, Some(call)));
            return None;
        }
        let verdict = self.earlier.judge(&case);
        self.apply(call, verdict)
    }

    #[inline]
    fn is_plain_answer(&self, index: usize) -> bool {
        let (entry, is_simulated) = (&self.earlier.chain.entries[index], self.earlier.settings.is_simulated);
        entry.terms.is_none()
            && (entry.kind == EntryKind::Answer || entry.kind == EntryKind::Simulated && is_simulated)
    }

    fn case(&self, call: &Call, entries: Vec<usize>, is_borrowed: bool) -> Candidates {
        let settings = &self.earlier.settings;
        let can_go_on = !settings.is_simulated && settings.agent.can_go_on(call.request.setup.chosen_model());
        Candidates { entries, is_borrowed, can_go_on, moment: self.moment }
    }

    /// Acts on the verdict on a call's own entries.
    #[inline]
    fn apply(&mut self, call: Call, verdict: Verdict) -> Option<Call> {
        let index = verdict.index();
        let waiting = match verdict {
            // Its place among the others of its sequence is known only at its turn.
            _ if sequences_of(&call.shared).next().is_some() => {
                Waiting::InSequence(Box::new((call, verdict)))
            }
            Verdict::Replay(_) => Waiting::Answered(call.into()),
            _ => return self.run_live(call, verdict),
        };
        self.claim(index);
        self.waiting.push(index, waiting);
        None
    }

    fn claim(&mut self, index: usize) {
        self.is_claimed[index] = true;
        while self.is_claimed.get(self.first_unclaimed) == Some(&true) {
            self.first_unclaimed += 1;
        }
    }

    fn run_live(&mut self, call: Call, verdict: Verdict) -> Option<Call> {
        let index = verdict.index();
        let (reason, going_on, tree) = match verdict {
            Verdict::Afresh { reason, tree, .. } => (reason, None, tree.map(|tree| *tree)),
            Verdict::Replay(_) => ("its record cannot be read".into(), None, None),
            Verdict::GoOn(_, progress) => {
                self.claim(index);
                let reason = format!("it was cut off after turn {}", progress.turns());
                let tree = self.earlier.chain.terms(index).and_then(|terms| terms.tree.clone());
                (reason.into(), Some((index, progress)), tree)
            }
        };
        let mut call = self.missed(call, reason, Some(index));
        if let Some(miss) = &mut call.miss {
            (miss.going_on, miss.tree) = (going_on, tree);
        }
        self.unless_held(call)
    }

    /// `rerun` is the entry under the call's own key.
    fn missed(&mut self, mut call: Call, reason: Reason, rerun: Option<usize>) -> Call {
        let mut predecessors = Vec::new();
        if self.earlier.has_terms() {
            predecessors.extend(self.at_path(&escaped(&call.request.path)));
            // A call that has moved finds its earlier attempts by their hash.
            let spare = self.spare.iter().filter(|_| rerun.is_none() && !self.earlier.edits.is_empty());
            let moved = spare.flat_map(|spare| spare.with_hash(&call.hash, &self.earlier.chain));
            predecessors.extend(moved.filter(|&index| !self.is_claimed[index]).chain(rerun));
            predecessors.sort_unstable();
            predecessors.dedup();
        }
        self.reruns.extend(rerun);
        if rerun.is_some() || !predecessors.is_empty() {
            self.live.insert(call.id, (rerun, predecessors.clone()));
        }
        self.sequences.note_live(&call);
        call.miss = Some(Box::new(NotReplayed { reason, going_on: None, tree: None, predecessors }));
        call
    }

    /// A step must not pass an earlier one of its sequence that still waits for a verdict.
    fn unless_held(&mut self, call: Call) -> Option<Call> {
        if sequences_of(&call.shared).next().is_none() {
            return Some(call);
        }
        self.hold(Some(call));
        None
    }

    fn hold(&mut self, call: Option<Call>) {
        self.held.extend(call.map(|call| (call.id.0, call)));
    }

    /// Whether calls wait for verdicts. Then [`Self::checked`] must be awaited.
    pub fn is_checking(&self) -> bool {
        self.judging.is_some() || !self.unjudged.is_empty()
    }

    /// Waits for the next batch of verdicts. It loses nothing if it is dropped.
    pub async fn checked(&mut self) -> Result<(), ResumeError> {
        let judging = self.judging.get_or_insert_with(|| {
            let (cases, calls): (Vec<_>, _) = self.unjudged.drain(..).unzip();
            self.judged_calls = calls;
            let earlier = self.earlier.clone();
            let judge_all = move || {
                let wanted = cases.iter().take_while(|_| !earlier.settings.cancel.is_cancelled());
                wanted.map(|case| earlier.judge(case)).collect()
            };
            tokio::task::spawn_blocking(judge_all)
        });
        let (verdicts, calls) = (judging.await, std::mem::take(&mut self.judged_calls));
        self.judging = None;
        for (call, verdict) in calls.into_iter().zip(verdicts?) {
            match call {
                Some(call) => {
                    let live = self.apply(call, verdict);
                    self.hold(live);
                }
                None => self.spare_verdict = Some(verdict),
            }
        }
        Ok(())
    }

    /// The earliest recorded of the calls now waiting. Call it only while the script is idle.
    /// Calls that turn out to have no answer are handed to `run_live`.
    pub fn release(&mut self, run_live: impl FnMut(Call)) -> Option<ReplayedCall> {
        while !self.is_checking() {
            let release = match self.lend() {
                Some((call, verdict)) => self.settle(call, verdict),
                None if self.is_checking() => break,
                None => match self.waiting.pop() {
                    Some((index, Waiting::Answered(call))) => Some(self.answer(call, index, None)),
                    Some((_, Waiting::InSequence(waiting))) => self.settle(waiting.0, waiting.1),
                    None => {
                        std::mem::take(&mut self.held).into_values().for_each(run_live);
                        break;
                    }
                },
            };
            if release.is_some() {
                return release;
            }
        }
        None
    }

    /// The turn has come of a call that has borrowed its entry, or that is in a sequence.
    fn settle(&mut self, mut call: Call, verdict: Verdict) -> Option<ReplayedCall> {
        let (index, earlier) = (verdict.index(), self.earlier.clone());
        let in_order = self.sequences.check(&call, earlier.chain.terms(index));
        let verdict = match (verdict, in_order) {
            (Verdict::Replay(_), in_order) if in_order.is_ok() || call.shared.options.once => {
                if in_order.is_ok() {
                    self.sequences.note_replayed(&call, || earlier.chain.steps(index).pop());
                }
                let is_moved = earlier.chain.is_moved(index)
                    || earlier.chain.path(index) != &*escaped(&call.request.path);
                let path = is_moved.then(|| std::mem::take(&mut call.request.path));
                let release = self.answer(call.into(), index, path);
                return Some(ReplayedCall { tree: release.tree.filter(|_| in_order.is_ok()), ..release });
            }
            (Verdict::Afresh { reason, .. }, Err(_)) => Verdict::Afresh { index, reason, tree: None },
            (_, Err(reason)) => Verdict::Afresh { index, reason, tree: None },
            (verdict, Ok(())) => verdict,
        };
        let live = self.run_live(call, verdict);
        self.hold(live);
        None
    }

    #[inline]
    fn answer(&mut self, call: AnsweredCall, index: usize, path: Option<String>) -> ReplayedCall {
        self.moment += 1;
        let (earlier, chain) = (&*self.earlier, &self.earlier.chain);
        if earlier.has_terms() {
            earlier.reach(index, self.moment);
            // The step's earlier attempts count as reached too.
            let attempts = (!earlier.edits.is_empty()).then(|| self.at_path(chain.path(index)));
            let attempts = attempts
                .into_iter()
                .flatten()
                .filter(|&other| path.is_none() || chain.hash(other) == chain.hash(index));
            attempts.for_each(|other| earlier.reach(other, self.moment));
        }
        let (body, terms) = (chain.body(index).unwrap_or_default(), chain.terms(index));
        let in_this_run = |text: Cow<'_, str>| match terms.and_then(|terms| terms.origin.as_ref()) {
            Some(origin) => {
                text.replace(&origin.artifact_folder(), &earlier.settings.run_id.artifact_folder())
            }
            None => text.into_owned(),
        };
        let answer =
            match (body.value.unwrap_or(Value::Text("".into())), terms.and_then(|terms| terms.exit_code)) {
                (Value::Json(json), _) => ReplayedAnswer::Json(in_this_run(json)),
                (Value::Text(text), None) => ReplayedAnswer::Text(in_this_run(text)),
                (Value::Text(output), Some(code)) => {
                    ReplayedAnswer::Command { code, output: in_this_run(output) }
                }
            };
        let (label, phase) = (call.given_label(), call.shared.phase.as_deref());
        let is_renamed = (label, phase) != (body.label.as_deref(), body.phase.as_deref());
        ReplayedCall {
            id: call.id,
            answer,
            tree: terms.and_then(|terms| terms.tree.clone()),
            index,
            path: path.or_else(|| chain.is_moved(index).then(|| chain.moved_path(index))),
            names: is_renamed
                .then(|| Renamed { label: label.map(String::from), phase: phase.map(String::from) }),
            shift: (
                (call.id.0 as i64).wrapping_sub(body.agent as i64),
                i64::from(call.line) - i64::from(body.line),
            ),
            saved: body.usage,
            call,
        }
    }

    /// Says that the script has the answer of a live call.
    pub fn delivered(&mut self, id: CallId) {
        self.moment += 1;
        if self.earlier.has_terms() {
            self.earlier.reach_live(id.0, self.moment);
        }
        if let Some((rerun, predecessors)) = self.live.remove(&id) {
            if let Some(index) = rerun {
                self.reruns.remove(&index);
            }
            predecessors.into_iter().for_each(|index| self.earlier.reach(index, self.moment));
        }
    }

    /// Distinguishes a live call from every earlier one under its key whose result the chain has, even if
    /// that result now serves another call. It stays the same until this call's is recorded too.
    pub fn round(&self, call: &Call) -> u64 {
        let chain = &self.earlier.chain;
        let by_written_path = self.by_written_path.get_or_init(|| Index::new(chain, Chain::written_path));
        let has_result = |&index: &usize| {
            chain.hash(index) == call.hash
                && !matches!(chain.entries[index].kind, EntryKind::Started | EntryKind::Cancelled)
        };
        let round = |index: usize| chain.run_of(index).id.unix_ms().wrapping_add(chain.entries[index].number);
        let earlier = by_written_path.find(&escaped(&call.request.path), chain).filter(has_result);
        earlier.max_by_key(|&index| &chain.run_of(index).id).map_or(0, round)
    }

    /// The latest first.
    fn at_path(&self, path: &[u8]) -> impl Iterator<Item = usize> + use<'_> {
        let chain = &self.earlier.chain;
        self.by_path.get_or_init(|| Index::new(chain, Chain::path)).find(path, chain)
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.earlier.settings.cancel.cancel();
    }
}
