//! The one trait that runs an agent, with what goes in and what comes out.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::tools::{Footprint, Mode, ToolContext, ToolSettings, Workspace};
use super::{Assignment, Dollars, Effort, Message, Profile, PromptForecast, Schema, ToolCall, Usage};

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

    /// Says why calls with this `opts.model` would have no known cost, which a cap on cost needs.
    fn check_price(&self, _model: Option<&str>) -> Result<(), String> {
        Ok(())
    }

    /// What these tokens would cost with this `opts.model`, if its price is known.
    fn cost_of(&self, _model: Option<&str>, _usage: Usage) -> Option<Dollars> {
        None
    }

    /// Whether a call with this `opts.model` can go on from earlier messages, as a thread must.
    #[doc(hidden)]
    fn can_continue(&self, _model: Option<&str>) -> bool {
        false
    }

    /// Whether a call with this `opts.model` that was cut off can go on from its last turn.
    #[doc(hidden)]
    fn can_go_on(&self, _model: Option<&str>) -> bool {
        false
    }

    /// The JSON text that `--answers` gives for this label.
    #[doc(hidden)]
    fn fixed_answer(&self, _label: &str) -> Option<&str> {
        None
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
    /// Whether a model wrote the prompt, so that the addresses in it are not the user's.
    #[serde(default)]
    pub(crate) is_prompt_by_model: bool,
    /// None for a call that is in no thread and starts afresh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) earlier: Option<Box<Earlier>>,
}

/// The messages that a call goes on from, as they were reported. None of them is reported again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Earlier {
    /// Those of the earlier calls in its thread: empty for a thread's first call, None outside one.
    pub thread: Option<Vec<Message>>,
    /// This call's own, from its prompt on, if it was cut off.
    pub cut_off: Vec<Message>,
    /// The tool calls in `cut_off` that had begun and may have taken effect. Others that have no
    /// result are run.
    pub begun_calls: Vec<String>,
}

impl Request {
    /// A first attempt with no label.
    pub(crate) fn new(prompt: String, path: String, setup: Arc<Setup>) -> Self {
        Self { prompt, label: None, path, attempt: 0, setup, is_prompt_by_model: false, earlier: None }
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
    /// `opts.tools`. The profile's list has been replaced by it already.
    #[serde(default)]
    pub tools: Option<Vec<String>>,
}

impl Setup {
    /// The setup of a call that gives no option but its profile.
    pub(crate) fn new(profile: Arc<Profile>) -> Self {
        Self { profile, model: None, schema: None, timeout: None, effort: None, tools: None }
    }

    /// The call's model, else its profile's. None leaves it to the run.
    pub fn chosen_model(&self) -> Option<&str> {
        self.model.as_deref().or(self.profile.model.as_deref())
    }

    /// The call's effort, else its profile's. None leaves it to the run.
    pub fn chosen_effort(&self) -> Option<Effort> {
        self.effort.or(self.profile.effort)
    }
}

/// What a running agent gets from its caller: its folder, its mode and its cancel token.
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

    /// Awaited before each request to a model. A paused run holds the agent here.
    fn before_request(&self) -> BoxFuture<'_, Result<(), CapReached>> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Awaited before a tool call begins, so that all that was reported can be stored first.
    fn before_tool_call<'a>(&'a self, _call: &'a ToolCall) -> BoxFuture<'a, ()> {
        Box::pin(std::future::ready(()))
    }

    /// The prompts that the run has sent or is expected to send.
    fn forecast(&self) -> Option<&PromptForecast> {
        None
    }

    /// Counts a subagent that the agent wants to spawn against the caps, or says which is reached.
    fn admit_subagent(&self) -> Result<(), NoRoomForSubagent> {
        Ok(())
    }

    /// Only in a run whose calls go to workers.
    #[cfg_attr(not(feature = "temporal"), allow(dead_code))]
    fn assignment(&self) -> Option<&Assignment> {
        None
    }
}

impl Supervisor for () {}

/// A cap forbids another request. The agent ends as [`Reply::Cancelled`], and can go on later.
#[derive(Clone, Copy, Debug)]
pub struct CapReached;

/// With the flag of the cap that forbids it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the run has reached its {0} cap")]
pub struct NoRoomForSubagent(pub &'static str);

#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// The next piece of the model's prose.
    Text(&'a str),
    /// A tool call starts, summed up in one line: `grep TODO`.
    ToolCall(&'a str),
    /// The request failed and will be sent again; text since the last message is void.
    Waiting {
        delay: Duration,
        cause: &'a str,
    },
    /// Nothing can be sent before this time, and the wait counts against no time limit. It ends with
    /// [`Progress::LimitLifted`] or with the call. Those of an agent and its subagents may overlap.
    WaitingForLimit {
        until: jiff::Timestamp,
        cause: &'a str,
    },
    LimitLifted,
    /// Something that the user should be told, once in a run however often it is reported.
    Notice(&'a str),
    /// A tool call was refused, for this reason.
    Refused(&'a str),
    /// The model, as `PROVIDER:NAME`, that the next [`Progress::Usage`] is for.
    Model(&'a str),
    /// Tokens used since the last such report. [`Outcome::usage`] includes them.
    Usage(Usage),
    /// The transcript has grown by this message.
    Message(&'a Message),
    /// A subagent was given this prompt. That is another try if one has failed on it.
    SubagentStarted {
        prompt: &'a str,
    },
    /// A subagent ended without an answer. After a fatal fault no agent of the run can go on.
    SubagentFailed {
        prompt: &'a str,
        cause: &'a str,
        is_fatal: bool,
    },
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
    /// The cause on the first line, then any partial output. The script gets it after `error: `.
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

/// Whose fault a failure is, which decides whether a resumed run lets the agent go on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FailureKind {
    /// A loop, its turn cap, a refusal or no answer: its conversation would fail the same way again.
    #[default]
    OwnDoing,
    /// The provider gave no reply.
    Provider,
    /// It ran out of time, or was stopped.
    CutOff,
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
    /// Only for [`Reply::Failed`].
    #[serde(default)]
    pub(crate) failure_kind: FailureKind,
}

impl From<Reply> for Outcome {
    fn from(reply: Reply) -> Self {
        Self {
            reply,
            usage: Usage::default(),
            transcript: Vec::new(),
            footprint: Footprint::default(),
            subagent_failures: Vec::new(),
            failure_kind: FailureKind::default(),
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
        Reply::Failed(cause.to_string()).into()
    }

    pub(crate) fn failed_by(failure_kind: FailureKind, cause: impl std::fmt::Display) -> Self {
        Self { failure_kind, ..Self::failed(cause) }
    }

    /// Whether a resumed run may continue its conversation.
    pub(crate) fn can_go_on(&self) -> bool {
        match self.reply {
            Reply::Cancelled | Reply::Fatal(_) => true,
            Reply::Failed(_) => self.failure_kind != FailureKind::OwnDoing,
            Reply::Text(_) | Reply::Json(_) | Reply::SchemaUnmet { .. } => false,
        }
    }

    /// Says how many tokens it took.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Says that the agent changed something, so that a resumed run makes the call again.
    #[must_use]
    pub fn with_side_effects(mut self) -> Self {
        self.footprint.note_untracked_effect();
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
