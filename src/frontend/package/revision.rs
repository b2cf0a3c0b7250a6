//! What makes two definitions the same revision.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::ReadFile;
use super::definition::{Definition, Edge, Node, Output};
use super::rules::{PATH_ADVICE, is_plain_relative_path};
use super::yaml::At;
use crate::frontend::Diagnostic;

pub const MAX_SCHEMA_FILE_BYTES: usize = 256 << 10;

/// Checks each output's schema, and puts a file's contents in place of its path.
pub fn embed_schemas(
    nodes: &mut [Node],
    at: At<'_>,
    read_file: ReadFile<'_>,
    files: &mut BTreeMap<String, String>,
    diagnostics: &mut Vec<Diagnostic>,
) {
    let mut loaded = HashMap::new();
    for (index, node) in nodes.iter_mut().enumerate() {
        let at = at.item(index);
        match node {
            Node::Loop(repeat) => {
                embed_schemas(&mut repeat.body.nodes, at.follow("/body/nodes"), read_file, files, diagnostics)
            }
            Node::Agent(agent) => {
                let Some(Output::Json { schema: Some(schema) }) = &mut Arc::make_mut(agent).output else {
                    continue;
                };
                let problem = match &*schema {
                    Value::String(path) => {
                        let found =
                            loaded.entry(path.clone()).or_insert_with(|| load(path, read_file, files));
                        found.clone().map(|found| *schema = found).err()
                    }
                    Value::Object(_) => compile(schema).err(),
                    _ => None,
                };
                diagnostics.extend(
                    problem.map(|problem| at.follow("/output/schema").error("invalid-schema", problem)),
                );
            }
            Node::Approval(_) | Node::Unreadable(_) => {}
        }
    }
}

fn load(path: &str, read_file: ReadFile<'_>, files: &mut BTreeMap<String, String>) -> Result<Value, String> {
    let path = path.strip_prefix("./").unwrap_or(path);
    if !is_plain_relative_path(path) {
        return Err(format!("a schema file must be inside the package: {PATH_ADVICE}"));
    }
    let text = read_file(path).map_err(|cause| format!("cannot read the schema {path}: {cause}"))?;
    let schema: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("{path} is not valid JSON: {error}"))?;
    if !schema.is_object() {
        return Err(format!("{path} must hold a JSON object"));
    }
    compile(&schema).map_err(|problem| format!("in {path}, {problem}"))?;
    files.insert(path.to_owned(), text);
    Ok(schema)
}

fn compile(schema: &Value) -> Result<(), String> {
    jsonschema::options().offline().build(schema).map(drop).map_err(|error| {
        let place = error.instance_path().as_str();
        format!(
            "the schema is not a valid JSON Schema{}{place}: {error}",
            if place.is_empty() { "" } else { " at " }
        )
    })
}

/// SHA-256 of the definition as compact JSON, with whatever has no meaningful order sorted.
pub fn hash(definition: &mut Definition) -> String {
    definition.parameters.iter_mut().for_each(|names| names.sort());
    sort(&mut definition.nodes, &mut definition.edges);
    let mut value = serde_json::to_value(&*definition).unwrap_or_default();
    drop_absent_fields(&mut value);
    value.sort_all_objects();
    hex::encode(Sha256::digest(serde_json::to_vec(&value).unwrap_or_default()))
}

fn sort(nodes: &mut [Node], edges: &mut [Edge]) {
    edges.sort();
    for node in nodes {
        match node {
            Node::Agent(agent) if agent.parameters.as_ref().is_some_and(|names| !names.is_sorted()) => {
                Arc::make_mut(agent).parameters.iter_mut().for_each(|names| names.sort());
            }
            Node::Loop(repeat) => sort(&mut repeat.body.nodes, &mut repeat.body.edges),
            _ => {}
        }
    }
}

/// A null inside an output's schema was written by the author, and stays.
fn drop_absent_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_absent_fields),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields
                .iter_mut()
                .filter(|(name, _)| *name != "schema")
                .for_each(|(_, value)| drop_absent_fields(value));
        }
        _ => {}
    }
}
