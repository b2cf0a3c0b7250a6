//! The methods that `bytes` shares with `str`. They are run on a string in which a character for
//! private use stands for each byte that has no meaning to them.

use super::{
    Body,
    bytes::{argument, this},
    find,
    native::members,
};
use crate::exec::{
    fault::{Result, raise},
    heap::Heap,
    value::Value,
};

members!(METHODS: methods of ["bytes"] {
    "capitalize() -> bytes" => pure(|heap, all: [Value; 1]| as_text(heap, "capitalize", all)),
    "center(width, fillbyte=b' ', /) -> bytes" => pure(|heap, all: [Value; 3]| as_text(heap, "center", all)),
    "expandtabs(tabsize=8) -> bytes" => pure(|heap, all: [Value; 2]| as_text(heap, "expandtabs", all)),
    "isalnum() -> bool" => pure(|heap, all: [Value; 1]| as_text(heap, "isalnum", all)),
    "isalpha() -> bool" => pure(|heap, all: [Value; 1]| as_text(heap, "isalpha", all)),
    "isascii() -> bool" => pure(|heap, [bytes]| Ok(this(heap, bytes)?.is_ascii().into())),
    "isdigit() -> bool" => pure(|heap, all: [Value; 1]| as_text(heap, "isdigit", all)),
    "islower() -> bool" => pure(|heap, all: [Value; 1]| as_text(heap, "islower", all)),
    "isspace() -> bool" => pure(|heap, all: [Value; 1]| as_text(heap, "isspace", all)),
    "istitle() -> bool" => pure(|heap, all: [Value; 1]| as_text(heap, "istitle", all)),
    "isupper() -> bool" => pure(|heap, all: [Value; 1]| as_text(heap, "isupper", all)),
    "ljust(width, fillbyte=b' ', /) -> bytes" => pure(|heap, all: [Value; 3]| as_text(heap, "ljust", all)),
    "lower() -> bytes" => pure(|heap, all: [Value; 1]| as_text(heap, "lower", all)),
    "lstrip(chars=None, /) -> bytes" => pure(|heap, all: [Value; 2]| as_text(heap, "lstrip", all)),
    "partition(sep, /) -> tuple[bytes]" => pure(|heap, all: [Value; 2]| as_text(heap, "partition", all)),
    "removeprefix(prefix, /) -> bytes" => pure(|heap, all: [Value; 2]| as_text(heap, "removeprefix", all)),
    "removesuffix(suffix, /) -> bytes" => pure(|heap, all: [Value; 2]| as_text(heap, "removesuffix", all)),
    "replace(old, new, count=-1, /) -> bytes" => pure(|heap, all: [Value; 4]| as_text(heap, "replace", all)),
    "rjust(width, fillbyte=b' ', /) -> bytes" => pure(|heap, all: [Value; 3]| as_text(heap, "rjust", all)),
    "rpartition(sep, /) -> tuple[bytes]" => pure(|heap, all: [Value; 2]| as_text(heap, "rpartition", all)),
    "rsplit(sep=None, maxsplit=-1) -> list[bytes]" => pure(|heap, all: [Value; 3]| as_text(heap, "rsplit", all)),
    "rstrip(chars=None, /) -> bytes" => pure(|heap, all: [Value; 2]| as_text(heap, "rstrip", all)),
    "split(sep=None, maxsplit=-1) -> list[bytes]" => pure(|heap, all: [Value; 3]| as_text(heap, "split", all)),
    "splitlines(keepends=False) -> list[bytes]" => pure(|heap, all: [Value; 2]| as_text(heap, "splitlines", all)),
    "strip(chars=None, /) -> bytes" => pure(|heap, all: [Value; 2]| as_text(heap, "strip", all)),
    "swapcase() -> bytes" => pure(|heap, all: [Value; 1]| as_text(heap, "swapcase", all)),
    "title() -> bytes" => pure(|heap, all: [Value; 1]| as_text(heap, "title", all)),
    "upper() -> bytes" => pure(|heap, all: [Value; 1]| as_text(heap, "upper", all)),
    "zfill(width, /) -> bytes" => pure(|heap, all: [Value; 2]| as_text(heap, "zfill", all)),
});

/// Its low byte is zero, so that a stand-in's low byte is the byte that it stands for.
const PRIVATE_USE: u32 = 0xe000;

fn as_text<const N: usize>(heap: &mut Heap, name: &str, mut arguments: [Value; N]) -> Result<Value> {
    this(heap, arguments[0])?;
    let is_opaque =
        |byte| matches!(byte, 0x1c..=0x1f | 0x80..) || (name == "splitlines" && matches!(byte, 0x0b | 0x0c));
    let stand_in =
        |&byte: &u8| char::from_u32(u32::from(byte) + if is_opaque(byte) { PRIVATE_USE } else { 0 });
    // The argument of `splitlines` is any truth value.
    for slot in arguments.iter_mut().take(if name == "splitlines" { 1 } else { N }) {
        // A string here is an error, which `argument` words.
        if let value @ (Value::Bytes(_) | Value::Str(_)) = *slot {
            *slot = heap.build(|heap, out| {
                let bytes = argument(heap, value)?;
                heap.afford(3 * bytes.len()).map(|()| out.extend(bytes.iter().filter_map(stand_in)))
            })?;
        }
    }
    let Some(Body::Pure(method)) = find("str", name).map(|id| id.get().body) else {
        raise!(AttributeError, "'bytes' object has no attribute '{name}'");
    };
    let result = method.call(heap, &arguments)?;
    let Some(parts) = heap.sequence(result) else { return as_bytes(heap, result) };
    let parts = Vec::from(parts).into_iter().map(|part| as_bytes(heap, part)).collect::<Result<Vec<_>>>()?;
    if let Value::List(_) = result { heap.list(parts) } else { heap.tuple(&parts) }
}

fn as_bytes(heap: &mut Heap, value: Value) -> Result<Value> {
    let Value::Str(text) = value else { return Ok(value) };
    heap.spend(1)?;
    heap.bytes(heap[text].chars().map(|c| c as u8).collect())
}
