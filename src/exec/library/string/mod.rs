//! The methods of `str`.

pub(super) mod classify;
pub(super) mod search;
pub(super) mod split;
pub(super) mod template;
pub(super) mod transform;

use super::list::wrong_receiver;
use crate::exec::{
    fault::Result,
    heap::Heap,
    value::{Text, Value},
};

#[inline(always)]
fn this(heap: &Heap, receiver: Value) -> Result<Text> {
    heap.expect_text(receiver, "").map_err(|_| wrong_receiver(heap, receiver, "str"))
}

#[inline(always)]
pub(super) fn this_str(heap: &Heap, receiver: Value) -> Result<&str> {
    this(heap, receiver).map(|text| &heap[text])
}

/// How many splits or replacements are allowed; a negative number sets no limit.
#[inline(always)]
fn limit(heap: &Heap, count: Value) -> Result<usize> {
    Ok(heap.expect_int(count.or(Value::Int(-1)))?.try_into().unwrap_or(usize::MAX))
}
