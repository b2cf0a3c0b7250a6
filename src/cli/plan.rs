//! `kinflow plan`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::CliError;
use super::flags::{RunnerFlags, WorkflowFlags};
use super::setup::RunContext;
use super::{Exit, load, output, runtime};
use crate::ui::{self, Console};

#[derive(Args)]
pub struct PlanArgs {
    /// How to print the plan
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Has no effect: a plan needs no approval, and `run` can become `plan` with no other change
    #[arg(long, short, hide = true)]
    yes: bool,
    #[command(flatten)]
    workflow: WorkflowFlags,
    #[command(flatten)]
    runner: RunnerFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Mermaid,
}

pub fn execute(args: PlanArgs) -> Exit {
    let gate = Console::new(args.workflow.reads_standard_input()).gate();
    let (setup, workflow, mut request) =
        load::run(&args.workflow, &args.runner, RunContext { gate, ..RunContext::default() })?;
    // A package's graph does not depend on its parameters, so its plan can do without them.
    if workflow.package.is_some() && request.resume.is_none() {
        for parameter in &workflow.program.parameters {
            if request.params.iter().all(|(given, _)| *given != parameter.name) {
                request.params.push((parameter.name.clone(), parameter.name.to_uppercase()));
            }
        }
    }
    let plan = runtime::block_on(setup.runner.plan(&workflow, &request))??;
    match if args.json { Format::Json } else { args.format } {
        Format::Json => output::print_json(&plan)?,
        Format::Text => {
            ui::show_warnings(&workflow);
            output::print_text(&plan.to_string())?;
        }
        Format::Mermaid => {
            ui::show_warnings(&workflow);
            plan.warnings.iter().for_each(|warning| ui::say(&format!("warning: {warning}")));
            output::print_text(&plan.to_mermaid())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The plan of a stored run's script. It needs no model or key, and writes nothing.
#[cfg(feature = "viewer")]
pub async fn of_stored(script: &crate::run::Script) -> Result<crate::run::Plan, CliError> {
    let runner = super::setup::compiler(script.caps.into())?;
    let request =
        crate::run::RunRequest { params: script.params.clone(), ..crate::run::RunRequest::new(&script.args) };
    Ok(runner.plan(&runner.compile_stored(script, true)?, &request).await?)
}
