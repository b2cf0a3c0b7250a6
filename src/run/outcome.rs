//! How a run ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::agent::{Dollars, Usage};

/// How a run ended: the object that `kinflow run --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Outcome {
    /// What to resume it by. None when the run was rejected before it had a journal.
    pub run_id: Option<String>,
    /// A run with a result may still be `partial` or `failed`.
    pub status: Status,
    /// What `main()` returned.
    pub result: Option<String>,
    /// Why there is no result.
    pub error: Option<String>,
    /// How to go on without paying again. None where a resume would save nothing, or end in the same way.
    #[serde(default)]
    pub resume: Option<ResumeAdvice>,
    /// How its calls were answered.
    pub agents: AgentCounts,
    /// Every agent that failed and every branch that raised.
    pub failures: Vec<Failure>,
    /// Where edit agents left their work.
    pub worktrees: Vec<KeptWorktree>,
    /// All that the user is told besides the failures.
    #[serde(default)]
    pub notices: Vec<String>,
    /// The paths of what the script published, relative to the workspace.
    #[serde(default)]
    pub artifacts: Vec<String>,
    /// What this run spent. Replayed answers cost nothing.
    pub usage: Usage,
}

impl Outcome {
    /// Nothing started, for this reason.
    pub(crate) fn rejected(error: impl fmt::Display) -> Self {
        Self {
            run_id: None,
            status: Status::Rejected,
            result: None,
            error: Some(error.to_string()),
            resume: None,
            agents: AgentCounts::default(),
            failures: Vec::new(),
            worktrees: Vec::new(),
            notices: Vec::new(),
            artifacts: Vec::new(),
            usage: Usage { cost_usd: Some(Dollars::ZERO), ..Usage::default() },
        }
    }
}

/// How to resume a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ResumeAdvice {
    /// The whole command, such as `kinflow runs resume ID --max-agents 128`.
    pub command: String,
    /// The part of it that raises the cap which ended the run, such as `--max-agents 128`.
    pub raised_cap: Option<String>,
    /// The script, or what it works on, must be mended first.
    pub needs_mending: bool,
}

impl ResumeAdvice {
    pub(super) fn new(run_id: &str, raised_cap: Option<String>) -> Self {
        let flag = raised_cap.as_ref().map(|flag| format!(" {flag}")).unwrap_or_default();
        Self { command: format!("kinflow runs resume {run_id}{flag}"), raised_cap, needs_mending: false }
    }
}

/// Where a run stands. [`Runner::run`](super::Runner::run) ends in one of the first six.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// `main()` returned, and nothing failed.
    Done,
    /// `main()` returned, but an agent failed, a branch was dropped, or a write or command was
    /// refused for want of anyone to ask.
    Partial,
    /// `main()` returned, and the script had called `fail`. It goes before `partial`.
    Failed,
    /// The script raised, or a cap or a fatal fault stopped it.
    Error,
    /// Nothing started: diagnostics, bad usage, no model, no approval, or a cap that it is certain to pass.
    Rejected,
    /// It was asked to stop, as by Ctrl-C, SIGTERM, SIGHUP, Esc or `kinflow runs cancel`.
    Cancelled,
    /// It has not ended.
    #[default]
    Running,
    /// It waits for a person.
    Waiting,
    /// It starts no request until it is continued.
    Paused,
    /// Its process died.
    Interrupted,
}

impl Status {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Paused => "paused",
            Self::Error => "error",
            Self::Rejected => "rejected",
            Self::Cancelled => "cancelled",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Interrupted => "interrupted",
        }
    }

    pub(crate) fn is_live(self) -> bool {
        matches!(self, Self::Running | Self::Waiting | Self::Paused)
    }

    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Error | Self::Interrupted | Self::Running | Self::Waiting | Self::Paused => 1,
            Self::Failed => 4,
            Self::Rejected => 2,
            Self::Partial => 3,
            Self::Cancelled => 130,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// How a run's calls of `agent(...)` were answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AgentCounts {
    /// Calls that went to the agent, the failed ones among them.
    pub live: u64,
    /// Calls that an earlier run's answers served.
    pub replayed: u64,
    /// Live calls that failed.
    pub failed: u64,
}

/// An agent or subagent that failed, or a branch that raised.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Failure {
    /// Where in the script's structure, such as `parallel#0[3]/agent#0`.
    pub path: String,
    /// The agent's label. A branch has its path here.
    pub label: String,
    /// What went wrong.
    pub cause: String,
}

/// A worktree that holds an agent's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct KeptWorktree {
    /// Its folder.
    pub path: String,
    /// The branch that it has checked out.
    pub branch: String,
    /// The agent's label.
    pub label: String,
}
