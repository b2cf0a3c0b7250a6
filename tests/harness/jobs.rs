//! The bundled workflows that run commands, on real repositories.

use serde_json::json;

use crate::bench::assert_has;
use crate::common::mock_model::{MockModel, Response, Seen};
use crate::common::{Finished, Sandbox, Started};

fn run(sandbox: &Sandbox, model: &MockModel, words: &[&str]) -> Finished {
    let mut command = sandbox.command(&["run", "--yes", "--json", "--mode", "auto"]);
    Started::new(command.args(model.flags("openai")).args(words)).finish()
}

fn commit(sandbox: &Sandbox, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| drop(sandbox.write(path, text)));
    sandbox.git(&["add", "-A"]);
    sandbox.git(&["commit", "-qm", "more"]);
}

/// Finds a defect in each diff that adds `BUG` or `FINE`, and confirms the first kind.
fn reviewer(seen: &Seen) -> Response {
    let prompt = seen.prompt();
    let marks = ["+BUG", "+FINE"].into_iter().filter(|mark| prompt.contains(mark));
    let finding =
        |mark| json!({"severity": "low", "location": "x:1", "title": mark, "evidence": "e", "fix": "f"});
    match prompt.contains("The report:") {
        _ if prompt.contains("+DOWN") => Response::status(400, "down"),
        true => Response::text(
            json!({"reason": "READ IT", "confirmed": prompt.contains("+BUG"), "severity": "high"})
                .to_string(),
        ),
        false => Response::text(json!({"findings": marks.map(finding).collect::<Vec<_>>()}).to_string()),
    }
}

#[test]
fn review_branch_reviews_each_changed_file_and_fails_on_a_confirmed_defect() {
    let (sandbox, model) = (Sandbox::new(), MockModel::start(reviewer));
    sandbox.make_repository();
    commit(&sandbox, &[("old name.txt", "kept\n"), ("gone.txt", "bye\n")]);
    assert_has(run(&sandbox, &model, &["review-branch"]).result(), &["Nothing has changed"]);

    sandbox.git(&["checkout", "-qb", "feature"]);
    sandbox.git(&["mv", "old name.txt", "new name.txt"]);
    sandbox.git(&["rm", "-q", "gone.txt"]);
    commit(&sandbox, &[("-é \"[x]\".py", "FINE\n"), ("logo.png", "\0"), ("Cargo.lock", "BUG\n")]);
    sandbox.git(&["checkout", "-q", "main"]);
    commit(&sandbox, &[("later.txt", "BUG\n")]);
    sandbox.git(&["checkout", "-q", "feature"]);
    let clean = run(&sandbox, &model, &["review-branch", "--mode", "read-only"]);
    assert_eq!(clean.ending(), ("done", 0), "{clean:?}");
    assert_has(
        clean.result(),
        &[
            "Reviewed 2 of 5",
            "No confirmed findings",
            "READ IT",
            "logo.png: binary",
            "new name.txt: only renamed",
        ],
    );

    sandbox.write("a.txt", "BUG\n");
    let failed = run(&sandbox, &model, &["review-branch", "--param", "base=main"]);
    assert_eq!(failed.ending(), ("failed", 4));
    assert_has(failed.result(), &["## High (1)", "+BUG"]);
    assert_eq!(
        run(&sandbox, &model, &["review-branch", "--param", "fail_on=critical"]).ending(),
        ("done", 0)
    );

    sandbox.write("a.txt", "DOWN\n");
    let holed = run(&sandbox, &model, &["review-branch"]);
    assert_eq!(holed.ending(), ("partial", 3));
    assert!(holed.result().contains("NOT reviewed") && !holed.result().contains("No confirmed"));
    assert_has(run(&sandbox, &model, &["review-branch", "--param", "base=nowhere"]).error(), &["nowhere"]);
}

#[test]
fn a_list_of_files_that_is_longer_than_a_commands_output_is_read_whole() {
    let (sandbox, model) = (Sandbox::new(), MockModel::start(reviewer));
    sandbox.make_repository();
    sandbox.git(&["checkout", "-qb", "feature"]);
    let paths: Vec<_> = (0..400).map(|number| format!("{}/{number}.lock", "é".repeat(60))).collect();
    commit(
        &sandbox,
        &Vec::from_iter(paths.iter().map(|path| (path.as_str(), "x\n")).chain([("🙂.py", "BUG\n")])),
    );
    let reviewed = run(&sandbox, &model, &["review-branch"]);
    assert_has(reviewed.result(), &["Reviewed 1 of 401", "## High (1)"]);
    assert!(paths.iter().all(|path| reviewed.result().contains(path)));

    let words = ["migrate", "x", "--param", "files=*.lock", "--param", "check=true", "--max-agents", "1"];
    assert_has(
        run(&sandbox, &model, &words).json["resume"]["command"].as_str().unwrap(),
        &["--max-agents 400"],
    );
}

/// Writes the number of its round to the file that its prompt ends with, or else to `a.txt`.
fn editor(seen: &Seen) -> Response {
    let (prompt, round) = (seen.prompt(), seen.user_texts().len());
    let path = prompt.split_once("Your file: ").map_or("a.txt", |(_, path)| path);
    match seen.tool_results().len() < round {
        true => Response::call("shell", json!({"command": format!("echo {round} > '{path}'")})),
        false => Response::text(format!("wrote {round}")),
    }
}

