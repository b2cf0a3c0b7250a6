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

/// One pass over hundreds of megabytes with a table of Unicode takes seconds, so it goes in pieces.
const PIECE: usize = 64 << 10;

impl Heap {
    /// The text in pieces, each of which is paid for before it is given.
    #[inline]
    fn pieces<'a>(&self, mut text: &'a str) -> impl Iterator<Item = Result<&'a str>> {
        std::iter::from_fn(move || {
            let piece;
            (piece, text) = text.split_at(text.floor_char_boundary(PIECE));
            (!piece.is_empty()).then(|| self.spend(piece.len() >> 2).map(|()| piece))
        })
    }

    pub fn map_pieces(&self, text: &str, map: impl Fn(&str) -> String) -> Result<String> {
        let mut out = String::new();
        self.pieces(text).try_for_each(|piece| self.write(&mut out, &map(piece?))).map(|()| out)
    }

    #[inline]
    fn all_chars(&self, text: &str, mut test: impl FnMut(char) -> bool) -> Result<bool> {
        if text.len() <= PIECE {
            return Ok(text.chars().all(test));
        }
        for piece in self.pieces(text) {
            if !piece?.chars().all(&mut test) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// How many splits or replacements are allowed; a negative number sets no limit.
#[inline(always)]
fn limit(heap: &Heap, count: Value) -> Result<usize> {
    Ok(heap.expect_int(count.or(Value::Int(-1)))?.try_into().unwrap_or(usize::MAX))
}
