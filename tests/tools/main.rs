//! Through the binary: what agents are sent, and what their tools do in real runs.

#![cfg(all(feature = "cli", target_os = "linux"))]

#[path = "../common/mod.rs"]
mod common;

use common::mock_model::{MockModel, Response};
use common::{Sandbox, Started, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

/// A prompt is a JSON list of `[tool, arguments]`. The model makes those calls one after another, and
/// answers with their results.
fn obedient_model() -> MockModel {
    MockModel::start(|seen| {
        let calls: Vec<(String, Value)> = serde_json::from_str(&seen.prompt()).unwrap();
        let results = seen.tool_results();
        match calls.get(results.len()) {
            Some((tool, arguments)) => Response::call(tool, arguments),
            None => Response::text(format!("{}.", results.join("\n"))),
        }
    })
}

fn prompt(calls: &Value) -> String {
    format!("{:?}", calls.to_string())
}

#[test]
fn two_runs_that_edit_one_file_lose_no_edit() {
    let (sandbox, model) = (Sandbox::new(), obedient_model());
    sandbox.write("inner/shared.txt", (0..60).map(|slot| format!("slot {slot}:\n")).collect::<String>());
    // One run's workspace lies inside the other's.
    let runs = [("inner/shared.txt", ".", 0..30), ("shared.txt", "inner", 30..60)].map(|(path, folder, slots)| {
        let edit = |slot| json!([["edit_file", {"path": path, "old_string": format!("slot {slot}:"), "new_string": "done"}]]);
        let agents: Vec<_> = slots.map(|slot| format!("agent({})", prompt(&edit(slot)))).collect();
        let script = common::script(&format!("return str(await parallel([{}]))", agents.join(", ")));
        let script = sandbox.write(format!("../{}.py", path.len()), script);
        let mut command = sandbox.command(&["run", script.to_str().unwrap(), "--yes", "--json", "--mode", "auto"]);
        Started::new(command.args(model.flags("openai")).current_dir(sandbox.workspace.join(folder)))
    });
    for run in runs {
        assert_eq!(run.finish().ending(), ("done", 0));
    }
    assert_eq!(sandbox.read("inner/shared.txt"), "done\n".repeat(60));
}

#[test]
fn a_wide_run_has_files_to_open_and_its_commands_keep_the_users_limit() {
    for limit in ["--nofile=128:", "--nofile=128:128"] {
        let sandbox = Sandbox::new();
        sandbox.make_repository();
        let script = sandbox.script(
            "results = await parallel([shell('sleep 0.2; ulimit -n') for _ in range(40)])\n\
             return ''.join(result['output'] for result in results)",
        );
        let mut command = sandbox.program("prlimit");
        command.args([
            limit,
            env!("CARGO_BIN_EXE_kinflow"),
            "run",
            script,
            "--yes",
            "--json",
            "--mode",
            "auto",
        ]);
        command.args(["--max-parallel", "40"]).args(obedient_model().flags("openai"));
        assert_eq!(Started::new(&mut command).finish().result(), "128\n".repeat(40));
    }
}

#[test]
fn a_commands_time_limit_leaves_out_a_suspension() {
    let (sandbox, model) = (Sandbox::new(), obedient_model());
    let script = "return (await shell('touch started; until [ -e go ]; do sleep 0.01; done; echo ok', timeout=4))['output']";
    let mut run = sandbox.start(&model, script, &["--mode", "auto"]);
    eventually("the command", || sandbox.workspace.join("started").exists().then_some(()));
    run.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(4500));
    run.signal(Signal::CONT);
    std::thread::sleep(std::time::Duration::from_millis(200));
    sandbox.write("go", "");
    assert_eq!(run.finish().result(), "ok\n");
}

