//! The `kinflow` binary.

// Commands are one to a file, with their help on their variant of `Command`. A command's arguments
// are built only when it is the one that runs, and a doc comment on their struct would then replace
// that help.

mod ask;
mod chat;
mod check;
mod completions;
mod doctor;
mod flags;
mod init;
mod ir;
mod list;
mod load;
mod mcp;
mod output;
mod package;
mod plan;
#[cfg(all(test, feature = "viewer"))]
mod reference;
mod run;
mod runs;
mod runtime;
mod save;
mod session;
mod setup;
mod trust;
#[cfg(feature = "viewer")]
mod viewer;
mod worker;
mod worktrees;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{Parser, Subcommand};

use crate::run::Outcome;
use crate::ui;

/// Check a short Python script that fans out subagents, and run it with exact resume
#[derive(Parser)]
#[command(name = "kinflow", version, args_override_self = true, max_term_width = 110)]
#[command(after_help = "Example:\n  kinflow run review.py src/auth.py --simulate")]
struct Cli {
    /// Work in this folder, as if started there
    #[arg(short = 'C', value_name = "DIR", global = true, display_order = 900)]
    folder: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a script, a saved command or a package
    #[command(after_help = "Examples:\n  kinflow run review.py src/auth.py --model claude-code\n  \
        kinflow run review.py src/auth.py --resume last\n  \
        kinflow run review.py --simulate --fail-rate 0.3")]
    Run(run::RunArgs),
    /// Find a script's bugs without running it
    #[command(after_help = "Examples:\n  kinflow check review.py\n  kinflow check --fix review.py\n  \
        kinflow check --explain late-binding")]
    Check(check::CheckArgs),
    /// Show what a workflow would run, and what a resume would replay
    #[command(after_help = "Examples:\n  kinflow plan review.py src/auth.py\n  \
        kinflow plan review.py src/auth.py --resume last")]
    Plan(plan::PlanArgs),
    /// Print the IR that a workflow compiles to
    #[command(after_help = "Example:\n  kinflow ir review.py")]
    Ir(ir::IrArgs),
    /// Have a model write a workflow for a goal, and run it
    #[command(after_help = "Example:\n  kinflow ask review each file under src/auth for bugs")]
    Ask(ask::AskArgs),
    /// Talk to a model that has the workflow and subagent tools
    #[command(after_help = "Example:\n  kinflow chat --mode auto")]
    Chat(chat::ChatArgs),
    /// Serve the workflow and subagent tools to an MCP client, on standard input and output
    #[command(
        after_help = "Example:\n  claude mcp add --scope user kinflow -- kinflow mcp --model claude-code"
    )]
    Mcp(mcp::McpArgs),
    /// Keep a script, or the last one that ran cleanly, as a command
    #[command(after_help = "Example:\n  kinflow save review && kinflow run review src/auth.py")]
    Save(save::SaveArgs),
    /// Let agents use the MCP servers in this project's .mcp.json
    #[command(after_help = "Example:\n  kinflow trust")]
    Trust(trust::TrustArgs),
    /// List the commands, packages and profiles, each with its source
    #[command(after_help = "Example:\n  kinflow list")]
    List(list::ListArgs),
    /// Create a WORKFLOW.yaml package from a runnable template
    #[command(after_help = "Example:\n  kinflow init change-review && kinflow run change-review --simulate")]
    Init(init::InitArgs),
    /// List, inspect, steer and remove the runs of this folder
    #[command(after_help = "Examples:\n  kinflow runs\n  kinflow runs show last")]
    Runs(runs::RunsArgs),
    /// Open this folder's runs in a browser, live
    #[cfg(feature = "viewer")]
    #[command(after_help = "Examples:\n  kinflow ui\n  kinflow ui --no-open --json")]
    Ui(viewer::UiArgs),
    /// Review, merge and remove the worktrees that edit agents left
    #[command(after_help = "Examples:\n  kinflow worktrees diff last\n  kinflow worktrees merge last")]
    Worktrees(worktrees::WorktreesArgs),
    /// Run the agents that other machines send through Temporal
    #[command(
        after_help = "Example:\n  kinflow worker --temporal localhost:7233 --model claude-code --mode auto"
    )]
    Worker(worker::WorkerArgs),
    /// Examine the model, its key and endpoint, git, confinement and the agent CLIs
    #[command(after_help = "Example:\n  kinflow doctor --model claude-code")]
    Doctor(doctor::DoctorArgs),
    /// Print shell completions, or write the man pages
    #[command(after_help = "Examples:\n  kinflow completions zsh > ~/.zfunc/_kinflow\n  \
        kinflow completions --man ~/.local/share/man/man1")]
    Completions(completions::CompletionsArgs),
}

/// Why a command refuses. It is printed, and the exit code is 2.
type CliError = Box<dyn std::error::Error + Send + Sync>;
type Exit = Result<ExitCode, CliError>;

/// Runs the command that the process's arguments name. It takes over standard output, standard
/// error and, for some commands, Ctrl-C.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && asks_for_json() => return refuse(error.render()),
        Err(error) => with_tip_to_run(error).exit(),
    };
    execute(cli).unwrap_or_else(refuse)
}

fn execute(cli: Cli) -> Exit {
    if let Some(folder) = &cli.folder {
        std::env::set_current_dir(folder)
            .map_err(|error| format!("cannot work in {}: {error}", folder.display()))?;
    }
    crate::agent::tools::raise_open_file_limit();
    match cli.command {
        Command::Run(args) => run::execute(args),
        Command::Check(args) => check::execute(args),
        Command::Plan(args) => plan::execute(args),
        Command::Ir(args) => ir::execute(args),
        Command::Ask(args) => ask::execute(args),
        Command::Chat(args) => chat::execute(args),
        Command::Mcp(args) => mcp::execute(args),
        Command::Save(args) => save::execute(args),
        Command::Trust(args) => trust::execute(args),
        Command::List(args) => list::execute(args),
        Command::Init(args) => init::execute(args),
        Command::Runs(args) => runs::execute(args),
        #[cfg(feature = "viewer")]
        Command::Ui(args) => viewer::serve(&args),
        Command::Worktrees(args) => worktrees::execute(args),
        Command::Worker(args) => worker::execute(args),
        Command::Doctor(args) => doctor::execute(args),
        Command::Completions(args) => completions::execute(args),
    }
}

/// `kinflow review.py` is a likely slip for `kinflow run review.py`.
fn with_tip_to_run(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && error.get(ContextKind::SuggestedSubcommand).is_none()
        && std::env::args_os().nth(1).is_some_and(|first| first == word.as_str())
    {
        let tip = format!("to run a workflow, use 'kinflow run {}'", ui::safe_line(word));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// `--json` promises one object whatever happens, even when the other flags cannot be read.
fn asks_for_json() -> bool {
    std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}

fn refuse(reason: impl ToString) -> ExitCode {
    output::report(&Outcome::rejected(reason.to_string().trim_end()), asks_for_json())
}
