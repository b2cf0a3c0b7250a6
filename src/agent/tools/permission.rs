//! Permission modes, and what a person can be asked.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::ToolError;
use super::plain_command::plain_commands;
use super::text::excerpt;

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

/// One request for permission. A model wrote its texts: escape them before they reach a terminal.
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
    /// Running Python code, unconfined.
    Code {
        /// The source text.
        code: String,
        /// Where it would run.
        folder: String,
        /// As for [`Self::Command`].
        unconfined_because: Option<String>,
    },
    /// Fetching an address that the agent made up after it had read from the workspace.
    Fetch {
        /// The whole address.
        url: String,
    },
    /// Calling an MCP server's tool that is not marked read-only.
    McpCall {
        /// As `mcp__SERVER__TOOL`.
        tool: String,
        /// As JSON.
        arguments: String,
    },
}

/// What a person can allow for the rest of a run.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grant {
    Edits,
    Program(String),
    Code,
    Host(String),
    McpTool(String),
}

/// These start another program, or change which one a name means. Allowing one would allow all.
const LAUNCHERS: &str = ". alias bash builtin busybox command dash declare doas enable env eval exec export \
    fish hash ksh local nice nohup printf read readonly set setsid sh source ssh stdbuf su sudo timeout trap \
    typeset watch xargs zsh";

impl Action {
    /// The grants that together cover it. Empty if it must be asked for each time.
    pub(super) fn grants(&self) -> Vec<Grant> {
        match self {
            Self::Write { .. } => vec![Grant::Edits],
            Self::Command { command, .. } => {
                let commands = plain_commands(command).unwrap_or_default();
                let programs: BTreeSet<_> =
                    commands.into_iter().flat_map(|words| words.into_iter().take(1)).collect();
                let is_launcher = |program: &String| {
                    LAUNCHERS.split(' ').any(|name| program.rsplit('/').next() == Some(name))
                };
                if programs.iter().any(is_launcher) {
                    return Vec::new();
                }
                programs.into_iter().map(Grant::Program).collect()
            }
            Self::Code { .. } => vec![Grant::Code],
            Self::Fetch { url } => {
                let host = url::Url::parse(url).ok().and_then(|url| url.host_str().map(String::from));
                host.into_iter().map(Grant::Host).collect()
            }
            Self::McpCall { tool, .. } => vec![Grant::McpTool(tool.clone())],
        }
    }

    pub(super) fn unconfined_because(&self) -> Option<&str> {
        match self {
            Self::Command { unconfined_because, .. } | Self::Code { unconfined_because, .. } => {
                unconfined_because.as_deref()
            }
            Self::Write { .. } | Self::Fetch { .. } | Self::McpCall { .. } => None,
        }
    }

    /// What a run reports as a failure when there was nobody to ask. A fetch changes nothing, so no
    /// work is missing without it.
    pub(super) fn describe_unasked(&self) -> Option<String> {
        let what = match self {
            Self::Write { path, .. } => format!("a write to {}", excerpt(path.as_bytes(), || 0)),
            Self::Command { command, .. } => format!(
                "the command `{}`",
                excerpt(command.lines().next().unwrap_or_default().as_bytes(), || 0)
            ),
            Self::Code { .. } => "Python code".to_owned(),
            Self::McpCall { tool, .. } => format!("a call of {tool}"),
            Self::Fetch { .. } => return None,
        };
        let advice = match self.unconfined_because() {
            None => "run with --mode auto, or where a person can answer".to_owned(),
            Some(reason) => format!("--mode auto cannot confine commands here ({reason})"),
        };
        Some(format!("{what} was refused, as there was nobody to ask for permission; {advice}"))
    }

    /// A few words that follow "wants to".
    pub(super) fn summary(&self) -> String {
        let run = |what: &str, folder: &str, unconfined_because: &Option<String>| match unconfined_because {
            None => format!("run {what} in {folder}"),
            Some(reason) => format!("run {what} in {folder}, which cannot be confined ({reason})"),
        };
        match self {
            Self::Write { path, .. } => format!("write {path}"),
            Self::Command { folder, unconfined_because, .. } => run("a command", folder, unconfined_because),
            Self::Code { folder, unconfined_because, .. } => run("Python code", folder, unconfined_because),
            Self::Fetch { .. } => {
                "fetch an address that it made up after reading from the workspace".to_owned()
            }
            Self::McpCall { tool, .. } => format!("call {tool}"),
        }
    }
}

