//! The official SDKs and the real agent CLIs as clients. `scripts/test-mcp` installs them and runs these.

use std::path::Path;

use serde_json::json;

use crate::bench::{Client, NEW, Puppet, assert_has};
use crate::common::mock_model::{MockModel, Response};
use crate::common::{DUMMY_KEY, Finished, QUIET, Sandbox, Started, script};

const KINFLOW: &str = env!("CARGO_BIN_EXE_kinflow");

fn drive_with_sdk(interpreter: &str, client: &str, more: &[&str]) -> Finished {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut command = sandbox.program(interpreter);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/harness/clients").join(client)).args(more);
    command.args([KINFLOW, "mcp"]).args(puppet.model.flags("anthropic"));
    let finished =
        Started::new(command.env("NODE_PATH", std::env::var_os("NODE_PATH").unwrap_or_default())).finish();
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    for (key, said) in [
        ("tools", "\"workflow\""),
        ("prompt", "/critique"),
        ("questions", "return await agent(args)"),
        ("declined", "did not approve"),
        ("accepted", "\\n\\nre: two\""),
        ("progress", "look"),
        ("task", "re: three"),
        ("cancelled", "the run was cancelled"),
    ] {
        assert_has(&finished.json[key].to_string(), &[said]);
    }
    finished
}

#[test]
#[ignore = "run scripts/test-mcp"]
fn python_sdk_on_both_protocols() {
    assert_eq!(drive_with_sdk("python3", "client.py", &["auto"]).json["version"], NEW);
    assert_ne!(drive_with_sdk("python3", "client.py", &["legacy"]).json["version"], NEW);
}

#[test]
#[ignore = "run scripts/test-mcp"]
fn typescript_sdk() {
    drive_with_sdk("node", "client.cjs", &[]);
}

/// Follows the set-up line in the docs, and has the CLI's model call `workflow`, whose agent runs on
/// that same CLI. `configure` gives the CLI the model's address as a user's own settings would.
fn set_up_and_run(
    cli: &str,
    tool: &'static str,
    configure: impl Fn(&Sandbox, &MockModel),
    headless: &[&str],
) {
    let model =
        MockModel::start(move |seen| match seen.tool_results().iter().find(|text| text.contains("run_id")) {
            _ if seen.user_texts().concat().contains("INNER") => Response::text("pong"),
            Some(result) => Response::text(format!("heard: {result}")),
            None if seen.body["tools"].to_string().contains("workflow_wait") => Response::call(
                tool,
                json!({"script": script("return 'got ' + await agent('INNER', agentType='explorer')")}),
            ),
            // Claude Code loads a server's tools when its model asks for them.
            None if seen.tool_results().is_empty()
                && seen.tool_names().contains(&"ToolSearch".to_owned()) =>
            {
                Response::call("ToolSearch", json!({"query": format!("select:{tool},{tool}_wait")}))
            }
            None => Response::text("no tools"),
        });
    let sandbox = Sandbox::new();
    sandbox.make_repository();
    configure(&sandbox, &model);
    let run = |words: &[&str]| {
        let path =
            format!("{}:{}", Path::new(KINFLOW).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = sandbox.program(words[0]);
        let finished =
            Started::new(command.args(&words[1..]).env("PATH", path).envs(QUIET.map(|name| (name, "1"))))
                .finish();
        assert_eq!(finished.code, Some(0), "{words:?}: {finished:?}");
        finished.stdout
    };
    let docs = include_str!("../../docs/guide/your-agent.md");
    let line = docs.lines().find(|line| line.starts_with(&format!("{cli} mcp add"))).unwrap();
    // Nobody is there to answer a question.
    run(&line.split(' ').chain(["--yes"]).collect::<Vec<_>>());
    assert_has(&run(&[&[cli], headless].concat()), &["heard: ", "got pong", "run_id: "]);

    let seen = model.seen();
    let has_whole_guide =
        |tools: String| tools.contains("workflow_wait") && tools.contains("return a short result.");
    assert!(seen.iter().any(|seen| has_whole_guide(seen.body["tools"].to_string())));
    for inner in seen.iter().filter(|seen| seen.user_texts().concat().contains("INNER")) {
        assert!(
            !inner.body["tools"].to_string().contains("workflow_wait"),
            "a subagent could start a workflow"
        );
    }
}

#[test]
#[ignore = "run scripts/test-mcp"]
fn claude_code() {
    let configure = |sandbox: &Sandbox, model: &MockModel| {
        let settings = json!({"model": "mock", "env": {"ANTHROPIC_BASE_URL": model.base_url("anthropic")}});
        sandbox.write(sandbox.home.join(".claude/settings.json"), settings.to_string());
    };
    set_up_and_run(
        "claude",
        "mcp__kinflow__workflow",
        configure,
        &["-p", "go", "--allowedTools", "mcp__kinflow__workflow"],
    );
}

#[test]
#[ignore = "run scripts/test-mcp"]
fn codex() {
    let configure = |sandbox: &Sandbox, model: &MockModel| {
        let settings = format!(
            "model = 'mock'\nmodel_provider = 'mock'\nanalytics = {{ enabled = false }}\ncheck_for_update_on_startup = false\n\
             [model_providers.mock]\nname = 'mock'\nbase_url = '{}'\nexperimental_bearer_token = '{DUMMY_KEY}'\n",
            model.base_url("openai")
        );
        sandbox.write(sandbox.home.join(".codex/config.toml"), settings);
    };
    let approve = "mcp_servers.kinflow.default_tools_approval_mode='approve'";
    set_up_and_run(
        "codex",
        "mcp__kinflow.workflow",
        configure,
        &["exec", "-c", approve, "-c", "mcp_servers.kinflow.required=true", "go"],
    );
}

#[test]
#[ignore = "run scripts/test-mcp"]
fn opencode() {
    let configure = |sandbox: &Sandbox, model: &MockModel| {
        let options = json!({"baseURL": model.base_url("openai"), "apiKey": DUMMY_KEY});
        let provider =
            json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": {}}});
        let settings = json!({"model": "mock/mock", "share": "disabled", "provider": {"mock": provider}});
        sandbox.write(sandbox.home.join(".config/opencode/opencode.json"), settings.to_string());
    };
    set_up_and_run("opencode", "kinflow_workflow", configure, &["run", "--pure", "--title", "test", "go"]);
}

#[test]
#[ignore = "run scripts/test-mcp"]
fn a_subagent_on_claude_code_can_be_continued() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let quiet: serde_json::Value = QUIET.into_iter().map(|name| (name, "1")).collect();
    sandbox.write(sandbox.home.join(".claude/settings.json"), json!({"env": quiet}).to_string());
    let flags = ["--model", "claude-code:mock", "--base-url", &puppet.model.base_url("anthropic")];
    let mut client = Client::start(&sandbox, &puppet, &flags);
    assert_eq!(client.call("task", json!({"prompt": "one", "subagent_type": "explorer"})).text, "re: one");
    assert_eq!(client.call("agent_message", json!({"agent_id": "agent1", "message": "two"})).text, "re: two");
    assert_has(&puppet.last_request().user_texts().concat(), &[r#"{"you_said":"re: one"}"#]);
    let output = client.call("agent_output", json!({"agent_id": "agent1"}));
    assert_eq!(output.text, "agent1 (explorer) idle\n\nre: one\n\nre: two");
}
