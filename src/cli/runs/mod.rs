//! `kinflow runs`.

mod again;
mod control;
mod list;
mod show;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::{Exit, flags, output, runtime};
use crate::agent::state_folder;
use crate::cli::CliError;
use crate::run::Control;
use crate::run::{Outcome, RunId, RunStore};
use crate::settings::CapChoices;
use crate::settings::values::seconds;
use crate::ui;

#[derive(Args)]
pub struct RunsArgs {
    #[command(subcommand)]
    command: Option<RunsCommand>,
    /// Print the list as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum RunsCommand {
    /// List the newest runs
    #[command(after_help = "Example:\n  kinflow runs list --all")]
    List(list::ListArgs),
    /// Sum up a run with its cost, or show an agent's prompt, transcript and answer
    #[command(after_help = "Examples:\n  kinflow runs show last\n  kinflow runs show last --failed")]
    Show(show::ShowArgs),
    /// Wait for a run to end, then print its result and exit as it did
    #[command(after_help = "Example:\n  kinflow runs wait last --timeout 60")]
    Wait {
        #[command(flatten)]
        run: OneRun,
        /// Give up after this long, with exit code 1; the run goes on
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
    },
    /// Stop a run; its answers so far are kept
    #[command(after_help = "Example:\n  kinflow runs cancel last")]
    Cancel(OneRun),
    /// Let a run start no more requests until it is continued
    #[command(after_help = "Example:\n  kinflow runs pause last")]
    Pause(OneRun),
    /// Let a paused run go on, or give a live run other caps
    #[command(after_help = "Example:\n  kinflow runs continue last --max-agents 200")]
    Continue {
        #[command(flatten)]
        run: OneRun,
        #[command(flatten)]
        caps: CapChoices,
    },
    /// Stop one agent of a run; the script sees it fail
    #[command(after_help = "Example:\n  kinflow runs stop last --agent auth.py")]
    Stop(OneAgent),
    /// Cut one running agent off, and start it afresh
    #[command(after_help = "Example:\n  kinflow runs restart last --agent auth.py")]
    Restart(OneAgent),
    /// Answer the question that a script asked with ask()
    #[command(after_help = "Example:\n  kinflow runs answer last main")]
    Answer {
        #[command(flatten)]
        run: OneRun,
        /// The answer, or one of the question's choices
        #[arg(required = true, allow_negative_numbers = true)]
        text: Vec<String>,
    },
    /// Approve what a run is waiting on
    #[command(after_help = "Example:\n  kinflow runs show last && kinflow runs approve last")]
    Approve(OneRun),
    /// Reject what a run is waiting on
    #[command(after_help = "Example:\n  kinflow runs reject last")]
    Reject(OneRun),
    /// Go on from a run with its stored script, replaying the answers that still hold
    #[command(after_help = "Example:\n  kinflow runs resume last --max-agents 200")]
    Resume(again::AgainArgs),
    /// Resume a run in which something failed, to try the failed parts again
    #[command(after_help = "Example:\n  kinflow runs retry last")]
    Retry(again::AgainArgs),
    /// Run a run's stored script from the start, replaying nothing
    #[command(after_help = "Example:\n  kinflow runs rerun last --effort high")]
    Rerun(again::AgainArgs),
    /// Write a run as one web page that needs no server, with keys blanked
    #[cfg(feature = "viewer")]
    #[command(after_help = "Example:\n  kinflow runs export last run.html")]
    Export(super::viewer::ExportArgs),
    /// Remove old runs with their artifacts; live runs and worktrees stay
    #[command(
        after_help = "Examples:\n  kinflow runs clean --dry-run\n  kinflow runs clean --keep 0 --older-than-days 30"
    )]
    Clean(CleanArgs),
}

