//! A run's progress as plain lines.

use std::fmt::Write as _;

use super::ending::{Shown, set_shown};
use super::text::{notice, wait};
use super::{duration, safe_line, terminal};
use crate::run::{Event, EventSink, PendingApproval, QuestionKind};

/// A run may print this many lines at once, and one more for each `MS_PER_LINE` that it has run.
const BURST: u64 = 200;
const MS_PER_LINE: u64 = 50;

#[derive(Default)]
pub struct PlainProgress {
    run_id: String,
    started_at: u64,
    buffer: String,
    printed: u64,
    skipped: u64,
}

impl PlainProgress {
    fn line(&mut self, line: String) {
        if self.skipped > 0 {
            let _ = writeln!(self.buffer, "… {} more lines", std::mem::take(&mut self.skipped));
            self.printed += 1;
        }
        let _ = writeln!(self.buffer, "{line}");
        self.printed += 1;
    }

    /// For what comes by the thousand.
    fn line_if_room(&mut self, ms: u64, line: impl FnOnce() -> String) {
        if self.printed < BURST + ms / MS_PER_LINE {
            self.line(line());
        } else {
            self.skipped += 1;
        }
    }

    fn question(&mut self, asked: &PendingApproval) {
        let id = &self.run_id;
        let way = match (asked.kind, safe_line(&asked.choices.join(", "))) {
            (QuestionKind::Ask, choices) if choices.is_empty() => format!("`kinflow runs answer {id} TEXT`"),
            (QuestionKind::Ask, choices) => format!("`kinflow runs answer {id} CHOICE`, one of: {choices}"),
            _ => format!("`kinflow runs approve {id}` or `kinflow runs reject {id}`"),
        };
        self.line(format!("waiting: {}\nanswer with {way}", safe_line(&asked.question)));
    }
}

impl EventSink for PlainProgress {
    fn event(&mut self, ms: u64, event: &Event<'_>) {
        let (mark, text) = match event {
            Event::RunStarted(info) => {
                (self.run_id, self.started_at) = (info.run_id.clone(), info.started_at);
                return self.line(format!("run {} · {}", info.run_id, safe_line(info.title())));
            }
            Event::Notice { message } => return self.line(format!("note: {}", notice(message))),
            // The terminal asks for permission itself.
            Event::ApprovalRequested(asked) if asked.kind != QuestionKind::Permission => {
                return self.question(asked);
            }
            Event::Paused { cap } => {
                let cap = cap.as_ref().map(|cap| format!(" at {cap}")).unwrap_or_default();
                return self.line(format!("paused{cap}; go on with `kinflow runs continue {}`", self.run_id));
            }
            Event::Continued => return self.line("continued".into()),
            Event::RunEnded(_) => {
                set_shown(Shown::Lines);
                return self.line(format!("ended after {}", duration(ms)));
            }
            Event::AgentWaiting { delay_ms: left @ 1.., cause, .. } => {
                let until = self.started_at.saturating_add(ms).saturating_add(*left);
                return self
                    .line_if_room(ms, || format!("waiting {}: {}", wait(*left, until), safe_line(cause)));
            }
            Event::AgentFinished { label, exit_code: Some(code), .. } if *code != 0 => {
                return self.line_if_room(ms, || format!("✓ {} (exit code {code})", safe_line(label)));
            }
            Event::Phase { title } => ("phase:", title),
            Event::Log { message } => ("log:", message),
            Event::AgentStarted { label, goes_on: true, .. } => ("going on:", label),
            Event::AgentFinished { label, .. } => ("✓", label),
            Event::AgentReplayed { label, .. } => ("↺", label),
            Event::AgentFailed { label, .. } => ("✗", label),
            _ => return,
        };
        self.line_if_room(ms, || format!("{mark} {}", safe_line(text)));
    }

    fn flush(&mut self) {
        terminal::write(self.buffer.as_bytes());
        self.buffer.clear();
    }
}
