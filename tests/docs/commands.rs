//! Runs each line of a page's `sh` and `console` blocks in a shell, in order, as a reader would.
//!
//! A block that starts with a file name, as in `# review.py`, is saved under that name first. A `console`
//! block also shows each command's standard output, and `KINFLOW_TEST_UPDATE=1 cargo test --test docs` rewrites it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::{fs::symlink, process::CommandExt};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::common::mock_model::MockModel;
use crate::common::{Sandbox, Started, eventually};
use crate::page::{Block, Page, check_each};
use crate::{model, output, project};

/// A line that holds one of these texts is not run here. Any other must start one of `PROGRAMS`.
const NOT_RUN: &[(&str, &str)] = &[
    ("cargo install", "scripts/test-install runs it"),
    ("pip install", "scripts/test-wheel runs it"),
    ("uvx", "scripts/test-wheel runs it"),
    ("cargo test", "it runs these tests"),
    ("scripts/demo", "it downloads a model; scripts/test-install runs it"),
    ("kinflow ui", "it serves until it is stopped; scripts/test-viewer runs it"),
    (" mcp add ", "it needs the agent CLIs; scripts/test-mcp runs it"),
    ("temporal server", "scripts/test-temporal runs it"),
    ("--temporal", "it needs a Temporal server; scripts/test-temporal runs it"),
];
const PROGRAMS: [&str; 3] = ["kinflow ", "cat ", "echo "];
const AGENT_CLIS: [&str; 3] = ["claude-code", "codex", "opencode"];
const MOCK: &str = "openai:mock";

const TWO_EDITS: &str =
    "return str(await parallel([agent('Edit.', isolation='worktree') for _ in range(2)]))";
const GATE: &str =
    "schemaVersion: 1\nworkflow: {id: gate, name: Gate}\nedges: [{from: look, to: accept}]\nnodes:
- {id: look, kind: agent, runtime: codex, access: read_only, prompt: Look.}
- {id: accept, kind: approval, question: Accept?}";

/// A small project that has had one run of `review.py`.
struct Reader {
    sandbox: Sandbox,
    model: MockModel,
}

