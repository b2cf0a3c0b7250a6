//! Finding, checking and writing packages from the command line.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::common::Sandbox;
use crate::{EXAMPLES, FOLDER, Trial, agent, assert_says, definition, reader};

const USER_FOLDER: &str = "../home/.agents/workflows/flow";

fn in_both_scopes() -> Trial {
    let trial = Trial::new(&[reader("only", "say project")], "");
    trial.write(USER_FOLDER, &definition(&[reader("only", "say user")], "").to_string());
    trial
}

#[test]
fn the_project_comes_first_from_any_folder_below_it() {
    let trial = in_both_scopes();
    trial.sandbox.write("deep/er/flow/file", "");
    assert_eq!(trial.run(&[]).result(), "project");
    assert_eq!(trial.run(&["-C", "deep/er"]).result(), "project");
    assert_eq!(trial.run(&["--scope", "user"]).result(), "user");
    trial.sandbox.write("../home/code/file", "");
    let below_home = trial.sandbox.kinflow(&["-C", "../home/code", "check", "flow", "--json"]);
    assert_eq!(below_home.json["packages"][0]["scope"], "user");
    assert_says(
        trial.run(&["-C", "../home/code", "--scope", "project"]).error(),
        &["no package \"flow\" in project scope"],
    );
}

#[test]
fn a_malformed_project_package_fails_closed() {
    type Damage = fn(&Trial);
    let damages: [(Damage, &str); 7] = [
        (|trial| trial.write(FOLDER, "nodes: ["), "not valid YAML"),
        (
            |trial| std::fs::remove_file(trial.sandbox.workspace.join(FOLDER).join("WORKFLOW.md")).unwrap(),
            "no such file",
        ),
        (|trial| drop(trial.sandbox.write(format!("{FOLDER}/WORKFLOW.md"), "Guidance.")), "no front matter"),
        (
            |trial| {
                drop(
                    trial
                        .sandbox
                        .write(format!("{FOLDER}/WORKFLOW.md"), "---\nname: other\ndescription: x\n---\n"),
                )
            },
            "WORKFLOW.md:2:7",
        ),
        (
            |trial| {
                drop(trial.sandbox.write(
                    format!("{FOLDER}/WORKFLOW.md"),
                    "---\nname: flow\ndescription: x\ntags: y\n---\n",
                ))
            },
            "unknown field `tags`",
        ),
        (|trial| drop(trial.sandbox.write(format!("{FOLDER}/WORKFLOW.yaml"), b"\xff\xfe")), "not UTF-8"),
        (
            |trial| {
                let [project, user] =
                    [FOLDER, USER_FOLDER].map(|folder| trial.sandbox.workspace.join(folder));
                std::fs::remove_dir_all(&project).and_then(|()| symlink(user, project)).unwrap();
            },
            "symlink",
        ),
    ];
    for (damage, message) in damages {
        let trial = in_both_scopes();
        damage(&trial);
        let refused = trial.run(&[]);
        assert_eq!(refused.ending(), ("rejected", 2));
        assert_says(refused.error(), &[message]);
        assert!(trial.model.seen().is_empty());
        assert_eq!(trial.sandbox.kinflow(&["check", "flow"]).code, Some(1));
        assert_eq!(trial.sandbox.kinflow(&["check", "flow", "--scope", "user"]).code, Some(0));
    }
}

#[test]
fn a_schema_file_is_never_reached_by_a_link() {
    let trial = Trial::new(
        &[agent("a", "x", json!({"output": {"type": "json", "schema": "linked/schema.json"}}))],
        "",
    );
    let outside = trial.sandbox.write("../outside/schema.json", "{}");
    symlink(outside.parent().unwrap(), trial.sandbox.workspace.join(FOLDER).join("linked")).unwrap();
    assert_says(trial.run(&[]).error(), &["linked/schema.json", "symlink"]);
}

#[test]
fn check_gives_places_or_else_the_hash_and_the_order() {
    let trial = Trial::new(&[reader("late", "x"), reader("early", "x")], "early>late");
    trial.sandbox.write(
        format!("{FOLDER}/WORKFLOW.md"),
        "\u{feff}---\r\nname: flow\r\ndescription: A test.\r\n---\r\n",
    );
    let report = &trial.sandbox.kinflow(&["check", "flow", "--json"]).json["packages"][0];
    assert_eq!(report["order"], json!(["early", "late"]));
    for target in ["flow", FOLDER, &format!("{FOLDER}/WORKFLOW.yaml")] {
        assert_says(
            &trial.sandbox.kinflow(&["check", target]).stdout,
            &[report["hash"].as_str().unwrap(), "early, late"],
        );
    }
    trial.write(FOLDER, "schemaVersion: 1\nworkflow: {id: flow, name: é, tag: 1}\nnodes: []\nedges: []\n");
    let found = trial.sandbox.kinflow(&["check", "flow", "--json"]).json["diagnostics"].clone();
    let place = |index: usize| json!([found[index]["file"], found[index]["line"], found[index]["column"]]);
    let file = format!("{FOLDER}/WORKFLOW.yaml");
    assert_eq!([place(0), place(1)], [json!([file, 2, 31]), json!([file, 3, 1])]);
}

#[test]
fn init_writes_a_working_package_once() {
    let sandbox = Sandbox::new();
    for (id, scope) in [("first-one", "project"), ("1e3", "user")] {
        let made = sandbox.kinflow(&["init", id, "--scope", scope, "--json"]);
        assert_eq!(made.json, sandbox.kinflow(&["check", id, "--json"]).json["packages"][0]);
        assert_eq!(made.json["scope"], scope);
        assert_eq!(sandbox.kinflow(&["run", id, "--simulate", "--json"]).agents(), [2, 0, 0]);
    }
    sandbox.write(".agents/workflows/first-one/WORKFLOW.yaml", "mine");
    assert_says(&sandbox.kinflow(&["init", "first-one"]).stderr, &["already exists"]);
    assert_eq!(sandbox.read(".agents/workflows/first-one/WORKFLOW.yaml"), "mine");
    assert_eq!(sandbox.workspace.join(".agents/workflows").read_dir().unwrap().count(), 1);
    assert_says(&sandbox.kinflow(&["init", "../Up"]).stderr, &["no package id"]);
}

#[test]
fn a_plan_shows_the_graph_and_leaves_nothing() {
    let (sandbox, package) = (Sandbox::new(), format!("{EXAMPLES}/fix-issue"));
    let plan = sandbox.kinflow(&["plan", &package, "--json", "--simulate"]).json;
    assert_eq!(
        json!([plan["agents"]["min"], plan["agents"]["max"], plan["max_parallel"], plan["warnings"]]),
        json!([1, 8, 1, []])
    );
    let text = sandbox.kinflow(&["plan", &package]).stdout;
    assert_says(
        &text,
        &["repair:2:edit · codex · may write in the worktree fix", "after judge = other or repair"],
    );
    assert_says(
        &sandbox.kinflow(&["plan", &package, "--format", "mermaid"]).stdout,
        &["step1 -->|\"bug\"| step2"],
    );
    assert_eq!(sandbox.workspace.read_dir().unwrap().count(), 0);
}

#[test]
fn no_script_can_name_the_graph_primitive() {
    let refused = Sandbox::new().simulate("return await package.graph([])", &[]);
    assert_says(refused.error(), &["unknown-name"]);
}
