//! How a run ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::agent::Usage;

/// How a run ended: the object that `kinflow run --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// None when the run was rejected before it had a journal.
    pub run_id: Option<String>,
    pub status: Status,
    /// What `main()` returned.
    pub result: Option<String>,
    pub error: Option<String>,
    pub agents: AgentCounts,
    pub failures: Vec<Failure>,
    pub worktrees: Vec<KeptWorktree>,
    pub usage: Usage,
}

impl Outcome {
    /// Nothing started, for this reason.
    pub fn rejected(error: impl fmt::Display) -> Self {
        Self {
            run_id: None,
            status: Status::Rejected,
            result: None,
            error: Some(error.to_string()),
            agents: AgentCounts::default(),
            failures: Vec::new(),
            worktrees: Vec::new(),
            usage: Usage::default(),
        }
    }
}

/// Where a run stands. An [`Outcome`] has one of the first five.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// `main()` returned, and nothing failed.
    Done,
    /// `main()` returned, but an agent failed or a branch was dropped.
    Partial,
    /// The script raised, or a cap or a fatal fault stopped it.
    Error,
    /// Nothing started.
    Rejected,
    Cancelled,
    #[default]
    Running,
    /// It waits for approval.
    Waiting,
    /// Its process died.
    Interrupted,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Partial => "partial",
            Self::Error => "error",
            Self::Rejected => "rejected",
            Self::Cancelled => "cancelled",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Interrupted => "interrupted",
        }
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Error | Self::Interrupted | Self::Running | Self::Waiting => 1,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentCounts {
    /// Calls that were dispatched, the failed ones among them.
    pub live: u64,
    pub replayed: u64,
    pub failed: u64,
}

/// An agent that failed, or a branch that raised.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub path: String,
    /// The agent's label. A branch has its path here.
    pub label: String,
    pub cause: String,
}

/// A worktree that holds an agent's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptWorktree {
    pub path: String,
    pub branch: String,
    pub label: String,
}
