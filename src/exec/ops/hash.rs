//! Hashing. Values that are equal hash alike, across `int`, `float` and `bool` too.

use std::hash::{BuildHasher, Hasher};

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use crate::exec::{
    fault::{Result, raise},
    heap::{Heap, TextKey},
    value::{Record, Value},
};

impl Heap {
    #[inline(always)]
    pub fn hash(&self, value: Value) -> Result<u64> {
        match value {
            Value::Str(text) => Ok(self.hash_bytes(self.text_bytes(text))),
            Value::Int(value) => Ok(self.hasher.hash_one(value)),
            Value::Tuple(items) => match self.last_tuple_hash.get() {
                Some((last, hash)) if last == items => Ok(hash),
                _ => self.hash_and_remember(items),
            },
            _ => self.hash_other(value, 0),
        }
    }

    /// A key is most often used several times in a row, as in `counts[key] = counts.get(key, 0) + 1`.
    fn hash_and_remember(&self, items: Record) -> Result<u64> {
        self.hash_items(&self[items], 0).inspect(|&hash| self.last_tuple_hash.set(Some((items, hash))))
    }

    /// A collection gives the places of dead values to others.
    pub(in crate::exec) fn forget_last_keys(&mut self) {
        self.last_tuple_hash.set(None);
        self.last_text_key = TextKey::default();
    }

    #[inline(always)]
    fn hash_at(&self, value: Value, depth: usize) -> Result<u64> {
        match value {
            Value::Str(text) => Ok(self.hash_bytes(self.text_bytes(text))),
            Value::Int(value) => Ok(self.hasher.hash_one(value)),
            Value::Tuple(items) => self.hash_items(&self[items], depth),
            _ => self.hash_other(value, depth),
        }
    }

    #[inline]
    pub fn hash_bytes(&self, bytes: &[u8]) -> u64 {
        self.budget.burn(bytes.len() >> 6);
        let mut hasher = self.hasher.build_hasher();
        hasher.write(bytes);
        hasher.finish()
    }

    fn hash_other(&self, value: Value, depth: usize) -> Result<u64> {
        let hasher = &self.hasher;
        Ok(match value {
            Value::Slice(record) | Value::Pattern(record) => self.hash_items(&self[record], depth)?,
            Value::True | Value::False => hasher.hash_one(i64::from(value == Value::True)),
            Value::Float(float) => match float.get() {
                float if float.fract() != 0.0 => hasher.hash_one(float.to_bits()),
                whole if (i64::MIN as f64..i64::MAX as f64).contains(&whole) => hasher.hash_one(whole as i64),
                whole => hasher.hash_one(BigInt::from_f64(whole).unwrap_or_default()),
            },
            Value::Big(big) => {
                self.spend(self[big].bits() as usize >> 8)?;
                hasher.hash_one(&self[big])
            }
            Value::Bytes(bytes) => self.hash_bytes(&self[bytes]),
            Value::FrozenSet(table) => {
                self.spend(self[table].len())?;
                hasher.hash_one(self[table].entries().fold(0u64, |sum, entry| sum.wrapping_add(entry.hash)))
            }
            Value::Range(range) => hasher.hash_one(self.range(range).normalized()),
            Value::List(_) | Value::Dict(_) | Value::Set(_) | Value::Keys(_) | Value::Items(_) => {
                raise!(TypeError, "unhashable type: '{}'", self.type_name(value))
            }
            Value::Type(kind) => hasher.hash_one(kind as u64),
            Value::Instance(id) => hasher.hash_one(id.number()),
            Value::Class(id) => hasher.hash_one(id.number()),
            Value::Generator(id) | Value::Coroutine(id) => hasher.hash_one(id.number()),
            Value::Iterator(id) => hasher.hash_one(id.number()),
            // Records move, so their place cannot be their hash.
            Value::Function(closure) => self.hash_at(self[closure][0], depth)?,
            _ => hasher.hash_one(std::mem::discriminant(&value)),
        })
    }

    pub(super) fn hash_items(&self, items: &[Value], depth: usize) -> Result<u64> {
        self.spend(items.len())?;
        let mut hasher = self.hasher.build_hasher();
        for &item in items {
            hasher.write_u64(match item {
                Value::Int(item) => self.hasher.hash_one(item),
                Value::Str(text) => self.hash_bytes(self.text_bytes(text)),
                _ => self.hash_nested(item, depth)?,
            });
        }
        Ok(hasher.finish())
    }

    #[inline(never)]
    fn hash_nested(&self, item: Value, depth: usize) -> Result<u64> {
        self.descend(depth, "while hashing", |depth| self.hash_at(item, depth))
    }

    /// Equality of two keys whose hashes are equal.
    #[inline(always)]
    pub fn same_key(&self, left: Value, right: Value) -> bool {
        match (left, right) {
            (Value::Str(left), Value::Str(right)) => self.same_text(left, right),
            (Value::Int(left), Value::Int(right)) => left == right,
            (Value::Tuple(left), Value::Tuple(right)) => {
                self.equal_items(&self[left], &self[right], 0).unwrap_or(false)
            }
            // Hashing has walked both within the limits. If the host wants to stop, it will be asked again.
            _ => {
                self.budget.burn(1);
                self.same_or_equal(left, right, 0).unwrap_or(false)
            }
        }
    }
}
