//! Why a line of a chat came to nothing.

use std::io;
use std::path::PathBuf;

use crate::agent::tools::ToolError;
use crate::harness::commands::{CommandError, SaveError};
use crate::harness::workflow::NotStarted;
use crate::run::{RunId, StoreError};

const GIVE_AN_API_MODEL: &str = "start the chat with --model openai:NAME or --model anthropic:NAME, or set `model` in \
    ~/.config/kinflow/config.toml. To use kinflow from inside Claude Code, Codex or opencode, see `kinflow mcp --help`";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ChatError {
    #[error("no model is chosen: {GIVE_AN_API_MODEL}")]
    NoModel,
    #[error(
        "{}, so only commands such as /critique work here. To talk, use /model, or {GIVE_AN_API_MODEL}",
        .0.as_ref().map_or("no model is chosen".to_owned(), |program| {
            format!("{program} can run a workflow's agents but cannot hold a conversation")
        })
    )]
    CannotTalk(Option<String>),
    #[error(
        "{0} can run a workflow's agents but cannot hold a conversation; name openai:NAME or anthropic:NAME"
    )]
    HoldsNoConversation(String),
    /// A model or a profile cannot be used.
    #[error("{0}")]
    Setup(String),
    #[error("the model stopped: {0}")]
    ModelStopped(String),
    #[error("write {0}")]
    Usage(&'static str),
    #[error("there is no command /{name}; {}", meant.as_ref().map_or("/help lists them".to_owned(), |meant| format!("did you mean /{meant}?")))]
    UnknownCommand { name: String, meant: Option<String> },
    #[error("{} was left as it is; choose another name", .0.display())]
    NotOverwritten(PathBuf),
    #[error("the stored script of run {0} is damaged")]
    DamagedRun(RunId),
    #[error("run {0} is of a package; use `kinflow runs resume {0}`")]
    RunOfPackage(RunId),
    /// It has no card that would show why.
    #[error("{0}")]
    RunRejected(String),
    #[error("this folder has no earlier chat")]
    NoEarlierChat,
    #[error("there is no chat {0:?} in this folder; `/resume list` shows them")]
    UnknownChat(String),
    #[error("chat {0} is open in another process")]
    OpenElsewhere(RunId),
    #[error("cannot open {}: {source}", path.display())]
    UnreadableChat { path: PathBuf, source: io::Error },
    #[error("no plan is open; write /plan TASK")]
    NoOpenPlan,
    #[error("a plan is open: `/plan approve` or `/plan discard` it first")]
    PlanIsOpen,
    #[error("the planner saved no plan. It said: {0}")]
    NoPlanWritten(String),
    #[error("cannot read {path}: {source}; mend that, or `/plan discard`")]
    UnreadablePlan { path: String, source: io::Error },
    #[error(transparent)]
    Subagent(#[from] ToolError),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Save(#[from] SaveError),
    #[error(transparent)]
    NotStarted(#[from] NotStarted),
    #[error(transparent)]
    Store(#[from] StoreError),
}
