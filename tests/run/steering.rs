//! Pausing a live run, raising its caps, and stopping or restarting one agent.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use futures::future::BoxFuture;
use kinflow::agent::{
    Agent, Approver, Control, Decision, Outcome, PermissionRequest, Request, Running, Usage,
};
use kinflow::run::Event;
use kinflow::{RunRequest, Runner, Source, Status};
use rustix::process::Signal;
use serde_json::json;

use crate::common::mock_model::{MockModel, Response};
use crate::common::{Finished, Sandbox, eventually, script};
use crate::{assert_says, in_background, model};

fn runs(sandbox: &Sandbox, verb: &str, more: &[&str]) -> Finished {
    sandbox.kinflow(&[&["runs", verb, "last"], more].concat())
}

#[track_caller]
fn steer(sandbox: &Sandbox, verb: &str, more: &[&str]) {
    let done = runs(sandbox, verb, more);
    assert_eq!(done.code, Some(0), "{done:?}");
}

/// Its first reply, a tool call, waits until the sender is dropped.
fn held_model() -> (MockModel, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let model = MockModel::start(move |seen| match (seen.prompt().as_str(), seen.tool_results().len()) {
        ("held", 0) => {
            let _ = released.lock().unwrap().recv();
            Response::call("read_file", json!({"path": "a.txt"}))
        }
        (prompt, _) => Response::text(prompt),
    });
    (model, release)
}

#[test]
fn a_paused_run_starts_no_request_and_keeps_its_time() {
    let (sandbox, (model, release)) = (Sandbox::new(), held_model());
    let body = "return str(await parallel([agent('held'), agent('queued')]))";
    let started = sandbox.start(&model, body, &["--max-parallel", "1"]);
    model.wait_for("held");
    steer(&sandbox, "pause", &[]);
    let row = || sandbox.kinflow(&["runs", "list", "--json"]).json["runs"][0].clone();
    assert_eq!(row()["status"], "paused");
    drop(release);
    eventually("the reply in flight", || (row()["usage"]["output_tokens"] != 0).then_some(()));
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(model.seen().len(), 1);
    steer(&sandbox, "continue", &[]);
    assert_eq!((started.finish().result(), model.seen().len()), ("['held', 'queued']", 3));
}

#[test]
fn a_cap_can_be_raised_while_the_run_goes() {
    let (sandbox, (model, release)) = (Sandbox::new(), held_model());
    let body = "if await agent('held') == 'held':\n    return await agent('second')\nreturn ''";
    let started = sandbox.start(&model, body, &["--max-agents", "1"]);
    model.wait_for("held");
    assert_says(&runs(&sandbox, "continue", &["--max-memory", "9"]).stderr, &["--max-memory"]);
    steer(&sandbox, "continue", &["--max-agents", "2"]);
    drop(release);
    assert_eq!(started.finish().result(), "second");
}

#[test]
fn a_stopped_agent_fails_alone_and_is_not_retried() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = r#"
        calls = [agent("hang", label="twin", retries=2), agent("say b", label="twin"), agent("say c")]
        return str(await parallel(calls))"#;
    let started = sandbox.start(&model, body, &["--max-parallel", "1"]);
    model.wait_for("hang");
    assert_says(&runs(&sandbox, "stop", &["--agent", "twin"]).stderr, &["several", "parallel#0[1]/agent#0"]);
    assert_says(&runs(&sandbox, "stop", &["--agent", "nobody"]).stderr, &["no running or queued agent"]);
    assert_says(&runs(&sandbox, "restart", &["--agent", "1"]).stderr, &["has not started"]);
    steer(&sandbox, "stop", &["--agent", "parallel#0[1]/agent#0"]);
    steer(&sandbox, "stop", &["--agent", "twin"]);
    let done = started.finish();
    assert_eq!((done.ending(), done.result(), model.seen().len()), (("partial", 3), "[None, None, 'c']", 2));
    assert_says(&done.json["failures"].to_string(), &["twin was stopped by the user"]);
}

#[test]
fn a_restarted_agent_starts_afresh_and_counts_once() {
    let (sandbox, model) = (Sandbox::new(), model());
    let started = sandbox.start(&model, "return await agent('hang')", &["--max-agents", "1"]);
    model.wait_for("hang");
    steer(&sandbox, "restart", &["--agent", "0"]);
    let done = started.finish();
    assert_eq!((done.ending(), done.result(), done.agents()), (("done", 0), "hang #1", [1, 0, 0]));
}

#[test]
fn a_suspended_run_hangs_no_command_and_keeps_its_time() {
    let (sandbox, model) = (Sandbox::new(), model());
    let mut started = sandbox.start(&model, "return await agent('hang')", &["--timeout", "7"]);
    model.wait_for("hang");
    started.signal(Signal::STOP);
    assert_says(&runs(&sandbox, "pause", &[]).stderr, &["suspended"]);
    assert_says(&runs(&sandbox, "cancel", &[]).stdout, &["suspended"]);
    started.signal(Signal::CONT);
    assert_eq!(started.finish().ending(), ("cancelled", 130));
}

