//! `kinflow worktrees`

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{print_json, print_text, print_with};
use super::{Exit, flags, ui};
use crate::agent::state_folder;
use crate::run::{Merged, WorktreeError, WorktreeState, WorktreeStore};

#[derive(Args)]
pub struct WorktreesArgs {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

const NO_WORKTREES: &str = "No run has kept a worktree of this repository.";
const TARGET_HELP: &str =
    "A worktree's branch or path; or, for all of a run's, its id, a prefix of it, or `last`";

#[derive(Subcommand)]
enum Command {
    /// List the worktrees that runs have kept of this repository
    #[command(after_help = "Example:\n  kinflow worktrees list last")]
    List {
        #[arg(help = TARGET_HELP)]
        target: Option<String>,
    },
    /// Show the work in worktrees, committed or not, as a patch
    #[command(after_help = "Example:\n  kinflow worktrees diff last/2")]
    Diff {
        #[arg(help = TARGET_HELP)]
        target: Option<String>,
    },
    /// Merge worktrees into your checkout and remove them; a conflict stops it with nothing lost
    #[command(after_help = "Example:\n  kinflow worktrees merge last")]
    Merge {
        #[command(flatten)]
        selection: Selection,
        /// Keep the worktrees after merging
        #[arg(long)]
        keep: bool,
    },
    /// Remove worktrees and their branches
    #[command(after_help = "Example:\n  kinflow worktrees remove last/2 --force")]
    Remove {
        #[command(flatten)]
        selection: Selection,
        /// Discard work that is not merged
        #[arg(long, short)]
        force: bool,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Selection {
    #[arg(value_name = "TARGET", help = TARGET_HELP)]
    targets: Vec<String>,
    /// Every worktree of this repository
    #[arg(long)]
    all: bool,
}

impl From<WorktreeError> for String {
    fn from(error: WorktreeError) -> Self {
        error.to_string()
    }
}

pub fn execute(args: WorktreesArgs) -> Exit {
    let store = &WorktreeStore::open(&flags::workspace()?, state_folder().as_deref())?;
    match args.command.unwrap_or(Command::List { target: None }) {
        Command::List { target } => list(store, target.as_deref(), args.json),
        Command::Diff { target } => diff(store, target.as_deref(), args.json),
        Command::Merge { selection, keep } => merge(store, selection.branches(store)?, keep, args.json),
        Command::Remove { selection, force } => remove(store, selection.branches(store)?, force, args.json),
    }
}

impl Selection {
    fn branches(&self, store: &WorktreeStore) -> Result<Vec<String>, WorktreeError> {
        if self.all {
            return store.branches(None);
        }
        let mut branches = indexmap::IndexSet::new();
        for target in &self.targets {
            branches.extend(store.branches(Some(target))?);
        }
        Ok(branches.into_iter().collect())
    }
}

fn list(store: &WorktreeStore, target: Option<&str>, as_json: bool) -> Exit {
    let listings = store.list(target)?;
    if as_json {
        return print_json(&json!({"worktrees": listings})).map(|()| ExitCode::SUCCESS);
    }
    if listings.is_empty() {
        ui::say(NO_WORKTREES);
    }
    for listing in listings {
        let state = match listing.state {
            WorktreeState::InUse => "in use",
            WorktreeState::Clean => "clean",
            WorktreeState::Merged => "merged",
            WorktreeState::Unmerged => "unmerged",
        };
        let worktree = &listing.worktree;
        let label = ui::safe_line(listing.name.as_ref().unwrap_or(&worktree.label));
        print_text(&format!("{}  {state:8}  {label}\n  {}\n", worktree.branch, worktree.path))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn diff(store: &WorktreeStore, target: Option<&str>, as_json: bool) -> Exit {
    let (branches, mut patches) = (store.branches(target)?, Vec::new());
    if branches.is_empty() && !as_json {
        ui::say(NO_WORKTREES);
    }
    for branch in branches {
        let patch = store.diff(&branch).map_err(|error| format!("{branch}: {error}"))?;
        if as_json {
            patches.push(json!({"branch": branch, "diff": String::from_utf8_lossy(&patch)}));
            continue;
        }
        print_text(&format!("# {branch}\n"))?;
        // A pipe gets the very bytes, so that `git apply` can take them.
        if std::io::stdout().is_terminal() {
            print_text(&String::from_utf8_lossy(&patch))?;
        } else {
            print_with(|output| output.write_all(&patch))?;
        }
    }
    if as_json {
        print_json(&json!({"worktrees": patches}))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn merge(store: &WorktreeStore, branches: Vec<String>, keep: bool, as_json: bool) -> Exit {
    let (mut merged, mut error) = (Vec::<Merged>::new(), None);
    for branch in branches {
        match store.merge(&branch, keep) {
            Ok(done) if done.conflicts.is_empty() => merged.push(done),
            Ok(stopped) => {
                let (files, advice) = (stopped.conflicts.join(", "), stopped.notes.join("; "));
                error = Some(format!("{branch} conflicts in {files}, and is kept unmerged; {advice}"));
            }
            Err(cause) => error = Some(format!("{branch} was not merged: {cause}")),
        }
        if error.is_some() {
            break;
        }
    }
    let lines = merged.iter().map(|done| {
        let notes: String = done.notes.iter().map(|note| format!("  {note}\n")).collect();
        format!("merged {}\n{notes}", done.branch)
    });
    conclude(as_json.then(|| json!({"merged": merged, "error": error})), lines.collect(), error.as_slice())
}

fn remove(store: &WorktreeStore, branches: Vec<String>, force: bool, as_json: bool) -> Exit {
    let (mut removed, mut errors) = (Vec::new(), Vec::new());
    for branch in branches {
        match store.remove(&branch, force) {
            Ok(()) => removed.push(branch),
            Err(error) => errors.push(error.to_string()),
        }
    }
    let error = (!errors.is_empty()).then(|| errors.join("\n"));
    let lines = removed.iter().map(|branch| format!("removed {branch}\n"));
    conclude(as_json.then(|| json!({"removed": removed, "error": error})), lines.collect(), &errors)
}

fn conclude(json: Option<serde_json::Value>, text: String, errors: &[String]) -> Exit {
    json.map_or_else(|| print_text(&text), |json| print_json(&json))?;
    for error in errors {
        ui::say(&format!("error: {error}"));
    }
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
