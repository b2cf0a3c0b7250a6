//! A stored run as text.

use std::borrow::Cow;
use std::fmt::Write;

use jiff::tz::TimeZone;

use super::{ShownCall, with_transcripts};
use crate::agent::{Message, Usage};
use crate::cli::runs::list::local_time;
use crate::cli::ui;
use crate::run::{
    AgentRow, AgentStatus, CostRow, QuestionKind, Reuse, RunState, RunSummary, StepKind, StoredRun, counted,
};

/// These four hold unless everything is asked for.
const LONGEST_TEXT: usize = 2000;
const MOST_ITEMS: usize = 10;
const MOST_CALLS: usize = 40;
const MOST_LINES_OF_DETAIL: usize = 60;
const RANKED_AGENTS: usize = 3;

#[derive(Default)]
struct Page {
    text: String,
    shows_all: bool,
}

/// A summary, and then the calls: in full if that is short, else a line each.
pub fn run(run: &StoredRun, chain: &[RunSummary], rows: &[&AgentRow], shows_all: bool) -> String {
    let mut page = Page { text: heading(run), shows_all };
    page.inputs(run);
    page.spending(&run.state, chain);
    page.ending(run);
    let details = (shows_all || rows.len() <= MOST_ITEMS).then(|| details(run, rows));
    let is_short =
        |text: &String| text.lines().count() <= MOST_LINES_OF_DETAIL && text.len() <= 5 * LONGEST_TEXT;
    match details.filter(|text| shows_all || is_short(text)) {
        Some(details) => page.text + &details,
        None => page.text + &list(run, rows),
    }
}

/// These calls in full, and nothing else of the run.
pub fn calls(run: &StoredRun, rows: &[&AgentRow]) -> String {
    heading(run) + &details(run, rows)
}

fn heading(run: &StoredRun) -> String {
    format!("run {} · {} · {}\n", run.id, run.state.status, ui::duration(run.state.elapsed_ms))
}

fn details(run: &StoredRun, rows: &[&AgentRow]) -> String {
    let mut page = Page { shows_all: true, ..Page::default() };
    with_transcripts(run, rows).iter().for_each(|call| page.call(call, run.state.elapsed_ms));
    page.text
}

/// Where there are too many, those that went plainly well are the first to be left out.
fn list(run: &StoredRun, rows: &[&AgentRow]) -> String {
    let mut listed = rows.to_vec();
    listed.sort_by_key(|row| match row.status {
        AgentStatus::Failed | AgentStatus::Running => 0,
        AgentStatus::Done | AgentStatus::Cancelled if row.not_replayed.is_some() => 1,
        _ => 2,
    });
    listed.truncate(MOST_CALLS);
    listed.sort_by_key(|row| row.agent);
    let mut text = String::from("\n");
    for row in &listed {
        let reuse = reuse(row).map(|reuse| format!(" · {reuse}")).unwrap_or_default();
        let _ = writeln!(text, "{}{reuse}", call_line(row, run.state.elapsed_ms));
    }
    if let more @ 1.. = rows.len() - listed.len() {
        let _ = writeln!(text, "… and {}", counted(more as u64, "more call"));
    }
    text + "\n--agent NUMBER shows one call's prompt, transcript and answer, and --all shows everything.\n"
}

