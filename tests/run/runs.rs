use serde_json::{Value, json};

use crate::common::{Sandbox, Started};
use crate::{REVIEW, assert_says, model};

const HANGS: &str =
    "phase('late')\nawait agent('say one')\nreturn str(await parallel([agent('hang'), agent('say two')]))";

fn newest(sandbox: &Sandbox) -> Value {
    sandbox.kinflow(&["runs", "list", "--json"]).json["runs"][0].take()
}

#[test]
fn another_process_sees_a_run_and_cancels_it() {
    let (sandbox, model) = (Sandbox::new(), model());
    let started = sandbox.start(&model, HANGS, &["--max-parallel", "1"]);
    model.wait_for("hang");
    let row = newest(&sandbox);
    assert_eq!(
        [&row["status"], &row["phase"], &row["in_flight"]],
        [&json!("running"), &json!("late"), &json!(1)]
    );
    let shown = sandbox.kinflow(&["runs", "show", "last", "--json"]);
    let statuses: Vec<&Value> =
        shown.json["calls"].as_array().unwrap().iter().map(|call| &call["status"]).collect();
    assert_eq!(statuses, ["done", "running", "queued"]);
    assert_says(sandbox.kinflow(&["runs", "resume", "last", "--json"]).error(), &["still going"]);
    assert_eq!(
        sandbox.kinflow(&["runs", "wait", "last", "--timeout", "0.05", "--json"]).ending(),
        ("running", 1)
    );

    let waiter = Started::new(&mut sandbox.command(&["runs", "wait", "last", "--json"]));
    assert_eq!(sandbox.kinflow(&["runs", "cancel", "last", "--json"]).ending(), ("cancelled", 0));
    let finished = started.finish();
    assert_eq!(finished.ending(), ("cancelled", 130));
    assert_eq!(waiter.finish().json, finished.json);
    assert_says(&sandbox.kinflow(&["runs", "cancel", "last"]).stderr, &["not running"]);
}

#[test]
fn a_run_whose_process_died_is_interrupted_and_resumes_without_flags() {
    let (sandbox, model) = (Sandbox::new(), model());
    let started = sandbox.start(&model, HANGS, &["--max-parallel", "1"]);
    model.wait_for("hang");
    started.kill();
    assert_eq!(newest(&sandbox)["status"], "interrupted");
    assert_eq!(sandbox.kinflow(&["runs", "wait", "last", "--json"]).ending(), ("interrupted", 1));
    assert_eq!(sandbox.kinflow(&["runs", "resume", "last", "--json"]).agents(), [2, 1, 0]);
    assert_says(sandbox.kinflow(&["runs", "retry", "last", "--json"]).error(), &["nothing failed"]);
    assert_eq!(sandbox.kinflow(&["runs", "rerun", "last", "--json"]).agents(), [3, 0, 0]);
}

#[test]
fn a_project_cannot_supply_the_endpoint_or_the_approval() {
    let (sandbox, model) = (Sandbox::new(), model());
    let first = sandbox.run(&model, REVIEW, &["a"]);
    let journal = sandbox.read(sandbox.journal(first.run_id()));
    assert!(!journal.contains("127.0.0.1"));

    // The same id with another script, as if a checkout had replaced the file.
    let other = Sandbox::new();
    let forged = other.read(other.journal(other.run(&model, REVIEW, &["b"]).run_id()));
    sandbox.write(sandbox.journal(first.run_id()), forged);
    assert_says(sandbox.kinflow(&["runs", "rerun", "last", "--json"]).error(), &["--yes"]);

    let clone = Sandbox::new();
    clone.write(clone.journal(first.run_id()), journal);
    assert_says(clone.kinflow(&["runs", "rerun", "last", "--json"]).error(), &["--yes"]);
    assert_says(clone.kinflow(&["runs", "rerun", "last", "--json", "--yes"]).error(), &["--model"]);
    assert_eq!(model.seen().len(), 2);
}

