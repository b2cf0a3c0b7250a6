//! How a turn ends, and the text of one that failed.

use std::any::Any;

use crate::agent::wire::{Fault, FaultKind};
use crate::agent::{FailureKind, Outcome, Reply};

pub(super) const REFUSED: &str = "the model refused, or a filter stopped it";
pub(super) const CUT_AT_LIMIT: &str =
    "the answer was cut at the model's length limit; ask for less, or raise that limit";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub ending: Ending,
    /// The answer; after any other ending, the prose so far.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Answered,
    /// The model could not be made to answer, for this cause.
    Failed(String),
    /// The provider gave no reply, so the conversation can go on once it does.
    ProviderFailed(String),
    TurnCap(u32),
    DoomLoop,
    Crashed(String),
    SchemaUnmet {
        cause: String,
        raw: String,
    },
    /// No other agent would fare better: a bad key, an unknown model, a dead provider.
    Fatal(String),
    Cancelled,
}

impl From<Fault> for Ending {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            kind if kind.ends_the_run() => Self::Fatal(fault.message),
            FaultKind::ContextFull => Self::Failed(format!("the model's context is full: {}", fault.message)),
            _ => Self::ProviderFailed(fault.message),
        }
    }
}

impl Ending {
    pub(crate) fn refused() -> Self {
        Self::Failed(REFUSED.to_owned())
    }

    pub(super) fn refused_for(reason: Option<&str>) -> Self {
        let Some(reason) = reason else { return Self::refused() };
        Self::Failed(format!("{REFUSED}: {}", reason.split_whitespace().collect::<Vec<_>>().join(" ")))
    }

    pub(crate) fn no_answer() -> Self {
        Self::Failed("the model gave no answer, also when it was asked again".to_owned())
    }

    /// Why the turn did not end in an answer, in a few words.
    pub fn cause(&self) -> Option<String> {
        Some(match self {
            Self::Answered => return None,
            Self::Cancelled => "killed before finishing".to_owned(),
            Self::TurnCap(turns) => format!("hit its turn cap ({turns} turns)"),
            Self::DoomLoop => "doom-loop guard tripped".to_owned(),
            Self::Crashed(cause) => format!("crashed: {cause}"),
            Self::Failed(cause)
            | Self::ProviderFailed(cause)
            | Self::Fatal(cause)
            | Self::SchemaUnmet { cause, .. } => cause.clone(),
        })
    }

    pub(crate) fn cut_at_limit() -> Self {
        Self::Failed(CUT_AT_LIMIT.to_owned())
    }

    pub(crate) fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Self::Crashed(message.unwrap_or("a panic").to_owned())
    }
}

impl Turn {
    /// How the subagent `id` failed, with its partial output; None if it answered.
    /// `retained` says where the transcript is, such as `transcript retained (agent_output("a1"))`.
    pub fn failure_text(&self, id: &str, retained: &str) -> Option<String> {
        let has_prose = !self.text.is_empty();
        let kept = if has_prose { format!("partial output below; {retained}") } else { retained.to_owned() };
        let cause = self.ending.cause()?;
        let what = match &self.ending {
            Ending::Cancelled => return Some(format!("subagent {id} was {cause}")),
            Ending::TurnCap(_) | Ending::Crashed(_) => format!("{cause} — {kept}"),
            Ending::DoomLoop => format!("stopped — {cause} ({kept})"),
            _ => format!("failed mid-run — {kept}. Cause: {cause}"),
        };
        Some(format!("subagent {id} {what}{}{}", if has_prose { "\n\n" } else { "" }, self.text))
    }

    pub(crate) fn into_outcome(self, name: &str, is_json: bool) -> Outcome {
        let is_the_providers = matches!(self.ending, Ending::ProviderFailed(_));
        let reply = match self.ending {
            Ending::Answered if is_json => Reply::Json(self.text),
            Ending::Answered => Reply::Text(self.text),
            Ending::SchemaUnmet { cause, raw } => Reply::SchemaUnmet { cause, raw },
            Ending::Fatal(message) => Reply::Fatal(message),
            Ending::Cancelled => Reply::Cancelled,
            // A row on a screen has room for little more than the cause, so that comes first.
            Ending::Failed(cause) | Ending::ProviderFailed(cause) if self.text.is_empty() => {
                Reply::Failed(format!("subagent {name} failed mid-run: {cause}"))
            }
            _ => Reply::Failed(self.failure_text(name, "transcript retained").unwrap_or_default()),
        };
        let failure_kind = if is_the_providers { FailureKind::Provider } else { FailureKind::OwnDoing };
        Outcome { failure_kind, ..reply.into() }
    }
}
