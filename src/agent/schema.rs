//! A compiled JSON Schema, and finding a value that meets it in a model's prose.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::message::without_thinking;

pub(super) const NO_JSON: &str = "the answer holds no complete JSON value";
const PROBLEMS_SHOWN: usize = 5;
const PROBLEM_CHARACTERS: usize = 300;
/// Each false start may be read to the end of the text, so their number is bounded.
const FALSE_STARTS: usize = 256;

/// A JSON Schema that an agent's answer must meet.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Schema {
    value: Value,
    validator: jsonschema::Validator,
    digest: [u8; 32],
}

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let validator = jsonschema::options()
            .offline()
            .build(&value)
            .map_err(|error| format!("the schema is not a valid JSON Schema: {}", describe(&error)))?;
        let mut sorted = value.clone();
        sorted.sort_all_objects();
        Ok(Self { digest: Sha256::digest(sorted.to_string()).into(), value, validator })
    }
}

impl Serialize for Schema {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

impl Schema {
    pub(crate) fn compile(json: &str) -> Result<Self, String> {
        let value = serde_json::from_str::<Value>(json);
        value.map_err(|error| format!("the schema is not valid JSON: {error}"))?.try_into()
    }

    /// The schema as the script gave it.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The same for schemas that differ only in the order of their keys.
    pub(crate) fn digest(&self) -> [u8; 32] {
        self.digest
    }

    pub(crate) fn accepts(&self, value: &Value) -> bool {
        self.validator.is_valid(value)
    }

    /// The JSON pointers of the parts of `value` that do not meet the schema.
    pub(super) fn failing_parts(&self, value: &Value) -> Vec<String> {
        self.validator.iter_errors(value).map(|error| error.instance_path().to_string()).collect()
    }

    /// Checks JSON text, and says what is wrong with it.
    pub fn validate(&self, json: &str) -> Result<(), String> {
        let value = serde_json::from_str(json).map_err(|error| format!("it is not valid JSON: {error}"))?;
        if self.accepts(&value) {
            return Ok(());
        }
        let problems = self.validator.iter_errors(&value).take(PROBLEMS_SHOWN);
        Err(problems.map(|error| describe(&error)).collect::<Vec<_>>().join("; "))
    }

    /// The first JSON value in `prose` that meets the schema, past any fences and remarks.
    pub(crate) fn extract<'a>(&self, prose: &'a str) -> Result<&'a str, String> {
        let prose = without_thinking(prose);
        let fenced = prose.split("```").nth(1).map(|block| block.strip_prefix("json").unwrap_or(block));
        let whole = [Some(prose), fenced].into_iter().flatten().map(str::trim);
        let whole = whole.filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let mut longest: Option<(usize, String)> = None;
        for candidate in whole.chain(embedded_values(prose)) {
            match self.validate(candidate) {
                Ok(()) => return Ok(candidate),
                Err(cause) if longest.as_ref().is_none_or(|(length, _)| candidate.len() > *length) => {
                    longest = Some((candidate.len(), cause));
                }
                Err(_) => {}
            }
        }
        Err(longest.map_or_else(|| NO_JSON.to_owned(), |(_, cause)| cause))
    }
}

/// The outermost objects and arrays in `prose`. What stands inside a broken one is a fragment of
/// an answer, and is passed over.
fn embedded_values(prose: &str) -> impl Iterator<Item = &str> {
    let (mut rest, mut false_starts) = (prose, 0);
    std::iter::from_fn(move || {
        while false_starts < FALSE_STARTS {
            rest = &rest[rest.find(['{', '['])?..];
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
            if values.next()?.is_ok() {
                let (value, after) = rest.split_at(values.byte_offset());
                rest = after;
                return Some(value);
            }
            false_starts += 1;
            let looks_like_json = rest[1..].trim_start().starts_with(['"', '{', '[']);
            rest = if looks_like_json { after_closing_bracket(rest) } else { &rest[1..] };
        }
        None
    })
}

fn after_closing_bracket(text: &str) -> &str {
    let mut depth = 0_usize;
    let end = text.bytes().position(|byte| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0
    });
    end.map_or("", |end| &text[end + 1..])
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    let mut text = error.to_string();
    if text.len() > PROBLEM_CHARACTERS {
        text = error.masked().to_string();
    }
    match error.instance_path().as_str() {
        "" => text,
        path => format!("at {path}: {text}"),
    }
}
