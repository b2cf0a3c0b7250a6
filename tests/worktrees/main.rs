//! Isolated edit agents and `kinflow worktrees`, through the binary.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod resume;

use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::common::mock_model::{MockModel, Response};
use crate::common::{Sandbox, Started, eventually};

const AUTO: &[&str] = &["--mode", "auto"];
const TWO_EDITS_AND_A_LOOK: &str = r#"
    opts = {"isolation": "worktree", "agentType": "coder"}
    commands = ["echo one > first", "echo two > second; git add -A; git commit -qm second", "ls"]
    return "\n".join(await parallel([lambda c=c: agent(c, opts) for c in commands]))"#;

/// Runs its prompt as a command, and then answers with the output. A comment picks another ending.
fn shell_model() -> MockModel {
    MockModel::start(|seen| match seen.tool_results().last() {
        _ if seen.is_forced() => Response::structured(json!({"ok": true})),
        None => Response::call("shell", json!({"command": seen.prompt()})),
        Some(_) if seen.prompt().ends_with("# fail") => Response::status(400, "no"),
        Some(_) if seen.prompt().ends_with("# hang") => {
            Response::text("late").after(Duration::from_secs(600))
        }
        Some(output) => Response::text(output),
    })
}

fn repository() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.make_repository();
    sandbox
}

fn listed(sandbox: &Sandbox) -> Vec<serde_json::Value> {
    sandbox.kinflow(&["worktrees", "--json"]).json["worktrees"].as_array().unwrap().clone()
}

#[test]
fn kept_work_is_reported_reviewed_and_merged() {
    let sandbox = repository();
    let done = sandbox.run(&shell_model(), TWO_EDITS_AND_A_LOOK, AUTO);
    let kept = done.json["worktrees"].as_array().unwrap();
    assert_eq!((done.ending(), kept.len(), listed(&sandbox).len()), (("done", 0), 2, 2), "{done:?}");
    for worktree in kept {
        let (path, branch) = (worktree["path"].as_str().unwrap(), worktree["branch"].as_str().unwrap());
        assert!(done.result().contains(path) && done.result().contains(branch));
        assert!(Path::new(path).starts_with(sandbox.home.join(".local/state/kinflow")));
    }
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "");

    let patch = sandbox.kinflow(&["worktrees", "diff", "last"]).stdout;
    assert!(patch.contains("+one") && patch.contains("+two"), "{patch}");
    let refused = sandbox.kinflow(&["worktrees", "remove", "--all"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("--force"), "{refused:?}");
    assert_eq!(sandbox.kinflow(&["worktrees", "merge", "nothing"]).code, Some(2));
    assert_eq!(sandbox.kinflow(&["worktrees", "merge", done.run_id()]).code, Some(0));
    assert_eq!((sandbox.read("first"), sandbox.read("second")), ("one\n".into(), "two\n".into()));
    assert!(listed(&sandbox).is_empty());
}

#[test]
fn a_conflict_stops_the_merge_and_keeps_the_rest() {
    let sandbox = repository();
    let script = r#"
        for command in ["echo 1 > same", "echo 2 > same", "touch other"]:
            await agent(command, isolation="worktree")
        return "done""#;
    sandbox.run(&shell_model(), script, AUTO);
    let stopped = sandbox.kinflow(&["worktrees", "merge", "last", "--json"]);
    assert_eq!((stopped.code, stopped.json["merged"].as_array().unwrap().len()), (Some(1), 1));
    assert!(stopped.error().contains("conflicts in same") && stopped.error().contains("git merge "));
    assert_eq!((sandbox.read("same"), listed(&sandbox).len()), ("1\n".into(), 2));
    assert_eq!(sandbox.kinflow(&["worktrees", "remove", "last/2", "--force"]).code, Some(0));
    assert_eq!(sandbox.kinflow(&["worktrees", "merge", "--all"]).code, Some(0));
}

#[test]
fn work_is_kept_after_a_failure_and_a_schema_result_stays_valid() {
    let script = r#"
        schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "additionalProperties": False}
        typed = await agent("touch typed", isolation="worktree", schema=schema)
        return json.dumps(typed) + await agent("touch failed # fail", isolation="worktree")"#;
    let done = repository().run(&shell_model(), script, AUTO);
    assert_eq!((done.ending(), done.json["worktrees"].as_array().unwrap().len()), (("partial", 3), 2));
    assert!(
        done.result().starts_with(r#"{"ok": true}error: "#) && done.result().contains("kin-wf/"),
        "{done:?}"
    );
}

#[test]
fn work_is_kept_after_a_cancel_and_after_a_kill() {
    for signal in [Signal::INT, Signal::KILL] {
        let (sandbox, model) = (repository(), shell_model());
        let script = r#"return await agent("echo kept > new # hang", isolation="worktree")"#;
        let mut started = sandbox.start(&model, script, AUTO);
        eventually("the edit", || model.seen().into_iter().find(|seen| !seen.tool_results().is_empty()));
        assert_eq!(listed(&sandbox)[0]["state"], "in_use");
        started.signal(signal);
        let done = started.finish();
        assert!(signal == Signal::KILL || done.json["worktrees"][0]["path"].is_string(), "{done:?}");
        assert!(sandbox.kinflow(&["worktrees", "merge", "last"]).stderr.contains(": stopped)"));
        assert_eq!(sandbox.kinflow(&["worktrees", "merge", "last/1"]).code, Some(0));
        assert_eq!(sandbox.read("new"), "kept\n");
    }
}

