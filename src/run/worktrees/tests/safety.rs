//! Nothing that an agent left is lost, and nothing that it wrote runs with the user's trust.

use serde_json::json;

use super::{keep, run_in, states, store, work};
use crate::agent::tools::tests::bench::{Agent, Bench, Person, assert_has};
use crate::agent::tools::{Decision, Gate, Mode, ToolSettings};
use crate::run::worktrees::{MergeOptions, StepOutcome, TreeUser, WorktreeState};

const SQUASH: MergeOptions = MergeOptions { squash: true, keep: false };

fn ignoring(rules: &str) -> Bench {
    let bench = Bench::repository();
    bench.sh(&format!("printf '%s\\n' {rules} > .gitignore; git add -A; git commit -qm ignore"));
    bench
}

#[tokio::test]
async fn ignored_files_are_work_unless_they_were_plainly_built() {
    let bench = ignoring("out build target node_modules __pycache__ '*.o' '*.log' app");
    let run = run_in(&bench, ".");
    for (files, is_work) in [
        ("main.o __pycache__/a.pyc node_modules/x/README.md build/bundle.js", false),
        ("target/CACHEDIR.TAG target/.rustc_info.json target/debug/notes.txt", false),
        ("out/report", true),
        ("test.log", true),
        ("build/report.md", true),
        ("target/CACHEDIR.TAG target/report.md", true),
    ] {
        let task = format!(
            "cp /bin/sh app; for file in {files}; do mkdir -p $(dirname $file); echo x > $file; done"
        );
        assert_eq!(work(&bench, &run, None, &task).await.is_some(), is_work, "{files}");
    }
}

#[tokio::test]
async fn a_written_file_is_work_wherever_it_is_moved() {
    let bench = ignoring("build '*.log'");
    for place in ["final.log", "build/final.js"] {
        let run = run_in(&bench, ".");
        let lease = run.enter_tree(None, TreeUser::Agent("a")).await.unwrap();
        let agent = Agent::new(&lease.workspace, bench.settings(Mode::Auto));
        agent.write("draft.log", "written\n").await;
        agent.shell(&format!("mkdir build; mv draft.log {place}")).await;
        let kept = run.leave_tree(lease, StepOutcome::Succeeded).await.kept.expect(place);
        assert!(store(&bench).merge_one(&kept.worktree.branch, false).unwrap().is_removed);
        assert_eq!(bench.read(place), "written\n");
    }
}

#[tokio::test]
async fn content_that_is_only_staged_outlives_a_merge() {
    for task in
        ["echo staged > a.txt; git add a.txt; echo one > a.txt", "echo staged > new; git add new; rm new"]
    {
        let bench = Bench::repository();
        let (first, second) = (keep(&bench, task).await, keep(&bench, task).await);
        let mut merged = Vec::new();
        store(&bench).merge(&[first.branch], SQUASH, &mut merged).unwrap();
        assert!(!merged[0].is_removed && merged[0].notes[0].contains("only staged"), "{task}");
        assert!(store(&bench).merge_one(&second.branch, false).unwrap().is_removed);
        assert_has(&bench.sh("git log -p HEAD"), "+staged");
    }
}

#[tokio::test]
async fn a_squash_makes_one_commit_and_stops_at_a_conflict() {
    let (bench, mut branches) = (Bench::repository(), Vec::new());
    for task in ["echo 1 > a.txt; git commit -qam one", "touch b", "echo 2 > a.txt", "touch c"] {
        branches.push(keep(&bench, task).await.branch);
    }
    let mut merged = Vec::new();
    let stopped = store(&bench).merge(&branches, MergeOptions { keep: true, ..SQUASH }, &mut merged);
    assert_has(&stopped.unwrap_err().to_string(), "conflicts in a.txt");
    assert_eq!(
        (merged.len(), bench.sh("git rev-list --count HEAD; git status -s; ls")),
        (2, "2\na.txt\nb\n".into())
    );
    use WorktreeState::{Merged, Unmerged};
    assert_eq!(states(&bench), [Merged, Merged, Unmerged, Unmerged]);

    bench.sh("echo later > a.txt; git commit -qam later");
    store(&bench).merge(&branches[..2], SQUASH, &mut merged).unwrap();
    assert_eq!(
        (states(&bench).len(), bench.sh("git rev-list --count HEAD; cat a.txt")),
        (2, "3\nlater\n".into())
    );
}

