//! `kinflow init`.

use std::process::ExitCode;

use clap::Args;

use super::{Exit, output, package};
use crate::frontend::package::json_schema;
use crate::run::{PackageDraft, PackageScope};
use crate::ui;

#[derive(Args)]
pub struct InitArgs {
    /// The new package's id, such as change-review: lower-case words with hyphens between them
    #[arg(required_unless_present = "schema")]
    id: Option<String>,
    /// Where to write it
    #[arg(long, value_name = "project|user", default_value_t)]
    scope: PackageScope,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Write nothing, and print the JSON Schema of WORKFLOW.yaml for an editor
    #[arg(long, conflicts_with = "id")]
    schema: bool,
}

pub fn execute(args: InitArgs) -> Exit {
    let Some(id) = args.id else {
        output::print_text(&format!("{:#}\n", json_schema()))?;
        return Ok(ExitCode::SUCCESS);
    };
    let report = PackageDraft::starter(&id)?.write(&package::packages()?, args.scope)?;
    if args.json {
        output::print_json(&report)?;
    } else {
        output::print_text(&report.to_string())?;
        ui::say(&format!("Try it with `kinflow run {id} --simulate`."));
    }
    Ok(ExitCode::SUCCESS)
}
