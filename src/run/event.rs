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
#[non_exhaustive]
pub enum Event<'a> {
    /// The first event.
    RunStarted(Cow<'a, RunInfo>),
    /// The script called `phase(...)`.
    Phase {
        /// As the script gave it.
        title: Cow<'a, str>,
    },
    /// The script called `log(...)` or `print(...)`.
    Log {
        /// The text.
        message: Cow<'a, str>,
    },
    /// Something that kinflow, not the script, has to tell the user.
    Notice {
        /// The text.
        message: Cow<'a, str>,
    },
    /// The script made a call.
    AgentQueued {
        /// The number of the call.
        agent: usize,
        /// Where in the script's structure the call was made, such as `parallel#0[3]/agent#0`.
        path: Cow<'a, str>,
        /// Of the `agent(...)` call. 0 if it is not known.
        line: u32,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
        /// `opts.phase`, or the phase that the script was in.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        phase: Option<Cow<'a, str>>,
    },
    /// A call went to the agent.
    AgentStarted {
        /// The number of the call.
        agent: usize,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
        /// In full.
        prompt: Cow<'a, str>,
        /// In a resumed run, why no recorded answer served.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        not_replayed: Option<Cow<'a, str>>,
    },
    /// A tool call or another attempt, in one line. It ends a wait.
    AgentActivity {
        /// The number of the call.
        agent: usize,
        /// What it is doing.
        text: Cow<'a, str>,
    },
    /// The agent waits out a rate limit or a provider's fault.
    AgentWaiting {
        /// The number of the call.
        agent: usize,
        /// How long it will wait.
        delay_ms: u64,
        /// Why, in one line.
        cause: Cow<'a, str>,
    },
    /// Tokens used since the agent's last such event.
    AgentUsage {
        /// The number of the call.
        agent: usize,
        /// The tokens.
        usage: Usage,
    },
    /// The agent answered.
    AgentFinished {
        /// The number of the call.
        agent: usize,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
    },
    /// An earlier run's answer served the call.
    AgentReplayed {
        /// The number of the call.
        agent: usize,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
    },
    /// The agent failed, after any retries.
    AgentFailed {
        /// The number of the call.
        agent: usize,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
        /// Why, in one line.
        cause: Cow<'a, str>,
    },
    /// A branch or stage raised and became None.
    BranchDropped {
        /// Where, and the exception.
        #[serde(flatten)]
        failure: Cow<'a, Failure>,
        /// The lines of the script that led there.
        traceback: Cow<'a, str>,
    },
    /// An agent left work in its worktree.
    WorktreeKept(Cow<'a, KeptWorktree>),
    /// The run waits for `kinflow runs approve` or `reject`.
    ApprovalRequested(Cow<'a, PendingApproval>),
    /// The run has its answer, and waits no longer.
    ApprovalDecided {
        /// That of the [`PendingApproval`].
        number: u32,
        /// False if it was rejected.
        approved: bool,
    },
    /// The last event.
    RunEnded(Cow<'a, Outcome>),
}

/// What is known of a run when it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunInfo {
    /// What to resume it by.
    pub run_id: String,
    /// The script's file name, or the name of the command or package.
    pub name: String,
    /// One line that says what the run is for.
    pub goal: Option<String>,
    /// The literal titles of the script's `phase(...)` calls.
    pub phases: Vec<String>,
    /// The model of the calls that name none, if the built-in agent answers.
    pub model: Option<String>,
    /// Whether its answers are made up.
    pub simulated: bool,
    /// The id of the run whose answers it replays.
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

/// A question that a run waits on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingApproval {
    /// Counts the run's questions from 0.
    pub number: u32,
    /// What the person is asked.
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
