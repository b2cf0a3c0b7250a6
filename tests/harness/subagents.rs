use serde_json::{Value, json};

use crate::bench::{Client, Puppet, assert_has, calling};
use crate::common::mock_model::{MockModel, Response};
use crate::common::{Sandbox, eventually};

fn task(prompt: &str) -> Value {
    json!({"prompt": prompt, "subagent_type": "general"})
}

fn in_background(mut arguments: Value) -> Value {
    arguments["run_in_background"] = true.into();
    arguments
}

fn message(id: &str, text: &str) -> Value {
    json!({"agent_id": id, "message": text})
}

fn about(id: &str) -> Value {
    json!({"agent_id": id})
}

/// A prompt that delegates this many times over.
fn nested(levels: usize, innermost: &str) -> String {
    (0..levels).fold(innermost.to_owned(), |prompt, _| calling(&[("task", task(&prompt))]))
}

fn start(flags: &[&str]) -> (Sandbox, Puppet, Client) {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    sandbox.configure("[endpoints.openai]\nretry-delay = 0.001");
    let client = Client::start(&sandbox, &puppet, flags);
    (sandbox, puppet, client)
}

#[test]
fn a_subagent_runs_parks_continues_and_closes() {
    let (_sandbox, puppet, mut client) = start(&[]);
    assert_eq!(client.call("agent_list", json!({})).text, "no subagents");
    assert_eq!(
        client.call("task", json!({"prompt": "one", "subagent_type": "explorer", "model": "small"})).text,
        "re: one"
    );
    assert_eq!(client.call("agent_message", message("agent1", "two")).text, "re: two");
    let seen = puppet.last_request();
    assert_eq!(
        (seen.user_texts(), &seen.body["model"]),
        (vec!["one".to_owned(), "two".to_owned()], &json!("small"))
    );
    assert!(!seen.tool_names().iter().any(|name| name == "task" || name == "shell"));
    assert_has(
        &client.call("agent_list", json!({})).text,
        &["agent1 [fg] idle (explorer)", "0 tool calls", "last: re: two"],
    );

    client.call("agent_kill", about("agent1"));
    assert_eq!(
        client.call("agent_message", message("agent1", "three")).text,
        "error: agent1 is closed — its transcript is still readable via agent_output"
    );
    assert_eq!(
        client.call("agent_output", about("agent1")).text,
        "agent1 (explorer) closed\n\nre: one\n\nre: two"
    );
    assert_eq!(
        client.call("agent_message", message("agent9", "x")).text,
        "error: unknown agent_id: agent9 (call agent_list to see live agents)"
    );
}

#[test]
fn a_new_profile_needs_no_restart() {
    let (sandbox, _puppet, mut client) = start(&[]);
    let arguments = json!({"prompt": "one", "subagent_type": "terse"});
    assert_has(
        &client.call("task", arguments.clone()).text,
        &["error: `subagent_type`: unknown profile", "explorer"],
    );
    sandbox.write(".kin/agents/terse.md", "---\nname: terse\ndescription: BRIEF\n---\nBe brief.");
    let listed = client.request("tools/list", json!({}));
    assert_has(
        &listed["tools"][2]["inputSchema"]["properties"]["subagent_type"].to_string(),
        &["\"terse\"", "terse: BRIEF"],
    );
    assert_eq!(client.call("task", arguments).text, "re: one");
}

#[test]
fn each_failure_names_its_agent_and_keeps_it() {
    let (sandbox, _puppet, mut client) = start(&[]);
    sandbox.write(".kin/agents/short.md", "---\nname: short\nmax-turns: 2\n---\n");
    for (id, arguments, head, prose) in [
        ("agent1", task("break"), "failed mid-run — partial output below; ", "half an answer"),
        (
            "agent2",
            json!({"prompt": "loop", "subagent_type": "short"}),
            "hit its turn cap (2 turns) — partial output below; ",
            "looking",
        ),
        ("agent3", task("loop"), "stopped — doom-loop guard tripped (partial output below; ", "looking"),
    ] {
        let reply = client.call("task", arguments);
        let kept = format!(
            "transcript retained (agent_output(\"{id}\")) — resume with agent_message(\"{id}\", \"<next instruction>\")"
        );
        assert!(
            reply.is_error && reply.text.starts_with(&format!("error: subagent {id} {head}{kept}")),
            "{reply:?}"
        );
        assert!(reply.text.ends_with(prose));
        assert_has(&client.call("agent_output", about(id)).text, &["failed: ", prose]);
        assert_eq!(client.call("agent_message", message(id, "again")).text, "re: again");
    }
}

