//! A model server on loopback whose replies a closure decides. It speaks the chat-completions,
//! messages and responses wires, streamed.
//!
//! ```ignore
//! let model = MockModel::start(|seen| match seen.tool_results().as_slice() {
//!     [] => Response::call("read_file", json!({"path": "a.txt"})),
//!     results => Response::text(results.join("\n")),
//! });
//! kinflow.args(model.flags("openai"));
//! ```

// Each test binary uses a part of it.
#![allow(dead_code)]

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const WIRES: [&str; 2] = ["openai", "anthropic"];
/// What each reply says that it used.
pub const INPUT_TOKENS: u64 = 100;
pub const OUTPUT_TOKENS: u64 = 10;

/// A request that the server got.
#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// How many earlier requests had the same prompt.
    pub earlier: usize,
    /// The requests being answered, this one included.
    pub in_flight: usize,
    pub at: Instant,
}

fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Seen {
    fn messages(&self) -> impl Iterator<Item = &Value> {
        items(&self.body["messages"]).chain(items(&self.body["input"]))
    }

    pub fn user_texts(&self) -> Vec<String> {
        let texts = self
            .messages()
            .filter(|message| message["role"] == "user")
            .map(|message| text_of(&message["content"]));
        texts.filter(|text| !text.is_empty()).collect()
    }

    /// The first user message.
    pub fn prompt(&self) -> String {
        self.user_texts().into_iter().next().unwrap_or_default()
    }

    pub fn system(&self) -> String {
        let inline =
            self.messages().filter(|message| message["role"] == "system" || message["role"] == "developer");
        [&self.body["system"], &self.body["instructions"]]
            .into_iter()
            .chain(inline.map(|message| &message["content"]))
            .map(text_of)
            .collect()
    }

    pub fn tool_results(&self) -> Vec<String> {
        let parts =
            self.messages().flat_map(|message| [message].into_iter().chain(items(&message["content"])));
        let results = parts.filter_map(|part| match part["type"].as_str().or(part["role"].as_str())? {
            "tool" | "tool_result" => Some(&part["content"]),
            "function_call_output" | "custom_tool_call_output" => Some(&part["output"]),
            _ => None,
        });
        results.map(text_of).collect()
    }

    pub fn tool_names(&self) -> Vec<String> {
        let name = |tool: &Value| {
            text_of(tool.pointer("/function/name").or(tool.get("name")).unwrap_or(&tool["type"]))
        };
        items(&self.body["tools"]).map(name).collect()
    }

    /// Whether it demands a call of `structured_output`.
    pub fn is_forced(&self) -> bool {
        matches!(self.body["tool_choice"]["type"].as_str(), Some("function" | "tool"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Response {
    text: String,
    /// Each with its arguments as text.
    calls: Vec<(String, String)>,
    /// A status, a content type and a body, in place of a reply.
    raw: Option<(u16, String, String)>,
    headers: Vec<(String, String)>,
    delay: Duration,
    hits_limit: bool,
    interruption: Option<Interruption>,
}

/// What happens after a reply's content, in place of its closing events.
#[derive(Clone, Debug)]
pub enum Interruption {
    /// The connection drops before the reply begins.
    HangUp,
    /// The connection drops.
    Cut,
    /// The body ends in good order.
    EarlyEnd,
    /// Nothing more is sent.
    Silence,
    /// This is sent again and again.
    Repeat(&'static str),
    /// This error object is sent as an event.
    Error(Value),
}

impl Response {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(tool: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// The answer to a request that [`Seen::is_forced`].
    pub fn structured(json: impl ToString) -> Self {
        Self::call("structured_output", json)
    }

    pub fn status(status: u16, message: &str) -> Self {
        Self::raw(
            status,
            "application/json",
            json!({"type": "error", "error": {"type": "mock", "message": message}}),
        )
    }

    pub fn raw(status: u16, content_type: &str, body: impl ToString) -> Self {
        Self { raw: Some((status, content_type.to_owned(), body.to_string())), ..Self::default() }
    }

    pub fn and_call(mut self, tool: &str, arguments: impl ToString) -> Self {
        self.calls.push((tool.to_owned(), arguments.to_string()));
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Says that the reply stopped at the length limit.
    pub fn at_limit(self) -> Self {
        Self { hits_limit: true, ..self }
    }

    pub fn interrupted(self, interruption: Interruption) -> Self {
        Self { interruption: Some(interruption), ..self }
    }

    fn stop_reason(&self, [plain, call, limit]: [&'static str; 3]) -> &'static str {
        if self.hits_limit {
            limit
        } else if self.calls.is_empty() {
            plain
        } else {
            call
        }
    }

    /// The events with the content, and those that close the reply.
    fn chat_events(&self, turn: usize) -> (Vec<Value>, Vec<Value>) {
        let chunk = |delta: Value| json!({"id": "mock", "choices": [{"index": 0, "delta": delta}]});
        let mut events = vec![chunk(json!({"role": "assistant", "content": null}))];
        events.extend(halves(&self.text).map(|piece| chunk(json!({"content": piece}))));
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let opening = json!({"index": index, "id": format!("call_{turn}_{index}"), "type": "function", "function": {"name": name}});
            let pieces =
                halves(arguments).map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            events
                .extend([opening].into_iter().chain(pieces).map(|call| chunk(json!({"tool_calls": [call]}))));
        }
        let reason = self.stop_reason(["stop", "tool_calls", "length"]);
        let usage = json!({"choices": [], "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}});
        (
            events,
            vec![
                json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}),
                usage,
                "[DONE]".into(),
            ],
        )
    }

    fn messages_events(&self, turn: usize) -> (Vec<Value>, Vec<Value>) {
        let usage =
            json!({"input_tokens": INPUT_TOKENS - 30, "cache_read_input_tokens": 30, "output_tokens": 1});
        let message = json!({"id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage});
        let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        let text = (json!({"type": "text", "text": ""}), "text_delta", "text", &self.text);
        let calls = self.calls.iter().enumerate().map(|(index, (name, arguments))| {
            let block =
                json!({"type": "tool_use", "id": format!("call_{turn}_{index}"), "name": name, "input": {}});
            (block, "input_json_delta", "partial_json", arguments)
        });
        let blocks = [text].into_iter().filter(|_| !self.text.is_empty()).chain(calls);
        for (index, (block, kind, field, content)) in blocks.enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            let delta = |piece| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}});
            events.extend(halves(content).map(delta));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let stop = json!({"stop_reason": self.stop_reason(["end_turn", "tool_use", "max_tokens"])});
        let last = json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}});
        (events, vec![last, json!({"type": "message_stop"})])
    }

    fn responses_events(&self, turn: usize) -> (Vec<Value>, Vec<Value>) {
        let text = json!({"type": "message", "id": format!("msg_{turn}"), "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": self.text, "annotations": []}]});
        let calls = self.calls.iter().enumerate().map(|(index, (name, arguments))| {
            let mut call = json!({"type": "function_call", "call_id": format!("call_{turn}_{index}"), "name": name, "arguments": arguments});
            // `namespace.name`, for a tool in a namespace.
            if let Some((namespace, name)) = name.split_once('.') {
                (call["namespace"], call["name"]) = (namespace.into(), name.into());
            }
            call
        });
        let items = [text].into_iter().filter(|_| !self.text.is_empty()).chain(calls);
        let mut events = vec![json!({"type": "response.created", "response": {"id": "mock"}})];
        events.extend(
            halves(&self.text).map(|piece| json!({"type": "response.output_text.delta", "delta": piece})),
        );
        events.extend(items.map(|item| json!({"type": "response.output_item.done", "item": item})));
        let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS});
        let kind = self.stop_reason(["response.completed", "response.completed", "response.incomplete"]);
        let details = self.hits_limit.then(|| json!({"reason": "max_output_tokens"}));
        (
            events,
            vec![
                json!({"type": kind, "response": {"id": "mock", "usage": usage, "incomplete_details": details}}),
            ],
        )
    }
}

