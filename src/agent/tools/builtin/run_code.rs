//! `run_code`.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::shell::{time_limit, with_confinement_note, with_note};
use super::{Builtin, ToolContext, ToolError, ToolResult};
use crate::agent::tools::command::{decide_scope, record_program};
use crate::agent::tools::confine::WriteScope;
use crate::agent::tools::job::Job;
use crate::agent::tools::{Action, CommandLine, timeout_awake};

const PYTHON: &str = "python3";
const DRIVER: &str = include_str!("run_code.py");
const STATE_IS_LOST: &str = "its variables and imports are lost";

/// Runs Python in the workspace's root. Gives what it prints and its last expression's value.
/// Variables and imports stay for your next calls.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunCode {
    code: String,
    /// Seconds; default 120.
    timeout: Option<f64>,
}

/// One agent's Python process.
pub struct Interpreter {
    job: Job,
    channel: UnixStream,
}

pub fn has_python() -> bool {
    static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| which::which_global(PYTHON).is_ok());
    *IS_INSTALLED
}

impl Builtin for RunCode {
    const NAME: &str = "run_code";
    const RUNS_TOGETHER: bool = false;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        if !has_python() {
            return Err(ToolError(format!("{PYTHON} is not on PATH, so no Python code can run here")));
        }
        let action =
            |folder, unconfined_because| Action::Code { code: self.code.clone(), folder, unconfined_because };
        let scope = decide_scope(context, action).await?;
        let watch = record_program(self.code.clone(), scope, context).await?;
        // It is taken out for the call, so that abandoning the call ends the process.
        let kept = context.state().interpreter.take();
        let is_new = kept.is_none();
        let mut interpreter = match kept {
            Some(interpreter) => interpreter,
            None => Interpreter::start(scope, context).await?,
        };

        let limit = time_limit(self.timeout);
        let outcome = timeout_awake(limit, interpreter.evaluate(&self.code)).await;
        let job = &interpreter.job;
        if !matches!(outcome, Some(Ok(_))) {
            // A process that has closed its channel is on its way out, with a code worth showing.
            job.wait(Duration::from_secs(if outcome.is_some() { 2 } else { 0 })).await;
            job.end().await;
        }
        if let Some(watch) = watch {
            watch.end().await;
        }
        let Some(Ok(succeeded)) = outcome else {
            let what_happened = match outcome {
                None => format!("timed out after {} s and was ended", limit.as_secs_f64()),
                Some(_) => format!("ended with code {}", job.exit_code().unwrap_or(-1)),
            };
            return Err(ToolError(format!("Python {what_happened}; {STATE_IS_LOST}\n{}", job.take_output())));
        };
        let output = with_confinement_note(job.take_whole_output(), context.settings().mode);
        context.state().interpreter = Some(interpreter);
        match succeeded {
            true if output.is_empty() => Ok("[no output]".to_owned()),
            true => Ok(output),
            // As when a stopped agent goes on in a later run.
            false if is_new && output.contains("NameError") => {
                Err(ToolError(with_note(output, "this is a new process, with nothing from earlier calls")))
            }
            false => Err(ToolError(output)),
        }
    }
}

impl Interpreter {
    async fn start(scope: WriteScope, context: &ToolContext) -> Result<Self, ToolError> {
        let connect = || -> io::Result<(UnixStream, OwnedFd)> {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            Ok((UnixStream::from_std(ours)?, theirs.into()))
        };
        let not_started = |cause: String| ToolError(format!("Python did not start: {cause}"));
        let (channel, input) = connect().map_err(|error| not_started(error.to_string()))?;
        // Unbuffered, with no `__pycache__` in the workspace, and in UTF-8 whatever the locale.
        let words = [PYTHON, "-u", "-B", "-X", "utf8", "-c", DRIVER].map(String::from);
        let job = Job::start(&CommandLine::Arguments(words.into()), input.into(), scope, None, context).await;
        Ok(Self { job: job.map_err(|error| not_started(error.0))?, channel })
    }

    /// Whether the code ran without an exception. It fails if the process has ended.
    async fn evaluate(&mut self, code: &str) -> io::Result<bool> {
        self.channel.write_all(format!("{}\n", serde_json::Value::from(code)).as_bytes()).await?;
        Ok(self.channel.read_u8().await? == b'+')
    }
}
