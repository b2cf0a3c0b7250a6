//! Steps that work in worktrees.

use serde_json::Value;

use crate::{Bench, agent, assert_says, insert, read, shell, write};

fn isolated(calls: &[Value]) -> String {
    agent(calls, "{'isolation': 'worktree'}")
}

fn in_shared_tree(calls: &[Value]) -> String {
    agent(calls, "{'worktree': 'w'}")
}

#[test]
fn a_finished_step_keeps_its_tree_until_that_is_removed_or_its_reads_change() {
    let bench = Bench::new();
    let body = format!("return await {}", isolated(&[read("a.txt"), insert("b.txt", "1")]));
    let first = bench.run(&body);
    bench.write("c.txt", "not read\n");
    bench.commit();
    let again = bench.resume(&body, &[]);
    assert_eq!((again.result(), &again.json["worktrees"]), (first.result(), &first.json["worktrees"]));
    assert_eq!((again.agents(), bench.worktrees()), ([0, 1, 0], 1));

    assert_eq!(bench.kinflow(&["worktrees", "remove", "last", "--force"]).code, Some(0));
    assert_eq!(bench.resume(&body, &[]).agents(), [1, 0, 0]);
    assert_says(bench.reasons(), &["removed"]);
    bench.write("a.txt", "read\n");
    bench.commit();
    assert_eq!(bench.resume(&body, &[]).agents(), [1, 0, 0]);
    assert_says(bench.reasons(), &["a.txt changed"]);
}

#[test]
fn merged_work_is_not_done_again_and_outdates_no_earlier_reader() {
    for how in [&[][..], &["--squash"]] {
        let bench = Bench::new();
        let readers =
            [read("b.txt"), serde_json::json!(["grep", {"pattern": "1|END"}]), shell("cat b.txt; git log")];
        let readers = readers.map(|reader| format!("await {}\n", agent(&[reader], "{}"))).concat();
        let body = format!("{readers}return await {}", isolated(&[read("b.txt"), insert("b.txt", "1")]));
        let first = bench.run(&body);
        assert_eq!(bench.kinflow(&[&["worktrees", "merge", "last"], how].concat()).code, Some(0));
        let again = bench.resume(&body, &[]);
        assert_eq!((again.result(), again.agents()), (first.result(), [0, 4, 0]), "{}", bench.reasons());
        assert_eq!((&*bench.read("b.txt"), bench.worktrees()), ("1\nEND\n", 0));

        bench.git(&["reset", "--hard", "HEAD~"]);
        assert_eq!(bench.resume(&body, &[]).agents(), [1, 3, 0], "{}", bench.reasons());
    }
}

#[test]
fn a_named_tree_goes_back_to_the_last_step_that_replayed() {
    let bench = Bench::new();
    let body = |second: &str| {
        let steps =
            ["1", second, "3"].map(|line| format!("await {}\n", in_shared_tree(&[insert("b.txt", line)])));
        steps.concat() + "return (await shell('cat b.txt', worktree='w'))['output']"
    };
    assert_eq!(bench.run(&body("2")).result(), "1\n2\n3\nEND\n");
    let again = bench.resume(&body("two"), &[]);
    assert_eq!((again.result(), again.agents(), bench.worktrees()), ("1\ntwo\n3\nEND\n", [2, 1, 0], 1));

    let tree = again.json["worktrees"][0]["path"].as_str().unwrap();
    bench.write(format!("{tree}/b.txt"), "by the user\nEND\n");
    let tested = bench.resume(&body("two"), &[]);
    assert_eq!((tested.result(), tested.agents()), ("by the user\nEND\n", [0, 3, 0]));
    assert_says(bench.resume(&body("zwei"), &[]).result(), &["by the user"]);
}

#[test]
fn a_step_that_was_killed_goes_on_in_its_tree() {
    for step in [isolated, in_shared_tree] {
        let bench = Bench::new();
        let body = format!("return await {}", step(&[insert("b.txt", "1"), insert("b.txt", "2")]));
        bench.kill_at(&body, |seen| seen.tool_results().is_empty());
        bench.answer_once(crate::Response::status(401, "expired"), |seen| seen.tool_results().len() == 1);
        assert_eq!(bench.resume(&body, &[]).ending(), ("error", 1));
        assert_eq!(
            (bench.resume(&body, &[]).ending(), bench.requests(), bench.worktrees()),
            (("done", 0), 5, 1)
        );
        assert_eq!(bench.kinflow(&["worktrees", "merge", "last"]).code, Some(0));
        assert_eq!(bench.read("b.txt"), "1\n2\nEND\n");
    }
}

#[test]
fn a_plan_says_what_would_replay_and_takes_nothing_over() {
    let bench = Bench::new();
    let body = format!(
        "await {}\nreturn await {}",
        isolated(&[write("new", "x")]),
        agent(&[read("a.txt"), read("b.txt")], "{}")
    );
    bench.kill_at(&body, |seen| seen.prompt().contains("b.txt") && seen.tool_results().len() == 1);
    let flags = bench.model.flags("openai");
    let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
    let plan = bench
        .kinflow(&[&["plan", bench.script(&body), "--resume", "last", "--mode", "auto"], &*flags].concat());
    assert_says(&plan.stdout, &["replay", "goes on"]);
    assert_eq!(bench.resume(&body, &[]).agents(), [1, 1, 0]);
}
