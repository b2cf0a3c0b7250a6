//! Lowering: a checked syntax tree to register code.

mod assignment;
mod builder;
mod call;
mod comprehension;
mod condition;
mod definition;
mod exceptions;
mod expression;
mod loops;
mod pattern;
mod script;
mod statement;
mod tables;
mod usage;
mod variables;

use builder::Builder;
pub use script::lower;
use tables::Tables;
use usage::Usage;
use variables::{Assigned, Storage};

use super::Function;
use crate::frontend::{Span, ast::Module};

/// A function needs more registers or operands than the IR can number.
#[derive(Debug)]
pub struct TooLarge {
    pub span: Span,
    pub message: String,
}

struct Lowering<'m> {
    module: &'m Module,
    usage: Usage,
    tables: &'m mut Tables,
    /// The function that is being written.
    builder: Builder,
    functions: &'m mut Vec<Function>,
    assigned: Assigned,
    phases: Vec<(Span, String)>,
    /// The source of the instructions that are emitted next.
    span: Span,
    /// Lowering goes on after this is set, so that no step has to return a `Result`.
    too_large: Option<TooLarge>,
}

impl Lowering<'_> {
    /// Lowers one node: its instructions point at `span`, and its temporaries end with it.
    fn node<T>(&mut self, span: Span, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.span, span);
        let temporaries = self.builder.temporaries_in_use;
        let result = lower(self);
        self.builder.temporaries_in_use = temporaries;
        self.span = outer;
        result
    }

    fn refuse(&mut self, message: &str) {
        self.too_large.get_or_insert_with(|| TooLarge { span: self.span, message: message.into() });
    }
}
