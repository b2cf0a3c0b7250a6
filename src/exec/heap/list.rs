//! Lists.

use std::ops::{Deref, DerefMut, Range};

use super::{Heap, Id, Pooled, Trace, pool::TRACED_AT_ONCE};
use crate::exec::{
    fault::Result,
    value::{Record, Value},
};

/// A dead list keeps a buffer up to this size for the next one.
const MAX_RECYCLED_CAPACITY: usize = 64;

/// A vector with a gap in front, so that `pop(0)` and `insert(0, x)` need not move the rest.
#[derive(Default)]
pub struct List {
    buffer: Vec<Value>,
    gap: usize,
}

impl Deref for List {
    type Target = [Value];

    #[inline(always)]
    fn deref(&self) -> &[Value] {
        &self.buffer[self.gap..]
    }
}

impl DerefMut for List {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Value] {
        &mut self.buffer[self.gap..]
    }
}

impl List {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.buffer.len() - self.gap
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> Option<Value> {
        self.buffer.get(self.gap + index).copied()
    }

    /// Moves whichever side of the item is shorter.
    pub fn remove(&mut self, index: usize) -> Value {
        if index >= self.len() / 2 {
            return self.buffer.remove(self.gap + index);
        }
        let item = self[index];
        self.copy_within(..index, 1);
        self.gap += 1;
        item
    }

    pub fn take(&mut self) -> Vec<Value> {
        self.close_gap();
        std::mem::take(&mut self.buffer)
    }

    pub fn replace(&mut self, items: Vec<Value>) {
        *self = Self { buffer: items, gap: 0 };
    }

    fn close_gap(&mut self) {
        self.buffer.drain(..std::mem::take(&mut self.gap));
    }
}

impl Trace for List {
    #[inline]
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        self.deref_mut().trace(visit);
    }
}

impl Pooled for List {
    #[inline(always)]
    fn owned_bytes(&self) -> usize {
        self.buffer.capacity() * size_of::<Value>()
    }

    #[inline(always)]
    fn trace_from(&mut self, position: usize, visit: &mut impl FnMut(&mut Value)) -> Option<usize> {
        let end = self.len().min(position + TRACED_AT_ONCE);
        self[position..end].trace(visit);
        (end < self.len()).then_some(end)
    }

    fn release(&mut self) {
        self.buffer.clear();
        self.gap = 0;
        if self.buffer.capacity() > MAX_RECYCLED_CAPACITY {
            self.buffer = Vec::new();
        }
    }
}

/// A list under construction, for code that reads the heap while it adds items.
pub struct ListBuilder(Vec<Value>);

impl ListBuilder {
    #[inline(always)]
    pub fn push(&mut self, heap: &Heap, item: Value) -> Result<()> {
        if self.0.len() == self.0.capacity() {
            heap.afford_values(3 * self.0.len())?;
        }
        self.0.push(item);
        Ok(())
    }
}

impl Heap {
    #[inline(always)]
    pub fn build_list(&mut self, fill: impl FnOnce(&Self, &mut ListBuilder) -> Result<()>) -> Result<Value> {
        let list = self.pools.lists.claim();
        let mut builder = ListBuilder(std::mem::take(&mut self[list].buffer));
        fill(self, &mut builder)?;
        self[list].buffer = builder.0;
        self.budget.add(self[list].bytes());
        self.budget.burn(self[list].len());
        Ok(Value::List(list))
    }

    #[inline(always)]
    pub fn empty_list(&mut self) -> Id<List> {
        self.recycle()
    }

    pub fn list(&mut self, items: Vec<Value>) -> Result<Value> {
        self.afford_values(items.capacity())?;
        Ok(Value::List(self.allocate(List { buffer: items, gap: 0 })))
    }

    #[inline(always)]
    pub fn push(&mut self, list: Id<List>, item: Value) -> Result<()> {
        let buffer = &mut self[list].buffer;
        if buffer.len() < buffer.capacity() {
            buffer.push(item);
            return Ok(());
        }
        self.extend(list, std::iter::once(item))
    }

