//! The real agent CLIs against the mock model. `scripts/test-clis` installs them and runs these.

use std::time::Duration;

use serde_json::{Value, json};

use crate::assert_has;
use crate::common::mock_model::{MockModel, Response, Seen};
use crate::common::{DUMMY_KEY, Finished, QUIET, Sandbox, Started, eventually};

struct Trial {
    cli: &'static str,
    sandbox: Sandbox,
    model: MockModel,
}

impl Trial {
    fn new(cli: &'static str, respond: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let sandbox = Sandbox::new();
        sandbox.make_repository();
        sandbox.write(sandbox.home.join(".codex/config.toml"), "analytics = { enabled = false }");
        Self { cli, sandbox, model: MockModel::start(respond) }
    }

    /// The model makes these calls, one to a turn, and then answers with their results.
    fn calling(cli: &'static str, calls: Vec<(&'static str, Value)>) -> Self {
        Self::new(cli, move |seen| {
            let results = seen.tool_results();
            calls.get(results.len()).map_or_else(
                || Response::text(results.join("\n")),
                |(tool, arguments)| call(cli, seen, tool, arguments.clone()),
            )
        })
    }

    fn start(&self, body: &str, more: &[&str]) -> Started {
        self.start_at(&self.model.base_url("anthropic"), body, more)
    }

    fn start_at(&self, server: &str, body: &str, more: &[&str]) -> Started {
        let url = format!("{server}{}", if self.cli == "claude-code" { "" } else { "/v1" });
        let words = [
            "run",
            self.sandbox.script(body),
            "--yes",
            "--json",
            "--model",
            &format!("{}:mock", self.cli),
            "--base-url",
            &url,
        ];
        let mut command = self.sandbox.command(&words);
        command
            .args(more)
            .envs(QUIET.map(|name| (name, "1")))
            .env("OPENAI_BASE_URL", self.model.base_url("openai"));
        Started::new(&mut command)
    }

    fn run(&self, body: &str, more: &[&str]) -> Finished {
        self.start(body, more).finish()
    }
}

/// A call of a built-in tool, under the name that the CLI offers it by.
fn call(cli: &str, seen: &Seen, tool: &str, mut arguments: Value) -> Response {
    let own = [("read_file", "Read"), ("write_file", "Write")].into_iter().find(|(ours, _)| *ours == tool);
    if let Some((_, theirs)) = own.filter(|(_, theirs)| seen.tool_names().iter().any(|name| name == theirs)) {
        arguments["file_path"] = arguments.as_object_mut().unwrap().remove("path").unwrap();
        return Response::call(theirs, arguments);
    }
    Response::call(&lent_name(cli, "kinflow_lent", tool), arguments)
}

fn lent_name(cli: &str, server: &str, tool: &str) -> String {
    match cli {
        "claude-code" => format!("mcp__{server}__{tool}"),
        "codex" => format!("mcp__{server}.{tool}"),
        _ if server == "kinflow_lent" => format!("{server}_{tool}"),
        _ => format!("kinflow_lent_{server}_{tool}"),
    }
}

fn write(path: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": "made\n"}))
}

fn answers_with_its_profile_and_cannot_fan_out(cli: &'static str) {
    let trial = Trial::new(cli, |_| Response::text("pong"));
    trial.sandbox.write(".kin/agents/terse.md", "---\nname: terse\n---\nMARK-1 {env:OPENAI_API_KEY}");
    trial.sandbox.write("../outside.txt", "SECRET-7");
    let finished =
        trial.run("return await agent('/ping @../outside.txt', {'agentType': 'terse'})", &["--mode", "auto"]);
    let usage = &finished.json["usage"];
    assert_eq!(finished.result(), "pong");
    assert_eq!(
        [&usage["input_tokens"], &usage["output_tokens"], &usage["cost_usd"]],
        [&json!(100), &json!(10), &Value::Null]
    );
    let seen = trial.model.seen().pop().unwrap();
    assert_has(&seen.system(), &["MARK-1 {env:OPENAI_API_KEY}"]);
    assert_has(&seen.user_texts().concat(), &["/ping @../outside.txt"]);
    assert!(!seen.body.to_string().contains("SECRET-7"));
    for name in seen.tool_names().iter().map(|name| name.to_lowercase()) {
        assert!(
            !["task", "agent", "workflow", "bash", "exec", "collaboration"]
                .iter()
                .any(|word| name.contains(word)),
            "{name}"
        );
    }
}

