//! The chat-completions wire, which most servers speak, each a little differently.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::messages::text_block;
use super::query::{EMPTY_TURN, SentResult, SentTurn, data_url, sendable_arguments};
use super::{
    Completion, DONE, Decoder, Fault, Feature, Protocol, Query, Signal, ToolChoice, append, json_text,
    list_of,
};
use crate::agent::message::Stop;
use crate::agent::tools::Media;
use crate::agent::{AssistantMessage, ToolCall};

/// DeepSeek's name for a reply's reasoning, and vLLM's.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// OpenRouter's signed reasoning.
const DETAILS: &str = "reasoning_details";
/// Gemini's signature, on a message or on a call.
const EXTRA: &str = "extra_content";
/// In what is kept of a reply: the `extra_content` of each call, by its id.
const EXTRA_OF_CALLS: &str = "extra_content_of_calls";

pub(super) struct ChatCompletions;

impl Protocol for ChatCompletions {
    fn route(&self) -> &'static str {
        "chat/completions"
    }

    fn body(&self, query: &Query<'_>) -> Value {
        let mut body = json!({"model": query.model, "stream": true});
        if query.abilities.has(Feature::StreamOptions) {
            body["stream_options"] = json!({"include_usage": true});
        }
        body["messages"] = messages(query).into();
        if query.has_tools() {
            match query.choice {
                ToolChoice::Auto => {}
                ToolChoice::Forced { name, .. } => {
                    body["tool_choice"] = json!({"type": "function", "function": {"name": name}});
                }
                ToolChoice::None => body["tool_choice"] = "none".into(),
            }
        }
        if let Some(format) = query.format {
            let schema = json!({"name": "answer", "schema": format.schema, "strict": format.is_strict});
            body["response_format"] = json!({"type": "json_schema", "json_schema": schema});
        }
        if let Some(effort) = query.sent_effort() {
            body["reasoning_effort"] = effort.into();
        }
        if let Some(tokens) = query.abilities.output_limit {
            let has_old_name = query.abilities.has(Feature::MaxTokensField);
            body[if has_old_name { "max_tokens" } else { "max_completion_tokens" }] = tokens.into();
        }
        body
    }

    fn tools(&self, query: &Query<'_>) -> Vec<Box<RawValue>> {
        let tools = query.tools.iter().map(|tool| {
            let strict = query.strict_schema_of(tool);
            let function = Function {
                name: &tool.name,
                description: &tool.description,
                parameters: strict.unwrap_or(&tool.schema),
                strict: strict.map(|_| true),
            };
            json_text(SentTool { function })
        });
        tools.collect()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(ChatDecoder { kept: json!({}), ..ChatDecoder::default() })
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct SentTool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

/// Plain text unless it is parted or marked, since some servers take nothing else.
fn content(parts: &[(&str, bool)]) -> Value {
    match parts {
        [(text, false)] => (*text).into(),
        _ => parts.iter().map(|(text, is_marked)| text_block(text, *is_marked)).collect(),
    }
}

fn messages(query: &Query<'_>) -> Vec<Value> {
    let mut sent =
        vec![json!({"role": "system", "content": content(&[(&query.preface.system, query.marks.system)])})];
    for turn in query.turns() {
        match turn {
            SentTurn::User(parts) => sent.push(json!({"role": "user", "content": content(&parts)})),
            SentTurn::Assistant(message, original) => {
                let kept = original
                    .and_then(<[_]>::first)
                    .filter(|_| query.abilities.has(Feature::ReasoningSentBack));
                sent.push(assistant(message, kept.unwrap_or(&Value::Null)));
            }
            SentTurn::Results(results, is_marked) => {
                let message = |(index, result): (usize, &SentResult<'_>)| {
                    let content = content(&[(result.text, is_marked && index + 1 == results.len())]);
                    json!({"role": "tool", "tool_call_id": result.call_id, "content": content})
                };
                sent.extend(results.iter().enumerate().map(message));
                // A tool's message can hold only text.
                let media: Vec<_> = results.iter().flat_map(|result| result.media).map(media_part).collect();
                if !media.is_empty() {
                    sent.push(json!({"role": "user", "content": media}));
                }
            }
        }
    }
    // DeepSeek wants the field on every reply, also on one that came without it.
    if !query.abilities.has(Feature::RepliesWithoutReasoning) {
        for message in sent.iter_mut().filter(|message| message["role"] == "assistant") {
            if message["reasoning_content"].is_null() {
                message["reasoning_content"] = " ".into();
            }
        }
    }
    sent
}

fn media_part(media: &Media) -> Value {
    if media.media_type.is_picture() {
        json!({"type": "image_url", "image_url": {"url": data_url(media)}})
    } else {
        json!({"type": "file", "file": {"filename": "document.pdf", "file_data": data_url(media)}})
    }
}

fn assistant(message: &AssistantMessage, kept: &Value) -> Value {
    let is_empty = message.text.trim().is_empty() && message.calls.is_empty();
    let mut sent = json!({"role": "assistant", "content": if is_empty { EMPTY_TURN } else { &message.text }});
    let call = |call: &ToolCall| {
        let function = json!({"name": call.name, "arguments": sendable_arguments(&call.arguments)});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        if let Some(extra) = kept[EXTRA_OF_CALLS].get(&call.id) {
            sent[EXTRA] = extra.clone();
        }
        sent
    };
    if !message.calls.is_empty() {
        sent["tool_calls"] = message.calls.iter().map(call).collect();
    }
    for (field, value) in kept.as_object().into_iter().flatten().filter(|(field, _)| *field != EXTRA_OF_CALLS)
    {
        sent[field] = value.clone();
    }
    sent
}

/// For a server that gives a call no id.
pub(super) fn new_call_id() -> String {
    // Mistral takes nine letters and digits, and nothing else.
    std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
}

#[derive(Default)]
struct ChatDecoder {
    /// The wire's index of each call so far.
    indexes: Vec<Option<u64>>,
    /// What the reply has besides its text and its calls.
    kept: Value,
    promised_calls: bool,
    has_finished: bool,
    is_closed: bool,
}

impl Decoder for ChatDecoder {
    fn accept(&mut self, data: &str, completion: &mut Completion) -> Result<Signal, Fault> {
        if data.trim_end() == DONE {
            self.is_closed = true;
            // Some servers give no finish reason. Without a word or a call either, no reply was made.
            self.has_finished |= !(completion.message.text.is_empty() && completion.message.calls.is_empty());
            return Ok(Signal::None);
        }
        let chunk: Value = serde_json::from_str(data).map_err(Fault::unreadable)?;
        if !chunk["error"].is_null() || chunk["object"] == "error" {
            return Err(Fault::inside_stream(data));
        }
        completion.count_as_openai(&chunk["usage"], ["prompt_tokens", "completion_tokens"]);
        completion.is_from_ollama |= chunk["system_fingerprint"] == "fp_ollama";
        let choice = &chunk["choices"][0];
        // A server that does not stream has `message`.
        let delta = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
        let signal = self.apply(delta, completion);
        match choice["finish_reason"].as_str() {
            None | Some("") => return Ok(signal),
            Some("length" | "model_length") => completion.message.stop = Stop::OutputLimit,
            Some("content_filter" | "sensitive") => completion.message.stop = Stop::Refused,
            Some("tool_calls" | "function_call" | "pause_turn") => self.promised_calls = true,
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
        Ok(Signal::Replying)
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn is_whole(&self) -> bool {
        self.has_finished
    }

    fn finish(&mut self, completion: &mut Completion) {
        let message = &mut completion.message;
        if self.promised_calls && message.calls.is_empty() && message.stop == Stop::Finished {
            message.stop = Stop::Unfinished;
        }
        if self.kept != json!({}) {
            message.original = vec![self.kept.take()];
        }
    }
}

impl ChatDecoder {
    fn apply(&mut self, delta: &Value, completion: &mut Completion) -> Signal {
        let message = &mut completion.message;
        let words = |field: &str| delta[field].as_str().filter(|text| !text.is_empty());
        message.text.extend(words("content"));
        message.text.extend(list_of(&delta["content"]).iter().filter_map(|part| part["text"].as_str()));
        if let Some(refusal) = words("refusal") {
            completion.refusal.get_or_insert_default().push_str(refusal);
            message.stop = Stop::Refused;
        }
        for field in REASONING_FIELDS {
            if let Some(piece) = words(field) {
                append(&mut self.kept, field, piece);
            }
        }
        list_of(&delta[DETAILS]).iter().for_each(|detail| self.add_detail(detail));
        if !delta[EXTRA].is_null() {
            self.kept[EXTRA] = delta[EXTRA].clone();
        }
        list_of(&delta["tool_calls"]).iter().for_each(|call| self.apply_to_call(call, message));
        let is_filled =
            |value: &Value| !(value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty));
        let has_content =
            delta.as_object().into_iter().flatten().any(|(field, value)| field != "role" && is_filled(value));
        if has_content { Signal::Replying } else { Signal::None }
    }

    /// A block of reasoning comes in pieces, with its signature last, and must go back whole.
    fn add_detail(&mut self, detail: &Value) {
        let Value::Array(details) = &mut self.kept[DETAILS] else {
            self.kept[DETAILS] = json!([detail]);
            return;
        };
        let is_signed = |block: &Value| block["signature"].as_str().is_some_and(|text| !text.is_empty());
        let open = details.last_mut().filter(|last| {
            let is_text = matches!(detail["type"].as_str(), Some("reasoning.text" | "reasoning.summary"));
            is_text && last["type"] == detail["type"] && last["index"] == detail["index"] && !is_signed(last)
        });
        let Some(open) = open else { return details.push(detail.clone()) };
        for (field, value) in detail.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match (field.as_str(), value.as_str()) {
                ("text" | "summary", Some(piece)) => append(open, field, piece),
                _ => open[field] = value.clone(),
            }
        }
    }

    /// Some servers give every call the same index, or none; there a new id begins a new call.
    fn apply_to_call(&mut self, delta: &Value, message: &mut AssistantMessage) {
        let (index, id) = (delta["index"].as_u64(), delta["id"].as_str().unwrap_or_default());
        let name = delta["function"]["name"].as_str().filter(|name| !name.is_empty());
        let open = self.indexes.iter().rposition(|each| *each == index);
        let open = open.filter(|&at| id.is_empty() || name.is_none() || message.calls[at].id == id);
        let at = open.unwrap_or_else(|| {
            let is_usable = !id.is_empty() && message.calls.iter().all(|call| call.id != id);
            let id = if is_usable { id.to_owned() } else { new_call_id() };
            self.indexes.push(index);
            message.calls.push(ToolCall { id, ..ToolCall::default() });
            message.calls.len() - 1
        });
        let call = &mut message.calls[at];
        if let Some(name) = name.filter(|name| *name != call.name) {
            call.name.push_str(name);
        }
        match &delta["function"]["arguments"] {
            Value::Null => {}
            Value::String(piece) => call.arguments.push_str(piece),
            whole => call.arguments = whole.to_string(),
        }
        if !delta[EXTRA].is_null() {
            self.kept[EXTRA_OF_CALLS][&call.id] = delta[EXTRA].clone();
        }
    }
}
