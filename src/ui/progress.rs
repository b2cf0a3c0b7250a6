//! A run's progress as plain lines.

use std::fmt::{Arguments, Write as _};

use super::{duration, safe_line, terminal};
use crate::run::{Event, EventSink};

/// A run may print this many lines at once, and one more for each `MS_PER_LINE` that it has run.
const BURST: u64 = 200;
const MS_PER_LINE: u64 = 50;

#[derive(Default)]
pub struct PlainProgress {
    run_id: String,
    buffer: String,
    printed: u64,
    skipped: u64,
}

impl PlainProgress {
    fn line(&mut self, line: Arguments<'_>) {
        if self.skipped > 0 {
            let _ = writeln!(self.buffer, "… {} more lines", std::mem::take(&mut self.skipped));
            self.printed += 1;
        }
        let _ = writeln!(self.buffer, "{line}");
        self.printed += 1;
    }
}

impl EventSink for PlainProgress {
    fn event(&mut self, ms: u64, event: &Event<'_>) {
        let (mark, text) = match event {
            Event::RunStarted(info) => {
                self.run_id.clone_from(&info.run_id);
                return self.line(format_args!("run {} · {}", info.run_id, safe_line(info.title())));
            }
            Event::Notice { message } => return self.line(format_args!("note: {}", safe_line(message))),
            Event::ApprovalRequested(approval) => {
                let id = self.run_id.clone();
                self.line(format_args!("waiting: {}", safe_line(&approval.question)));
                return self.line(format_args!(
                    "answer with `kinflow runs approve {id}` or `kinflow runs reject {id}`"
                ));
            }
            Event::RunEnded(_) => return self.line(format_args!("ended after {}", duration(ms))),
            Event::Phase { title } => ("phase:", title),
            Event::Log { message } => ("log:", message),
            Event::AgentFinished { label, .. } => ("✓", label),
            Event::AgentReplayed { label, .. } => ("↺", label),
            Event::AgentFailed { label, .. } => ("✗", label),
            Event::AgentWaiting { cause, .. } => ("will try again:", cause),
            _ => return,
        };
        if self.printed < BURST + ms / MS_PER_LINE {
            self.line(format_args!("{mark} {}", safe_line(text)));
        } else {
            self.skipped += 1;
        }
    }

    fn flush(&mut self) {
        terminal::write(self.buffer.as_bytes());
        self.buffer.clear();
    }
}
