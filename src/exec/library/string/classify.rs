//! What kind of characters a string holds.

use super::{super::native::members, this_str};
use crate::exec::{fault::Result, heap::Heap, text::unicode, value::Value};

members!(METHODS: methods of ["str"] {
    "isalnum() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_alphanumeric)),
    "isalpha() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_alpha)),
    "isascii() -> bool" => pure(|heap, [text]| Ok(this_str(heap, text)?.is_ascii().into())),
    "isdecimal() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_decimal)),
    "isdigit() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_digit)),
    "isidentifier() -> bool" => pure(|heap, [text]| Ok(unicode::is_identifier(this_str(heap, text)?).into())),
    "islower() -> bool" => pure(|heap, [text]| each_cased(heap, text, char::is_lowercase)),
    "isnumeric() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_numeric)),
    "isprintable() -> bool" => pure(|heap, [text]| Ok(this_str(heap, text)?.chars().all(unicode::is_printable).into())),
    "isspace() -> bool" => pure(|heap, [text]| each(heap, text, unicode::is_space)),
    "istitle() -> bool" => pure(is_title),
    "isupper() -> bool" => pure(|heap, [text]| each_cased(heap, text, char::is_uppercase)),
});

#[inline(always)]
fn each(heap: &Heap, text: Value, test: impl Fn(char) -> bool) -> Result<Value> {
    let text = this_str(heap, text)?;
    Ok(Value::from(!text.is_empty() && text.chars().all(test)))
}

#[inline(always)]
fn each_cased(heap: &Heap, text: Value, test: impl Fn(char) -> bool) -> Result<Value> {
    let mut cased = this_str(heap, text)?.chars().filter(|&c| unicode::is_cased(c));
    Ok(Value::from(cased.next().is_some_and(&test) && cased.all(test)))
}

fn is_title(heap: &mut Heap, [text]: [Value; 1]) -> Result<Value> {
    let mut words = this_str(heap, text)?.split(|c| !unicode::is_cased(c)).filter(|word| !word.is_empty());
    let is_titled = |word: &str| word.chars().enumerate().all(|(index, c)| c.is_lowercase() == (index > 0));
    Ok(Value::from(words.next().is_some_and(is_titled) && words.all(is_titled)))
}
