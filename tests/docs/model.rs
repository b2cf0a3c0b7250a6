//! A model that does the least that each command of the docs needs to succeed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::common::mock_model::{Response, Seen};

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
        Response::structured(least_value(schema))
    } else if let Some(schema) = format_schema {
        Response::text(least_value(schema).to_string())
    } else if seen.system().contains("async def main") {
        Response::text(SCRIPT)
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
