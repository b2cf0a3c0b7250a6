use std::time::Duration;

use rustix::process::Signal;

use crate::common::mock_model::{MockModel, Response};
use crate::common::{Sandbox, Started, eventually};
use crate::{REVIEW, assert_says, model};

const SWALLOWS_EVERYTHING: &str = r#"
    while True:
        try:
            if await parallel([lambda: agent(args)]) == ["stop"]:
                return "stopped"
        except Exception:
            pass"#;

#[test]
fn agents_in_flight_at_the_cap_finish_and_are_not_paid_for_again() {
    let (sandbox, model) = (Sandbox::new(), model());
    // No rehearsal can tell how many agents it needs.
    let body = "return str(len(await parallel([agent(f'slow {ms}') for ms in (await agent(args)).split()])))";
    let first = sandbox.run(&model, body, &["say 100 101 102 103 104", "--max-agents", "4"]);
    assert_eq!((first.ending(), first.agents()), (("error", 1), [4, 0, 0]));
    let command = format!("kinflow runs resume {} --max-agents 8", first.run_id());
    assert_eq!(first.json["resume"]["command"], command);
    assert_says(&first.stderr, &[&format!("To resume: `{command}`")]);
    let second = sandbox.kinflow(&["runs", "resume", "last", "--json"]);
    assert_eq!((second.result(), second.agents(), model.seen().len()), ("5", [2, 4, 0], 6));
}

#[test]
fn no_except_swallows_a_cap_or_a_fatal_fault() {
    let sandbox = Sandbox::new();
    let cases: [(&[&str], &str); 4] = [
        (&["x", "--max-agents", "5"], "--max-agents"),
        (&["x", "--max-tokens", "300"], "--max-tokens"),
        (&["hang", "--timeout", "0.3"], "--timeout"),
        (&["unauthorized"], "the key is wrong"),
    ];
    for (words, cause) in cases {
        let model = model();
        let done = sandbox.run(&model, SWALLOWS_EVERYTHING, words);
        assert_eq!(done.ending(), ("error", 1));
        assert_says(done.error(), &[cause]);
        assert!(model.seen().len() <= 5);
    }
}

#[test]
fn a_stall_and_a_lack_of_memory_name_the_line_and_the_flag() {
    let sandbox = Sandbox::new();
    let stalled = sandbox.simulate("while not args:\n    pass\nreturn ''", &["--stall", "0.2"]);
    assert_says(stalled.error(), &["stalled at line", "--stall"]);
    let swollen = sandbox.simulate("return 'x' * 10**7", &["--max-memory", "1"]);
    assert_says(swollen.error(), &["line 2", "--max-memory"]);
}

#[test]
fn the_time_limit_holds_while_the_script_is_busy() {
    let sandbox = Sandbox::new();
    let flags = ["--timeout", "0.2", "--stall", "600", "--max-agents", "1000000000"];
    for body in ["while not args:\n    pass\nreturn ''", SWALLOWS_EVERYTHING] {
        assert_says(sandbox.simulate(body, &flags).error(), &["--timeout"]);
    }
}

#[test]
fn queued_prompts_count_as_the_scripts_memory() {
    let body = "prompt = 'x' * 500000\nreturn str(await parallel([agent(prompt) for _ in range(60)]))";
    assert_says(Sandbox::new().run(&model(), body, &["--max-memory", "8"]).error(), &["--max-memory"]);
}

#[test]
fn a_flag_beats_a_variable_and_that_beats_the_config() {
    let sandbox = Sandbox::new();
    sandbox.configure("max-agents = 7");
    let cap = |variable: &str, more: &[&str]| {
        let mut command =
            sandbox.command(&["run", sandbox.script("return str(MAX_AGENTS)"), "--simulate", "--json"]);
        Started::new(command.args(more).env("WORKFLOW_MAX_AGENTS", variable)).finish()
    };
    assert_eq!(cap("", &[]).result(), "7");
    assert_eq!(cap("8", &[]).result(), "8");
    assert_eq!(cap("8", &["--max-agents", "9"]).result(), "9");
    assert_says(cap("many", &[]).error(), &["WORKFLOW_MAX_AGENTS"]);
}

#[test]
fn a_signal_cancels_and_keeps_the_answers_so_far() {
    for signal in [Signal::INT, Signal::TERM] {
        let (sandbox, model) = (Sandbox::new(), model());
        let body =
            "await agent('first')\ntry:\n    await agent('hang')\nexcept Exception:\n    pass\nreturn 'end'";
        let mut started = sandbox.start(&model, body, &[]);
        model.wait_for("hang");
        started.signal(signal);
        let first = started.finish();
        assert_eq!(first.ending(), ("cancelled", 130));
        assert_says(&first.stderr, &[&format!("kinflow runs resume {}", first.run_id())]);
        assert_eq!(sandbox.run(&model, body, &["--resume", "last"]).agents(), [1, 1, 0]);
    }
}

