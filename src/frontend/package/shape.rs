//! Holds a document to its JSON Schema, and puts what is wrong in the author's terms.

use std::sync::LazyLock;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde::Deserialize;
use serde_json::Value;

use super::definition::{Definition, MODEL, NAME, NODE_ID, PACKAGE_ID, json_schema};
use super::suggestion;
use super::yaml::At;
use crate::frontend::Diagnostic;
use crate::frontend::limits::MAX_DIAGNOSTICS;

static VALIDATOR: LazyLock<Option<Validator>> =
    LazyLock::new(|| jsonschema::options().offline().build(json_schema()).ok());

/// The definition, if enough of it is in shape for its graph to be checked.
pub fn read(root: At<'_>, diagnostics: &mut Vec<Diagnostic>) -> Option<Definition> {
    if let Some(version) = root.value.get("schemaVersion").filter(|version| **version != 1) {
        let message = format!("schemaVersion {version} is not supported");
        let help = "kinflow reads Schema V1: write `schemaVersion: 1`";
        diagnostics.push(root.get("schemaVersion").error("schema-version", message).with_help(help));
        return None;
    }
    let validator = VALIDATOR.as_ref()?;
    let mut is_within_limits = true;
    // Listing errors costs more than finding that there are none.
    if !validator.is_valid(root.value) {
        for error in validator.iter_errors(root.value) {
            is_within_limits &= !matches!(error.kind(), Kind::MaxItems { .. });
            if diagnostics.len() < MAX_DIAGNOSTICS {
                explain(&error, root, diagnostics);
            }
        }
    }
    match Definition::deserialize(root.value) {
        Ok(definition) => is_within_limits.then_some(definition),
        Err(error) if diagnostics.is_empty() => {
            diagnostics.push(root.error("invalid-value", error.to_string()));
            None
        }
        Err(_) => None,
    }
}

fn explain(error: &ValidationError<'_>, root: At<'_>, diagnostics: &mut Vec<Diagnostic>) {
    let pointer = error.instance_path().as_str();
    let (at, subject) = (root.follow(pointer), subject_of(pointer));
    let owner =
        error.schema_path().as_str().rsplit_once('/').and_then(|(owner, _)| json_schema().pointer(owner));
    let rules = owner.unwrap_or(&Value::Null);
    let invalid = |problem: &str| at.error("invalid-value", format!("{subject} {problem}"));
    let too_large = |count: usize, what: &str, limit: &u64| {
        at.error("too-large", format!("{subject} has {count} {what}, and the limit is {limit}"))
    };
    let diagnostic = match error.kind() {
        Kind::AdditionalProperties { unexpected } => {
            let fields = rules["properties"].as_object().into_iter().flatten();
            let fields: Vec<_> = fields.map(|(field, _)| field.as_str()).collect();
            let unknown = unexpected.iter().take(MAX_DIAGNOSTICS);
            return diagnostics.extend(unknown.map(|field| unknown_field(at, field, &fields)));
        }
        Kind::Required { property } => {
            let field = property.as_str().unwrap_or_default();
            let missing = at.error("missing-field", format!("{subject} lacks the field `{field}`"));
            match example(field) {
                Some(example) => missing.with_help(format!("write it as in `{field}: {example}`")),
                None => missing,
            }
        }
        Kind::Enum { options } => {
            let options: Vec<_> =
                options.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            invalid(&format!("cannot be {}", at.value))
                .with_help(suggestion(at.value.as_str().unwrap_or_default(), &options))
        }
        // The error that names the allowed values says it better.
        Kind::Type { .. } if rules.get("enum").or(rules.get("const")).is_some() => return,
        Kind::Type { .. } if at.value.is_null() && rules["type"] != "array" => invalid("has no value"),
        Kind::Type { .. } => match rules["type"].as_str() {
            Some("string") => invalid("must be text").with_help("put it in quotes"),
            Some("integer") => {
                invalid("must be a whole number").with_help("write digits, with no quotes or unit")
            }
            Some("array") => invalid("must be a list").with_help("write it as in `[a, b]`, or `[]` for none"),
            Some(_) => {
                let field =
                    pointer.rsplit('/').find(|step| step.parse::<usize>().is_err()).unwrap_or_default();
                let not_a_mapping = invalid("must be a mapping of fields");
                match if field == "edges" { Some("{ from: a, to: b }") } else { example(field) } {
                    Some(example) => not_a_mapping.with_help(format!("write it as in `{example}`")),
                    None => not_a_mapping,
                }
            }
            None => invalid("must be a mapping or a path"),
        },
        Kind::Constant { expected_value } => invalid(&format!("must be {expected_value}")),
        Kind::Minimum { .. } | Kind::Maximum { .. } => {
            invalid(&format!("must be from {} to {}, not {}", rules["minimum"], rules["maximum"], at.value))
        }
        Kind::MinItems { limit: 1 } | Kind::MinLength { limit: 1 } => invalid("may not be empty"),
        Kind::MinItems { limit } => invalid(&format!("needs at least {limit} items")),
        Kind::MaxItems { limit } => too_large(at.value.as_array().map_or(0, Vec::len), "items", limit),
        Kind::MaxLength { limit } => {
            too_large(at.value.as_str().map_or(0, |text| text.chars().count()), "characters", limit)
        }
        Kind::UniqueItems => invalid("has a duplicate item"),
        Kind::Pattern { pattern } => match pattern_advice(pattern) {
            Some(advice) => invalid(&format!("cannot be {}", at.value)).with_help(advice),
            None => invalid("may not be empty"),
        },
        _ => invalid(&format!("is not valid: {}", error.masked())),
    };
    diagnostics.push(diagnostic);
}

