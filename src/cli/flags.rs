//! The flags that several commands share. Those that are settings are declared in `settings`.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::CliError;
use super::load;
use super::package::ScopeFlag;
use crate::run::EditsChoice;
use crate::settings::{AgentChoices, CapChoices, Choices, StepChoices};

#[derive(Args, Clone, Default)]
pub struct RunnerFlags {
    #[command(flatten)]
    pub agents: AgentChoices,
    #[command(flatten)]
    pub caps: CapChoices,
    #[command(flatten)]
    pub steps: StepChoices,
    #[command(flatten)]
    pub simulation: SimulationFlags,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Simulation")]
pub struct SimulationFlags {
    /// Make the answers up: no model, no cost and no approval
    #[arg(long)]
    pub simulate: bool,
    /// Vary the simulated schema values and failures
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The share of simulated agents that fail, from 0 to 1
    #[arg(long, value_name = "P", value_parser = share)]
    pub fail_rate: Option<f64>,
    /// A JSON object of fixed answers by label
    #[arg(long, value_name = "FILE")]
    pub answers: Option<PathBuf>,
}

// How a run is approved and reported.
#[derive(Args, Clone, Default)]
pub struct SessionFlags {
    /// Approve the script unseen; this does not approve what its agents do
    #[arg(long, short)]
    pub yes: bool,
    /// Print one JSON object in place of the result, whatever happens
    #[arg(long)]
    pub json: bool,
    /// Write every event to this file, one JSON object a line
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
}

// What to run, on what, and after which run.
#[derive(Args, Clone, Default)]
pub struct WorkflowFlags {
    /// A script (- is standard input), a saved command or a package
    #[arg(value_name = "FILE|NAME", value_hint = ValueHint::FilePath)]
    pub target: String,
    /// Joined by spaces, this is the script's `args`
    #[arg(allow_negative_numbers = true)]
    pub text: Vec<String>,
    /// Take `args` from a file (- is standard input)
    #[arg(long, value_name = "PATH", conflicts_with = "text")]
    pub args_file: Option<PathBuf>,
    /// Replay the answers of an earlier run: its id, the start of its id, or `last`
    #[arg(long, value_name = "RUN_ID")]
    pub resume: Option<String>,
    /// Give a parameter of main(), or of a package, its value; repeat it for each
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    pub params: Vec<(String, String)>,
    #[command(flatten)]
    pub edits: EditsFlag,
    #[command(flatten)]
    pub scope: ScopeFlag,
}

#[derive(Args, Clone, Default)]
pub struct EditsFlag {
    /// For a resume that cannot tell whether a step's edits still stand: replay the step, or run it again
    #[arg(long = "edits", value_name = "keep|redo")]
    pub choice: Option<EditsChoice>,
}

impl RunnerFlags {
    pub fn choices(&self) -> Choices {
        Choices { agents: self.agents.clone(), caps: self.caps.clone(), steps: self.steps.clone() }
    }
}

impl WorkflowFlags {
    pub fn reads_standard_input(&self) -> bool {
        self.target == load::STANDARD_INPUT
            || self.args_file.as_ref().is_some_and(|path| path == load::STANDARD_INPUT)
    }
}

pub fn workspace() -> Result<PathBuf, CliError> {
    Ok(std::env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))?)
}

fn parameter(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn share(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| "give a number from 0 to 1".into())
}
