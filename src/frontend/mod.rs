//! Text to a checked syntax tree. Nothing here does I/O.

mod advice;
pub mod ast;
mod diagnostic;
mod environment;
mod filter;
mod limits;
mod lints;
pub mod outline;
pub mod package;
mod parse;
mod primitives;
mod render;
mod scopes;
mod source;
mod validate;
pub mod visit;

pub use diagnostic::{Diagnostic, Edit, LocatedDiagnostic, Severity, nearest};
pub use environment::{Environment, Library};
pub use limits::{MAX_SOURCE_BYTES, with_stack_for};
pub use primitives::{AGENT_OPTIONS, is_artifact_name};
pub use render::{printable, render};
pub use source::{Source, Span};

pub struct Checked {
    /// Present when no diagnostic is an error.
    pub module: Option<ast::Module>,
    /// In source order.
    pub diagnostics: Vec<Diagnostic>,
}

pub fn check(source: &Source, environment: &Environment<'_>) -> Checked {
    let parse::Parsed { mut module, declarations, comments: _, refusals: mut diagnostics } =
        match parse::parse(source) {
            Ok(parsed) => parsed,
            Err(error) => return Checked { module: None, diagnostics: vec![*error] },
        };
    limits::with_levels(module.depth, || {
        scopes::resolve(&mut module, &declarations, &mut diagnostics);
        validate::validate(&module, &mut diagnostics);
        filter::filter(&module, &mut diagnostics);
        lints::unknown_name::check(&module, environment.library, &mut diagnostics);
    });
    diagnostics.sort_by_key(|diagnostic| diagnostic.span);
    diagnostics.truncate(limits::MAX_DIAGNOSTICS);
    Checked { module: diagnostics.is_empty().then_some(module), diagnostics }
}

/// The outline of a module that passed [`check`].
pub fn outline(_module: &ast::Module, _environment: &Environment<'_>) -> outline::Outline {
    let cause = Some(outline::Cause { span: Span::default(), by_answer: true });
    outline::Outline { steps: Vec::new(), agents: outline::Count { min: 0, max: None, cause } }
}
