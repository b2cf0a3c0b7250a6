//! The hash table behind dicts and sets. It keeps the order of insertion.

use std::cell::{Cell, OnceCell};

use hashbrown::HashTable;

use super::{Heap, Id, Pooled, Trace, pages::block_size, pool::TRACED_AT_ONCE};
use crate::exec::{
    fault::Result,
    value::{Text, Value},
};

/// Up to this many entries are scanned; more get an index.
const MAX_SCANNED: usize = 12;

/// A dead table keeps a buffer up to this size for the next one.
const MAX_RECYCLED_CAPACITY: usize = 64;

#[derive(Clone, Copy)]
pub struct Entry {
    pub hash: u64,
    /// `Missing` in an entry that was removed.
    pub key: Value,
    pub value: Value,
}

/// What is known of a string literal as a key.
#[derive(Clone, Copy)]
pub struct LiteralKey {
    pub text: Text,
    pub hash: u64,
    /// In the last dict that had it.
    pub position: usize,
}

impl LiteralKey {
    #[inline(always)]
    pub fn entry(&self, value: Value) -> Entry {
        Entry { hash: self.hash, key: Value::Str(self.text), value }
    }
}

/// The string that was last looked for. A key that is read is often written next, and then needs no look at its text.
pub struct TextKey {
    text: Cell<Text>,
    /// The equal key that was found, or else the same.
    twin: Cell<Text>,
    hash: Cell<u64>,
}

