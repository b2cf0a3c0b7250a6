//! Steps that edit the workspace itself, and the readers around them.

use serde_json::json;

use crate::{Bench, agent, assert_says, insert, read, shell, write};

fn sequence(steps: &[String]) -> String {
    format!(
        "return '\\n'.join([{}])",
        steps.iter().map(|step| format!("str(await {step})")).collect::<Vec<_>>().join(", ")
    )
}

fn plain(calls: &[serde_json::Value]) -> String {
    agent(calls, "{}")
}

#[test]
fn an_edit_is_made_once_and_again_only_after_it_is_undone() {
    let bench = Bench::new();
    let body = sequence(&[plain(&[read("b.txt"), insert("b.txt", "1")]), "shell('echo 2 >> b.txt')".into()]);
    let first = bench.run(&body);
    let again = bench.resume(&body, &[]);
    assert_eq!(
        (again.result(), again.agents(), &*bench.read("b.txt")),
        (first.result(), [0, 1, 0], "1\nEND\n2\n")
    );

    bench.write("b.txt", "1\nEND\n");
    assert_eq!(bench.resume(&body, &[]).agents(), [0, 1, 0]);
    assert_says(bench.reasons(), &["b.txt", "undone"]);
    bench.git(&["checkout", "."]);
    assert_eq!(bench.resume(&body, &[]).agents(), [1, 0, 0]);
    bench.commit();
    assert_eq!((bench.resume(&body, &[]).agents(), &*bench.read("b.txt")), ([0, 1, 0], "1\nEND\n2\n"));
}

#[test]
fn an_edit_that_the_run_itself_took_back_is_not_undone() {
    let bench = Bench::new();
    let body = sequence(&[plain(&[write("a.txt", "two\n")]), plain(&[shell("git checkout a.txt")])]);
    bench.run(&body);
    assert_eq!((bench.resume(&body, &[]).agents(), &*bench.read("a.txt")), ([0, 2, 0], "one\n"));
}

#[test]
fn it_holds_outside_git_too() {
    let bench = Bench::new();
    std::fs::remove_dir_all(bench.workspace.join(".git")).unwrap();
    let body = sequence(&[plain(&[shell("cat a.txt")]), plain(&[shell("echo two >> a.txt")])]);
    bench.run(&body);
    assert_eq!((bench.resume(&body, &[]).agents(), &*bench.read("a.txt")), ([0, 2, 0], "one\ntwo\n"));
}

#[test]
fn a_step_that_is_partly_undone_stops_the_resume_until_the_user_chooses() {
    for (choice, agents, restored) in [("keep", [0, 1, 0], "END\n"), ("redo", [1, 0, 0], "2\n")] {
        let bench = Bench::new();
        let body = sequence(&[plain(&[write("b.txt", "1\n"), write("c.txt", "2\n")])]);
        bench.run(&body);
        bench.git(&["checkout", "c.txt"]);
        let (requests, stopped) = (bench.requests(), bench.resume(&body, &[]));
        assert_eq!((stopped.ending(), bench.requests()), (("rejected", 2), requests));
        assert_says(stopped.error(), &["b.txt", "c.txt", "--edits keep", "--edits redo"]);
        assert_eq!(bench.resume(&body, &["--edits", choice]).agents(), agents);
        assert_eq!((bench.resume(&body, &[]).agents(), &*bench.read("c.txt")), ([0, 1, 0], restored));
    }
}

#[test]
fn a_step_that_must_run_again_is_shown_its_surviving_edits() {
    let bench = Bench::new();
    let body = sequence(&[plain(&[read("a.txt"), write("made.txt", "x")])]);
    bench.run(&body);
    bench.write("a.txt", "changed\n");
    let again = bench.resume(&body, &[]);
    assert_says(again.result(), &["changed"]);
    assert_says(&again.json["notices"], &["made.txt", "a.txt changed"]);
    assert_says(bench.model.seen().last().unwrap().prompt(), &["still there: made.txt", "write_file {"]);
    assert_eq!(bench.resume(&body, &[]).agents(), [0, 1, 0]);
}

