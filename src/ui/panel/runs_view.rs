//! The list of runs, and the detail pane under it.

use ratatui::text::Span;

use super::{Cursor, above_footer};
use crate::run::{AgentRow, AgentStatus, RunState, RunSummary, Status};
use crate::ui::card::parts;
use crate::ui::rows::{Row, beside, column, facts, fit, flow, joined, muted, row, rule, styled};
use crate::ui::text::{clock, compact, cost, counted, duration};
use crate::ui::theme::{ACCENT, FAILED, Look, PLAIN, RUNNING, STRONG, WAITING};

/// From this width on, the log stands beside the agents.
const WIDTH_FOR_SIDE_LOG: usize = 140;
/// The newest runs alone set the width of their column, since a folder may have thousands.
const MEASURED_GOALS: usize = 200;

/// What the user has picked.
#[derive(Default)]
pub struct Selection {
    pub run: Cursor,
    pub agent: Cursor,
    pub is_in_agents: bool,
    pub shows_only_failures: bool,
}

impl Selection {
    pub fn lists(&self, run: &RunSummary) -> bool {
        let has_failed =
            matches!(run.status, Status::Partial | Status::Failed | Status::Error | Status::Interrupted);
        !self.shows_only_failures || has_failed || run.agents.failed > 0
    }

    pub fn agents<'a>(&self, state: &'a RunState) -> Vec<&'a AgentRow> {
        let is_listed = |agent: &&AgentRow| !self.shows_only_failures || agent.status == AgentStatus::Failed;
        state.agents.iter().filter(is_listed).collect()
    }
}

pub fn pointer(is_selected: bool, has_focus: bool) -> Row {
    match (is_selected, has_focus) {
        (true, true) => row![styled(" ❯ ", ACCENT.bold())],
        (true, false) => row![muted(" › ")],
        (false, _) => row!["   "],
    }
}

/// `runs` has the newest first, and `state` is that of the selected one, once it has been read.
pub fn draw(
    runs: &[&RunSummary],
    state: Option<&RunState>,
    selection: &mut Selection,
    footer: Vec<Row>,
    now_unix_ms: u64,
    look: Look,
) -> Vec<Row> {
    let live = runs.iter().filter(|run| run.status.is_live()).count();
    let about = [
        Some(styled("Workflows", STRONG)),
        Some(muted(counted(runs.len() as u64, "run"))),
        (live > 0).then(|| styled(format!("{live} live"), RUNNING)),
        selection.shows_only_failures.then(|| styled("failures only", FAILED)),
    ];
    let mut rows = vec![rule(joined(facts(about.into_iter().flatten(), usize::MAX)), look.width)];
    if runs.is_empty() {
        let text = if selection.shows_only_failures {
            "No run has a failure."
        } else {
            "No runs in this folder yet."
        };
        rows.push(row![muted(format!("   {text}"))]);
        return above_footer(rows, footer, look.height);
    }
    let table = Table::new(runs, now_unix_ms, look);
    rows.extend(table.heading());
    let height = (look.height / 4).max(1);
    for index in selection.run.window(runs.len(), height) {
        let is_selected = index == selection.run.index;
        rows.push(joined([
            pointer(is_selected, !selection.is_in_agents),
            table.row(runs[index], is_selected),
        ]));
    }
    if look.height >= 20 {
        rows.push(Row::default());
    }
    let height = look.height.saturating_sub(rows.len() + footer.len());
    match state {
        Some(state) => rows.extend(detail(state, selection, Look { height, ..look })),
        None => rows.push(row![muted("   Reading the run…")]),
    }
    above_footer(rows, footer, look.height)
}

/// The columns of the list that there is room for.
struct Table {
    columns: Vec<(&'static str, usize)>,
    now_unix_ms: u64,
    look: Look,
}

impl Table {
    /// Each with its width, and the width of screen that it needs. The goal takes what is left.
    const COLUMNS: [(&str, usize, usize); 11] = [
        ("STATUS", 13, 60),
        ("GOAL", 0, 0),
        ("PHASE", 14, 84),
        ("AGENTS", 6, 36),
        ("RUNNING", 7, 93),
        ("PHASES", 6, 112),
        ("TOKENS", 6, 120),
        ("COST", 7, 68),
        ("TIME", 7, 0),
        ("STARTED", 8, 103),
        ("RUN", 14, 139),
    ];

