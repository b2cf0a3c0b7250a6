//! Which recorded answer serves which call, and when. docs/resume.md states the rules.
//!
//! An entry's index is its place in the order that results reached the script.

mod claims;
mod index;
mod loans;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use self::claims::Claims;
use self::index::Index;
use self::loans::Loans;
use super::artifacts::same_but_for_run_ids;
use super::call::{Call, Claimant, Miss};
use super::journal::{EntryKind, Recorded, escaped};
use crate::agent::tools::{Mode, Workspace};

pub const IN_WORKTREE: &str = "it works in a worktree";

/// Ends a list that is linked by indices.
const NONE: u32 = u32::MAX;

type Reason = Cow<'static, str>;

pub struct Replay {
    pub recorded: Arc<Recorded>,
    workspace: Arc<Workspace>,
    mode: Mode,
    is_simulated: bool,
    /// Not built while calls come in the recorded order.
    by_path: OnceLock<Index>,
    /// Built only in a run with workers.
    by_asked_at: OnceLock<Index>,
    is_claimed: Vec<bool>,
    first_unclaimed: usize,
    claims: Claims,
    /// Built for the first call that has no entry under its key.
    loans: Option<Loans>,
    /// Entries that could not serve their own calls, while those calls are live.
    reruns: BTreeSet<usize>,
}

/// A recorded answer whose turn has come.
pub struct Release {
    pub claimant: Claimant,
    pub index: usize,
    /// The call's path, if the entry was recorded under another.
    pub borrowed_for: Option<String>,
}

impl Replay {
    pub fn new(recorded: Recorded, workspace: Arc<Workspace>, mode: Mode, is_simulated: bool) -> Self {
        let count = recorded.entries.len();
        let (is_claimed, claims) = (vec![false; count], Claims::with_capacity(count));
        let (by_path, by_asked_at, first_unclaimed, loans, reruns) = Default::default();
        Self {
            recorded: Arc::new(recorded),
            workspace,
            mode,
            is_simulated,
            by_path,
            by_asked_at,
            is_claimed,
            first_unclaimed,
            claims,
            loans,
            reruns,
        }
    }

    /// Every entry that can still matter, so that the new journal stands alone. What can
    /// never be replayed only matters as the latest word under its key.
    pub fn entries_to_carry(&self) -> Vec<usize> {
        let recorded = &self.recorded;
        let is_latest = |index: usize| {
            let mut under_key = self
                .at_path(recorded.path(index))
                .filter(|&other| recorded.hash(other) == recorded.hash(index));
            under_key.next() == Some(index)
        };
        let may_ever_serve = |index: usize| {
            recorded.entries[index].kind != EntryKind::Failure
                && recorded.terms(index).is_none_or(|terms| terms.never.is_none() && !terms.footprint.wrote)
        };
        let has_no_conditions = |index: usize| {
            recorded.entries[index].kind != EntryKind::Failure && !recorded.entries[index].has_terms
        };
        let matters = |&index: &usize| has_no_conditions(index) || is_latest(index) || may_ever_serve(index);
        (0..recorded.entries.len()).filter(matters).collect()
    }

    /// Keeps the call if a recorded answer may serve it, and hands it back if it must run live.
    pub fn offer(&mut self, call: Call) -> Option<Call> {
        match self.own_entry(&call) {
            Some(Ok(index)) => {
                self.claim(index);
                self.claims.push(index, call.into());
                None
            }
            Some(Err((index, reason))) => {
                self.reruns.insert(index);
                Some(missed(call, reason, Some(index)))
            }
            None => self.queue_to_borrow(call),
        }
    }

    /// The latest entry under the call's key that can serve it, or else the latest and why it cannot.
    fn own_entry(&self, call: &Call) -> Option<Result<usize, (usize, Reason)>> {
        let (path, next) = (escaped(&call.request.path), self.first_unclaimed);
        let has_hash = |&index: &usize| !self.is_claimed[index] && self.recorded.hash(index) == call.hash;
        if next < self.is_claimed.len()
            && has_hash(&next)
            && self.recorded.path(next) == &*path
            && self.check(next, call).is_ok()
        {
            return Some(Ok(next));
        }
        let mut latest = None;
        for index in self.at_path(&path).filter(has_hash) {
            match self.check(index, call) {
                Ok(()) => return Some(Ok(index)),
                Err(reason) => latest = latest.or(Some((index, reason))),
            }
        }
        latest.map(Err)
    }

