//! Talking to a model server: the two wires, what their faults mean, and retrying.

mod anthropic;
mod body;
mod endpoint;
mod event_stream;
mod fault;
mod openai;
mod throttle;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{AssistantMessage, Message, Usage};

pub(super) use endpoint::Endpoint;
pub(super) use fault::{Fault, FaultKind};

pub(super) const DROPPED_RESULT: &str =
    "[This result was dropped because the context is full. If you need it, ask for a smaller part.]";

/// The data of the event that closes a chat-completions stream.
const DONE: &str = "[DONE]";

/// One request to a model.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub model: &'a str,
    pub system: &'a str,
    pub messages: &'a [Message],
    /// The tool results before this message are left out.
    pub dropped_before: usize,
    pub tools: &'a [ToolSpec],
    pub demand: Demand<'a>,
}

/// What the reply must be.
#[derive(Clone, Copy)]
pub(super) enum Demand<'a> {
    Anything,
    /// A call of the only tool. `strict` is its schema in the form that OpenAI enforces.
    Call {
        strict: Option<&'a Value>,
    },
    /// No call. A server that can is asked to hold the text to the schema.
    Text {
        schema: Option<&'a Value>,
    },
}

pub(super) struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// A reply, or as much of one as has arrived.
#[derive(Debug, Default)]
pub(super) struct Completion {
    pub message: AssistantMessage,
    pub stop: Stop,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stop {
    #[default]
    Finished,
    OutputLimit,
    Refused,
}

/// Builds a [`Completion`] from the data of a stream's events.
trait Decoder: Send {
    fn accept(&mut self, data: &str, completion: &mut Completion) -> Result<(), Fault>;

    /// Whether the event that closes the stream has come.
    fn is_closed(&self) -> bool;

    /// Whether the reply is whole if the body ends here.
    fn is_whole(&self) -> bool;
}

impl Query<'_> {
    fn result_text<'a>(&self, index: usize, text: &'a str) -> &'a str {
        if index < self.dropped_before && text.len() > DROPPED_RESULT.len() { DROPPED_RESULT } else { text }
    }
}

/// Servers refuse a history whose arguments are no JSON object. The model has had an error for
/// such a call, so an empty object can stand in.
fn sendable_arguments(arguments: &str) -> Cow<'_, RawValue> {
    match serde_json::from_str::<&RawValue>(arguments) {
        Ok(raw) if raw.get().starts_with('{') => Cow::Borrowed(raw),
        _ => RawValue::from_string("{}".to_owned()).map_or(Cow::Borrowed(RawValue::NULL), Cow::Owned),
    }
}

fn to_body(request: &impl Serialize) -> Vec<u8> {
    // Only a map whose keys are not strings can fail, and no request holds one.
    serde_json::to_vec(request).unwrap_or_default()
}
