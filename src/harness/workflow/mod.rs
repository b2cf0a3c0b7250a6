//! The `workflow` tool.

mod reply;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::commands::{CommandError, split_command, split_parameters};
use super::fences::fenced_blocks;
use super::session::{Approval, Caller, Harness, Proposal};
use crate::agent::tools::{Tool, ToolContext, ToolError, ToolOutput, parse_arguments};
use crate::frontend::{
    Given, MAX_SOURCE_BYTES, ParameterError, Source, bind_parameters, declared_parameters,
};
use crate::run::{Outcome, Rejection, RunId, RunRequest, StoreError};

pub(super) use reply::reply_for;

/// Teaches a model the language. Every turn pays for it, so it stays near 1,000 tokens.
pub(super) const GUIDE: &str = include_str!("guide.md");

pub(super) struct WorkflowTool {
    pub harness: Arc<Harness>,
    pub caller: Arc<dyn Caller>,
    pub cancel: CancellationToken,
}

/// What to run.
pub(super) struct Submission {
    pub source: Source,
    pub args: String,
    pub params: Vec<(String, Given)>,
    pub goal: Option<String>,
    pub resume: Option<String>,
    /// The caller wrote the script, and so can mend it.
    pub is_by_caller: bool,
}

/// What came of a submission that passed its checks.
pub(super) enum Submitted {
    AwaitsApproval(RunId),
    /// With the script's warnings, a line each.
    Ended(Box<Outcome>, Vec<String>),
}

/// Why nothing ran.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotStarted {
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Parameters(#[from] ParameterError),
    #[error("`script` has {0} bytes, and the limit is {MAX_SOURCE_BYTES}; pass data in `args` or `params`")]
    ScriptTooLong(usize),
    #[error("the script was rejected, and nothing ran\n\n{0}")]
    Rejected(Box<Rejection>),
    #[error("the run was rejected, and nothing ran: {0}")]
    CannotFinish(String),
    #[error(
        "the script raised in a rehearsal with made-up answers, and nothing ran. Mend it, or send the same \
         script again to run it as it is\n\n{0}"
    )]
    RaisedInRehearsal(String),
    #[error("the workflow was not approved")]
    NotApproved,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    script: String,
    goal: Option<String>,
    args: Option<String>,
    #[serde(default)]
    params: Map<String, Value>,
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
                    "Python that defines `async def main()`, or `/NAME` for a saved command. Built in: /critique, \
                     /security-review, /research, /deep-research, /revise, /review-branch (base), /fix (check), \
                     /migrate (files, check)."
                ),
                "goal": text("One line for the user: what the run is for."),
                "args": text("Text that the script reads as `args`."),
                "params": {"type": "object", "description": "Values for main's parameters.", "additionalProperties": true},
                "resume_from_run_id": text("An earlier run, whose finished calls replay at no cost. The script may differ."),
            },
            "required": ["script"],
            "additionalProperties": false,
        })
    }

    fn run<'a>(
        &'a self,
        arguments: Value,
        _: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>> {
        Box::pin(async move {
            let submission = self.submission_of(parse_arguments(arguments)?)?;
            let workspace = &self.harness.runner.settings.workspace;
            match self.submit(submission).await? {
                Submitted::AwaitsApproval(id) => Ok(reply::awaiting_approval(&id, workspace).into()),
                Submitted::Ended(outcome, warnings) => {
                    reply_for(&outcome, &warnings, workspace).map(Into::into)
                }
            }
        })
    }
}

/// In the words that a model needs.
impl From<NotStarted> for ToolError {
    fn from(reason: NotStarted) -> Self {
        match reason {
            NotStarted::NotApproved => Self::new(
                "the user did not approve the script, and nothing ran. Ask what to change before you try again. \
                 (Where nobody is there to answer, kinflow must be started with --yes.)",
            ),
            NotStarted::Parameters(ParameterError::Missing(names)) => {
                Self::new(format_args!("`params` lacks {}, which the workflow needs", names.join(", ")))
            }
            NotStarted::Parameters(error) => Self::new(format_args!("`params`: {error}")),
            other => Self::new(reply::shortened(&other.to_string())),
        }
    }
}

