//! `x[i]` and `x[a:b:c]`: reading, assigning and deleting.

use smallvec::SmallVec;

use super::Range;
use crate::exec::{
    fault::{Fault, Result, fault, raise},
    heap::{Flavor, Heap, Id, List},
    library::{Body, Native, constructor},
    types::Type,
    value::Value,
};

/// Where an index, which may count from the end, points among `length` items.
#[inline(always)]
pub fn position_in(index: i64, length: usize) -> Option<usize> {
    let position = if index < 0 { index.wrapping_add(length as i64) } else { index } as usize;
    (position < length).then_some(position)
}

impl Heap {
    /// The item at an index of a list, a tuple or ASCII text, if there is one.
    #[inline(always)]
    pub fn indexed(&self, from: Value, index: i64) -> Option<Value> {
        if let Value::List(list) = from {
            let list = &self[list];
            return list.at(position_in(index, list.len())?);
        }
        match from {
            Value::Str(text) if text.is_ascii() => {
                position_in(index, text.len()).map(|position| Value::Str(text.slice(position..position + 1)))
            }
            Value::Tuple(items) => Some(self.field(items, position_in(index, items.len())?)),
            _ => None,
        }
    }

    /// The common cases of `get_item` that succeed.
    pub fn quick_item(&self, from: Value, key: Value) -> Option<Value> {
        match (from, key) {
            (Value::Dict(table), _) => self.lookup(table, key).ok()?,
            (_, Value::Int(index)) => self.indexed(from, index),
            _ => None,
        }
    }

    /// None where a `defaultdict` has to call its factory, which may be script code.
    pub fn get_item(&mut self, from: Value, key: Value) -> Result<Option<Value>> {
        let item = match (from, key) {
            (Value::Dict(table), _) => match (self.lookup(table, key)?, self[table].flavor) {
                (Some(value), _) => value,
                (None, Flavor::Counter) => Value::Int(0),
                (None, Flavor::Plain | Flavor::Default(Value::None)) => return Err(Fault::missing_key(key)),
                (None, Flavor::Default(Value::Type(kind)))
                    if let Some(native @ Native { body: Body::Pure(make), .. }) = constructor(kind)
                        && native.takes_directly(0) =>
                {
                    let item = make.call(self, &[])?;
                    self.insert(table, key, item).map(|()| item)?
                }
                (None, Flavor::Default(_)) => return Ok(None),
            },
            (Value::Match(found), _) => self.match_group(found, key)?,
            // `list[str]`, as in an alias that only annotations use.
            (
                Value::Type(
                    Type::List
                    | Type::Dict
                    | Type::Tuple
                    | Type::Set
                    | Type::FrozenSet
                    | Type::Counter
                    | Type::DefaultDict,
                ),
                _,
            ) => from,
            (_, Value::Slice(slice)) => self.get_slice(from, self.fields(slice))?,
            (Value::List(list), _) => self[list][self.item_position(from, key, "list index")?],
            (Value::Tuple(items), _) => self[items][self.item_position(from, key, "tuple index")?],
            (Value::Bytes(bytes), _) => {
                Value::Int(self[bytes][self.item_position(from, key, "index")?].into())
            }
            (Value::Range(range), _) => {
                Value::Int(self.range(range).at(self.item_position(from, key, "range object index")? as u64))
            }
            (Value::Str(text), _) => Value::Str(
                self.char_at(text, self.char_offset(text, self.item_position(from, key, "string index")?)),
            ),
            _ => return Err(self.not_subscriptable(from)),
        };
        Ok(Some(item))
    }

    #[cold]
    fn not_subscriptable(&self, value: Value) -> Fault {
        match value {
            Value::Type(_) | Value::Class(_) => {
                fault!(TypeError, "type '{}' is not subscriptable", self.class_name(value))
            }
            _ => fault!(TypeError, "'{}' object is not subscriptable", self.type_name(value)),
        }
    }

    fn item_position(&self, sequence: Value, index: Value, subject: &str) -> Result<usize> {
        let Some(small) = index.small_int() else {
            let found = self.type_name(index);
            match sequence {
                Value::Range(_) if index.is_int() => raise!(IndexError, "{subject} out of range"),
                _ if index.is_int() => raise!(IndexError, "cannot fit 'int' into an index-sized integer"),
                Value::Str(_) => raise!(TypeError, "string indices must be integers, not '{found}'"),
                Value::Bytes(_) => raise!(TypeError, "byte indices must be integers or slices, not {found}"),
                _ => raise!(
                    TypeError,
                    "{} indices must be integers or slices, not {found}",
                    self.type_name(sequence)
                ),
            }
        };
        position_in(small, self.length(sequence)? as usize)
            .ok_or_else(|| fault!(IndexError, "{subject} out of range"))
    }

    #[inline(never)]
    pub fn get_slice(&mut self, from: Value, bounds: [Value; 3]) -> Result<Value> {
        match (from, bounds[2]) {
            (Value::Str(text), Value::None) => {
                let start = match bounds[0] {
                    Value::None => 0,
                    Value::Int(index) => self.offset_of_index(text, index).unwrap_or(0),
                    _ => return self.get_other_slice(from, bounds),
                };
                let stop = match bounds[1] {
                    Value::None => text.len(),
                    Value::Int(index) => self.offset_of_index(text, index).unwrap_or(0),
                    _ => return self.get_other_slice(from, bounds),
                };
                Ok(Value::Str(self.part(text, start..stop.max(start))))
            }
            _ => self.get_other_slice(from, bounds),
        }
    }

