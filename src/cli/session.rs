//! One run at the command line: approval, progress and `--events`.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::CliError;
use super::flags::SessionFlags;
use super::setup::{RunContext, Setup};
use super::ui::{self, Console};
use crate::run::{Event, EventSink, Outcome, RunRequest, Runner, Status, Timed, Workflow};

const NEEDS_APPROVAL: &str =
    "this run needs approval, and there is no terminal to ask at; read the workflow, then pass --yes";

/// For a command that makes one run.
pub fn context(console: &Console, flags: &SessionFlags) -> RunContext {
    let attended = console.can_ask() && !flags.yes;
    RunContext { gate: console.gate(), attended, exits_after_run: true, ..RunContext::default() }
}

/// Asks for approval where it is needed, and runs the workflow with its progress on view.
pub async fn approve_and_run(
    setup: &Setup,
    workflow: &Workflow,
    mut request: RunRequest,
    flags: &SessionFlags,
    console: &Console,
) -> Result<Outcome, CliError> {
    let Setup { runner, simulator, .. } = setup;
    // `last` must still mean the same run once the user has read the script.
    if let Some(wanted) = &mut request.resume {
        *wanted = runner.store().resolve(wanted)?.to_string();
    }
    if flags.yes || runner.is_simulated() {
        ui::show_warnings(workflow);
    } else if !console.can_ask() {
        return Err(refusal_without_terminal(runner, workflow, &request).await.into());
    } else {
        let plan = runner.plan(workflow, &request).await?;
        if let Some(refusal) = plan.refusal {
            return Err(refusal.into());
        }
        let approval = console.ask_to_run(workflow, &request.args, &request.params, &plan);
        match request.cancel.run_until_cancelled(approval).await {
            Some(true) => {}
            Some(false) => return Err("the workflow was not approved".into()),
            None => {
                return Ok(Outcome {
                    status: Status::Cancelled,
                    ..Outcome::rejected("cancelled before approval")
                });
            }
        }
    }
    let progress = console.show_run(&runner.store(), &request.cancel);
    request.events = Some(match &flags.events {
        Some(path) => Box::new(EventFile::create(path, progress)?),
        None => progress,
    });
    let outcome = runner.run(workflow, request).await;
    if outcome.agents.replayed == 0 && outcome.result.is_some() {
        for label in simulator.iter().flat_map(|simulator| simulator.answers.unused()) {
            ui::say(&format!("warning: no agent had the label {label:?} of --answers"));
        }
    }
    Ok(outcome)
}

/// Names a missing model too, which would otherwise take a second try to find.
async fn refusal_without_terminal(runner: &Runner, workflow: &Workflow, request: &RunRequest) -> String {
    if runner.agent.check_model(None).is_err()
        && let Some(refusal) = runner.plan(workflow, request).await.ok().and_then(|plan| plan.refusal)
    {
        return format!("{refusal}\n{NEEDS_APPROVAL}");
    }
    NEEDS_APPROVAL.into()
}

/// Writes each event as a line, and passes it on.
struct EventFile {
    /// None once a write has failed. The run matters more than this copy of its events.
    file: Option<BufWriter<File>>,
    next: Box<dyn EventSink>,
}

impl EventFile {
    fn create(path: &Path, next: Box<dyn EventSink>) -> Result<Self, CliError> {
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
        let file = file.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(Self { file: Some(BufWriter::with_capacity(64 << 10, file)), next })
    }

    fn with_file(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.file.as_mut().map(write) {
            self.file = None;
            self.next.event(0, &Event::Notice { message: format!("--events is incomplete: {error}").into() });
        }
    }
}

impl EventSink for EventFile {
    fn event(&mut self, ms: u64, event: &Event<'_>) {
        self.with_file(|file| {
            serde_json::to_writer(&mut *file, &Timed { event, ms })?;
            file.write_all(b"\n")
        });
        self.next.event(ms, event);
    }

    fn flush(&mut self) {
        self.with_file(Write::flush);
        self.next.flush();
    }
}