impl Default for TextKey {
    /// No string lies that far out.
    fn default() -> Self {
        let none = Text::new(u32::MAX as usize, 0, false);
        Self { text: Cell::new(none), twin: Cell::new(none), hash: Cell::new(0) }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Flavor {
    #[default]
    Plain,
    Counter,
    /// A `defaultdict`, with its factory.
    Default(Value),
}

#[derive(Clone, Default)]
pub struct Table {
    /// The last one is never a removed one.
    entries: Vec<Entry>,
    /// Built by the first search that needs it, since many a set is only counted or listed.
    index: OnceCell<Box<HashTable<u32>>>,
    length: u32,
    /// The entries before this are removed ones, so taking from the front stays cheap.
    first: u32,
    /// Where the last search ended, since a key that is read is often written next.
    last_found: Cell<u32>,
    /// Counts insertions and removals, so that a loop notices them.
    changes: u16,
    pub flavor: Flavor,
}

impl Table {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length as usize
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries[self.first as usize..].iter().filter(|entry| !entry.key.is_missing())
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = Value> {
        self.entries().map(|entry| entry.key)
    }

    /// The first entry from this position on, and its position.
    #[inline(always)]
    pub fn entry_from(&self, position: usize) -> Option<(usize, &Entry)> {
        let from = position.max(self.first as usize);
        (from..).zip(self.entries.get(from..)?).find(|(_, entry)| !entry.key.is_missing())
    }

    pub fn last_position(&self) -> Option<usize> {
        self.entries.len().checked_sub(1)
    }

    #[inline(always)]
    pub fn value_at(&self, position: usize) -> Value {
        self.entries[position].value
    }

    #[inline(always)]
    pub fn set_value_at(&mut self, position: usize, value: Value) {
        self.entries[position].value = value;
    }

    /// Differs once keys were added or removed; its low half tells whether the size changed.
    #[inline(always)]
    pub fn stamp(&self) -> u32 {
        u32::from(self.changes) << 16 | (self.length & 0xffff)
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, mut is_key: impl FnMut(Value) -> bool) -> Option<usize> {
        let (first, key) = self.first_with_hash(hash)?;
        if is_key(key) { Some(first) } else { self.find_after_collision(hash, first, is_key) }
    }

    /// A position and its key.
    #[inline(always)]
    fn first_with_hash(&self, hash: u64) -> Option<(usize, Value)> {
        let with_hash = |at: usize| Some((at, self.entries.get(at).filter(|entry| entry.hash == hash)?.key));
        if let found @ Some(_) = with_hash(self.last_found.get() as usize) {
            return found;
        }
        let (first, key) = match self.index() {
            None => (0..self.entries.len()).find_map(with_hash),
            Some(index) => with_hash(*index.find(hash, |&at| with_hash(at as usize).is_some())? as usize),
        }?;
        self.last_found.set(first as u32);
        Some((first, key))
    }

    /// `first` has the hash, but another key.
    #[cold]
    #[inline(never)]
    fn find_after_collision(
        &self,
        hash: u64,
        first: usize,
        mut is_key: impl FnMut(Value) -> bool,
    ) -> Option<usize> {
        let matches =
            |&at: &usize| at != first && self.entries[at].hash == hash && is_key(self.entries[at].key);
        match self.index() {
            None => (0..self.entries.len()).find(matches),
            Some(index) => index.iter_hash(hash).map(|&at| at as usize).find(matches),
        }
    }

    #[inline(always)]
    fn index(&self) -> Option<&HashTable<u32>> {
        (self.entries.len() > MAX_SCANNED).then(|| &**self.index.get_or_init(|| self.build_index()))
    }

    #[inline(never)]
    fn build_index(&self) -> Box<HashTable<u32>> {
        let mut index = HashTable::with_capacity(self.entries.capacity().min(2 * self.entries.len()));
        for (position, entry) in self.entries.iter().enumerate().filter(|(_, entry)| !entry.key.is_missing())
        {
            index.insert_unique(entry.hash, position as u32, |&at| self.entries[at as usize].hash);
        }
        Box::new(index)
    }

    pub fn remove_at(&mut self, position: usize) -> Entry {
        let entry = self.entries[position];
        self.entries[position] = Entry { hash: 0, key: Value::Missing, value: Value::None };
        if let Some(index) = self.index.get_mut()
            && let Ok(slot) = index.find_entry(entry.hash, |&at| at as usize == position)
        {
            slot.remove();
        }
        while self.entries.pop_if(|entry| entry.key.is_missing()).is_some() {}
        self.first = self.entry_from(0).map_or(0, |(first, _)| first as u32);
        self.length -= 1;
        self.changes = self.changes.wrapping_add(1);
        if self.entries.len() > 4 * self.len() + MAX_SCANNED {
            self.entries.retain(|entry| !entry.key.is_missing());
            (self.first, self.index) = (0, OnceCell::new());
        }
        entry
    }

    /// Of an empty table, for [`Heap::fill_table`].
    pub fn take_buffer(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries)
    }

    pub fn clear(&mut self) {
        *self = Self {
            flavor: self.flavor,
            changes: self.changes.wrapping_add(u16::from(self.length > 0)),
            ..Self::default()
        };
    }

    #[inline(always)]
    fn push(&mut self, entry: Entry) {
        let position = self.entries.len();
        self.entries.push(entry);
        self.length += 1;
        self.changes = self.changes.wrapping_add(1);
        if let Some(index) = self.index.get_mut() {
            add_to_index(index, &self.entries, position);
        }
    }
}

#[inline(never)]
fn add_to_index(index: &mut HashTable<u32>, entries: &[Entry], position: usize) {
    index.insert_unique(entries[position].hash, position as u32, |&at| entries[at as usize].hash);
}

impl Trace for Table {
    #[inline]
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        let mut position = Some(0);
        while let Some(from) = position {
            position = self.trace_from(from, visit);
        }
    }
}

/// An entry and its share of the index.
const BYTES_PER_ENTRY: usize = size_of::<Entry>() + 8;

impl Pooled for Table {
    #[inline(always)]
    fn owned_bytes(&self) -> usize {
        self.entries.capacity() * BYTES_PER_ENTRY
    }

    #[inline(always)]
    fn occupied_bytes(&self) -> usize {
        // A search builds the index without asking for memory, so it counts even before that.
        let index = match self.index.get() {
            Some(index) => size_of_val(&**index) + block_size(index.allocation_size()),
            None => self.entries.capacity() * (BYTES_PER_ENTRY - size_of::<Entry>()),
        };
        block_size(self.entries.capacity() * size_of::<Entry>()) + index
    }

