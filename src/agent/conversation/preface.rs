//! The system prompt and the tools of a conversation, which stay as they were at its first reply.

use std::sync::Arc;

use super::exchange::Exchange;
use super::shape;
use crate::agent::Message;
use crate::agent::message::Preface;
use crate::agent::wire::{Abilities, Feature};

/// Opens the system prompt of every agent that works for a program or for another agent.
pub(crate) const PREAMBLE: &str = "You are a subagent with one task. There is no user to ask, so decide for yourself and say \
    what you assumed. Paths are relative to the workspace. Only your last message is passed on: make it the whole answer.";

impl Exchange<'_> {
    /// Goes on under the last reply's preface, unless this turn begins with another profile or other tools.
    pub(super) fn take_up_preface(&mut self) {
        let Some((_, stored)) = prefaces(&self.conversation.messages).next_back() else { return };
        let offered = self.tools.offered().iter().map(|tool| tool.name());
        let is_same_agent =
            stored.profile == self.profile_digest() && offered.eq(stored.tools.iter().map(|tool| &tool.name));
        self.dropped_before = stored.dropped_before;
        self.kept_preface = (is_same_agent || self.replies().next().is_some()).then(|| stored.clone());
    }

    /// The preface of the next request.
    pub(super) fn preface_for(&self, abilities: &Abilities) -> Preface {
        let model = format!("{}:{}", self.endpoint.provider, self.model);
        let Some(kept) = &self.kept_preface else { return self.new_preface(model, abilities) };
        let keeps_reasoning = !self.is_reasoning_void && kept.model == model && kept.wire == abilities.wire;
        let mut preface = Preface {
            model,
            wire: abilities.wire,
            dropped_before: self.dropped_before,
            keeps_reasoning,
            ..(**kept).clone()
        };
        if !keeps_reasoning && !abilities.has(Feature::CacheMarks) {
            preface.prompt_cuts.clear();
        }
        preface
    }

    /// It holds nothing that differs between the agents of a fan-out, so that they share a cached prefix.
    fn new_preface(&self, model: String, abilities: &Abilities) -> Preface {
        let (profile, web) = (&self.conversation.profile, &self.turn_context.context.settings().web);
        let mut preface = Preface {
            model,
            wire: abilities.wire,
            profile: self.profile_digest(),
            system: String::new(),
            tools: self.tools.offered().iter().map(|tool| tool.spec()).collect(),
            has_web_search: profile.allows("web_search")
                && web.search.is_none()
                && abilities.has_web_search(),
            prompt_cuts: Vec::new(),
            dropped_before: self.dropped_before,
            keeps_reasoning: false,
        };
        let on_the_answer = match self.shape.as_ref().filter(|_| !self.task.is_in_thread()) {
            None => String::new(),
            Some(shape) if self.format_for_work(&preface, abilities).is_some() => {
                shape::announcement(shape.schema)
            }
            Some(shape) => {
                preface.tools.push(shape.tool());
                format!(
                    "When your work is done, give your answer by calling {}, alone, in place of a last message.",
                    shape::TOOL
                )
            }
        };
        let preamble = if self.conversation.has_user { "" } else { PREAMBLE };
        let parts =
            [preamble, &profile.prompt, self.instructions.as_deref().unwrap_or_default(), &on_the_answer];
        preface.system = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        preface
    }

    /// Makes this the preface of the last reply. Gives it back if the reply has to carry it.
    pub(super) fn keep_preface(&mut self, preface: Preface) -> Option<Arc<Preface>> {
        let is_kept =
            |kept: &Arc<Preface>| preface.keeps_reasoning && kept.dropped_before == preface.dropped_before;
        if self.kept_preface.as_ref().is_some_and(is_kept) {
            return None;
        }
        self.is_reasoning_void = false;
        Some(self.kept_preface.insert(Arc::new(preface)).clone())
    }

    /// The first message whose reasoning holds under this preface.
    pub(super) fn reasoning_from(&self, preface: &Preface) -> usize {
        let messages = &self.conversation.messages;
        let last_change = prefaces(messages).rfind(|(_, earlier)| !earlier.keeps_reasoning);
        last_change.filter(|_| preface.keeps_reasoning).map_or(messages.len(), |(at, _)| at)
    }

    /// Whether a request under this preface would send reasoning back.
    pub(super) fn sends_reasoning(&self, preface: &Preface) -> bool {
        let replies = self.conversation.messages[self.reasoning_from(preface)..]
            .iter()
            .filter_map(Message::as_assistant);
        let is_plain = |kind| matches!(kind, Some("text" | "tool_use" | "message" | "function_call"));
        replies.flat_map(|reply| &reply.original).any(|item| !is_plain(item["type"].as_str()))
    }

    fn profile_digest(&self) -> String {
        hex::encode(&self.conversation.profile.digest()[..8])
    }
}

fn prefaces(messages: &[Message]) -> impl DoubleEndedIterator<Item = (usize, &Arc<Preface>)> {
    messages
        .iter()
        .enumerate()
        .filter_map(|(at, message)| Some((at, message.as_assistant()?.preface.as_ref()?)))
}
