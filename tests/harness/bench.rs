//! A model that does as it is told, and the least of an MCP client.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::mock_model::{Interruption, MockModel, Response, Seen};
use crate::common::{Finished, Sandbox, Started, eventually, script};

pub const OLD: &str = "2025-06-18";
pub const NEW: &str = "2026-07-28";

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// A message that makes the [`Puppet`] call these tools in one reply, and answer with their results.
pub fn calling(calls: &[(&str, Value)]) -> String {
    json!(calls).to_string()
}

/// Obeys its latest message: [`calling`], or a word below. Anything else is echoed after `re: `.
pub struct Puppet {
    pub model: MockModel,
    is_released: Arc<AtomicBool>,
}

impl Puppet {
    pub fn start() -> Self {
        let is_released = Arc::new(AtomicBool::new(false));
        let latch = is_released.clone();
        Self { model: MockModel::start(move |seen| respond(seen, &latch)), is_released }
    }

    /// Lets the answers to `hold` go.
    pub fn release(&self) {
        self.is_released.store(true, SeqCst);
    }

    pub fn last_request(&self) -> Seen {
        self.model.seen().pop().unwrap()
    }
}

impl Drop for Puppet {
    fn drop(&mut self) {
        self.release();
    }
}

fn respond(seen: &Seen, is_released: &AtomicBool) -> Response {
    let said = seen.user_texts().pop().unwrap_or_default();
    let line = said.split("\n\n<system-reminder>").next().unwrap().lines().last().unwrap_or_default();
    if let Ok(calls) = serde_json::from_str::<Vec<(String, Value)>>(line) {
        let results = seen.tool_results();
        let last = seen.body["messages"].as_array().unwrap().last().unwrap();
        // This wire carries a result's pictures in a user message.
        return match last["role"] == "tool" || last["content"].to_string().contains("image_url") {
            true => Response::text(results[results.len() - calls.len()..].join("\n")),
            false => calls
                .iter()
                .fold(Response::default(), |reply, (tool, arguments)| reply.and_call(tool, arguments)),
        };
    }
    match line.split(' ').next().unwrap() {
        "hold" => eventually("the release", || is_released.load(SeqCst).then_some(())),
        "refuse" => return Response::status(400, "no such luck"),
        "break" => return Response::text("half an answer").interrupted(Interruption::Cut),
        "loop" => return Response::text("looking").and_call("ls", json!({})),
        "long" => return Response::text("é".repeat(20_000) + "THE END"),
        _ => {}
    }
    Response::text(format!("re: {line}"))
}

pub struct Client {
    server: Started,
    input: ChildStdin,
    lines: mpsc::Receiver<Value>,
    meta: Value,
    last_id: u64,
    /// The result that each question gets. None: the client has no elicitation.
    pub answer: Option<Value>,
    pub questions: Vec<String>,
    /// The fields of each question.
    pub forms: Vec<Value>,
    pub progress: Vec<Value>,
}

#[derive(Debug)]
pub struct Reply {
    pub text: String,
    pub is_error: bool,
    pub raw: Value,
}

impl Reply {
    /// What follows the heading of a run's reply.
    #[track_caller]
    pub fn result(&self) -> &str {
        self.text.split_once("\n\n").unwrap_or_else(|| panic!("{self:?}")).1
    }

    #[track_caller]
    pub fn run_id(&self) -> String {
        self.text.split_once("run_id: ").unwrap_or_else(|| panic!("{self:?}")).1[..14].to_owned()
    }
}

pub fn accept() -> Option<Value> {
    Some(json!({"action": "accept", "content": {"approve": true}}))
}

impl Client {
    pub fn start(sandbox: &Sandbox, puppet: &Puppet, flags: &[&str]) -> Self {
        Self::speaking(OLD, None, sandbox, puppet, flags)
    }

    pub fn speaking(
        version: &str,
        answer: Option<Value>,
        sandbox: &Sandbox,
        puppet: &Puppet,
        flags: &[&str],
    ) -> Self {
        let mut command = sandbox.command(&["mcp"]);
        let mut server =
            Started::new(command.args(puppet.model.flags("openai")).args(flags).stdin(Stdio::piped()));
        let (input, output) = (server.child().stdin.take().unwrap(), server.child().stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .try_for_each(|line| sender.send(serde_json::from_str(&line.unwrap()).unwrap()))
        });
        let capabilities = if answer.is_some() { json!({"elicitation": {}}) } else { json!({}) };
        let info = json!({"name": "test", "version": "1"});
        let meta = json!({"progressToken": "p"});
        let mut client = Self {
            server,
            input,
            lines,
            meta,
            last_id: 0,
            answer,
            questions: Vec::new(),
            forms: Vec::new(),
            progress: Vec::new(),
        };
        if version == NEW {
            for (key, value) in [
                ("protocolVersion", json!(version)),
                ("clientInfo", info),
                ("clientCapabilities", capabilities),
            ] {
                client.meta[format!("io.modelcontextprotocol/{key}")] = value;
            }
            client.request("server/discover", json!({}));
        } else {
            client.request(
                "initialize",
                json!({"protocolVersion": version, "capabilities": capabilities, "clientInfo": info}),
            );
            client.send(json!({"method": "notifications/initialized"}));
        }
        client
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.input, "{message}").unwrap();
    }

    pub fn begin(&mut self, method: &str, mut parameters: Value) -> u64 {
        self.last_id += 1;
        parameters["_meta"] = self.meta.clone();
        self.send(json!({"id": self.last_id, "method": method, "params": parameters}));
        self.last_id
    }

    /// The result, or the error.
    pub fn finish(&mut self, id: u64) -> Value {
        loop {
            let mut message = self.lines.recv_timeout(Duration::from_secs(60)).unwrap();
            match message["method"].as_str() {
                Some("notifications/progress") => self.progress.push(message["params"].take()),
                Some("elicitation/create") => {
                    let result = self.answer_to(&message);
                    self.send(json!({"id": message["id"], "result": result}));
                }
                None if message["id"] == id => {
                    return message.get("error").unwrap_or(&message["result"]).clone();
                }
                _ => {}
            }
        }
    }

    fn answer_to(&mut self, request: &Value) -> Value {
        self.questions.push(request["params"]["message"].as_str().unwrap().to_owned());
        self.forms.push(request["params"]["requestedSchema"]["properties"].clone());
        self.answer.clone().unwrap()
    }

    pub fn request(&mut self, method: &str, parameters: Value) -> Value {
        let id = self.begin(method, parameters);
        self.finish(id)
    }

    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let mut parameters = json!({"name": tool, "arguments": arguments});
        for _ in 0..10 {
            let raw = self.request("tools/call", parameters.clone());
            let Some(requests) = raw["inputRequests"].as_object() else {
                let text = raw["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{raw}")).to_owned();
                return Reply { text, is_error: raw["isError"] == true, raw };
            };
            parameters["inputResponses"] =
                requests.iter().map(|(key, request)| (key.clone(), self.answer_to(request))).collect();
            parameters["requestState"] = raw["requestState"].clone();
        }
        panic!("a real client would have given up on so many questions");
    }

    pub fn workflow(&mut self, body: &str) -> Reply {
        self.call("workflow", json!({"script": script(body)}))
    }

    /// Calls `workflow_wait` for as long as the run goes on.
    pub fn wait_out(&mut self, mut reply: Reply) -> Reply {
        while reply.text.contains("call workflow_wait") {
            reply = self.call("workflow_wait", json!({"run_id": reply.run_id()}));
        }
        reply
    }

    pub fn hang_up(self) -> Finished {
        drop(self.input);
        self.server.finish()
    }
}
