//! The public API, as an embedder uses it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kinflow::agent::{Agent, Control, Outcome, Profile, Request, Running, Simulator, Usage};
use kinflow::run::{Event, RunId, RunState};
use kinflow::{RunRequest, Runner, Severity, Source, Status};
use tokio::task::JoinHandle;

use crate::common::{Sandbox, script};
use crate::{assert_says, in_background};

/// Does what the prompt says.
struct Puppet;

impl Agent for Puppet {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            match request.prompt.as_str() {
                "deaf" => std::future::pending().await,
                "profile" => Outcome::text(&request.setup.profile.prompt),
                "spend" => Outcome::text("spent").with_usage(Usage {
                    input_tokens: 7,
                    output_tokens: 3,
                    ..Usage::default()
                }),
                "write" => {
                    control.report_activity("writing a.txt");
                    std::fs::write(control.folder().join("a.txt"), "changed").unwrap();
                    Outcome::text("written").with_side_effects()
                }
                other => Outcome::text(other),
            }
        })
    }
}

fn runner(sandbox: &Sandbox) -> Runner {
    Runner::new(&sandbox.workspace, Arc::new(Puppet))
        .with_state_folder(sandbox.home.join(".local/state/kinflow"))
}

/// That this compiles shows that a run's future is `Send`.
fn spawn(runner: &Runner, body: &str, request: RunRequest) -> JoinHandle<kinflow::Outcome> {
    let (runner, workflow) =
        (runner.clone(), runner.compile(Source::new("test.py", &script(body)), false).unwrap());
    tokio::spawn(async move { runner.run(&workflow, request).await })
}

fn resuming() -> RunRequest {
    RunRequest { resume: Some("last".into()), ..RunRequest::default() }
}

#[tokio::test]
async fn a_busy_run_lets_another_in_the_process_finish() {
    let sandbox = Sandbox::new();
    let mut runner = runner(&sandbox);
    runner.caps.stall = Duration::from_secs(600);
    let request = RunRequest::default();
    let cancel = request.cancel.clone();
    let busy = spawn(&runner, "while not args:\n    pass\nreturn ''", request);
    let other = spawn(&runner, "return await agent('hello')", RunRequest::default());
    assert_eq!(other.await.unwrap().result.as_deref(), Some("hello"));
    cancel.cancel();
    assert_eq!(busy.await.unwrap().status, Status::Cancelled);
}

#[test]
fn a_run_waits_for_another_process_and_the_first_decision_stands() {
    let sandbox = Sandbox::new();
    let runner = runner(&sandbox);
    for (first, second, expected) in
        [("approve", "reject", Status::Done), ("reject", "approve", Status::Rejected)]
    {
        let (id, (asked, question)) = (RunId::generate(), std::sync::mpsc::channel());
        let request = RunRequest { id: Some(id.clone()), waits_for_approval: true, ..RunRequest::default() };
        let request = request.on_event(move |_, event| {
            if let Event::ApprovalRequested(_) = event {
                asked.send(()).unwrap();
            }
        });
        let runner = runner.clone();
        let running =
            in_background(
                async move { spawn(&runner, "return await agent('hello')", request).await.unwrap() },
            );
        question.recv().unwrap();
        assert_says(&sandbox.kinflow(&["runs", "show", "last"]).stdout, &["waiting", "agent('hello')"]);
        assert_eq!(sandbox.kinflow(&["runs", first, id.as_str()]).code, Some(0));
        assert_eq!(sandbox.kinflow(&["runs", second, id.as_str()]).code, Some(2));
        assert_eq!(running.join().unwrap().status, expected);
    }
}

#[tokio::test]
async fn an_agent_that_ignores_cancellation_is_dropped() {
    let sandbox = Sandbox::new();
    let mut runner = runner(&sandbox);
    runner.caps.timeout = Duration::from_millis(50);
    let outcome = spawn(&runner, "return await agent('deaf')", RunRequest::default()).await.unwrap();
    assert_says(&outcome.error.unwrap(), &["--timeout"]);
}

#[tokio::test]
async fn a_resume_replays_all_but_what_had_side_effects() {
    let sandbox = Sandbox::new();
    let runner = runner(&sandbox).with_profile(Profile::new("poet", "Rhyme."));
    let body =
        "return str([await agent('profile', agentType='poet'), await agent('spend'), await agent('write')])";
    let state = Arc::new(Mutex::new((RunState::default(), Vec::new())));
    let shared = state.clone();
    let request = RunRequest::default().on_event(move |ms, event| {
        let (state, activities) = &mut *shared.lock().unwrap();
        state.apply(ms, event);
        if let Event::AgentActivity { text, .. } = event {
            activities.push(text.to_string());
        }
    });
    let first = spawn(&runner, body, request).await.unwrap();
    assert_eq!(first.result.as_deref(), Some("['Rhyme.', 'spent', 'written']"));
    assert_eq!((first.usage.total(), sandbox.read("a.txt").as_str()), (10, "changed"));
    let (state, activities) = state.lock().unwrap().clone();
    assert_eq!((state.totals.done, activities), (3, vec!["writing a.txt".to_owned()]));

    let workflow = runner.compile(Source::new("test.py", &script(body)), true).unwrap();
    let planned = runner.plan(&workflow, &resuming()).await.unwrap().resume.unwrap();
    let second = runner.run(&workflow, resuming()).await;
    assert_eq!((planned.live, planned.replayed), (1, 2));
    assert_eq!((second.agents.live, second.agents.replayed, second.usage.total()), (1, 2, 0));
}

#[tokio::test]
async fn an_agent_of_ones_own_never_gets_the_simulators_answers() {
    let sandbox = Sandbox::new();
    let (simulating, body) =
        (Runner::new(&sandbox.workspace, Arc::new(Simulator::default())), "return await agent('hi')");
    assert_eq!(
        spawn(&simulating, body, RunRequest::default()).await.unwrap().result.unwrap(),
        "[simulated] hi"
    );
    assert_eq!(spawn(&runner(&sandbox), body, resuming()).await.unwrap().result.unwrap(), "hi");
}

#[test]
fn a_rejection_says_where_and_why() {
    let source = Source::new("typo.py", &script("return await agnet('hi')"));
    let rejection = runner(&Sandbox::new()).compile(source, false).unwrap_err();
    let first = &rejection.diagnostics()[0];
    assert_eq!((first.file.as_str(), first.line, first.severity), ("typo.py", 2, Severity::Error));
    assert_says(&rejection.to_string(), &["agnet", "agent"]);
}