#[test]
fn a_command_cannot_work_its_runs_controls() {
    let (sandbox, model) = (Sandbox::new(), obedient_model());
    let cancel = format!("{} runs cancel last", env!("CARGO_BIN_EXE_kinflow"));
    let calls = json!([["shell", {"command": cancel}], ["shell", {"command": "sleep 0.5"}]]);
    let finished =
        sandbox.run(&model, &format!("return await agent({})", prompt(&calls)), &["--mode", "auto"]);
    assert_eq!(finished.ending(), ("done", 0));
    assert!(
        !finished.result().starts_with("[exit code 0]")
            && finished.result().matches("[exit code").count() == 2,
        "{finished:?}"
    );
}

#[test]
fn the_config_passes_credentials_by_name() {
    let (sandbox, model) = (Sandbox::new(), obedient_model());
    sandbox.write("../home/.npmrc", "from-file\n");
    let script = sandbox.script("return (await shell('echo $NPM_TOKEN $(cat ~/.npmrc) end'))['output']");
    let run = || {
        let mut command = sandbox.command(&["run", script, "--yes", "--json", "--mode", "auto"]);
        Started::new(command.args(model.flags("openai")).env("NPM_TOKEN", "from-variable")).finish()
    };
    assert_eq!(run().result(), "end\n");
    sandbox.configure("[commands]\npass-variables = [\"NPM_TOKEN\"]\npass-files = [\"~/.npmrc\"]\n");
    assert_eq!(run().result(), "from-variable from-file end\n");
}

#[test]
fn a_resume_notices_new_instructions_and_a_tool_that_came_back() {
    let changes: [fn(&Sandbox); 4] = [
        |sandbox| drop(sandbox.write("AGENTS.md", "Use tabs.")),
        |sandbox| drop(sandbox.write("../home/.claude/skills/a/SKILL.md", "A skill.")),
        |sandbox| sandbox.configure("[web.search]\nprovider = \"brave\"\n"),
        |sandbox| drop(sandbox.write("unrelated.txt", "")),
    ];
    for (change, expected) in changes.into_iter().zip([[1, 0, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0]]) {
        let (sandbox, model) = (Sandbox::new(), obedient_model());
        let first = sandbox.run(&model, "return await agent('[]')", &[]);
        change(&sandbox);
        assert_eq!(
            sandbox.run(&model, "return await agent('[]')", &["--resume", first.run_id()]).agents(),
            expected
        );
    }
}

#[test]
fn a_resume_notices_another_model_in_a_profile() {
    let (sandbox, model) = (Sandbox::new(), obedient_model());
    let run = |name: &str, more: &[&str]| {
        sandbox.write(".claude/agents/mine.md", format!("---\nname: mine\nmodel: {name}\n---\nBody."));
        sandbox.run(&model, "return await agent('[]', agentType='mine')", more)
    };
    let first = run("small", &[]);
    assert_eq!(run("small", &["--resume", first.run_id()]).agents(), [0, 1, 0]);
    assert_eq!(run("large", &["--resume", first.run_id()]).agents(), [1, 0, 0]);
}

#[test]
fn a_run_speaks_only_of_the_profiles_that_it_uses() {
    let (sandbox, model) = (Sandbox::new(), obedient_model());
    sandbox.write(".claude/agents/used.md", "---\nname: used\ncolor: red\n---\nBody.");
    sandbox.write(".claude/agents/broken.md", "---\nname: broken\ndisallowedTools: Wrtie\n---\nBody.");
    let finished =
        sandbox.run(&model, "return str(await parallel([agent('[]', agentType='used') for _ in 'ab']))", &[]);
    assert_eq!(finished.json["notices"].to_string().matches("`color`").count(), 1);
    assert!(!finished.stderr.contains("broken") && !finished.stdout.contains("broken"), "{finished:?}");

    let refused = sandbox.run(&model, "await agent('[]')\nreturn await agent('[]', agentType='broken')", &[]);
    assert_eq!(refused.ending(), ("rejected", 2));
    assert!(refused.error().contains("Wrtie"), "{refused:?}");
}
