//! Codex. Its shell reads the whole disk, and `workspace-write` opens `.kin/` yet forbids a commit,
//! so it always runs `read-only` with no shell, and works through lent tools.

use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;
use toml::{Table, toml};

use super::bill::usage_in;
use super::observed::{Observed, ProcessEnd};
use super::{LENDER, LENT_CALL_TIME, Launch, LaunchError, Program};
use crate::agent::Ending;

pub(super) const PROGRAM: Program = Program {
    provider: "codex",
    executable: "codex",
    package: "@openai/codex",
    sign_in: "codex login",
    has_own: |_, _| false,
    has_web_search: true,
    reports_turns: false,
    resolves_model: |_| false,
    prepare,
    read,
};

/// No setting hides that tool.
const NO_PATCHES: &str =
    "apply_patch is switched off: if you may change files, another of your tools does it.";
const TOKEN_VARIABLE: &str = "KINFLOW_LENDER_TOKEN";
const DISABLED_FEATURES: &str = "shell_tool view_image multi_agent apps plugins hooks goals image_generation sleep_tool unbounded_connection_retries";
/// The user's settings that say how to reach a model. The others could add servers, hooks or permissions.
const CARRIED_SETTINGS: &str = "model model_provider model_reasoning_effort service_tier openai_base_url chatgpt_base_url \
    cli_auth_credentials_store forced_login_method analytics";

fn prepare(command: &mut Command, launch: &Launch<'_>) -> Result<Option<String>, LaunchError> {
    command.args([
        "exec",
        "--json",
        "-s",
        "read-only",
        "--skip-git-repo-check",
        "--ephemeral",
        "--ignore-user-config",
        "--ignore-rules",
    ]);
    command.args(DISABLED_FEATURES.split(' ').flat_map(|feature| ["--disable", feature]));
    let mut settings = connection_settings(command, launch)?;
    let instructions =
        launch.write("instructions.md", format!("{}\n\n{NO_PATCHES}", launch.system_prompt))?;
    let instructions = instructions.to_string_lossy();
    let search = if launch.own_tools.contains(&"web_search") { "live" } else { "disabled" };
    settings.extend(toml! {
        approval_policy = "never"
        web_search = search
        model_instructions_file = (instructions.as_ref())
        // The sandbox binds only Codex's own tools; told of it, a model would not try the lent ones.
        include_permissions_instructions = false
        agents = { enabled = false }
        // The system prompt has the project's instructions already.
        project_doc_max_bytes = 0
        // Lent results are bounded already. For a model that it does not know, Codex keeps only 10 KB.
        tool_output_token_limit = 16000
    });
    if let Some(effort) = launch.effort {
        settings.insert("model_reasoning_effort".to_owned(), effort.as_str().into());
    }
    for (name, url) in launch.lender.servers() {
        let server = toml! {
            url = url
            bearer_token_env_var = TOKEN_VARIABLE
            required = true
            // Otherwise the model sees only that there is such a server.
            omit_tools_from = ["deferred"]
            default_tools_approval_mode = "approve"
            tool_timeout_sec = (LENT_CALL_TIME.as_secs_f64())
        };
        settings.insert(format!("mcp_servers.{name}"), server.into());
    }
    command.env(TOKEN_VARIABLE, &launch.lender.token);
    let configured_model = settings.get("model").and_then(toml::Value::as_str).map(String::from);
    for (name, value) in settings {
        command.arg("-c").arg(format!("{name}={value}"));
    }
    command.args(launch.model.map(|model| format!("--model={model}"))).arg("-");
    Ok(configured_model)
}

