//! Claude Code. Under `--restricted` its file tools stay in the workspace, so it keeps them.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::bill::usage_in;
use super::observed::{Observed, ProcessEnd};
use super::{LENDER, LENT_CALL_TIME, Launch, LaunchError, Program};
use crate::agent::tools::{Mode, ToolContext, protected_places, summarize_call};
use crate::agent::{Dollars, Ending, Message, Progress, ToolCall, Usage};

pub(super) const PROGRAM: Program = Program {
    provider: "claude-code",
    executable: "claude",
    package: "@anthropic-ai/claude-code",
    sign_in: "claude auth login",
    has_own,
    has_web_search: true,
    reports_turns: true,
    resolves_model: |model| model.is_none_or(|name| ALIASES.contains(&name.trim_end_matches("[1m]"))),
    prepare,
    read,
};

const EFFORT_VARIABLE: &str = "CLAUDE_CODE_EFFORT_LEVEL";
const ALIASES: [&str; 5] = ["default", "fable", "opus", "sonnet", "haiku"];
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
        // It is offered only where the user has chosen a provider.
        "web_search" => false,
        _ => OWN_TOOLS.iter().any(|(ours, _)| *ours == tool),
    }
}

fn prepare(command: &mut Command, launch: &Launch<'_>) -> Result<Option<String>, LaunchError> {
    let own: Vec<_> = OWN_TOOLS
        .iter()
        .filter(|(ours, _)| launch.own_tools.contains(ours))
        .map(|(_, theirs)| *theirs)
        .collect();
    let writes = launch.writes_unseen();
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
    if let Some(effort) = launch.effort {
        // The variable would go before the flag.
        command.args(["--effort", effort.as_str()]).env_remove(EFFORT_VARIABLE);
    }
    if let Some(url) = launch.base_url {
        command.env("ANTHROPIC_BASE_URL", url);
    }
    let server = |(name, url): (&str, _)| {
        (name.to_owned(), json!({"type": "http", "url": url, "headers": launch.lender.headers()}))
    };
    let servers: Map<_, _> = launch.lender.servers().into_iter().map(server).collect();
    command.arg("--mcp-config").arg(launch.write("mcp.json", json!({"mcpServers": servers}))?);
    Ok(None)
}

