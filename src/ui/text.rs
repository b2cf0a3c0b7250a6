//! Text on its way to a terminal.

use std::borrow::Cow;
use std::io::Write;

use crate::frontend::printable;
use crate::run::AgentCounts;

/// Text from a script, a model or a file, with nothing left in it that a terminal would obey.
/// Line ends and tabs stay.
pub fn safe(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return text.into();
    }
    let lines = text.split('\n').map(|line| printable(line.strip_suffix('\r').unwrap_or(line)));
    lines.collect::<Vec<_>>().join("\n").into()
}

/// As [`safe`], on one line of bounded length.
pub fn safe_line(text: &str) -> String {
    const LONGEST: usize = 500;
    let start = &text[..text.floor_char_boundary(LONGEST)];
    safe(start.trim_end()).replace('\n', " ") + if start.len() < text.len() { "…" } else { "" }
}

/// Writes a line to standard error. If that is closed, there is nobody left to tell.
pub fn say(text: &str) {
    let _ = std::io::stderr().write_all(format!("{}\n", safe(text)).as_bytes());
}

pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms}ms"),
        seconds @ 1..60 => format!("{seconds}.{}s", ms % 1000 / 100),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// `12 agents, 9 replayed, 1 failed`
pub fn agent_counts(counts: AgentCounts) -> String {
    let total = counts.live + counts.replayed;
    let mut text = format!("{total} agent{}", if total == 1 { "" } else { "s" });
    for (count, word) in [(counts.replayed, "replayed"), (counts.failed, "failed")] {
        if count > 0 {
            text += &format!(", {count} {word}");
        }
    }
    text
}
