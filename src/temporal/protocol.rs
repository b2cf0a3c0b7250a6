//! What travels between a coordinator and a worker. No key, endpoint or remote's address does.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_common::ActivityDefinition;

use super::git::Id;
use super::parcel::{Envelope, Parcel};
use super::snapshot::State;
use crate::agent::{Allowance, Outcome, Request};

/// A cancellation reaches a worker in the answer to a heartbeat.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// A worker that is taken for lost too soon costs an answer twice, so this is generous.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(20);

/// The activity. Its name changes when a [`Task`] or a [`Report`] does.
pub struct RunAgent;

impl ActivityDefinition for RunAgent {
    type Input = Envelope<Task>;
    type Output = Envelope<Report>;

    fn name(&self) -> &str {
        "kinflow.agent.v1"
    }
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub run_id: String,
    pub request: Request,
    pub code: Code,
    /// By their paths in the workspace.
    pub artifacts: BTreeMap<String, Parcel>,
    pub allowance: Allowance,
    /// A run can lower a worker's mode, and never raise it.
    pub is_read_only: bool,
}

/// The folder that an agent works in.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    pub state: State,
    /// The full name of the branch that HEAD is on.
    pub branch: Option<String>,
    /// The workspace inside the checkout.
    pub subfolder: String,
    /// What a worker cannot fetch, as [`super::snapshot::pack`] makes it.
    pub shipment: Parcel,
}

/// A failed agent and a bad key are reports too, so that Temporal never retries them.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The run that sent the task.
    pub run_id: String,
    /// The code that it was given.
    pub base: State,
    pub outcome: Outcome,
    pub edits: Option<Edits>,
    pub subagents: u64,
    /// Its allowance kept it from starting another subagent.
    pub was_held_back: bool,
    pub timed_out: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Edits {
    pub state: State,
    /// The tree of `state.files` with the ignored files that a write tool made.
    pub everything: Id,
    /// A commit of `everything`, which leads to all the rest.
    pub tip: Id,
    pub pack: Parcel,
}
