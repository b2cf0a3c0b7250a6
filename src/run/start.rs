//! From a request to a running engine: the earlier answers, the journal, approval and MCP servers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::artifacts::Artifacts;
use super::budget::{Budget, Cap};
use super::control::Inbox;
use super::ending::Ending;
use super::engine::{Engine, EngineParts};
use super::executor::{Executor, Report, Reports};
use super::intake::Intake;
use super::places::unix_ms;
use super::preflight::Refusal;
use super::questions::Questions;
use super::recorder::{Recorder, RecorderParts};
use super::replay::{EditsChoice, Replay, ResumeError, ResumeSettings};
use super::state::shortened;
use super::watch::RunMonitor;
use super::worktrees::Worktrees;
use super::{
    Caps, Execution, Outcome, RunId, RunInfo, RunRequest, Runner, Script, Status, StoreError, Workflow,
};
use crate::agent::tools::{Mode, ToolSettings, Workspace, timeout_awake};
use crate::agent::{Agent, DEFAULT_PROFILE, PromptForecast};
use crate::exec::{self, Machine};

/// A rehearsal goes on past the cap on agents, so as to count them.
const REHEARSED_AGENTS: u64 = 10_000;

/// A run on made-up answers that left nothing on the disk.
pub struct Rehearsed {
    pub outcome: Outcome,
    pub ending: RehearsalEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RehearsalEnd {
    Returned,
    Raised,
    /// It was cut short, which says nothing about the script.
    OutOfTime,
    Other,
}

/// Why a run ended before it had a journal.
#[derive(Debug, thiserror::Error)]
enum NotStarted {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Resume(ResumeError),
    #[error("the rehearsal ran out of time while it read the earlier run")]
    OutOfTime,
}

impl Runner {
    pub(super) async fn preview_and_start(&self, workflow: &Workflow, mut request: RunRequest) -> Outcome {
        let cancel = request.cancel.clone();
        let starting = async {
            let parameters = self.preflight(workflow, &request)?;
            let mut forecast = None;
            if self.settings.execution.is_real() {
                let preview = self.preview(workflow, request.for_rehearsal()).await?;
                preview.refusal.map_or(Ok(()), |reason| Err(Refusal::Rehearsal(reason)))?;
                request.notices.extend(preview.notices);
                forecast = Some(preview.forecast);
            }
            self.start(workflow, request, parameters, forecast).await
        };
        match starting.await {
            Ok((outcome, _)) => outcome,
            Err(_) if cancel.is_cancelled() => Outcome {
                status: Status::Cancelled,
                ..Outcome::rejected("the run was cancelled before it started")
            },
            Err(error) => Outcome::rejected(error),
        }
    }

    /// Runs a workflow on `stand_in` for at most `limit`.
    pub(crate) async fn rehearse(
        &self,
        workflow: &Workflow,
        request: RunRequest,
        stand_in: Arc<dyn Agent>,
        limit: Duration,
    ) -> Result<Rehearsed, StoreError> {
        let mut runner = Self { agent: stand_in, ..self.clone() };
        runner.settings.execution = Execution::Rehearsal { of_simulated_run: self.is_simulated() };
        runner.caps.timeout = limit;
        let started = match runner.preflight(workflow, &request) {
            Ok(parameters) => Box::pin(runner.start(workflow, request, parameters, None)).await,
            Err(refusal) => Err(refusal.into()),
        };
        let (outcome, ending) = match started {
            Ok(ended) => ended,
            Err(NotStarted::Store(error)) => return Err(error),
            Err(late @ NotStarted::OutOfTime) => {
                (Outcome { status: Status::Error, ..Outcome::rejected(late) }, RehearsalEnd::OutOfTime)
            }
            Err(error) => (Outcome::rejected(error), RehearsalEnd::Other),
        };
        Ok(Rehearsed { outcome, ending })
    }