    fn claim(&mut self, index: usize) {
        self.is_claimed[index] = true;
        while self.is_claimed.get(self.first_unclaimed) == Some(&true) {
            self.first_unclaimed += 1;
        }
    }

    fn queue_to_borrow(&mut self, call: Call) -> Option<Call> {
        if let Some(reason) = call.shared.never_replayed {
            return Some(missed(call, reason.into(), None));
        }
        let loans = self.loans.get_or_insert_with(|| Loans::new(&self.recorded));
        match loans.group_of(&call.hash, &self.recorded) {
            Some(group) => loans.queue(group, call),
            None => {
                let reason = self.what_changed(&call);
                Some(missed(call, reason.into(), None))
            }
        }
    }

    /// The earliest recorded of the calls now waiting. Call it only while the script is idle.
    /// Calls that turn out to have nothing to borrow are handed to `run_live`.
    ///
    /// An entry is lent only when nothing that came before it is still open, since until then the
    /// call that it was recorded for may yet be made.
    pub fn release(&mut self, mut run_live: impl FnMut(Call)) -> Option<Release> {
        while let Some((index, borrower)) = self.loans.as_ref().and_then(Loans::first_offer) {
            let earliest_open = self.claims.first().into_iter().chain(self.reruns.first().copied()).min();
            let is_own_call_known = self.is_claimed[index] || self.reruns.contains(&index);
            if !is_own_call_known && earliest_open.is_some_and(|open| open < index) {
                break;
            }
            let verdict =
                if self.is_claimed[index] { Err(None) } else { self.check(index, borrower).map_err(Some) };
            if let Some(mut call) = self.loans.as_mut()?.settle_first_offer(verdict, &mut run_live) {
                self.claim(index);
                let borrowed_for = Some(std::mem::take(&mut call.request.path));
                return Some(Release { claimant: call.into(), index, borrowed_for });
            }
        }
        self.claims.pop().map(|(index, claimant)| Release { claimant, index, borrowed_for: None })
    }

    /// Says that the script has the answer of a call that ran in place of this entry.
    pub fn rerun_is_over(&mut self, index: usize) {
        self.reruns.remove(&index);
    }

    /// Tells a live call from every earlier asking under its key whose result the journal has, even
    /// if that result now serves another call. It stays the same until this call's is recorded too.
    pub fn round(&self, call: &Call) -> u64 {
        let recorded = &self.recorded;
        let by_asked_at = self.by_asked_at.get_or_init(|| Index::new(recorded, Recorded::asked_at));
        let earlier = by_asked_at.find(&escaped(&call.request.path), recorded);
        let earlier = earlier.filter(|&index| recorded.hash(index) == call.hash);
        earlier.map(|index| recorded.entries[index].number.wrapping_add(1)).max().unwrap_or(0)
    }

    fn check(&self, index: usize, call: &Call) -> Result<(), Reason> {
        match self.recorded.entries[index].kind {
            EntryKind::Failure => return Err("it failed".into()),
            EntryKind::Simulated if !self.is_simulated => return Err("its answer was simulated".into()),
            _ if let Some(reason) = call.shared.never_replayed => return Err(reason.into()),
            _ => {}
        }
        let Some(terms) = self.recorded.terms(index) else { return Ok(()) };
        match terms.never {
            Some(reason) => Err(reason.into()),
            None => {
                self.workspace.check(&terms.footprint, self.mode).map_err(|stale| stale.to_string().into())
            }
        }
    }

    fn what_changed(&self, call: &Call) -> &'static str {
        match self.at_path(&escaped(&call.request.path)).next() {
            None => "no earlier run finished this call",
            Some(index)
                if same_but_for_run_ids(&self.recorded.record(index).prompt, &call.request.prompt) =>
            {
                "its profile, model or schema, or an artifact that it names, changed"
            }
            Some(_) => "its prompt changed",
        }
    }

    /// The latest first.
    fn at_path(&self, path: &[u8]) -> impl Iterator<Item = usize> + use<'_> {
        self.by_path.get_or_init(|| Index::new(&self.recorded, Recorded::path)).find(path, &self.recorded)
    }
}

fn missed(mut call: Call, reason: Reason, reruns: Option<usize>) -> Call {
    call.miss = Some(Box::new(Miss { reason, reruns }));
    call
}
