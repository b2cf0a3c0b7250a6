//! Worktrees of real repositories. They need `git` and `git-lfs`.

mod resume;
mod safety;

use super::error::Result;
use super::{LeftTree, MergeOptions, Merged, StepOutcome, TreeUser, WorktreeState, WorktreeStore, Worktrees};
use crate::agent::tools::tests::bench::{Agent, Bench, assert_has};
use crate::agent::tools::{Mode, Workspace};
use crate::run::{KeptWorktree, RunId};

const COMMIT: &str = "git -c user.name=Test -c user.email=test@example.com commit -q";

fn run_in(bench: &Bench, folder: &str) -> Worktrees {
    let workspace = Workspace::new(bench.root.join(folder), None);
    Worktrees::new(workspace.into(), RunId::generate(), Some(bench.outside.join("state")), Mode::Auto)
}

fn store(bench: &Bench) -> WorktreeStore {
    WorktreeStore::open(&bench.root, Some(&bench.outside.join("state"))).unwrap()
}

impl WorktreeStore {
    fn merge_one(&self, branch: &str, keep: bool) -> Result<Merged> {
        let mut merged = Vec::new();
        self.merge(&[branch.to_owned()], MergeOptions { keep, squash: false }, &mut merged)?;
        Ok(merged.remove(0))
    }
}

fn states(bench: &Bench) -> Vec<WorktreeState> {
    store(bench).list(None).unwrap().into_iter().map(|listing| listing.state).collect()
}

/// One isolated agent that runs a command, or with `write PATH` writes a file.
async fn step(bench: &Bench, run: &Worktrees, name: Option<&str>, task: &str) -> LeftTree {
    let lease = run.enter_tree(name, TreeUser::Agent("tester")).await.unwrap();
    let agent = Agent::new(&lease.workspace, bench.settings(Mode::Auto));
    match task.strip_prefix("write ") {
        Some(path) => assert_has(&agent.write(path, "written\n").await, "wrote"),
        None => assert_eq!(agent.shell(&format!("set -e; {task}; echo fine")).await, "fine\n", "{task}"),
    }
    run.leave_tree(lease, StepOutcome::Succeeded).await
}

async fn work(bench: &Bench, run: &Worktrees, name: Option<&str>, task: &str) -> Option<KeptWorktree> {
    step(bench, run, name, task).await.kept.map(|kept| kept.worktree)
}

async fn keep(bench: &Bench, task: &str) -> KeptWorktree {
    work(bench, &run_in(bench, "."), None, task).await.expect(task)
}

fn assert_no_trace(bench: &Bench) {
    assert_eq!(
        bench.sh("git branch --list 'kin-wf/*'; git worktree list | wc -l; find ../state -type f -not -path '*/merges/*'").trim(),
        "1"
    );
}

#[tokio::test]
async fn every_kind_of_work_is_kept_and_nothing_else() {
    let bench = Bench::repository();
    bench.sh("echo '*.log' > .gitignore; git add -A; git commit -qm ignore");
    let run = run_in(&bench, ".");
    for idle in ["cat a.txt >/dev/null", "touch a.txt", "touch b; rm b"] {
        assert_eq!(work(&bench, &run, None, idle).await, None, "{idle}");
    }
    assert_no_trace(&bench);
    for task in [
        "echo two > a.txt",
        "rm a.txt",
        "chmod +x a.txt",
        "mkdir d; touch d/new",
        "write notes.log",
        "echo two > a.txt; git commit -qam two",
        "git checkout -qb side; echo two > a.txt; git commit -qam two",
        "git checkout -q --detach; echo two > a.txt; git commit -qam two; git checkout -q -",
        "git init -q nested; touch nested/a",
        "git update-index --assume-unchanged a.txt; echo two > a.txt",
        "git update-index --skip-worktree a.txt; echo two > a.txt",
        "echo two > a.txt; git commit -qam two; git reset -q --hard HEAD~",
    ] {
        let kept = work(&bench, &run, None, task).await.expect(task);
        assert!(bench.exists(&kept.path));
        assert_has(&store(&bench).remove(&kept.branch, false).unwrap_err().to_string(), "--force");
        store(&bench).remove(&kept.branch, true).unwrap();
    }
    assert!(run.finish(false).await.is_empty());
    assert_no_trace(&bench);
}

