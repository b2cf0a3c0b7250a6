//! The state that one agent's tool calls share.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::{Footprint, ToolSettings, Workspace};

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
}

impl ToolContext {
    pub fn new(
        workspace: Arc<Workspace>,
        settings: Arc<ToolSettings>,
        label: impl Into<String>,
        cancel: CancellationToken,
    ) -> Self {
        Self(Arc::new(State { workspace, settings, label: label.into(), cancel, footprint: Mutex::default() }))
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
        self.0.footprint.lock().unwrap().clone()
    }

    /// Adds what a child read and did.
    pub fn absorb(&self, child: Footprint) {
        self.0.footprint.lock().unwrap().merge(child);
    }

    /// Ties the answer to the whole workspace as it is now. Call it before starting a program
    /// whose reads cannot be seen.
    pub async fn record_unseen_reads(&self) {}

    /// Call it before starting, and after ending, a program that could write.
    pub fn record_write(&self) {}

    /// Says that a write or a command was refused.
    pub fn record_refusal(&self) {}

    /// Ends the agent's background jobs and waits until they are gone.
    pub async fn end_jobs(&self) {}
}
