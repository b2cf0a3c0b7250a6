//! A run's state as the rows of its card, live and folded.

use ratatui::text::Span;

use super::parts;
use crate::run::QuestionKind;
use crate::run::{AgentRow, AgentStatus, Outcome, PhaseStatus, RunInfo, RunState, Status};
use crate::ui::ending::{listed_failures, listed_worktrees};
use crate::ui::rows::{
    Row, beside, facts, fit, flow, hang, joined, muted, paragraph, row, spread, styled, wrap,
};
use crate::ui::text::{clock, cost, counted, duration, tokens};
use crate::ui::theme::{ACCENT, CACHED, FAILED, Look, PLAIN, STRONG, WAITING};

const MOST_AGENT_ROWS: usize = 8;
/// Failures keep this many rows from the queue, and the queue gets the rest.
const FAILURES_BEFORE_QUEUE: usize = 3;
/// On a wider screen, the header's right side would be too far from its left to read with it.
const WIDEST_HEADER: usize = 100;
/// A run that ends sooner gave nobody the time to read its log line.
const TIME_TO_READ_MS: u64 = 1000;
const FOLDED_LOG_LINES: usize = 20;
const MOST_UNFOLDED_ROWS: usize = 100;
const INDENT: &str = "   ";

fn indented(rows: impl IntoIterator<Item = Row>) -> impl Iterator<Item = Row> {
    rows.into_iter().map(|row| joined([row![INDENT], row]))
}

fn title(info: &RunInfo, width: usize) -> Row {
    let kind = if width < 72 { "" } else { "workflow · " };
    let simulated = if info.simulated { " (simulated)" } else { "" };
    row![styled("⚙ ", ACCENT), muted(kind), styled(info.title(), STRONG), muted(simulated)]
}

pub fn live(state: &RunState, is_cancelling: bool, way_to_panel: &str, look: Look) -> Vec<Row> {
    let inner = Look { width: look.width.saturating_sub(INDENT.len()), ..look };
    let mark = look.run_mark(state.status);
    let word =
        if is_cancelling { styled("cancelling", WAITING) } else { styled(state.status.as_str(), mark.style) };
    let status = row![mark, " ", word, muted(format!(" · {}", clock(state.elapsed_ms)))];
    let mut head = vec![spread(title(&state.info, look.width), status, look.width.min(WIDEST_HEADER))];

    let mut above = Vec::from_iter(trail(state, inner));
    let mut below = Vec::new();
    if let Some(message) = state.log.back() {
        below.push(fit(row![muted("log    "), message.clone()], inner.width));
    }
    below.extend(parts::pause(state).map(|why| fit(row![styled("paused ", WAITING), why], inner.width)));
    // A request for permission has rows of its own.
    if let Some(approval) = state.approval.as_ref().filter(|asked| asked.kind != QuestionKind::Permission) {
        let question = hang(row![styled("asks   ", WAITING)], row![approval.question.clone()], inner.width);
        below.extend(question.into_iter().take(3));
    }
    let mut foot = facts(parts::totals(state), inner.width);
    let room = look.height.saturating_sub(head.len() + above.len() + below.len() + foot.len() + 1);
    above.extend(agents(state, room.min(MOST_AGENT_ROWS), way_to_panel, inner));
    above.append(&mut below);
    if room >= MOST_AGENT_ROWS + 2 && !above.is_empty() {
        head.push(Row::default());
        foot.insert(0, Row::default());
    }
    head.extend(indented(above.into_iter().chain(foot)));
    head
}