#[test]
fn a_signal_reaches_a_busy_script() {
    // Inside one call of a builtin, the script does not even pause.
    for body in ["while not args:\n    pass\nreturn ''", "return str(max(range(10**15)))"] {
        let sandbox = Sandbox::new();
        let file = sandbox.script(body);
        let mut started =
            Started::new(&mut sandbox.command(&["run", file, "--simulate", "--json", "--stall", "600"]));
        let has_run = || sandbox.kinflow(&["runs", "list", "--json"]).json["total"] == 1;
        eventually("the run to start", || has_run().then_some(()));
        started.signal(Signal::INT);
        assert_eq!(started.finish().ending(), ("cancelled", 130));
    }
}

#[test]
fn the_parallel_cap_holds() {
    let model = model();
    let body = REVIEW.replace("review {f}", "slow {f}");
    Sandbox::new().run(&model, &body, &["50 51 52 53 54 55 56", "--max-parallel", "2"]).result();
    assert!(model.peak() <= 2);
}

#[test]
fn a_loop_that_publishes_stalls_before_it_fills_the_disk() {
    let sandbox = Sandbox::new();
    let body = "text = 'x' * 10**5\nfor i in range(3000):\n    publish(str(i), text)\nreturn ''";
    let stalled = sandbox.simulate(body, &["--stall", "0.1"]);
    assert_says(stalled.error(), &["--stall"]);
    let folder = sandbox.workspace.join(".kin/artifacts").join(stalled.run_id());
    assert!(folder.read_dir().unwrap().count() < 1000);
}

#[test]
fn a_slow_disk_is_not_held_against_the_script() {
    let sandbox = Sandbox::new();
    let workspace = sandbox.workspace.clone();
    // A named pipe in an artifact's place holds up the write until it is read.
    let model = MockModel::start(move |seen| {
        let pipe = workspace.join(seen.prompt()).with_file_name("0");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(3));
            std::fs::read(pipe)
        });
        Response::text("go on")
    });
    let body = r#"
        await agent(publish("first", ""))
        for i in range(300):
            publish(str(i), "x" * 10**4)
        for i in range(10**5):
            pass
        return 'published'"#;
    assert_eq!(sandbox.run(&model, body, &["--stall", "2"]).result(), "published");
}

/// An agent that reads a file in each of its turns, and answers after the fourth.
fn four_turn_model() -> MockModel {
    MockModel::start(|seen| match seen.tool_results().len() {
        turn @ 0..4 => Response::call("read_file", serde_json::json!({ "path": format!("{turn}.txt") })),
        _ => Response::text("read"),
    })
}

#[test]
fn the_cost_cap_stops_an_agent_between_requests_and_the_printed_command_goes_on() {
    let (sandbox, model) = (Sandbox::new(), four_turn_model());
    let body = "return await agent('read')";
    assert_eq!(sandbox.run(&model, body, &["--max-cost", "0.25"]).ending(), ("rejected", 2));
    // Each request costs ten cents.
    sandbox.configure("[prices.mock]\ninput = 1000\noutput = 0");
    let first = sandbox.run(&model, body, &["--max-cost", "0.25"]);
    assert_eq!((first.ending(), model.seen().len()), (("error", 1), 3));
    let command = format!("runs resume {} --max-cost 0.55", first.run_id());
    assert_says(first.error(), &["its cap of $0.25"]);
    assert_eq!(first.json["resume"]["command"], format!("kinflow {command}"));
    let second = sandbox.kinflow(&command.split(' ').chain(["--json"]).collect::<Vec<_>>());
    assert_eq!((second.result(), model.seen().len()), ("read", 5));
}

#[test]
fn a_run_with_nothing_to_reuse_offers_no_resume() {
    let stalled = Sandbox::new().simulate("while not args:\n    pass\nreturn ''", &["--stall", "0.1"]);
    assert!(!format!("{}{}", stalled.error(), stalled.stderr).contains("resume"), "{stalled:?}");
}

#[test]
fn an_agent_that_meets_the_cap_with_a_subagent_goes_on_from_there() {
    let sandbox = Sandbox::new();
    let model = MockModel::start(|seen| match (seen.prompt().as_str(), seen.tool_results().pop()) {
        ("outer", None) => {
            Response::call("task", serde_json::json!({"prompt": "inner", "subagent_type": "explorer"}))
        }
        (_, result) => Response::text(result.unwrap_or("found".into())),
    });
    let first = sandbox.run(&model, "return await agent('outer')", &["--max-agents", "1"]);
    assert_eq!((first.ending(), model.seen().len()), (("error", 1), 1));
    let second = sandbox.kinflow(&["runs", "resume", "last", "--json", "--max-agents", "2"]);
    assert_eq!((second.ending(), model.seen().len()), (("done", 0), 3));
    assert_says(second.result(), &["found"]);
}
