//! Where one conversation's requests mark the provider's cache.

use super::exchange::{Demand, Exchange};
use super::shape;
use crate::agent::Message;
use crate::agent::forecast::{Claim, Head, SharedParts};
use crate::agent::message::{Preface, Stop};
use crate::agent::wire::{Abilities, CacheMarks, Completion, Feature};

const MOST_MARKS: usize = 4;

#[derive(Default)]
pub(super) struct CachePlan {
    shared: SharedParts,
    /// The last message after which this turn has had the cache written.
    written: Option<usize>,
}

impl<'a> Exchange<'a> {
    /// Before a conversation's first request: parts its prompt where others' prompts part from it.
    pub(super) async fn plan_cache(
        &mut self,
        preface: &mut Preface,
        abilities: &Abilities,
    ) -> Option<Claim<'a>> {
        let [Message::User { text: prompt }] = &self.conversation.messages[..] else { return None };
        self.cache.shared = SharedParts::default();
        let forecast =
            self.turn_context.supervisor.forecast().filter(|_| abilities.has(Feature::CacheMarks))?;
        let conversation = &*self.conversation;
        let profile = &conversation.profile;
        let model = conversation.model.as_deref().or(profile.model.as_deref());
        let head = Head::new(profile, model, conversation.effort.or(profile.effort), self.task.schema);
        let tools = serde_json::to_vec(&preface.tools).map_or(0, |json| json.len());
        let subagent = format!("subagent {}", fastrand::u64(..));
        let path = self.task.path.unwrap_or(&subagent);
        let may_hold = abilities.has(Feature::CacheFigures);
        let (shared, claim) =
            forecast.share(path, (head, [tools, preface.system.len()]), prompt, may_hold).await;
        preface.prompt_cuts.clone_from(&shared.cuts);
        self.cache.shared = shared;
        Some(claim)
    }

    pub(super) fn cache_marks(&self, demand: Demand, preface: &Preface, abilities: &Abilities) -> CacheMarks {
        if !abilities.has(Feature::CacheMarks) {
            return CacheMarks::default();
        }
        let messages = &self.conversation.messages;
        let is_reply = |message: &Message| message.as_assistant().is_some();
        let end_before = |place: usize| messages[..place].iter().rposition(|message| !is_reply(message));
        let end = end_before(messages.len()).filter(|_| self.is_end_worth_writing(demand, preface));
        // An entry is looked for only at a mark, or a little before one. That of an earlier turn may be
        // gone, so it is marked only where writing it again adds nothing.
        let last_request = || end_before(messages[..end?].iter().rposition(is_reply)?);
        let own: Vec<_> = self.cache.written.or_else(last_request).into_iter().chain(end).collect();
        let own_tools = preface.tools.len() - usize::from(shape::is_offered_in(preface));
        let shared = self.cache.shared.marks(MOST_MARKS - own.len(), own_tools);
        let system = shared.system || (end.is_some() && shared == CacheMarks::default());
        CacheMarks { messages: own, system, ..shared }
    }

    fn is_end_worth_writing(&self, demand: Demand, preface: &Preface) -> bool {
        let forecast = self.turn_context.supervisor.forecast();
        match demand {
            Demand::Call | Demand::Words { .. } => false,
            _ if self.conversation.has_user || self.task.is_in_thread() => true,
            _ if self.tools.offered().is_empty() && !preface.has_web_search => false,
            Demand::Continuation => false,
            Demand::Work => forecast.is_none_or(|forecast| {
                forecast.expects_request_after(&self.cache.shared, self.request_number())
            }),
        }
    }

    /// Called before the reply is recorded.
    pub(super) fn note_cache_use(&mut self, demand: Demand, marks: &CacheMarks, completion: &Completion) {
        self.cache.written = marks.messages.last().copied();
        if !completion.mentions_cache && *marks != CacheMarks::default() {
            self.endpoint.remove_feature(&self.model, Feature::CacheFigures);
        }
        if let (Demand::Work, Some(forecast)) = (demand, self.turn_context.supervisor.forecast()) {
            let reply = &completion.message;
            let goes_on =
                reply.stop == Stop::Paused || reply.calls.iter().any(|call| call.name != shape::TOOL);
            forecast.note_reply(&self.cache.shared, self.request_number(), goes_on);
        }
    }

    fn request_number(&self) -> u32 {
        self.replies().count() as u32
    }
}
