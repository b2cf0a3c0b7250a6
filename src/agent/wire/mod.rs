//! Talking to a model server: the three wires, what their faults mean, and waiting and retrying.

mod abilities;
mod body;
mod chat;
mod credentials;
mod endpoint;
mod event_stream;
mod fault;
mod limit;
mod messages;
mod query;
mod reply;
mod responses;
mod send;
mod throttle;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::Wire;

pub(super) use abilities::{Abilities, Feature};
pub(super) use endpoint::{Endpoint, EndpointSources, nearest_models};
pub(super) use fault::{Fault, FaultKind};
pub(super) use limit::{limit_end, wait_out_limit};
pub(super) use query::{CacheMarks, DROPPED_RESULT, Format, Query, ToolChoice};
pub(super) use reply::Completion;
pub(super) use send::{Caller, Failure};

/// The data of the event that closes a chat-completions stream.
const DONE: &str = "[DONE]";

/// One wire's way of writing a request and reading its reply.
trait Protocol: Sync {
    /// The last part of the address.
    fn route(&self) -> &'static str;

    /// All but `tools`.
    fn body(&self, query: &Query<'_>) -> Value;

    /// As text: to copy their schemas into a `Value` costs more than the rest of a short request.
    fn tools(&self, query: &Query<'_>) -> Vec<Box<RawValue>>;

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Builds a [`Completion`] from the data of a stream's events, or from a whole reply as one event.
trait Decoder: Send {
    fn accept(&mut self, data: &str, completion: &mut Completion) -> Result<Signal, Fault>;

    /// Whether the event that closes the stream has come.
    fn is_closed(&self) -> bool;

    /// Whether the reply is whole if the body ends here.
    fn is_whole(&self) -> bool {
        self.is_closed()
    }

    /// Called once, when the reply is whole.
    fn finish(&mut self, completion: &mut Completion);
}

/// What an event shows of the model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Signal {
    /// Nothing: a proxy could have sent it.
    None,
    /// It is at work.
    Alive,
    /// It has read the prompt, which is now in the cache.
    Replying,
}

impl Wire {
    fn protocol(self) -> &'static dyn Protocol {
        match self {
            Self::Chat => &chat::ChatCompletions,
            Self::Responses => &responses::Responses,
            Self::Messages => &messages::Messages,
        }
    }
}

fn json_text(value: impl Serialize) -> Box<RawValue> {
    to_raw_value(&value).unwrap_or_default()
}

fn list_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a streamed piece to a text field of an object.
fn append(object: &mut Value, field: &str, piece: &str) {
    let Some(object) = object.as_object_mut() else { return };
    match object.entry(field).or_insert(Value::Null) {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}
