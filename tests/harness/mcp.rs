use serde_json::{Value, json};

use crate::bench::{Client, NEW, OLD, Puppet, accept, assert_has, calling};
use crate::common::{Sandbox, eventually, script};

fn status_of(sandbox: &Sandbox, run: &str) -> Value {
    sandbox.kinflow(&["runs", "show", run, "--json"]).json["status"].clone()
}

#[test]
fn the_guide_is_short_and_its_examples_run() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    sandbox.make_repository();
    let listed = Client::start(&sandbox, &puppet, &[]).request("tools/list", json!({}));
    let names: Vec<_> = listed["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(
        names,
        ["workflow", "workflow_wait", "task", "agent_list", "agent_output", "agent_kill", "agent_message"]
    );
    let guide = listed["tools"][0]["description"].as_str().unwrap();
    assert!(guide.len() < 4200, "{}", guide.len());
    let examples: Vec<_> =
        guide.split("```python\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert_eq!(examples.len(), 2);
    for example in examples {
        assert_eq!(
            sandbox.kinflow(&["check", sandbox.script(example), "--json"]).json["diagnostics"],
            json!([])
        );
        assert_eq!(sandbox.simulate(example, &[]).ending(), ("done", 0));
        assert_eq!(sandbox.simulate(example, &["--fail-rate", "1"]).ending(), ("partial", 3));
    }
}

#[test]
fn the_reply_has_the_failures_then_the_result_and_no_prose() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::start(&sandbox, &puppet, &["--yes"]);
    let body = script(
        "phase('look')\nawait parallel([agent('PROSE')] + [agent('refuse', label=f'lane-{n}') for n in range(45)])\nreturn 'No issues in ' + args",
    );
    let reply = client
        .call("workflow", json!({"script": body, "args": "src", "goal": "look", "resume_from_run_id": ""}));
    let heading = format!("status: partial\nrun_id: {} (", reply.run_id());
    assert!(reply.text.starts_with(&heading) && !reply.is_error, "{reply:?}");
    assert!(reply.text.lines().nth(2).unwrap().starts_with("INCOMPLETE: 45 failed"));
    assert_eq!(reply.result(), "No issues in src");
    assert_has(&reply.text, &["no such luck", "partial", "resume_from_run_id"]);
    assert!(
        (0..45).all(|lane| reply.text.contains(&format!("lane-{lane}"))) && !reply.text.contains("PROSE")
    );

    let again =
        json!({"script": script("return await agent('PROSE')"), "resume_from_run_id": reply.run_id()});
    assert_has(&client.call("workflow", again).text, &["re: PROSE", "0 live, 1 replayed"]);
    assert!(
        puppet
            .model
            .seen()
            .iter()
            .all(|seen| !seen.tool_names().iter().any(|name| name.starts_with("workflow")))
    );
}

#[test]
fn a_kept_worktree_is_named() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    sandbox.make_repository();
    let write = calling(&[("write_file", json!({"path": "new.txt", "content": "x"}))]);
    let reply = Client::start(&sandbox, &puppet, &["--yes", "--mode", "auto"])
        .workflow(&format!("await agent({write:?}, isolation='worktree', label='editor')\nreturn 'edited'"));
    assert_has(&reply.text, &["\nKept worktree of editor: /", "on branch kin-wf/"]);
}

