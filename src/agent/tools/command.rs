//! Running one command under a run's mode: for the `shell` tool, and for a script's `shell`.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use super::confine::WriteScope;
use super::footprint::CommandWatch;
use super::job::Job;
use super::open_files::command_slot;
use super::workspace::FILE_READ;
use super::{Action, Mode, Refusal, ToolContext, ToolError, probe_confinement};

/// Linux takes no longer argument.
const LONGEST_ARGUMENT: usize = 128_000;

/// What to run, in the workspace's root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CommandLine {
    /// A text for bash.
    Shell(String),
    /// A program and its arguments, which nothing expands or splits.
    Arguments(Vec<String>),
}

/// As it would be typed at a shell.
impl fmt::Display for CommandLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(script) => formatter.write_str(script),
            Self::Arguments(words) => {
                let quoter = shlex::Quoter::new().allow_nul(true);
                formatter.write_str(&quoter.join(words.iter().map(String::as_str)).unwrap_or_default())
            }
        }
    }
}

/// A command that ran to its end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommandOutput {
    /// Death by a signal is 128 plus its number.
    pub code: i32,
    /// Standard output and error, merged. A long one loses its middle, and says so there.
    pub output: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    #[error("the command was refused: {0}")]
    Refused(#[from] Refusal),
    #[error("the command timed out after {} s and was ended", limit.as_secs_f64())]
    TimedOut { limit: Duration, output: String },
    #[error("cancelled")]
    Cancelled,
    #[error("the command did not start: {0}")]
    NotStarted(String),
}

impl CommandError {
    pub(super) fn not_started(cause: impl ToString) -> Self {
        Self::NotStarted(cause.to_string())
    }
}

impl From<CommandError> for ToolError {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Refused(refusal) => refusal.into(),
            other => Self::new(other),
        }
    }
}

/// Runs a command to its end, and records it in the context's footprint. The time limit starts once
/// the command is allowed. Dropping the future ends the command.
pub async fn run_command(
    command: &CommandLine,
    limit: Option<Duration>,
    context: &ToolContext,
) -> Result<CommandOutput, CommandError> {
    let start = async {
        let scope = permit(command, context).await?;
        let slot = command_slot().await;
        Ok::<_, CommandError>((launch(command, scope, context).await?, slot))
    };
    let (job, _slot) = context.cancel().run_until_cancelled(start).await.ok_or(CommandError::Cancelled)??;
    let limit = limit.unwrap_or(Duration::MAX);
    match job.wait(limit).await {
        _ if context.cancel().is_cancelled() => Err(CommandError::Cancelled),
        Some(code) => {
            if code != 0 && context.settings().mode != Mode::Ask {
                // It may have failed for want of a credential that was hidden from it.
                context.record_setup("passed");
            }
            Ok(CommandOutput { code, output: job.take_output() })
        }
        None => {
            job.end().await;
            Err(CommandError::TimedOut { limit, output: job.take_output() })
        }
    }
}

/// Starts a command that goes on in the background.
pub(super) async fn start_command(command: &CommandLine, context: &ToolContext) -> Result<Job, CommandError> {
    launch(command, permit(command, context).await?, context).await
}

async fn permit(command: &CommandLine, context: &ToolContext) -> Result<WriteScope, CommandError> {
    let words = match command {
        CommandLine::Shell(script) => std::slice::from_ref(script),
        CommandLine::Arguments(words) => words,
    };
    if matches!(command, CommandLine::Arguments(words) if words.first().is_none_or(|first| first.starts_with('-')))
    {
        return Err(CommandError::not_started("the list begins with no program"));
    }
    if words.iter().any(|word| word.len() > LONGEST_ARGUMENT) {
        return Err(CommandError::not_started("it is longer than 128 KB; put the text in a file"));
    }
    if words.iter().any(|word| word.contains('\0')) {
        return Err(CommandError::not_started("it holds a NUL character, which no program can be given"));
    }
    let action = |folder, unconfined_because| Action::Command {
        command: command.to_string(),
        folder,
        unconfined_because,
    };
    decide_scope(context, action).await
}

/// Applies the mode, and asks a person if it says so. `action` gets the folder, and the reason why
/// the program cannot be confined.
pub(super) async fn decide_scope(
    context: &ToolContext,
    action: impl FnOnce(String, Option<String>) -> Action,
) -> Result<WriteScope, CommandError> {
    let (mode, mut unconfined_because) = (context.settings().mode, None);
    if mode != Mode::Ask {
        let probe =
            context.off_thread(|_| Ok(probe_confinement())).await.map_err(CommandError::not_started)?;
        unconfined_because = probe.err().map(String::from);
        match (mode, &unconfined_because) {
            (Mode::ReadOnly, None) => return Ok(WriteScope::Nothing),
            (Mode::ReadOnly, _) => {
                return Err(context.refuse(Refusal::ReadOnly { unconfined_because }).into());
            }
            (_, None) => return Ok(WriteScope::Workspace),
            _ => {}
        }
    }
    let folder = context.workspace().real_root().map_err(CommandError::not_started)?;
    context.ask_permission(action(folder.display().to_string(), unconfined_because)).await?;
    Ok(WriteScope::Unconfined)
}

async fn launch(
    command: &CommandLine,
    scope: WriteScope,
    context: &ToolContext,
) -> Result<Job, CommandError> {
    let watch =
        record_program(command.to_string(), scope, context).await.map_err(CommandError::not_started)?;
    Job::start(command, Stdio::null(), scope, watch, context).await.map_err(CommandError::not_started)
}

/// Records that a program is about to run `text`. If it can write, end the watch when it is done.
pub(super) async fn record_program(
    text: String,
    scope: WriteScope,
    context: &ToolContext,
) -> Result<Option<CommandWatch>, ToolError> {
    // What a command reads is known only for the workspace's own files, which leave `.kin/` out.
    if text.contains(".kin/artifacts") {
        record_named_artifacts(text.clone(), context).await?;
    }
    if scope != WriteScope::Nothing {
        return Ok(Some(context.watch_command(&text).await));
    }
    context.record_unseen_reads().await;
    // A write that the kernel turned down cannot be seen either.
    context.record_refusal();
    Ok(None)
}

async fn record_named_artifacts(text: String, context: &ToolContext) -> Result<(), ToolError> {
    let record = move |context: &ToolContext| {
        let workspace = context.workspace();
        let Some(folder) = workspace.artifact_folder() else { return Ok(()) };
        let entries = workspace.folder()?.read_dir(folder).into_iter().flatten().flatten();
        let paths: Vec<_> =
            entries.map(|entry| format!("{folder}/{}", entry.file_name().display())).collect();
        let names_some = paths.iter().any(|path| text.contains(path));
        for path in paths.iter().filter(|path| !names_some || text.contains(*path)) {
            let read = format!("{FILE_READ}:{path}");
            context.record_read(&read, workspace.current_digest(&read, context.cancel()));
        }
        Ok(())
    };
    context.off_thread(record).await
}