fn halves(text: &str) -> impl Iterator<Item = &str> {
    <[&str; 2]>::from(text.split_at(text.floor_char_boundary(text.len() / 2)))
        .into_iter()
        .filter(|half| !half.is_empty())
}

struct State {
    respond: Box<dyn Fn(&Seen) -> Response + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    in_flight: AtomicUsize,
    connections: AtomicUsize,
    is_stopped: AtomicBool,
}

pub struct MockModel {
    address: SocketAddr,
    state: Arc<State>,
}

impl MockModel {
    /// `respond` runs on the request's own thread, so it may block.
    pub fn start(respond: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            respond: Box::new(respond),
            seen: Mutex::default(),
            in_flight: AtomicUsize::new(0),
            connections: AtomicUsize::new(0),
            is_stopped: AtomicBool::new(false),
        });
        let model = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.is_stopped.load(SeqCst)) {
                state.connections.fetch_add(1, SeqCst);
                let state = state.clone();
                std::thread::spawn(move || serve(&state, stream));
            }
        });
        model
    }

    /// Answers every prompt with `re: ` and the prompt.
    pub fn echo() -> Self {
        Self::start(|seen| Response::text(format!("re: {}", seen.prompt())))
    }

    pub fn base_url(&self, wire: &str) -> String {
        format!("http://{}{}", self.address, if wire == "anthropic" { "" } else { "/v1" })
    }

    /// `--model` and `--base-url`, for one of [`WIRES`].
    pub fn flags(&self, wire: &str) -> [String; 4] {
        ["--model".to_owned(), format!("{wire}:mock"), "--base-url".to_owned(), self.base_url(wire)]
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().unwrap().clone()
    }

    /// The most requests that were being answered at one time.
    pub fn peak(&self) -> usize {
        self.seen().iter().map(|seen| seen.in_flight).max().unwrap_or(0)
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }

    /// Blocks until a request's prompt holds `text`.
    pub fn wait_for(&self, text: &str) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.seen().iter().any(|seen| seen.user_texts().concat().contains(text)) {
            assert!(Instant::now() < deadline, "the model never saw {text:?}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for MockModel {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, SeqCst);
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

fn read_request(reader: &mut BufReader<TcpStream>) -> Option<Seen> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        reader.read_until(b'\n', &mut head).ok().filter(|count| *count > 0)?;
    }
    let mut fields = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut fields);
    request.parse(&head).ok()?;
    let field = |each: &httparse::Header<'_>| {
        (each.name.to_lowercase(), String::from_utf8_lossy(each.value).into_owned())
    };
    let headers: HashMap<_, _> = request.headers.iter().map(field).collect();
    let mut body = vec![0; headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
    reader.read_exact(&mut body).ok()?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Some(Seen { path: request.path?.to_owned(), headers, body, earlier: 0, in_flight: 0, at: Instant::now() })
}