/// One row. Where it is too narrow for all phases, it keeps those around the current one.
fn trail(state: &RunState, look: Look) -> Option<Row> {
    let lead = row![muted("phase  ")];
    let room = look.width.saturating_sub(lead.width());
    let separator = if room < 60 { " › " } else { "  ›  " };
    let last = state.trail.len().checked_sub(1)?;
    let current = state.trail.iter().position(|phase| phase.status != PhaseStatus::Done).unwrap_or(last);
    let rows_of = |first: usize, end: usize| {
        let gap = |is_there: bool| is_there.then(|| row![muted("…")]);
        let phases = state.trail[first..=end].iter().map(|phase| parts::phase(phase, state.status, look));
        flow(gap(first > 0).into_iter().chain(phases).chain(gap(end < last)), separator, room)
    };
    let (mut first, mut end) = (current, current);
    let mut shown = parts::phase(&state.trail[current], state.status, look);
    loop {
        let choices = [(first, end), (first, (end + 1).min(last)), (first.saturating_sub(1), end)];
        let mut fitting = choices.into_iter().map(|(first, end)| (first, end, rows_of(first, end)));
        let is_one_row = |(.., rows): &(usize, usize, Vec<Row>)| rows.len() == 1;
        if let Some((.., mut rows)) = fitting.next().filter(is_one_row) {
            shown = rows.remove(0);
        }
        match fitting.filter(is_one_row).find(|wider| (wider.0, wider.1) != (first, end)) {
            Some(wider) => (first, end) = (wider.0, wider.1),
            None => return Some(fit(joined([lead, shown]), look.width)),
        }
    }
}

/// The running agents, the latest failures, the head of the queue and the latest to finish.
fn agents(state: &RunState, room: usize, way_to_panel: &str, look: Look) -> Vec<Row> {
    let totals = state.totals;
    let mut left = room;
    let mut allot = |wanted: u64| {
        let given = left.min(wanted as usize);
        left -= given;
        given
    };
    let running = allot(totals.running);
    let early_failures = allot(totals.failed.min(FAILURES_BEFORE_QUEUE as u64));
    let queued = allot(totals.queued);
    let failed = early_failures + allot(totals.failed - early_failures as u64);
    let finished = allot(totals.done + totals.replayed);

    let having = |statuses: &'static [AgentStatus]| {
        state.agents.iter().filter(move |agent| statuses.contains(&agent.status))
    };
    let latest = |statuses, count| having(statuses).rev().take(count).collect::<Vec<_>>().into_iter().rev();
    let shown: Vec<&AgentRow> = (state.running().take(running))
        .chain(having(&[AgentStatus::Queued]).take(queued))
        .chain(latest(&[AgentStatus::Failed], failed))
        .chain(latest(&[AgentStatus::Done, AgentStatus::Replayed], finished))
        .collect();

    let mut rows = agent_rows(state, shown.iter().copied(), look);
    rows.extend(overflow(state, &shown, way_to_panel, look.width));
    rows
}

fn agent_rows<'a>(state: &RunState, agents: impl Iterator<Item = &'a AgentRow>, look: Look) -> Vec<Row> {
    let beside_mark = Look { width: look.width.saturating_sub(2), ..look };
    let label_width = parts::label_width(state, beside_mark.width);
    let row_of = |agent| joined([row![muted("◇ ")], parts::agent(agent, state, label_width, beside_mark)]);
    agents.map(row_of).collect()
}

/// `… +12 done · +4 queued · /workflows shows all`
fn overflow(state: &RunState, shown: &[&AgentRow], way_to_panel: &str, width: usize) -> Option<Row> {
    let totals = state.totals;
    let kinds = [
        (AgentStatus::Failed, totals.failed, "failed"),
        (AgentStatus::Done, totals.done, "done"),
        (AgentStatus::Replayed, totals.replayed, "↺ cached"),
        (AgentStatus::Running, totals.running, "running"),
        (AgentStatus::Queued, totals.queued, "queued"),
        (AgentStatus::Cancelled, totals.cancelled, "cancelled"),
    ];
    let hidden = kinds.into_iter().filter_map(|(status, total, word)| {
        let count = total.saturating_sub(shown.iter().filter(|agent| agent.status == status).count() as u64);
        (count > 0).then(|| format!("+{count} {word}"))
    });
    let hidden = hidden.collect::<Vec<_>>().join(" · ");
    let counts = Some(row![muted(format!("… {hidden}"))]).filter(|_| !hidden.is_empty())?;
    // Where there is no room for both, the counts matter more.
    flow([counts, row![muted(format!("{way_to_panel} shows all"))]], " · ", width).into_iter().next()
}

