//! One step of a run: an agent call, a command, a question or a package's node.

use std::sync::Arc;

use super::journal::Hash;
use super::replay::NotReplayed;
use super::worktrees::TreeMark;
use crate::agent::{Outcome, Reply, Request, Setup};
use crate::exec::{CallId, CallKind, CallOptions};

const LONGEST_DEFAULT_LABEL: usize = 60;

pub struct Call {
    pub id: CallId,
    pub line: u32,
    pub kind: CallKind,
    /// Its prompt is the command or the question, where it is no agent's.
    pub request: Request,
    pub hash: Hash,
    pub shared: Arc<SharedOptions>,
    /// Set on the live calls of a resumed run.
    pub miss: Option<Box<NotReplayed>>,
    /// Whether the journal says that it is queued.
    pub is_noted: bool,
}

/// The options of a call, resolved. Consecutive calls with equal options share one.
pub struct SharedOptions {
    /// As the script gave them.
    pub options: Arc<CallOptions>,
    pub is_agent: bool,
    pub phase: Option<String>,
    pub tree: Tree,
    pub thread: Option<String>,
    /// Why no agent can start with these options.
    pub refusal: Option<String>,
    pub(super) setup: Arc<Setup>,
    /// What each call's hash begins with.
    pub(super) digest: [u8; 16],
}

/// The worktree that a step works in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree {
    None,
    Own,
    Named(String),
}

/// A live call that has ended, however it ended.
pub struct FinishedCall {
    pub call: Call,
    /// Its usage and transcript have been reported. The text of a command is its output.
    pub outcome: Outcome,
    pub started_ms: u64,
    /// Of a command that ran to its end.
    pub exit_code: Option<i32>,
    /// Its worktree as it left it.
    pub tree: Option<TreeMark>,
    /// A cap kept it from starting a subagent, so its answer is not the one that it would give.
    pub was_held_back: bool,
    /// A person stopped it.
    pub was_stopped: bool,
}

impl Call {
    pub fn label(&self) -> &str {
        label_of(self.request.label.as_deref(), &self.request.prompt)
    }

    pub fn phase(&self) -> Option<&str> {
        self.shared.phase.as_deref()
    }

    pub fn not_replayed(&self) -> Option<&str> {
        self.miss.as_ref().map(|miss| miss.reason.as_ref())
    }

    /// A question waits for a person, and must not keep other steps from running meanwhile.
    pub fn takes_permit(&self) -> bool {
        matches!(self.kind, CallKind::Agent | CallKind::Command(_))
    }

    /// Roughly the memory that it holds.
    pub fn size(&self) -> usize {
        let label = self.request.label.as_ref().map_or(0, String::len);
        size_of::<Self>() + self.request.prompt.len() + self.request.path.len() + label
    }
}

impl SharedOptions {
    /// Whether these are the options of a package's agent node.
    pub fn is_node(&self) -> bool {
        self.options.policy.retry.is_some()
    }

    /// The attempts that may follow the first.
    pub fn retries(&self) -> u32 {
        self.options
            .policy
            .retry
            .as_ref()
            .map_or(self.options.retries, |retry| retry.max_attempts.saturating_sub(1))
    }
}

impl Tree {
    pub fn name(&self) -> Option<&str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }
}

impl FinishedCall {
    pub fn new(call: Call, outcome: Outcome, started_ms: u64) -> Self {
        let (exit_code, tree, was_held_back, was_stopped) = Default::default();
        Self { call, outcome, started_ms, exit_code, tree, was_held_back, was_stopped }
    }
}

pub fn label_of<'a>(label: Option<&'a str>, prompt: &'a str) -> &'a str {
    label.unwrap_or_else(|| {
        let prompt = prompt.trim_ascii_start();
        let start = &prompt[..prompt.floor_char_boundary(LONGEST_DEFAULT_LABEL)];
        start[..memchr::memchr(b'\n', start.as_bytes()).unwrap_or(start.len())].trim_ascii_end()
    })
}

/// Why a reply is a failure, in one line.
pub fn cause_of(reply: &Reply) -> Option<&str> {
    match reply {
        Reply::Failed(text) => Some(text.lines().next().unwrap_or_default()),
        Reply::SchemaUnmet { cause, .. } => Some(cause),
        _ => None,
    }
}
