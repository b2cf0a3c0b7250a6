use crate::bench::assert_has;
use crate::common::mock_model::{MockModel, Response};
use crate::common::{Finished, Sandbox, Started, script};

/// The author gives these answers in turn, and the last one from then on.
fn ask(sandbox: &Sandbox, drafts: &[String], more: &[&str]) -> (Finished, MockModel) {
    let drafts = std::sync::Mutex::new(drafts.to_vec());
    let model = MockModel::start(move |seen| {
        let mut drafts = drafts.lock().unwrap();
        Response::text(match (seen.prompt().starts_with("count things"), drafts.len()) {
            (false, _) => format!("re: {}", seen.prompt()),
            (true, 1) => drafts[0].clone(),
            (true, _) => drafts.remove(0),
        })
    });
    let mut command = sandbox.command(&["ask", "count", "things", "--json"]);
    (Started::new(command.args(model.flags("anthropic")).args(more)).finish(), model)
}

#[test]
fn a_draft_is_repaired_from_its_diagnostics_and_runs() {
    let sandbox = Sandbox::new();
    let good = format!("Here:\n```sh\nls\n```\n```python\n{}```\nDone.", script("return await agent('one')"));
    let (finished, model) = ask(&sandbox, &[script("import os\nreturn 'x'"), good], &["--yes"]);
    assert_eq!((finished.result(), finished.json["usage"]["output_tokens"].as_u64()), ("re: one", Some(30)));
    let seen = model.seen();
    assert_has(&seen[0].system(), &["pipeline(items, *stages)", "security-auditor"]);
    assert_eq!(seen[0].tool_names(), ["read_file", "glob", "grep", "ls", "git"]);
    assert_has(&seen[1].prompt(), &["import os", "workflow:2:5"]);
    sandbox.kinflow(&["save", "count"]);
    assert_has(&sandbox.read(".kin/commands/count.md"), &["description: \"count things\"", "agent('one')"]);
}

#[test]
fn repairs_are_bounded() {
    let (finished, model) =
        ask(&Sandbox::new(), &["I would rather not.".into()], &["--yes", "--repairs", "2"]);
    assert_eq!((finished.ending(), model.seen().len()), (("rejected", 2), 3));
    assert_has(finished.error(), &["--repairs", "I would rather not."]);
}

#[test]
fn nothing_is_spent_on_a_script_that_nobody_could_approve() {
    let drafts = [script("return await agent('one')")];
    let (finished, model) = ask(&Sandbox::new(), &drafts, &[]);
    assert_eq!((finished.ending(), model.seen().len()), (("rejected", 2), 0));
    assert_eq!(ask(&Sandbox::new(), &drafts, &["--simulate"]).0.result(), "[simulated] one");
}

#[test]
fn a_package_is_repaired_and_written_but_not_run() {
    let sandbox = Sandbox::new();
    // The author's instructions end with an example of a whole answer.
    let drafts = ["No blocks here.", include_str!("../../src/run/package/instructions.md")].map(String::from);
    let (finished, model) = ask(&sandbox, &drafts, &["--package", "--scope", "user"]);
    assert_eq!((finished.code, &finished.json["scope"], model.seen().len()), (Some(0), &"user".into(), 2));
    assert_eq!(sandbox.kinflow(&["ir", finished.json["id"].as_str().unwrap()]).code, Some(0));
    let (again, model) = ask(&sandbox, &drafts[1..], &["--package", "--scope", "user"]);
    assert_has(&model.seen()[0].system(), &["ids are taken"]);
    assert_has(again.error(), &["already exists", "schemaVersion"]);
}

#[test]
fn a_draft_that_raises_in_rehearsal_goes_back_once() {
    let draft = script("return json.loads((await agent('[7]')).removeprefix('re: '))");
    let (finished, model) = ask(&Sandbox::new(), &[draft], &["--yes"]);
    assert_eq!((finished.result(), model.seen().len()), ("[7]", 3));
    assert_has(&model.seen()[1].prompt(), &["raised in a rehearsal", "JSONDecodeError"]);
}
