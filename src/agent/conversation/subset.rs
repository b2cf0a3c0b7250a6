//! A schema in the part of JSON Schema that a provider enforces. Both want closed objects. OpenAI also
//! wants every property required, so that an optional one has to be nullable.

use std::collections::{BTreeMap, HashSet};

use serde_json::value::RawValue;
use serde_json::{Value, json};

const SUPPORTED: &str = "type properties required additionalProperties items enum const anyOf $ref $defs definitions \
    description title";
/// These only narrow or annotate, and the answer is validated against the whole schema anyway.
const LEFT_OUT: &str = "$schema $comment default examples format minLength maxLength uniqueItems";
const OPENAI_ONLY: &str =
    "pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    OpenAi,
    Anthropic,
}

pub(super) struct Subset {
    pub schema: Value,
    dialect: Dialect,
    /// The properties that were optional, for which the model writes null.
    optional: HashSet<String>,
}

impl Subset {
    /// None if the dialect would rule out an answer that the schema asks for.
    pub fn of(schema: &Value, dialect: Dialect) -> Option<Self> {
        let mut subset = Self { schema: Value::Null, dialect, optional: HashSet::new() };
        let mut copy = schema.clone();
        subset.normalise(&mut copy)?;
        Some(Self { schema: copy, ..subset })
    }

    fn normalise(&mut self, node: &mut Value) -> Option<()> {
        let keywords = node.as_object_mut()?;
        let is_in = |list: &str, keyword: &str| list.split(' ').any(|each| each == keyword);
        let is_openai = self.dialect == Dialect::OpenAi;
        keywords
            .retain(|keyword, _| !is_in(LEFT_OUT, keyword) && (is_openai || !is_in(OPENAI_ONLY, keyword)));
        let is_supported =
            keywords.keys().all(|keyword| is_in(SUPPORTED, keyword) || is_in(OPENAI_ONLY, keyword))
                && !(keywords.contains_key("anyOf") && keywords.contains_key("type"));
        let is_typed =
            ["type", "anyOf", "$ref", "enum", "const"].iter().any(|keyword| keywords.contains_key(*keyword));
        let refers_plainly = keywords
            .get("$ref")
            .and_then(Value::as_str)
            .is_none_or(|target| !target.starts_with("#/properties"));
        let has_type = |name| {
            keywords.get("type").is_some_and(|types| {
                types == name || types.as_array().is_some_and(|list| list.iter().any(|each| each == name))
            })
        };
        let (is_object, is_array) = (has_type("object"), has_type("array"));
        if !(is_supported && is_typed && refers_plainly) || (is_array && !keywords.contains_key("items")) {
            return None;
        }
        for (keyword, child) in keywords.iter_mut() {
            match keyword.as_str() {
                "items" => self.normalise(child)?,
                "anyOf" => child.as_array_mut()?.iter_mut().try_for_each(|each| self.normalise(each))?,
                "properties" | "$defs" | "definitions" => {
                    child.as_object_mut()?.values_mut().try_for_each(|each| self.normalise(each))?;
                }
                _ => {}
            }
        }
        if !is_object {
            return Some(());
        }
        if keywords.insert("additionalProperties".to_owned(), false.into()).is_some_and(|open| open != false)
        {
            return None;
        }
        let required = keywords.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        let properties =
            keywords.get_mut("properties")?.as_object_mut().filter(|declared| !declared.is_empty())?;
        if required.iter().filter_map(Value::as_str).any(|name| !properties.contains_key(name)) {
            return None;
        }
        if !is_openai {
            return Some(());
        }
        for (name, property) in
            properties.iter_mut().filter(|(name, _)| !required.iter().any(|each| each == *name))
        {
            self.optional.insert(name.clone());
            *property = json!({"anyOf": [property.take(), {"type": "null"}]});
        }
        let names = properties.keys().cloned().collect();
        keywords.insert("required".to_owned(), names);
        Some(())
    }

    /// `json` without the nulls that stand for absent properties, and otherwise as it was written.
    pub fn without_filler(&self, json: &str) -> Option<String> {
        // Parsing it whole first bounds the depth of what follows.
        serde_json::from_str::<Value>(json).ok()?;
        self.prune(json.trim())
    }

    fn prune(&self, json: &str) -> Option<String> {
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
            let items: Option<Vec<_>> = items.iter().map(|item| self.prune(item.get())).collect();
            return Some(format!("[{}]", items?.join(",")));
        }
        let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) else {
            return Some(json.to_owned());
        };
        let mut members: Vec<_> = members.into_iter().map(|(name, value)| (name, value.get())).collect();
        members.retain(|(name, value)| !(*value == "null" && self.optional.contains(name)));
        // Each value is a slice of `json`, so their addresses give the order in which they were written.
        members.sort_by_key(|(_, value)| value.as_ptr());
        let members = members
            .into_iter()
            .map(|(name, value)| Some(format!("{}:{}", Value::String(name), self.prune(value)?)));
        Some(format!("{{{}}}", members.collect::<Option<Vec<_>>>()?.join(",")))
    }
}
