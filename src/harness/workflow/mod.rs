//! The `workflow` tool.

mod reply;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::commands::split_command;
use super::fences::fenced_blocks;
use super::session::{Approval, Caller, Harness, Proposal};
use crate::agent::tools::{Tool, ToolContext, ToolError, ToolResult, parse_arguments};
use crate::frontend::Source;
use crate::run::{Outcome, RunId, RunRequest};

pub(super) use reply::reply_for;

/// Teaches a model the language. Every turn pays for it, so it stays near 1,000 tokens.
pub(super) const GUIDE: &str = include_str!("guide.md");

pub(super) struct WorkflowTool {
    pub harness: Arc<Harness>,
    pub caller: Arc<dyn Caller>,
    pub cancel: CancellationToken,
}

/// What to run.
pub(super) struct Order {
    pub source: Source,
    pub args: String,
    pub goal: Option<String>,
    pub resume: Option<String>,
}

/// What came of an order that passed its checks.
pub(super) enum Fate {
    Refused,
    AwaitsApproval(RunId),
    /// With the script's warnings, a line each.
    Ended(Box<Outcome>, Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    script: String,
    goal: Option<String>,
    args: Option<String>,
    resume_from_run_id: Option<String>,
}

impl Tool for WorkflowTool {
    fn name(&self) -> &str {
        "workflow"
    }

    fn description(&self) -> String {
        GUIDE.trim_end().to_owned()
    }

    fn schema(&self) -> Value {
        let text = |description: &str| json!({"type": "string", "description": description});
        json!({
            "type": "object",
            "properties": {
                "script": text(
                    "Python source that defines `async def main()`. Or `/NAME`, to run a saved command on `args`; \
                     /critique, /security-review, /research, /deep-research and /revise are built in."
                ),
                "goal": text("One line that tells the user what the run is for."),
                "args": text("Text that the script reads as `args`."),
                "resume_from_run_id": text(
                    "An earlier run of this script, or of one that you have edited since. Its answers are \
                     replayed at no cost, and only new, changed and failed calls run."
                ),
            },
            "required": ["script"],
            "additionalProperties": false,
        })
    }

    fn call<'a>(&'a self, arguments: Value, _: &'a ToolContext) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            let Arguments { script, goal, args, resume_from_run_id } = parse_arguments(arguments)?;
            // Models that must fill every field send an empty one for none.
            let [goal, resume] =
                [goal, resume_from_run_id].map(|text| text.filter(|text| !text.trim().is_empty()));
            let (source, text) = self.source_of(&script).map_err(ToolError)?;
            let args = args.filter(|args| !args.is_empty()).unwrap_or_else(|| text.to_owned());
            match self.run(Order { source, args, goal, resume }).await.map_err(ToolError)? {
                Fate::Refused => Err(ToolError::new(
                    "the user did not approve the script, and nothing ran. Ask what to change before you try again. \
                     (Where nobody is there to answer, kinflow must be started with --yes.)",
                )),
                Fate::AwaitsApproval(id) => Ok(reply::awaiting_approval(&id, &self.harness.runner.workspace)),
                Fate::Ended(outcome, warnings) => reply_for(&outcome, &warnings),
            }
        })
    }
}

impl WorkflowTool {
    /// The script, and the text after a command's name. A refusal would cost a model's turn, so
    /// this also takes a script in a fence.
    fn source_of<'a>(&self, script: &'a str) -> Result<(Source, &'a str), String> {
        let commands = &self.harness.commands;
        if let Some((name, text)) = split_command(script) {
            let known = || Vec::from_iter(commands.names()).join(", ");
            let found = commands
                .find(name)
                .ok_or_else(|| format!("there is no command /{name}; there are {}", known()))?;
            return Ok((found.command?.into_script()?, text));
        }
        let is_fenced = script.trim_start().starts_with("```") && script.trim_end().ends_with("```");
        let script = match fenced_blocks(script)[..] {
            [(_, block)] if is_fenced => block,
            _ => script,
        };
        Ok((Source::new("workflow", script), ""))
    }

    /// Checks a script, has it approved, and runs it.
    pub async fn run(&self, Order { source, args, goal, resume }: Order) -> Result<Fate, String> {
        let runner = self.harness.current_runner();
        let store = runner.store();
        let resume = resume.map(|wanted| store.resolve(wanted.trim())).transpose()?;
        if let Some(id) = resume.as_ref().filter(|id| store.summary(id).is_ok_and(|run| run.status.is_live()))
        {
            return Err(format!("run {id} has not ended, so a resume would pay for its agents twice"));
        }
        let resume = resume.map(|id| id.to_string());
        let workflow = runner
            .compile(source, resume.is_some())
            .map_err(|rejection| format!("the script was rejected, and nothing ran\n\n{rejection}"))?;

        let approval = if self.harness.approves_scripts || runner.simulated {
            Approval::Granted
        } else {
            let (goal, resume) = (goal.as_deref(), resume.as_deref());
            self.caller
                .approve(&Proposal { runner: &runner, workflow: &workflow, args: &args, goal, resume })
                .await
        };
        if approval == Approval::Refused {
            return Ok(Fate::Refused);
        }

        let (id, warnings) = (RunId::generate(), reply::warnings_of(&workflow));
        let waits_for_approval = approval == Approval::Deferred;
        let cancel = self.cancel.child_token();
        let events = Some(self.caller.watch_run(&id, &cancel));
        let request =
            RunRequest { args, goal, resume, events, cancel, waits_for_approval, ..RunRequest::default() };
        let outcome = self.harness.start_run(id.clone(), runner, workflow, request);
        while waits_for_approval && outcome.clone().now_or_never().is_none() {
            if store.is_alive(&id) {
                return Ok(Fate::AwaitsApproval(id));
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let outcome = outcome.await;
        self.harness.mark_reported(&id);
        Ok(Fate::Ended(Box::new(outcome), warnings))
    }
}