#[test]
fn show_has_each_agents_prompt_answer_transcript_and_tokens() {
    let (sandbox, model) = (Sandbox::new(), model());
    sandbox.write("a.txt", "the \x1b[2J content\n");
    let body = "await agent('fail')\nreturn await agent('read a.txt', {'label': 'reader'})";
    sandbox.run(&model, body, &[]).result();
    let text = sandbox.kinflow(&["runs", "show", "last", "--agent", "reader"]).stdout;
    assert_says(&text, &["read a.txt", "read_file", "content", "200 tokens in, 20 out"]);
    assert!(!text.contains('\x1b'));
    let failed = sandbox.kinflow(&["runs", "show", "last", "--failed", "--json"]);
    assert_eq!(failed.json["calls"].as_array().unwrap().len(), 1);
}

#[test]
fn clean_keeps_live_runs_and_what_kept_runs_need() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = "publish('notes', 'x')\nreturn await agent('review')";
    let live = sandbox.start(&model, "return await agent('hang')", &[]);
    model.wait_for("hang");
    let [unrelated, first] = [(); 2].map(|()| sandbox.run(&model, body, &[]));
    let second = sandbox.run(&model, body, &["--resume", first.run_id()]);

    let expected = json!({"removed": [first.run_id(), unrelated.run_id()], "kept": 2});
    for more in [&["--dry-run"][..], &[]] {
        assert_eq!(
            sandbox.kinflow(&[&["runs", "clean", "--keep", "1", "--json"], more].concat()).json,
            expected
        );
    }
    let shown = sandbox.kinflow(&["runs", "show", second.run_id(), "--json"]);
    assert_eq!(shown.json["calls"][0]["transcript"][0]["text"], "review");
    assert_eq!(sandbox.kinflow(&["runs", "resume", "last", "--json"]).agents(), [0, 1, 0]);

    live.kill();
    assert_eq!(
        sandbox.kinflow(&["runs", "clean", "--keep", "0", "--older-than-days", "1", "--json"]).json["kept"],
        3
    );
    sandbox.kinflow(&["runs", "clean", "--keep", "0"]);
    let count = |folder: std::path::PathBuf| folder.read_dir().unwrap().count();
    let folders = [
        sandbox.workspace.join(".kin/runs"),
        sandbox.workspace.join(".kin/artifacts"),
        sandbox.home.join(".local/state/kinflow/runs"),
    ];
    assert_eq!(folders.map(count), [1, 1, 0], "only the .gitignore files stay");
}

#[test]
fn an_ambiguous_prefix_is_refused() {
    let sandbox = Sandbox::new();
    let [first, _] = [(); 2].map(|()| sandbox.simulate(REVIEW, &["a"]));
    assert_says(sandbox.simulate(REVIEW, &["--resume", &first.run_id()[..1]]).error(), &["2 runs"]);
}

#[test]
fn runs_in_one_folder_do_not_disturb_each_other() {
    let sandbox = Sandbox::new();
    let file = sandbox.script("return publish('same-name', await agent(args))");
    let started = ["a", "b", "c", "d"]
        .map(|word| (word, Started::new(&mut sandbox.command(&["run", file, word, "--simulate", "--json"]))));
    for (word, started) in started {
        assert_eq!(sandbox.read(started.finish().result()), format!("[simulated] {word}"));
    }
    assert_eq!(sandbox.kinflow(&["runs", "--json"]).json["total"], 4);
}

