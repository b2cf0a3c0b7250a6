//! The script language, tested on the interpreter alone. Needs `python3`, 3.11 or later.

mod cases;
mod differential;
mod fuzz;
mod limits;
mod primitives;
mod script;
