//! One turn: ask the model, run its calls, and ask again until it answers.

use std::sync::{Arc, Mutex};

use super::answer::{CONTINUE, Verdict, judge};
use super::cache::CachePlan;
use super::calls::DoomLoopGuard;
use super::shape::{self, Shape};
use super::{Conversation, Ending, Task, TurnContext};
use crate::agent::forecast::Claim;
use crate::agent::message::{Preface, Stop};
use crate::agent::tools::{Toolset, project_instructions};
use crate::agent::wire::{
    Abilities, Completion, Endpoint, Failure, Fault, Feature, Format, Query, ToolChoice,
};
use crate::agent::{AssistantMessage, Effort, Message, Progress, Wire};
use crate::lock;

pub(super) struct Exchange<'a> {
    pub conversation: &'a mut Conversation,
    pub task: Task<'a>,
    /// The place of the turn's prompt among the messages.
    pub began: usize,
    pub turn_context: TurnContext<'a>,
    pub endpoint: &'a Endpoint,
    pub model: String,
    effort: Option<Effort>,
    pub tools: Arc<Toolset>,
    pub instructions: Option<String>,
    pub shape: Option<Shape<'a>>,
    /// That of the last reply. None until there is one, or if this turn cannot use it.
    pub kept_preface: Option<Arc<Preface>>,
    pub dropped_before: usize,
    /// Whether the text that the reasoning so far was bound to has changed.
    pub is_reasoning_void: bool,
    pub cache: CachePlan,
    /// What the provider said when it refused the last reply.
    refusal: Option<String>,
}

/// What a request asks of the model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    /// Calls, or the answer.
    Work,
    /// The rest of a reply that was cut.
    Continuation,
    /// A call of the tool that records the answer.
    Call,
    /// The answer as JSON text, and no call.
    Words { is_enforced: bool },
}

/// Why the model gave no reply.
pub(super) enum NoReply {
    Fault(Fault),
    CapReached,
    /// The model takes no such demand.
    Unsupported,
}

impl From<NoReply> for Ending {
    fn from(no_reply: NoReply) -> Self {
        match no_reply {
            NoReply::Fault(fault) => fault.into(),
            NoReply::CapReached => Self::Cancelled,
            NoReply::Unsupported => Self::no_answer(),
        }
    }
}

impl<'a> Exchange<'a> {
    pub async fn new(
        conversation: &'a mut Conversation,
        task: Task<'a>,
        began: usize,
        turn_context: TurnContext<'a>,
    ) -> Result<Self, Ending> {
        let (TurnContext { router, context, supervisor, .. }, profile) =
            (turn_context, conversation.profile.clone());
        let chosen = conversation.model.as_deref().or(profile.model.as_deref());
        let (endpoint, model) = router.endpoint_for(chosen).map_err(Ending::Fatal)?;
        router.tell_of_unknown_alias(chosen, supervisor);
        let tools = Toolset::new(&profile, turn_context.extra_tools, context).await;
        let tools = Arc::new(tools.map_err(|error| Ending::Failed(error.to_string()))?);
        let is_told_the_rules = conversation.has_user || !tools.offered().is_empty();
        let instructions = if is_told_the_rules { project_instructions(context).await } else { None };
        let mut exchange = Self {
            effort: conversation.effort.or(profile.effort).or(router.effort()),
            conversation,
            task,
            began,
            turn_context,
            endpoint,
            model,
            tools,
            instructions,
            shape: task.schema.map(Shape::new),
            kept_preface: None,
            dropped_before: 0,
            is_reasoning_void: false,
            cache: CachePlan::default(),
            refusal: None,
        };
        exchange.take_up_preface();
        exchange.note_what_was_seen();
        Ok(exchange)
    }

