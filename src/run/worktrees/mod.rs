//! A git worktree for each isolated agent. One that holds work is never removed unasked.

mod changes;
mod checkout;
mod merge;
mod store;
#[cfg(test)]
mod tests;
mod tree;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use git2::ErrorCode;
use tokio::sync::watch;

pub use self::merge::Merged;
pub use self::store::WorktreeStore;
use self::tree::Tree;
pub use self::tree::WorktreeState;
use super::{KeptWorktree, RunId};
use crate::agent::tools::{Mode, Workspace, repository_around};
use crate::lock;

const OUTSIDE_GIT: &str =
    "this is not a git repository, so edit agents work in the workspace itself, one at a time";
const UNSEEN_CHANGES: &str = "worktrees start from HEAD, so their agents do not see your uncommitted changes";
const IN_ASK_MODE: &str = "in ask mode each edit in a worktree needs permission, and commands are not confined; \
    --mode auto asks nothing and confines them";
const IN_READ_ONLY_MODE: &str = "in read-only mode agents cannot edit their worktrees; --mode auto lets them";

#[derive(Debug, thiserror::Error)]
pub(crate) enum WorktreeError {
    #[error("{}", .0.message())]
    Git(#[from] git2::Error),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Refused(String),
}

type Result<T, E = WorktreeError> = std::result::Result<T, E>;

fn refused<T>(reason: impl Into<String>) -> Result<T> {
    Err(WorktreeError::Refused(reason.into()))
}

/// The worktrees of one run. Making this touches no file.
///
/// The caller lets one agent at a time into a named tree and, outside git, into the workspace.
pub struct Worktrees(Arc<Shared>);

struct Shared {
    workspace: Arc<Workspace>,
    run_id: RunId,
    state_folder: Option<PathBuf>,
    mode: Mode,
    keeps_named_trees: AtomicBool,
    is_git: OnceLock<bool>,
    has_given_notes: AtomicBool,
    made: AtomicU32,
    /// The trees whose fate is not settled.
    open: Mutex<Vec<Arc<OpenTree>>>,
    /// Each step on another thread holds a receiver.
    busy: watch::Sender<()>,
}

struct OpenTree {
    tree: Tree,
    workspace: Arc<Workspace>,
    /// Its path has reached the script, so it must stay.
    is_reported: AtomicBool,
}

/// One agent's stay in a worktree. If it is dropped, [`Worktrees::finish`] settles the tree.
pub struct Lease {
    pub workspace: Arc<Workspace>,
    /// Lines for the run's log. Each comes once in a run.
    pub notes: Vec<String>,
    tree: Option<Arc<OpenTree>>,
}

pub struct Kept {
    pub worktree: KeptWorktree,
    /// False if an earlier agent in the same named tree has reported it.
    pub is_news: bool,
}

impl KeptWorktree {
    /// For the log, and for the end of an agent's prose.
    pub(crate) fn note(&self) -> String {
        format!("[work kept in the worktree {} on branch {}]", self.path, self.branch)
    }
}

impl Worktrees {
    pub fn new(workspace: Arc<Workspace>, run_id: RunId, state_folder: Option<PathBuf>, mode: Mode) -> Self {
        Self(Arc::new(Shared {
            workspace,
            run_id,
            state_folder,
            mode,
            keeps_named_trees: AtomicBool::new(false),
            is_git: OnceLock::new(),
            has_given_notes: AtomicBool::new(false),
            made: AtomicU32::new(0),
            open: Mutex::default(),
            busy: watch::Sender::default(),
        }))
    }

    /// Keeps named trees even when they are clean, as a package's workspaces are.
    pub fn keep_named_trees(&self) {
        self.0.keeps_named_trees.store(true, Relaxed);
    }

    /// The first call looks at the disk.
    pub fn is_git(&self) -> bool {
        self.0.is_git()
    }

    /// A fresh tree, or the run's tree of that name. Outside git, the workspace itself.
    pub async fn enter(&self, name: Option<&str>, label: &str) -> Result<Lease, String> {
        let (name, label) = (name.map(str::to_owned), label.to_owned());
        self.lease(move |shared| shared.enter(name, label)).await
    }

    /// For a simulated agent, which edits nothing: the refusals and notes of [`Self::enter`], but
    /// the workspace itself in place of a checkout.
    pub async fn rehearse(&self) -> Result<Lease, String> {
        self.lease(Shared::rehearse).await
    }

    async fn lease(
        &self,
        make: impl FnOnce(&Shared) -> Result<Lease> + Send + 'static,
    ) -> Result<Lease, String> {
        let made = self.off_thread(move |shared| make(shared).map_err(|error| error.to_string()));
        made.await.flatten().map_err(|cause| format!("no worktree could be made: {cause}"))
    }

