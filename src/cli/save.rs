//! `kinflow save`.

use std::process::ExitCode;

use clap::Args;

use super::{Exit, load, output, runtime, setup};
use crate::agent::home_folder;
use crate::harness::{CommandScope, Commands};
use crate::settings::CapChoices;
use crate::ui::Console;

#[derive(Args)]
pub struct SaveArgs {
    /// What to call it: letters, digits, - and _
    name: String,
    /// Save this script, and not that of a run; - is standard input
    #[arg(conflicts_with = "run")]
    file: Option<String>,
    /// Save the script of this run, however it ended [default: the latest in which nothing failed]
    #[arg(long, value_name = "RUN_ID")]
    run: Option<String>,
    /// One line for `kinflow list` [default: the run's goal, or the file's docstring]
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
    let runner = setup::compiler(CapChoices::default())?;
    let (commands, store) =
        (Commands::new(&runner.settings.workspace, home_folder().as_deref()), runner.store());
    let scope = if args.user { CommandScope::User } else { CommandScope::Project };
    let destination = commands.destination(&args.name, scope)?;
    let mut saving = match (&args.file, &args.run) {
        (Some(file), _) => destination.for_file(&runner, load::source(file)?)?,
        (None, Some(wanted)) => destination.for_run(&runner, store.resolve(wanted)?)?,
        (None, None) => destination.for_first_clean_run(&runner, store.ids()?)?,
    };
    saving.description = args.description.or(saving.description);
    if let Some(question) = saving.overwrite_question().filter(|_| !args.force)
        && !runtime::block_on(Console::new(false).confirm(&question))?
    {
        return Err(format!("{} exists; choose another name, or pass --force", saving.shown.display()).into());
    }
    output::print_text(&format!("{}\nRun it with `kinflow run {}`.\n", saving.write()?, args.name))?;
    Ok(ExitCode::SUCCESS)
}
