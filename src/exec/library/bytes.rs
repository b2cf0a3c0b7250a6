//! `bytes`, and the way between it and `str`.

use memchr::memmem;

use super::{list::wrong_receiver, native::members, string::search::or_minus_one};
use crate::exec::{
    fault::{Result, fault, raise},
    heap::Heap,
    ops::write_escape,
    value::Value,
};

members!(METHODS: methods of ["bytes"] {
    "count(sub, start=None, end=None, /) -> int" => pure(count),
    "decode(encoding='utf-8', errors='strict') -> str" => pure(decode),
    "endswith(suffix, start=None, end=None, /) -> bool" => pure(|heap, [a, b, c, d]| has_affix(heap, [a, b, c, d], <[u8]>::ends_with)),
    "find(sub, start=None, end=None, /) -> int" => pure(|heap, [a, b, c, d]| find(heap, [a, b, c, d], memmem::find).map(or_minus_one)),
    "hex() -> str" => pure(to_hex),
    "index(sub, start=None, end=None, /) -> int" => pure(|heap, [a, b, c, d]| find(heap, [a, b, c, d], memmem::find).and_then(or_raise)),
    "join(iterable, /) -> bytes" => pure(join),
    "rfind(sub, start=None, end=None, /) -> int" => pure(|heap, [a, b, c, d]| find(heap, [a, b, c, d], memmem::rfind).map(or_minus_one)),
    "rindex(sub, start=None, end=None, /) -> int" => pure(|heap, [a, b, c, d]| find(heap, [a, b, c, d], memmem::rfind).and_then(or_raise)),
    "startswith(prefix, start=None, end=None, /) -> bool" => pure(|heap, [a, b, c, d]| has_affix(heap, [a, b, c, d], <[u8]>::starts_with)),
});

members!(FUNCTIONS: functions of ["bytes"] {
    "fromhex(string, /) -> bytes" => pure(from_hex),
});

members!(STR: methods of ["str"] {
    "encode(encoding='utf-8', errors='strict') -> bytes" => pure(encode),
});

pub(super) fn this(heap: &Heap, receiver: Value) -> Result<&[u8]> {
    argument(heap, receiver).map_err(|_| wrong_receiver(heap, receiver, "bytes"))
}

pub(super) fn argument(heap: &Heap, value: Value) -> Result<&[u8]> {
    let Value::Bytes(bytes) = value else {
        raise!(TypeError, "a bytes-like object is required, not '{}'", heap.type_name(value))
    };
    heap.budget.burn(heap[bytes].len() >> 6);
    Ok(&heap[bytes])
}

/// The bytes that an iterable of small integers stands for.
pub(super) fn contents(heap: &mut Heap, source: Value) -> Result<Vec<u8>> {
    if matches!(source, Value::Str(_)) || heap.cursor(source).is_err() {
        raise!(TypeError, "cannot convert '{}' object to bytes", heap.type_name(source));
    }
    let byte = |heap: &Heap, item| {
        u8::try_from(heap.expect_int(item)?).map_err(|_| fault!(ValueError, "bytes must be in range(0, 256)"))
    };
    heap.items(source)?.into_iter().map(|item| byte(heap, item)).collect()
}

pub(super) fn construct(heap: &mut Heap, [source, encoding, errors]: [Value; 3]) -> Result<Value> {
    let bytes = match (source, encoding) {
        (Value::Str(_), Value::Missing) => raise!(TypeError, "string argument without an encoding"),
        (Value::Str(_), _) => return encode(heap, [source, encoding, errors]),
        (_, Value::Missing) if !errors.is_missing() => raise!(TypeError, "errors without a string argument"),
        (Value::Missing, Value::Missing) => Vec::new(),
        (_, Value::Missing) if source.is_int() => {
            let length = usize::try_from(heap.expect_int(source)?)
                .map_err(|_| fault!(ValueError, "negative count"))?;
            heap.afford(length).map(|()| vec![0; length])?
        }
        (_, Value::Missing) => contents(heap, source)?,
        _ => raise!(TypeError, "encoding without a string argument"),
    };
    heap.bytes(bytes)
}

fn is_ascii_codec(heap: &Heap, encoding: Value) -> Result<bool> {
    let name = encoding.given().map_or(Ok("utf-8"), |name| heap.expect_str(name, "argument 'encoding' "))?;
    match name.to_ascii_lowercase().replace(['_', ' '], "-").as_str() {
        "utf-8" | "utf8" => Ok(false),
        "ascii" | "us-ascii" => Ok(true),
        _ => raise!(LookupError, "unknown encoding: {name} (a workflow has UTF-8 and ASCII)"),
    }
}

fn error_handler(heap: &Heap, errors: Value) -> Result<&str> {
    errors.given().map_or(Ok("strict"), |name| heap.expect_str(name, "argument 'errors' "))
}

fn encode(heap: &mut Heap, [text, encoding, errors]: [Value; 3]) -> Result<Value> {
    let (text, errors) = (super::string::this_str(heap, text)?, error_handler(heap, errors)?);
    if !is_ascii_codec(heap, encoding)? {
        heap.afford(text.len())?;
        return heap.bytes(text.as_bytes().to_vec());
    }
    let mut out = String::new();
    for (position, c) in text.chars().enumerate() {
        match errors {
            _ if c.is_ascii() => out.push(c),
            "ignore" => {}
            "replace" => out.push('?'),
            "backslashreplace" => write_escape(&mut out, c),
            "xmlcharrefreplace" => out.push_str(&format!("&#{};", u32::from(c))),
            "strict" => {
                let run = text.chars().skip(position).take_while(|c| !c.is_ascii()).count();
                let mut place = format!("characters in position {position}-{}", position + run - 1);
                if run == 1 {
                    place = "character '".to_owned();
                    write_escape(&mut place, c);
                    place += &format!("' in position {position}");
                }
                raise!(UnicodeEncodeError, "'ascii' codec can't encode {place}: ordinal not in range(128)")
            }
            _ => raise!(LookupError, "unknown error handler name '{errors}'"),
        }
        heap.write(&mut out, "")?;
    }
    heap.bytes(out.into_bytes())
}

