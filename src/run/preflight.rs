//! What is checked before a run starts, so that it is refused before anything is spent.

use super::{Execution, RunRequest, Runner, Workflow};
use crate::agent::DEFAULT_PROFILE;
use crate::frontend::outline::{Known, Step, StepKind};
use crate::frontend::package::Task;
use crate::frontend::{Given, ParameterError, bind_parameters, check_parameters};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Parameters(#[from] ParameterError),
    #[error("{0}")]
    Model(String),
    #[error("{0}")]
    Profile(String),
    #[error("{0}")]
    Rehearsal(String),
    #[error("{0}; or give --model to run every node on another")]
    NodeRuntime(String),
    #[error("this script uses the option `thread`, and this run's agent cannot go on with a conversation")]
    NoThreads,
    #[error(
        "this script runs commands with `shell`, and workers take only agents; \
         run it without workers, or have an agent run the command"
    )]
    CommandsOnWorkers,
    #[error("the workspace `{0}` is a git worktree, and this folder is in no git repository")]
    NoRepository(String),
    #[error(
        "this workflow waits for a person, and their answer needs a state folder: set HOME or XDG_STATE_HOME"
    )]
    NobodyCanAnswer,
}

impl Runner {
    /// Says why this request cannot run here. Otherwise it gives the parameters as a JSON object.
    pub(crate) fn preflight(&self, workflow: &Workflow, request: &RunRequest) -> Result<String, Refusal> {
        let declared = &workflow.program.parameters;
        // A package's run stores its parameters as its `args`.
        let parameters = if workflow.package.is_some() && request.params.is_empty() {
            check_parameters(declared, &request.args)?
        } else {
            let given = request.params.iter().map(|(name, value)| (name.clone(), Given::Text(value.clone())));
            bind_parameters(declared, given)?
        };
        if request.waits_for_approval && self.settings.state_folder.is_none() {
            return Err(Refusal::NobodyCanAnswer);
        }
        let uses_default = workflow.package.is_some() || uses_default_profile(&workflow.outline.steps);
        let named = workflow.outline.uses.profiles.iter().map(String::as_str);
        let mut profiles = named.chain(uses_default.then_some(DEFAULT_PROFILE));
        if let Some(fault) = profiles.find_map(|name| self.settings.profiles.fault_of(name)) {
            return Err(Refusal::Profile(fault));
        }
        if self.settings.execution.is_real() {
            self.check_steps(workflow)?;
        }
        Ok(parameters)
    }

    fn check_steps(&self, workflow: &Workflow) -> Result<(), Refusal> {
        let (settings, uses) = (&self.settings, &workflow.outline.uses);
        if matches!(settings.execution, Execution::Workers(_)) && !uses.commands.is_empty() {
            return Err(Refusal::CommandsOnWorkers);
        }
        let mut models = uses.models.iter().map(|model| Some(model.as_str())).chain([None]);
        if uses.has_threads && !models.any(|model| self.agent.can_continue(model)) {
            return Err(self.agent.check_model(None).map_or_else(Refusal::Model, |()| Refusal::NoThreads));
        }
        let mut asks = !uses.questions.is_empty();
        if let Some(package) = &workflow.package {
            for node in package.graph.agents() {
                let refusal = if settings.overrides_runtimes { Refusal::Model } else { Refusal::NodeRuntime };
                let model = (!settings.overrides_runtimes).then(|| node.declared_model());
                self.agent.check_model(model.as_deref()).map_err(refusal)?;
            }
            if let Some(name) = package.graph.agents().find_map(|node| node.workspace.as_ref())
                && !crate::git::is_in_repository(&settings.workspace)
            {
                return Err(Refusal::NoRepository(name.clone()));
            }
            asks = package.graph.executions.iter().any(|node| matches!(node.task, Task::Approval(_)));
        }
        if asks && settings.state_folder.is_none() && !settings.tools.gate.has_approver() {
            return Err(Refusal::NobodyCanAnswer);
        }
        Ok(())
    }
}

fn uses_default_profile(steps: &[Step]) -> bool {
    steps.iter().any(|step| match &step.kind {
        StepKind::Agent(agent) if agent.profile == Known::Absent => true,
        _ => uses_default_profile(&step.steps),
    })
}