#[test]
fn a_fix_loop_replays_whichever_way_it_reads() {
    let readers = [
        read("b.txt"),
        shell("cat b.txt"),
        json!(["grep", {"pattern": "fix", "path": "b.txt"}]),
        json!(["git", {"command": "diff"}]),
    ];
    for reader in readers {
        let bench = Bench::new();
        let test = plain(std::slice::from_ref(&reader));
        let fix = |number: u8| plain(&[insert("b.txt", &format!("fix {number}"))]);
        let body = sequence(&[test.clone(), fix(1), test.clone(), fix(2), test]);
        let first = bench.run(&body);
        let again = bench.resume(&body, &[]);
        assert_eq!(
            (again.result(), again.agents()),
            (first.result(), [0, 5, 0]),
            "{reader}: {}",
            bench.reasons()
        );

        bench.write("b.txt", bench.read("b.txt") + "fix by the user\n");
        assert_eq!(bench.resume(&body, &[]).agents(), [3, 2, 0], "{reader}: {}", bench.reasons());
    }
}

#[test]
fn a_search_that_the_run_has_outdated_survives_an_edit_that_cannot_bear_on_it() {
    let bench = Bench::new();
    let search = plain(&[json!(["grep", {"pattern": "one"}])]);
    let body = sequence(&[search, plain(&[write("a.txt", "two\n")])]);
    bench.run(&body);
    bench.write("c.txt", "nothing of note\n");
    assert_eq!(bench.resume(&body, &[]).agents(), [0, 2, 0]);
    bench.write("c.txt", "one more\n");
    assert_says(bench.resume(&body, &[]).result(), &["one more"]);
}

#[test]
fn a_test_from_before_a_fix_never_answers_for_one_after_it() {
    let bench = Bench::new();
    let (test, fix) = (plain(&[shell("cat a.txt")]), plain(&[write("a.txt", "fixed\n")]));
    bench.run(&sequence(&[test.clone(), fix.clone()]));
    let moved = bench.resume(&sequence(&[fix, test]), &[]);
    assert_eq!(moved.agents(), [1, 1, 0]);
    assert_says(moved.result(), &["fixed"]);
}

#[test]
fn a_command_that_changed_nothing_reads_every_file_but_what_it_built() {
    let bench = Bench::new();
    bench.write(".env", "A=1\n");
    let body = sequence(&[plain(&[shell("mkdir -p ignored; date > ignored/log; cat .env")])]);
    bench.run(&body);
    bench.write("ignored/log", "built again");
    assert_eq!(bench.resume(&body, &[]).agents(), [0, 1, 0]);
    for changed in ["c.txt", "new.txt", ".env"] {
        // File times move in ticks.
        std::thread::sleep(std::time::Duration::from_millis(20));
        bench.write(changed, "A=2\n");
        assert_eq!(bench.resume(&body, &[]).agents(), [1, 0, 0]);
        assert_says(bench.reasons(), &[changed]);
        assert_eq!(bench.resume(&body, &[]).agents(), [0, 1, 0]);
    }
}

#[test]
fn many_commands_on_one_file_each_run_once_across_caps() {
    let bench = Bench::new();
    let append = |line: u32| plain(&[shell(&format!("echo {line} >> log.txt"))]);
    let body =
        format!("await parallel([{}])\nreturn 'ok'", (0..20).map(append).collect::<Vec<_>>().join(", "));
    assert_eq!(bench.start(&body, &["--max-tokens", "1500"]).finish().ending(), ("error", 1));
    assert_eq!(bench.resume(&body, &["--max-tokens", "1500"]).ending(), ("error", 1));
    assert_eq!(bench.resume(&body, &[]).result(), "ok");
    bench.write("c.txt", "an edit elsewhere\n");
    assert_eq!(bench.resume(&body, &[]).agents(), [0, 20, 0]);
    let mut lines: Vec<u32> = bench.read("log.txt").lines().map(|line| line.parse().unwrap()).collect();
    lines.sort_unstable();
    assert_eq!(lines, (0..20).collect::<Vec<_>>());
}