    async fn start(
        &self,
        workflow: &Workflow,
        mut request: RunRequest,
        parameters: String,
        forecast: Option<Arc<PromptForecast>>,
    ) -> Result<(Outcome, RehearsalEnd), NotStarted> {
        let (settings, store, cancel) = (&self.settings, self.store(), request.cancel.child_token());
        let earlier = request.resume.as_deref().map(|wanted| store.resolve(wanted)).transpose()?;
        let places = Some(&store.places).filter(|_| !settings.execution.is_rehearsal());
        // A rehearsal writes no artifacts, so what agents read of them is checked against the earlier run's.
        let id = request.id.take().or(earlier.clone().filter(|_| places.is_none()));
        let id = id.unwrap_or_else(RunId::generate);
        let (executor, reports) = self.executor(&request, &id, forecast, &cancel);
        let (watch, tools) = (executor.watch.clone(), executor.tools.clone());
        let _stop_work_if_dropped = (cancel.clone().drop_guard(), executor.cancel.clone().drop_guard());

        let replay = match earlier {
            Some(earlier) => Some(self.open_replay(earlier, &id, &executor, request.edits, cancel).await?),
            None => None,
        };
        let script = self.script(workflow, &mut request, &parameters);
        let mut recorder = Recorder::create(RecorderParts {
            places,
            id: id.clone(),
            info: self.info(workflow, &id, request.goal.as_deref()),
            script: script.clone(),
            replay: replay.as_ref(),
            workspace: executor.workspace.clone(),
            agent: self.agent.clone(),
            has_workers: matches!(settings.execution, Execution::Workers(_)),
            sink: request.events,
            watch: watch.clone(),
        })?;
        request.notices.into_iter().for_each(|notice| recorder.notice(notice));
        // On the heap, so that the futures around it stay small: each copy touches new pages of stack.
        let mut engine = Box::new(Engine::new(EngineParts {
            executor,
            reports,
            machine: self.machine(workflow, &script, parameters, &id, watch),
            intake: Intake::new(settings),
            artifacts: Artifacts::new(&id, recorder.files()),
            replay,
            recorder,
            inbox: places.map_or_else(Inbox::closed, |places| Inbox::of(places, &id)),
        }));

        if request.waits_for_approval {
            engine.wait_for_approval().await;
        }
        if settings.execution.is_real() && engine.ending().is_none() {
            self.record_launch(&id, &script, &mut engine.recorder);
        }
        // Workers have servers of their own.
        if settings.execution == Execution::Local {
            self.start_servers(workflow, &tools, &mut engine).await;
        }
        engine.run().await;
        let ending = match engine.ending() {
            Some(Ending::Returned(_)) => RehearsalEnd::Returned,
            Some(Ending::Raised(_)) => RehearsalEnd::Raised,
            Some(Ending::Cap(Cap::Time)) => RehearsalEnd::OutOfTime,
            _ => RehearsalEnd::Other,
        };
        let outcome = engine.conclude().await;
        if settings.exits_after_run && places.is_some() {
            engine.leak_script_memory();
        }
        Ok((outcome, ending))
    }

    fn executor(
        &self,
        request: &RunRequest,
        id: &RunId,
        forecast: Option<Arc<PromptForecast>>,
        cancel: &CancellationToken,
    ) -> (Executor, UnboundedReceiver<Report>) {
        let (settings, (reports, received)) = (&self.settings, Reports::channel());
        let workspace = Arc::new(Workspace::new(&settings.workspace, Some(id.as_str())));
        let tools =
            Arc::new(ToolSettings { profiles: Some(settings.profiles.clone()), ..settings.tools.for_run() });
        let budget = Arc::new(self.budget(request));
        let cancel_request =
            (!settings.execution.is_rehearsal()).then(|| self.store().places.cancel_request(id));
        let watch =
            RunMonitor::new(settings, tools.gate.clone(), budget.clone(), cancel.clone(), cancel_request);
        let questions = Questions::new(
            tools.clone(),
            reports.clone(),
            settings.approval_timeout,
            request.waits_for_approval,
        );
        let executor = Executor {
            agent: self.agent.clone(),
            execution: settings.execution.clone(),
            worktrees: self.worktrees(workspace.clone(), id.clone()),
            workspace,
            tools,
            questions,
            budget,
            watch: Arc::new(watch),
            forecast,
            cancel: CancellationToken::new(),
            reports,
        };
        (executor, received)
    }

    /// It reads journals and files, so it runs on another thread.
    async fn open_replay(
        &self,
        earlier: RunId,
        id: &RunId,
        executor: &Executor,
        edits: Option<EditsChoice>,
        cancel: CancellationToken,
    ) -> Result<Replay, NotStarted> {
        let resume = ResumeSettings {
            run_id: id.clone(),
            workspace: executor.workspace.clone(),
            tools: executor.tools.clone(),
            worktrees: executor.worktrees.clone(),
            agent: self.agent.clone(),
            is_simulated: self.is_simulated(),
            edits,
            cancel,
        };
        let places = self.store().places;
        let opening = tokio::task::spawn_blocking(move || Replay::open(&places, &earlier, resume));
        let opened = match executor.execution.is_rehearsal() {
            true => timeout_awake(self.caps.timeout, opening).await.ok_or(NotStarted::OutOfTime)?,
            false => opening.await,
        };
        opened.unwrap_or_else(|crash| Err(crash.into())).map_err(|error| match error {
            ResumeError::Store(error) => NotStarted::Store(error),
            error => NotStarted::Resume(error),
        })
    }

