//! A script that passed its checks, or the reasons that it did not.

use std::fmt;
use std::sync::Arc;

use super::Package;
use crate::frontend::{self, Diagnostic, Environment, LocatedDiagnostic, Source, ast};
use crate::ir::{self, Program};

/// A script that passed its checks. It can run any number of times, and clones are cheap.
#[derive(Clone)]
pub struct Workflow {
    pub(crate) program: Arc<Program>,
    /// None where the program was not written as a script.
    pub(crate) module: Option<Arc<ast::Module>>,
    pub(crate) warnings: Vec<Diagnostic>,
    pub(crate) package: Option<Package>,
}

/// A script with errors. `Display` shows them with their source lines, ready for a person to read
/// or a model to repair the script from.
pub struct Rejection {
    pub(crate) source: Source,
    /// The warnings too.
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl Workflow {
    pub(crate) fn compile(source: Source, environment: &Environment<'_>) -> Result<Self, Rejection> {
        let frontend::Checked { module, mut diagnostics, .. } = frontend::check(&source, environment);
        let Some(module) = module else { return Err(Rejection { source, diagnostics }) };
        match ir::lower(&module, source.clone()) {
            Ok(program) => Ok(Self {
                program: Arc::new(program),
                module: Some(Arc::new(module)),
                warnings: diagnostics,
                package: None,
            }),
            Err(ir::TooLarge { span, message }) => {
                diagnostics.push(Diagnostic::error("too-large", span, message));
                Err(Rejection { source, diagnostics })
            }
        }
    }

    /// What it was compiled from.
    pub fn source(&self) -> &Source {
        &self.program.source
    }

    /// What is likely a mistake, in source order.
    pub fn warnings(&self) -> Vec<LocatedDiagnostic> {
        self.warnings.iter().map(|warning| warning.locate(self.source())).collect()
    }
}

impl fmt::Debug for Workflow {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Workflow").field("name", &self.source().name()).finish_non_exhaustive()
    }
}

impl Rejection {
    /// The errors and the warnings, in source order.
    pub fn diagnostics(&self) -> Vec<LocatedDiagnostic> {
        self.diagnostics.iter().map(|diagnostic| diagnostic.locate(&self.source)).collect()
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(frontend::render(&self.source, &self.diagnostics, false).trim_end())
    }
}

impl fmt::Debug for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Rejection {}