/// It fails if another agent is in the same folder at the same time.
const TAKE_A_TURN: &str = "mkdir busy && sleep 0.05 && echo turn >> log && rmdir busy";

#[test]
fn agents_take_turns_in_a_named_tree_which_holds_no_permit_when_idle() {
    let script = format!(
        r#"
        await parallel([lambda: agent("{TAKE_A_TURN}", worktree="fix") for _ in range(3)])
        await parallel([lambda n=n: agent("true", worktree=n) for n in "abc"])
        return await agent("cat log", worktree="fix")"#
    );
    let sandbox = repository();
    let done = sandbox.run(&shell_model(), &script, &["--mode", "auto", "--max-parallel", "2"]);
    assert!(done.result().starts_with("turn\nturn\nturn"), "{done:?}");
    assert_eq!((done.json["worktrees"].as_array().unwrap().len(), listed(&sandbox).len()), (1, 1));
}

#[test]
fn outside_git_edit_agents_run_one_at_a_time() {
    let script =
        format!(r#"return str(await parallel([lambda: agent("{TAKE_A_TURN}", isolation="worktree")] * 3))"#);
    let sandbox = Sandbox::new();
    let done = sandbox.run(&shell_model(), &script, AUTO);
    assert_eq!((done.ending(), sandbox.read("log").as_str()), (("done", 0), "turn\nturn\nturn\n"));
}

#[test]
fn without_the_git_program_a_worktree_agent_fails_and_leaves_nothing() {
    let (sandbox, model) = (repository(), shell_model());
    let script = sandbox.script(r#"return await agent("true", isolation="worktree")"#);
    let mut command = sandbox.command(&["run", script, "--yes", "--json"]);
    let done =
        Started::new(command.args(AUTO).args(model.flags("openai")).env("PATH", &sandbox.home)).finish();
    assert!(done.result().contains("the `git` program is needed") && model.seen().is_empty(), "{done:?}");
    assert_eq!((listed(&sandbox).len(), sandbox.git(&["branch"]).as_str()), (0, "* main\n"));
}

#[test]
fn a_merge_of_a_run_takes_what_succeeded_and_names_the_rest() {
    let script = r#"
        await agent("touch good one two", isolation="worktree", label="good")
        await agent("touch bad # fail", isolation="worktree", label="bad")
        for name, check in [("red", False), ("green", True)]:
            await agent("touch " + name, worktree=name, label=name)
            await shell(["test", str(check), "=", "True"], worktree=name)
        fail("red is red")
        return "done""#;
    let sandbox = repository();
    sandbox.run(&shell_model(), script, AUTO);
    let outcomes: Vec<_> = listed(&sandbox).iter().map(|tree| tree["outcome"].clone()).collect();
    assert_eq!(outcomes, ["succeeded", "failed", "check_failed", "succeeded"]);
    assert!(
        sandbox.kinflow(&["worktrees"]).stdout.contains("succeeded     good\n  changed good, one, two\n")
    );

    let merged = sandbox.kinflow(&["worktrees", "merge", "last", "--squash"]);
    assert!(
        merged.stderr.contains("(bad: failed)") && merged.stderr.contains("(red: check failed)"),
        "{merged:?}"
    );
    assert_eq!(
        (merged.code, sandbox.git(&["ls-files"]).as_str()),
        (Some(1), "a.txt\ngood\ngreen\none\ntwo\n")
    );
    assert_eq!(sandbox.git(&["rev-list", "--count", "HEAD"]), "2\n");
    assert_eq!(sandbox.kinflow(&["worktrees", "merge", "last/2"]).code, Some(0));
    assert_eq!((sandbox.read("bad").as_str(), listed(&sandbox).len()), ("", 1));
}

#[test]
fn an_exit_code_is_data_once_the_script_has_returned_without_fail() {
    let (sandbox, model) = (repository(), shell_model());
    let steps = "await agent('touch new', worktree='w')\nawait shell('grep TODO new', worktree='w')";
    for (last_line, outcome) in [
        ("raise ValueError()", "check_failed"),
        ("return 'ok'", "succeeded"),
        ("fail('no')\nreturn 'ok'", "check_failed"),
        ("return 'ok'", "succeeded"),
    ] {
        let resume: &[_] = if model.seen().is_empty() { &[] } else { &["--resume", "last"] };
        sandbox.run(&model, &format!("{steps}\n{last_line}"), &[AUTO, resume].concat());
        assert_eq!(listed(&sandbox)[0]["outcome"], outcome, "{last_line}");
    }
    assert_eq!(sandbox.kinflow(&["worktrees", "merge", "last"]).code, Some(0));
    assert_eq!(sandbox.read("new"), "");
}

#[test]
fn a_repository_that_keeps_its_refs_in_a_reftable() {
    let sandbox = Sandbox::new();
    // git has had the format since 2.45.
    if Started::new(sandbox.program("git").args(["init", "-b", "main", "--ref-format=reftable"]))
        .finish()
        .code
        != Some(0)
    {
        return;
    }
    sandbox.make_repository();
    let done = sandbox.run(&shell_model(), TWO_EDITS_AND_A_LOOK, AUTO);
    assert_eq!((done.ending(), listed(&sandbox).len()), (("done", 0), 2), "{done:?}");
    assert_eq!(sandbox.kinflow(&["worktrees", "merge", "last"]).code, Some(0));
    assert_eq!(sandbox.git(&["ls-files"]) + &sandbox.git(&["branch"]), "a.txt\nfirst\nsecond\n* main\n");
}
