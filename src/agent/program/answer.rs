//! Which of a model's words are its answer. A CLI's own idea of that is only its last message.

use crate::agent::message::without_thinking;

/// Follows a model's replies in the order that the CLI reports them.
#[derive(Default)]
pub(super) struct AnswerSoFar {
    /// From the earlier replies, with the separator for what follows.
    kept: String,
    reply: String,
    calls: Calls,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Calls {
    #[default]
    None,
    OnlyTodos,
    Others,
}

impl AnswerSoFar {
    pub fn add_words(&mut self, text: &str) {
        self.reply += text;
    }

    /// For a CLI that reports only whole messages, of which the last counts.
    pub fn replace_words(&mut self, text: &str) {
        text.clone_into(&mut self.reply);
    }

    /// A reply that broke off in mid-stream is sent again from its start.
    pub fn discard_words(&mut self) {
        self.end_reply_with_calls();
        self.reply.clear();
    }

    pub fn has_calls(&self) -> bool {
        self.calls != Calls::None
    }

    /// A call's result shows that its reply has ended, also where no event says so.
    pub fn end_reply_with_calls(&mut self) {
        if self.has_calls() {
            self.end_reply(false);
        }
    }

    pub fn add_call(&mut self, is_todos: bool) {
        self.calls = self.calls.max(if is_todos { Calls::OnlyTodos } else { Calls::Others });
    }

    /// `was_cut` says that the next reply goes on in mid-sentence.
    pub fn end_reply(&mut self, was_cut: bool) {
        let reply = std::mem::take(&mut self.reply);
        let words = without_thinking(&reply);
        match std::mem::take(&mut self.calls) {
            Calls::Others => self.kept.clear(),
            _ if words.trim().is_empty() => {}
            Calls::OnlyTodos => self.kept = format!("{words}\n\n"),
            Calls::None if was_cut => self.kept += words,
            Calls::None => self.kept += &format!("{words}\n\n"),
        }
    }

    /// None if the model has said nothing since its last call.
    pub fn take(&mut self) -> Option<String> {
        self.end_reply(false);
        let answer = std::mem::take(&mut self.kept);
        let answer = answer.strip_suffix("\n\n").unwrap_or(&answer);
        (!answer.trim().is_empty()).then(|| answer.to_owned())
    }
}