#[test]
fn what_a_model_can_mend_comes_back_as_an_error() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::speaking(OLD, accept(), &sandbox, &puppet, &[]);
    for (arguments, said) in [
        (json!({"script": script("import os\nreturn 'x'")}), "workflow:2:5"),
        (json!({"script": "/critiqe"}), "did you mean `critique`"),
        (json!({"script": script("return 'x'"), "resume_from_run_id": "../x"}), "there is no run"),
        (json!({"code": "x"}), "script"),
        (json!({"script": "/critique", "args": 5}), "args: invalid type"),
        (json!({"script": "#".repeat(5 << 20)}), "`script` has 5242880 bytes, and the limit is"),
        (
            json!({"script": "/critique", "args": "x".repeat(17 << 20)}),
            "`args` has 17825792 bytes, and the limit",
        ),
        (json!({"script": "/fix"}), "`params` lacks check"),
        (
            json!({"script": "/fix", "params": {"check": "true", "rounds": "x"}}),
            "`rounds` must be a whole number",
        ),
        (
            json!({"script": script("return await parallel([agent(f'{n}') for n in range(MAX_AGENTS + 1)])")}),
            "max-agents",
        ),
    ] {
        let reply = client.call("workflow", arguments);
        assert!(reply.is_error && reply.text.starts_with("error: "), "{reply:?}");
        assert_has(&reply.text, &[said]);
    }
    let raising = "return json.loads(await agent('one'))['key']";
    assert_has(
        &client.workflow(raising).text,
        &["error: the script raised in a rehearsal", "JSONDecodeError"],
    );
    assert!(client.questions.is_empty() && puppet.model.seen().is_empty());
    let raised = client.workflow(raising);
    assert!(raised.is_error);
    assert_has(&raised.text, &["Traceback", &format!("resume_from_run_id \"{}\"", raised.run_id())]);
    assert_eq!(client.request("tools/call", json!({"name": "shell"}))["code"], -32602);
}

#[test]
fn approval_is_asked_for_on_old_and_new_protocols() {
    for version in [OLD, NEW] {
        let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
        let mut client = Client::speaking(version, accept(), &sandbox, &puppet, &[]);
        let body = "return await agent('MARK')  # \u{202e}";
        for answer in [
            json!({"action": "decline"}),
            json!({"action": "cancel"}),
            json!({"action": "accept", "content": {"approve": false}}),
        ] {
            client.answer = Some(answer);
            assert_has(&client.workflow(body).text, &["error: the user did not approve"]);
        }
        assert!(puppet.model.seen().is_empty());
        client.answer = accept();
        assert_eq!(client.workflow(body).result(), "re: MARK");
        assert_has(&client.questions[3], &["agent('MARK')  # \u{fffd}", "1 agent"]);
    }
}

#[test]
fn an_approval_serves_once_and_only_for_its_script() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::speaking(NEW, accept(), &sandbox, &puppet, &[]);
    let call = |body: &str, state: &Value| {
        let arguments = json!({"script": script(body)});
        let mut call =
            json!({"name": "workflow", "arguments": arguments, "inputResponses": {"approval": accept()}});
        state.as_str().inspect(|state| call["requestState"] = json!(state));
        call
    };
    let mut asked = client.request("tools/call", call("return 'shown'", &Value::Null));
    let state = asked["requestState"].take();
    let question = asked["inputRequests"]["approval"]["params"]["message"].as_str().unwrap();
    let copy = question.lines().nth(1).unwrap().strip_prefix("The whole text is also in ").unwrap();
    assert_has(&sandbox.read(copy), &["return 'shown'"]);
    assert_eq!(client.request("tools/call", call("return 'swapped'", &state))["code"], -32602);
    assert_eq!(client.request("tools/call", call("return 'shown'", &state))["isError"], false);
    assert!(!std::path::Path::new(copy).exists());
    assert_eq!(client.request("tools/call", call("return 'shown'", &state))["code"], -32602);
}

#[test]
fn with_nobody_to_ask_a_run_waits_for_runs_approve() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::start(&sandbox, &puppet, &[]);
    for (verb, said) in [("reject", "not approved"), ("approve", "re: one")] {
        let reply = client.workflow("return await agent('one')");
        let id = reply.run_id();
        assert_has(&reply.text, &[&format!("kinflow runs approve {id}")]);
        assert!(status_of(&sandbox, &id) == "waiting" && puppet.model.seen().is_empty());
        assert_eq!(sandbox.kinflow(&["runs", verb, &id]).code, Some(0));
        assert_has(&client.wait_out(reply).text, &[said]);
    }
}

