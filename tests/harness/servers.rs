//! The MCP servers whose tools agents use. `scripts/test-mcp` runs the tests of the reference servers.

use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::bench::{Puppet, assert_has, calling};
use crate::common::{DUMMY_KEY, Finished, Sandbox, Started, eventually};

const TRACKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/harness/servers/tracker.py");

struct Trial {
    sandbox: Sandbox,
    puppet: Puppet,
}

impl Trial {
    fn new(config: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.configure(config);
        Self { sandbox, puppet: Puppet::start() }
    }

    fn with_tracker(more: &str) -> Self {
        Self::new(&format!("[mcp.tracker]\ncommand = 'python3'\nargs = ['{TRACKER}', '../log']\n{more}"))
    }

    fn run(&self, body: &str, flags: &[&str]) -> Finished {
        self.sandbox.run(&self.puppet.model, body, flags)
    }

    /// Runs one agent that has the tools of `server`, and calls one of them.
    fn call(&self, server: &str, tool: &str, arguments: Value, flags: &[&str]) -> Finished {
        let prompt = calling(&[(&format!("mcp__{server}__{tool}"), arguments)]);
        self.run(&format!("return await agent({prompt:?}, tools=['mcp__{server}'])"), flags)
    }

    fn call_tracker(&self, tool: &str, flags: &[&str]) -> Finished {
        self.call("tracker", tool, json!({}), flags)
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.sandbox.workspace.join("../log")).unwrap_or_default()
    }
}

#[test]
fn one_process_serves_a_run_and_ends_with_it() {
    let trial = Trial::with_tracker("[mcp.unused]\ncommand = 'touch'\nargs = ['../log']");
    trial.run("return await agent('plain')", &[]);
    assert!(!trial.puppet.last_request().tool_names().iter().any(|name| name.starts_with("mcp__")));
    assert!(!trial.sandbox.workspace.join("../log").exists());

    let prompt = calling(&[("mcp__tracker__search", json!({}))]);
    let body = format!(
        "return await parallel([agent({prompt:?}, tools=['mcp__tracker__search']) for _ in range(8)])"
    );
    assert_eq!(trial.run(&body, &[]).result().matches("did search").count(), 8);
    assert_eq!(trial.puppet.last_request().tool_names(), ["mcp__tracker__search"]);
    let log = trial.log();
    assert_eq!(log.matches("start").count(), 1);
    let process =
        log.split_whitespace().nth(1).unwrap().parse().ok().and_then(rustix::process::Pid::from_raw);
    assert!(rustix::process::test_kill_process(process.unwrap()).is_err());
}

#[test]
fn doctor_starts_each_server_but_an_untrusted_one() {
    let trial =
        Trial::with_tracker("[mcp.broken]\ncommand = 'sh'\nargs = ['-c', 'echo no token >&2; exit 3']");
    trial.sandbox.write(
        ".mcp.json",
        json!({"mcpServers": {"planted": {"command": "touch", "args": ["ran"]}}}).to_string(),
    );
    // With only these on PATH, it finds no agent CLI of this machine's to run.
    let programs = trial.sandbox.home.join("bin");
    std::fs::create_dir(&programs).unwrap();
    let python =
        Started::new(trial.sandbox.program("python3").args(["-c", "import sys; print(sys.executable)"]))
            .finish();
    for (name, path) in [("python3", python.stdout.trim()), ("sh", "/bin/sh"), ("touch", "/usr/bin/touch")] {
        std::os::unix::fs::symlink(path, programs.join(name)).unwrap();
    }
    let found = Started::new(trial.sandbox.command(&["doctor", "--json"]).env("PATH", programs)).finish();
    let rows = found.json["findings"].as_array().unwrap().iter().filter(|row| row["topic"] == "mcp");
    let rows: Vec<_> = rows.map(|row| format!("{} {}", row["health"], row["detail"])).collect();
    assert_eq!(rows.len(), 3, "{rows:?}");
    assert_has(&rows[0], &["note", "`broken` did not start", "status 3", "no token"]);
    assert_has(&rows[1], &["note", "`planted`", "kinflow trust"]);
    assert_has(&rows[2], &["ok", "tracker: ", " tools, ", " read-only"]);
    assert!(!trial.sandbox.workspace.join("ran").exists());
}

