//! The flags that several commands share, and the runner that they describe.
//!
//! A flag comes before the environment, and that before the user's config.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};

use super::package::{self, PackageFlags};
use super::{load, runtime, ui, worker};
use crate::agent::tools::{Gate, Mode};
use crate::agent::{Config, ModelFlags, Router, Simulator, Workers};
use crate::built_in;
use crate::run::{Caps, RunRequest, Runner, Simulation, Workflow};

#[derive(Args, Clone, Default)]
pub struct RunnerFlags {
    #[command(flatten)]
    pub agents: AgentFlags,
    #[command(flatten)]
    pub caps: CapFlags,
    #[command(flatten)]
    pub simulation: SimulationFlags,
    /// Set by the commands that take `--temporal`.
    #[arg(skip)]
    pub workers: Option<Workers>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Agents")]
pub struct AgentFlags {
    /// openai:NAME, anthropic:NAME, claude-code, codex or opencode [env: KINFLOW_MODEL]
    #[arg(long, value_name = "PROVIDER:NAME")]
    pub model: Option<String>,
    /// Where the model's server is
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// What agents may do without asking [default: ask]
    #[arg(long, value_parser = PossibleValuesParser::new(Mode::ALL.map(Mode::as_str)).try_map(|mode| mode.parse::<Mode>()))]
    pub mode: Option<Mode>,
    /// How long a model may be silent before its request is sent again [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub idle_timeout: Option<Duration>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Caps")]
pub struct CapFlags {
    /// Agents in flight at once [default: 6] [env: WORKFLOW_MAX_PARALLEL]
    #[arg(long, value_name = "N", value_parser = count::<usize>)]
    pub max_parallel: Option<usize>,
    /// Agents that a run may start; replayed ones are free [default: 64] [env: WORKFLOW_MAX_AGENTS]
    #[arg(long, value_name = "N", value_parser = whole_number)]
    pub max_agents: Option<u64>,
    /// Tokens in and out, over all agents
    #[arg(long, value_name = "N", value_parser = count::<u64>)]
    pub max_tokens: Option<u64>,
    /// Time limit for the whole run, less the time spent waiting for you [default: 600] [env: WORKFLOW_TIMEOUT]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Time limit for script code that runs without waiting for an agent [default: 3] [env: WORKFLOW_STALL]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub stall: Option<Duration>,
    /// Memory limit for the script's values [default: 512]
    #[arg(long, value_name = "MIB", value_parser = count::<usize>)]
    pub max_memory: Option<usize>,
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
    /// What an earlier run had, for the flags that are not given.
    #[arg(skip)]
    pub earlier: Simulation,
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
    /// Take `args` from a file, unchanged (- is standard input)
    #[arg(long, value_name = "PATH", conflicts_with = "text")]
    pub args_file: Option<PathBuf>,
    /// Replay the answers of an earlier run: its id, the start of its id, or `last`
    #[arg(long, value_name = "RUN_ID")]
    pub resume: Option<String>,
    #[command(flatten)]
    pub package: PackageFlags,
}

/// A runner, with the parts that its type hides.
pub struct Setup {
    pub runner: Runner,
    pub simulator: Option<Arc<Simulator>>,
}

impl RunnerFlags {
    /// `usual_caps` hold where neither a flag nor the environment sets one.
    pub fn setup(&self, gate: Arc<Gate>, usual_caps: impl FnOnce(&Config) -> Caps) -> Result<Setup, String> {
        let config = Config::load()?;
        let workspace = workspace()?;
        let simulation = self.simulation.read()?;
        let simulator =
            simulation.as_ref().map(|simulation| self.simulation.simulator(simulation)).transpose()?;
        let mut runner = match (&simulator, &self.workers) {
            (Some(simulator), _) => Runner {
                simulation: simulation.filter(|simulation| *simulation != Simulation::default()),
                ..Runner::configured(workspace, simulator.clone(), &config)
            },
            (None, Some(workers)) => {
                let coordinator = worker::coordinator(workers, &self.agents, &workspace)?;
                let (model, workers) = (self.agents.model.clone(), Some(workers.clone()));
                Runner { model, workers, ..Runner::configured(workspace, coordinator, &config) }
            }
            (None, None) => Runner::on_router(workspace, self.agents.router(&config)?, &config),
        };
        runner.profiles.warnings().iter().for_each(|warning| ui::say(&format!("warning: {warning}")));
        runner.caps = self.caps.over(usual_caps(&config))?;
        runner.idle_timeout_flag = self.agents.idle_timeout;
        runner.interrupt = Some(runtime::signalled());
        let tools = Arc::make_mut(&mut runner.tools);
        (tools.mode, tools.gate) = (self.agents.mode.unwrap_or(tools.mode), gate);
        Ok(Setup { runner, simulator })
    }
}

pub fn configured_caps(config: &Config) -> Caps {
    Caps::default().configured(config)
}

/// A runner that only compiles: it knows the folder's profiles and the caps.
pub fn compiler(caps: CapFlags) -> Result<Runner, String> {
    let simulation = SimulationFlags { simulate: true, ..SimulationFlags::default() };
    let flags = RunnerFlags { caps, simulation, ..RunnerFlags::default() };
    Ok(flags.setup(Arc::default(), configured_caps)?.runner)
}

pub fn workspace() -> Result<PathBuf, String> {
    std::env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))
}

