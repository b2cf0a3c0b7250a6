//! Builds definitions, for these tests and for those inside the crate.

use serde_json::{Value, json};

pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/packages");

/// A node that is a read-only agent with a text output, but for what `more` says.
pub fn agent(id: &str, prompt: &str, more: Value) -> Value {
    let mut node =
        json!({"id": id, "kind": "agent", "runtime": "codex", "access": "read_only", "prompt": prompt});
    node["output"] = json!({"type": "text"});
    for (field, value) in more.as_object().into_iter().flatten() {
        node[field] = value.clone();
    }
    node.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    node
}

pub fn reader(id: &str, prompt: &str) -> Value {
    agent(id, prompt, Value::Null)
}

pub fn chooser(id: &str, prompt: &str, choices: [&str; 2]) -> Value {
    agent(id, prompt, json!({"output": {"type": "choice", "choices": choices}}))
}

pub fn approval(id: &str) -> Value {
    json!({"id": id, "kind": "approval", "question": "Go on?"})
}

/// From words such as `a>b`, `a>b:input` and `a>b?choice`.
pub fn edges(text: &str) -> Value {
    let edge = |word: &str| {
        let (word, choice) = word.split_once('?').map_or((word, None), |(word, choice)| (word, Some(choice)));
        let (word, input) = word.split_once(':').map_or((word, None), |(word, input)| (word, Some(input)));
        let (from, to) = word.split_once('>').unwrap();
        let mut edge = json!({"from": from, "to": to, "input": input, "when": choice.map(|choice| json!({"choice": choice}))});
        edge.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        edge
    };
    text.split_whitespace().map(edge).collect()
}

pub fn definition(nodes: &[Value], edges_text: &str) -> Value {
    json!({"schemaVersion": 1, "workflow": {"id": "flow", "name": "Flow"}, "nodes": nodes, "edges": edges(edges_text)})
}

/// `work`, `review` and `decide`, where the review is the feedback.
pub fn repeat(id: &str, iterations: u8, decision_prompt: &str) -> Value {
    let nodes = [
        reader("work", "count work"),
        reader("review", "count review"),
        chooser("decide", decision_prompt, ["pass", "revise"]),
    ];
    json!({
        "id": id, "kind": "loop", "maxIterations": iterations,
        "body": {"nodes": nodes, "edges": edges("work>review:draft review>decide")},
        "decision": {"node": "decide", "passChoice": "pass", "reviseChoice": "revise"},
        "feedback": {"from": "review", "to": "work", "input": "notes"},
        "result": {"node": "work"},
    })
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