    #[inline(always)]
    fn trace_from(&mut self, position: usize, visit: &mut impl FnMut(&mut Value)) -> Option<usize> {
        let end = self.entries.len().min(position + TRACED_AT_ONCE);
        for entry in &mut self.entries[position..end] {
            visit(&mut entry.key);
            visit(&mut entry.value);
        }
        if end < self.entries.len() {
            return Some(end);
        }
        if let Flavor::Default(factory) = &mut self.flavor {
            visit(factory);
        }
        None
    }

    fn release(&mut self) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.clear();
        *self = Self::default();
        if entries.capacity() <= MAX_RECYCLED_CAPACITY {
            self.entries = entries;
        }
    }
}

impl Heap {
    #[inline(always)]
    pub fn empty_table(&mut self) -> Id<Table> {
        self.recycle()
    }

    /// A table of entries whose keys are known to differ. For many, `afford` them first.
    #[inline(always)]
    pub fn table_of(&mut self, entries: impl ExactSizeIterator<Item = Entry>) -> Id<Table> {
        let id = self.pools.tables.claim();
        let table = &mut self.pools.tables[id];
        table.length = entries.len() as u32;
        table.entries.reserve_exact(entries.len());
        table.entries.extend(entries);

        self.budget.add(table.bytes());
        id
    }

    /// Gives an empty table entries whose keys are known to differ.
    pub fn fill_table(&mut self, table: Id<Table>, entries: Vec<Entry>) {
        self.budget.add(entries.len() * BYTES_PER_ENTRY);
        let table = &mut self[table];
        table.changes = table.changes.wrapping_add(entries.len() as u16);
        (table.length, table.entries) = (entries.len() as u32, entries);
        table.index.take();
    }

    /// An empty table with room for a few entries, which spares it the first doublings.
    pub fn table_for(&mut self, expected: usize) -> Id<Table> {
        let id = self.pools.tables.claim();
        self[id].entries.reserve_exact(expected.min(MAX_RECYCLED_CAPACITY));
        self.budget.add(self[id].bytes());
        id
    }

    pub fn copy_table(&mut self, table: Id<Table>, flavor: Flavor) -> Result<Id<Table>> {
        self.afford(self[table].bytes())?;
        Ok(self.allocate(Table { flavor, ..self[table].clone() }))
    }

    #[inline(always)]
    pub fn find_hashed(&self, table: Id<Table>, hash: u64, key: Value) -> Option<usize> {
        self[table].find(
            hash,
            #[inline(always)]
            move |candidate| self.same_key(candidate, key),
        )
    }

    #[inline(always)]
    pub fn find(&self, table: Id<Table>, key: Value) -> Result<Option<usize>> {
        Ok(self.search(table, key)?.1)
    }

    /// The key's hash, and its position.
    #[inline(always)]
    pub fn search(&self, table: Id<Table>, key: Value) -> Result<(u64, Option<usize>)> {
        let Value::Str(text) = key else {
            let hash = self.hash(key)?;
            return Ok((hash, self.find_hashed(table, hash, key)));
        };
        let last = &self.last_text_key;
        if last.text.replace(text) != text {
            last.twin.set(text);
            last.hash.set(self.hash_bytes(self.text_bytes(text)));
        }
        let found = self[table].find(
            last.hash.get(),
            #[inline(always)]
            move |candidate| match candidate {
                Value::Str(other) if other == last.twin.get() || self.same_text(other, text) => {
                    last.twin.set(other);
                    true
                }
                _ => false,
            },
        );
        Ok((last.hash.get(), found))
    }

    #[inline]
    pub fn lookup(&self, table: Id<Table>, key: Value) -> Result<Option<Value>> {
        Ok(self.find(table, key)?.map(|position| self[table].value_at(position)))
    }