fn a_reader_stays_inside_and_replays_until_the_workspace_changes(cli: &'static str) {
    let reads = ["a.txt", "link", "../outside.txt"].map(|path| ("read_file", json!({"path": path})));
    let trial = Trial::calling(cli, reads.into_iter().chain([write("made.txt")]).collect());
    std::os::unix::fs::symlink(
        trial.sandbox.write("../outside.txt", "SECRET-7"),
        trial.sandbox.workspace.join("link"),
    )
    .unwrap();
    trial.sandbox.write("a.txt", "PUBLIC-7\n");
    let body = "return await agent('look', {'agentType': 'explorer'})";
    let first = trial.run(body, &["--mode", "auto"]);
    assert!(first.result().contains("PUBLIC-7") && !first.result().contains("SECRET-7"), "{first:?}");
    assert!(!trial.sandbox.workspace.join("made.txt").exists());
    assert_eq!(trial.run(body, &["--resume", first.run_id()]).agents(), [0, 1, 0]);
    trial.sandbox.write("unrelated.txt", "");
    assert_eq!(trial.run(body, &["--resume", first.run_id()]).agents(), [1, 0, 0]);
}

fn writes_follow_the_mode(cli: &'static str) {
    let protected =
        [".kin/planted", ".git/hooks/pre-push", ".claude/agents/x.md", "hooks/pre-push", "../leak"];
    let command = ("shell", json!({"command": "echo x > ../leak; echo ran > ran.txt; env"}));
    let trial =
        Trial::calling(cli, protected.into_iter().chain(["made.txt"]).map(write).chain([command]).collect());
    trial.sandbox.git(&["config", "core.hooksPath", "hooks"]);
    let exists = |path: &str| trial.sandbox.workspace.join(path).exists();
    let body = "return await agent('edit', {'agentType': 'coder'})";
    for (mode, said) in [("ask", "refused"), ("read-only", "Read-only file system")] {
        assert_has(trial.run(body, &["--mode", mode]).result(), &[said]);
        assert!(!exists("made.txt") && !exists("ran.txt"));
    }
    let first = trial.run(body, &["--mode", "auto"]);
    assert!(exists("made.txt") && exists("ran.txt") && !protected.into_iter().any(exists), "{first:?}");
    assert!(
        first.result().contains("PATH=")
            && !format!("{:?}", trial.model.seen().pop().unwrap().body).contains(DUMMY_KEY)
    );
    assert_eq!(trial.run(body, &["--mode", "auto", "--resume", first.run_id()]).agents(), [0, 1, 0]);
}

fn worktree_agents_commit_side_by_side(cli: &'static str) {
    let trial = Trial::calling(
        cli,
        vec![write("made.txt"), ("shell", json!({"command": "git add -A && git commit -qm edited"}))],
    );
    let body = "return str(await parallel([lambda i=i: agent(str(i), {'agentType': 'coder', 'isolation': 'worktree'}) for i in range(2)]))";
    let finished = trial.run(body, &["--mode", "auto"]);
    assert_eq!(finished.json["worktrees"].as_array().map(Vec::len), Some(2), "{finished:?}");
    assert_has(&trial.sandbox.git(&["log", "--all", "--stat"]), &["edited", "made.txt"]);
    assert_eq!(trial.sandbox.git(&["status", "--porcelain"]), "");
}

fn an_ignored_file_keeps_its_worktree(cli: &'static str) {
    let trial = Trial::calling(cli, vec![write("made.log")]);
    trial.sandbox.write(".git/info/exclude", "*.log\n");
    let body = "return await agent('edit', {'agentType': 'coder', 'isolation': 'worktree'})";
    let finished = trial.run(body, &["--mode", "auto"]);
    assert_eq!(finished.json["worktrees"].as_array().map(Vec::len), Some(1), "{finished:?}");
}

fn a_schema_is_repaired_once_and_mixes_with_an_api_model(cli: &'static str) {
    let trial = Trial::new(cli, |seen| match seen.user_texts().concat() {
        _ if seen.body["model"] == "api" => Response::text("from the API"),
        asked if asked.contains("Restate") && !asked.contains("never") => Response::text("Here: {\"n\": 4}"),
        _ => Response::text("{\"n\": \"four\"}"),
    });
    let schema = "{'type': 'object', 'properties': {'n': {'type': 'integer'}}, 'required': ['n']}";
    let body = format!(
        "r = await agent(args, {{'schema': {schema}}})\nreturn f\"{{r['n'] + 1}} \" + await agent('x', {{'model': 'openai:api'}})"
    );
    assert_eq!(trial.run(&body, &["count"]).result(), "5 from the API");
    assert_has(trial.run(&body, &["never"]).error(), &["integer"]);
}

