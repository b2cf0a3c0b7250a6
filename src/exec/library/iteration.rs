//! The global builtins that consume or wrap iterables.

use smallvec::SmallVec;

use super::{native::members, sort};
use crate::exec::{
    fault::{Cause, Fault, Result, fault, raise},
    heap::{Cursor, Heap, LazyIterator},
    ops::compensated_total,
    types::Type,
    value::Value,
    vm::{Held, Input, Resumed, Vm},
};

members!(GLOBALS: functions of [""] {
    "all(iterable, /) -> bool" => calling(|vm, [items]| search(vm, items, false)),
    "any(iterable, /) -> bool" => calling(|vm, [items]| search(vm, items, true)),
    "enumerate(iterable, start=0)" => pure(enumerate),
    "filter(function, iterable, /)" => pure(filter),
    "iter(iterable, sentinel=..., /)" => pure(iter),
    "map(function, iterable, /, *iterables)" => pure(map),
    "max(iterable_or_first, /, *others, key=None, default=...)" => calling(|vm, [a, b, c, d]| extreme(vm, [a, b, c, d], true)),
    "min(iterable_or_first, /, *others, key=None, default=...)" => calling(|vm, [a, b, c, d]| extreme(vm, [a, b, c, d], false)),
    "next(iterator, default=..., /)" => calling(next),
    "reversed(sequence, /)" => pure(reversed),
    "sorted(iterable, /, *, key=None, reverse=False) -> list" => calling(sorted),
    "sum(iterable, /, start=0)" => calling(sum),
    "zip(*iterables, strict=False)" => pure(zip),
});

fn lazy(heap: &mut Heap, iterator: LazyIterator) -> Result<Value> {
    Ok(Value::Iterator(heap.allocate(iterator)))
}

/// A tuple of iterators over `first`, if it is given, and over each of `rest`.
fn iterators(heap: &mut Heap, first: Value, rest: Value) -> Result<Value> {
    let mut iterators: SmallVec<[Value; 4]> =
        first.given().iter().chain(heap.sequence(rest).unwrap_or_default()).copied().collect();
    for iterable in &mut iterators {
        *iterable = heap.iterator(*iterable)?;
    }
    heap.tuple(&iterators)
}

fn enumerate(heap: &mut Heap, [items, start]: [Value; 2]) -> Result<Value> {
    let count =
        if let Value::Big(_) = start { start } else { Value::Int(heap.expect_int(start.or(Value::Int(0)))?) };
    let iterator = match count {
        Value::Int(count) if !items.is_lazy() && count < i64::MAX / 2 => {
            LazyIterator::EnumerateOfContainer { cursor: heap.cursor(items)?, count }
        }
        _ => LazyIterator::Enumerate { inner: heap.iterator(items)?, count },
    };
    lazy(heap, iterator)
}

fn filter(heap: &mut Heap, [function, items]: [Value; 2]) -> Result<Value> {
    let inner = heap.iterator(items)?;
    lazy(heap, LazyIterator::Filter { function, inner })
}

fn map(heap: &mut Heap, [function, first, rest]: [Value; 3]) -> Result<Value> {
    let inners = iterators(heap, first, rest)?;
    lazy(heap, LazyIterator::Map { function, inners })
}

fn zip(heap: &mut Heap, [iterables, strict]: [Value; 2]) -> Result<Value> {
    let (sources, strict) = (heap.sequence(iterables).unwrap_or_default(), heap.truth(strict));
    if strict || sources.is_empty() || sources.iter().any(|source| source.is_lazy()) {
        let inners = iterators(heap, Value::Missing, iterables)?;
        return lazy(heap, LazyIterator::Zip { inners, strict });
    }
    let mut cursors = SmallVec::<[Value; 8]>::new();
    for &source in sources {
        let Cursor { source, position } = heap.cursor(source)?;
        cursors.push(source);
        cursors.push(Value::Int(position));
    }
    let iterator = LazyIterator::ZipOfContainers { cursors: heap.tuple(&cursors)? };
    lazy(heap, iterator)
}

fn iter(heap: &mut Heap, [source, sentinel]: [Value; 2]) -> Result<Value> {
    match sentinel {
        Value::Missing => heap.iterator(source),
        _ if heap.is_callable(source) => lazy(heap, LazyIterator::Calls { function: source, sentinel }),
        _ => raise!(TypeError, "iter(v, w): v must be callable"),
    }
}

