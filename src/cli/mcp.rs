//! `kinflow mcp`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::CliError;
use super::flags::RunnerFlags;
use super::setup::{RunContext, Setup};
use super::{Exit, runtime};
use crate::agent::tools::Gate;
use crate::harness::{ClientUser, Harness, serve_mcp};
use crate::settings::values::seconds;
use crate::ui;

#[derive(Args)]
pub struct McpArgs {
    /// The longest that a tool call takes; work that is not done by then goes on, and a second call waits for it
    /// [default: 600 for Claude Code, 280 for Codex, else 50]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    reply_within: Option<Duration>,
    #[command(flatten)]
    harness: HarnessFlags,
}

// What `mcp` and `chat` share.
#[derive(Args)]
pub struct HarnessFlags {
    /// Approve every script unseen; this does not approve what their agents do
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    runner: RunnerFlags,
}

impl HarnessFlags {
    pub fn harness(&self, gate: Arc<Gate>) -> Result<Arc<Harness>, CliError> {
        let attended = !self.yes && gate.has_approver();
        let setup = Setup::new(&self.runner, RunContext { gate, attended, ..RunContext::default() })?;
        Ok(Harness::new(setup.runner.clone(), setup.router()?, self.yes))
    }
}

pub fn execute(args: McpArgs) -> Exit {
    let user = ClientUser::new();
    let harness = args.harness.harness(user.gate())?;
    if io::stdin().is_terminal() {
        ui::say("waiting for an MCP client on standard input; `kinflow mcp --help` shows how to set one up");
    }
    runtime::block_on(serve_mcp(harness, user, args.reply_within, runtime::cancel_on_signal()?))??;
    Ok(ExitCode::SUCCESS)
}
