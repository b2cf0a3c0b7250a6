//! `kinflow check`.

use std::process::ExitCode;

use clap::{Args, ValueHint};
use serde_json::json;

use super::flags::{self, CapFlags};
use super::{Exit, load, output};
use crate::frontend::{self, Diagnostic};

#[derive(Args)]
pub struct CheckArgs {
    /// Scripts (- is standard input), saved commands or packages
    #[arg(value_name = "PATH|NAME", required = true, value_hint = ValueHint::AnyPath)]
    targets: Vec<String>,
    /// Print the diagnostics as one JSON object
    #[arg(long)]
    json: bool,
    /// The cap to check against [default: 64] [env: WORKFLOW_MAX_AGENTS]
    #[arg(long, value_name = "N")]
    max_agents: Option<u64>,
}

pub fn execute(args: CheckArgs) -> Exit {
    let compiler = flags::compiler(CapFlags { max_agents: args.max_agents, ..CapFlags::default() })?;
    let (mut located, mut has_errors) = (Vec::new(), false);
    for target in &args.targets {
        let source = load::source(target)?;
        let compiled = compiler.compile(source.clone(), false);
        let diagnostics =
            compiled.map_or_else(|rejection| rejection.diagnostics, |workflow| workflow.warnings);
        has_errors |= diagnostics.iter().any(Diagnostic::is_error);
        if args.json {
            located.extend(diagnostics.iter().map(|diagnostic| diagnostic.locate(&source)));
        } else {
            output::print_text(&frontend::render(&source, &diagnostics, false))?;
        }
    }
    if args.json {
        output::print_json(&json!({ "diagnostics": located }))?;
    }
    Ok(ExitCode::from(u8::from(has_errors)))
}
