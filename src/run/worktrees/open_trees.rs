//! The trees that one run holds. Everything here blocks.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::error::Result;
use super::fate::ChainHistory;
use super::record::{RecordedStep, StepOutcome, TreeMark};
use super::store::WorktreeStore;
use super::tree::Tree;
use super::{Kept, KeptWorktree, LeftTree, RunId, TreeLease};
use crate::agent::tools::{Mode, Workspace};
use crate::git::{CheckoutState, Scope, is_in_repository};
use crate::lock;

const OUTSIDE_GIT: &str =
    "this is not a git repository, so edit agents work in the workspace itself, one at a time";
const UNSEEN_CHANGES: &str = "worktrees start from HEAD, so their agents do not see your uncommitted changes";
const IN_ASK_MODE: &str = "in ask mode each edit in a worktree needs permission, and commands are not confined; \
    --mode auto asks nothing and confines them";
const IN_READ_ONLY_MODE: &str = "in read-only mode agents cannot edit their worktrees; --mode auto lets them";

pub(super) struct OpenTrees {
    pub workspace: Arc<Workspace>,
    run_id: RunId,
    state_folder: Option<PathBuf>,
    mode: Mode,
    pub keeps_named_trees: AtomicBool,
    is_git: OnceLock<bool>,
    has_given_notes: AtomicBool,
    /// The numbers that trees have in this run, those that it took over included.
    numbers: Mutex<BTreeSet<u32>>,
    /// A slot is locked while its tree is made, so that a name gets one tree.
    named: Mutex<HashMap<String, Arc<Mutex<Option<SharedTree>>>>>,
    /// By branch: the trees that this run has neither removed nor let go.
    held: Mutex<HashMap<String, SharedTree>>,
    history: Mutex<Option<ChainHistory>>,
}

pub(super) type SharedTree = Arc<Mutex<OpenTree>>;

pub(super) struct OpenTree {
    tree: Tree,
    pub workspace: Arc<Workspace>,
    /// Its path has reached the script, so it must stay.
    is_reported: bool,
    /// It was taken over, and no step of this run has had it readied yet.
    is_from_earlier_run: bool,
    last_replayed: Option<TreeMark>,
    /// As the step under way found it. Empty for a first step, and for one that goes on.
    found_as: Vec<CheckoutState>,
}

/// A step that wants a tree.
pub(super) struct EnteringStep {
    pub tree_name: Option<String>,
    pub label: String,
    pub is_agent: bool,
}

impl OpenTrees {
    pub fn new(workspace: Arc<Workspace>, run_id: RunId, state_folder: Option<PathBuf>, mode: Mode) -> Self {
        Self {
            workspace,
            run_id,
            state_folder,
            mode,
            keeps_named_trees: AtomicBool::new(false),
            is_git: OnceLock::new(),
            has_given_notes: AtomicBool::new(false),
            numbers: Mutex::default(),
            named: Mutex::default(),
            held: Mutex::default(),
            history: Mutex::default(),
        }
    }

    /// The agents of a repository that cannot be opened fail, and do not run unisolated.
    pub fn is_git(&self) -> bool {
        *self.is_git.get_or_init(|| is_in_repository(self.workspace.root()))
    }

    pub fn store(&self) -> Result<WorktreeStore> {
        WorktreeStore::open(self.workspace.root(), self.state_folder.as_deref())
    }

    /// The refusals and notes of [`Self::enter`], with the workspace itself in place of a tree.
    pub fn rehearse(&self) -> Result<TreeLease> {
        if self.is_git() {
            self.store()?.base()?;
        }
        Ok(TreeLease { workspace: self.workspace.clone(), notes: self.first_notes(), mark: None, tree: None })
    }

    pub fn enter(&self, entering: &EnteringStep) -> Result<TreeLease> {
        if !self.is_git() {
            return self.rehearse();
        }
        let (store, slot) = (self.store()?, self.slot(entering.tree_name.as_deref()));
        let mut slot = lock(&slot);
        let (shared, mut notes) = match slot.clone() {
            Some(shared) => (shared, self.first_notes()),
            // Both take long in a large repository.
            None => std::thread::scope(|scope| -> Result<_> {
                let notes = scope.spawn(|| self.first_notes());
                let tree = store.create(
                    &self.run_id,
                    self.take_number(1),
                    entering.tree_name.as_deref(),
                    &entering.label,
                )?;
                Ok((slot.insert(self.hold(tree, false)?).clone(), notes.join().unwrap_or_default()))
            })?,
        };
        let mut open = lock(&shared);
        if std::mem::take(&mut open.is_from_earlier_run) {
            let last_replayed = open.last_replayed.take();
            notes.extend(open.tree.ready_for_live_step(last_replayed.as_ref(), store.repository.head()?)?);
        }
        open.begin_step(&shared, entering, notes)
    }

