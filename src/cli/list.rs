//! `kinflow list`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::{Exit, flags, output, package};
use crate::agent::{Profiles, home_folder};
use crate::harness::{CommandKind, Commands};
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
    commands: Vec<Entry>,
    packages: Vec<Entry>,
    profiles: Vec<Entry>,
}

#[derive(Default, Serialize)]
struct Entry {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<CommandKind>,
    description: String,
    /// Its file or folder, or `bundled`.
    source: String,
    /// The project has a package of the same name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    shadowed: bool,
    /// Why it cannot be used.
    problem: Option<String>,
}

pub fn execute(args: ListArgs) -> Exit {
    let (workspace, home) = (flags::workspace()?, home_folder());
    let source = |path: Option<&PathBuf>| match path {
        Some(path) => shortened(path, &workspace, home.as_deref()).display().to_string(),
        None => "bundled".to_owned(),
    };
    let commands = Commands::new(&workspace, home.as_deref()).all().into_iter().map(|found| {
        let entry = Entry { name: found.name, source: source(found.path.as_ref()), ..Entry::default() };
        match found.command {
            Ok(command) => Entry { kind: Some(command.kind), description: command.description, ..entry },
            Err(problem) => Entry { problem: Some(problem), ..entry },
        }
    });
    let packages = package::packages()?.list().into_iter().map(|package| Entry {
        source: source(Some(&package.path)),
        name: package.name,
        description: package.description,
        shadowed: package.shadowed,
        problem: package.problem,
        kind: None,
    });
    let profiles = Profiles::discover(&workspace, home.as_deref());
    profiles.warnings().iter().for_each(|warning| ui::say(&format!("warning: {warning}")));
    let profiles = profiles.iter().map(|profile| Entry {
        name: profile.name.clone(),
        description: profile.description.clone(),
        source: source(profile.source.as_ref()),
        ..Entry::default()
    });
    let listing =
        Listing { commands: commands.collect(), packages: packages.collect(), profiles: profiles.collect() };
    match args.json {
        true => output::print_json(&listing)?,
        false => output::print_text(&listing.to_text())?,
    }
    Ok(ExitCode::SUCCESS)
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
        let sections =
            [("Commands", &self.commands), ("Packages", &self.packages), ("Profiles", &self.profiles)];
        let width = |of: fn(&Entry) -> &str| {
            let entries = sections.iter().flat_map(|(_, entries)| *entries);
            entries.map(|entry| of(entry).chars().count()).max().unwrap_or(0)
        };
        let (names, sources) = (width(|entry| &entry.name), width(|entry| &entry.source));
        let row = |entry: &Entry| {
            let line = format!("{:names$}  {:sources$}  {}", entry.name, entry.source, entry.remark());
            format!("  {}\n", ui::safe_line(line.trim_end()))
        };
        let section = |(title, entries): (&str, &Vec<Entry>)| match entries.is_empty() {
            true => format!("{title}\n  none\n"),
            false => format!("{title}\n{}", entries.iter().map(row).collect::<String>()),
        };
        sections.map(section).join("\n")
    }
}

impl Entry {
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
