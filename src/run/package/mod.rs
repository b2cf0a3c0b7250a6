//! `WORKFLOW.yaml` packages: finding, writing, compiling and storing them.

mod discover;
mod draft;
mod folder;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use discover::{PackageScope, Packages};
pub use draft::{PACKAGE_INSTRUCTIONS, PackageDraft};
pub use folder::{PackageFolder, PackageReport};
pub use plan::PlannedNode;

use super::{Caps, Rejection, RunSettings, Script, Workflow};
use crate::frontend::Span;
use crate::frontend::package::{self, Graph, ReadFile};
use crate::frontend::{Diagnostic, Source};
use crate::ir;

/// What a [`Workflow`] that was written as a package has beside its program.
#[derive(Clone, Debug)]
pub struct Package {
    pub graph: Arc<Graph>,
}

/// The run's settings that bear on its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackageSettings {
    /// For each attempt of a node without `timeoutMs`.
    pub node_timeout: Duration,
    pub approval_timeout: Duration,
    /// Every agent runs on the run's own model, whatever runtime it declares.
    pub overrides_runtimes: bool,
}

/// With the definition's text, all that a later run needs in place of the package.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub id: String,
    pub hash: String,
    pub files: BTreeMap<String, String>,
    pub settings: PackageSettings,
}

impl Workflow {
    /// Checks and lowers a `WORKFLOW.yaml`. `id` is the name of its folder, if it has one.
    pub(crate) fn compile_package(
        source: Source,
        id: Option<&str>,
        read_file: ReadFile<'_>,
    ) -> Result<Self, Rejection> {
        let lowered = package::check(&source, id, read_file).and_then(|graph| {
            let too_large =
                |ir::TooLarge { span, message }| vec![Diagnostic::error("too-large", span, message)];
            Ok((ir::lower_package(&graph, source.clone()).map_err(too_large)?, graph))
        });
        let (program, graph) = lowered.map_err(|diagnostics| Rejection { source, diagnostics })?;
        let warnings = graph.warnings();
        let package = Package { graph: Arc::new(graph) };
        Ok(Self { program: Arc::new(program), outline: Arc::default(), warnings, package: Some(package) })
    }
}

impl Rejection {
    /// For a fault that has no place in the file.
    fn of_package(source: Source, message: String) -> Self {
        Self { source, diagnostics: vec![Diagnostic::error("invalid-package", Span::default(), message)] }
    }
}

impl Revision {
    /// The workflow that a run stored. It reads no file.
    pub fn compile(&self, script: &Script) -> Result<Workflow, Rejection> {
        let read_file =
            |path: &str| self.files.get(path).cloned().ok_or_else(|| "it was not stored".to_owned());
        let source = Source::new(&script.name, &script.source);
        let workflow = Workflow::compile_package(source.clone(), Some(&self.id), &read_file)?;
        if workflow.package.as_ref().is_none_or(|package| package.graph.hash != self.hash) {
            let message = format!("the stored revision of `{}` no longer has its hash", self.id);
            return Err(Rejection::of_package(source, message));
        }
        Ok(workflow)
    }
}

impl Package {
    /// The caps that hold in place of a script's. Nodes have time limits of their own, and the
    /// usual number of agents is left for subagents.
    pub fn caps(&self) -> Caps {
        let usual = Caps::default();
        let max_agents = usual.max_agents + self.graph.agents().count() as u64;
        Caps { max_parallel: 1, max_agents, timeout: Duration::from_secs(u32::MAX.into()), ..usual }
    }

    /// The runtime of its agents, if they all declare the same.
    pub fn only_runtime(&self) -> Option<&'static str> {
        let first = self.graph.agents().next()?.runtime();
        self.graph.agents().all(|agent| agent.runtime() == first).then_some(first)
    }

    pub(super) fn revision(&self, settings: &RunSettings) -> Revision {
        let Graph { id, hash, files, .. } = &*self.graph;
        let RunSettings { node_timeout, approval_timeout, overrides_runtimes, .. } = *settings;
        let settings = PackageSettings { node_timeout, approval_timeout, overrides_runtimes };
        Revision { id: id.clone(), hash: hash.clone(), files: files.clone(), settings }
    }
}
