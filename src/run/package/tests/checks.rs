//! What the front end accepts and refuses, and what it lowers to.

use std::path::Path;

use crate::frontend::package::{self, Graph};
use crate::frontend::{Source, render};
use crate::run::{PACKAGE_INSTRUCTIONS, PackageDraft, PackageFolder, Workflow};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::definitions::{
    EXAMPLES, agent, approval, assert_says, chooser, definition, edges, reader, repeat,
};

fn read_file(path: &str) -> Result<String, String> {
    match path {
        "schemas/any.json" => Ok("\u{feff}{\"type\": \"object\", \"default\": null}".into()),
        "broken.json" => Ok("{".into()),
        _ => Err("the package has no such file".into()),
    }
}

fn check(text: &str) -> Result<Graph, Vec<&'static str>> {
    let checked = package::check(&Source::new("WORKFLOW.yaml", text), Some("flow"), &read_file);
    checked.map_err(|diagnostics| diagnostics.iter().map(|diagnostic| diagnostic.code).collect())
}

fn codes(definition: &Value) -> Vec<&'static str> {
    check(&format!("{definition:#}")).err().unwrap_or_default()
}

fn rendered(text: &str) -> String {
    let source = Source::new("WORKFLOW.yaml", text);
    let diagnostics = package::check(&source, Some("flow"), &read_file).err().unwrap_or_default();
    format!("{text}\n{}", render(&source, &diagnostics, false))
}

fn with(mut value: Value, pointer: &str, part: Value) -> Value {
    let (parent, field) = pointer.rsplit_once('/').unwrap();
    match value.pointer_mut(parent).unwrap() {
        Value::Array(items) => items.push(part),
        parent => parent[field] = part,
    }
    value
}

fn snapshot(name: &str, text: &str) {
    insta::with_settings!({snapshot_path => "../../../../tests/snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(format!("package_{name}"), text);
    });
}

const SMALL: &str = "schemaVersion: 1
workflow: { id: flow, name: Flow }
parameters: [b, a]
nodes:
  - id: one
    kind: agent
    runtime: codex
    access: read_only
    parameters: [b, a]
    prompt: |
      Löök.
      Twice.
    output: { type: json, schema: schemas/any.json }
  - { id: two, kind: approval, question: no }
  - { id: three, kind: approval, question: Sure? }
edges:
  - { from: two, to: three }
  - { from: one, to: two }
";

#[test]
fn the_examples_lower_to_their_snapshots() {
    for name in ["change-review", "fix-issue"] {
        let workflow = PackageFolder::at(&Path::new(EXAMPLES).join(name)).unwrap().compile().unwrap();
        snapshot(&format!("ir_{name}"), &format!("{}\n{}", workflow.source().text(), workflow.program));
    }
}