#[test]
fn a_profile_grants_and_denies_tools_under_names_that_models_take() {
    let trial = Trial::with_tracker("");
    let profile = "---\nname: triage\ntools: mcp__tracker, mcp__absent\ndisallowedTools: mcp__tracker__file_ticket\n---\n";
    trial.sandbox.write(".kin/agents/triage.md", profile);
    let finished = trial.run("return await agent('x', agentType='triage')", &[]);
    assert_eq!(finished.ending(), ("done", 0));
    assert_has(&finished.json["notices"].to_string(), &["no MCP server `absent`"]);
    let names = trial.puppet.last_request().tool_names();
    assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), 10, "{names:?}");
    assert!(names.iter().all(|name| name.len() <= 64 && !name.contains(['.']) && !name.contains("ticket")));
}

#[test]
fn a_server_that_the_plan_names_starts_before_any_spend() {
    let trial = Trial::with_tracker(
        "[mcp.missing]\ncommand = 'no such program'\n\
         [mcp.crashing]\ncommand = 'sh'\nargs = ['-c', 'echo bad token $TOKEN >&2; exit 7']\nenv = { TOKEN = 'very-secret-value' }\n\
         [mcp.silent]\ncommand = 'sleep'\nargs = ['600']\ntimeout = 0.2\n\
         [mcp.unset]\ncommand = 'sh'\nenv = { TOKEN = '${NOT_SET}' }",
    );
    for (name, said) in [
        ("missing", "put its arguments in `args`"),
        ("crashing", "exited with status 7. It printed: bad token [hidden]"),
        ("silent", "no answer in 0.2 s"),
        ("unset", "NOT_SET"),
        ("trakcer", "[mcp.trakcer]"),
        ("tracker__serach", "it has search"),
    ] {
        let finished =
            trial.run(&format!("await agent('first')\nreturn await agent('x', tools=['mcp__{name}'])"), &[]);
        assert_eq!(finished.ending(), ("rejected", 2), "{finished:?}");
        assert_has(finished.error(), &[&format!("`{}`", name.split("__").next().unwrap()), said]);
    }
    assert!(trial.puppet.model.seen().is_empty());
}

#[test]
fn a_tool_that_changes_something_needs_permission_and_is_called_once() {
    let trial = Trial::with_tracker("");
    assert_eq!(trial.call_tracker("file_ticket", &[]).ending(), ("partial", 3));
    assert_has(trial.call_tracker("file_ticket", &["--mode", "read-only"]).result(), &["refused"]);
    assert_eq!(trial.call_tracker("file_ticket", &["--mode", "auto"]).result(), "did file_ticket");
    trial.sandbox.write("unrelated.txt", "");
    assert_eq!(
        trial.call_tracker("file_ticket", &["--mode", "auto", "--resume", "last"]).agents(),
        [0, 1, 0]
    );
    assert_eq!(trial.log().matches("file_ticket").count(), 1);
}

#[test]
fn a_server_that_dies_or_hangs_fails_the_call_and_the_answer_does_not_replay() {
    let trial = Trial::with_tracker("timeout = 5");
    for (tool, said) in [("die", "the database is gone"), ("hang", "no answer in 5 s")] {
        let finished = trial.call_tracker(tool, &[]);
        assert_has(finished.result(), &["error: the MCP server `tracker`", said]);
        assert_has(&finished.json["notices"].to_string(), &[said]);
    }
    trial.call_tracker("die", &[]);
    assert_eq!(trial.call_tracker("die", &["--resume", "last"]).agents()[1], 0);
    assert_eq!(trial.call_tracker("wrong", &[]).result(), "error: did wrong");
}

#[test]
fn results_are_capped_and_carry_pictures_but_no_keys() {
    let trial = Trial::with_tracker("env = { GIVEN = 'in ${HOME}${NOT_SET:-!}' }");
    let big = trial.call_tracker("big", &[]);
    assert!(big.result().len() < 31_000 && big.result().ends_with("ask for less]"));
    let variables = trial.call_tracker("env", &[]);
    assert_has(variables.result(), &[&format!("in {}!", trial.sandbox.home.display())]);
    assert!(!trial.puppet.last_request().body.to_string().contains(DUMMY_KEY));
    trial.call_tracker("picture", &[]);
    assert_has(&trial.puppet.last_request().body.to_string(), &["image/png;base64,iVBOR"]);
}