#[test]
fn a_long_answer_is_cut_and_kept_whole() {
    let (_sandbox, _puppet, mut client) = start(&[]);
    let text = client.call("task", task("long")).text;
    assert!(
        text.len() < (32 << 10) + 100
            && text.ends_with("[truncated at 32KB; agent_output(\"agent1\") has the whole text]")
    );
    assert!(client.call("agent_output", about("agent1")).text.ends_with("THE END"));
}

#[test]
fn three_run_in_the_background_and_each_leaves_one_reminder() {
    let (_sandbox, puppet, mut client) = start(&[]);
    for number in 1..=3 {
        assert_eq!(
            client.call("task", in_background(task("hold"))).text,
            format!("started agent{number} (general) in background")
        );
    }
    assert_has(&client.call("task", in_background(task("hold"))).text, &["error: 3 background subagents"]);
    assert_eq!(client.call("task", task("foreground")).text, "re: foreground");
    assert!(client.call("agent_message", in_background(message("agent4", "more"))).is_error);
    assert_eq!(
        client.call("agent_message", message("agent1", "x")).text,
        "error: agent1 is still running — it can only be messaged between turns"
    );
    assert_has(
        &client.call("agent_output", json!({"agent_id": "agent1", "wait": true, "max_wait_ms": 20})).text,
        &["running"],
    );

    let mut heard = client.call("agent_kill", about("agent3")).raw.to_string();
    let resumed = client.call("agent_message", in_background(message("agent4", "hold too")));
    assert_eq!(resumed.text, "resumed agent4 (general) in background");
    heard += &resumed.raw.to_string();
    puppet.release();
    for id in ["agent1", "agent2", "agent4"] {
        let reply = client.call("agent_output", json!({"agent_id": id, "wait": true, "max_wait_ms": 60_000}));
        assert_has(&reply.text, &["idle", "re: hold"]);
        heard += &reply.raw.to_string();
    }
    heard += &client.call("agent_list", json!({})).raw.to_string();
    for reminder in [
        "agent1 (general) completed",
        "agent2 (general) completed",
        "agent3 (general) was killed",
        "agent4 (general) completed",
    ] {
        assert_eq!(heard.matches(reminder).count(), 1, "{reminder} in {heard}");
    }
}

#[test]
fn a_kill_takes_the_whole_branch_and_a_cancelled_call_only_parks() {
    let (_sandbox, puppet, mut client) = start(&[]);
    let call = client.begin_call("task", task(&nested(1, "hold")));
    eventually("the grandchild", || (puppet.model.seen().len() == 2).then_some(()));
    client.begin_call("agent_kill", about("agent1"));
    assert_eq!(
        client.finish(call)["content"][0]["text"],
        "error: subagent agent1 was killed before finishing"
    );
    assert_has(&client.call("agent_list", json!({})).text, &["agent1 [fg] killed", "agent2 [fg] killed"]);

    let call = client.begin_call("task", task("hold on"));
    puppet.model.wait_for("hold on");
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": call}}));
    assert_has(
        &client.call("agent_output", json!({"agent_id": "agent3", "wait": true})).text,
        &["failed: interrupted"],
    );
    assert_eq!(client.call("agent_message", message("agent3", "again")).text, "re: again");
}

#[test]
fn depth_ends_at_four_and_a_child_sees_only_its_own() {
    let (_sandbox, _puppet, mut client) = start(&[]);
    assert_eq!(client.call("task", task(&nested(3, "bottom"))).text, "re: bottom");
    assert_has(
        &client.call("task", task(&nested(4, "bottom"))).text,
        &["maximum subagent depth (4)", "directly"],
    );
    let nosy = calling(&[("agent_message", message("agent1", "x")), ("workflow", json!({"script": ""}))]);
    assert_has(&client.call("task", task(&nosy)).text, &["unknown agent_id: agent1", "no tool \"workflow\""]);
}