    fn get_other_slice(&mut self, from: Value, bounds: [Value; 3]) -> Result<Value> {
        if let Value::Dict(_) = from {
            let key = Value::Slice(self.record(bounds));
            return self.get_item(from, key)?.ok_or_else(|| Fault::missing_key(key));
        }
        if !matches!(
            from,
            Value::Str(_) | Value::List(_) | Value::Tuple(_) | Value::Bytes(_) | Value::Range(_)
        ) {
            return Err(self.not_subscriptable(from));
        }
        let selected = self.select(bounds, self.length(from)?)?;
        match from {
            Value::List(list) if selected.step == 1 => self.sublist(list, selected.span()).map(Value::List),
            Value::List(list) => self.build_list(|heap, items| {
                selected.positions().try_for_each(|position| items.push(heap, heap[list][position]))
            }),
            Value::Str(text) => self.build(|heap, out| {
                heap.afford(selected.len() as usize)?;
                let characters =
                    selected.positions().map(|position| heap.char_at(text, heap.char_offset(text, position)));
                match selected.step {
                    _ if text.is_ascii() => {
                        out.extend(selected.positions().map(|at| char::from(heap.text_bytes(text)[at])))
                    }
                    -1 => {
                        let ends =
                            (selected.stop + 1) as usize..(selected.start.max(selected.stop) + 1) as usize;
                        out.extend(heap[heap.substring(text, ends)].chars().rev());
                    }
                    _ => out.extend(characters.map(|character| &heap[character])),
                }
                Ok(())
            }),
            Value::Bytes(bytes) => {
                self.bytes(selected.positions().map(|position| self[bytes][position]).collect())
            }
            Value::Range(range) => {
                let range = self.range(range);
                let at = |index: i64| index.checked_mul(range.step)?.checked_add(range.start);
                let sliced = || {
                    Some(Range {
                        start: at(selected.start)?,
                        stop: at(selected.stop)?,
                        step: range.step.checked_mul(selected.step)?,
                    })
                };
                let sliced = sliced()
                    .ok_or_else(|| fault!(OverflowError, "the bounds of a range must fit in 64 bits"))?;
                Ok(self.new_range(sliced))
            }
            _ => {
                let all = self.sequence(from).unwrap_or_default();
                let items: SmallVec<[Value; 8]> =
                    selected.positions().map(|position| all[position]).collect();
                self.tuple(&items)
            }
        }
    }

    #[inline(never)]
    pub fn set_item(&mut self, of: Value, key: Value, value: Value) -> Result<()> {
        match (of, key) {
            (Value::List(list), Value::Int(index))
                if let Some(position) = position_in(index, self[list].len()) =>
            {
                self[list][position] = value;
                Ok(())
            }
            (Value::Dict(table), _) => self.insert(table, key, value),
            _ => self.set_other_item(of, key, value),
        }
    }

    fn set_other_item(&mut self, of: Value, key: Value, value: Value) -> Result<()> {
        match (of, key) {
            (Value::List(list), Value::Slice(slice)) => self.set_slice(list, self.fields(slice), value),
            (Value::List(list), _) => {
                let position = self.item_position(of, key, "list assignment index")?;
                self[list][position] = value;
                Ok(())
            }
            _ => raise!(TypeError, "'{}' object does not support item assignment", self.type_name(of)),
        }
    }

    fn set_slice(&mut self, list: Id<List>, bounds: [Value; 3], iterable: Value) -> Result<()> {
        let selected = self.select(bounds, self[list].len() as i64)?;
        if self.cursor(iterable).is_err() {
            let message = if selected.step == 1 {
                "can only assign an iterable"
            } else {
                "must assign iterable to extended slice"
            };
            raise!(TypeError, "{message}");
        }
        let items = self.items(iterable)?;
        if selected.step == 1 {
            return self.splice(list, selected.span(), &items);
        }
        if items.len() as u64 != selected.len() {
            raise!(
                ValueError,
                "attempt to assign sequence of size {} to extended slice of size {}",
                items.len(),
                selected.len()
            );
        }
        selected.positions().zip(items).for_each(|(position, item)| self[list][position] = item);
        Ok(())
    }

    pub fn delete_item(&mut self, of: Value, key: Value) -> Result<()> {
        match (of, key) {
            (Value::Dict(table), _) => match self.remove(table, key)? {
                None if self[table].flavor != Flavor::Counter => Err(Fault::missing_key(key)),
                _ => Ok(()),
            },
            (Value::List(list), Value::Slice(slice)) => {
                let selected = self.select(self.fields(slice), self[list].len() as i64)?;
                if selected.step == 1 {
                    return self.splice(list, selected.span(), &[]);
                }
                let mut items = self[list].take();
                selected.positions().for_each(|position| items[position] = Value::Missing);
                items.retain(|item| !item.is_missing());
                self[list].replace(items);
                self.spend(self[list].len())
            }
            (Value::List(list), _) => {
                let position = self.item_position(of, key, "list assignment index")?;
                self.remove_item(list, position).map(drop)
            }
            (Value::Str(_) | Value::Tuple(_) | Value::Bytes(_) | Value::Range(_) | Value::Set(_), _)
                if key.is_int() =>
            {
                raise!(TypeError, "'{}' object doesn't support item deletion", self.type_name(of))
            }
            _ => raise!(TypeError, "'{}' object does not support item deletion", self.type_name(of)),
        }
    }

    pub fn remove_item(&mut self, list: Id<List>, position: usize) -> Result<Value> {
        self.spend(position.min(self[list].len() - position) / 8)?;
        Ok(self[list].remove(position))
    }
}
