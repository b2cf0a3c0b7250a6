//! Resuming runs whose steps worked in worktrees.

use crate::common::mock_model::MockModel;
use crate::common::{Finished, Sandbox};
use crate::{AUTO, listed, repository, shell_model};

/// Runs `script` with the last run's answers, and returns the prompts that were paid for.
fn resume(sandbox: &Sandbox, script: &str) -> (Finished, Vec<String>) {
    let model = shell_model();
    let done = sandbox.run(&model, script, &["--mode", "auto", "--resume", "last"]);
    assert_eq!(done.ending(), ("done", 0), "{done:?}");
    (done, prompts(&model))
}

fn prompts(model: &MockModel) -> Vec<String> {
    model.seen().iter().filter(|seen| seen.tool_results().is_empty()).map(|seen| seen.prompt()).collect()
}

fn commit(sandbox: &Sandbox, path: &str, content: &str) {
    sandbox.write(path, content);
    sandbox.git(&["add", path]);
    sandbox.git(&["commit", "-qm", path]);
}

#[test]
fn merged_and_kept_work_replays_and_removed_work_is_done_again() {
    let script = r#"
        said = [await agent("echo line >> " + name, isolation="worktree") for name in "abcd"]
        return await agent("echo " + str(len("".join(said[:3]))))"#;
    let sandbox = repository();
    let first = sandbox.run(&shell_model(), script, AUTO);
    for command in ["merge last/1", "merge last/2 --squash", "remove last/4 --force"] {
        let words: Vec<_> = ["worktrees"].into_iter().chain(command.split(' ')).collect();
        assert_eq!(sandbox.kinflow(&words).code, Some(0));
    }
    let (second, paid) = resume(&sandbox, script);
    assert_eq!(paid.iter().filter(|prompt| prompt.contains("line")).collect::<Vec<_>>(), ["echo line >> d"]);
    assert_eq!((&second.json["worktrees"][0], listed(&sandbox).len()), (&first.json["worktrees"][2], 2));
    assert_eq!(sandbox.kinflow(&["worktrees", "merge", "last"]).code, Some(0));
    assert_eq!(["a", "b", "c", "d"].map(|name| sandbox.read(name)), ["line\n"; 4]);
    assert!(resume(&sandbox, script).1.iter().all(|prompt| !prompt.contains("line")));
    assert!(listed(&sandbox).is_empty());
}

fn in_one_tree(commands: &[&str]) -> String {
    format!("return [await agent(command, worktree='w') for command in {commands:?}][-1]")
}

#[test]
fn a_changed_step_in_a_named_tree_runs_on_what_came_before_it() {
    let sandbox = repository();
    let first =
        sandbox.run(&shell_model(), &in_one_tree(&["echo 1 >> log", "echo 2 >> log", "cat log"]), AUTO);
    let (second, paid) = resume(&sandbox, &in_one_tree(&["echo 1 >> log", "echo 3 >> log", "cat log"]));
    assert_eq!(paid, ["echo 3 >> log", "cat log"]);
    assert!(second.result().starts_with("1\n3\n"), "{second:?}");
    assert_eq!((&second.json["worktrees"], listed(&sandbox).len()), (&first.json["worktrees"], 1));
}

#[test]
fn a_look_at_a_named_tree_is_taken_again_after_a_commit_or_an_edit_of_the_users() {
    let (sandbox, script) = (repository(), in_one_tree(&["echo 1 >> log", "cat log a.txt"]));
    sandbox.run(&shell_model(), &script, AUTO);
    assert!(resume(&sandbox, &script).1.is_empty());

    commit(&sandbox, "a.txt", "two\n");
    let (after_commit, _) = resume(&sandbox, &script);
    assert!(after_commit.result().starts_with("1\ntwo\n"), "{after_commit:?}");
    assert!(resume(&sandbox, &script).1.is_empty());

    let path = after_commit.json["worktrees"][0]["path"].as_str().unwrap();
    sandbox.write(format!("{path}/log"), "mine\n");
    let (after_edit, paid) = resume(&sandbox, &script);
    assert!(after_edit.result().starts_with("mine\ntwo\n") && paid.len() == 1, "{after_edit:?}");
}
