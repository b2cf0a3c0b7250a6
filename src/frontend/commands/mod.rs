//! The commands that a script can run. Each is known from its text, so that a person can be shown all of them.

mod pattern;

pub use pattern::{Command, CommandPattern, GivenParameters, Word};
