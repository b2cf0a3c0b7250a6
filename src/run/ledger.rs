//! Tells the journal, the event sink and the outcome what happens in a run.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use indexmap::IndexSet;

use super::call::Call;
use super::flight::{Landing, cause_of};
use super::journal::{
    EntryKind, Journal, NewEntry, Record, ReplayedRecord, RunSummary, Terms, Transcripts, Value,
};
use super::replay::Release;
use super::state::{KEPT_LOG_LINES, KEPT_PHASES, shortened};
use super::watch::Watch;
use super::{
    AgentCounts, Event, EventSink, Failure, KeptWorktree, Outcome, RunId, RunInfo, Status, StoreError, Timed,
};
use crate::agent::{Reply, Usage};

pub struct Ledger {
    pub id: RunId,
    pub journal: Journal,
    pub transcripts: Transcripts,
    pub counts: AgentCounts,
    /// Roughly the memory that `failures` holds.
    pub failure_bytes: usize,
    info: RunInfo,
    sink: Option<Box<dyn EventSink>>,
    watch: Arc<Watch>,
    failures: Vec<Failure>,
    worktrees: Vec<KeptWorktree>,
    usage: Usage,
    has_told_of_refusal: bool,
    /// The phases reached, the latest last.
    phases: IndexSet<String>,
    /// The latest phases, logs and dropped branches. A busy loop would fill the disk with them all.
    unwritten: [VecDeque<Timed<Event<'static>>>; 3],
}

impl Ledger {
    pub fn new(
        id: RunId,
        info: RunInfo,
        (journal, transcripts): (Journal, Transcripts),
        sink: Option<Box<dyn EventSink>>,
        watch: Arc<Watch>,
    ) -> Self {
        let (counts, failure_bytes, failures, worktrees, usage, phases, unwritten) = Default::default();
        let mut ledger = Self {
            id,
            journal,
            transcripts,
            counts,
            failure_bytes,
            info: info.clone(),
            sink,
            watch,
            failures,
            worktrees,
            usage,
            has_told_of_refusal: false,
            phases,
            unwritten,
        };
        ledger.tell(|| Event::RunStarted(Cow::Owned(info)));
        ledger
    }

    pub fn first_run(&self) -> &str {
        self.info.first_run.as_deref().unwrap_or(self.id.as_str())
    }

    #[inline]
    fn tell<'a>(&mut self, event: impl FnOnce() -> Event<'a>) {
        if let Some(sink) = &mut self.sink {
            sink.event(self.watch.now_ms(), &event());
        }
    }

    fn write(&mut self, event: &Event<'_>) {
        self.journal.push(&Timed { event, ms: self.watch.now_ms() });
    }

    /// For events that are rare, or slow beside a write.
    pub fn announce(&mut self, event: Event<'_>) {
        match &event {
            Event::AgentUsage { usage, .. } => self.usage += *usage,
            Event::WorktreeKept(worktree) => self.worktrees.push(worktree.as_ref().clone()),
            _ => {}
        }
        self.write(&event);
        self.tell(|| event);
    }

    pub fn notice(&mut self, message: impl Into<Cow<'static, str>>) {
        self.announce(Event::Notice { message: message.into() });
    }

    /// Only the agent was told, and its answer may well read as if the work were done.
    pub fn refused_unasked(&mut self, call: &Call) {
        if !std::mem::replace(&mut self.has_told_of_refusal, true) {
            self.notice(format!(
                "the agent {:?} was refused a write or a command, since nobody could be asked; \
                 --mode auto allows them",
                shortened(call.label())
            ));
        }
    }

    fn write_later(&mut self, kind: usize, event: Event<'static>) {
        let unwritten = &mut self.unwritten[kind];
        if unwritten.len() == KEPT_LOG_LINES {
            unwritten.pop_front();
        }
        unwritten.push_back(Timed { event, ms: self.watch.now_ms() });
    }

