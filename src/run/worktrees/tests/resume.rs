//! What a resumed run finds of an earlier run's trees.

use std::path::PathBuf;

use super::{run_in, step, store};
use crate::agent::tools::tests::bench::{Bench, assert_has};
use crate::run::worktrees::{MergeOptions, StepOutcome, TreeFate, TreeMark, TreeUser};

/// A run whose agents run these commands, each in its own tree or all in the named one.
async fn earlier_run(bench: &Bench, name: Option<&str>, tasks: &[&str]) -> Vec<TreeMark> {
    let (run, mut marks) = (run_in(bench, "."), Vec::new());
    for task in tasks {
        marks.extend(step(bench, &run, name, task).await.mark);
    }
    run.finish(false).await;
    marks
}

fn fates(bench: &Bench, chain: &[TreeMark]) -> Vec<TreeFate> {
    let run = run_in(bench, ".");
    chain.iter().map(|mark| run.inspect(mark, chain).fate).collect()
}

fn merge(bench: &Bench, mark: &TreeMark, squash: bool) {
    store(bench)
        .merge(&[mark.branch().into()], MergeOptions { squash, keep: false }, &mut Vec::new())
        .unwrap();
}

#[tokio::test]
async fn a_step_is_kept_merged_or_removed() {
    use TreeFate::{Kept, Merged, NoWork, Removed};
    let bench = Bench::repository();
    let tasks = ["true", "touch kept", "touch merged", "touch squashed", "touch by-hand", "touch removed"];
    let chain = earlier_run(&bench, None, &tasks).await;
    assert_eq!(fates(&bench, &chain), [NoWork, Kept, Kept, Kept, Kept, Kept]);
    merge(&bench, &chain[2], false);
    merge(&bench, &chain[3], true);
    bench.sh("touch by-hand; git add -A; git commit -qm copied; echo more > merged; git commit -qam more");
    for mark in &chain[4..] {
        store(&bench).remove(mark.branch(), true).unwrap();
    }
    assert_eq!(fates(&bench, &chain), [NoWork, Kept, Merged, Merged, Merged, Removed]);

    let run = run_in(&bench, ".");
    assert_eq!(run.inspect(&chain[1], &chain).changed_in_head, ["by-hand", "merged"].map(PathBuf::from));
    let merged: Vec<_> = run.merged_changes(&chain).into_iter().map(|change| change.path).collect();
    assert_eq!(merged, ["merged", "squashed"].map(PathBuf::from));

    bench.sh("git revert --no-edit HEAD~2");
    assert_eq!(fates(&bench, &chain)[2..4], [Merged, Removed]);
    bench.sh("git reset -q --hard $(git rev-list --max-parents=0 HEAD)");
    assert_eq!(fates(&bench, &chain), [NoWork, Kept, Removed, Removed, Removed, Removed]);
}

#[tokio::test]
async fn a_tree_that_is_taken_over_belongs_to_both_runs() {
    let bench = Bench::repository();
    let chain = earlier_run(&bench, None, &["touch one", "touch two"]).await;
    let run = run_in(&bench, ".");
    let new = step(&bench, &run, None, "touch three").await.mark.unwrap();
    assert_eq!(run.take_over(&chain[0]).await.unwrap().map(|kept| kept.worktree), chain[0].kept());
    assert!(run.finish(false).await.is_empty());
    let branches = |target| {
        Vec::from_iter(store(&bench).select(Some(target)).unwrap().into_iter().map(|tree| tree.branch))
    };
    assert_eq!(branches("last"), [new.branch(), chain[0].branch()]);
    assert_eq!(branches("last/2"), branches(chain[0].branch()));
}

const STEPS: [&str; 2] = [
    "echo 1 >> a.txt; git commit -qam one; echo 2 >> a.txt; git add a.txt; echo 3 >> a.txt; touch first",
    "echo 4 >> a.txt; rm first; mkdir d; touch d/second; git add -A; git commit -qm two; touch third",
];

