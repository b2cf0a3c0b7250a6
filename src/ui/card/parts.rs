//! The pieces of a run that the card and the panel both show.

use ratatui::text::Span;

use crate::run::{
    AgentRow, AgentStatus, Failure, KeptWorktree, PhaseRow, PhaseStatus, Reuse, RunState, Status, StepKind,
};
use crate::ui::rows::{Row, column, fit, fit_name, hang, joined, muted, row, styled, width_of};
use crate::ui::text::{clock, compact, cost, counted, duration, safe_line, tokens, wait};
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
    sample.map(|agent| width_of(&name_of(agent))).max().unwrap_or(0).min((width * 2 / 5).clamp(18, 56))
}

/// The label, marked if it is of a command or a question.
fn name_of(step: &AgentRow) -> String {
    match step.kind {
        StepKind::Agent => step.label.clone(),
        StepKind::Command => format!("$ {}", step.label),
        StepKind::Question => format!("? {}", step.label),
    }
}

/// What a running step does or waits for, and whether it waits.
fn activity(agent: &AgentRow, state: &RunState) -> (Span<'static>, bool) {
    let detail = agent.detail.as_deref().unwrap_or("");
    let waiting = |text: String| (styled(text, WAITING), true);
    match agent.waiting_until_ms {
        _ if agent.kind == StepKind::Question => waiting("waiting for an answer".into()),
        None if detail.is_empty() && agent.reuse == Reuse::Continued => {
            (styled("going on from an earlier run", CACHED), false)
        }
        None => (muted(detail), false),
        Some(until) if until > state.elapsed_ms => {
            let until_unix_ms = state.info.started_at.saturating_add(until);
            waiting(format!("waiting {}: {detail}", wait(until - state.elapsed_ms, until_unix_ms)))
        }
        // A wait with no known end ends, on paper, when it begins.
        Some(until) if agent.waits.last() == Some(&(until, until)) => waiting(format!("waiting: {detail}")),
        Some(_) => (styled(format!("retrying: {detail}"), WAITING), false),
    }
}

/// `review auth.py   ⠹  12s  3.4k  $0.02  grep TODO`
pub fn agent(agent: &AgentRow, state: &RunState, label_width: usize, look: Look) -> Row {
    let mut mark = look.agent_mark(agent.status);
    let took_ms = agent.took_ms(state.elapsed_ms);
    let exit = agent.exit_code.filter(|&code| code != 0).map(|code| format!("exit code {code}"));
    let (time, note) = match agent.status {
        AgentStatus::Running => {
            let (note, is_waiting) = activity(agent, state);
            if is_waiting {
                mark = styled("◷", WAITING);
            }
            (Some(clock(took_ms)), note)
        }
        AgentStatus::Done => {
            let went_on = if agent.reuse == Reuse::Continued { "went on from an earlier run" } else { "" };
            (Some(duration(took_ms)), exit.map_or(styled(went_on, CACHED), |exit| styled(exit, WAITING)))
        }
        AgentStatus::Failed => {
            let cause = bare_cause(&agent.label, agent.detail.as_deref().unwrap_or(""));
            (Some(duration(took_ms)), styled(cause, FAILED))
        }
        AgentStatus::Replayed => {
            (None, styled(exit.map_or("cached".into(), |exit| format!("cached, {exit}")), CACHED))
        }
        AgentStatus::Queued | AgentStatus::Cancelled => (None, muted(agent.status.as_str())),
    };
    let is_idle = matches!(agent.status, AgentStatus::Queued | AgentStatus::Cancelled);
    let mut row = column(
        fit_name(styled(name_of(agent), if is_idle { MUTED } else { PLAIN }), label_width),
        label_width,
    );
    row.extend(["  ".into(), mark, " ".into()]);
    if let Some(time) = time.filter(|_| look.width >= WIDTH_FOR_TIME) {
        row.push_span(muted(format!("{time:7}")));
        if look.width >= WIDTH_FOR_TOKENS {
            let used = Some(agent.usage.total()).filter(|&used| used > 0);
            row.push_span(muted(format!("{:>6}  ", used.map(compact).unwrap_or_default())));
            if cost(state.usage).is_some() {
                row.push_span(muted(format!("{:>7}  ", cost(agent.usage).unwrap_or_default())));
            }
        }
    }
    row.push_span(note);
    fit(row, look.width)
}

/// `12 agents`, `6 running`, `6 queued`, `3.4k tokens`, `$0.12`
pub fn totals(state: &RunState) -> Vec<Span<'static>> {
    let totals = state.totals;
    // The path of a branch ends in its index. Incomplete work has the path of its agent.
    let dropped = state.failures.iter().filter(|failure| failure.path.ends_with(']')).count() as u64;
    let others = dropped + totals.failed + state.fail_reasons.len() as u64;
    let incomplete = (state.failures.len() as u64).saturating_sub(others);
    let counts = [
        (totals.done, "done", DONE),
        (totals.replayed, "replayed", CACHED),
        (totals.failed, "failed", FAILED),
        (dropped, "dropped", FAILED),
        (incomplete, "incomplete", FAILED),
        (totals.running, "running", RUNNING),
        (totals.queued, "queued", MUTED),
        (totals.cancelled, "cancelled", MUTED),
    ];
    let of_kind = |kind| state.agents.iter().filter(|step| step.kind == kind).count() as u64;
    let (commands, questions) = (of_kind(StepKind::Command), of_kind(StepKind::Question));
    let mut facts = vec![Span::from(counted(state.agents.len() as u64 - commands - questions, "agent"))];
    let kinds = [(commands, "command"), (questions, "question")].into_iter();
    facts.extend(kinds.filter(|&(count, _)| count > 0).map(|(count, noun)| counted(count, noun).into()));
    let present = counts.into_iter().filter(|&(count, ..)| count > 0);
    facts.extend(present.map(|(count, word, style)| styled(format!("{count} {word}"), style)));
    facts.extend([tokens(state.usage), cost(state.usage)].into_iter().flatten().map(Span::from));
    facts.extend(cost(state.saved).map(|saved| styled(format!("replay saved {saved}"), CACHED)));
    facts
}

/// Why a run is paused, if it is.
pub fn pause(state: &RunState) -> Option<String> {
    let cap = &state.pause.as_ref()?.cap;
    Some(
        cap.as_ref()
            .map_or("no request starts until it is continued".into(), |cap| format!("it has reached {cap}")),
    )
}

/// A cause is written for a model, and names its agent by label or by path. In a row that has
/// the label already, that only takes room.
pub fn bare_cause<'a>(label: &str, cause: &'a str) -> &'a str {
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