    #[inline]
    pub fn extend(&mut self, list: Id<List>, items: impl ExactSizeIterator<Item = Value>) -> Result<()> {
        self.reserve(list, items.len())?;
        self[list].buffer.extend(items);
        Ok(())
    }

    /// A new list of some items of another.
    pub fn sublist(&mut self, from: Id<List>, items: Range<usize>) -> Result<Id<List>> {
        let list = self.empty_list();
        self.extend_from_list(list, from, items).map(|()| list)
    }

    /// The two lists must differ.
    pub fn extend_from_list(&mut self, list: Id<List>, from: Id<List>, items: Range<usize>) -> Result<()> {
        self.reserve(list, items.len())?;
        self.budget.burn(items.len() / 4);
        let mut buffer = std::mem::take(&mut self[list].buffer);
        buffer.extend_from_slice(&self[from][items]);
        self[list].buffer = buffer;
        Ok(())
    }

    pub fn extend_from_record(&mut self, list: Id<List>, items: Record) -> Result<()> {
        self.reserve(list, items.len())?;
        self.budget.burn(items.len() / 4);
        self.pools.lists[list].buffer.extend_from_slice(&self.records[items.range()]);
        Ok(())
    }

    pub fn swap_items(&mut self, one: Id<List>, other: Id<List>) {
        let items = std::mem::take(&mut self[one]);
        self[one] = std::mem::replace(&mut self[other], items);
    }

    /// Replaces all items by those at the given positions of another list. If there is no room for
    /// that, they keep the order that they have there.
    pub fn fill_in_order(&mut self, list: Id<List>, from: Id<List>, positions: &[u32]) -> Result<()> {
        self[list].release();
        self.reserve(list, positions.len()).inspect_err(|_| self.swap_items(list, from))?;
        let mut buffer = std::mem::take(&mut self[list].buffer);
        let items = &self[from][..];
        buffer.extend(positions.iter().map(|&position| items[position as usize]));
        self[list].buffer = buffer;
        Ok(())
    }

    /// Replaces some items by others.
    pub fn splice(&mut self, list: Id<List>, old: Range<usize>, new: &[Value]) -> Result<()> {
        if old.start == 0 && new.is_empty() {
            self[list].gap += old.end;
            return Ok(());
        }
        self.reserve(list, new.len().saturating_sub(old.len()))?;
        self.spend((self[list].len() - old.end) / 8)?;
        let List { buffer, gap } = &mut self[list];
        buffer.splice(*gap + old.start..*gap + old.end, new.iter().copied());
        Ok(())
    }

    pub fn insert_item(&mut self, list: Id<List>, index: usize, item: Value) -> Result<()> {
        let length = self[list].len();
        if length < 32 || index >= length / 2 {
            return self.splice(list, index..index, &[item]);
        }
        if self[list].gap == 0 {
            self.splice(list, 0..0, &vec![Value::Missing; length / 4])?;
            self[list].gap = length / 4;
        }
        self.spend(index / 8)?;
        let list = &mut self[list];
        list.gap -= 1;
        list.copy_within(1..=index, 0);
        list[index] = item;
        Ok(())
    }

    #[inline(always)]
    pub fn reserve(&mut self, list: Id<List>, more: usize) -> Result<()> {
        let buffer = &self[list].buffer;
        if buffer.capacity() - buffer.len() >= more { Ok(()) } else { self.grow(list, more) }
    }

    #[inline(never)]
    fn grow(&mut self, id: Id<List>, more: usize) -> Result<()> {
        let list = &mut self[id];
        if list.gap > list.len() {
            list.close_gap();
        }
        let (length, capacity) = (list.buffer.len(), list.buffer.capacity());
        let growth = if length < 1 << 16 { length.max(4) } else { length / 4 };
        let wanted = length.saturating_add(more.max(growth));
        if length.saturating_add(more) > capacity {
            // The items are in both buffers while they move.
            self.afford_values(wanted - capacity + length)?;
            self.budget.add((wanted - capacity) * size_of::<Value>());
            self[id].buffer.reserve_exact(wanted - length);
        }
        Ok(())
    }
}
