//! Commands, questions, parameters, threads and `fail`.

use std::time::Duration;

use serde_json::json;

use crate::common::mock_model::{MockModel, Response};
use crate::common::{Sandbox, eventually};
use crate::{assert_says, model};

const AUTO: [&str; 2] = ["--mode", "auto"];

#[test]
fn a_command_gives_its_code_and_output_and_is_no_agent() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = "return [await shell('echo out; echo err >&2; exit 3'), await shell(['echo', args])]";
    let done = sandbox.run(&model, body, &["$(touch made); x", "--mode", "auto", "--max-agents", "0"]);
    let results: serde_json::Value = serde_json::from_str(done.result()).unwrap();
    assert_eq!(
        results,
        json!([{"code": 3, "output": "out\nerr\n"}, {"code": 0, "output": "$(touch made); x\n"}])
    );
    assert_eq!((done.ending(), done.agents(), model.seen().len()), (("done", 0), [0, 0, 0], 0));
}

#[test]
fn a_refused_or_timed_out_command_raises_and_is_a_failure() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = "try:\n    await shell('touch made; sleep 60', timeout=0.3)\nexcept WorkflowError as error:\n    \
        return str(error)\nreturn 'ran'";
    let refused = sandbox.run(&model, body, &[]);
    assert!(!sandbox.workspace.join("made").exists());
    let late = sandbox.run(&model, body, &AUTO);
    for (done, cause) in [(refused, "--mode"), (late, "timed out after 0.3 s")] {
        assert_eq!((done.ending(), done.json["failures"].as_array().unwrap().len()), (("partial", 3), 1));
        assert_says(done.result(), &[cause]);
    }
}

#[test]
fn commands_take_permits() {
    let body = "results = await parallel([shell('mkdir lock && sleep 0.1 && rmdir lock') for _ in range(3)])\n\
        return [result['code'] for result in results if result]";
    let done = Sandbox::new().run(&model(), body, &["--mode", "auto", "--max-parallel", "1"]);
    assert_eq!(serde_json::from_str::<Vec<u8>>(done.result()).unwrap(), [0, 0, 0]);
}

#[test]
fn a_simulation_runs_no_command_and_asks_nobody() {
    let sandbox = Sandbox::new();
    let body = r#"
        results = [await shell("touch made"), await shell("make test"), await shell("make lint")]
        return [results, await ask("Which?", choices=["a", "b"]), await ask("Then?", choices=["a", "b"])]"#;
    sandbox
        .write("answers.json", r#"{"make test": 2, "make l*": {"code": 1, "output": "bad"}, "Then?": "b"}"#);
    let done = sandbox.simulate(body, &["--answers", "answers.json"]);
    let results = json!([{"code": 0, "output": "[simulated] touch made"}, {"code": 2, "output": ""}, {"code": 1, "output": "bad"}]);
    assert_eq!(serde_json::from_str::<serde_json::Value>(done.result()).unwrap(), json!([results, "a", "b"]));
    assert!(!sandbox.workspace.join("made").exists());
    sandbox.write("answers.json", r#"{"Which?": "c"}"#);
    assert_says(
        sandbox.simulate(body, &["--answers", "answers.json"]).error(),
        &["--answers cannot give \"c\""],
    );
}

#[test]
fn questions_hold_no_permit_come_one_at_a_time_and_replay() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = "return str(await parallel([ask('Which?', choices=['A', 'B']), ask('Why?'), agent('say meanwhile')]))";
    let started = sandbox.start(&model, body, &["--max-parallel", "1"]);
    model.wait_for("meanwhile");
    let runs = |words: &[&str]| sandbox.kinflow(&[&["runs"], words].concat());
    let until_waiting = || {
        eventually("a question", || {
            (runs(&["list", "--json"]).json["runs"][0]["status"] == "waiting").then_some(())
        })
    };
    until_waiting();
    assert_says(&runs(&["answer", "last", "C"]).stderr, &["A", "B"]);
    assert_says(&runs(&["restart", "last", "--agent", "Which?"]).stderr, &["is a question"]);
    assert_says(&runs(&["approve", "last"]).stderr, &["runs answer"]);
    assert_eq!(runs(&["answer", "last", "B"]).code, Some(0));
    until_waiting();
    assert_eq!(runs(&["answer", "last", "because"]).code, Some(0));
    let expected = "['B', 'because', 'meanwhile']";
    assert_eq!(started.finish().result(), expected);
    assert_eq!(sandbox.run(&model, body, &["--resume", "last"]).result(), expected);
}

#[test]
fn a_question_that_nobody_answers_raises() {
    let done = Sandbox::new().run(&model(), "return await ask('Well?')", &["--approval-timeout", "0.2"]);
    assert_says(done.error(), &["WorkflowError", "--approval-timeout"]);
}

#[test]
fn parameters_are_checked_first_and_stay_with_the_run() {
    let (sandbox, model) = (Sandbox::new(), model());
    let source = "async def main(word, times=1):\n    return await agent('say ' + word * times)";
    for wrong in [&[][..], &["--param", "word=a", "--param", "times=many"], &["--param", "wrod=a"]] {
        assert_eq!(sandbox.run(&model, source, wrong).ending(), ("rejected", 2));
    }
    assert!(model.seen().is_empty());
    assert_eq!(sandbox.run(&model, source, &["--param", "word=a", "--param", "times=3"]).result(), "aaa");
    assert_eq!(sandbox.kinflow(&["runs", "rerun", "last", "--json"]).result(), "aaa");
}

#[test]
fn fail_keeps_the_result_and_goes_before_partial() {
    let done =
        Sandbox::new().run(&model(), "await agent('fail')\nfail('a severe bug')\nreturn 'report'", &[]);
    assert_eq!((done.ending(), done.result()), (("failed", 4), "report"));
    assert_says(&done.json["failures"].to_string(), &["a severe bug", "the prompt is bad"]);
}

/// Answers with all that the user has said, and refuses the first prompt that begins with `flaky`.
fn remembering_model() -> MockModel {
    let has_refused = std::sync::atomic::AtomicBool::new(false);
    MockModel::start(move |seen| {
        let texts = seen.user_texts();
        if texts.last().unwrap().starts_with("flaky")
            && !has_refused.swap(true, std::sync::atomic::Ordering::Relaxed)
        {
            return Response::status(400, "not this time");
        }
        Response::text(texts.join("+"))
    })
}

#[test]
fn a_thread_takes_turns_in_order_and_forgets_a_failed_call() {
    let body = r#"
        calls = [agent(word, thread="t") for word in ["a", "flaky", "b"]] + [agent("c", thread="other")]
        return str(await parallel(calls))"#;
    assert_eq!(Sandbox::new().run(&remembering_model(), body, &[]).result(), "['a', None, 'a+b', 'c']");
}

#[test]
fn a_thread_goes_on_from_its_replayed_calls() {
    let (sandbox, model) = (Sandbox::new(), remembering_model());
    let body = "return str([await agent(word, thread='t') for word in args.split()])";
    sandbox.run(&model, body, &["a b"]).result();
    let resumed = sandbox.run(&model, body, &["a b c", "--resume", "last"]);
    assert_eq!((resumed.result(), resumed.agents()), ("['a', 'a+b', 'a+b+c']", [1, 2, 0]));
}

#[test]
fn a_command_sees_the_worktree_that_an_agent_edited() {
    let sandbox = Sandbox::new();
    sandbox.make_repository();
    let body = "await agent('write new.txt', worktree='w')\n\
        return [(await shell('test -e new.txt', worktree='w'))['code'], (await shell('test -e new.txt'))['code']]";
    let done = sandbox.run(&model(), body, &AUTO);
    assert_eq!(serde_json::from_str::<Vec<u8>>(done.result()).unwrap(), [0, 1]);
}

#[test]
fn a_profile_can_ask_for_a_worktree() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".claude/agents/apart.md",
        "---\nname: apart\ndescription: d\nisolation: worktree\n---\nEdit.\n",
    );
    sandbox.make_repository();
    let done = sandbox.run(&model(), "return await agent('write new.txt', agentType='apart')", &AUTO);
    assert_eq!(done.json["worktrees"].as_array().unwrap().len(), 1);
    assert!(!sandbox.workspace.join("new.txt").exists());
}

