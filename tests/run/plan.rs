use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::{REVIEW, assert_says, model};

const TRIAGE: &str = r#"
    phase("find")
    schema = {"type": "object", "properties": {"bugs": {"type": "array", "items": {"type": "string"}}}, "required": ["bugs"]}
    found = await parallel([
        lambda f=f: agent(f"Review {f}", {"agentType": "explorer", "schema": schema})
        for f in args.split()
    ])
    phase("fix")
    bugs = [bug for review in found if review for bug in review["bugs"]]
    fixes = await pipeline(bugs, lambda bug: agent(bug, agentType="coder", isolation="worktree", label='a "fix" <b>'))
    return await agent(f"Sum up {fixes}", agentType="critic", model="small")"#;

fn plan(sandbox: &Sandbox, body: &str, more: &[&str]) -> Value {
    let done = sandbox.kinflow(&[&["plan", sandbox.script(body), "--json"], more].concat());
    assert_eq!(done.code, Some(0), "{done:#?}");
    done.json
}

#[test]
fn the_text_and_the_chart_show_the_tree() {
    let sandbox = Sandbox::new();
    let words = [
        "plan",
        sandbox.script(TRIAGE),
        "a",
        "b",
        "--model",
        "openai:x",
        "--base-url",
        "http://127.0.0.1:1/v1",
    ];
    let [text, chart] = ["text", "mermaid"]
        .map(|format| sandbox.kinflow(&[&words[..], &["--format", format]].concat()).stdout);
    insta::with_settings!({snapshot_path => "../snapshots"}, { insta::assert_snapshot!(format!("{text}\n{chart}")) });
}

#[test]
fn a_count_is_exact_only_where_no_answer_has_a_say() {
    let sandbox = Sandbox::new();
    assert_eq!(plan(&sandbox, REVIEW, &["a b c"])["agents"]["exact"], 3);
    let by_answer = "for line in (await agent('list')).split():\n    log(await agent(line))\nreturn ''";
    assert_eq!(
        plan(&sandbox, by_answer, &[])["agents"],
        json!({"exact": null, "min": 1, "max": null, "depends_on_line": 2})
    );
    let on_condition = "if await agent('ok?') == 'no':\n    return await agent('why?')\nreturn ''";
    assert_eq!(
        plan(&sandbox, on_condition, &[])["agents"],
        json!({"exact": null, "min": 1, "max": 2, "depends_on_line": 2})
    );
}

#[test]
fn a_plan_counts_past_the_cap_and_warns() {
    let planned = plan(&Sandbox::new(), REVIEW, &["a b c", "--max-agents", "2"]);
    assert_eq!(planned["agents"]["exact"], 3);
    assert_says(&planned["warnings"].to_string(), &["--max-agents"]);
}

#[test]
fn a_rehearsal_leaves_nothing_and_calls_no_model() {
    let (sandbox, model) = (Sandbox::new(), model());
    sandbox.make_repository();
    let flags = model.flags("openai");
    let body = "publish('notes', 'x')\nreturn await agent('x', {'isolation': 'worktree', 'retries': 1})";
    plan(&sandbox, body, &flags.each_ref().map(String::as_str));
    assert!(model.seen().is_empty() && !sandbox.workspace.join(".kin").exists());
    assert_eq!(sandbox.home.read_dir().unwrap().count(), 0);
}

#[test]
fn a_crash_in_rehearsal_is_a_warning_with_its_answer() {
    let sandbox = Sandbox::new();
    let body = "count = await agent('How many?')\nlog(await agent('Other'))\nreturn str(int(count))";
    let warnings = plan(&sandbox, body, &["--simulate"])["warnings"].to_string();
    assert_says(&warnings, &["ValueError", "line 4", "(line 2) was: [simulated] How many?"]);
    assert!(!warnings.contains("Other"));
    let endless = "while await agent('Done?') != 'yes':\n    pass\nreturn ''";
    assert_says(&plan(&sandbox, endless, &["--simulate"])["warnings"].to_string(), &["cut short"]);
}

#[test]
fn it_warns_of_a_permission_that_nobody_can_give() {
    let sandbox = Sandbox::new();
    let warns = |profile: &str, mode: &str| {
        let body = format!("return await agent('x', agentType='{profile}')");
        plan(&sandbox, &body, &["--mode", mode])["warnings"].to_string().contains("permission")
    };
    assert_eq!(
        [warns("coder", "ask"), warns("explorer", "ask"), warns("coder", "read-only")],
        [true, false, false]
    );
}

