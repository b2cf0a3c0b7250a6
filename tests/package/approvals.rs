//! Approval nodes, and who may answer them.

use serde_json::json;

use crate::common::{Sandbox, eventually};
use crate::{Trial, agent, approval, assert_says, reader};

fn gated() -> Trial {
    Trial::new(
        &[reader("before", "say B"), approval("gate"), reader("after", "say A"), reader("aside", "say S")],
        "before>gate gate>after",
    )
}

/// The id of the run that waits for an answer.
pub fn waiting_run(sandbox: &Sandbox) -> String {
    eventually("an approval", || {
        let newest = &sandbox.kinflow(&["runs", "list", "--json"]).json["runs"][0];
        (newest["status"] == "waiting").then(|| newest["run_id"].as_str().unwrap().to_owned())
    })
}

#[test]
fn a_second_process_approves_and_yes_does_not() {
    let trial = gated();
    let started = trial.start(&["--max-agents", "3"]);
    let id = waiting_run(&trial.sandbox);
    assert_eq!(trial.first_lines(), ["say B"]);
    assert_says(&trial.sandbox.kinflow(&["runs", "show", &id]).stdout, &["Go on?"]);
    assert_eq!(trial.runs("approve", &id).code, Some(0));
    assert_eq!(trial.runs("reject", &id).code, Some(2));
    let finished = started.finish();
    assert_eq!((finished.ending(), finished.agents()), (("done", 0), [3, 0, 0]));
    assert_says(
        &trial.sandbox.read(trial.sandbox.journal(&id)),
        &[r#""approval_decided","number":1,"approved":true"#],
    );
}

#[test]
fn a_rejection_fails_the_node_and_a_retry_asks_again() {
    let trial = gated();
    let started = trial.start(&[]);
    let id = waiting_run(&trial.sandbox);
    trial.runs("reject", &id);
    let rejected = started.finish();
    assert_eq!(rejected.ending(), ("error", 1));
    assert_says(rejected.error(), &["`gate` failed: APPROVAL_REJECTED", "after"]);
    assert_eq!(trial.first_lines(), ["say B", "say S"]);

    let again = crate::common::Started::new(&mut trial.sandbox.command(&["runs", "retry", &id, "--json"]));
    trial.runs("approve", &waiting_run(&trial.sandbox));
    assert_eq!(again.finish().agents(), [1, 2, 0]);
}

#[test]
fn an_approval_that_was_given_is_asked_for_again() {
    let trial = Trial::new(&[approval("gate"), reader("after", "flaky 1")], "gate>after");
    let started = trial.start(&[]);
    let id = waiting_run(&trial.sandbox);
    trial.runs("approve", &id);
    assert_eq!(started.finish().ending(), ("error", 1));
    let again = trial.sandbox.kinflow(&["runs", "retry", &id, "--json", "--approval-timeout", "0.1"]);
    assert_says(again.error(), &["APPROVAL_TIMEOUT", "--approval-timeout"]);
    assert_eq!(trial.runs("approve", again.run_id()).code, Some(2));
}

#[test]
fn waiting_counts_against_no_other_limit_and_can_be_cancelled() {
    let trial = Trial::new(&[approval("gate")], "");
    let late = trial.run(&["--timeout", "2", "--node-timeout", "0.1", "--approval-timeout", "2.3"]);
    assert_says(late.error(), &["APPROVAL_TIMEOUT"]);
    let started = trial.start(&[]);
    trial.runs("cancel", &waiting_run(&trial.sandbox));
    assert_eq!(started.finish().ending(), ("cancelled", 130));
}

#[test]
fn an_agent_of_the_run_cannot_answer() {
    let command = format!("shell {} runs approve last", env!("CARGO_BIN_EXE_kinflow"));
    let nodes = [
        agent("eager", &command, json!({"access": "workspace_write"})),
        approval("gate"),
        reader("after", "x"),
    ];
    let trial = Trial::new(&nodes, "eager>gate gate>after");
    assert_says(trial.run(&["--mode", "auto", "--approval-timeout", "0.3"]).error(), &["APPROVAL_TIMEOUT"]);
}

#[test]
fn a_simulation_approves_unless_its_answers_reject() {
    let trial = gated();
    assert_eq!(trial.sandbox.kinflow(&["run", "flow", "--simulate", "--json"]).ending(), ("done", 0));
    trial.sandbox.write("answers.json", r#"{"gate": "reject"}"#);
    let rejected =
        trial.sandbox.kinflow(&["run", "flow", "--simulate", "--json", "--answers", "answers.json"]);
    assert_says(rejected.error(), &["APPROVAL_REJECTED"]);
}