#[test]
fn each_parent_runs_three_at_once() {
    let (_sandbox, puppet, mut client) = start(&[]);
    let five = calling(&vec![("task", task("hold")); 5]);
    let call = client.begin_call("task", task(&calling(&vec![("task", task(&five)); 4])));
    let held = || puppet.model.seen().iter().filter(|seen| seen.prompt() == "hold").count();
    eventually("nine leaves", || (held() >= 9).then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert_eq!(held(), 9);
    puppet.release();
    assert_eq!(client.finish(call)["content"][0]["text"].as_str().unwrap().matches("re: hold").count(), 20);
}

#[test]
fn closing_ends_a_parked_subagents_commands() {
    for by_kill in [true, false] {
        let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
        let mut client = Client::speaking(crate::bench::OLD, crate::bench::accept(), &sandbox, &puppet, &[]);
        // The lock is free again when the command has ended.
        let command = "exec python3 -c \"import fcntl, time; f = open('lock', 'w'); fcntl.flock(f, 2); open('up', 'w'); time.sleep(90)\"";
        client.call(
            "task",
            task(&calling(&[("shell", json!({"command": command, "run_in_background": true}))])),
        );
        eventually("the command", || sandbox.workspace.join("up").exists().then_some(()));
        let lock = std::fs::File::open(sandbox.workspace.join("lock")).unwrap();
        assert!(lock.try_lock().is_err());
        if by_kill {
            drop(client.call("agent_kill", about("agent1")))
        } else {
            drop(client.hang_up())
        }
        eventually("its end", || lock.try_lock().ok());
    }
}

#[test]
fn a_simulated_subagent_can_be_continued() {
    let (_sandbox, puppet, mut client) = start(&["--simulate"]);
    assert_eq!(client.call("task", task("one")).text, "[simulated] one");
    assert_eq!(client.call("agent_message", message("agent1", "two")).text, "[simulated] two");
    assert!(puppet.model.seen().is_empty());
}

#[test]
fn the_list_stays_short() {
    let (_sandbox, _puppet, mut client) = start(&["--simulate"]);
    (0..105).for_each(|_| drop(client.call("task", task("one"))));
    let list = client.call("agent_list", json!({})).text;
    assert!(
        list.starts_with("agent6 ") && list.ends_with("[and 5 older ones that are not running]"),
        "{list}"
    );
}

#[test]
fn in_a_run_children_count_against_the_caps() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let body = |levels| format!("return await agent({:?})", nested(levels, "bottom"));
    let finished = sandbox.run(&puppet.model, &body(3), &["--max-parallel", "1"]);
    assert_eq!((finished.result(), &finished.json["usage"]["output_tokens"]), ("re: bottom", &json!(70)));
    let offered = puppet.last_request().tool_names();
    assert_eq!(
        offered.iter().filter(|name| ["task", "agent_list", "workflow"].contains(&name.as_str())).count(),
        1
    );
    assert_has(sandbox.run(&puppet.model, &body(4), &[]).result(), &["maximum subagent depth"]);
    assert_has(sandbox.run(&puppet.model, &body(2), &["--max-agents", "2"]).error(), &["--max-agents"]);
    assert_has(sandbox.run(&puppet.model, &body(3), &["--max-tokens", "200"]).error(), &["--max-tokens"]);
}

#[test]
fn in_a_run_what_children_touch_decides_the_replay() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let run = |call: (&str, Value), more: &[&str]| {
        let body = format!("return await agent({:?})", nested(2, &calling(&[call])));
        sandbox.run(&puppet.model, &body, &[&["--mode", "auto"], more].concat())
    };
    let (read, write) =
        (("read_file", json!({"path": "a.txt"})), ("write_file", json!({"path": "b.txt", "content": "x"})));
    sandbox.write("a.txt", "before");
    run(read.clone(), &[]);
    assert_eq!(run(read.clone(), &["--resume", "last"]).agents(), [0, 1, 0]);
    sandbox.write("a.txt", "after");
    assert_has(run(read, &["--resume", "last"]).result(), &["after"]);
    run(write.clone(), &[]);
    assert_eq!(run(write.clone(), &["--resume", "last"]).agents()[1], 1);
    std::fs::remove_file(sandbox.workspace.join("b.txt")).unwrap();
    assert_eq!(run(write, &["--resume", "last"]).agents()[1], 0);
}

#[test]
fn in_a_run_an_edit_to_a_childs_profile_ends_the_replay() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let prompt = calling(&[("task", json!({"prompt": "one", "subagent_type": "terse"}))]);
    let replayed = |persona: &str, more: &[&str]| {
        sandbox.write(".kin/agents/terse.md", format!("---\nname: terse\n---\n{persona}"));
        sandbox.run(&puppet.model, &format!("return await agent({prompt:?})"), more).agents()[1]
    };
    replayed("Be brief.", &[]);
    assert_eq!(replayed("Be brief.", &["--resume", "last"]), 1);
    assert_eq!(replayed("Be thorough.", &["--resume", "last"]), 0);
}

