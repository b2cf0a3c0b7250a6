//! What a run asks the user of an MCP client.

use serde_json::json;

use crate::bench::{Client, NEW, OLD, Puppet, accept, assert_has, calling};
use crate::common::Sandbox;

const ASKING: &str = "return await ask('Which?', choices=['left', 'right'])";

#[test]
fn a_scripts_question_is_a_form() {
    for version in [OLD, NEW] {
        let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
        let answer = json!({"action": "accept", "content": {"answer": "right"}});
        let mut client = Client::speaking(version, Some(answer), &sandbox, &puppet, &["--yes"]);
        assert_eq!(client.workflow(ASKING).result(), "right");
        assert_has(&client.questions[0], &["Which?"]);
        assert_eq!(client.forms[0]["answer"]["enum"], json!(["left", "right"]));
    }
}

#[test]
fn where_nobody_can_be_asked_the_model_is_told_how_the_user_answers() {
    for answer in [None, Some(json!({"action": "cancel"}))] {
        let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
        let mut client =
            Client::speaking(OLD, answer, &sandbox, &puppet, &["--yes", "--reply-within", "600"]);
        let reply = client.workflow(ASKING);
        assert_has(&reply.text, &["status: waiting", "Which?", "kinflow runs answer", "left, right"]);
        assert_eq!(sandbox.kinflow(&["runs", "answer", &reply.run_id(), "left"]).code, Some(0));
        assert_eq!(client.wait_out(reply).result(), "left");
    }
}

#[test]
fn edits_can_be_allowed_for_the_rest_of_one_run() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let answer = json!({"action": "accept", "content": {"approve": true, "for_run": true}});
    let mut client = Client::speaking(NEW, Some(answer), &sandbox, &puppet, &["--yes"]);
    for run in 1..=2 {
        let write = |n| ("write_file", json!({"path": format!("{run}-{n}.txt"), "content": "made"}));
        client.workflow(&format!("return await agent({:?})", calling(&[0, 1, 2].map(write))));
        assert_eq!((client.questions.len(), sandbox.read(format!("{run}-2.txt")).as_str()), (run, "made"));
    }
    assert_eq!(client.forms[0]["for_run"]["title"], "Allow edits for the rest of the run");
}

#[test]
fn a_write_whose_question_was_dismissed_makes_the_run_partial() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::speaking(OLD, Some(json!({"action": "cancel"})), &sandbox, &puppet, &["--yes"]);
    let write = calling(&[("write_file", json!({"path": "x", "content": "made"}))]);
    assert_has(
        &client.workflow(&format!("await agent({write:?})\nreturn 'ok'")).text,
        &["status: partial", "--mode"],
    );
}

#[test]
fn at_a_cap_only_the_user_can_go_on() {
    let body = "said = ''\nwhile said != 're: re: re: x':\n    said = await agent(said or 'x')\nreturn said";
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::speaking(NEW, accept(), &sandbox, &puppet, &["--max-agents", "2"]);
    assert_eq!(client.workflow(body).result(), "re: re: re: x");
    assert_has(&client.questions[1], &["max-agents"]);

    let mut unattended = Client::speaking(NEW, accept(), &sandbox, &puppet, &["--max-agents", "2", "--yes"]);
    assert_has(&unattended.workflow(body).text, &["status: error", "max-agents"]);
    assert!(unattended.questions.is_empty());
    assert_has(
        &unattended.call("workflow", json!({"script": "/critique", "max_agents": 9})).text,
        &["unknown field"],
    );
}
