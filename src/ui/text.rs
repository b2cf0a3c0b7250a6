//! Text on its way to a terminal.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::stage::Stage;
use super::terminal;
use crate::agent::{Dollars, Usage};
use crate::frontend::printable;
use crate::run::AgentCounts;
pub(crate) use crate::run::counted;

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

/// A notice says what to do at its end, so more of it is kept than of other lines.
pub fn notice(text: &str) -> String {
    safe(&excerpt(text.trim_end(), 2000)).replace('\n', " ")
}

/// Writes a line to standard error, above whatever is live there.
pub fn say(text: &str) {
    let line = format!("{}\n", safe(text));
    match Stage::existing() {
        Some(stage) => stage.update(|scene| scene.print_text(&line)),
        None => terminal::write(line.as_bytes()),
    }
}

/// As [`duration`], for a time that is still counting.
pub fn clock(ms: u64) -> String {
    if ms < 60_000 { format!("{}s", ms / 1000) } else { duration(ms) }
}

/// `20s`, or for a longer wait `until 14:30 (2h 10m)`, in local time.
pub fn wait(left_ms: u64, until_unix_ms: u64) -> String {
    let left = clock(left_ms.saturating_add(999));
    let until = i64::try_from(until_unix_ms).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
    match until.filter(|_| left_ms > 60_000) {
        Some(until) => {
            format!("until {} ({left})", until.to_zoned_datetime(TimeZone::system()).strftime("%H:%M"))
        }
        None => left,
    }
}

/// `840`, `12.3k`, `4.1M`
pub fn compact(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..1_000_000 => format!("{}.{}k", count / 1000, count % 1000 / 100),
        _ => format!("{}.{}M", count / 1_000_000, count % 1_000_000 / 100_000),
    }
}

/// None before the first token.
pub fn tokens(usage: Usage) -> Option<String> {
    (usage.total() > 0).then(|| format!("{} tokens", compact(usage.total())))
}

/// None if nothing was spent, or if a price is unknown.
pub fn cost(usage: Usage) -> Option<String> {
    usage.cost_usd.filter(|&cost| usage.total() > 0 || cost > Dollars::ZERO).map(|cost| cost.to_string())
}

/// `12.3k tokens (80% cached) · $0.12`. None if nothing was spent.
pub fn spending(usage: Usage) -> Option<String> {
    let cached = (usage.cache_read_tokens.saturating_mul(100).checked_div(usage.input_tokens))
        .filter(|&percent| percent > 0)
        .map(|percent| format!(" ({percent}% cached)"));
    let tokens = tokens(usage).map(|tokens| tokens + &cached.unwrap_or_default());
    [tokens, cost(usage)].into_iter().flatten().reduce(|tokens, cost| format!("{tokens} · {cost}"))
}

/// The start of a long text, and a line that says how much is left out.
pub fn excerpt(text: &str, most_bytes: usize) -> Cow<'_, str> {
    const MOST_LINES: usize = 40;
    let start = &text[..text.floor_char_boundary(most_bytes)];
    let start = start.match_indices('\n').nth(MOST_LINES - 1).map_or(start, |(end, _)| &start[..end]);
    match text.trim_end().len().saturating_sub(start.len()) {
        0 => text.into(),
        left_out => format!("{start}\n… and {}", counted(left_out as u64, "more byte")).into(),
    }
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
    let mut text = counted(counts.live + counts.replayed, "agent");
    for (count, word) in [(counts.replayed, "replayed"), (counts.failed, "failed")] {
        if count > 0 {
            text += &format!(", {count} {word}");
        }
    }
    text
}
