//! Compiled patterns, kept by source and flags.

use std::{cell::RefCell, sync::Arc};

use hashbrown::HashTable;

use super::super::objects::{Place, located_error, raised};
use crate::exec::{
    fault::{Fault, Result, raise},
    heap::Heap,
    text::regex::{MAX_PATTERN_LENGTH, Regex, RegexError, Registers, flag},
    types::Type,
    value::{Text, Value},
};

/// A bound on the memory that compiling takes for each byte of a pattern.
const BYTES_PER_PATTERN_BYTE: usize = 256;
/// The cache is emptied when it has this many, or a sixteenth of the memory.
const MAX_ENTRIES: usize = 1024;

#[derive(Default)]
pub struct RegexCache {
    entries: HashTable<Entry>,
    /// Counted as the script's memory.
    bytes: usize,
    pub(super) registers: RefCell<Registers>,
}

struct Entry {
    hash: u64,
    source: Box<str>,
    /// Without `UNICODE`, which is the default.
    flags: i64,
    regex: Arc<Regex>,
}

/// Like any `Text`, the source is good only until script code runs.
pub(super) struct Compiled {
    pub source: Text,
    pub regex: Arc<Regex>,
}

impl Compiled {
    /// `pattern` is a string or a pattern.
    #[inline]
    pub fn new(heap: &mut Heap, pattern: Value, flags: Value) -> Result<Self> {
        let flags = heap.expect_int(flags.or(Value::Int(0)))?;
        match pattern {
            Value::Str(source) => Self::of(heap, source, flags),
            Value::Pattern(_) if flags != 0 => {
                raise!(ValueError, "cannot process flags argument with a compiled pattern")
            }
            Value::Pattern(record) if let [Value::Str(source), Value::Int(flags)] = heap.fields(record) => {
                Self::of(heap, source, flags)
            }
            Value::Bytes(_) => raise!(TypeError, "a pattern must be a str in a workflow; decode() the bytes"),
            _ => heap
                .hash(pattern)
                .and_then(|_| raise!(TypeError, "first argument must be string or compiled pattern")),
        }
    }

    #[inline]
    pub fn of(heap: &mut Heap, source: Text, flags: i64) -> Result<Self> {
        let key_flags = if flags & flag::ASCII == 0 { flags & !flag::UNICODE } else { flags };
        let hash = heap.hash_bytes(heap.text_bytes(source)) ^ key_flags as u64;
        let is_wanted =
            |entry: &Entry| entry.flags == key_flags && entry.source.as_bytes() == heap.text_bytes(source);
        if let Some(entry) = heap.regexes.entries.find(hash, is_wanted)
            // `(?a)` in the pattern is an error only with an explicit `UNICODE`.
            && flags & !entry.regex.flags == 0
        {
            return Ok(Self { source, regex: entry.regex.clone() });
        }
        let regex = compile(heap, source, flags)?;
        let entry = Entry { hash, source: heap[source].into(), flags: key_flags, regex: regex.clone() };
        heap.regexes.entries.insert_unique(hash, entry, |entry| entry.hash);
        Ok(Self { source, regex })
    }

    pub fn fields(&self) -> [Value; 2] {
        [Value::Str(self.source), Value::Int(self.regex.flags)]
    }

    pub fn to_value(&self, heap: &mut Heap) -> Value {
        Value::Pattern(heap.record(self.fields()))
    }

    /// A dict with an entry for each group that has a name.
    pub fn by_group_name(&self, heap: &mut Heap, value: impl Fn(&Heap, usize) -> Value) -> Result<Value> {
        let table = heap.empty_table();
        heap.spend(self.regex.groups.len())?;
        for (group, name) in (1..).zip(&self.regex.groups) {
            if let Some(name) = name {
                heap.insert_str(table, name, value(heap, group))?;
            }
        }
        Ok(Value::Dict(table))
    }
}

#[cold]
fn compile(heap: &mut Heap, source: Text, flags: i64) -> Result<Arc<Regex>> {
    let bytes = (source.len().min(MAX_PATTERN_LENGTH) + 1) * BYTES_PER_PATTERN_BYTE;
    let cache = &mut heap.regexes;
    if cache.entries.len() >= MAX_ENTRIES || cache.bytes > heap.budget.limit / 16 {
        cache.entries.clear();
        heap.budget.outside_bytes -= std::mem::take(&mut cache.bytes);
    }
    heap.afford(bytes)?;
    let regex = Regex::new(&heap[source], flags).map_err(|error| fault_of(heap, error, source))?;
    heap.regexes.bytes += regex.bytes() + source.len();
    heap.budget.outside_bytes += regex.bytes() + source.len();
    Ok(Arc::new(regex))
}

/// `source` is the pattern or template that the error is in.
#[cold]
pub(super) fn fault_of(heap: &mut Heap, error: RegexError, source: Text) -> Fault {
    let (message, offset) = match error {
        RegexError::Flags(message) => return Fault::new(Type::ValueError, message),
        RegexError::TooLarge(message) => return Fault::new(Type::OverflowError, message),
        RegexError::UnknownGroup(name) => {
            return Fault::new(Type::IndexError, format!("unknown group name '{name}'"));
        }
        RegexError::Syntax(message, offset) => (message, offset),
    };
    let place = offset.map(|offset| Place::new(&heap[source], offset));
    raised(pattern_error(heap, &message, Value::Str(source), place))
}

pub(super) fn pattern_error(
    heap: &mut Heap,
    message: &str,
    source: Value,
    place: Option<Place>,
) -> Result<Value> {
    let text = match place {
        Some(Place { position, line, column }) if heap.expect_str(source, "pattern ")?.contains('\n') => {
            format!("{message} at position {position} (line {line}, column {column})")
        }
        Some(Place { position, .. }) => format!("{message} at position {position}"),
        None => message.into(),
    };
    located_error(heap, Type::PatternError, [&text, message], ("pattern", source), place)
}
