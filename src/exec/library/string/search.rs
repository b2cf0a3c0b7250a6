//! Finding, counting and replacing parts of a string.

use memchr::memmem;

use super::{super::native::members, limit, this};
use crate::exec::{
    fault::{Result, fault, raise},
    heap::Heap,
    text::{Wanted, for_each_match},
    value::{Text, Value},
};

members!(METHODS: methods of ["str"] {
    "count(sub, start=None, end=None, /) -> int" => pure(count),
    "endswith(suffix, start=None, end=None, /) -> bool" => pure(|heap, [a, b, c, d]| has_affix(heap, [a, b, c, d], End::Right)),
    "find(sub, start=None, end=None, /) -> int" => pure(|heap, [a, b, c, d]| find(heap, [a, b, c, d], End::Left).map(or_minus_one)),
    "index(sub, start=None, end=None, /) -> int" => pure(|heap, [a, b, c, d]| find(heap, [a, b, c, d], End::Left).and_then(or_raise)),
    "removeprefix(prefix, /) -> str" => pure(|heap, [text, prefix]| remove_affix(heap, text, prefix, End::Left)),
    "removesuffix(suffix, /) -> str" => pure(|heap, [text, suffix]| remove_affix(heap, text, suffix, End::Right)),
    "replace(old, new, /, count=-1) -> str" => pure(replace),
    "rfind(sub, start=None, end=None, /) -> int" => pure(|heap, [a, b, c, d]| find(heap, [a, b, c, d], End::Right).map(or_minus_one)),
    "rindex(sub, start=None, end=None, /) -> int" => pure(|heap, [a, b, c, d]| find(heap, [a, b, c, d], End::Right).and_then(or_raise)),
    "startswith(prefix, start=None, end=None, /) -> bool" => pure(|heap, [a, b, c, d]| has_affix(heap, [a, b, c, d], End::Left)),
});

/// The end of a string that a method works from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Left,
    Right,
}

impl End {
    /// The byte offset of the first or last `part`.
    #[inline(always)]
    pub fn find(self, heap: &Heap, text: Text, part: Text) -> Option<usize> {
        match self {
            Self::Left => heap.find_text(text, part),
            Self::Right => memmem::rfind(heap.text_bytes(text), heap.text_bytes(part)),
        }
    }

    #[inline(always)]
    fn has(self, heap: &Heap, text: Text, affix: Text) -> bool {
        let Some(spare) = text.len().checked_sub(affix.len()) else { return false };
        let start = if self == Self::Left { 0 } else { spare };
        heap.same_text(text.slice(start..start + affix.len()), affix)
    }
}

#[inline(always)]
fn window(heap: &Heap, text: Text, start: Value, end: Value) -> Result<Option<Text>> {
    if start.is_missing() {
        return Ok(Some(text));
    }
    Ok(heap.search_window(start, end, heap.char_count(text))?.map(|span| heap.substring(text, span)))
}

#[inline(always)]
fn find(heap: &Heap, [text, part, start, end]: [Value; 4], from: End) -> Result<Option<usize>> {
    let (text, part) = (this(heap, text)?, heap.expect_text(part, "")?);
    let offset = window(heap, text, start, end)?
        .and_then(|window| Some(window.start() - text.start() + from.find(heap, window, part)?));
    Ok(offset.map(|offset| heap.char_position(text, offset)))
}

pub(in super::super) fn or_minus_one(position: Option<usize>) -> Value {
    position.map_or(Value::Int(-1), Value::from)
}

fn or_raise(position: Option<usize>) -> Result<Value> {
    position.map(Value::from).ok_or_else(|| fault!(ValueError, "substring not found"))
}

fn count(heap: &mut Heap, [text, part, start, end]: [Value; 4]) -> Result<Value> {
    let (text, part) = (this(heap, text)?, heap.expect_text(part, "")?);
    let Some(window) = window(heap, text, start, end)? else { return Ok(Value::Int(0)) };
    let mut count = 0;
    match heap.text_bytes(part) {
        [] => count = heap.char_count(window) + 1,
        [byte] => count = heap.window(window).count(Wanted::Byte(*byte)),
        part => {
            for_each_match(heap.window(window), part, usize::MAX, |_| heap.spend(1).map(|()| count += 1))?
        }
    }
    Ok(count.into())
}

#[inline(always)]
fn has_affix(heap: &Heap, [text, affixes, start, end]: [Value; 4], at: End) -> Result<Value> {
    let (window, name) = (
        window(heap, this(heap, text)?, start, end)?,
        if at == End::Left { "startswith" } else { "endswith" },
    );

    match affixes {
        Value::Str(affix) => Ok(Value::from(matches!(window, Some(window) if at.has(heap, window, affix)))),
        Value::Tuple(affixes) => {
            for &affix in &heap[affixes] {
                heap.spend(1)?;
                match affix {
                    Value::Str(affix)
                        if let Some(window) = window
                            && at.has(heap, window, affix) =>
                    {
                        return Ok(Value::True);
                    }
                    Value::Str(_) => {}
                    _ => raise!(
                        TypeError,
                        "tuple for {name} must only contain str, not {}",
                        heap.type_name(affix)
                    ),
                }
            }
            Ok(Value::False)
        }
        _ => raise!(
            TypeError,
            "{name} first arg must be str or a tuple of str, not {}",
            heap.type_name(affixes)
        ),
    }
}

fn remove_affix(heap: &Heap, text: Value, affix: Value, at: End) -> Result<Value> {
    let role = if at == End::Left { "removeprefix() argument " } else { "removesuffix() argument " };
    let (text, affix) = (this(heap, text)?, heap.expect_text(affix, role)?);
    Ok(Value::Str(match at {
        _ if !at.has(heap, text, affix) => text,
        End::Left => text.slice(affix.len()..text.len()),
        End::Right => text.slice(0..text.len() - affix.len()),
    }))
}

fn replace(heap: &mut Heap, [receiver, old, new, count]: [Value; 4]) -> Result<Value> {
    let (text, old) = (this(heap, receiver)?, heap.expect_text(old, "replace() argument 1 ")?);
    let (new, count) = (heap.expect_text(new, "replace() argument 2 ")?, limit(heap, count)?);
    let Some(first) = heap.find_text(text, old) else { return Ok(receiver) };
    if let ([old], 1, usize::MAX) = (heap.text_bytes(old), new.len(), count) {
        // `std` does this one on many bytes at once.
        heap.afford(text.len())?;
        return heap.string(&heap[text].replace(char::from(*old), &heap[new]));
    }
    heap.build(|heap, out| {
        let (whole, text, mut copied) = (text, &heap[text], 0);
        let mut replace_at = |start: usize| {
            heap.write_text(out, whole.slice(copied..start))?;
            copied = start + old.len();
            heap.write_text(out, new)
        };
        if old.is_empty() {
            text.char_indices()
                .map(|(start, _)| start)
                .chain([text.len()])
                .take(count)
                .try_for_each(&mut replace_at)?;
        } else if count > 0 {
            let after = first + old.len();
            replace_at(first)?;
            let rest = heap.window(whole.slice(after..whole.len()));
            for_each_match(rest, heap.text_bytes(old), count - 1, |start| replace_at(after + start))?;
        }
        heap.write(out, &text[copied..])
    })
}
