//! Algorithms on plain strings and numbers, as Python defines them. Nothing here knows the heap.

mod blocks;
mod char_index;
pub mod float;
pub mod regex;
mod search;
mod spec;
pub mod unicode;

pub use blocks::{Wanted, Window};
pub use char_index::{CharIndexes, MIN_INDEXED, NEAR, count_chars, offset_from_end, offset_of_char};
pub use search::{find, for_each_match, is_ascii, same_bytes};
pub use spec::{Align, FormatSpec, Sign, take_byte};
