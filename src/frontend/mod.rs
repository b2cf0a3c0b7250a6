//! Text to a checked syntax tree. Nothing here does I/O.

mod advice;
pub mod ast;
mod call_sites;
mod commands;
mod diagnostic;
mod environment;
mod filter;
mod fix;
mod flow;
mod limits;
mod link;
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
mod uses;
mod validate;
pub mod visit;

pub use call_sites::is_checked_by_name;
pub use commands::{Command, CommandPattern, GivenParameters};
pub use diagnostic::{Diagnostic, Edit, LocatedDiagnostic, Severity, nearest, suggestion};
pub use environment::{Environment, Library};
pub use fix::fix;
pub use limits::{MAX_SOURCE_BYTES, with_stack_for, with_stack_room};
pub use link::{Callee, Resolve};
pub use lints::RULES;
#[cfg(test)]
pub use options::options_table;
pub use options::{
    CallOption, CallOptions, GivenOptions, OptionKind, OutputCheck, Policy, is_artifact_name, options_of,
};
pub use parameters::{
    Given, ParameterError, ParameterType, WorkflowParameter, bind_parameters, check_parameters,
    declared_parameters,
};
pub use render::{printable, render};
pub use source::{Source, Span};

#[derive(Default)]
pub struct Checked {
    /// Present when no diagnostic is an error.
    pub module: Option<ast::Module>,
    /// In source order.
    pub diagnostics: Vec<Diagnostic>,
    pub parameters: Vec<WorkflowParameter>,
    pub outline: outline::Outline,
    /// Every workflow that it calls, also through others.
    pub callees: Vec<Callee>,
    result: flow::Shape,
}

/// Checks a script, and the workflows that it calls.
pub fn check(source: &Source, environment: &Environment<'_>, resolve: Resolve<'_>) -> Checked {
    let mut linker = link::Linker::new(resolve);
    let checked = environment.with_memory(|environment| check_with(source, environment, &mut linker));
    Checked { callees: linker.callees.into_linked(), ..checked }
}

fn check_with(source: &Source, environment: &Environment<'_>, linker: &mut link::Linker<'_>) -> Checked {
    let parse::Parsed { mut module, declarations, comments, refusals: mut diagnostics } =
        match parse::parse(source) {
            Ok(parsed) => parsed,
            Err(error) => return Checked { diagnostics: vec![*error], ..Checked::default() },
        };
    let (outline, result) = limits::with_levels(module.depth, || {
        scopes::resolve(&mut module, &declarations, &mut diagnostics);
        validate::validate(&module, &mut diagnostics);
        filter::filter(&module, &mut diagnostics);
        let sites = call_sites::CallSites::of(&module);
        linker.link(&sites, environment);
        let callees = &linker.callees;
        let commands = commands::find(&module, &sites, callees);
        let facts = flow::analyze(&module, environment, callees, &commands);
        let script = lints::Script { source, module: &module, sites: &sites, commands: &commands, callees };
        lints::run(script, environment, &facts, &mut diagnostics);
        let uses = uses::gather(&sites, &facts, commands, callees);
        (outline::Outline { uses, ..facts.outline }, facts.result)
    });
    diagnostics
        .retain(|diagnostic| diagnostic.is_error() || !noqa::is_silenced(diagnostic, source, &comments));
    diagnostics.sort_by_key(|diagnostic| (diagnostic.severity, diagnostic.span));
    diagnostics.truncate(limits::MAX_DIAGNOSTICS);
    diagnostics.sort_by_key(|diagnostic| diagnostic.span.start);
    let parameters = parameters::of_module(&module, source);
    let module = (!diagnostics.iter().any(Diagnostic::is_error)).then_some(module);
    Checked { module, diagnostics, parameters, outline, callees: Vec::new(), result }
}

/// The tree of code that is part of kinflow, and so needs no checks.
pub fn parse_built_in(text: &str) -> Option<ast::Module> {
    let parse::Parsed { mut module, declarations, .. } = parse::parse(&Source::new("", text)).ok()?;
    scopes::resolve(&mut module, &declarations, &mut Vec::new());
    Some(module)
}