    pub fn phase(&mut self, title: &str) {
        self.tell(|| Event::Phase { title: title.into() });
        let title = shortened(title);
        if !self.phases.shift_remove(title) && self.phases.len() == KEPT_PHASES {
            self.phases.shift_remove_index(0);
        }
        self.phases.insert(title.to_owned());
        self.write_later(0, Event::Phase { title: title.to_owned().into() });
    }

    pub fn log(&mut self, message: &str) {
        self.tell(|| Event::Log { message: message.into() });
        self.write_later(1, Event::Log { message: shortened(message).to_owned().into() });
    }

    pub fn dropped(&mut self, path: String, cause: &str, traceback: String) {
        let failure = Failure { label: path.clone(), path, cause: shortened(cause).to_owned() };
        self.tell(|| Event::BranchDropped {
            failure: Cow::Borrowed(&failure),
            traceback: traceback.as_str().into(),
        });
        self.write_later(
            2,
            Event::BranchDropped { failure: Cow::Owned(failure.clone()), traceback: traceback.into() },
        );
        self.add_failure(failure);
    }

    fn add_failure(&mut self, failure: Failure) {
        // The outcome is copied a few times on its way out.
        self.failure_bytes +=
            4 * (size_of::<Failure>() + failure.path.len() + failure.label.len() + failure.cause.len());
        self.failures.push(failure);
    }

    pub fn queued(&mut self, call: &Call) {
        self.tell(|| queued(call));
    }

    /// Lets other processes see a call that has to wait. For any other, its entry says it all.
    pub fn note_queued(&mut self, call: &mut Call) {
        if !std::mem::replace(&mut call.is_noted, true) {
            self.write(&queued(call));
        }
    }

    pub fn started(&mut self, call: &Call) {
        self.counts.live += u64::from(call.shared.refusal.is_none() && call.shared.is_agent);
        self.tell(|| started(call));
    }

    pub fn note_started(&mut self, call: &mut Call) {
        self.note_queued(call);
        self.write(&started(call));
    }

    /// Records how a live call ended, unless it was cut off.
    pub fn landed(&mut self, landing: &mut Landing, mentions_artifacts: bool) {
        let Landing { call, outcome, started_ms, has_transcript, was_held_back, .. } = landing;
        let answered = if self.info.simulated { EntryKind::Simulated } else { EntryKind::Answer };
        let (kind, value, raw) = match &outcome.reply {
            Reply::Text(text) => (answered, Value::Text(text.as_str()), None),
            Reply::Json(json) => (answered, Value::Json(json.as_str()), None),
            Reply::Failed(text) | Reply::Fatal(text) => {
                (EntryKind::Failure, Value::Text(text.as_str()), None)
            }
            Reply::SchemaUnmet { cause, raw } => {
                (EntryKind::Failure, Value::Text(cause.as_str()), Some(raw.as_str()))
            }
            Reply::Cancelled => return,
        };
        let held_back = was_held_back.then_some("a cap kept it from starting a subagent");
        let incomplete = (!outcome.subagent_failures.is_empty()).then_some("one of its subagents failed");
        let never = call.shared.never_replayed.or(held_back).or(incomplete);
        let has_origin = *has_transcript || mentions_artifacts;
        let terms = (never.is_some() || has_origin || !outcome.footprint.is_empty()).then(|| Terms {
            footprint: std::mem::take(&mut outcome.footprint),
            never: never.map(String::from),
            origin: has_origin.then(|| self.id.clone()),
        });
        let (agent, ms) = (call.id.0, self.watch.now_ms());
        self.journal.push_entry(&NewEntry {
            kind,
            hash: call.hash,
            path: &call.request.path,
            terms: terms.as_ref(),
            value,
            raw: raw.filter(|raw| !raw.is_empty()),
            agent,
            label: call.request.label.as_deref(),
            phase: call.phase(),
            prompt: &call.request.prompt,
            not_replayed: call.not_replayed(),
            usage: outcome.usage,
            took_ms: ms.saturating_sub(*started_ms),
            ms,
        });
        for cause in outcome.subagent_failures.drain(..) {
            self.add_failure(Failure { path: call.request.path.clone(), label: call.label().into(), cause });
        }
        let cause = match &outcome.reply {
            Reply::Fatal(message) => Some(message.as_str()),
            reply => cause_of(reply),
        };
        let Some(cause) = cause else {
            return self.tell(|| Event::AgentFinished { agent, label: call.label().into(), exit_code: None });
        };
        self.counts.failed += u64::from(call.shared.is_agent);
        self.tell(|| Event::AgentFailed {
            agent,
            kind: Default::default(),
            path: call.request.path.as_str().into(),
            label: call.label().into(),
            cause: cause.into(),
            stopped: false,
        });
        self.add_failure(Failure {
            path: call.request.path.clone(),
            label: call.label().into(),
            cause: cause.into(),
        });
    }

