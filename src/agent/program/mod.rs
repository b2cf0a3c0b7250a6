//! Agents that run on an installed agent CLI, and so on the user's subscription.
//!
//! A CLI keeps only those of its own tools that honour the profile and the mode. The rest are
//! switched off, and the built-in ones are lent to it in their place.

mod claude_code;
mod codex;
mod lender;
mod opencode;
mod process;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

use super::conversation::PREAMBLE;
use super::tools::{Tool, ToolContext, builtin_tools};
use super::{Control, Ending, Outcome, Profile, Request, Turn};
use session::Session;

pub(super) use process::{StderrTail, find_executable};

/// Agents in a row that fail through no fault of their prompts, before the run is ended.
const FAILURES_IN_A_ROW: u32 = 4;
/// The name of the MCP server that lends tools. Plain `kinflow` may be the user's name for `kinflow mcp`.
const LENDER: &str = "kinflow_lent";
/// A lent call may wait for a person, so it has no time limit worth the name.
const LENT_CALL_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// One CLI: how to start it, and how to read what it prints.
pub(super) struct Program {
    /// As in `--model`.
    pub provider: &'static str,
    pub executable: &'static str,
    /// Its npm package.
    pub package: &'static str,
    sign_in: &'static str,
    /// Whether the CLI's own tool stands in for this built-in one.
    has_own: fn(&str, &ToolContext) -> bool,
    /// Whether its events show turns. If not, each tool call counts as one.
    counts_turns: bool,
    prepare: fn(&mut Command, &Launch<'_>) -> Result<(), String>,
    read: fn(&Value, &Session<'_>),
}

pub(super) static PROGRAMS: [Program; 3] = [claude_code::PROGRAM, codex::PROGRAM, opencode::PROGRAM];

/// What a [`Program`] needs to know to build its command.
struct Launch<'a> {
    model: Option<&'a str>,
    base_url: Option<&'a str>,
    max_turns: u32,
    /// The allowed built-in tools for which the CLI's own stand in.
    own_tools: &'a [&'a str],
    /// The address of the lent tools and its bearer token, if there are any.
    lender: Option<(&'a str, &'a str)>,
    system_prompt: &'a str,
    /// Private, for files that hold secrets or are too long for an argument.
    folder: &'a Path,
    context: &'a ToolContext,
}

impl Launch<'_> {
    fn write(&self, name: &str, contents: impl ToString) -> Result<PathBuf, String> {
        let path = self.folder.join(name);
        std::fs::write(&path, contents.to_string())
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(path)
    }

    /// A file of the user's own settings for the CLI: in the folder that `variable` names, or else in `usual` under the home.
    fn user_settings(&self, variable: &str, usual: &str, name: &str) -> Option<String> {
        let folder = std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = folder.or_else(|| Some(self.context.settings().home.as_ref()?.join(usual)))?;
        std::fs::read_to_string(folder.join(name)).ok()
    }
}

/// One call's way to a CLI.
pub(super) struct Route<'a> {
    pub program: &'static Program,
    pub model: Option<String>,
    pub base_url: Option<&'a str>,
    pub idle_timeout: Duration,
    pub failures_in_a_row: &'a AtomicU32,
}

impl Program {
    /// A relative entry of `PATH` would find a project's own file, so it does not count.
    pub fn find(&self) -> Result<PathBuf, String> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let absolute =
            std::env::join_paths(std::env::split_paths(&path).filter(|folder| folder.is_absolute())).ok();
        which::which_in(self.executable, absolute, "/").map_err(|_| {
            format!(
                "`{}` is not on PATH: install it with `npm install -g {}`, and sign in",
                self.executable, self.package
            )
        })
    }
}

impl Route<'_> {
    pub async fn run(&self, request: &Request, control: &Control) -> Outcome {
        let context = control.tool_context(request.name());
        let session =
            Session::new(self, &context, control.supervisor.as_ref(), request.setup.profile.max_turns);
        let ending = match self.answer(request, &session).await {
            Ok(text) => Turn { ending: Ending::Answered, text },
            Err(ending) => Turn { ending, text: session.prose() },
        };
        context.end_jobs().await;
        let reply = self
            .count_failure(ending, session.provider_failed())
            .into_reply(request.name(), request.setup.schema.is_some());
        Outcome { transcript: session.into_transcript(), footprint: context.footprint(), ..reply.into() }
    }

    async fn answer(&self, request: &Request, session: &Session<'_>) -> Result<String, Ending> {
        let profile: &Profile = &request.setup.profile;
        let tools: Vec<Arc<dyn Tool>> =
            builtin_tools().iter().filter(|tool| profile.allows(tool.name())).cloned().collect();
        let system = format!("{PREAMBLE}\n\n{}", profile.prompt);
        session.context.record_unseen_reads().await;
        let Some(schema) = &request.setup.schema else {
            return session.ask(&system, &request.prompt, &tools).await;
        };

        let demand = format!(
            "Your last message must be JSON and nothing else, under this JSON Schema:\n{}",
            schema.value()
        );
        let first = session.ask(&format!("{system}\n\n{demand}"), &request.prompt, &tools).await?;
        let cause = match schema.extract(&first) {
            Ok(json) => return Ok(json.to_owned()),
            Err(cause) => cause,
        };
        // Without tools, so that no work is done, or paid for, twice.
        let task = &request.prompt;
        let repair = format!(
            "This task is done:\n\n{task}\n\nIts answer was:\n\n{first}\n\nThat does not fit the schema: {cause}. Restate it."
        );
        let second = session.ask(&demand, &repair, &[]).await?;
        match schema.extract(&second) {
            Ok(json) => Ok(json.to_owned()),
            Err(later) if later == super::schema::NO_JSON => Err(Ending::SchemaUnmet { cause, raw: first }),
            Err(cause) => Err(Ending::SchemaUnmet { cause, raw: second }),
        }
    }

    fn count_failure(&self, mut turn: Turn, provider_failed: bool) -> Turn {
        match &turn.ending {
            Ending::Failed(cause) if provider_failed => {
                if self.failures_in_a_row.fetch_add(1, Ordering::Relaxed) + 1 >= FAILURES_IN_A_ROW {
                    self.failures_in_a_row.store(0, Ordering::Relaxed);
                    turn.ending =
                        Ending::Fatal(format!("{FAILURES_IN_A_ROW} agents in a row failed: {cause}"));
                }
            }
            Ending::Cancelled => {}
            _ => self.failures_in_a_row.store(0, Ordering::Relaxed),
        }
        turn
    }
}
