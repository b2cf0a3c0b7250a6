//! What a live step has said, read and begun. It is stored as it happens, so that a step which is
//! cut off at any moment can go on.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::{Footprint, digest};
use crate::agent::interface::Earlier;
use crate::agent::{Message, ToolCall};
use crate::git::FileChange;
use crate::lock;

/// One piece of a step's progress. `M` is a message or a reference to one.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProgressLine<M = Message> {
    Message(M),
    /// The tool call with this id is about to run.
    Begun(String),
    SubagentMessage(String, M),
    SubagentBegun(String, String),
    /// An addition to its footprint.
    Footprint(Footprint),
    Writing(FileWrite),
    /// A new attempt begins, and the messages above are no part of it.
    StartedAgain(bool),
}

/// A write that a file tool is about to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileWrite {
    /// Its `after` is not known yet.
    pub change: FileChange,
    /// What the tool will tell the model.
    pub report: String,
}

pub trait ProgressSink: Send + Sync {
    /// Hands the line to the kernel before it returns.
    fn append(&self, line: &ProgressLine<&Message>);
}

/// The default one stores nothing, and only gathers a footprint.
#[derive(Default)]
pub struct StepLog {
    /// What the history of the workspace calls this step.
    name: String,
    sink: Option<Box<dyn ProgressSink>>,
    footprint: Mutex<Footprint>,
    turns: AtomicUsize,
    is_over: AtomicBool,
    /// The conversations that its subagents had when it was cut off, by key.
    earlier_subagents: Mutex<HashMap<String, Earlier>>,
    subagents_begun: Mutex<HashMap<String, usize>>,
}

impl StepLog {
    pub fn new(name: String, sink: Box<dyn ProgressSink>) -> Self {
        Self { name, sink: Some(sink), ..Self::default() }
    }

    /// For a step that goes on from these messages.
    pub fn going_on(
        self,
        messages: &[Message],
        subagents: HashMap<String, Earlier>,
        footprint: Footprint,
    ) -> Self {
        let turns = messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
        Self { turns: turns.into(), earlier_subagents: subagents.into(), footprint: footprint.into(), ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn append(&self, line: &ProgressLine<&Message>) {
        if let Some(sink) = &self.sink {
            sink.append(line);
        }
    }

    pub fn message(&self, message: &Message) {
        self.turns.fetch_add(usize::from(matches!(message, Message::Assistant(_))), Relaxed);
        self.append(&ProgressLine::Message(message));
    }

    pub fn call_begun(&self, call: &ToolCall) {
        self.append(&ProgressLine::Begun(call.id.clone()));
    }

    pub fn start_again(&self) {
        self.turns.store(0, Relaxed);
        lock(&self.earlier_subagents).clear();
        lock(&self.subagents_begun).clear();
        self.append(&ProgressLine::StartedAgain(true));
    }

    pub fn footprint(&self) -> Footprint {
        lock(&self.footprint).clone()
    }

    pub fn add(&self, addition: Footprint) {
        if !addition.is_empty() && lock(&self.footprint).merge(addition.clone()) {
            self.append(&ProgressLine::Footprint(addition));
        }
    }

    pub(super) fn end(&self) {
        self.is_over.store(true, Relaxed);
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// A subagent is known by its task and by the step's turn, so that the same task given again
    /// in a later turn is done again.
    pub(super) fn subagent(self: &Arc<Self>, profile: &str, prompt: &str) -> ConversationLog {
        let task = format!("{}-{}", self.turns.load(Relaxed), digest([profile, prompt].join("\0")));
        let count =
            *lock(&self.subagents_begun).entry(task.clone()).and_modify(|count| *count += 1).or_default();
        ConversationLog { step: self.clone(), key: format!("{task}-{count}") }
    }
}

impl fmt::Debug for StepLog {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("StepLog").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The part of a step's log that is one subagent's.
#[derive(Clone)]
pub struct ConversationLog {
    step: Arc<StepLog>,
    key: String,
}

impl ConversationLog {
    /// What it had done when its step was cut off. It may end in the subagent's answer.
    pub fn earlier(&self) -> Option<Earlier> {
        lock(&self.step.earlier_subagents).remove(&self.key)
    }

    pub fn message(&self, message: &Message) {
        self.step.append(&ProgressLine::SubagentMessage(self.key.clone(), message));
    }

    pub fn call_begun(&self, call: &ToolCall) {
        self.step.append(&ProgressLine::SubagentBegun(self.key.clone(), call.id.clone()));
    }
}
