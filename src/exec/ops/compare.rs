//! Equality, order and membership.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use crate::{
    exec::{
        fault::{Cause, Result, raise},
        heap::{Flavor, Heap, Id, Table},
        text::{find, same_bytes},
        value::{Text, Value},
    },
    frontend::ast::CompareOp,
    ir::Outcomes,
};

#[inline(always)]
fn holds(op: CompareOp, order: Ordering) -> bool {
    Outcomes::of(op, true).include(order)
}

impl Heap {
    pub fn compare(&self, op: CompareOp, left: Value, right: Value) -> Result<bool> {
        match (left, right) {
            _ if matches!(op, CompareOp::In | CompareOp::NotIn) => {
                Ok(self.contains(right, left)? == (op == CompareOp::In))
            }
            (Value::Int(left), Value::Int(right)) => Ok(holds(op, left.cmp(&right))),
            (Value::Str(left), Value::Str(right)) if matches!(op, CompareOp::Equal | CompareOp::NotEqual) => {
                Ok(self.same_text(left, right) == (op == CompareOp::Equal))
            }
            (Value::True | Value::False, Value::True | Value::False) => {
                Ok(holds(op, (left == Value::True).cmp(&(right == Value::True))))
            }
            (Value::Float(a), Value::Float(b))
                if !matches!(op, CompareOp::Is | CompareOp::IsNot)
                    && let Some(order) = a.get().partial_cmp(&b.get()) =>
            {
                Ok(holds(op, order))
            }
            _ => self.compare_at(op, left, right, 0),
        }
    }

    fn compare_at(&self, op: CompareOp, left: Value, right: Value, depth: usize) -> Result<bool> {
        let order = match (left, right) {
            _ if matches!(op, CompareOp::Is | CompareOp::IsNot) => {
                return Ok((left == right) == (op == CompareOp::Is));
            }
            _ if matches!(op, CompareOp::Equal | CompareOp::NotEqual) => {
                return Ok(self.equal_at(left, right, depth)? == (op == CompareOp::Equal));
            }
            (Value::Float(left), Value::Float(right)) => left.get().partial_cmp(&right.get()),
            (Value::Str(left), Value::Str(right)) => Some(self.order_texts(left, right)),
            (Value::Tuple(left), Value::Tuple(right)) => {
                return self.compare_items(op, &self[left], &self[right], depth);
            }
            (Value::List(left), Value::List(right)) => {
                return self.compare_items(op, &self[left], &self[right], depth);
            }
            (Value::Bytes(left), Value::Bytes(right)) => {
                self.spend(self[left].len() >> 6)?;
                Some(self[left].cmp(&self[right]))
            }
            _ if left.is_number() && right.is_number() => self.order_numbers(left, right),
            _ if is_set_like(left) && is_set_like(right) => self.order_sets(left, right, depth)?,
            (Value::Dict(left), Value::Dict(right)) if self.are_counters(left, right) => {
                self.order_counters(left, right, depth)?
            }
            _ => {
                let (left, right) = (self.type_name(left), self.type_name(right));
                raise!(
                    TypeError,
                    "'{}' not supported between instances of '{left}' and '{right}'",
                    op.symbol()
                )
            }
        };
        self.spend(0).map(|()| order.is_some_and(|order| holds(op, order)))
    }

    /// UTF-8 sorts as its code points do.
    #[inline(always)]
    pub fn order_texts(&self, left: Text, right: Text) -> Ordering {
        self.budget.burn(left.len() >> 6);
        let (left, right) = (self.text_bytes(left), self.text_bytes(right));
        left.first().cmp(&right.first()).then_with(|| left.cmp(right))
    }

