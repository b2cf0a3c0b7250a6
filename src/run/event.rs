//! The one stream of events that every view of a run is drawn from.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Failure, KeptWorktree, Outcome};
use crate::agent::Usage;

/// Something that happened in a run. Scripts and models wrote most of its texts.
///
/// `agent` numbers the `agent(...)` calls from 0, in the order that the script makes them. A call
/// is queued, and then either replayed, or started and then finished or failed. Calls that are
/// still open when the run ends were cancelled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event<'a> {
    /// The first event.
    RunStarted(Cow<'a, RunInfo>),
    Phase {
        title: Cow<'a, str>,
    },
    Log {
        message: Cow<'a, str>,
    },
    /// Something that kinflow, not the script, has to tell the user.
    Notice {
        message: Cow<'a, str>,
    },
    AgentQueued {
        agent: usize,
        path: Cow<'a, str>,
        /// Of the `agent(...)` call. 0 if it is not known.
        line: u32,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
        /// `opts.phase`, or the phase that the script was in.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        phase: Option<Cow<'a, str>>,
    },
    AgentStarted {
        agent: usize,
        label: Cow<'a, str>,
        prompt: Cow<'a, str>,
        /// In a resumed run, why no recorded answer served.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        not_replayed: Option<Cow<'a, str>>,
    },
    /// A tool call or another attempt, in one line. It ends a wait.
    AgentActivity {
        agent: usize,
        text: Cow<'a, str>,
    },
    /// The agent waits out a rate limit or a provider's fault.
    AgentWaiting {
        agent: usize,
        delay_ms: u64,
        cause: Cow<'a, str>,
    },
    /// Tokens used since the agent's last such event.
    AgentUsage {
        agent: usize,
        usage: Usage,
    },
    AgentFinished {
        agent: usize,
        label: Cow<'a, str>,
    },
    AgentReplayed {
        agent: usize,
        label: Cow<'a, str>,
    },
    AgentFailed {
        agent: usize,
        label: Cow<'a, str>,
        cause: Cow<'a, str>,
    },
    /// A branch or stage raised and became None.
    BranchDropped {
        #[serde(flatten)]
        failure: Cow<'a, Failure>,
        traceback: Cow<'a, str>,
    },
    WorktreeKept(Cow<'a, KeptWorktree>),
    /// The run waits for `kinflow runs approve` or `reject`.
    ApprovalRequested(Cow<'a, PendingApproval>),
    ApprovalDecided {
        number: u32,
        approved: bool,
    },
    /// The last event.
    RunEnded(Cow<'a, Outcome>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub run_id: String,
    /// The script's file name, or the name of the command or package.
    pub name: String,
    pub goal: Option<String>,
    /// The literal titles of the script's `phase(...)` calls.
    pub phases: Vec<String>,
    pub model: Option<String>,
    pub simulated: bool,
    pub resumed_from: Option<String>,
    /// The run that a chain of resumes began with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_run: Option<String>,
    /// In milliseconds since 1970.
    pub started_at: u64,
}

impl RunInfo {
    /// What to call the run in a list or a header.
    pub fn title(&self) -> &str {
        self.goal.as_deref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingApproval {
    /// Counts the run's questions from 0.
    pub number: u32,
    pub question: String,
}

/// An event with its time: one line of `--events`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Timed<E> {
    #[serde(flatten)]
    pub event: E,
    /// Since the run started.
    pub ms: u64,
}

/// Receives a run's events, on the run's own task: it must not block.
pub trait EventSink: Send {
    /// `ms` is the time since the run started.
    fn event(&mut self, ms: u64, event: &Event<'_>);

    /// Called before the run waits, now and then while it is busy, and after its last event.
    fn flush(&mut self) {}
}

impl<F: FnMut(u64, &Event<'_>) + Send> EventSink for F {
    fn event(&mut self, ms: u64, event: &Event<'_>) {
        self(ms, event);
    }
}
