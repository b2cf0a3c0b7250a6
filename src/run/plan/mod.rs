//! What a run would do: the script's outline, made exact where a rehearsal can do that.

mod mermaid;
mod rehearsal;
mod steps;
mod text;
mod warnings;

#[cfg(feature = "cli")]
pub(crate) use text::counted;

use serde::Serialize;

use self::rehearsal::Rehearsal;
use super::{PlannedNode, RunRequest, Runner, Status, StoreError, Workflow};
use crate::agent::tools::Mode;
use crate::frontend::LocatedDiagnostic;

/// `Display` gives it as plain text, without the diagnostics.
#[derive(Debug, Serialize)]
pub struct Plan {
    pub name: String,
    /// The literal titles of the script's phases.
    pub phases: Vec<String>,
    pub agents: PlannedCount,
    pub max_agents: u64,
    pub max_parallel: usize,
    /// The model of the calls that name none.
    pub model: Option<String>,
    pub mode: Mode,
    pub steps: Vec<PlannedStep>,
    pub rehearsal: RehearsalSummary,
    pub resume: Option<ResumePlan>,
    pub warnings: Vec<String>,
    pub diagnostics: Vec<LocatedDiagnostic>,
}

/// How many agents run, if none fails and nothing raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct PlannedCount {
    /// Set when no answer can change the count.
    pub exact: Option<u64>,
    pub min: u64,
    pub max: Option<u64>,
    /// The loop, condition or list that decides.
    pub depends_on_line: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct PlannedStep {
    #[serde(flatten)]
    pub kind: PlannedKind,
    pub line: u32,
    /// For this step and those below it, over all repetitions.
    pub agents: PlannedCount,
    pub steps: Vec<PlannedStep>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PlannedKind {
    Agent(PlannedAgent),
    Node(PlannedNode),
    Phase {
        /// None if it is computed.
        title: Option<String>,
    },
    Parallel,
    Pipeline,
    Loop,
    /// Runs only on a condition.
    Branch,
    /// May run agents, and could not be followed.
    Unknown,
}

/// None stands for what only the run can tell.
#[derive(Debug, Serialize)]
pub struct PlannedAgent {
    pub label: Option<String>,
    pub profile: Option<String>,
    /// `default` for the run's own.
    pub model: Option<String>,
    pub schema: Option<bool>,
    pub worktree: Option<bool>,
    pub may_write: Option<bool>,
}

/// How the script fared on simulated answers.
#[derive(Debug, Serialize)]
pub struct RehearsalSummary {
    pub status: Status,
    pub agents: u64,
}

#[derive(Debug, Serialize)]
pub struct ResumePlan {
    pub run_id: String,
    /// The counts of the calls that are certain.
    pub replayed: u64,
    pub live: u64,
    pub calls: Vec<PlannedCall>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlannedCall {
    pub path: String,
    pub label: String,
    pub line: u32,
    pub replays: bool,
    /// Why it would not replay.
    pub reason: Option<String>,
    /// False for a call that comes after a live one, whose real answer may change or prevent it.
    pub certain: bool,
}

impl Runner {
    /// The plan of a run at which a person is there to give agents permission.
    pub(crate) async fn plan_attended(
        &self,
        workflow: &Workflow,
        request: &RunRequest,
    ) -> Result<Plan, StoreError> {
        self.plan(workflow, request, true).await
    }

    /// What [`Self::run`] would do with this request. It calls no model and writes nothing.
    /// `can_ask` says whether a person would be there to give agents permission.
    pub async fn plan(
        &self,
        workflow: &Workflow,
        request: &RunRequest,
        can_ask: bool,
    ) -> Result<Plan, StoreError> {
        let rehearsal = Rehearsal::of(self, workflow, request).await?;
        let (steps, agents) = match &workflow.package {
            Some(package) => package.planned(workflow.source()),
            None => steps::planned(self, workflow, &rehearsal),
        };
        let certain = |replays| {
            rehearsal.calls.iter().filter(|call| call.certain && call.replays == replays).count() as u64
        };
        let resume = rehearsal.resumed_from.clone().map(|run_id| ResumePlan {
            run_id,
            replayed: certain(true),
            live: certain(false),
            calls: rehearsal.calls.clone(),
        });
        let source = workflow.source();
        let mut plan = Plan {
            name: source.name().to_owned(),
            phases: workflow.program.phases.clone(),
            agents,
            max_agents: self.caps.max_agents,
            max_parallel: self.caps.max_parallel,
            model: if self.simulated { Some("simulated".into()) } else { self.model.clone() },
            mode: self.tools.mode,
            steps,
            rehearsal: RehearsalSummary {
                status: rehearsal.outcome.status,
                agents: rehearsal.calls.len() as u64,
            },
            resume,
            warnings: Vec::new(),
            diagnostics: workflow.warnings.iter().map(|warning| warning.locate(source)).collect(),
        };
        plan.warnings = warnings::find(self, &plan, &rehearsal, can_ask);
        Ok(plan)
    }
}
