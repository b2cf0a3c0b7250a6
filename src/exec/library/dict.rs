//! `dict`, `defaultdict` and `Counter`.

use super::{list::wrong_receiver, native::members};
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::{Entry, Flavor, Heap, Id, Table},
        ops::compensated_total,
        value::Value,
        vm::{Held, Vm},
    },
    frontend::ast::BinaryOp,
};

members!(GLOBALS: functions of [""] {
    "dict(source=(), /, **items) -> dict" => calling(|vm, [source, items]| new(vm, Flavor::Plain, source, items)),
    "defaultdict(default_factory=None, source=(), /, **items) -> defaultdict" => calling(default_dict),
    "Counter(source=None, /, **counts) -> Counter" => calling(|vm, [source, counts]| new(vm, Flavor::Counter, source, counts)),
});

members!(DICT: methods of ["dict"] {
    "clear() -> None" => pure(clear),
    "copy()" => pure(copy),
    "get(key, default=None, /)" => pure(get),
    "items() -> dict_items" => pure(|heap, [dict]| this(heap, dict).map(Value::Items)),
    "keys() -> dict_keys" => pure(|heap, [dict]| this(heap, dict).map(Value::Keys)),
    "pop(key, default=..., /)" => pure(pop),
    "popitem() -> tuple" => pure(pop_item),
    "setdefault(key, default=None, /)" => pure(set_default),
    "update(source=(), /, **items) -> None" => calling(update),
    "values() -> dict_values" => pure(|heap, [dict]| this(heap, dict).map(Value::Values)),
});

members!(DICT_FUNCTIONS: functions of ["dict"] {
    "fromkeys(iterable, value=None, /) -> dict" => pure(|heap, [keys, value]| from_keys(heap, keys, value, Flavor::Plain)),
});

members!(DEFAULT_DICT_FUNCTIONS: functions of ["defaultdict"] {
    "fromkeys(iterable, value=None, /) -> defaultdict" => pure(|heap, [keys, value]| from_keys(heap, keys, value, Flavor::Default(Value::None))),
});

members!(COUNTER_FUNCTIONS: functions of ["Counter"] {
    "fromkeys(iterable, value=None, /)" => pure(|_, [_, _]| {
        raise!(NotImplementedError, "Counter.fromkeys() is undefined.  Use Counter(iterable) instead.")
    }),
});

members!(DEFAULT_DICT: methods of ["defaultdict"] {
    "default_factory: object" => attribute(default_factory),
});

members!(COUNTER: methods of ["Counter"] {
    "elements()" => pure(elements),
    "most_common(n=None) -> list[tuple]" => pure(most_common),
    "subtract(source=None, /, **counts) -> None" => calling(subtract),
    "total()" => pure(total),
});

#[inline(always)]
fn this(heap: &Heap, receiver: Value) -> Result<Id<Table>> {
    if let Value::Dict(table) = receiver { Ok(table) } else { Err(wrong_receiver(heap, receiver, "dict")) }
}

fn new(vm: &mut Vm, flavor: Flavor, source: Held, items: Held) -> Result<Value> {
    let table = vm.heap.empty_table();
    vm.heap[table].flavor = flavor;
    let dict = vm.hold(Value::Dict(table));
    update(vm, [dict, source, items]).map(|_| Value::Dict(table))
}

fn default_dict(vm: &mut Vm, [factory, source, items]: [Held; 3]) -> Result<Value> {
    if vm[factory].not_none().is_some_and(|factory| !vm.heap.is_callable(factory)) {
        raise!(TypeError, "first argument must be callable or None");
    }
    new(vm, Flavor::Default(vm[factory].or(Value::None)), source, items)
}

fn default_factory(heap: &mut Heap, dict: Value) -> Result<Value> {
    Ok(if let Flavor::Default(factory) = heap[this(heap, dict)?].flavor { factory } else { Value::None })
}

fn update(vm: &mut Vm, [dict, source, items]: [Held; 3]) -> Result<Value> {
    let table = this(&vm.heap, vm[dict])?;
    for source in [source, items] {
        match (vm[source], vm.heap[table].flavor) {
            (Value::Missing, _) => {}
            (Value::Dict(other), Flavor::Counter) if vm.heap[table].is_empty() => {
                vm.heap.merge(table, other)?
            }
            (source, Flavor::Counter) => count(vm, table, source, BinaryOp::Add)?,
            (source, _) => vm.update_dict(table, source)?,
        }
    }
    Ok(Value::None)
}

fn subtract(vm: &mut Vm, [counter, source, counts]: [Held; 3]) -> Result<Value> {
    let table = this(&vm.heap, vm[counter])?;
    [source, counts].into_iter().try_for_each(|source| count(vm, table, vm[source], BinaryOp::Subtract))?;
    Ok(Value::None)
}

