//! opencode. Its file tools follow a symlink out of the workspace and its shell has no sandbox, so
//! it works through lent tools alone.

use serde_json::{Value, json};
use tokio::process::Command;

use super::session::{Session, tokens};
use super::{LENDER, LENT_CALL_TIME, Launch, Program};
use crate::agent::{Ending, Usage};

pub(super) const PROGRAM: Program = Program {
    provider: "opencode",
    executable: "opencode",
    package: "opencode-ai",
    sign_in: "opencode auth login",
    has_own: |_, _| false,
    counts_turns: true,
    prepare,
    read,
};

fn prepare(command: &mut Command, launch: &Launch<'_>) -> Result<(), String> {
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
    if let Some((url, token)) = launch.lender {
        let (headers, timeout) =
            (json!({"Authorization": format!("Bearer {token}")}), LENT_CALL_TIME.as_millis() as u64);
        config["mcp"] = json!({LENDER: {"type": "remote", "url": url, "headers": headers, "oauth": false, "timeout": timeout}});
    }
    let mut model = launch.model.map(String::from);
    if let Some(url) = launch.base_url {
        let name = launch
            .model
            .filter(|name| !name.contains('{'))
            .ok_or("with --base-url, name the model: opencode:NAME")?;
        let options = json!({"baseURL": url, "apiKey": "{env:OPENAI_API_KEY}"});
        config["provider"] =
            json!({LENDER: {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {name: {}}}});
        model = Some(format!("{LENDER}/{name}"));
    }
    command
        // With a title, it spends no request on making one.
        .args(["run", "--pure", "--format", "json", "--agent", LENDER, "--title", LENDER])
        .args(model.map(|model| format!("--model={model}")))
        .env("OPENCODE_CONFIG_CONTENT", config.to_string())
        .env("OPENCODE_DISABLE_PROJECT_CONFIG", "1")
        // Processes that start together fight over the lock of a shared database.
        .env("OPENCODE_DB", launch.folder.join("opencode.db"));
    Ok(())
}

/// There is no closing event: the answer is whole when a step finishes without a call.
fn read(event: &Value, session: &Session<'_>) {
    let part = &event["part"];
    match event["type"].as_str().unwrap_or_default() {
        "text" => session.say(&part["text"]),
        "step_finish" => {
            let input_tokens = tokens(&part["tokens"], &["/input", "/cache/read", "/cache/write"]);
            session.add_usage(
                &part["id"],
                Usage {
                    input_tokens,
                    output_tokens: tokens(&part["tokens"], &["/output", "/reasoning"]),
                    ..Usage::default()
                },
            );
            match part["reason"].as_str().unwrap_or("stop") {
                "stop" => session.finish(None),
                "tool-calls" => session.count_turn(),
                "length" => session.end(Ending::cut_at_limit()),
                "content-filter" => session.end(Ending::refused()),
                _ => {}
            }
        }
        "error" => {
            let (name, data) = (event["error"]["name"].as_str().unwrap_or_default(), &event["error"]["data"]);
            session.fail(
                data["statusCode"].as_u64(),
                &format!("{name}: {}", data["message"].as_str().unwrap_or_default()),
            );
        }
        _ => {}
    }
}
