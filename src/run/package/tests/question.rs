//! What a person at the terminal is asked.

use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

use super::definitions::{approval, definition, reader};
use crate::agent::Simulator;
use crate::agent::tools::{Approver, Decision, PermissionRequest};
use crate::frontend::Source;
use crate::run::{RunRequest, RunSettings, Runner, Status, Workflow};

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
async fn a_person_sees_what_they_decide_on() {
    let (workspace, person) = (tempfile::tempdir().unwrap(), Arc::new(Person(Mutex::default())));
    // The default settings take the simulator for a real agent.
    let runner = Runner::from_settings(Arc::new(Simulator::default()), RunSettings::new(workspace.path()));
    let runner = runner.with_approver(person.clone());
    let text = definition(&[reader("plan", "Plan."), approval("gate")], "plan>gate").to_string();
    let workflow =
        Workflow::compile_package(Source::new("flow", &text), None, &|_| Err(String::new())).unwrap();
    let outcome = runner.run(&workflow, RunRequest::default()).await;
    assert_eq!(outcome.status, Status::Error);
    assert_eq!(*person.0.lock().unwrap(), ["plan:\n[simulated] Plan.\n\nGo on?"]);
}