    /// Call it when the agent has ended, however it ended. A clean tree without a name is removed.
    pub async fn leave(&self, lease: Lease) -> Option<Kept> {
        let open = lease.tree?;
        open.workspace.wait_until_quiet().await;
        let is_last_use = open.tree.record.name.is_none();
        if !self.holds_work(&open, is_last_use).await {
            return None;
        }
        if is_last_use {
            self.0.forget(&open);
        }
        Some(Kept { worktree: open.tree.as_kept(), is_news: !open.is_reported.swap(true, Relaxed) })
    }

    /// Settles every tree that is left, and returns the kept ones that [`Self::leave`] has not.
    pub async fn finish(&self) -> Vec<KeptWorktree> {
        self.0.busy.closed().await;
        let left = std::mem::take(&mut *self.0.open());
        let mut kept = Vec::new();
        for open in left.into_iter().filter(|open| !open.is_reported.load(Relaxed)) {
            open.workspace.wait_until_quiet().await;
            if self.holds_work(&open, true).await {
                kept.push(open.tree.as_kept());
            }
        }
        kept
    }

    /// In any doubt, it does.
    async fn holds_work(&self, open: &Arc<OpenTree>, remove_if_not: bool) -> bool {
        let open = Arc::clone(open);
        let judge = move |shared: &Shared| {
            // The agent's commits have changed what the repository's refs say.
            shared.workspace.forget_digests();
            let must_stay = open.is_reported.load(Relaxed)
                || open.tree.record.name.is_some() && shared.keeps_named_trees.load(Relaxed);
            let holds_work = must_stay || !open.tree.is_clean();
            if !holds_work && remove_if_not {
                shared.forget(&open);
                // A tree that cannot be removed costs only space, and `kinflow worktrees` lists it.
                let _ = open.tree.remove(false);
            }
            holds_work
        };
        self.off_thread(judge).await.unwrap_or(true)
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> T + Send + 'static,
    ) -> Result<T, String> {
        let (shared, busy) = (Arc::clone(&self.0), self.0.busy.subscribe());
        let finished = tokio::task::spawn_blocking(move || {
            let _busy = busy;
            work(&shared)
        });
        finished.await.map_err(|error| error.to_string())
    }
}

impl Shared {
    fn open(&self) -> MutexGuard<'_, Vec<Arc<OpenTree>>> {
        lock(&self.open)
    }

    fn forget(&self, settled: &Arc<OpenTree>) {
        self.open().retain(|open| !Arc::ptr_eq(open, settled));
    }

    /// A repository that cannot be opened is still one: its agents fail, and do not run unisolated.
    fn is_git(&self) -> bool {
        let discover = || repository_around(self.workspace.root()).err();
        *self.is_git.get_or_init(|| discover().is_none_or(|error| error.code() != ErrorCode::NotFound))
    }

    fn store(&self) -> Result<WorktreeStore> {
        WorktreeStore::open(self.workspace.root(), self.state_folder.as_deref())
    }

    fn rehearse(&self) -> Result<Lease> {
        let store = self.is_git().then(|| self.store()).transpose()?;
        store.as_ref().map(WorktreeStore::base).transpose()?;
        Ok(self.without_tree(store.as_ref()))
    }

    fn without_tree(&self, store: Option<&WorktreeStore>) -> Lease {
        Lease { workspace: Arc::clone(&self.workspace), notes: self.first_notes(store), tree: None }
    }

    fn enter(&self, name: Option<String>, label: String) -> Result<Lease> {
        if !self.is_git() {
            return Ok(self.without_tree(None));
        }
        let named = self.open().iter().find(|open| name.is_some() && open.tree.record.name == name).cloned();
        if let Some(open) = named {
            return Ok(Lease { workspace: Arc::clone(&open.workspace), notes: Vec::new(), tree: Some(open) });
        }

        let store = self.store()?;
        let tree = store.create(&self.run_id, self.made.fetch_add(1, Relaxed) + 1, name, label)?;
        let workspace = Workspace::new(tree.workspace_root(), None).with_write_log(tree.write_log());
        let open =
            Arc::new(OpenTree { tree, workspace: Arc::new(workspace), is_reported: AtomicBool::new(false) });
        self.open().push(Arc::clone(&open));
        Ok(Lease {
            workspace: Arc::clone(&open.workspace),
            notes: self.first_notes(Some(&store)),
            tree: Some(open),
        })
    }

    /// Outside git there is no store.
    fn first_notes(&self, store: Option<&WorktreeStore>) -> Vec<String> {
        if self.has_given_notes.swap(true, Relaxed) {
            return Vec::new();
        }
        let Some(store) = store else { return vec![OUTSIDE_GIT.to_owned()] };
        let on_mode = match self.mode {
            Mode::Auto => None,
            Mode::Ask => Some(IN_ASK_MODE),
            Mode::ReadOnly => Some(IN_READ_ONLY_MODE),
        };
        let on_changes = store.has_uncommitted_changes().then_some(UNSEEN_CHANGES);
        on_changes.into_iter().chain(on_mode).map(str::to_owned).collect()
    }
}
