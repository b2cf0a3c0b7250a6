//! One agent's CLI process, from its start to its answer.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::Notify;

use super::lender::Lender;
use super::{Launch, Route};
use crate::agent::conversation::{DoomLoopGuard, run_call};
use crate::agent::tools::{Supervised, Tool, ToolContext};
use crate::agent::wire::FaultKind;
use crate::agent::{AssistantMessage, Ending, Message, Progress, Supervisor, ToolCall, Usage};
use crate::lock;

const LONGEST_LINE: u64 = 64 << 20;
const ERROR_BYTES_KEPT: usize = 400;
const SIGNED_OUT: [&str; 4] = ["not logged in", "/login", "codex login", "providerautherror"];
const UNREACHABLE: [&str; 3] = ["connection refused", "connection failed", "connect to api"];
const SPENT: [&str; 3] = ["usage limit", "hit your limit", "quota exceeded"];

pub(super) struct Session<'a> {
    route: &'a Route<'a>,
    pub context: &'a ToolContext,
    supervisor: &'a dyn Supervisor,
    max_turns: u32,
    state: Mutex<State>,
    /// Woken by any sign of life, and by a verdict.
    stirred: Notify,
    /// Reads share it; any other lent call has it alone.
    turn_taking: tokio::sync::RwLock<()>,
}

#[derive(Default)]
struct State {
    transcript: Vec<Message>,
    guard: DoomLoopGuard,
    provider_failed: bool,
    process: ProcessState,
}