    fn compare_items(&self, op: CompareOp, left: &[Value], right: &[Value], depth: usize) -> Result<bool> {
        self.descend(
            depth,
            "in comparison",
            #[inline(always)]
            |depth| {
                for (&left, &right) in left.iter().zip(right) {
                    let order = match (left, right) {
                        (Value::Int(left), Value::Int(right)) => left.cmp(&right),
                        (Value::Str(left), Value::Str(right)) => self.order_texts(left, right),
                        _ if self.same_or_equal(left, right, depth)? => Ordering::Equal,
                        _ => return self.compare_at(op, left, right, depth),
                    };
                    if order.is_ne() {
                        return Ok(holds(op, order));
                    }
                    self.spend(1)?;
                }
                Ok(holds(op, left.len().cmp(&right.len())))
            },
        )
    }

    /// Exact, even for an integer that no float can hold. None if one is NaN.
    fn order_numbers(&self, left: Value, right: Value) -> Option<Ordering> {
        match (left, right) {
            (Value::Float(left), Value::Float(right)) => left.get().partial_cmp(&right.get()),
            (Value::Float(_), _) => self.order_numbers(right, left).map(Ordering::reverse),
            (Value::Int(int), Value::Float(float)) if int.unsigned_abs() < 1 << 53 => {
                (int as f64).partial_cmp(&float.get())
            }
            (_, Value::Float(float)) => match BigInt::from_f64(float.get()) {
                Some(whole) => Some(
                    (*self.expect_big(left).ok()?).cmp(&whole).then(0.0.partial_cmp(&float.get().fract())?),
                ),
                None => 0.0.partial_cmp(&float.get()),
            },
            _ => match (left.small_int(), right.small_int()) {
                (Some(left), Some(right)) => Some(left.cmp(&right)),
                _ => Some(self.expect_big(left).ok()?.cmp(&self.expect_big(right).ok()?)),
            },
        }
    }

    /// By inclusion; None if neither includes the other.
    fn order_sets(&self, left: Value, right: Value, depth: usize) -> Result<Option<Ordering>> {
        let order = self.known_length(left).cmp(&self.known_length(right));
        let (small, large) = if order.is_gt() { (right, left) } else { (left, right) };
        Ok(self.is_subset(small, large, depth)?.then_some(order))
    }

