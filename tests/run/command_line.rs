use serde_json::{Value, json};

use crate::common::{Sandbox, Started, script};
use crate::{REVIEW, assert_says, model};

#[test]
fn standard_output_holds_the_result_alone() {
    let sandbox = Sandbox::new();
    let file = sandbox.script("phase('greet')\nlog('a \\x1b[2Jnote')\nreturn await agent('hi')");
    let done = sandbox.kinflow(&["run", file, "--simulate"]);
    assert_eq!((done.code, done.stdout.as_str()), (Some(0), "[simulated] hi\n"));
    assert_says(&done.stderr, &["greet", "note"]);
    assert!(!done.stderr.contains('\x1b'));
}

#[test]
fn json_has_every_field() {
    let done = Sandbox::new().run(&model(), "return await agent('say yes')", &[]);
    let expected = json!({
        "run_id": done.run_id(), "status": "done", "result": "yes", "error": null, "resume": null,
        "agents": {"live": 1, "replayed": 0, "failed": 0}, "failures": [], "worktrees": [],
        "notices": [], "artifacts": [],
        "usage": {"input_tokens": 100, "output_tokens": 10, "cache_read_tokens": 0, "cache_write_tokens": 0, "cost_usd": null},
    });
    assert_eq!(done.json, expected);
}

#[test]
fn args_come_from_words_a_file_or_standard_input() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.simulate("return args", &["a", "-3", "--", "--json", "b c"]).result(),
        "a -3 --json b c"
    );
    let text = " one\r\ntwo\n";
    sandbox.write("args.txt", text);
    assert_eq!(sandbox.simulate("return args", &["--args-file", "args.txt"]).result(), text);
    let piped = ["run", "../flow.py", "--simulate", "--json", "--args-file", "-"];
    assert_eq!(sandbox.kinflow_with_input(&piped, text).result(), text);
    let from_input = sandbox.kinflow_with_input(&["run", "-", "x", "--simulate"], &script("return args * 2"));
    assert_eq!(from_input.stdout, "xx\n");
}

#[test]
fn the_folder_flag_works_on_either_side_of_the_command() {
    let sandbox = Sandbox::new();
    sandbox.write("sub/flow.py", script("return 'here'"));
    assert_eq!(sandbox.kinflow(&["-C", "sub", "run", "flow.py", "--simulate"]).stdout, "here\n");
    assert_eq!(sandbox.kinflow(&["runs", "list", "--json", "-C", "sub"]).json["total"], 1);
    assert!(!sandbox.workspace.join(".kin").exists());
}

#[test]
fn what_cannot_start_is_rejected_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("good.py", script("return await agent('x')"));
    sandbox.write("empty.py", "");
    sandbox.write("typo.py", script("return await agent(promt)"));
    sandbox.write("wide.py", [0xff, 0xfe, b'x', 0]);
    let cases: [(&[&str], &str); 11] = [
        (&["missing.py", "--simulate"], "missing.py"),
        (&["empty.py", "--simulate"], "main"),
        (&["typo.py", "--simulate"], "promt"),
        (&["wide.py", "--simulate"], "UTF-8"),
        (&["good.py", "--model", "openai:x", "--base-url", "http://127.0.0.1:1/v1"], "--yes"),
        (&["good.py", "--yes"], "--model"),
        (&["good.py", "--simulate", "--max-parallel", "0"], "--max-parallel"),
        (&["good.py", "--simulate", "--timeout", "inf"], "--timeout"),
        (&["good.py", "--yes", "--seed", "1"], "--simulate"),
        (&["good.py", "--simulate", "--resume", "nothing"], "no run"),
        (&["good.py", "--simulate", "--no-such-flag"], "--no-such-flag"),
    ];
    for (words, cause) in cases {
        let done = sandbox.kinflow(&[&["run", "--json"], words].concat());
        assert_eq!((done.ending(), done.agents()), (("rejected", 2), [0; 3]), "{words:?}");
        assert_says(done.error(), &[cause]);
    }
}

#[test]
fn events_tell_the_whole_run_in_order() {
    let sandbox = Sandbox::new();
    let body =
        "phase('one')\nawait agent('say a', {'label': 'first'})\nlog('half')\nreturn await agent('fail')";
    let done = sandbox.run(&model(), body, &["--events", "events.jsonl"]);
    let events: Vec<Value> = sandbox.read("events.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    let types: Vec<&str> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    let expected = "run_started phase agent_queued agent_started agent_model agent_usage agent_finished log \
        agent_queued agent_started agent_failed run_ended";
    assert_eq!(types.join(" "), expected);
    assert_eq!(
        (&events[0]["phases"], &events[2]["label"], &events[2]["phase"]),
        (&json!(["one"]), &json!("first"), &json!("one"))
    );
    assert_eq!(events.last().unwrap()["failures"], done.json["failures"]);
}

#[test]
fn progress_is_bounded() {
    let done =
        Sandbox::new().simulate("for i in range(20000):\n    log(str(i))\nreturn ''", &["--stall", "60"]);
    assert!(done.stderr.lines().count() < 2000, "{} lines", done.stderr.lines().count());
}

#[test]
fn runs_and_artifacts_stay_out_of_git_status_but_commands_do_not() {
    let sandbox = Sandbox::new();
    sandbox.make_repository();
    sandbox.simulate("return publish('notes.md', await agent('x'))", &[]).result();
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "");
    sandbox.write(".kin/commands/mine.md", "x");
    assert_eq!(sandbox.git(&["status", "--porcelain", "-uall"]), "?? .kin/commands/mine.md\n");
}

