//! `WORKFLOW.yaml` packages. Needs `git` installed.

#[path = "../common/mod.rs"]
mod common;

mod approvals;
mod definitions;
mod files;
mod nodes;
mod real_programs;
mod revisions;

use std::time::Duration;

use common::mock_model::{MockModel, Response};
use common::{Finished, Sandbox, Started};
use definitions::{EXAMPLES, agent, approval, assert_says, chooser, definition, reader, repeat};
use serde_json::{Value, json};

const FOLDER: &str = ".agents/workflows/flow";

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
