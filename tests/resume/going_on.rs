//! Agents that were cut off.

use rustix::process::Signal;
use serde_json::json;

use crate::common::eventually;
use crate::common::mock_model::Response;
use crate::{Bench, agent, assert_says, insert, read, shell, task};

fn three_turns() -> String {
    format!("return await {}", agent(&[read("a.txt"), insert("b.txt", "1"), insert("b.txt", "2")], "{}"))
}

#[test]
fn an_agent_goes_on_after_each_kind_of_stop() {
    let expected = Bench::new().run(&three_turns()).result().to_owned();
    let stops: [fn(&Bench); 4] = [
        |bench| bench.kill_at(&three_turns(), |seen| seen.tool_results().len() == 2),
        |bench| drop(bench.start(&three_turns(), &["--max-tokens", "200"]).finish()),
        |bench| {
            bench.answer_once(Response::status(401, "expired"), |seen| seen.tool_results().len() == 2);
            bench.start(&three_turns(), &[]).finish();
        },
        |bench| {
            let never = Response::text("too late").after(std::time::Duration::from_secs(600));
            bench.answer_once(never, |seen| seen.tool_results().len() == 2);
            let mut started = bench.start(&three_turns(), &[]);
            eventually("the third request", || (bench.requests() == 3).then_some(()));
            started.signal(Signal::INT);
            assert_eq!(started.finish().ending(), ("cancelled", 130));
        },
    ];
    for (number, stop) in stops.into_iter().enumerate() {
        let bench = Bench::new();
        stop(&bench);
        let before = bench.requests();
        let done = bench.resume(&three_turns(), &[]);
        assert_eq!((done.result(), bench.requests() - before), (&*expected, 2), "stop {number}");
        assert_eq!(bench.read("b.txt"), "1\n2\nEND\n");
        assert_says(bench.reasons(), &["cut off after turn 2"]);
        let shown = bench.kinflow(&["runs", "show", "last", "--agent", "0"]);
        assert_says(shown.stdout, &["a.txt", "did:"]);

        // The edits of both runs are one step's.
        bench.git(&["checkout", "."]);
        assert_eq!(
            (bench.resume(&three_turns(), &[]).agents(), &*bench.read("b.txt")),
            ([1, 0, 0], "1\n2\nEND\n")
        );
    }
}

#[test]
fn it_starts_afresh_if_what_it_read_has_changed() {
    let bench = Bench::new();
    bench.kill_at(&three_turns(), |seen| seen.tool_results().len() == 2);
    bench.write("a.txt", "changed\n");
    let done = bench.resume(&three_turns(), &[]);
    assert_says(done.result(), &["changed"]);
    assert_says(bench.reasons(), &["cut off", "a.txt changed"]);
    assert_says(&done.json["notices"], &["b.txt"]);
}

#[test]
fn a_command_that_had_begun_is_not_run_again() {
    let bench = Bench::new();
    let writer = agent(&[shell("echo two >> a.txt; sleep 600"), read("a.txt")], "{}");
    let body = format!("await {}\nreturn await {writer}", agent(&[read("a.txt")], "{}"));
    let started = bench.start(&body, &[]);
    eventually("the edit", || bench.read("a.txt").contains("two").then_some(()));
    started.kill();
    let done = bench.resume(&body, &[]);
    assert_eq!((done.agents(), &*bench.read("a.txt")), ([1, 1, 0], "one\ntwo\n"));
    assert_says(done.result(), &["interrupted", "two"]);
}

/// As if the kill had come between a write and its result, or just before the write.
#[test]
fn an_edit_whose_result_was_not_stored_is_made_exactly_once() {
    for was_made in [true, false] {
        let bench = Bench::new();
        bench.kill_at(&three_turns(), |seen| seen.tool_results().len() == 2);
        let files = bench.workspace.join(".kin/runs").read_dir().unwrap().map(|file| file.unwrap().path());
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "jsonl")) {
            let text = bench.read(&file);
            let end = text.rfind(r#""writing""#).unwrap();
            bench.write(file, &text[..=end + text[end..].find('\n').unwrap()]);
        }
        if !was_made {
            bench.write("b.txt", "END\n");
        }
        let done = bench.resume(&three_turns(), &[]);
        assert!(!done.result().contains("interrupted"), "{done:#?}");
        assert_eq!((&*bench.read("b.txt"), bench.requests()), ("1\n2\nEND\n", 5));
    }
}

#[test]
fn subagents_keep_their_finished_work() {
    let bench = Bench::new();
    let subagent = |calls| json!(["task", {"prompt": task(calls), "description": "part"}]);
    let (first, second) =
        ([insert("b.txt", "1")], [insert("c.txt", "1"), insert("c.txt", "2"), read("c.txt")]);
    let body = format!("return await {}", agent(&[subagent(&first[..]), subagent(&second[..])], "{}"));
    bench.kill_at(&body, |seen| !seen.prompt().contains("task") && seen.tool_results().len() == 2);
    let before = bench.requests();
    assert_eq!(bench.resume(&body, &[]).ending(), ("done", 0));
    assert_eq!((&*bench.read("b.txt"), &*bench.read("c.txt")), ("1\nEND\n", "1\n2\nEND\n"));
    assert_eq!(bench.requests() - before, 3);
}

#[test]
fn an_agent_that_failed_by_its_own_doing_starts_afresh() {
    let bench = Bench::new();
    let body = format!("return await {}", agent(&vec![read("a.txt"); 6], "{}"));
    assert_eq!(bench.start(&body, &[]).finish().agents(), [1, 0, 1]);
    let before = bench.requests();
    bench.resume(&body, &[]);
    assert!(bench.model.seen()[before].tool_results().is_empty());
}

#[test]
fn an_agent_that_goes_on_can_read_the_artifacts_that_its_prompt_names() {
    let bench = Bench::new();
    let body = "path = publish('notes', 'the notes')\n\
        return await agent(json.dumps([['ls', {}], ['read_file', {'path': path}]]))";
    bench.kill_at(body, |seen| seen.tool_results().len() == 1);
    assert_says(bench.resume(body, &[]).result(), &["the notes"]);
    assert_eq!((bench.resume(body, &[]).agents(), bench.requests()), ([0, 1, 0], 4));
}

#[test]
fn an_edit_that_a_kill_kept_from_the_record_is_shown_even_under_the_users_own() {
    let bench = Bench::new();
    let body = format!(
        "return await {}",
        agent(&[read("a.txt"), shell("echo two >> a.txt; sleep $(wc -l < c.txt)00")], "{}")
    );
    let started = bench.start(&body, &[]);
    eventually("the edit", || bench.read("a.txt").contains("two").then_some(()));
    started.kill();
    std::thread::sleep(std::time::Duration::from_millis(400));
    bench.write("a.txt", "one\ntwo\nby the user\n");
    bench.write("c.txt", "");
    assert_says(&bench.resume(&body, &[]).json["notices"], &["earlier edits to a.txt"]);
}
