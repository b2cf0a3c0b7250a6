//! What the tool calls of one top-level model share, whether it is in a chat or an MCP client.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::subagents::{Parent, Subagents};
use super::workflow::WorkflowTool;
use super::{Commands, SubagentRow};
use crate::agent::Router;
use crate::agent::tools::{Tool, ToolContext, Workspace};
use crate::lock;
use crate::run::{EventSink, Outcome, RunId, RunRequest, RunSettings, Runner, Workflow};

/// The runs and the subagents of one top-level model.
pub struct Harness {
    pub(super) runner: Runner,
    pub(super) router: Router,
    /// The user has approved every script beforehand.
    pub(super) approves_scripts: bool,
    /// It lasts as long as the session. A turn or a call is stopped by dropping its future.
    pub(super) context: ToolContext,
    pub(super) commands: Commands,
    pub(super) root: Parent,
    runs: Mutex<Vec<OpenRun>>,
    /// The runs that may have no journal: one that is rejected as it starts never gets one.
    unrecorded: Mutex<HashMap<RunId, Shared<BoxFuture<'static, Outcome>>>>,
    /// The digests of the scripts that went back to the model because their rehearsal raised.
    sent_back: Mutex<HashSet<[u8; 32]>>,
    told_notices: Mutex<HashSet<String>>,
}

/// A run whose outcome no model has been told yet. It has a task of its own, so that it ends in
/// good order even when the call that started it is dropped.
struct OpenRun {
    id: RunId,
    cancel: CancellationToken,
    outcome: Shared<BoxFuture<'static, Outcome>>,
}

/// Whoever makes a tool call, and has the user at hand.
pub(super) trait Caller: Send + Sync {
    /// Whether a question can reach the user.
    fn can_ask(&self) -> bool;

    fn approve<'a>(&'a self, proposal: &'a Proposal) -> BoxFuture<'a, Approval>;

    /// The call is about to start this run, which `cancel` stops.
    fn watch_run(&self, id: &RunId, cancel: &CancellationToken) -> Box<dyn EventSink>;

    /// The call is about to wait for this subagent.
    fn watch_subagent(&self, _id: &str) {}

    /// A turn that the call began has ended. One in the background outlasts the call.
    fn subagent_stopped(&self, _row: &SubagentRow) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Approval {
    Granted,
    Refused,
    /// The user cannot be asked from here, so the run is to wait for `kinflow runs approve`.
    Deferred,
}

/// A checked workflow that needs the user's approval. A model wrote its texts.
pub struct Proposal {
    pub runner: Runner,
    pub workflow: Workflow,
    pub args: String,
    pub params: Vec<(String, String)>,
    pub goal: Option<String>,
    /// The id of the run whose answers it would replay.
    pub resume: Option<String>,
}

impl Proposal {
    pub(super) fn request(&self) -> RunRequest {
        let Self { args, params, goal, resume, .. } = self;
        RunRequest {
            params: params.clone(),
            goal: goal.clone(),
            resume: resume.clone(),
            ..RunRequest::new(args)
        }
    }

    /// What would run, as `kinflow plan` prints it.
    pub async fn plan(&self) -> String {
        let (runner, workflow, request) = (self.runner.clone(), self.workflow.clone(), self.request());
        // A plan rehearses the script, which may keep a thread busy for seconds.
        let planning = tokio::task::spawn_blocking(move || {
            let plan = Handle::current().block_on(runner.plan(&workflow, &request));
            plan.map(|plan| plan.to_string()).map_err(|error| error.to_string())
        });
        let plan = planning.await.unwrap_or_else(|crash| Err(crash.to_string()));
        plan.unwrap_or_else(|cause| format!("there is no plan: {cause}"))
    }
}

impl Harness {
    /// `router` holds the conversations: the chat's own and, unless the runner is simulated, those
    /// of subagents.
    pub fn new(runner: Runner, router: Router, approves_scripts: bool) -> Arc<Self> {
        let RunSettings { workspace: folder, tools, .. } = &runner.settings;
        let workspace = Arc::new(Workspace::new(folder, None));
        Arc::new(Self {
            context: ToolContext::new(workspace, tools.clone(), "the model", CancellationToken::new()),
            commands: Commands::new(folder, tools.home.as_deref()),
            root: Parent::top_level(&runner, &router),
            runs: Mutex::default(),
            unrecorded: Mutex::default(),
            sent_back: Mutex::default(),
            told_notices: Mutex::default(),
            runner,
            router,
            approves_scripts,
        })
    }

