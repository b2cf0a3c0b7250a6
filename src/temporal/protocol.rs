//! What travels between a coordinator and a worker. No key, endpoint or remote's address does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_common::ActivityDefinition;

use super::payloads::{Bytes, Envelope};
use crate::agent::{Allowance, Message, Outcome, Reply, Request, ToolCall, Usage};
use crate::git::{CheckoutState, ObjectId, any_path};

/// It changes when a [`Task`] or a [`Report`] does.
pub const ACTIVITY_NAME: &str = "kinflow.agent.v2";
/// In the workspace.
pub const ARTIFACTS: &str = ".kin/artifacts";
/// A cancellation reaches a worker in the answer to a heartbeat.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// A worker that is taken for lost too soon costs an answer twice, so this is generous.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(20);

/// The activity.
pub struct RunAgent;

impl ActivityDefinition for RunAgent {
    type Input = Envelope<Task>;
    type Output = Envelope<Report>;

    fn name(&self) -> &str {
        ACTIVITY_NAME
    }
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub run_id: String,
    pub activity_id: String,
    pub request: Request,
    pub code: Code,
    /// By their paths in the workspace.
    pub artifacts: BTreeMap<String, Bytes>,
    pub allowance: Allowance,
    /// A run can lower a worker's mode, and never raise it.
    pub is_read_only: bool,
}

/// The folder that an agent works in.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    pub state: CheckoutState,
    /// The full name of the branch that HEAD is on.
    pub branch: Option<String>,
    /// The workspace inside the checkout.
    #[serde(with = "any_path")]
    pub subfolder: PathBuf,
    /// What a worker cannot fetch, as [`super::bundle::pack`] makes it.
    pub bundle: Bytes,
}

/// A failed agent and a bad key are reports too, so that Temporal never retries them.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The run that sent the task.
    pub run_id: String,
    /// The code that it was given.
    pub base: CheckoutState,
    /// How many of the call's own messages it went on from.
    pub earlier_messages: usize,
    pub outcome: Outcome,
    pub edits: Option<Edits>,
    pub log: CallLog,
    pub timed_out: bool,
}

impl Report {
    pub fn is_answer(&self) -> bool {
        matches!(self.outcome.reply, Reply::Text(_) | Reply::Json(_))
    }
}

pub fn earlier_message_count(request: &Request) -> usize {
    request.earlier.as_ref().map_or(0, |earlier| earlier.cut_off.len())
}

/// What the agent reported while it worked.
#[derive(Default, Serialize, Deserialize)]
pub struct CallLog {
    /// With the model, where that is known.
    pub usage: Vec<(Option<String>, Usage)>,
    pub notices: BTreeSet<String>,
    pub messages: Vec<Message>,
    /// The tool calls of the last turn that had begun.
    pub begun_calls: Vec<ToolCall>,
    pub subagents: u64,
    /// Its allowance kept it from starting another subagent.
    pub was_held_back: bool,
    /// Its allowance kept it from sending another request.
    pub met_cap: bool,
    /// The worker's agent can go on from these messages.
    pub can_go_on: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Edits {
    pub edited: EditedState,
    pub pack: Bytes,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct EditedState {
    pub state: CheckoutState,
    /// The tree of `state.files` with the ignored files that are work.
    pub everything: ObjectId,
    /// A commit of `everything`, which leads to all the rest.
    pub tip: ObjectId,
}