#[test]
fn agents_ask_the_clients_user_for_each_write() {
    let writes: Vec<_> =
        (0..12).map(|n| ("write_file", json!({"path": format!("{n}.txt"), "content": "made"}))).collect();
    let body = format!("return await agent({:?}, label='writer')", calling(&writes));
    for (version, answer, made) in [
        (OLD, accept(), true),
        (NEW, accept(), true),
        (NEW, Some(json!({"action": "decline"})), false),
        (OLD, None, false),
    ] {
        let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
        let mut client = Client::speaking(version, answer.clone(), &sandbox, &puppet, &["--yes"]);
        let reply = client.workflow(&body);
        assert_has(&client.wait_out(reply).text, &[if answer.is_some() { "status: done" } else { "--mode" }]);
        assert_eq!(sandbox.workspace.join("11.txt").exists(), made);
        assert_eq!(client.questions.len(), if answer.is_some() { 12 } else { 0 });
        client
            .questions
            .iter()
            .for_each(|question| assert_has(question, &["writer wants to write", "+made"]));
    }
}

#[test]
fn a_question_that_the_client_dropped_is_asked_again() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::speaking(NEW, accept(), &sandbox, &puppet, &["--yes"]);
    let write = calling(&[("write_file", json!({"path": "new.txt", "content": "made"}))]);
    let call =
        client.begin_call("workflow", json!({"script": script(&format!("return await agent({write:?})"))}));
    assert_eq!(client.finish(call)["resultType"], "input_required");
    assert_has(&client.call("workflow_wait", json!({"run_id": "last"})).text, &["status: done"]);
    assert_eq!(sandbox.read("new.txt"), "made");
}

#[test]
fn work_outlives_its_call_and_reports_progress() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::start(&sandbox, &puppet, &["--yes", "--reply-within", "0.3"]);
    let body = script("phase('look')\nreturn await agent('hold')");
    let reply = client.workflow(&body);
    assert_has(&reply.text, &["still running"]);
    puppet.model.wait_for("hold");
    client.progress.clear();
    assert_has(&client.call("workflow_wait", json!({"run_id": reply.run_id()})).text, &["still running"]);
    assert_has(client.progress[0]["message"].as_str().unwrap(), &["look", "1 running"]);
    let resumed = client.call("workflow", json!({"script": body, "resume_from_run_id": "last"}));
    assert_has(&client.wait_out(resumed).text, &["is still going"]);
    let task = client.call("task", json!({"prompt": "hold on", "subagent_type": "general"}));
    assert_has(&task.text, &["still running", "agent_output", "agent1"]);

    puppet.release();
    assert_eq!(client.wait_out(reply).result(), "re: hold");
    eventually("the task", || {
        client.call("agent_output", json!({"agent_id": "agent1", "wait": true})).text.find("re: hold on")
    });
    assert_eq!(puppet.model.seen().len(), 2);
}

#[test]
fn a_cancelled_call_or_a_hang_up_ends_the_run() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::start(&sandbox, &puppet, &["--yes"]);
    let call = client.begin_call(
        "workflow",
        json!({"script": script("await agent('one')\nreturn await agent('hold a')")}),
    );
    puppet.model.wait_for("hold a");
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": call}}));
    let ended = client.call("workflow_wait", json!({"run_id": "last"}));
    assert_has(&ended.text, &["error: status: cancelled", "resume_from_run_id"]);

    client.begin_call("workflow", json!({"script": script("return await agent('hold b')")}));
    puppet.model.wait_for("hold b");
    assert_eq!(client.hang_up().code, Some(0));
    assert_eq!(status_of(&sandbox, "last"), "cancelled");
}

