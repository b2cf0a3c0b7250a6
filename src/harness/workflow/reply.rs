//! What a model is told of a run. MCP clients cut a long reply, so all that qualifies the result
//! comes before it. An agent's own prose is never in it.

use std::io;
use std::path::{Path, PathBuf};

use crate::agent::tools::{ToolError, ToolResult, write_beneath};
use crate::harness::headline;
use crate::run::ResumeAdvice;
use crate::run::places::{ARTIFACTS, create_ignored_folder};
use crate::run::{AgentCounts, Failure, Outcome, RunId, Workflow};

/// Claude Code, Codex and opencode all pass on this much. It leaves room for `error: `.
const LONGEST_REPLY: usize = 39_900;
/// opencode cuts at 2,000.
const MOST_LINES: usize = 1_950;
const FAILURES_WITH_CAUSES: usize = 40;
const WARNINGS_LISTED: usize = 5;

/// The most bytes for each part of the heading, so that all of them and the result get a share.
const ROOM_FOR_CAUSES: usize = 10_000;
const ROOM_FOR_LABELS: usize = 4_000;
const ROOM_FOR_NOTICES: usize = 5_000;
const ROOM_FOR_WORKTREES: usize = 3_000;

/// An error unless `main()` returned. `warnings` are lines from [`warnings_of`].
pub fn reply_for(outcome: &Outcome, warnings: &[String], workspace: &Path) -> ToolResult {
    let error = outcome.error.as_deref().unwrap_or_default();
    let Some(id) = outcome.run_id.as_deref() else {
        return Err(ToolError::new(shortened(error)));
    };
    let heading = heading(outcome, id, warnings);
    match &outcome.result {
        Some(result) => Ok(with_body(&heading, result, id, workspace)),
        None => Err(ToolError::new(with_body(&heading, error.trim_end(), id, workspace))),
    }
}

fn heading(outcome: &Outcome, id: &str, warnings: &[String]) -> String {
    let AgentCounts { live, replayed, failed, .. } = outcome.agents;
    let cost = outcome.usage.cost_usd.map(|cost| format!("; {cost}")).unwrap_or_default();
    let mut lines = vec![
        format!("status: {}", outcome.status),
        format!(
            "run_id: {id} (agents: {live} live, {replayed} replayed, {failed} failed; {} tokens{cost})",
            outcome.usage.total()
        ),
    ];
    lines.extend(failure_lines(&outcome.failures, id));
    let notices = outcome.notices.iter().map(|notice| format!("Notice: {}", headline(notice, 600)));
    lines.extend(listed(notices, ROOM_FOR_NOTICES, &format!("notices: `kinflow runs show {id}`")));
    let worktrees = outcome.worktrees.iter().map(|kept| {
        format!("Kept worktree of {}: {} on branch {}", headline(&kept.label, 80), kept.path, kept.branch)
    });
    lines.extend(listed(worktrees, ROOM_FOR_WORKTREES, &format!("worktrees: `kinflow worktrees list {id}`")));
    lines.extend_from_slice(warnings);
    let can_resume_help = |advice: &ResumeAdvice| outcome.result.is_none() || !advice.needs_mending;
    if outcome.resume.as_ref().is_some_and(can_resume_help) && live + replayed > failed {
        lines.push(format!(
            "To go on without paying again for the finished agents, call workflow with resume_from_run_id \"{id}\"."
        ));
    }
    lines.join("\n")
}

fn with_body(heading: &str, body: &str, id: &str, workspace: &Path) -> String {
    let fit = |heading: &str| {
        let lines = MOST_LINES.saturating_sub(heading.lines().count());
        start_of(body, LONGEST_REPLY.saturating_sub(heading.len() + 2), lines)
    };
    if fit(heading).len() == body.len() {
        return format!("{heading}\n\n{body}");
    }
    let whole = match save_whole(body, id, workspace) {
        Ok(path) => format!("all of it is in {}", path.display()),
        Err(_) => format!("`kinflow runs wait {id}` prints all of it"),
    };
    let heading = format!("{heading}\nThe text below is CUT from {} bytes; {whole}", body.len());
    format!("{heading}\n\n{}", fit(&heading))
}

/// Among the run's artifacts, which agents can read and `runs clean` removes. No script can publish
/// under this name.
fn save_whole(body: &str, id: &str, workspace: &Path) -> io::Result<PathBuf> {
    let path = Path::new(ARTIFACTS).join(id).join("+result.txt");
    create_ignored_folder(&workspace.join(ARTIFACTS))?;
    write_beneath(workspace, &path, body.as_bytes())?;
    Ok(workspace.join(path))
}

/// An error that has no run, such as a long list of diagnostics, within the limits of a reply.
pub fn shortened(error: &str) -> String {
    match start_of(error, LONGEST_REPLY - 20, MOST_LINES) {
        start if start.len() < error.len() => format!("{start}\n[cut]"),
        whole => whole.to_owned(),
    }
}

/// The longest start of a text that is within both limits.
fn start_of(text: &str, bytes: usize, lines: usize) -> &str {
    let text = &text[..text.floor_char_boundary(bytes)];
    text.match_indices('\n').nth(lines).map_or(text, |(end, _)| &text[..end])
}

/// As many lines as fit in `room`, and then how many more there are and where to see them.
fn listed(lines: impl ExactSizeIterator<Item = String>, room: usize, rest: &str) -> Vec<String> {
    let total = lines.len();
    let mut shown = fitting(lines, room);
    if shown.len() < total {
        shown.push(format!("{} more {rest}", total - shown.len()));
    }
    shown
}

fn fitting(texts: impl Iterator<Item = String>, room: usize) -> Vec<String> {
    let mut used = 0;
    let fits = |text: &String| {
        used += text.len() + 2;
        used <= room
    };
    texts.take_while(fits).collect()
}

fn failure_lines(failures: &[Failure], id: &str) -> Vec<String> {
    if failures.is_empty() {
        return Vec::new();
    }
    let label = |failure: &Failure| headline(&failure.label, 80);
    let explain = |failure: &Failure| format!("- {}: {}", label(failure), headline(&failure.cause, 300));
    let mut lines = fitting(failures.iter().take(FAILURES_WITH_CAUSES).map(explain), ROOM_FOR_CAUSES);
    let rest = &failures[lines.len()..];
    if !rest.is_empty() {
        let labels = fitting(rest.iter().map(label), ROOM_FOR_LABELS).join(", ");
        lines.push(format!("- {} more (`kinflow runs show {id} --failed`): {labels}", rest.len()));
    }
    lines.insert(0, format!("INCOMPLETE: {} failed, and the result may not show it:", failures.len()));
    lines
}

pub fn warnings_of(workflow: &Workflow) -> Vec<String> {
    let source = workflow.source();
    let warnings = workflow.warnings.iter().take(WARNINGS_LISTED);
    warnings
        .map(|each| {
            format!("Warning, line {}: {}", source.line_of(each.span.start), headline(&each.message, 300))
        })
        .collect()
}

pub fn awaiting_approval(id: &RunId, workspace: &Path) -> String {
    format!(
        "status: waiting\nrun_id: {id}\nThe run is waiting for approval, and nothing has started. Ask the user to run \
         `kinflow runs approve {id}` (or `reject`) in {}; that decision is theirs alone. Then call workflow_wait for the result.",
        workspace.display()
    )
}
