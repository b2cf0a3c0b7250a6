//! The bodies of common instructions that are too long to be inlined in the inner loop.

use std::cmp::Ordering;

use super::{Held, Linked, Vm, stack::Window};
use crate::{
    exec::{
        fault::{Result, raise},
        heap::{Cursor, Entry, Heap, Id, Table},
        library::{Body, Native},
        value::Value,
    },
    ir::{ConstantId, Piece, Reg, Spec},
};

#[inline(always)]
fn values(registers: &Window, operands: &[Reg]) -> impl ExactSizeIterator<Item = Value> {
    operands.iter().map(|operand| registers[operand.index()])
}

#[inline(never)]
pub(super) fn make_list(heap: &mut Heap, registers: &Window, items: &[Reg]) -> Result<Value> {
    let list = heap.empty_list();
    heap.extend(list, values(registers, items)).map(|()| Value::List(list))
}

#[inline(never)]
pub(super) fn make_tuple(heap: &mut Heap, registers: &Window, items: &[Reg]) -> Value {
    Value::Tuple(heap.record(values(registers, items)))
}

#[inline(never)]
pub(super) fn make_set(heap: &mut Heap) -> Value {
    Value::Set(heap.empty_table())
}

#[inline(never)]
pub(super) fn make_dict(
    heap: &mut Heap,
    registers: &Window,
    linked: &Linked,
    keys: &[ConstantId],
    items: &[Reg],
) -> Value {
    let entry = |(key, value): (&ConstantId, Value)| linked.keys[key.index()].entry(value);
    Value::Dict(heap.table_of(keys.iter().zip(values(registers, items)).map(entry)))
}

#[inline(never)]
pub(super) fn make_function(heap: &mut Heap, registers: &Window, id: u32, slots: &[Reg]) -> Value {
    Value::Function(
        heap.record([Value::Int(id.into()), Value::None].into_iter().chain(values(registers, slots))),
    )
}

#[inline(never)]
pub(super) fn add_to_set(heap: &mut Heap, set: Id<Table>, item: Value) -> Result<()> {
    heap.add_to_set(set, item)
}

/// `Missing` if the key is not there.
#[inline(never)]
pub(super) fn get(heap: &Heap, table: Id<Table>, key: Value) -> Result<Value> {
    Ok(heap.find(table, key)?.map_or(Value::Missing, |position| heap[table].value_at(position)))
}

/// `Missing` at the end, and None where the next item may take script code.
#[inline(never)]
pub(super) fn advance(heap: &mut Heap, source: Value, position: &mut i64) -> Result<Option<Value>> {
    let item = match source {
        Value::Iterator(iterator) if let Some(item) = heap.next_in_list(iterator) => Some(item),
        _ if heap.may_run_script(source) => return Ok(None),
        Value::Iterator(iterator) => heap.advance_iterator(iterator)?,
        _ => {
            let mut cursor = Cursor { source, position: *position };
            let item = heap.advance_inlined(&mut cursor)?;
            *position = cursor.position;
            item
        }
    };
    Ok(Some(item.unwrap_or(Value::Missing)))
}

#[inline(never)]
pub(super) fn accumulate(
    heap: &mut Heap,
    registers: &mut Window,
    total: Reg,
    error: Reg,
    item: Reg,
) -> Result<()> {
    let [so_far, lost, item] = [total, error, item].map(|register| registers[register.index()]);
    (registers[total.index()], registers[error.index()]) = heap.accumulate(so_far, lost, item)?;
    Ok(())
}

#[inline(never)]
pub(super) fn format(
    heap: &mut Heap,
    registers: &Window,
    linked: &Linked,
    pieces: &[Piece],
) -> Result<Value> {
    // As in CPython, this is the same string, so a failed agent's text stays one.
    if let [Piece::Field(value, Spec::None)] = pieces
        && let text @ Value::Str(_) = registers[value.index()]
    {
        return Ok(text);
    }
    heap.build(|heap, out| {
        pieces.iter().try_for_each(|piece| match *piece {
            Piece::Text(text) => heap.write_str(out, linked.constants[text.index()]),
            Piece::Field(value, spec) => {
                let value = registers[value.index()];
                let spec = match spec {
                    Spec::None => return heap.write_str(out, value),
                    Spec::Fixed(spec) => match &linked.specs[spec.index()] {
                        Some(parsed) if value.is_number() || matches!(value, Value::Str(_)) => {
                            return heap.write_with_spec(out, value, parsed);
                        }
                        _ => linked.constants[spec.index()],
                    },
                    Spec::Computed(spec) => registers[spec.index()],
                };
                heap.write_formatted(out, value, heap.expect_str(spec, "")?)
            }
        })
    })
}

