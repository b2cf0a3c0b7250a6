//! Resuming runs that edit, that were cut off, or whose files were changed. Needs `git` installed,
//! and a kernel that can confine commands.

#[path = "../common/mod.rs"]
mod common;

mod chains;
mod edits;
mod going_on;
mod live_files;
mod random_stops;
mod worktrees;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::mock_model::{MockModel, Response, Seen};
use common::{Finished, Sandbox, Started};
use serde_json::{Value, json};

/// A task for [`Bench`]'s model: the tool calls to make, one a turn. Its answer is their results.
fn task(calls: &[Value]) -> String {
    json!(calls).to_string()
}

fn read(path: &str) -> Value {
    json!(["read_file", {"path": path}])
}

fn write(path: &str, content: &str) -> Value {
    json!(["write_file", {"path": path, "content": content}])
}

/// Puts a line before the file's `END`. Made twice, it gives two lines.
fn insert(path: &str, line: &str) -> Value {
    json!(["edit_file", {"path": path, "old_string": "END", "new_string": format!("{line}\nEND")}])
}

fn shell(command: &str) -> Value {
    json!(["shell", {"command": command}])
}

/// The script's expression that calls an agent with this task and these options.
fn agent(calls: &[Value], options: &str) -> String {
    format!("agent({}, {options})", json!(task(calls)))
}

/// The calls that the latest task of a conversation names, and the results that it has so far.
fn task_of(seen: &Seen) -> (Vec<(String, Value)>, Vec<String>) {
    let calls_of = |prompt: &String| -> Vec<(String, Value)> {
        serde_json::from_str(prompt.lines().next().unwrap_or_default()).unwrap_or_default()
    };
    let mut tasks: Vec<_> = seen.user_texts().iter().map(calls_of).collect();
    let calls = tasks.pop().unwrap_or_default();
    (calls, seen.tool_results().split_off(tasks.iter().map(Vec::len).sum()))
}

fn follow_the_task(seen: &Seen) -> Response {
    let (calls, results) = task_of(seen);
    match calls.get(results.len()) {
        Some((tool, arguments)) => Response::call(tool, arguments),
        None => Response::text(format!("did: {}", results.join("|"))),
    }
}

type Interference = Box<dyn FnMut(&Seen) -> Option<Response> + Send>;

/// A repository, and a model that follows tasks.
struct Bench {
    sandbox: Sandbox,
    model: MockModel,
    interference: Arc<Mutex<Option<Interference>>>,
}

impl std::ops::Deref for Bench {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Bench {
    /// With `a.txt`, `b.txt` and `c.txt` committed, and `ignored/` and `.env` ignored.
    fn new() -> Self {
        let (sandbox, interference) = (Sandbox::new(), Arc::new(Mutex::new(None::<Interference>)));
        sandbox.write("b.txt", "END\n");
        sandbox.write("c.txt", "END\n");
        sandbox.write(".gitignore", "ignored/\n.env\n");
        sandbox.make_repository();
        let shared = interference.clone();
        let model = MockModel::start(move |seen| {
            let other = shared.lock().unwrap().as_mut().and_then(|interfere| interfere(seen));
            other.unwrap_or_else(|| follow_the_task(seen))
        });
        Self { sandbox, model, interference }
    }

    /// Answers in the model's place the first request that `wanted` accepts.
    fn answer_once(&self, response: Response, wanted: impl Fn(&Seen) -> bool + Send + 'static) {
        let mut response = Some(response);
        *self.interference.lock().unwrap() = Some(Box::new(move |seen| response.take_if(|_| wanted(seen))));
    }

    /// Kills the run while it waits for the first request that `wanted` accepts.
    fn kill_at(&self, body: &str, wanted: fn(&Seen) -> bool) {
        self.answer_once(Response::text("too late").after(Duration::from_secs(600)), wanted);
        let (earlier, started) = (self.requests(), self.start(body, &[]));
        common::eventually("the request", || self.model.seen()[earlier..].iter().any(wanted).then_some(()));
        started.kill();
    }

    fn start(&self, body: &str, more: &[&str]) -> Started {
        let mode: &[&str] = if more.contains(&"--mode") { &[] } else { &["--mode", "auto"] };
        self.sandbox.start(&self.model, body, &[mode, more].concat())
    }

    #[track_caller]
    fn run(&self, body: &str) -> Finished {
        let done = self.start(body, &[]).finish();
        assert_eq!(done.ending(), ("done", 0), "{done:#?}");
        done
    }

    fn resume(&self, body: &str, more: &[&str]) -> Finished {
        self.start(body, &[&["--resume", "last"], more].concat()).finish()
    }

    fn requests(&self) -> usize {
        self.model.seen().len()
    }

    fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "by the user"]);
    }

    /// Why each live call of the newest run was not replayed.
    fn reasons(&self) -> String {
        let shown = self.kinflow(&["runs", "show", "last", "--json"]);
        let calls = shown.json["calls"].as_array().unwrap().iter();
        calls.filter_map(|call| call["not_replayed"].as_str()).collect::<Vec<_>>().join("\n")
    }

    /// Besides the user's own checkout.
    fn worktrees(&self) -> usize {
        self.git(&["worktree", "list"]).lines().count() - 1
    }
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
