//! `kinflow completions`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory};
use clap_complete::{Generator, Shell};

use super::{Cli, Exit, output};

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell to complete for
    #[arg(required_unless_present = "man")]
    shell: Option<Shell>,
    /// Write a man page for each command into this folder
    #[arg(long, value_name = "DIR", conflicts_with = "shell")]
    man: Option<PathBuf>,
}

pub fn execute(args: CompletionsArgs) -> Exit {
    let mut command = Cli::command().bin_name("kinflow").disable_help_subcommand(args.man.is_some());
    command.build();
    if let Some(shell) = args.shell {
        output::print_with(|output| shell.try_generate(&command, output))?;
    }
    if let Some(folder) = args.man {
        let written =
            std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(command, &folder));
        written.map_err(|error| format!("cannot write to {}: {error}", folder.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
