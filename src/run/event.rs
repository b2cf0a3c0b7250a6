//! The one stream of events that every view of a run is drawn from.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Caps, Failure, KeptWorktree, Outcome};
use crate::agent::Usage;

/// Something that happened in a run. Scripts and models wrote most of its texts.
///
/// `agent` numbers the calls of `agent`, `shell` and `ask` from 0, in the order that the script makes
/// them. A call is queued, and then either replayed, or started and then finished, failed or
/// cancelled. Calls that are still queued when the run ends were cancelled too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
        /// What kind of call it is.
        #[serde(default, skip_serializing_if = "StepKind::is_agent")]
        kind: StepKind,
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
        /// What kind of call it is.
        #[serde(default, skip_serializing_if = "StepKind::is_agent")]
        kind: StepKind,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
        /// In full.
        prompt: Cow<'a, str>,
        /// In a resumed run, why no recorded answer served.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        not_replayed: Option<Cow<'a, str>>,
        /// Whether it goes on from where an earlier run cut it off.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        goes_on: bool,
    },
    /// The agent was started again from its prompt, because a person asked for it.
    AgentRestarted {
        /// The number of the call.
        agent: usize,
    },
    /// The call works in a worktree.
    AgentInWorktree {
        /// The number of the call.
        agent: usize,
        /// The branch that the worktree has checked out.
        branch: Cow<'a, str>,
    },
    /// The tokens that the agent reports from here on are this model's.
    AgentModel {
        /// The number of the call.
        agent: usize,
        /// As `PROVIDER:NAME`.
        model: Cow<'a, str>,
    },
    /// A tool call or another attempt, in one line. It ends a wait.
    AgentActivity {
        /// The number of the call.
        agent: usize,
        /// What it is doing.
        text: Cow<'a, str>,
    },
    /// The agent waits out a rate limit or a provider's fault, or waits for a person.
    AgentWaiting {
        /// The number of the call.
        agent: usize,
        /// How long it will wait, or 0 if nobody knows.
        delay_ms: u64,
        /// Why, in one line.
        cause: Cow<'a, str>,
    },
    /// The agent waits no longer.
    AgentWaitOver {
        /// The number of the call.
        agent: usize,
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
        /// That of a command.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
    },
    /// An earlier run's answer served the call.
    AgentReplayed {
        /// The number of the call.
        agent: usize,
        /// What kind of call it is.
        #[serde(default, skip_serializing_if = "StepKind::is_agent")]
        kind: StepKind,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
        /// That of a command.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        /// What the answer cost when it was paid for.
        #[serde(default, skip_serializing_if = "is_unused")]
        saved: Usage,
    },
    /// The agent failed, after any retries.
    AgentFailed {
        /// The number of the call.
        agent: usize,
        /// What kind of call it is.
        #[serde(default, skip_serializing_if = "StepKind::is_agent")]
        kind: StepKind,
        /// Where in the script's structure the call was made.
        #[serde(default)]
        path: Cow<'a, str>,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
        /// Why, in one line.
        cause: Cow<'a, str>,
        /// Whether a person stopped it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        stopped: bool,
    },
    /// The run ended while the agent worked.
    AgentCancelled {
        /// The number of the call.
        agent: usize,
        /// `opts.label`, or the start of the prompt.
        label: Cow<'a, str>,
    },
    /// An agent answered, but its subagent failed, or it was refused something for want of anyone to ask.
    WorkIncomplete(Cow<'a, Failure>),
    /// The script called `fail(...)`.
    ScriptFailed {
        /// As the script gave it.
        reason: Cow<'a, str>,
    },
    /// The script published an artifact under a new name.
    Published {
        /// Relative to the workspace.
        path: Cow<'a, str>,
    },
    /// No edge leads to this node of a package any more.
    NodeSkipped {
        /// Its id.
        node: Cow<'a, str>,
    },
    /// The run starts no request until it is continued.
    Paused {
        /// The flag of the cap that it has reached. None if a person paused it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cap: Option<Cow<'a, str>>,
    },
    /// The run is paused no longer.
    Continued,
    /// The run has other caps from here on.
    CapsChanged {
        /// All of them.
        caps: Caps,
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
    /// The run waits for a person: for `kinflow runs approve`, `reject` or `answer`.
    ApprovalRequested(Cow<'a, PendingApproval>),
    /// The run has its answer, and waits no longer.
    ApprovalDecided {
        /// That of the [`PendingApproval`].
        number: u32,
        /// False if it was rejected.
        approved: bool,
        /// What the person answered to `ask(...)`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answer: Option<Cow<'a, str>>,
    },
    /// The last event.
    RunEnded(Cow<'a, Outcome>),
}

pub(super) fn is_unused(usage: &Usage) -> bool {
    *usage == Usage::default()
}

/// What a call asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// `agent(...)`, or a package's agent node.
    #[default]
    Agent,
    /// `shell(...)`.
    Command,
    /// `ask(...)`, or a package's approval.
    Question,
}

impl StepKind {
    pub(crate) fn is_agent(&self) -> bool {
        *self == Self::Agent
    }
}

/// What is known of a run when it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PendingApproval {
    /// Counts the run's questions from 0.
    pub number: u32,
    /// What the person is asked.
    pub question: String,
    /// What kind of answer it takes.
    #[serde(default)]
    pub kind: QuestionKind,
    /// The answers that `ask(...)` allows. Empty if it takes any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// The number of the call that asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<usize>,
    /// What leads to the question, such as the outputs that an approval is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// What a request for permission can also be granted for, until the run ends, such as "edits".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing_permission: Option<String>,
}

impl PendingApproval {
    /// A question that is approved or rejected.
    pub(crate) fn new(question: impl Into<String>) -> Self {
        let (number, kind, choices, agent, context, standing_permission) = Default::default();
        Self { number, question: question.into(), kind, choices, agent, context, standing_permission }
    }
}

/// Why a run asks a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum QuestionKind {
    /// To approve the run, or a step of a package.
    #[default]
    Approval,
    /// The script called `ask(...)`.
    Ask,
    /// Whether to go on past a cap.
    Cap,
    /// An agent or the script wants to write, run a command or fetch. `context` has the diff, the
    /// command or the address.
    Permission,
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
