//! What a run and an agent that works on other machines must know of each other.

use serde::{Deserialize, Serialize};

/// Where the workers are. It holds no key.
///
/// In a run that has workers, each call has an [`Assignment`], and the agent keeps the call's time
/// limit itself, since only it knows when the work begins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workers {
    pub address: String,
    pub queue: String,
}

/// A call's place in its run.
#[cfg_attr(not(feature = "temporal"), allow(dead_code))]
pub struct Assignment {
    pub run_id: String,
    /// Names this run of the call. A resumed run gives it the same name until the journal has
    /// its result, and no unrelated run ever does.
    pub identity: String,
    /// The artifacts that the prompt leads to, relative to the run's workspace.
    pub artifacts: Vec<String>,
    /// No later call enters its worktree.
    pub has_own_worktree: bool,
    /// Gives what is left of the caps now.
    pub allowance: Box<dyn Fn() -> Allowance + Send + Sync>,
    pub is_paused: tokio::sync::watch::Receiver<bool>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Allowance {
    pub agents: u64,
    pub tokens: Option<u64>,
    pub cost: Option<super::Dollars>,
}
