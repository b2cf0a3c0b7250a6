//! Taking a string apart and putting one together. The parts share the bytes of the whole.

use super::{super::native::members, limit, search::End, this};
use crate::exec::{
    fault::{Result, fault, raise},
    heap::Heap,
    text::{Wanted, for_each_match, unicode},
    value::{Text, Value},
};

members!(METHODS: methods of ["str"] {
    "join(iterable, /) -> str" => pure(join),
    "lstrip(chars=None, /) -> str" => pure(|heap, [text, chars]| strip(heap, text, chars, "lstrip", true, false)),
    "partition(sep, /) -> tuple[str]" => pure(|heap, [text, separator]| partition(heap, text, separator, End::Left)),
    "rpartition(sep, /) -> tuple[str]" => pure(|heap, [text, separator]| partition(heap, text, separator, End::Right)),
    "rsplit(sep=None, maxsplit=-1) -> list[str]" => pure(split_from_right),
    "rstrip(chars=None, /) -> str" => pure(|heap, [text, chars]| strip(heap, text, chars, "rstrip", false, true)),
    "split(sep=None, maxsplit=-1) -> list[str]" => pure(split),
    "splitlines(keepends=False) -> list[str]" => pure(split_lines),
    "strip(chars=None, /) -> str" => pure(|heap, [text, chars]| strip(heap, text, chars, "strip", true, true)),
});

/// What is left of the text when characters that pass `test` are taken from the chosen ends.
#[inline(always)]
fn trim(heap: &Heap, text: Text, left: bool, right: bool, test: impl Fn(char) -> bool) -> Text {
    let bytes = heap.text_bytes(text);
    if text.is_ascii() {
        let is_kept = |byte: &u8| !test(char::from(byte & 0x7f));
        let end =
            if right { bytes.iter().rposition(is_kept).map_or(0, |last| last + 1) } else { bytes.len() };
        return text.slice(if left { bytes[..end].iter().position(is_kept).unwrap_or(end) } else { 0 }..end);
    }
    let is_kept = |byte: Option<&u8>| byte.is_some_and(|&byte| byte.is_ascii() && !test(char::from(byte)));
    if is_kept(bytes.first()) && is_kept(bytes.last()) {
        return text;
    }
    let kept = if right { heap[text].trim_end_matches(&test) } else { &heap[text] };
    text.slice(if left { kept.len() - kept.trim_start_matches(&test).len() } else { 0 }..kept.len())
}

#[inline(always)]
fn strip(heap: &Heap, text: Value, chars: Value, name: &str, left: bool, right: bool) -> Result<Value> {
    let text = this(heap, text)?;
    Ok(Value::Str(match chars {
        Value::Missing | Value::None => trim(heap, text, left, right, unicode::is_space),
        Value::Str(chars) if chars.is_ascii() => {
            heap.budget.burn(chars.len() >> 3);
            let members =
                heap.text_bytes(chars).iter().fold(0u128, |members, byte| members | 1 << (byte & 0x7f));
            trim(heap, text, left, right, |c| c.is_ascii() && members >> u32::from(c) & 1 == 1)
        }
        Value::Str(chars) => {
            heap.afford(4 * chars.len())?;
            let mut members: Vec<char> = heap[chars].chars().collect();
            members.sort_unstable();
            trim(heap, text, left, right, |c| members.binary_search(&c).is_ok())
        }
        _ => raise!(TypeError, "{name} arg must be None or str"),
    }))
}

#[inline(always)]
fn separator(heap: &Heap, separator: Value, expected: &str) -> Result<Text> {
    match separator {
        Value::Str(text) if text.is_empty() => raise!(ValueError, "empty separator"),
        Value::Str(text) => Ok(text),
        _ => Err(heap.wrong_type(separator, "", expected)),
    }
}

#[inline(always)]
fn partition(heap: &mut Heap, text: Value, between: Value, from: End) -> Result<Value> {
    let (text, between) = (this(heap, text)?, separator(heap, between, "str")?);
    let parts = match (from.find(heap, text, between), from) {
        (Some(start), _) => {
            [heap.part(text, 0..start), between, heap.part(text, start + between.len()..text.len())]
        }
        (None, End::Left) => [text, Text::EMPTY, Text::EMPTY],
        (None, End::Right) => [Text::EMPTY, Text::EMPTY, text],
    };
    Ok(Value::Tuple(heap.record(parts.map(Value::Str))))
}

