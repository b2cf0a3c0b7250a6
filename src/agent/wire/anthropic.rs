//! The messages wire.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Completion, DONE, Decoder, Demand, Fault, FaultKind, Query, Stop, sendable_arguments, to_body};
use crate::agent::{Message, ToolCall};

/// The wire has no default for it.
const DEFAULT_OUTPUT_TOKENS: u64 = 16_384;

pub(super) fn body(query: &Query<'_>, output_tokens: Option<u64>) -> Vec<u8> {
    let cached = json!({"type": "ephemeral"});
    let mut body = json!({
        "model": query.model,
        "stream": true,
        "max_tokens": output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS),
        // Tools come before the system prompt in the cache, so this mark serves a whole fan-out.
        "system": [{"type": "text", "text": query.system, "cache_control": cached}],
    });
    let mut turns = turns(query);
    // Writing to the cache costs extra, and nothing follows a request that structures the answer.
    if let (Demand::Anything, Some(block)) =
        (query.demand, turns.last_mut().and_then(|(_, blocks)| blocks.last_mut()))
    {
        block["cache_control"] = cached;
    }
    let turn = |(role, blocks): (&str, Vec<Value>)| {
        Value::from_iter([("role", role.into()), ("content", Value::Array(blocks))])
    };
    body["messages"] = turns.into_iter().map(turn).collect();
    if let Some(first) = query.tools.first() {
        let tools = query.tools.iter();
        body["tools"] = tools.map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})).collect();
        match query.demand {
            Demand::Anything => {}
            Demand::Call { .. } => body["tool_choice"] = json!({"type": "tool", "name": first.name}),
            Demand::Text { .. } => body["tool_choice"] = json!({"type": "none"}),
        }
    }
    to_body(&body)
}

