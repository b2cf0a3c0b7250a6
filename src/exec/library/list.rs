//! The methods of lists, tuples, ranges and slices.

use super::{native::members, sort};
use crate::exec::{
    fault::{Fault, Result, fault, raise},
    heap::{Heap, Id, List},
    ops::{Range, position_in},
    value::Value,
    vm::{Held, Vm},
};

members!(LIST: methods of ["list"] {
    "append(item, /) -> None" => pure(|heap, [list, item]| heap.push(this_list(heap, list)?, item).map(|()| Value::None)),
    "clear() -> None" => pure(clear),
    "copy() -> list" => pure(copy),
    "extend(iterable, /) -> None" => calling(extend),
    "insert(index, item, /) -> None" => pure(insert),
    "pop(index=-1, /)" => pure(pop),
    "remove(value, /) -> None" => pure(remove),
    "reverse() -> None" => pure(reverse),
    "sort(*, key=None, reverse=False) -> None" => calling(sort::sort_list),
});

members!(SEQUENCE: methods of ["list", "tuple"] {
    "count(value, /) -> int" => pure(count),
    "index(value, start=0, stop=..., /) -> int" => pure(index),
});

members!(RANGE: methods of ["range"] {
    "count(value, /) -> int" => pure(|heap, [range, item]| Ok(Value::Int(this_range(heap, range)?.position_of(item).is_some().into()))),
    "index(value, /) -> int" => pure(range_index),
    "start: int" => attribute(|heap, range| Ok(Value::Int(this_range(heap, range)?.start))),
    "step: int" => attribute(|heap, range| Ok(Value::Int(this_range(heap, range)?.step))),
    "stop: int" => attribute(|heap, range| Ok(Value::Int(this_range(heap, range)?.stop))),
});

members!(SLICE: methods of ["slice"] {
    "indices(length, /) -> tuple" => pure(indices),
    "start: object" => attribute(|heap, slice| Ok(this_slice(heap, slice)?[0])),
    "step: object" => attribute(|heap, slice| Ok(this_slice(heap, slice)?[2])),
    "stop: object" => attribute(|heap, slice| Ok(this_slice(heap, slice)?[1])),
});

members!(SUBSCRIPTABLE: methods of ["list", "tuple", "str", "dict", "range", "bytes"] {
    "__getitem__(key, /)" => calling(|vm, [from, key]| vm.get_item(vm[from], vm[key])),
});

/// For a method that was taken from its type, as in `list.append(5, x)`.
#[cold]
pub(super) fn wrong_receiver(heap: &Heap, receiver: Value, owner: &str) -> Fault {
    fault!(
        TypeError,
        "a method of '{owner}' objects doesn't apply to a '{}' object",
        heap.type_name(receiver)
    )
}

#[inline(always)]
pub(super) fn this_list(heap: &Heap, receiver: Value) -> Result<Id<List>> {
    if let Value::List(list) = receiver { Ok(list) } else { Err(wrong_receiver(heap, receiver, "list")) }
}

fn this_sequence(heap: &Heap, receiver: Value) -> Result<&[Value]> {
    heap.sequence(receiver).ok_or_else(|| wrong_receiver(heap, receiver, "list"))
}

fn this_range(heap: &Heap, receiver: Value) -> Result<Range> {
    if let Value::Range(range) = receiver {
        Ok(heap.range(range))
    } else {
        Err(wrong_receiver(heap, receiver, "range"))
    }
}

fn this_slice(heap: &Heap, receiver: Value) -> Result<[Value; 3]> {
    if let Value::Slice(bounds) = receiver {
        Ok(heap.fields(bounds))
    } else {
        Err(wrong_receiver(heap, receiver, "slice"))
    }
}

fn clear(heap: &mut Heap, [list]: [Value; 1]) -> Result<Value> {
    let list = this_list(heap, list)?;
    heap[list].replace(Vec::new());
    Ok(Value::None)
}

fn copy(heap: &mut Heap, [list]: [Value; 1]) -> Result<Value> {
    let list = this_list(heap, list)?;
    heap.sublist(list, 0..heap[list].len()).map(Value::List)
}

fn extend(vm: &mut Vm, [list, items]: [Held; 2]) -> Result<Value> {
    vm.extend(this_list(&vm.heap, vm[list])?, vm[items]).map(|()| Value::None)
}

fn insert(heap: &mut Heap, [list, index, item]: [Value; 3]) -> Result<Value> {
    let list = this_list(heap, list)?;
    let place = heap
        .select([Value::Int(heap.expect_int(index)?), Value::None, Value::None], heap[list].len() as i64)?;
    heap.insert_item(list, place.start as usize, item).map(|()| Value::None)
}

fn pop(heap: &mut Heap, [list, index]: [Value; 2]) -> Result<Value> {
    let (list, index) = (this_list(heap, list)?, heap.expect_int(index.or(Value::Int(-1)))?);
    match position_in(index, heap[list].len()) {
        Some(position) => heap.remove_item(list, position),
        None if heap[list].is_empty() => raise!(IndexError, "pop from empty list"),
        None => raise!(IndexError, "pop index out of range"),
    }
}

fn remove(heap: &mut Heap, [list, value]: [Value; 2]) -> Result<Value> {
    let list = this_list(heap, list)?;
    match heap.position(heap[list].iter().copied(), value)? {
        Some(position) => heap.remove_item(list, position).map(|_| Value::None),
        None => raise!(ValueError, "list.remove(x): x not in list"),
    }
}

fn reverse(heap: &mut Heap, [list]: [Value; 1]) -> Result<Value> {
    let list = this_list(heap, list)?;
    heap[list].reverse();
    heap.spend(heap[list].len() / 2).map(|()| Value::None)
}

fn count(heap: &mut Heap, [sequence, value]: [Value; 2]) -> Result<Value> {
    let items = this_sequence(heap, sequence)?;
    let count = items.iter().try_fold(0, |count, &item| {
        heap.spend(1)?;
        heap.same_or_equal(item, value, 0).map(|is_same| count + i64::from(is_same))
    });
    count.map(Value::Int)
}

fn index(heap: &mut Heap, [sequence, value, start, stop]: [Value; 4]) -> Result<Value> {
    let items = this_sequence(heap, sequence)?;
    if [start, stop].into_iter().filter_map(Value::given).any(|bound| !bound.is_int()) {
        raise!(TypeError, "slice indices must be integers or have an __index__ method");
    }
    let span = heap.select([start, stop, Value::None], items.len() as i64)?.span();
    match (heap.position(items[span.clone()].iter().copied(), value)?, sequence) {
        (Some(position), _) => Ok(Value::from(span.start + position)),
        (None, Value::Tuple(_)) => raise!(ValueError, "tuple.index(x): x not in tuple"),
        (None, _) => raise!(ValueError, "{} is not in list", heap.repr(value)?),
    }
}

fn range_index(heap: &mut Heap, [range, item]: [Value; 2]) -> Result<Value> {
    match this_range(heap, range)?.position_of(item) {
        Some(position) => Ok(heap.int(position.into())),
        None => raise!(ValueError, "{} is not in range", heap.repr(item)?),
    }
}

fn indices(heap: &mut Heap, [slice, length]: [Value; 2]) -> Result<Value> {
    let length = heap.expect_int(length)?;
    if length < 0 {
        raise!(ValueError, "length should not be negative");
    }
    let Range { start, stop, step } = heap.select(this_slice(heap, slice)?, length)?;
    heap.tuple(&[start, stop, step].map(Value::Int))
}
