//! A script's text to a program, with the workflows that it calls.

use super::{Program, TooLarge, lower};
use crate::frontend::{self, Diagnostic, Environment, Source, outline::Outline};

pub struct Compiled {
    pub program: Program,
    pub outline: Outline,
    pub warnings: Vec<Diagnostic>,
}

/// Checks, links and lowers a script. An error holds the warnings too.
pub fn compile(
    source: Source,
    environment: &Environment<'_>,
    _resolve: &dyn Fn(&str) -> Result<Source, String>,
) -> Result<Compiled, Vec<Diagnostic>> {
    let frontend::Checked { module, mut diagnostics, .. } = frontend::check(&source, environment);
    let Some(module) = module else { return Err(diagnostics) };
    match lower(&module, source) {
        Ok(program) => {
            Ok(Compiled { program, outline: frontend::outline(&module, environment), warnings: diagnostics })
        }
        Err(TooLarge { span, message }) => {
            diagnostics.push(Diagnostic::error("too-large", span, message));
            Err(diagnostics)
        }
    }
}
