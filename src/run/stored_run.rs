//! A run as another process sees it: its journal, folded into the state that views share.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Mutex;

use foldhash::HashMap;
use serde::Serialize;

use super::ResumeAdvice;
use super::artifacts::names_in;
use super::journal::{
    Entry, EntryKind, EntryLines, Record, Renamed, Replays, StepName, Transcripts, check_version,
    entry_lines, lines,
};
use super::places::{RunPaths, is_at, is_locked, open_unless_link, unix_ms};
use super::{Event, Outcome, RunId, RunState, RunStore, RunSummary, Script, Status, StoreError, Timed};
use crate::agent::Message;

pub struct StoredRun {
    pub id: RunId,
    pub state: RunState,
    /// None if its line is damaged.
    pub script: Option<Script>,
    pub damaged_lines: usize,
    places: RunPaths,
    file: File,
    offset: u64,
    /// In version 1, the entries that were copied from earlier runs: those below this number.
    first_own_entry: u64,
    carried: HashMap<u64, Entry<'static>>,
    /// The journals of earlier runs, each with the lines of its entries, while this run lives.
    earlier: HashMap<RunId, (Vec<u8>, EntryLines)>,
    result_in: Option<RunId>,
    details: HashMap<usize, AgentDetail>,
    transcripts: Mutex<Transcripts>,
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
    /// What its transcript is kept under.
    #[serde(skip)]
    steps: Vec<StepName>,
}

impl AgentDetail {
    /// `run` is the one whose journal has the entry.
    fn of(entry: Entry<'_>, run: &RunId) -> Self {
        let terms = entry.terms.map(|terms| *terms).unwrap_or_default();
        let mut steps = terms.continues;
        steps.push(StepName { run: terms.origin.unwrap_or_else(|| run.clone()), agent: entry.agent });
        Self {
            artifacts: names_in(&entry.prompt),
            prompt: entry.prompt.into_owned(),
            is_json: entry.json.is_some(),
            answer: entry.text.or(entry.json).map(Cow::into_owned),
            raw_answer: entry.raw.map(Cow::into_owned),
            not_replayed: entry.not_replayed.map(Cow::into_owned),
            steps,
        }
    }
}

impl StoredRun {
    pub(super) fn open(places: &RunPaths, id: &RunId) -> Result<Self, StoreError> {
        let mut run = Self {
            id: id.clone(),
            state: RunState::default(),
            script: None,
            damaged_lines: 0,
            places: places.clone(),
            file: places.open_journal(id)?.1,
            offset: 0,
            first_own_entry: 0,
            carried: HashMap::default(),
            earlier: HashMap::default(),
            result_in: None,
            details: HashMap::default(),
            transcripts: Mutex::new(Transcripts::new(places.clone())),
        };
        run.refresh()?;
        Ok(run)
    }