#[test]
fn an_agent_cannot_steer_its_run() {
    let sandbox = Sandbox::new();
    let program = env!("CARGO_BIN_EXE_kinflow");
    let command = format!("{program} runs continue last --max-agents 9; {program} runs cancel last");
    let model = MockModel::start(move |seen| match seen.tool_results().pop() {
        None => Response::call("shell", json!({ "command": command })),
        Some(_) => Response::text("tried"),
    });
    let body = "if await agent('try', agentType='coder') == 'tried':\n    await agent('more')\nreturn ''";
    let done = sandbox.run(&model, body, &["--mode", "auto", "--max-agents", "1"]);
    assert_says(done.error(), &["its cap of 1 agents"]);
}

/// Each answer takes ten tokens.
struct Spender;

impl Agent for Spender {
    fn run<'a>(&'a self, request: &'a Request, _: &'a Control) -> Running<'a> {
        Box::pin(async move { Outcome::text(&request.prompt).with_usage(Usage::new(7, 3)) })
    }
}

/// Gives these decisions in turn, and then is nobody.
struct Person(Mutex<Vec<Decision>>, Mutex<Vec<String>>);

impl Approver for Person {
    fn ask<'a>(&'a self, _: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
        Box::pin(async { Decision::NobodyToAsk })
    }

    fn confirm<'a>(&'a self, question: &'a str) -> BoxFuture<'a, Decision> {
        self.1.lock().unwrap().push(question.to_owned());
        let mut decisions = self.0.lock().unwrap();
        let decision = if decisions.is_empty() { Decision::NobodyToAsk } else { decisions.remove(0) };
        Box::pin(async move { decision })
    }
}

fn attended(sandbox: &Sandbox, decisions: &[Decision]) -> (Runner, Arc<Person>, RunRequest) {
    let person = Arc::new(Person(Mutex::new(decisions.to_vec()), Mutex::default()));
    let runner = Runner::new(&sandbox.workspace, Arc::new(Spender))
        .with_state_folder(sandbox.home.join(".local/state/kinflow"))
        .with_approver(person.clone());
    (runner, person, RunRequest { attended: Some(true), ..RunRequest::default() })
}

/// A rehearsal cannot tell how many agents it needs.
fn five_agents(runner: &Runner) -> kinflow::Workflow {
    let source = script("n = 0\nwhile n < 5 and await agent(str(n)) == str(n):\n    n += 1\nreturn str(n)");
    runner.compile(Source::new("five.py", &source), false).unwrap()
}

#[tokio::test]
async fn an_attended_run_asks_at_each_cap_until_it_is_refused() {
    let sandbox = Sandbox::new();
    let (mut runner, person, request) = attended(&sandbox, &[Decision::Allow, Decision::Allow]);
    runner.caps.max_agents = 2;
    let outcome = runner.run(&five_agents(&runner), request).await;
    assert_eq!((outcome.status, outcome.agents.live), (Status::Done, 5));
    let asked = person.1.lock().unwrap().join("\n");
    assert_says(&asked, &["2 agents (--max-agents). Raise it to 4 agents", "Raise it to 8 agents"]);

    let (mut runner, _, request) = attended(&sandbox, &[Decision::Allow, Decision::Refuse]);
    runner.caps.max_tokens = Some(15);
    let outcome = runner.run(&five_agents(&runner), request).await;
    assert_eq!((outcome.status, outcome.agents.live), (Status::Error, 4));
    assert_says(&outcome.error.unwrap(), &["cap of 35 tokens"]);
    assert_says(&outcome.resume.unwrap().command, &["--max-tokens 75"]);
}

#[test]
fn another_process_answers_at_a_cap_with_a_cap_of_its_own() {
    let sandbox = Sandbox::new();
    let (mut runner, _, request) = attended(&sandbox, &[]);
    runner.caps.max_agents = 2;
    let (tell, told) = mpsc::channel();
    let request = request.on_event(move |_, event| match event {
        Event::ApprovalRequested(_) => tell.send(0).unwrap(),
        Event::CapsChanged { caps } => tell.send(caps.max_agents).unwrap(),
        _ => {}
    });
    let running = in_background(async move { runner.run(&five_agents(&runner), request).await });
    told.recv().unwrap();
    assert_says(&runs(&sandbox, "continue", &[]).stderr, &["still at its cap", "--max-agents"]);
    steer(&sandbox, "continue", &["--max-agents", "5"]);
    assert_eq!(running.join().unwrap().status, Status::Done);
    assert_eq!(told.iter().collect::<Vec<_>>(), [5]);
}