impl PermissionRequest {
    /// One line that names the agent and what it wants.
    pub fn title(&self) -> String {
        format!("{} wants to {}", self.agent, self.action.summary())
    }

    /// The diff, the command, the code, the address or the arguments.
    pub fn detail(&self) -> &str {
        match &self.action {
            Action::Write { diff: detail, .. }
            | Action::Command { command: detail, .. }
            | Action::Code { code: detail, .. }
            | Action::Fetch { url: detail }
            | Action::McpCall { arguments: detail, .. } => detail,
        }
    }

    /// What [`Decision::AllowForRun`] would allow, such as "edits" or "`cargo` commands". None if
    /// that choice should not be offered.
    pub fn standing_permission(&self) -> Option<String> {
        let grants = self.action.grants();
        let names = grants.iter().map(|grant| match grant {
            Grant::Edits => "edits".to_owned(),
            Grant::Program(program) => format!("`{program}`"),
            Grant::Code => "Python code".to_owned(),
            Grant::Host(host) => format!("fetches from {host}"),
            Grant::McpTool(tool) => format!("calls of {tool}"),
        });
        let suffix = if matches!(grants.first()?, Grant::Program(_)) { " commands" } else { "" };
        Some(names.collect::<Vec<_>>().join(", ") + suffix)
    }
}

/// A person's answer to a request for permission.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Yes, this once.
    Allow,
    /// Yes, and also what [`PermissionRequest::standing_permission`] names, until the run ends.
    AllowForRun,
    /// No.
    Refuse,
    /// There is no person to put the question to.
    NobodyToAsk,
}

/// Why an action was not taken.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the user did not give permission")]
    ByPerson,
    #[error("{}", match unconfined_because {
        None => "this needs permission, and there is nobody to ask (--mode auto needs none)".to_owned(),
        Some(reason) => format!("commands cannot be confined here ({reason}), and there is nobody to ask for permission"),
    })]
    NobodyToAsk { unconfined_because: Option<String> },
    #[error("this run is read-only{}", match unconfined_because {
        None => String::new(),
        Some(reason) => format!(", and commands cannot be confined here ({reason})"),
    })]
    ReadOnly { unconfined_because: Option<String> },
}

impl From<Refusal> for ToolError {
    fn from(refusal: Refusal) -> Self {
        Self(format!("refused: {refusal}. Nothing was done. Do not try again; say so in your answer"))
    }
}

/// A question whose answer is a text, or one of some choices. Escape its texts before they reach a
/// terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// What is asked.
    pub text: String,
    /// Empty if any text will do.
    pub choices: Vec<String>,
}

/// A reply that is none of a question's choices.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("answer with one of: {}", .0.join(", "))]
pub struct NotAChoice(Vec<String>);

impl Question {
    /// With no choices, any text is an answer.
    pub fn new(text: impl Into<String>, choices: Vec<String>) -> Self {
        Self { text: text.into(), choices }
    }

    /// The answer that a typed reply stands for. A choice is named by its text, in any case, or by
    /// its number from 1.
    pub fn accept(&self, reply: &str) -> Result<String, NotAChoice> {
        if self.choices.is_empty() {
            return Ok(reply.to_owned());
        }
        let loosely = |text: &str| text.trim().to_lowercase();
        (self.choices.iter().find(|choice| *choice == reply))
            .or_else(|| self.choices.iter().find(|choice| loosely(choice) == loosely(reply)))
            .or_else(|| self.choices.get(reply.trim().parse::<usize>().ok()?.checked_sub(1)?))
            .cloned()
            .ok_or_else(|| NotAChoice(self.choices.clone()))
    }
}

/// What became of a [`Question`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// The text, or the choice.
    Given(String),
    /// The person would not answer.
    Declined,
    /// There is no person to put the question to.
    NobodyToAsk,
}

/// Puts a question to a person. The future is dropped if the agent is cancelled meanwhile.
pub trait Approver: Send + Sync {
    /// Asks whether an agent may take one action.
    fn ask<'a>(&'a self, request: &'a PermissionRequest) -> BoxFuture<'a, Decision>;

    /// A yes-or-no question of the workflow itself, such as a package's approval node.
    fn confirm<'a>(&'a self, _question: &'a str) -> BoxFuture<'a, Decision> {
        Box::pin(async { Decision::NobodyToAsk })
    }

    /// A question with a text or a choice as its answer, such as a script's `ask`.
    fn answer<'a>(&'a self, _question: &'a Question) -> BoxFuture<'a, Answer> {
        Box::pin(async { Answer::NobodyToAsk })
    }
}
