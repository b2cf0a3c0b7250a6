//! A transcript: what was said, in a form that belongs to no wire, beside what a provider wants back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Wire;
use super::tools::{Media, ToolSpec};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User {
        text: String,
    },
    Assistant(AssistantMessage),
    Tool {
        call_id: String,
        text: String,
        failed: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        media: Vec<Media>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AssistantMessage {
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Stop::is_finished")]
    pub stop: Stop,
    /// The turn as the provider sent it, reasoning included. Empty if `text` and `calls` say it all.
    /// The first format kept only `reasoning`, which is never sent again, since no preface precedes it.
    #[serde(alias = "reasoning", skip_serializing_if = "Vec::is_empty")]
    pub original: Vec<Value>,
    /// What this reply and the later ones were asked under, where that differs from the reply before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preface: Option<Arc<Preface>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them: JSON text, if all went well.
    pub arguments: String,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    Finished,
    OutputLimit,
    Refused,
    /// The provider stopped between its own tool calls, and goes on when it gets the turn back.
    Paused,
    /// The provider says that more was to follow, such as a call that never came.
    Unfinished,
    /// The request failed. What had arrived is shown, but never sent back.
    Broken,
}

/// All that a request holds besides its messages. A model's reasoning is bound to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preface {
    /// `PROVIDER:NAME`
    pub model: String,
    pub wire: Wire,
    /// The digest of the profile that it was made from.
    pub profile: String,
    pub system: String,
    pub tools: Vec<Arc<ToolSpec>>,
    /// Whether the provider's own web search is offered.
    pub has_web_search: bool,
    /// The offsets at which the first message is parted, so that the cache can be marked there.
    pub prompt_cuts: Vec<usize>,
    /// The tool results before this message are left out: the context was full.
    pub dropped_before: usize,
    /// Whether the reasoning of the replies before it still holds.
    pub keeps_reasoning: bool,
}

impl Stop {
    fn is_finished(&self) -> bool {
        *self == Self::Finished
    }
}

impl Message {
    /// All that the assistant said in these messages.
    pub fn prose_of(messages: &[Self]) -> String {
        let prose = messages.iter().filter_map(Self::as_assistant).map(|message| message.text.as_str());
        prose.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }

    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(AssistantMessage { text: text.into(), ..AssistantMessage::default() })
    }

    pub fn tool(call_id: impl Into<String>, text: impl Into<String>, failed: bool) -> Self {
        Self::Tool { call_id: call_id.into(), text: text.into(), failed, media: Vec::new() }
    }

    pub fn as_assistant(&self) -> Option<&AssistantMessage> {
        match self {
            Self::Assistant(message) => Some(message),
            Self::User { .. } | Self::Tool { .. } => None,
        }
    }

    /// Without what is kept only to be sent back to a model.
    pub fn for_display(&self) -> Self {
        match self {
            Self::Assistant(AssistantMessage { text, calls, .. }) => Self::Assistant(AssistantMessage {
                text: text.clone(),
                calls: calls.clone(),
                ..AssistantMessage::default()
            }),
            Self::Tool { call_id, text, failed, .. } => Self::tool(call_id, text, *failed),
            Self::User { .. } => self.clone(),
        }
    }
}

/// A server with no parser for a model's reasoning leaves it at the start of the text.
pub(super) fn without_thinking(text: &str) -> &str {
    let Some(thinking) = text.trim_start().strip_prefix("<think>") else { return text };
    thinking.split_once("</think>").map_or("", |(_, answer)| answer.trim_start())
}