    pub async fn run(mut self) -> Result<String, Ending> {
        let (mut guard, mut mismatches) = (DoomLoopGuard::default(), 0);
        let mut begun = self.task.earlier.map_or(&[][..], |earlier| &earlier.begun_calls);
        loop {
            let mut demand = Demand::Work;
            match self.last_reply() {
                Some((_, reply)) if reply.stop == Stop::Refused => {
                    return Err(Ending::refused_for(self.refusal.as_deref()));
                }
                Some((at, reply)) if !reply.calls.is_empty() => {
                    let (calls, is_cut) = (reply.calls.clone(), reply.stop == Stop::OutputLimit);
                    self.run_calls(&calls, is_cut, begun).await;
                    match self.recorded_answer(&calls, is_cut) {
                        Some(Ok(json)) => return Ok(json),
                        Some(Err(mismatch)) if mismatches > 0 || self.is_at_turn_cap() => {
                            return self.ask_in_words(mismatch).await;
                        }
                        Some(Err(_)) => mismatches += 1,
                        None if guard.trips(&calls, &self.conversation.messages[at + 1..]) => {
                            return Err(Ending::DoomLoop);
                        }
                        None => {}
                    }
                }
                Some((_, reply)) if reply.stop != Stop::Paused => {
                    match judge(&self.conversation.messages[self.began..]) {
                        Verdict::Answer(text) => return self.in_shape(text).await,
                        Verdict::Ask(text) => self.record(Message::user(text)),
                        Verdict::Fail(ending) => return Err(ending),
                    }
                }
                _ => {}
            }
            if self.is_at_turn_cap() {
                return Err(Ending::TurnCap(self.conversation.profile.max_turns));
            }
            if matches!(self.conversation.messages.last(), Some(Message::User { text }) if text == CONTINUE) {
                demand = Demand::Continuation;
            }
            self.ask(demand).await?;
            begun = &[];
        }
    }

    /// The turn's last reply and its place, unless a message of the user's has followed it.
    pub fn last_reply(&self) -> Option<(usize, &AssistantMessage)> {
        let backwards = self.conversation.messages.iter().enumerate().skip(self.began).rev();
        let since_user = backwards.take_while(|(_, message)| !matches!(message, Message::User { .. }));
        since_user
            .filter_map(|(at, message)| Some((at, message.as_assistant()?)))
            .find(|(_, reply)| reply.stop != Stop::Broken)
    }

    pub fn replies(&self) -> impl Iterator<Item = &AssistantMessage> {
        let replies = self.conversation.messages[self.began..].iter().filter_map(Message::as_assistant);
        replies.filter(|reply| reply.stop != Stop::Broken)
    }

    fn is_at_turn_cap(&self) -> bool {
        let working = self.replies().filter(|reply| !reply.calls.is_empty() || reply.stop == Stop::Paused);
        working.count() >= self.conversation.profile.max_turns as usize
    }

    /// Asks the model and records its reply. What the server refuses of the request is left out, and
    /// room is made if the context is full.
    pub async fn ask(&mut self, demand: Demand) -> Result<(), NoReply> {
        loop {
            let abilities = self.endpoint.abilities(&self.model);
            let mut preface = self.preface_for(&abilities);
            let claim = Mutex::new(self.plan_cache(&mut preface, &abilities).await);
            let has_own_tools = demand != Demand::Call || shape::is_offered_in(&preface);
            if !has_own_tools && !abilities.has(Feature::ForcedCall) {
                return Err(NoReply::Unsupported);
            }
            let marks = self.cache_marks(demand, &preface, &abilities);
            let recording_tool = self.shape.as_ref().filter(|_| !has_own_tools).map(|shape| [shape.tool()]);
            let query = Query {
                model: &self.model,
                abilities: &abilities,
                preface: &preface,
                tools: recording_tool.as_ref().map_or(&preface.tools, |tool| &tool[..]),
                messages: &self.conversation.messages,
                reasoning_from: self.reasoning_from(&preface),
                choice: self.tool_choice(demand, &abilities),
                format: self.format(demand, &preface, &abilities),
                effort: self.effort,
                marks: &marks,
            };
            let fulfil = || lock(&claim).take().into_iter().for_each(Claim::fulfil);
            match self.endpoint.complete(&query, self.turn_context.caller(), &fulfil).await {
                Ok(completion) => {
                    self.note_cache_use(demand, &marks, &completion);
                    fulfil();
                    self.tell_of_lower_effort(&abilities);
                    self.record_reply(completion, preface, has_own_tools);
                    return Ok(());
                }
                Err(Failure::Narrowed) => self.tell_of_refused_search(&preface),
                Err(Failure::CapReached) => return Err(NoReply::CapReached),
                Err(Failure::Fault(fault, _)) if self.make_acceptable(&fault, &preface) => {}
                Err(Failure::Fault(fault, text)) => {
                    if !text.is_empty() {
                        self.record(Message::Assistant(AssistantMessage {
                            text,
                            stop: Stop::Broken,
                            ..Default::default()
                        }));
                    }
                    return Err(NoReply::Fault(fault));
                }
            }
        }
    }

