//! `kinflow worker`, and the flags that send a run's agents to workers.

use clap::Args;

pub use self::commands::{coordinator, execute};
use crate::agent::Workers;
use crate::settings::AgentChoices;
use crate::settings::values::count;

const DEFAULT_QUEUE: &str = "kinflow";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Workers")]
pub struct TemporalFlags {
    /// The Temporal server between a run and its workers, as HOST:PORT
    #[arg(long, value_name = "ADDRESS")]
    temporal: Option<String>,
    /// The task queue that they share [default: kinflow]
    #[arg(long, value_name = "NAME", requires = "temporal")]
    queue: Option<String>,
}

#[derive(Args)]
#[command(mut_arg("temporal", |flag| flag.required(true)))]
pub struct WorkerArgs {
    #[command(flatten)]
    agents: AgentChoices,
    #[command(flatten)]
    temporal: TemporalFlags,
    /// Agents that this worker runs at once
    #[arg(long, visible_alias = "concurrency", value_name = "N", default_value = "6", value_parser = count::<u16>)]
    max_parallel: u16,
}

impl TemporalFlags {
    pub fn workers(&self) -> Option<Workers> {
        let queue = || self.queue.as_deref().unwrap_or(DEFAULT_QUEUE).to_owned();
        self.temporal.clone().map(|address| Workers { address, queue: queue() })
    }
}

#[cfg(feature = "temporal")]
mod commands {
    use std::process::ExitCode;
    use std::sync::Arc;

    use super::WorkerArgs;
    use crate::agent::{Agent, Workers};
    use crate::built_in;
    use crate::cli::{CliError, Exit, flags, runtime, ui};
    use crate::harness::nested_tasks;
    use crate::run::CancellationToken;
    use crate::settings::{Settings, Sources};
    use crate::temporal::{Coordinator, Worker};

    pub fn coordinator(workers: &Workers, settings: &Settings) -> Result<Arc<dyn Agent>, CliError> {
        let given = &settings.given.agents;
        if given.base_url.is_some() || given.idle_timeout.is_some() || given.max_wait.is_some() {
            ui::say(
                "warning: --base-url, --idle-timeout and --max-wait do not reach workers; give them to `kinflow worker`",
            );
        }
        Ok(Arc::new(Coordinator::new(
            workers.clone(),
            &settings.workspace,
            given.model.clone(),
            settings.models.effort,
        )?))
    }

    pub fn execute(args: WorkerArgs) -> Exit {
        let mut sources = Sources::default();
        sources.flags.agents = args.agents;
        let settings = Settings::resolve(&flags::workspace()?, sources)?;
        // A subagent's profile comes from the run's code, which the clone itself may not have.
        let router = built_in::router(&settings)?.with_extra_tools(Arc::new(|router, request, control| {
            nested_tasks(control.workspace.root().to_owned())(router, request, control)
        }));
        let worker = Worker {
            workers: args.temporal.workers().ok_or("give --temporal ADDRESS")?,
            agent: Arc::new(router),
            tools: Arc::new(settings.tools),
            clone: settings.workspace,
            state_folder: settings
                .state_folder
                .ok_or("there is no state folder: set HOME or XDG_STATE_HOME")?,
            max_parallel: args.max_parallel.into(),
            log: Arc::new(ui::say),
        };
        let (drain, abandon) = (runtime::cancel_on_signal()?, CancellationToken::new());
        let second_signal = async {
            drain.cancelled().await;
            let again = runtime::next_signal();
            ui::say("finishing the agents in flight; a second signal hands them to other workers");
            again.await?;
            abandon.cancel();
            std::future::pending().await
        };
        runtime::block_on(async {
            tokio::select! {
                served = worker.serve(drain.clone(), abandon.clone()) => served.map_err(CliError::from),
                failed = second_signal => failed,
            }
        })??;
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(not(feature = "temporal"))]
mod commands {
    use std::sync::Arc;

    use super::{WorkerArgs, Workers};
    use crate::agent::Agent;
    use crate::cli::CliError;
    use crate::settings::Settings;

    const NOT_BUILT_IN: &str = "this kinflow was built without Temporal; build it with `cargo install --locked --path . --features temporal`";

    pub fn coordinator(_: &Workers, _: &Settings) -> Result<Arc<dyn Agent>, CliError> {
        Err(NOT_BUILT_IN.into())
    }

    pub fn execute(_: WorkerArgs) -> crate::cli::Exit {
        Err(NOT_BUILT_IN.into())
    }
}
