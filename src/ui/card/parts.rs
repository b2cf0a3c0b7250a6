//! The pieces of a run that the card and the panel both show.

use ratatui::text::Span;

use crate::run::{AgentRow, AgentStatus, Failure, KeptWorktree, PhaseRow, PhaseStatus, RunState, Status};
use crate::ui::rows::{Row, column, fit, fit_name, hang, joined, muted, row, styled, width_of};
use crate::ui::text::{clock, compact, cost, counted, duration, safe_line, tokens};
use crate::ui::theme::{CACHED, DONE, FAILED, Look, MUTED, PLAIN, RUNNING, STRONG, WAITING};

/// From this width on, an agent's row has room for its time, and then for its tokens.
const WIDTH_FOR_TIME: usize = 56;
const WIDTH_FOR_TOKENS: usize = 84;

pub fn phase(phase: &PhaseRow, run: Status, look: Look) -> Row {
    let title = |style| styled(format!(" {}", phase.title), style);
    match phase.status {
        PhaseStatus::Done => row![look.run_mark(Status::Done), title(PLAIN)],
        PhaseStatus::Current => row![look.run_mark(run), title(STRONG)],
        PhaseStatus::Upcoming => row![muted("·"), title(MUTED)],
    }
}

/// The width of the column of labels. It is taken from the run's first and last agents, not from
/// those on view, so that it does not change as rows come and go.
pub fn label_width(state: &RunState, width: usize) -> usize {
    let sample = state.agents.iter().take(64).chain(state.agents.iter().rev().take(64));
    sample.map(|agent| width_of(&agent.label)).max().unwrap_or(0).min((width * 2 / 5).clamp(18, 56))
}

/// `review auth.py   ⠹  12s  3.4k  grep TODO`
pub fn agent(agent: &AgentRow, now_ms: u64, label_width: usize, look: Look) -> Row {
    let detail = agent.detail.as_deref().unwrap_or("");
    let mut mark = look.agent_mark(agent.status);
    let (time, note) = match (agent.status, agent.waiting_until_ms) {
        (AgentStatus::Running, waiting_until_ms) => {
            let note = match waiting_until_ms.map(|until| until.saturating_sub(now_ms)) {
                None => muted(detail),
                Some(0) => styled(format!("retrying: {detail}"), WAITING),
                Some(left) => {
                    mark = styled("◷", WAITING);
                    styled(format!("waiting {}: {detail}", clock(left.saturating_add(999))), WAITING)
                }
            };
            (Some(clock(now_ms.saturating_sub(agent.started_ms))), note)
        }
        (AgentStatus::Done | AgentStatus::Failed, _) => (
            Some(duration(agent.ended_ms.saturating_sub(agent.started_ms))),
            styled(bare_cause(&agent.label, detail), FAILED),
        ),
        (AgentStatus::Replayed, _) => (None, styled("cached", CACHED)),
        (AgentStatus::Queued | AgentStatus::Cancelled, _) => (None, muted(agent.status.as_str())),
    };
    let is_idle = matches!(agent.status, AgentStatus::Queued | AgentStatus::Cancelled);
    let mut row =
        column(fit_name(styled(&agent.label, if is_idle { MUTED } else { PLAIN }), label_width), label_width);
    row.extend(["  ".into(), mark, " ".into()]);
    if let Some(time) = time.filter(|_| look.width >= WIDTH_FOR_TIME) {
        row.push_span(muted(format!("{time:7}")));
        if look.width >= WIDTH_FOR_TOKENS {
            let used = Some(agent.usage.total()).filter(|&used| used > 0);
            row.push_span(muted(format!("{:>6}  ", used.map(compact).unwrap_or_default())));
        }
    }
    row.push_span(note);
    fit(row, look.width)
}

/// `12 agents`, `6 running`, `6 queued`, `3.4k tokens`, `$0.12`
pub fn totals(state: &RunState) -> Vec<Span<'static>> {
    let totals = state.totals;
    // The path of a branch ends in its index. A subagent's failure has the path of its parent.
    let dropped = state.failures.iter().filter(|failure| failure.path.ends_with(']')).count() as u64;
    let in_subagents = (state.failures.len() as u64 - dropped).saturating_sub(totals.failed);
    let counts = [
        (totals.done, "done", DONE),
        (totals.replayed, "replayed", CACHED),
        (totals.failed, "failed", FAILED),
        (dropped, "dropped", FAILED),
        (in_subagents, "failed in subagents", FAILED),
        (totals.running, "running", RUNNING),
        (totals.queued, "queued", MUTED),
        (totals.cancelled, "cancelled", MUTED),
    ];
    let mut facts = vec![Span::from(counted(state.agents.len() as u64, "agent"))];
    let present = counts.into_iter().filter(|&(count, ..)| count > 0);
    facts.extend(present.map(|(count, word, style)| styled(format!("{count} {word}"), style)));
    facts.extend([tokens(state.usage), cost(state.usage)].into_iter().flatten().map(Span::from));
    facts
}

/// A cause is written for a model, and names its agent by label or by path. In a row that has
/// the label already, that only takes room.
fn bare_cause<'a>(label: &str, cause: &'a str) -> &'a str {
    let Some(named) = cause.strip_prefix("subagent ") else { return cause };
    let by_label = named.strip_prefix(label).and_then(|rest| rest.strip_prefix(' '));
    let by_path = || named.split_once(' ').filter(|(path, _)| path.contains('#')).map(|(_, rest)| rest);
    by_label.or_else(by_path).map_or(cause, |bare| bare.trim_start_matches("failed mid-run: "))
}

pub fn failure(failure: &Failure, width: usize) -> Vec<Row> {
    let body = row![
        safe_line(&failure.label),
        muted(": "),
        styled(safe_line(bare_cause(&failure.label, &failure.cause)), FAILED)
    ];
    hang(row![styled("✗ ", FAILED)], body, width)
}

/// Never wrapped here, so that the path can be copied whole.
pub fn worktree(kept: &KeptWorktree) -> Row {
    let place = row![kept.path.clone(), muted(" on branch "), kept.branch.clone()];
    joined([row![styled("⎇ kept ", WAITING)], place])
}
