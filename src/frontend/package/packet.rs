//! Decision Packet V1: a judgement that keeps evidence, inference and advice apart.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value, json};

const MAX_BYTES: usize = 65_536;

/// As JSON text.
pub(super) static SCHEMA: LazyLock<String> = LazyLock::new(|| schema().to_string());

fn schema() -> Value {
    let text = |longest: u32| json!({"type": "string", "minLength": 1, "maxLength": longest});
    let one_of = |words: &[&str]| json!({"type": "string", "enum": words});
    let list = |least: u32, items: Value| json!({"type": "array", "minItems": least, "items": items});
    let (name, prose) = (text(200), text(2000));
    let id = json!({"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"});
    let time = json!({"type": "string", "format": "date-time", "description": "In UTC, ending in Z"});
    let mut based_on = list(1, id.clone());
    based_on["description"] = "Ids of observations, each once".into();

    let metric = record(json!({
        "name": name,
        "value": {"type": ["string", "number", "boolean"]},
        "unit?": name,
        "source": record(json!({"label": name, "reference?": prose})),
        "asOf": time,
        "maturity": one_of(&["preliminary", "directional", "mature", "unknown"]),
    }));
    let mut observations = list(1, record(json!({"id": id, "summary": prose, "metrics": list(0, metric)})));
    observations["description"] = "The evidence. Ids are unique, and at least one has a metric".into();
    let status = one_of(&["pass", "fail", "unknown"]);
    record(json!({
        "kind": one_of(&["decision_packet"]),
        "packetVersion": {"type": "integer", "enum": [1]},
        "subject": record(json!({"type": name, "name": name, "id?": id})),
        "objective": prose,
        "observations": observations,
        "evaluation": record(json!({
            "summary": prose,
            "inferences": list(0, record(json!({"summary": prose, "basedOn": based_on}))),
            "guardrails": list(1, record(json!({"name": name, "status": status, "detail": prose, "basedOn": based_on}))),
        })),
        "recommendation": record(json!({"summary": prose, "rationale": prose})),
        "alternatives": list(1, record(json!({"summary": prose, "tradeoffs": prose}))),
        "risks": list(0, record(json!({"summary": prose, "severity": one_of(&["low", "medium", "high"])}))),
        "unknowns": list(0, record(json!({"summary": prose}))),
        "proposedActions": list(1, record(json!({"id": id, "summary": prose, "rationale": prose}))),
        "review": record(json!({"recommendedAt": time, "reason": prose})),
    }))
}

/// A closed object. A field whose name ends in `?` is optional.
fn record(fields: Value) -> Value {
    let fields = fields.as_object().into_iter().flatten();
    let required: Vec<_> = fields.clone().map(|(name, _)| name).filter(|name| !name.ends_with('?')).collect();
    let properties: Map<_, _> =
        fields.map(|(name, schema)| (name.trim_end_matches('?').to_owned(), schema.clone())).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// The parts of a packet that have rules beyond its schema.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Packet {
    observations: Vec<Identified>,
    evaluation: Evaluation,
    proposed_actions: Vec<Identified>,
    review: Timed,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
    #[serde(default)]
    metrics: Vec<Timed>,
}

#[derive(Deserialize)]
struct Evaluation {
    inferences: Vec<Citing>,
    guardrails: Vec<Citing>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Citing {
    based_on: Vec<String>,
}

#[derive(Deserialize)]
struct Timed {
    #[serde(rename = "asOf", alias = "recommendedAt")]
    time: String,
}

/// Checks a packet that meets its schema for what the schema cannot say.
pub fn check_packet(json: &str) -> Result<(), String> {
    if json.len() > MAX_BYTES {
        return Err(format!("the packet has {} bytes, and the limit is {MAX_BYTES}", json.len()));
    }
    let packet: Packet = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let observed = distinct(packet.observations.iter().map(|each| &each.id), "`observations`")?;
    distinct(packet.proposed_actions.iter().map(|each| &each.id), "`proposedActions`")?;
    for Citing { based_on } in packet.evaluation.inferences.iter().chain(&packet.evaluation.guardrails) {
        distinct(based_on.iter(), "one `basedOn`")?;
        if let Some(id) = based_on.iter().find(|id| !observed.contains(id)) {
            return Err(format!("`basedOn` cites {id:?}, which is the id of no observation"));
        }
    }
    let mut metrics = packet.observations.iter().flat_map(|each| &each.metrics).peekable();
    if metrics.peek().is_none() {
        return Err("no observation has a metric".into());
    }
    match metrics.chain([&packet.review]).find(|timed| !is_utc_time(&timed.time)) {
        Some(Timed { time }) => Err(format!("{time:?} is no UTC time such as \"2026-01-31T12:00:00Z\"")),
        None => Ok(()),
    }
}

fn distinct<'a>(ids: impl Iterator<Item = &'a String>, place: &str) -> Result<HashSet<&'a String>, String> {
    let mut seen = HashSet::new();
    for id in ids {
        if !seen.insert(id) {
            return Err(format!("the id {id:?} is in {place} twice"));
        }
    }
    Ok(seen)
}

/// The parser takes more of ISO 8601 than RFC 3339 does, so the punctuation is checked too.
fn is_utc_time(text: &str) -> bool {
    let has = |(offset, mark): (usize, u8)| text.as_bytes().get(offset) == Some(&mark);
    [(4, b'-'), (10, b'T'), (16, b':')].into_iter().all(has)
        && text.ends_with('Z')
        && text.parse::<jiff::Timestamp>().is_ok()
}
