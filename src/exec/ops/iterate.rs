//! Iteration over containers. Lazy iterators may run script code, so they are the `Vm`'s.

use smallvec::SmallVec;

use crate::exec::{
    fault::{Cause, Fault, Result, fault, raise},
    heap::{Cursor, Entry, Heap, Id, LazyIterator, Table},
    value::Value,
};

impl Heap {
    /// The start of an iteration. A range with a step of one becomes an `Int` source, its end.
    /// In a table, the position also holds the table's stamp.
    #[inline(always)]
    pub fn cursor(&self, source: Value) -> Result<Cursor> {
        let position = match source {
            Value::List(_)
            | Value::Str(_)
            | Value::Tuple(_)
            | Value::Bytes(_)
            | Value::Iterator(_)
            | Value::Generator(_) => 0,
            Value::Dict(table)
            | Value::Keys(table)
            | Value::Values(table)
            | Value::Items(table)
            | Value::Set(table)
            | Value::FrozenSet(table) => i64::from(self[table].stamp()) << 32,
            Value::Range(range) => match self.range(range) {
                range if range.step == 1 => {
                    return Ok(Cursor { source: Value::Int(range.stop), position: range.start });
                }
                range => range.start,
            },
            _ => return Err(self.not_iterable(source)),
        };
        Ok(Cursor { source, position })
    }

    #[cold]
    fn not_iterable(&self, value: Value) -> Fault {
        fault!(TypeError, "'{}' object is not iterable", self.type_name(value))
    }

    #[inline(always)]
    pub fn advance(&mut self, cursor: &mut Cursor) -> Result<Option<Value>> {
        let position = cursor.position;
        let item = match cursor.source {
            Value::List(list) => self[list].at(position as usize),
            Value::Int(stop) => (position < stop).then_some(Value::Int(position)),
            _ => return self.advance_other(cursor),
        };
        cursor.position += i64::from(item.is_some());
        Ok(item)
    }

    #[inline(never)]
    fn advance_other(&mut self, cursor: &mut Cursor) -> Result<Option<Value>> {
        self.advance_inlined(cursor)
    }

    /// `advance` for any source but a list.
    #[inline(always)]
    pub fn advance_inlined(&mut self, cursor: &mut Cursor) -> Result<Option<Value>> {
        let position = cursor.position;
        let item = match cursor.source {
            Value::Int(stop) => (position < stop).then_some(Value::Int(position)),
            Value::Str(text) if (position as usize) < text.len() => {
                let character = self.char_at(text, position as usize);
                cursor.position += character.len() as i64;
                return Ok(Some(Value::Str(character)));
            }
            Value::Tuple(items) => self[items].get(position as usize).copied(),
            Value::Bytes(bytes) => self[bytes].get(position as usize).map(|&byte| Value::Int(byte.into())),
            Value::Range(range) => {
                let range = self.range(range);
                let is_inside = if range.step > 0 { position < range.stop } else { position > range.stop };
                cursor.position = if is_inside { position.saturating_add(range.step) } else { position };
                return Ok(is_inside.then_some(Value::Int(position)));
            }
            Value::Dict(table) | Value::Keys(table) | Value::Set(table) | Value::FrozenSet(table) => {
                return Ok(self.next_entry(table, cursor)?.map(|entry| entry.key));
            }
            Value::Values(table) => return Ok(self.next_entry(table, cursor)?.map(|entry| entry.value)),
            Value::Items(table) => {
                return Ok(self.next_entry(table, cursor)?.map(|entry| self.pair(entry.key, entry.value)));
            }
            Value::Iterator(_) | Value::Generator(_) => return Err(Cause::NeedsItems(cursor.source).into()),
            _ => None,
        };
        cursor.position += i64::from(item.is_some());
        Ok(item)
    }

    #[inline(always)]
    pub fn may_run_script(&self, source: Value) -> bool {
        matches!(source, Value::Generator(_))
            || matches!(source, Value::Iterator(id) if self[id].is_adapter())
    }

    /// The next item of the usual iterator, one over a list, if it is that and has one.
    #[inline(always)]
    pub fn next_in_list(&mut self, id: Id<LazyIterator>) -> Option<Value> {
        let (item, step) = match self[id] {
            LazyIterator::Plain(Cursor { source: Value::List(list), position }) => {
                (self[list].at(position as usize)?, 1)
            }
            LazyIterator::Reversed { sequence: Value::List(list), remaining: remaining @ 1.. } => {
                (self[list].at(remaining as usize - 1)?, -1)
            }
            _ => return None,
        };
        if let LazyIterator::Plain(Cursor { position, .. })
        | LazyIterator::Reversed { remaining: position, .. } = &mut self[id]
        {
            *position += step;
        }
        Some(item)
    }

    /// Once the cursor has ended it stays ended, even if the list grows.
    #[inline(always)]
    fn advance_to_end(&mut self, cursor: &mut Cursor) -> Result<Option<Value>> {
        let item = self.advance(cursor)?;
        if item.is_none() {
            cursor.source = Value::None;
        }
        Ok(item)
    }

