//! `kinflow doctor`

use std::process::ExitCode;

use clap::Args;

use super::Exit;
use super::flags::workspace;
use super::output::{print_json, print_text};
use super::runtime::block_on;
use super::ui::safe_line;
use crate::agent::tools::ToolSettings;
use crate::agent::{DoctorInput, Finding, Health, examine};
use crate::built_in;
use crate::settings::{AgentChoices, Choices, Settings, Sources, config_path};

#[derive(Args)]
pub struct DoctorArgs {
    /// Examine this model in place of the default one
    #[arg(long, value_name = "PROVIDER:NAME")]
    model: Option<String>,
    /// Where the model's server is
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Also run one small agent with a tool call and a schema, and say what it cost
    #[arg(long)]
    probe: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(args: DoctorArgs) -> Exit {
    let workspace = workspace()?;
    let agents = AgentChoices { model: args.model, base_url: args.base_url, ..AgentChoices::default() };
    let sources = Sources { flags: Choices { agents, ..Choices::default() }, ..Sources::default() };
    let settings = Settings::resolve(&workspace, sources);
    let (config, router, tools) = match settings {
        Ok(settings) => (Ok(config_place()), built_in::router(&settings), settings.tools),
        Err(problem) => {
            (Err(problem), Err("not examined until the config is mended".to_owned()), ToolSettings::default())
        }
    };
    let findings = block_on(examine(DoctorInput {
        workspace: &workspace,
        config,
        router,
        tools: &tools,
        probes: args.probe,
    }))?;
    if args.json {
        print_json(&serde_json::json!({"findings": findings}))?;
    } else {
        print_text(&findings.iter().map(row).collect::<String>())?;
    }
    let is_well = findings.iter().all(|finding| finding.health != Health::Problem);
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn config_place() -> String {
    match config_path() {
        Some(path) if path.exists() => path.display().to_string(),
        Some(path) => format!("none; defaults can go in {}", path.display()),
        None => "none, since HOME is not set".to_owned(),
    }
}

fn row(finding: &Finding) -> String {
    let health = match finding.health {
        Health::Ok => "ok",
        Health::Note => "note",
        Health::Problem => "PROBLEM",
    };
    format!("{health:<8} {:<12} {}\n", finding.topic, safe_line(&finding.detail))
}
