//! The library's way in: compile a script, and run it.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::artifacts::Artifacts;
use super::call::Intake;
use super::ending::Ending;
use super::engine::{Engine, Parts};
use super::flight::{Budget, Fleet};
use super::journal::{Header, Journal, Recorded, Transcripts, VERSION};
use super::ledger::Ledger;
use super::package::Nodes;
use super::places::{Places, unix_ms};
use super::replay::Replay;
use super::state::shortened;
use super::watch::{TICK, Watch};
use super::{
    Caps, Event, EventSink, Launch, Outcome, Package, PendingApproval, RunId, RunInfo, RunStore, Script,
    StoreError, Worktrees, approval,
};
use crate::agent::tools::{Mode, ToolSettings, Workspace};
use crate::agent::{Agent, Profiles};
use crate::exec::{Builtins, Machine, Settings};
use crate::frontend::outline::{Count, Outline};
use crate::frontend::{self, Diagnostic, Environment, Source, ast};
use crate::ir::{self, Program};

const REHEARSED_AGENTS: u64 = 10_000;

/// What the runs in one workspace have in common. Clones are cheap.
///
/// ```
/// # use std::sync::Arc;
/// use kinflow::agent::Simulator;
/// use kinflow::{RunRequest, Runner, Source};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let runner = Runner::new(folder.path(), Arc::new(Simulator::default()));
/// let source = Source::new("hello.py", "async def main():\n    return await agent('Hello')\n");
/// let outcome = runner.run(&runner.compile(source, false)?, RunRequest::default()).await;
/// assert_eq!(outcome.result.as_deref(), Some("[simulated] Hello"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Runner {
    /// The folder that agents work in. Runs are kept in its `.kin`.
    pub workspace: PathBuf,
    pub agent: Arc<dyn Agent>,
    pub profiles: Arc<Profiles>,
    pub caps: Caps,
    /// The permission mode and the gate, among others.
    pub tools: Arc<ToolSettings>,
    /// The agent makes its answers up, so no real run may replay them.
    pub simulated: bool,
    /// What the agent runs on, for the record.
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// Where approvals, worktrees and what `kinflow runs resume` needs are kept.
    pub state_folder: Option<PathBuf>,
    /// The process exits right after the run, so the script's memory need not be freed.
    pub exits_after_run: bool,
}

/// What belongs to one run.
#[derive(Default)]
pub struct RunRequest {
    pub args: String,
    /// One line that says what the run is for.
    pub goal: Option<String>,
    /// An earlier run's id, a unique prefix of it, or `last`.
    pub resume: Option<String>,
    pub events: Option<Box<dyn EventSink>>,
    pub cancel: CancellationToken,
    /// For a caller who must know the id beforehand.
    pub id: Option<RunId>,
    /// Start nothing until [`RunStore::decide`] approves.
    pub waits_for_approval: bool,
}

/// A script that passed its checks.
#[derive(Clone)]
pub struct Workflow {
    pub program: Arc<Program>,
    /// None where the program was not written as a script.
    pub module: Option<Arc<ast::Module>>,
    pub warnings: Vec<Diagnostic>,
    pub package: Option<Package>,
}

/// A script with errors. `Display` shows them with their source lines.
pub struct Rejection {
    pub source: Source,
    /// The warnings too.
    pub diagnostics: Vec<Diagnostic>,
}

impl Workflow {
    pub fn compile(source: Source, environment: &Environment<'_>) -> Result<Self, Rejection> {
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

    pub fn source(&self) -> &Source {
        &self.program.source
    }
}

impl Runner {
    /// The bundled profiles and the default caps. Agents may read, and every write is refused.
    pub fn new(workspace: impl Into<PathBuf>, agent: Arc<dyn Agent>) -> Self {
        Self::with_profiles(workspace.into(), agent, Profiles::bundled())
    }

    pub fn with_profiles(workspace: PathBuf, agent: Arc<dyn Agent>, profiles: Profiles) -> Self {
        Self {
            workspace: std::path::absolute(&workspace).unwrap_or(workspace),
            simulated: agent.is_simulated(),
            agent,
            profiles: Arc::new(profiles),
            caps: Caps::default(),
            tools: Arc::default(),
            model: None,
            base_url: None,
            state_folder: None,
            exits_after_run: false,
        }
    }

    pub fn store(&self) -> RunStore {
        RunStore::new(&self.workspace, self.state_folder.clone())
    }

