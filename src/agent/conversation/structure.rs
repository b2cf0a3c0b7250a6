//! Gets an agent's answer in a schema's shape: a forced tool call, then asking in words.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::ending::{CUT_AT_LIMIT, REFUSED};
use super::strict::Strict;
use super::{Ending, Exchange};
use crate::agent::schema::NO_JSON;
use crate::agent::wire::{Completion, Demand, Fault, FaultKind, Stop, ToolSpec};
use crate::agent::{Message, Schema};

const TOOL: &str = "structured_output";
const ASKS_IN_WORDS: usize = 2;

/// For the system prompt: an agent that knows the shape gathers what it needs.
pub(super) fn announcement(schema: &Schema) -> String {
    format!(
        "Your answer will be recorded under this JSON Schema, so cover what it asks for:\n{}",
        schema.value()
    )
}

pub(super) async fn structure(
    exchange: &mut Exchange<'_>,
    schema: &Schema,
    prose: &str,
    own_tools: &[ToolSpec],
) -> Result<String, Ending> {
    let bare = prose
        .trim()
        .strip_prefix("```json")
        .and_then(|rest| rest.strip_suffix("```"))
        .unwrap_or(prose)
        .trim();
    if bare.starts_with(['{', '[']) && schema.validate(bare).is_ok() {
        return Ok(bare.to_owned());
    }
    let mut miss = match force_call(exchange, schema).await? {
        Ok(json) => return Ok(json),
        Err(miss) => miss,
    };
    // Some servers refuse a history of calls unless its tools are declared.
    let has_calls =
        exchange.conversation.messages.iter().any(|message| matches!(message, Message::Tool { .. }));
    let tools = if has_calls { own_tools } else { &[] };
    let mut enforced = Some(schema.value());
    for _ in 0..ASKS_IN_WORDS {
        let complaint = if miss.cause == NO_JSON {
            String::new()
        } else {
            format!("That does not fit: {}. ", miss.cause)
        };
        let request = "Give your final answer as JSON and nothing else, under this JSON Schema:";
        exchange.record(Message::user(format!("{complaint}{request}\n{}", schema.value())));
        let completion = loop {
            match exchange.ask(tools, Demand::Text { schema: enforced }).await {
                Err(fault) if may_blame_the_demand(&fault) && enforced.is_some() => enforced = None,
                other => break other?,
            }
        };
        match judge(exchange, completion, |raw| schema.extract(raw).map(String::from)) {
            Ok(json) => return Ok(json),
            Err(later) if later.cause == NO_JSON && miss.cause != NO_JSON => {}
            Err(later) => miss = later,
        }
    }
    Err(Ending::SchemaUnmet { cause: miss.cause, raw: miss.raw })
}

/// The model has just answered, so "not found" is about what this request demands of it. OpenRouter
/// says that when none of a model's hosts takes a forced call.
fn may_blame_the_demand(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Rejected | FaultKind::NotFound)
}

/// An answer that did not meet the schema.
struct Miss {
    cause: String,
    raw: String,
}

async fn force_call(exchange: &mut Exchange<'_>, schema: &Schema) -> Result<Result<String, Miss>, Ending> {
    let wrapped = wrap(schema.value());
    let is_wrapped = wrapped.is_some();
    let arguments = wrapped.unwrap_or_else(|| schema.value().clone());
    let strict = Strict::of(&arguments);
    let tool = ToolSpec {
        name: TOOL.to_owned(),
        description: "Records the final answer.".to_owned(),
        schema: arguments,
    };
    exchange.record(Message::user(format!("Now record your final answer by calling {TOOL}.")));
    let demand = Demand::Call { strict: strict.as_ref().map(|strict| &strict.schema) };
    let completion = match exchange.ask(&[tool], demand).await {
        // Such as a thinking model that takes no forced call, or a schema that the server cannot use.
        Err(fault) if may_blame_the_demand(&fault) => {
            exchange.conversation.messages.pop_if(|message| matches!(message, Message::User { .. }));
            return Ok(Err(Miss { cause: NO_JSON.to_owned(), raw: String::new() }));
        }
        other => other?,
    };
    Ok(judge(exchange, completion, |raw| {
        let meets = |json: &str| {
            let inner = serde_json::from_str::<Wrapper<'_>>(json).ok().filter(|_| is_wrapped);
            schema.extract(inner.map_or(json, |wrapper| wrapper.value.get())).map(String::from)
        };
        meets(raw).or_else(|cause| {
            strict
                .as_ref()
                .and_then(|strict| strict.without_filler(raw))
                .map_or(Err(cause), |json| meets(&json))
        })
    }))
}

/// Records a reply as plain text, whether or not it was a call, and reads the value in it.
fn judge(
    exchange: &mut Exchange<'_>,
    completion: Completion,
    read: impl Fn(&str) -> Result<String, String>,
) -> Result<String, Miss> {
    let Completion { message, stop, .. } = completion;
    let call = message.calls.into_iter().find(|call| call.name == TOOL);
    let raw =
        call.map_or(
            message.text,
            |call| if call.arguments.is_empty() { "{}".to_owned() } else { call.arguments },
        );
    exchange.record(Message::assistant(&raw));
    let value = match stop {
        Stop::Finished => read(&raw),
        Stop::OutputLimit => Err(CUT_AT_LIMIT.to_owned()),
        Stop::Refused => Err(REFUSED.to_owned()),
    };
    value.map_err(|cause| Miss { cause, raw })
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapper<'a> {
    #[serde(borrow)]
    value: &'a RawValue,
}

/// A tool's arguments are a plain object, so any other schema goes under the key `value`.
fn wrap(schema: &Value) -> Option<Value> {
    let combines =
        ["anyOf", "oneOf", "allOf", "enum", "not"].iter().any(|keyword| schema.get(keyword).is_some());
    if schema["type"] == "object" && !combines {
        return None;
    }
    let mut inner = schema.clone();
    move_references(&mut inner);
    Some(json!({"type": "object", "properties": {"value": inner}, "required": ["value"]}))
}

fn move_references(node: &mut Value) {
    if let Some(Value::String(target)) = node.get_mut("$ref")
        && (target == "#" || target.starts_with("#/"))
    {
        target.insert_str(1, "/properties/value");
    }
    match node {
        Value::Object(children) => children.values_mut().for_each(move_references),
        Value::Array(children) => children.iter_mut().for_each(move_references),
        _ => {}
    }
}