#[test]
fn fix_keeps_one_tree_and_one_conversation_until_the_check_passes() {
    let (sandbox, model) = (Sandbox::new(), MockModel::start(editor));
    sandbox.make_repository();
    let fix = |check: &str, more: &[&str]| {
        run(&sandbox, &model, &[&["fix", "--param", &format!("check={check}")], more].concat())
    };
    assert_eq!(run(&sandbox, &model, &["fix"]).ending(), ("rejected", 2));
    assert_has(fix("true", &[]).result(), &["nothing to fix"]);
    assert!(model.seen().is_empty());

    let hung = fix("sleep 600", &["--param", "check_timeout=1", "--param", "rounds=1"]);
    assert_eq!(hung.ending(), ("failed", 4));
    assert_has(hung.result(), &["still fails", "timed out", "Round 1: wrote 1"]);

    let fixed = fix("cat a.txt; grep -q 2 a.txt", &[]);
    assert_eq!(fixed.ending(), ("done", 0), "{fixed:?}");
    assert_has(fixed.result(), &["passes after round 2", "wrote 2"]);
    assert!(!fixed.result().contains("work kept"), "{fixed:?}");
    assert_has(
        &model.seen().pop().unwrap().user_texts().concat(),
        &["exits with 1:\none", "exits with 1:\n1"],
    );
    let requests = model.seen().len();
    assert_eq!(fix("cat a.txt; grep -q 2 a.txt", &["--resume", "last"]).result(), fixed.result());
    assert_eq!((model.seen().len(), sandbox.read("a.txt").as_str()), (requests, "one\n"));
    assert_eq!(sandbox.kinflow(&["worktrees", "merge", "last"]).code, Some(0));
    assert_eq!(sandbox.read("a.txt"), "2\n");
}

#[test]
fn migrate_checks_each_file_in_its_own_tree_and_only_the_passing_ones_are_merged() {
    let (sandbox, model) = (Sandbox::new(), MockModel::start(editor));
    sandbox.make_repository();
    commit(
        &sandbox,
        &[("src/a $(b).py", "old\n"), ("src/slow.py", "old\n"), ("src/bad.py", "old\n"), ("new.py", "new\n")],
    );
    let check =
        r#"check=case "$1" in *bad*) echo NEVER; false;; *slow*) grep -q 2 "$1";; *) grep -q 1 "$1";; esac"#;
    let words = [
        "migrate",
        "use the new API",
        "--param",
        "files=*.py",
        "--param",
        "containing=^old",
        "--param",
        check,
    ];
    let finished = run(&sandbox, &model, &words);
    assert_eq!(finished.ending(), ("failed", 4), "{finished:?}");
    assert_has(
        finished.result(),
        &["2 of 3 files pass", "src/bad.py: The check exits with 1:\n  NEVER", "src/slow.py: wrote 2"],
    );
    sandbox.kinflow(&["worktrees", "merge", "last", "--squash"]);
    let merged = ["src/a $(b).py", "src/slow.py", "src/bad.py", "new.py"].map(|path| sandbox.read(path));
    assert_eq!(merged, ["1\n", "2\n", "old\n", "new\n"]);

    let none = run(&sandbox, &model, &["migrate", "x", "--param", "files=*.rs", "--param", "check=true"]);
    assert_has(none.error(), &["no file that git tracks matches *.rs"]);
}

#[test]
fn each_is_free_of_warnings_and_can_be_simulated() {
    let sandbox = Sandbox::new();
    sandbox.make_repository();
    for (name, parameters) in [
        ("review-branch", ""),
        ("fix", "--param check=true"),
        ("migrate", "change --param files=* --param check=true"),
    ] {
        assert_eq!(sandbox.kinflow(&["check", name, "--json"]).json["diagnostics"], json!([]), "{name}");
        let words: Vec<_> =
            ["run", name, "--simulate", "--json"].into_iter().chain(parameters.split_whitespace()).collect();
        assert_eq!(sandbox.kinflow(&words).ending(), ("done", 0), "{name}");
    }
    assert_has(&sandbox.kinflow(&["list"]).stdout, &["--param check: str, rounds: int = 5"]);
}

#[test]
fn deep_research_searches_through_the_models_own_provider() {
    let model = MockModel::start(|seen| {
        Response::text(match seen.prompt() {
            prompt if prompt.starts_with("The question") => {
                json!({"claims": [{"claim": "FACT", "url": "https://a.test"}], "obstacles": ""}).to_string()
            }
            prompt if prompt.starts_with("Check these") => json!({"pages": []}).to_string(),
            prompt if prompt.starts_with("Write a report") => "So [1].".to_owned(),
            _ => json!({"lanes": []}).to_string(),
        })
    });
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["run", "deep-research", "why", "--yes", "--json"]);
    let finished = Started::new(command.args(model.flags("anthropic"))).finish();
    assert_eq!((finished.ending(), &finished.json["notices"]), (("done", 0), &json!([])), "{finished:?}");
    assert_has(finished.result(), &["So [1].", "https://a.test"]);
    let researcher = model.seen().into_iter().find(|seen| seen.prompt().starts_with("The question")).unwrap();
    assert_has(&researcher.body["tools"].to_string(), &["\"type\":\"web_search_"]);
}
