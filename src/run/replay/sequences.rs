//! The steps of one thread, or of one named worktree, are a sequence: each builds on those before it.

use foldhash::HashMap;

use super::Reason;
use crate::run::call::{Call, SharedOptions};
use crate::run::journal::{StepName, Terms};

/// The sequences that a step is in, each named as a message would.
#[inline]
pub fn sequences_of(options: &SharedOptions) -> impl Iterator<Item = String> {
    let thread = options.thread.iter().map(|name| format!("thread {name}"));
    thread.chain(options.tree.name().into_iter().map(|name| format!("worktree {name}")))
}

#[derive(Default)]
pub struct Sequences {
    last_replayed: HashMap<String, StepName>,
    /// The number of the first call that runs live.
    first_live: HashMap<String, usize>,
}

impl Sequences {
    pub fn note_live(&mut self, call: &Call) {
        for sequence in sequences_of(&call.shared) {
            let first = self.first_live.entry(sequence).or_insert(call.id.0);
            *first = call.id.0.min(*first);
        }
    }

    pub fn note_replayed(&mut self, call: &Call, step: impl Fn() -> Option<StepName>) {
        self.last_replayed
            .extend(sequences_of(&call.shared).filter_map(|sequence| Some((sequence, step()?))));
    }

    /// Whether just those steps have replayed before this call that came before the entry.
    pub fn check(&self, call: &Call, terms: Option<&Terms>) -> Result<(), Reason> {
        for sequence in sequences_of(&call.shared) {
            if self.first_live.get(&sequence).is_some_and(|&first| first < call.id.0)
                || self.last_replayed.get(&sequence) != terms.and_then(|terms| terms.after.get(&sequence))
            {
                return Err(format!("an earlier step in the {sequence} was not replayed").into());
            }
        }
        Ok(())
    }
}
