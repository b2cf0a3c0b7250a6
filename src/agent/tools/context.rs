//! The state that one agent's tool calls share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::addresses::SeenAddresses;
use super::builtin::{Interpreter, Todo};
use super::confine::Scratch;
use super::job::Job;
use super::text::PageLimit;
use super::{Action, Decision, Mode, PermissionRequest, Refusal, ToolError, ToolSettings, Workspace};
use crate::lock;

/// The state that one agent's tool calls share. Clones are handles to the same state; background
/// jobs end on [`Self::end_jobs`], on cancellation, or when the last handle is dropped.
#[derive(Clone)]
pub struct ToolContext(Arc<Shared>);

struct Shared {
    workspace: Arc<Workspace>,
    settings: Arc<ToolSettings>,
    label: String,
    cancel: CancellationToken,
    state: Mutex<ToolState>,
    /// Shared with its subagents, since prompts and answers carry what one has read to the other.
    addresses: Arc<Mutex<SeenAddresses>>,
    /// Each running command holds a receiver.
    commands: watch::Sender<()>,
}

/// What tools keep between the calls of one agent.
#[derive(Default)]
pub(super) struct ToolState {
    pub jobs: Vec<Arc<Job>>,
    pub interpreter: Option<Interpreter>,
    /// The plan files that it wrote.
    pub plans: Vec<String>,
    /// The files that it has read, each with the digest of the content that it knows.
    pub known_files: HashMap<PathBuf, String>,
    pub scratch: Option<Arc<Scratch>>,
    pub todos: Vec<Todo>,
    pub page_limit: PageLimit,
    /// Why the latest refused call was refused, until that is reported.
    refusal: Option<String>,
}

impl ToolContext {
    pub fn new(
        workspace: Arc<Workspace>,
        settings: Arc<ToolSettings>,
        label: impl Into<String>,
        cancel: CancellationToken,
    ) -> Self {
        Self::with_addresses(workspace, settings, label.into(), cancel, Arc::default())
    }

    /// The context of a subagent, in the same workspace and under the same limits on the web.
    pub fn for_subagent(&self, label: impl Into<String>, cancel: CancellationToken) -> Self {
        let Shared { workspace, settings, addresses, .. } = &*self.0;
        Self::with_addresses(workspace.clone(), settings.clone(), label.into(), cancel, addresses.clone())
    }

    fn with_addresses(
        workspace: Arc<Workspace>,
        settings: Arc<ToolSettings>,
        label: String,
        cancel: CancellationToken,
        addresses: Arc<Mutex<SeenAddresses>>,
    ) -> Self {
        Self(Arc::new(Shared {
            workspace,
            settings,
            label,
            addresses,
            cancel,
            state: Mutex::default(),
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

    /// Whether a write tool could write here. Call it before making an edit that came from elsewhere.
    #[cfg(feature = "temporal")]
    pub fn check_write(&self, path: &str) -> Result<(), ToolError> {
        self.workspace().resolve_for_writing(path, self.settings()).map(drop)
    }

    /// Ends the agent's background jobs and waits until they, and its abandoned commands, are gone.
    pub async fn end_jobs(&self) {
        self.state().interpreter = None;
        self.state().jobs.iter().for_each(|job| job.stop());
        self.0.commands.closed().await;
    }

    /// The paths of the plans that the agent has saved, the latest last.
    pub fn written_plans(&self) -> Vec<String> {
        self.state().plans.clone()
    }

    /// Keeps each result within what the agent CLIs pass on to their models.
    pub fn use_small_pages(&self) {
        self.state().page_limit = PageLimit::SMALL;
    }

    /// Lets the agent fetch the addresses in `text`, which must not be a model's own words.
    pub fn note_addresses(&self, text: &str) {
        if self.settings().mode != Mode::Auto {
            self.addresses().note_text(text);
        }
    }

    /// Notes what a successful call has shown to the agent. Built-in tools do so themselves. Call it
    /// for an MCP tool, and for the earlier calls of a conversation that goes on.
    pub fn note_tool_result(&self, tool: &str, text: &str) {
        let mode = self.settings().mode;
        if mode != Mode::Auto {
            self.addresses().note_result(tool, text, mode);
        }
    }

    pub(super) fn addresses(&self) -> MutexGuard<'_, SeenAddresses> {
        lock(&self.0.addresses)
    }

    pub(super) fn begin_command(&self) -> watch::Receiver<()> {
        self.0.commands.subscribe()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, ToolState> {
        lock(&self.0.state)
    }

    pub(super) fn refuse(&self, refusal: Refusal) -> Refusal {
        self.record_refusal();
        self.note_refusal(&refusal);
        refusal
    }

    pub(super) fn note_refusal(&self, reason: impl ToString) {
        self.state().refusal = Some(reason.to_string());
    }

    /// Why a call was refused since this was last asked, if one was.
    pub fn take_refusal(&self) -> Option<String> {
        self.state().refusal.take()
    }

    /// Applies the mode to a call of an MCP tool that is not marked read-only.
    pub async fn permit_mcp_call(&self, tool: &str, arguments: String) -> Result<(), Refusal> {
        match self.settings().mode {
            Mode::Auto => Ok(()),
            Mode::Ask => {
                self.ask_permission(Action::McpCall { tool: tool.to_owned(), arguments }).await.map(drop)
            }
            Mode::ReadOnly => Err(self.refuse(Refusal::ReadOnly { unconfined_because: None })),
        }
    }

    pub(super) async fn ask_permission(&self, action: Action) -> Result<Decision, Refusal> {
        let request = PermissionRequest { agent: self.label().to_owned(), action };
        match self.settings().gate.ask(&request).await {
            allowed @ (Decision::Allow | Decision::AllowForRun) => Ok(allowed),
            Decision::Refuse => Err(self.refuse(Refusal::ByPerson)),
            Decision::NobodyToAsk => {
                let unconfined_because = request.action.unconfined_because().map(String::from);
                if let Some(text) = request.action.describe_unasked() {
                    self.record_unasked(text);
                }
                Err(self.refuse(Refusal::NobodyToAsk { unconfined_because }))
            }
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
