//! Finds the entries that were recorded at a call path.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::NONE;
use crate::run::journal::Recorded;

pub struct ByPath {
    hasher: RandomState,
    first: HashTable<u32>,
    next: Vec<u32>,
}

impl ByPath {
    pub fn new(recorded: &Recorded) -> Self {
        let (count, hasher) = (recorded.entries.len(), RandomState::default());
        let (mut first, mut next) = (HashTable::with_capacity(count), vec![NONE; count]);
        let path_of = |index: &u32| recorded.path(*index as usize);
        for index in (0..count as u32).rev() {
            let path = path_of(&index);
            let slot = first.entry(
                hasher.hash_one(path),
                |other| path_of(other) == path,
                |other| hasher.hash_one(path_of(other)),
            );
            next[index as usize] = std::mem::replace(slot.or_insert(NONE).into_mut(), index);
        }
        Self { hasher, first, next }
    }

    /// In the order of the entries.
    pub fn find(&self, path: &[u8], recorded: &Recorded) -> impl Iterator<Item = usize> + use<'_> {
        let first =
            self.first.find(self.hasher.hash_one(path), |&index| recorded.path(index as usize) == path);
        let following = |&index: &u32| Some(self.next[index as usize]).filter(|&next| next != NONE);
        std::iter::successors(first.copied(), following).map(|index| index as usize)
    }
}
