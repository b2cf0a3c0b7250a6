use std::collections::BTreeSet;

use crate::common::mock_model::{MockModel, Response};
use crate::common::{Finished, Sandbox};
use crate::{REVIEW, assert_says, model};

fn parts(done: &Finished) -> Vec<&str> {
    done.result().split('|').collect()
}

/// Why each live call of the newest run was not replayed.
fn reasons(sandbox: &Sandbox) -> Vec<String> {
    let shown = sandbox.kinflow(&["runs", "show", "last", "--json"]);
    let calls = shown.json["calls"].as_array().unwrap().iter();
    calls.filter_map(|call| call["not_replayed"].as_str().map(String::from)).collect()
}

#[test]
fn a_chain_finds_every_result_of_the_runs_before_it() {
    let (sandbox, model) = (Sandbox::new(), model());
    let first = sandbox.run(&model, REVIEW, &["a b c"]);
    let second = sandbox.run(&model, REVIEW, &["x", "--resume", &first.run_id()[..12]]);
    sandbox.kinflow(&["runs", "clean", "--keep", "1"]);
    let third = sandbox.run(&model, REVIEW, &["a b c x", "--resume", second.run_id()]);
    assert_eq!(parts(&third), [parts(&first), parts(&second)].concat());
    assert_eq!((third.agents(), model.seen().len()), ([0, 4, 0], 4));
}

#[test]
fn a_journal_does_not_grow_along_a_chain() {
    let sandbox = Sandbox::new();
    let lines = |more: &[&str]| {
        let done = sandbox.simulate(REVIEW, &[&["a b c d e f g h", "--fail-rate", "0.5"], more].concat());
        assert!(done.agents()[2] > 0);
        sandbox.read(sandbox.journal(done.run_id())).lines().count()
    };
    lines(&[]);
    let lengths: BTreeSet<usize> = (0..4).map(|_| lines(&["--resume", "last"])).collect();
    assert_eq!(lengths.len(), 1, "{lengths:?}");
}

#[test]
fn moved_calls_borrow_their_answers_and_keep_them() {
    let (sandbox, model) = (Sandbox::new(), model());
    let first = sandbox.run(&model, REVIEW, &["a b c"]);
    let second = sandbox.run(&model, REVIEW, &["new c a b", "--resume", "last"]);
    let before = parts(&first);
    assert_eq!(parts(&second)[1..], [before[2], before[0], before[1]]);
    assert_eq!((second.agents(), reasons(&sandbox)), ([1, 3, 0], vec!["its prompt changed".to_owned()]));
    for _ in 0..2 {
        assert_eq!(sandbox.run(&model, REVIEW, &["new c a b", "--resume", "last"]).result(), second.result());
    }
}

#[test]
fn identical_votes_stay_separate_samples() {
    let (sandbox, model) = (Sandbox::new(), model());
    let first = sandbox.run(&model, REVIEW, &["x a a a"]);
    let second = sandbox.run(&model, REVIEW, &["a a a a a", "--resume", "last"]);
    assert_eq!(parts(&second)[1..4], parts(&first)[1..]);
    assert_eq!(parts(&second).into_iter().collect::<BTreeSet<_>>().len(), 5);
}

#[test]
fn a_failed_key_runs_again_and_never_borrows() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = "return str([await agent('flaky') for _ in args])";
    assert_eq!(sandbox.run(&model, body, &["12"]).agents(), [2, 0, 1]);
    assert_eq!(sandbox.run(&model, body, &["1", "--resume", "last"]).agents(), [1, 0, 0]);
    assert_eq!(reasons(&sandbox), ["it failed"]);
}

#[test]
fn the_key_holds_what_shapes_an_answer_and_nothing_else() {
    let sandbox = Sandbox::new();
    let profile = |prompt: &str| {
        sandbox.write(".kin/agents/terse.md", format!("---\nname: terse\ndescription: d\n---\n{prompt}\n"))
    };
    let call = |options: &str| format!("return str(await agent('x', {{'agentType': 'terse', {options}}}))");
    profile("Be terse.");
    let first = sandbox.simulate(&call("'schema': {'type': 'object', 'title': 't'}"), &[]);
    let replayed = |body: &str| sandbox.simulate(body, &["--resume", first.run_id()]).agents()[1];
    let same = call("'schema': {'title': 't', 'type': 'object'}, 'label': 'new', 'timeout': 5");
    assert_eq!(replayed(&format!("log('a new line')\n{same}")), 1);
    assert_eq!(replayed(&call("'schema': {'type': 'object', 'title': 'u'}")), 0);
    assert_eq!(replayed(&call("'schema': {'type': 'object', 'title': 't'}, 'model': 'other'")), 0);
    profile("Be brief.");
    assert_eq!(replayed(&same), 0);
    assert_says(&reasons(&sandbox)[0], &["profile"]);
}

#[test]
fn another_model_replays_and_says_so() {
    let (sandbox, model) = (Sandbox::new(), model());
    sandbox.run(&model, REVIEW, &["a"]).result();
    let second = sandbox.run(&model, REVIEW, &["a", "--resume", "last", "--model", "openai:other"]);
    assert_eq!(second.agents(), [0, 1, 0]);
    assert_says(&second.stderr, &["replaying answers from the model", "openai:other"]);
}

