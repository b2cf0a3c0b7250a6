//! `kinflow ask`.

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;

use super::flags::{RunnerFlags, SessionFlags};
use super::setup::Setup;
use super::{Exit, output, package, runtime, session};
use crate::agent::{Agent, Usage};
use crate::harness::{WritingError, WritingTask, Written, write_package, write_script};
use crate::run::{Outcome, PackageScope, RunRequest, Status};
use crate::ui::{self, Console};

#[derive(Args)]
pub struct AskArgs {
    /// What the workflow is to do
    #[arg(required = true)]
    goal: Vec<String>,
    /// How often a draft with errors goes back to the model
    #[arg(long, value_name = "N", default_value_t = 3)]
    repairs: u32,
    /// Write a WORKFLOW.yaml package, and do not run it
    #[arg(long, conflicts_with_all = ["simulate", "events"])]
    package: bool,
    /// Where the package goes [default: project]
    #[arg(long, value_name = "project|user", requires = "package")]
    scope: Option<PackageScope>,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    runner: RunnerFlags,
}

pub fn execute(args: AskArgs) -> Exit {
    let goal = args.goal.join(" ");
    if goal.trim().is_empty() {
        return Err("the goal is empty; say what the workflow is to do".into());
    }
    let console = Console::new(false);
    let setup = Setup::new(&args.runner, session::context(&console, &args.session))?;
    let author = setup.router()?;
    if author.model().is_none() {
        let even_so = if args.runner.simulation.simulate { ", even with --simulate" } else { "" };
        return Err(format!(
            "a model must write the workflow{even_so}: give --model openai:NAME, anthropic:NAME, claude-code, codex or \
             opencode, or set `model` in ~/.config/kinflow/config.toml"
        ).into());
    }
    author.check_model(None)?;
    // Said now, it costs no tokens.
    if !(args.package || args.session.yes || setup.runner.is_simulated() || console.can_ask()) {
        return Err(
            "the script will need approval, and there is no terminal to ask at; pass --yes to run it unseen"
                .into(),
        );
    }
    let cancel = runtime::cancel_on_signal()?;
    let on_rejected =
        |diagnostics: &str| ui::say(&format!("{diagnostics}\n\nthe model is repairing its draft"));
    let task = WritingTask {
        author: &author,
        runner: &setup.runner,
        goal: &goal,
        repairs: args.repairs,
        cancel: &cancel,
        supervisor: Arc::new(console.clone()),
        on_rejected: &on_rejected,
    };
    ui::say("the model is writing the workflow");
    if args.package {
        return ask_for_package(&task, args.scope.unwrap_or_default(), args.session.json);
    }
    let outcome = runtime::block_on(async {
        let Written { value, usage } = write_script(&task).await;
        let workflow = match value {
            Ok(workflow) => workflow,
            Err(error) => return outcome_of(error, usage),
        };
        let request =
            RunRequest { goal: Some(goal.clone()), cancel: cancel.clone(), ..RunRequest::default() };
        let ran = session::approve_and_run(&setup, &workflow, request, &args.session, &console).await;
        let mut outcome = ran.unwrap_or_else(Outcome::rejected);
        outcome.usage += usage;
        outcome
    })?;
    Ok(output::report(&outcome, args.session.json))
}

fn ask_for_package(task: &WritingTask<'_>, scope: PackageScope, as_json: bool) -> Exit {
    let Written { value, usage } = runtime::block_on(write_package(task, &package::packages()?, scope))?;
    let report = match value {
        Ok(report) => report,
        Err(error) => return Ok(output::report(&outcome_of(error, usage), as_json)),
    };
    match as_json {
        true => output::print_json(&report)?,
        false => output::print_text(&report.to_string())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn outcome_of(error: WritingError, usage: Usage) -> Outcome {
    let status = match error {
        WritingError::Rejected(_) | WritingError::NotKept { .. } => Status::Rejected,
        WritingError::Failed(_) => Status::Error,
        WritingError::Cancelled => Status::Cancelled,
    };
    Outcome { status, usage, ..Outcome::rejected(error) }
}
