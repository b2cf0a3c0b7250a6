//! A script's text to a program, with the workflows that it calls.

use super::{Program, TooLarge, lower::lower};
use crate::frontend::{self, Checked, Diagnostic, Environment, Resolve, Source, outline::Outline};

pub struct Compiled {
    pub program: Program,
    pub outline: Outline,
    pub warnings: Vec<Diagnostic>,
}

/// Checks, links and lowers a script. An error holds the warnings too.
pub fn compile(
    source: Source,
    environment: &Environment<'_>,
    resolve: Resolve<'_>,
) -> Result<Compiled, Vec<Diagnostic>> {
    let Checked { module, mut diagnostics, parameters, outline, callees, .. } =
        frontend::check(&source, environment, resolve);
    let Some(module) = module else { return Err(diagnostics) };
    match lower(&module, source, parameters, callees) {
        Ok(mut program) => {
            program.commands = outline.uses.commands.iter().map(|command| command.pattern.clone()).collect();
            Ok(Compiled { program, outline, warnings: diagnostics })
        }
        Err(TooLarge { span, message }) => {
            diagnostics.push(Diagnostic::error("too-large", span, message));
            Err(diagnostics)
        }
    }
}
