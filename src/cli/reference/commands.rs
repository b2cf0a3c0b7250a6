//! The commands and flags, as clap has them.

use clap::{Arg, Command, CommandFactory};

use super::{code_list, paragraph, table};
use crate::cli::Cli;
use crate::settings::config_keys as keys;

fn program() -> Command {
    let mut program = Cli::command().disable_help_subcommand(true).disable_help_flag(true);
    program.build();
    program
}

/// Flags that stand under a heading in `run` are listed once, and other commands refer to them.
pub fn page() -> String {
    let program = program();
    let run = program.find_subcommand("run").unwrap();
    let shared = Vec::from_iter(run.get_arguments().filter(|flag| flag.get_help_heading().is_some()));
    let mut text = paragraph("`--` ends the flags, and of a flag that is given twice the last one wins.");
    text += &table(
        ["on every command", "meaning"],
        program.get_arguments().filter(|flag| is_global(flag)).map(row),
    );
    text.extend(program.get_subcommands().map(|command| section(command, &shared)));
    for heading in headings(&shared) {
        let flags = shared.iter().filter(|flag| flag.get_help_heading() == Some(heading));
        text += &format!("## {heading}\n\n{}", table(["flag", "meaning"], flags.map(|flag| row(flag))));
    }
    text
}

/// The keys at the top of the config, each with the help of its flag.
pub fn config_keys() -> String {
    let program = program();
    let run = program.find_subcommand("run").unwrap();
    let rows = keys().map(|key| {
        let flag = run.get_arguments().find(|flag| flag.get_long() == Some(&key)).unwrap();
        [format!("`{key}`"), meaning(flag)]
    });
    paragraph("Each of these keys has a flag of the same name. Times are in seconds, and memory is in MiB.")
        + &table(["key", "meaning"], rows)
}

fn is_global(flag: &Arg) -> bool {
    flag.get_id() == "folder"
}

fn headings<'a>(flags: &[&'a Arg]) -> Vec<&'a str> {
    let headings = flags.iter().filter_map(|flag| flag.get_help_heading());
    Vec::from_iter(indexmap::IndexSet::<&str>::from_iter(headings))
}

fn section(command: &Command, shared: &[&Arg]) -> String {
    let shown = command.get_arguments().filter(|flag| !flag.is_hide_set() && !is_global(flag));
    let is_shared =
        |flag: &&Arg| flag.get_help_heading().is_some() && shared.iter().any(|other| row(other) == row(flag));
    let (taken, own): (Vec<_>, Vec<_>) = shown.partition(is_shared);
    let groups = Vec::from_iter(headings(&taken).into_iter().map(|heading| {
        let names = |flags: &[&Arg]| {
            let flags = flags.iter().filter(|flag| flag.get_help_heading() == Some(heading));
            code_list(flags.map(|flag| format!("--{}", flag.get_long().unwrap())))
        };
        let link = format!("[{heading}](#{})", heading.to_lowercase());
        if names(&taken) == names(shared) { link } else { format!("{} of {link}", names(&taken)) }
    }));

    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string().replace("\n\n", ". ");
    let mut text = format!("## {}\n\n{}.\n\n", command.get_bin_name().unwrap(), about.trim_end_matches('.'));
    text += &format!("```text\n{usage}\n\n{}\n```\n\n", command.get_after_help().unwrap());
    text += &table(["argument", "meaning"], own.into_iter().map(row));
    if !groups.is_empty() {
        text += &format!("More flags: {}.\n\n", groups.join("; "));
    }
    text.extend(command.get_subcommands().map(|subcommand| section(subcommand, shared)));
    text
}

fn row(flag: &Arg) -> [String; 2] {
    let short = flag.get_short().filter(|_| flag.get_long().is_some());
    let short = short.map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    [format!("{short}`{flag}`"), meaning(flag)]
}

fn meaning(flag: &Arg) -> String {
    let mut text = flag.get_help().unwrap().to_string();
    if flag.get_action().takes_values() {
        let values = flag.get_possible_values();
        if !values.is_empty() && !flag.is_hide_possible_values_set() {
            text += &format!(" [one of: {}]", code_list(values.iter().map(|value| value.get_name())));
        }
        text.extend(
            flag.get_default_values().first().map(|default| format!(" [default: {}]", default.display())),
        );
    }
    text
}
