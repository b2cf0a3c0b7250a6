//! The algebra of sets and of counters.

use crate::{
    exec::{
        fault::{Result, raise},
        heap::{Entry, Flavor, Heap, Id, Table},
        value::Value,
    },
    frontend::ast::{BinaryOp, CompareOp},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SetOp {
    Union,
    Intersection,
    Difference,
    SymmetricDifference,
}

impl SetOp {
    pub(super) fn of(op: BinaryOp) -> Option<Self> {
        match op {
            BinaryOp::Or => Some(Self::Union),
            BinaryOp::And => Some(Self::Intersection),
            BinaryOp::Subtract => Some(Self::Difference),
            BinaryOp::Xor => Some(Self::SymmetricDifference),
            _ => None,
        }
    }
}

impl Heap {
    /// A set is looked for as the frozenset of its items.
    #[inline(always)]
    pub fn find_in_set(&self, set: Id<Table>, item: Value) -> Result<Option<usize>> {
        self.find(set, if let Value::Set(table) = item { Value::FrozenSet(table) } else { item })
    }

    #[inline(always)]
    pub fn add_to_set(&mut self, set: Id<Table>, item: Value) -> Result<()> {
        self.insert(set, item, Value::None)
    }

    /// A new set of the items.
    pub fn set_of(&mut self, iterable: Value) -> Result<Id<Table>> {
        if let Some(table) = Self::set_table(iterable) {
            return self.copy_table(table, Flavor::Plain);
        }
        let set = self.table_for(self.sequence(iterable).map_or(0, <[Value]>::len));
        self.for_each_item(iterable, |heap, item| heap.add_to_set(set, item))?;
        Ok(set)
    }

    /// A table with the items as its keys, which is only to be read.
    pub fn keys_table(&mut self, iterable: Value) -> Result<Id<Table>> {
        match iterable {
            Value::Set(table) | Value::FrozenSet(table) | Value::Keys(table) | Value::Dict(table) => {
                Ok(table)
            }
            _ => self.set_of(iterable),
        }
    }

    pub(super) fn set_operator(
        &mut self,
        op: SetOp,
        left: Value,
        right: Value,
        in_place: bool,
    ) -> Result<Value> {
        if let (Value::Set(set), true, Some(other)) = (left, in_place, Self::set_table(right)) {
            return self.update_set(op, set, other).map(|()| left);
        }
        let (first, second) = (self.keys_table(left)?, self.keys_table(right)?);
        let result = self.combine_sets(op, first, second)?;
        let is_frozen = matches!(left, Value::FrozenSet(_)) && Self::set_table(right).is_some();
        Ok(if is_frozen { Value::FrozenSet(result) } else { Value::Set(result) })
    }

    /// Items keep the order that they have on the left, then on the right.
    pub fn combine_sets(&mut self, op: SetOp, left: Id<Table>, right: Id<Table>) -> Result<Id<Table>> {
        let is_in = |heap: &Self, table, entry: &Entry| heap.find_hashed(table, entry.hash, entry.key);
        let member = |entry: &Entry| Entry { value: Value::None, ..*entry };
        let result = self.empty_table();
        let mut kept = self[result].take_buffer();
        if op == SetOp::Intersection && self[right].len() * 4 < self[left].len() {
            self.spend(self[right].len())?;
            let mut positions: Vec<usize> =
                self[right].entries().filter_map(|entry| is_in(self, left, entry)).collect();
            positions.sort_unstable();
            kept.extend(
                positions
                    .into_iter()
                    .filter_map(|position| self[left].entry_from(position))
                    .map(|(_, entry)| member(entry)),
            );
        } else {
            self.afford(self[left].len() * size_of::<Entry>())?;
            kept.reserve(if op == SetOp::Union { self[left].len() + self[right].len() } else { 0 });
            for entry in self[left].entries() {
                if op == SetOp::Union || is_in(self, right, entry).is_some() == (op == SetOp::Intersection) {
                    kept.push(member(entry));
                }
            }
        }
        if matches!(op, SetOp::Union | SetOp::SymmetricDifference) {
            self.afford(self[right].len() * size_of::<Entry>())?;
            for entry in self[right].entries().filter(|entry| is_in(self, left, entry).is_none()) {
                kept.push(member(entry));
            }
        }
        self.fill_table(result, kept);
        Ok(result)
    }

    pub fn update_set(&mut self, op: SetOp, set: Id<Table>, other: Id<Table>) -> Result<()> {
        if op == SetOp::Intersection {
            for entry in self.entries(set)? {
                if self.find_hashed(other, entry.hash, entry.key).is_none() {
                    self.remove(set, entry.key)?;
                }
            }
            return Ok(());
        }
        for entry in self.entries(other)? {
            match self.find_hashed(set, entry.hash, entry.key) {
                Some(position) if op != SetOp::Union => drop(self[set].remove_at(position)),
                None if op != SetOp::Difference => {
                    self.insert_new(set, Entry { value: Value::None, ..entry })?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// `+`, `-`, `&` and `|` of counters, which keep only counts above zero.
    pub(super) fn counter_binary(
        &mut self,
        op: BinaryOp,
        left: Id<Table>,
        right: Id<Table>,
        in_place: bool,
    ) -> Result<Value> {
        let zero = Value::Int(0);
        let mut entries = self.entries(left)?;
        let only_right =
            self[right].entries().filter(|entry| self.find_hashed(left, entry.hash, entry.key).is_none());
        entries.extend(only_right.map(|&entry| Entry { value: zero, ..entry }));
        let mut kept = Vec::new();
        for entry in entries {
            let other = self.lookup(right, entry.key)?.unwrap_or(zero);
            let value = match op {
                BinaryOp::And | BinaryOp::Or if self.beats(other, entry.value, op == BinaryOp::Or)? => other,
                BinaryOp::And | BinaryOp::Or => entry.value,
                _ => self.binary(op, entry.value, other, false)?,
            };
            if self.compare(CompareOp::Greater, value, zero)? {
                kept.push(Entry { value, ..entry });
            }
        }
        let result = if in_place { left } else { self.empty_table() };
        self[result].clear();
        self[result].flavor = Flavor::Counter;
        kept.into_iter().try_for_each(|entry| self.insert_new(result, entry))?;
        Ok(Value::Dict(result))
    }

    /// One of the pairs that `dict` or `update` was given, the one at `index`.
    pub fn insert_pair(&mut self, table: Id<Table>, pair: Value, index: usize) -> Result<()> {
        if let Some(&[key, value]) = self.sequence(pair) {
            return self.insert(table, key, value);
        }
        if self.cursor(pair).is_err() {
            raise!(TypeError, "cannot convert dictionary update sequence element #{index} to a sequence");
        }
        match self.items(pair)?[..] {
            [key, value] => self.insert(table, key, value),
            ref items => {
                raise!(
                    ValueError,
                    "dictionary update sequence element #{index} has length {}; 2 is required",
                    items.len()
                )
            }
        }
    }
}
