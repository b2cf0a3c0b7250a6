//! The agent CLIs, played by shell scripts that print what the real ones do. `real_programs` has the real ones.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use crate::assert_has;
use crate::common::{Finished, Sandbox, Started};

/// Writes a program, and gives the folder that is to be the whole of PATH.
pub fn install(sandbox: &Sandbox, name: &str, script: &str) -> PathBuf {
    let text = format!("#!/bin/sh\nPATH=/usr/bin:/bin\nprintf '%s ' \"$@\" >> ../arguments\n{script}\n");
    let path = sandbox.write(format!("../bin/{name}"), text);
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    path.parent().unwrap().to_owned()
}

fn run(sandbox: &Sandbox, model: &str, program: &str, body: &str, more: &[&str]) -> Finished {
    let path = install(sandbox, model.split([':', '-']).next().unwrap(), program);
    let words = ["run", sandbox.script(body), "--yes", "--json", "--model", model];
    Started::new(sandbox.command(&words).args(more).env("PATH", path)).finish()
}

const CLAUDE_ANSWER: &str = r#"echo '{"type": "result", "result": "'$(cat)'", "usage": {"input_tokens": 5, "cache_read_input_tokens": 2, "output_tokens": 3}}'"#;

#[test]
fn claude_code_gets_its_own_write_tools_only_in_auto_and_never_a_shell() {
    for (profile, mode, expected) in [
        ("explorer", "auto", "--tools Read,Glob,Grep --permission-mode dontAsk"),
        ("coder", "ask", "--tools Read --permission-mode dontAsk"),
        ("coder", "read-only", "--tools Read --permission-mode dontAsk"),
        ("general", "auto", "--tools Read,Glob,Grep,Write,Edit,WebSearch --permission-mode acceptEdits"),
    ] {
        let sandbox = Sandbox::new();
        let body = format!("return await agent('--hello', {{'agentType': '{profile}'}})");
        let finished = run(&sandbox, "claude-code:-x", CLAUDE_ANSWER, &body, &["--mode", mode]);
        assert_eq!(
            (finished.result(), finished.json["usage"]["input_tokens"].as_u64()),
            ("--hello", Some(7))
        );
        assert_has(&sandbox.read("../arguments"), &[expected, "--restricted", "--model=-x"]);
    }
}

#[test]
fn codex_keeps_the_users_provider_but_not_its_secrets_or_servers() {
    let sandbox = Sandbox::new();
    let config = "model_provider = 'lab'\n[model_providers.lab]\nexperimental_bearer_token = 'hush'\n[mcp_servers.database]\ncommand = 'x'";
    sandbox.write(sandbox.home.join(".codex/config.toml"), config);
    let program = r#"echo '{"type": "item.completed", "item": {"type": "agent_message", "text": "'$KINFLOW_CODEX_SECRET_0'"}}
        {"type": "error", "message": "Reconnecting... 1/5"}
        {"type": "turn.completed"}'"#;
    assert_eq!(
        run(&sandbox, "codex", program, "return await agent('x')", &["--mode", "auto"]).result(),
        "hush"
    );
    let arguments = sandbox.read("../arguments");
    assert_has(&arguments, &["-s read-only", "--disable shell_tool", "model_provider=\"lab\""]);
    assert!(!arguments.contains("hush") && !arguments.contains("database"));
}

#[test]
fn an_answer_without_its_closing_event_is_a_failure() {
    let program = r#"echo '{"type": "text", "part": {"text": "half"}}'; echo 'out of luck' >&2"#;
    let finished = run(&Sandbox::new(), "opencode", program, "return await agent('x')", &[]);
    assert_eq!(finished.ending(), ("partial", 3));
    assert_has(finished.result(), &["error:", "no answer", "out of luck", "half"]);
}

#[test]
fn a_cli_that_is_missing_signed_out_or_always_failing_ends_the_run() {
    let fan_out = "return str(await parallel([lambda i=i: agent(str(i)) for i in range(40)]))";
    let signed_out =
        r#"echo '{"type": "result", "subtype": "success", "is_error": true, "result": "Not logged in"}'"#;
    assert_has(run(&Sandbox::new(), "claude-code", signed_out, fan_out, &[]).error(), &["claude auth login"]);
    assert_has(
        run(&Sandbox::new(), "codex", "echo 'unknown flag' >&2; exit 2", fan_out, &[]).error(),
        &["in a row", "unknown flag"],
    );
    let missing = run(&Sandbox::new(), "codex", "", "return await agent('x', {'model': 'opencode'})", &[]);
    assert_has(missing.error(), &["npm install -g opencode-ai"]);
}