    /// The tree of a step that was cut off, as the step left it.
    pub fn reenter(&self, mark: &TreeMark, entering: &EnteringStep) -> Result<TreeLease> {
        let Some(shared) = self.adopt(mark)? else { return self.enter(entering) };
        let mut open = lock(&shared);
        open.last_replayed = None;
        open.tree.look_for_user_edits()?;
        open.tree.record.left_as.clear();
        open.begin_step(&shared, entering, self.first_notes())
    }

    /// For a step that replays.
    pub fn take_over(&self, mark: &TreeMark) -> Result<Option<Kept>> {
        let Some(shared) = self.adopt(mark)? else { return Ok(None) };
        let mut open = lock(&shared);
        open.last_replayed = Some(mark.clone());
        if open.tree.record.name.is_none() {
            self.let_go(&mut open);
        }
        Ok(mark.kept.is_some().then(|| open.report()))
    }

    /// Makes an earlier run's tree one of this run's, unless it no longer holds the step's work.
    fn adopt(&self, mark: &TreeMark) -> Result<Option<SharedTree>> {
        let store = self.store()?;
        let is_usable =
            |tree: &Tree| tree.record.has_step(mark.step) && tree.has_files(&tree.record.parts[0]);
        let Some(found) = store.find(&mark.branch).ok().filter(is_usable) else { return Ok(None) };
        let slot = self.slot(found.record.name.as_deref());
        let mut slot = lock(&slot);
        if let Some(shared) = &*slot {
            return Ok((lock(shared).tree.branch() == mark.branch).then(|| shared.clone()));
        }
        let mut tree = store.claim(&mark.branch)?;
        tree.record.script_succeeded = false;
        tree.record.taken_over_by.push((self.run_id.clone(), self.take_number(tree.record.number)));
        tree.save()?;
        Ok(Some(slot.insert(self.hold(tree, true)?).clone()))
    }

    pub fn leave(&self, shared: &SharedTree, outcome: StepOutcome) -> LeftTree {
        // The step's commits have changed what the repository's refs say.
        self.workspace.forget_digests();
        let open = &mut *lock(shared);
        // A tree that cannot be read is taken to hold work.
        let (left_as, has_work) = open.tree.capture().unwrap_or((Vec::new(), true));
        let record = &mut open.tree.record;
        record.steps.last_mut().into_iter().for_each(|step| step.outcome = outcome);
        record.left_as.clone_from(&left_as);
        let (is_kept, is_last_use) = (has_work || self.must_keep(open), open.tree.record.name.is_none());
        let is_change = if open.found_as.is_empty() { has_work } else { open.found_as != left_as };
        let mark = Some(TreeMark {
            has_work,
            is_change,
            left_as,
            kept: is_kept.then(|| open.tree.as_kept()),
            ..open.mark()
        });
        // Without the record the step counts as stopped, and a tree that stays costs only space.
        if is_kept || !is_last_use {
            let _ = open.tree.save();
        } else {
            let _ = open.tree.remove(false);
        }
        if is_last_use {
            self.let_go(open);
        }
        LeftTree { mark, kept: is_kept.then(|| open.report()) }
    }

    pub fn held(&self) -> Vec<SharedTree> {
        let mut held: Vec<_> = lock(&self.held).clone().into_iter().collect();
        held.sort_by(|one, other| (one.0.len(), &one.0).cmp(&(other.0.len(), &other.0)));
        held.into_iter().map(|(_, shared)| shared).collect()
    }

    /// At the run's end. Returns the tree if it stays and has not been reported.
    pub fn settle(&self, shared: &SharedTree, script_succeeded: bool) -> Option<KeptWorktree> {
        let open = &mut *lock(shared);
        let stays = self.must_keep(open) || open.tree.capture().map_or(true, |(_, has_work)| has_work);
        open.tree.record.script_succeeded = script_succeeded;
        let _ = if stays { open.tree.save().map_err(Into::into) } else { open.tree.remove(false) };
        self.let_go(open);
        (stays && !open.is_reported).then(|| open.tree.as_kept())
    }

