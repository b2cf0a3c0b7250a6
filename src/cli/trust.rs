//! `kinflow trust`.

use std::process::ExitCode;

use clap::Args;

use super::{Exit, flags, output, runtime};
use crate::agent::mcp::ProjectServers;
use crate::agent::state_folder;
use crate::ui::{self, Console};

#[derive(Args)]
pub struct TrustArgs {
    /// Trust it without asking
    #[arg(long, short)]
    yes: bool,
    /// Take the trust back
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

pub fn execute(args: TrustArgs) -> Exit {
    let workspace = flags::workspace()?;
    let state_folder = state_folder().ok_or("there is no state folder: set HOME or XDG_STATE_HOME")?;
    let cannot_write = |error| format!("cannot write in {}: {error}", state_folder.display());
    if args.revoke {
        let was_trusted = ProjectServers::revoke_trust(&workspace, &state_folder).map_err(cannot_write)?;
        output::print_text(if was_trusted {
            ".mcp.json is no longer trusted\n"
        } else {
            "nothing was trusted here\n"
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let project = ProjectServers::read(&workspace).map_err(|error| error.to_string())?;
    let project = project.ok_or("this folder has no .mcp.json")?;
    if !project.is_trusted(&state_folder) {
        project.definitions().lines().for_each(|line| ui::say(&ui::safe_line(line)));
        let question =
            "These servers run unconfined, as you, and get each ${VARIABLE} that they name. Trust them?";
        if !args.yes && !runtime::block_on(Console::new(false).confirm(question))? {
            return Err(".mcp.json is not trusted; answer at a terminal, or pass --yes".into());
        }
        project.trust(&state_folder).map_err(cannot_write)?;
    }
    output::print_text(".mcp.json is trusted until it changes\n")?;
    Ok(ExitCode::SUCCESS)
}