#[tokio::test]
async fn many_at_once_commit_and_leave_the_users_checkout_alone() {
    let bench = Bench::repository();
    bench.sh("echo staged > a.txt; git add a.txt; echo dirty > a.txt; git pack-refs --all");
    let users = || {
        bench.sh("cat .git/HEAD a.txt .git/config; cksum .git/index; git rev-parse HEAD; ls -A . .git/hooks")
    };
    let (before, run) = (users(), run_in(&bench, "."));
    let tasks = (0..16).map(async |number| {
        let edit = format!(
            "grep -q one a.txt; touch {number}; git add -A; git commit -qm {number}; git branch >/dev/null"
        );
        work(&bench, &run, None, if number % 2 == 0 { &edit } else { "true" }).await
    });
    let kept: Vec<_> = futures::future::join_all(tasks).await.into_iter().flatten().collect();
    assert_eq!((kept.len(), users()), (8, before));
    for worktree in kept {
        assert!(store(&bench).merge_one(&worktree.branch, false).unwrap().is_removed);
    }
    assert_eq!(
        bench.sh("git status --porcelain; git ls-files | wc -l; git fsck --no-dangling"),
        "MM a.txt\n9\n"
    );
    assert_no_trace(&bench);
}

#[tokio::test]
async fn uncommitted_changes_are_mentioned_once() {
    let bench = Bench::repository();
    assert!(run_in(&bench, ".").enter_tree(None, TreeUser::Agent("a")).await.unwrap().notes.is_empty());
    bench.write("a.txt", "two");
    let run = run_in(&bench, ".");
    assert_has(&run.enter_tree(None, TreeUser::Agent("a")).await.unwrap().notes[0], "uncommitted");
    assert!(run.enter_tree(None, TreeUser::Agent("b")).await.unwrap().notes.is_empty());
}

#[tokio::test]
async fn a_named_tree_lasts_for_the_run() {
    let bench = Bench::repository();
    let run = run_in(&bench, ".");
    assert_eq!(work(&bench, &run, Some("idle"), "true").await, None);
    let first = work(&bench, &run, Some("../fix"), "echo two > a.txt").await.unwrap();
    assert_eq!(work(&bench, &run, Some("../fix"), "grep -q two a.txt").await.unwrap(), first);
    assert_eq!(states(&bench), [WorktreeState::InUse; 2]);
    assert_has(&store(&bench).remove(&first.branch, true).unwrap_err().to_string(), "in use");
    assert!(run.finish(false).await.is_empty());
    assert_eq!(states(&bench), [WorktreeState::Unmerged]);

    let package = run_in(&bench, ".");
    package.keep_named_trees();
    work(&bench, &package, Some("idle"), "true").await.unwrap();
    package.finish(false).await;
    assert_eq!(states(&bench), [WorktreeState::Unmerged, WorktreeState::Clean]);
}

#[tokio::test]
async fn abandoned_leases_are_settled_at_the_end() {
    let bench = Bench::repository();
    let run = run_in(&bench, ".");
    drop(run.enter_tree(None, TreeUser::Agent("idle")).await.unwrap());
    let lease = run.enter_tree(None, TreeUser::Agent("busy")).await.unwrap();
    Agent::new(&lease.workspace, bench.settings(Mode::Auto)).write("new", "x").await;
    drop(lease);
    assert_eq!(run.finish(false).await.into_iter().map(|kept| kept.label).collect::<Vec<_>>(), ["busy"]);
    assert_eq!(states(&bench), [WorktreeState::Unmerged]);
}

#[tokio::test]
async fn an_agent_cannot_write_to_the_users_side() {
    let bench = Bench::repository();
    let run = run_in(&bench, ".");
    let (lease, other) = (
        run.enter_tree(None, TreeUser::Agent("a")).await.unwrap(),
        run.enter_tree(None, TreeUser::Agent("b")).await.unwrap(),
    );
    let agent = Agent::new(&lease.workspace, bench.settings(Mode::Auto));
    let own = ["../written", ".git", "$(git rev-parse --git-dir)/commondir"].map(str::to_owned);
    let users = ["a.txt", ".git/HEAD", ".git/index", ".git/config", ".git/hooks/pre-push", ".git/commondir"];
    let others =
        users.map(|path| bench.root.join(path)).into_iter().chain([other.workspace.root().join("a.txt")]);
    for path in own.into_iter().chain(others.map(|path| path.display().to_string())) {
        assert_has(&agent.shell(&format!("echo x >> {path}")).await, "[exit code 1]");
    }
}