pub fn unknown_field(at: At<'_>, field: &str, known: &[&str]) -> Diagnostic {
    let help = match field {
        "needs" | "after" | "dependsOn" | "depends_on" | "inputs" if known.contains(&"kind") => {
            "connect nodes under `edges`, as in `{ from: a, to: b, input: notes }`".to_owned()
        }
        _ => suggestion(field, known),
    };
    Diagnostic::error("unknown-field", at.get(field).key_span(), format!("unknown field `{field}`"))
        .with_help(help)
}

fn subject_of(pointer: &str) -> String {
    let mut steps = pointer.rsplit('/');
    match steps.next().unwrap_or_default() {
        "" => "the file".to_owned(),
        index if index.parse::<usize>().is_ok() => {
            format!("this item of `{}`", steps.next().unwrap_or_default())
        }
        field => format!("`{field}`"),
    }
}

/// A valid value of a field.
fn example(field: &str) -> Option<&'static str> {
    Some(match field {
        "schemaVersion" => "1",
        "workflow" => "{ id: my-package, name: My package }",
        "edges" => "[]",
        "kind" => "agent",
        "runtime" => "codex",
        "access" => "read_only",
        "output" => "{ type: text }",
        "when" => "{ choice: pass }",
        "retry" => "{ maxAttempts: 2, initialBackoffMs: 1000, maxBackoffMs: 30000, safeToRepeat: true }",
        "initialBackoffMs" => "1000",
        "maxBackoffMs" => "30000",
        "safeToRepeat" => "true",
        "result" => "{ node: edit }",
        _ => return None,
    })
}

fn pattern_advice(pattern: &str) -> Option<&'static str> {
    Some(match pattern {
        NAME => "use up to 64 lower-case letters, digits and `_`, a letter first",
        NODE_ID => "use letters, digits, `.`, `_` and `-`, a letter or digit first",
        PACKAGE_ID => "use lower-case letters and digits, with single hyphens between them",
        MODEL => "use letters, digits and `._:/-`, a letter or digit first",
        _ => return None,
    })
}
