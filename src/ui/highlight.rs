//! Colours for a script and for a diff. They change no character.

use ratatui::style::Style;

use super::rows::{Row, joined, muted, row, styled, width_of, wrap};
use super::theme::{ACCENT, CACHED, DONE, FAILED, MUTED, PLAIN, RUNNING, WAITING};

const KEYWORDS: &str = "and as assert async await break case class continue def del elif else except finally \
    for from global if in is lambda match nonlocal not or pass raise return try while yield";
const PRIMITIVES: [&str; 7] = ["agent", "parallel", "pipeline", "publish", "ref", "phase", "log"];

/// The whole script, numbered and wrapped.
pub fn script_rows(script: &str, width: usize) -> Vec<Row> {
    let lines = colored_lines(script.trim_end());
    let digits = lines.len().to_string().len() + 1;
    let mut rows = Vec::new();
    for (line, number) in lines.into_iter().zip(1..) {
        let (gutter, continued) = (format!("{number:digits$} │ "), format!("{:digits$} ┆ ", ""));
        rows.extend(in_gutter([gutter, continued], line, width));
    }
    rows
}

/// Wraps a line with another gutter beside its further rows, so that it cannot read as two lines.
pub fn in_gutter([first, further]: [String; 2], line: Row, width: usize) -> Vec<Row> {
    let parts = wrap(line, width.saturating_sub(width_of(&first)));
    let gutters = std::iter::once(first).chain(std::iter::repeat(further));
    gutters.zip(parts).map(|(gutter, part)| joined([row![muted(gutter)], part])).collect()
}

fn colored_lines(mut rest: &str) -> Vec<Row> {
    let (mut lines, mut line) = (Vec::new(), Row::default());
    while !rest.is_empty() {
        let (length, style) = next_token(rest);
        for (index, part) in rest[..length].split('\n').enumerate() {
            if index > 0 {
                lines.push(std::mem::take(&mut line));
            }
            line.push_span(styled(part, style));
        }
        rest = &rest[length..];
    }
    lines.push(line);
    lines
}

/// The length, which is never 0, and the style of what a text starts with.
fn next_token(text: &str) -> (usize, Style) {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (word, after) = text.split_at(text.find(|letter| !is_word(letter)).unwrap_or(text.len()));
    if word.len() <= 2
        && word.chars().all(|letter| "fFrRbB".contains(letter))
        && after.starts_with(['"', '\''])
    {
        return (word.len() + string_length(after), DONE);
    }
    let style = match word {
        "" if text.starts_with('#') => return (text.find('\n').unwrap_or(text.len()), MUTED),
        "" => {
            return (
                text.find(|letter| is_word(letter) || "#'\"".contains(letter)).unwrap_or(text.len()),
                PLAIN,
            );
        }
        "True" | "False" | "None" => WAITING,
        _ if word.starts_with(|letter: char| letter.is_ascii_digit()) => WAITING,
        _ if KEYWORDS.split(' ').any(|keyword| keyword == word) => ACCENT,
        _ if after.starts_with('(') && PRIMITIVES.contains(&word) => RUNNING.bold(),
        _ if after.starts_with('(') => CACHED,
        _ => PLAIN,
    };
    (word.len(), style)
}

fn string_length(text: &str) -> usize {
    let quote = ["\"\"\"", "'''"].into_iter().find(|quote| text.starts_with(quote)).unwrap_or(&text[..1]);
    let mut letters = text.char_indices().skip(quote.len());
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => drop(letters.next()),
            '\n' if quote.len() == 1 => return at,
            _ if text[at..].starts_with(quote) => return at + quote.len(),
            _ => {}
        }
    }
    text.len()
}

pub fn diff_style(line: &str) -> Style {
    match line.as_bytes().first() {
        Some(b'+') => DONE,
        Some(b'-') => FAILED,
        Some(b'@') => RUNNING,
        _ => PLAIN,
    }
}