    /// The next item of an iterator that only walks containers.
    #[inline]
    pub fn advance_iterator(&mut self, id: Id<LazyIterator>) -> Result<Option<Value>> {
        match self[id] {
            LazyIterator::Plain(mut cursor) => {
                let Some(item) = self.advance(&mut cursor)? else {
                    // Once it has ended it stays ended, even if the list grows.
                    self[id] = LazyIterator::Exhausted;
                    return Ok(None);
                };
                if let LazyIterator::Plain(kept) = &mut self[id] {
                    kept.position = cursor.position;
                }
                Ok(Some(item))
            }
            LazyIterator::Reversed { sequence, remaining } => {
                let is_left = remaining > 0 && remaining <= self.length(sequence)?;
                self[id] =
                    LazyIterator::Reversed { sequence, remaining: if is_left { remaining - 1 } else { 0 } };
                match self.indexed(sequence, remaining - 1) {
                    _ if !is_left => Ok(None),
                    None => self.get_item(sequence, Value::Int(remaining - 1)),
                    item => Ok(item),
                }
            }
            LazyIterator::EnumerateOfContainer { mut cursor, count } => {
                let item = self.advance_to_end(&mut cursor)?;
                self[id] = LazyIterator::EnumerateOfContainer { cursor, count: count + 1 };
                Ok(item.map(|item| self.pair(Value::Int(count), item)))
            }
            LazyIterator::ZipOfContainers { cursors: Value::Tuple(cursors) } => {
                let mut items = SmallVec::<[Value; 4]>::new();
                for at in (0..cursors.len()).step_by(2) {
                    let (source, Value::Int(position)) = (self[cursors][at], self[cursors][at + 1]) else {
                        break;
                    };
                    let mut cursor = Cursor { source, position };
                    let item = self.advance_to_end(&mut cursor)?;
                    (self[cursors][at], self[cursors][at + 1]) = (cursor.source, Value::Int(cursor.position));
                    let Some(item) = item else { return Ok(None) };
                    items.push(item);
                }
                self.tuple(&items).map(Some)
            }
            _ => Ok(None),
        }
    }

    #[inline(always)]
    pub fn next_entry(&self, table: Id<Table>, cursor: &mut Cursor) -> Result<Option<Entry>> {
        let (table, stamp) = (&self[table], (cursor.position >> 32) as u32);
        if table.stamp() != stamp {
            return Err(changed_during_iteration(cursor.source, table.stamp() as u16 != stamp as u16));
        }
        Ok(table.entry_from(cursor.position as u32 as usize).map(|(position, &entry)| {
            cursor.position = i64::from(stamp) << 32 | (position as i64 + 1);
            entry
        }))
    }

    /// Calls `take` with each item of an iterable that is not lazy.
    #[inline]
    pub fn for_each_item(
        &mut self,
        iterable: Value,
        mut take: impl FnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = self.cursor(iterable)?;
        while let Some(item) = self.advance(&mut cursor)? {
            self.spend(1)?;
            take(self, item)?;
        }
        Ok(())
    }

    pub fn length_hint(&self, iterable: Value) -> usize {
        self.known_length(iterable).map_or(0, |length| usize::try_from(length).unwrap_or(usize::MAX))
    }

    /// A copy of the items of an iterable that is not lazy.
    pub fn items(&mut self, iterable: Value) -> Result<Vec<Value>> {
        let length = self.length_hint(iterable);
        self.afford_values(length)?;
        if let Some(items) = self.sequence(iterable) {
            return Ok(items.to_vec());
        }
        let mut items = Vec::with_capacity(length);
        self.for_each_item(iterable, |_, item| {
            items.push(item);
            Ok(())
        })?;
        Ok(items)
    }

    /// `iter(iterable)`
    pub fn iterator(&mut self, iterable: Value) -> Result<Value> {
        if iterable.is_lazy() {
            return Ok(iterable);
        }
        let cursor = self.cursor(iterable)?;
        Ok(Value::Iterator(self.allocate(LazyIterator::Plain(cursor))))
    }

    /// Checks the number of items for `targets` names, one of which may be starred.
    pub fn check_unpacked(found: usize, targets: usize, has_star: bool) -> Result<()> {
        match has_star {
            true if found < targets - 1 => {
                raise!(
                    ValueError,
                    "not enough values to unpack (expected at least {}, got {found})",
                    targets - 1
                )
            }
            false if found < targets => {
                raise!(ValueError, "not enough values to unpack (expected {targets}, got {found})")
            }
            false if found > targets => raise!(ValueError, "too many values to unpack (expected {targets})"),
            _ => Ok(()),
        }
    }
}

#[cold]
fn changed_during_iteration(source: Value, in_size: bool) -> Fault {
    match source {
        Value::Set(_) => fault!(RuntimeError, "Set changed size during iteration"),
        _ if in_size => fault!(RuntimeError, "dictionary changed size during iteration"),
        _ => fault!(RuntimeError, "dictionary keys changed during iteration"),
    }
}
