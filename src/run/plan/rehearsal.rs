//! A run on simulated answers that leaves nothing on the disk.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::PlannedCall;
use crate::agent::{self, Agent, Control, Reply, Request, Running, Simulator};
use crate::run::start::Purpose;
use crate::run::state::shortened;
use crate::run::{Event, Outcome, RunRequest, Runner, StoreError, Workflow};

/// A person is waiting for the plan.
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// Checking what agents read can mean hashing a whole workspace.
const TIME_LIMIT_WITH_RESUME: Duration = Duration::from_secs(60);

pub struct Rehearsal {
    pub outcome: Outcome,
    pub resumed_from: Option<String>,
    /// By agent number.
    pub calls: Vec<PlannedCall>,
    /// The start of each simulated answer, by call path.
    pub answers: HashMap<String, String>,
    /// The profiles and `opts.model` of the calls that would be live.
    pub profiles: BTreeSet<String>,
    pub models: BTreeSet<Option<String>>,
    pub notices: Vec<String>,
    /// The first branch that raised: its path, and its traceback with the exception.
    pub dropped: Option<(String, String)>,
}

#[derive(Default)]
struct Notes {
    resumed_from: Option<String>,
    calls: Vec<PlannedCall>,
    answers: HashMap<String, String>,
    profiles: BTreeSet<String>,
    models: BTreeSet<Option<String>>,
    notices: Vec<String>,
    dropped: Option<(String, String)>,
    has_gone_live: bool,
}

/// Answers in place of the run's agent, and takes notes.
struct StandIn {
    simulator: Arc<dyn Agent>,
    notes: Mutex<Notes>,
}

impl Rehearsal {
    pub async fn of(runner: &Runner, workflow: &Workflow, request: &RunRequest) -> Result<Self, StoreError> {
        let simulator = if runner.simulated { runner.agent.clone() } else { Arc::new(Simulator::default()) };
        let stand_in = Arc::new(StandIn { simulator, notes: Mutex::default() });
        let mut runner = Runner { agent: stand_in.clone(), workers: None, ..runner.clone() };
        runner.caps.timeout = if request.resume.is_some() { TIME_LIMIT_WITH_RESUME } else { TIME_LIMIT };
        let observer = stand_in.clone();
        let request = RunRequest {
            args: request.args.clone(),
            resume: request.resume.clone(),
            cancel: request.cancel.clone(),
            events: Some(Box::new(move |_: u64, event: &Event<'_>| observer.notes().take_in(event))),
            ..RunRequest::default()
        };
        let outcome = runner.execute(workflow, request, Purpose::Rehearsal).await?;
        let Notes { resumed_from, calls, answers, profiles, models, notices, dropped, .. } =
            std::mem::take(&mut *stand_in.notes());
        Ok(Self { outcome, resumed_from, calls, answers, profiles, models, notices, dropped })
    }
}

impl Notes {
    fn take_in(&mut self, event: &Event<'_>) {
        match event {
            Event::RunStarted(info) => self.resumed_from.clone_from(&info.resumed_from),
            Event::Notice { message } => self.notices.push(message.to_string()),
            Event::AgentQueued { path, label, line, .. } => self.calls.push(PlannedCall {
                path: path.to_string(),
                label: label.to_string(),
                line: *line,
                replays: false,
                reason: None,
                certain: !self.has_gone_live,
            }),
            Event::AgentStarted { agent, not_replayed, .. } => {
                self.has_gone_live = true;
                if let Some(call) = self.calls.get_mut(*agent) {
                    call.reason = not_replayed.as_deref().map(String::from);
                }
            }
            Event::AgentReplayed { agent, .. } => {
                self.calls.get_mut(*agent).into_iter().for_each(|call| call.replays = true)
            }
            Event::BranchDropped { failure, traceback } => {
                self.dropped
                    .get_or_insert_with(|| (failure.path.clone(), format!("{traceback}{}", failure.cause)));
            }
            _ => {}
        }
    }
}

impl StandIn {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        crate::lock(&self.notes)
    }

    fn note(&self, request: &Request, outcome: &agent::Outcome) {
        let mut notes = self.notes();
        notes.profiles.insert(request.setup.profile.name.clone());
        notes.models.insert(request.setup.model.clone());
        if let Reply::Text(answer) | Reply::Json(answer) | Reply::Failed(answer) = &outcome.reply {
            notes.answers.insert(request.path.clone(), shortened(answer).to_owned());
        }
    }
}

impl Agent for StandIn {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            let outcome = self.simulator.run(request, control).await;
            self.note(request, &outcome);
            outcome
        })
    }

    fn answer_at_once(&self, request: &Request) -> Option<agent::Outcome> {
        self.simulator.answer_at_once(request).inspect(|outcome| self.note(request, outcome))
    }
}