#[test]
fn a_projects_file_counts_only_while_that_content_is_trusted() {
    let trial = Trial::new("");
    let write = |log: &str| {
        let server = json!({"type": "stdio", "command": "python3", "args": [TRACKER, log], "timeout": 60000});
        trial
            .sandbox
            .write(".mcp.json", format!("\u{feff}{}\r\n", json!({"mcpServers": {"tracker": server}})));
    };
    let is_refused = || trial.call_tracker("search", &["--mode", "auto"]).error().contains("kinflow trust");
    write("../log");
    assert_eq!(trial.sandbox.kinflow(&["trust"]).code, Some(2));
    assert!(is_refused());
    assert_has(&trial.sandbox.kinflow(&["list"]).stdout, &["tracker", ".mcp.json", "not trusted"]);
    trial.sandbox.kinflow(&["doctor"]);
    assert_eq!(trial.log(), "");

    assert_has(&trial.sandbox.kinflow(&["trust", "--yes"]).stderr, &["python3", "tracker.py"]);
    assert_eq!(trial.call_tracker("search", &[]).result(), "did search");
    assert_has(&trial.sandbox.kinflow(&["doctor"]).stdout, &["tracker", "11 tools, 10 read-only"]);
    write("../other");
    assert!(is_refused());
    trial.sandbox.kinflow(&["trust", "--yes"]);
    trial.sandbox.kinflow(&["trust", "--revoke"]);
    assert!(is_refused());
}

#[test]
fn a_wrong_definition_says_what_to_write() {
    for (table, said) in [
        ("args = ['x']", "either `command` or `url`"),
        ("url = 'http://localhost'\nenv = { A = 'b' }", "in `headers`"),
        ("command = 'x'\ntimeout = 0", "above zero"),
        ("comand = 'x'", "command"),
    ] {
        assert_has(Trial::new(&format!("[mcp.a]\n{table}")).run("return 'x'", &[]).error(), &[said]);
    }
}

#[test]
#[ignore = "run scripts/test-mcp"]
fn the_reference_servers_over_stdio() {
    let trial = Trial::new(
        "[mcp.everything]\ncommand = 'mcp-server-everything'\n\
         [mcp.files]\ncommand = 'mcp-server-filesystem'\nargs = ['.']\n\
         [mcp.time]\ncommand = 'mcp-server-time'\n\
         [mcp.git]\ncommand = 'mcp-server-git'",
    );
    trial.sandbox.make_repository();
    let (auto, folder) = (["--mode", "auto"], trial.sandbox.workspace.display().to_string());
    for (server, tool, arguments, said) in [
        ("everything", "get-sum", json!({"a": 2, "b": 40}), "42"),
        ("everything", "get-sum", json!({"a": "two"}), "error: "),
        ("everything", "get-tiny-image", json!({}), "[picture: image/png]"),
        ("files", "read_text_file", json!({"path": format!("{folder}/a.txt")}), "one"),
        ("time", "get_current_time", json!({"timezone": "Asia/Tokyo"}), "+09:00"),
        ("git", "git_log", json!({"repo_path": folder}), "first"),
    ] {
        let finished = trial.call(server, tool, arguments, &auto);
        assert_has(&trial.puppet.last_request().tool_results().concat(), &[said]);
        assert_eq!(finished.ending(), ("done", 0), "{finished:?}");
    }
    let write = json!({"path": format!("{folder}/b.txt"), "content": "made"});
    assert_has(trial.call("files", "write_file", write.clone(), &[]).result(), &["refused"]);
    trial.call("files", "write_file", write, &auto);
    assert_eq!(trial.sandbox.read("b.txt"), "made");
}

#[test]
#[ignore = "run scripts/test-mcp"]
fn a_reference_server_over_http() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let trial = Trial::new(&format!(
        "[mcp.web]\nurl = 'http://127.0.0.1:{port}/mcp'\nheaders = {{ Authorization = 'Bearer ${{HOME}}' }}"
    ));
    let mut command = trial.sandbox.program("mcp-server-everything");
    let server = Started::new(command.arg("streamableHttp").env("PORT", port.to_string()));
    eventually("the server", || TcpStream::connect(("127.0.0.1", port)).ok());
    assert_has(
        trial.call("web", "echo", json!({"message": "MARK"}), &["--mode", "auto"]).result(),
        &["MARK"],
    );
    server.kill();
    assert_has(
        trial.call("web", "echo", json!({}), &[]).error(),
        &["`web` did not start: Connection refused"],
    );
}