fn settings(launch: &Launch<'_>, writes: bool) -> Result<Value, LaunchError> {
    let own = launch.user_settings("CLAUDE_CONFIG_DIR", ".claude", "settings.json");
    // To go on without them would drop the user's deny rules, and the gateway that they chose.
    let own =
        own.as_deref().map(|text| text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty());
    let mut settings: Map<_, _> = serde_json::from_str(own.unwrap_or("{}")).map_err(|error| {
        LaunchError::UnreadableSettings { file: "Claude Code's settings.json", cause: error.to_string() }
    })?;
    let mut deny = settings
        .get("permissions")
        .and_then(|permissions| permissions["deny"].as_array())
        .cloned()
        .unwrap_or_default();
    settings.retain(|name, _| CARRIED_SETTINGS.contains(&name.as_str()));
    if let Some(Value::Object(variables)) = settings.get_mut("env") {
        let overridden =
            [launch.base_url.map(|_| "ANTHROPIC_BASE_URL"), launch.effort.map(|_| EFFORT_VARIABLE)];
        variables.retain(|name, _| !overridden.contains(&Some(name.as_str())));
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
    let servers = launch.lender.servers().into_keys().map(|name| format!("mcp__{name}"));
    let allow: Value = servers.chain(["WebSearch".to_owned()]).collect();
    settings.insert("permissions".to_owned(), json!({"allow": allow, "deny": deny}));
    // Its own tools do not wait for kinflow, so this is where a pause or a cap holds it.
    let (url, headers) = (launch.lender.hold_url(), launch.lender.headers());
    let hook = json!({"type": "http", "url": url, "headers": headers, "timeout": LENT_CALL_TIME.as_secs()});
    settings.insert("hooks".to_owned(), json!({"PostToolBatch": [{"hooks": [hook]}]}));
    Ok(settings.into())
}

fn usage(counts: &Value) -> Usage {
    let (read, written) = ("/cache_read_input_tokens", "/cache_creation_input_tokens");
    usage_in(counts, [&["/input_tokens", read, written], &[read], &[written], &["/output_tokens"]])
}

/// For a model that it does not know, Claude Code guesses a price.
fn own_cost(result: &Value) -> Option<Dollars> {
    let mut models = result["modelUsage"].as_object().into_iter().flat_map(Map::values);
    result["total_cost_usd"]
        .as_f64()
        .filter(|_| !models.any(|model| model["costBasis"] == "unknown"))
        .map(Dollars::from)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn read(event: &Value, observed: &mut Observed<'_>) {
    let blocks = || items(&event["message"]["content"]);
    match (text(&event["type"]), text(&event["subtype"])) {
        ("system", "init") if items(&event["mcp_servers"]).any(|server| server["status"] == "failed") => {
            observed.fail(None, "it could not connect to the tools that kinflow lends it");
        }
        ("system", "api_retry") => {
            let delay = Duration::from_millis(event["retry_delay_ms"].as_f64().unwrap_or(0.0) as u64);
            observed.retrying(event["error_status"].as_u64(), text(&event["error"]), delay);
        }
        ("rate_limit_event", _) => {
            let limit = &event["rate_limit_info"];
            let end = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
            observed.limit_end = end.and_then(|second| Timestamp::from_second(second).ok());
        }
        ("stream_event", _) => read_stream_event(&event["event"], observed),
        ("assistant", _)
            if event["is_api_error_message"] != true && event["message"]["model"] != "<synthetic>" =>
        {
            blocks().for_each(|block| read_reply_block(block, observed));
        }
        ("user", _) => {
            observed.was_asked_again |=
                blocks().any(|block| text(&block["text"]).contains("no visible output"));
            blocks()
                .filter(|block| block["type"] == "tool_result")
                .for_each(|block| read_result(block, observed));
        }
        ("result", subtype) => read_ending(event, subtype, observed),
        _ => {}
    }
}

/// Only these have a reply's final counts, and the reason why it stopped.
fn read_stream_event(event: &Value, observed: &mut Observed<'_>) {
    match text(&event["type"]) {
        "message_start" => {
            observed.answer.discard_words();
            observed.bill.begin_reply(usage(&event["message"]["usage"]));
            observed.bill.set_model(event["message"]["model"].as_str());
        }
        "message_delta" => {
            let reason = text(&event["delta"]["stop_reason"]);
            observed.bill.end_reply(usage(&event["usage"]), reason != "tool_use");
            if reason == "pause_turn" || reason == "tool_use" && !observed.answer.has_calls() {
                observed.answer.add_call(false);
            }
            observed.answer.end_reply(reason == "max_tokens");
        }
        _ => {}
    }
}

fn read_reply_block(block: &Value, observed: &mut Observed<'_>) {
    let words = observed.record_words(&block["text"]);
    observed.answer.add_words(words);
    if block["type"] != "tool_use" {
        return;
    }
    let (name, input) = (text(&block["name"]), &block["input"]);
    observed.answer.add_call(name == format!("mcp__{LENDER}__todos"));
    // Lent calls are recorded as they run.
    if !name.starts_with("mcp__") {
        let path = input.get("file_path").map(|path| json!({"path": path}));
        observed.supervisor.report(Progress::ToolCall(&summarize_call(name, path.as_ref().unwrap_or(input))));
        let id = text(&block["id"]).to_owned();
        observed.record_call(ToolCall { id, name: name.to_owned(), arguments: input.to_string() });
    }
}

fn read_result(block: &Value, observed: &mut Observed<'_>) {
    observed.answer.end_reply_with_calls();
    let Some(call) = observed.own_call(text(&block["tool_use_id"])) else { return };
    let content = &block["content"];
    let content = content
        .as_str()
        .map_or_else(|| items(content).map(|part| text(&part["text"])).collect(), String::from);
    let has_failed = block["is_error"] == true;
    if let Some((ours, _)) = OWN_TOOLS.iter().find(|(_, theirs)| *theirs == call.name && !has_failed) {
        observed.context.note_tool_result(ours, &content);
    }
    let result = Message::tool(&call.id, content, has_failed);
    observed.record_result(call, result);
}

fn read_ending(event: &Value, subtype: &str, observed: &mut Observed<'_>) {
    observed.bill.settle(Usage { cost_usd: own_cost(event), ..usage(&event["usage"]) });
    let last_words = event["result"].as_str();
    match text(&event["stop_reason"]) {
        _ if subtype == "error_max_turns" => observed.hit_turn_cap(),
        "refusal" => observed.stop(Ending::refused()),
        // The subtype says `success` even then.
        _ if event["is_error"] == true => {
            let message = last_words.or(event["errors"][0].as_str()).unwrap_or(subtype);
            observed.fail(event["api_error_status"].as_u64(), message);
        }
        "max_tokens" => {
            observed.answer.end_reply(true);
            observed.end_with(ProcessEnd::Cut);
        }
        "pause_turn" | "tool_use" => observed.end_with(ProcessEnd::Unfinished),
        _ => {
            // A version that reports no replies gives its answer only here.
            if matches!(observed.transcript.last(), Some(Message::User { .. })) {
                let words = observed.record_words(&event["result"]);
                observed.answer.add_words(words);
            }
            observed.end_with(ProcessEnd::Finished);
        }
    }
}
