//! OpenAI's Responses wire. Nothing is stored at the provider, so each request has the whole history.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::query::{SentResult, SentTurn, data_url, sendable_arguments};
use super::{
    Completion, DONE, Decoder, Fault, Feature, Protocol, Query, Signal, ToolChoice, json_text, list_of,
};
use crate::agent::message::Stop;
use crate::agent::{AssistantMessage, ToolCall};

pub(super) struct Responses;

impl Protocol for Responses {
    fn route(&self) -> &'static str {
        "responses"
    }

    fn body(&self, query: &Query<'_>) -> Value {
        let abilities = query.abilities;
        let mut body = json!({"model": query.model, "stream": true, "store": false});
        body["input"] = input(query).into();
        if query.has_tools() {
            match query.choice {
                ToolChoice::Auto => {}
                ToolChoice::Forced { name, .. } => {
                    body["tool_choice"] = json!({"type": "function", "name": name})
                }
                ToolChoice::None => body["tool_choice"] = "none".into(),
            }
        }
        if abilities.has(Feature::Include) {
            let sources = query.has_web_search().then_some("web_search_call.action.sources");
            body["include"] = ["reasoning.encrypted_content"].into_iter().chain(sources).collect();
        }
        if let Some(format) = query.format {
            let format = json!({"type": "json_schema", "name": "answer", "schema": format.schema, "strict": format.is_strict});
            body["text"] = json!({"format": format});
        }
        if let Some(effort) = query.sent_effort() {
            body["reasoning"] = json!({"effort": effort});
        }
        if let Some(tokens) = abilities.output_limit {
            body["max_output_tokens"] = tokens.into();
        }
        if abilities.has(Feature::CacheKey) {
            // Requests with one key go to one machine, and so to one cache.
            body["prompt_cache_key"] = hex::encode(&Sha256::digest(&query.preface.system)[..16]).into();
        }
        if abilities.has(Feature::CacheMarks) {
            // Otherwise every request pays to write its end.
            body["prompt_cache_options"] = json!({"mode": "explicit"});
        }
        body
    }

    fn tools(&self, query: &Query<'_>) -> Vec<Box<RawValue>> {
        let search = query.has_web_search().then(|| json_text(json!({"type": "web_search"})));
        let own_tools = query.tools.iter().map(|tool| {
            let strict = query.strict_schema_of(tool);
            json_text(SentTool {
                name: &tool.name,
                description: &tool.description,
                parameters: strict.unwrap_or(&tool.schema),
                strict: strict.is_some(),
            })
        });
        search.into_iter().chain(own_tools).collect()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<ResponsesDecoder>::default()
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct SentTool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    strict: bool,
}

fn marked(mut part: Value, is_marked: bool) -> Value {
    if is_marked {
        part["prompt_cache_breakpoint"] = json!({"mode": "explicit"});
    }
    part
}