/// Neighbours of one role share a turn: all the results of a turn's calls must.
fn turns(query: &Query<'_>) -> Vec<(&'static str, Vec<Value>)> {
    let text_block = |text: &str| json!({"type": "text", "text": text});
    let mut turns: Vec<(_, Vec<_>)> = Vec::new();
    for (index, message) in query.messages.iter().enumerate() {
        let (role, blocks) = match message {
            Message::User { text } => ("user", vec![text_block(text)]),
            Message::Tool { call_id, text, failed } => {
                let content = query.result_text(index, text);
                (
                    "user",
                    vec![
                        json!({"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}),
                    ],
                )
            }
            Message::Assistant(message) => {
                let thinking = message.reasoning.iter().filter(|kept| kept.get("type").is_some()).cloned();
                let text = if !message.text.trim().is_empty() {
                    Some(text_block(&message.text))
                } else {
                    // The wire refuses both blank text and an empty turn.
                    message.calls.is_empty().then(|| text_block("(no answer)"))
                };
                let calls = message.calls.iter().map(|call| {
                    let input: Value =
                        serde_json::from_str(sendable_arguments(&call.arguments).get()).unwrap_or(json!({}));
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
                });
                ("assistant", thinking.chain(text).chain(calls).collect())
            }
        };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    turns
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    index: Option<u64>,
    message: Option<Value>,
    content_block: Option<Box<RawValue>>,
    delta: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
    /// With `stop_reason`, the whole reply of a server that does not stream.
    content: Option<Vec<Box<RawValue>>>,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct BlockStart {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Box<RawValue>>,
}

/// Where an open block's deltas go. Several may be open at once.
enum Block {
    Call(usize),
    Reasoning(usize),
}

#[derive(Default)]
pub(super) struct MessagesDecoder {
    blocks: HashMap<u64, Block>,
    /// Fresh, written to the cache, and read from it.
    input_tokens: [u64; 3],
    is_closed: bool,
}

impl Decoder for MessagesDecoder {
    fn accept(&mut self, data: &str, completion: &mut Completion) -> Result<(), Fault> {
        if data.trim_end() == DONE {
            return Ok(());
        }
        let event: Event = serde_json::from_str(data).map_err(Fault::unreadable)?;
        let usage = event.usage.as_ref().or(event.message.as_ref().and_then(|message| message.get("usage")));
        if let Some(usage) = usage {
            self.count(usage, completion);
        }
        let (index, delta) = (event.index.unwrap_or(0), event.delta.unwrap_or_default());
        match event.kind.as_deref().unwrap_or_default() {
            kind if kind == "error" || event.error.is_some() => return Err(Fault::inside_stream(data)),
            // llama.cpp sends an error's fields bare.
            _ if event.message.as_ref().is_some_and(Value::is_string) => {
                return Err(Fault::inside_stream(data));
            }
            "content_block_start" => {
                if let Some(block) = &event.content_block {
                    self.open(index, block, completion)?;
                }
            }
            "content_block_delta" => self.extend(index, &delta, completion),
            "message_delta" => stop_for(delta["stop_reason"].as_str(), completion)?,
            "message_stop" => self.is_closed = true,
            "message" => {
                for block in event.content.iter().flatten() {
                    self.open(index, block, completion)?;
                }
                stop_for(event.stop_reason.as_deref(), completion)?;
                self.is_closed = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn is_whole(&self) -> bool {
        self.is_closed
    }
}

impl MessagesDecoder {
    /// Counts are running totals, and an event may leave any of them out.
    fn count(&mut self, usage: &Value, completion: &mut Completion) {
        let names = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        for (count, name) in self.input_tokens.iter_mut().zip(names) {
            *count = usage[name].as_u64().filter(|new| *new > 0).unwrap_or(*count);
        }
        completion.usage.input_tokens = self.input_tokens.into_iter().fold(0, u64::saturating_add);
        completion.usage.output_tokens =
            usage["output_tokens"].as_u64().unwrap_or(completion.usage.output_tokens);
    }

    fn open(&mut self, index: u64, raw: &RawValue, completion: &mut Completion) -> Result<(), Fault> {
        let block: BlockStart = serde_json::from_str(raw.get()).map_err(Fault::unreadable)?;
        let message = &mut completion.message;
        match block.kind.as_str() {
            "text" => message.text.extend(block.text),
            "tool_use" => {
                self.blocks.insert(index, Block::Call(message.calls.len()));
                // A stream opens with empty input, however that is spelt, and the deltas then give all of it.
                let given = block.input.as_deref().map(RawValue::get).filter(|input| input.contains(':'));
                message.calls.push(ToolCall {
                    id: block.id.unwrap_or_default(),
                    name: block.name.unwrap_or_default(),
                    arguments: given.unwrap_or_default().to_owned(),
                });
            }
            "thinking" | "redacted_thinking" => {
                self.blocks.insert(index, Block::Reasoning(message.reasoning.len()));
                message.reasoning.push(serde_json::from_str(raw.get()).map_err(Fault::unreadable)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: &Value, completion: &mut Completion) {
        let message = &mut completion.message;
        match (delta["text"].as_str(), self.blocks.get(&index)) {
            (Some(text), _) => message.text.push_str(text),
            (None, Some(&Block::Call(at))) => {
                message.calls[at].arguments.extend(delta["partial_json"].as_str())
            }
            (None, Some(&Block::Reasoning(at))) => {
                let Some(block) = message.reasoning[at].as_object_mut() else { return };
                for (field, piece) in ["thinking", "signature"]
                    .into_iter()
                    .filter_map(|field| Some((field, delta[field].as_str()?)))
                {
                    if let Value::String(text) = block.entry(field).or_insert_with(|| "".into()) {
                        text.push_str(piece);
                    }
                }
            }
            (None, None) => {}
        }
    }
}

fn stop_for(reason: Option<&str>, completion: &mut Completion) -> Result<(), Fault> {
    match reason {
        Some("max_tokens") => completion.stop = Stop::OutputLimit,
        Some("refusal") => completion.stop = Stop::Refused,
        Some("model_context_window_exceeded") => {
            return Err(Fault::new(FaultKind::ContextFull, "the reply filled the model's context"));
        }
        Some("schema_enforcement_failed") => return Err(Fault::transient("the server withdrew the reply")),
        _ => {}
    }
    Ok(())
}
