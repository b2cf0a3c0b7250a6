//! `runs rerun`, `retry` and `resume` of a package.

use serde_json::json;

use crate::{FOLDER, Trial, agent, assert_says, definition, inputs_of, reader, repeat};

#[test]
fn a_rerun_needs_nothing_of_the_package() {
    let more = json!({"parameters": ["task"], "output": {"type": "json", "schema": "shape.json"}});
    let mut definition = definition(&[agent("only", "say [1]", more)], "");
    definition["parameters"] = json!(["task"]);
    let trial = Trial::of(&definition);
    trial.sandbox.write(format!("{FOLDER}/shape.json"), r#"{"type": "array", "title": "MARK"}"#);
    let first = trial.run(&["--param", "task=kept"]);
    std::fs::remove_dir_all(trial.sandbox.workspace.join(".agents")).unwrap();
    let second = trial.runs("rerun", first.run_id());
    assert_eq!((second.result(), second.agents()), ("[1]", [1, 0, 0]));
    let seen = trial.model.seen().pop().unwrap();
    assert_eq!(inputs_of(&seen.prompt())["task"]["value"], "kept");
    assert_says(&seen.system(), &["MARK"]);
    for verb in ["retry", "resume"] {
        assert_says(trial.runs(verb, first.run_id()).error(), &["runs rerun"]);
    }
}

#[test]
fn a_retry_reuses_good_readers_and_starts_loops_and_writers_over() {
    let nodes = [
        reader("good", "count good"),
        reader("stale", "read a.txt"),
        agent("writer", "say unwritten", json!({"access": "workspace_write", "workspace": "lane"})),
        repeat("again", 2, "choose pass"),
        reader("bad", "flaky 1"),
    ];
    let trial = Trial::new(&nodes, "good>bad:earlier again>bad");
    trial.sandbox.make_repository();
    let first = trial.run(&[]);
    assert_eq!((first.ending(), first.agents()), (("error", 1), [7, 0, 1]));
    trial.sandbox.write("a.txt", "changed");
    trial.write(FOLDER, "broken");
    let second = trial.runs("retry", first.run_id());
    assert_eq!((second.ending(), second.agents()), (("done", 0), [6, 1, 0]));
    assert_eq!(inputs_of(trial.prompts().last().unwrap())["earlier"]["value"], "good 1");
}

#[test]
fn a_writer_in_the_source_workspace_allows_only_a_rerun() {
    let trial = Trial::new(&[agent("edit", "flaky 1", json!({"access": "workspace_write"}))], "");
    let first = trial.run(&[]);
    for refused in [
        trial.runs("retry", first.run_id()),
        trial.runs("resume", first.run_id()),
        trial.run(&["--resume", "last"]),
    ] {
        assert_eq!(refused.ending(), ("rejected", 2));
        assert_says(refused.error(), &["`edit`", "named workspace", "runs rerun"]);
    }
    assert_eq!(trial.runs("rerun", first.run_id()).ending(), ("done", 0));
}

#[test]
fn a_killed_run_is_resumed_and_not_retried() {
    let trial = Trial::new(&[reader("first", "count first"), reader("second", "hang")], "first>second");
    let started = trial.start(&[]);
    trial.model.wait_for("hang");
    started.kill();
    assert_says(trial.runs("retry", "last").error(), &["interrupted", "runs resume"]);
    assert_eq!(trial.runs("resume", "last").agents(), [1, 1, 0]);
}
