//! Colours for a script and for a diff. They change no character.

use ratatui::style::Style;
use serde::Serialize;

use super::rows::{Row, joined, muted, row, styled, width_of, wrap};
use super::theme::{ACCENT, CACHED, DONE, FAILED, MUTED, PLAIN, RUNNING, WAITING};

const KEYWORDS: &str = "and as assert async await break case class continue def del elif else except finally \
    for from global if in is lambda match nonlocal not or pass raise return try while yield";
const PRIMITIVES: &str = "agent parallel pipeline publish ref phase log shell ask workflow fail";

/// The whole script, numbered and wrapped.
pub fn script_rows(script: &str, width: usize) -> Vec<Row> {
    let lines = tokens_by_line(script.trim_end());
    let digits = lines.len().to_string().len() + 1;
    let mut rows = Vec::new();
    for (line, number) in lines.into_iter().zip(1..) {
        let (gutter, continued) = (format!("{number:digits$} │ "), format!("{:digits$} ┆ ", ""));
        rows.extend(in_gutter(
            [gutter, continued],
            line.into_iter().map(|(token, text)| styled(text, token.style())).collect(),
            width,
        ));
    }
    rows
}

/// Wraps a line with another gutter beside its further rows, so that it cannot read as two lines.
pub fn in_gutter([first, further]: [String; 2], line: Row, width: usize) -> Vec<Row> {
    let parts = wrap(line, width.saturating_sub(width_of(&first)));
    let gutters = std::iter::once(first).chain(std::iter::repeat(further));
    gutters.zip(parts).map(|(gutter, part)| joined([row![muted(gutter)], part])).collect()
}

/// What a piece of a script is.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Token {
    Plain,
    Comment,
    String,
    Constant,
    Keyword,
    Primitive,
    Call,
}

impl Token {
    fn style(self) -> Style {
        match self {
            Self::Plain => PLAIN,
            Self::Comment => MUTED,
            Self::String => DONE,
            Self::Constant => WAITING,
            Self::Keyword => ACCENT,
            Self::Primitive => RUNNING.bold(),
            Self::Call => CACHED,
        }
    }
}

/// The pieces of each line.
pub fn tokens_by_line(mut rest: &str) -> Vec<Vec<(Token, &str)>> {
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    while !rest.is_empty() {
        let (length, token) = next_token(rest);
        for (index, part) in rest[..length].split('\n').enumerate() {
            if index > 0 {
                lines.push(std::mem::take(&mut line));
            }
            line.push((token, part));
        }
        rest = &rest[length..];
    }
    lines.push(line);
    lines
}

/// The length, which is never 0, and the kind of what a text starts with.
fn next_token(text: &str) -> (usize, Token) {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (word, after) = text.split_at(text.find(|letter| !is_word(letter)).unwrap_or(text.len()));
    if word.len() <= 2
        && word.chars().all(|letter| "fFrRbB".contains(letter))
        && after.starts_with(['"', '\''])
    {
        return (word.len() + string_length(after), Token::String);
    }
    let token = match word {
        "" if text.starts_with('#') => return (text.find('\n').unwrap_or(text.len()), Token::Comment),
        "" => {
            let end = text.find(|letter| is_word(letter) || "#'\"".contains(letter));
            return (end.unwrap_or(text.len()), Token::Plain);
        }
        "True" | "False" | "None" => Token::Constant,
        _ if word.starts_with(|letter: char| letter.is_ascii_digit()) => Token::Constant,
        _ if KEYWORDS.split(' ').any(|keyword| keyword == word) => Token::Keyword,
        _ if after.starts_with('(') && PRIMITIVES.split(' ').any(|name| name == word) => Token::Primitive,
        _ if after.starts_with('(') => Token::Call,
        _ => Token::Plain,
    };
    (word.len(), token)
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
