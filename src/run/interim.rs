//! The coming recorder, replay and worktree interfaces, over the present ones.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::artifacts::Artifacts;
use super::call::{Call, FinishedCall};
use super::journal::{Journal, Recorded, Transcripts, Value};
use super::ledger::Ledger;
use super::places::Places;
use super::watch::Watch;
use super::worktrees::TreeMark;
use super::{EventSink, RunId, RunInfo, Runner, Script, StoreError};
use crate::agent::tools::Workspace;
use crate::agent::{self, Message, Reply, ToolCall};
use crate::exec::CallId;

pub struct Recorder {
    ledger: Ledger,
    transcripts: Arc<Mutex<Transcripts>>,
}

pub struct RecorderParts<'a> {
    pub places: Option<&'a Places>,
    pub id: RunId,
    pub info: RunInfo,
    pub script: Script,
    pub replay: Option<&'a Replay>,
    pub sink: Option<Box<dyn EventSink>>,
    pub watch: Arc<Watch>,
}

impl std::ops::Deref for Recorder {
    type Target = Ledger;
    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl std::ops::DerefMut for Recorder {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }
}

impl Recorder {
    pub fn create(parts: RecorderParts<'_>) -> Result<Self, StoreError> {
        let RecorderParts { places, id, mut info, script, replay, sink, watch } = parts;
        info.resumed_from = replay.map(|replay| replay.earlier.to_string());
        let earlier = replay.and_then(|replay| replay.old.recorded.info.as_ref());
        info.first_run = earlier.map(|earlier| earlier.first_run.as_ref().unwrap_or(&earlier.run_id).clone());
        let create =
            |places| Journal::create(places, &id, info.clone(), script, replay.map(|replay| &replay.old));
        let journal = places.map(create).transpose()?.unwrap_or_default();
        let transcripts = places.map(|places| Transcripts::new(places.transcripts(&id))).unwrap_or_default();
        let ledger = Ledger::new(id, info, (journal, Transcripts::default()), sink, watch);
        Ok(Self { ledger, transcripts: Arc::new(Mutex::new(transcripts)) })
    }

    pub fn id(&self) -> &RunId {
        &self.ledger.id
    }

    pub fn has_full_batch(&self) -> bool {
        self.journal.has_full_batch()
    }

    pub fn write(&mut self) -> Result<(), StoreError> {
        self.journal.write()
    }

    pub fn failure_bytes(&self) -> usize {
        self.ledger.failure_bytes
    }

    pub fn can_resume_help(&self) -> bool {
        self.counts.live + self.counts.replayed > 0
    }

    pub fn fail(&mut self, reason: String) {
        self.notice(reason);
    }

    pub fn published(&mut self, _: String) {}

    pub fn replayed_thread(&self, _: &str) -> Vec<Message> {
        Vec::new()
    }

    pub fn begin(&mut self, call: &mut Call) -> LiveStep {
        self.note_started(call);
        LiveStep {
            agent: call.id.0,
            transcripts: self.transcripts.clone(),
            has_transcript: AtomicBool::new(false),
        }
    }

    pub fn after_wait(&mut self, workspace: &Workspace) {
        self.journal.want_sync();
        workspace.forget_digests();
    }

    pub fn finished(&mut self, finished: &mut FinishedCall, artifacts: &Artifacts) {
        let mentions = matches!(&finished.outcome.reply, Reply::Text(text) | Reply::Json(text) if artifacts.is_mentioned_in(text));
        self.landed(finished, mentions);
    }

    pub fn replayed(&mut self, release: &Release) {
        self.ledger.replayed(&release.old, release.number);
    }
}

pub struct LiveStep {
    agent: usize,
    transcripts: Arc<Mutex<Transcripts>>,
    has_transcript: AtomicBool,
}

impl LiveStep {
    pub fn message(&self, message: &Message) {
        self.has_transcript.store(true, Relaxed);
        let _ = crate::lock(&self.transcripts).append(self.agent, message);
    }
    pub fn has_transcript(&self) -> bool {
        self.has_transcript.load(Relaxed)
    }
    pub fn call_begun(&self, _: &ToolCall) {}
    pub fn start_again(&self) {}
    pub fn earlier_tree(&self) -> Option<&TreeMark> {
        None
    }
    pub fn entered_tree(&self, _: &TreeMark) {}
    pub fn workspace(&self, workspace: &Arc<Workspace>) -> Arc<Workspace> {
        workspace.clone()
    }
    pub async fn finish(&self, _: &mut agent::Outcome) {}
}

pub struct Replay {
    old: super::replay::Replay,
    earlier: RunId,
    folder: String,
    reruns: HashMap<CallId, usize>,
}

pub struct Release {
    pub id: CallId,
    pub answer: ReplayedAnswer,
    pub tree: Option<TreeMark>,
    old: super::replay::Release,
    number: u64,
}

pub enum ReplayedAnswer {
    Text(String),
    Json(String),
    Command { code: i32, output: String },
}

impl Replay {
    pub fn open(
        places: &Places,
        earlier: &RunId,
        id: &RunId,
        workspace: &Arc<Workspace>,
        runner: &Runner,
    ) -> Result<Self, StoreError> {
        let recorded = Recorded::load(places, earlier)?;
        let old = super::replay::Replay::new(
            recorded,
            workspace.clone(),
            runner.settings.tools.mode,
            runner.is_simulated(),
        );
        Ok(Self { old, earlier: earlier.clone(), folder: id.artifact_folder(), reruns: HashMap::new() })
    }

    pub fn offer(&mut self, call: Call) -> Option<Call> {
        let call = self.old.offer(call)?;
        self.reruns.extend(call.miss.as_ref().and_then(|miss| Some((call.id, miss.reruns?))));
        Some(call)
    }

    pub fn release(&mut self, run_live: impl FnMut(Call)) -> Option<Release> {
        let old = self.old.release(run_live)?;
        let (mut value, origin) = self.old.recorded.value(old.index)?;
        if let Some(origin) = origin {
            let (Value::Text(text) | Value::Json(text)) = &mut value;
            *text = Cow::Owned(text.replace(&origin.artifact_folder(), &self.folder));
        }
        let answer = match value {
            Value::Text(text) => ReplayedAnswer::Text(text.into_owned()),
            Value::Json(json) => ReplayedAnswer::Json(json.into_owned()),
        };
        let number = self.old.recorded.entries[old.index].number;
        Some(Release { id: old.claimant.id, answer, tree: None, old, number })
    }

    pub fn delivered(&mut self, id: CallId) {
        self.reruns.remove(&id).into_iter().for_each(|index| self.old.rerun_is_over(index));
    }

    pub fn round(&self, call: &Call) -> u64 {
        self.old.round(call)
    }

    pub fn is_checking(&self) -> bool {
        false
    }

    pub async fn checked(&mut self) -> Result<(), String> {
        Ok(())
    }
}
