//! `kinflow worktrees`

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{print_json, print_text, print_with};
use super::{Exit, flags, ui};
use crate::agent::state_folder;
use crate::run::worktrees::{MergeOptions, SelectedTree, TreeOutcome, WorktreeListing};
use crate::run::{Merged, WorktreeError, WorktreeState, WorktreeStore};

#[derive(Args)]
pub struct WorktreesArgs {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

const MOST_LISTED_FILES: usize = 5;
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
    ///
    /// Of a run's worktrees it takes those whose work succeeded. Name any other to merge it too.
    #[command(after_help = "Example:\n  kinflow worktrees merge last")]
    Merge {
        #[command(flatten)]
        selection: Selection,
        /// Keep the worktrees after merging
        #[arg(long)]
        keep: bool,
        /// Make one commit of all their work
        #[arg(long)]
        squash: bool,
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

pub fn execute(args: WorktreesArgs) -> Exit {
    let store = &WorktreeStore::open(&flags::workspace()?, state_folder().as_deref())?;
    match args.command.unwrap_or(Command::List { target: None }) {
        Command::List { target } => list(store, target.as_deref(), args.json),
        Command::Diff { target } => diff(store, target.as_deref(), args.json),
        Command::Merge { selection, keep, squash } => {
            merge(store, selection.trees(store)?, MergeOptions { keep, squash }, args.json)
        }
        Command::Remove { selection, force } => remove(store, selection.trees(store)?, force, args.json),
    }
}

impl Selection {
    fn trees(&self, store: &WorktreeStore) -> Result<Vec<SelectedTree>, WorktreeError> {
        if self.all {
            return store.select(None);
        }
        let mut trees = indexmap::IndexMap::new();
        for target in &self.targets {
            for tree in store.select(Some(target))? {
                let is_named = tree.is_named;
                trees.entry(tree.branch.clone()).or_insert(tree).is_named |= is_named;
            }
        }
        Ok(trees.into_values().collect())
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
    print_text(&listings.iter().map(describe).collect::<String>())?;
    Ok(ExitCode::SUCCESS)
}

fn describe(listing: &WorktreeListing) -> String {
    let state = match listing.state {
        WorktreeState::InUse => "in use",
        WorktreeState::Clean => "clean",
        WorktreeState::Merged => "merged",
        WorktreeState::Unmerged => "unmerged",
    };
    let (worktree, files, outcome) = (&listing.worktree, &listing.changed_files, in_words(listing.outcome));
    let name = listing.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let label = ui::safe_line(&format!("{name}{}", worktree.label)).to_string();
    let mut text = format!("{}  {state:8}  {outcome:12}  {label}\n", worktree.branch);
    if !files.is_empty() {
        let (shown, rest) = files.split_at(files.len().min(MOST_LISTED_FILES));
        let rest = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        text += &format!("  changed {}{rest}\n", ui::safe_line(&shown.join(", ")));
    }
    text + &format!("  {}\n", worktree.path)
}

fn in_words(outcome: TreeOutcome) -> &'static str {
    match outcome {
        TreeOutcome::Running => "running",
        TreeOutcome::Succeeded => "succeeded",
        TreeOutcome::Failed => "failed",
        TreeOutcome::Stopped => "stopped",
        TreeOutcome::CheckFailed => "check failed",
        TreeOutcome::Unknown => "unknown",
    }
}

fn diff(store: &WorktreeStore, target: Option<&str>, as_json: bool) -> Exit {
    let (trees, mut patches) = (store.select(target)?, Vec::new());
    if trees.is_empty() && !as_json {
        ui::say(NO_WORKTREES);
    }
    for SelectedTree { branch, .. } in trees {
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

fn merge(store: &WorktreeStore, trees: Vec<SelectedTree>, options: MergeOptions, as_json: bool) -> Exit {
    let is_wanted = |tree: &SelectedTree| {
        tree.is_named || matches!(tree.outcome, TreeOutcome::Succeeded | TreeOutcome::Unknown)
    };
    let (wanted, skipped): (Vec<_>, Vec<_>) = trees.into_iter().partition(is_wanted);
    let (branches, mut merged) = (wanted.into_iter().map(|tree| tree.branch), Vec::<Merged>::new());
    let stopped = store.merge(&branches.collect::<Vec<_>>(), options, &mut merged).err();
    let reasons = skipped.iter().map(|SelectedTree { branch, label, outcome, .. }| {
        let (label, outcome) = (ui::safe_line(label), in_words(*outcome));
        format!("{branch} is left unmerged ({label}: {outcome}); to take it as it is, run `kinflow worktrees merge {branch}`")
    });
    let errors: Vec<_> = reasons.chain(stopped.map(|error| error.to_string())).collect();
    let error = (!errors.is_empty()).then(|| errors.join("\n"));
    let lines = merged.iter().map(|done| {
        let notes: String = done.notes.iter().map(|note| format!("  {note}\n")).collect();
        format!("merged {}\n{notes}", done.branch)
    });
    conclude(
        as_json.then(|| json!({"merged": merged, "skipped": skipped, "error": error})),
        lines.collect(),
        &errors,
    )
}

fn remove(store: &WorktreeStore, trees: Vec<SelectedTree>, force: bool, as_json: bool) -> Exit {
    let (mut removed, mut errors) = (Vec::new(), Vec::new());
    for SelectedTree { branch, .. } in trees {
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