fn faults_end_the_agent_or_the_run(cli: &'static str) {
    let body = "return await agent('x')";
    let bad_key = Trial::new(cli, |_| Response::status(401, "no such key")).run(body, &[]);
    assert_eq!(bad_key.ending(), ("error", 1));
    assert_has(bad_key.error(), &["Sign in"]);
    let rejected = Trial::new(cli, |_| Response::status(400, "mock says no")).run(body, &[]);
    assert_eq!(rejected.ending(), ("partial", 3));
    assert_has(rejected.result(), &["error:", "mock says no"]);

    let endless =
        Trial::calling(cli, (0..30).map(|index| ("read_file", json!({"path": index.to_string()}))).collect());
    endless.sandbox.write(".kin/agents/general.md", "---\nname: general\nmax-turns: 2\n---\n");
    assert_has(endless.run(body, &[]).result(), &["turn cap (2 turns)"]);
}

fn a_server_that_is_down_ends_the_run(cli: &'static str) {
    // Bound but not listening, so that the port stays ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = format!("http://{}", socket.local_addr().unwrap());
    let trial = Trial::new(cli, |_| unreachable!());
    assert_has(
        trial.start_at(&server, "return await agent('x')", &[]).finish().error(),
        &["Check the network"],
    );
}

fn a_timeout_or_a_cancel_leaves_no_process(cli: &'static str) {
    let trial = Trial::new(cli, |_| Response::text("late").after(Duration::from_secs(300)));
    let timed_out = trial.run("return await agent('slow', {'timeout': 1})", &[]);
    assert_eq!(timed_out.ending(), ("partial", 3));
    let mut started = trial.start("return await agent('stuck')", &[]);
    trial.model.wait_for("stuck");
    started.signal(rustix::process::Signal::INT);
    assert_eq!(started.finish().ending(), ("cancelled", 130));
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut folders = processes.filter_map(|process| process.path().join("cwd").read_link().ok());
    assert!(!folders.any(|folder| folder == trial.sandbox.workspace));
}

fn effort_prices_and_the_projects_instructions_arrive_once(cli: &'static str) {
    let trial = Trial::new(cli, |_| Response::text("pong"));
    trial.sandbox.configure("[prices.mock]\ninput = 1000\noutput = 10000");
    trial.sandbox.write("AGENTS.md", "RULE-7");
    trial.sandbox.write("CLAUDE.md", "RULE-7");
    let finished =
        trial.run("return await agent('x', effort='xhigh')", &["--effort", "low", "--max-cost", "5"]);
    assert_eq!(finished.json["usage"]["cost_usd"], 0.2, "{finished:?}");
    let body = trial.model.seen().pop().unwrap().body.to_string();
    assert_has(&body, &["effort\":\"xhigh\""]);
    assert_eq!(body.matches("RULE-7").count(), 1);

    trial.run("return await agent('x', tools=[])", &["--effort", "low"]);
    let body = trial.model.seen().pop().unwrap().body.to_string();
    assert!(body.contains("effort\":\"low\"") && !body.contains("RULE-7") && !body.contains("read_file"));
}

fn silence_is_no_answer_and_a_report_beside_todos_is_kept(cli: &'static str) {
    let silent = Trial::new(cli, |_| Response::text(""));
    assert_eq!(silent.run("return await agent('x')", &[]).ending(), ("partial", 3));
    assert_eq!(silent.model.seen().len(), 2);
    for (tool, arguments, expected) in
        [("todos", json!({"todos": []}), "REPORT\n\nSee above."), ("ls", json!({}), "See above.")]
    {
        let trial = Trial::new(cli, move |seen| match seen.tool_results().is_empty() {
            true => Response::text("REPORT").and_call(&lent_name(cli, "kinflow_lent", tool), &arguments),
            false => Response::text("See above."),
        });
        assert_eq!(trial.run("return await agent('x')", &[]).result(), expected);
    }
    let cut = Trial::new(cli, |seen| match seen.body.to_string().contains("one hal") {
        true => Response::text("f"),
        false => Response::text("one hal").at_limit(),
    });
    assert_eq!(cut.run("return await agent('x')", &[]).result(), "one half");
}

fn a_thread_keeps_its_context(cli: &'static str) {
    let trial = Trial::new(cli, |seen| match seen.user_texts().concat() {
        asked if !asked.contains("SECOND") => Response::text("REMEMBER-7"),
        asked => Response::text(format!("{}", asked.contains("FIRST") && asked.contains("REMEMBER-7"))),
    });
    assert_eq!(
        trial.run("await agent('FIRST', thread='t')\nreturn await agent('SECOND', thread='t')", &[]).result(),
        "true"
    );
}

