//! The `re` module. A pattern is a record of its source and flags; its compiled form is in a cache.

mod cache;
pub(super) mod found;
mod scan;
mod substitute;

use cache::Compiled;
pub use cache::RegexCache;
pub(super) use scan::SCANNER;
use scan::{Scan, find_all, find_each, find_one, split};
use substitute::substitute;

use super::{list::wrong_receiver, native::members, objects::Place};
use crate::exec::{
    fault::Result,
    heap::Heap,
    text::regex::{self, Extent, flag},
    types::Type,
    value::Value::{self, Missing},
};

members!(MODULE: functions of ["re"] {
    "A: int" => constant(|_| Ok(Value::Int(flag::ASCII))),
    "ASCII: int" => constant(|_| Ok(Value::Int(flag::ASCII))),
    "DOTALL: int" => constant(|_| Ok(Value::Int(flag::DOT_ALL))),
    "I: int" => constant(|_| Ok(Value::Int(flag::IGNORE_CASE))),
    "IGNORECASE: int" => constant(|_| Ok(Value::Int(flag::IGNORE_CASE))),
    "M: int" => constant(|_| Ok(Value::Int(flag::MULTILINE))),
    "MULTILINE: int" => constant(|_| Ok(Value::Int(flag::MULTILINE))),
    "Match: type" => constant(|_| Ok(Value::Type(Type::Match))),
    "NOFLAG: int" => constant(|_| Ok(Value::Int(0))),
    "Pattern: type" => constant(|_| Ok(Value::Type(Type::Pattern))),
    "S: int" => constant(|_| Ok(Value::Int(flag::DOT_ALL))),
    "U: int" => constant(|_| Ok(Value::Int(flag::UNICODE))),
    "UNICODE: int" => constant(|_| Ok(Value::Int(flag::UNICODE))),
    "VERBOSE: int" => constant(|_| Ok(Value::Int(flag::VERBOSE))),
    "X: int" => constant(|_| Ok(Value::Int(flag::VERBOSE))),
    "compile(pattern, flags=0) -> Pattern" => pure(|heap, [pattern, flags]| Ok(Compiled::new(heap, pattern, flags)?.to_value(heap))),
    "escape(pattern) -> str" => pure(escape),
    "findall(pattern, string, flags=0) -> list" => pure(|heap, [pattern, text, flags]| find_all(Scan::new(heap, [pattern, flags, text, Missing, Missing])?, heap)),
    "finditer(pattern, string, flags=0)" => pure(|heap, [pattern, text, flags]| find_each(Scan::new(heap, [pattern, flags, text, Missing, Missing])?, heap)),
    "fullmatch(pattern, string, flags=0) -> Match | None" => pure(|heap, [pattern, text, flags]| find_one(heap, [pattern, flags, text, Missing, Missing], Extent::Whole)),
    "match(pattern, string, flags=0) -> Match | None" => pure(|heap, [pattern, text, flags]| find_one(heap, [pattern, flags, text, Missing, Missing], Extent::Prefix)),
    "search(pattern, string, flags=0) -> Match | None" => pure(|heap, [pattern, text, flags]| find_one(heap, [pattern, flags, text, Missing, Missing], Extent::Anywhere)),
    "split(pattern, string, maxsplit=0, flags=0) -> list" => pure(|heap, [pattern, text, count, flags]| split(heap, [pattern, flags, text, count])),
    "sub(pattern, repl, string, count=0, flags=0) -> str" => calling(|vm, [pattern, with, text, count, flags]| {
        substitute(vm, vm[flags], [pattern, with, text, count]).map(|(text, _)| text)
    }),
    "subn(pattern, repl, string, count=0, flags=0) -> tuple" => calling(|vm, [pattern, with, text, count, flags]| {
        substitute(vm, vm[flags], [pattern, with, text, count]).map(|(text, count)| vm.heap.pair(text, count.into()))
    }),
});

