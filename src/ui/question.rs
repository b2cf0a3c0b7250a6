//! A question at the terminal, and which typed lines answer it.
//!
//! The answer needs Enter. With single keys, a `y` that was meant for something else, or one held
//! a moment too long, would allow what the user has not seen.

use tokio::sync::oneshot;

use super::rows::{Row, hang, muted, row, styled};
use super::terminal::Key;
use super::theme::{DONE, FAILED, Look, PLAIN, STRONG, WAITING};
use crate::agent::tools;

pub struct Question {
    text: String,
    form: Form,
    typed: String,
    is_shown: bool,
    answer: oneshot::Sender<Answer>,
}

/// What a question takes as its answer.
#[derive(Clone, PartialEq, Eq)]
pub enum Form {
    /// Enter alone means no.
    NoByDefault,
    /// For where a no costs as much as a yes: Enter alone asks again.
    YesOrNo,
    /// As `NoByDefault`, and `a` allows the like for the rest of the run.
    NoByDefaultOrAlways,
    /// Any line that is not empty.
    Text,
    /// One of these, by its text or its number from 1.
    Choice(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    Always,
    Text(String),
}

impl Form {
    /// For a script's `ask`.
    pub fn among(choices: &[String]) -> Self {
        if choices.is_empty() { Self::Text } else { Self::Choice(choices.to_vec()) }
    }

    /// What stands between the question and the typed text.
    pub fn hint(&self) -> String {
        match self {
            Self::NoByDefault => " [y/N] ".into(),
            Self::YesOrNo => " [y/n] ".into(),
            Self::NoByDefaultOrAlways => " [y/a/N] ".into(),
            Self::Text => " ".into(),
            Self::Choice(choices) => format!(" [1-{}] ", choices.len()),
        }
    }

    /// None for a line that is no answer.
    pub fn read(&self, typed: &str) -> Option<Answer> {
        let typed = typed.trim();
        match (self, typed.to_lowercase().as_str()) {
            (Self::Text | Self::Choice(_) | Self::YesOrNo, "") => None,
            (Self::Text, _) => Some(Answer::Text(typed.to_owned())),
            (Self::Choice(choices), _) => {
                tools::Question::new("", choices.clone()).accept(typed).ok().map(Answer::Text)
            }
            (_, "y" | "yes") => Some(Answer::Yes),
            (_, "n" | "no" | "") => Some(Answer::No),
            (Self::NoByDefaultOrAlways, "a" | "always") => Some(Answer::Always),
            _ => None,
        }
    }

    /// The numbered choices, if it has any. Where a choice is itself a number, a second number
    /// beside it would mislead, so there is none.
    pub fn choice_rows(&self, width: usize) -> Vec<Row> {
        let Self::Choice(choices) = self else { return Vec::new() };
        let numbered = choices.iter().zip(1..).flat_map(|(choice, number)| {
            let number = format!("{number}");
            let picks_it = self.read(&number) == Some(Answer::Text(choice.clone()));
            let lead = if picks_it { format!("  {number}. ") } else { "  -  ".into() };
            hang(row![muted(lead)], row![choice.clone()], width)
        });
        numbered.collect()
    }

    /// Applies a key to a line that is being typed. A pasted `y` is no consent, so only text can be pasted.
    pub fn edit(&self, typed: &mut String, key: Key) {
        match key {
            Key::Char(letter) => typed.push(letter),
            Key::Paste(text) if *self == Self::Text => typed.push_str(&text),
            Key::Backspace => drop(typed.pop()),
            Key::Control('u') => typed.clear(),
            _ => {}
        }
    }

    /// The question, with the end of what has been typed and a cursor.
    pub fn prompt_rows(&self, text: &str, typed: &str, width: usize) -> Vec<Row> {
        let end = &typed[typed.ceil_char_boundary(typed.len().saturating_sub(width.saturating_mul(3)))..];
        let cut = if end.len() < typed.len() { "…" } else { "" };
        let cursor = styled(" ", PLAIN.reversed());
        let body = row![styled(text, STRONG), muted(self.hint() + cut), end.to_owned(), cursor];
        hang(row![styled("? ", WAITING)], body, width)
    }
}

impl Question {
    pub fn new(text: &str, form: Form) -> (Self, oneshot::Receiver<Answer>) {
        let (answer, answered) = oneshot::channel();
        (Self { text: text.to_owned(), form, typed: String::new(), is_shown: false, answer }, answered)
    }

    /// Keys count from here on.
    pub fn is_shown_first_now(&mut self) -> bool {
        !std::mem::replace(&mut self.is_shown, true)
    }

    pub fn is_abandoned(&self) -> bool {
        self.answer.is_closed()
    }

    pub fn rows(&self, look: Look) -> Vec<Row> {
        self.form.prompt_rows(&self.text, &self.typed, look.width)
    }

    /// The answer, once there is one.
    pub fn press(&mut self, key: Key) -> Option<Answer> {
        match key {
            _ if !self.is_shown => {}
            Key::Enter => return self.form.read(&std::mem::take(&mut self.typed)),
            Key::Escape | Key::Control('d') => return self.form.read(""),
            key => self.form.edit(&mut self.typed, key),
        }
        None
    }

    pub fn withdraw(self) -> Row {
        row![muted(format!("⊘ {} (no longer asked)", self.text))]
    }

    /// Returns the row that stays in the scrollback.
    pub fn answer(self, answer: Answer) -> Row {
        let (mark, word, style) = match &answer {
            Answer::Yes => ("✓ ", "yes", DONE),
            Answer::No => ("✗ ", "no", FAILED),
            Answer::Always => ("✓ ", "yes, for the rest of the run", DONE),
            Answer::Text(text) => ("✓ ", text.as_str(), DONE),
        };
        let record = row![styled(mark, style), self.text, " ", styled(word, style)];
        let _ = self.answer.send(answer);
        record
    }
}