    fn new(runs: &[&RunSummary], now_unix_ms: u64, look: Look) -> Self {
        let present = Self::COLUMNS.into_iter().filter(|&(.., needed)| look.width >= needed);
        let mut columns: Vec<_> = present.map(|(name, width, _)| (name, width)).collect();
        if columns[0].0 != "STATUS" {
            columns.insert(0, ("", 1));
        }
        let left = look.width.saturating_sub(1 + columns.iter().map(|(_, width)| width + 2).sum::<usize>());
        let longest =
            runs.iter().take(MEASURED_GOALS).map(|run| Self::goal(run, false).width()).max().unwrap_or(0);
        columns[1].1 = left.min(longest.max(24));
        Self { columns, now_unix_ms, look }
    }

    fn cells(&self, cell: impl Fn(&'static str) -> Row) -> Row {
        let cells = self.columns.iter().map(|&(name, width)| column(cell(name), width));
        fit(joined(flow(cells, "  ", usize::MAX)), self.look.width.saturating_sub(3))
    }

    fn heading(&self) -> Option<Row> {
        (self.look.height >= 12).then(|| joined([row!["   "], self.cells(|name| row![muted(name)])]))
    }

    fn goal(run: &RunSummary, is_selected: bool) -> Row {
        let simulated = if run.info.simulated { " (simulated)" } else { "" };
        row![styled(run.info.title(), if is_selected { STRONG } else { PLAIN }), muted(simulated)]
    }

    fn row(&self, run: &RunSummary, is_selected: bool) -> Row {
        let mark = self.look.run_mark(run.status);
        let unless_zero =
            |count: u64, text: String, style| row![styled(if count > 0 { &text } else { "" }, style)];
        self.cells(|name| match name {
            "" => row![mark.clone()],
            "STATUS" => row![mark.clone(), styled(format!(" {}", run.status), mark.style)],
            "GOAL" => Self::goal(run, is_selected),
            "PHASE" => row![run.phase.clone().unwrap_or_default()],
            "AGENTS" => {
                let failed = unless_zero(run.agents.failed, format!(" ✗{}", run.agents.failed), FAILED);
                joined([row![(run.agents.live + run.agents.replayed).to_string()], failed])
            }
            "RUNNING" => unless_zero(run.in_flight, run.in_flight.to_string(), RUNNING),
            "PHASES" => unless_zero(run.phases_reached as u64, run.phases_reached.to_string(), PLAIN),
            "TOKENS" => unless_zero(run.usage.total(), compact(run.usage.total()), PLAIN),
            "COST" => row![cost(run.usage).unwrap_or_default()],
            "TIME" => {
                row![if run.status.is_live() { clock(run.elapsed_ms) } else { duration(run.elapsed_ms) }]
            }
            "STARTED" => row![muted(age(self.now_unix_ms.saturating_sub(run.info.started_at)))],
            _ => row![muted(&run.info.run_id)],
        })
    }
}

fn age(ms: u64) -> String {
    match ms / 60_000 {
        0 => "just now".to_owned(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..1440 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

fn detail(state: &RunState, selection: &mut Selection, look: Look) -> Vec<Row> {
    let mut rows = vec![rule(row![styled(state.info.title(), STRONG)], look.width)];
    let about = about(state, Look { width: look.width.saturating_sub(3), ..look });
    rows.extend(
        beside(row!["   "], about).into_iter().take((look.height / 2).min(look.height.saturating_sub(4))),
    );
    let room = look.height.saturating_sub(rows.len());
    if look.width >= WIDTH_FOR_SIDE_LOG && !state.log.is_empty() {
        let log_width = look.width / 3;
        let width = look.width - log_width - 2;
        let mut sides = [
            agents(state, selection, Look { width, height: room, ..look }),
            log(state, Look { width: log_width, height: room, ..look }),
        ];
        sides.iter_mut().for_each(|side| side.resize(room, Row::default()));
        let [agents, log] = sides;
        rows.extend(
            agents.into_iter().zip(log).map(|(left, right)| joined([column(left, width + 2), right])),
        );
    } else {
        let for_log = if state.log.is_empty() || room < 6 { 0 } else { (state.log.len() + 1).min(room / 3) };
        rows.extend(agents(state, selection, Look { height: room - for_log, ..look }));
        rows.extend(log(state, Look { height: look.height.saturating_sub(rows.len()), ..look }));
    }
    rows
}

/// What needs the user comes first, since a low screen cuts this short.
fn about(state: &RunState, look: Look) -> Vec<Row> {
    let info = &state.info;
    let field = |name: &str, style, text: Span<'static>| {
        fit(row![styled(format!("{name:7}"), style), text], look.width)
    };
    let outcome = state.outcome.as_ref();
    let mut rows = facts(parts::totals(state), look.width);
    rows.extend(parts::pause(state).map(|why| field("paused", WAITING, why.into())));
    rows.extend(state.approval.iter().map(|asked| field("asks", WAITING, styled(&asked.question, WAITING))));
    if let Some(error) =
        outcome.and_then(|outcome| outcome.error.as_ref()).filter(|_| state.status == Status::Error)
    {
        // A traceback names the exception after its indented frames.
        let cause = error.lines().find(|line| !line.starts_with(' ') && !line.starts_with("Traceback"));
        rows.push(field("error", FAILED, styled(cause.unwrap_or(error), FAILED)));
    }
    let phases = state.trail.iter().map(|phase| parts::phase(phase, state.status, look));
    rows.extend(beside(row![muted("phase  ")], flow(phases, " › ", look.width.saturating_sub(7))));
    let result = outcome.and_then(|outcome| outcome.result.as_deref());
    let start = |text: &str| text[..text.floor_char_boundary(4 * look.width)].trim().to_owned();
    rows.extend(result.map(|result| field("result", PLAIN.dim(), start(result).into())));
    rows.extend(state.worktrees.iter().take(3).map(|kept| fit(parts::worktree(kept), look.width)));
    let origin = [
        Some(format!("run {}", info.run_id)),
        info.model.clone().filter(|_| !info.simulated),
        info.resumed_from.as_ref().map(|earlier| format!("resumes {earlier}")),
    ];
    rows.extend(facts(origin.into_iter().flatten().map(muted), look.width));
    rows
}

fn agents(state: &RunState, selection: &mut Selection, look: Look) -> Vec<Row> {
    let agents = selection.agents(state);
    if agents.is_empty() || look.height < 2 {
        return Vec::new();
    }
    // Until the user goes through them, the list follows the work.
    if !selection.is_in_agents {
        let first_running = agents.iter().position(|agent| agent.status == AgentStatus::Running);
        selection.agent = Cursor::at(0);
        selection.agent.top = first_running.unwrap_or(0);
        selection.agent.index = selection.agent.top;
    }
    let window = selection.agent.window(agents.len(), look.height - 1);
    let mut title = row![muted("agents")];
    if window.len() < agents.len() {
        title.push_span(muted(format!(" {}–{} of {}", window.start + 1, window.end, agents.len())));
    }
    let inner = Look { width: look.width.saturating_sub(3), ..look };
    let label_width = parts::label_width(state, inner.width);
    let row_of = |index: usize| {
        let is_selected = selection.is_in_agents && index == selection.agent.index;
        let mut row = parts::agent(agents[index], state, label_width, inner);
        if is_selected {
            row.spans.iter_mut().filter(|span| span.style == PLAIN).for_each(|span| span.style = STRONG);
        }
        joined([pointer(is_selected, true), row])
    };
    std::iter::once(rule(title, look.width)).chain(window.map(row_of)).collect()
}

fn log(state: &RunState, look: Look) -> Vec<Row> {
    if state.log.is_empty() || look.height < 2 {
        return Vec::new();
    }
    let tail = state.log.iter().skip(state.log.len().saturating_sub(look.height - 1));
    let tail = tail.map(|message| fit(row!["   ", message.clone()], look.width));
    std::iter::once(rule(row![muted("log")], look.width)).chain(tail).collect()
}