#[test]
fn commands_that_overlap_stop_a_resume_only_if_it_matters_which_of_them_wrote() {
    let bench = Bench::new();
    // Each waits for the other, and neither names the file that it makes.
    let body =
        "await parallel([shell('mkdir -p ignored; touch ignored/a; until ls ma?e; do sleep 0.01; done'),
        shell('until ls ignored/a; do sleep 0.01; done; touch ma\"d\"e')])\nreturn 'ok'";
    bench.run(body);
    assert_eq!((bench.resume(body, &[]).result(), &*bench.reasons()), ("ok", ""));
    bench.write("c.txt", "changed\n");
    assert_says(bench.resume(body, &[]).error(), &["made", "c.txt", "--edits"]);
    assert_eq!((bench.resume(body, &["--edits", "keep"]).result(), &*bench.reasons()), ("ok", ""));
}

#[test]
fn a_command_that_runs_once_never_runs_again() {
    let bench = Bench::new();
    let body = "return str(await shell('echo sent >> a.txt; exit 3', once=True))";
    let first = bench.run(body);
    bench.git(&["checkout", "."]);
    assert_eq!((bench.resume(body, &[]).result(), &*bench.read("a.txt")), (first.result(), "one\n"));
}

#[test]
fn a_refused_write_keeps_its_run_partial_until_the_mode_allows_it() {
    let bench = Bench::new();
    let body = sequence(&[plain(&[write("made.txt", "x")])]);
    assert_eq!(bench.start(&body, &["--mode", "ask"]).finish().ending(), ("partial", 3));
    let again = bench.resume(&body, &["--mode", "ask"]);
    assert_eq!((again.ending(), again.agents()), (("partial", 3), [0, 1, 0]));
    assert_eq!((bench.resume(&body, &[]).ending(), &*bench.read("made.txt")), (("done", 0), "x"));
}

#[test]
fn a_step_in_a_thread_replays_only_after_those_before_it() {
    let bench = Bench::new();
    let step = |file| agent(&[read(file)], "{'thread': 't'}");
    let body = sequence(&[step("a.txt"), step("b.txt"), step("c.txt")]);
    bench.run(&body);
    assert_eq!(bench.resume(&body, &[]).agents(), [0, 3, 0]);
    bench.write("b.txt", "changed\n");
    assert_eq!(bench.resume(&body, &[]).agents(), [2, 1, 0]);
    assert_says(bench.reasons(), &["earlier step in the thread t"]);
    assert_eq!(bench.model.seen().last().unwrap().tool_results(), ["1\tone\n", "1\tchanged\n", "1\tEND\n"]);
    assert_eq!(bench.resume(&sequence(&[step("b.txt"), step("c.txt")]), &[]).agents(), [2, 0, 0]);
}

#[cfg(target_os = "linux")]
#[test]
fn what_the_run_prints_to_a_file_in_the_workspace_is_no_change() {
    let bench = Bench::new();
    let body = "await shell('cat a.txt')\nreturn (await shell('cat b.txt'))['output']";
    bench.start(body, &["--events", "first.jsonl"]).finish();
    assert_eq!(
        (bench.resume(body, &["--events", "second.jsonl"]).result(), &*bench.reasons()),
        ("END\n", "")
    );
}

#[test]
fn a_writer_that_has_moved_replays_or_is_shown_its_edits() {
    let bench = Bench::new();
    let (one, other) =
        (plain(&[read("a.txt"), insert("b.txt", "1")]), plain(&[read("c.txt"), insert("c.txt", "2")]));
    bench.run(&sequence(&[one.clone(), other.clone()]));
    bench.write("a.txt", "changed\n");
    assert_eq!(bench.resume(&sequence(&[other, one]), &[]).agents(), [1, 1, 0]);
    assert_says(bench.model.seen().last().unwrap().prompt(), &["still there: b.txt."]);
}
