//! What kind of characters a string holds.

use super::{super::native::members, this, this_str};
use crate::exec::{fault::Result, heap::Heap, text::unicode, value::Value};

members!(METHODS: methods of ["str"] {
    "isalnum() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_alphanumeric)),
    "isalpha() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_alpha)),
    "isascii() -> bool" => pure(|heap, [text]| Ok(this_str(heap, text)?.is_ascii().into())),
    "isdecimal() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_decimal)),
    "isdigit() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_digit)),
    "isidentifier() -> bool" => pure(is_identifier),
    "islower() -> bool" => pure(|heap, [text]| each_cased(heap, text, char::is_lowercase)),
    "isnumeric() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_numeric)),
    "isprintable() -> bool" => pure(|heap, [text]| heap.all_chars(this_str(heap, text)?, unicode::is_printable).map(Value::from)),
    "isspace() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_space)),
    "istitle() -> bool" => pure(is_title),
    "isupper() -> bool" => pure(|heap, [text]| each_cased(heap, text, char::is_uppercase)),
});

#[inline(always)]
fn each(heap: &Heap, text: Value, test: impl Fn(char) -> bool) -> Result<Value> {
    let text = this(heap, text)?;
    Ok(Value::from(match *heap.text_bytes(text) {
        [] => false,
        [byte] => test(char::from(byte & 0x7f)),
        _ => heap.all_chars(&heap[text], test)?,
    }))
}

#[inline(always)]
fn each_cased(heap: &Heap, text: Value, test: impl Fn(char) -> bool) -> Result<Value> {
    let mut has_cased = false;
    let passes = heap.all_chars(this_str(heap, text)?, |c| {
        let is_cased = unicode::is_cased(c);
        has_cased |= is_cased;
        !is_cased || test(c)
    })?;
    Ok(Value::from(passes && has_cased))
}

fn is_title(heap: &mut Heap, [text]: [Value; 1]) -> Result<Value> {
    let (mut has_cased, mut is_in_word) = (false, false);
    let passes = heap.all_chars(this_str(heap, text)?, |c| {
        let follows_cased = std::mem::replace(&mut is_in_word, unicode::is_cased(c));
        has_cased |= is_in_word;
        !is_in_word || c.is_lowercase() == follows_cased
    })?;
    Ok(Value::from(passes && has_cased))
}

fn is_identifier(heap: &mut Heap, [text]: [Value; 1]) -> Result<Value> {
    let text = this_str(heap, text)?;
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    Ok(Value::from(unicode::is_identifier(first) && heap.all_chars(rest, unicode::continues_identifier)?))
}
