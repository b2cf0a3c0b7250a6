//! The bodies of common instructions that are too long to be inlined in the inner loop.

use super::{Linked, stack::Window};
use crate::{
    exec::{
        fault::Result,
        heap::{Cursor, Entry, Heap, Id, Table},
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
    let entry = |(key, value): (&ConstantId, Value)| Entry {
        hash: linked.hashes[key.index()],
        key: linked.constants[key.index()],
        value,
    };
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
                let spec = match spec {
                    Spec::None => return heap.write_str(out, registers[value.index()]),
                    Spec::Fixed(spec) => linked.constants[spec.index()],
                    Spec::Computed(spec) => registers[spec.index()],
                };
                heap.write_formatted(out, registers[value.index()], heap.expect_str(spec, "")?)
            }
        })
    })
}
