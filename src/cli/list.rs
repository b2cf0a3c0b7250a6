//! `kinflow list`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::{Exit, flags, output, package};
use crate::agent::mcp::ServerListing;
use crate::agent::{Profiles, home_folder};
use crate::frontend::WorkflowParameter;
use crate::harness::{CommandKind, Commands};
use crate::settings::{Settings, Sources, config_path};
use crate::ui;

const LONGEST_DESCRIPTION: usize = 100;

#[derive(Args)]
pub struct ListArgs {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing {
    commands: Vec<ListedItem>,
    packages: Vec<ListedItem>,
    profiles: Vec<ListedItem>,
    mcp_servers: Vec<ListedItem>,
}

#[derive(Default, Serialize)]
struct ListedItem {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<CommandKind>,
    description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parameters: Vec<ListedParameter>,
    /// Its file or folder, or `bundled`.
    source: String,
    /// The project has a package of the same name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    shadowed: bool,
    /// Why it cannot be used.
    problem: Option<String>,
}

#[derive(Serialize)]
struct ListedParameter {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    required: bool,
    /// As the script writes it.
    default: Option<String>,
    #[serde(skip)]
    shown: String,
}

impl From<WorkflowParameter> for ListedParameter {
    fn from(parameter: WorkflowParameter) -> Self {
        let (shown, required) = (parameter.to_string(), parameter.default.is_none());
        Self {
            name: parameter.name,
            kind: parameter.kind.name(),
            required,
            default: parameter.default,
            shown,
        }
    }
}

pub fn execute(args: ListArgs) -> Exit {
    let (workspace, home) = (flags::workspace()?, home_folder());
    let source = |path: Option<&PathBuf>| match path {
        Some(path) => shortened(path, &workspace, home.as_deref()).display().to_string(),
        None => "bundled".to_owned(),
    };
    let commands = Commands::new(&workspace, home.as_deref()).all().into_iter().map(|found| {
        let entry =
            ListedItem { name: found.name, source: source(found.path.as_ref()), ..ListedItem::default() };
        match found.command {
            Ok(command) => {
                let parameters = command.parameters().into_iter().map(Into::into).collect();
                ListedItem { kind: Some(command.kind), parameters, description: command.description, ..entry }
            }
            Err(problem) => ListedItem { problem: Some(problem.to_string()), ..entry },
        }
    });
    let packages = package::packages()?.list().into_iter().map(|package| ListedItem {
        source: source(Some(&package.path)),
        name: package.name,
        description: package.description,
        shadowed: package.shadowed,
        problem: package.problem,
        ..ListedItem::default()
    });
    let profiles = Profiles::discover(&workspace, home.as_deref());
    profiles.warnings().iter().for_each(|warning| ui::say(&format!("warning: {warning}")));
    let profiles = profiles.iter().map(|profile| ListedItem {
        name: profile.name.clone(),
        description: profile.description.clone(),
        source: source(profile.source.as_ref()),
        ..ListedItem::default()
    });
    let listing = Listing {
        commands: commands.collect(),
        packages: packages.collect(),
        profiles: profiles.collect(),
        mcp_servers: mcp_servers(&workspace, source(config_path().as_ref())),
    };
    match args.json {
        true => output::print_json(&listing)?,
        false => output::print_text(&listing.to_text())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A broken config spoils only this part of the listing.
fn mcp_servers(workspace: &Path, config: String) -> Vec<ListedItem> {
    let entry = |server: ServerListing| {
        let source = if server.is_of_project { ".mcp.json".to_owned() } else { config.clone() };
        let entry = ListedItem { name: server.name, source, ..ListedItem::default() };
        match server.summary {
            Ok(description) => ListedItem { description, ..entry },
            Err(problem) => ListedItem { problem: Some(problem.to_string()), ..entry },
        }
    };
    match Settings::resolve(workspace, Sources::default()) {
        Ok(settings) => settings.tools.mcp.list().into_iter().map(entry).collect(),
        Err(problem) => {
            ui::say(&format!("warning: {problem}"));
            Vec::new()
        }
    }
}

/// The way to a path in a hidden folder of the workspace, of one above it, or of the home folder.
fn shortened(path: &Path, workspace: &Path, home: Option<&Path>) -> PathBuf {
    let above = workspace.ancestors().enumerate().map(|(levels, folder)| (folder, "../".repeat(levels)));
    let mut starts = home.map(|home| (home, "~".to_owned())).into_iter().chain(above);
    let found = starts.find_map(|(folder, shown)| {
        let below = path.strip_prefix(folder).ok()?;
        below.to_string_lossy().starts_with('.').then(|| Path::new(&shown).join(below))
    });
    found.unwrap_or(path.to_owned())
}

impl Listing {
    fn to_text(&self) -> String {
        let sections = [
            ("Commands", &self.commands),
            ("Packages", &self.packages),
            ("Profiles", &self.profiles),
            ("MCP servers", &self.mcp_servers),
        ];
        let width = |of: fn(&ListedItem) -> &str| {
            let entries = sections.iter().flat_map(|(_, entries)| *entries);
            entries.map(|entry| of(entry).chars().count()).max().unwrap_or(0)
        };
        let (names, sources) = (width(|entry| &entry.name), width(|entry| &entry.source));
        let row = |entry: &ListedItem| {
            let line = format!("{:names$}  {:sources$}  {}", entry.name, entry.source, entry.remark());
            let parameters: Vec<_> =
                entry.parameters.iter().map(|parameter| parameter.shown.as_str()).collect();
            let parameters = (!parameters.is_empty())
                .then(|| format!("{:names$}  {:sources$}  --param {}", "", "", parameters.join(", ")));
            [line]
                .into_iter()
                .chain(parameters)
                .map(|line| format!("  {}\n", ui::safe_line(line.trim_end())))
                .collect::<String>()
        };
        let section = |(title, entries): (&str, &Vec<ListedItem>)| match entries.is_empty() {
            true => format!("{title}\n  none\n"),
            false => format!("{title}\n{}", entries.iter().map(row).collect::<String>()),
        };
        sections.map(section).join("\n")
    }
}

impl ListedItem {
    fn remark(&self) -> String {
        let description = crate::harness::headline(&self.description, LONGEST_DESCRIPTION);
        match (&self.problem, self.kind) {
            (Some(problem), _) => format!("error: {}", problem.lines().next().unwrap_or_default()),
            (None, Some(CommandKind::Prompt)) => format!("(prompt) {description}"),
            (None, _) if self.shadowed => format!("(needs --scope user) {description}"),
            (None, _) => description,
        }
    }
}
