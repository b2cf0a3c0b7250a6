//! From the FILE or NAME on a command line to a compiled workflow.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::CliError;
use super::flags::{RunnerFlags, WorkflowFlags, workspace};
use super::package;
use super::setup::{RunContext, Setup};
use crate::agent::home_folder;
use crate::frontend::Source;
use crate::harness::{Commands, SavedCommand};
use crate::run::{RunRequest, Runner, Workflow};

pub const STANDARD_INPUT: &str = "-";
/// Far above what the front end takes. It keeps an endless pipe from filling the memory.
const LARGEST_INPUT: u64 = 256 << 20;

/// What `run` and `plan` are asked for.
pub fn run(
    flags: &WorkflowFlags,
    runner: &RunnerFlags,
    context: RunContext,
) -> Result<(Setup, Workflow, RunRequest), CliError> {
    let request = RunRequest {
        params: flags.params.clone(),
        resume: flags.resume.clone(),
        edits: flags.edits.choice,
        ..RunRequest::default()
    };
    if let Some(folder) = flags.scope.find(&flags.target)? {
        if !flags.text.is_empty() || flags.args_file.is_some() {
            return Err("a package takes no TEXT; give each of its parameters as --param NAME=VALUE".into());
        }
        let workflow = package::compile(&folder)?;
        return Ok((package::setup(&workflow, runner, context)?, workflow, request));
    }
    if runner.steps.node_timeout.is_some() {
        return Err("--node-timeout is for packages; give a script's calls the option `timeout`".into());
    }
    let setup = Setup::new(runner, context)?;
    let args = match &flags.args_file {
        Some(path) if path == STANDARD_INPUT && flags.target == STANDARD_INPUT => {
            return Err("the script and --args-file cannot both be standard input".into());
        }
        Some(path) => read_data(path)?,
        None => flags.text.join(" "),
    };
    let workflow = workflow(&flags.target, &setup.runner, flags.resume.is_some())?;
    Ok((setup, workflow, RunRequest { args, ..request }))
}

pub fn workflow(target: &str, runner: &Runner, resuming: bool) -> Result<Workflow, CliError> {
    Ok(runner.compile(source(target)?, resuming)?)
}

/// A file comes before a command of the same name, but a folder such as `research` does not.
pub fn source(target: &str) -> Result<Source, CliError> {
    let path = Path::new(target);
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
        return Ok(SavedCommand::read(path, path)?.script()?);
    }
    if target != STANDARD_INPUT && !path.is_file() {
        let commands = Commands::new(&workspace()?, home_folder().as_deref());
        if let Some(found) = commands.find(target) {
            return Ok(found.command?.script()?);
        }
        if path.is_dir() {
            return Err(format!(
                "{target} is a folder with no WORKFLOW.yaml; name a script, a command or a package"
            )
            .into());
        }
        if !path.exists() && !target.contains(['/', '.']) {
            let advice = match path.with_extension("py").is_file() {
                true => format!("did you mean `{target}.py`?"),
                false => commands.advice_for(target),
            };
            return Err(format!("there is no file, command or package `{target}`; {advice}").into());
        }
    }
    let name = if target == STANDARD_INPUT { "<stdin>" } else { target };
    Ok(Source::new(name, &read_text(path)?))
}

/// As [`read_text`], without the byte order mark that some editors write.
pub fn read_data(path: &Path) -> Result<String, CliError> {
    let mut text = read_text(path)?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// A file, or standard input for `-`.
pub fn read_text(path: &Path) -> Result<String, CliError> {
    // Room for most scripts, which then take one read.
    let mut text = String::with_capacity(8 << 10);
    let mut read = |from: &mut dyn Read| from.take(LARGEST_INPUT + 1).read_to_string(&mut text);
    let length = match path == STANDARD_INPUT {
        true => read(&mut io::stdin()),
        false => File::open(path).and_then(|mut file| read(&mut file)),
    };
    let cause = match length {
        Ok(length) if length as u64 <= LARGEST_INPUT => return Ok(text),
        Ok(_) => format!("it is larger than {} MiB", LARGEST_INPUT >> 20),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            "it is not UTF-8 text; save it as UTF-8".into()
        }
        Err(error) => error.to_string(),
    };
    Err(format!("cannot read {}: {cause}", path.display()).into())
}
