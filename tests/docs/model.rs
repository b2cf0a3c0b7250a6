//! A model that plays the guide's jobs, and else does the least that a command needs to succeed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::common::mock_model::{Response, Seen};
use crate::project::{BUG, MENDED};

const DEFECT: &str = "The comparison is reversed, so old sessions never expire.";
const SCRIPT: &str = "```python\nasync def main():\n    return await agent('Look.')\n```";

pub fn respond(seen: &Seen) -> Response {
    let tools = seen.body["tools"].as_array().into_iter().flatten();
    let tool_schema = (tools.map(|tool| tool.get("function").unwrap_or(tool)))
        .find(|tool| tool["name"] == "structured_output")
        .and_then(|tool| tool.get("parameters").or(tool.get("input_schema")));
    let formats = ["/response_format/json_schema/schema", "/output_config/format/schema"];
    let format_schema = formats.iter().find_map(|place| seen.body.pointer(place));
    if seen.prompt() == "Fail once." && seen.earlier == 0 {
        Response::status(400, "refused")
    } else if seen.prompt() == "Take long." {
        Response::text("Done.").after(Duration::from_secs(600))
    } else if let Some(schema) = tool_schema.filter(|_| seen.tool_results().is_empty() || seen.is_forced()) {
        Response::structured(value_for(seen, schema))
    } else if let Some(schema) = format_schema {
        Response::text(value_for(seen, schema).to_string())
    } else if seen.system().contains("async def main") {
        Response::text(SCRIPT)
    } else if let Some((tool, arguments, answer)) = job(&seen.prompt()) {
        if seen.tool_results().is_empty() { Response::call(tool, arguments) } else { Response::text(answer) }
    } else if seen.tool_names().iter().any(|name| name == "write_file") && seen.tool_results().is_empty() {
        // A name of its own, so that worktrees merge without a conflict.
        Response::call(
            "write_file",
            json!({"path": format!("{}.txt", fastrand::u64(..)), "content": "new\n"}),
        )
    } else {
        Response::text("Done.")
    }
}

/// One tool call, and the answer after it.
fn job(prompt: &str) -> Option<(&'static str, Value, &'static str)> {
    let is_auth = prompt.contains("src/auth.py");
    let path = if is_auth { "src/auth.py" } else { "src/session.py" };
    let edit = |old: &str, new: &str| json!({"path": path, "old_string": old, "new_string": new});
    if prompt.starts_with("List the bugs") {
        Some(("read_file", json!({"path": path}), if is_auth { "No bugs." } else { DEFECT }))
    } else if prompt.starts_with("A check fails") {
        Some((
            "edit_file",
            edit(BUG, MENDED),
            "The comparison in is_expired was reversed. I turned it round.",
        ))
    } else if prompt.contains("add type hints") && is_auth {
        Some(("edit_file", edit("(user):", "(user: dict) -> bool:"), "Annotated can_log_in."))
    } else if prompt.contains("add type hints") {
        Some((
            "edit_file",
            edit("(session, now):", "(session: dict, now: int) -> bool:"),
            "Annotated is_expired.",
        ))
    } else {
        None
    }
}

fn value_for(seen: &Seen, schema: &Value) -> Value {
    let prompt = seen.prompt();
    if prompt.starts_with("Review one file of a branch") {
        json!({"findings": [{
            "severity": "high",
            "location": "src/session.py:2",
            "title": DEFECT,
            "evidence": "is_expired({\"expires\": 0}, 3600) is False.",
            "fix": "Compare with >=.",
        }]})
    } else if prompt.starts_with("A reviewer of a branch") {
        json!({"reason": "No caller checks the time.", "confirmed": true, "severity": "high"})
    } else if prompt.starts_with("Classify") {
        let kinds = [("crash", "bug"), ("add", "feature"), ("?", "question")];
        json!({"kind": kinds.iter().find(|(sign, _)| prompt.contains(sign)).map(|(_, kind)| kind)})
    } else {
        least_value(schema)
    }
}

fn least_value(schema: &Value) -> Value {
    match schema["type"].as_str() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("object") => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.map(|(name, property)| (name.clone(), least_value(property))).collect()
        }
        Some("array") => {
            (0..schema["minItems"].as_u64().unwrap_or(1)).map(|_| least_value(&schema["items"])).collect()
        }
        Some("integer" | "number") => json!(1),
        Some("boolean") => json!(true),
        Some("string") => json!("text"),
        _ => Value::Null,
    }
}