pub(super) fn decode(heap: &mut Heap, [bytes, encoding, errors]: [Value; 3]) -> Result<Value> {
    heap.build(|heap, out| {
        let (all, is_ascii, errors) =
            (this(heap, bytes)?, is_ascii_codec(heap, encoding)?, error_handler(heap, errors)?);
        let mut rest = all;
        loop {
            let candidates =
                if is_ascii { &rest[..rest.iter().take_while(|byte| byte.is_ascii()).count()] } else { rest };
            let (valid, invalid) = candidates
                .utf8_chunks()
                .next()
                .map_or(("", 0), |chunk| (chunk.valid(), chunk.invalid().len()));
            heap.write(out, valid)?;
            let position = all.len() - rest.len() + valid.len();
            let Some(invalid) = all.get(position..position + invalid.max(1)) else { return Ok(()) };
            rest = &all[position + invalid.len()..];
            match errors {
                "ignore" => {}
                "replace" => out.push(char::REPLACEMENT_CHARACTER),
                "backslashreplace" => invalid.iter().for_each(|&byte| write_escape(out, byte.into())),
                "strict" => {
                    let (codec, reason) = match invalid[0] {
                        _ if is_ascii => ("ascii", "ordinal not in range(128)"),
                        0xc2..=0xf4 if rest.is_empty() => ("utf-8", "unexpected end of data"),
                        0xc2..=0xf4 => ("utf-8", "invalid continuation byte"),
                        _ => ("utf-8", "invalid start byte"),
                    };
                    let place = match invalid {
                        [byte] => format!("byte {byte:#04x} in position {position}"),
                        _ => format!("bytes in position {position}-{}", position + invalid.len() - 1),
                    };
                    raise!(UnicodeDecodeError, "'{codec}' codec can't decode {place}: {reason}")
                }
                _ => raise!(LookupError, "unknown error handler name '{errors}'"),
            }
        }
    })
}

/// `bytes[start:end]` and where it starts, or None if it begins past its end.
fn window(heap: &Heap, bytes: Value, start: Value, end: Value) -> Result<Option<(usize, &[u8])>> {
    let all = this(heap, bytes)?;
    Ok(heap.search_window(start, end, all.len())?.map(|span| (span.start, &all[span])))
}

fn find(
    heap: &Heap,
    [bytes, part, start, end]: [Value; 4],
    search: fn(&[u8], &[u8]) -> Option<usize>,
) -> Result<Option<usize>> {
    let (window, part) = (window(heap, bytes, start, end)?, heap.bytes_or_byte(part)?);
    Ok(window.and_then(|(start, window)| Some(start + search(window, &part)?)))
}

fn or_raise(position: Option<usize>) -> Result<Value> {
    position.map(Value::from).ok_or_else(|| fault!(ValueError, "subsection not found"))
}

fn count(heap: &mut Heap, [bytes, part, start, end]: [Value; 4]) -> Result<Value> {
    let (window, part) = (window(heap, bytes, start, end)?, heap.bytes_or_byte(part)?);
    Ok(window.map_or(0, |(_, window)| memmem::find_iter(window, &part).count()).into())
}

fn has_affix(
    heap: &Heap,
    [bytes, affixes, start, end]: [Value; 4],
    has: fn(&[u8], &[u8]) -> bool,
) -> Result<Value> {
    let (window, only) = (window(heap, bytes, start, end)?, [affixes]);
    for &affix in if let Value::Tuple(affixes) = affixes { &heap[affixes] } else { &only[..] } {
        let affix = heap.spend(1).and_then(|()| argument(heap, affix))?;
        if window.is_some_and(|(_, window)| has(window, affix)) {
            return Ok(Value::True);
        }
    }
    Ok(Value::False)
}

fn join(heap: &mut Heap, [separator, items]: [Value; 2]) -> Result<Value> {
    let (items, separator) = (heap.items(items)?, this(heap, separator)?);
    let part = |(index, &item): (usize, &Value)| {
        let found = heap.type_name(item);
        argument(heap, item).map_err(|_| {
            fault!(TypeError, "sequence item {index}: expected a bytes-like object, {found} found")
        })
    };
    let parts = items.iter().enumerate().map(part).collect::<Result<Vec<_>>>()?;
    heap.afford(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    heap.bytes(parts.join(separator))
}

fn to_hex(heap: &mut Heap, [bytes]: [Value; 1]) -> Result<Value> {
    heap.afford(2 * this(heap, bytes)?.len())?;
    heap.string(&hex::encode(this(heap, bytes)?))
}

fn from_hex(heap: &mut Heap, [text]: [Value; 1]) -> Result<Value> {
    let groups = heap.expect_str(text, "fromhex() argument ")?.split_ascii_whitespace().map(hex::decode);
    let groups = groups
        .collect::<Result<Vec<_>, _>>()
        .map_err(|_| fault!(ValueError, "non-hexadecimal number found in fromhex() arg"))?;
    heap.bytes(groups.concat())
}