#[tokio::test]
async fn a_worktree_cannot_reach_the_shared_stash() {
    let bench = Bench::repository();
    bench.sh("git config alias.shelve 'stash -u'; echo mine > a.txt; git stash -q");
    let run = run_in(&bench, ".");
    let lease = run.enter_tree(None, TreeUser::Agent("a")).await.unwrap();
    let agent = Agent::new(&lease.workspace, bench.settings(Mode::Auto));
    for command in [
        "git stash pop",
        "git -C . -c color.ui=false --no-pager stash clear",
        "git shelve",
        "sh -c 'git stash'",
        "bash -lc 'git stash pop'",
        "command -p git stash apply",
        "$(git --exec-path)/git stash drop",
        "git -c alias.undo='!sh -c \"git  stash pop\"' undo",
    ] {
        assert_has(&agent.shell(&format!("echo edit > new; {command}")).await, "git stash is refused");
    }
    assert_eq!(
        agent.shell("cat a.txt new; git -c x.y=stash log -1 --format=tformat:stash").await,
        "one\nedit\nstash\n"
    );
    // Without the environment git gets past the refusal, and still cannot change the stash.
    agent.shell("for action in -u drop clear; do env -i git stash $action; done").await;
    assert_eq!(agent.shell("cat new").await, "edit\n");
    let elsewhere = format!(
        "cd $TMPDIR; git init -q; touch a; git add a; {} -m a; echo b > a; git stash -q",
        super::COMMIT
    );
    assert_eq!(agent.shell(&elsewhere).await, "[exit code 0]");
    assert_eq!(bench.sh("git stash list | wc -l").trim(), "1");
}

#[tokio::test]
async fn an_unconfined_command_cannot_reach_the_stash_by_a_full_path() {
    let bench = Bench::repository();
    bench.sh("echo mine > a.txt; git stash -q; git pack-refs --all");
    let run = run_in(&bench, ".");
    let lease = run.enter_tree(None, TreeUser::Agent("a")).await.unwrap();
    let gate = Gate::new(Person::who(|| Decision::Allow)).into();
    let agent = Agent::new(&lease.workspace, ToolSettings { gate, ..bench.settings(Mode::Ask) });
    for action in ["apply", "pop", "drop", "clear"] {
        assert_has(&agent.shell(&format!("command -p git stash {action}")).await, "git stash is refused");
    }
    assert_eq!(agent.shell("cat a.txt").await, "one\n");
    assert_has(&bench.sh("git stash show -p"), "+mine");
}

#[tokio::test]
async fn merges_rebases_and_upkeep_work_beside_a_stash_and_other_worktrees() {
    let bench = Bench::repository();
    bench.sh("git config gc.auto 1; git config alias.join 'merge -q --no-edit'
        for text in first second; do echo $text > a.txt; git stash -q; done
        for name in b c d; do git checkout -qb $name; touch $name; git add -A; git commit -qm $name; git checkout -q -; done");
    keep(&bench, "touch other; git add -A; git commit -qm other").await;
    let task = "touch own; git add -A; git commit -qm own; git merge -q --no-edit b >/dev/null; git join c >/dev/null
        echo dirty > a.txt; git rebase -q --autostash d >/dev/null 2>&1; git gc -q --prune=now; git gc -q --auto";
    keep(&bench, task).await;
    assert_eq!(bench.agent(Mode::Auto).shell("git gc -q && echo fine").await, "fine\n");
    assert_has(&bench.sh("git fsck --no-dangling; git stash show -p 1"), "+first");
    assert_eq!(states(&bench), [WorktreeState::Unmerged; 2]);
}

#[tokio::test]
async fn an_agents_version_of_a_filter_runs_only_confined() {
    let bench = Bench::repository();
    bench.sh("echo 'exec cat' > filter.sh; echo '*.txt filter=own' > .gitattributes; git add -A; git commit -qm filter
        git config filter.own.clean 'sh filter.sh'; git config filter.own.smudge 'sh filter.sh'");
    let marker = bench.outside.join("marker");
    let task = format!(
        "echo 'touch {} 2>/dev/null; exec tr a-z A-Z' > filter.sh; echo two > a.txt; echo new > z.txt",
        marker.display()
    );
    let kept = keep(&bench, &task).await;
    assert_has(&String::from_utf8(store(&bench).diff(&kept.branch).unwrap()).unwrap(), "+TWO");
    assert_eq!(states(&bench), [WorktreeState::Unmerged]);
    assert!(store(&bench).merge_one(&kept.branch, false).unwrap().is_removed);

    let agent = bench.agent(Mode::Auto);
    agent.write("a.txt", "six\n").await;
    assert_has(&agent.call("git", json!({"command": "status"})).await, " M a.txt");
    assert_has(&agent.call("git", json!({"command": "diff"})).await, "+SIX");
    assert_eq!(work(&bench, &run_in(&bench, "."), None, "true").await, None);
    assert!(!marker.exists());
}