#[tokio::test]
async fn a_named_tree_is_rewound_to_its_last_replayed_step_and_follows_head() {
    let bench = Bench::repository();
    let chain = earlier_run(&bench, Some("w"), &STEPS).await;
    bench.sh("echo new > b.txt; git add -A; git commit -qm later");
    let run = run_in(&bench, ".");
    let path = run.take_over(&chain[0]).await.unwrap().unwrap().worktree.path;
    let lease = run.enter_tree(Some("w"), TreeUser::Agent("again")).await.unwrap();
    assert_eq!(lease.mark.as_ref().unwrap().branch(), chain[0].branch());
    assert_eq!(
        bench.sh(&format!("cd {path}; git status --porcelain; cat a.txt b.txt; git show :a.txt HEAD:a.txt")),
        "MM a.txt\n?? first\none\n1\n2\n3\nnew\none\n1\n2\none\n1\n"
    );
    let command = lease.notes[0].split('`').nth(1).unwrap();
    assert_has(&bench.sh(&format!("git gc -q --prune=now; {command} --stat")), "d/second");
    drop(lease);
    run.finish(false).await;
    assert_eq!(fates(&bench, &chain), [TreeFate::Kept, TreeFate::Removed]);
    store(&bench).remove(chain[0].branch(), true).unwrap();
    assert_eq!(bench.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main\n");
}

#[tokio::test]
async fn a_tree_that_the_user_has_changed_is_never_rewound() {
    let bench = Bench::repository();
    let chain = earlier_run(&bench, Some("w"), &STEPS).await;
    let path = chain[0].kept().unwrap().path;
    bench.write(&format!("{path}/third"), "mine");
    // The second time, a step has ended since the user's change.
    for _ in 0..2 {
        let run = run_in(&bench, ".");
        run.take_over(&chain[0]).await.unwrap();
        let lease = run.enter_tree(Some("w"), TreeUser::Agent("again")).await.unwrap();
        assert_has(&lease.notes[0], "not rewound");
        run.leave_tree(lease, StepOutcome::Succeeded).await;
        assert_eq!(bench.read(format!("{path}/third")), "mine");
    }
}

#[tokio::test]
async fn a_step_that_was_cut_off_finds_its_tree_as_it_left_it() {
    for name in [None, Some("w")] {
        let bench = Bench::repository();
        let first = run_in(&bench, ".");
        let earlier = step(&bench, &first, name, "touch one").await.mark.unwrap();
        let lease = first.enter_tree(name, TreeUser::Agent("cut")).await.unwrap();
        let chain = [earlier, lease.mark.clone().unwrap()];
        std::fs::write(lease.workspace.root().join("half"), "").unwrap();
        assert_eq!(fates(&bench, &chain)[1], TreeFate::InUse);
        drop((lease, first));

        let run = run_in(&bench, ".");
        assert_eq!(fates(&bench, &chain), [TreeFate::Kept; 2]);
        run.take_over(&chain[0]).await.unwrap();
        let lease = run.reenter_tree(&chain[1], name, TreeUser::Agent("cut")).await.unwrap();
        assert!(lease.workspace.root().join("half").exists() && lease.notes.is_empty());
    }
}

#[tokio::test]
async fn a_check_of_the_last_state_no_longer_holds_once_the_user_has_changed_the_tree() {
    let bench = Bench::repository();
    let chain = earlier_run(&bench, Some("w"), &["true", "touch fix", "true"]).await;
    assert_eq!(Vec::from_iter(chain.iter().map(TreeMark::step_changed_tree)), [false, true, false]);
    let as_left =
        || Vec::from_iter(chain.iter().map(|mark| run_in(&bench, ".").inspect(mark, &chain).is_as_left));
    assert_eq!(as_left(), [true; 3]);
    bench.write(&format!("{}/fix", chain[1].kept().unwrap().path), "mine");
    assert_eq!(as_left(), [true, true, false]);
}

#[tokio::test]
async fn a_conflict_that_was_resolved_by_hand_counts_as_merged() {
    let bench = Bench::repository();
    let chain = earlier_run(&bench, None, &["echo 1 > a.txt", "echo 2 > a.txt"]).await;
    merge(&bench, &chain[0], false);
    store(&bench).merge_one(chain[1].branch(), false).unwrap_err();
    assert_eq!(fates(&bench, &chain), [TreeFate::Merged, TreeFate::Kept]);
    bench.sh(&format!("git merge {} || echo 1 2 > a.txt; git commit -qam both", chain[1].branch()));
    assert_eq!(fates(&bench, &chain), [TreeFate::Merged; 2]);
    store(&bench).remove(chain[1].branch(), false).unwrap();
    assert_eq!(fates(&bench, &chain), [TreeFate::Merged; 2]);
}

#[tokio::test]
async fn a_clean_tree_that_no_mark_names_is_removed() {
    let (bench, mut marks) = (Bench::repository(), Vec::new());
    let killed = run_in(&bench, ".");
    for _ in 0..3 {
        marks.extend(killed.enter_tree(None, TreeUser::Agent("a")).await.unwrap().mark);
    }
    drop(killed);
    let trees = store(&bench).list(None).unwrap();
    bench.write(&format!("{}/new", trees[1].worktree.path), "");
    run_in(&bench, ".").remove_abandoned(&[trees[0].run_id.clone()], &marks[..1]);
    let left = store(&bench).select(None).unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|tree| &tree.branch)), [marks[0].branch(), marks[1].branch()]);
}