    fn is_subset(&self, small: Value, large: Value, depth: usize) -> Result<bool> {
        let (Value::Set(table) | Value::FrozenSet(table) | Value::Keys(table) | Value::Items(table)) = small
        else {
            return Ok(false);
        };
        for entry in self[table].entries() {
            self.spend(2)?;
            let found = match (small, large) {
                (Value::Items(_), Value::Items(large)) => {
                    self.has_item(large, entry.key, entry.value, depth)?
                }
                (Value::Items(_), Value::Set(large) | Value::FrozenSet(large) | Value::Keys(large)) => {
                    let pair = [entry.key, entry.value];
                    self.has_key(large, self.hash_items(&pair, depth)?, |key| match key {
                        Value::Tuple(key) => self.equal_items(&self[key], &pair, depth),
                        _ => Ok(false),
                    })?
                }
                (_, Value::Set(large) | Value::FrozenSet(large) | Value::Keys(large))
                    if matches!(entry.key, Value::Int(_) | Value::Str(_)) =>
                {
                    self.find_hashed(large, entry.hash, entry.key).is_some()
                }
                (_, Value::Set(large) | Value::FrozenSet(large) | Value::Keys(large)) => {
                    self.has_key(large, entry.hash, |key| self.same_or_equal(key, entry.key, depth))?
                }
                _ => self.contains(large, entry.key)?,
            };
            if !found {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A frozenset hashes without a walk through its items, so comparing keys can still go too deep.
    fn has_key(&self, table: Id<Table>, hash: u64, is_key: impl Fn(Value) -> Result<bool>) -> Result<bool> {
        let mut verdict = Ok(false);
        self[table].find(hash, |key| {
            verdict = is_key(key);
            !matches!(verdict, Ok(false))
        });
        verdict
    }

    fn are_counters(&self, left: Id<Table>, right: Id<Table>) -> bool {
        self[left].flavor == Flavor::Counter && self[right].flavor == Flavor::Counter
    }

    /// By inclusion, with a missing key counted as zero.
    fn order_counters(&self, left: Id<Table>, right: Id<Table>, depth: usize) -> Result<Option<Ordering>> {
        let (mut less, mut greater) = (false, false);
        for key in self[left].keys().chain(self[right].keys()) {
            self.spend(4)?;
            let count = |table| self.lookup(table, key).map(|count| count.unwrap_or(Value::Int(0)));
            let (left, right) = (count(left)?, count(right)?);
            match (left.is_number() && right.is_number()).then(|| self.order_numbers(left, right)).flatten() {
                Some(order) => (less, greater) = (less || order.is_lt(), greater || order.is_gt()),
                None if self.equal_at(left, right, depth)? => {}
                None => return Ok(None),
            }
        }
        Ok((!less || !greater).then_some(greater.cmp(&less)))
    }

    #[inline(always)]
    pub fn same_text(&self, left: Text, right: Text) -> bool {
        if left.len() != right.len() {
            return false;
        }
        left == right || {
            self.budget.burn(left.len() >> 6);
            same_bytes(self.text_bytes(left), self.text_bytes(right))
        }
    }

    #[inline(always)]
    pub fn equal(&self, left: Value, right: Value) -> Result<bool> {
        match (left, right) {
            (Value::Int(left), Value::Int(right)) => Ok(left == right),
            (Value::Str(left), Value::Str(right)) => Ok(self.same_text(left, right)),
            _ => self.equal_at(left, right, 0),
        }
    }

    /// How containers compare their items, which makes `[nan] == [nan]`.
    #[inline(always)]
    pub fn same_or_equal(&self, left: Value, right: Value, depth: usize) -> Result<bool> {
        match (left, right) {
            (Value::Int(left), Value::Int(right)) => Ok(left == right),
            (Value::Str(left), Value::Str(right)) => Ok(self.same_text(left, right)),
            _ => Ok(left == right || self.equal_at(left, right, depth)?),
        }
    }

    fn equal_at(&self, left: Value, right: Value, depth: usize) -> Result<bool> {
        match (left, right) {
            (Value::Str(left), Value::Str(right)) => Ok(self.same_text(left, right)),
            (Value::Tuple(left), Value::Tuple(right))
            | (Value::Slice(left), Value::Slice(right))
            | (Value::Pattern(left), Value::Pattern(right)) => {
                self.equal_items(&self[left], &self[right], depth)
            }
            (Value::List(left), Value::List(right)) => self.equal_items(&self[left], &self[right], depth),
            (Value::Dict(left), Value::Dict(right)) => self.equal_dicts(left, right, depth),
            (Value::Bytes(left), Value::Bytes(right)) => {
                self.spend(self[left].len() >> 6).map(|()| self[left] == self[right])
            }
            (Value::Range(left), Value::Range(right)) => {
                Ok(self.range(left).normalized() == self.range(right).normalized())
            }
            (Value::Method(left), Value::Method(right)) => Ok(self[left] == self[right]),
            _ if left.is_number() && right.is_number() => {
                Ok(self.order_numbers(left, right) == Some(Ordering::Equal))
            }
            _ if is_set_like(left) && is_set_like(right) => self.descend(depth, "in comparison", |depth| {
                Ok(self.known_length(left) == self.known_length(right)
                    && self.is_subset(left, right, depth)?)
            }),
            _ => Ok(left == right),
        }
    }

    pub(super) fn equal_items(&self, left: &[Value], right: &[Value], depth: usize) -> Result<bool> {
        if left.len() != right.len() {
            return Ok(false);
        }
        self.descend(
            depth,
            "in comparison",
            #[inline(always)]
            |depth| {
                for (&left, &right) in left.iter().zip(right) {
                    self.spend(1)?;
                    if !self.same_or_equal(left, right, depth)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            },
        )
    }

    fn equal_dicts(&self, left: Id<Table>, right: Id<Table>, depth: usize) -> Result<bool> {
        self.descend(depth, "in comparison", |depth| {
            if self.are_counters(left, right) {
                return Ok(self.order_counters(left, right, depth)? == Some(Ordering::Equal));
            }
            Ok(self[left].len() == self[right].len()
                && self.is_subset(Value::Items(left), Value::Items(right), depth)?)
        })
    }

    fn has_item(&self, table: Id<Table>, key: Value, value: Value, depth: usize) -> Result<bool> {
        self.lookup(table, key)?.map_or(Ok(false), |found| self.same_or_equal(value, found, depth))
    }

    /// `item in container`
    pub fn contains(&self, container: Value, item: Value) -> Result<bool> {
        match container {
            Value::Str(text) if let Value::Str(part) = item => Ok(self.find_text(text, part).is_some()),
            Value::Dict(table) | Value::Keys(table) => Ok(self.find(table, item)?.is_some()),
            Value::Set(table) | Value::FrozenSet(table) => Ok(self.find_in_set(table, item)?.is_some()),
            _ => self.search_for(container, item),
        }
    }

    fn search_for(&self, container: Value, item: Value) -> Result<bool> {
        match (container, item) {
            (Value::Str(_), _) => {
                raise!(
                    TypeError,
                    "'in <string>' requires string as left operand, not {}",
                    self.type_name(item)
                )
            }
            (Value::List(list), _) => Ok(self.position(self[list].iter().copied(), item)?.is_some()),
            (Value::Tuple(items), _) => Ok(self.position(self[items].iter().copied(), item)?.is_some()),
            (Value::Values(table), _) => {
                Ok(self.position(self[table].entries().map(|entry| entry.value), item)?.is_some())
            }
            (Value::Items(table), Value::Tuple(pair)) if let [key, value] = self[pair] => {
                self.has_item(table, key, value, 0)
            }
            (Value::Items(_), _) => Ok(false),
            (Value::Range(range), _) => Ok(self.range(range).position_of(item).is_some()),
            (Value::Bytes(bytes), _) => {
                self.spend(self[bytes].len() >> 6)?;
                Ok(memchr::memmem::find(&self[bytes], &self.bytes_or_byte(item)?).is_some())
            }
            _ if container.is_lazy() => Err(Cause::NeedsItems(container).into()),
            _ => raise!(TypeError, "argument of type '{}' is not iterable", self.type_name(container)),
        }
    }

    /// The byte offset of `part`.
    #[inline]
    pub fn find_text(&self, text: Text, part: Text) -> Option<usize> {
        let found = find(self.window(text), self.text_bytes(part));
        self.budget.burn(found.unwrap_or(text.len()) >> 6);
        found
    }

    pub fn position(&self, items: impl Iterator<Item = Value>, wanted: Value) -> Result<Option<usize>> {
        for (index, item) in items.enumerate() {
            self.spend(1)?;
            if self.same_or_equal(item, wanted, 0)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// One step of `min` or `max`: of equals, the earlier wins.
    #[inline(always)]
    pub fn beats(&self, item: Value, best: Value, greatest: bool) -> Result<bool> {
        match (item, best) {
            (Value::Int(item), Value::Int(best)) => Ok(if greatest { item > best } else { item < best }),
            (Value::Float(item), Value::Float(best)) => {
                Ok(if greatest { item.get() > best.get() } else { item.get() < best.get() })
            }
            (Value::Str(item), Value::Str(best)) => {
                let wanted = if greatest { Ordering::Greater } else { Ordering::Less };
                self.spend(0).map(|()| self.order_texts(item, best) == wanted)
            }
            (_, Value::Missing) => Ok(true),
            _ => self.compare_at(if greatest { CompareOp::Greater } else { CompareOp::Less }, item, best, 0),
        }
    }
}

pub(super) fn is_set_like(value: Value) -> bool {
    matches!(value, Value::Set(_) | Value::FrozenSet(_) | Value::Keys(_) | Value::Items(_))
}
