//! `kinflow run`.

use clap::{Args, ValueHint};

use super::flags::{RunnerFlags, SessionFlags, TextFlags, configured_caps};
use super::ui::Console;
use super::{Exit, load, output, session};
use crate::run::RunRequest;

#[derive(Args)]
pub struct RunArgs {
    /// A script (- is standard input), a saved command or a package
    #[arg(value_name = "FILE|NAME", value_hint = ValueHint::FilePath)]
    target: String,
    #[command(flatten)]
    text: TextFlags,
    /// Replay the answers of an earlier run: its id, the start of its id, or `last`
    #[arg(long, value_name = "RUN_ID")]
    resume: Option<String>,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    runner: RunnerFlags,
}

pub fn execute(args: RunArgs) -> Exit {
    let console = Console::new(args.target == load::STANDARD_INPUT || args.text.reads_standard_input());
    let mut setup = args.runner.setup(console.gate(), configured_caps)?;
    setup.runner.exits_after_run = true;
    let text = args.text.args(&args.target)?;
    let workflow = load::workflow(&args.target, &setup.runner, args.resume.is_some())?;
    let request = RunRequest {
        args: text,
        resume: args.resume,
        cancel: session::cancel_on_signal()?,
        ..RunRequest::default()
    };
    let outcome =
        session::block_on(session::approve_and_run(&setup, &workflow, request, &args.session, &console))??;
    Ok(output::report(&outcome, args.session.json))
}
