//! Arithmetic progressions: `range`, and the positions that a slice selects.

use crate::exec::{
    fault::{Result, fault, raise},
    heap::Heap,
    value::{Record, Value},
};

#[derive(Clone, Copy)]
pub struct Range {
    pub start: i64,
    pub stop: i64,
    /// Never zero.
    pub step: i64,
}

impl Range {
    #[inline]
    pub fn len(self) -> u64 {
        let is_empty = if self.step > 0 { self.start >= self.stop } else { self.start <= self.stop };
        if is_empty { 0 } else { (self.start.abs_diff(self.stop) - 1) / self.step.unsigned_abs() + 1 }
    }

    /// The item at an index below the length.
    #[inline(always)]
    pub fn at(self, index: u64) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(index as i64))
    }

    pub fn position_of(self, item: Value) -> Option<u64> {
        let item = match item {
            Value::Float(float) if float.get() == float.get() as i64 as f64 => float.get() as i64,
            _ => item.small_int()?,
        };
        let (distance, step) = (i128::from(item) - i128::from(self.start), i128::from(self.step));
        u64::try_from(distance / step).ok().filter(|&index| distance % step == 0 && index < self.len())
    }

    /// The same for all ranges that have the same items.
    pub fn normalized(self) -> (u64, i64, i64) {
        let length = self.len();
        (length, if length > 0 { self.start } else { 0 }, if length > 1 { self.step } else { 0 })
    }

    /// For the positions of a slice.
    pub fn positions(self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        (0..self.len() as usize).map(move |index| self.at(index as u64) as usize)
    }

    /// For the positions of a slice whose step is one.
    #[inline(always)]
    pub fn span(self) -> std::ops::Range<usize> {
        self.start as usize..self.stop.max(self.start) as usize
    }
}

impl Heap {
    #[inline(always)]
    pub fn range(&self, record: Record) -> Range {
        let [start, stop, step] = self.fields(record).map(|field| field.small_int().unwrap_or(1));
        Range { start, stop, step }
    }

    pub fn new_range(&mut self, range: Range) -> Value {
        Value::Range(self.record([range.start, range.stop, range.step].map(Value::Int)))
    }

    pub fn range_bound(&self, bound: Value) -> Result<i64> {
        match bound {
            Value::Big(_) => raise!(OverflowError, "the bounds of a range must fit in 64 bits"),
            _ => self.expect_int(bound),
        }
    }

    #[inline(always)]
    pub fn slice_bound(&self, bound: Value) -> Result<Option<i64>> {
        let invalid =
            || fault!(TypeError, "slice indices must be integers or None or have an __index__ method");
        bound.not_none().map(|bound| self.clamped_int(bound).ok_or_else(invalid)).transpose()
    }

    /// Where `find` and its kind look, or None if that begins past its end: not even `""` is found there.
    pub fn search_window(
        &self,
        start: Value,
        end: Value,
        length: usize,
    ) -> Result<Option<std::ops::Range<usize>>> {
        let selected = self.select([start, end, Value::None], length as i64)?;
        let is_inside = self.slice_bound(start)?.unwrap_or(0).max(selected.start) <= selected.stop;
        Ok(is_inside.then(|| selected.span()))
    }

    /// The positions that `[start:stop:step]` selects among `length` items.
    #[inline(always)]
    pub fn select(&self, [start, stop, step]: [Value; 3], length: i64) -> Result<Range> {
        let step = self.slice_bound(step)?.unwrap_or(1).max(-i64::MAX);
        if step == 0 {
            raise!(ValueError, "slice step cannot be zero");
        }
        let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
        let place = |bound: i64| if bound < 0 { (bound + length).max(lowest) } else { bound.min(highest) };
        let (first, last) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
        Ok(Range {
            start: self.slice_bound(start)?.map_or(first, place),
            stop: self.slice_bound(stop)?.map_or(last, place),
            step,
        })
    }
}