#[test]
fn a_cli_that_cannot_connect_ends_the_run() {
    for (model, event) in [
        ("claude-code", r#"{"type": "result", "is_error": true, "result": "API Error: Connection refused"}"#),
        (
            "codex",
            r#"{"type": "turn.failed", "error": {"message": "Connection failed: error sending request"}}"#,
        ),
        (
            "opencode",
            r#"{"type": "error", "error": {"data": {"message": "Cannot connect to API: ECONNREFUSED"}}}"#,
        ),
    ] {
        let finished =
            run(&Sandbox::new(), model, &format!("echo '{event}'"), "return await agent('x')", &[]);
        assert_has(finished.error(), &["Check the network"]);
    }
}

#[test]
fn claude_codes_settings_are_carried_over_or_stop_the_run() {
    let sandbox = Sandbox::new();
    let program = format!("cat $TMPDIR/kinflow-*/settings.json > ../settings\n{CLAUDE_ANSWER}");
    let run_with = |settings: &str| {
        sandbox.write(sandbox.home.join(".claude/settings.json"), settings);
        run(&sandbox, "claude-code", &program, "return await agent('x')", &[])
    };
    assert_eq!(run_with("\u{feff}{\"permissions\": {\"deny\": [\"Read(.env)\"]}}\r\n").result(), "x");
    assert_has(&sandbox.read("../settings"), &["Read(.env)"]);
    assert_has(run_with("{\"env\": {},}").error(), &["settings.json cannot be read"]);
}

#[test]
fn a_silent_cli_is_ended() {
    let finished =
        run(&Sandbox::new(), "codex", "sleep 600", "return await agent('x')", &["--idle-timeout", "0.2"]);
    assert_has(finished.result(), &["silent for 0.2 s"]);
}

#[test]
fn lent_tools_need_the_token() {
    // In bash, which can open a connection.
    let program = r#"port=$(printf '%s' "$OPENCODE_CONFIG_CONTENT" | sed 's|.*127.0.0.1:\([0-9]*\)/mcp.*|\1|')
        status=$(bash -c "exec 3<>/dev/tcp/127.0.0.1/$port; printf 'POST /mcp HTTP/1.1\r\n\r\n' >&3; head -c 12 <&3")
        echo '{"type": "text", "part": {"text": "'$status'"}}
        {"type": "step_finish", "part": {"reason": "stop"}}'"#;
    assert_eq!(
        run(&Sandbox::new(), "opencode", program, "return await agent('x')", &[]).result(),
        "HTTP/1.1 403"
    );
}

/// A CLI that prints the first events when it is first started, and the second ones after that.
fn at_first_and_then(first: &str, then: &str) -> String {
    format!(
        "cat > ../prompt\nif [ -e ../started ]; then echo '{then}'; else touch ../started; echo '{first}'; fi"
    )
}

fn opencode_reply(text: &str, tool: Option<&str>, reason: &str) -> String {
    let call = tool.map(|tool| json!({"type": "tool_use", "part": {"tool": format!("kinflow_lent_{tool}")}}));
    let rest = [
        json!({"type": "text", "part": {"text": text}}),
        json!({"type": "step_finish", "part": {"reason": reason}}),
    ];
    call.into_iter().chain(rest).map(|event| format!("{event}\n")).collect()
}

#[test]
fn an_answer_is_what_the_model_gave_as_its_answer() {
    let said = |text| opencode_reply(text, None, "stop");
    let beside = |text, tool| opencode_reply(text, Some(tool), "tool-calls");
    for (first, then, expected) in [
        (said(""), said("late"), Some("late")),
        (said("<think>hm</think>"), said(" "), None),
        (beside("Let me read it.", "read_file") + &said(""), said(""), None),
        (beside("Let me read it.", "read_file") + &said("Read."), said("unused"), Some("Read.")),
        (beside("REPORT", "todos") + &said("See above."), said("unused"), Some("REPORT\n\nSee above.")),
        (beside("REPORT", "todos") + &said(""), said("unused"), Some("REPORT")),
        (opencode_reply("one hal", None, "length"), said("f"), Some("one half")),
        (opencode_reply("I will", None, "unknown"), said("Done."), Some("Done.")),
    ] {
        let finished = run(
            &Sandbox::new(),
            "opencode",
            &at_first_and_then(&first, &then),
            "return await agent('x')",
            &[],
        );
        assert_eq!(Some(finished.result()).filter(|_| finished.code == Some(0)), expected, "{first}");
    }
}

#[test]
fn a_usage_limit_is_waited_out_if_it_names_an_end_within_max_wait() {
    let refusal = r#"{"type": "result", "is_error": true, "api_error_status": 429, "result": "You have hit your weekly limit"}"#;
    let limited_for = |seconds: u64| {
        let end = format!("'$(($(date +%s) + {seconds}))'");
        format!(
            r#"{{"type": "rate_limit_event", "rate_limit_info": {{"status": "rejected", "resetsAt": {end}}}}}"#
        ) + "\n"
            + refusal
    };
    let run_after = |first: &str| {
        let program = at_first_and_then(first, r#"{"type": "result", "result": "back"}"#);
        run(&Sandbox::new(), "claude-code", &program, "return await agent('x')", &["--max-wait", "60"])
    };
    assert_eq!(run_after(&limited_for(2)).result(), "back");
    assert_has(run_after(&limited_for(3600)).error(), &["weekly limit", "--max-wait"]);
    assert_has(run_after(refusal).error(), &["weekly limit"]);
}

#[test]
fn the_cost_is_the_clis_own_or_else_by_the_price_table_and_never_a_guess() {
    let usage = json!({"input_tokens": 70, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 10});
    let reply = |model: &str| {
        let start = json!({"type": "message_start", "message": {"model": model, "usage": usage}});
        let end = json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 10}});
        [start, end].map(|event| format!("{}\n", json!({"type": "stream_event", "event": event}))).concat()
    };
    for (model, basis, cost) in
        [("new", "list", json!(0.5)), ("new", "unknown", json!(null)), ("priced", "unknown", json!(0.2))]
    {
        let result = json!({"type": "result", "result": "x", "total_cost_usd": 0.5, "modelUsage": {model: {"costBasis": basis}}});
        let sandbox = Sandbox::new();
        sandbox.configure("[prices.priced]\ninput = 1000\noutput = 0");
        let program = format!("echo '{}{result}'", reply(model).repeat(2));
        assert_eq!(
            run(&sandbox, "claude-code", &program, "return await agent('x')", &[]).json["usage"],
            json!({"input_tokens": 200, "output_tokens": 20, "cache_read_tokens": 40, "cache_write_tokens": 20, "cost_usd": cost})
        );
    }
    let unnamed = run(&Sandbox::new(), "codex", "", "return await agent('x')", &["--max-cost", "1"]);
    assert_has(unnamed.error(), &["codex:NAME"]);
}
