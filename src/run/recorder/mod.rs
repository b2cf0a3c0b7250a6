//! Tells the journal, the event sink and the run's own state what happens in a run.

mod live_step;
mod steps;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

pub use self::live_step::LiveStep;
use self::steps::OpenStep;
use super::journal::{Header, Journal, Record, RunFiles, StepName, StoredScript, VERSION};
use super::places::RunPaths;
use super::replay::{EarlierRuns, Replay};
use super::state::{KEPT_LOG_LINES, shortened};
use super::watch::RunMonitor;
use super::{Event, EventSink, Failure, Outcome, RunId, RunInfo, RunState, Script, StoreError, Timed};
use crate::agent::Agent;
use crate::agent::tools::Workspace;
use crate::agent::tools::footprint::{ChangeTracker, History};
use crate::exec::CallId;

pub struct RecorderParts<'a> {
    /// None in a rehearsal, which stores nothing.
    pub places: Option<&'a RunPaths>,
    pub id: RunId,
    pub info: RunInfo,
    pub script: Script,
    pub replay: Option<&'a Replay>,
    pub workspace: Arc<Workspace>,
    /// Says whether a call that is cut off can go on.
    pub agent: Arc<dyn Agent>,
    /// The agent sends its calls to other machines.
    pub has_workers: bool,
    pub sink: Option<Box<dyn EventSink>>,
    pub watch: Arc<RunMonitor>,
}

