//! `kinflow plan`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};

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
    let (setup, workflow, request) =
        load::run(&args.workflow, &args.runner, RunContext { gate, ..RunContext::default() })?;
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
