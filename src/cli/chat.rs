//! `kinflow chat`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;

use super::mcp::HarnessFlags;
use super::{CliError, Exit, runtime};
use crate::harness::Chat;
use crate::ui::ChatScreen;

#[derive(Args)]
pub struct ChatArgs {
    /// Go on with this folder's latest chat
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    continues: bool,
    /// Go on with an earlier chat; `/resume list` shows their ids
    #[arg(long, value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    resume: Option<String>,
    #[command(flatten)]
    harness: HarnessFlags,
}

pub fn execute(args: ChatArgs) -> Exit {
    let screen = ChatScreen::new();
    let mut chat = Chat::new(args.harness.harness(screen.gate())?, Arc::new(screen.clone()))?;
    runtime::block_on(async {
        if let Some(wanted) = args.resume.as_deref().or(args.continues.then_some("")) {
            chat.resume(wanted).await?;
        }
        let ended = screen.run(&mut chat).await;
        chat.close().await;
        ended.map_err(CliError::from)
    })??;
    // A person has seen each error as it came, and a program has only the exit code.
    Ok(if io::stdin().is_terminal() { ExitCode::SUCCESS } else { chat.status().exit_code().into() })
}
