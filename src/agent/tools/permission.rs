//! Permission modes, and the gate through which agents ask a person.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

/// What agents may do without asking.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Ask before each write or command.
    #[default]
    Ask,
    /// Ask nothing; the kernel confines commands.
    Auto,
    /// Refuse writes; commands run only where the kernel can keep them from writing.
    ReadOnly,
}

impl Mode {
    pub(crate) const ALL: [Self; 3] = [Self::Ask, Self::Auto, Self::ReadOnly];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::Auto => "auto",
            Self::ReadOnly => "read-only",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|mode| mode.as_str() == text);
        known.ok_or_else(|| format!("unknown mode {text:?}: use ask, auto or read-only"))
    }
}

/// One question for a person. A model wrote its texts: escape them before they reach a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PermissionRequest {
    /// The label of the agent that asks.
    pub agent: String,
    /// What it wants to do.
    pub action: Action,
}

/// Something that an agent needs permission for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Creating or changing a file.
    Write {
        /// Relative to the agent's workspace.
        path: String,
        /// The whole change, as a unified diff.
        diff: String,
    },
    /// Running a shell command, unconfined.
    Command {
        /// The text that the shell gets.
        command: String,
        /// Where it would run.
        folder: String,
        /// Why `auto` mode has to ask: the reason that the kernel cannot confine the command.
        unconfined_because: Option<String>,
    },
}

impl PermissionRequest {
    /// One line that names the agent and what it wants.
    pub fn title(&self) -> String {
        let agent = &self.agent;
        match &self.action {
            Action::Write { path, .. } => format!("{agent} wants to write {path}"),
            Action::Command { folder, unconfined_because: None, .. } => {
                format!("{agent} wants to run a command in {folder}")
            }
            Action::Command { folder, unconfined_because: Some(reason), .. } => {
                format!("{agent} wants to run a command in {folder}, which cannot be confined ({reason})")
            }
        }
    }

    /// The diff or the command.
    pub fn detail(&self) -> &str {
        match &self.action {
            Action::Write { diff, .. } => diff,
            Action::Command { command, .. } => command,
        }
    }
}

/// The answer to a question for a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Yes, this once.
    Allow,
    /// No.
    Refuse,
    /// There is no person to put the question to.
    NobodyToAsk,
}

/// Puts a question to a person. The future is dropped if the agent is cancelled meanwhile.
pub trait Approver: Send + Sync {
    /// Asks whether an agent may make one write or run one command.
    fn ask<'a>(&'a self, request: &'a PermissionRequest) -> BoxFuture<'a, Decision>;

    /// A question of the workflow itself, such as a package's approval node.
    fn confirm<'a>(&'a self, _question: &'a str) -> BoxFuture<'a, Decision> {
        Box::pin(async { Decision::NobodyToAsk })
    }
}

/// Lets one question through at a time, and keeps the time spent waiting for answers.
/// The default gate has nobody to ask.
#[derive(Default)]
pub struct Gate {
    approver: Option<Arc<dyn Approver>>,
    turn: Mutex<()>,
    waits: watch::Sender<Waits>,
}

#[derive(Clone, Copy, Default)]
struct Waits {
    finished: Duration,
    open_since: Option<Instant>,
}

impl Gate {
    pub fn new(approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..Self::default() }
    }

    pub fn has_approver(&self) -> bool {
        self.approver.is_some()
    }

    pub async fn ask(&self, request: &PermissionRequest) -> Decision {
        let Some(approver) = &self.approver else { return Decision::NobodyToAsk };
        self.wait_for_person(async { approver.ask(request).await }).await
    }

    pub async fn confirm(&self, question: &str) -> Decision {
        let Some(approver) = &self.approver else { return Decision::NobodyToAsk };
        self.wait_for_person(async { approver.confirm(question).await }).await
    }

    /// Runs any other prompt in its turn, and counts its time as waiting for a person.
    pub async fn wait_for_person<T>(&self, prompt: impl Future<Output = T>) -> T {
        struct OpenWait<'a>(&'a watch::Sender<Waits>);
        impl Drop for OpenWait<'_> {
            fn drop(&mut self) {
                self.0.send_modify(|waits| {
                    waits.finished += waits.open_since.take().map_or(Duration::ZERO, |since| since.elapsed());
                });
            }
        }
        let _turn = self.turn.lock().await;
        self.waits.send_modify(|waits| waits.open_since = Some(Instant::now()));
        let _open = OpenWait(&self.waits);
        prompt.await
    }

    /// All the time spent waiting for a person so far, an open question included.
    pub fn waited(&self) -> Duration {
        let waits = *self.waits.borrow();
        waits.finished + waits.open_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Sleeps for `limit` on a clock that stands still while a question is open.
    pub async fn sleep_excluding_waits(&self, limit: Duration) {
        let (began, waited_before) = (Instant::now(), self.waited());
        let mut changes = self.waits.subscribe();
        loop {
            // The sender lives as long as `self`, so this cannot fail.
            let _ = changes.wait_for(|waits| waits.open_since.is_none()).await;
            let spent = began.elapsed().saturating_sub(self.waited().saturating_sub(waited_before));
            match limit.checked_sub(spent) {
                Some(left) if !left.is_zero() => tokio::time::sleep(left).await,
                _ => return,
            }
        }
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Gate").field("has_approver", &self.has_approver()).finish()
    }
}
