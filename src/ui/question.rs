//! A question of yes or no.
//!
//! The answer needs Enter. With single keys, a `y` that was meant for something else, or one held
//! a moment too long, would allow what the user has not seen.

use tokio::sync::oneshot;

use super::rows::{Row, hang, muted, row, styled};
use super::terminal::Key;
use super::theme::{DONE, FAILED, Look, PLAIN, STRONG, WAITING};

pub struct Question {
    text: String,
    bare_enter: BareEnter,
    typed: String,
    is_shown: bool,
    answer: oneshot::Sender<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BareEnter {
    MeansNo,
    /// For where a no costs as much as a yes.
    AsksAgain,
}

impl BareEnter {
    pub fn choices(self) -> &'static str {
        if self == Self::MeansNo { " [y/N] " } else { " [y/n] " }
    }

    /// None for what is neither yes nor no.
    pub fn is_yes(self, typed: &str) -> Option<bool> {
        match typed.trim().to_lowercase().as_str() {
            "y" | "yes" => Some(true),
            "n" | "no" => Some(false),
            "" if self == Self::MeansNo => Some(false),
            _ => None,
        }
    }
}

impl Question {
    pub fn new(text: &str, bare_enter: BareEnter) -> (Self, oneshot::Receiver<bool>) {
        let (answer, answered) = oneshot::channel();
        (Self { text: text.to_owned(), bare_enter, typed: String::new(), is_shown: false, answer }, answered)
    }

    /// Keys count from here on.
    pub fn is_shown_first_now(&mut self) -> bool {
        !std::mem::replace(&mut self.is_shown, true)
    }

    pub fn is_abandoned(&self) -> bool {
        self.answer.is_closed()
    }

    pub fn rows(&self, look: Look) -> Vec<Row> {
        let cursor = styled(" ", PLAIN.reversed());
        let body =
            row![styled(&self.text, STRONG), muted(self.bare_enter.choices()), self.typed.clone(), cursor];
        hang(row![styled("? ", WAITING)], body, look.width)
    }

    /// The answer, once there is one.
    pub fn press(&mut self, key: Key) -> Option<bool> {
        match key {
            _ if !self.is_shown => {}
            Key::Char(letter) if self.typed.len() < 16 => self.typed.push(letter),
            Key::Backspace => drop(self.typed.pop()),
            Key::Control('u') => self.typed.clear(),
            Key::Enter => return self.bare_enter.is_yes(&std::mem::take(&mut self.typed)),
            Key::Escape | Key::Control('d') => return self.bare_enter.is_yes(""),
            _ => {}
        }
        None
    }

    pub fn withdraw(self) -> Row {
        row![muted(format!("⊘ {} (no longer asked)", self.text))]
    }

    /// Returns the row that stays in the scrollback.
    pub fn answer(self, is_yes: bool) -> Row {
        let _ = self.answer.send(is_yes);
        let (mark, word, style) = if is_yes { ("✓ ", " yes", DONE) } else { ("✗ ", " no", FAILED) };
        row![styled(mark, style), self.text, styled(word, style)]
    }
}
