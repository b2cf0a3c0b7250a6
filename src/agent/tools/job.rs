//! One running shell command and its bounded output.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::confine::{Confinement, Reach};
use super::git_program::forget_ambient_repository;
use super::text::OUTPUT_LIMIT;
use super::{CommandLine, Supervised, ToolContext, ToolError, ToolSettings, timeout_awake};
use crate::lock;

static SHELL: LazyLock<PathBuf> =
    LazyLock::new(|| which::which_global("bash").unwrap_or_else(|_| "/bin/sh".into()));

/// A command that ends, with all that it started, when this is dropped.
pub(super) struct Job {
    output: Arc<Mutex<Output>>,
    exit_code: watch::Receiver<Option<i32>>,
    stop: CancellationToken,
    secrets: Vec<String>,
}

impl Job {
    pub async fn start(
        command_line: &CommandLine,
        reach: Reach,
        context: &ToolContext,
    ) -> Result<Self, ToolError> {
        let failed = |error: io::Error| ToolError::new(error);
        let guards = (context.begin_command(), context.workspace().begin_activity());
        let may_write = reach != Reach::Nothing;
        let confinement = Confinement::prepare(reach, context).await?;
        let secrets = context.settings().secret_values();

        let mut command = confinement.command(&SHELL);
        match command_line {
            CommandLine::Shell(script) => command.arg("-c").arg(script),
            // The words stay words. The shell only looks for the program, inside the confinement,
            // and gives the usual code and message if there is none.
            CommandLine::Arguments(words) => command.args(["-c", r#"exec -- "$@""#, "kinflow"]).args(words),
        };
        set_environment(command.as_std_mut(), context.settings());
        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe().map_err(failed)?;
        command.stdin(Stdio::null()).stdout(writer.try_clone().map_err(failed)?).stderr(writer);
        let reader = pipe::Receiver::from_owned_fd(reader.into()).map_err(failed)?;
        let process = confinement.spawn(command).map_err(failed)?;

        let (report_exit, exit_code) = watch::channel(None);
        let job = Self { output: Arc::default(), exit_code, stop: context.cancel().child_token(), secrets };
        let (output, stop, workspace) =
            (Arc::clone(&job.output), job.stop.clone(), Arc::clone(context.workspace()));
        tokio::spawn(async move {
            let code = collect_output(process, reader, &output, &stop).await;
            if may_write {
                workspace.forget_digests();
            }
            drop(confinement);
            report_exit.send_replace(Some(code));
            drop(guards);
        });
        Ok(job)
    }

    pub fn exit_code(&self) -> Option<i32> {
        *self.exit_code.borrow()
    }

    /// The exit code, if the command ends within `limit`.
    pub async fn wait(&self, limit: Duration) -> Option<i32> {
        timeout_awake(limit, self.exit_code.clone().wait_for(Option::is_some)).await;
        self.exit_code()
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Stops it, and waits until it is gone or cannot be killed.
    pub async fn end(&self) {
        self.stop();
        self.wait(Duration::from_secs(5)).await;
    }

    /// What it has printed since the last call.
    pub fn take_output(&self) -> String {
        let text = std::mem::take(&mut *lock(&self.output)).into_text();
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "[key removed]"))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}

fn set_environment(command: &mut Command, settings: &ToolSettings) {
    settings.hide_keys_from(command);
    forget_ambient_repository(command);
    command.envs([("GIT_EDITOR", "true"), ("GIT_PAGER", "cat"), ("PAGER", "cat"), ("NO_COLOR", "1")]);
    // A commit would start git's upkeep in the background, to be killed with its locks held.
    let mut count = std::env::var("GIT_CONFIG_COUNT")
        .ok()
        .and_then(|count| count.parse::<u16>().ok())
        .map_or(0, u32::from);
    for (key, value) in [("gc.auto", "0"), ("maintenance.auto", "false")] {
        command.env(format!("GIT_CONFIG_KEY_{count}"), key).env(format!("GIT_CONFIG_VALUE_{count}"), value);
        count += 1;
    }
    command.env("GIT_CONFIG_COUNT", count.to_string());
}

async fn collect_output(
    mut process: Supervised,
    mut reader: pipe::Receiver,
    output: &Mutex<Output>,
    stop: &CancellationToken,
) -> i32 {
    let mut read_all = std::pin::pin!(async {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = reader.read(&mut buffer).await {
            lock(output).push(&buffer[..length]);
        }
    });
    let mut exit = std::pin::pin!(async {
        match stop.run_until_cancelled(process.child.wait()).await {
            Some(status) => status,
            None => process.stop().await,
        }
    });
    let status = tokio::select! {
        () = &mut read_all => exit.await,
        status = &mut exit => {
            // A process that could not be killed may hold the pipe open for ever.
            let _ = tokio::time::timeout(Duration::from_secs(1), read_all).await;
            status
        }
    };
    status.ok().and_then(|status| status.code()).unwrap_or(-1)
}

/// The start and the end of an output. The end has more room, since errors and summaries are there.
#[derive(Default)]
struct Output {
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: u64,
}

impl Output {
    fn push(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(OUTPUT_LIMIT / 3 - self.start.len()));
        self.start.extend(start);
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(OUTPUT_LIMIT * 2 / 3);
        self.end.drain(..excess);
        self.left_out += excess as u64;
    }

    fn into_text(mut self) -> String {
        if self.left_out > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into_owned()
    }
}