fn connection_settings(command: &mut Command, launch: &Launch<'_>) -> Result<Table, LaunchError> {
    let own = launch.user_settings("CODEX_HOME", ".codex", "config.toml").unwrap_or_default();
    let mut settings: Table = own.parse().map_err(|error: toml::de::Error| {
        LaunchError::UnreadableSettings { file: "Codex's config.toml", cause: error.message().to_owned() }
    })?;
    let chosen = settings.get("model_provider").and_then(toml::Value::as_str).unwrap_or_default().to_owned();
    let provider = settings.get("model_providers").and_then(|all| all.get(&chosen)?.as_table()).cloned();
    settings.retain(|name, _| CARRIED_SETTINGS.split(' ').any(|carried| carried == name));
    let (name, mut provider) = match (launch.base_url, provider) {
        (Some(url), _) => {
            let mut provider = toml! { name = LENDER base_url = url };
            if std::env::var_os("OPENAI_API_KEY").is_some() {
                provider.insert("env_key".to_owned(), "OPENAI_API_KEY".into());
            }
            (LENDER.to_owned(), provider)
        }
        (None, Some(provider)) => (chosen, provider),
        (None, None) => return Ok(settings),
    };
    // Anyone on the machine can read arguments, so secrets travel in the environment.
    let mut by_variable = |index: usize, secret: &toml::Value| {
        let variable = format!("KINFLOW_CODEX_SECRET_{index}");
        command.env(&variable, secret.as_str().unwrap_or_default());
        toml::Value::from(variable)
    };
    if let Some(token) = provider.remove("experimental_bearer_token") {
        provider.insert("env_key".to_owned(), by_variable(0, &token));
    }
    if let Some(toml::Value::Table(headers)) = provider.remove("http_headers")
        && let Some(named) = provider.entry("env_http_headers").or_insert(Table::new().into()).as_table_mut()
    {
        named.extend(
            headers
                .into_iter()
                .enumerate()
                .map(|(index, (header, value))| (header, by_variable(index + 1, &value))),
        );
    }
    settings.insert("model_provider".to_owned(), name.as_str().into());
    settings.insert("model_providers".to_owned(), Table::from_iter([(name, provider.into())]).into());
    Ok(settings)
}

/// No event marks the end of a reply, so each call stands for one.
fn read(event: &Value, observed: &mut Observed<'_>) {
    let message = event["message"].as_str().or(event["error"]["message"].as_str()).unwrap_or_default();
    let item = &event["item"];
    match (event["type"].as_str().unwrap_or_default(), item["type"].as_str().unwrap_or_default()) {
        ("item.completed", "agent_message") => {
            let words = observed.record_words(&item["text"]);
            observed.answer.replace_words(words);
        }
        ("item.completed", "mcp_tool_call" | "web_search" | "file_change" | "command_execution") => {
            observed.answer.add_call(item["server"] == LENDER && item["tool"] == "todos");
            observed.answer.end_reply(false);
        }
        // Only `turn.failed` is a failure.
        ("error", _) if message.starts_with("Reconnecting") => {
            observed.retrying(status_in(message), message, Duration::ZERO)
        }
        ("turn.failed", _) if message.contains("reason: max_output_tokens") => {
            observed.answer.end_reply(true);
            observed.end_with(ProcessEnd::Cut);
        }
        ("turn.failed", _) if message.contains("reason: content_filter") => observed.stop(Ending::refused()),
        ("turn.failed", _) => observed.fail(status_in(message), message),
        ("turn.completed", _) => {
            let pointers: [&[&str]; 4] = [
                &["/input_tokens"],
                &["/cached_input_tokens"],
                &["/cache_write_input_tokens"],
                &["/output_tokens"],
            ];
            observed.bill.add(usage_in(&event["usage"], pointers));
            observed.end_with(ProcessEnd::Finished);
        }
        _ => {}
    }
}

/// The status in `unexpected status 401 Unauthorized`. A 400 is passed on as the server's bare JSON.
fn status_in(message: &str) -> Option<u64> {
    let named = message
        .split_once("status")
        .and_then(|(_, rest)| rest.trim_start_matches([':', ' ', '"']).get(..3)?.parse().ok());
    named.or(message.starts_with('{').then_some(400))
}
