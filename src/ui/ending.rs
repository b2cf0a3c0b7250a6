//! What is said when a run has ended: its failures, its kept worktrees, and how to go on.

use std::sync::Mutex;

use super::card::view::expander;
use super::stage::Stage;
use super::text::{counted, notice, spending};
use super::{agent_counts, safe_line, say};
use crate::lock;
use crate::run::{Failure, KeptWorktree, Outcome, ResumeAdvice, Status};

const LISTED_FAILURES: usize = 20;
const LISTED_WORKTREES: usize = 5;

/// How the latest run's events were shown, so that its ending repeats nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    Nothing,
    /// With its notices.
    Lines,
    /// With its notices, its failures and its worktrees.
    Card,
}

static SHOWN: Mutex<Shown> = Mutex::new(Shown::Nothing);

/// Returns what it was before.
pub fn set_shown(shown: Shown) -> Shown {
    std::mem::replace(&mut lock(&SHOWN), shown)
}

/// The kept worktrees to list, and a line for the rest.
pub fn listed_worktrees(outcome: &Outcome) -> (&[KeptWorktree], Option<String>) {
    let (listed, rest) = outcome.worktrees.split_at(outcome.worktrees.len().min(LISTED_WORKTREES));
    let id = outcome.run_id.as_ref().filter(|_| !rest.is_empty());
    (listed, id.map(|id| format!("… and {} more: `kinflow worktrees list {id}`", rest.len())))
}

/// The failures to list, and a line for the rest. A fault that ended the run is told as its error.
pub fn listed_failures(outcome: &Outcome) -> (Vec<&Failure>, Option<String>) {
    let is_the_error = |cause: &str| {
        !cause.is_empty() && outcome.error.as_ref().is_some_and(|error| error.starts_with(cause))
    };
    let mut failures = outcome.failures.iter().filter(|failure| !is_the_error(&failure.cause));
    let listed = failures.by_ref().take(LISTED_FAILURES).collect();
    let more = Some(failures.count()).filter(|&more| more > 0).zip(outcome.run_id.as_ref());
    (listed, more.map(|(more, id)| format!("… and {more} more: `kinflow runs show {id} --failed`")))
}

pub fn has_agents(outcome: &Outcome) -> bool {
    outcome.agents.live + outcome.agents.replayed > 0
}

pub fn show_ending(outcome: &Outcome) {
    show(outcome, false, resume_at_a_shell);
}

pub fn show_ending_in_chat(outcome: &Outcome, has_keyboard: bool) {
    show(outcome, has_keyboard, |id, advice| match advice.raised_cap {
        // Only the command line can raise a cap.
        Some(_) => resume_at_a_shell(id, advice),
        None => format!("To resume: /resume-run {id}"),
    });
}

fn show(outcome: &Outcome, tab_unfolds: bool, how_to_resume: fn(&str, &ResumeAdvice) -> String) {
    let mut lines = Vec::new();
    let id = outcome.run_id.as_deref().filter(|_| outcome.status != Status::Rejected);
    let shown = set_shown(Shown::Nothing);
    if shown == Shown::Nothing {
        lines.extend(outcome.notices.iter().map(|text| format!("note: {}", notice(text))));
    }
    if shown != Shown::Card {
        lines.extend(id.into_iter().flat_map(|id| summary(id, outcome)));
        let (worktrees, more) = listed_worktrees(outcome);
        lines.extend(worktrees.iter().map(|kept| format!("  kept {} on branch {}", kept.path, kept.branch)));
        lines.extend(more.map(|more| format!("  {more}")));
    } else {
        if let Some((stage, id)) = Stage::existing().zip(id).filter(|_| has_agents(outcome)) {
            let way = if tab_unfolds { "tab".to_owned() } else { format!("kinflow runs show {id}") };
            stage.update(|scene| scene.print([expander(&way)]));
        }
        if matches!(outcome.status, Status::Partial | Status::Failed) {
            // A long result has pushed the list off the screen.
            lines.push(format!(
                "{}: {} above",
                outcome.status,
                counted(outcome.failures.len() as u64, "failure")
            ));
        }
    }
    if let Some(error) = &outcome.error {
        let names_itself = ["error", "warning", "Traceback"].iter().any(|start| error.starts_with(start));
        let is_fault = !names_itself && outcome.status != Status::Cancelled;
        lines.push(format!("{}{}", if is_fault { "error: " } else { "" }, error.trim_end()));
    }
    lines.extend(id.zip(outcome.resume.as_ref()).map(|(id, advice)| match advice.needs_mending {
        true => format!("Once the cause is mended, `--resume {id}` replays the answers that still hold."),
        false => how_to_resume(id, advice),
    }));
    if !lines.is_empty() {
        say(&lines.join("\n"));
    }
}

fn resume_at_a_shell(id: &str, advice: &ResumeAdvice) -> String {
    let flags: Vec<_> = ["--resume", id].into_iter().chain(advice.raised_cap.as_deref()).collect();
    format!("To resume: `{}`, or the same command with `{}`.", advice.command, flags.join(" "))
}

fn summary(id: &str, outcome: &Outcome) -> Vec<String> {
    let spent = spending(outcome.usage).map(|spent| format!(" · {spent}")).unwrap_or_default();
    let mut lines = vec![format!("{} · {}{spent} · run {id}", outcome.status, agent_counts(outcome.agents))];
    let (listed, more) = listed_failures(outcome);
    lines.extend(
        listed
            .iter()
            .map(|failure| format!("  ✗ {}: {}", safe_line(&failure.label), safe_line(&failure.cause))),
    );
    lines.extend(more.map(|more| format!("  {more}")));
    lines
}
