//! What version 0.1.0 stored must open whole, and its answers must replay. `record.py` made the
//! files in `version-1/` with that version's binary; never edit them.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod restore;

use common::Started;
use common::mock_model::{MockModel, Response};
use restore::Stored;
use serde_json::{Value, json};

const RUNS: [&str; 7] = ["openai", "anthropic", "command", "package", "stopped", "resumed", "worktree"];

/// Later versions may add fields, and may word a failure otherwise.
#[track_caller]
fn assert_includes(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (_, Value::Object(fields)) => {
            for (name, old) in fields.iter().filter(|(name, _)| *name != "error") {
                assert_includes(&new[name], old, &format!("{place}.{name}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_includes(new, old, place));
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn runs_are_listed_and_end_as_they_did() {
    let stored = Stored::restore(MockModel::echo());
    assert_includes(&stored.sandbox.kinflow(&["runs", "list", "--json"]).json, &stored.runs["list"], "list");
    for name in RUNS {
        let ended = stored.sandbox.kinflow(&["runs", "wait", stored.id(name), "--json"]);
        assert_includes(&ended.json, &stored.runs[name], name);
    }
}

#[test]
fn every_prompt_answer_and_message_is_shown() {
    let stored = Stored::restore(MockModel::echo());
    for name in RUNS {
        let shown = stored.sandbox.kinflow(&["runs", "show", stored.id(name), "--json"]);
        assert_eq!((shown.code, shown.stderr.as_str()), (Some(0), ""), "{name}");
        let shown = strings_in(&shown.json);
        let read =
            |kind| json_lines(&stored.sandbox.read(format!(".kin/runs/{}.{kind}.jsonl", stored.id(name))));
        let (journal, messages) = (read("workflow"), read("transcripts"));
        let answers: Vec<_> = journal.iter().filter(|line| line["type"] == "answer").collect();
        assert!(!answers.is_empty() && !messages.is_empty(), "{name}");
        let texts = answers.iter().flat_map(|answer| [&answer["prompt"], &answer["text"]]);
        for text in texts.chain(messages.iter().map(|line| &line["message"])).flat_map(strings_in) {
            assert!(shown.contains(&text), "{name} does not show {text:?}");
        }
    }
}

#[test]
fn answers_replay_under_the_stored_approval_with_no_request() {
    for (name, answers) in [("openai", 35), ("anthropic", 35), ("command", 1), ("resumed", 2)] {
        let stored = Stored::restore(MockModel::echo());
        let resumed = stored.sandbox.kinflow(&["runs", "resume", stored.id(name), "--json"]);
        let asked: Vec<_> = stored.model.seen().iter().map(|seen| seen.prompt()).collect();
        assert_eq!(asked, [""; 0], "{name}");
        assert_eq!(resumed.json["agents"]["replayed"], answers, "{resumed:?}");
        assert_eq!(resumed.json["result"], stored.runs[name]["result"]);

        let again = stored.sandbox.kinflow(&["runs", "resume", resumed.run_id(), "--json"]);
        assert_eq!(
            (&again.json["agents"]["replayed"], stored.model.seen().len()),
            (&json!(answers), 0),
            "{name}"
        );
    }
}

#[test]
fn what_an_answer_read_is_still_checked() {
    let stored = Stored::restore(MockModel::echo());
    stored.sandbox.write("NOTES.md", "changed\n");
    let resumed = stored.sandbox.kinflow(&["runs", "resume", stored.id("command"), "--json"]);
    assert_eq!(resumed.json["agents"]["live"], 1, "{resumed:?}");
    stored.sandbox.kinflow(&["runs", "resume", stored.id("openai"), "--json"]);
    let was_asked = |text| stored.model.seen().iter().any(|seen| seen.prompt().contains(text));
    assert!(was_asked(r#"read_file {"path": "NOTES.md"}"#) && !was_asked("absent.txt"));
}

#[test]
fn a_package_pays_only_for_the_node_that_failed() {
    let stored = Stored::restore(MockModel::start(|_| Response::text("Reported.")));
    std::fs::remove_dir_all(stored.sandbox.workspace.join(".agents")).unwrap();
    let retried = stored.sandbox.kinflow(&["runs", "retry", stored.id("package"), "--json"]);
    assert_eq!((retried.ending(), retried.result()), (("done", 0), "Reported."), "{retried:?}");
    assert_eq!((&retried.json["agents"]["replayed"], stored.model.seen().len()), (&json!(3), 1));
}

#[test]
fn a_saved_command_runs() {
    let stored = Stored::restore(MockModel::echo());
    assert!(stored.sandbox.kinflow(&["list"]).stdout.contains("Asks twice"));
    let mut command =
        stored.sandbox.command(&["run", "twice", "--yes", "--json", "--resume", stored.id("resumed")]);
    let done = Started::new(command.args(stored.model.flags("openai"))).finish();
    assert_eq!((&done.json["result"], stored.model.seen().len()), (&stored.runs["resumed"]["result"], 0));
}

#[test]
fn a_chat_goes_on_with_all_that_was_said() {
    for wire in ["anthropic", "openai"] {
        let stored = Stored::restore(MockModel::start(|_| Response::text("Still here.")));
        let flags = stored.model.flags(wire);
        let words: Vec<_> =
            ["chat", "--continue"].into_iter().chain(flags.iter().map(String::as_str)).collect();
        let chat = stored.sandbox.kinflow_with_input(&words, "And now?\n");
        assert!(chat.stdout.contains("Still here."), "{chat:?}");
        let request = stored.model.seen()[0].body.to_string();
        for said in ["say Hello.", "Let me look.", "From a chat.", "From a subagent.", "And now?"] {
            assert!(request.contains(said), "{said}");
        }
    }
}

#[test]
fn a_kept_worktree_is_listed_shown_and_merged() {
    let stored = Stored::restore(MockModel::echo());
    let listed = &stored.sandbox.kinflow(&["worktrees", "list", "--json"]).json["worktrees"];
    assert_includes(listed, &stored.runs["worktree"]["worktrees"], "worktrees");
    assert_includes(&listed[0], &json!({"state": "unmerged", "changed_files": ["src/sub.py"]}), "worktree");
    assert!(stored.sandbox.kinflow(&["worktrees", "diff", "last"]).stdout.contains("+pass"));
    let merged = stored.sandbox.kinflow(&["worktrees", "merge", stored.id("worktree"), "--json"]);
    assert_eq!((merged.code, &merged.json["merged"][0]["is_removed"]), (Some(0), &json!(true)), "{merged:?}");
    assert_eq!(stored.sandbox.read("src/sub.py"), "pass");
}