impl AgentFlags {
    pub fn router(&self, config: &Config) -> Result<Router, String> {
        let Self { model, base_url, idle_timeout, .. } = self.clone();
        built_in::router(&workspace()?, ModelFlags { model, base_url, idle_timeout }, config)
    }
}

impl CapFlags {
    pub fn over(&self, usual: Caps) -> Result<Caps, String> {
        Ok(Caps {
            max_parallel: or_variable(self.max_parallel, "WORKFLOW_MAX_PARALLEL", count)?
                .unwrap_or(usual.max_parallel),
            max_agents: or_variable(self.max_agents, "WORKFLOW_MAX_AGENTS", whole_number)?
                .unwrap_or(usual.max_agents),
            max_tokens: self.max_tokens.or(usual.max_tokens),
            max_cost: usual.max_cost,
            max_memory_mib: self.max_memory.unwrap_or(usual.max_memory_mib),
            timeout: or_variable(self.timeout, "WORKFLOW_TIMEOUT", seconds)?.unwrap_or(usual.timeout),
            stall: or_variable(self.stall, "WORKFLOW_STALL", seconds)?.unwrap_or(usual.stall),
        })
    }
}

impl SimulationFlags {
    fn read(&self) -> Result<Option<Simulation>, String> {
        if !self.simulate {
            let is_tuned = self.seed.is_some() || self.fail_rate.is_some() || self.answers.is_some();
            return if is_tuned {
                Err("--seed, --fail-rate and --answers need --simulate".into())
            } else {
                Ok(None)
            };
        }
        let answers = self.answers.as_deref().map(load::read_text).transpose()?;
        Ok(Some(Simulation {
            seed: self.seed.unwrap_or(self.earlier.seed),
            fail_rate: self.fail_rate.unwrap_or(self.earlier.fail_rate),
            answers: answers.or_else(|| self.earlier.answers.clone()),
        }))
    }

    fn simulator(&self, simulation: &Simulation) -> Result<Arc<Simulator>, String> {
        let simulator = Simulator::default().with_seed(simulation.seed).with_fail_rate(simulation.fail_rate);
        let Some(answers) = &simulation.answers else { return Ok(Arc::new(simulator)) };
        let file = self.answers.as_deref().unwrap_or("the stored answers".as_ref()).display();
        simulator.with_answers(answers).map(Arc::new).map_err(|why| format!("cannot use {file}: {why}"))
    }
}

impl WorkflowFlags {
    pub fn load(
        &self,
        runner: &RunnerFlags,
        gate: Arc<Gate>,
        is_plan: bool,
    ) -> Result<(Setup, Workflow, RunRequest), String> {
        let request = |args| RunRequest { args, resume: self.resume.clone(), ..RunRequest::default() };
        if let Some(folder) = self.package.scope.find(&self.target)? {
            if !self.text.is_empty() || self.args_file.is_some() {
                return Err(
                    "a package takes no TEXT; give each of its parameters as --param KEY=VALUE".into()
                );
            }
            let mut workflow = package::compile(&folder)?;
            let package = workflow.package.as_mut().ok_or("this is no package")?;
            let (setup, args) =
                self.package.setup(package, runner, gate, !is_plan || self.resume.is_some())?;
            return Ok((setup, workflow, request(args)));
        }
        let setup = runner.setup(gate, configured_caps)?;
        let args = match &self.args_file {
            Some(path) if path == load::STANDARD_INPUT && self.target == load::STANDARD_INPUT => {
                return Err("the script and --args-file cannot both be standard input".into());
            }
            Some(path) => load::read_text(path)?,
            None => self.text.join(" "),
        };
        let workflow = load::workflow(&self.target, &setup.runner, self.resume.is_some())?;
        self.package.refuse_for_script()?;
        Ok((setup, workflow, request(args)))
    }

    pub fn reads_standard_input(&self) -> bool {
        self.target == load::STANDARD_INPUT
            || self.args_file.as_ref().is_some_and(|path| path == load::STANDARD_INPUT)
    }
}

fn or_variable<T>(
    flag: Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    match std::env::var(name) {
        Ok(text) if flag.is_none() && !text.trim().is_empty() => {
            parse(text.trim()).map(Some).map_err(|why| format!("invalid value '{text}' for {name}: {why}"))
        }
        _ => Ok(flag),
    }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or_else(|| "give a number of seconds above zero".into())
}

fn whole_number(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "give a whole number".into())
}

pub fn count<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let count = text.parse::<u64>().ok().filter(|&count| count > 0).and_then(|count| count.try_into().ok());
    count.ok_or_else(|| "give a whole number above zero".into())
}

fn share(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| "give a number from 0 to 1".into())
}