/// `*items` in a list or set, and `**items` in a dict.
#[inline(never)]
pub(super) fn extend_display(heap: &mut Heap, collection: Value, items: Value) -> Result<()> {
    match (collection, items) {
        (Value::Dict(table), Value::Dict(other)) => heap.merge(table, other),
        (Value::Dict(_), _) => raise!(TypeError, "'{}' object is not a mapping", heap.type_name(items)),
        (Value::Set(set), _) => heap.for_each_item(items, |heap, item| heap.add_to_set(set, item)),
        (Value::List(list), _) => check_spread(heap, items).and_then(|()| heap.extend_with(list, items)),
        _ => Ok(()),
    }
}

pub(super) fn check_spread(heap: &Heap, items: Value) -> Result<()> {
    if heap.cursor(items).is_err() {
        raise!(TypeError, "Value after * must be an iterable, not {}", heap.type_name(items));
    }
    Ok(())
}

/// Assigns the items of a list or tuple to targets of which one takes the rest. False for any other value.
#[inline(never)]
pub(super) fn unpack_star(
    heap: &mut Heap,
    registers: &mut Window,
    from: Value,
    targets: &[Reg],
    star: usize,
) -> Result<bool> {
    let Some(length) = heap.sequence(from).map(<[Value]>::len) else { return Ok(false) };
    Heap::check_unpacked(length, targets.len(), true)?;
    let end = star + length + 1 - targets.len();
    let rest = heap.build_list(|heap, rest| {
        heap.sequence(from).unwrap_or_default()[star..end].iter().try_for_each(|&item| rest.push(heap, item))
    })?;
    let items = heap.sequence(from).unwrap_or_default();
    for (index, target) in targets.iter().enumerate() {
        registers[target.index()] = match index.cmp(&star) {
            Ordering::Less => items[index],
            Ordering::Equal => rest,
            Ordering::Greater => items[end + index - star - 1],
        };
    }
    Ok(true)
}

/// `from[key]`, or `Missing` where a `defaultdict`'s factory must run.
#[inline(never)]
pub(super) fn get_item(heap: &mut Heap, from: Value, key: Value) -> Result<Value> {
    match (from, key) {
        (Value::Dict(table), _) if let Some(position) = heap.find(table, key)? => {
            Ok(heap[table].value_at(position))
        }
        (Value::Str(text), Value::Int(index)) if let Some(character) = heap.char_by_index(text, index) => {
            Ok(Value::Str(character))
        }
        _ => Ok(heap.get_item(from, key)?.unwrap_or(Value::Missing)),
    }
}

#[inline(never)]
pub(super) fn add_entry(heap: &mut Heap, table: Id<Table>, entry: Entry) -> Result<()> {
    heap.insert_new(table, entry)
}

pub(super) enum NativeCall {
    Returned(Value),
    /// It may run script code, so it is left for the `Vm` to call.
    Held(fn(&mut Vm, Held) -> Result<Value>, Held),
    NotCallable,
}

/// Any call of a builtin, with keywords or many arguments too.
#[inline(never)]
pub(super) fn begin_native(
    heap: &mut Heap,
    (registers, linked, held): (&Window, &Linked, &mut Vec<Value>),
    native: &Native,
    (arguments, names): (&[Reg], &[ConstantId]),
) -> Result<NativeCall> {
    match native.body {
        Body::Calling(body) if names.is_empty() && native.takes_directly(arguments.len()) => {
            return Ok(NativeCall::Held(body, Held::push_slots(held, native, values(registers, arguments))));
        }
        Body::Pure(_) | Body::Calling(_) => {}
        _ => return Ok(NativeCall::NotCallable),
    }
    let (positional, named) = arguments.split_at(arguments.len() - names.len());
    let (names, mut slots) = (names.iter().map(|name| linked.constants[name.index()]), [Value::Missing; _]);
    let slots =
        native.bind(&mut slots, heap, values(registers, positional), names.zip(values(registers, named)))?;
    Ok(match native.body {
        Body::Pure(body) => NativeCall::Returned(body.call(heap, slots)?),
        Body::Calling(body) => NativeCall::Held(body, Held::push_slots(held, native, slots.iter().copied())),
        _ => NativeCall::NotCallable,
    })
}
