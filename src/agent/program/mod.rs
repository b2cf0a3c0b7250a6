//! Agents that run on an installed agent CLI, and so on the user's subscription.
//!
//! A CLI keeps only those of its own tools that honour the profile and the mode. The rest are
//! switched off, and the built-in ones are lent to it in their place.

mod answer;
mod bill;
mod claude_code;
mod codex;
mod fault;
mod lender;
mod observed;
mod opencode;
mod process;
mod recap;
mod session;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

use self::lender::Lender;
use self::observed::Observed;
use self::session::{Session, Task};
use super::conversation::PREAMBLE;
use super::conversation::announcement;
use super::prices::{Prices, unknown_price};
use super::tools::{ToolContext, Toolset, project_instructions};
use super::{Control, Dollars, Effort, Ending, Message, Outcome, Request, Turn, Usage};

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
    pub has_web_search: bool,
    /// Whether its events show turns. If not, each tool call counts as one.
    reports_turns: bool,
    /// Whether it turns this `--model` into a full name, which its events then give.
    resolves_model: fn(Option<&str>) -> bool,
    /// Returns the model that the user's own settings for the CLI choose, if no event will name it.
    prepare: fn(&mut Command, &Launch<'_>) -> Result<Option<String>, LaunchError>,
    read: fn(&Value, &mut Observed<'_>),
}

/// Why no agent can start on a CLI.
#[derive(Debug, thiserror::Error)]
pub(super) enum LaunchError {
    #[error("`{executable}` is not on PATH: install it with `npm install -g {package}`, and sign in")]
    NotInstalled { executable: &'static str, package: &'static str },
    #[error("cannot write {}: {source}", path.display())]
    Unwritable { path: PathBuf, source: std::io::Error },
    #[error("{file} cannot be read: {cause}")]
    UnreadableSettings { file: &'static str, cause: String },
    #[error("with --base-url, name the model: {0}:NAME")]
    NeedsModelName(&'static str),
}

pub(super) static PROGRAMS: [Program; 3] = [claude_code::PROGRAM, codex::PROGRAM, opencode::PROGRAM];

/// What a [`Program`] needs to know to build its command.
struct Launch<'a> {
    model: Option<&'a str>,
    effort: Option<Effort>,
    base_url: Option<&'a str>,
    max_turns: u32,
    /// The allowed built-in tools for which the CLI's own stand in.
    own_tools: &'a [&'a str],
    lender: &'a Lender,
    system_prompt: &'a str,
    /// Private, for files that hold secrets or are too long for an argument.
    folder: &'a Path,
    context: &'a ToolContext,
}

impl Launch<'_> {
    /// Whether the CLI has write tools of its own.
    fn writes_unseen(&self) -> bool {
        ["write_file", "edit_file"].iter().any(|tool| self.own_tools.contains(tool))
    }

    fn write(&self, name: &str, contents: impl ToString) -> Result<PathBuf, LaunchError> {
        let path = self.folder.join(name);
        match std::fs::write(&path, contents.to_string()) {
            Ok(()) => Ok(path),
            Err(source) => Err(LaunchError::Unwritable { path, source }),
        }
    }

    /// A file of the user's own settings for the CLI: in the folder that `variable` names, or else in `usual` under the home.
    fn user_settings(&self, variable: &str, usual: &str, name: &str) -> Option<String> {
        let folder = std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = folder.or_else(|| Some(self.context.settings().home.as_ref()?.join(usual)))?;
        std::fs::read_to_string(folder.join(name)).ok()
    }
}

/// A CLI with the settings for one call.
pub(super) struct Route<'a> {
    pub program: &'static Program,
    pub model: Option<String>,
    pub base_url: Option<&'a str>,
    /// The run's, for the calls whose options and profile give none.
    pub effort: Option<Effort>,
    pub idle_timeout: Duration,
    pub max_wait: Duration,
    pub prices: &'a Prices,
    pub failures_in_a_row: &'a AtomicU32,
}

impl Program {
    pub fn find(&self) -> Result<PathBuf, LaunchError> {
        let Self { executable, package, .. } = *self;
        find_executable(executable, Path::new("/")).ok_or(LaunchError::NotInstalled { executable, package })
    }
}

