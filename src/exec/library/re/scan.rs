//! Going through the matches of a pattern in a string.

use std::ops::Range;

use super::{
    super::{find, native::members},
    Compiled,
    found::Found,
    limit,
};
use crate::exec::{
    fault::{Result, raise},
    heap::{Heap, LazyIterator},
    text::regex::{Extent, Search},
    value::{Text, Value},
};

// What `finditer` calls for each match. No value has this type, so no script can name it.
members!(SCANNER: methods of ["scanner"] {
    "search()" => pure(next_of_iterator),
});

/// Positions are in bytes.
pub(super) struct Scan {
    pub pattern: Compiled,
    pub subject: Text,
    /// `pos` to `endpos`.
    pub window: Range<usize>,
    next: usize,
    last_was_empty: bool,
}

impl Scan {
    #[inline]
    pub fn new(heap: &mut Heap, [pattern, flags, subject, from, to]: [Value; 5]) -> Result<Self> {
        let pattern = Compiled::new(heap, pattern, flags)?;
        let subject = match subject {
            Value::Str(subject) => subject,
            Value::Bytes(_) => raise!(TypeError, "cannot use a string pattern on a bytes-like object"),
            _ => raise!(TypeError, "expected string or bytes-like object, got '{}'", heap.type_name(subject)),
        };
        let offset = |position: Value, default| match position {
            Value::Missing => Ok(default),
            _ => (heap.expect_int(position)).map(|position| {
                heap.char_offset(subject, heap.char_count(subject).min(position.max(0) as usize))
            }),
        };
        let window = offset(from, 0)?..offset(to, subject.len())?;
        Ok(Self { pattern, subject, next: window.start, window, last_was_empty: false })
    }

    /// Finds the next match, whose groups stay in the cache's registers until any other search.
    #[inline]
    pub fn advance(&mut self, heap: &Heap, extent: Extent) -> Result<Option<Range<usize>>> {
        let text = &heap[self.subject.slice(0..self.window.end)];
        let search = Search { text, from: self.next, extent, must_advance: self.last_was_empty };
        let registers = &mut *heap.regexes.registers.borrow_mut();
        let is_found =
            self.pattern.regex.find(search, registers, |steps, bytes| heap.charge(steps, bytes))?;
        let span = registers.span(0).filter(|_| is_found);
        if let Some(span) = &span {
            (self.next, self.last_was_empty) = (span.end, span.is_empty());
        }
        Ok(span)
    }

    /// A group of the match that was just found.
    #[inline]
    pub fn group(&self, heap: &Heap, group: usize) -> Option<Text> {
        heap.regexes.registers.borrow().span(group).map(|span| self.subject.slice(span))
    }

    fn next_match(&mut self, heap: &mut Heap, extent: Extent) -> Result<Value> {
        Ok(self.advance(heap, extent)?.map_or(Value::None, |_| Found::new(heap, self).into()))
    }
}

#[inline]
pub(super) fn find_one(heap: &mut Heap, arguments: [Value; 5], extent: Extent) -> Result<Value> {
    Scan::new(heap, arguments)?.next_match(heap, extent)
}

pub(super) fn find_all(mut scan: Scan, heap: &mut Heap) -> Result<Value> {
    let (list, groups, mut parts) = (heap.empty_list(), scan.pattern.regex.groups.len(), Vec::new());
    while scan.advance(heap, Extent::Anywhere)?.is_some() {
        let text = |group| Value::Str(scan.group(heap, group).unwrap_or(Text::EMPTY));
        let item = if groups < 2 {
            text(groups)
        } else {
            parts.clear();
            parts.extend((1..=groups).map(text));
            heap.tuple(&parts)?
        };
        heap.push(list, item)?;
    }
    Ok(Value::List(list))
}

pub(super) fn split(heap: &mut Heap, [pattern, flags, subject, count]: [Value; 4]) -> Result<Value> {
    let mut scan = Scan::new(heap, [pattern, flags, subject, Value::Missing, Value::Missing])?;
    heap.build_list(|heap, parts| {
        let mut from = 0;
        for _ in 0..limit(heap, count)? {
            let Some(span) = scan.advance(heap, Extent::Anywhere)? else { break };
            parts.push(heap, Value::Str(scan.subject.slice(from..span.start)))?;
            for group in 1..=scan.pattern.regex.groups.len() {
                parts.push(heap, scan.group(heap, group).map_or(Value::None, Value::Str))?;
            }
            from = span.end;
        }
        parts.push(heap, Value::Str(scan.subject.slice(from..scan.subject.len())))
    })
}

/// `iter(scanner.search, None)`, where the scanner is a tuple that holds a [`Scan`].
pub(super) fn find_each(scan: Scan, heap: &mut Heap) -> Result<Value> {
    let [source, flags] = scan.pattern.fields();
    let (start, end) = (scan.window.start.into(), scan.window.end.into());
    let scanner = heap.tuple(&[source, flags, Value::Str(scan.subject), start, end, start, Value::False])?;
    let search = find("scanner", "search").map_or(Value::None, Value::Native);
    let function = Value::Method(heap.record([scanner, search]));
    Ok(Value::Iterator(heap.allocate(LazyIterator::Calls { function, sentinel: Value::None })))
}

fn next_of_iterator(heap: &mut Heap, [scanner]: [Value; 1]) -> Result<Value> {
    use Value::{Int, Str};
    let Value::Tuple(scanner) = scanner else { return Ok(Value::None) };
    let [Str(source), Int(flags), Str(subject), Int(start), Int(end), Int(next), was_empty] =
        heap.fields(scanner)
    else {
        return Ok(Value::None);
    };
    let mut scan = Scan {
        pattern: Compiled::of(heap, source, flags)?,
        subject,
        window: start as usize..end as usize,
        next: next as usize,
        last_was_empty: was_empty == Value::True,
    };
    let found = scan.next_match(heap, Extent::Anywhere)?;
    heap[scanner][5..].copy_from_slice(&[scan.next.into(), scan.last_was_empty.into()]);
    Ok(found)
}
