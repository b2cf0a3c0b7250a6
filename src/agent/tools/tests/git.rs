use std::sync::Arc;

use serde_json::json;

use super::bench::{Agent, Bench, assert_has};
use crate::agent::tools::{Mode, Workspace};

fn branched() -> Bench {
    let bench = Bench::repository();
    bench.sh("git checkout -qb topic; mkdir sub; echo inner > sub/b.txt; git add -A; git commit -qm 'add b'
        echo two >> a.txt; git commit -qam 'extend a'
        git checkout -q main; echo elsewhere > c.txt; git add -A; git commit -qm 'add c'; git checkout -q topic
        echo three >> a.txt; echo staged > sub/s.txt; git add sub/s.txt; echo fresh > new.txt");
    bench
}

#[tokio::test]
async fn a_branch_is_reviewed_without_permission_in_every_kind_of_repository() {
    for setup in [
        "git config diff.noprefix true; git config color.ui always; git config log.follow true",
        "git init -q --separate-git-dir ../elsewhere.git",
        "git update-index --split-index",
        "git sparse-checkout set sub --sparse-index",
    ] {
        let bench = branched();
        bench.sh(setup);
        let git_files = || bench.sh("cd $(git rev-parse --git-dir); find . -type f | sort; cksum index");
        let before = git_files();
        let agent = bench.agent(Mode::Ask);
        let git = |arguments| agent.call("git", arguments);

        assert_eq!(git(json!({"command": "status"})).await, "## topic\n M a.txt\n?? new.txt\nA  sub/s.txt\n");
        let branch = git(json!({"command": "diff", "revision": "main...HEAD"})).await;
        assert!(
            branch.contains("+two") && !branch.contains("elsewhere") && !branch.contains("three"),
            "{branch}"
        );
        let pending = git(json!({"command": "diff"})).await;
        assert!(
            pending.contains("+three") && pending.contains("+staged") && pending.contains("+fresh"),
            "{pending}"
        );
        let staged = git(json!({"command": "diff", "staged": true, "stat": true})).await;
        assert!(staged.contains("sub/s.txt") && !staged.contains("a.txt"), "{staged}");

        let log = git(json!({"command": "log", "revision": "main..topic"})).await;
        assert!(log.lines().count() == 2 && log.ends_with("(Test) add b\n"), "{log}");
        assert_eq!(git(json!({"command": "log", "path": "a.txt"})).await.lines().count(), 2);
        assert_has(&git(json!({"command": "log", "limit": 1})).await, "offset 2");
        assert_has(&git(json!({"command": "show"})).await, "+two");
        assert_eq!(git(json!({"command": "show", "revision": "main:a.txt"})).await, "one\n");
        let blame = git(json!({"command": "blame", "path": "a.txt", "offset": 2})).await;
        assert!(
            blame.starts_with(&bench.sh("git rev-parse HEAD")[..7]) && blame.ends_with("two\n"),
            "{blame}"
        );

        assert_has(
            &git(json!({"command": "diff", "revision": "--output=x"})).await,
            "branches are [main, topic]",
        );
        assert_has(&git(json!({"command": "push"})).await, "expected one of");
        assert_eq!(git_files(), before);
        assert!(!agent.0.footprint().wrote);
    }
}

#[tokio::test]
async fn from_a_subfolder_nothing_above_it_shows() {
    let bench = branched();
    bench.write("sub/.kin/runs/journal", "private\n");
    let agent =
        Agent::new(&Arc::new(Workspace::new(bench.root.join("sub"), None)), bench.settings(Mode::Ask));
    assert_eq!(agent.call("git", json!({"command": "status"})).await, "## topic\nA  s.txt\n");
    let diff = agent.call("git", json!({"command": "diff", "revision": "main"})).await;
    assert!(diff.contains("+inner") && !diff.contains("a.txt") && !diff.contains("private"), "{diff}");
    assert_has(&agent.call("git", json!({"command": "show", "revision": "HEAD:../a.txt"})).await, "outside");
    assert_eq!(agent.call("git", json!({"command": "show", "path": "b.txt"})).await, "inner\n");
}

#[tokio::test]
async fn a_linked_worktree_of_a_shallow_clone_has_a_log() {
    let bench = branched();
    bench.sh("git clone -q --depth 1 file://$PWD ../shallow; git -C ../shallow worktree add -q ../linked");
    let workspace = Arc::new(Workspace::new(bench.outside.join("linked"), None));
    let log = Agent::new(&workspace, bench.settings(Mode::Ask)).call("git", json!({"command": "log"})).await;
    assert!(log.lines().count() == 1 && log.ends_with("(Test) extend a\n"), "{log}");
}

#[tokio::test]
async fn no_repository_and_no_commit_are_said_plainly() {
    let bench = Bench::new();
    let agent = bench.agent(Mode::Ask);
    assert_has(&agent.call("git", json!({"command": "log"})).await, "not in a git repository");
    bench.sh("git init -qb main; echo one > a");
    assert_eq!(agent.call("git", json!({"command": "status"})).await, "## main\n?? a\n");
    assert_has(&agent.call("git", json!({"command": "diff"})).await, "+one");
    assert_has(&agent.call("git", json!({"command": "log"})).await, "no such commit");
}

#[tokio::test]
async fn a_file_that_another_ignore_file_includes_again_is_new() {
    let bench = Bench::repository();
    bench.write(".gitignore", "*.log\nbuild/\n");
    bench.write("sub/.gitignore", "!keep.log\n!a \\[1].log\n!build/\n");
    bench.sh("git add -A; git commit -qm rules");
    for name in ["keep.log", "a [1].log", "other.log", "build/made.txt", "build/noise.log"] {
        bench.write(&format!("sub/{name}"), format!("inside {name}\n"));
    }
    for (folder, prefix) in [("", "sub/"), ("sub", "")] {
        let workspace = Arc::new(Workspace::new(bench.root.join(folder), None));
        let agent = Agent::new(&workspace, bench.settings(Mode::Ask));
        assert_eq!(
            agent.call("git", json!({"command": "status"})).await,
            format!("## main\n?? {prefix}a [1].log\n?? {prefix}build/made.txt\n?? {prefix}keep.log\n")
        );
        let diff = agent.call("git", json!({"command": "diff"})).await;
        assert_eq!(diff.matches("+inside").count(), 3, "{diff}");
    }
}
