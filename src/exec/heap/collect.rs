//! The collector: mark, slide both arenas together, then sweep the pools.

use std::ops::Range;

use super::{HasPool, Heap, Id, Pooled, pages};
use crate::exec::value::{Record, Text, Value};

/// Something that holds values, which the collector must see and may move.
pub trait Trace {
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value));
}

impl Trace for [Value] {
    #[inline]
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        self.iter_mut().for_each(visit);
    }
}

/// One bit for each byte or value of an arena. An element's place after compaction is the number of
/// live ones before it, which works for strings that overlap as well.
pub(super) struct Liveness {
    words: Vec<u64>,
    live_before_word: Vec<u32>,
}

impl Liveness {
    fn new(length: usize) -> Self {
        Self { words: vec![0; length / 64 + 1], live_before_word: Vec::new() }
    }

    #[inline]
    pub fn is_live(&self, index: usize) -> bool {
        self.words[index / 64] >> (index % 64) & 1 == 1
    }

    #[inline]
    pub fn mark(&mut self, range: Range<usize>) {
        let (first, last) = (range.start / 64, range.end / 64);
        let (from_start, before_end) = (u64::MAX << (range.start % 64), !(u64::MAX << (range.end % 64)));
        if first == last {
            self.words[first] |= from_start & before_end;
        } else {
            self.words[first] |= from_start;
            self.words[first + 1..last].fill(u64::MAX);
            self.words[last] |= before_end;
        }
    }

    /// Drops the dead elements.
    pub fn compact<T: Copy>(&mut self, arena: &mut Vec<T>) {
        let (kept, former_length) = (self.slide(arena), arena.len());
        arena.truncate(kept);
        pages::release_spare(arena, former_length);
    }

    /// Moves the live elements to the front, counts them, and readies `new_place`.
    fn slide<T: Copy>(&mut self, arena: &mut [T]) -> usize {
        let mut kept = 0;
        self.live_before_word.reserve_exact(self.words.len());
        for (index, &word) in self.words.iter().enumerate() {
            self.live_before_word.push(kept as u32);
            let mut left = word;
            while left != 0 {
                let skipped = left.trailing_zeros();
                let (start, length) = (index * 64 + skipped as usize, (left >> skipped).trailing_ones());
                if start != kept {
                    arena.copy_within(start..start + length as usize, kept);
                }
                kept += length as usize;
                left &= u64::MAX.unbounded_shl(skipped + length);
            }
        }
        kept
    }

    #[inline]
    fn moved(&self, record: Record) -> Record {
        Record::new(self.new_place(record.start()), record.len())
    }

    #[inline]
    pub fn new_place(&self, index: usize) -> usize {
        let earlier = self.words[index / 64] & !(u64::MAX << (index % 64));
        (self.live_before_word[index / 64] + earlier.count_ones()) as usize
    }
}

struct Marker {
    texts: Liveness,
    records: Liveness,
    parked: Liveness,
    /// Marked at the end, each byte once, however many values share it.
    long_texts: Vec<Range<usize>>,
    unvisited: Vec<Value>,
    /// Large containers, each with the position at which to go on.
    unfinished: Vec<(Value, usize)>,
}

impl Marker {
    #[inline(always)]
    fn reach(&mut self, value: &mut Value) {
        match *value {
            Value::Missing | Value::None | Value::False | Value::True | Value::Int(_) | Value::Float(_) => {}
            Value::Str(text) if text.len() <= 1024 => self.texts.mark(text.range()),
            Value::Str(text) if self.long_texts.last() == Some(&text.range()) => {}
            Value::Str(text) => self.long_texts.push(text.range()),
            other => self.unvisited.push(other),
        }
    }

    fn visit(&mut self, heap: &mut Heap, parked: &mut [Value], mut value: Value, position: usize) {
        let next = match value {
            Value::Big(id) => self.visit_object(heap, id, position),
            Value::Bytes(id) => self.visit_object(heap, id, position),
            Value::List(id) => self.visit_object(heap, id, position),
            Value::Dict(id)
            | Value::Keys(id)
            | Value::Values(id)
            | Value::Items(id)
            | Value::Set(id)
            | Value::FrozenSet(id) => self.visit_object(heap, id, position),
            Value::Iterator(id) => self.visit_object(heap, id, position),
            Value::Generator(id) | Value::Coroutine(id) => {
                if heap.pool_mut().mark(id) {
                    self.parked.mark(heap[id].slots.range());
                    parked[heap[id].slots.range()].trace(&mut |value| self.reach(value));
                }
                None
            }
            Value::Class(id) => self.visit_object(heap, id, position),
            Value::Instance(id) => self.visit_object(heap, id, position),
            _ => {
                if let Some(&mut record) = value.record_mut()
                    && !self.records.is_live(record.start())
                {
                    self.records.mark(record.range());
                    heap[record].trace(&mut |value| self.reach(value));
                }
                None
            }
        };
        self.unfinished.extend(next.map(|position| (value, position)));
    }

    #[inline]
    fn visit_object<T: Pooled>(&mut self, heap: &mut Heap, id: Id<T>, position: usize) -> Option<usize>
    where
        Heap: HasPool<T>,
    {
        if position > 0 || heap.pool_mut().mark(id) {
            return heap[id].trace_from(position, &mut |value| self.reach(value));
        }
        None
    }

    fn mark_long_texts(&mut self) {
        self.long_texts.sort_unstable_by_key(|range| range.start);
        let mut marked_to = 0;
        for range in &self.long_texts {
            if range.end > marked_to {
                self.texts.mark(range.start.max(marked_to)..range.end);
                marked_to = range.end;
            }
        }
    }
}

impl Heap {
    /// Afterwards only the values in `roots`, and those reached through them, are good. `parked` has
    /// the slots of generators. The live ones move to its front, and their number is returned.
    pub fn collect(&mut self, roots: &mut impl Trace, parked: &mut [Value]) -> usize {
        let mut marker = Marker {
            texts: Liveness::new(self.texts.len()),
            records: Liveness::new(self.records.len()),
            parked: Liveness::new(parked.len()),
            long_texts: Vec::new(),
            unvisited: Vec::new(),
            unfinished: Vec::new(),
        };
        roots.trace(&mut |value| marker.reach(value));
        while let Some((value, position)) =
            marker.unvisited.pop().map(|value| (value, 0)).or_else(|| marker.unfinished.pop())
        {
            marker.visit(self, parked, value, position);
        }
        marker.mark_long_texts();

        let Marker { mut texts, mut records, parked: mut live_slots, .. } = marker;
        let kept = live_slots.slide(parked);
        self.texts.compact(&mut texts);
        records.compact(&mut self.records);
        let mut update = |value: &mut Value| match value {
            Value::Str(text) => *text = Text::new(texts.new_place(text.start()), text.len(), text.is_ascii()),
            _ => {
                if let Some(record) = value.record_mut() {
                    *record = records.moved(*record);
                }
            }
        };
        roots.trace(&mut update);
        self.records.trace(&mut update);
        parked[..kept].trace(&mut update);
        let object_bytes = self.pools.sweep(update);
        self.pools
            .generators
            .iter_mut()
            .for_each(|generator| generator.slots = live_slots.moved(generator.slots));
        self.forget_last_keys();
        self.plan_next_collection(object_bytes);
        kept
    }
}
