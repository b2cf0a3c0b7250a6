//! What is said when a run has ended: its failures, its kept worktrees, and how to go on.

use super::{agent_counts, safe_line, say};
use crate::run::{Outcome, Status, resume_hint};

const LISTED_FAILURES: usize = 20;

pub fn show_ending(outcome: &Outcome) {
    let mut lines = Vec::new();
    let id = outcome.run_id.as_deref().filter(|_| outcome.status != Status::Rejected);
    if let Some(id) = id {
        let tokens = Some(outcome.usage.total()).filter(|&tokens| tokens > 0);
        let tokens = tokens.map(|tokens| format!(" · {tokens} tokens")).unwrap_or_default();
        lines.push(format!("{} · {}{tokens} · run {id}", outcome.status, agent_counts(outcome.agents)));
        let listed = outcome.failures.iter().take(LISTED_FAILURES);
        lines.extend(
            listed.map(|failure| format!("  ✗ {}: {}", safe_line(&failure.label), safe_line(&failure.cause))),
        );
        if let Some(more @ 1..) = outcome.failures.len().checked_sub(LISTED_FAILURES) {
            lines.push(format!("  … and {more} more: `kinflow runs show {id} --failed`"));
        }
    }
    lines.extend(
        outcome.worktrees.iter().map(|kept| format!("  kept {} on branch {}", kept.path, kept.branch)),
    );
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
    say(&lines.join("\n"));
}
