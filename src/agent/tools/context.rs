//! The state that one agent's tool calls share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::builtin::Todo;
use super::confine::Scratch;
use super::footprint::digest;
use super::job::Job;
use super::workspace::{PROFILE_USED, UNSEEN_READS};
use super::{Action, Decision, Footprint, PermissionRequest, ToolError, ToolSettings, Workspace};
use crate::agent::Profile;
use crate::lock;

/// The state that one agent's tool calls share. Clones are handles to the same state; background
/// jobs end on [`Self::end_jobs`], on cancellation, or when the last handle is dropped.
#[derive(Clone)]
pub struct ToolContext(Arc<State>);

struct State {
    workspace: Arc<Workspace>,
    settings: Arc<ToolSettings>,
    label: String,
    cancel: CancellationToken,
    footprint: Mutex<Footprint>,
    notes: Mutex<Notes>,
    /// Each running command holds a receiver.
    commands: watch::Sender<()>,
}

/// What tools keep between the calls of one agent.
#[derive(Default)]
pub(super) struct Notes {
    pub jobs: Vec<Arc<Job>>,
    /// The plan files that it wrote.
    pub plans: Vec<String>,
    /// The files that it has read, each with the digest of the content that it knows.
    pub known_files: HashMap<PathBuf, String>,
    pub scratch: Option<Arc<Scratch>>,
    pub todos: Vec<Todo>,
}

impl ToolContext {
    pub fn new(
        workspace: Arc<Workspace>,
        settings: Arc<ToolSettings>,
        label: impl Into<String>,
        cancel: CancellationToken,
    ) -> Self {
        Self(Arc::new(State {
            workspace,
            settings,
            label: label.into(),
            cancel,
            footprint: Mutex::default(),
            notes: Mutex::default(),
            commands: watch::Sender::default(),
        }))
    }

    pub fn workspace(&self) -> &Arc<Workspace> {
        &self.0.workspace
    }

    pub fn settings(&self) -> &Arc<ToolSettings> {
        &self.0.settings
    }

    pub fn label(&self) -> &str {
        &self.0.label
    }

    pub fn cancel(&self) -> &CancellationToken {
        &self.0.cancel
    }

    /// What the agent has read and done so far.
    pub fn footprint(&self) -> Footprint {
        let mut footprint = lock(&self.0.footprint).clone();
        if footprint.wrote {
            // It will never be replayed, so its reads would only fill the journal.
            footprint.reads.clear();
        }
        footprint
    }

    /// Adds what a child read and did.
    pub fn absorb(&self, child: Footprint) {
        lock(&self.0.footprint).merge(child);
    }

    /// Ties the answer to the profile of a child.
    pub fn record_profile(&self, profile: &Profile) {
        let home = self.settings().home.clone().unwrap_or_default();
        self.record_read(
            &format!("{PROFILE_USED}:{}:{}", profile.name, home.display()),
            digest(profile.digest()),
        );
    }

    /// Ties the answer to the whole workspace as it is now. Call it before starting a program
    /// whose reads cannot be seen.
    pub async fn record_unseen_reads(&self) {
        let digest = self.off_thread(|context| Ok(context.workspace().current_digest(UNSEEN_READS))).await;
        self.record_read(UNSEEN_READS, digest.unwrap_or_default());
    }

    /// Call it before starting, and after ending, a program that could write.
    pub fn record_write(&self) {
        lock(&self.0.footprint).wrote = true;
        self.workspace().forget_digests();
    }

    /// Call it before starting a program that has write tools of its own. In a worktree, every
    /// ignored file then counts as work.
    pub fn expect_unseen_writes(&self) -> Result<(), ToolError> {
        self.workspace().log_write(Workspace::ANY_FILE.as_ref())
    }

    /// Whether a write tool could write here. Call it before making an edit that came from elsewhere.
    #[cfg(feature = "temporal")]
    pub fn check_write(&self, path: &str) -> Result<(), ToolError> {
        self.workspace().resolve_for_writing(path, self.settings()).map(drop)
    }

    /// Says that a write or a command was refused.
    pub fn record_refusal(&self) {
        lock(&self.0.footprint).refused = Some(self.settings().mode);
    }

    /// Ends the agent's background jobs and waits until they, and its abandoned commands, are gone.
    pub async fn end_jobs(&self) {
        self.notes().jobs.iter().for_each(|job| job.stop());
        self.0.commands.closed().await;
    }

    pub(super) fn begin_command(&self) -> watch::Receiver<()> {
        self.0.commands.subscribe()
    }

    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.0.notes)
    }

    pub(super) fn record_read(&self, read: &str, digest: String) {
        lock(&self.0.footprint).reads.insert((self.workspace().without_run_id(read), digest));
    }

    pub(super) fn refuse(&self, reason: &str) -> ToolError {
        self.record_refusal();
        ToolError(format!("refused: {reason}. Nothing was done. Do not try again; say so in your answer"))
    }

    pub(super) async fn ask_permission(&self, action: Action) -> Result<(), ToolError> {
        let nobody_to_ask = match &action {
            Action::Command { unconfined_because: Some(reason), .. } => {
                format!(
                    "commands cannot be confined here ({reason}), and there is nobody to ask for permission"
                )
            }
            _ => "this needs permission, and there is nobody to ask (--mode auto needs none)".to_owned(),
        };
        match self.settings().gate.ask(&PermissionRequest { agent: self.label().to_owned(), action }).await {
            Decision::Allow => Ok(()),
            Decision::Refuse => Err(self.refuse("the user did not give permission")),
            Decision::NobodyToAsk => Err(self.refuse(&nobody_to_ask)),
        }
    }

    /// Runs work that blocks on the disk without holding up the other agents.
    pub(super) async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let context = self.clone();
        let finished = tokio::task::spawn_blocking(move || work(&context)).await;
        finished.map_err(|error| ToolError(format!("the tool crashed: {error}")))?
    }
}
