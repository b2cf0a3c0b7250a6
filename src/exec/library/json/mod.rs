//! The `json` module. It is ours because `serde_json` has neither big integers, `NaN`, nor Python's
//! error positions, and would need a second tree in between.

mod read;
mod write;

pub use write::to_text;

use super::{
    bytes,
    native::members,
    objects::{Place, located_error},
};
use crate::exec::{
    fault::{Result, raise},
    heap::Heap,
    types::Type,
    value::{Text, Value},
};

members!(MODULE: functions of ["json"] {
    "dumps(obj, *, skipkeys=False, ensure_ascii=True, check_circular=True, allow_nan=True, indent=None, separators=None, default=None, sort_keys=False) -> str"
        => calling(write::dumps),
    "loads(s, *, strict=True)" => pure(loads),
});

// The parser sets these on the instance; they are declared for the checker's sake.
members!(DECODE_ERROR: methods of ["JSONDecodeError"] {
    "colno: int" => attribute(|_, _| Ok(Value::None)),
    "doc: str" => attribute(|_, _| Ok(Value::None)),
    "lineno: int" => attribute(|_, _| Ok(Value::None)),
    "msg: str" => attribute(|_, _| Ok(Value::None)),
    "pos: int" => attribute(|_, _| Ok(Value::None)),
});

members!(CONSTRUCTORS: functions of ["constructors"] {
    "JSONDecodeError(msg, doc, pos)" => pure(|heap, [message, document, position]| {
        let (message, document) = (heap.expect_str(message, "msg ")?.to_owned(), heap.expect_text(document, "doc ")?);
        let place = Place::of_character(heap, document, position)?;
        decode_error(heap, &message, document, place)
    }),
});

fn decode_error(heap: &mut Heap, message: &str, document: Text, place: Place) -> Result<Value> {
    let Place { position, line, column } = place;
    let text = format!("{message}: line {line} column {column} (char {position})");
    located_error(heap, Type::JSONDecodeError, [&text, message], ("doc", Value::Str(document)), Some(place))
}

fn loads(heap: &mut Heap, [source, strict]: [Value; 2]) -> Result<Value> {
    let source = if let Value::Bytes(_) = source {
        bytes::decode(heap, [source, Value::Missing, Value::Missing])?
    } else {
        source
    };
    let Value::Str(text) = source else {
        raise!(TypeError, "the JSON object must be str, bytes or bytearray, not {}", heap.type_name(source));
    };
    let strict = heap.truth(strict.or(Value::True));
    read::parse(heap, text, strict)
}
