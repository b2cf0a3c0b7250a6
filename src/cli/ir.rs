//! `kinflow ir`.

use std::process::ExitCode;

use clap::{Args, ValueHint};

use super::package::{self, ScopeFlag};
use super::{Exit, load, output, setup};
use crate::settings::CapChoices;

#[derive(Args)]
pub struct IrArgs {
    /// A script (- is standard input), a saved command or a package
    #[arg(value_name = "FILE|NAME", value_hint = ValueHint::FilePath)]
    target: String,
    #[command(flatten)]
    scope: ScopeFlag,
}

pub fn execute(args: IrArgs) -> Exit {
    // Nothing runs, so no script is too wide.
    let compiler = setup::compiler(CapChoices { max_agents: Some(u64::MAX), ..CapChoices::default() })?;
    let workflow = match args.scope.find(&args.target)? {
        Some(folder) => package::compile(&folder)?,
        None => load::workflow(&args.target, &compiler, false)?,
    };
    output::print_text(&workflow.program.to_string())?;
    Ok(ExitCode::SUCCESS)
}
