//! `kinflow runs resume`, `retry` and `rerun`.

use clap::Args;

use crate::cli::CliError;
use crate::cli::flags::{EditsFlag, RunnerFlags, SessionFlags};
use crate::cli::setup::{RunContext, Setup};
use crate::cli::ui::Console;
use crate::cli::worker::TemporalFlags;
use crate::cli::{Exit, output, runtime, session};
use crate::run::{Launch, RunId, RunRequest, RunStore, Script, Status};
use crate::settings::{Choices, StepChoices};

#[derive(Args, Default)]
pub struct AgainArgs {
    /// A run's id, the start of its id, or `last`
    run_id: String,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    runner: RunnerFlags,
    #[command(flatten)]
    edits: EditsFlag,
    #[command(flatten)]
    temporal: TemporalFlags,
}

impl AgainArgs {
    pub fn of(id: &RunId) -> Self {
        Self { run_id: id.to_string(), ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AgainCommand {
    Resume,
    Retry,
    Rerun,
}

pub fn execute(store: &RunStore, mut args: AgainArgs, command: AgainCommand) -> Exit {
    let id = &store.resolve(&args.run_id)?;
    let (info, script) = store.head(id)?;
    if command == AgainCommand::Retry && store.summary(id)?.status == Status::Done {
        return Err(format!("nothing failed in run {id}; `kinflow runs rerun {id}` runs it all again").into());
    }
    let script = script.ok_or_else(|| {
        format!("the stored script of run {id} is damaged; use `kinflow run FILE --resume {id}`")
    })?;
    let launch = store.launch(id, &script);
    args.runner.simulation.simulate |= info.simulated && args.runner.agents.model.is_none();

    let console = Console::new(false);
    let setup = Setup::new(&args.runner, context(&args, &script, launch.as_ref(), &console)?)?;
    if let Some(launch) = &launch {
        check_address(launch, &args.runner, &setup)?;
        args.session.yes = true;
    }
    let resume = (command != AgainCommand::Rerun).then(|| id.to_string());
    let workflow = setup.runner.compile_stored(&script, resume.is_some())?;
    let cancel = runtime::cancel_on_signal()?;
    let request = RunRequest {
        args: script.args,
        params: script.params,
        edits: args.edits.choice,
        goal: info.goal,
        resume,
        cancel,
        ..RunRequest::default()
    };
    let outcome =
        runtime::block_on(session::approve_and_run(&setup, &workflow, request, &args.session, &console))??;
    Ok(output::report(&outcome, args.session.json))
}

/// Without the user's own record, the journal is only a file in the project: it approves nothing,
/// chooses no model and lifts no cap on what is spent.
fn context(
    args: &AgainArgs,
    script: &Script,
    launch: Option<&Launch>,
    console: &Console,
) -> Result<RunContext, CliError> {
    let mut context = session::context(console, &args.session);
    let mut stored = Choices::default();
    if launch.is_some() || args.runner.simulation.simulate {
        stored.caps = script.caps.into();
    }
    if let Some(revision) = &script.revision {
        let (package, kept) = (revision.compile(script)?.package, revision.settings);
        context.default_caps = package.map(|package| package.caps()).unwrap_or_default();
        context.overrides_runtimes =
            args.runner.agents.model.is_some() || (kept.overrides_runtimes && launch.is_some());
        stored.steps = StepChoices {
            approval_timeout: Some(kept.approval_timeout),
            node_timeout: Some(kept.node_timeout),
        };
    }
    if let Some(launch) = launch {
        (stored.agents, stored.steps) = (launch.agents.clone(), launch.steps.clone().or(stored.steps));
        stored.agents.base_url.take_if(|_| launch.lacks_credential);
    }
    Ok(RunContext {
        workers: args.temporal.workers().or_else(|| launch?.workers.clone()),
        stored,
        stored_simulation: script.simulation.clone().unwrap_or_default(),
        ..context
    })
}

/// An address that held a credential must come again, or the prompts would go to the usual one.
fn check_address(earlier: &Launch, flags: &RunnerFlags, setup: &Setup) -> Result<(), CliError> {
    let Some(now) = setup.runner.settings.launch.as_ref().filter(|_| earlier.lacks_credential) else {
        return Ok(());
    };
    let is_replaced = flags.agents.base_url.is_some() || now.agents.provider() != earlier.agents.provider();
    if is_replaced || now.agents.base_url == earlier.agents.base_url {
        return Ok(());
    }
    let address = earlier.agents.base_url.as_deref().unwrap_or_default();
    Err(format!("the run used {address} with a credential, which was not stored; give --base-url again")
        .into())
}