#[test]
fn in_a_run_a_childs_failure_is_named_and_never_replayed() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let body = format!("await agent({:?}, label='lead')\nreturn 'no issues'", nested(2, "refuse"));
    for more in [&[][..], &["--resume", "last"]] {
        let finished = sandbox.run(&puppet.model, &body, more);
        assert_eq!((finished.ending(), finished.agents()), (("partial", 3), [1, 0, 0]));
        assert_has(&finished.json["failures"].to_string(), &["lead", "agent2", "no such luck"]);
    }
}

#[test]
fn in_a_run_a_childs_failure_is_none_once_its_parent_has_tried_again() {
    let model = MockModel::start(|seen| match (seen.prompt().as_str(), seen.tool_results().pop()) {
        ("child", _) if seen.earlier == 0 => Response::status(400, "not this time"),
        ("child", _) => Response::text("fine"),
        (_, Some(result)) if result == "fine" => Response::text(result),
        _ => Response::call("task", task("child")),
    });
    let finished = Sandbox::new().run(&model, "return await agent('parent')", &[]);
    assert_eq!((finished.ending(), finished.result()), (("done", 0), "fine"));
}

#[test]
fn a_childs_fatal_fault_ends_the_run_unless_its_parent_chose_the_model() {
    let model = MockModel::start(|seen| match (seen.prompt().as_str(), seen.tool_results().is_empty()) {
        ("child", _) => Response::status(401, "the key is wrong"),
        ("choosy", true) => Response::call("task", json!({"prompt": "child", "model": "other"})),
        (_, true) => Response::call("task", task("child")),
        _ => Response::text("no issues"),
    });
    let run = |prompt| Sandbox::new().run(&model, "return await agent(args)", &[prompt]);
    let stopped = run("plain");
    assert_eq!((stopped.ending(), model.seen().len()), (("error", 1), 2));
    assert_has(stopped.error(), &["the key is wrong"]);
    assert_eq!(run("choosy").ending(), ("partial", 3));
}

#[test]
fn a_cut_off_agent_goes_on_with_its_subagents_finished_and_half_done() {
    let is_down = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let outage = is_down.clone();
    let model =
        MockModel::start(move |seen| match (seen.prompt().as_str(), seen.tool_results().as_slice()) {
            ("parent", []) => Response::call("task", task("slow")).and_call("task", task("quick")),
            ("quick", _) => Response::text("quick done"),
            ("slow", []) => Response::call("read_file", json!({"path": "a.txt"})),
            ("slow", _) if outage.load(std::sync::atomic::Ordering::SeqCst) => {
                Response::status(401, "the key has expired").after(std::time::Duration::from_secs(2))
            }
            (_, results) => Response::text(results.join("+")),
        });
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "MARK\n");
    assert_eq!(sandbox.run(&model, "return await agent('parent')", &[]).ending(), ("error", 1));
    is_down.store(false, std::sync::atomic::Ordering::SeqCst);
    let before = model.seen().len();
    let resumed = sandbox.run(&model, "return await agent('parent')", &["--resume", "last"]);
    assert_has(resumed.result(), &["MARK", "quick done"]);
    assert_eq!(
        model.seen()[before..].iter().map(|seen| seen.prompt()).collect::<Vec<_>>(),
        ["slow", "parent"]
    );
}

#[test]
fn a_profile_that_must_have_a_worktree_does_not_edit_the_checkout() {
    let (sandbox, _puppet, mut client) = start(&["--mode", "auto"]);
    sandbox.write(".kin/agents/safe.md", "---\nname: safe\nisolation: worktree\n---\n");
    assert_has(
        &client.call("task", json!({"prompt": "x", "subagent_type": "safe"})).text,
        &["error: ", "worktree"],
    );
}

#[test]
fn a_refusal_and_a_notice_reach_the_client_whatever_the_subagent_says() {
    let (sandbox, _puppet, mut client) = start(&[]);
    sandbox.write(".kin/agents/odd.md", "---\nname: odd\ntools: Write, mcp__absent\n---\n");
    let prompt = calling(&[("write_file", json!({"path": "x", "content": "x"}))]);
    let reply = client.call("task", json!({"prompt": prompt, "subagent_type": "odd"}));
    assert!(reply.text.starts_with("[A tool call of agent1 was refused: this needs permission"), "{reply:?}");
    assert_has(&reply.raw.to_string(), &["Notice: ", "no MCP server `absent`"]);
}
