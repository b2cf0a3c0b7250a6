//! From a command's flags to its runner.

use std::sync::Arc;

use super::CliError;
use super::flags::{RunnerFlags, SimulationFlags, workspace};
use super::{load, runtime, worker};
use crate::agent::tools::Gate;
use crate::agent::{Agent, Router, Simulator, Workers};
use crate::built_in;
use crate::run::{Execution, RunSettings};
use crate::run::{Launch, Runner, Simulation};
use crate::settings::{CapChoices, Caps, Choices, Settings, Sources};

/// What a command knows of its runs, beyond the flags that all such commands have.
#[derive(Default)]
pub struct RunContext {
    pub gate: Arc<Gate>,
    /// A person can be asked whether to go on at a cap.
    pub attended: bool,
    pub exits_after_run: bool,
    pub workers: Option<Workers>,
    pub default_caps: Caps,
    /// A package's nodes run on the run's own model.
    pub overrides_runtimes: bool,
    /// From the run that is resumed or run again.
    pub stored: Choices,
    pub stored_simulation: Simulation,
}

/// A runner, with the parts that its type hides.
pub struct Setup {
    pub runner: Runner,
    pub simulator: Option<Arc<Simulator>>,
    settings: Settings,
    /// Set if it is the runner's agent.
    router: Option<Router>,
}

impl Setup {
    pub fn new(flags: &RunnerFlags, context: RunContext) -> Result<Self, CliError> {
        let sources =
            Sources { flags: flags.choices(), stored: context.stored, default_caps: context.default_caps };
        let settings = Settings::resolve(&workspace()?, sources)?;
        let (mut simulator, mut router) = (None, None);
        let (agent, mut run_settings): (Arc<dyn Agent>, _) =
            match (simulation(&flags.simulation, context.stored_simulation)?, context.workers) {
                (Some(tuning), _) => {
                    let agent = simulator.insert(tuned_simulator(&flags.simulation, &tuning)?).clone();
                    let tuning = Some(tuning).filter(|tuning| *tuning != Simulation::default());
                    (agent, built_in::on_any_agent(&settings, Execution::Simulated(tuning)))
                }
                (None, Some(workers)) => {
                    // Each worker has a default model of its own, which this machine's does not replace.
                    let model = settings.given.agents.model.clone();
                    let agent = worker::coordinator(&workers, &settings)?;
                    let launch = Some(Launch::new(&settings, model.as_deref(), None, Some(workers.clone())));
                    (
                        agent,
                        RunSettings {
                            model,
                            launch,
                            ..built_in::on_any_agent(&settings, Execution::Workers(workers))
                        },
                    )
                }
                (None, None) => {
                    let router = router.insert(built_in::router(&settings)?);
                    (Arc::new(router.clone()), built_in::on_router(&settings, router))
                }
            };
        Arc::make_mut(&mut run_settings.tools).gate = context.gate;
        let run_settings = RunSettings {
            attended: context.attended,
            exits_after_run: context.exits_after_run,
            overrides_runtimes: context.overrides_runtimes,
            interrupt: Some(runtime::signalled()),
            ..run_settings
        };
        Ok(Self { runner: Runner::from_settings(agent, run_settings), simulator, settings, router })
    }

    /// The model to talk to, even where the runs are simulated.
    pub fn router(&self) -> Result<Router, CliError> {
        Ok(self.router.clone().map_or_else(|| built_in::router(&self.settings), Ok)?)
    }
}

/// A runner that only compiles: it knows the folder's profiles and workflows, and the caps.
pub fn compiler(caps: CapChoices) -> Result<Runner, CliError> {
    let simulation = SimulationFlags { simulate: true, ..SimulationFlags::default() };
    Ok(Setup::new(&RunnerFlags { caps, simulation, ..RunnerFlags::default() }, RunContext::default())?.runner)
}

fn simulation(flags: &SimulationFlags, stored: Simulation) -> Result<Option<Simulation>, CliError> {
    if !flags.simulate {
        let is_tuned = flags.seed.is_some() || flags.fail_rate.is_some() || flags.answers.is_some();
        return if is_tuned {
            Err("--seed, --fail-rate and --answers need --simulate".into())
        } else {
            Ok(None)
        };
    }
    Ok(Some(Simulation {
        seed: flags.seed.unwrap_or(stored.seed),
        fail_rate: flags.fail_rate.unwrap_or(stored.fail_rate),
        answers: flags.answers.as_deref().map(load::read_data).transpose()?.or(stored.answers),
    }))
}

fn tuned_simulator(flags: &SimulationFlags, tuning: &Simulation) -> Result<Arc<Simulator>, CliError> {
    let simulator = Simulator::default().with_seed(tuning.seed).with_fail_rate(tuning.fail_rate);
    let Some(answers) = &tuning.answers else { return Ok(Arc::new(simulator)) };
    let file = flags.answers.as_deref().unwrap_or("the stored answers".as_ref()).display();
    Ok(Arc::new(simulator.with_answers(answers).map_err(|why| format!("cannot use {file}: {why}"))?))
}
