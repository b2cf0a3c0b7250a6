//! The one trait that runs an agent, with what goes in and what comes out.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::tools::{Footprint, ToolContext, ToolSettings, Workspace};
use super::{Assignment, Message, Profile, Schema, Workers};

/// The future that [`Agent::run`] returns: `Box::pin(async move { … })`.
pub type Running<'a> = BoxFuture<'a, Outcome>;

/// Whatever answers a prompt.
///
/// ```
/// use kinflow::agent::{Agent, Control, Outcome, Request, Running};
///
/// struct Shout;
///
/// impl Agent for Shout {
///     fn run<'a>(&'a self, request: &'a Request, _: &'a Control) -> Running<'a> {
///         Box::pin(async move { Outcome::text(request.prompt.to_uppercase()) })
///     }
/// }
/// ```
pub trait Agent: Send + Sync {
    /// Runs one agent to its end. Once [`Control::cancel`] fires it should return
    /// [`Reply::Cancelled`] soon, with what it has used and touched; the caller may also drop it.
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a>;

    /// The outcome, if it takes no waiting. A caller that asks this first spares itself a task and
    /// a [`Control`] for each call.
    fn answer_at_once(&self, _request: &Request) -> Option<Outcome> {
        None
    }

    /// Says why calls with this `opts.model` (None: the run's own) could not start, such as a
    /// missing key. It sends nothing.
    fn check_model(&self, _model: Option<&str>) -> Result<(), String> {
        Ok(())
    }

    /// Whether it makes its answers up. No real run replays those, and no worktree is made for them.
    fn is_simulated(&self) -> bool {
        false
    }

    /// Set by an agent whose calls run on other machines. Each call then has an
    /// [`Assignment`], and the agent keeps [`Setup::timeout`] itself, since only it knows when the
    /// work begins: when time is up it fires [`Control::cancel`].
    fn workers(&self) -> Option<&Workers> {
        None
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The agent's first user message.
    pub prompt: String,
    pub label: Option<String>,
    /// The structural call path, unique in a run.
    pub path: String,
    /// 0 at first, and one more for each of `opts.retries`.
    pub attempt: u32,
    pub setup: Arc<Setup>,
}

impl Request {
    /// What to call the agent in a message.
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.path)
    }
}

/// The part of a request that the calls of a fan-out share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub profile: Arc<Profile>,
    /// `opts.model`: `PROVIDER:NAME`, or a bare name that stays with the run's provider.
    pub model: Option<String>,
    pub schema: Option<Arc<Schema>>,
    /// The caller cancels when time is up, unless the agent has [`Agent::workers`].
    pub timeout: Option<Duration>,
}

/// An agent's live ties to its caller.
#[derive(Clone)]
pub struct Control {
    pub cancel: CancellationToken,
    /// The workspace or worktree that the agent works in, with this run's artifacts.
    pub workspace: Arc<Workspace>,
    /// The permission mode and the gate, among others.
    pub settings: Arc<ToolSettings>,
    pub supervisor: Arc<dyn Supervisor>,
}

impl Control {
    pub fn tool_context(&self, label: &str) -> ToolContext {
        ToolContext::new(self.workspace.clone(), self.settings.clone(), label, self.cancel.clone())
    }
}

/// Watches one agent. `()` ignores everything and admits everyone.
pub trait Supervisor: Send + Sync {
    fn report(&self, _progress: Progress<'_>) {}

    /// Counts a subagent that the agent wants to spawn against the caps, or says which is reached.
    fn admit_subagent(&self) -> Result<(), String> {
        Ok(())
    }

    /// Only in a run whose agent has [`Agent::workers`].
    fn assignment(&self) -> Option<&Assignment> {
        None
    }
}

impl Supervisor for () {}

#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// The next piece of the model's prose.
    Text(&'a str),
    /// A tool call starts, summed up in one line: `grep TODO`.
    ToolCall(&'a str),
    /// The request failed and will be sent again; text since the last message is void.
    Waiting { delay: Duration, cause: &'a str },
    /// Tokens used since the last such report. [`Outcome::usage`] includes them.
    Usage(Usage),
    /// The transcript has grown by this message.
    Message(&'a Message),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Cached tokens included.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Text(String),
    /// A value that meets the schema, as JSON text, so that big integers, `1.0` and key order survive.
    Json(String),
    /// The agent's `error: …` text: the cause on the first line, then any partial output.
    Failed(String),
    SchemaUnmet {
        cause: String,
        /// What the agent said instead.
        raw: String,
    },
    /// A fault that no retry can mend, such as a bad key. It ends the run.
    Fatal(String),
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub reply: Reply,
    /// Retries, structuring and subagents included.
    pub usage: Usage,
    pub transcript: Vec<Message>,
    /// What the agent and its subagents read and wrote.
    pub footprint: Footprint,
}

impl From<Reply> for Outcome {
    fn from(reply: Reply) -> Self {
        Self { reply, usage: Usage::default(), transcript: Vec::new(), footprint: Footprint::default() }
    }
}

impl Outcome {
    pub fn text(text: impl Into<String>) -> Self {
        Reply::Text(text.into()).into()
    }

    pub fn failed(cause: impl std::fmt::Display) -> Self {
        Reply::Failed(format!("error: {cause}")).into()
    }

    /// Turns prose into the schema value that it holds, or into [`Reply::SchemaUnmet`], so that an
    /// agent which knows nothing of schemas may answer in text.
    pub fn hold_to(&mut self, schema: &Schema) {
        if let Reply::Text(text) = &mut self.reply {
            self.reply = match schema.extract(text) {
                Ok(json) => Reply::Json(json.to_owned()),
                Err(cause) => Reply::SchemaUnmet { cause, raw: std::mem::take(text) },
            };
        }
    }
}
