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
    assert_says(&seen.body.to_string(), &["MARK"]);
    assert_says(trial.runs("retry", first.run_id()).error(), &["runs rerun"]);
}

#[test]
fn a_retry_pays_only_for_what_failed_or_is_stale() {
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
    assert_eq!((second.ending(), second.agents()), (("done", 0), [2, 5, 0]));
    assert_eq!(inputs_of(trial.prompts().last().unwrap())["earlier"]["value"], "good 1");
}

#[test]
fn a_writer_in_the_source_workspace_makes_its_edit_once() {
    let writer = |id, prompt| agent(id, prompt, json!({"access": "workspace_write"}));
    let nodes =
        [writer("edit", "shell echo more >> a.txt"), reader("bad", "flaky 1"), writer("late", "write b.txt")];
    let trial = Trial::new(&nodes, "edit>bad bad>late");
    trial.sandbox.make_repository();
    let first = trial.run(&["--mode", "auto"]);
    let second = trial.runs("resume", first.run_id());
    assert_eq!((second.ending(), second.agents()), (("done", 0), [2, 1, 0]));
    assert_eq!([trial.sandbox.read("a.txt"), trial.sandbox.read("b.txt")], ["one\nmore\n", "made"]);
}

#[test]
fn a_killed_run_is_resumed() {
    let trial = Trial::new(&[reader("first", "count first"), reader("second", "hang")], "first>second");
    let started = trial.start(&[]);
    trial.model.wait_for("hang");
    started.kill();
    assert_eq!(trial.runs("resume", "last").agents(), [1, 1, 0]);
}
