//! `kinflow runs resume`, `retry` and `rerun`.

use clap::Args;

use crate::cli::flags::{AgentFlags, RunnerFlags, SessionFlags};
use crate::cli::package::TimeoutFlags;
use crate::cli::ui::Console;
use crate::cli::worker::TemporalFlags;
use crate::cli::{Exit, output, runtime, session};
use crate::frontend::Source;
use crate::run::{Launch, Package, RunId, RunRequest, RunStore, Status};

#[derive(Args, Default)]
pub struct AgainArgs {
    /// A run's id, the start of its id, or `last`
    run_id: String,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    runner: RunnerFlags,
    #[command(flatten)]
    timeouts: TimeoutFlags,
    #[command(flatten)]
    temporal: TemporalFlags,
}

impl AgainArgs {
    pub fn of(id: &RunId) -> Self {
        Self { run_id: id.to_string(), ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Resume,
    Retry,
    Rerun,
}

pub fn execute(store: &RunStore, mut args: AgainArgs, way: Way) -> Exit {
    let id = &store.resolve(&args.run_id)?;
    let ((info, script), status) = (store.head(id)?, store.summary(id)?.status);
    if way != Way::Rerun && status.is_live() {
        return Err(format!(
            "run {id} is still {status}; use `kinflow runs wait {id}` or `kinflow runs cancel {id}`"
        ));
    }
    if way == Way::Retry && status == Status::Done {
        return Err(format!("nothing failed in run {id}; `kinflow runs rerun {id}` runs it all again"));
    }
    let damaged =
        || format!("the stored script of run {id} is damaged; use `kinflow run FILE --resume {id}`");
    let script = script.as_ref().ok_or_else(damaged)?;

    if script.revision.is_some() && way != Way::Rerun {
        Package::check_continuation(id.as_str(), status, way == Way::Retry)?;
    }
    let mut stored = script.revision.as_ref().map(|revision| revision.compile(script)).transpose()?;

    args.runner.simulation.simulate |= info.simulated && args.runner.agents.model.is_none();
    args.runner.simulation.earlier = script.simulation.clone().unwrap_or_default();
    let launch = store.launch(id, script);
    // Without the user's own record, the journal is only a file in the project: it approves nothing
    // and lifts no cap on what is spent.
    let keeps_caps = launch.is_some() || args.runner.simulation.simulate;
    let package_caps = stored.as_mut().and_then(|workflow| workflow.package.as_mut()).map(|package| {
        args.timeouts.apply(&mut package.settings);
        package.settings.overrides_runtimes &= launch.is_some();
        package.settings.overrides_runtimes |= args.runner.agents.model.is_some();
        package.caps()
    });
    args.runner.workers = args.temporal.workers().or_else(|| launch.as_ref()?.workers.clone());
    if let Some(launch) = launch {
        args.session.yes = true;
        fill_in(&mut args.runner.agents, launch);
    }
    let console = Console::new(false);
    let mut setup = args.runner.setup(console.gate(), |config| {
        if keeps_caps { script.caps } else { package_caps.unwrap_or_default().configured(config) }
    })?;
    setup.runner.exits_after_run = true;
    let resume = (way != Way::Rerun).then(|| id.to_string());
    let compile = || setup.runner.compile(Source::new(&script.name, &script.source), resume.is_some());
    let workflow = stored.map_or_else(compile, Ok).map_err(|rejection| rejection.to_string())?;
    let (text, goal, cancel) = (script.args.clone(), info.goal, runtime::cancel_on_signal()?);
    let request = RunRequest { args: text, goal, resume, cancel, ..RunRequest::default() };
    let outcome =
        runtime::block_on(session::approve_and_run(&setup, &workflow, request, &args.session, &console))??;
    Ok(output::report(&outcome, args.session.json))
}

/// The recorded address belongs to the recorded provider: another's key must not go there.
fn fill_in(flags: &mut AgentFlags, launch: Launch) {
    fn provider(model: &Option<String>) -> Option<&str> {
        model.as_deref()?.split(':').next()
    }
    if flags.model.is_none() || provider(&flags.model) == provider(&launch.model) {
        flags.base_url = flags.base_url.take().or(launch.base_url);
    }
    flags.model = flags.model.take().or(launch.model);
    flags.idle_timeout = flags.idle_timeout.or(launch.idle_timeout);
    flags.mode = flags.mode.or(Some(launch.mode));
}