    fn budget(&self, request: &RunRequest) -> Budget {
        if self.settings.execution.is_rehearsal() {
            return Budget::new(
                Caps { max_agents: self.caps.max_agents.max(REHEARSED_AGENTS), ..self.caps },
                false,
            );
        }
        let is_attended = request.attended.unwrap_or(self.settings.attended);
        Budget::new(self.caps, is_attended && self.settings.execution.is_real())
    }

    fn info(&self, workflow: &Workflow, id: &RunId, goal: Option<&str>) -> RunInfo {
        let name = workflow.package.as_ref().map_or(workflow.source().name(), |package| &package.graph.id);
        RunInfo {
            run_id: id.to_string(),
            name: name.to_owned(),
            goal: goal.map(|goal| shortened(goal).to_owned()),
            phases: workflow.program.phases.clone(),
            model: self.settings.model.clone(),
            simulated: self.is_simulated(),
            started_at: unix_ms(),
            ..RunInfo::default()
        }
    }

    fn script(&self, workflow: &Workflow, request: &mut RunRequest, parameters: &str) -> Script {
        let (args, params) = match workflow.package {
            Some(_) => (parameters.to_owned(), Vec::new()),
            None => (std::mem::take(&mut request.args), std::mem::take(&mut request.params)),
        };
        let linked = workflow.program.workflows.iter();
        Script {
            name: workflow.source().name().to_owned(),
            source: workflow.source().text().to_owned(),
            args,
            params,
            linked: linked.map(|linked| (linked.name.clone(), linked.source.text().to_owned())).collect(),
            caps: self.caps,
            revision: workflow.package.as_ref().map(|package| package.revision(&self.settings)),
            simulation: match &self.settings.execution {
                Execution::Simulated(simulation) => simulation.clone(),
                _ => None,
            },
        }
    }

    fn machine(
        &self,
        workflow: &Workflow,
        script: &Script,
        parameters: String,
        id: &RunId,
        watch: Arc<RunMonitor>,
    ) -> Machine {
        let settings = exec::Settings {
            args: script.args.clone(),
            max_agents: self.caps.max_agents,
            max_memory: self.caps.max_memory_bytes(),
            artifact_folder: id.artifact_folder(),
            keep_going: Box::new(move || watch.keep_going()),
        };
        let mut machine = Machine::new(workflow.program.clone(), settings);
        if workflow.package.is_none() {
            machine.set_parameters(parameters);
        }
        machine.limit_nodes(self.caps.max_parallel);
        machine
    }

    fn worktrees(&self, workspace: Arc<Workspace>, id: RunId) -> Worktrees {
        // The mode only picks a note about permissions, and workers have their own.
        let mode = match (self.settings.tools.mode, &self.settings.execution) {
            (Mode::Ask, Execution::Workers(_)) => Mode::Auto,
            (mode, _) => mode,
        };
        Worktrees::new(workspace, id, self.settings.state_folder.clone(), mode)
    }

    fn record_launch(&self, id: &RunId, script: &Script, recorder: &mut Recorder) {
        let (Some(launch), Some(state_folder)) = (&self.settings.launch, &self.settings.state_folder) else {
            return;
        };
        if let Err(error) = launch.clone().save(&self.store().places, id, script) {
            recorder.notice(format!(
                "`kinflow runs resume` will need this run's flags again, since {} cannot be written \
                 ({error}); XDG_STATE_HOME can name another folder",
                state_folder.display()
            ));
        }
    }

    /// Starts the MCP servers that the script names, or rejects the run. Others start when first needed.
    async fn start_servers(&self, workflow: &Workflow, tools: &ToolSettings, engine: &mut Engine<'_>) {
        let uses = &workflow.outline.uses;
        let names = uses.profiles.iter().map(String::as_str).chain([DEFAULT_PROFILE]);
        let profiles = names.filter_map(|name| self.settings.profiles.get(Some(name)).ok());
        let of_profiles: BTreeSet<String> =
            profiles.flat_map(|profile| profile.tools.clone()).flatten().collect();
        let starting = tools.mcp.start(
            uses.tools.iter().map(String::as_str),
            of_profiles.iter().map(String::as_str),
            tools,
        );
        if let Some(Err(error)) = engine.serve_until(starting).await {
            engine.end(Ending::Rejected(error.to_string()));
        }
    }
}
