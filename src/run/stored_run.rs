//! A run as another process sees it: its journal, folded into the state that views share.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::{Read, Seek, SeekFrom};

use foldhash::HashMap;
use serde::Serialize;

use super::call::label_of;
use super::flight::first_line_of_failure;
use super::journal::{EntryRecord, Record, ReplayedRecord, check_version, lines, read_transcript};
use super::places::{Places, open_unless_link, unix_ms};
use super::{AgentCounts, Event, Outcome, RunId, RunState, RunSummary, Script, Status, StoreError, Timed};
use crate::agent::Message;

pub struct StoredRun {
    pub id: RunId,
    pub state: RunState,
    /// None if its line is damaged.
    pub script: Option<Script>,
    pub damaged_lines: usize,
    places: Places,
    file: File,
    offset: u64,
    first_entry: u64,
    carried: HashMap<u64, EntryRecord>,
    details: HashMap<usize, AgentDetail>,
}

/// What a row of the state leaves out.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AgentDetail {
    pub prompt: String,
    /// Prose, a schema value as JSON text, or the `error: …` text of a failure.
    pub answer: Option<String>,
    /// Whether `answer` is a schema value.
    pub is_json: bool,
    /// The names of the artifacts whose paths are in the prompt.
    pub artifacts: Vec<String>,
    /// What the agent said when it did not meet its schema.
    pub raw_answer: Option<String>,
    /// In a resumed run, why no recorded answer served.
    pub not_replayed: Option<String>,
    /// The run and the agent number that its transcript is kept under.
    #[serde(skip)]
    transcript: Option<(RunId, usize)>,
}

/// A run holds the lock on its journal for as long as it lives.
pub fn is_held(journal: &File) -> bool {
    match journal.try_lock_shared() {
        Ok(()) => journal.unlock().is_err(),
        Err(TryLockError::WouldBlock | TryLockError::Error(_)) => true,
    }
}

impl StoredRun {
    pub(super) fn open(places: &Places, id: &RunId) -> Result<Self, StoreError> {
        let path = places.journal(id);
        let file = open_unless_link(&path).map_err(StoreError::at(&path))?;
        let (state, script, damaged_lines, offset, first_entry, carried, details) = Default::default();
        let (id, places) = (id.clone(), places.clone());
        let mut run =
            Self { id, state, script, damaged_lines, places, file, offset, first_entry, carried, details };
        run.refresh()?;
        Ok(run)
    }

