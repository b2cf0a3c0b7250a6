//! Python's regular expressions: a parser, a compiler and a backtracking matcher.
//!
//! The matcher is ours because a search has to be interruptible at any step, and no regex crate
//! offers that. They also fill groups differently: `(a*)+` on `"aa"` leaves group 1 empty in Python.

mod class;
mod compile;
mod escape;
mod matcher;
mod parse;
mod reader;
mod template;

use std::collections::HashMap;

pub use matcher::{Extent, Registers, Search};
pub use template::{Template, TemplatePart};

/// In bytes. Compiling takes time and memory in proportion, and cannot be interrupted.
pub const MAX_PATTERN_LENGTH: usize = 1 << 20;

pub mod flag {
    pub const IGNORE_CASE: i64 = 2;
    pub const LOCALE: i64 = 4;
    pub const MULTILINE: i64 = 8;
    pub const DOT_ALL: i64 = 16;
    pub const UNICODE: i64 = 32;
    pub const VERBOSE: i64 = 64;
    pub const ASCII: i64 = 256;
}

pub struct Regex {
    /// As given, and as the pattern itself sets them.
    pub flags: i64,
    /// The name of each group, from group 1 on.
    pub groups: Vec<Option<Box<str>>>,
    numbers: HashMap<Box<str>, usize>,
    program: compile::Program,
}

#[derive(Debug)]
pub enum RegexError {
    /// An `re.error`, and the byte of the pattern or template that it points at.
    Syntax(String, Option<usize>),
    /// A `ValueError`.
    Flags(&'static str),
    /// An `OverflowError`.
    TooLarge(String),
    /// An `IndexError`: a template names this group, and the pattern has none of that name.
    UnknownGroup(String),
}

type Result<T, E = RegexError> = std::result::Result<T, E>;

impl Regex {
    pub fn new(pattern: &str, flags: i64) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_LENGTH {
            return Err(RegexError::TooLarge(format!(
                "a pattern may have {MAX_PATTERN_LENGTH} bytes at most; use several, or a set of words"
            )));
        }
        let parse::Parsed { tree, flags, groups, numbers } = parse::parse(pattern, flags)?;
        Ok(Self { flags, program: compile::compile(tree, groups.len()), groups, numbers })
    }

    /// Roughly, its memory.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.program.steps.capacity() * size_of::<compile::Step>()
    }

    pub fn group_number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }
}

/// `re.escape`
pub fn needs_escape(c: char) -> bool {
    c.is_ascii() && "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c)
}
