//! From a request to a running engine: the journal, the earlier answers, approval and the fleet.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::artifacts::Artifacts;
use super::call::Intake;
use super::ending::Ending;
use super::engine::{Engine, Parts};
use super::flight::{Budget, Fleet};
use super::journal::{Journal, Recorded, Transcripts};
use super::ledger::Ledger;
use super::package::Nodes;
use super::places::{Places, unix_ms};
use super::replay::Replay;
use super::state::shortened;
use super::watch::{TICK, Watch};
use super::{
    Caps, Event, Outcome, Package, PendingApproval, RunId, RunInfo, RunRequest, Runner, Script, StoreError,
    Workflow, Worktrees, approval,
};
use crate::agent::tools::{Mode, Workspace};
use crate::exec::{Machine, Settings};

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

impl Runner {
    /// Runs a workflow on `stand_in` for at most `limit`. It goes on past `max_agents`, to count them.
    pub(crate) async fn rehearse(
        &self,
        workflow: &Workflow,
        request: RunRequest,
        stand_in: Arc<dyn crate::agent::Agent>,
        limit: std::time::Duration,
    ) -> Result<Rehearsed, StoreError> {
        let mut runner = Self { agent: stand_in, workers: None, ..self.clone() };
        runner.caps.timeout = limit;
        let outcome = Box::pin(runner.execute(workflow, request, Purpose::Rehearsal)).await?;
        let ending = match &outcome.error {
            None => RehearsalEnd::Returned,
            Some(error) if error.contains("raise --timeout") => RehearsalEnd::OutOfTime,
            Some(error) if error.contains("To resume") || outcome.run_id.is_none() => RehearsalEnd::Other,
            Some(_) => RehearsalEnd::Raised,
        };
        Ok(Rehearsed { outcome, ending })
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
        let name = package.map_or(source.name(), |package| &package.graph.id);
        let info = RunInfo {
            run_id: id.to_string(),
            name: name.to_owned(),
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
            simulation: self.simulation.clone(),
            params: Vec::new(),
            linked: Default::default(),
        };
        let files = match purpose {
            Purpose::Run => (
                Journal::create(places, &id, info.clone(), script.clone(), replay.as_ref())?,
                Transcripts::new(places.transcripts(&id)),
            ),
            Purpose::Rehearsal => Default::default(),
        };
        let (gate, cancel) = (self.tools.gate.clone(), request.cancel.child_token());
        let cancel_request = is_kept.then(|| places.cancel_request(&id));
        let watch = Arc::new(Watch::new(self.caps, gate, cancel, cancel_request, self.interrupt.clone()));
        let mut ledger = Ledger::new(id.clone(), info, files, request.events, watch.clone());
        request.notices.into_iter().for_each(|notice| ledger.notice(notice));
        if let Some(replay) = &replay {
            self.describe_resume(&replay.recorded, name, &mut ledger);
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
        if is_real {
            self.record_launch(places, &script, &mut ledger);
        }

        let max_agents = self.caps.max_agents.max(if is_kept { 0 } else { REHEARSED_AGENTS });
        let caps = Caps { max_agents, ..self.caps };
        let (sender, reports) = tokio::sync::mpsc::unbounded_channel();
        let fleet = Fleet {
            agent: self.agent.clone(),
            worktrees: self.worktrees(workspace.clone(), id.clone()),
            is_real,
            is_rehearsal: !is_kept,
            has_workers: self.workers.is_some(),
            nodes: package.map(|package| Nodes::new(package.clone(), places.clone(), id.clone(), !is_kept)),
            workspace,
            settings: self.tools.clone(),
            cancel: CancellationToken::new(),
            budget: Arc::new(Budget::new(caps)),
            reports: sender,
        };
        let _stop_agents_if_dropped = fleet.cancel.clone().drop_guard();
        // On the heap, so that the futures around it stay small: each copy touches new pages of stack.
        let mut engine = Box::new(Engine::new(Parts {
            caps,
            fleet: &fleet,
            machine: self.machine(workflow, script.args, &id, watch.clone()),
            watch,
            intake: Intake::new(&self.profiles, package),
            artifacts: Artifacts::new(&id, is_kept.then(|| places.artifacts(&id))),
            replay,
            ledger,
            reports,
        }));
        let outcome = engine.run().await;
        if self.exits_after_run && is_kept {
            engine.leak_script_memory();
        }
        Ok(outcome)
    }

    fn machine(&self, workflow: &Workflow, args: String, id: &RunId, watch: Arc<Watch>) -> Machine {
        let settings = Settings {
            args,
            max_agents: self.caps.max_agents,
            max_memory: self.caps.max_memory_bytes(),
            artifact_folder: id.artifact_folder(),
            keep_going: Box::new(move || watch.keep_going()),
        };
        let mut machine = Machine::new(workflow.program.clone(), settings);
        machine.limit_nodes(self.caps.max_parallel);
        machine
    }

    fn worktrees(&self, workspace: Arc<Workspace>, id: RunId) -> Worktrees {
        // The mode only picks a note about permissions, and workers have their own.
        let mode = match self.tools.mode {
            Mode::Ask if self.workers.is_some() => Mode::Auto,
            mode => mode,
        };
        Worktrees::new(workspace, id, self.state_folder.clone(), mode)
    }

    fn record_launch(&self, places: &Places, script: &Script, ledger: &mut Ledger) {
        let Some(state_folder) = &self.state_folder else { return };
        let Some(launch) = self.settings.launch.clone() else { return };
        if let Err(error) = launch.save(places, &ledger.id, script) {
            ledger.notice(format!(
                "`kinflow runs resume` will need this run's flags again, since {} cannot be written \
                 ({error}); XDG_STATE_HOME can name another folder",
                state_folder.display()
            ));
        }
    }

    fn describe_resume(&self, recorded: &Recorded, name: &str, ledger: &mut Ledger) {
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
        if Path::new(&earlier.name).file_name() != Path::new(name).file_name() {
            ledger.notice(format!(
                "run {} was of {}; only the calls that the two have in common replay",
                earlier.run_id, earlier.name
            ));
        }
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
    let request = PendingApproval::new(0, "Run this workflow?");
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
    ledger.announce(Event::ApprovalDecided { number: request.number, approved, answer: None });
    if approved { Ok(()) } else { Err(Ending::Rejected("the workflow was not approved".into())) }
}
