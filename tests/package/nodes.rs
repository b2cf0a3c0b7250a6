//! What nodes are given, what they must give, and what happens when they do not.

use serde_json::{Value, json};

use crate::common::Started;
use crate::{Trial, agent, approval, assert_says, chooser, definition, inputs_of, reader, repeat};

fn retry(attempts: u8, on: Value) -> Value {
    let mut policy =
        json!({"maxAttempts": attempts, "initialBackoffMs": 40, "maxBackoffMs": 1000, "safeToRepeat": true});
    if !on.is_null() {
        policy["on"] = on;
    }
    policy
}

#[test]
fn inputs_are_whole_data_and_reach_only_their_consumers() {
    let nodes = [
        reader("prose", "long 40000"),
        agent("data", "say Here: [1.0, null, 12345678901234567890]", json!({"output": {"type": "json"}})),
        agent("use", "say {task} done", json!({"parameters": ["task"], "output": null})),
    ];
    let mut definition = definition(&nodes, "prose>use:text data>use:data");
    definition["parameters"] = json!(["task"]);
    let (trial, task) = (Trial::of(&definition), "a=\"b\"\nKILIN_RESOLVED_INPUTS_V1 é");
    assert_eq!(trial.run(&["--param", &format!("task={task}")]).result(), "{task} done");
    let prompts = trial.prompts();
    assert_eq!(prompts[0], "long 40000");
    assert!(!prompts[1].contains("KILIN"));
    let expected = json!({
        "data": {"type": "json", "value": [1.0, null, 12345678901234567890_u64]},
        "task": {"type": "text", "value": task},
        "text": {"type": "text", "value": "x".repeat(40000)},
    });
    assert_eq!(inputs_of(&prompts[2]), expected);

    let wrong: [(&[&str], &str); 4] = [
        (&[], "needs --param task=VALUE"),
        (&["--param", "tsak=1"], "did you mean `task`?"),
        (&["--param", "task=1", "--param", "task=2"], "given twice"),
        (&["words"], "takes no TEXT"),
    ];
    wrong.into_iter().for_each(|(words, message)| assert_says(trial.run(words).error(), &[message]));
    assert_eq!(trial.prompts().len(), 3);
}

#[test]
fn routes_that_are_not_chosen_are_skipped() {
    let nodes = [
        chooser("pick", "choose left", ["left", "right"]),
        reader("left", "say L"),
        reader("right", "say R"),
        reader("both", "say never"),
        agent("either", "say E", json!({"join": "any"})),
        reader("aside", "say A"),
    ];
    let trial = Trial::new(
        &nodes,
        "pick>left:why?left pick>right?right left>both right>both left>either:l right>either:r",
    );
    let finished = trial.run(&[]);
    assert_eq!((finished.ending(), finished.result()), (("done", 0), "## either\n\nE\n\n## aside\n\nA"));
    assert_eq!(trial.first_lines(), ["choose left", "say L", "say E", "say A"]);
    assert_eq!(
        inputs_of(&trial.prompts()[1]),
        json!({"why": {"type": "choice", "value": {"choice": "left"}}})
    );
    assert_eq!(inputs_of(&trial.prompts()[2]), json!({"l": {"type": "text", "value": "L"}}));
}

#[test]
fn a_failure_skips_its_descendants_and_no_others() {
    let nodes = [
        reader("bad", "fail"),
        reader("child", "x"),
        reader("good", "say G"),
        agent("join", "x", json!({"join": "any"})),
    ];
    let trial = Trial::new(&nodes, "bad>child child>join good>join");
    let failed = trial.run(&[]);
    assert_eq!((failed.ending(), failed.agents()), (("error", 1), [2, 0, 1]));
    assert_says(failed.error(), &["`bad` failed: NODE_EXIT_NONZERO", "the prompt is bad", "child, join"]);
    assert_eq!(failed.json["failures"].as_array().unwrap().len(), 1);
    assert_eq!(trial.first_lines(), ["fail", "say G"]);
}

#[test]
fn without_a_policy_only_a_reader_gets_a_second_try_at_its_output() {
    let mend = |access: &str| {
        Trial::new(
            &[agent("a", "mend {\"n\": 1}", json!({"access": access, "output": {"type": "json"}}))],
            "",
        )
    };
    let reading = mend("read_only");
    let mended = reading.run(&[]);
    assert_eq!((mended.ending(), mended.result(), reading.prompts().len()), (("done", 0), "{\"n\": 1}", 2));
    assert_eq!(mended.json["usage"]["output_tokens"], 20);
    let writing = mend("workspace_write");
    assert_says(writing.run(&[]).error(), &["NODE_OUTPUT_INVALID"]);
    assert_eq!(writing.prompts().len(), 1);

    let output = json!({"type": "json", "schema": {"type": "object", "required": ["n"]}});
    let stubborn = Trial::new(&[agent("a", "say {}", json!({"output": output}))], "");
    assert_says(stubborn.run(&[]).error(), &["NODE_OUTPUT_INVALID", "\"n\" is a required property"]);
    assert_eq!(stubborn.prompts().len(), 2);
}

