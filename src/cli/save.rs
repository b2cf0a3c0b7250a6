//! `kinflow save`.

use std::process::ExitCode;

use clap::Args;

use super::flags::{self, CapFlags};
use super::{Exit, output, runtime};
use crate::agent::home_folder;
use crate::harness::{CommandScope, Commands};
use crate::ui::Console;

#[derive(Args)]
pub struct SaveArgs {
    /// What to call it: letters, digits, - and _
    name: String,
    /// Save the script of this run, however it ended [default: the latest in which nothing failed]
    #[arg(long, value_name = "RUN_ID")]
    run: Option<String>,
    /// One line for `kinflow list` [default: the run's goal]
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Save it in ~/.kin/commands, for every project
    #[arg(long)]
    user: bool,
    /// Overwrite a command of that name without asking
    #[arg(long, short)]
    force: bool,
}

pub fn execute(args: SaveArgs) -> Exit {
    let runner = flags::compiler(CapFlags::default())?;
    let (commands, store) = (Commands::new(&runner.workspace, home_folder().as_deref()), runner.store());
    let scope = if args.user { CommandScope::User } else { CommandScope::Project };
    let mut saving = match &args.run {
        Some(wanted) => commands.saving(&args.name, scope, &runner, store.resolve(wanted)?)?,
        None => commands.saving_first_clean(&args.name, scope, &runner, store.ids()?)?,
    };
    saving.description = args.description.or(saving.description);
    if let Some(question) = saving.overwrite_question().filter(|_| !args.force)
        && !runtime::block_on(Console::new(false).confirm(&question))?
    {
        return Err(format!("{} exists; choose another name, or pass --force", saving.shown.display()));
    }
    output::print_text(&format!("{}\nRun it with `kinflow run {}`.\n", saving.write()?, args.name))?;
    Ok(ExitCode::SUCCESS)
}
