//! What a person at the terminal is asked.

use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

use super::definitions::{approval, definition, reader};
use crate::agent::Simulator;
use crate::agent::tools::{Approver, Decision, Gate, PermissionRequest, ToolSettings};
use crate::frontend::Source;
use crate::run::{RunId, RunRequest, Runner, Status, Workflow};

struct Person(Mutex<Vec<String>>);

impl Approver for Person {
    fn ask<'a>(&'a self, _: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
        Box::pin(async { Decision::NobodyToAsk })
    }

    fn confirm<'a>(&'a self, question: &'a str) -> BoxFuture<'a, Decision> {
        self.0.lock().unwrap().push(question.to_owned());
        Box::pin(async { Decision::Refuse })
    }
}

#[tokio::test]
async fn a_person_sees_what_they_decide_on_and_no_earlier_decision_counts() {
    let [workspace, state] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (person, id) = (Arc::new(Person(Mutex::default())), RunId::generate());
    let runner = Runner {
        tools: Arc::new(ToolSettings {
            gate: Arc::new(Gate::new(person.clone())),
            ..ToolSettings::default()
        }),
        state_folder: Some(state.path().into()),
        simulated: false,
        ..Runner::new(workspace.path(), Arc::new(Simulator::default()))
    };
    runner.store().decide_question(&id, 1, true).unwrap();
    let text = definition(&[reader("plan", "Plan."), approval("gate")], "plan>gate").to_string();
    let workflow =
        Workflow::compile_package(Source::new("flow", &text), None, &|_| Err(String::new())).unwrap();
    let outcome = runner.run(&workflow, RunRequest { id: Some(id), ..RunRequest::default() }).await;
    assert_eq!(outcome.status, Status::Error);
    assert_eq!(*person.0.lock().unwrap(), ["plan:\n[simulated] Plan.\n\nGo on?"]);
}
