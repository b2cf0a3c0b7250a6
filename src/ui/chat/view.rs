//! The rows of a chat that are not the model's prose.

use ratatui::text::Span;

use crate::agent::Usage;
use crate::agent::tools::Mode;
use crate::harness::{Chat, ChatEvent, SubagentCall, SubagentRow, SubagentStatus};
use crate::run::Status;
use crate::ui::rows::{Row, beside, facts, fit, hang, hints, joined, muted, paragraph, row, styled};
use crate::ui::text::{clock, counted, duration, tokens};
use crate::ui::theme::{ACCENT, FAILED, Look, PLAIN, RUNNING, STRONG, WAITING};

/// What the status bar shows.
pub struct Standing {
    pub model: String,
    pub mode: Mode,
    pub is_ultracode: bool,
    pub usage: Usage,
}

impl Standing {
    pub fn of(chat: &Chat) -> Self {
        let (model, mode) = (chat.model().to_owned(), chat.runner().settings.tools.mode);
        Self { model, mode, is_ultracode: chat.is_ultracode(), usage: chat.usage() }
    }

    pub fn row(&self, running_tasks: usize, width: usize) -> Row {
        let parts = [
            self.is_ultracode.then(|| styled("⬡ ultracode", ACCENT.bold())),
            (running_tasks > 0)
                .then(|| styled(format!("{} running", counted(running_tasks as u64, "task")), RUNNING)),
            Some(muted(&self.model)),
            Some(muted(format!("{} mode", self.mode))),
            tokens(self.usage).map(muted),
        ];
        fit(joined([row!["  "], joined(facts(parts.into_iter().flatten(), usize::MAX))]), width)
    }
}

pub fn welcome(look: Look) -> Vec<Row> {
    let keys = [("/help", "commands"), ("ctrl+o", "agents"), ("ctrl+j", "new line"), ("ctrl+d", "leave")];
    let mut rows = vec![row![styled("kinflow", STRONG), muted(concat!(" ", env!("CARGO_PKG_VERSION")))]];
    rows.extend(hints(&keys, look.width));
    rows.push(Row::default());
    rows
}

pub fn note(event: ChatEvent<'_>, look: Look) -> Vec<Row> {
    let width = look.width;
    let marked = |mark: Span<'static>, text: &str, style| {
        let room = width.saturating_sub(mark.width());
        beside(row![mark], paragraph(text, style, 0, room))
    };
    match event {
        ChatEvent::ToolCall(line) => vec![fit(row![styled("▸ ", RUNNING), muted(line)], width)],
        ChatEvent::ToolFailed(cause) => vec![fit(row![styled(format!("  ✗ {cause}"), FAILED)], width)],
        ChatEvent::TaskStopped(row) => vec![task(row, look)],
        ChatEvent::Waiting { delay, cause } => {
            let text = format!("{cause}; starting the reply again in {}", clock(delay.as_millis() as u64));
            marked(styled("◷ ", WAITING), &text, WAITING)
        }
        ChatEvent::Notice(text) => text.lines().flat_map(|line| notice_line(line, width)).collect(),
        ChatEvent::Error(text) => marked(styled("error: ", FAILED.bold()), text, PLAIN),
        ChatEvent::Text(_) | ChatEvent::History(_) => Vec::new(),
    }
}

/// A line of two columns, as in the help, wraps within its second.
fn notice_line(line: &str, width: usize) -> Vec<Row> {
    let second = line.find("  ").map_or(0, |gap| line.len() - line[gap..].trim_start().len());
    let (first, second) = line.split_at(if second <= width / 2 { second } else { 0 });
    hang(row![first.to_owned()], row![muted(second)], width)
}

pub fn task_mark(status: SubagentStatus, look: Look) -> Span<'static> {
    look.run_mark(match status {
        SubagentStatus::Running => Status::Running,
        SubagentStatus::Idle => Status::Done,
        SubagentStatus::Failed => Status::Error,
        SubagentStatus::Killed | SubagentStatus::Closed => Status::Cancelled,
    })
}

/// `4 calls · 12s`
pub fn task_effort(task: &SubagentRow) -> String {
    let time = if task.status == SubagentStatus::Running { clock } else { duration };
    format!("{} · {}", counted(task.tool_calls.len() as u64, "call"), time(task.elapsed.as_millis() as u64))
}

/// `⬡ task ▸ grep TODO · 4 calls · 12s`
pub fn task(task: &SubagentRow, look: Look) -> Row {
    let (mark, subject) = match (task.status, task.tool_calls.last(), &task.cause) {
        (SubagentStatus::Running, Some(call), _) => (styled("▸", RUNNING), styled(&call.line, PLAIN)),
        (SubagentStatus::Failed, _, Some(cause)) => (task_mark(task.status, look), styled(cause, FAILED)),
        (status, ..) => (task_mark(status, look), styled(&task.title, PLAIN)),
    };
    let mut effort = row![muted(format!(" · {}", task_effort(task)))];
    if look.width >= 72 {
        let place = if task.is_background { " in the background" } else { "" };
        effort.push_span(muted(format!(" · {}{place}", task.id)));
    }
    let head = row![styled("⬡ task ", ACCENT), mark, " ", subject];
    fit(joined([fit(head, look.width.saturating_sub(effort.width())), effort]), look.width)
}

/// `✓ grep TODO`
pub fn task_call(task: &SubagentRow, call: &SubagentCall, look: Look) -> Row {
    let status = match call.failed {
        None if task.status == SubagentStatus::Running => Status::Running,
        None => Status::Cancelled,
        Some(false) => Status::Done,
        Some(true) => Status::Error,
    };
    row![look.run_mark(status), " ", call.line.clone()]
}

/// What a task's row hides: a line for each call.
pub fn unfolded_task(task: &SubagentRow, look: Look) -> Vec<Row> {
    let calls = task.tool_calls.iter().map(|call| joined([row!["   "], task_call(task, call, look)]));
    let heading = row![styled("▾ ", ACCENT), task.id.clone(), muted(format!(" · {}", task.title))];
    std::iter::once(heading).chain(calls).map(|row| fit(row, look.width)).collect()
}
