//! A schema in the forms in which a provider takes it, and reading a value that was written in one.

use std::sync::{Arc, OnceLock};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::subset::{Dialect, Subset};
use crate::agent::message::Preface;
use crate::agent::tools::ToolSpec;
use crate::agent::wire::{Abilities, Feature, Format, ToolChoice};
use crate::agent::{Schema, ToolCall, Wire};

pub(super) const TOOL: &str = "structured_output";

pub(super) struct Shape<'a> {
    pub schema: &'a Schema,
    /// A tool's arguments and an enforced format are a plain object, so any other schema goes under `value`.
    wrapped: Option<Value>,
    for_openai: OnceLock<Option<Subset>>,
    for_anthropic: OnceLock<Option<Subset>>,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapper<'a> {
    #[serde(borrow)]
    value: &'a RawValue,
}

impl<'a> Shape<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            wrapped: wrap(schema.value()),
            for_openai: OnceLock::new(),
            for_anthropic: OnceLock::new(),
        }
    }

    pub fn tool(&self) -> Arc<ToolSpec> {
        Arc::new(ToolSpec {
            name: TOOL.to_owned(),
            description: "Records the final answer.".to_owned(),
            schema: self.object().clone(),
        })
    }

    pub fn forced_call(&self) -> ToolChoice<'_> {
        ToolChoice::Forced { name: TOOL, strict: self.subset(Dialect::OpenAi).map(|subset| &subset.schema) }
    }

    /// The format to ask for, if the server takes it. OpenAI's wires also take a schema that they will
    /// not enforce; without `prefers_strict`, that is what they get.
    pub fn format(&self, abilities: &Abilities, prefers_strict: bool) -> Option<Format<'_>> {
        let strict =
            |dialect| self.subset(dialect).map(|subset| Format { schema: &subset.schema, is_strict: true });
        let loose = |schema| Format { schema, is_strict: false };
        let format = match abilities.wire {
            Wire::Messages => strict(Dialect::Anthropic)?,
            Wire::Chat | Wire::Responses if prefers_strict => {
                strict(Dialect::OpenAi).unwrap_or(loose(self.object()))
            }
            Wire::Chat | Wire::Responses => loose(self.schema.value()),
        };
        (abilities.has(Feature::Format) && abilities.has(Feature::format_of(format.schema))).then_some(format)
    }

    /// The value in `raw` that meets the whole schema, or what is wrong with it.
    pub fn read(&self, raw: &str) -> Result<String, String> {
        let meets = |json: &str| {
            // serde would also read a list of one item as the wrapper.
            let may_be_wrapped = self.wrapped.is_some() && json.trim_start().starts_with('{');
            let inner = serde_json::from_str::<Wrapper<'_>>(json).ok().filter(|_| may_be_wrapped);
            self.schema.extract(inner.map_or(json, |wrapper| wrapper.value.get())).map(String::from)
        };
        meets(raw).or_else(|cause| {
            let pruned = self.subset(Dialect::OpenAi).and_then(|subset| subset.without_filler(raw));
            pruned.map_or(Err(cause), |json| meets(&json))
        })
    }

    fn object(&self) -> &Value {
        self.wrapped.as_ref().unwrap_or(self.schema.value())
    }

    fn subset(&self, dialect: Dialect) -> Option<&Subset> {
        let made = if dialect == Dialect::OpenAi { &self.for_openai } else { &self.for_anthropic };
        made.get_or_init(|| Subset::of(self.object(), dialect)).as_ref()
    }
}

pub(super) fn is_offered_in(preface: &Preface) -> bool {
    preface.tools.last().is_some_and(|tool| tool.name == TOOL)
}

/// The whole schema, of which a provider may enforce only a part.
pub(crate) fn announcement(schema: &Schema) -> String {
    format!("Your last message must be JSON and nothing else, under this JSON Schema:\n{}", schema.value())
}

pub(super) fn arguments_of(call: &ToolCall) -> &str {
    if matches!(call.arguments.trim(), "" | "null") { "{}" } else { &call.arguments }
}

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
