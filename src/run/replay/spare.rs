//! Calls with no entry under their key, in line for the entries that have their hash.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use slab::Slab;

use super::index::Index;
use super::{NONE, Reason};
use crate::run::call::Call;
use crate::run::journal::{Chain, Hash};

/// The entries that share a hash are a group, which goes by the index of its first entry.
pub struct SpareEntries {
    by_hash: Index,
    groups: Vec<Group>,
    /// Each with the place of the next in its line.
    borrowers: Slab<(Call, u32)>,
    /// The next entry of each group that has borrowers, and that group.
    offers: BinaryHeap<Reverse<(u32, u32)>>,
    /// By group, why its latest entry could not be lent.
    refusals: HashMap<u32, Reason>,
}

struct Group {
    next_entry: u32,
    first_borrower: u32,
    last_borrower: u32,
}

impl SpareEntries {
    pub fn new(chain: &Chain) -> Self {
        let count = chain.entries.len();
        let group = |next_entry| Group { next_entry, first_borrower: NONE, last_borrower: NONE };
        Self {
            by_hash: Index::new(chain, Chain::hash),
            groups: (0..count as u32).map(group).collect(),
            borrowers: Slab::with_capacity(count),
            offers: BinaryHeap::new(),
            refusals: HashMap::default(),
        }
    }

    pub fn with_hash(&self, hash: &Hash, chain: &Chain) -> impl Iterator<Item = usize> + use<'_> {
        self.by_hash.find(hash, chain)
    }

    pub fn group_of(&self, hash: &Hash, chain: &Chain) -> Option<u32> {
        self.with_hash(hash, chain).next().map(|first| first as u32)
    }

    /// Hands the call back, with the reason, if the group has nothing left to lend.
    pub fn queue(&mut self, number: u32, call: Call) -> Option<(Call, Reason)> {
        let group = &mut self.groups[number as usize];
        if group.next_entry == NONE {
            return Some((call, self.refusal(number)));
        }
        let place = self.borrowers.insert((call, NONE)) as u32;
        if group.first_borrower == NONE {
            group.first_borrower = place;
            self.offers.push(Reverse((group.next_entry, number)));
        } else {
            self.borrowers[group.last_borrower as usize].1 = place;
        }
        group.last_borrower = place;
        None
    }

    /// The earliest entry that some call is in line for, and that call.
    pub fn first_offer(&self) -> Option<(usize, &Call)> {
        let &Reverse((entry, number)) = self.offers.peek()?;
        Some((entry as usize, &self.borrowers[self.groups[number as usize].first_borrower as usize].0))
    }

    /// Moves the group on to its next entry, and returns the borrower if the verdict is to lend.
    /// Calls for which nothing is left go to `turned_away`.
    pub fn settle_first_offer(
        &mut self,
        verdict: Result<(), Option<Reason>>,
        turned_away: &mut Vec<(Call, Reason)>,
    ) -> Option<Call> {
        let Reverse((entry, number)) = self.offers.pop()?;
        let next_entry = self.by_hash.after(entry);
        self.groups[number as usize].next_entry = next_entry;
        let borrower = verdict.is_ok().then(|| self.next_borrower(number)).flatten();
        if let Err(Some(reason)) = verdict {
            self.refusals.insert(number, reason);
        }
        if next_entry == NONE {
            while let Some(call) = self.next_borrower(number) {
                turned_away.push((call, self.refusal(number)));
            }
        } else if self.groups[number as usize].first_borrower != NONE {
            self.offers.push(Reverse((next_entry, number)));
        }
        borrower
    }

    fn next_borrower(&mut self, number: u32) -> Option<Call> {
        let first = &mut self.groups[number as usize].first_borrower;
        let (call, next) = self.borrowers.try_remove(*first as usize)?;
        *first = next;
        Some(call)
    }

    fn refusal(&self, number: u32) -> Reason {
        let taken = Reason::from("each recorded answer to this prompt serves another call");
        self.refusals.get(&number).cloned().unwrap_or(taken)
    }
}
