//! One agent on a CLI: the processes that it takes to get an answer.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{Notify, RwLock};

use super::lender::Lender;
use super::observed::{Observed, ProcessEnd};
use super::{Launch, Route, StderrTail, recap};
use crate::agent::conversation::MOST_CONTINUATIONS;
use crate::agent::conversation::{ASK_AGAIN, CONTINUE, run_call};
use crate::agent::tools::{Supervised, ToolContext, Toolset, timeout_awake};
use crate::agent::wire::{Caller, wait_out_limit};
use crate::agent::{Control, Ending, Message, Setup, Supervisor, ToolCall, Usage};
use crate::lock;

const LONGEST_LINE: u64 = 64 << 20;

/// A CLI that still names an end after so many waits with no work between is not believed.
const MOST_FRUITLESS_WAITS: u32 = 3;

pub(super) struct Session<'a> {
    route: &'a Route<'a>,
    setup: &'a Setup,
    context: &'a ToolContext,
    /// Records what the process itself may read and write. It is apart from `context` because the
    /// limits on the web go by what the model has seen, which the events tell exactly.
    pub process_context: ToolContext,
    supervisor: &'a dyn Supervisor,
    observed: Mutex<Observed<'a>>,
    /// Woken by each event and each lent call.
    activity: Notify,
    /// Held while the CLI waits for kinflow. Reads share it, and any other lent call has it alone.
    in_call: RwLock<()>,
}

/// What a CLI is asked.
pub(super) struct Task<'a> {
    pub system_prompt: &'a str,
    /// The earlier messages of its thread.
    pub earlier: &'a [Message],
    pub prompt: &'a str,
    /// None for no tools at all.
    pub tools: Option<&'a Toolset>,
}

impl<'a> Session<'a> {
    pub fn new(
        route: &'a Route<'a>,
        setup: &'a Setup,
        context: &'a ToolContext,
        control: &'a Control,
    ) -> Self {
        let (process_context, supervisor) =
            (control.tool_context(context.label()), control.supervisor.as_ref());
        let observed = Mutex::new(Observed::new(route, context, supervisor, setup.profile.max_turns));
        Self {
            route,
            setup,
            context,
            process_context,
            supervisor,
            observed,
            activity: Notify::new(),
            in_call: RwLock::new(()),
        }
    }

    pub fn observed(&self) -> MutexGuard<'_, Observed<'a>> {
        lock(&self.observed)
    }

    /// Starts the CLI again to continue a cut reply, to ask once more for a missing one, and after
    /// a usage limit.
    pub async fn ask(&self, task: &Task<'_>) -> Result<String, Ending> {
        let first = self.observed().transcript.len();
        self.observed().record(Message::user(task.prompt));
        let (mut continuations, mut fruitless_waits, mut waited) = (0, 0, Duration::ZERO);
        loop {
            let (prompt, length_before) = {
                let transcript = &self.observed().transcript;
                let messages: Vec<_> = task.earlier.iter().chain(&transcript[first..]).collect();
                (recap::prompt_from(&messages), transcript.len())
            };
            let end = self.run_process(task, &prompt).await;
            let (until, cause) = {
                let mut observed = self.observed();
                match end {
                    ProcessEnd::Stopped(ending) => return Err(ending),
                    ProcessEnd::Cut if continuations == MOST_CONTINUATIONS => {
                        return Err(Ending::cut_at_limit());
                    }
                    ProcessEnd::Cut => {
                        continuations += 1;
                        observed.record(Message::user(CONTINUE));
                        continue;
                    }
                    ProcessEnd::Finished | ProcessEnd::Unfinished => {
                        match observed.answer.take().filter(|_| end == ProcessEnd::Finished) {
                            Some(answer) => return Ok(answer),
                            None if observed.was_asked_again => return Err(Ending::no_answer()),
                            None => observed.was_asked_again = true,
                        }
                        observed.record(Message::user(ASK_AGAIN));
                        continue;
                    }
                    ProcessEnd::UsageLimit { until, cause } => {
                        let has_worked = observed.transcript.len() > length_before;
                        fruitless_waits = if has_worked { 1 } else { fruitless_waits + 1 };
                        (until, cause)
                    }
                }
            };
            waited += Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            if waited > self.route.max_wait {
                return Err(Ending::Fatal(format!(
                    "{cause}. It ends at {until:.0}, later than --max-wait allows"
                )));
            }
            if fruitless_waits > MOST_FRUITLESS_WAITS {
                return Err(Ending::Fatal(cause));
            }
            let waiting =
                wait_out_limit(until, &cause, Caller { supervisor: self.supervisor, context: self.context });
            self.context.cancel().run_until_cancelled(waiting).await.ok_or(Ending::Cancelled)?;
        }
    }

    async fn run_process(&self, task: &Task<'_>, prompt: &str) -> ProcessEnd {
        let end = self.try_process(task, prompt).await.unwrap_or_else(ProcessEnd::Stopped);
        // A process that was stopped gave no total.
        self.observed().bill.settle(Usage::default());
        end
    }