/// One line, with the failures and the kept worktrees under it. `state` need not have the agents.
pub fn folded(state: &RunState, outcome: &Outcome, elapsed_ms: u64, look: Look) -> Vec<Row> {
    let mut rows = vec![folded_header(state, outcome, elapsed_ms, look)];
    let width = look.width.saturating_sub(INDENT.len());
    // A script's author simulates it in order to read what it prints.
    if state.info.simulated || elapsed_ms < TIME_TO_READ_MS {
        rows.extend(indented(log_tail(state, width)));
    }
    let (failures, more) = listed_failures(outcome);
    rows.extend(indented(failures.into_iter().flat_map(|failure| parts::failure(failure, width))));
    rows.extend(indented(more.into_iter().flat_map(|more| wrap(row![muted(more)], width))));
    let (worktrees, more) = listed_worktrees(outcome);
    rows.extend(indented(worktrees.iter().map(parts::worktree)));
    rows.extend(indented(more.into_iter().flat_map(|more| wrap(row![muted(more)], width))));
    rows
}

fn log_tail(state: &RunState, width: usize) -> Vec<Row> {
    let lead = row![muted("log    ")];
    let room = width.saturating_sub(lead.width());
    let left_out = state.log.len().saturating_sub(FOLDED_LOG_LINES);
    let mut rows = Vec::new();
    if left_out > 0 {
        rows = wrap(row![muted(format!("… earlier lines: `kinflow runs show {}`", state.info.run_id))], room);
    }
    rows.extend(state.log.iter().skip(left_out).flat_map(|message| paragraph(message, PLAIN, 0, room)));
    beside(lead, rows)
}

/// The folded card's last row, which follows the result. `way` is how to see the agents.
pub fn expander(way: &str) -> Row {
    row![INDENT, styled("▸ ", ACCENT), "agents", muted(format!(" · {way}"))]
}

/// What the expander hides. Where that is too much, the failures have their rows first.
pub fn unfolded(state: &RunState, look: Look) -> Vec<Row> {
    let inner = Look { width: look.width.saturating_sub(INDENT.len()), ..look };
    let mut room_for_others = MOST_UNFOLDED_ROWS.saturating_sub(state.totals.failed as usize);
    let has_room = |agent: &&AgentRow| {
        agent.status == AgentStatus::Failed
            || room_for_others.checked_sub(1).inspect(|left| room_for_others = *left).is_some()
    };
    let shown: Vec<_> = state.agents.iter().filter(has_room).take(MOST_UNFOLDED_ROWS).collect();
    let heading = row![styled("▾ ", ACCENT), "agents", muted(format!(" · {}", state.info.title()))];
    let mut rows = vec![fit(heading, look.width)];
    rows.extend(indented(agent_rows(state, shown.iter().copied(), inner)));
    rows.extend(indented(overflow(state, &shown, "/workflows", inner.width)));
    rows
}

fn folded_header(state: &RunState, outcome: &Outcome, elapsed_ms: u64, look: Look) -> Row {
    let info = &state.info;
    let phases = state.trail.iter().filter(|phase| phase.status != PhaseStatus::Upcoming).count();
    let mark = look.run_mark(outcome.status);
    let counts = outcome.agents;
    let word = (outcome.status != Status::Done).then(|| outcome.status.as_str());
    // Each with its rank: the highest goes first when the line is too long.
    let ranked = [
        (0, word.map(|word| styled(word, mark.style))),
        (1, Some(counted(counts.live + counts.replayed, "agent").into())),
        (2, (counts.replayed > 0).then(|| styled(format!("{} replayed", counts.replayed), CACHED))),
        (0, (counts.failed > 0).then(|| styled(format!("{} failed", counts.failed), FAILED))),
        (5, (phases > 0).then(|| counted(phases as u64, "phase").into())),
        (4, tokens(outcome.usage).map(Span::from)),
        (1, cost(outcome.usage).map(Span::from)),
        (3, Some(duration(elapsed_ms).into())),
        (6, Some(muted(format!("run {}", info.run_id)))),
    ];
    let status_up_to = |highest| {
        let kept = ranked.iter().filter(|(rank, _)| *rank <= highest).filter_map(|(_, fact)| fact.clone());
        joined([row![mark.clone(), " "], joined(facts(kept, usize::MAX))])
    };
    let title = title(info, look.width);
    let room = look.width.saturating_sub(title.width().min(look.width / 3) + 2);
    let status = (1..=6).rev().map(status_up_to).find(|status| status.width() <= room);
    let status = status.unwrap_or_else(|| status_up_to(0));
    let header_width = look.width.min(WIDEST_HEADER.max(title.width() + 2 + status.width()));
    spread(title, status, header_width)
}