#[test]
fn a_workspace_that_is_renamed_is_not_made_again() {
    for after in ["await agent('write')", "publish('late', 'x')"] {
        let sandbox = Sandbox::new();
        let (old, new) = (sandbox.workspace.clone(), sandbox.workspace.with_file_name("moved"));
        let model = MockModel::start(move |seen| {
            let _ = std::fs::rename(&old, &new);
            match (seen.prompt().as_str(), seen.tool_results().len()) {
                ("write", 0) => Response::call("write_file", json!({"path": "deep/x", "content": "x"})),
                _ => Response::text("ok"),
            }
        });
        let first = if after.contains("publish") { "await agent('first')\n" } else { "" };
        let done = sandbox.run(&model, &format!("{first}{after}\nreturn 'done'"), &AUTO);
        assert_says(done.error(), &["was moved or removed"]);
        assert!(!sandbox.workspace.exists());
    }
}

#[test]
fn a_reply_that_comes_after_the_workspace_was_renamed_is_kept() {
    let mut sandbox = Sandbox::new();
    let (old, new) = (sandbox.workspace.clone(), sandbox.workspace.with_file_name("moved"));
    let moved = new.clone();
    let model = MockModel::start(move |seen| {
        if !seen.tool_results().is_empty() {
            return Response::text(seen.tool_results().concat());
        }
        if seen.in_flight == 2 {
            std::fs::rename(&old, &moved).unwrap();
        }
        eventually("the rename", || moved.exists().then_some(()));
        let reply = match seen.prompt().as_str() {
            "write" => Response::call("write_file", json!({"path": "x", "content": "x"})),
            _ => Response::text("answer"),
        };
        reply.after(Duration::from_millis(300))
    });
    let script = "return ' '.join(await parallel([agent('say'), agent('write')]))";
    assert_says(sandbox.run(&model, script, &AUTO).error(), &["was moved or removed"]);
    assert!(!sandbox.workspace.exists() && !new.join("x").exists());

    sandbox.workspace = new;
    let resumed = sandbox.run(&model, script, &[&AUTO[..], &["--resume", "last"]].concat());
    assert_says(resumed.result(), &["answer wrote"]);
    assert_eq!((model.seen().len(), sandbox.read("x").as_str()), (3, "x"));
}
