use serde_json::json;

use crate::common::Sandbox;
use crate::{assert_says, model};

#[test]
fn nesting_works_under_a_single_permit() {
    let model = model();
    let body = r#"
        async def lane(item):
            return await parallel([agent(f"say {item}{n}") for n in range(2)])
        return str(await parallel([lambda: pipeline("ab", lane), lambda: agent("say c")]))"#;
    let done = Sandbox::new().run(&model, body, &["--max-parallel", "1"]);
    assert_eq!(done.result(), "[[['a0', 'a1'], ['b0', 'b1']], 'c']");
    assert_eq!(model.peak(), 1);
}

#[test]
fn no_failure_is_silent() {
    let body = r#"
        return str(await parallel([
            lambda: agent("say fine"),
            lambda: agent("fail", {"label": "doomed"}),
            lambda: [][len(args)],
            lambda: agent("x", {"agentType": "nobody" + args}),
        ]))"#;
    let done = Sandbox::new().run(&model(), body, &[]);
    assert_eq!((done.ending(), done.result()), (("partial", 3), "['fine', None, None, None]"));
    assert_eq!(done.json["failures"].as_array().unwrap().len(), 3);
    let parts = ["doomed", "the prompt is bad", "IndexError", "nobody"];
    assert_says(&done.json["failures"].to_string(), &parts);
    assert_says(&done.stderr, &parts);
}

#[test]
fn an_exception_shows_its_line_and_how_to_resume() {
    let done = Sandbox::new().simulate("await agent('x')\nreturn {'a': 'b'}[args]", &[]);
    assert_eq!((done.ending(), &done.json["result"]), (("error", 1), &json!(null)));
    assert_says(done.error(), &["line 3", "{'a': 'b'}[args]", "KeyError"]);
    assert_says(&done.stderr, &[&format!("--resume {}", done.run_id())]);
}

#[test]
fn a_failure_that_a_retry_mends_is_none() {
    let done = Sandbox::new().run(&model(), "return await agent('flaky', {'retries': 2})", &[]);
    assert_eq!((done.ending(), done.agents()), (("done", 0), [1, 0, 0]));
}

#[test]
fn retries_run_out() {
    let model = model();
    let done = Sandbox::new().run(&model, "return await agent('fail', {'retries': 2})", &[]);
    assert_eq!((done.ending(), done.agents(), model.seen().len()), (("partial", 3), [1, 0, 1], 3));
}

#[test]
fn an_agent_that_times_out_fails_alone() {
    let body = "return str(await parallel([agent('hang', {'timeout': 0.2}), agent('say b')]))";
    let done = Sandbox::new().run(&model(), body, &[]);
    assert_eq!(done.result(), "[None, 'b']");
    assert_says(done.json["failures"][0]["cause"].as_str().unwrap(), &["timed out after 0.2 s"]);
}

#[test]
fn an_answer_that_misses_its_schema_is_kept_with_the_run() {
    let sandbox = Sandbox::new();
    let body = r#"
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
        return str(await agent('json {"n": "four"}', {"schema": schema}))"#;
    let done = sandbox.run(&model(), body, &[]);
    assert_eq!(done.ending(), ("error", 1));
    assert_says(done.error(), &["WorkflowError", "integer"]);
    let shown = sandbox.kinflow(&["runs", "show", "last", "--json"]);
    assert_says(shown.json["calls"][0]["raw_answer"].as_str().unwrap(), &["four"]);
}

#[test]
fn long_prose_is_cut_for_the_script_alone() {
    let sandbox = Sandbox::new();
    let body = "handle = await agent('x' * 50000, {'publish': 'whole'})\n\
        return f\"{len(await agent('y' * 50000))} {handle['ref']}\"";
    let done = sandbox.simulate(body, &[]);
    let (length, path) = done.result().split_once(' ').unwrap();
    assert!(length.parse::<usize>().unwrap() < 34_000);
    assert_eq!(sandbox.read(path).len(), 50_012);
    let shown = sandbox.kinflow(&["runs", "show", "last", "--json"]);
    assert_eq!(shown.json["calls"][1]["answer"].as_str().unwrap().len(), 50_012);
}

#[test]
fn publishing_again_overwrites() {
    let sandbox = Sandbox::new();
    let done = sandbox.simulate("publish('draft.md', 'old')\nreturn publish('draft.md', 'new')", &[]);
    assert_eq!(done.result(), format!(".kin/artifacts/{}/draft.md", done.run_id()));
    assert_eq!(sandbox.read(done.result()), "new");
    assert_eq!(sandbox.workspace.join(done.result()).parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn a_simulation_finds_out_that_no_worktree_could_be_made() {
    let (sandbox, body) = (Sandbox::new(), "return await agent('edit', isolation='worktree')");
    sandbox.git(&["init", "-q"]);
    assert_says(sandbox.simulate(body, &[]).result(), &["no commit yet"]);
    sandbox.make_repository();
    assert_eq!(sandbox.simulate(body, &[]).result(), "[simulated] edit");
    assert_eq!(sandbox.git(&["branch", "--list", "kin-wf/*"]), "");
}