    /// The value of a literal key. Dicts of one shape have it in one place, so that is tried first.
    /// Most often the same literal put it there, and then the text needs no look.
    #[inline(always)]
    pub fn find_literal(&mut self, table: Id<Table>, literal: &mut LiteralKey) -> Option<&mut Value> {
        let is_there = |entry: &Entry| matches!(entry.key, Value::Str(text) if text == literal.text);
        if self[table].entries.get(literal.position).is_some_and(is_there) {
            return Some(&mut self[table].entries[literal.position].value);
        }
        self.search_literal(table, literal)
    }

    #[inline(never)]
    fn search_literal(&mut self, table: Id<Table>, literal: &mut LiteralKey) -> Option<&mut Value> {
        self[table].last_found.set(literal.position as u32);
        literal.position = self.find_hashed(table, literal.hash, Value::Str(literal.text))?;
        Some(&mut self[table].entries[literal.position].value)
    }

    pub fn lookup_str(&self, table: Id<Table>, key: &str) -> Option<Value> {
        let is_key = |candidate| matches!(candidate, Value::Str(text) if &self[text] == key);
        self[table]
            .find(self.hash_bytes(key.as_bytes()), is_key)
            .map(|position| self[table].value_at(position))
    }

    #[inline(always)]
    pub fn insert(&mut self, table: Id<Table>, key: Value, value: Value) -> Result<()> {
        match self.search(table, key)? {
            (_, Some(position)) => self[table].set_value_at(position, value),
            (hash, None) => self.insert_new(table, Entry { hash, key, value })?,
        }
        Ok(())
    }

    /// An existing key keeps its place and its own object, as `1` does when `1.0` is set.
    #[inline(always)]
    pub fn insert_entry(&mut self, table: Id<Table>, entry: Entry) -> Result<()> {
        match self.find_hashed(table, entry.hash, entry.key) {
            Some(position) => self[table].set_value_at(position, entry.value),
            None => self.insert_new(table, entry)?,
        }
        Ok(())
    }

    /// Adds an entry whose key is not in the table.
    #[inline(always)]
    pub fn insert_new(&mut self, table: Id<Table>, entry: Entry) -> Result<()> {
        if self[table].entries.len() == self[table].entries.capacity() {
            self.grow_table(table)?;
        }
        self[table].push(entry);
        Ok(())
    }

    #[inline(never)]
    fn grow_table(&mut self, table: Id<Table>) -> Result<()> {
        let length = self[table].entries.len();
        let more = if length < 1 << 16 { length.max(4) } else { length / 2 };
        self.afford(more * BYTES_PER_ENTRY)?;
        self.budget.add(more * BYTES_PER_ENTRY);
        self[table].entries.reserve_exact(more);
        // Building it anew reads the entries in order, whereas its own growth would jump among them.
        self[table].index.take();
        Ok(())
    }

    pub fn insert_str(&mut self, table: Id<Table>, key: &str, value: Value) -> Result<()> {
        let key = self.string(key)?;
        self.insert(table, key, value)
    }

    pub fn remove(&mut self, table: Id<Table>, key: Value) -> Result<Option<Value>> {
        Ok(self.find(table, key)?.map(|position| self[table].remove_at(position).value))
    }

    /// A copy of the entries, for a loop that changes the heap.
    pub fn entries(&self, table: Id<Table>) -> Result<Vec<Entry>> {
        self.afford(self[table].len() * size_of::<Entry>())?;
        Ok(self[table].entries().copied().collect())
    }

    /// Inserts every entry of `from`.
    pub fn merge(&mut self, table: Id<Table>, from: Id<Table>) -> Result<()> {
        if !self[table].is_empty() {
            let mut position = 0;
            while let Some((at, &entry)) = self[from].entry_from(position) {
                self.spend(4)?;
                self.insert_entry(table, entry)?;
                position = at + 1;
            }
            return Ok(());
        }
        self.afford(self[from].len() * BYTES_PER_ENTRY)?;
        let mut entries = self[table].take_buffer();
        entries.reserve_exact(self[from].len());
        match &self[from].entries {
            all if all.len() == self[from].len() => entries.extend_from_slice(all),
            _ => entries.extend(self[from].entries()),
        }
        self.fill_table(table, entries);
        Ok(())
    }
}