pub struct Recorder {
    id: RunId,
    journal: Journal,
    /// Without its rows.
    state: RunState,
    sink: Option<Box<dyn EventSink>>,
    watch: Arc<RunMonitor>,
    workspace: Arc<Workspace>,
    agent: Arc<dyn Agent>,
    has_workers: bool,
    earlier: Option<Arc<EarlierRuns>>,
    open_steps: HashMap<CallId, OpenStep>,
    /// The latest step of each thread and named worktree.
    last_in_sequence: HashMap<String, StepName>,
    /// By thread, the entries that were replayed in it.
    replayed_threads: HashMap<String, Vec<usize>>,
    has_answers: bool,
    /// The notices and the artifacts' paths, which are each told once.
    told: HashSet<String>,
    /// How many of the state's failures are measured, and roughly the memory that they hold.
    measured_failures: (usize, usize),
    /// The latest phases, logs and dropped branches. A busy loop would fill the disk with them all.
    unwritten: [VecDeque<Timed<Event<'static>>>; 3],
}

impl Recorder {
    pub fn create(parts: RecorderParts<'_>) -> Result<Self, StoreError> {
        let RecorderParts {
            places,
            id,
            mut info,
            script,
            replay,
            workspace,
            agent,
            has_workers,
            sink,
            watch,
        } = parts;
        let earlier = replay.map(|replay| replay.earlier.clone());
        let chain = earlier.as_ref().map(|earlier| &earlier.chain);
        info.resumed_from = replay.map(|replay| replay.resumed.to_string());
        info.first_run = chain.map(|chain| chain.first_run.to_string());
        let mut journal = Journal::default();
        if let Some(places) = places {
            let script = match chain {
                Some(chain) => chain.share_texts(script),
                None => StoredScript { script, source_in: None, args_in: None, rest_in: None },
            };
            let header = Header {
                version: VERSION,
                info: info.clone(),
                process: Some(std::process::id()),
                first_entry: 0,
            };
            let head = Journal::head([Record::Run(header), Record::Script(Box::new(script))]);
            let files = RunFiles::create(places, &id, &workspace, &head, chain)?;
            let tracker = || ChangeTracker::new(workspace.root(), History::default(), SystemTime::now());
            workspace.track_changes(tracker).store_in(Arc::new(Arc::downgrade(&files)));
            journal = Journal::new(files);
        }
        let mut recorder = Self {
            id,
            journal,
            state: RunState::default(),
            sink,
            watch,
            workspace,
            agent,
            has_workers,
            has_answers: chain.is_some_and(|chain| !chain.entries.is_empty()),
            earlier,
            open_steps: HashMap::default(),
            last_in_sequence: HashMap::default(),
            replayed_threads: HashMap::default(),
            told: HashSet::default(),
            measured_failures: (0, 0),
            unwritten: Default::default(),
        };
        recorder.tell(&Event::RunStarted(Cow::Borrowed(&info)));
        replay.iter().flat_map(|replay| replay.notices(&info)).for_each(|notice| recorder.notice(notice));
        Ok(recorder)
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    pub fn first_run(&self) -> &str {
        self.state.info.first_run.as_deref().unwrap_or(self.id.as_str())
    }

    /// None in a rehearsal.
    pub fn files(&self) -> Option<Arc<RunFiles>> {
        self.journal.files.clone()
    }

    /// Whether the chain has an answer, or a turn of an agent, that a resume would not pay for again.
    pub fn can_resume_help(&self) -> bool {
        self.has_answers || self.journal.files.as_ref().is_some_and(|files| files.has_progress())
    }

    pub fn has_called_fail(&self) -> bool {
        !self.state.fail_reasons.is_empty()
    }

    /// Roughly the memory that the failures hold.
    pub fn failure_bytes(&mut self) -> usize {
        let (count, bytes) = &mut self.measured_failures;
        for Failure { path, label, cause } in &self.state.failures[*count..] {
            // The outcome is copied a few times on its way out.
            *bytes += 4 * (size_of::<Failure>() + path.len() + label.len() + cause.len());
        }
        *count = self.state.failures.len();
        *bytes
    }

    /// For an event that the journal has in another form, or gets later.
    #[inline]
    fn tell(&mut self, event: &Event<'_>) {
        let ms = self.watch.now_ms();
        self.state.apply_to_run(ms, event);
        if let Some(sink) = &mut self.sink {
            sink.event(ms, event);
        }
    }

    fn write_event(&mut self, event: &Event<'_>) {
        self.journal.push(&Timed { event, ms: self.watch.now_ms() });
    }

    /// For events that are rare, or slow beside a write.
    pub fn announce(&mut self, event: Event<'_>) {
        self.write_event(&event);
        self.tell(&event);
    }

    /// The same text is told only once.
    pub fn notice(&mut self, message: impl Into<String>) {
        let message = message.into();
        if self.told.insert(message.clone()) {
            self.announce(Event::Notice { message: message.into() });
        }
    }

    pub fn published(&mut self, path: String) {
        if self.told.insert(path.clone()) {
            self.announce(Event::Published { path: path.into() });
        }
    }

    pub fn fail(&mut self, reason: String) {
        self.announce(Event::ScriptFailed { reason: shortened(&reason).into() });
    }

    fn write_later(&mut self, kind: usize, event: Event<'static>) {
        let unwritten = &mut self.unwritten[kind];
        if unwritten.len() == KEPT_LOG_LINES {
            unwritten.pop_front();
        }
        unwritten.push_back(Timed { event, ms: self.watch.now_ms() });
    }

    pub fn phase(&mut self, title: &str) {
        self.tell(&Event::Phase { title: title.into() });
        self.write_later(0, Event::Phase { title: shortened(title).to_owned().into() });
    }

    pub fn log(&mut self, message: &str) {
        self.tell(&Event::Log { message: message.into() });
        self.write_later(1, Event::Log { message: shortened(message).to_owned().into() });
    }

    pub fn dropped(&mut self, path: String, cause: &str, traceback: String) {
        let failure = Cow::Owned(Failure { label: path.clone(), path, cause: shortened(cause).to_owned() });
        let event = Event::BranchDropped { failure, traceback: traceback.into() };
        self.tell(&event);
        self.write_later(2, event);
    }

    fn push_unwritten(&mut self) {
        for event in self.unwritten.iter_mut().flat_map(|events| events.drain(..)) {
            self.journal.push(&event);
        }
    }

    pub fn has_full_batch(&self) -> bool {
        self.journal.has_full_batch()
    }

    /// Hands the entries so far to the kernel, where the death of this process cannot lose them.
    pub fn write(&mut self) -> Result<(), StoreError> {
        self.journal.write()
    }

    /// Brings the sink and other processes up to date, and writes deleted files again.
    pub fn flush(&mut self) -> Result<(), StoreError> {
        self.push_unwritten();
        self.journal.write()?;
        if let Some(files) = &self.journal.files {
            // Whatever is deleting them may not have finished. The end of the run reports a lasting failure.
            let _ = files.restore(false);
            if self.workspace.tracker().is_some_and(ChangeTracker::has_open_commands) {
                files.show_life();
            }
        }
        if let Some(sink) = &mut self.sink {
            sink.flush();
        }
        self.journal.sync_in_background()
    }

    pub fn outcome_so_far(&self) -> Outcome {
        self.state.outcome_so_far()
    }

    pub async fn end(&mut self, mut outcome: Outcome) -> Outcome {
        self.state.elapsed_ms = self.watch.read_clock().as_millis() as u64;
        self.state.end(outcome.status);
        self.push_unwritten();
        let earlier = self.earlier.as_ref().zip(outcome.result.as_deref());
        let same = earlier.and_then(|(earlier, result)| earlier.chain.run_with_result(result)).cloned();
        let left_out = same.and_then(|run| {
            self.journal.push(&Record::SameResult { run });
            outcome.result.take()
        });
        // Replays that are still open belong before the end.
        let written = self.journal.write();
        self.write_event(&Event::RunEnded(Cow::Borrowed(&outcome)));
        outcome.result = outcome.result.or(left_out);
        self.journal.push(&Record::End(Box::new(self.state.summary())));
        // Every answer was written before, so the result still stands.
        if let Err(error) = written.and(self.journal.close().await) {
            let message = format!("the end of the run was not recorded: {error}");
            self.tell(&Event::Notice { message: message.as_str().into() });
            outcome.notices.push(message);
        }
        if let Some(sink) = &mut self.sink {
            sink.event(self.watch.now_ms(), &Event::RunEnded(Cow::Borrowed(&outcome)));
            sink.flush();
        }
        outcome
    }
}
