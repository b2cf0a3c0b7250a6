//! What the lines of a journal say.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::line::{push_json, push_number, push_string, seal};
use crate::agent::Usage;
use crate::agent::tools::Footprint;
use crate::run::{AgentCounts, Caps, Event, Revision, RunId, RunInfo, Status, StoreError, Timed};

pub const VERSION: u64 = 1;

/// The first half of a SHA-256 over everything that shapes an answer. It stays in hex, as a journal
/// has it, because decoding is slow beside the rest of loading one.
pub type Hash = [u8; 32];

/// The lines that are not events.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Run(Header),
    Script(Script),
    /// The entries above came from earlier runs.
    Carried,
    #[serde(skip_serializing)]
    Answer(EntryRecord),
    #[serde(skip_serializing)]
    Simulated(EntryRecord),
    #[serde(skip_serializing)]
    Failure(EntryRecord),
    #[serde(skip_serializing)]
    Replayed(ReplayedRecord),
    /// The last line. A list of runs reads nothing else.
    End(RunSummary),
    #[serde(untagged)]
    Event(Timed<Event<'static>>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    pub version: u64,
    #[serde(flatten)]
    pub info: RunInfo,
    /// Entries with a lower number are carried from earlier runs.
    pub first_entry: u64,
}

/// Looks past the checksum, which a later version may compute in another way.
pub fn check_version(id: &RunId, journal: &[u8]) -> Result<(), StoreError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    match serde_json::Deserializer::from_slice(journal).into_iter().next() {
        Some(Ok(Versioned { version })) if version > VERSION => Err(StoreError::Newer(id.clone(), version)),
        _ => Ok(()),
    }
}

/// What a run ran. A stored approval holds a digest of its JSON, so a new field is left out when unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    pub source: String,
    pub args: String,
    pub caps: Caps,
    /// Set when `source` is a package's `WORKFLOW.yaml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub simulation: Option<Simulation>,
    /// The values for the parameters of `main`, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<(String, String)>,
    /// The source of each workflow that the script calls, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub linked: BTreeMap<String, String>,
}

/// How a simulator was tuned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Simulation {
    pub seed: u64,
    pub fail_rate: f64,
    /// What the file of fixed answers held.
    pub answers: Option<String>,
}

/// One row of a list of runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSummary {
    #[serde(flatten)]
    pub info: RunInfo,
    pub status: Status,
    pub elapsed_ms: u64,
    /// The latest phase.
    pub phase: Option<String>,
    /// How many different phases it has been in.
    pub phases_reached: usize,
    pub agents: AgentCounts,
    pub in_flight: u64,
    pub usage: Usage,
    /// What its replayed answers cost when they were paid for.
    pub saved: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Answer,
    Simulated,
    Failure,
}

/// What stands between an entry and its replay, beyond its key.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(skip_serializing_if = "Footprint::is_empty")]
    pub footprint: Footprint,
    /// Why it is never replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never: Option<String>,
    /// The run that holds its transcript, and whose artifact paths are in its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<RunId>,
}

#[derive(Clone, Copy, Debug)]
pub enum Value<T> {
    Text(T),
    Json(T),
}

/// How a live call ended, as it is read for a person.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct EntryRecord {
    pub entry: u64,
    pub path: String,
    pub terms: Origin,
    pub text: Option<String>,
    pub json: Option<String>,
    pub raw: Option<String>,
    pub agent: usize,
    pub label: Option<String>,
    pub phase: Option<String>,
    pub prompt: String,
    pub not_replayed: Option<String>,
    pub took_ms: u64,
    pub ms: u64,
}

/// The part of [`Terms`] that a reader needs.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Origin {
    pub origin: Option<RunId>,
}

/// How a live call ended, as it is written. A wide fan-out spends much of its time here.
pub struct NewEntry<'a> {
    pub kind: EntryKind,
    pub hash: Hash,
    pub path: &'a str,
    pub terms: Option<&'a Terms>,
    pub value: Value<&'a str>,
    /// The answer that did not meet its schema.
    pub raw: Option<&'a str>,
    pub agent: usize,
    pub label: Option<&'a str>,
    pub phase: Option<&'a str>,
    pub prompt: &'a str,
    pub not_replayed: Option<&'a str>,
    pub usage: Usage,
    pub took_ms: u64,
    pub ms: u64,
}

impl NewEntry<'_> {
    pub(super) fn push(&self, buffer: &mut Vec<u8>, entry: u64) {
        let start = buffer.len();
        let opening = match self.kind {
            EntryKind::Answer => r#"{"type":"answer","entry":"#,
            EntryKind::Simulated => r#"{"type":"simulated","entry":"#,
            EntryKind::Failure => r#"{"type":"failure","entry":"#,
        };
        push_number(buffer, opening, entry);
        buffer.extend_from_slice(br#","hash":""#);
        buffer.extend_from_slice(&self.hash);
        buffer.push(b'"');
        push_string(buffer, r#","path":"#, self.path);
        if let Some(terms) = self.terms {
            buffer.extend_from_slice(br#","terms":"#);
            push_json(buffer, terms);
        }
        match self.value {
            Value::Text(text) => push_string(buffer, r#","text":"#, text),
            Value::Json(json) => push_string(buffer, r#","json":"#, json),
        }
        push_optional(buffer, r#","raw":"#, self.raw);
        push_number(buffer, r#","agent":"#, self.agent as u64);
        push_optional(buffer, r#","label":"#, self.label);
        push_optional(buffer, r#","phase":"#, self.phase);
        push_string(buffer, r#","prompt":"#, self.prompt);
        push_optional(buffer, r#","not_replayed":"#, self.not_replayed);
        if self.usage != Usage::default() {
            buffer.extend_from_slice(br#","usage":"#);
            push_json(buffer, &self.usage);
        }
        if self.took_ms > 0 {
            push_number(buffer, r#","took_ms":"#, self.took_ms);
        }
        push_number(buffer, r#","ms":"#, self.ms);
        seal(buffer, start);
    }
}

/// A carried entry served a call.
#[derive(Debug, Deserialize)]
pub struct ReplayedRecord<T = String> {
    pub entry: u64,
    /// Set when the call borrowed the entry, which goes by this path from now on.
    pub path: Option<T>,
    pub agent: usize,
    pub label: Option<T>,
    pub phase: Option<T>,
    pub ms: u64,
}

impl ReplayedRecord<&str> {
    pub(super) fn push(&self, buffer: &mut Vec<u8>) {
        let start = buffer.len();
        push_number(buffer, r#"{"type":"replayed","entry":"#, self.entry);
        push_optional(buffer, r#","path":"#, self.path);
        push_number(buffer, r#","agent":"#, self.agent as u64);
        push_optional(buffer, r#","label":"#, self.label);
        push_optional(buffer, r#","phase":"#, self.phase);
        push_number(buffer, r#","ms":"#, self.ms);
        seal(buffer, start);
    }
}

#[inline]
fn push_optional(buffer: &mut Vec<u8>, key: &str, text: Option<&str>) {
    if let Some(text) = text {
        push_string(buffer, key, text);
    }
}