    async fn try_process(&self, task: &Task<'_>, prompt: &str) -> Result<ProcessEnd, Ending> {
        let (program, context) = (self.route.program, self.context);
        let allowed = context.cancel().run_until_cancelled(self.supervisor.before_request()).await;
        allowed.and_then(Result::ok).ok_or(Ending::Cancelled)?;
        let not_started = |error: std::io::Error| {
            Ending::Failed(format!("`{}` did not start: {error}", program.executable))
        };
        self.observed().begin_process();

        let is_own = |tool: &&str| (program.has_own)(tool, context);
        let offered = task.tools.map(Toolset::offered).unwrap_or_default();
        let mut own_tools: Vec<_> = offered.iter().map(|tool| tool.name()).filter(is_own).collect();
        let lacks_search = task.tools.is_some() && context.settings().web.search.is_none();
        if lacks_search && program.has_web_search && self.setup.profile.allows("web_search") {
            own_tools.push("web_search");
        }
        let lent = offered.iter().filter(|tool| !own_tools.contains(&tool.name()));
        let lender = Lender::open(lent).await.map_err(not_started)?;
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("kinflow-")
            .permissions(private)
            .tempdir()
            .map_err(not_started)?;
        let launch = Launch {
            model: self.route.model.as_deref(),
            effort: self.setup.chosen_effort().or(self.route.effort),
            base_url: self.route.base_url,
            max_turns: self.setup.profile.max_turns,
            own_tools: &own_tools,
            lender: &lender,
            system_prompt: task.system_prompt,
            folder: folder.path(),
            context,
        };
        let command = self.command(&launch).map_err(|error| Ending::Fatal(error.to_string()))?;
        let mut watch = None;
        if launch.writes_unseen() {
            context.expect_unseen_writes().map_err(|error| Ending::Failed(error.to_string()))?;
            watch = Some(self.process_context.watch_command(program.executable).await);
        }
        let mut process = Supervised::spawn(command).map_err(not_started)?;
        let end = tokio::select! {
            // Events come first, so that a reply's usage is counted before its calls are served.
            biased;
            () = context.cancel().cancelled() => ProcessEnd::Stopped(Ending::Cancelled),
            end = self.read_events(&mut process.child, prompt) => end,
            end = self.wait_for_fault() => end,
            never = lender.serve(self, task.tools) => match never {},
        };
        let _ = process.stop().await;
        if let Some(watch) = watch {
            watch.end().await;
        }
        Ok(end)
    }

    fn command(&self, launch: &Launch<'_>) -> Result<Command, super::LaunchError> {
        let root = self.context.workspace().root();
        let mut command = Command::new(self.route.program.find()?);
        command.current_dir(root).env("PWD", root);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // The lent tools and their token must not go through a proxy.
        let unproxied = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY"));
        let unproxied = unproxied.map_or("127.0.0.1".to_owned(), |hosts| {
            if hosts == "*" { hosts } else { format!("{hosts},127.0.0.1") }
        });
        command.env("no_proxy", &unproxied).env("NO_PROXY", &unproxied);
        let configured_model = (self.route.program.prepare)(&mut command, launch)?;
        self.observed().bill.set_model(launch.model.or(configured_model.as_deref()));
        Ok(command)
    }

    async fn read_events(&self, child: &mut Child, prompt: &str) -> ProcessEnd {
        let (input, output) = (child.stdin.take(), child.stdout.take());
        let stderr = child.stderr.take().map(StderrTail::follow);
        let feed = async {
            // A CLI that ends without reading says why on its own.
            let _ = input?.write_all(prompt.as_bytes()).await;
            Some(())
        };
        let read = async {
            let (mut output, mut line) = (BufReader::new(output?), Vec::new());
            while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()? > 0 {
                if let Ok(event) = serde_json::from_slice::<Value>(&line) {
                    (self.route.program.read)(&event, &mut self.observed());
                }
                line.clear();
                self.activity.notify_one();
            }
            Some(())
        };
        tokio::join!(feed, read);
        let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        let complaint = match stderr {
            Some(stderr) => stderr.text().await,
            None => String::new(),
        };
        let mut observed = self.observed();
        if observed.end.is_none() {
            observed.fail(None, format!("it ended with no answer ({status}) {complaint}").trim_end());
        }
        observed.end.take().unwrap_or(ProcessEnd::Unfinished)
    }

    /// Returns when the agent has failed, or the CLI has been silent for too long.
    async fn wait_for_fault(&self) -> ProcessEnd {
        let limit = self.route.idle_timeout;
        loop {
            let is_silent = timeout_awake(limit, self.activity.notified()).await.is_none();
            let mut observed = self.observed();
            if is_silent && self.in_call.try_write().is_ok() {
                observed.fail(None, &format!("it was silent for {} s (--idle-timeout)", limit.as_secs_f64()));
            }
            if let Some(end) = observed.end.clone().filter(ProcessEnd::is_stopped) {
                return end;
            }
        }
    }

    /// Runs a lent tool. The result is a [`Message::Tool`].
    pub async fn call(&self, name: &str, arguments: String, tools: &Toolset) -> Message {
        let call =
            ToolCall { id: format!("lent_{:08x}", fastrand::u32(..)), name: name.to_owned(), arguments };
        let result = {
            let _turn = match tools.find(name).is_ok_and(|tool| tool.runs_together()) {
                true => (Some(self.in_call.read().await), None),
                false => (None, Some(self.in_call.write().await)),
            };
            self.hold_if_stopped().await;
            self.observed().record_call(call.clone());
            let result = run_call(&call, tools, self.context, self.supervisor).await;
            self.observed().record_lent_result(call, result.clone());
            result
        };
        self.before_next_request().await;
        result
    }

    /// A CLI sends its next request as soon as it has its calls' results, so they are held back
    /// while the run is paused, and for good once the agent is to stop.
    pub async fn before_next_request(&self) {
        let _not_silent = self.in_call.read().await;
        if self.supervisor.before_request().await.is_err() {
            self.observed().stop(Ending::Cancelled);
        }
        self.hold_if_stopped().await;
    }

    async fn hold_if_stopped(&self) {
        self.activity.notify_one();
        let is_stopped = self.observed().end.as_ref().is_some_and(ProcessEnd::is_stopped);
        if is_stopped {
            std::future::pending().await
        }
    }
}
