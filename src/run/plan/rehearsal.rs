//! A run on simulated answers that leaves nothing on the disk.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::PlannedCall;
use crate::agent::{self, Agent, Control, Profile, Reply, Request, Running, Simulator};
use crate::run::state::shortened;
use crate::run::{Event, Outcome, RehearsalEnd, Rehearsed, RunRequest, Runner, Status, StoreError, Workflow};

/// Past this, requests are left out of the forecast and the estimate.
const MOST_PROMPT_BYTES: usize = 64 << 20;

pub struct Rehearsal {
    pub outcome: Outcome,
    pub ending: RehearsalEnd,
    pub notes: Notes,
}

#[derive(Default)]
pub struct Notes {
    pub resumed_from: Option<String>,
    /// By number.
    pub calls: Vec<PlannedCall>,
    /// The start of each simulated answer, by call path.
    pub answers: HashMap<String, String>,
    /// These three are of the calls that would go to the agent.
    pub requests: Vec<Request>,
    pub profiles: BTreeMap<String, Arc<Profile>>,
    pub models: BTreeSet<Option<String>>,
    pub notices: Vec<String>,
    /// The first branch that raised: its path, and its traceback with the exception.
    pub dropped: Option<(String, String)>,
    prompt_bytes: usize,
    has_gone_live: bool,
}

/// Answers in place of the run's agent, and takes notes.
struct NotingSimulator {
    simulator: Arc<dyn Agent>,
    real_agent: Arc<dyn Agent>,
    notes: Mutex<Notes>,
}

impl Rehearsal {
    pub async fn of(
        runner: &Runner,
        workflow: &Workflow,
        request: RunRequest,
        limit: Duration,
    ) -> Result<Self, StoreError> {
        Self::with_seed(0, runner, workflow, request, limit).await
    }

    /// Another seed gives other values for schemas, and so may take other branches.
    pub async fn with_seed(
        seed: u64,
        runner: &Runner,
        workflow: &Workflow,
        request: RunRequest,
        limit: Duration,
    ) -> Result<Self, StoreError> {
        let seeded = || Arc::new(Simulator::default().with_seed(seed));
        let simulator = if runner.is_simulated() { runner.agent.clone() } else { seeded() };
        let agent = Arc::new(NotingSimulator {
            simulator,
            real_agent: runner.agent.clone(),
            notes: Mutex::default(),
        });
        let observer = agent.clone();
        let request = request.on_event(move |_, event| observer.notes().take_in(event));
        let Rehearsed { outcome, ending } = runner.rehearse(workflow, request, agent.clone(), limit).await?;
        let notes = std::mem::take(&mut *agent.notes());
        Ok(Self { outcome, ending, notes })
    }

    /// Why it did not start, such as a run that cannot be resumed. The real run would not either.
    pub fn rejection(&self) -> Option<String> {
        self.outcome.error.clone().filter(|_| self.outcome.status == Status::Rejected)
    }

    pub fn agent_calls(&self) -> impl Iterator<Item = &PlannedCall> + Clone {
        self.notes.calls.iter().filter(|call| call.kind.is_agent())
    }

    /// The agent calls that no recorded answer served. In a resume that was cut short, a call that
    /// had not started may still have replayed.
    pub fn live_agent_calls(&self) -> impl Iterator<Item = &PlannedCall> + Clone {
        self.agent_calls().filter(|call| self.notes.resumed_from.is_none() || call.has_started)
    }
}

impl Notes {
    fn take_in(&mut self, event: &Event<'_>) {
        match event {
            Event::RunStarted(info) => self.resumed_from.clone_from(&info.resumed_from),
            Event::Notice { message } => self.notices.push(message.to_string()),
            Event::AgentQueued { kind, path, label, line, .. } => self.calls.push(PlannedCall {
                kind: *kind,
                path: path.to_string(),
                label: label.to_string(),
                line: *line,
                replays: false,
                goes_on: false,
                reason: None,
                certain: !self.has_gone_live,
                has_started: false,
            }),
            Event::AgentStarted { agent, not_replayed, goes_on, .. } => {
                self.has_gone_live = true;
                if let Some(call) = self.calls.get_mut(*agent) {
                    (call.has_started, call.goes_on) = (true, *goes_on);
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

impl NotingSimulator {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        crate::lock(&self.notes)
    }

    fn note(&self, request: &Request, outcome: &agent::Outcome) {
        let (mut notes, profile) = (self.notes(), &request.setup.profile);
        notes.profiles.entry(profile.name.clone()).or_insert_with(|| profile.clone());
        notes.models.insert(request.setup.chosen_model().map(String::from));
        notes.prompt_bytes += request.prompt.len();
        if notes.prompt_bytes <= MOST_PROMPT_BYTES {
            notes.requests.push(request.clone());
        }
        if let Reply::Text(answer) | Reply::Json(answer) | Reply::Failed(answer) = &outcome.reply {
            notes.answers.insert(request.path.clone(), shortened(answer).to_owned());
        }
    }
}

impl Agent for NotingSimulator {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            let outcome = self.simulator.run(request, control).await;
            self.note(request, &outcome);
            outcome
        })
    }

    fn can_go_on(&self, model: Option<&str>) -> bool {
        self.real_agent.can_go_on(model)
    }

    fn can_continue(&self, model: Option<&str>) -> bool {
        self.real_agent.can_continue(model)
    }

    fn fixed_answer(&self, label: &str) -> Option<&str> {
        self.simulator.fixed_answer(label)
    }

    fn answer_at_once(&self, request: &Request) -> Option<agent::Outcome> {
        self.simulator.answer_at_once(request).inspect(|outcome| self.note(request, outcome))
    }
}