impl Reader {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        project::make(&sandbox);
        fs::create_dir(sandbox.home.join(".zfunc")).unwrap();
        let bin = sandbox.home.join("bin");
        fs::create_dir(&bin).unwrap();
        symlink(env!("CARGO_BIN_EXE_kinflow"), bin.join("kinflow")).unwrap();
        for program in ["bash", "cat", "git", "mkdir"] {
            symlink(which::which(program).unwrap(), bin.join(program)).unwrap();
        }
        // The one on PATH may be a launcher that needs the rest of PATH.
        let python =
            Started::new(sandbox.program("python3").args(["-c", "import sys; print(sys.executable)"]));
        symlink(python.finish().stdout.trim(), bin.join("python3")).unwrap();
        let reader = Self { sandbox, model: MockModel::start(model::respond) };
        reader.run("kinflow run review.py src/auth.py --mode auto", 0).unwrap();
        reader
    }

    /// The line as it runs: approved unseen, and with the mock for every address and agent CLI.
    fn adapted(&self, line: &str) -> String {
        let mut words: Vec<String> = Vec::new();
        for word in line.split(' ') {
            let previous = words.last().map_or("", String::as_str);
            words.push(match (previous, word) {
                // On `run` the flag also replaces the runtimes of a package. A later one overrides it.
                ("kinflow", "run") => format!("run --yes --model {MOCK}"),
                ("kinflow", "ask" | "trust") | ("runs", "resume" | "retry" | "rerun") => {
                    format!("{word} --yes")
                }
                ("--model", _) if AGENT_CLIS.iter().any(|cli| word.starts_with(cli)) => MOCK.to_owned(),
                _ => match word.find("http://").or(word.find("https://")) {
                    Some(start) => format!("{}{}", &word[..start], self.model.base_url("openai")),
                    None => word.to_owned(),
                },
            });
        }
        words.join(" ")
    }

    /// No model but the mock can be reached: it is both providers and every proxy, and PATH has no agent CLI.
    fn start(&self, line: &str) -> Started {
        let home = &self.sandbox.home;
        let typed = self
            .sandbox
            .write(home.join("typed"), if line.contains("kinflow chat") { "Hello\n" } else { "" });
        let mut shell = self.sandbox.program(home.join("bin/bash"));
        shell.args(["-o", "pipefail", "-c", &self.adapted(line)]).process_group(0);
        shell.env("PATH", home.join("bin")).env("KINFLOW_MODEL", MOCK);
        shell.env("OPENAI_BASE_URL", self.model.base_url("openai"));
        for variable in ["ANTHROPIC_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY"] {
            shell.env(variable, self.model.base_url("anthropic"));
        }
        shell.stdin(File::open(typed).unwrap());
        shell.stdout(File::create(home.join("stdout")).unwrap());
        shell.stderr(File::create(home.join("stderr")).unwrap());
        Started::new(&mut shell)
    }

    /// Its standard output, if it exits with `code`.
    fn run(&self, line: &str, code: i32) -> Result<String, String> {
        let (mut shell, began) = (self.start(line), Instant::now());
        let status = eventually(line, || {
            if began.elapsed() > Duration::from_secs(50) {
                let _ = kill_process_group(Pid::from_child(shell.child()), Signal::KILL);
            }
            shell.child().try_wait().unwrap()
        });
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| self.sandbox.read(self.sandbox.home.join(name)));
        let is_partial_on_purpose = status.code() == Some(3) && line.contains("--fail-rate");
        if status.code() != Some(code) && !is_partial_on_purpose {
            return Err(format!("`{line}` ended with {status}:\n{stdout}{stderr}"));
        }
        match self.model.seen().iter().find(|seen| !seen.path.starts_with('/')) {
            Some(proxied) => Err(format!("`{line}` tried to reach {}", proxied.path)),
            None => Ok(stdout),
        }
    }

    /// The reply of the `workflow` tool of `kinflow mcp`.
    fn call_workflow(&self, arguments: &str) -> String {
        let mut command = self.sandbox.command(&["mcp", "--yes"]);
        let mut server = Started::new(command.args(self.model.flags("openai")).stdin(Stdio::piped()));
        let mut input = server.child().stdin.take().unwrap();
        let mut lines = BufReader::new(server.child().stdout.take().unwrap()).lines();
        let mut request = |method: &str, params: Value| {
            writeln!(
                input,
                "{}",
                json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
            )
            .unwrap();
            serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()
        };
        let client = json!({"name": "reader", "version": "1"});
        request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        );
        let arguments: Value = serde_json::from_str(arguments).unwrap();
        let reply = request("tools/call", json!({"name": "workflow", "arguments": arguments}));
        reply["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// Brings about what the command is for. Returns a run that must stay alive for it.
    fn prepare_for(&self, line: &str) -> Option<Started> {
        let sandbox = &self.sandbox;
        if line.contains("runs retry") {
            sandbox.run(&self.model, "return await agent('Fail once.')", &[]);
        }
        if line.contains("kinflow worktrees") && !sandbox.git(&["branch"]).contains("kin-wf/") {
            sandbox.run(&self.model, TWO_EDITS, &["--mode", "auto"]);
        }
        if line.contains("kinflow trust") {
            sandbox.write(".mcp.json", r#"{"mcpServers": {"tracker": {"command": "tracker"}}}"#);
        }
        let has_any = |verbs: &[&str]| verbs.iter().any(|verb| line.contains(&format!("runs {verb}")));
        let newest_is = |status: &str| {
            let newest = sandbox.kinflow(&["runs", "list", "--limit", "1", "--json"]);
            (newest.json["runs"][0]["status"] == status).then_some(())
        };
        if has_any(&["pause", "continue", "stop", "restart"]) {
            let asked = self.model.seen().len();
            let running =
                sandbox.start(&self.model, "return await agent('Take long.', label='auth.py')", &[]);
            eventually("the agent", || (self.model.seen().len() > asked).then_some(()));
            return Some(running);
        }
        if has_any(&["answer"]) {
            let waiting = sandbox.start(&self.model, "return await ask('Which branch?')", &[]);
            eventually("the question", || newest_is("waiting"));
            return Some(waiting);
        }
        has_any(&["approve", "reject", "cancel"]).then(|| {
            sandbox.write("gate/WORKFLOW.yaml", GATE);
            sandbox.write("gate/WORKFLOW.md", "---\nname: gate\ndescription: Waits.\n---\n");
            let waiting =
                Started::new(sandbox.command(&["run", "gate", "--yes"]).args(self.model.flags("openai")));
            eventually("the approval", || newest_is("waiting"));
            waiting
        })
    }
}

/// Each command of a block, with the output that is shown for it.
fn commands<'a>(block: &Block<'a>) -> Vec<(&'a str, Option<&'a str>)> {
    let commands: Vec<_> = match block.language {
        "sh" => block.text.lines().map(|line| (line, None)).collect(),
        "console" => {
            let starts = block.text.match_indices("\n$ ").map(|(at, _)| at + 1);
            let bounds = Vec::from_iter([0].into_iter().chain(starts).chain([block.text.len()]));
            let steps =
                bounds.windows(2).filter_map(|pair| block.text[pair[0] + 2..pair[1]].split_once('\n'));
            steps.map(|(line, shown)| (line, Some(shown))).collect()
        }
        _ => Vec::new(),
    };
    commands.into_iter().filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).collect()
}

