//! Claude Code. Under `--restricted` its file tools stay in the workspace, so it keeps them.

use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::session::{Session, tokens};
use super::{LENDER, LENT_CALL_TIME, Launch, Program};
use crate::agent::tools::{Mode, ToolContext, protected_places, summarize_call};
use crate::agent::{Ending, Progress, ToolCall, Usage};

pub(super) const PROGRAM: Program = Program {
    provider: "claude-code",
    executable: "claude",
    package: "@anthropic-ai/claude-code",
    sign_in: "claude auth login",
    has_own,
    counts_turns: true,
    prepare,
    read,
};

const OWN_TOOLS: [(&str, &str); 6] = [
    ("read_file", "Read"),
    ("glob", "Glob"),
    ("grep", "Grep"),
    ("write_file", "Write"),
    ("edit_file", "Edit"),
    ("web_search", "WebSearch"),
];
/// The user's settings that say how to reach a model. The others could add hooks or permissions.
const CARRIED_SETTINGS: [&str; 6] =
    ["env", "model", "effortLevel", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport"];

fn has_own(tool: &str, context: &ToolContext) -> bool {
    match tool {
        // Only the lent ones can ask, or be refused.
        "write_file" | "edit_file" => context.settings().mode == Mode::Auto,
        "web_search" => context.settings().web.search.is_none(),
        _ => OWN_TOOLS.iter().any(|(ours, _)| *ours == tool),
    }
}

fn prepare(command: &mut Command, launch: &Launch<'_>) -> Result<(), String> {
    let own: Vec<_> = OWN_TOOLS
        .iter()
        .filter(|(ours, _)| launch.own_tools.contains(ours))
        .map(|(_, theirs)| *theirs)
        .collect();
    let writes = own.contains(&"Write") || own.contains(&"Edit");
    if writes {
        launch.context.expect_unseen_writes().map_err(|error| error.to_string())?;
    }
    command
        .args(["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"])
        .args(["--restricted", "--strict-mcp-config", "--setting-sources", "", "--disable-slash-commands"])
        .args(["--no-session-persistence", "--tools", &own.join(",")])
        .args([
            "--permission-mode",
            if writes { "acceptEdits" } else { "dontAsk" },
            "--permission-prompts",
            "none",
        ])
        .args(["--max-turns", &launch.max_turns.to_string()])
        .arg("--system-prompt-file")
        .arg(launch.write("system-prompt.md", launch.system_prompt)?)
        .arg("--settings")
        .arg(launch.write("settings.json", settings(launch, writes)?)?)
        .env("MCP_TOOL_TIMEOUT", LENT_CALL_TIME.as_millis().to_string())
        .env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1")
        // Otherwise `@path` in a prompt, which may be another model's words, pulls that file in.
        .env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1")
        // Set when kinflow itself runs under Claude Code.
        .env_remove("CLAUDECODE");
    if std::env::var_os("CLAUDE_CODE_MAX_RETRIES").is_none() {
        command.env("CLAUDE_CODE_MAX_RETRIES", "4");
    }
    if let Some(model) = launch.model {
        command.arg(format!("--model={model}"));
    }
    if let Some(url) = launch.base_url {
        command.env("ANTHROPIC_BASE_URL", url);
    }
    if let Some((url, token)) = launch.lender {
        let server =
            json!({"type": "http", "url": url, "headers": {"Authorization": format!("Bearer {token}")}});
        command.arg("--mcp-config").arg(launch.write("mcp.json", json!({"mcpServers": {LENDER: server}}))?);
    }
    Ok(())
}

fn settings(launch: &Launch<'_>, writes: bool) -> Result<Value, String> {
    let own = launch.user_settings("CLAUDE_CONFIG_DIR", ".claude", "settings.json");
    // To go on without them would drop the user's deny rules, and the gateway that they chose.
    let own =
        own.as_deref().map(|text| text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty());
    let mut settings: Map<_, _> = serde_json::from_str(own.unwrap_or("{}"))
        .map_err(|error| format!("Claude Code's settings.json cannot be read: {error}"))?;
    let mut deny = settings
        .get("permissions")
        .and_then(|permissions| permissions["deny"].as_array())
        .cloned()
        .unwrap_or_default();
    settings.retain(|name, _| CARRIED_SETTINGS.contains(&name.as_str()));
    if let (Some(_), Some(Value::Object(variables))) = (launch.base_url, settings.get_mut("env")) {
        variables.remove("ANTHROPIC_BASE_URL");
    }
    deny.push("Read(.kin/runs/**)".into());
    if writes {
        deny.extend([".git", ".kin", ".claude", ".agents"].map(|name| format!("Edit(**/{name}/**)").into()));
        let root = launch.context.workspace().root();
        let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        for place in protected_places(&root, launch.context.settings()) {
            let Some(inside) = place.strip_prefix(&root).ok().and_then(|inside| inside.to_str()) else {
                continue;
            };
            let pattern: String =
                inside.chars().map(|each| if "[]()*!\\".contains(each) { '?' } else { each }).collect();
            deny.extend([format!("Edit(./{pattern})").into(), format!("Edit(./{pattern}/**)").into()]);
        }
    }
    settings.insert(
        "permissions".to_owned(),
        json!({"allow": [format!("mcp__{LENDER}"), "WebSearch"], "deny": deny}),
    );
    Ok(settings.into())
}

fn usage(counts: &Value) -> Usage {
    let input_tokens =
        tokens(counts, &["/input_tokens", "/cache_creation_input_tokens", "/cache_read_input_tokens"]);
    Usage { input_tokens, output_tokens: tokens(counts, &["/output_tokens"]), ..Usage::default() }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn read(event: &Value, session: &Session<'_>) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let blocks = || items(&event["message"]["content"]);
    match (event["type"].as_str().unwrap_or_default(), event["subtype"].as_str().unwrap_or_default()) {
        ("system", "init") if items(&event["mcp_servers"]).any(|server| server["status"] == "failed") => {
            session.fail(None, "it could not connect to the tools that kinflow lends it");
        }
        ("system", "api_retry") => {
            let delay = Duration::from_millis(event["retry_delay_ms"].as_f64().unwrap_or(0.0) as u64);
            session.retrying(event["error_status"].as_u64(), &text(&event["error"]), delay);
        }
        ("assistant", _) if event["is_api_error_message"] != true => {
            session.add_usage(&event["message"]["id"], usage(&event["message"]["usage"]));
            for block in blocks() {
                session.say(&block["text"]);
                let name = text(&block["name"]);
                // Lent calls are recorded as they run.
                if block["type"] == "tool_use" && !name.starts_with("mcp__") {
                    if name == "Write" || name == "Edit" {
                        session.note_write();
                    }
                    let subject = block["input"].get("file_path").map(|path| json!({"path": path}));
                    session.report(Progress::ToolCall(&summarize_call(
                        &name,
                        subject.as_ref().unwrap_or(&block["input"]),
                    )));
                    session.record_call(ToolCall {
                        id: text(&block["id"]),
                        name,
                        arguments: block["input"].to_string(),
                    });
                }
            }
        }
        ("user", _) => {
            for block in blocks().filter(|block| block["type"] == "tool_result") {
                let content =
                    block["content"].as_str().map_or_else(|| block["content"].to_string(), String::from);
                session.record_result(text(&block["tool_use_id"]), content, block["is_error"] == true);
            }
        }
        ("result", subtype) => {
            session.settle_usage(usage(&event["usage"]));
            match event["result"].as_str() {
                _ if subtype == "error_max_turns" => session.hit_turn_cap(),
                // The subtype says `success` even then.
                message if event["is_error"] == true => {
                    session.fail(
                        event["api_error_status"].as_u64(),
                        message.or(event["errors"][0].as_str()).unwrap_or(subtype),
                    );
                }
                _ if event["stop_reason"] == "max_tokens" => session.end(Ending::cut_at_limit()),
                _ if event["stop_reason"] == "refusal" => session.end(Ending::refused()),
                answer => session.finish(answer),
            }
        }
        _ => {}
    }
}
