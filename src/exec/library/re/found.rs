//! Match objects.

use std::ops::Range;

use smallvec::SmallVec;

use super::{
    super::{list::wrong_receiver, native::members},
    Compiled, Scan,
    substitute::Replacement,
};
use crate::exec::{
    fault::{Result, fault},
    heap::Heap,
    value::{Record, Text, Value},
};

members!(METHODS: methods of ["Match"] {
    "end(group=0, /) -> int" => pure(|heap, [found, group]| edge(heap, found, group, |span| span.end)),
    "endpos: int" => attribute(|heap, found| Ok(this(heap, found)?.position(heap, WINDOW_END))),
    "expand(template) -> str" => pure(expand),
    "group(group=0, /, *groups)" => pure(group),
    "groupdict(default=None) -> dict" => pure(|heap, [found, default]| {
        let found = this(heap, found)?;
        found.pattern(heap)?.by_group_name(heap, |heap, group| found.group_or(heap, group, default))
    }),
    "groups(default=None) -> tuple" => pure(groups),
    "lastgroup: str | None" => attribute(last_group_name),
    "lastindex: int | None" => attribute(|heap, found| Ok(heap[this(heap, found)?.0][LAST_GROUP])),
    "pos: int" => attribute(|heap, found| Ok(this(heap, found)?.position(heap, WINDOW_START))),
    "re: Pattern" => attribute(|heap, found| Ok(Value::Pattern(heap.record(heap.fields::<2>(this(heap, found)?.0))))),
    "span(group=0, /) -> tuple[int]" => pure(|heap, [found, group]| {
        let (start, end) = (edge(heap, found, group, |span| span.start)?, edge(heap, found, group, |span| span.end)?);
        Ok(heap.pair(start, end))
    }),
    "start(group=0, /) -> int" => pure(|heap, [found, group]| edge(heap, found, group, |span| span.start)),
    "string: str" => attribute(|heap, found| Ok(heap[this(heap, found)?.0][SUBJECT])),
});

// The record begins with the two fields of a pattern.
const SUBJECT: usize = 2;
const WINDOW_START: usize = 3;
const WINDOW_END: usize = 4;
const LAST_GROUP: usize = 5;
/// From here on, each group's start and end in one integer, or None. Positions are in bytes.
const SPANS: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Found(pub Record);

impl From<Found> for Value {
    fn from(found: Found) -> Self {
        Self::Match(found.0)
    }
}

impl Found {
    /// The match that the scan has just found.
    #[inline]
    pub fn new(heap: &mut Heap, scan: &Scan) -> Self {
        let groups = scan.pattern.regex.groups.len() + 1;
        let record = heap.record(std::iter::repeat_n(Value::None, SPANS + groups));
        let [source, flags] = scan.pattern.fields();
        let (start, end) = (scan.window.start.into(), scan.window.end.into());
        let last_group = heap.regexes.registers.get_mut().last_group().map_or(Value::None, Value::from);
        heap[record][..SPANS].copy_from_slice(&[
            source,
            flags,
            Value::Str(scan.subject),
            start,
            end,
            last_group,
        ]);
        for group in 0..groups {
            if let Some(span) = heap.regexes.registers.get_mut().span(group) {
                heap[record][SPANS + group] = (span.start << 32 | span.end).into();
            }
        }
        heap.budget.burn(record.len());
        Self(record)
    }

    fn pattern(self, heap: &mut Heap) -> Result<Compiled> {
        Compiled::of(heap, self.text(heap, 0), heap[self.0][1].small_int().unwrap_or(0))
    }

    fn text(self, heap: &Heap, field: usize) -> Text {
        if let Value::Str(text) = heap[self.0][field] { text } else { Text::EMPTY }
    }

    fn position(self, heap: &Heap, field: usize) -> Value {
        heap.char_position(self.text(heap, SUBJECT), heap[self.0][field].small_int().unwrap_or(0) as usize)
            .into()
    }