fn reversed(heap: &mut Heap, [source]: [Value; 1]) -> Result<Value> {
    let sequence = match source {
        Value::List(_) | Value::Tuple(_) | Value::Str(_) | Value::Bytes(_) | Value::Range(_) => source,
        Value::Dict(_) | Value::Keys(_) | Value::Values(_) | Value::Items(_) => {
            let items = heap.items(source)?;
            heap.list(items)?
        }
        _ => raise!(TypeError, "'{}' object is not reversible", heap.type_name(source)),
    };
    let remaining = heap.length(sequence)?;
    lazy(heap, LazyIterator::Reversed { sequence, remaining })
}

/// What `next` and `send` give for the outcome of a generator's step.
pub(super) fn yielded(resumed: Resumed) -> Result<Value> {
    match resumed {
        Resumed::Yielded(item) => Ok(item),
        Resumed::Returned(result) => {
            Err(Cause::Argument(Type::StopIteration, result.not_none().unwrap_or(Value::Missing)).into())
        }
    }
}

fn next(vm: &mut Vm, [iterator, default]: [Held; 2]) -> Result<Value> {
    match vm[iterator] {
        Value::Generator(generator) if vm[default].is_missing() => {
            yielded(vm.resume(generator, Input::Send(Value::None))?)
        }
        iterator => {
            vm.next(iterator)?.or(vm[default].given()).ok_or_else(|| Fault::bare(Type::StopIteration))
        }
    }
}

fn search(vm: &mut Vm, items: Held, stop_at: bool) -> Result<Value> {
    if let Some(items) = vm.heap.sequence(vm[items]) {
        let found = items.iter().position(|&item| vm.heap.truth(item) == stop_at);
        return vm.heap.spend(found.unwrap_or(items.len())).map(|()| Value::from(found.is_some() == stop_at));
    }
    let mut found = false;
    vm.take_while(vm[items], |vm, item| {
        found = vm.heap.truth(item) == stop_at;
        Ok(!found)
    })?;
    Ok(Value::from(found == stop_at))
}

fn sum(vm: &mut Vm, [items, total]: [Held; 2]) -> Result<Value> {
    vm[total] = match vm[total] {
        Value::Str(_) => raise!(TypeError, "sum() can't sum strings [use ''.join(seq) instead]"),
        Value::Bytes(_) => raise!(TypeError, "sum() can't sum bytes [use b''.join(seq) instead]"),
        start => start.or(Value::Int(0)),
    };
    if let (Some(items), Value::Int(start)) = (vm.heap.sequence(vm[items]), vm[total])
        && let Some(sum) = items.iter().try_fold(start, |sum, item| sum.checked_add(item.small_int()?))
    {
        return vm.heap.spend(items.len() / 4).map(|()| Value::Int(sum));
    }
    let mut error = Value::Missing;
    vm.for_each(vm[items], |vm, item| {
        let so_far = vm[total];
        (vm[total], error) = vm.heap.accumulate(so_far, error, item)?;
        Ok(())
    })?;
    Ok(compensated_total(vm[total], error))
}

fn extreme(vm: &mut Vm, [first, others, key, default]: [Held; 4], greatest: bool) -> Result<Value> {
    let name = if greatest { "max" } else { "min" };
    if let Some(others) = vm.heap.sequence(vm[others]) {
        if !vm[default].is_missing() {
            raise!(TypeError, "Cannot specify a default for {name}() with multiple positional arguments");
        }
        let all = [&[vm[first]], others].concat();
        vm[first] = vm.heap.tuple(&all)?;
    }
    let best = match (vm.heap.sequence(vm[first]), vm[key].not_none()) {
        (Some(items), None) => {
            vm.heap.spend(items.len())?;
            items.iter().try_fold(Value::Missing, |best, &item| {
                vm.heap.beats(item, best, greatest).map(|wins| if wins { item } else { best })
            })?
        }
        _ => {
            let [best, best_key, current] = [(); 3].map(|()| vm.hold(Value::Missing));
            vm.for_each(vm[first], |vm, item| {
                vm[current] = item;
                let item_key = vm[key].not_none().map_or(Ok(item), |key| vm.call(key, &[item]))?;
                if vm.heap.beats(item_key, vm[best_key], greatest)? {
                    (vm[best], vm[best_key]) = (vm[current], item_key);
                }
                Ok(())
            })?;
            vm[best]
        }
    };
    best.or(vm[default]).given().ok_or_else(|| fault!(ValueError, "{name}() iterable argument is empty"))
}

fn sorted(vm: &mut Vm, [items, key, reverse]: [Held; 3]) -> Result<Value> {
    vm[items] = Value::List(vm.collect(vm[items])?);
    sort::sort_list(vm, [items, key, reverse]).map(|_| vm[items])
}
