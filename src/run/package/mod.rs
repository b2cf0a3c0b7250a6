//! `WORKFLOW.yaml` packages: finding and writing them, and what their nodes ask of a run.

mod discover;
mod draft;
mod folder;
mod nodes;
mod plan;
mod question;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use discover::{PackageScope, Packages};
pub use draft::{PACKAGE_INSTRUCTIONS, PackageDraft};
pub use folder::{PackageFolder, PackageReport};
pub(super) use nodes::Nodes;
pub use plan::PlannedNode;

use super::{Caps, Rejection, Runner, Script, Status, Workflow};
use crate::frontend::package::{self, Execution, Graph, ReadFile};
use crate::frontend::{Diagnostic, Source, suggestion};
use crate::ir;

/// What a [`Workflow`] that was written as a package has beside its program.
#[derive(Clone, Debug)]
pub struct Package {
    pub graph: Arc<Graph>,
    pub settings: PackageSettings,
}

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

impl Default for PackageSettings {
    fn default() -> Self {
        let half_an_hour = Duration::from_secs(30 * 60);
        Self { node_timeout: half_an_hour, approval_timeout: half_an_hour, overrides_runtimes: false }
    }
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
        let package = Package { graph: Arc::new(graph), settings: PackageSettings::default() };
        Ok(Self { program: Arc::new(program), module: None, warnings, package: Some(package) })
    }
}

impl Revision {
    /// The workflow that a run stored. It reads no file.
    pub fn compile(&self, script: &Script) -> Result<Workflow, String> {
        let read_file =
            |path: &str| self.files.get(path).cloned().ok_or_else(|| "it was not stored".to_owned());
        let source = Source::new(&script.name, &script.source);
        let mut workflow = Workflow::compile_package(source, Some(&self.id), &read_file)
            .map_err(|rejection| rejection.to_string())?;
        let package = workflow.package.as_mut().filter(|package| package.graph.hash == self.hash);
        package
            .ok_or_else(|| format!("the stored revision of `{}` no longer has its hash", self.id))?
            .settings = self.settings;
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

    /// The `args` of a run with these parameters.
    pub fn args(&self, parameters: &[(String, String)]) -> Result<String, String> {
        let mut by_name = BTreeMap::new();
        for (name, value) in parameters {
            if by_name.insert(name.clone(), value.clone()).is_some() {
                return Err(format!("the parameter `{name}` is given twice"));
            }
        }
        self.check_parameters(&by_name)?;
        if by_name.is_empty() {
            return Ok(String::new());
        }
        serde_json::to_string(&by_name).map_err(|error| error.to_string())
    }

    fn check_parameters(&self, given: &BTreeMap<String, String>) -> Result<(), String> {
        let Graph { id, parameters, .. } = &*self.graph;
        if let Some(unknown) = given.keys().find(|name| !parameters.contains(name)) {
            let advice = match parameters.is_empty() {
                true => "it takes none".to_owned(),
                false => suggestion(unknown, parameters.iter().map(String::as_str), "it takes"),
            };
            return Err(format!("the package `{id}` has no parameter `{unknown}`; {advice}"));
        }
        let missing = parameters.iter().filter(|name| !given.contains_key(*name));
        match missing.map(|name| format!(" --param {name}=VALUE")).collect::<String>() {
            flags if flags.is_empty() => Ok(()),
            flags => Err(format!("the package `{id}` needs{flags}")),
        }
    }

    /// Says why a run that ended so may not be retried, or with `is_retry` false, resumed.
    pub fn check_continuation(run_id: &str, status: Status, is_retry: bool) -> Result<(), String> {
        match status {
            Status::Error => Ok(()),
            Status::Cancelled | Status::Interrupted if !is_retry => Ok(()),
            Status::Cancelled | Status::Interrupted => Err(format!(
                "run {run_id} was {status}, and only a failed run can be retried; use `kinflow runs resume {run_id}`"
            )),
            _ => Err(format!(
                "run {run_id} is {status}, so there is nothing to go on from; `kinflow runs rerun {run_id}` runs it again"
            )),
        }
    }

    pub(super) fn revision(&self) -> Revision {
        let Graph { id, hash, files, .. } = &*self.graph;
        Revision { id: id.clone(), hash: hash.clone(), files: files.clone(), settings: self.settings }
    }

    /// Finds what would stop the run half way, before anything is spent.
    pub(super) fn preflight(
        &self,
        runner: &Runner,
        args: &str,
        resumed: Option<&str>,
        is_real: bool,
    ) -> Result<(), String> {
        let given = if args.is_empty() { Ok(BTreeMap::new()) } else { serde_json::from_str(args) };
        self.check_parameters(&given.map_err(|_| "a package's `args` is a JSON object of its parameters")?)?;
        let agents = || self.graph.agents();
        if let Some(run_id) = resumed
            && let Some(writer) = agents().find(|agent| agent.may_write() && agent.workspace.is_none())
        {
            return Err(format!(
                "run {run_id} cannot be continued: the node `{}` writes to the source workspace, which may hold half \
                 of its work, and not to a named workspace; look at the folder, then use `kinflow runs rerun {run_id}`",
                writer.id
            ));
        }
        if !is_real {
            return Ok(());
        }
        let mut models: Vec<_> = agents().map(|agent| self.model_of(agent)).collect();
        models.sort();
        models.dedup();
        for model in models {
            let way_out = if model.is_some() { "; or give --model to run every node on another" } else { "" };
            runner.agent.check_model(model.as_deref()).map_err(|cause| cause + way_out)?;
        }
        if let Some(name) = agents().find_map(|agent| agent.workspace.as_ref())
            && git2::Repository::discover(&runner.workspace)
                .is_err_and(|error| error.code() == git2::ErrorCode::NotFound)
        {
            return Err(format!(
                "the workspace `{name}` is a git worktree, and this folder is in no git repository"
            ));
        }
        let has_approval = self
            .graph
            .executions
            .iter()
            .any(|execution| matches!(execution.task, package::Task::Approval(_)));
        if has_approval && runner.state_folder.is_none() {
            return Err("approvals need a state folder: set HOME or XDG_STATE_HOME".into());
        }
        Ok(())
    }

    /// None for the run's own.
    fn model_of(&self, agent: &package::AgentNode) -> Option<String> {
        (!self.settings.overrides_runtimes).then(|| agent.declared_model())
    }

    pub(super) fn execution(&self, node: usize) -> &Execution {
        &self.graph.executions[node]
    }

    /// Why no recorded answer may serve this execution.
    pub(super) fn never_replayed(&self, node: usize) -> Option<&'static str> {
        let execution = self.execution(node);
        match execution.agent() {
            None => Some("an approval is asked for again"),
            _ if execution.iteration.is_some() => Some("a loop starts over"),
            Some(agent) if agent.may_write() => Some("it may write"),
            Some(agent) => agent.workspace.as_ref().map(|_| super::replay::IN_WORKTREE),
        }
    }
}