fn text_part(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn message(role: &str, parts: &[(&str, bool)]) -> Value {
    let content: Value = parts.iter().map(|(text, is_marked)| marked(text_part(text), *is_marked)).collect();
    json!({"type": "message", "role": role, "content": content})
}

fn input(query: &Query<'_>) -> Vec<Value> {
    // As a message, since `instructions` can take no cache mark.
    let mut items = vec![message("system", &[(&query.preface.system, query.marks.system)])];
    for turn in query.turns() {
        match turn {
            SentTurn::User(parts) => items.push(message("user", &parts)),
            SentTurn::Assistant(_, Some(original)) => {
                // The wire refuses reasoning that nothing follows.
                let end =
                    original.iter().rposition(|item| item["type"] != "reasoning").map_or(0, |last| last + 1);
                items.extend_from_slice(&original[..end]);
            }
            SentTurn::Assistant(message, None) => items.extend(rebuilt(message)),
            SentTurn::Results(results, is_marked) => {
                // A result has one form in all requests, or the cache would not match.
                let can_be_marked = query.abilities.has(Feature::CacheMarks);
                let item =
                    |(index, result)| output(result, can_be_marked, is_marked && index + 1 == results.len());
                items.extend(results.iter().enumerate().map(item));
            }
        }
    }
    items
}

/// A turn without the ids that tie its items to their reasoning.
fn rebuilt(message: &AssistantMessage) -> impl Iterator<Item = Value> {
    let text = (!message.text.trim().is_empty())
        .then(|| json!({"type": "message", "role": "assistant", "content": message.text}));
    text.into_iter().chain(message.calls.iter().map(|call| {
        let arguments = sendable_arguments(&call.arguments);
        json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    }))
}

fn output(result: &SentResult<'_>, can_be_marked: bool, is_marked: bool) -> Value {
    let media = result.media.iter().map(|media| {
        if media.media_type.is_picture() {
            json!({"type": "input_image", "image_url": data_url(media), "detail": "auto"})
        } else {
            json!({"type": "input_file", "filename": "document.pdf", "file_data": data_url(media)})
        }
    });
    let output = if can_be_marked || !result.media.is_empty() {
        let part = |(index, part)| marked(part, is_marked && index == result.media.len());
        [text_part(result.text)].into_iter().chain(media).enumerate().map(part).collect()
    } else {
        Value::from(result.text)
    };
    json!({"type": "function_call_output", "call_id": result.call_id, "output": output})
}

#[derive(Default)]
struct ResponsesDecoder {
    items: Vec<Value>,
    stop: Stop,
    is_closed: bool,
}

impl Decoder for ResponsesDecoder {
    fn accept(&mut self, data: &str, completion: &mut Completion) -> Result<Signal, Fault> {
        if data.trim_end() == DONE {
            return Ok(Signal::None);
        }
        let mut event: Value = serde_json::from_str(data).map_err(Fault::unreadable)?;
        match event["type"].as_str().unwrap_or_default() {
            // The whole reply of a server that does not stream.
            "" if event["output"].is_array() => self.close(event, completion)?,
            kind if kind == "error" || !event["error"].is_null() || event["message"].is_string() => {
                return Err(Fault::inside_stream(data));
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.close(event["response"].take(), completion)?;
            }
            "response.output_text.delta" => completion.message.text.extend(event["delta"].as_str()),
            "response.output_item.done" => self.items.push(event["item"].take()),
            // `keepalive` is OpenAI's own, sent while a model reasons.
            "response.created" | "response.in_progress" | "response.queued" | "keepalive" => {
                return Ok(Signal::Alive);
            }
            kind if kind.starts_with("response.") => {}
            _ => return Ok(Signal::None),
        }
        Ok(Signal::Replying)
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn finish(&mut self, completion: &mut Completion) {
        let streamed = std::mem::take(&mut completion.message.text);
        let (mut is_last_commentary, mut has_message) = (false, false);
        for mut item in self.items.drain(..).filter(Value::is_object) {
            let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
            match field("type").as_str() {
                "message" => {
                    // What a model says on its way is marked, and only its last remark is kept.
                    if std::mem::replace(&mut is_last_commentary, item["phase"] == "commentary") {
                        completion.narration = completion.message.text.len();
                    }
                    has_message = true;
                    for part in list_of(&item["content"]) {
                        completion.message.text.extend(part["text"].as_str());
                        completion.note_addresses(&part["annotations"]);
                        if let Some(refusal) = part["refusal"].as_str() {
                            (completion.refusal, self.stop) = (Some(refusal.to_owned()), Stop::Refused);
                        }
                    }
                }
                "function_call" => {
                    let id = Some(field("call_id")).filter(|id| !id.is_empty());
                    let id = id.unwrap_or_else(super::chat::new_call_id);
                    let call = ToolCall { id, name: field("name"), arguments: field("arguments") };
                    (item["call_id"], item["arguments"]) =
                        (call.id.as_str().into(), sendable_arguments(&call.arguments).into());
                    completion.message.calls.push(call);
                }
                "web_search_call" => {
                    // Opening a page or looking in one is not billed.
                    completion.searches +=
                        u64::from(item["action"]["type"].as_str().is_none_or(|kind| kind == "search"));
                    completion.narration = completion.message.text.len();
                    completion.note_addresses(&item["action"]["sources"]);
                }
                _ => {}
            }
            completion.message.original.push(item);
        }
        let message = &mut completion.message;
        if !has_message && !streamed.is_empty() {
            message.original.push(json!({"type": "message", "role": "assistant", "content": streamed}));
            message.text = streamed;
        }
        let is_unfinished = self.stop == Stop::Finished && is_last_commentary && message.calls.is_empty();
        message.stop = if is_unfinished { Stop::Unfinished } else { self.stop };
    }
}

impl ResponsesDecoder {
    fn close(&mut self, response: Value, completion: &mut Completion) -> Result<(), Fault> {
        completion.count_as_openai(&response["usage"], ["input_tokens", "output_tokens"]);
        if !response["error"].is_null() || response["status"] == "failed" || response["status"] == "cancelled"
        {
            return Err(Fault::inside_stream(&json!({"error": response["error"]}).to_string()));
        }
        // Some servers leave it empty, and an item that was cut is only there.
        let output = list_of(&response["output"]);
        if output.len() > self.items.len() {
            self.items = output.to_vec();
        }
        self.stop = match response["incomplete_details"]["reason"].as_str() {
            Some("max_output_tokens") => Stop::OutputLimit,
            Some("content_filter") => Stop::Refused,
            Some(_) => Stop::Unfinished,
            None if response["status"] == "incomplete" => Stop::Unfinished,
            None => Stop::Finished,
        };
        self.is_closed = true;
        Ok(())
    }
}