impl WorkflowTool {
    /// A refusal would cost a model's turn, so this also takes a script in a fence, and a command
    /// with its text.
    fn submission_of(&self, arguments: Arguments) -> Result<Submission, NotStarted> {
        let Arguments { script, goal, args, params, resume_from_run_id } = arguments;
        let mut submission = match split_command(&script) {
            Some((name, text)) => Submission::of_command(self.harness.commands.script(name)?, text),
            None if script.len() > MAX_SOURCE_BYTES => return Err(NotStarted::ScriptTooLong(script.len())),
            None => {
                let source = Source::new("workflow", without_fence(&script));
                Submission { is_by_caller: true, ..Submission::of_command(source, "") }
            }
        };
        // Models that must fill every field send an empty one for none.
        [submission.goal, submission.resume] =
            [goal, resume_from_run_id].map(|text| text.filter(|text| !text.trim().is_empty()));
        submission.args = args.filter(|args| !args.is_empty()).unwrap_or(submission.args);
        let given = params.into_iter().filter(|(_, value)| !value.is_null());
        submission.params.extend(given.map(|(name, value)| (name, Given::Json(value))));
        Ok(submission)
    }

    /// Checks a script, rehearses it, has it approved, and runs it.
    pub async fn submit(&self, submission: Submission) -> Result<Submitted, NotStarted> {
        let Submission { source, args, params, goal, resume, is_by_caller } = submission;
        let runner = self.harness.current_runner();
        let store = runner.store();
        let resume = resume.map(|wanted| store.resolve(wanted.trim())).transpose()?.map(|id| id.to_string());
        let workflow = runner
            .compile(source, resume.is_some())
            .map_err(|rejection| NotStarted::Rejected(rejection.into()))?;
        bind_parameters(&workflow.program.parameters, params.iter().cloned())?;
        let params: Vec<_> = params.into_iter().map(|(name, value)| (name, text_of(value))).collect();
        let proposal = Proposal { runner, workflow, args, params, goal, resume };

        let mut approval = Approval::Granted;
        if !proposal.runner.is_simulated() {
            let preview = proposal.runner.preview(&proposal.workflow, proposal.request()).await?;
            if let Some(refusal) = preview.refusal {
                return Err(NotStarted::CannotFinish(refusal));
            }
            let script = proposal.workflow.source().text();
            if let Some(error) =
                preview.raised.filter(|_| is_by_caller && self.harness.note_sent_back(script))
            {
                return Err(NotStarted::RaisedInRehearsal(error));
            }
            if !self.harness.approves_scripts {
                approval = self.caller.approve(&proposal).await;
            }
        }
        if approval == Approval::Refused {
            return Err(NotStarted::NotApproved);
        }

        let (id, warnings) = (RunId::generate(), reply::warnings_of(&proposal.workflow));
        let waits_for_approval = approval == Approval::Deferred;
        let cancel = self.cancel.child_token();
        let request = RunRequest {
            events: Some(self.caller.watch_run(&id, &cancel)),
            attended: Some(self.caller.can_ask() && !self.harness.approves_scripts),
            cancel,
            waits_for_approval,
            ..proposal.request()
        };
        let outcome = self.harness.start_run(id.clone(), proposal.runner, proposal.workflow, request);
        while waits_for_approval && outcome.clone().now_or_never().is_none() {
            if store.is_alive(&id) {
                return Ok(Submitted::AwaitsApproval(id));
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let outcome = outcome.await;
        self.harness.mark_reported(&id);
        Ok(Submitted::Ended(Box::new(outcome), warnings))
    }
}

impl Submission {
    /// `text` is what follows a command's name: its parameters, and then its `args`.
    pub fn of_command(source: Source, text: &str) -> Self {
        let (params, args) = match text.contains('=') {
            true => split_parameters(&declared_parameters(&source), text),
            false => (Vec::new(), text),
        };
        Self { source, args: args.to_owned(), params, goal: None, resume: None, is_by_caller: false }
    }
}

fn without_fence(script: &str) -> &str {
    let is_fenced = script.trim_start().starts_with("```") && script.trim_end().ends_with("```");
    match fenced_blocks(script)[..] {
        [(_, block)] if is_fenced => block,
        _ => script,
    }
}

/// As `--param` gives it.
fn text_of(value: Given) -> String {
    match value {
        Given::Text(text) | Given::Json(Value::String(text)) => text,
        Given::Json(value) => value.to_string(),
    }
}