fn serve(state: &State, mut stream: TcpStream) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    loop {
        let mut seen = read_request(&mut reader)?;
        seen.in_flight = state.in_flight.fetch_add(1, SeqCst) + 1;
        keep_for_validation(&seen);
        let turn = {
            let (mut all, prompt) = (state.seen.lock().unwrap(), seen.prompt());
            seen.earlier = all.iter().filter(|earlier| earlier.prompt() == prompt).count();
            all.push(seen.clone());
            all.len()
        };
        let response = (state.respond)(&seen);
        std::thread::sleep(response.delay);
        state.in_flight.fetch_sub(1, SeqCst);
        if matches!(response.interruption, Some(Interruption::HangUp)) {
            return None;
        }
        let (status, content_type, body) = response.raw.clone().unwrap_or_else(|| {
            (200, "text/event-stream".to_owned(), event_stream(&response, &seen.path, turn))
        });
        let headers: String =
            response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let chunk = if body.is_empty() { String::new() } else { format!("{:x}\r\n{body}\r\n", body.len()) };
        write!(stream, "HTTP/1.1 {status} Mock\r\ncontent-type: {content_type}\r\ntransfer-encoding: chunked\r\n{headers}\r\n{chunk}").ok()?;
        match response.interruption {
            Some(Interruption::Cut) => return None,
            // Returns when the client hangs up.
            Some(Interruption::Silence) => return reader.fill_buf().ok().map(drop),
            Some(Interruption::Repeat(text)) => loop {
                write!(stream, "{:x}\r\n{text}\r\n", text.len()).ok()?;
                std::thread::sleep(Duration::from_millis(5));
            },
            _ => stream.write_all(b"0\r\n\r\n").ok()?,
        }
    }
}

/// scripts/test-wires names a folder for the bodies that kinflow sends, and checks them against the SDKs.
fn keep_for_validation(seen: &Seen) {
    let is_kinflow = seen.headers.get("user-agent").is_some_and(|agent| agent.starts_with("kinflow/"));
    if let Some(folder) =
        std::env::var_os("KINFLOW_TEST_BODIES").filter(|_| is_kinflow && seen.body.is_object())
    {
        let file = std::path::Path::new(&folder).join(format!("{:016x}.json", fastrand::u64(..)));
        std::fs::write(file, json!({"path": seen.path, "body": seen.body}).to_string()).unwrap();
    }
}

fn event_stream(response: &Response, path: &str, turn: usize) -> String {
    let (mut events, closing) = match path {
        _ if path.contains("/messages") || path.contains("/models/") => response.messages_events(turn),
        _ if path.contains("/responses") => response.responses_events(turn),
        _ => response.chat_events(turn),
    };
    match &response.interruption {
        None => events.extend(closing),
        Some(Interruption::Error(error)) => events.push(json!({"type": "error", "error": error})),
        Some(_) => {}
    }
    let render = |event: &Value| match (event.as_str(), event["type"].as_str()) {
        (Some(word), _) => format!("data: {word}\n\n"),
        (None, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    };
    events.iter().map(render).collect()
}
