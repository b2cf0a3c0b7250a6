//! `kinflow run`.

use clap::Args;

use super::flags::{RunnerFlags, SessionFlags, WorkflowFlags};
use super::{Exit, output, session};
use crate::ui::Console;

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    workflow: WorkflowFlags,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    runner: RunnerFlags,
}

pub fn execute(args: RunArgs) -> Exit {
    let console = Console::new(args.workflow.reads_standard_input());
    let (mut setup, workflow, mut request) = args.workflow.load(&args.runner, console.gate(), false)?;
    setup.runner.exits_after_run = true;
    request.cancel = session::cancel_on_signal()?;
    let outcome =
        session::block_on(session::approve_and_run(&setup, &workflow, request, &args.session, &console))??;
    Ok(output::report(&outcome, args.session.json))
}
