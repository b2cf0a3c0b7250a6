//! Python's operations on values, as methods of the heap. None of them runs script code.

mod arithmetic;
mod compare;
mod format;
mod hash;
mod inspect;
mod integer;
mod iterate;
mod patterns;
mod percent;
mod range;
mod repr;
mod sequence;
mod sets;
mod subscript;

pub use arithmetic::{add_compensated, compensated_total};
pub use integer::MAX_INT_DIGITS;
pub use range::Range;
pub use repr::{Printed, WantedText, write_escape};
pub use sets::SetOp;
pub use subscript::position_in;
