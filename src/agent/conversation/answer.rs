//! What counts as an answer.

use super::Ending;
use crate::agent::message::{Stop, without_thinking};
use crate::agent::{AssistantMessage, Message};

pub(crate) const ASK_AGAIN: &str =
    "Your last message held no finished answer. Go on, and end with your whole answer.";
pub(crate) const CONTINUE: &str =
    "Your message was cut at the length limit. Go on exactly where it stopped, and repeat nothing.";
pub(crate) const MOST_CONTINUATIONS: usize = 3;
/// Its result tells the model nothing, so what is said beside it is meant for the reader.
pub(super) const NOTE_TOOL: &str = "todos";

pub(super) enum Verdict {
    Answer(String),
    /// The model is to be sent this message.
    Ask(&'static str),
    Fail(Ending),
}

/// Judges a turn whose last reply has no calls.
pub(super) fn judge(turn: &[Message]) -> Verdict {
    let replies: Vec<_> =
        turn.iter().filter_map(Message::as_assistant).filter(|reply| reply.stop != Stop::Broken).collect();
    let last_call = replies.iter().rposition(|reply| !reply.calls.is_empty() || reply.stop == Stop::Paused);
    let (working, closing) = replies.split_at(last_call.map_or(0, |at| at + 1));
    let is_cut = |reply: &AssistantMessage| reply.stop == Stop::OutputLimit && has_words(reply);
    let Some((last, before)) = closing.split_last() else { return Verdict::Ask(ASK_AGAIN) };
    let cut_from = before.iter().rposition(|reply| !is_cut(reply)).map_or(0, |at| at + 1);
    if is_cut(last) {
        let continuations = before.iter().filter(|reply| is_cut(reply)).count();
        return if continuations < MOST_CONTINUATIONS {
            Verdict::Ask(CONTINUE)
        } else {
            Verdict::Fail(Ending::cut_at_limit())
        };
    }
    let only_notes = |reply: &&&AssistantMessage| {
        !reply.calls.is_empty() && reply.calls.iter().all(|call| call.name == NOTE_TOOL)
    };
    let beside_note = working
        .iter()
        .rev()
        .take_while(only_notes)
        .find(|reply| has_words(reply))
        .map(|reply| words(reply).trim());
    // Silence after a reply that was cut does not finish it.
    let may_be_silent = beside_note.is_some() && cut_from == before.len();
    if last.stop != Stop::Finished || !(has_words(last) || may_be_silent) {
        return match before.iter().all(|reply| is_cut(reply)) {
            true => Verdict::Ask(ASK_AGAIN),
            false if last.stop == Stop::OutputLimit => Verdict::Fail(Ending::cut_at_limit()),
            false => Verdict::Fail(Ending::no_answer()),
        };
    }
    let text: String = closing[cut_from..].iter().map(|reply| words(reply)).collect();
    Verdict::Answer(match beside_note {
        Some(report) if text.trim().is_empty() => report.to_owned(),
        Some(report) if !text.contains(report) => format!("{report}\n\n{text}"),
        _ => text,
    })
}

fn words(reply: &AssistantMessage) -> &str {
    without_thinking(&reply.text)
}

fn has_words(reply: &AssistantMessage) -> bool {
    !words(reply).trim().is_empty()
}
