//! Anthropic's Messages wire.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::query::{EMPTY_TURN, SentResult, SentTurn, sendable_arguments};
use super::reply::{count, stated_cost};
use super::{
    Completion, DONE, Decoder, Fault, FaultKind, Protocol, Query, Signal, ToolChoice, append, json_text,
};
use crate::agent::message::Stop;
use crate::agent::{AssistantMessage, ToolCall};

pub(super) struct Messages;

impl Protocol for Messages {
    fn route(&self) -> &'static str {
        "messages"
    }

    fn body(&self, query: &Query<'_>) -> Value {
        let mut body = json!({
            "model": query.model,
            "stream": true,
            "max_tokens": query.abilities.output_limit,
        });
        if !query.preface.system.is_empty() {
            body["system"] = json!([text_block(&query.preface.system, query.marks.system)]);
        }
        body["messages"] = turns(query);
        if query.has_tools() {
            match query.choice {
                ToolChoice::Auto => {}
                ToolChoice::Forced { name, .. } => {
                    body["tool_choice"] = json!({"type": "tool", "name": name})
                }
                ToolChoice::None => body["tool_choice"] = json!({"type": "none"}),
            }
        }
        if let Some(effort) = query.sent_effort() {
            body["output_config"]["effort"] = effort.into();
        }
        if let Some(format) = query.format {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": format.schema});
        }
        body
    }

    fn tools(&self, query: &Query<'_>) -> Vec<Box<RawValue>> {
        let search = || json_text(json!({"type": "web_search_20250305", "name": "web_search"}));
        let own_tools = query.tools.iter().enumerate().map(|(index, tool)| {
            json_text(SentTool {
                name: &tool.name,
                description: &tool.description,
                input_schema: &tool.schema,
                cache_control: (query.marks.tools == Some(index + 1)).then(cache_control),
            })
        });
        query.has_web_search().then(search).into_iter().chain(own_tools).collect()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<MessagesDecoder>::default()
    }
}

#[derive(Serialize)]
struct SentTool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

fn cache_control() -> Value {
    json!({"type": "ephemeral"})
}

/// Chat completions take the same mark on their way to Claude.
pub(super) fn marked(mut block: Value, is_marked: bool) -> Value {
    if is_marked {
        block["cache_control"] = cache_control();
    }
    block
}

pub(super) fn text_block(text: &str, is_marked: bool) -> Value {
    marked(json!({"type": "text", "text": text}), is_marked)
}