    fn bytes(self, heap: &Heap, group: usize) -> Option<Range<usize>> {
        heap[self.0][SPANS + group].small_int().map(|span| (span >> 32) as usize..span as u32 as usize)
    }

    /// The start or the end of a group in characters, or -1.
    #[inline]
    pub fn edge(self, heap: &Heap, group: usize, choose: fn(Range<usize>) -> usize) -> i64 {
        self.bytes(heap, group)
            .map_or(-1, |span| heap.char_position(self.text(heap, SUBJECT), choose(span)) as i64)
    }

    fn captured(self, heap: &Heap, group: usize) -> Option<Text> {
        self.bytes(heap, group).map(|span| self.text(heap, SUBJECT).slice(span))
    }

    pub fn group(self, heap: &Heap, group: usize) -> Value {
        self.group_or(heap, group, Value::None)
    }

    fn group_or(self, heap: &Heap, group: usize, default: Value) -> Value {
        self.captured(heap, group).map_or(default.or(Value::None), Value::Str)
    }

    /// The number of a group that is given by number or name.
    #[inline]
    fn number(self, heap: &mut Heap, group: Value) -> Result<usize> {
        let number = match group {
            Value::Missing => Some(0),
            Value::Str(name) => self.pattern(heap)?.regex.group_number(&heap[name]),
            _ if let Some(number) = group.small_int() => number.try_into().ok(),
            _ => heap.hash(group).map(|_| None)?,
        };
        number
            .filter(|&number| number < self.0.len() - SPANS)
            .ok_or_else(|| fault!(IndexError, "no such group"))
    }
}

impl Heap {
    #[inline]
    pub fn match_group(&mut self, found: Record, group: Value) -> Result<Value> {
        Found(found).number(self, group).map(|group| Found(found).group(self, group))
    }
}

#[inline]
fn this(heap: &Heap, receiver: Value) -> Result<Found> {
    if let Value::Match(found) = receiver {
        Ok(Found(found))
    } else {
        Err(wrong_receiver(heap, receiver, "re.Match"))
    }
}

#[inline]
fn edge(heap: &mut Heap, found: Value, group: Value, choose: fn(Range<usize>) -> usize) -> Result<Value> {
    let found = this(heap, found)?;
    found.number(heap, group).map(|group| Value::Int(found.edge(heap, group, choose)))
}

fn group(heap: &mut Heap, [found, first, others]: [Value; 3]) -> Result<Value> {
    let Found(found) = this(heap, found)?;
    let Some(others) = heap.sequence(others) else { return heap.match_group(found, first) };
    let wanted = [&[first], others].concat();
    let groups =
        wanted.into_iter().map(|group| heap.match_group(found, group)).collect::<Result<Vec<_>>>()?;
    heap.tuple(&groups)
}

fn groups(heap: &mut Heap, [found, default]: [Value; 2]) -> Result<Value> {
    let found = this(heap, found)?;
    let groups = (1..found.0.len() - SPANS).map(|group| found.group_or(heap, group, default));
    heap.tuple(&groups.collect::<SmallVec<[Value; 8]>>())
}

fn last_group_name(heap: &mut Heap, found: Value) -> Result<Value> {
    let found = this(heap, found)?;
    let Value::Int(group) = heap[found.0][LAST_GROUP] else { return Ok(Value::None) };
    let pattern = found.pattern(heap)?;
    pattern.regex.groups[group as usize - 1].as_ref().map_or(Ok(Value::None), |name| heap.string(name))
}

fn expand(heap: &mut Heap, [found, template]: [Value; 2]) -> Result<Value> {
    let (found, template) = (this(heap, found)?, heap.expect_text(template, "expand() argument ")?);
    let pattern = found.pattern(heap)?;
    let replacement = Replacement::new(heap, template, &pattern.regex)?;
    heap.build(|heap, out| replacement.write(heap, out, |group| found.captured(heap, group)))
}