#[derive(Args)]
struct OneRun {
    /// A run's id, the start of its id, or `last`
    run_id: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct OneAgent {
    #[command(flatten)]
    run: OneRun,
    /// The agent's label, path or number
    #[arg(long, value_name = "LABEL")]
    agent: String,
}

#[derive(Args)]
struct CleanArgs {
    /// Keep this many of the newest runs
    #[arg(long, value_name = "N", default_value_t = 20)]
    keep: usize,
    /// Remove only runs that are older than this
    #[arg(long, value_name = "DAYS")]
    older_than_days: Option<u32>,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn execute(args: RunsArgs) -> Exit {
    let store = RunStore::new(flags::workspace()?, state_folder());
    match args.command {
        None if !args.json && ui::can_open_panel() => match ui::open_panel(&store) {
            Some(id) => again::execute(&store, again::AgainArgs::of(&id), again::AgainCommand::Resume),
            None => Ok(ExitCode::SUCCESS),
        },
        None => list::execute(&store, &list::ListArgs::newest(args.json)),
        Some(RunsCommand::List(args)) => list::execute(&store, &args),
        Some(RunsCommand::Show(args)) => show::execute(&store, &args),
        Some(RunsCommand::Wait { run, timeout }) => wait(&store, &run, timeout),
        Some(RunsCommand::Cancel(run)) => control::cancel(&store, &run),
        Some(RunsCommand::Pause(run)) => control::send(&store, &run, Control::Pause),
        Some(RunsCommand::Continue { run, caps }) => control::send(&store, &run, Control::Continue(caps)),
        Some(RunsCommand::Stop(OneAgent { run, agent })) => {
            control::send(&store, &run, Control::Stop { agent })
        }
        Some(RunsCommand::Restart(OneAgent { run, agent })) => {
            control::send(&store, &run, Control::Restart { agent })
        }
        Some(RunsCommand::Answer { run, text }) => {
            control::send(&store, &run, Control::Answer { number: None, text: text.join(" ") })
        }
        Some(RunsCommand::Approve(run)) => {
            control::send(&store, &run, Control::Decide { number: None, approved: true })
        }
        Some(RunsCommand::Reject(run)) => {
            control::send(&store, &run, Control::Decide { number: None, approved: false })
        }
        Some(RunsCommand::Resume(args)) => again::execute(&store, args, again::AgainCommand::Resume),
        Some(RunsCommand::Retry(args)) => again::execute(&store, args, again::AgainCommand::Retry),
        Some(RunsCommand::Rerun(args)) => again::execute(&store, args, again::AgainCommand::Rerun),
        #[cfg(feature = "viewer")]
        Some(RunsCommand::Export(args)) => super::viewer::export(&store, &args),
        Some(RunsCommand::Clean(args)) => clean(&store, &args),
    }
}

fn wait_at_most(store: &RunStore, id: &RunId, limit: Duration) -> Result<Outcome, CliError> {
    let ended = runtime::block_on(async { tokio::time::timeout(limit, store.wait(id)).await })?;
    Ok(ended.unwrap_or_else(|_| store.outcome(id))?)
}

fn wait(store: &RunStore, run: &OneRun, timeout: Option<Duration>) -> Exit {
    let outcome = wait_at_most(store, &store.resolve(&run.run_id)?, timeout.unwrap_or(Duration::MAX))?;
    Ok(output::report(&outcome, run.json))
}

fn clean(store: &RunStore, args: &CleanArgs) -> Exit {
    let older_than = args.older_than_days.map(|days| Duration::from_hours(24 * u64::from(days)));
    let cleaned = store.clean(args.keep, older_than, args.dry_run)?;
    if args.json {
        output::print_json(&cleaned)?;
    } else {
        let verb = if args.dry_run { "would remove" } else { "removed" };
        let lines: String = cleaned.removed.iter().map(|id| format!("{verb} {id}\n")).collect();
        output::print_text(&format!("{lines}{verb} {}, kept {}\n", cleaned.removed.len(), cleaned.kept))?;
    }
    Ok(ExitCode::SUCCESS)
}