#[test]
fn commands_are_prompts_that_run_by_name() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::speaking(NEW, accept(), &sandbox, &puppet, &[]);
    sandbox.write(
        ".kin/commands/echo.md",
        format!("---\nkind: workflow\ndescription: Echoes\n---\n{}", script("return args")),
    );
    sandbox.write(".kin/commands/greet.md", "Greet $ARGUMENTS.");
    let listed = client.request("prompts/list", json!({}));
    assert_eq!(listed["prompts"].as_array().unwrap().len(), 10);
    let mut message = |name: &str| {
        let prompt = client.request("prompts/get", json!({"name": name, "arguments": {"args": "a \"b\""}}));
        prompt["messages"][0]["content"]["text"].as_str().unwrap().to_owned()
    };
    assert_eq!(message("greet"), "Greet a \"b\".");
    let arguments = serde_json::from_str(message("echo").lines().last().unwrap()).unwrap();
    assert_eq!(client.call("workflow", arguments).result(), "a \"b\"");
    assert_has(&client.questions[0], &["return args", "args: a \"b\""]);
}

#[test]
fn a_fenced_script_and_a_command_with_its_text_cost_no_second_try() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::start(&sandbox, &puppet, &["--simulate"]);
    let fenced = format!("```python\n{}```", script("return 'bare'"));
    assert_eq!(client.call("workflow", json!({"script": fenced})).result(), "bare");
    let reply = client.call("workflow", json!({"script": "/critique src/a.rs"}));
    assert!(reply.result().starts_with("# Critique of src/a.rs\n"), "{reply:?}");
}

#[test]
fn a_long_result_is_cut_to_what_clients_pass_on_and_kept_in_a_file() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client =
        Client::start(&sandbox, &puppet, &["--simulate", "--fail-rate", "1", "--max-agents", "2000"]);
    for (line, count) in [("é", 100_000), ("x\\n", 3_000)] {
        let failing = "await parallel([agent('x', label='é' * 90 + str(n)) for n in range(1000)])";
        let reply = client.workflow(&format!("{failing}\nreturn '{line}' * {count}"));
        assert!(
            reply.text.len() <= 40_000 && reply.text.lines().count() < 2_000 && !reply.result().is_empty()
        );
        assert_has(&reply.text[..200], &["status: partial", "run_id: ", "INCOMPLETE: 1000 failed"]);
        let path = reply.text.lines().find_map(|line| line.split_once("all of it is in ")).unwrap().1;
        assert_eq!(sandbox.read(path).len(), 2 * count);
    }
}

#[test]
fn parameters_come_from_the_call_a_commands_text_or_a_prompt() {
    let (sandbox, puppet) = (Sandbox::new(), Puppet::start());
    let mut client = Client::start(&sandbox, &puppet, &["--yes"]);
    let source = "async def main(path, depth=2, tags=[]):\n    return f'{path}|{depth + 1}|{tags}|{args}'\n";
    sandbox.write(".kin/commands/show.md", format!("---\nkind: workflow\n---\n{source}"));
    let by_call = json!({"script": source, "params": {"path": "a", "depth": 5, "tags": ["x"]}});
    assert_eq!(client.call("workflow", by_call).result(), "a|6|['x']|");
    let by_text = json!({"script": "/show path='a b' --param depth=0 x=1 rest"});
    assert_eq!(client.call("workflow", by_text).result(), "a b|1|[]|x=1 rest");

    let listed = client.request("prompts/list", json!({}));
    let show = listed["prompts"].as_array().unwrap().iter().find(|prompt| prompt["name"] == "show").unwrap();
    assert_eq!(show["arguments"][0], json!({"name": "path", "description": "path: str", "required": true}));
    assert_eq!(client.request("prompts/get", json!({"name": "show"}))["message"], "give a value for path");
    let prompt = client.request(
        "prompts/get",
        json!({"name": "show", "arguments": {"path": "p", "depth": "3", "tags": ""}}),
    );
    let message = prompt["messages"][0]["content"]["text"].as_str().unwrap();
    assert_eq!(
        client.call("workflow", serde_json::from_str(message.lines().last().unwrap()).unwrap()).result(),
        "p|4|[]|"
    );
}
