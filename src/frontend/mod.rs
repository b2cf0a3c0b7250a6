//! Text to a checked syntax tree. Nothing here does I/O.

pub mod ast;
mod diagnostic;
mod environment;
mod render;
mod source;
pub mod visit;

pub use diagnostic::{Diagnostic, Edit, LocatedDiagnostic, Severity, nearest};
pub use environment::{Environment, Library};
pub use render::{printable, render};
pub use source::{Source, Span};

pub struct Checked {
    /// Present when no diagnostic is an error.
    pub module: Option<ast::Module>,
    /// In source order.
    pub diagnostics: Vec<Diagnostic>,
}

pub fn check(_source: &Source, _environment: &Environment<'_>) -> Checked {
    Checked { module: None, diagnostics: vec![Diagnostic::error("syntax", Span::default(), "no parser yet")] }
}
