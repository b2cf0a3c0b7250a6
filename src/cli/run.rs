//! `kinflow run`.

use clap::Args;

use super::flags::{RunnerFlags, SessionFlags, WorkflowFlags};
use super::setup::RunContext;
use super::worker::TemporalFlags;
use super::{Exit, load, output, runtime, session};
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

pub fn execute(args: RunArgs) -> Exit {
    let console = Console::new(args.workflow.reads_standard_input());
    let context =
        RunContext { workers: args.temporal.workers(), ..session::context(&console, &args.session) };
    let (setup, workflow, mut request) = load::run(&args.workflow, &args.runner, context)?;
    request.cancel = runtime::cancel_on_signal()?;
    let outcome =
        runtime::block_on(session::approve_and_run(&setup, &workflow, request, &args.session, &console))??;
    Ok(output::report(&outcome, args.session.json))
}