#[test]
fn every_problem_is_reported_in_its_place() {
    snapshot(
        "faulty_fields",
        &rendered(
            "schemaVersion: 1
workflow: { id: other, name: Flow, description: Ünknown }
parameters: [Task]
nodes:
  - id: one
    kind: agent
    runtime: codx
    access: read_only
    promt: Look.
  - id: two
    kind: agent
    runtime: codex
    access: read_only
    prompt: ' '
    timeoutMs: 999
    model: 4
    output: { type: text, path: out.md }
    retry: { maxAttempts: 2, initialBackoffMs: 5, maxBackoffMs: 1, safeToRepeat: false }
  - { id: three, kind: gate }
edges:
  - { from: one, to: tow }
",
        ),
    );
    snapshot("faulty_graph", &rendered(
"schemaVersion: 1
workflow: { id: flow, name: Flow }
parameters: [unused]
nodes:
  - { id: a, kind: agent, runtime: codex, access: read_only, prompt: x, output: { type: choice, choices: [left, right] } }
  - { id: b, kind: agent, runtime: codex, access: read_only, prompt: x, parameters: [task] }
  - { id: c, kind: agent, runtime: codex, access: read_only, prompt: x }
edges:
  - { from: a, to: b, when: { choice: left } }
  - { from: b, to: c, input: text }
  - { from: c, to: a }
"));
}

#[test]
fn only_plain_yaml_is_taken() {
    let cases = [
        (SMALL.replace("name: Flow", "name: &name Flow"), "anchors"),
        (SMALL.replace("name: Flow", "name: &name Flow").replace("Sure?", "*name"), "aliases"),
        (SMALL.replace("name: Flow", "name: !!str Flow"), "tags"),
        (SMALL.replace("name: Flow", "name: Flow, name: Again"), "duplicate key `name`"),
        (format!("{SMALL}---\nmore: 1\n"), "one document"),
        (SMALL.replace("    kind: agent", "\tkind: agent"), "not valid YAML"),
        (
            SMALL.replace("schemaVersion: 1", "schemaVersion: 2\nnew: field"),
            "schemaVersion 2 is not supported",
        ),
        (SMALL.replace("schemaVersion: 1", "schemaVersion: '1'"), "is not supported"),
        (format!("{SMALL}deep: {}", "[".repeat(100_000)), "WORKFLOW.yaml:19:"),
        (format!("{SMALL}#{}", "x".repeat(1 << 20)), "larger than 1 MiB"),
        ("# nothing\n".into(), "no YAML"),
        ("- a list".into(), "must be a mapping"),
    ];
    for (text, message) in cases {
        assert_says(&rendered(&text)[text.len()..], &[message]);
    }
}

#[test]
fn the_hash_is_of_the_normal_form() {
    let normal = concat!(
        r#"{"edges":[{"from":"one","to":"two"},{"from":"two","to":"three"}],"nodes":[{"access":"read_only","id":"one","#,
        r#""kind":"agent","output":{"schema":{"default":null,"type":"object"},"type":"json"},"parameters":["a","b"],"#,
        r#""prompt":"Löök.\nTwice.\n","runtime":"codex"},{"id":"two","kind":"approval","question":"no"},{"id":"three","#,
        r#""kind":"approval","question":"Sure?"}],"parameters":["a","b"],"schemaVersion":1,"workflow":{"id":"flow","name":"Flow"}}"#,
    );
    let hash = hex::encode(Sha256::digest(normal));
    let commented = format!(
        "%YAML 1.2\n---\n# A note\n{}...\n# Another\n",
        SMALL.replace("id: one", "id: 'one' # first")
    );
    for same in [SMALL, normal, &format!("\u{feff}{}", SMALL.replace('\n', "\r\n")), &commented] {
        assert_eq!(check(same).unwrap().hash, hash, "{same}");
    }
    assert_ne!(check(&SMALL.replace("Twice", "Once")).unwrap().hash, hash);
}

#[test]
fn the_rules_of_nodes_and_edges_hold() {
    let one = |more: Value| definition(&[agent("a", "x", more)], "");
    let writer = |id: &str, more: Value| with(agent(id, "x", more), "/access", json!("workspace_write"));
    let artifact = |path: &str| json!({"output": {"type": "artifact", "path": path}});
    let schema = |schema: Value| one(json!({"output": {"type": "json", "schema": schema}}));
    let (a, b, pick) = (reader("a", "x"), reader("b", "x"), chooser("a", "x", ["l", "r"]));
    let cases = [
        (definition(&[], ""), "invalid-value"),
        (definition(&[a.clone(), a.clone()], ""), "duplicate-node"),
        (definition(std::slice::from_ref(&a), "a>a"), "cycle"),
        (definition(&[a.clone(), b.clone()], "a>b a>b"), "duplicate-edge"),
        (definition(&[a.clone(), b.clone()], "a>b?l"), "invalid-route"),
        (definition(&[pick.clone(), b.clone()], "a>b?l a>b?r"), "invalid-route"),
        (definition(&[pick.clone(), agent("b", "x", json!({"join": "any"}))], "a>b?l a>b?r"), ""),
        (definition(&[pick, b.clone()], "a>b?l"), "missing-route"),
        (definition(&[a.clone(), approval("b")], "a>b:text"), "invalid-binding"),
        (definition(&[a.clone(), b.clone(), reader("c", "x")], "a>c:same b>c:same"), "invalid-binding"),
        (definition(&[a.clone(), writer("b", Value::Null)], ""), "unordered-writer"),
        (definition(&[a.clone(), writer("b", json!({"workspace": "own"}))], ""), ""),
        (definition(&[a.clone(), approval("gate"), writer("b", Value::Null)], "b>gate gate>a"), ""),
        (definition(&[writer("a", artifact("../out"))], ""), "invalid-output"),
        (
            definition(
                &[writer("a", artifact("out")), agent("b", "x", json!({"workspace": "w"}))],
                "a>b:file",
            ),
            "invalid-binding",
        ),
        (one(artifact("out")), "invalid-output"),
        (one(json!({"workspace": "source"})), "invalid-workspace"),
        (one(json!({"runtime": "opencode"})), ""),
        (
            definition(
                &[
                    with(writer("a", artifact("out")), "/workspace", json!("w")),
                    agent("b", "x", json!({"workspace": "w"})),
                ],
                "a>b:file",
            ),
            "",
        ),
        (one(json!({"timeoutMs": 1000.0})), ""),
        (one(json!({"timeoutMs": 86_400_001})), "invalid-value"),
        (one(json!({"prompt": "é".repeat(65_536)})), ""),
        (one(json!({"prompt": "x".repeat(65_537)})), "too-large"),
        (with(one(Value::Null), "/nodes/0/join", Value::Null), "invalid-value"),
        (with(definition(&[approval("a")], ""), "/nodes/0/timeoutMs", json!(1000)), "unknown-field"),
        (schema(json!({"type": "obj"})), "invalid-schema"),
        (schema(json!("broken.json")), "invalid-schema"),
        (schema(json!("../schemas/any.json")), "invalid-schema"),
        (schema(json!(true)), "invalid-value"),
    ];
    for (definition, code) in cases {
        assert_eq!(codes(&definition).concat(), code, "{:.400}", definition.to_string());
    }
}

#[test]
fn the_rules_of_the_loop_hold() {
    let looped = definition(
        &[reader("first", "x"), repeat("again", 2, "x"), reader("last", "x")],
        "first>again again>last:result",
    );
    let graph = check(&looped.to_string()).unwrap();
    let order: Vec<_> =
        graph.order().into_iter().map(|index| graph.executions[index].name.as_str()).collect();
    let rounds = "again:1:work again:1:review again:1:decide again:2:work again:2:review again:2:decide";
    assert_eq!(order.join(" "), format!("first {rounds} again last"));
    let cases = [
        ("/nodes/-", repeat("twice", 1, "x"), "invalid-loop"),
        ("/nodes/1/body/nodes/-", repeat("inner", 1, "x"), "nested-loop"),
        ("/nodes/1/body/nodes/-", reader("aside", "x"), "invalid-loop"),
        ("/nodes/1/body/edges", edges("work>review?pass review>decide"), "invalid-loop"),
        ("/nodes/1/body/edges", edges("work>review review>decide decide>work"), "cycle"),
        ("/nodes/1/maxIterations", json!(6), "invalid-value"),
        ("/nodes/1/maxIterations", json!(0), "invalid-value"),
        ("/nodes/1/decision/passChoice", json!("done"), "invalid-loop"),
        ("/nodes/1/feedback/from", json!("decide"), "invalid-loop"),
        ("/nodes/1/feedback", json!({"from": "review", "to": "review", "input": "draft"}), "invalid-binding"),
        ("/nodes/1/result/node", json!("first"), "unknown-node"),
        ("/edges/0/input", json!("data"), "invalid-binding"),
    ];
    for (pointer, part, code) in cases {
        let found = codes(&with(looped.clone(), pointer, part));
        assert!(found.contains(&code), "{pointer}: {found:?}");
    }
}

#[test]
fn limits_are_exact() {
    let flat = |count: usize| {
        definition(&(0..count).map(|index| reader(&format!("n{index}"), "x")).collect::<Vec<_>>(), "")
    };
    assert_eq!((codes(&flat(128)), codes(&flat(129))), (vec![], vec!["too-large"]));
    // Five iterations of 50, the loop's end, and the nodes beside it.
    let unrolled = |beside: usize| {
        let mut definition = with(flat(beside), "/nodes/-", repeat("again", 5, "x"));
        for index in 0..47 {
            let body = format!("/nodes/{beside}/body");
            definition = with(definition, &format!("{body}/nodes/-"), reader(&format!("b{index}"), "x"));
            definition = with(
                definition,
                &format!("{body}/edges/-"),
                json!({"from": format!("b{index}"), "to": "decide"}),
            );
        }
        definition
    };
    assert_eq!(codes(&unrolled(6)), ["too-large"]);
    let largest =
        Workflow::compile_package(Source::new("flow", &unrolled(5).to_string()), None, &read_file).unwrap();
    assert_eq!(largest.package.unwrap().graph.executions.len(), 256);
}

#[test]
fn no_damage_to_a_definition_panics() {
    let original = std::fs::read_to_string(Path::new(EXAMPLES).join("fix-issue/WORKFLOW.yaml")).unwrap();
    let words: Vec<&str> = original.split_inclusive([' ', '\n']).collect();
    let mut dice = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..400 {
        let mut damaged = words.clone();
        for _ in 0..dice.usize(1..4) {
            let solid = |dice: &mut fastrand::Rng| {
                std::iter::repeat_with(|| dice.usize(..words.len())).find(|&at| words[at] != " ").unwrap()
            };
            damaged[solid(&mut dice)] = words[solid(&mut dice)];
        }
        match Workflow::compile_package(Source::new("flow", &damaged.concat()), None, &read_file) {
            Ok(_) => accepted += 1,
            Err(rejection) => assert_says(&rejection.to_string(), &["error"]),
        }
    }
    assert!((1..400).contains(&accepted), "{accepted}");
}

#[test]
fn the_published_schema_is_the_one_that_checks() {
    let published = include_str!("../../../../schemas/workflow-v1.json");
    let is_current = serde_json::from_str::<Value>(published).unwrap() == *package::json_schema();
    assert!(is_current, "run `kinflow init --schema > schemas/workflow-v1.json`");
}

#[test]
fn the_example_that_a_model_is_shown_is_valid() {
    let blocks: Vec<_> = PACKAGE_INSTRUCTIONS.split("```").filter_map(|part| part.split_once('\n')).collect();
    PackageDraft::from_blocks(&blocks).unwrap();
    assert_says(&PackageDraft::from_blocks(&blocks[..2]).err().unwrap().to_string(), &["`yaml` block"]);
}

#[test]
fn a_decision_packet_has_a_largest_size() {
    assert_says(&package::check_packet(&format!("{{}}{}", " ".repeat(65_535))).unwrap_err(), &["65536"]);
}

#[test]
fn a_node_that_needs_two_routes_of_one_choice_gets_a_warning() {
    let warnings = |join: &str| {
        let nodes = [
            chooser("pick", "x", ["l", "r"]),
            repeat("left", 2, "x"),
            reader("right", "x"),
            agent("meet", "x", json!({"join": join})),
            reader("last", "x"),
        ];
        let text = definition(&nodes, "pick>left?l pick>right?r left>meet right>meet meet>last pick>last")
            .to_string();
        check(&text).unwrap().warnings().into_iter().map(|warning| warning.message).collect::<Vec<_>>()
    };
    assert_eq!(warnings("all"), ["`meet` never runs: it needs `pick` to choose both `l` and `r`"]);
    assert_eq!(warnings("any"), [""; 0]);
}
