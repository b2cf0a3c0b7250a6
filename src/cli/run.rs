//! `kinflow run`.

use clap::Args;

use super::flags::{RunnerFlags, SessionFlags, WorkflowFlags};
use super::worker::TemporalFlags;
use super::{Exit, output, runtime, session};
use crate::ui::Console;

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    workflow: WorkflowFlags,
    #[command(flatten)]
    runner: RunnerFlags,
    #[command(flatten)]
    temporal: TemporalFlags,
}

pub fn execute(mut args: RunArgs) -> Exit {
    args.runner.workers = args.temporal.workers();
    let console = Console::new(args.workflow.reads_standard_input());
    let (mut setup, workflow, mut request) = args.workflow.load(&args.runner, console.gate(), false)?;
    setup.runner.exits_after_run = true;
    request.cancel = runtime::cancel_on_signal()?;
    let outcome =
        runtime::block_on(session::approve_and_run(&setup, &workflow, request, &args.session, &console))??;
    Ok(output::report(&outcome, args.session.json))
}
