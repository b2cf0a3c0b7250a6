//! The global builtins that neither iterate nor do arithmetic.

use super::{bytes, native::members};
use crate::{
    exec::{
        fault::{Result, fault, raise},
        heap::{Heap, Id, Table},
        ops::Range,
        types::Type,
        value::{Text, Value},
    },
    frontend::ast::Conversion,
};

members!(GLOBALS: functions of [""] {
    "ascii(obj, /) -> str" => pure(|heap, [value]| heap.convert(value, Conversion::Ascii)),
    "bool(x=False, /) -> bool" => pure(|heap, [value]| Ok(heap.truth(value).into())),
    "bytes(source=b'', encoding=..., errors=...) -> bytes" => pure(bytes::construct),
    "callable(obj, /) -> bool" => pure(|heap, [value]| Ok(heap.is_callable(value).into())),
    "chr(i, /) -> str" => pure(chr),
    "classmethod(function, /)" => pure(|heap, [function]| Ok(Value::ClassMethod(heap.record([function])))),
    "format(value, format_spec='', /) -> str" => pure(format),
    "frozenset(iterable=(), /) -> frozenset" => pure(|heap, [items]| new_set(heap, items).map(Value::FrozenSet)),
    "isinstance(obj, class_or_tuple, /) -> bool" => pure(is_instance),
    "issubclass(cls, class_or_tuple, /) -> bool" => pure(is_subclass),
    "len(obj, /) -> int" => pure(|heap, [value]| heap.length(value).map(Value::Int)),
    "list(iterable=(), /) -> list" => pure(list),
    "object()" => pure(|heap, []| Ok(heap.new_instance(Value::Type(Type::Object)))),
    "ord(c, /) -> int" => pure(ord),
    "property(fget, fset=None)" => pure(|heap, [getter, setter]| Ok(Value::Property(heap.record([getter, setter.or(Value::None)])))),
    "range(start_or_stop, stop=..., step=1, /) -> range" => pure(range),
    "repr(obj, /) -> str" => pure(|heap, [value]| heap.convert(value, Conversion::Repr)),
    "set(iterable=(), /) -> set" => pure(|heap, [items]| new_set(heap, items).map(Value::Set)),
    "slice(start_or_stop, stop=..., step=None, /) -> slice" => pure(slice),
    "staticmethod(function, /)" => pure(|heap, [function]| Ok(Value::StaticMethod(heap.record([function])))),
    "str(object='', encoding=..., errors=...) -> str" => pure(string),
    "tuple(iterable=(), /) -> tuple" => pure(tuple),
    "type(obj, /)" => pure(|heap, [value]| Ok(heap.class_of(value))),
});

fn chr(heap: &mut Heap, [code]: [Value; 1]) -> Result<Value> {
    match u32::try_from(heap.expect_int(code)?) {
        Ok(code) if let Some(c) = char::from_u32(code) => heap.string(c.encode_utf8(&mut [0; 4])),
        Ok(0xd800..=0xdfff) => raise!(ValueError, "chr() of a lone surrogate is not possible in a workflow"),
        _ => raise!(ValueError, "chr() arg not in range(0x110000)"),
    }
}

fn ord(heap: &mut Heap, [character]: [Value; 1]) -> Result<Value> {
    let code = match character {
        Value::Str(text) => heap[text].chars().next().map(u32::from),
        Value::Bytes(bytes) => heap[bytes].first().map(|&byte| byte.into()),
        _ => raise!(TypeError, "ord() expected string of length 1, but {} found", heap.type_name(character)),
    };
    let length = heap.length(character)?;
    (code.filter(|_| length == 1).map(|code| Value::Int(code.into())))
        .ok_or_else(|| fault!(TypeError, "ord() expected a character, but string of length {length} found"))
}

fn format(heap: &mut Heap, [value, spec]: [Value; 2]) -> Result<Value> {
    let spec = heap.expect_text(spec.or(Value::Str(Text::EMPTY)), "format() argument 2 ")?;
    heap.build(|heap, out| heap.write_formatted(out, value, &heap[spec]))
}

fn string(heap: &mut Heap, [value, encoding, errors]: [Value; 3]) -> Result<Value> {
    match (value, encoding.or(errors)) {
        (Value::Missing, _) => Ok(Value::Str(Text::EMPTY)),
        (_, Value::Missing) => heap.convert(value, Conversion::Str),
        _ => bytes::decode(heap, [value, encoding, errors]),
    }
}

fn list(heap: &mut Heap, [items]: [Value; 1]) -> Result<Value> {
    let list = heap.empty_list();
    items.given().map_or(Ok(()), |items| heap.extend_with(list, items)).map(|()| Value::List(list))
}

fn tuple(heap: &mut Heap, [items]: [Value; 1]) -> Result<Value> {
    if let Value::Tuple(_) = items {
        return Ok(items);
    }
    let items = items.given().map_or(Ok(Vec::new()), |items| heap.items(items))?;
    heap.tuple(&items)
}

fn new_set(heap: &mut Heap, items: Value) -> Result<Id<Table>> {
    if items.is_missing() { Ok(heap.empty_table()) } else { heap.set_of(items) }
}

fn range(heap: &mut Heap, [first, second, step]: [Value; 3]) -> Result<Value> {
    let (start, stop) = if second.is_missing() { (Value::Int(0), first) } else { (first, second) };
    let range = Range {
        start: heap.range_bound(start)?,
        stop: heap.range_bound(stop)?,
        step: heap.range_bound(step.or(Value::Int(1)))?,
    };
    if range.step == 0 {
        raise!(ValueError, "range() arg 3 must not be zero");
    }
    Ok(heap.new_range(range))
}

fn slice(heap: &mut Heap, [first, second, step]: [Value; 3]) -> Result<Value> {
    let (start, stop) = if second.is_missing() { (Value::None, first) } else { (first, second) };
    Ok(Value::Slice(heap.record([start, stop, step.or(Value::None)])))
}

fn is_instance(heap: &mut Heap, [value, classes]: [Value; 2]) -> Result<Value> {
    if let Value::Type(base) = classes {
        return Ok(heap.kind(value).derives_from(base).into());
    }
    let complaint = "isinstance() arg 2 must be a type, a tuple of types, or a union";
    derives(heap, heap.class_of(value), classes, complaint, 0).map(Value::from)
}

fn is_subclass(heap: &mut Heap, [class, classes]: [Value; 2]) -> Result<Value> {
    if heap.kind(class) != Type::Meta {
        raise!(TypeError, "issubclass() arg 1 must be a class");
    }
    derives(heap, class, classes, "issubclass() arg 2 must be a class, a tuple of classes, or a union", 0)
        .map(Value::from)
}

fn derives(heap: &Heap, class: Value, bases: Value, complaint: &str, depth: usize) -> Result<bool> {
    match bases {
        Value::Type(base) if let Value::Type(kind) = class => Ok(kind.derives_from(base)),
        Value::Type(_) | Value::Class(_) => Ok(heap.ancestry(class).any(|ancestor| ancestor == bases)),
        Value::Tuple(bases) => heap.descend(depth, "in isinstance", |depth| {
            for &base in &heap[bases] {
                if derives(heap, class, base, complaint, depth)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }),
        _ => raise!(TypeError, "{complaint}"),
    }
}
