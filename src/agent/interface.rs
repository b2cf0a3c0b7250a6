//! The one trait that runs an agent, with what goes in and what comes out.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::tools::{Footprint, Mode, ToolContext, ToolSettings, Workspace};
use super::{Assignment, Effort, Message, Profile, Schema, Usage};

/// The future that [`Agent::run`] returns: `Box::pin(async move { … })`.
pub type Running<'a> = BoxFuture<'a, Outcome>;

/// Whatever answers a prompt.
///
/// A run keeps its caps, retries, time limits and schemas itself, and polls all its calls on one
/// task: an agent must not block. A panic fails that call alone.
///
/// A resumed run replays an answer as long as the prompt, profile, model and schema are the same.
/// An agent that changed something should say so with [`Outcome::with_side_effects`].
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

    /// The outcome, if it takes no waiting. A run asks this first, which makes a wide fan-out of
    /// instant answers much quicker.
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
}

/// One `agent(...)` call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The agent's first user message.
    pub prompt: String,
    /// `opts.label`.
    pub label: Option<String>,
    /// The structural call path, unique in a run.
    pub path: String,
    /// 0 at first, and one more for each of `opts.retries`.
    pub attempt: u32,
    /// The profile, model, schema and time limit.
    pub setup: Arc<Setup>,
}

impl Request {
    /// A first attempt with no label.
    pub(crate) fn new(prompt: String, path: String, setup: Arc<Setup>) -> Self {
        Self { prompt, label: None, path, attempt: 0, setup }
    }

    /// What to call the agent in a message.
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.path)
    }
}

/// The part of a request that the calls of a fan-out share.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup {
    /// What `opts.agentType` names: the system prompt, and the tools that are allowed.
    pub profile: Arc<Profile>,
    /// `opts.model`: `PROVIDER:NAME`, or a bare name that stays with the run's provider.
    pub model: Option<String>,
    /// `opts.schema`. An answer in text is searched for a JSON value that meets it.
    pub schema: Option<Arc<Schema>>,
    /// `opts.timeout`. [`Control::cancel`] fires when it is up.
    pub timeout: Option<Duration>,
    /// `opts.effort`.
    #[serde(default)]
    pub effort: Option<Effort>,
}

impl Setup {
    /// The setup of a call that gives no option but its profile.
    pub(crate) fn new(profile: Arc<Profile>) -> Self {
        Self { profile, model: None, schema: None, timeout: None, effort: None }
    }
}

/// An agent's live ties to its caller.
#[derive(Clone)]
pub struct Control {
    /// Fires when the run is stopped, or the call is out of time.
    pub cancel: CancellationToken,
    /// The workspace or worktree that the agent works in, with this run's artifacts.
    pub(crate) workspace: Arc<Workspace>,
    /// The permission mode and the gate, among others.
    pub(crate) settings: Arc<ToolSettings>,
    pub(crate) supervisor: Arc<dyn Supervisor>,
}

impl Control {
    pub(crate) fn new(
        cancel: CancellationToken,
        workspace: Arc<Workspace>,
        settings: Arc<ToolSettings>,
        supervisor: Arc<dyn Supervisor>,
    ) -> Self {
        Self { cancel, workspace, settings, supervisor }
    }

    /// The folder to work in: the run's workspace, or a worktree for a call that asked for one.
    pub fn folder(&self) -> &Path {
        self.workspace.root()
    }

    /// What the run lets its agents do without asking. An agent has to keep to it by itself.
    pub fn mode(&self) -> Mode {
        self.settings.mode
    }

    /// Tells those who watch the run what the agent is doing, in one line.
    pub fn report_activity(&self, text: &str) {
        self.supervisor.report(Progress::ToolCall(text));
    }

    pub(crate) fn tool_context(&self, label: &str) -> ToolContext {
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

    /// Only in a run whose calls go to workers.
    #[cfg_attr(not(feature = "temporal"), allow(dead_code))]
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
    /// A subagent was given this prompt. That is another try if one has failed on it.
    SubagentStarted { prompt: &'a str },
    /// A subagent ended without an answer. After a fatal fault no agent of the run can go on.
    SubagentFailed { prompt: &'a str, cause: &'a str, is_fatal: bool },
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reply {
    /// Prose.
    Text(String),
    /// A value that meets the schema, as JSON text, so that big integers, `1.0` and key order survive.
    Json(String),
    /// The agent's `error: …` text: the cause on the first line, then any partial output.
    Failed(String),
    /// No value met the schema. The script gets a `WorkflowError`.
    SchemaUnmet {
        /// What was wrong with it.
        cause: String,
        /// What the agent said instead.
        raw: String,
    },
    /// A fault that no retry can mend, such as a bad key. It ends the run.
    Fatal(String),
    /// The agent stopped because [`Control::cancel`] fired.
    Cancelled,
}

/// An agent's reply, and what it cost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// What the script gets.
    pub reply: Reply,
    /// Retries, structuring and subagents included.
    pub usage: Usage,
    pub(crate) transcript: Vec<Message>,
    /// What the agent and its subagents read and wrote.
    pub(crate) footprint: Footprint,
    /// Why each of its subagents failed that was not tried again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) subagent_failures: Vec<String>,
}

impl From<Reply> for Outcome {
    fn from(reply: Reply) -> Self {
        Self {
            reply,
            usage: Usage::default(),
            transcript: Vec::new(),
            footprint: Footprint::default(),
            subagent_failures: Vec::new(),
        }
    }
}

impl Outcome {
    /// An answer.
    pub fn text(text: impl Into<String>) -> Self {
        Reply::Text(text.into()).into()
    }

    /// A failure: the script gets `error: {cause}`, the run goes on, and a resume asks again.
    pub fn failed(cause: impl std::fmt::Display) -> Self {
        Reply::Failed(format!("error: {cause}")).into()
    }

    /// Says how many tokens it took.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Says that the agent changed something, so that a resumed run makes the call again.
    #[must_use]
    pub fn with_side_effects(mut self) -> Self {
        self.footprint.wrote = true;
        self
    }

    /// Turns prose into the schema value that it holds, or into [`Reply::SchemaUnmet`], so that an
    /// agent which knows nothing of schemas may answer in text.
    pub(crate) fn hold_to(&mut self, schema: &Schema) {
        if let Reply::Text(text) = &mut self.reply {
            self.reply = match schema.extract(text) {
                Ok(json) => Reply::Json(json.to_owned()),
                Err(cause) => Reply::SchemaUnmet { cause, raw: std::mem::take(text) },
            };
        }
    }
}