    fn tool_choice(&self, demand: Demand, abilities: &Abilities) -> ToolChoice<'_> {
        match (demand, &self.shape) {
            (Demand::Call, Some(shape)) if abilities.has(Feature::ForcedCall) => shape.forced_call(),
            (Demand::Words { .. }, _) => ToolChoice::None,
            _ => ToolChoice::Auto,
        }
    }

    fn format(&self, demand: Demand, preface: &Preface, abilities: &Abilities) -> Option<Format<'_>> {
        match demand {
            Demand::Work if !shape::is_offered_in(preface) => self.format_for_work(preface, abilities),
            Demand::Words { is_enforced: true } => self.shape.as_ref()?.format(abilities, false),
            _ => None,
        }
    }

    /// The format, if the server can hold the answer to it and still let the model call its tools.
    pub fn format_for_work(&self, preface: &Preface, abilities: &Abilities) -> Option<Format<'_>> {
        // Other servers hold all text to a grammar, or on the two newer wires pass over the format.
        let is_bare_chat = abilities.wire == Wire::Chat && preface.tools.is_empty();
        self.shape
            .as_ref()?
            .format(abilities, true)
            .filter(|_| is_bare_chat || self.endpoint.enforces_formats(&self.model))
    }

    fn record_reply(&mut self, completion: Completion, preface: Preface, had_own_tools: bool) {
        let Completion { mut message, refusal, found_addresses, .. } = completion;
        self.refusal = refusal;
        if !found_addresses.is_empty() {
            self.turn_context.context.note_tool_result("web_search", &found_addresses.join("\n"));
        }
        if !had_own_tools {
            // Later requests do not declare the tool, so its call is kept as the text of its value.
            let call = message.calls.drain(..).find(|call| call.name == shape::TOOL);
            message.text = call.map_or(message.text, |call| shape::arguments_of(&call).to_owned());
            message.original.clear();
        }
        message.preface = self.keep_preface(preface);
        self.record(Message::Assistant(message));
    }

    fn tell_of_lower_effort(&self, abilities: &Abilities) {
        let Some(asked) = self.effort.filter(|asked| Some(*asked) > abilities.highest_effort) else { return };
        let used = abilities.highest_effort.map_or("its own", Effort::as_str);
        let notice =
            format!("{} does not take the effort `{}`, so it runs at {used}", self.model, asked.as_str());
        self.turn_context.supervisor.report(Progress::Notice(&notice));
    }

    fn tell_of_refused_search(&self, preface: &Preface) {
        if preface.has_web_search && !self.endpoint.abilities(&self.model).has_web_search() {
            let advice = "set a provider under [web.search] in the config";
            let notice =
                format!("{} refuses its own web search, so its agents have none; {advice}", preface.model);
            self.turn_context.supervisor.report(Progress::Notice(&notice));
        }
    }

    /// Tells the tools which addresses the agent was given, and whether it has read from the workspace.
    fn note_what_was_seen(&self) {
        let (context, mut calls) = (self.turn_context.context, &[][..]);
        for message in &self.conversation.messages {
            match message {
                Message::User { text } if self.task.is_by_script => context.note_addresses(text),
                Message::Assistant(reply) => calls = &reply.calls,
                Message::Tool { call_id, text, failed: false, .. } => {
                    calls
                        .iter()
                        .filter(|call| call.id == *call_id)
                        .for_each(|call| context.note_tool_result(&call.name, text));
                }
                Message::User { .. } | Message::Tool { .. } => {}
            }
        }
    }

    pub fn record(&mut self, message: Message) {
        self.conversation.record(message, self.turn_context.supervisor);
    }
}