/// Neighbours of one role share a turn.
fn turns(query: &Query<'_>) -> Value {
    let mut turns: Vec<(_, Vec<_>)> = Vec::new();
    for turn in query.turns() {
        let (role, blocks) = match turn {
            SentTurn::User(parts) => {
                ("user", parts.into_iter().map(|(text, is_marked)| text_block(text, is_marked)).collect())
            }
            SentTurn::Assistant(message, original) => ("assistant", assistant_blocks(message, original)),
            SentTurn::Results(results, is_marked) => {
                let block =
                    |(index, result)| marked(result_block(result), is_marked && index + 1 == results.len());
                ("user", results.iter().enumerate().map(block).collect())
            }
        };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    let turn = |(role, blocks): (&str, Vec<Value>)| {
        Value::from_iter([("role", role.into()), ("content", Value::Array(blocks))])
    };
    turns.into_iter().map(turn).collect()
}

/// The wire refuses blank text, and a turn that has nothing but thinking.
fn assistant_blocks(message: &AssistantMessage, original: Option<&[Value]>) -> Vec<Value> {
    let call = |call: &ToolCall| json!({"type": "tool_use", "id": plain_id(&call.id), "name": call.name, "input": input_of(&call.arguments)});
    let mut blocks = match original {
        Some(original) => original.to_vec(),
        None => {
            [text_block(&message.text, false)].into_iter().chain(message.calls.iter().map(call)).collect()
        }
    };
    blocks.retain(|block| {
        block["type"] != "text" || block["text"].as_str().is_some_and(|text| !text.trim().is_empty())
    });
    if blocks.iter().all(|block| block["type"] == "thinking" || block["type"] == "redacted_thinking") {
        return vec![text_block(EMPTY_TURN, false)];
    }
    blocks
}

/// The id of a call that another provider made may hold characters that this wire refuses.
fn plain_id(id: &str) -> String {
    id.replace(|each: char| !each.is_ascii_alphanumeric() && each != '-', "_")
}

fn input_of(arguments: &str) -> Value {
    serde_json::from_str(sendable_arguments(arguments)).unwrap_or_else(|_| json!({}))
}

fn result_block(result: &SentResult<'_>) -> Value {
    let media = result.media.iter().map(|media| {
        let kind = if media.media_type.is_picture() { "image" } else { "document" };
        let source =
            json!({"type": "base64", "media_type": media.media_type.as_str(), "data": &*media.base64});
        json!({"type": kind, "source": source})
    });
    let content = if result.media.is_empty() {
        Value::from(result.text)
    } else {
        let text = (!result.text.trim().is_empty()).then(|| text_block(result.text, false));
        text.into_iter().chain(media).collect()
    };
    json!({"type": "tool_result", "tool_use_id": plain_id(result.call_id), "content": content, "is_error": result.failed})
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    index: Option<u64>,
    message: Value,
    content_block: Option<Box<RawValue>>,
    delta: Value,
    usage: Value,
    error: Value,
    /// With the two fields below, the whole reply of a server that does not stream.
    content: Option<Vec<Box<RawValue>>>,
    stop_reason: Value,
    stop_details: Value,
}

/// A call's arguments as text, in which large integers survive.
#[derive(Deserialize)]
struct RawInput {
    input: Option<Box<RawValue>>,
}

struct Block {
    value: Value,
    arguments: String,
}

#[derive(Default)]
struct MessagesDecoder {
    blocks: Vec<Block>,
    /// Where the deltas of each index go. Several blocks may be open at once.
    open: HashMap<u64, usize>,
    /// Fresh, written to the cache, and read from it.
    input_tokens: [u64; 3],
    stop_reason: String,
    is_closed: bool,
}

impl Decoder for MessagesDecoder {
    fn accept(&mut self, data: &str, completion: &mut Completion) -> Result<Signal, Fault> {
        if data.trim_end() == DONE {
            return Ok(Signal::None);
        }
        let event: Event = serde_json::from_str(data).map_err(Fault::unreadable)?;
        self.count(event.message.get("usage").unwrap_or(&event.usage), completion);
        let index = event.index.unwrap_or(0);
        match event.kind.as_deref().unwrap_or_default() {
            // llama.cpp sends an error's fields bare.
            kind if kind == "error" || !event.error.is_null() || event.message.is_string() => {
                return Err(Fault::inside_stream(data));
            }
            "ping" => return Ok(Signal::Alive),
            "message_start" | "content_block_stop" => {}
            "content_block_start" => {
                event.content_block.iter().try_for_each(|block| self.open(index, block, completion))?;
            }
            "content_block_delta" => self.extend(index, &event.delta, completion),
            "message_delta" => {
                self.stop(&event.delta["stop_reason"], &event.delta["stop_details"], completion)?
            }
            "message_stop" => self.is_closed = true,
            "message" => {
                event.content.iter().flatten().try_for_each(|block| self.open(index, block, completion))?;
                self.stop(&event.stop_reason, &event.stop_details, completion)?;
                self.is_closed = true;
            }
            _ => return Ok(Signal::None),
        }
        Ok(Signal::Replying)
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn finish(&mut self, completion: &mut Completion) {
        let mut has_searched = false;
        for Block { mut value, arguments } in self.blocks.drain(..) {
            let field = |name: &str| value[name].as_str().unwrap_or_default().to_owned();
            match field("type").as_str() {
                "tool_use" => {
                    let id = Some(plain_id(&field("id"))).filter(|id| !id.is_empty());
                    let call = ToolCall {
                        id: id.unwrap_or_else(super::chat::new_call_id),
                        name: field("name"),
                        arguments,
                    };
                    (value["id"], value["input"]) = (call.id.as_str().into(), input_of(&call.arguments));
                    completion.message.calls.push(call);
                }
                "server_tool_use" => (value["input"], has_searched) = (input_of(&arguments), true),
                "web_search_tool_result" => completion.note_addresses(&value),
                _ => {}
            }
            completion.message.original.push(value);
        }
        let message = &mut completion.message;
        message.stop = match self.stop_reason.as_str() {
            "max_tokens" => Stop::OutputLimit,
            "refusal" => Stop::Refused,
            "pause_turn" if has_searched => Stop::Paused,
            "pause_turn" | "tool_use" if message.calls.is_empty() => Stop::Unfinished,
            _ => Stop::Finished,
        };
        if message.original == [text_block(&message.text, false)] {
            message.original.clear();
        }
    }
}

impl MessagesDecoder {
    /// Counts are running totals, and an event may leave any of them out.
    fn count(&mut self, usage: &Value, completion: &mut Completion) {
        let names = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        // A proxy may first give the whole input as fresh, and its parts at the end.
        let is_restated = names.iter().any(|name| count(&usage[name]).is_some_and(|tokens| tokens > 0));
        for (tokens, name) in self.input_tokens.iter_mut().zip(names).filter(|_| is_restated) {
            *tokens = count(&usage[name]).unwrap_or(*tokens);
        }
        completion.mentions_cache |= names[1..].iter().any(|name| count(&usage[name]).is_some());
        completion.searches =
            count(&usage["server_tool_use"]["web_search_requests"]).unwrap_or(completion.searches);
        let total = &mut completion.usage;
        [_, total.cache_write_tokens, total.cache_read_tokens] = self.input_tokens;
        total.input_tokens = self.input_tokens.iter().sum();
        total.output_tokens = count(&usage["output_tokens"]).unwrap_or(total.output_tokens);
        total.cost_usd = stated_cost(usage).or(total.cost_usd);
    }

    fn open(&mut self, index: u64, raw: &RawValue, completion: &mut Completion) -> Result<(), Fault> {
        let value = Value::Object(serde_json::from_str(raw.get()).map_err(Fault::unreadable)?);
        let RawInput { input } = serde_json::from_str(raw.get()).map_err(Fault::unreadable)?;
        // A stream opens with empty input, however that is spelt, and the deltas then give all of it.
        let arguments = input.as_deref().map(RawValue::get).filter(|input| input.contains(':'));
        match value["type"].as_str() {
            Some("text") => completion.message.text.extend(value["text"].as_str()),
            Some("server_tool_use") => completion.narration = completion.message.text.len(),
            _ => {}
        }
        self.open.insert(index, self.blocks.len());
        self.blocks.push(Block { value, arguments: arguments.unwrap_or_default().to_owned() });
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: &Value, completion: &mut Completion) {
        completion.message.text.extend(delta["text"].as_str());
        let at = *self.open.entry(index).or_insert_with(|| {
            self.blocks.push(Block { value: text_block("", false), arguments: String::new() });
            self.blocks.len() - 1
        });
        let block = &mut self.blocks[at];
        block.arguments.extend(delta["partial_json"].as_str());
        for field in ["text", "thinking", "signature"] {
            if let Some(piece) = delta[field].as_str() {
                append(&mut block.value, field, piece);
            }
        }
        if let Some(citation) = delta.get("citation") {
            match &mut block.value["citations"] {
                Value::Array(citations) => citations.push(citation.clone()),
                other => *other = json!([citation]),
            }
        }
    }

    fn stop(&mut self, reason: &Value, details: &Value, completion: &mut Completion) -> Result<(), Fault> {
        match reason.as_str() {
            Some("model_context_window_exceeded") => {
                return Err(Fault::new(FaultKind::ContextFull, "the reply filled the model's context"));
            }
            Some("schema_enforcement_failed") => {
                return Err(Fault::transient("the server withdrew the reply"));
            }
            Some(reason) => reason.clone_into(&mut self.stop_reason),
            None => {}
        }
        let said: Vec<_> =
            ["category", "explanation"].iter().filter_map(|field| details[field].as_str()).collect();
        if !said.is_empty() {
            completion.refusal = Some(said.join(": "));
        }
        Ok(())
    }
}
