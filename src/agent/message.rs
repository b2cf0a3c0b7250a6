//! A transcript, in a form that belongs to no wire.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User { text: String },
    Assistant(AssistantMessage),
    Tool { call_id: String, text: String, failed: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AssistantMessage {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Reasoning, which some providers want back unchanged with the results of the calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasoning: Vec<serde_json::Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them: JSON text, if all went well.
    pub arguments: String,
}

impl Message {
    /// All that the assistant said in these messages.
    pub fn prose_of(messages: &[Self]) -> String {
        let prose = messages.iter().filter_map(|message| match message {
            Self::Assistant(message) if !message.text.trim().is_empty() => Some(message.text.as_str()),
            _ => None,
        });
        prose.collect::<Vec<_>>().join("\n\n")
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }

    pub fn tool(call_id: impl Into<String>, text: impl Into<String>, failed: bool) -> Self {
        Self::Tool { call_id: call_id.into(), text: text.into(), failed }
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

    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(AssistantMessage { text: text.into(), ..AssistantMessage::default() })
    }
}

/// A server with no parser for a model's reasoning leaves it at the start of the text.
pub(super) fn without_thinking(text: &str) -> &str {
    let thinking = text.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    thinking.map_or(text, |(_, answer)| answer.trim_start())
}
