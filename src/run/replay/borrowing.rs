//! What becomes of a call that has no entry under its key.

use super::Replay;
use super::judge::Verdict;
use super::spare::SpareEntries;
use crate::run::artifacts::same_but_for_run_ids;
use crate::run::call::Call;
use crate::run::journal::{EntryKind, escaped};

impl Replay {
    pub(super) fn queue_to_borrow(&mut self, call: Call) -> Option<Call> {
        let chain = &self.earlier.chain;
        let spare = self.spare.get_or_insert_with(|| SpareEntries::new(chain));
        let (call, reason) = match spare.group_of(&call.hash, chain) {
            Some(group) => spare.queue(group, call)?,
            None => {
                let reason = self.what_changed(&call);
                (call, reason.into())
            }
        };
        let call = self.missed(call, reason, None);
        self.unless_held(call)
    }

    /// A spare entry for a call that moved. One is lent only when nothing that came before it is
    /// still open, since until then the call that it was recorded for may yet be made.
    pub(super) fn lend(&mut self) -> Option<(Call, Verdict)> {
        while let Some((index, borrower)) = self.spare.as_ref().and_then(SpareEntries::first_offer) {
            let earliest_open = self.waiting.first().into_iter().chain(self.reruns.first().copied()).min();
            let is_own_call_known = self.is_claimed[index] || self.reruns.contains(&index);
            if !is_own_call_known && earliest_open.is_some_and(|open| open < index) {
                break;
            }
            let is_unanswered =
                !matches!(self.earlier.chain.entries[index].kind, EntryKind::Answer | EntryKind::Simulated);
            let verdict = if self.is_claimed[index]
                || is_unanswered && (is_own_call_known || self.is_outdated(index))
            {
                None
            } else if let Some(verdict) = self.spare_verdict.take().filter(|verdict| verdict.index() == index)
            {
                Some(verdict)
            } else if self.is_plain_answer(index) {
                Some(Verdict::Replay(index))
            } else {
                let case = self.case(borrower, vec![index], true);
                if self.earlier.needs_the_disk(&case) {
                    self.unjudged.push((case, None));
                    break;
                }
                Some(self.earlier.judge(&case))
            };
            let lends = match &verdict {
                None => Err(None),
                Some(Verdict::Afresh { reason, .. }) => Err(Some(reason.clone())),
                Some(_) => Ok(()),
            };
            let mut turned_away = Vec::new();
            let borrower = self.spare.as_mut()?.settle_first_offer(lends, &mut turned_away);
            for (call, reason) in turned_away {
                let call = self.missed(call, reason, None);
                self.hold(Some(call));
            }
            if let Some(lent) = borrower.zip(verdict) {
                self.claim(index);
                return Some(lent);
            }
        }
        None
    }

    /// Whether a later run has done more on this entry's call.
    fn is_outdated(&self, index: usize) -> bool {
        let chain = &self.earlier.chain;
        let is_same_call =
            |&other: &usize| chain.hash(other) == chain.hash(index) && !chain.is_simulated(other);
        self.earlier.is_continued(index) || self.at_path(chain.path(index)).find(is_same_call) != Some(index)
    }

    fn what_changed(&self, call: &Call) -> &'static str {
        match self.at_path(&escaped(&call.request.path)).next() {
            None => "no earlier run finished this call",
            Some(index)
                if same_but_for_run_ids(
                    &self.earlier.chain.whole_entry(index).prompt,
                    &call.request.prompt,
                ) =>
            {
                "its profile, model, schema or other options, or an artifact that it names, changed"
            }
            Some(_) => "its prompt changed",
        }
    }
}
