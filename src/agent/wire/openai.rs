//! The chat-completions wire.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Completion, DONE, Decoder, Demand, Fault, Query, Stop, sendable_arguments, to_body};
use crate::agent::{AssistantMessage, Message, ToolCall, Usage};

/// `limit` is the name and value of the field that bounds the reply, on which servers differ.
pub(super) fn body(query: &Query<'_>, limit: Option<(&str, u64)>) -> Vec<u8> {
    let system = json!({"role": "system", "content": query.system});
    let history = query.messages.iter().enumerate().map(|(index, message)| match message {
        Message::User { text } => json!({"role": "user", "content": text}),
        Message::Assistant(message) => assistant(message),
        Message::Tool { call_id, text, .. } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": query.result_text(index, text)})
        }
    });
    let mut body = json!({"model": query.model, "stream": true, "stream_options": {"include_usage": true}});
    body["messages"] = [system].into_iter().chain(history).collect();
    if !query.tools.is_empty() {
        let function = |tool: &super::ToolSpec| json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
        body["tools"] =
            query.tools.iter().map(|tool| json!({"type": "function", "function": function(tool)})).collect();
    }
    match (query.demand, query.tools.first()) {
        (Demand::Call { strict }, Some(tool)) => {
            body["tool_choice"] = json!({"type": "function", "function": {"name": tool.name}});
            if let Some(strict) = strict {
                body["tools"][0]["function"]["parameters"] = strict.clone();
                body["tools"][0]["function"]["strict"] = true.into();
            }
        }
        (Demand::Text { .. }, Some(_)) => body["tool_choice"] = "none".into(),
        _ => {}
    }
    if let Demand::Text { schema: Some(schema) } = query.demand {
        body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
    }
    if let Some((field, tokens)) = limit {
        body[field] = tokens.into();
    }
    to_body(&body)
}

fn assistant(message: &AssistantMessage) -> Value {
    let mut sent = json!({"role": "assistant", "content": message.text});
    if message.calls.is_empty() {
        return sent;
    }
    let call = |call: &ToolCall| {
        let function = json!({"name": call.name, "arguments": sendable_arguments(&call.arguments).get()});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        if let Some(kept) = message.reasoning.iter().find(|kept| kept["call_id"] == call.id) {
            sent["extra_content"] = kept["extra_content"].clone();
        }
        sent
    };
    sent["tool_calls"] = message.calls.iter().map(call).collect();
    if let Some(reasoning) = message.reasoning.iter().find_map(|kept| kept.get("reasoning_content")) {
        sent["reasoning_content"] = reasoning.clone();
    }
    sent
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<ChunkUsage>,
    error: Option<Value>,
    object: Option<String>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// In place of `delta`, from a server that does not stream.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Value>,
    reasoning_content: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct ChunkUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

#[derive(Default)]
pub(super) struct ChatDecoder {
    /// The wire's index of each call so far.
    indexes: Vec<Option<u64>>,
    reasoning: String,
    has_finished: bool,
    is_closed: bool,
}

impl Decoder for ChatDecoder {
    fn accept(&mut self, data: &str, completion: &mut Completion) -> Result<(), Fault> {
        if data.trim_end() == DONE {
            self.is_closed = true;
            // Some servers give no finish reason. Without a word or a call either, no reply was made.
            self.has_finished |= !(completion.message.text.is_empty() && completion.message.calls.is_empty());
            self.keep_reasoning(completion);
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(data).map_err(Fault::unreadable)?;
        if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
            return Err(Fault::inside_stream(data));
        }
        if let Some(usage) = chunk.usage {
            completion.usage = Usage {
                input_tokens: usage.prompt_tokens.unwrap_or(0),
                output_tokens: usage.completion_tokens.unwrap_or(0),
                ..Usage::default()
            };
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(delta) = choice.delta.or(choice.message) {
            self.apply(delta, completion);
        }
        match choice.finish_reason.as_deref() {
            None | Some("") => return Ok(()),
            Some("length" | "model_length") => completion.stop = Stop::OutputLimit,
            Some("content_filter" | "sensitive") => completion.stop = Stop::Refused,
            Some(reason @ ("error" | "abort" | "network_error" | "insufficient_system_resource")) => {
                return Err(Fault::transient(format!("the server gave up on the reply ({reason})")));
            }
            // Gemini's word for a call that it could not read.
            Some(reason) if reason.to_ascii_lowercase().contains("malformed_function_call") => {
                return Err(Fault::transient("the server could not read the model's tool call"));
            }
            Some(_) => {}
        }
        self.has_finished = true;
        self.keep_reasoning(completion);
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn is_whole(&self) -> bool {
        self.has_finished
    }
}

impl ChatDecoder {
    fn apply(&mut self, delta: Delta, completion: &mut Completion) {
        let message = &mut completion.message;
        match &delta.content {
            Some(Value::String(text)) => message.text.push_str(text),
            Some(Value::Array(parts)) => {
                message.text.extend(parts.iter().filter_map(|part| part["text"].as_str()))
            }
            _ => {}
        }
        self.reasoning.extend(delta.reasoning_content);
        if let Some(refusal) = delta.refusal.filter(|text| !text.is_empty()) {
            message.text.push_str(&refusal);
            completion.stop = Stop::Refused;
        }
        for delta in delta.tool_calls.into_iter().flatten() {
            self.apply_to_call(delta, message);
        }
    }

    /// Some servers give every call the same index, or none; there a new id begins a new call.
    fn apply_to_call(&mut self, delta: CallDelta, message: &mut AssistantMessage) {
        let id = delta.id.unwrap_or_default();
        let (name, arguments) =
            delta.function.map_or((None, None), |function| (function.name, function.arguments));
        let name = name.filter(|name| !name.is_empty());
        let open = self.indexes.iter().rposition(|index| *index == delta.index);
        let open = open.filter(|&at| id.is_empty() || name.is_none() || message.calls[at].id == id);
        let at = open.unwrap_or_else(|| {
            self.indexes.push(delta.index);
            message.calls.push(ToolCall { id, ..ToolCall::default() });
            message.calls.len() - 1
        });
        let call = &mut message.calls[at];
        if let Some(name) = name.filter(|name| *name != call.name) {
            call.name.push_str(&name);
        }
        match arguments {
            Some(Value::String(piece)) => call.arguments.push_str(&piece),
            Some(whole) => call.arguments = whole.to_string(),
            None => {}
        }
        if let Some(extra) = delta.extra_content {
            message.reasoning.push(json!({"call_id": call.id, "extra_content": extra}));
        }
    }

    fn keep_reasoning(&mut self, completion: &mut Completion) {
        if !self.reasoning.is_empty() {
            completion
                .message
                .reasoning
                .push(json!({"reasoning_content": std::mem::take(&mut self.reasoning)}));
        }
    }
}
