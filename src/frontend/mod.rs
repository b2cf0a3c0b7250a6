//! Text to a checked syntax tree. Nothing here does I/O.

mod advice;
pub mod ast;
mod commands;
mod diagnostic;
mod environment;
mod filter;
mod fix;
mod flow;
mod limits;
mod lints;
mod noqa;
mod options;
pub mod outline;
pub mod package;
mod parameters;
mod parse;
mod render;
mod scopes;
mod source;
#[cfg(test)]
mod tests;
mod validate;
pub mod visit;

pub use commands::{Command, CommandPattern, GivenParameters};
pub use diagnostic::{Diagnostic, Edit, LocatedDiagnostic, Severity, nearest, suggestion};
pub use environment::{Environment, Library};
pub use fix::fix;
pub use limits::{MAX_SOURCE_BYTES, with_stack_for, with_stack_room};
pub use lints::RULES;
pub use options::{
    CallOption, CallOptions, GivenOptions, OptionKind, OutputCheck, Policy, is_artifact_name, options_of,
};
pub use parameters::{
    Given, ParameterError, ParameterType, WorkflowParameter, bind_parameters, check_parameters,
    declared_parameters,
};
pub use render::{printable, render};
pub use source::{Source, Span};

pub struct Checked {
    /// Present when no diagnostic is an error.
    pub module: Option<ast::Module>,
    /// In source order.
    pub diagnostics: Vec<Diagnostic>,
}

pub fn check(source: &Source, environment: &Environment<'_>) -> Checked {
    let parse::Parsed { mut module, declarations, comments, refusals: mut diagnostics } =
        match parse::parse(source) {
            Ok(parsed) => parsed,
            Err(error) => return Checked { module: None, diagnostics: vec![*error] },
        };
    limits::with_levels(module.depth, || {
        scopes::resolve(&mut module, &declarations, &mut diagnostics);
        validate::validate(&module, &mut diagnostics);
        filter::filter(&module, &mut diagnostics);
        environment.with_memory(|environment| lints::run(source, &module, environment, &mut diagnostics));
    });
    diagnostics
        .retain(|diagnostic| diagnostic.is_error() || !noqa::is_silenced(diagnostic, source, &comments));
    diagnostics.sort_by_key(|diagnostic| (diagnostic.severity, diagnostic.span));
    diagnostics.truncate(limits::MAX_DIAGNOSTICS);
    diagnostics.sort_by_key(|diagnostic| diagnostic.span.start);
    Checked { module: (!diagnostics.iter().any(Diagnostic::is_error)).then_some(module), diagnostics }
}

/// The outline of a module that passed [`check`].
pub fn outline(module: &ast::Module, environment: &Environment<'_>) -> outline::Outline {
    with_stack_for(module, || {
        environment.with_memory(|environment| flow::analyze(module, environment).outline)
    })
}
