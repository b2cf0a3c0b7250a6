//! Calls that have claimed the entry under their key, and wait for its turn.

use std::collections::{BTreeMap, VecDeque};

use crate::run::call::Claimant;

/// Most claims come in the recorded order, and a queue is much quicker than a tree.
pub struct Claims {
    ascending: VecDeque<(usize, Claimant)>,
    others: BTreeMap<usize, Claimant>,
}

impl Claims {
    /// Room that goes unused costs nothing, while growing would touch three times the memory.
    pub fn with_capacity(count: usize) -> Self {
        Self { ascending: VecDeque::with_capacity(count), others: BTreeMap::new() }
    }

    pub fn push(&mut self, index: usize, claimant: Claimant) {
        if self.ascending.back().is_none_or(|(latest, _)| *latest < index) {
            self.ascending.push_back((index, claimant));
        } else {
            self.others.insert(index, claimant);
        }
    }

    pub fn first(&self) -> Option<usize> {
        let queued = self.ascending.front().map(|(index, _)| *index);
        queued.into_iter().chain(self.others.keys().next().copied()).min()
    }

    pub fn pop(&mut self) -> Option<(usize, Claimant)> {
        let first = self.first()?;
        self.ascending.pop_front_if(|(index, _)| *index == first).or_else(|| self.others.pop_first())
    }
}