    /// Checks a script against this runner's profiles and caps, and lowers it. A run that is
    /// `resuming` may make more calls than the cap allows, since replayed ones are free.
    pub fn compile(&self, source: Source, resuming: bool) -> Result<Workflow, Rejection> {
        Workflow::compile(source, &self.environment(&self.profiles.names(), resuming))
    }

    pub(super) fn outline(&self, workflow: &Workflow) -> Outline {
        match &workflow.module {
            Some(module) => frontend::outline(module, &self.environment(&self.profiles.names(), false)),
            None => Outline { steps: Vec::new(), agents: Count { min: 0, max: None, cause: None } },
        }
    }

    fn environment<'a>(&self, profiles: &'a [String], resuming: bool) -> Environment<'a> {
        Environment { library: &Builtins, profiles, max_agents: self.caps.max_agents, resuming }
    }

    /// Runs a workflow to its end, on a tokio runtime with time enabled. To stop it early, use
    /// [`RunRequest::cancel`]: a run whose future is dropped reads as interrupted.
    pub async fn run(&self, workflow: &Workflow, request: RunRequest) -> Outcome {
        self.execute(workflow, request, Purpose::Run).await.unwrap_or_else(Outcome::rejected)
    }

    pub(super) async fn execute(
        &self,
        workflow: &Workflow,
        request: RunRequest,
        purpose: Purpose,
    ) -> Result<Outcome, StoreError> {
        let store = self.store();
        let places = &store.places;
        let earlier = request.resume.as_deref().map(|wanted| store.resolve(wanted)).transpose()?;
        let recorded = earlier.as_ref().map(|earlier| Recorded::load(places, earlier)).transpose()?;
        let is_kept = purpose == Purpose::Run;
        let (package, is_real) = (workflow.package.as_ref(), !self.simulated && is_kept);
        if let Some(package) = package
            && let Err(refusal) =
                package.preflight(self, &request.args, earlier.as_ref().map(RunId::as_str), is_real)
        {
            return Ok(Outcome::rejected(refusal));
        }
        // A rehearsal writes no artifacts, so what agents read of them is checked against the earlier run's.
        let id = request.id.or(earlier.clone().filter(|_| !is_kept)).unwrap_or_else(RunId::generate);
        let workspace = Arc::new(Workspace::new(&self.workspace, Some(id.as_str())));
        let replay = recorded
            .map(|recorded| Replay::new(recorded, workspace.clone(), self.tools.mode, self.simulated));

        let source = workflow.source();
        let info = RunInfo {
            run_id: id.to_string(),
            name: package.map_or(source.name(), |package| &package.graph.id).to_owned(),
            goal: request.goal.map(|goal| shortened(&goal).to_owned()),
            phases: workflow.program.phases.clone(),
            model: self.model.clone(),
            simulated: self.simulated,
            resumed_from: earlier.as_ref().map(RunId::to_string),
            first_run: (replay.as_ref().and_then(|replay| replay.recorded.info.as_ref()))
                .map(|earlier| earlier.first_run.as_ref().unwrap_or(&earlier.run_id).clone()),
            started_at: unix_ms(),
        };
        let script = Script {
            name: source.name().to_owned(),
            source: source.text().to_owned(),
            args: request.args,
            caps: self.caps,
            revision: package.map(Package::revision),
        };
        let files = match purpose {
            Purpose::Run => {
                let first_entry = replay.as_ref().map_or(0, |replay| replay.recorded.next_entry);
                let header = Header { version: VERSION, info: info.clone(), first_entry };
                (
                    Journal::create(places, &id, header, script.clone(), replay.as_ref())?,
                    Transcripts::new(places.transcripts(&id)),
                )
            }
            Purpose::Rehearsal => Default::default(),
        };
        let cancel_request = is_kept.then(|| places.cancel_request(&id));
        let watch = Arc::new(Watch::new(
            self.caps,
            self.tools.gate.clone(),
            request.cancel.child_token(),
            cancel_request,
        ));
        let mut ledger = Ledger::new(id.clone(), info, files, request.events, watch.clone());
        if let Some(replay) = &replay {
            self.describe_resume(&replay.recorded, &mut ledger);
        }
        if let Some(earlier) = earlier.filter(|earlier| store.is_alive(earlier)) {
            ledger.notice(format!(
                "run {earlier} is still going, and only the answers that it has so far are replayed"
            ));
        }
        if request.waits_for_approval
            && let Err(ending) = wait_for_approval(places, &watch, &mut ledger).await
        {
            let (status, text) = ending.conclude(&id, &self.caps, None);
            return Ok(ledger.end(status, text).await);
        }
        if is_real && self.state_folder.is_some() {
            let launch = Launch {
                model: self.model.clone(),
                base_url: self.base_url.clone(),
                mode: self.tools.mode,
                workers: self.agent.workers().cloned(),
            };
            if let Err(error) = launch.save(places, &id, &script) {
                ledger.notice(format!("`kinflow runs resume` will need this run's flags again: {error}"));
            }
        }

        let max_agents = self.caps.max_agents.max(if is_kept { 0 } else { REHEARSED_AGENTS });
        let caps = Caps { max_agents, ..self.caps };
        let (sender, reports) = tokio::sync::mpsc::unbounded_channel();
        let fleet = Fleet {
            agent: self.agent.clone(),
            worktrees: Worktrees::new(
                workspace.clone(),
                id.clone(),
                self.state_folder.clone(),
                // This only picks a note about permissions, and workers have their own mode.
                if self.agent.workers().is_some() && self.tools.mode == Mode::Ask {
                    Mode::Auto
                } else {
                    self.tools.mode
                },
            ),
            is_real,
            nodes: package.map(|package| Nodes::new(package.clone(), places.clone(), id.clone(), !is_kept)),
            workspace,
            settings: self.tools.clone(),
            cancel: CancellationToken::new(),
            budget: Arc::new(Budget::new(caps)),
            reports: sender,
        };
        let _stop_agents_if_dropped = fleet.cancel.clone().drop_guard();
        let settings = Settings {
            args: script.args,
            max_agents: self.caps.max_agents,
            max_memory: self.caps.max_memory_bytes(),
            artifact_folder: id.artifact_folder(),
            keep_going: Box::new({
                let watch = watch.clone();
                move || watch.keep_going()
            }),
        };
        let mut machine = Machine::new(workflow.program.clone(), settings);
        machine.limit_nodes(caps.max_parallel);
        let engine = Engine::new(Parts {
            caps,
            fleet: &fleet,
            watch,
            machine,
            intake: Intake::new(&self.profiles, package),
            artifacts: Artifacts::new(&id, is_kept.then(|| places.artifacts(&id))),
            replay,
            ledger,
            reports,
        });
        let (outcome, machine) = engine.run().await;
        if self.exits_after_run && is_kept {
            std::mem::forget(machine);
        }
        Ok(outcome)
    }

    fn describe_resume(&self, recorded: &Recorded, ledger: &mut Ledger) {
        match recorded.damaged_lines {
            0 => {}
            1 => {
                ledger.notice("1 line of the earlier journal is damaged; an answer in it is asked for again")
            }
            count => ledger.notice(format!(
                "{count} lines of the earlier journal are damaged; answers in them are asked for again"
            )),
        }
        let Some(earlier) = &recorded.info else { return };
        if earlier.simulated && !self.simulated {
            ledger.notice(format!(
                "run {} was simulated, and a real run replays no simulated answer",
                earlier.run_id
            ));
        } else if let (Some(before), Some(now)) = (&earlier.model, &self.model)
            && before != now
        {
            ledger.notice(format!("replaying answers from the model {before}; only live calls go to {now}"));
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Run,
    /// It leaves nothing on the disk, and goes on past the cap so as to count the agents.
    Rehearsal,
}

async fn wait_for_approval(places: &Places, watch: &Watch, ledger: &mut Ledger) -> Result<(), Ending> {
    let request = PendingApproval { number: 0, question: "Run this workflow?".into() };
    ledger.announce(Event::ApprovalRequested(Cow::Borrowed(&request)));
    ledger.flush()?;
    let began = watch.read_clock();
    let approved = loop {
        let decision = approval::decision(places, &ledger.id, request.number);
        if let Some(approved) =
            decision.map_err(|error| Ending::Rejected(format!("cannot wait for approval: {error}")))?
        {
            break approved;
        }
        let _ = tokio::time::timeout(TICK, watch.cancelled()).await;
        if let Some(Ending::Cancelled) = watch.check() {
            return Err(Ending::Cancelled);
        }
    };
    watch.excuse(watch.read_clock() - began);
    ledger.announce(Event::ApprovalDecided { number: request.number, approved });
    if approved { Ok(()) } else { Err(Ending::Rejected("the workflow was not approved".into())) }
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
