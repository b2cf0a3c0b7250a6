//! What is said when a run has ended: its failures, its kept worktrees, and how to go on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::text::counted;
use super::{agent_counts, safe_line, say};
use crate::run::{Outcome, Status, resume_hint};

pub const LISTED_FAILURES: usize = 20;

/// The latest run's card has folded, and has listed its failures and worktrees.
pub static HAS_FOLDED: AtomicBool = AtomicBool::new(false);

pub fn more_failures(outcome: &Outcome) -> Option<String> {
    let more = outcome.failures.len().checked_sub(LISTED_FAILURES).filter(|&more| more > 0)?;
    Some(format!("… and {more} more: `kinflow runs show {} --failed`", outcome.run_id.as_ref()?))
}

pub fn show_ending(outcome: &Outcome) {
    let mut lines = Vec::new();
    let id = outcome.run_id.as_deref().filter(|_| outcome.status != Status::Rejected);
    if !HAS_FOLDED.swap(false, Relaxed) {
        lines.extend(id.into_iter().flat_map(|id| summary(id, outcome)));
        let worktrees = outcome.worktrees.iter();
        lines.extend(worktrees.map(|kept| format!("  kept {} on branch {}", kept.path, kept.branch)));
    } else if outcome.status == Status::Partial {
        // A long result has pushed the list off the screen.
        lines.push(format!("partial: {} above", counted(outcome.failures.len() as u64, "failure")));
    }
    if let Some(error) = &outcome.error {
        let names_itself = ["error", "warning", "Traceback"].iter().any(|start| error.starts_with(start));
        let is_fault = !names_itself && outcome.status != Status::Cancelled;
        lines.push(format!("{}{error}", if is_fault { "error: " } else { "" }));
    }
    if let Some(hint) =
        id.filter(|_| matches!(outcome.status, Status::Error | Status::Partial)).map(resume_hint)
        && !outcome.error.as_ref().is_some_and(|error| error.contains(&hint))
    {
        lines.push(hint);
    }
    if !lines.is_empty() {
        say(&lines.join("\n"));
    }
}

fn summary(id: &str, outcome: &Outcome) -> Vec<String> {
    let tokens = Some(outcome.usage.total()).filter(|&tokens| tokens > 0);
    let tokens = tokens.map(|tokens| format!(" · {tokens} tokens")).unwrap_or_default();
    let mut lines = vec![format!("{} · {}{tokens} · run {id}", outcome.status, agent_counts(outcome.agents))];
    let listed = outcome.failures.iter().take(LISTED_FAILURES);
    lines.extend(
        listed.map(|failure| format!("  ✗ {}: {}", safe_line(&failure.label), safe_line(&failure.cause))),
    );
    lines.extend(more_failures(outcome).map(|more| format!("  {more}")));
    lines
}
