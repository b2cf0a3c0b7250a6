//! The interface between the agent loop and anything that a model can call.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Media, ToolContext};

/// Something that a model can call.
pub trait Tool: Send + Sync {
    fn name(&self) -> &str;

    fn description(&self) -> String;

    /// The JSON Schema of the arguments.
    fn schema(&self) -> Value;

    /// A conversation keeps this, so a tool that many agents have should give them all the same one.
    fn spec(&self) -> Arc<ToolSpec> {
        Arc::new(ToolSpec {
            name: self.name().to_owned(),
            description: self.description(),
            schema: self.schema(),
        })
    }

    /// Whether a call may run at the same time as its neighbours in one turn that also may.
    fn runs_together(&self) -> bool {
        false
    }

    /// Dropping the future abandons the call and ends any process that it waits for.
    fn run<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>>;
}

/// A tool as it is declared to a model.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// What a call gives the model, already bounded in size.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ToolOutput {
    pub text: String,
    pub media: Vec<Media>,
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { text, media: Vec::new() }
    }
}

/// The result of a tool that gives only text.
pub type ToolResult = Result<String, ToolError>;

/// A failed call. It goes back to the model, after `error: `, and never ends the agent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(pub String);

impl ToolError {
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }

    /// A failed call as a model reads it. Not every wire has a flag for errors, so the text says it.
    pub fn into_text(self) -> String {
        if self.0.starts_with("error:") { self.0 } else { format!("error: {}", self.0) }
    }
}

/// Reads a call's arguments, with an error that a model can act on.
pub fn parse_arguments<T: DeserializeOwned>(arguments: Value) -> Result<T, ToolError> {
    let mut arguments = if arguments.is_null() { Value::Object(Default::default()) } else { arguments };
    // Models trained on strict schemas write null for what they leave out.
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        // The message quotes the wrong value, which can be of any size.
        let message = error.to_string();
        let kept_start = message.floor_char_boundary(300);
        let kept_end = message.ceil_char_boundary(message.len().saturating_sub(300).max(kept_start));
        let gap = if kept_end > kept_start { "…" } else { "" };
        ToolError(format!("bad arguments: {}{gap}{}", &message[..kept_start], &message[kept_end..]))
    })
}

/// One short line for a progress row, such as `grep TODO`.
pub fn summarize_call(name: &str, arguments: &Value) -> String {
    const SUBJECTS: [&str; 9] =
        ["command", "code", "pattern", "query", "url", "path", "name", "title", "prompt"];
    let subject = SUBJECTS.iter().find_map(|key| arguments.get(key)?.as_str()).unwrap_or_default();
    let words: Vec<&str> = [name].into_iter().chain(subject.split_whitespace().take(40)).collect();
    words.join(" ").chars().filter(|character| !character.is_control()).take(80).collect()
}