fn split(heap: &mut Heap, [text, between, count]: [Value; 3]) -> Result<Value> {
    let (text, count) = (this(heap, text)?, limit(heap, count)?);
    let Some(between) = between.not_none() else { return split_words(heap, text, count) };
    let between = separator(heap, between, "str or None")?;
    heap.build_list(|heap, parts| {
        let mut from = 0;
        for_each_match(
            heap.window(text),
            heap.text_bytes(between),
            count,
            #[inline(always)]
            |start| {
                let from = std::mem::replace(&mut from, start + between.len());
                parts.push(heap, Value::Str(heap.part(text, from..start)))
            },
        )?;
        parts.push(heap, Value::Str(heap.part(text, from..text.len())))
    })
}

fn split_words(heap: &mut Heap, text: Text, mut count: usize) -> Result<Value> {
    heap.build_list(|heap, words| {
        let (bytes, mut start, mut is_ascii) = (heap.text_bytes(text), 0, true);
        for at in heap.window(text).offsets(Wanted::MaybeSpace) {
            let width = unicode::space_at(bytes, at);
            if width == 0 {
                is_ascii &= at < start || bytes[at].is_ascii();
                continue;
            }
            if at > start {
                if count == 0 {
                    break;
                }
                words.push(heap, Value::Str(Text::new(text.start() + start, at - start, is_ascii)))?;
                count -= 1;
            }
            (start, is_ascii) = (at + width, true);
        }
        if start < text.len() {
            words.push(heap, Value::Str(heap.part(text, start..text.len())))?;
        }
        Ok(())
    })
}

fn split_from_right(heap: &mut Heap, [text, between, count]: [Value; 3]) -> Result<Value> {
    let (mut rest, mut count) = (this(heap, text)?, limit(heap, count)?);
    let between = between.not_none().map(|between| separator(heap, between, "str or None")).transpose()?;
    let parts = heap.build_list(|heap, parts| {
        loop {
            let gap = match between {
                Some(between) => End::Right
                    .find(heap, rest, between)
                    .filter(|_| count > 0)
                    .map(|start| start..start + between.len()),
                None => {
                    rest = trim(heap, rest, false, true, unicode::is_space);
                    if rest.is_empty() {
                        return Ok(());
                    }
                    let start = trim(heap, rest, false, true, |c| !unicode::is_space(c)).len();
                    (count > 0).then_some(start..start)
                }
            };
            let Some(gap) = gap else { return parts.push(heap, Value::Str(rest)) };
            parts.push(heap, Value::Str(rest.slice(gap.end..rest.len())))?;
            (rest, count) = (rest.slice(0..gap.start), count - 1);
        }
    })?;
    if let Value::List(list) = parts {
        heap[list].reverse();
    }
    Ok(parts)
}

fn split_lines(heap: &mut Heap, [text, keep_ends]: [Value; 2]) -> Result<Value> {
    let (text, keep_ends) = (this(heap, text)?, heap.truth(keep_ends));
    heap.build_list(|heap, lines| {
        let (bytes, mut start, mut is_ascii) = (heap.text_bytes(text), 0, true);
        for at in heap.window(text).offsets(Wanted::MaybeLineBreak) {
            match unicode::line_break_at(bytes, at) {
                _ if at < start => {}
                0 => is_ascii &= bytes[at].is_ascii(),
                width => {
                    let end = if keep_ends { at + width } else { at };
                    is_ascii &= !keep_ends || bytes[at].is_ascii();
                    lines.push(heap, Value::Str(Text::new(text.start() + start, end - start, is_ascii)))?;
                    (start, is_ascii) = (at + width, true);
                }
            }
        }
        if start < text.len() {
            lines.push(heap, Value::Str(heap.part(text, start..text.len())))?;
        }
        Ok(())
    })
}

fn join(heap: &mut Heap, [between, iterable]: [Value; 2]) -> Result<Value> {
    let between = this(heap, between)?;
    let copied = match iterable {
        Value::List(_) | Value::Tuple(_) => Vec::new(),
        _ if heap.cursor(iterable).is_ok() => heap.items(iterable)?,
        _ => raise!(TypeError, "can only join an iterable"),
    };
    heap.build(|heap, out| {
        heap.sequence(iterable).unwrap_or(&copied).iter().enumerate().try_for_each(|(index, &item)| {
            let Value::Str(part) = item else {
                return Err(fault!(
                    TypeError,
                    "sequence item {index}: expected str instance, {} found",
                    heap.type_name(item)
                ));
            };
            if index > 0 && !between.is_empty() {
                heap.write_text(out, between)?;
            }
            heap.write_text(out, part)
        })
    })
}