    /// `cancel` stops the runs that these tools start.
    pub(super) fn tools(
        self: &Arc<Self>,
        caller: Arc<dyn Caller>,
        cancel: CancellationToken,
    ) -> Vec<Arc<dyn Tool>> {
        let workflow = Arc::new(WorkflowTool { harness: self.clone(), caller: caller.clone(), cancel });
        [workflow as Arc<dyn Tool>].into_iter().chain(self.root.tools(Some(caller))).collect()
    }

    pub(super) fn subagents(&self) -> &Subagents {
        self.root.subagents()
    }

    /// The runner, with the profiles as they are now.
    pub(super) fn current_runner(&self) -> Runner {
        self.runner.clone().with_profiles(Arc::unwrap_or_clone(self.subagents().profiles()))
    }

    /// What the model's own tools and its subagents have had to tell the user since the last time.
    pub(super) fn take_notices(&self) -> Vec<String> {
        let (footprint, mut told) = (self.context.footprint(), lock(&self.told_notices));
        footprint.notices().filter(|notice| told.insert((*notice).to_owned())).map(String::from).collect()
    }

    /// False if this script has gone back before.
    pub(super) fn note_sent_back(&self, script: &str) -> bool {
        lock(&self.sent_back).insert(Sha256::digest(script.trim()).into())
    }

    pub(super) fn start_run(
        &self,
        id: RunId,
        runner: Runner,
        workflow: Workflow,
        mut request: RunRequest,
    ) -> Shared<BoxFuture<'static, Outcome>> {
        request.id = Some(id.clone());
        let cancel = request.cancel.clone();
        let task = tokio::spawn(async move { runner.run(&workflow, request).await });
        let crashed = |error| Outcome::rejected(format_args!("the run crashed: {error}"));
        let outcome = task.map(move |ended| ended.unwrap_or_else(crashed)).boxed().shared();
        let mut unrecorded = lock(&self.unrecorded);
        unrecorded.retain(|_, outcome| outcome.peek().is_none_or(|outcome| outcome.run_id.is_none()));
        unrecorded.insert(id.clone(), outcome.clone());
        let mut runs = lock(&self.runs);
        runs.retain(|run| run.outcome.peek().is_none());
        runs.push(OpenRun { id, cancel, outcome: outcome.clone() });
        outcome
    }

    /// The outcome of a run of this session that has no journal so far.
    pub(super) fn unrecorded_run(&self, id: &str) -> Option<Shared<BoxFuture<'static, Outcome>>> {
        let outcome = lock(&self.unrecorded).get(&RunId::parse(id)?)?.clone();
        self.runner.store().resolve(id).is_err().then_some(outcome)
    }

    pub(super) fn mark_reported(&self, id: &RunId) {
        lock(&self.runs).retain(|run| run.id != *id);
    }

    /// It leaves the runs of other processes alone.
    pub(super) fn cancel_run(&self, id: &RunId) {
        lock(&self.runs).iter().filter(|run| run.id == *id).for_each(|run| run.cancel.cancel());
    }

    /// Stops the runs that no model has been told the end of, and returns how they ended.
    pub(super) async fn stop_runs(&self) -> Vec<Outcome> {
        let runs = std::mem::take(&mut *lock(&self.runs));
        runs.iter().for_each(|run| run.cancel.cancel());
        join_all(runs.into_iter().map(|run| run.outcome)).await
    }

    /// Stops every run, subagent, background command and MCP server, and waits until they are gone.
    pub(super) async fn close(&self) {
        self.context.cancel().cancel();
        futures::join!(self.stop_runs(), self.subagents().close_all(), self.context.end_jobs());
        self.context.settings().mcp.shut_down().await;
    }
}