/// What starts afresh with each process.
#[derive(Default)]
struct ProcessState {
    verdict: Option<Result<String, Ending>>,
    reported: Usage,
    last_reply_id: String,
    turns: u32,
    fatal_retries: u32,
    wrote: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        route: &'a Route<'a>,
        context: &'a ToolContext,
        supervisor: &'a dyn Supervisor,
        max_turns: u32,
    ) -> Self {
        Self {
            route,
            context,
            supervisor,
            max_turns,
            state: Mutex::default(),
            stirred: Notify::new(),
            turn_taking: Default::default(),
        }
    }

    /// Runs the CLI once, and gives its last message.
    pub async fn ask(&self, system: &str, prompt: &str, tools: &[Arc<dyn Tool>]) -> Result<String, Ending> {
        let program = self.route.program;
        let not_started = |error: std::io::Error| {
            Ending::Failed(format!("`{}` did not start: {error}", program.executable))
        };
        self.state().process = ProcessState::default();
        self.record(Message::user(prompt));
        let (own, lent): (Vec<_>, Vec<_>) =
            tools.iter().cloned().partition(|tool| (program.has_own)(tool.name(), self.context));
        let lender =
            if lent.is_empty() { None } else { Some(Lender::open(lent).await.map_err(not_started)?) };
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("kinflow-")
            .permissions(private)
            .tempdir()
            .map_err(not_started)?;
        let launch = Launch {
            model: self.route.model.as_deref(),
            base_url: self.route.base_url,
            max_turns: self.max_turns,
            own_tools: &own.iter().map(|tool| tool.name()).collect::<Vec<_>>(),
            lender: lender.as_ref().map(|lender| (lender.url.as_str(), lender.token.as_str())),
            system_prompt: system,
            folder: folder.path(),
            context: self.context,
        };
        let mut process =
            Supervised::spawn(self.command(&launch).map_err(Ending::Fatal)?).map_err(not_started)?;
        let lending = async {
            match &lender {
                Some(lender) => lender.serve(self).await,
                None => std::future::pending().await,
            }
        };
        let verdict = tokio::select! {
            verdict = self.follow(&mut process.child, prompt) => verdict,
            ending = self.watch() => Err(ending),
            never = lending => match never {},
            () = self.context.cancel().cancelled() => Err(Ending::Cancelled),
        };
        let _ = process.stop().await;
        // A CLI that was stopped may have written without saying so.
        if self.state().process.wrote || (verdict.is_err() && own.iter().any(|tool| !tool.runs_together())) {
            self.context.record_write();
        }
        verdict
    }

    fn command(&self, launch: &Launch<'_>) -> Result<Command, String> {
        let root = self.context.workspace().root();
        let mut command = Command::new(self.route.program.find()?);
        command
            .current_dir(root)
            .env("PWD", root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // The lent tools and their token must not go through a proxy.
        let unproxied = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY"));
        let unproxied = unproxied.map_or("127.0.0.1".to_owned(), |hosts| {
            if hosts == "*" { hosts } else { format!("{hosts},127.0.0.1") }
        });
        command.env("no_proxy", &unproxied).env("NO_PROXY", &unproxied);
        (self.route.program.prepare)(&mut command, launch)?;
        Ok(command)
    }

    async fn follow(&self, child: &mut Child, prompt: &str) -> Result<String, Ending> {
        let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            // A CLI that ends without reading says why on its own.
            let _ = input?.write_all(prompt.as_bytes()).await;
            Some(())
        };
        let read = async {
            let (mut output, mut line) = (BufReader::new(output?), Vec::new());
            while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()? > 0 {
                if let Ok(event) = serde_json::from_slice::<Value>(&line) {
                    (self.route.program.read)(&event, self);
                }
                line.clear();
                self.stirred.notify_one();
            }
            Some(())
        };
        let (_, _, complaint) = tokio::join!(feed, read, last_words(errors));
        let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        if self.state().process.verdict.is_none() {
            self.fail(None, format!("it ended with no answer ({status}) {complaint}").trim_end());
        }
        self.state().process.verdict.take().unwrap_or(Err(Ending::Cancelled))
    }

    /// Ends when the agent has failed, or the CLI has been silent for too long.
    async fn watch(&self) -> Ending {
        loop {
            let is_silent =
                tokio::time::timeout(self.route.idle_timeout, self.stirred.notified()).await.is_err();
            if is_silent && self.turn_taking.try_write().is_ok() {
                self.fail(
                    None,
                    &format!(
                        "it was silent for {} s (--idle-timeout)",
                        self.route.idle_timeout.as_secs_f64()
                    ),
                );
            }
            if let Some(Err(ending)) = &self.state().process.verdict {
                return ending.clone();
            }
        }
    }

    /// Runs a lent tool, and gives its text and whether it failed.
    pub async fn call(&self, name: &str, arguments: String, tools: &[Arc<dyn Tool>]) -> (String, bool) {
        let is_over = self.state().process.verdict.as_ref().is_some_and(Result::is_err);
        if is_over {
            return ("error: this agent has been stopped".to_owned(), true);
        }
        let call =
            ToolCall { id: format!("lent_{:08x}", fastrand::u32(..)), name: name.to_owned(), arguments };
        let runs_together = tools.iter().any(|tool| tool.name() == name && tool.runs_together());
        let _turn = if runs_together {
            (Some(self.turn_taking.read().await), None)
        } else {
            (None, Some(self.turn_taking.write().await))
        };
        self.record_call(call.clone());
        let result = run_call(&call, tools, self.context, self.supervisor).await;
        self.conclude(call, result.clone());
        if !self.route.program.counts_turns {
            self.count_turn();
        }
        self.stirred.notify_one();
        match result {
            Message::Tool { text, failed, .. } => (text, failed),
            _ => Default::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn record(&self, message: Message) {
        self.supervisor.report(Progress::Message(&message));
        self.state().transcript.push(message);
    }

    pub fn record_call(&self, call: ToolCall) {
        self.record(Message::Assistant(AssistantMessage {
            calls: vec![call],
            ..AssistantMessage::default()
        }));
    }

    /// Records the result of one of the CLI's own calls. Lent ones are recorded as they run.
    pub fn record_result(&self, call_id: String, text: String, failed: bool) {
        let state = self.state();
        let mut calls = state.transcript.iter().rev().filter_map(|message| match message {
            Message::Assistant(message) => message.calls.first(),
            _ => None,
        });
        let Some(call) = calls.find(|call| call.id == call_id).cloned() else { return };
        drop(state);
        self.conclude(call, Message::tool(call_id, text, failed));
    }

    fn conclude(&self, call: ToolCall, result: Message) {
        let trips = self.state().guard.trips(&[call], std::slice::from_ref(&result));
        self.record(result);
        if trips {
            self.end(Ending::DoomLoop);
        }
    }

    pub fn report(&self, progress: Progress<'_>) {
        self.supervisor.report(progress);
    }

    pub fn say(&self, text: &Value) {
        if let Some(text) = text.as_str().filter(|text| !text.is_empty()) {
            self.supervisor.report(Progress::Text(text));
            self.record(Message::assistant(text));
        }
    }

    pub fn note_write(&self) {
        self.state().process.wrote = true;
        self.context.record_write();
    }

    /// Adds the usage of one reply, which a CLI may repeat under the same id.
    pub fn add_usage(&self, reply_id: &Value, usage: Usage) {
        let mut state = self.state();
        let id = reply_id.to_string();
        if std::mem::replace(&mut state.process.last_reply_id, id.clone()) != id {
            state.process.reported += usage;
            drop(state);
            self.supervisor.report(Progress::Usage(usage));
        }
    }

    /// Adds what the process's own total has beyond the replies so far.
    pub fn settle_usage(&self, total: Usage) {
        let reported = self.state().process.reported;
        let input_tokens = total.input_tokens.saturating_sub(reported.input_tokens);
        let output_tokens = total.output_tokens.saturating_sub(reported.output_tokens);
        self.add_usage(&"the total".into(), Usage { input_tokens, output_tokens, ..Usage::default() });
    }

    /// Counts a turn that called tools.
    pub fn count_turn(&self) {
        let mut state = self.state();
        state.process.turns += 1;
        if state.process.turns >= self.max_turns {
            drop(state);
            self.hit_turn_cap();
        }
    }

    pub fn hit_turn_cap(&self) {
        self.end(Ending::TurnCap(self.max_turns));
    }

    /// Ends the agent with `text`, or else with the last thing that it said.
    pub fn finish(&self, text: Option<&str>) {
        let mut state = self.state();
        let last = match state.transcript.last() {
            Some(Message::Assistant(message)) => message.text.as_str(),
            _ => "",
        };
        let answer = text.unwrap_or(last).to_owned();
        if !state.process.verdict.as_ref().is_some_and(Result::is_err) {
            state.process.verdict = Some(Ok(answer));
        }
    }

    pub fn end(&self, ending: Ending) {
        let verdict = &mut self.state().process.verdict;
        if !verdict.as_ref().is_some_and(Result::is_err) {
            *verdict = Some(Err(ending));
        }
        self.stirred.notify_one();
    }

    /// The CLIs retry even a bad key. One retry is let pass, since it may follow a refreshed sign-in.
    pub fn retrying(&self, status: Option<u64>, message: &str, delay: Duration) {
        self.supervisor.report(Progress::Waiting { delay, cause: message });
        let is_fatal = classify(status, message).ends_the_run();
        self.state().process.fatal_retries += u32::from(is_fatal);
        if is_fatal && self.state().process.fatal_retries > 1 {
            self.fail(status, message);
        }
    }

    pub fn fail(&self, status: Option<u64>, message: &str) {
        let (kind, program) = (classify(status, message), self.route.program);
        let said = format!(
            "{}: {}",
            program.provider,
            message.split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches('.')
        );
        self.state().provider_failed = kind.is_retried();
        self.end(match kind {
            FaultKind::BadKey | FaultKind::Forbidden => {
                Ending::Fatal(format!("{said}. Sign in with `{}`, or check its key", program.sign_in))
            }
            FaultKind::NotFound => Ending::Fatal(format!("{said}. Check --model or opts.model")),
            FaultKind::Unreachable => Ending::Fatal(format!("{said}. Check the network, and its address")),
            kind if kind.ends_the_run() => Ending::Fatal(said),
            _ => Ending::Failed(said),
        });
    }

    pub fn provider_failed(&self) -> bool {
        self.state().provider_failed
    }

    pub fn prose(&self) -> String {
        Message::prose_of(&self.state().transcript)
    }

    pub fn into_transcript(self) -> Vec<Message> {
        std::mem::take(&mut self.state().transcript)
    }
}

fn classify(status: Option<u64>, message: &str) -> FaultKind {
    let text = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    match status.and_then(|status| u16::try_from(status).ok()) {
        _ if says(&SIGNED_OUT) => FaultKind::BadKey,
        _ if says(&SPENT) => FaultKind::QuotaExhausted,
        None if says(&UNREACHABLE) => FaultKind::Unreachable,
        status => FaultKind::of(status.unwrap_or(500), message),
    }
}

/// The last whole lines of a stream.
async fn last_words(stream: Option<impl AsyncRead + Unpin>) -> String {
    let Some(mut stream) = stream else { return String::new() };
    let (mut kept, mut was_cut) = (Vec::new(), false);
    while stream.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        was_cut |= kept.drain(..kept.len().saturating_sub(ERROR_BYTES_KEPT)).next().is_some();
    }
    // A word that was cut might be the end of a key.
    String::from_utf8_lossy(&kept).split_whitespace().skip(usize::from(was_cut)).collect::<Vec<_>>().join(" ")
}

/// The sum of the counts at these JSON pointers.
pub(super) fn tokens(usage: &Value, pointers: &[&str]) -> u64 {
    pointers.iter().filter_map(|pointer| usage.pointer(pointer)?.as_u64()).fold(0, u64::saturating_add)
}
