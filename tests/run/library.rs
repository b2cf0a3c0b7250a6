use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use kinflow::agent::tools::{Action, Approver, Decision, Gate, PermissionRequest, ToolSettings};
use kinflow::agent::{Agent, Control, Outcome, Request, Running};
use kinflow::frontend::Source;
use kinflow::run::{self, AgentStatus, Event, PhaseStatus, RunId, RunRequest, RunState, Runner, Status};
use tokio::task::JoinHandle;

use crate::assert_says;
use crate::common::{Sandbox, script};

/// Does what the prompt says.
struct Puppet;

impl Agent for Puppet {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            match request.prompt.as_str() {
                "panic" => std::panic::resume_unwind(Box::new("as asked")),
                "deaf" => std::future::pending().await,
                "spawn" => {
                    Outcome::text(format!("{:?}", [(); 2].map(|()| control.supervisor.admit_subagent())))
                }
                "ask" => {
                    let action = Action::Write { path: "a".into(), diff: String::new() };
                    let decision = control
                        .settings
                        .gate
                        .ask(&PermissionRequest { agent: "puppet".into(), action })
                        .await;
                    Outcome::text(format!("{decision:?}"))
                }
                other => Outcome::text(other),
            }
        })
    }
}

fn runner(sandbox: &Sandbox) -> Runner {
    let state_folder = Some(sandbox.home.join(".local/state/kinflow"));
    Runner { state_folder, ..Runner::new(&sandbox.workspace, Arc::new(Puppet)) }
}

/// That this compiles shows that a run's future is `Send`.
fn spawn(runner: &Runner, body: &str, request: RunRequest) -> JoinHandle<run::Outcome> {
    let (runner, workflow) =
        (runner.clone(), runner.compile(Source::new("test.py", &script(body)), false).unwrap());
    tokio::spawn(async move { runner.run(&workflow, request).await })
}

async fn until_status(runner: &Runner, id: &RunId, status: Status) {
    while !runner.store().summary(id).is_ok_and(|run| run.status == status) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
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

#[tokio::test]
async fn the_journal_folds_to_the_same_state_as_the_events() {
    let sandbox = Sandbox::new();
    let (runner, id) = (runner(&sandbox), RunId::generate());
    let state = Arc::new(Mutex::new(RunState::default()));
    let shared = state.clone();
    let sink = move |ms: u64, event: &Event<'_>| shared.lock().unwrap().apply(ms, event);
    let request = RunRequest { id: Some(id.clone()), events: Some(Box::new(sink)), ..RunRequest::default() };
    let body = "phase('one')\nlog(str(await parallel([agent('a'), agent('panic')])))\nphase('two' + args)\n\
        if args:\n    phase('never')\nreturn ''";
    let outcome = spawn(&runner, body, request).await.unwrap();
    assert_says(&outcome.failures[0].cause, &["crashed"]);

    for state in [state.lock().unwrap().clone(), runner.store().open(&id).unwrap().state] {
        let trail: Vec<_> = state.trail.iter().map(|phase| (phase.title.as_str(), phase.status)).collect();
        assert_eq!(
            trail,
            [("one", PhaseStatus::Done), ("two", PhaseStatus::Done), ("never", PhaseStatus::Upcoming)]
        );
        let rows: Vec<_> = state.agents.iter().map(|row| (row.label.as_str(), row.status)).collect();
        assert_eq!(rows, [("a", AgentStatus::Done), ("panic", AgentStatus::Failed)]);
        assert_eq!((state.status, state.outcome.as_ref()), (Status::Partial, Some(&outcome)));
        assert_eq!(state.log, ["['a', None]"]);
    }
}

#[tokio::test]
async fn a_run_waits_for_another_process_and_the_first_decision_stands() {
    let sandbox = Sandbox::new();
    let runner = runner(&sandbox);
    for (first, second, expected) in
        [("approve", "reject", Status::Done), ("reject", "approve", Status::Rejected)]
    {
        let id = RunId::generate();
        let request = RunRequest { id: Some(id.clone()), waits_for_approval: true, ..RunRequest::default() };
        let running = spawn(&runner, "return await agent('hello')", request);
        until_status(&runner, &id, Status::Waiting).await;
        assert_says(&sandbox.kinflow(&["runs", "show", "last"]).stdout, &["waiting", "agent('hello')"]);
        assert_eq!(sandbox.kinflow(&["runs", first, id.as_str()]).code, Some(0));
        assert_says(&sandbox.kinflow(&["runs", second, id.as_str()]).stderr, &["already has a decision"]);
        assert_eq!(running.await.unwrap().status, expected);
    }
}

#[tokio::test]
async fn waiting_for_a_person_counts_against_no_time_limit() {
    struct Slow;
    impl Approver for Slow {
        fn ask<'a>(&'a self, _: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
            Box::pin(async {
                tokio::time::sleep(Duration::from_millis(3200)).await;
                Decision::Allow
            })
        }
    }
    let sandbox = Sandbox::new();
    let mut runner = runner(&sandbox);
    runner.tools =
        Arc::new(ToolSettings { gate: Arc::new(Gate::new(Arc::new(Slow))), ..ToolSettings::default() });
    runner.caps.timeout = Duration::from_secs(3);
    let outcome =
        spawn(&runner, "return await agent('ask', {'timeout': 3})", RunRequest::default()).await.unwrap();
    assert_eq!(outcome.result.as_deref(), Some("Allow"), "{outcome:?}");
}

#[tokio::test]
async fn subagents_count_against_the_cap_and_a_parent_held_back_is_not_replayed() {
    let sandbox = Sandbox::new();
    let mut runner = runner(&sandbox);
    runner.caps.max_agents = 2;
    let body = "return await agent('spawn')";
    assert_says(
        &spawn(&runner, body, RunRequest::default()).await.unwrap().error.unwrap(),
        &["--max-agents"],
    );
    runner.caps.max_agents = 3;
    let resumed = spawn(&runner, body, RunRequest { resume: Some("last".into()), ..RunRequest::default() });
    assert_eq!(resumed.await.unwrap().result.as_deref(), Some("[Ok(()), Ok(())]"));
}

#[tokio::test]
async fn an_agent_that_ignores_cancellation_is_dropped() {
    let sandbox = Sandbox::new();
    let mut runner = runner(&sandbox);
    runner.caps.timeout = Duration::from_millis(50);
    let outcome = spawn(&runner, "return await agent('deaf')", RunRequest::default()).await.unwrap();
    assert_says(&outcome.error.unwrap(), &["--timeout"]);
}