#[test]
fn a_simulation_keeps_its_flags_until_they_are_given_again() {
    let sandbox = Sandbox::new();
    sandbox.write("answers.json", r#"{"fixed": "yes"}"#);
    let body = "numbers = [agent('n', schema={'type': 'integer'}) for _ in range(20)]\n\
        return str(await parallel([agent('fixed')] + numbers))";
    let first = sandbox.simulate(body, &["--seed", "7", "--fail-rate", "0.5", "--answers", "answers.json"]);
    assert_says(first.result(), &["'yes'", "None"]);
    std::fs::remove_file(sandbox.workspace.join("answers.json")).unwrap();
    for way in ["rerun", "resume", "retry"] {
        assert_eq!(sandbox.kinflow(&["runs", way, "last", "--json"]).result(), first.result());
    }
    let fixed = sandbox.kinflow(&["runs", "retry", "last", "--json", "--fail-rate", "0"]);
    assert_eq!((fixed.ending(), fixed.agents()[0]), (("done", 0), first.agents()[2]));
}

#[test]
fn a_resume_remembers_the_idle_timeout() {
    let (sandbox, model) = (Sandbox::new(), model());
    sandbox.configure("[endpoints.openai]\nretry-delay = 0.001");
    let body = "return await agent('slow 600000', timeout=20)";
    let first = sandbox.run(&model, body, &["--idle-timeout", "0.02"]);
    assert_says(first.result(), &["0.02"]);
    assert_says(sandbox.kinflow(&["runs", "resume", "last", "--json"]).result(), &["0.02"]);
    let overridden = sandbox.kinflow(&["runs", "resume", "last", "--json", "--idle-timeout", "0.03"]);
    assert_says(overridden.result(), &["0.03"]);
}

#[test]
fn a_credential_in_the_address_is_stored_nowhere_and_asked_for_again() {
    let (sandbox, model) = (Sandbox::new(), model());
    let address = model.base_url("openai").replace("://", "://ada:PASSWORD-1@");
    let first = sandbox.run(&model, "return await agent('say one')", &["--base-url", &address]);
    assert_eq!(first.result(), "one");
    for folder in [&sandbox.home, &sandbox.workspace] {
        for file in ignore::WalkBuilder::new(folder).standard_filters(false).build() {
            let stored = std::fs::read_to_string(file.unwrap().path()).unwrap_or_default();
            assert!(!stored.contains("PASSWORD-1"), "{stored}");
        }
    }
    let refused = sandbox.kinflow(&["runs", "rerun", "last", "--json"]);
    assert_says(refused.error(), &["credential", "--base-url"]);
    assert_eq!(sandbox.kinflow(&["runs", "rerun", "last", "--json", "--base-url", &address]).result(), "one");
}

#[test]
fn show_sums_up_a_large_run_and_its_cost() {
    let (sandbox, model) = (Sandbox::new(), model());
    sandbox.configure("[prices.mock]\ninput = 2\noutput = 10");
    let words: Vec<_> = (0..200).map(|number| format!("file-{number}")).collect();
    sandbox.write("args", words.join("\n") + &" ".repeat(1 << 20) + "the-last");
    let flags = ["--args-file", "args", "--max-agents", "300", "--model", "openai:mock"];
    let ran = sandbox.run(&model, REVIEW, &flags);
    let cost = kinflow::agent::Dollars::from(ran.json["usage"]["cost_usd"].as_f64().unwrap()).to_string();

    let summary = sandbox.kinflow(&["runs", "show", "last"]).stdout;
    assert!(summary.lines().count() < 120 && summary.len() < 20_000, "{summary}");
    assert_says(&summary, &["201 agents", &cost, "dearest", "161 more calls"]);
    assert_says(&sandbox.kinflow(&["runs", "list"]).stdout, &[&cost]);
    let one = sandbox.kinflow(&["runs", "show", "last", "--agent", "file-7"]).stdout;
    assert!(one.contains("review file-7") && !one.contains("file-8"), "{one}");
    assert_says(&sandbox.kinflow(&["runs", "show", "last", "--all"]).stdout, &["review the-last"]);

    sandbox.run(&model, REVIEW, &[&flags[..], &["--resume", "last"]].concat());
    assert_says(&sandbox.kinflow(&["runs", "show", "last"]).stdout, &["replay saved", "2 runs", &cost]);
}