    /// None outside git, and where the repository cannot be read.
    pub fn with_history<T>(
        &self,
        chain: &[TreeMark],
        ask: impl FnOnce(&mut ChainHistory, &WorktreeStore) -> T,
    ) -> Option<T> {
        let store = self.store().ok()?;
        let (head, mut known) = (store.repository.head().ok()?, lock(&self.history));
        let history = known.take().filter(|history| history.head == head);
        let history = history.or_else(|| ChainHistory::read(&store, chain).ok())?;
        Some(ask(known.insert(history), &store))
    }

    pub fn holds(&self, branch: &str) -> bool {
        lock(&self.held).contains_key(branch)
    }

    /// A tree without a name has a slot that nobody else finds.
    fn slot(&self, name: Option<&str>) -> Arc<Mutex<Option<SharedTree>>> {
        name.map(|name| lock(&self.named).entry(name.to_owned()).or_default().clone()).unwrap_or_default()
    }

    /// `wanted` if no tree has it, else the one after the highest.
    fn take_number(&self, wanted: u32) -> u32 {
        let mut numbers = lock(&self.numbers);
        let number =
            if numbers.contains(&wanted) { numbers.last().map_or(1, |highest| highest + 1) } else { wanted };
        numbers.insert(number);
        number
    }

    fn hold(&self, tree: Tree, is_from_earlier_run: bool) -> Result<SharedTree> {
        let workspace = Workspace::new(tree.workspace_root(), None).with_write_log(tree.write_log());
        let (workspace, branch) =
            (Arc::new(workspace.with_programs(tree.prepare_programs()?)), tree.branch());
        let open = OpenTree {
            tree,
            workspace,
            is_reported: false,
            is_from_earlier_run,
            last_replayed: None,
            found_as: Vec::new(),
        };
        let shared = Arc::new(Mutex::new(open));
        lock(&self.held).insert(branch, shared.clone());
        Ok(shared)
    }

    fn let_go(&self, open: &mut OpenTree) {
        lock(&self.held).remove(&open.tree.branch());
        open.tree.release();
    }

    fn must_keep(&self, open: &OpenTree) -> bool {
        open.is_reported || open.tree.record.name.is_some() && self.keeps_named_trees.load(Relaxed)
    }

    fn first_notes(&self) -> Vec<String> {
        if self.has_given_notes.swap(true, Relaxed) {
            return Vec::new();
        }
        if !self.is_git() {
            return vec![OUTSIDE_GIT.to_owned()];
        }
        let on_mode = match self.mode {
            Mode::Auto => None,
            Mode::Ask => Some(IN_ASK_MODE),
            Mode::ReadOnly => Some(IN_READ_ONLY_MODE),
        };
        let whole = Scope { path: "".as_ref(), hidden_folder: ".kin" };
        let status = self.store().ok().and_then(|store| store.repository.status_within(&whole).ok());
        let on_changes = status.is_some_and(|status| !status.is_clean()).then_some(UNSEEN_CHANGES);
        on_changes.into_iter().chain(on_mode).map(str::to_owned).collect()
    }
}

impl OpenTree {
    /// The step counts as stopped until it has left, since a killed run records nothing more.
    fn begin_step(
        &mut self,
        shared: &SharedTree,
        entering: &EnteringStep,
        notes: Vec<String>,
    ) -> Result<TreeLease> {
        let record = &mut self.tree.record;
        if entering.is_agent && !record.steps.iter().any(|step| step.is_agent) {
            record.label.clone_from(&entering.label);
        }
        record.steps_begun += 1;
        let (number, is_agent) = (record.steps_begun, entering.is_agent);
        record.steps.push(RecordedStep { number, is_agent, outcome: StepOutcome::Stopped });
        self.found_as = std::mem::take(&mut record.left_as);
        self.tree.save()?;
        Ok(TreeLease {
            workspace: self.workspace.clone(),
            notes,
            mark: Some(self.mark()),
            tree: Some(shared.clone()),
        })
    }

    /// Of the step under way.
    fn mark(&self) -> TreeMark {
        let record = &self.tree.record;
        let (step, base) = (record.steps_begun, record.parts[0].base);
        TreeMark {
            branch: record.branch(),
            step,
            base,
            has_work: true,
            is_change: true,
            left_as: Vec::new(),
            kept: None,
        }
    }

    fn report(&mut self) -> Kept {
        Kept {
            worktree: self.tree.as_kept(),
            is_first_report: !std::mem::replace(&mut self.is_reported, true),
        }
    }
}
