//! Reads a pattern or a replacement template token by token.

use super::{RegexError, Result};
use crate::exec::text::unicode;

/// A token is one character, or a backslash and the character after it.
pub(super) struct Reader<'a> {
    text: &'a str,
    pub at: usize,
}

pub(super) fn error<T>(at: usize, message: impl Into<String>) -> Result<T> {
    Err(RegexError::Syntax(message.into(), Some(at)))
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let mut reader = Self { text, at: 0 };
        reader.skip(0).map(|()| reader)
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    pub fn skip(&mut self, bytes: usize) -> Result<()> {
        self.at += bytes;
        if self.rest() == "\\" { error(self.at, "bad escape (end of pattern)") } else { Ok(()) }
    }

    /// The next token, which is empty at the end.
    pub fn token(&mut self) -> Result<&'a str> {
        let (start, rest) = (self.at, self.rest());
        self.skip(rest.chars().take(1 + usize::from(rest.starts_with('\\'))).map(char::len_utf8).sum())?;
        Ok(self.since(start))
    }

    pub fn take(&mut self, symbol: char) -> Result<bool> {
        if self.rest().starts_with(symbol) { self.skip(1).map(|()| true) } else { Ok(false) }
    }

    /// Up to `most` digits.
    pub fn digits(&mut self, radix: u32, most: usize) -> Result<&'a str> {
        let start = self.at;
        self.skip(self.rest().chars().take(most).take_while(|c| c.is_digit(radix)).count())?;
        Ok(self.since(start))
    }

    /// The name or number of a group, which ends at `terminator`.
    pub fn group_label(&mut self, terminator: &str) -> Result<&'a str> {
        let start = self.at;
        loop {
            let label = self.since(start);
            match self.token()? {
                token if !token.is_empty() && token != terminator => {}
                _ if label.is_empty() => return error(start, "missing group name"),
                "" => return error(start, format!("missing {terminator}, unterminated name")),
                _ => return Ok(label),
            }
        }
    }
}

/// The number that a label spells, if it is all digits.
pub(super) fn group_number(label: &str) -> Option<usize> {
    label.bytes().all(|byte| byte.is_ascii_digit()).then(|| label.parse().unwrap_or(usize::MAX))
}

pub(super) fn check_group_name(name: &str, at: usize) -> Result<()> {
    match unicode::is_identifier(name) {
        true => Ok(()),
        false => error(at, format!("bad character in group name '{}'", name.escape_debug())),
    }
}