#[test]
fn a_closed_pipe_is_no_crash() {
    let sandbox = Sandbox::new();
    let mut started = Started::new(&mut sandbox.command(&["run", sandbox.script(REVIEW), "a", "--simulate"]));
    drop((started.child().stdout.take(), started.child().stderr.take()));
    assert_eq!(started.finish().code, Some(0));
}

#[test]
fn every_command_has_an_example_in_its_help() {
    fn check(sandbox: &Sandbox, words: &[&str]) {
        let help = sandbox.kinflow(&[words, &["--help"]].concat()).stdout;
        assert_says(&help, &["Example", &format!(" kinflow {}", words.first().unwrap_or(&""))]);
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        for name in names.filter(|name| !["", "help"].contains(name)) {
            check(sandbox, &[words, &[name]].concat());
        }
    }
    check(&Sandbox::new(), &[]);
}

#[test]
fn completions_and_man_pages_know_the_flags() {
    let sandbox = Sandbox::new();
    assert_says(&sandbox.kinflow(&["completions", "bash"]).stdout, &["--max-agents", "--older-than-days"]);
    assert_eq!(sandbox.kinflow(&["completions", "--man", "man"]).code, Some(0));
    assert_says(&sandbox.read("man/kinflow-runs-resume.1"), &["max\\-agents"]);
}

#[test]
fn a_missing_model_is_named_along_with_the_missing_approval() {
    let sandbox = Sandbox::new();
    let done = sandbox.kinflow(&["run", sandbox.script("return await agent('x')"), "--json"]);
    assert_says(done.error(), &["--model", "--yes"]);
    let done = sandbox.kinflow(&["run", sandbox.script("return 'x'"), "--json"]);
    assert!(!done.error().contains("--model"));
}

#[test]
fn a_write_that_nobody_could_allow_is_a_failure() {
    let (sandbox, model) = (Sandbox::new(), model());
    let body = "return str(await parallel([agent('write a.txt'), agent('write b.txt')]))";
    for (mode, status, told) in [("ask", "partial", 2), ("read-only", "done", 0), ("auto", "done", 0)] {
        let done = sandbox.run(&model, body, &["--mode", mode]);
        assert_eq!(
            (done.ending().0, done.stderr.matches("nobody to ask").count()),
            (status, told),
            "{done:?}"
        );
    }
}

#[test]
fn a_slip_is_answered_with_what_to_type() {
    let sandbox = Sandbox::new();
    assert_says(&sandbox.kinflow(&["flow.py"]).stderr, &["kinflow run flow.py"]);
    sandbox.write("sub/a.txt", "");
    assert_says(&sandbox.kinflow(&["run", "sub", "--simulate"]).stderr, &["no WORKFLOW.yaml"]);
    sandbox.simulate("return ''", &[]);
    assert_says(&sandbox.kinflow(&["-C", "sub", "runs", "list"]).stderr, &["kinflow -C"]);
    let other =
        sandbox.kinflow_with_input(&["run", "-", "--simulate", "--resume", "last"], &script("return ''"));
    assert_says(&other.stderr, &["was of ../flow.py"]);
}

#[test]
fn a_byte_order_mark_is_no_part_of_args() {
    let sandbox = Sandbox::new();
    sandbox.write("list.txt", "\u{feff}a.py\r\nb.py\r\n");
    let done = sandbox.simulate("return '|'.join(args.split())", &["--args-file", "list.txt"]);
    assert_eq!(done.result(), "a.py|b.py");
}

#[test]
fn a_hangup_ends_a_run_in_order_unless_it_is_ignored() {
    let (sandbox, model) = (Sandbox::new(), model());
    let mut run = sandbox.start(&model, "return await agent('hang')", &[]);
    model.wait_for("hang");
    run.signal(rustix::process::Signal::HUP);
    assert_eq!(run.finish().ending(), ("cancelled", 130));

    let mut nohup = sandbox.program("nohup");
    nohup.args([env!("CARGO_BIN_EXE_kinflow"), "run", sandbox.script("return await agent('slow 500')")]);
    let mut run = Started::new(nohup.args(["--yes", "--json"]).args(model.flags("openai")));
    model.wait_for("slow");
    run.signal(rustix::process::Signal::HUP);
    assert_eq!(run.finish().ending(), ("done", 0));
}