#[test]
fn with_resume_it_says_what_would_replay_and_why_the_rest_would_not() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = "texts = await parallel([agent(f'read {f}', label=f) for f in 'ab'])\nreturn await agent(f'sum up {texts}')";
    sandbox.write("a", "old");
    sandbox.write("b", "old");
    sandbox.run(&model, body, &[]).result();
    assert_eq!(plan(&sandbox, body, &["--resume", "last"])["resume"]["replayed"], 3);
    sandbox.write("b", "new");
    let resume = plan(&sandbox, body, &["--resume", "last"])["resume"].take();
    assert_eq!(
        [&resume["replayed"], &resume["live"], &resume["calls"][2]["certain"]],
        [&json!(1), &json!(1), &json!(false)]
    );
    let text = sandbox.kinflow(&["plan", "../flow.py", "--resume", "last"]).stdout;
    assert_says(&text, &["1 would replay, 1 would run", "b changed"]);
    assert_eq!(sandbox.kinflow(&["runs", "--json"]).json["total"], 1);
}

#[test]
fn it_warns_of_researchers_who_cannot_search() {
    let (sandbox, body) = (Sandbox::new(), "return await agent('Find out', agentType='researcher')");
    let flags = model().flags("openai");
    let warnings = || plan(&sandbox, body, &flags.each_ref().map(String::as_str))["warnings"].to_string();
    assert_says(&warnings(), &["[web.search]"]);
    sandbox.configure("[web.search]\nprovider = 'searxng'\nurl = 'http://127.0.0.1:9'");
    assert_eq!(warnings(), "[]");
}

#[test]
fn a_run_that_is_certain_to_pass_its_cap_spends_nothing() {
    let (sandbox, model) = (Sandbox::new(), model());
    let one_by_one = "for word in args.split():\n    await agent(word)\nreturn 'all'";
    for body in [REVIEW, one_by_one] {
        let refused = sandbox.run(&model, body, &["a b c d", "--max-agents", "3"]);
        assert_eq!(refused.ending(), ("rejected", 2));
        assert_says(refused.error(), &["at least 4 agents", "--max-agents"]);
    }
    assert_eq!(model.seen().len(), 0);

    sandbox.run(&model, REVIEW, &["a b"]);
    let resumed = sandbox.run(&model, REVIEW, &["a b c d", "--max-agents", "3", "--resume", "last"]);
    assert_eq!(resumed.agents(), [2, 2, 0]);
}

#[test]
fn a_rehearsal_that_passes_the_cap_or_raises_is_a_notice() {
    let (sandbox, model) = (Sandbox::new(), model());
    let until_done = "while await agent('say done') != 'done':\n    pass\nreturn 'over'";
    let parses = "return str(int(await agent('say 7')))";
    for (body, result, notice) in [(until_done, "over", "--max-agents"), (parses, "7", "ValueError")] {
        let done = sandbox.run(&model, body, &[]);
        assert_eq!((done.ending(), done.result()), (("done", 0), result));
        assert_says(&done.json["notices"].to_string(), &["in rehearsal", notice]);
        assert_says(&plan(&sandbox, body, &[])["warnings"].to_string(), &[notice]);
    }
}

#[test]
fn it_lists_every_command_with_the_parameters_filled_in() {
    let script = "async def main(check='make test'):
    if 'yes' in await agent('Lint?'):
        await shell(['ruff', 'check', args])
    return (await shell(check))['output']";
    let planned = plan(&Sandbox::new(), script, &["--param", "check=cargo test"]);
    assert_eq!(planned["commands"], json!(["ruff check …", "cargo test"]));
    assert_eq!(planned["parameters"], json!(["check: str = 'make test'"]));
}

#[test]
fn it_gives_the_least_cost_and_that_of_an_earlier_run() {
    let (sandbox, model) = (Sandbox::new(), model());
    sandbox.configure("[prices.mock]\ninput = 2\ncache-read = 0.1\noutput = 10");
    let body = "return str(await parallel([agent('x' * 50000 + word) for word in args.split()]))";
    let flags = ["a b c", "--model", "openai:mock", "--base-url", &model.base_url("openai")];
    let cost = plan(&sandbox, body, &flags)["cost"].take();
    assert_eq!((&cost["known_prompts"], &cost["earlier"]), (&json!(3), &Value::Null));
    // 10,000 tokens once at $2 a million, and twice at $0.10.
    assert!((0.022..0.023).contains(&cost["least_usd"].as_f64().unwrap()), "{cost}");

    let ran = sandbox.run(&model, body, &flags);
    let earlier = plan(&sandbox, body, &flags)["cost"]["earlier"].take();
    assert_eq!((&earlier["run_id"], &earlier["usage"]), (&ran.json["run_id"], &ran.json["usage"]));
}