#[test]
fn a_policy_bounds_the_attempts_and_doubles_the_wait() {
    let attempts = |prompt: &str, policy: Value| {
        let trial = Trial::new(&[agent("a", prompt, json!({"retry": policy}))], "");
        (trial.run(&[]).code, trial.model.seen())
    };
    let (code, seen) = attempts("flaky 2", retry(3, Value::Null));
    assert_eq!((code, seen.len()), (Some(0), 3));
    assert!((seen[2].at - seen[1].at).as_millis() >= 80);
    for (policy, count) in [(retry(2, Value::Null), 2), (retry(5, json!(["NODE_TIMEOUT"])), 1)] {
        let (code, seen) = attempts("flaky 2", policy);
        assert_eq!((code, seen.len()), (Some(1), count));
    }
}

#[test]
fn each_attempt_has_its_time_limit() {
    let own = Trial::new(&[agent("a", "hang", json!({"timeoutMs": 1000}))], "");
    assert_says(own.run(&["--node-timeout", "500"]).error(), &["NODE_TIMEOUT", "after 1 s", "timeoutMs"]);
    let fallback = Trial::new(&[reader("a", "hang")], "");
    assert_says(fallback.run(&["--node-timeout", "0.2"]).error(), &["NODE_TIMEOUT", "--node-timeout"]);
    let again = Trial::new(&[agent("a", "hang", json!({"retry": retry(5, json!(["NODE_TIMEOUT"]))}))], "");
    assert_eq!(again.run(&["--node-timeout", "1"]).result(), "hang");
}

#[test]
fn a_read_only_node_cannot_write_in_any_mode() {
    let ways = ["write made.txt", "shell echo made > made.txt", "delegate write made.txt"];
    for (prompt, access) in
        ways.into_iter().flat_map(|prompt| [(prompt, "read_only"), (prompt, "workspace_write")])
    {
        let trial = Trial::new(&[agent("only", prompt, json!({"access": access}))], "");
        assert_eq!(trial.run(&["--mode", "auto"]).ending(), ("done", 0));
        assert_eq!(trial.sandbox.workspace.join("made.txt").exists(), access != "read_only", "{prompt}");
    }
}

#[test]
fn an_artifact_must_be_there_and_is_bound_by_its_path() {
    let output = json!({"access": "workspace_write", "output": {"type": "artifact", "path": "out/plan.md"}});
    let trial = Trial::new(
        &[agent("make", "write out/plan.md", output), reader("use", "read out/plan.md")],
        "make>use:plan",
    );
    let refused = trial.run(&[]);
    assert_says(refused.error(), &["NODE_OUTPUT_INVALID", "out/plan.md"]);
    assert_says(&refused.stderr, &["--mode auto"]);
    assert_says(trial.run(&["--mode", "auto"]).result(), &["made"]);
    assert_eq!(
        inputs_of(trial.prompts().last().unwrap()),
        json!({"plan": {"type": "artifact", "path": "out/plan.md"}})
    );
}

#[test]
fn a_decision_packet_is_held_to_all_of_its_rules() {
    let metric = json!({"name": "n", "value": 3, "source": {"label": "l"}, "asOf": "2026-02-01T10:00:00.5Z", "maturity": "mature"});
    let packet = json!({
        "kind": "decision_packet", "packetVersion": 1, "subject": {"type": "t", "name": "n"}, "objective": "o",
        "observations": [{"id": "one", "summary": "s", "metrics": [metric]}, {"id": "two", "summary": "s", "metrics": []}],
        "evaluation": {"summary": "s", "inferences": [], "guardrails": [{"name": "g", "status": "pass", "detail": "d", "basedOn": ["one"]}]},
        "recommendation": {"summary": "s", "rationale": "r"}, "alternatives": [{"summary": "s", "tradeoffs": "t"}],
        "risks": [], "unknowns": [], "proposedActions": [{"id": "act", "summary": "s", "rationale": "r"}],
        "review": {"recommendedAt": "2026-03-01T00:00:00Z", "reason": "r"},
    });
    let judge = |packet: &Value| {
        Trial::new(
            &[agent("a", &format!("say {packet}"), json!({"output": {"type": "decision_packet"}}))],
            "",
        )
    };
    assert_eq!(serde_json::from_str::<Value>(judge(&packet).run(&[]).result()).unwrap(), packet);
    assert_eq!(
        judge(&packet).sandbox.kinflow(&["run", "flow", "--simulate", "--json"]).ending(),
        ("done", 0)
    );
    let faults = [
        ("/evaluation/guardrails/0/basedOn", json!(["three"]), "no observation"),
        ("/observations/1/id", json!("one"), "twice"),
        ("/observations/0/metrics", json!([]), "has a metric"),
        ("/review/recommendedAt", json!("2026-03-01T00:00:00+01:00"), "no UTC time"),
        ("/review/recommendedAt", json!("2026-02-30T00:00:00Z"), "no UTC time"),
        ("/alternatives", json!([]), "/alternatives"),
    ];
    for (pointer, part, message) in faults {
        let mut faulty = packet.clone();
        *faulty.pointer_mut(pointer).unwrap() = part;
        assert_says(judge(&faulty).run(&[]).error(), &["NODE_OUTPUT_INVALID", message]);
    }
}

