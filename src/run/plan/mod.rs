//! What a run would do: the script's outline, made exact where a rehearsal can do that.

mod cost;
mod mermaid;
mod preview;
mod rehearsal;
mod steps;
mod text;
mod warnings;

pub use text::counted;

use std::time::Duration;

use indexmap::IndexSet;
use serde::Serialize;

use self::cost::PlannedCost;
use self::rehearsal::Rehearsal;
use super::{PlannedNode, RunRequest, Runner, Status, StepKind, StoreError, Workflow};
use crate::agent::tools::Mode;
use crate::agent::{Dollars, Effort};
use crate::frontend::LocatedDiagnostic;

/// A person is waiting for the plan.
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// Checking what agents read can mean hashing a whole workspace.
const TIME_LIMIT_WITH_RESUME: Duration = Duration::from_secs(60);

/// What a run would do. `Display` gives it as plain text, without the diagnostics, and `Serialize`
/// as `kinflow plan --json` prints it, with each step.
#[derive(Debug, Serialize)]
pub struct Plan {
    /// The script's name.
    pub name: String,
    /// The literal titles of the script's phases.
    pub phases: Vec<String>,
    /// How many agents it calls.
    pub agents: PlannedCount,
    /// The cap on agents.
    pub max_agents: u64,
    /// The cap on agents in flight.
    pub max_parallel: usize,
    /// The cap on what it costs.
    pub max_cost: Option<Dollars>,
    /// The model of the calls that name none.
    pub model: Option<String>,
    /// The effort of the calls that name none.
    pub effort: Option<Effort>,
    /// What agents may do without asking.
    pub mode: Mode,
    /// The parameters of `main`, as it declares them.
    pub parameters: Vec<String>,
    /// Every command that the script can run, with `…` for an argument that it computes.
    pub commands: Vec<String>,
    pub(crate) cost: PlannedCost,
    pub(crate) steps: Vec<PlannedStep>,
    pub(crate) rehearsal: RehearsalSummary,
    /// Set if the request resumes a run.
    pub resume: Option<ResumePlan>,
    /// What a person should hear first, such as a crash on simulated answers.
    pub warnings: Vec<String>,
    /// The script's own warnings.
    pub diagnostics: Vec<LocatedDiagnostic>,
    /// Why the run would be refused.
    #[serde(skip)]
    pub(crate) refusal: Option<String>,
}

/// How many agents run, if none fails and nothing raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PlannedCount {
    /// Set when no answer can change the count.
    pub exact: Option<u64>,
    /// The fewest.
    pub min: u64,
    /// The most, if that is known.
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
    Command {
        command: String,
    },
    Question {
        /// None if it is computed.
        question: Option<String>,
    },
    Workflow {
        name: String,
    },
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
    /// None also where the call names none.
    pub effort: Option<String>,
    pub thread: Option<String>,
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

/// What an earlier run's answers would save.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ResumePlan {
    /// The earlier run.
    pub run_id: String,
    /// The calls that are certain to replay.
    pub replayed: u64,
    /// The calls that are certain to run, afresh or from their last turn.
    pub live: u64,
    /// Each call, in the order that the script makes them.
    pub calls: Vec<PlannedCall>,
}

/// One call of a resumed run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlannedCall {
    /// An agent, a command or a question.
    pub kind: StepKind,
    /// Where in the script's structure it is made.
    pub path: String,
    /// `opts.label`, or the start of the prompt.
    pub label: String,
    /// Its line in the script.
    pub line: u32,
    /// Whether a recorded answer would serve it.
    pub replays: bool,
    /// Whether it was cut off, and would go on from its last turn.
    pub goes_on: bool,
    /// Why it would not replay.
    pub reason: Option<String>,
    /// False for a call that comes after a live one, whose real answer may change or prevent it.
    pub certain: bool,
    #[serde(skip)]
    has_started: bool,
}

impl Runner {
    /// What [`Self::run`] would do with this request. The script is run once on simulated answers:
    /// no agent is called, and nothing is written.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use kinflow::{RunRequest, Runner, Source, agent::Simulator};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let runner = Runner::new(".", Arc::new(Simulator::default()));
    /// let script = "async def main():
    ///     return str(await parallel([agent(f'Review {file}') for file in args.split()]))";
    /// let workflow = runner.compile(Source::new("review.py", script), false)?;
    /// let plan = runner.plan(&workflow, &RunRequest::new("a.py b.py c.py")).await?;
    /// assert_eq!(plan.agents.exact, Some(3));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the run to resume cannot be found or read.
    pub async fn plan(&self, workflow: &Workflow, request: &RunRequest) -> Result<Plan, StoreError> {
        let limit = if request.resume.is_some() { TIME_LIMIT_WITH_RESUME } else { TIME_LIMIT };
        let rehearsal = Rehearsal::of(self, workflow, request.for_rehearsal(), limit).await?;
        let (outline, declared) = (&workflow.outline, &workflow.program.parameters);
        let (steps, agents) = match &workflow.package {
            Some(package) => package.planned_steps(workflow.source(), &self.settings),
            None => steps::planned(self, workflow, outline, &rehearsal),
        };
        let checked = self.preflight(workflow, request).map_err(|refusal| refusal.to_string());
        let given = checked.clone().unwrap_or_default();
        let commands: IndexSet<_> =
            outline.uses.commands.iter().map(|command| command.shown(&given)).collect();
        let (warnings, refusal) = warnings::find(self, workflow, outline, &rehearsal, checked.err());
        Ok(Plan {
            name: workflow.source().name().to_owned(),
            phases: workflow.program.phases.clone(),
            agents,
            max_agents: self.caps.max_agents,
            max_parallel: self.caps.max_parallel,
            max_cost: self.caps.max_cost,
            model: if self.is_simulated() { Some("simulated".into()) } else { self.settings.model.clone() },
            effort: self.settings.launch.as_ref().and_then(|launch| launch.agents.effort),
            mode: self.settings.tools.mode,
            parameters: declared.iter().map(ToString::to_string).collect(),
            commands: commands.into_iter().collect(),
            cost: cost::planned(self, workflow, outline, &rehearsal),
            steps,
            rehearsal: RehearsalSummary {
                status: rehearsal.outcome.status,
                agents: rehearsal.agent_calls().count() as u64,
            },
            resume: rehearsal.notes.resumed_from.map(|run_id| ResumePlan::new(run_id, rehearsal.notes.calls)),
            warnings,
            refusal,
            diagnostics: workflow.warnings(),
        })
    }
}

impl ResumePlan {
    fn new(run_id: String, calls: Vec<PlannedCall>) -> Self {
        let certain =
            |replays| calls.iter().filter(|call| call.certain && call.replays == replays).count() as u64;
        Self { run_id, replayed: certain(true), live: certain(false), calls }
    }
}
