//! Finds the entries that share a key, such as a call path or a hash.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::NONE;
use crate::run::journal::Chain;

/// Each key's entries are a linked list, and keys stay in the journal's bytes, so building it
/// allocates twice however many entries there are.
pub struct Index {
    key_of: fn(&Chain, usize) -> &[u8],
    hasher: RandomState,
    first: HashTable<u32>,
    next: Vec<u32>,
}

impl Index {
    #[inline]
    pub fn new(chain: &Chain, key_of: fn(&Chain, usize) -> &[u8]) -> Self {
        let (count, hasher) = (chain.entries.len(), RandomState::default());
        let (mut first, mut next) = (HashTable::with_capacity(count), vec![NONE; count]);
        let key_at = |entry: &u32| key_of(chain, *entry as usize);
        for entry in (0..count as u32).rev() {
            let key = key_at(&entry);
            let slot = first.entry(
                hasher.hash_one(key),
                |other| key_at(other) == key,
                |other| hasher.hash_one(key_at(other)),
            );
            next[entry as usize] = std::mem::replace(slot.or_insert(NONE).into_mut(), entry);
        }
        Self { key_of, hasher, first, next }
    }

    /// In the order of the entries.
    pub fn find(&self, key: &[u8], chain: &Chain) -> impl Iterator<Item = usize> + use<'_> {
        let has_key = |entry: &u32| (self.key_of)(chain, *entry as usize) == key;
        let first = self.first.find(self.hasher.hash_one(key), has_key).copied();
        let following = |&entry: &u32| Some(self.after(entry)).filter(|&next| next != NONE);
        std::iter::successors(first, following).map(|entry| entry as usize)
    }

    /// The next entry with the same key, or [`NONE`].
    pub fn after(&self, entry: u32) -> u32 {
        self.next[entry as usize]
    }
}