#[test]
fn a_named_workspace_is_shared_and_kept() {
    let inside = |id: &str, prompt: &str, access: &str, name: &str| {
        agent(id, prompt, json!({"access": access, "workspace": name}))
    };
    let nodes = [
        inside("edit", "write new.txt", "workspace_write", "lane"),
        inside("look", "read new.txt", "read_only", "lane"),
        inside("one", "say 1", "read_only", "clean"),
        inside("two", "say 2", "read_only", "clean"),
    ];
    let trial = Trial::new(&nodes, "edit>look");
    assert_says(trial.run(&[]).error(), &["no git repository"]);
    trial.sandbox.make_repository();
    let finished = trial.run(&["--mode", "auto", "--max-parallel", "3"]);
    assert_says(finished.result(), &["made", "## one\n\n1\n\n## two\n\n2"]);
    let trees = finished.json["worktrees"].as_array().unwrap();
    let has_file =
        |tree: &Value| std::path::Path::new(tree["path"].as_str().unwrap()).join("new.txt").exists();
    assert_eq!(trees.iter().map(has_file).collect::<Vec<_>>(), [true, false]);
    assert_eq!(trial.sandbox.git(&["status", "--porcelain"]), "");
}

#[test]
fn an_artifact_is_handed_on_inside_a_named_workspace() {
    let output = json!({"type": "artifact", "path": "plan.md"});
    let nodes = [
        agent(
            "plan",
            "write plan.md",
            json!({"access": "workspace_write", "workspace": "lane", "output": output}),
        ),
        agent("look", "read plan.md", json!({"workspace": "lane"})),
    ];
    let trial = Trial::new(&nodes, "plan>look:plan");
    trial.sandbox.make_repository();
    assert_says(trial.run(&["--mode", "auto"]).result(), &["made"]);
    assert_eq!(inputs_of(&trial.prompts()[1])["plan"], output);
}

#[test]
fn the_loop_feeds_back_until_it_passes_or_reaches_its_bound() {
    let looped = |bound| {
        Trial::new(
            &[repeat("again", bound, "choose revise revise pass"), reader("last", "say end")],
            "again>last:final",
        )
    };
    let trial = looped(5);
    assert_eq!(trial.run(&[]).agents(), [10, 0, 0]);
    let prompts = trial.prompts();
    assert_eq!(prompts[0], "count work");
    assert_eq!(inputs_of(&prompts[6]), json!({"notes": {"type": "text", "value": "review 2"}}));
    assert_eq!(inputs_of(&prompts[9]), json!({"final": {"type": "text", "value": "work 3"}}));

    let short = looped(2).run(&[]);
    assert_eq!((short.ending(), short.agents()), (("error", 1), [6, 0, 0]));
    assert_says(short.error(), &["LOOP_LIMIT_REACHED", "last"]);
}

#[test]
fn a_script_s_caps_do_not_apply_but_the_flags_do() {
    let nodes: Vec<_> = (0..128).map(|index| reader(&format!("n{index}"), "x")).collect();
    let chain: Vec<_> = (1..128).map(|index| format!("n{}>n{index}:before", index - 1)).collect();
    let trial = Trial::new(&nodes, &chain.join(" "));
    let simulate =
        |more: &[&str]| trial.sandbox.kinflow(&[&["run", "flow", "--simulate", "--json"], more].concat());
    assert_eq!(simulate(&[]).agents(), [128, 0, 0]);
    assert_says(simulate(&["--max-agents", "5"]).error(), &["--max-agents"]);
}

#[test]
fn a_missing_runtime_is_found_before_anything_runs() {
    let trial = Trial::new(&[approval("gate"), reader("late", "x")], "gate>late");
    // The configured model is no override: only the flag is.
    trial.sandbox.configure("model = \"openai:mock\"");
    let mut command = trial.sandbox.command(&["run", "flow", "--yes", "--json"]);
    let refused =
        Started::new(command.env("PATH", "/nowhere").env("OPENAI_BASE_URL", trial.model.base_url("openai")))
            .finish();
    assert_eq!(refused.ending(), ("rejected", 2));
    assert_says(refused.error(), &["`codex` is not on PATH", "--model"]);
}