impl Route<'_> {
    /// An agent that was cut off starts afresh: the CLI's own conversation was not kept.
    pub async fn run(&self, request: &Request, control: &Control) -> Outcome {
        let context = control.tool_context(request.name());
        context.use_small_pages();
        let session = Session::new(self, &request.setup, &context, control);
        let answer = answer(request, &session, &context).await;
        context.end_jobs().await;
        let transcript = std::mem::take(&mut session.observed().transcript);
        let turn = match answer {
            Ok(text) => Turn { ending: Ending::Answered, text },
            Err(ending) => Turn { ending, text: Message::prose_of(&transcript) },
        };
        let turn = Turn { ending: self.count_failure(turn.ending), ..turn };
        let outcome = turn.into_outcome(request.name(), request.setup.schema.is_some());
        Outcome { transcript, footprint: context.footprint(), ..outcome }
    }

    /// Says why its calls would have no known cost.
    pub fn check_price(&self) -> Result<(), String> {
        match self.model.as_deref() {
            model if (self.program.resolves_model)(model) => Ok(()),
            Some(name) => self.cost(name, Usage::new(1, 1)).map(drop).ok_or_else(|| unknown_price(name)),
            None => {
                Err(format!("name the model, as {}:NAME, so that its price is known", self.program.provider))
            }
        }
    }

    /// opencode's names begin with their provider, as in `anthropic/NAME`.
    pub fn cost(&self, model: &str, usage: Usage) -> Option<Dollars> {
        let cost = |name| self.prices.cost(self.program.provider, None, name, usage, 0);
        cost(model).or_else(|| cost(model.split_once('/')?.1))
    }

    fn count_failure(&self, ending: Ending) -> Ending {
        match &ending {
            Ending::ProviderFailed(cause) => {
                if self.failures_in_a_row.fetch_add(1, Ordering::Relaxed) + 1 >= FAILURES_IN_A_ROW {
                    self.failures_in_a_row.store(0, Ordering::Relaxed);
                    return Ending::Fatal(format!("{FAILURES_IN_A_ROW} agents in a row failed: {cause}"));
                }
            }
            Ending::Cancelled => {}
            _ => self.failures_in_a_row.store(0, Ordering::Relaxed),
        }
        ending
    }
}

async fn answer(request: &Request, session: &Session<'_>, context: &ToolContext) -> Result<String, Ending> {
    let (setup, prompt) = (&request.setup, &request.prompt);
    let earlier = request.earlier.as_ref().and_then(|earlier| earlier.thread.as_deref()).unwrap_or_default();
    let tools = context.cancel().run_until_cancelled(Toolset::new(&setup.profile, &[], context)).await;
    let tools = tools.ok_or(Ending::Cancelled)?.map_err(|error| Ending::Failed(error.to_string()))?;
    let mut instructions = None;
    if !tools.offered().is_empty() {
        instructions = project_instructions(context).await;
        session.process_context.record_unseen_reads().await;
    }
    if request.is_prompt_by_model {
        // Its parent may have put there what it read from the workspace.
        context.note_tool_result("read_file", "");
    } else {
        context.note_addresses(prompt);
    }
    for message in earlier {
        match message {
            Message::User { text } => context.note_addresses(text),
            Message::Tool { text, failed: false, .. } => context.note_tool_result("read_file", text),
            _ => {}
        }
    }
    let demand = setup.schema.as_deref().map(announcement);
    let parts = [Some(PREAMBLE), Some(&setup.profile.prompt), instructions.as_deref(), demand.as_deref()];
    let system_prompt = &parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
    let first = session.ask(&Task { system_prompt, earlier, prompt, tools: Some(&tools) }).await?;

    let (Some(schema), Some(demand)) = (&setup.schema, &demand) else { return Ok(first) };
    let cause = match schema.extract(&first) {
        Ok(json) => return Ok(json.to_owned()),
        Err(cause) => cause,
    };
    let repair = format!(
        "This task is done:\n\n{prompt}\n\nIts answer was:\n\n{first}\n\nThat does not fit the schema: {cause}. Restate it."
    );
    // Without tools, so that no work is done, or paid for, twice.
    let second =
        session.ask(&Task { system_prompt: demand, earlier: &[], prompt: &repair, tools: None }).await?;
    match schema.extract(&second) {
        Ok(json) => Ok(json.to_owned()),
        Err(later) if later == super::schema::NO_JSON => Err(Ending::SchemaUnmet { cause, raw: first }),
        Err(cause) => Err(Ending::SchemaUnmet { cause, raw: second }),
    }
}
