//! One request to a model, in a form that each wire writes in its own way.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::Abilities;
use crate::agent::message::{Preface, Stop};
use crate::agent::tools::{Media, ToolSpec};
use crate::agent::{AssistantMessage, Effort, Message};

pub(crate) const DROPPED_RESULT: &str =
    "[This result was dropped because the context is full. If you need it, ask for a smaller part.]";

/// Stands for a reply that said nothing, which servers refuse to take back.
pub(super) const EMPTY_TURN: &str = "(no answer)";

#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    /// As the server names it.
    pub model: &'a str,
    pub abilities: &'a Abilities,
    pub preface: &'a Preface,
    /// The preface's, but for a forced call of a tool that it lacks.
    pub tools: &'a [Arc<ToolSpec>],
    pub messages: &'a [Message],
    /// The replies before this message go without their reasoning.
    pub reasoning_from: usize,
    pub choice: ToolChoice<'a>,
    pub format: Option<Format<'a>>,
    pub effort: Option<Effort>,
    pub marks: &'a CacheMarks,
}

#[derive(Clone, Copy)]
pub(crate) enum ToolChoice<'a> {
    Auto,
    /// A call of this tool. `strict` is its schema in the form that OpenAI enforces.
    Forced {
        name: &'a str,
        strict: Option<&'a Value>,
    },
    None,
}

/// The schema that the server is asked to hold the text to.
#[derive(Clone, Copy)]
pub(crate) struct Format<'a> {
    pub schema: &'a Value,
    pub is_strict: bool,
}

/// The places after which the provider is asked to keep, or to look up, all that came before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CacheMarks {
    /// After this many tools.
    pub tools: Option<usize>,
    pub system: bool,
    /// Offsets in the first message, each one of the preface's cuts.
    pub prompt: Vec<usize>,
    /// The last messages of turns of the user's.
    pub messages: Vec<usize>,
}

/// A turn of the conversation as it is sent.
pub(super) enum SentTurn<'a> {
    /// The parts of the text, each with whether the cache is marked after it.
    User(Vec<(&'a str, bool)>),
    /// With the turn as the provider sent it, if that is to go back.
    Assistant(&'a AssistantMessage, Option<&'a [Value]>),
    /// In the order of the calls, with whether the cache is marked after the last.
    Results(Vec<SentResult<'a>>, bool),
}

pub(super) struct SentResult<'a> {
    pub call_id: &'a str,
    pub text: &'a str,
    pub failed: bool,
    pub media: &'a [Media],
}

impl<'a> Query<'a> {
    pub(super) fn turns(&self) -> Vec<SentTurn<'a>> {
        let (mut turns, mut calls) = (Vec::new(), &[][..]);
        for (index, message) in self.messages.iter().enumerate() {
            let is_marked = self.marks.messages.contains(&index);
            match message {
                Message::User { text } => turns.push(SentTurn::User(self.parts_of(index, text, is_marked))),
                Message::Assistant(message) if message.stop == Stop::Broken => {}
                Message::Assistant(message) => {
                    let goes_back = index >= self.reasoning_from && !message.original.is_empty();
                    turns.push(SentTurn::Assistant(message, goes_back.then_some(&message.original)));
                    calls = &message.calls;
                }
                Message::Tool { call_id, text, failed, media } => {
                    let is_dropped = index < self.preface.dropped_before
                        && (text.len() > DROPPED_RESULT.len() || !media.is_empty());
                    let (text, media) =
                        if is_dropped { (DROPPED_RESULT, &[][..]) } else { (&**text, &**media) };
                    let result = SentResult { call_id, text, failed: *failed, media };
                    let Some(SentTurn::Results(results, marked)) = turns.last_mut() else {
                        turns.push(SentTurn::Results(vec![result], is_marked));
                        continue;
                    };
                    // They were recorded as they finished.
                    let place =
                        |result: &SentResult<'_>| calls.iter().position(|call| call.id == result.call_id);
                    let own_place = place(&result);
                    results.insert(results.partition_point(|other| place(other) <= own_place), result);
                    *marked |= is_marked;
                }
            }
        }
        turns
    }

    fn parts_of(&self, index: usize, text: &'a str, is_marked: bool) -> Vec<(&'a str, bool)> {
        let cuts = if index == 0 { &self.preface.prompt_cuts[..] } else { &[] };
        let (mut parts, mut start) = (Vec::new(), 0);
        for &cut in cuts.iter().filter(|cut| **cut < text.len()) {
            if let Some(part) = text.get(start..cut) {
                parts.push((part, self.marks.prompt.contains(&cut)));
                start = cut;
            }
        }
        parts.push((&text[start..], is_marked || (index == 0 && self.marks.prompt.contains(&text.len()))));
        parts
    }

    /// The effort to send, which is lower than the one asked for where the model has refused that.
    pub(super) fn sent_effort(&self) -> Option<&'static str> {
        self.effort.min(self.abilities.highest_effort).map(Effort::as_str)
    }

    pub(super) fn has_web_search(&self) -> bool {
        self.preface.has_web_search && self.abilities.has_web_search()
    }

    pub(super) fn has_tools(&self) -> bool {
        !self.tools.is_empty() || self.has_web_search()
    }

    /// The schema that OpenAI is to enforce for this tool, if its call is forced.
    pub(super) fn strict_schema_of(&self, tool: &ToolSpec) -> Option<&'a Value> {
        match self.choice {
            ToolChoice::Forced { name, strict } if name == tool.name => strict,
            _ => None,
        }
    }

    pub(super) fn media_bytes(&self) -> usize {
        let of_turn = |turn: &SentTurn<'_>| match turn {
            SentTurn::Results(results, _) => {
                results.iter().flat_map(|result| result.media).map(|media| media.base64.len()).sum()
            }
            SentTurn::User(_) | SentTurn::Assistant(..) => 0,
        };
        self.turns().iter().map(of_turn).sum()
    }

    /// Fewer tokens than any tokenizer makes of the texts that are sent.
    pub(super) fn fewest_tokens(&self) -> u64 {
        const LONGEST_TOKEN: usize = 8;
        let count = |text: &str| {
            let words = text.split(|each: char| !each.is_alphanumeric()).filter(|word| !word.is_empty());
            words.map(|word| (word.len() / LONGEST_TOKEN).max(1)).sum::<usize>()
        };
        let of_turn = |turn: &SentTurn<'_>| match turn {
            SentTurn::User(parts) => parts.iter().map(|(text, _)| count(text)).sum(),
            SentTurn::Assistant(..) => 0,
            SentTurn::Results(results, _) => results.iter().map(|result| count(result.text)).sum::<usize>(),
        };
        (count(&self.preface.system) + self.turns().iter().map(of_turn).sum::<usize>()) as u64
    }
}

/// Servers refuse a history whose arguments are no JSON object. The model has had an error for
/// such a call, so an empty object can stand in.
pub(super) fn sendable_arguments(arguments: &str) -> &str {
    let is_object = serde_json::from_str::<&RawValue>(arguments).is_ok_and(|raw| raw.get().starts_with('{'));
    if is_object { arguments } else { "{}" }
}

pub(super) fn data_url(media: &Media) -> String {
    format!("data:{};base64,{}", media.media_type.as_str(), media.base64)
}
