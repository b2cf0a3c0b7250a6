//! `WORKFLOW.yaml` to a checked graph. The files of a package are handed in.

mod definition;
mod graph;
mod manifest;
mod packet;
mod revision;
mod rules;
mod shape;
mod warnings;
mod yaml;

use std::collections::BTreeMap;

pub use definition::{AgentNode, FailureCode, Join, Output, RetryPolicy, is_package_id, json_schema};
pub use graph::{Execution, Graph, Link, Task};
pub use manifest::{MAX_MANIFEST_BYTES, description};
pub use packet::check_packet;
pub use revision::MAX_SCHEMA_FILE_BYTES;

use super::limits::MAX_DIAGNOSTICS;
use super::{Diagnostic, Source, Span};

pub const MAX_DEFINITION_BYTES: usize = 1 << 20;

/// Gives the text of a file by its path in the package, or says why it cannot.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;

/// Checks a definition. `id` is the name of its folder, if it has one yet.
pub fn check(source: &Source, id: Option<&str>, read_file: ReadFile<'_>) -> Result<Graph, Vec<Diagnostic>> {
    let mut diagnostics = Vec::new();
    let graph = check_into(source, id, read_file, &mut diagnostics);
    diagnostics.sort_by_key(|diagnostic| diagnostic.span);
    diagnostics.truncate(MAX_DIAGNOSTICS);
    graph.filter(|_| diagnostics.is_empty()).ok_or(diagnostics)
}

/// Each stage goes on past the problems of those before it, as far as it can make sense of the file.
fn check_into(
    source: &Source,
    id: Option<&str>,
    read_file: ReadFile<'_>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Graph> {
    if source.text().len() > MAX_DEFINITION_BYTES {
        diagnostics.push(Diagnostic::error("too-large", Span::default(), "the file is larger than 1 MiB"));
        return None;
    }
    let document = yaml::parse(source.text(), diagnostics)?;
    let root = document.root();
    let mut definition = shape::read(root, diagnostics)?;
    let mut files = BTreeMap::new();
    revision::embed_schemas(&mut definition.nodes, root.get("nodes"), read_file, &mut files, diagnostics);
    if !rules::check(&definition, id, root, diagnostics) {
        return None;
    }
    let executions = graph::unroll(&definition, root, diagnostics)?;
    let hash = revision::hash(&mut definition);
    let parameters = definition.parameters.unwrap_or_default();
    Some(Graph { id: definition.workflow.id, parameters, executions, hash, files })
}

/// `a`, `b` and `c`, each in backticks.
fn listed<T: std::fmt::Display>(words: impl IntoIterator<Item = T>) -> String {
    words.into_iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

/// The help for a word that is none of those allowed.
fn suggestion(word: &str, allowed: &[&str]) -> String {
    match super::nearest(word, allowed.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if allowed.is_empty() => "none is declared".to_owned(),
        None => format!("use one of {}", listed(allowed)),
    }
}