    pub fn replayed(&mut self, Release { claimant, borrowed_for, .. }: &Release, entry: u64) {
        self.counts.replayed += 1;
        let agent = claimant.id.0;
        self.journal.push_replayed(&ReplayedRecord {
            entry,
            path: borrowed_for.as_deref(),
            agent,
            label: claimant.given_label(),
            phase: claimant.shared.phase.as_deref(),
            ms: self.watch.now_ms(),
        });
        self.tell(|| Event::AgentReplayed {
            agent,
            kind: Default::default(),
            label: claimant.label().into(),
            exit_code: None,
            saved: Usage::default(),
        });
    }

    fn push_unwritten(&mut self) {
        for event in self.unwritten.iter_mut().flat_map(|events| events.drain(..)) {
            self.journal.push(&event);
        }
    }

    /// Brings the sink and other processes up to date.
    pub fn flush(&mut self) -> Result<(), StoreError> {
        self.push_unwritten();
        self.journal.write()?;
        if let Some(sink) = &mut self.sink {
            sink.flush();
        }
        self.journal.sync_in_background()
    }

    pub async fn end(&mut self, status: Status, text: Result<String, String>) -> Outcome {
        let status =
            if status == Status::Done && !self.failures.is_empty() { Status::Partial } else { status };
        let (result, error) = text.map_or_else(|error| (None, Some(error)), |result| (Some(result), None));
        let outcome = Outcome {
            run_id: Some(self.id.to_string()),
            status,
            result,
            error,
            agents: self.counts,
            failures: std::mem::take(&mut self.failures),
            worktrees: std::mem::take(&mut self.worktrees),
            notices: Vec::new(),
            artifacts: Vec::new(),
            usage: self.usage,
        };
        self.watch.read_clock();
        self.push_unwritten();
        self.write(&Event::RunEnded(Cow::Borrowed(&outcome)));
        self.journal.push(&Record::End(RunSummary {
            info: std::mem::take(&mut self.info),
            status,
            elapsed_ms: self.watch.now_ms(),
            phases_reached: self.phases.len(),
            phase: self.phases.pop(),
            agents: self.counts,
            in_flight: 0,
            usage: self.usage,
            saved: Usage::default(),
        }));
        // Every answer was written before, so the result still stands.
        if let Err(error) = self.journal.close().await {
            self.tell(|| Event::Notice {
                message: format!("the end of the run was not recorded: {error}").into(),
            });
        }
        self.tell(|| Event::RunEnded(Cow::Borrowed(&outcome)));
        if let Some(sink) = &mut self.sink {
            sink.flush();
        }
        outcome
    }
}

fn queued(call: &Call) -> Event<'_> {
    let (path, label) = (call.request.path.as_str().into(), call.label().into());
    Event::AgentQueued {
        agent: call.id.0,
        kind: Default::default(),
        path,
        line: call.line,
        label,
        phase: call.phase().map(Cow::from),
    }
}

fn started(call: &Call) -> Event<'_> {
    let (label, prompt) = (call.label().into(), call.request.prompt.as_str().into());
    Event::AgentStarted {
        agent: call.id.0,
        kind: Default::default(),
        goes_on: false,
        label,
        prompt,
        not_replayed: call.not_replayed().map(Cow::from),
    }
}