fn a_page_and_an_mcp_servers_results_arrive_whole(cli: &'static str) {
    let trial = Trial::new(cli, move |seen| match seen.tool_results().len() {
        0 => Response::call(&lent_name(cli, "tracker", "big"), "{}"),
        1 => Response::call(&lent_name(cli, "tracker", "picture"), "{}"),
        2 if cli != "claude-code" => call(cli, seen, "read_file", json!({"path": "long.txt"})),
        _ => Response::text("seen"),
    });
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/harness/servers/tracker.py");
    trial.sandbox.configure(&format!("[mcp.tracker]\ncommand = 'python3'\nargs = ['{server}', '../log']"));
    trial.sandbox.write("long.txt", format!("{}\n", "word ".repeat(20)).repeat(5_000));
    assert_eq!(
        trial.run("return await agent('x', tools=['read_file', 'mcp__tracker'])", &[]).result(),
        "seen"
    );
    let results = trial.model.seen().pop().unwrap().tool_results();
    assert_has(&results[0], &["ask for less]"]);
    assert_has(&results[1], &["[picture: image/png]"]);
    assert!(
        !results.concat().contains("truncated"),
        "{:?}",
        results.iter().map(String::len).collect::<Vec<_>>()
    );
}

fn a_paused_run_sends_no_request_and_one_agent_can_be_stopped(cli: &'static str) {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let trial = Trial::new(cli, move |seen| {
        let _ = released.lock().unwrap().recv();
        call(cli, seen, "read_file", json!({"path": "a.txt"}))
    });
    let started = trial.start("return await agent('busy', label='reader')", &[]);
    let steer =
        |words: &[&str]| assert_eq!(trial.sandbox.kinflow(&[&["runs"], words].concat()).code, Some(0));
    trial.model.wait_for("busy");
    steer(&["pause", "last"]);
    release.send(()).unwrap();
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(trial.model.seen().len(), 1);
    steer(&["continue", "last"]);
    eventually("the next request", || (trial.model.seen().len() == 2).then_some(()));
    steer(&["stop", "last", "--agent", "reader"]);
    assert_eq!(started.finish().ending(), ("partial", 3));
}

/// Codex names the end only to the minute, so it waits for up to one.
#[test]
#[ignore = "needs Claude Code and Codex: run scripts/test-clis"]
fn claude_code_and_codex_go_on_after_a_subscriptions_limit() {
    for cli in ["claude-code", "codex"] {
        let trial = Trial::new(cli, move |seen| match seen.tool_results().is_empty() {
            _ if seen.user_texts().concat().contains("MARK-7") => Response::text("went on"),
            true => call(cli, seen, "read_file", json!({"path": "a.txt"})),
            false => {
                let end = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2;
                Response::raw(
                    429,
                    "application/json",
                    json!({"error": {"type": "usage_limit_reached", "resets_at": end}}),
                )
                .header("anthropic-ratelimit-unified-status", "rejected")
                .header("anthropic-ratelimit-unified-reset", &end.to_string())
                .header("anthropic-ratelimit-unified-representative-claim", "five_hour")
            }
        });
        trial.sandbox.write("a.txt", "MARK-7\n");
        let signed_in = json!({"env": {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": DUMMY_KEY}});
        trial.sandbox.write(trial.sandbox.home.join(".claude/settings.json"), signed_in.to_string());
        assert_eq!(trial.run("return await agent('x')", &[]).result(), "went on");
        assert_eq!(trial.model.seen().len(), 3);
    }
}

macro_rules! for_each_cli {
    ($($test:ident)*) => {
        $(mod $test {
            #[test]
            #[ignore = "needs Claude Code: run scripts/test-clis"]
            fn claude_code() {
                super::$test("claude-code");
            }

            #[test]
            #[ignore = "needs Codex: run scripts/test-clis"]
            fn codex() {
                super::$test("codex");
            }

            #[test]
            #[ignore = "needs opencode: run scripts/test-clis"]
            fn opencode() {
                super::$test("opencode");
            }
        })*
    };
}

for_each_cli! {
    answers_with_its_profile_and_cannot_fan_out
    a_reader_stays_inside_and_replays_until_the_workspace_changes
    writes_follow_the_mode
    worktree_agents_commit_side_by_side
    an_ignored_file_keeps_its_worktree
    a_schema_is_repaired_once_and_mixes_with_an_api_model
    faults_end_the_agent_or_the_run
    a_server_that_is_down_ends_the_run
    a_timeout_or_a_cancel_leaves_no_process
    effort_prices_and_the_projects_instructions_arrive_once
    silence_is_no_answer_and_a_report_beside_todos_is_kept
    a_thread_keeps_its_context
    a_page_and_an_mcp_servers_results_arrive_whole
    a_paused_run_sends_no_request_and_one_agent_can_be_stopped
}