members!(PATTERN: methods of ["Pattern"] {
    "findall(string, pos=0, endpos=...) -> list" => pure(|heap, [pattern, text, from, to]| find_all(Scan::new(heap, [pattern, Missing, text, from, to])?, heap)),
    "finditer(string, pos=0, endpos=...)" => pure(|heap, [pattern, text, from, to]| find_each(Scan::new(heap, [pattern, Missing, text, from, to])?, heap)),
    "flags: int" => attribute(|heap, pattern| Ok(Value::Int(this(heap, pattern)?.regex.flags))),
    "fullmatch(string, pos=0, endpos=...) -> Match | None" => pure(|heap, [pattern, text, from, to]| find_one(heap, [pattern, Missing, text, from, to], Extent::Whole)),
    "groupindex: dict" => attribute(|heap, pattern| this(heap, pattern)?.by_group_name(heap, |_, group| group.into())),
    "groups: int" => attribute(|heap, pattern| Ok(this(heap, pattern)?.regex.groups.len().into())),
    "match(string, pos=0, endpos=...) -> Match | None" => pure(|heap, [pattern, text, from, to]| find_one(heap, [pattern, Missing, text, from, to], Extent::Prefix)),
    "pattern: str" => attribute(|heap, pattern| Ok(Value::Str(this(heap, pattern)?.source))),
    "search(string, pos=0, endpos=...) -> Match | None" => pure(|heap, [pattern, text, from, to]| find_one(heap, [pattern, Missing, text, from, to], Extent::Anywhere)),
    "split(string, maxsplit=0) -> list" => pure(|heap, [pattern, text, count]| split(heap, [pattern, Missing, text, count])),
    "sub(repl, string, count=0) -> str" => calling(|vm, [pattern, with, text, count]| {
        substitute(vm, Missing, [pattern, with, text, count]).map(|(text, _)| text)
    }),
    "subn(repl, string, count=0) -> tuple" => calling(|vm, [pattern, with, text, count]| {
        substitute(vm, Missing, [pattern, with, text, count]).map(|(text, count)| vm.heap.pair(text, count.into()))
    }),
});

// These are set on the instance; they are declared for the checker's sake.
members!(ERROR: methods of ["PatternError"] {
    "colno: int" => attribute(|_, _| Ok(Value::None)),
    "lineno: int" => attribute(|_, _| Ok(Value::None)),
    "msg: str" => attribute(|_, _| Ok(Value::None)),
    "pattern: str" => attribute(|_, _| Ok(Value::None)),
    "pos: int" => attribute(|_, _| Ok(Value::None)),
});

members!(CONSTRUCTORS: functions of ["constructors"] {
    "PatternError(msg, pattern=None, pos=None)" => pure(|heap, [message, source, position]| {
        let place = match (source, position.not_none()) {
            (Value::Str(source), Some(position)) => Some(Place::of_character(heap, source, position)?),
            _ => None,
        };
        cache::pattern_error(heap, &heap.display(message)?, source.or(Value::None), place)
    }),
});

fn this(heap: &mut Heap, receiver: Value) -> Result<Compiled> {
    match receiver {
        Value::Pattern(_) => Compiled::new(heap, receiver, Missing),
        _ => Err(wrong_receiver(heap, receiver, "re.Pattern")),
    }
}

fn escape(heap: &mut Heap, [text]: [Value; 1]) -> Result<Value> {
    let text = heap.expect_text(text, "escape() argument ")?;
    heap.build(|heap, out| {
        heap[text].chars().try_for_each(|c| {
            out.extend(regex::needs_escape(c).then_some('\\').into_iter().chain([c]));
            heap.charge(1, out.len())
        })
    })
}

/// A count of zero sets no limit, and a negative one allows nothing.
fn limit(heap: &Heap, count: Value) -> Result<usize> {
    Ok(match heap.expect_int(count.or(Value::Int(0)))? {
        0 => usize::MAX,
        count => count.max(0) as usize,
    })
}

impl Heap {
    pub fn regex_repr(&self, value: Value) -> Result<String> {
        let shortened =
            |text: Value, length| self.repr(text).map(|repr| String::from_iter(repr.chars().take(length)));
        match value {
            Value::Match(record) => {
                let found = found::Found(record);
                let (start, end) =
                    (found.edge(self, 0, |span| span.start), found.edge(self, 0, |span| span.end));
                let text = shortened(found.group(self, 0), 50)?;
                Ok(format!("<re.Match object; span=({start}, {end}), match={text}>"))
            }
            Value::Pattern(record) if let [source, Value::Int(flags)] = self.fields(record) => {
                let names = [
                    (flag::IGNORE_CASE, "re.IGNORECASE"),
                    (flag::MULTILINE, "re.MULTILINE"),
                    (flag::DOT_ALL, "re.DOTALL"),
                    (flag::VERBOSE, "re.VERBOSE"),
                    (flag::ASCII, "re.ASCII"),
                ];
                let names =
                    Vec::from_iter(names.iter().filter(|(flag, _)| flags & flag != 0).map(|&(_, name)| name));
                let comma = if names.is_empty() { "" } else { ", " };
                Ok(format!("re.compile({}{comma}{})", shortened(source, 200)?, names.join("|")))
            }
            _ => self.repr(value),
        }
    }
}
