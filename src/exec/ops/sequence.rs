//! Joining and repeating sequences.

use crate::exec::{
    fault::{Result, fault, raise},
    heap::{Heap, Id, List},
    value::Value,
};

impl Heap {
    pub(super) fn join_sequences(&mut self, left: Value, right: Value) -> Result<Value> {
        match (left, right) {
            (Value::List(first), Value::List(_)) => {
                let joined = self.sublist(first, 0..self[first].len())?;
                self.extend_with(joined, right).map(|()| Value::List(joined))
            }
            (Value::Tuple(first), Value::Tuple(second)) => self.join_records(first, second).map(Value::Tuple),
            (Value::Bytes(first), Value::Bytes(second)) => {
                self.afford(self[first].len() + self[second].len())?;
                self.bytes([&self[first][..], &self[second]].concat())
            }
            (Value::Bytes(_), _) => raise!(TypeError, "can't concat {} to bytes", self.type_name(right)),
            _ => {
                let (left, right) = (self.type_name(left), self.type_name(right));
                raise!(TypeError, "can only concatenate {left} (not \"{right}\") to {left}")
            }
        }
    }

    pub(super) fn repeat(&mut self, sequence: Value, count: Value, in_place: bool) -> Result<Value> {
        let count = match count.small_int() {
            Some(count) => count.max(0) as usize,
            None if count.is_int() => raise!(OverflowError, "cannot fit 'int' into an index-sized integer"),
            None => {
                raise!(TypeError, "can't multiply sequence by non-int of type '{}'", self.type_name(count))
            }
        };
        match sequence {
            Value::Str(text) => self.repeat_text(text, count).map(Value::Str),
            Value::Bytes(bytes) => {
                self.afford(self[bytes].len().saturating_mul(count))?;
                self.bytes(self[bytes].repeat(count))
            }
            Value::List(list) if !in_place && let [item] = self[list][..] => {
                let repeated = self.empty_list();
                self.extend(repeated, std::iter::repeat_n(item, count)).map(|()| Value::List(repeated))
            }
            _ => {
                let items = self.sequence(sequence).unwrap_or_default();
                self.afford_values(items.len().saturating_mul(count))?;
                let items = items.repeat(count);
                match sequence {
                    Value::List(list) if in_place => {
                        self.splice(list, 0..self[list].len(), &items).map(|()| sequence)
                    }
                    Value::List(_) => self.list(items),
                    _ => self.tuple(&items),
                }
            }
        }
    }

    /// `list.extend(iterable)`, for an iterable that runs no script code.
    pub fn extend_with(&mut self, list: Id<List>, iterable: Value) -> Result<()> {
        match iterable {
            Value::List(other) if other != list => self.extend_from_list(list, other, 0..self[other].len()),
            Value::Tuple(items) => self.extend_from_record(list, items),
            Value::Iterator(iterator) if !self.may_run_script(iterable) => {
                while let Some(item) = self
                    .next_in_list(iterator)
                    .map_or_else(|| self.advance_iterator(iterator), |item| Ok(Some(item)))?
                {
                    self.spend(2)?;
                    self.push(list, item)?;
                }
                Ok(())
            }
            Value::List(_) => {
                let items = self.items(iterable)?;
                self.extend(list, items.into_iter())
            }
            _ => {
                self.reserve(list, self.length_hint(iterable))?;
                self.for_each_item(iterable, |heap, item| heap.push(list, item))
            }
        }
    }

    /// What `in`, `count` and `index` look for in bytes.
    pub fn bytes_or_byte(&self, value: Value) -> Result<Vec<u8>> {
        match value {
            Value::Bytes(bytes) => self.afford(self[bytes].len()).map(|()| self[bytes].clone()),
            _ if value.is_int() => {
                (value.small_int().and_then(|byte| u8::try_from(byte).ok()).map(|byte| vec![byte]))
                    .ok_or_else(|| fault!(ValueError, "byte must be in range(0, 256)"))
            }
            _ => raise!(TypeError, "a bytes-like object is required, not '{}'", self.type_name(value)),
        }
    }
}
