//! What a model is told of a run: the result, and then all that qualifies it. Never an agent's prose.

use std::path::Path;

use crate::agent::tools::{ToolError, ToolResult};
use crate::harness::headline;
use crate::run::{AgentCounts, Failure, Outcome, RunId, Status, Workflow, resume_hint};

const LONGEST_RESULT: usize = 256 << 10;
const FAILURES_WITH_CAUSES: usize = 40;
const FAILURES_NAMED: usize = 400;
const WARNINGS_LISTED: usize = 5;

/// An error unless `main()` returned. `warnings` are lines from [`warnings_of`].
pub fn reply_for(outcome: &Outcome, warnings: &[String]) -> ToolResult {
    let error = outcome.error.as_deref().unwrap_or_default();
    let Some(id) = outcome.run_id.as_deref() else { return Err(ToolError::new(error)) };
    let mut notes = failure_lines(&outcome.failures, id);
    notes.extend(outcome.worktrees.iter().map(|kept| {
        format!("Kept worktree of {}: {} on branch {}", headline(&kept.label, 80), kept.path, kept.branch)
    }));
    notes.extend_from_slice(warnings);
    let AgentCounts { live, replayed, failed } = outcome.agents;
    notes.push(format!(
        "run_id: {id} ({}; agents: {live} live, {replayed} replayed, {failed} failed; {} tokens)",
        outcome.status,
        outcome.usage.total()
    ));
    if outcome.status != Status::Done && live + replayed > failed {
        notes.push(format!(
            "To go on without paying again for the finished agents, call workflow with resume_from_run_id \"{id}\"."
        ));
    }
    let notes = notes.join("\n");
    match &outcome.result {
        Some(result) => Ok(format!("{}\n\n{notes}", bounded(result, id))),
        None => Err(ToolError(format!(
            "{}\n\n{notes}",
            bounded(error.replace(&resume_hint(id), "").trim_end(), id)
        ))),
    }
}

fn bounded(text: &str, id: &str) -> String {
    match text.len() > LONGEST_RESULT {
        true => format!(
            "{}\n[cut at {} KB; `kinflow runs wait {id}` prints it all]",
            &text[..text.floor_char_boundary(LONGEST_RESULT)],
            LONGEST_RESULT >> 10
        ),
        false => text.to_owned(),
    }
}

fn failure_lines(failures: &[Failure], id: &str) -> Vec<String> {
    if failures.is_empty() {
        return Vec::new();
    }
    let label = |failure: &Failure| headline(&failure.label, 80);
    let (explained, rest) = failures.split_at(failures.len().min(FAILURES_WITH_CAUSES));
    let mut lines = vec![format!("INCOMPLETE: {} failed, and the above may not show it:", failures.len())];
    lines.extend(
        explained.iter().map(|failure| format!("- {}: {}", label(failure), headline(&failure.cause, 300))),
    );
    if !rest.is_empty() {
        let labels: Vec<_> = rest.iter().take(FAILURES_NAMED).map(label).collect();
        let more = rest.len();
        lines.push(format!("- {more} more (`kinflow runs show {id} --failed`): {}", labels.join(", ")));
    }
    lines
}

pub fn warnings_of(workflow: &Workflow) -> Vec<String> {
    let source = workflow.source();
    let warnings = workflow.warnings.iter().take(WARNINGS_LISTED);
    warnings
        .map(|each| format!("Warning, line {}: {}", source.line_of(each.span.start), each.message))
        .collect()
}

pub fn awaiting_approval(id: &RunId, workspace: &Path) -> String {
    format!(
        "Run {id} is waiting for approval, and nothing has started. Ask the user to run `kinflow runs approve {id}` \
         (or `reject`) in {}; that decision is theirs alone. Then call workflow_wait for the result.\n\nrun_id: {id}",
        workspace.display()
    )
}