fn call_line(row: &AgentRow, elapsed_ms: u64) -> String {
    let kind = match row.kind {
        StepKind::Agent => "agent",
        StepKind::Command => "command",
        StepKind::Question => "question",
    };
    let has_run = !matches!(row.status, AgentStatus::Queued | AgentStatus::Replayed);
    let parts = [
        Some(format!("{kind} {}", row.agent)),
        Some(ui::safe_line(&row.label)),
        Some(if row.was_stopped { "stopped" } else { row.status.as_str() }.to_owned()),
        row.exit_code.map(|code| format!("exit code {code}")),
        has_run.then(|| ui::duration(row.took_ms(elapsed_ms))),
        ui::spending(row.usage),
        ui::cost(row.saved).map(|saved| format!("saved {saved}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// In a resumed run, what became of the earlier work on a call that was not replayed, and why.
fn reuse(row: &AgentRow) -> Option<String> {
    match (row.reuse, &row.not_replayed) {
        (Reuse::Continued, Some(reason)) => Some(format!("went on from its last turn: {reason}")),
        (Reuse::Continued, None) => Some("went on from its last turn".to_owned()),
        (_, reason) => Some(format!("started afresh: {}", reason.as_ref()?)),
    }
}

fn spent(usage: Usage) -> String {
    ui::spending(usage).unwrap_or_else(|| "no tokens".to_owned())
}

impl Page {
    /// A name, and a text whose further lines line up under its first.
    fn field(&mut self, name: &str, text: &str) {
        let text = if self.shows_all { Cow::from(text) } else { ui::excerpt(text, LONGEST_TEXT) };
        self.whole_field(name, &text);
    }

    fn whole_field(&mut self, name: &str, text: &str) {
        if !text.is_empty() {
            let _ =
                writeln!(self.text, "  {name:12}  {}", text.trim_end().replace('\n', "\n                "));
        }
    }

    fn items(&mut self, name: &str, items: impl IntoIterator<Item = String>) {
        let mut items = items.into_iter();
        let most = if self.shows_all { usize::MAX } else { MOST_ITEMS };
        items.by_ref().take(most).for_each(|item| self.field(name, &item));
        if let more @ 1.. = items.count() {
            self.field(name, &format!("… and {more} more"));
        }
    }

    fn inputs(&mut self, run: &StoredRun) {
        let info = &run.state.info;
        self.field("workflow", info.title());
        if let Some(script) = &run.script {
            self.field("args", &script.args);
            self.items("parameter", script.params.iter().map(|(name, value)| format!("{name}={value}")));
        }
        self.field("started", &local_time(info.started_at, &TimeZone::system()));
        self.field(
            "model",
            if info.simulated { "simulated" } else { info.model.as_deref().unwrap_or_default() },
        );
        self.field("resumed from", info.resumed_from.as_deref().unwrap_or_default());
    }

    fn spending(&mut self, state: &RunState, chain: &[RunSummary]) {
        self.field("agents", &format!("{} · {}", ui::agent_counts(state.counts), spent(state.usage)));
        self.field("replay saved", &ui::spending(state.saved).unwrap_or_default());
        if chain.len() > 1 {
            let mut total = Usage::default();
            chain.iter().for_each(|run| total += run.usage);
            self.field("with resumes", &format!("{} · {}", counted(chain.len() as u64, "run"), spent(total)));
        }
        let costs = state.costs();
        for (name, rows) in [("phase", costs.by_phase), ("by model", costs.by_model)] {
            let line = |CostRow { name, steps, usage }: CostRow| {
                let name = if name.is_empty() { "(none)".to_owned() } else { ui::safe_line(&name) };
                format!("{name} · {} · {}", counted(steps, "call"), spent(usage))
            };
            if rows.len() > 1 {
                self.items(name, rows.into_iter().map(line));
            }
        }
        if state.agents.len() > RANKED_AGENTS {
            for (name, rows) in
                [("dearest", state.dearest(RANKED_AGENTS)), ("slowest", state.slowest(RANKED_AGENTS))]
            {
                let lines: Vec<_> = rows.into_iter().map(|row| call_line(row, state.elapsed_ms)).collect();
                self.field(name, &lines.join("\n"));
            }
        }
    }

    fn ending(&mut self, run: &StoredRun) {
        let (state, outcome) = (&run.state, run.outcome());
        if run.damaged_lines > 0 {
            self.field("damaged", &format!("{} of the journal's lines cannot be read", run.damaged_lines));
        }
        self.items("note", outcome.notices);
        let earlier_lines = if self.shows_all { 0 } else { state.log.len().saturating_sub(MOST_ITEMS) };
        self.field(
            "log",
            &Vec::from_iter(state.log.iter().skip(earlier_lines).map(String::as_str)).join("\n"),
        );
        self.field(
            "paused at",
            state.pause.as_ref().and_then(|pause| pause.cap.as_deref()).unwrap_or_default(),
        );
        // A person decides by these, so none is cut.
        if let Some(asked) = &state.approval {
            if let Some(script) = run.script.as_ref().filter(|_| asked.kind == QuestionKind::Approval) {
                self.whole_field("script", &script.source);
                script
                    .linked
                    .iter()
                    .for_each(|(name, source)| self.whole_field("calls", &format!("# {name}\n{source}")));
            }
            self.whole_field("about", asked.context.as_deref().unwrap_or_default());
            self.whole_field("asks", &asked.question);
            self.whole_field("choices", &asked.choices.join("\n"));
        }
        self.items(
            "failure",
            outcome.failures.iter().map(|failure| format!("{}: {}", failure.label, failure.cause)),
        );
        self.items(
            "worktree",
            outcome.worktrees.iter().map(|tree| format!("{} on {}", tree.path, tree.branch)),
        );
        self.items("artifact", outcome.artifacts);
        self.field("result", outcome.result.as_deref().unwrap_or_default());
        self.field("error", outcome.error.as_deref().unwrap_or_default());
        self.field("resume", outcome.resume.as_ref().map_or("", |advice| &advice.command));
    }

    fn call(&mut self, ShownCall { row, detail, transcript }: &ShownCall<'_>, elapsed_ms: u64) {
        let _ = writeln!(self.text, "\n{}", call_line(row, elapsed_ms));
        self.field("path", &row.path);
        self.field("phase", row.phase.as_deref().unwrap_or_default());
        self.field("model", row.model.as_deref().unwrap_or_default());
        if let Usage { input_tokens: input @ 1.., output_tokens: output, .. } = row.usage {
            self.field("usage", &format!("{input} tokens in, {output} out"));
        }
        self.field("branch", row.branch.as_deref().unwrap_or_default());
        self.field("not replayed", &reuse(row).unwrap_or_default());
        let Some(detail) = detail else { return };
        self.field("prompt", &detail.prompt);
        for message in transcript {
            match message {
                Message::User { text, .. } if *text == detail.prompt => {}
                Message::User { text, .. } => self.field("user", text),
                Message::Assistant(said) => {
                    if Some(&said.text) != detail.answer.as_ref() {
                        self.field("assistant", &said.text);
                    }
                    for call in &said.calls {
                        self.field("tool call", &format!("{} {}", call.name, call.arguments));
                    }
                }
                Message::Tool { text, .. } => self.field("tool result", text),
            }
        }
        self.field("answer", detail.answer.as_deref().unwrap_or_default());
        self.field("raw answer", detail.raw_answer.as_deref().unwrap_or_default());
    }
}
