//! `kinflow completions`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, Args, Command, CommandFactory, ValueHint};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;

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
    if let Some(folder) = args.man {
        let written = std::fs::create_dir_all(&folder).and_then(|()| write_man_pages(command, &folder));
        written.map_err(|error| format!("cannot write to {}: {error}", folder.display()))?;
    } else if let Some(shell) = args.shell {
        output::print_with(|output| shell.try_generate(&with_hints(command), output))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Without a hint, shells offer file names for every value, also for a number or a run's id.
fn with_hints(command: Command) -> Command {
    let hint = |arg: Arg| {
        let hint = match arg.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
            _ if !arg.get_action().takes_values() => return arg,
            Some("DIR") => ValueHint::DirPath,
            Some(name) if ["FILE", "PATH", "TEXT", "GOAL"].iter().any(|word| name.contains(word)) => {
                ValueHint::AnyPath
            }
            _ => ValueHint::Other,
        };
        arg.value_hint(hint)
    };
    command.mut_args(hint).mut_subcommands(with_hints)
}

fn write_man_pages(mut command: Command, folder: &Path) -> io::Result<()> {
    for subcommand in command.get_subcommands() {
        write_man_pages(subcommand.clone(), folder)?;
    }
    // The generator's own synopsis lists every flag, without its value.
    let usage = command.render_usage().to_string().replace("Usage: ", "");
    let man = Man::new(command.override_usage(usage))
        .source(concat!("kinflow ", env!("CARGO_PKG_VERSION")))
        .manual("kinflow manual");
    let mut page = Vec::new();
    man.render(&mut page)?;
    // It puts what follows the help under EXTRA, and leaves out an empty date, which shifts the title's fields.
    let page = String::from_utf8_lossy(&page)
        .replace(".SH EXTRA\nExample:\n", ".SH EXAMPLES\n")
        .replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n")
        .replacen(" 1  \"", " 1 \"\" \"", 1);
    std::fs::write(folder.join(man.get_filename()), page)
}