    /// Reads what the run has written since the last time.
    pub fn refresh(&mut self) -> Result<(), StoreError> {
        if !self.state.status.is_live() {
            return Ok(());
        }
        // In this order, a run that ends meanwhile does not read as interrupted.
        let is_alive = is_held(&self.file);
        let mut bytes = Vec::new();
        let read =
            self.file.seek(SeekFrom::Start(self.offset)).and_then(|_| self.file.read_to_end(&mut bytes));
        read.map_err(StoreError::at(&self.places.journal(&self.id)))?;
        if self.offset == 0 {
            check_version(&self.id, &bytes)?;
        }
        let mut lines = lines(&bytes);
        for record in lines.by_ref().filter_map(|line| serde_json::from_slice(&bytes[line]).ok()) {
            self.apply(record);
        }
        self.offset += lines.consumed as u64;
        self.damaged_lines += lines.damaged;
        self.state.info.run_id = self.id.to_string();
        match (self.state.status.is_live(), is_alive) {
            (true, true) => self.state.elapsed_ms = unix_ms().saturating_sub(self.state.info.started_at),
            (true, false) => self.state.end(Status::Interrupted),
            (false, _) => {}
        }
        Ok(())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Run(header) => {
                self.first_entry = header.first_entry;
                self.state.apply(0, &Event::RunStarted(Cow::Owned(header.info)));
            }
            Record::Script(script) => self.script = Some(script),
            Record::Answer(entry) | Record::Simulated(entry) | Record::Failure(entry)
                if entry.entry < self.first_entry =>
            {
                self.carried.insert(entry.entry, entry);
            }
            Record::Answer(entry) | Record::Simulated(entry) => self.apply_live(entry, false),
            Record::Failure(entry) => self.apply_live(entry, true),
            Record::Replayed(replayed) => self.apply_replayed(replayed),
            Record::Event(Timed { event, ms }) => {
                self.state.apply(ms, &event);
                if let Event::AgentStarted { agent, prompt, not_replayed, .. } = event {
                    let (prompt, not_replayed) = (prompt.into_owned(), not_replayed.map(Cow::into_owned));
                    let transcript = Some((self.id.clone(), agent));
                    self.details.insert(
                        agent,
                        AgentDetail { prompt, not_replayed, transcript, ..AgentDetail::default() },
                    );
                }
            }
            Record::Carried | Record::End(_) => {}
        }
    }

    fn apply_live(&mut self, entry: EntryRecord, has_failed: bool) {
        let (agent, label) = (entry.agent, Cow::from(label_of(entry.label.as_deref(), &entry.prompt)));
        if !self.details.contains_key(&agent) {
            let (path, phase) = (entry.path.as_str().into(), entry.phase.as_deref().map(Cow::from));
            let began = entry.ms.saturating_sub(entry.took_ms);
            self.state.apply(
                began,
                &Event::AgentQueued {
                    agent,
                    kind: Default::default(),
                    path,
                    line: 0,
                    label: label.clone(),
                    phase,
                },
            );
            let (prompt, not_replayed) = Default::default();
            self.state.apply(
                began,
                &Event::AgentStarted {
                    agent,
                    kind: Default::default(),
                    goes_on: false,
                    label: label.clone(),
                    prompt,
                    not_replayed,
                },
            );
        }
        let ended = match entry.text.as_deref().filter(|_| has_failed) {
            Some(text) => Event::AgentFailed {
                agent,
                kind: Default::default(),
                path: entry.path.as_str().into(),
                stopped: false,
                label,
                cause: first_line_of_failure(text).into(),
            },
            None => Event::AgentFinished { agent, label, exit_code: None },
        };
        self.state.apply(entry.ms, &ended);
        self.details.insert(agent, entry.into());
    }

    fn apply_replayed(&mut self, ReplayedRecord { entry, path, agent, label, phase, ms }: ReplayedRecord) {
        let mut entry = self.carried.remove(&entry).unwrap_or_default();
        let label = Cow::from(label_of(label.as_deref(), &entry.prompt));
        let path = path.as_deref().unwrap_or(&entry.path).into();
        self.state.apply(
            ms,
            &Event::AgentQueued {
                agent,
                kind: Default::default(),
                path,
                line: 0,
                label: label.clone(),
                phase: phase.map(Cow::from),
            },
        );
        self.state.apply(
            ms,
            &Event::AgentReplayed {
                agent,
                kind: Default::default(),
                label,
                exit_code: None,
                saved: Default::default(),
            },
        );
        entry.not_replayed = None;
        self.details.insert(agent, entry.into());
    }

    /// None for an agent that never started.
    pub fn detail(&self, agent: usize) -> Option<&AgentDetail> {
        self.details.get(&agent)
    }

    /// The agent's messages so far. For a replayed agent, those of the run that paid for them.
    pub fn transcript(&self, agent: usize) -> Vec<Message> {
        self.transcripts([agent]).remove(&agent).unwrap_or_default()
    }

    /// The messages of several agents, with one pass over each file.
    pub fn transcripts(&self, agents: impl IntoIterator<Item = usize>) -> BTreeMap<usize, Vec<Message>> {
        let mut by_run = BTreeMap::<&RunId, HashMap<usize, usize>>::new();
        for agent in agents {
            if let Some((run, number)) = self.detail(agent).and_then(|detail| detail.transcript.as_ref()) {
                by_run.entry(run).or_default().insert(*number, agent);
            }
        }
        let mut transcripts = BTreeMap::<usize, Vec<Message>>::new();
        for (run, agents) in by_run {
            for (number, message) in
                read_transcript(&self.places.transcripts(run), |number| agents.contains_key(&number))
            {
                transcripts.entry(agents[&number]).or_default().push(message);
            }
        }
        transcripts
    }

    pub fn summary(&self) -> RunSummary {
        self.state.summary()
    }

    /// At most `count` of the agent's messages from the one at `first` on, and how many it has.
    pub fn transcript_page(&self, agent: usize, first: usize, count: usize) -> (Vec<Message>, usize) {
        let messages = self.transcript(agent);
        let total = messages.len();
        (messages.into_iter().skip(first).take(count).collect(), total)
    }

    /// How the run ended, or what is known of one that has not.
    pub fn outcome(&self) -> Outcome {
        let state = &self.state;
        let is_interrupted = state.status == Status::Interrupted;
        state.outcome.clone().unwrap_or_else(|| Outcome {
            run_id: Some(self.id.to_string()),
            status: state.status,
            result: None,
            error: is_interrupted
                .then(|| format!("the run's process died\n{}", super::resume_hint(self.id.as_str()))),
            agents: self.counts(),
            failures: state.failures.clone(),
            worktrees: state.worktrees.clone(),
            notices: state.notices.clone(),
            artifacts: Vec::new(),
            usage: state.usage,
        })
    }

    fn counts(&self) -> AgentCounts {
        let (replayed, failed) = (self.state.totals.replayed, self.state.totals.failed);
        AgentCounts { live: (self.details.len() as u64).saturating_sub(replayed), replayed, failed }
    }
}

impl From<EntryRecord> for AgentDetail {
    fn from(entry: EntryRecord) -> Self {
        Self {
            prompt: entry.prompt,
            is_json: entry.json.is_some(),
            artifacts: Vec::new(),
            answer: entry.text.or(entry.json),
            raw_answer: entry.raw,
            not_replayed: entry.not_replayed,
            transcript: entry.terms.origin.map(|run| (run, entry.agent)),
        }
    }
}
