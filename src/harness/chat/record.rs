//! The chats of a workspace on disk. They are in the user's state folder, so that neither a project
//! nor a tool can put words in one or switch its ultracode on.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ChatError;
use super::plan::OpenPlan;
use crate::agent::{Message, Usage};
use crate::harness::log::Log;
use crate::run::{RunId, Runner};

const FILE: &str = "chat.jsonl";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// A user's message also delivers the notes before it.
    Message(Message),
    /// For the model, with the user's next message.
    Note(String),
    Ultracode(bool),
    Run(RunId),
    Usage(Usage),
    /// None once it is approved or discarded.
    Plan(Option<OpenPlan>),
}

/// A chat's state apart from its messages, as its records give it.
#[derive(Default)]
pub(super) struct ChatState {
    pub is_ultracode: bool,
    pub notes: Vec<String>,
    pub runs: Vec<RunId>,
    /// The runs that no message or note has told of.
    pub unreported_runs: Vec<RunId>,
    pub usage: Usage,
    pub plan: Option<OpenPlan>,
}

impl ChatState {
    pub fn apply(&mut self, record: &Record) {
        if let Record::Note(text) | Record::Message(Message::Tool { text, .. }) = record {
            self.unreported_runs.retain(|id| !text.contains(id.as_str()));
        }
        match record {
            Record::Message(Message::User { .. }) => self.notes.clear(),
            Record::Message(_) => {}
            Record::Note(note) => self.notes.push(note.clone()),
            Record::Ultracode(is_on) => self.is_ultracode = *is_on,
            Record::Run(id) => {
                self.runs.push(id.clone());
                self.unreported_runs.push(id.clone());
            }
            Record::Usage(usage) => self.usage += *usage,
            Record::Plan(plan) => self.plan.clone_from(plan),
        }
    }
}

/// One chat's folder. Its log is made with the first record, so an empty chat leaves nothing.
pub(super) struct Recorder {
    pub id: RunId,
    pub state: ChatState,
    /// None once writing has failed, or where there is no state folder.
    pub folder: Option<PathBuf>,
    log: Option<Log>,
}

impl Recorder {
    pub fn new(runner: &Runner) -> Self {
        let id = RunId::generate();
        let folder = chats_folder(runner).map(|chats| chats.join(id.as_str()));
        Self { id, state: ChatState::default(), folder, log: None }
    }

    /// An earlier chat, and its messages.
    pub fn reopen(chat: &EarlierChat) -> Result<(Self, Vec<Message>), ChatError> {
        let (id, path) = (chat.id.clone(), chat.folder.join(FILE));
        let failed = |error: io::Error| match error.kind() {
            ErrorKind::WouldBlock => ChatError::OpenElsewhere(id.clone()),
            _ => ChatError::UnreadableChat { path: path.clone(), source: error },
        };
        let log = Log::open(&path).and_then(Log::claimed).map_err(failed)?;
        let (mut state, mut messages) = (ChatState::default(), Vec::new());
        for record in Log::read(&path).map_err(failed)? {
            state.apply(&record);
            if let Record::Message(message) = record {
                messages.push(message);
            }
        }
        Ok((Self { id, state, folder: Some(chat.folder.clone()), log: Some(log) }, messages))
    }

    /// It fails once, and after that keeps only the state.
    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        self.state.apply(record);
        let Some(folder) = self.folder.take() else { return Ok(()) };
        let log = self.log.take().map_or_else(|| Log::open(&folder.join(FILE))?.claimed(), Ok)?;
        self.log.insert(log).append(record)?;
        self.folder = Some(folder);
        Ok(())
    }
}

pub(super) struct EarlierChat {
    pub id: RunId,
    folder: PathBuf,
}

impl EarlierChat {
    /// The one that was used last comes first.
    pub fn all(runner: &Runner) -> Vec<Self> {
        let entries = chats_folder(runner).into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        let mut chats: Vec<_> = entries
            .filter_map(|entry| {
                let (id, folder) = (RunId::parse(entry.file_name().to_str()?)?, entry.path());
                Some((folder.join(FILE).metadata().ok()?.modified().ok()?, id, folder))
            })
            .collect();
        chats.sort_unstable();
        chats.into_iter().rev().map(|(_, id, folder)| Self { id, folder }).collect()
    }

    /// The first thing that the user said or ran.
    pub fn opening(&self) -> Option<String> {
        Log::read(&self.folder.join(FILE)).ok()?.find_map(|record| match record {
            Record::Message(Message::User { text }) | Record::Note(text) => Some(text),
            _ => None,
        })
    }
}

fn chats_folder(runner: &Runner) -> Option<PathBuf> {
    let digest = Sha256::digest(runner.settings.workspace.as_os_str().as_encoded_bytes());
    Some(runner.settings.state_folder.as_ref()?.join("chats").join(hex::encode(&digest[..12])))
}
