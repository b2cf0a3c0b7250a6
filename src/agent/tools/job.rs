//! One running command.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::confine::{Confinement, WriteScope};
use super::footprint::CommandWatch;
use super::output::Output;
use super::{CommandLine, Supervised, ToolContext, ToolError, timeout_awake};
use crate::lock;

static SHELL: LazyLock<PathBuf> = LazyLock::new(|| {
    // A relative entry of PATH would find a project's own file.
    let folders = super::credentials::paths_in_variable("PATH");
    which::which_in("bash", std::env::join_paths(folders).ok(), "/").unwrap_or_else(|_| "/bin/sh".into())
});

/// A command that ends, with all that it started, when this is dropped.
pub(super) struct Job {
    pipe: Arc<OutputPipe>,
    exit_code: watch::Receiver<Option<i32>>,
    stop: CancellationToken,
    limits_lines: bool,
}

/// One pipe for both streams keeps their lines in order.
struct OutputPipe {
    reader: pipe::Receiver,
    output: Mutex<Output>,
}

impl Job {
    /// `command_watch` is ended once the command has exited, and before its exit code is known.
    pub async fn start(
        command_line: &CommandLine,
        input: Stdio,
        scope: WriteScope,
        command_watch: Option<CommandWatch>,
        context: &ToolContext,
    ) -> Result<Self, ToolError> {
        let guards = (context.begin_command(), context.workspace().begin_activity());
        let confinement = Confinement::prepare(scope, context).await?;
        let mut command = confinement.command(&SHELL, context.settings());
        match command_line {
            CommandLine::Shell(script) => command.arg("-c").arg(script),
            // The words stay words. The shell only looks for the program, inside the confinement,
            // and gives the usual code and message if there is none.
            CommandLine::Arguments(words) => command.args(["-c", r#"exec "$@""#, "kinflow"]).args(words),
        };
        crate::git::prepare_environment(&mut command);
        if let Some(programs) = context.workspace().programs() {
            crate::git::use_stash_guard(&mut command, programs).map_err(ToolError::new)?;
        }
        command.envs([("GIT_EDITOR", "true"), ("GIT_PAGER", "cat"), ("PAGER", "cat"), ("NO_COLOR", "1")]);
        let spawn = || -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            command.stdin(input).stdout(writer.try_clone()?).stderr(writer);
            Ok((pipe::Receiver::from_owned_fd(reader.into())?, confinement.spawn(command)?))
        };
        let (reader, process) = spawn().map_err(ToolError::new)?;

        let output = Mutex::new(Output::blanking(context.settings().secret_values()));
        let (pipe, stop) = (Arc::new(OutputPipe { reader, output }), context.cancel().child_token());
        let (report_exit, exit_code) = watch::channel(None);
        let limits_lines = context.state().page_limit.limits_lines();
        let job = Self { pipe: Arc::clone(&pipe), exit_code, stop: stop.clone(), limits_lines };
        tokio::spawn(async move {
            let code = collect_output(process, &pipe, &stop).await;
            drop((confinement, pipe));
            if let Some(command_watch) = command_watch {
                command_watch.end().await;
            }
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

    /// All that it has printed since the last call.
    pub fn take_output(&self) -> String {
        self.pipe.drain();
        lock(&self.pipe.output).take(self.limits_lines)
    }

    /// Like [`Self::take_output`], for a program that has finished a piece of work but lives on.
    pub fn take_whole_output(&self) -> String {
        self.pipe.drain();
        lock(&self.pipe.output).flush();
        self.take_output()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}

impl OutputPipe {
    /// Moves one read's worth to the output. Zero is the end.
    fn read(&self) -> io::Result<usize> {
        let (mut output, mut buffer) = (lock(&self.output), [0; 16 << 10]);
        let length = rustix::io::read(&self.reader, &mut buffer)?;
        output.push(&buffer[..length]);
        Ok(length)
    }

    /// Reads what is in the pipe now, up to the most that one can hold.
    fn drain(&self) {
        (0..64).all(|_| self.read().is_ok_and(|length| length > 0));
    }

    async fn read_to_end(&self) {
        while self.reader.readable().await.is_ok() {
            match self.reader.try_io(|| self.read()) {
                Ok(0) => return,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return,
                // A command that prints without a pause must not starve the other agents.
                _ => tokio::task::consume_budget().await,
            }
        }
    }
}

async fn collect_output(mut process: Supervised, pipe: &OutputPipe, stop: &CancellationToken) -> i32 {
    let mut exit = std::pin::pin!(async {
        match stop.run_until_cancelled(process.child.wait()).await {
            Some(status) => status,
            None => process.stop().await,
        }
    });
    let status = tokio::select! {
        biased;
        status = &mut exit => status,
        () = pipe.read_to_end() => exit.await,
    };
    // A process that could not be killed may hold the pipe open for ever, so its end is not awaited.
    pipe.drain();
    lock(&pipe.output).flush();
    status.ok().and_then(|status| status.code()).unwrap_or(-1)
}
