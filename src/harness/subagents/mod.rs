//! Subagents, from spawn through run and park to closed, and the tools that steer them.

mod child;
#[cfg(test)]
mod tests;
mod tools;
mod turn;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::child::Child;
use crate::agent::tools::ToolContext;
use crate::agent::{Agent, ExtraTools, Message, Profiles, Router, Supervisor, Usage};
use crate::lock;
use crate::run::Runner;

pub use child::{SubagentCall, SubagentRow, SubagentStatus};
pub(super) use turn::Delegated;

/// An id is this and a number.
const ID_PREFIX: &str = "agent";
const MAX_DEPTH: u32 = 4;
/// For each parent, so that one which waits for a child never holds up that child's own.
const MAX_PARALLEL: usize = 3;
const MAX_BACKGROUND: usize = 3;

/// Every subagent below one top-level model. Clones are handles to the same ones.
#[derive(Clone)]
pub struct Subagents(Arc<Registry>);

struct Registry {
    /// None where answers are simulated.
    router: Option<Router>,
    /// Runs the subagents whose model holds no conversation.
    agent: Arc<dyn Agent>,
    /// Where profiles are found. Agents may work elsewhere, in a worktree.
    project: PathBuf,
    home: Option<PathBuf>,
    /// Those of the run. None finds them afresh each time, so that a new file needs no restart.
    run_profiles: Option<Arc<Profiles>>,
    /// Admits each subagent, and hears what it spends.
    supervisor: Arc<dyn Supervisor>,
    /// Whether a subagent outlives its turn. In a workflow's run none does.
    keeps_children: bool,
    /// Stops the agent of a run above them all.
    stop_agent: Option<CancellationToken>,
    children: Mutex<Children>,
}

#[derive(Default)]
struct Children {
    by_number: BTreeMap<usize, Arc<Child>>,
    /// Those whose turn has not ended. There may be thousands of others.
    in_turn: BTreeMap<usize, Arc<Child>>,
    last_number: usize,
    reminders: Vec<String>,
    /// Of all of them, the dismissed ones too.
    usage: Usage,
    /// Where each child's messages are kept.
    log_folder: Option<PathBuf>,
}

/// An agent that may spawn subagents.
#[derive(Clone)]
pub(super) struct Parent {
    subagents: Subagents,
    /// Its own number and those of the subagents above it. It sees only what is below it.
    lineage: Vec<usize>,
    depth: u32,
    permits: Arc<Semaphore>,
}

/// Gives the agents of workflow runs in `project` the `task` tool. Their subagents count against
/// the run's caps, and what these read and write counts as the agent's own.
pub fn nested_tasks(project: PathBuf) -> ExtraTools {
    Arc::new(move |router, request, control| {
        if !request.setup.profile.allows("task") {
            return Vec::new();
        }
        let registry = Registry {
            run_profiles: control.settings.profiles.clone(),
            router: Some(router.clone()),
            agent: Arc::new(router.clone()),
            project: project.clone(),
            home: control.settings.home.clone(),
            supervisor: control.supervisor.clone(),
            keeps_children: false,
            stop_agent: Some(control.cancel.clone()),
            children: Mutex::default(),
        };
        Parent::new(registry, 1).tools(None)
    })
}

impl Parent {
    pub fn top_level(runner: &Runner, router: &Router) -> Self {
        let registry = Registry {
            router: (!runner.is_simulated()).then(|| router.clone()),
            agent: runner.agent.clone(),
            project: runner.settings.workspace.clone(),
            home: runner.settings.tools.home.clone(),
            run_profiles: None,
            supervisor: Arc::new(()),
            keeps_children: true,
            stop_agent: None,
            children: Mutex::default(),
        };
        Self::new(registry, 0)
    }

    fn new(registry: Registry, depth: u32) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_PARALLEL));
        Self { subagents: Subagents(Arc::new(registry)), lineage: Vec::new(), depth, permits }
    }

    pub fn subagents(&self) -> &Subagents {
        &self.subagents
    }

    fn descendants(&self) -> Vec<Arc<Child>> {
        self.subagents.children().into_iter().filter(|child| self.is_above(child)).collect()
    }

    fn is_above(&self, child: &Child) -> bool {
        child.lineage.len() > self.lineage.len() && child.lineage.starts_with(&self.lineage)
    }
}

impl Subagents {
    /// In the order that they were spawned.
    pub fn rows(&self) -> Vec<SubagentRow> {
        self.children().iter().map(|child| child.row()).collect()
    }

    pub fn running_rows(&self) -> Vec<SubagentRow> {
        let mut rows: Vec<_> = lock(&self.0.children).in_turn.values().map(|child| child.row()).collect();
        rows.retain(|row| row.status == SubagentStatus::Running);
        rows
    }

    pub fn row(&self, id: &str) -> Option<SubagentRow> {
        self.find(id).map(|child| child.row())
    }

    /// Its messages so far, also once it is closed.
    pub fn transcript(&self, id: &str) -> Vec<Message> {
        self.find(id).map(|child| child.transcript()).unwrap_or_default()
    }

    /// Stops and closes it, with its commands and the subagents below it.
    pub fn kill(&self, id: &str) {
        if let Some(child) = self.find(id) {
            child.context.cancel().cancel();
        }
    }

    /// Closes it and drops its row.
    pub fn dismiss(&self, id: &str) {
        if let Some(child) = self.find(id) {
            child.context.cancel().cancel();
            lock(&self.0.children).by_number.remove(&child.number());
        }
    }

    pub(super) fn usage(&self) -> Usage {
        lock(&self.0.children).usage
    }

    /// One line for each background subagent that has ended since the last time.
    pub(super) fn take_reminders(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0.children).reminders)
    }

    pub(super) async fn close_all(&self) {
        join_all(self.children().iter().map(|child| child.close())).await;
    }

    /// Starts over with the subagents whose logs are in `folder`, as closed ones, and keeps the
    /// logs of new ones there.
    pub(super) fn keep_in(&self, folder: &Path, context: &ToolContext) {
        let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let children = files.filter_map(|file| Child::restore(&file.path(), context));
        let by_number: BTreeMap<_, _> = children.map(|child| (child.number(), Arc::new(child))).collect();
        let last_number = by_number.keys().next_back().copied().unwrap_or(0);
        let mut usage = Usage::default();
        by_number.values().for_each(|child| usage += child.row().usage);
        *lock(&self.0.children) = Children {
            by_number,
            last_number,
            usage,
            log_folder: Some(folder.to_owned()),
            ..Children::default()
        };
    }

    fn children(&self) -> Vec<Arc<Child>> {
        lock(&self.0.children).by_number.values().cloned().collect()
    }

    fn find(&self, id: &str) -> Option<Arc<Child>> {
        let number = id.strip_prefix(ID_PREFIX)?.parse().ok()?;
        lock(&self.0.children).by_number.get(&number).cloned()
    }

    pub(super) fn profiles(&self) -> Arc<Profiles> {
        let discover = || Arc::new(Profiles::discover(&self.0.project, self.0.home.as_deref()));
        self.0.run_profiles.clone().unwrap_or_else(discover)
    }
}
