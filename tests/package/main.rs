//! `WORKFLOW.yaml` packages. Needs `git` installed.

#[path = "../common/mod.rs"]
mod common;

mod approvals;
mod checks;
mod files;
mod nodes;
mod real_programs;
mod revisions;
mod scheduling;

use std::time::Duration;

use common::mock_model::{MockModel, Response};
use common::{Finished, Sandbox, Started};
use serde_json::{Value, json};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/packages");
const FOLDER: &str = ".agents/workflows/flow";

/// A node that is a read-only agent with a text output, but for what `more` says.
fn agent(id: &str, prompt: &str, more: Value) -> Value {
    let mut node =
        json!({"id": id, "kind": "agent", "runtime": "codex", "access": "read_only", "prompt": prompt});
    node["output"] = json!({"type": "text"});
    for (field, value) in more.as_object().into_iter().flatten() {
        node[field] = value.clone();
    }
    node.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    node
}

fn reader(id: &str, prompt: &str) -> Value {
    agent(id, prompt, Value::Null)
}

fn chooser(id: &str, prompt: &str, choices: [&str; 2]) -> Value {
    agent(id, prompt, json!({"output": {"type": "choice", "choices": choices}}))
}

fn approval(id: &str) -> Value {
    json!({"id": id, "kind": "approval", "question": "Go on?"})
}

/// From words such as `a>b`, `a>b:input` and `a>b?choice`.
fn edges(text: &str) -> Value {
    let edge = |word: &str| {
        let (word, choice) = word.split_once('?').map_or((word, None), |(word, choice)| (word, Some(choice)));
        let (word, input) = word.split_once(':').map_or((word, None), |(word, input)| (word, Some(input)));
        let (from, to) = word.split_once('>').unwrap();
        let mut edge = json!({"from": from, "to": to, "input": input, "when": choice.map(|choice| json!({"choice": choice}))});
        edge.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        edge
    };
    text.split_whitespace().map(edge).collect()
}

fn definition(nodes: &[Value], edges_text: &str) -> Value {
    json!({"schemaVersion": 1, "workflow": {"id": "flow", "name": "Flow"}, "nodes": nodes, "edges": edges(edges_text)})
}

/// `work`, `review` and `decide`, where the review is the feedback.
fn repeat(id: &str, iterations: u8, decision_prompt: &str) -> Value {
    let nodes = [
        reader("work", "count work"),
        reader("review", "count review"),
        chooser("decide", decision_prompt, ["pass", "revise"]),
    ];
    json!({
        "id": id, "kind": "loop", "maxIterations": iterations,
        "body": {"nodes": nodes, "edges": edges("work>review:draft review>decide")},
        "decision": {"node": "decide", "passChoice": "pass", "reviseChoice": "revise"},
        "feedback": {"from": "review", "to": "work", "input": "notes"},
        "result": {"node": "work"},
    })
}

/// A sandbox with the package `flow`, and a model that each prompt steers by its first line.
struct Trial {
    sandbox: Sandbox,
    model: MockModel,
}

impl Trial {
    fn new(nodes: &[Value], edges_text: &str) -> Self {
        Self::of(&definition(nodes, edges_text))
    }

    fn of(definition: &Value) -> Self {
        let trial = Self { sandbox: Sandbox::new(), model: model() };
        trial.write(FOLDER, &format!("{definition:#}"));
        trial
    }

    fn write(&self, folder: &str, definition: &str) {
        self.sandbox.write(
            format!("{folder}/WORKFLOW.md"),
            "---\nname: flow\ndescription: A test.\n---\nGuidance.\n",
        );
        self.sandbox.write(format!("{folder}/WORKFLOW.yaml"), definition);
    }

    fn start(&self, more: &[&str]) -> Started {
        Started::new(
            self.sandbox
                .command(&["run", "flow", "--yes", "--json"])
                .args(self.model.flags("openai"))
                .args(more),
        )
    }

    fn run(&self, more: &[&str]) -> Finished {
        self.start(more).finish()
    }

    fn runs(&self, verb: &str, run_id: &str) -> Finished {
        self.sandbox.kinflow(&["runs", verb, run_id, "--json"])
    }

    /// The prompt of each conversation that began, in order.
    fn prompts(&self) -> Vec<String> {
        let is_opening = |seen: &common::mock_model::Seen| {
            !seen.is_forced() && seen.user_texts().len() == 1 && seen.tool_results().is_empty()
        };
        self.model.seen().into_iter().filter(is_opening).map(|seen| seen.prompt()).collect()
    }

    fn first_lines(&self) -> Vec<String> {
        self.prompts().iter().map(|prompt| prompt.lines().next().unwrap().to_owned()).collect()
    }
}

fn model() -> MockModel {
    let counts = std::sync::Mutex::new(std::collections::HashMap::<String, usize>::new());
    MockModel::start(move |seen| {
        let prompt = seen.prompt();
        let line = prompt.lines().next().unwrap_or_default();
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        let count =
            *counts.lock().unwrap().entry(line.to_owned()).and_modify(|count| *count += 1).or_insert(1);
        match (verb, seen.tool_results().pop()) {
            (_, Some(result)) => Response::text(result),
            ("count", _) => Response::text(format!("{rest} {count}")),
            ("choose", _) => {
                let choices: Vec<_> = rest.split(' ').collect();
                Response::text(json!({"choice": choices[(count - 1) % choices.len()]}).to_string())
            }
            ("mend", _) if prompt.contains("was refused") => Response::text(rest),
            ("mend", _) => Response::text("no JSON here"),
            ("long", _) => Response::text("x".repeat(rest.parse().unwrap())),
            ("read", _) => Response::call("read_file", json!({"path": rest})),
            ("write", _) => Response::call("write_file", json!({"path": rest, "content": "made"})),
            ("shell", _) => Response::call("shell", json!({"command": rest})),
            ("delegate", _) => Response::call("task", json!({"prompt": rest, "subagent_type": "coder"})),
            ("fail", _) => Response::status(400, "the prompt is bad"),
            ("flaky", _) if count <= rest.parse().unwrap() => Response::status(400, "not this time"),
            ("hang", _) if count == 1 => Response::text("late").after(Duration::from_secs(600)),
            _ => Response::text(if rest.is_empty() { verb } else { rest }),
        }
    })
}

/// The envelope at the end of a prompt.
#[track_caller]
fn inputs_of(prompt: &str) -> Value {
    let (_, block) = prompt.split_once("\n\nKILIN_RESOLVED_INPUTS_V1\n").expect("inputs");
    let envelope: Value = serde_json::from_str(block.lines().nth(1).unwrap()).unwrap();
    assert_eq!(envelope["version"], 1);
    envelope["inputs"].clone()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