/// Adds or subtracts a dict of counts, or one for each item.
fn count(vm: &mut Vm, counter: Id<Table>, source: Value, op: BinaryOp) -> Result<()> {
    let tally = |heap: &mut Heap, key: Value, amount: Value| {
        let (hash, position) = heap.search(counter, key)?;
        let value =
            match (position.map_or(Value::Int(0), |position| heap[counter].value_at(position)), op, amount) {
                (Value::Int(count), BinaryOp::Add, Value::Int(1)) if count < i64::MAX => {
                    Value::Int(count + 1)
                }
                (count, ..) => heap.binary(op, count, amount, false)?,
            };
        match position {
            Some(position) => heap[counter].set_value_at(position, value),
            None => heap.insert_new(counter, Entry { hash, key, value })?,
        }
        Ok(())
    };
    match source {
        Value::Missing | Value::None => Ok(()),
        Value::Dict(counts) => vm
            .heap
            .entries(counts)?
            .into_iter()
            .try_for_each(|entry| tally(&mut vm.heap, entry.key, entry.value)),
        _ => vm.for_each(source, |vm, item| tally(&mut vm.heap, item, Value::Int(1))),
    }
}

fn clear(heap: &mut Heap, [dict]: [Value; 1]) -> Result<Value> {
    let table = this(heap, dict)?;
    heap[table].clear();
    Ok(Value::None)
}

fn copy(heap: &mut Heap, [dict]: [Value; 1]) -> Result<Value> {
    let table = this(heap, dict)?;
    heap.copy_table(table, heap[table].flavor).map(Value::Dict)
}

fn get(heap: &mut Heap, [dict, key, default]: [Value; 3]) -> Result<Value> {
    Ok(heap.lookup(this(heap, dict)?, key)?.unwrap_or(default.or(Value::None)))
}

fn pop(heap: &mut Heap, [dict, key, default]: [Value; 3]) -> Result<Value> {
    let table = this(heap, dict)?;
    let removed = if heap[table].is_empty() { None } else { heap.remove(table, key)? };
    removed.or(default.given()).ok_or_else(|| Fault::missing_key(key))
}

fn pop_item(heap: &mut Heap, [dict]: [Value; 1]) -> Result<Value> {
    let table = this(heap, dict)?;
    let last =
        heap[table].last_position().ok_or_else(|| fault!(KeyError, "popitem(): dictionary is empty"))?;
    let entry = heap[table].remove_at(last);
    Ok(heap.pair(entry.key, entry.value))
}

fn set_default(heap: &mut Heap, [dict, key, default]: [Value; 3]) -> Result<Value> {
    let (table, value) = (this(heap, dict)?, default.or(Value::None));
    match heap.search(table, key)? {
        (_, Some(position)) => Ok(heap[table].value_at(position)),
        (hash, None) => heap.insert_new(table, Entry { hash, key, value }).map(|()| value),
    }
}

fn from_keys(heap: &mut Heap, keys: Value, value: Value, flavor: Flavor) -> Result<Value> {
    let table = heap.empty_table();
    heap[table].flavor = flavor;
    heap.for_each_item(keys, |heap, key| heap.insert(table, key, value.or(Value::None)))?;
    Ok(Value::Dict(table))
}

fn elements(heap: &mut Heap, [counter]: [Value; 1]) -> Result<Value> {
    let list = heap.empty_list();
    for entry in heap.entries(this(heap, counter)?)? {
        heap.extend(list, std::iter::repeat_n(entry.key, heap.expect_int(entry.value)?.max(0) as usize))?;
    }
    heap.iterator(Value::List(list))
}

fn most_common(heap: &mut Heap, [counter, limit]: [Value; 2]) -> Result<Value> {
    let limit = limit
        .not_none()
        .map_or(Ok(i64::MAX), |limit| heap.clamped_int(limit).map_or_else(|| heap.expect_int(limit), Ok))?
        .max(0) as usize;
    let entries = heap.most_common(this(heap, counter)?)?;
    let pairs = heap.empty_list();
    for entry in entries.into_iter().take(limit) {
        let pair = heap.pair(entry.key, entry.value);
        heap.push(pairs, pair)?;
    }
    Ok(Value::List(pairs))
}

fn total(heap: &mut Heap, [counter]: [Value; 1]) -> Result<Value> {
    let entries = heap.entries(this(heap, counter)?)?;
    let add = |(total, error), entry: Entry| heap.accumulate(total, error, entry.value);
    entries
        .into_iter()
        .try_fold((Value::Int(0), Value::Missing), add)
        .map(|(total, error)| compensated_total(total, error))
}
