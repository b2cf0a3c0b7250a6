//! The methods of `set` and `frozenset`.

use super::{list::wrong_receiver, native::members};
use crate::{
    exec::{
        fault::{Fault, Result, fault},
        heap::{Flavor, Heap, Id, Table},
        ops::SetOp,
        value::Value,
    },
    frontend::ast::CompareOp,
};

members!(SET: methods of ["set"] {
    "add(item, /) -> None" => pure(|heap, [set, item]| heap.add_to_set(this(heap, set)?, item).map(|()| Value::None)),
    "clear() -> None" => pure(clear),
    "difference_update(*others) -> None" => pure(|heap, [set, others]| update(heap, SetOp::Difference, set, others)),
    "discard(item, /) -> None" => pure(|heap, [set, item]| remove(heap, set, item).map(|_| Value::None)),
    "intersection_update(*others) -> None" => pure(|heap, [set, others]| update(heap, SetOp::Intersection, set, others)),
    "pop()" => pure(pop),
    "remove(item, /) -> None" => pure(|heap, [set, item]| remove(heap, set, item)?.ok_or_else(|| Fault::missing_key(item))),
    "symmetric_difference_update(other, /) -> None" => pure(|heap, [set, other]| {
        heap.tuple(&[other]).and_then(|others| update(heap, SetOp::SymmetricDifference, set, others))
    }),
    "update(*others) -> None" => pure(|heap, [set, others]| update(heap, SetOp::Union, set, others)),
});

members!(ANY_SET: methods of ["set", "frozenset"] {
    "copy()" => pure(|heap, [set]| combine(heap, SetOp::Union, set, Value::Missing)),
    "difference(*others)" => pure(|heap, [set, others]| combine(heap, SetOp::Difference, set, others)),
    "intersection(*others)" => pure(|heap, [set, others]| combine(heap, SetOp::Intersection, set, others)),
    "issubset(other, /) -> bool" => pure(|heap, [set, other]| includes(heap, CompareOp::LessOrEqual, set, other)),
    "issuperset(other, /) -> bool" => pure(|heap, [set, other]| includes(heap, CompareOp::GreaterOrEqual, set, other)),
    "symmetric_difference(other, /)" => pure(|heap, [set, other]| {
        heap.tuple(&[other]).and_then(|others| combine(heap, SetOp::SymmetricDifference, set, others))
    }),
    "union(*others)" => pure(|heap, [set, others]| combine(heap, SetOp::Union, set, others)),
});

members!(SET_LIKE: methods of ["set", "frozenset", "dict_keys", "dict_items"] {
    "isdisjoint(other, /) -> bool" => pure(is_disjoint),
});

#[inline(always)]
fn this(heap: &Heap, receiver: Value) -> Result<Id<Table>> {
    if let Value::Set(table) = receiver { Ok(table) } else { Err(wrong_receiver(heap, receiver, "set")) }
}

fn this_or_frozen(heap: &Heap, receiver: Value) -> Result<Id<Table>> {
    Heap::set_table(receiver).ok_or_else(|| wrong_receiver(heap, receiver, "set"))
}

/// All are read before anything changes, since one may turn out to be a lazy iterator.
fn tables(heap: &mut Heap, iterables: Value) -> Result<Vec<Id<Table>>> {
    heap.sequence(iterables)
        .unwrap_or_default()
        .to_vec()
        .into_iter()
        .map(|iterable| heap.keys_table(iterable))
        .collect()
}

fn update(heap: &mut Heap, op: SetOp, set: Value, others: Value) -> Result<Value> {
    let set = this(heap, set)?;
    tables(heap, others)?
        .into_iter()
        .try_for_each(|other| heap.update_set(op, set, other))
        .map(|()| Value::None)
}

fn combine(heap: &mut Heap, op: SetOp, set: Value, others: Value) -> Result<Value> {
    let first = this_or_frozen(heap, set)?;
    let result = match tables(heap, others)?.split_first() {
        Some((&second, rest)) => {
            let result = heap.combine_sets(op, first, second)?;
            rest.iter().try_for_each(|&other| heap.update_set(op, result, other)).map(|()| result)?
        }
        None => heap.copy_table(first, Flavor::Plain)?,
    };
    Ok(if let Value::Set(_) = set { Value::Set(result) } else { Value::FrozenSet(result) })
}

fn includes(heap: &mut Heap, op: CompareOp, set: Value, other: Value) -> Result<Value> {
    let (set, other) = (this_or_frozen(heap, set)?, heap.keys_table(other)?);
    heap.compare(op, Value::Keys(set), Value::Keys(other)).map(Value::from)
}

fn is_disjoint(heap: &mut Heap, [set, other]: [Value; 2]) -> Result<Value> {
    let mut is_shared = false;
    heap.for_each_item(other, |heap, item| {
        is_shared = is_shared || heap.contains(set, item)?;
        Ok(())
    })?;
    Ok(Value::from(!is_shared))
}

fn clear(heap: &mut Heap, [set]: [Value; 1]) -> Result<Value> {
    let set = this(heap, set)?;
    heap[set].clear();
    Ok(Value::None)
}

fn remove(heap: &mut Heap, set: Value, item: Value) -> Result<Option<Value>> {
    let set = this(heap, set)?;
    Ok(heap.find_in_set(set, item)?.map(|position| heap[set].remove_at(position).value))
}

fn pop(heap: &mut Heap, [set]: [Value; 1]) -> Result<Value> {
    let set = this(heap, set)?;
    let (first, _) = heap[set].entry_from(0).ok_or_else(|| fault!(KeyError, "pop from an empty set"))?;
    Ok(heap[set].remove_at(first).key)
}
