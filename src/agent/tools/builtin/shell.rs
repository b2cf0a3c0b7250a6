//! `shell`, `shell_output` and `shell_kill`.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, ToolContext, ToolError, ToolResult};
use crate::agent::tools::confine::Reach;
use crate::agent::tools::job::Job;
use crate::agent::tools::workspace::FILE_READ;
use crate::agent::tools::{Action, Mode, probe_confinement};

const DEFAULT_SECONDS: f64 = 120.0;
const MOST_SECONDS: f64 = 3600.0;
const MOST_RUNNING_JOBS: usize = 8;
/// Linux takes no longer argument.
const LONGEST_COMMAND: usize = 128_000;
const TIME_TO_DIE: Duration = Duration::from_secs(5);

/// Runs a bash command in the workspace's root and gives its output. Each call is a new shell with
/// no input, and all that it started ends with it. Put temporary files in `$TMPDIR`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    command: String,
    /// In seconds; 120 by default.
    timeout: Option<f64>,
    /// Keep it running, as for a server, until `shell_kill` or the end of your task.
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

    async fn run(self, context: &ToolContext) -> ToolResult {
        if self.command.len() > LONGEST_COMMAND {
            return Err(ToolError::new("the command is longer than 128 KB; put it in a file and run that"));
        }
        let running = context.notes().jobs.iter().filter(|job| job.exit_code().is_none()).count();
        if self.background && running >= MOST_RUNNING_JOBS {
            return Err(ToolError(format!("{running} jobs are running already; end one with shell_kill")));
        }
        let reach = self.decide_reach(context).await?;
        if reach == Reach::Nothing {
            context.record_unseen_reads().await;
            // A write that the kernel turned down cannot be seen either.
            context.record_refusal();
            self.record_named_artifacts(context).await?;
        } else {
            context.record_write();
        }

        let job = Job::start(&self.command, reach, context).await?;
        if self.background {
            let jobs = &mut context.notes().jobs;
            jobs.push(Arc::new(job));
            return Ok(format!("started job {}; read it with shell_output", jobs.len()));
        }
        let limit = seconds(self.timeout.filter(|&timeout| timeout > 0.0).unwrap_or(DEFAULT_SECONDS));
        let Some(code) = job.wait(limit).await else {
            job.stop();
            job.wait(TIME_TO_DIE).await;
            let (limit, output) = (limit.as_secs_f64(), job.take_output());
            return Err(ToolError(format!(
                "the command timed out after {limit} s and was ended; raise `timeout` or set `background`\n{output}"
            )));
        };
        let mut output = job.take_output();
        if reach != Reach::Anything && output.contains("Read-only file system") {
            output = with_note(
                output,
                match reach {
                    Reach::Nothing => "this run is read-only: commands can write only to $TMPDIR",
                    _ => "commands can write only to $TMPDIR and the workspace, less its protected places",
                },
            );
        }
        Ok(if code == 0 && !output.is_empty() {
            output
        } else {
            with_note(output, &format!("exit code {code}"))
        })
    }
}

impl Shell {
    async fn decide_reach(&self, context: &ToolContext) -> Result<Reach, ToolError> {
        let mut unconfined_because = None;
        let mode = context.settings().mode;
        if mode != Mode::Ask {
            match (context.off_thread(|_| Ok(probe_confinement())).await?, mode) {
                (Ok(_), Mode::Auto) => return Ok(Reach::Workspace),
                (Ok(_), _) => return Ok(Reach::Nothing),
                (Err(reason), Mode::Auto) => unconfined_because = Some(reason.to_owned()),
                (Err(reason), _) => {
                    let reason =
                        format!("this run is read-only, and commands cannot be confined here ({reason})");
                    return Err(context.refuse(&reason));
                }
            }
        }
        let folder = context.workspace().real_root()?.display().to_string();
        context
            .ask_permission(Action::Command { command: self.command.clone(), folder, unconfined_because })
            .await?;
        Ok(Reach::Anything)
    }

    /// The digest of the workspace leaves `.kin/` out.
    async fn record_named_artifacts(&self, context: &ToolContext) -> Result<(), ToolError> {
        if !self.command.contains(".kin/artifacts") {
            return Ok(());
        }
        let command = self.command.clone();
        let record = move |context: &ToolContext| {
            let workspace = context.workspace();
            let Some(folder) = workspace.artifact_folder() else { return Ok(()) };
            let entries = workspace.folder()?.read_dir(folder).into_iter().flatten().flatten();
            let paths: Vec<_> =
                entries.map(|entry| format!("{folder}/{}", entry.file_name().display())).collect();
            let names_some = paths.iter().any(|path| command.contains(path));
            for path in paths.iter().filter(|path| !names_some || command.contains(*path)) {
                let read = format!("{FILE_READ}:{path}");
                context.record_read(&read, workspace.current_digest(&read));
            }
            Ok(())
        };
        context.off_thread(record).await
    }
}

/// Gives what a background job has printed since you last looked, and whether it still runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShellOutput {
    job: usize,
    /// Seconds to wait for it to end first.
    wait: Option<f64>,
}

impl Builtin for ShellOutput {
    const NAME: &str = "shell_output";
    const RUNS_TOGETHER: bool = false;

    async fn run(self, context: &ToolContext) -> ToolResult {
        Ok(report(&*find_job(context, self.job)?, seconds(self.wait.unwrap_or(0.0))).await)
    }
}

/// Ends a background job and all that it started.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShellKill {
    job: usize,
}

impl Builtin for ShellKill {
    const NAME: &str = "shell_kill";
    const RUNS_TOGETHER: bool = false;

    async fn run(self, context: &ToolContext) -> ToolResult {
        let job = find_job(context, self.job)?;
        job.stop();
        Ok(report(&job, TIME_TO_DIE).await)
    }
}

fn find_job(context: &ToolContext, number: usize) -> Result<Arc<Job>, ToolError> {
    let job = context.notes().jobs.get(number.wrapping_sub(1)).cloned();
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

fn with_note(output: String, note: &str) -> String {
    let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    format!("{output}{gap}[{note}]")
}