#[tokio::test]
async fn it_works_from_a_subfolder_a_linked_worktree_and_a_detached_head() {
    let bench = Bench::repository();
    bench.sh("mkdir sub; echo inner > sub/b; git add -A; git commit -qm sub; git worktree add -q --detach ../linked
        cd ../linked; echo linked > sub/b; git commit -qam linked");
    let kept =
        work(&bench, &run_in(&bench, "../linked/sub"), None, "grep -q linked b; echo new > b").await.unwrap();
    assert_eq!(bench.read(format!("{}/sub/b", kept.path)), "new\n");
    let there =
        WorktreeStore::open(&bench.outside.join("linked/sub"), Some(&bench.outside.join("state"))).unwrap();
    assert!(there.merge_one(&kept.branch, false).unwrap().is_removed);
    assert_eq!(bench.sh("cat sub/b ../linked/sub/b; git -C ../linked status --porcelain"), "inner\nnew\n");
}

#[tokio::test]
async fn without_a_repository_or_a_commit() {
    let bench = Bench::new();
    let run = run_in(&bench, ".");
    assert!(!run.is_git() && work(&bench, &run, None, "write a").await.is_none() && bench.exists("a"));
    bench.sh("git init -q");
    assert_has(
        &run_in(&bench, ".").enter_tree(None, TreeUser::Agent("a")).await.err().unwrap().to_string(),
        "no commit yet",
    );
    bench.sh(&format!("git add -A; {COMMIT} -m first; mkdir new"));
    assert_has(
        &run_in(&bench, "new").enter_tree(None, TreeUser::Agent("a")).await.err().unwrap().to_string(),
        "new is not in HEAD",
    );
}

/// A plain repository, and then the kinds that libgit2 alone would get wrong.
const LAYOUTS: [&str; 8] = [
    "true",
    "git config filter.flip.clean 'tr a-z A-Z'; git config filter.flip.smudge 'tr A-Z a-z'
     echo '*.txt filter=flip' > .gitattributes; git add --renormalize .; git add -A; git commit -qm filter",
    "git init -q --separate-git-dir ../elsewhere.git",
    "git config core.splitIndex true; git update-index --split-index",
    "mkdir out; touch out/o; git add -A; git commit -qm out; git sparse-checkout set --sparse-index in",
    "git config uploadpack.allowFilter true; cd ..; mv work origin; git clone -q --filter=blob:none file://$PWD/origin work
     cd work; git config user.name Test; git config user.email test@example.com",
    "git commit -q --allow-empty -m second; git rev-parse HEAD > .git/shallow; git reflog expire --expire=all --all; git prune",
    "rm -rf .git; git init -qb main --object-format=sha256; git config user.name Test; git config user.email test@example.com
     git add -A; git commit -qm first",
];

#[tokio::test]
async fn a_merge_stops_at_a_conflict_with_nothing_lost() {
    for layout in LAYOUTS {
        let bench = Bench::repository();
        bench.sh(layout);
        assert_eq!(
            work(&bench, &run_in(&bench, "."), None, "grep -q one a.txt; touch a.txt").await,
            None,
            "{layout}"
        );
        let first = keep(&bench, "echo two > a.txt").await;
        let second = keep(&bench, "echo three > a.txt; git commit -qam three").await;
        let third = keep(&bench, "echo new > b.txt").await;
        let store = store(&bench);
        assert_has(
            &String::from_utf8(store.diff(&third.branch).unwrap()).unwrap().to_lowercase(),
            "+++ b/b.txt\n@@ -0,0 +1 @@\n+new",
        );
        assert_eq!(bench.sh(&format!("git -C {} status --porcelain", third.path)), "?? b.txt\n");

        bench.write("a.txt", "mine\n");
        assert_has(&store.merge_one(&first.branch, false).unwrap_err().to_string(), "a.txt");
        assert_eq!(bench.sh("cat a.txt; git checkout -q a.txt"), "mine\n");

        assert!(store.merge_one(&first.branch, false).unwrap().is_removed, "{layout}");
        assert_has(&store.merge_one(&second.branch, false).unwrap_err().to_string(), "conflicts in a.txt,");
        assert!(!store.merge_one(&third.branch, true).unwrap().is_removed);
        assert_eq!(bench.sh("git status --porcelain; cat a.txt b.txt"), "two\nnew\n", "{layout}");
        assert_eq!(states(&bench), [WorktreeState::Unmerged, WorktreeState::Merged]);

        bench.sh(&format!("git merge -q -X theirs -m resolved {}", second.branch));
        for tree in store.select(None).unwrap() {
            store.remove(&tree.branch, false).unwrap();
        }
        assert_no_trace(&bench);
    }
}

#[tokio::test]
async fn a_merge_copies_ignored_files_and_overwrites_none() {
    let bench = Bench::repository();
    bench.sh("echo '*.log' > .gitignore; git add -A; git commit -qm ignore; echo mine > taken.log");
    let (fresh, clashing) = (keep(&bench, "write d/new.log").await, keep(&bench, "write taken.log").await);
    let forced = keep(&bench, "echo theirs > taken.log; git add -f taken.log").await;
    let store = store(&bench);
    assert_has(&String::from_utf8(store.diff(&fresh.branch).unwrap()).unwrap(), "+written");
    assert!(store.merge_one(&fresh.branch, false).unwrap().is_removed);
    assert!(!store.merge_one(&clashing.branch, false).unwrap().is_removed);
    assert_has(&store.merge_one(&forced.branch, false).unwrap_err().to_string(), "taken.log");
    assert_eq!(bench.sh("cat d/new.log taken.log"), "written\nmine\n");
}

#[tokio::test]
async fn where_writes_cannot_be_seen_every_ignored_file_is_work() {
    for layout in &LAYOUTS[..2] {
        let bench = Bench::repository();
        bench.sh(&format!("echo '*.log' > .gitignore; git add -A; git commit -qm ignore; {layout}"));
        for (command, is_work) in
            [("mkdir d", false), ("touch a.log", true), ("mkdir d; touch d/a.log", true)]
        {
            let run = run_in(&bench, ".");
            let lease = run.enter_tree(None, TreeUser::Agent("a")).await.unwrap();
            let agent = Agent::new(&lease.workspace, bench.settings(Mode::Auto));
            agent.0.expect_unseen_writes().unwrap();
            agent.shell(command).await;
            assert_eq!(
                run.leave_tree(lease, StepOutcome::Succeeded).await.kept.is_some(),
                is_work,
                "{command}"
            );
        }
    }
}

#[tokio::test]
async fn submodules_are_filled_in_and_their_work_is_kept() {
    let bench = Bench::repository();
    bench.write("../library/l.txt", "library\n");
    bench.init_repository("../library");
    bench.sh("git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm lib; rm -rf ../library");
    assert_eq!(work(&bench, &run_in(&bench, "."), None, "grep -q library lib/l.txt").await, None);
    assert_eq!(bench.sh("cd lib; git branch --list 'kin-wf/*'; git worktree list | wc -l").trim(), "1");

    let task = format!("cd lib; echo more >> l.txt; {COMMIT} -am more; echo last >> l.txt");
    let kept = keep(&bench, &task).await;
    assert_has(&String::from_utf8(store(&bench).diff(&kept.branch).unwrap()).unwrap(), "+++ b/lib/l.txt");
    assert!(store(&bench).merge_one(&kept.branch, false).unwrap().is_removed);
    assert_eq!(
        bench.sh("git submodule -q update; git status --porcelain; cat lib/l.txt"),
        "library\nmore\nlast\n"
    );
}

#[tokio::test]
async fn commits_outlive_a_deleted_folder() {
    let bench = Bench::repository();
    let kept = keep(&bench, "echo two > a.txt; git commit -qam two").await;
    std::fs::remove_dir_all(&kept.path).unwrap();
    assert_eq!(states(&bench), [WorktreeState::Unmerged]);
    assert!(store(&bench).merge_one(&kept.branch, false).unwrap().is_removed);
    assert_eq!(bench.read("a.txt"), "two\n");
    assert_no_trace(&bench);
}

#[tokio::test]
async fn a_file_that_a_later_rule_takes_back_from_being_ignored_is_work() {
    let bench = Bench::repository();
    bench.sh("echo '*.log' > .gitignore; mkdir d; echo '!kept.log' > d/.gitignore; git add -A; git commit -qm rules");
    let kept = keep(&bench, "echo new > d/kept.log").await;
    assert!(store(&bench).merge_one(&kept.branch, false).unwrap().is_removed);
    assert_eq!(bench.sh("git show HEAD:d/kept.log"), "new\n");
}

#[tokio::test]
async fn files_folders_and_links_may_take_each_others_place() {
    let bench = Bench::repository();
    bench.sh("mkdir d e; touch d/x e/x; git add -A; git commit -qm folders");
    let task = "rm -r a.txt d e; mkdir a.txt; touch a.txt/b d '* -'; ln -s a.txt e";
    let kept = keep(&bench, task).await;
    assert!(store(&bench).merge_one(&kept.branch, false).unwrap().is_removed);
    assert_eq!(bench.sh("git status --porcelain; git ls-files"), "* -\na.txt/b\nd\ne\n");
}

#[tokio::test]
async fn a_merge_that_would_lose_anything_of_the_users_changes_nothing() {
    for (task, users_change) in [
        ("echo two > a.txt", "echo staged > a.txt; git add a.txt; echo one > a.txt"),
        ("rm -r d; touch d", "touch d/mine.log"),
    ] {
        let bench = Bench::repository();
        bench.sh("echo '*.log' > .gitignore; mkdir d; touch d/x; git add -A; git commit -qm folder");
        let kept = keep(&bench, task).await;
        bench.sh(users_change);
        let users = || bench.sh("git rev-parse HEAD; git ls-files --stage; git status --porcelain --ignored");
        let before = users();
        store(&bench).merge_one(&kept.branch, false).expect_err(task);
        assert_eq!(users(), before, "{task}");
    }
}

#[tokio::test]
async fn work_that_was_set_aside_is_shown_and_outlives_a_merge_but_an_amended_commit_does_not() {
    for (aside, stays) in [
        ("git checkout -q --detach; git commit -qam aside; git checkout -q -", true),
        ("git checkout -qb side; git commit -qam aside; git checkout -q -", true),
        ("git commit -qam draft; git commit -q --amend -m final", false),
    ] {
        let bench = Bench::repository();
        let kept = keep(&bench, &format!("echo aside > a.txt; {aside}; touch new")).await;
        assert_has(&String::from_utf8(store(&bench).diff(&kept.branch).unwrap()).unwrap(), "+aside");
        let merged = store(&bench).merge_one(&kept.branch, false).unwrap();
        assert_eq!(
            (merged.is_removed, merged.notes.concat().contains("git show")),
            (!stays, stays),
            "{aside}"
        );
        assert!(bench.exists("new"));
    }
}

#[tokio::test]
async fn files_that_git_converts_are_converted_both_ways() {
    for (rules, written, stored) in [
        ("echo '*.x text working-tree-encoding=UTF-16LE' > .gitattributes", r"b\0\n\0", "b\n"),
        ("git lfs install --local; git lfs track '*.x'", "b", "version https://git-lfs"),
    ] {
        let bench = Bench::repository();
        bench.sh(&format!(r"{rules}; printf 'a\0\n\0' > f.x; git add -A; git commit -qm converted"));
        let kept = keep(&bench, &format!(r"printf 'a\0\n\0' | cmp - f.x; printf '{written}' > f.x")).await;
        assert!(store(&bench).merge_one(&kept.branch, false).unwrap().is_removed);
        assert!(bench.sh("git show HEAD:f.x").starts_with(stored), "{rules}");
        assert_eq!(bench.sh(&format!("printf '{written}' | cmp - f.x; git status --porcelain")), "");
    }
}

#[tokio::test]
async fn a_rehearsal_refuses_and_warns_as_a_real_run_would_but_makes_nothing() {
    let bench = Bench::new();
    assert_has(&run_in(&bench, ".").rehearse().await.unwrap().notes[0], "not a git repository");
    bench.sh("git init -q; touch a");
    assert_has(&run_in(&bench, ".").rehearse().await.err().unwrap().to_string(), "no commit yet");
    bench.sh(&format!("git add -A; {COMMIT} -m first; touch b"));
    assert_has(&run_in(&bench, ".").rehearse().await.unwrap().notes[0], "uncommitted");
    assert!(!bench.exists("../state"));
}

#[tokio::test]
async fn a_stash_that_an_unconfined_command_made_is_work() {
    let bench = Bench::repository();
    let run = run_in(&bench, ".");
    let lease = run.enter_tree(None, TreeUser::Agent("a")).await.unwrap();
    bench.sh(&format!("cd {}; echo aside > a.txt; git stash -q", lease.workspace.root().display()));
    let kept = run.leave_tree(lease, StepOutcome::Succeeded).await.kept.unwrap().worktree;
    let merged = store(&bench).merge_one(&kept.branch, false).unwrap();
    assert!(!merged.is_removed && merged.notes[0].contains("git show"));
}
