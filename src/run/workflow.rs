//! A script that passed its checks, or the reasons that it did not.

use std::fmt;
use std::sync::Arc;

use super::Package;
use crate::frontend::outline::Outline;
use crate::frontend::{self, Diagnostic, LocatedDiagnostic, Source};
use crate::ir::Program;

/// A script that passed its checks. It can run any number of times, and clones are cheap.
#[derive(Clone)]
pub struct Workflow {
    pub(crate) program: Arc<Program>,
    /// Empty for a package.
    pub(crate) outline: Arc<Outline>,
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