fn follow(page: &Page) -> Result<(), String> {
    let reader = std::cell::LazyCell::new(Reader::new);
    let mut outputs = Vec::new();
    for block in page.blocks() {
        if let Some(name) = block.file_name() {
            reader.sandbox.write(name, block.text);
        }
        if let Some((arguments, shown)) = block.text.split_once("\n\n").filter(|_| block.language == "mcp") {
            outputs.push((shown, reader.call_workflow(arguments)));
        }
        let mut commands = commands(&block).into_iter().peekable();
        while let Some((line, shown)) = commands.next() {
            let command = line.split(" # ").next().unwrap_or(line).trim();
            if NOT_RUN.iter().any(|(text, _reason)| command.contains(text)) {
                continue;
            }
            if !PROGRAMS.iter().any(|program| command.starts_with(program)) {
                return Err(format!("`{command}` cannot run here; add it to NOT_RUN, with what covers it"));
            }
            let code = commands.next_if(|(next, _)| *next == "echo $?").and_then(|(_, code)| code);
            // The mock writes whenever it can, with nobody to allow it. Output is shown for the defaults.
            reader.sandbox.configure(if shown.is_some() { "" } else { "mode = 'auto'" });
            let _alive = reader.prepare_for(command);
            let printed = reader.run(command, code.map_or(0, |code| code.trim().parse().unwrap()))?;
            let printed = printed.replace(reader.sandbox.home.to_str().unwrap(), "~");
            outputs.extend(shown.map(|shown| (shown, printed)));
        }
    }
    output::compare(page, outputs)
}

#[test]
fn of_the_manual_run() {
    check_each(&Page::manual(), follow);
}

#[test]
fn of_each_help_run() {
    check_each(&Page::help(&Sandbox::new(), &[]), follow);
}

#[test]
fn of_the_examples_run() {
    check_each(&Page::examples(), follow);
}

#[test]
fn that_fail_or_are_unknown_or_print_something_else_are_reported() {
    for (block, report) in [
        ("sh\nkinflow run missing.py", "ended with exit status: 2"),
        ("sh\nmake install", "add it to NOT_RUN"),
        ("console\n$ kinflow --version\nkinflow 0.0.0", "is shown to print"),
    ] {
        let error = follow(&Page { name: String::new(), markdown: format!("```{block}\n```") }).unwrap_err();
        assert!(error.contains(report), "{error}");
    }
}

#[test]
fn get_the_mock_in_place_of_an_address_or_an_agent_cli() {
    let reader = Reader::new();
    let adapted = reader.adapted("kinflow doctor --model codex:any --base-url=https://models.invalid/v1");
    assert_eq!(
        adapted,
        format!("kinflow doctor --model {MOCK} --base-url={}", reader.model.base_url("openai"))
    );
}

/// This covers the commands that are not run: those in prose, and those in `NOT_RUN`.
#[test]
fn name_only_subcommands_and_flags_that_exist() {
    let sandbox = Sandbox::new();
    let mut pages = Page::manual();
    pages.extend(Page::help(&sandbox, &[]));
    check_each(&pages, |page| {
        let lines = page.blocks().flat_map(|block| commands(&block)).map(|(line, _)| line);
        let not_run = lines.filter(|line| NOT_RUN.iter().any(|(text, _)| line.contains(text)));
        for mention in page.code_spans().chain(not_run) {
            let command = mention.rsplit(" -- ").next().and_then(|text| text.split(" && ").next());
            let words = command.and_then(|text| shlex::split(text.strip_prefix("kinflow ")?));
            let Some(words) = words.filter(|words| words[0] != "COMMAND" && !words.contains(&"…".into()))
            else {
                continue;
            };
            let stderr = Started::new(sandbox.command(&[]).args(words).arg("--help")).finish().stderr;
            // A placeholder such as N is an invalid value, which is no fault of the page.
            if stderr.contains("unexpected argument") || stderr.contains("unrecognized subcommand") {
                return Err(format!("`{mention}`: {stderr}"));
            }
        }
        Ok(())
    });
}
