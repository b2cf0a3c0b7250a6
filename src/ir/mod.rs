//! The async IR: its instructions, lowering from a syntax tree, and the text dump.

use std::fmt;

use crate::frontend::{Source, Span, ast::Module};

/// A lowered script. Its `Display` is the IR dump.
pub struct Program {
    pub source: Source,
    /// The literal titles of `phase(...)` calls, in source order.
    pub phases: Vec<String>,
}

/// A function needs more registers or operands than the IR can number.
#[derive(Debug)]
pub struct TooLarge {
    pub span: Span,
    pub message: String,
}

/// Lowers a module that the front end passed without errors.
pub fn lower(_module: &Module, source: Source) -> Result<Program, TooLarge> {
    Ok(Program { source, phases: Vec::new() })
}

impl fmt::Display for Program {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}
