//! Text to a checked syntax tree. Nothing here does I/O.

pub mod ast;
mod environment;
mod source;

pub use environment::{Environment, Library};
pub use source::{Source, Span};