#[test]
fn a_real_run_never_replays_a_simulated_answer() {
    let (sandbox, model) = (Sandbox::new(), model());
    let real = sandbox.run(&model, REVIEW, &["a"]);
    assert_eq!(sandbox.simulate(REVIEW, &["a b c", "--resume", "last"]).agents(), [2, 1, 0]);
    let again = sandbox.run(&model, REVIEW, &["a b b c", "--resume", "last"]);
    assert_eq!((again.agents(), parts(&again)[0]), ([3, 1, 0], real.result()));
    assert!(!again.result().contains("simulated"));
}

#[test]
fn values_come_back_exactly_even_if_the_script_changed_them() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = r#"
        value = await agent('json {"z": 123456789012345678901234567890, "a": 1.0, "s": "\\u2028\\n\\"é"}', {"schema": {"type": "object"}})
        text = repr(value)
        value.clear()
        return text"#;
    let first = sandbox.run(&model, body, &[]);
    assert_eq!(first.result(), r#"{'z': 123456789012345678901234567890, 'a': 1.0, 's': '\u2028\n"é'}"#);
    let second = sandbox.run(&model, body, &["--resume", "last"]);
    assert_eq!((second.result(), second.agents()), (first.result(), [0, 1, 0]));
}

#[test]
fn an_artifact_counts_by_its_content_however_deep() {
    let sandbox = Sandbox::new();
    let body = r#"
        index = publish("index.md", "see " + publish("draft.md", args) + ".")
        handle = await agent(f"grade {index}.", {"publish": "grade"})
        return await agent("sum up " + handle["ref"])"#;
    sandbox.simulate(body, &["one"]).result();
    for _ in 0..2 {
        let again = sandbox.simulate(body, &["one", "--resume", "last"]);
        let folder = format!(".kin/artifacts/{}", again.run_id());
        assert_eq!(
            (again.result(), again.agents()),
            (&*format!("[simulated] sum up {folder}/grade"), [0, 2, 0])
        );
        assert_eq!(sandbox.read(format!("{folder}/grade")), format!("[simulated] grade {folder}/index.md."));
    }
    assert_eq!(sandbox.simulate(body, &["two", "--resume", "last"]).agents(), [2, 0, 0]);
}

#[test]
fn a_read_of_an_artifact_is_checked_against_this_runs_store() {
    let (sandbox, model) = (Sandbox::new(), model());
    // No artifact's path stands whole in the prompt, so only the record of the read can tell.
    let body = "return await agent('read ' + publish('notes', args).replace('/notes', '/./notes'))";
    assert_says(sandbox.run(&model, body, &["one"]).result(), &["one"]);
    assert_eq!(sandbox.run(&model, body, &["one", "--resume", "last"]).agents(), [0, 1, 0]);
    assert_says(sandbox.run(&model, body, &["two", "--resume", "last"]).result(), &["two"]);
}

#[test]
fn only_agents_whose_files_changed_run_again() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = REVIEW.replace("review {f}", "read {f}");
    for name in ["a", "b", "c"] {
        sandbox.write(name, "old\n");
    }
    sandbox.run(&model, &body, &["a b c"]).result();
    sandbox.write("b", "new\n");
    let second = sandbox.run(&model, &body, &["a b c", "--resume", "last"]);
    assert_eq!(second.agents(), [1, 2, 0]);
    assert_says(parts(&second)[1], &["new"]);
    assert_says(&reasons(&sandbox)[0], &["b", "changed"]);
    sandbox.write("a", "new\n");
    assert_eq!(sandbox.run(&model, &body, &["c a b", "--resume", "last"]).agents(), [1, 2, 0]);
}

#[test]
fn an_answer_from_a_worktree_serves_no_call_outside_one_and_the_reverse() {
    let sandbox = Sandbox::new();
    let isolated = "return await agent('x', {'isolation': 'worktree'})";
    let plain = "return await agent('x')";
    for (before, after) in [(isolated, plain), (plain, isolated)] {
        sandbox.simulate(before, &[]).result();
        assert_eq!(sandbox.simulate(after, &["--resume", "last"]).agents(), [1, 0, 0]);
    }
}

#[test]
fn a_shared_list_comes_out_in_the_recorded_order() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = r#"
        seen = []
        async def one(ms):
            seen.append(await agent(f"slow {ms}"))
        await parallel([one(ms) for ms in args.split()])
        return await agent(f"sum up {seen}")"#;
    let first = sandbox.run(&model, body, &["300 150 0"]);
    for order in ["300 150 0", "150 300 0"] {
        let again = sandbox.run(&model, body, &[order, "--resume", "last"]);
        assert_eq!((again.result(), again.agents()), (first.result(), [0, 4, 0]));
    }
}

#[test]
fn a_file_that_changes_during_a_resume_is_checked_again() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("a.txt", "before\n");
    let body = "await agent('read a.txt')\nawait agent(args)\nreturn await agent('read a.txt')";
    assert_says(sandbox.run(&model(), body, &["first"]).result(), &["before"]);
    // As if the user saved the file while the second agent was at work.
    let meddler = MockModel::start(move |seen| {
        std::fs::write(&file, "after\n").unwrap();
        Response::text(seen.prompt())
    });
    assert_eq!(sandbox.run(&meddler, body, &["second", "--resume", "last"]).agents(), [2, 1, 0]);
}
