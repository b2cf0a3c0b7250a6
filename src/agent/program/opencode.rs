//! opencode. Its file tools follow a symlink out of the workspace and its shell has no sandbox, so
//! it works through lent tools alone.

use serde_json::{Value, json};
use tokio::process::Command;

use super::bill::usage_in;
use super::observed::{Observed, ProcessEnd};
use super::{LENDER, LENT_CALL_TIME, Launch, LaunchError, Program};
use crate::agent::wire::limit_end;
use crate::agent::{Dollars, Ending, Usage};

pub(super) const PROGRAM: Program = Program {
    provider: "opencode",
    executable: "opencode",
    package: "opencode-ai",
    sign_in: "opencode auth login",
    has_own: |_, _| false,
    has_web_search: false,
    reports_turns: true,
    resolves_model: |_| false,
    prepare,
    read,
};

fn prepare(command: &mut Command, launch: &Launch<'_>) -> Result<Option<String>, LaunchError> {
    // The last rule that matches decides.
    let permission = json!({"*": "deny", format!("{LENDER}_*"): "allow"});
    // By file, because `{env:…}` and `{file:…}` are expanded in the config's own text.
    let prompt = format!("{{file:{}}}", launch.write("system-prompt.md", launch.system_prompt)?.display());
    let inherited = std::env::var("OPENCODE_CONFIG_CONTENT")
        .ok()
        .and_then(|text| serde_json::from_str::<Value>(&text).ok());
    let mut config = json!({
        "share": "disabled",
        "autoupdate": false,
        "snapshot": false,
        "permission": permission,
        "agent": {LENDER: {"mode": "primary", "prompt": prompt, "permission": permission}},
    });
    for name in ["model", "provider"] {
        if let Some(value) = inherited.as_ref().and_then(|inherited| inherited.get(name)) {
            config[name] = value.clone();
        }
    }
    for (name, url) in launch.lender.servers() {
        // A server of the same name in the user's own config would be merged with this one.
        let name = if name == LENDER { name.to_owned() } else { format!("{LENDER}_{name}") };
        let (headers, timeout) = (launch.lender.headers(), LENT_CALL_TIME.as_millis() as u64);
        config["mcp"][name] =
            json!({"type": "remote", "url": url, "headers": headers, "oauth": false, "timeout": timeout});
    }
    let effort = launch.effort.map(|effort| effort.as_str());
    let mut model = launch.model.map(String::from);
    if let Some(url) = launch.base_url {
        let name = launch
            .model
            .filter(|name| !name.contains('{'))
            .ok_or(LaunchError::NeedsModelName(PROGRAM.provider))?;
        let definition =
            effort.map_or(json!({}), |level| json!({"variants": {level: {"reasoningEffort": level}}}));
        let options = json!({"baseURL": url, "apiKey": "{env:OPENAI_API_KEY}"});
        config["provider"] = json!({LENDER: {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {name: definition}}});
        model = Some(format!("{LENDER}/{name}"));
    }
    command
        // With a title, it spends no request on making one.
        .args(["run", "--pure", "--format", "json", "--agent", LENDER, "--title", LENDER])
        .args(model.map(|model| format!("--model={model}")))
        .args(effort.map(|level| format!("--variant={level}")))
        .env("OPENCODE_CONFIG_CONTENT", config.to_string())
        .env("OPENCODE_DISABLE_PROJECT_CONFIG", "1")
        // Processes that start together fight over the lock of a shared database.
        .env("OPENCODE_DB", launch.folder.join("opencode.db"));
    Ok(None)
}

/// There is no closing event: the answer is whole when a step finishes without a call.
fn read(event: &Value, observed: &mut Observed<'_>) {
    let part = &event["part"];
    match event["type"].as_str().unwrap_or_default() {
        "text" => {
            let words = observed.record_words(&part["text"]);
            observed.answer.add_words(words);
        }
        "tool_use" => observed.answer.add_call(part["tool"] == format!("{LENDER}_todos")),
        "step_finish" => {
            let (read, written) = ("/cache/read", "/cache/write");
            let usage = usage_in(
                &part["tokens"],
                [&["/input", read, written], &[read], &[written], &["/output", "/reasoning"]],
            );
            // It says 0 for a price that it does not know.
            let cost_usd = part["cost"].as_f64().filter(|cost| *cost > 0.0).map(Dollars::from);
            observed.bill.add(Usage { cost_usd, ..usage });
            let reason = part["reason"].as_str().unwrap_or("stop");
            let has_calls = observed.answer.has_calls();
            if !has_calls && !matches!(reason, "stop" | "length") {
                observed.answer.discard_words();
            }
            observed.answer.end_reply(reason == "length");
            match reason {
                "content-filter" => observed.stop(Ending::refused()),
                _ if has_calls || reason == "tool-calls" => {
                    observed.end.take_if(|end| !end.is_stopped());
                    observed.count_turn();
                }
                "stop" => observed.end_with(ProcessEnd::Finished),
                "length" => observed.end_with(ProcessEnd::Cut),
                _ => observed.end_with(ProcessEnd::Unfinished),
            }
        }
        "error" => {
            let (name, data) = (event["error"]["name"].as_str().unwrap_or_default(), &event["error"]["data"]);
            observed.limit_end = data["responseBody"].as_str().and_then(limit_end);
            let message = format!("{name}: {}", data["message"].as_str().unwrap_or_default());
            observed.fail(data["statusCode"].as_u64(), &message);
        }
        _ => {}
    }
}
