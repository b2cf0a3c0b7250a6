//! `kinflow doctor`

use std::process::ExitCode;

use clap::Args;

use super::Exit;
use super::flags::workspace;
use super::output::{print_json, print_text};
use super::runtime::block_on;
use super::ui::safe_line;
use crate::agent::{Finding, Health, ModelFlags, examine};

#[derive(Args)]
pub struct DoctorArgs {
    /// Examine this model in place of the default one
    #[arg(long, value_name = "PROVIDER:NAME")]
    model: Option<String>,
    /// Where the model's server is
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(args: DoctorArgs) -> Exit {
    let flags = ModelFlags { model: args.model, base_url: args.base_url, idle_timeout: None };
    let findings = block_on(examine(flags, &workspace()?))?;
    if args.json {
        print_json(&serde_json::json!({"findings": findings}))?;
    } else {
        print_text(&findings.iter().map(row).collect::<String>())?;
    }
    let is_well = findings.iter().all(|finding| finding.health != Health::Problem);
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn row(finding: &Finding) -> String {
    let health = match finding.health {
        Health::Ok => "ok",
        Health::Note => "note",
        Health::Problem => "PROBLEM",
    };
    format!("{health:<8} {:<12} {}\n", finding.topic, safe_line(&finding.detail))
}
