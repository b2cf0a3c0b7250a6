//! What only the crate's inside can see of a run. tests/run has the rest.

#[cfg(feature = "network")]
mod built_in;
mod properties;
mod workers;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::task::JoinHandle;

use crate::agent::{
    Action, Agent, Approver, Control, Decision, Outcome, PermissionRequest, Request, Running,
};
use crate::frontend::Source;
use crate::run::{self, AgentStatus, Event, PhaseStatus, RunId, RunRequest, RunState, Runner, Status};

/// Does what the prompt says.
struct Puppet;

impl Agent for Puppet {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            match request.prompt.as_str() {
                "panic" => std::panic::resume_unwind(Box::new("as asked")),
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

fn spawn(runner: &Runner, body: &str, request: RunRequest) -> JoinHandle<run::Outcome> {
    let script = crate::test_script::script(body);
    let (runner, workflow) =
        (runner.clone(), runner.compile(Source::new("test.py", &script), false).unwrap());
    tokio::spawn(async move { runner.run(&workflow, request).await })
}

#[tokio::test]
async fn the_journal_folds_to_the_same_state_as_the_events() {
    let folder = tempfile::tempdir().unwrap();
    let (runner, id) = (Runner::new(folder.path(), Arc::new(Puppet)), RunId::generate());
    let state = Arc::new(Mutex::new(RunState::default()));
    let shared = state.clone();
    let sink = move |ms: u64, event: &Event<'_>| shared.lock().unwrap().apply(ms, event);
    let request = RunRequest { id: Some(id.clone()), events: Some(Box::new(sink)), ..RunRequest::default() };
    let body = "phase('one')\nlog(str(await parallel([agent('a'), agent('panic')])))\nphase('two' + args)\n\
        if args:\n    phase('never')\nreturn ''";
    let outcome = spawn(&runner, body, request).await.unwrap();
    assert!(outcome.failures[0].cause.contains("crashed"));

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
    let folder = tempfile::tempdir().unwrap();
    let mut runner = Runner::new(folder.path(), Arc::new(Puppet)).with_approver(Arc::new(Slow));
    runner.caps.timeout = Duration::from_secs(3);
    let outcome =
        spawn(&runner, "return await agent('ask', {'timeout': 3})", RunRequest::default()).await.unwrap();
    assert_eq!(outcome.result.as_deref(), Some("Allow"), "{outcome:?}");
}

#[tokio::test]
async fn subagents_count_against_the_cap_and_a_parent_held_back_is_not_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let mut runner = Runner::new(folder.path(), Arc::new(Puppet));
    runner.caps.max_agents = 2;
    let body = "return await agent('spawn')";
    assert!(
        spawn(&runner, body, RunRequest::default()).await.unwrap().error.unwrap().contains("--max-agents")
    );
    runner.caps.max_agents = 3;
    let resumed = spawn(&runner, body, RunRequest { resume: Some("last".into()), ..RunRequest::default() });
    assert_eq!(resumed.await.unwrap().result.as_deref(), Some("[Ok(()), Ok(())]"));
}
