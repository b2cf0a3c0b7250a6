//! `shell`, `shell_output` and `shell_kill`.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, ToolContext, ToolError, ToolResult};
use crate::agent::tools::Mode;
use crate::agent::tools::command::{CommandError, CommandLine, CommandOutput, run_command, start_command};
use crate::agent::tools::job::Job;

const DEFAULT_SECONDS: f64 = 120.0;
const MOST_SECONDS: f64 = 3600.0;
const MOST_RUNNING_JOBS: usize = 8;

/// Runs bash in the workspace's root, with no input. Each call is a new shell, and what it started
/// ends with it. Put temporary files in `$TMPDIR`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    command: String,
    /// Seconds; default 120.
    timeout: Option<f64>,
    /// Keep it running as a job.
    #[serde(default, alias = "run_in_background")]
    background: bool,
    /// Models that know Claude Code's tool send this.
    #[serde(default, rename = "description")]
    #[schemars(skip)]
    _description: serde::de::IgnoredAny,
}

impl Builtin for Shell {
    const NAME: &str = "shell";
    const RUNS_TOGETHER: bool = false;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        let command = CommandLine::Shell(self.command);
        if self.background {
            let running = context.state().jobs.iter().filter(|job| job.exit_code().is_none()).count();
            if running >= MOST_RUNNING_JOBS {
                return Err(ToolError(format!(
                    "{running} jobs are running already; end one with shell_kill"
                )));
            }
            let job = start_command(&command, context).await?;
            let jobs = &mut context.state().jobs;
            jobs.push(Arc::new(job));
            return Ok(format!("started job {}; read it with shell_output", jobs.len()));
        }
        let limit = time_limit(self.timeout);
        match run_command(&command, Some(limit), context).await {
            Ok(CommandOutput { code: 0, output }) if !output.is_empty() => {
                Ok(with_confinement_note(output, context.settings().mode))
            }
            Ok(CommandOutput { code, output }) => Ok(with_note(
                with_confinement_note(output, context.settings().mode),
                &format!("exit code {code}"),
            )),
            Err(ref error @ CommandError::TimedOut { ref output, .. }) => {
                Err(ToolError(format!("{error}; raise `timeout` or set `background`\n{output}")))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// The time limit that a call's `timeout` asks for.
pub(super) fn time_limit(timeout: Option<f64>) -> Duration {
    seconds(timeout.filter(|&timeout| timeout > 0.0).unwrap_or(DEFAULT_SECONDS))
}

/// Says why a write or a login failed, if the output shows that one did.
pub(super) fn with_confinement_note(output: String, mode: Mode) -> String {
    const LOGIN_FAILURES: [&str; 5] = [
        "Permission denied (publickey",
        "Host key verification failed",
        "could not read Username",
        "gpg failed to sign",
        "Cannot connect to the Docker daemon",
    ];
    let note = match (mode, output.contains("Read-only file system")) {
        (Mode::ReadOnly, true) => "this run is read-only: commands can write only to $TMPDIR",
        (Mode::Auto, true) => {
            "commands can write only to $TMPDIR and the workspace, less its protected places"
        }
        (Mode::Auto, false) if LOGIN_FAILURES.iter().any(|failure| output.contains(failure)) => {
            "the user's credentials and services are hidden from commands, unless their config passes them under [commands]"
        }
        _ => return output,
    };
    with_note(output, note)
}

/// Gives a background job's new output and its state.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShellOutput {
    job: usize,
    /// Seconds to wait for its end.
    wait: Option<f64>,
}

impl Builtin for ShellOutput {
    const NAME: &str = "shell_output";
    const RUNS_TOGETHER: bool = false;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        Ok(report(&*find_job(context, self.job)?, seconds(self.wait.unwrap_or(0.0))).await)
    }
}

/// Ends a background job.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShellKill {
    job: usize,
}

impl Builtin for ShellKill {
    const NAME: &str = "shell_kill";
    const RUNS_TOGETHER: bool = false;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        let job = find_job(context, self.job)?;
        job.end().await;
        Ok(report(&job, Duration::ZERO).await)
    }
}

fn find_job(context: &ToolContext, number: usize) -> Result<Arc<Job>, ToolError> {
    let job = context.state().jobs.get(number.wrapping_sub(1)).cloned();
    job.ok_or_else(|| ToolError(format!("there is no job {number}")))
}

async fn report(job: &Job, wait: Duration) -> String {
    let state =
        job.wait(wait).await.map_or_else(|| "still running".to_owned(), |code| format!("exit code {code}"));
    with_note(job.take_output(), &state)
}

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, MOST_SECONDS))
}

pub(super) fn with_note(output: String, note: &str) -> String {
    let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    format!("{output}{gap}[{note}]")
}