    /// Reads what the run has written since the last time.
    pub fn refresh(&mut self) -> Result<(), StoreError> {
        if !self.state.status.is_live() {
            return Ok(());
        }
        // In this order, a run that ends meanwhile does not read as interrupted.
        let (path, mut is_alive) = (self.places.journal(&self.id), is_locked(&self.file));
        // A live run writes a deleted journal again, with the same lines.
        if !is_at(&self.file, &path)
            && let Ok(file) = open_unless_link(&path)
        {
            (is_alive, self.file) = (is_locked(&file), file);
        }
        let mut bytes = Vec::new();
        let read =
            self.file.seek(SeekFrom::Start(self.offset)).and_then(|_| self.file.read_to_end(&mut bytes));
        read.map_err(StoreError::at(&path))?;
        if self.offset == 0 {
            check_version(&self.id, &bytes)?;
        }
        let mut lines = lines(&bytes);
        lines.by_ref().filter_map(|line| Record::parse(&bytes[line])).for_each(|record| self.apply(record));
        self.offset += lines.consumed as u64;
        self.damaged_lines += lines.damaged;
        self.state.info.run_id = self.id.to_string();
        match (self.state.status.is_live(), is_alive) {
            (true, true) => self.state.elapsed_ms = unix_ms().saturating_sub(self.state.info.started_at),
            (true, false) => self.state.end(Status::Interrupted),
            (false, _) => {}
        }
        if !self.state.status.is_live() {
            (self.earlier, self.carried) = Default::default();
        }
        Ok(())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Run(header) => {
                self.first_own_entry = header.first_entry;
                self.state.apply(0, &Event::RunStarted(Cow::Owned(header.info)));
            }
            Record::Script(stored) => {
                self.state.caps = Some(stored.script.caps);
                self.script = stored.whole(&self.places);
            }
            Record::Entry(entry) if entry.entry < self.first_own_entry => {
                drop(self.carried.insert(entry.entry, *entry))
            }
            Record::Entry(entry) => self.apply_live(*entry),
            Record::Replays(replays) => self.apply_replays(replays),
            Record::Replayed { entry, path, agent, names, ms } => {
                let (entry, run) = (self.carried.remove(&entry).unwrap_or_default(), self.id.clone());
                self.apply_replayed(entry, &run, (agent, 0), path, Some(names), ms);
            }
            Record::Tree { agent, mark, .. } => self.state.apply(0, &mark.event_for(agent)),
            Record::SameResult { run } => self.result_in = Some(run).filter(|run| *run < self.id),
            Record::Event(timed) => self.apply_event(*timed),
            Record::History { .. } | Record::End(_) => {}
        }
    }

    fn apply_event(&mut self, Timed { mut event, ms }: Timed<Event<'static>>) {
        if let Event::RunEnded(outcome) = &mut event
            && let Some(run) = &self.result_in
        {
            let store = RunStore { places: self.places.clone() };
            outcome.to_mut().result = store.outcome(run).ok().and_then(|earlier| earlier.result);
        }
        self.state.apply(ms, &event);
        // Version 1 has this in the place of a `started` entry.
        if let Event::AgentStarted { agent, prompt, not_replayed, .. } = event {
            self.details.insert(
                agent,
                AgentDetail::of(Entry { agent, prompt, not_replayed, ..Entry::default() }, &self.id),
            );
        }
    }

    fn apply_live(&mut self, entry: Entry<'_>) {
        if !self.details.contains_key(&entry.agent) {
            entry
                .opening_events()
                .for_each(|event| self.state.apply(entry.ms.saturating_sub(entry.took_ms), &event));
        }
        entry.closing_event().inspect(|event| self.state.apply(entry.ms, event));
        self.details.insert(entry.agent, AgentDetail::of(entry, &self.id));
    }

    fn apply_replays(&mut self, Replays { run, entry: first, count, shift, path, names, ms }: Replays) {
        let (journal, by_number) = self.earlier.remove(&run).unwrap_or_else(|| {
            let mut journal = Vec::new();
            let _ = self.places.open_journal(&run).map(|(_, mut file)| file.read_to_end(&mut journal));
            let by_number = entry_lines(&journal);
            (journal, by_number)
        });
        let mut found = 0;
        for number in first..first.saturating_add(count.min(by_number.len() as u64 + 1)) {
            let entry = by_number
                .get(&number)
                .and_then(|line| serde_json::from_slice::<Entry>(&journal[line.clone()]).ok());
            let Some(entry) = entry.filter(|entry| entry.ending != EntryKind::Failure) else { continue };
            let place = (
                (entry.agent as i64).wrapping_add(shift.0) as usize,
                i64::from(entry.line).wrapping_add(shift.1) as u32,
            );
            self.apply_replayed(entry, &run, place, path.clone(), names.clone(), ms);
            found += 1;
        }
        self.damaged_lines += usize::from(found < count);
        self.earlier.insert(run, (journal, by_number));
    }

    /// `place` is the number and the line of the call that the entry served.
    fn apply_replayed(
        &mut self,
        mut entry: Entry<'_>,
        run: &RunId,
        place: (usize, u32),
        path: Option<String>,
        names: Option<Renamed>,
        ms: u64,
    ) {
        if let Some(Renamed { label, phase }) = names {
            (entry.label, entry.phase) = (label.map(Cow::from), phase.map(Cow::from));
        }
        let paid_as = std::mem::replace(&mut entry.agent, place.0);
        (entry.line, entry.path) = (place.1, path.map_or(entry.path, Cow::from));
        entry.replay_events().for_each(|event| self.state.apply(ms, &event));
        self.details
            .insert(place.0, AgentDetail::of(Entry { agent: paid_as, not_replayed: None, ..entry }, run));
    }

    /// None for an agent that never started.
    pub fn detail(&self, agent: usize) -> Option<&AgentDetail> {
        self.details.get(&agent)
    }

    /// The agent's messages so far, with those of the runs that it was replayed or went on from.
    pub fn transcript(&self, agent: usize) -> Vec<Message> {
        self.transcript_page(agent, 0, usize::MAX).0
    }

    /// At most `count` of the agent's messages from the one at `first` on, and how many it has.
    pub fn transcript_page(&self, agent: usize, first: usize, count: usize) -> (Vec<Message>, usize) {
        let steps = self.detail(agent).map_or(&[][..], |detail| &detail.steps);
        crate::lock(&self.transcripts).page(steps, first, count)
    }

    /// The messages of those of these agents that have any.
    pub fn transcripts(&self, agents: impl IntoIterator<Item = usize>) -> BTreeMap<usize, Vec<Message>> {
        let transcripts = agents.into_iter().map(|agent| (agent, self.transcript(agent)));
        transcripts.filter(|(_, messages)| !messages.is_empty()).collect()
    }

    pub fn summary(&self) -> RunSummary {
        self.state.summary()
    }

    /// How the run ended, or what is known of one that has not.
    pub fn outcome(&self) -> Outcome {
        let state = &self.state;
        state.outcome.clone().unwrap_or_else(|| Outcome {
            error: (state.status == Status::Interrupted).then(|| "the run's process died".into()),
            resume: self.resume_advice(),
            ..state.outcome_so_far()
        })
    }

    pub fn resume_advice(&self) -> Option<ResumeAdvice> {
        match self.state.status {
            Status::Interrupted => Some(ResumeAdvice::new(self.id.as_str(), None)),
            _ => self.state.outcome.as_ref()?.resume.clone(),
        }
    }
}
