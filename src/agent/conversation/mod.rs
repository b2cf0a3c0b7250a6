//! The built-in agent's loop, as a conversation that can be stored and continued.

mod calls;
mod ending;
mod strict;
mod structure;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use serde::{Deserialize, Serialize};

use super::message::without_thinking;
use super::tools::{Tool, ToolContext, builtin_tools};
use super::wire::{Completion, DROPPED_RESULT, Demand, Endpoint, Fault, FaultKind, Query, Stop, ToolSpec};
use super::{Message, Profile, Progress, Router, Schema, Supervisor, Usage};

pub(super) use calls::{DoomLoopGuard, run_call};
pub use ending::{Ending, Turn};

/// Opens the system prompt of every agent that works for a program or for another agent.
pub(super) const PREAMBLE: &str = "You are a subagent with one task. There is no user to ask, so decide for yourself and say \
    what you assumed. Paths are relative to the workspace. Only your last message is passed on: make it the whole answer.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversation {
    pub profile: Arc<Profile>,
    /// As `opts.model`; None for the router's own.
    pub model: Option<String>,
    /// True leaves out the preamble that tells a subagent that there is no user.
    pub has_user: bool,
    /// As the model sees them. Keys are taken out of what is reported, but not out of these.
    pub messages: Vec<Message>,
    /// Over all turns; not that of its subagents.
    pub usage: Usage,
    /// Tool results before this message are kept here but no longer sent: the context was full.
    dropped_before: usize,
}

/// What a turn works with. It is stopped through the context's cancellation token.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub router: &'a Router,
    pub context: &'a ToolContext,
    /// Offered beside the built-in tools, and like them only where the profile allows.
    pub extra_tools: &'a [Arc<dyn Tool>],
    pub supervisor: &'a dyn Supervisor,
}

impl Conversation {
    pub fn new(profile: Arc<Profile>, model: Option<String>) -> Self {
        Self {
            profile,
            model,
            has_user: false,
            messages: Vec::new(),
            usage: Usage::default(),
            dropped_before: 0,
        }
    }

    /// Adds a user message and runs the model and its tools until the model answers in prose.
    /// However that ends, and even if the future is dropped, the conversation can go on.
    pub async fn turn(&mut self, text: &str, surroundings: Surroundings<'_>) -> Turn {
        self.turn_with_schema(text, None, surroundings).await
    }

    /// With a schema, the text of a turn that ends as [`Ending::Answered`] is JSON that meets it.
    pub async fn turn_with_schema(
        &mut self,
        text: &str,
        schema: Option<&Schema>,
        surroundings: Surroundings<'_>,
    ) -> Turn {
        let meter = surroundings.router.meter(surroundings.supervisor);
        let mut turn =
            self.take_turn(text, schema, Surroundings { supervisor: &meter, ..surroundings }).await;
        meter.redact(&mut turn.text);
        turn
    }

    async fn take_turn(
        &mut self,
        text: &str,
        schema: Option<&Schema>,
        surroundings: Surroundings<'_>,
    ) -> Turn {
        calls::close_open_calls(&mut self.messages, surroundings.supervisor);
        let message = Message::user(text);
        surroundings.supervisor.report(Progress::Message(&message));
        self.messages.push(message);
        let began = self.messages.len();
        let work = AssertUnwindSafe(self.work(schema, surroundings)).catch_unwind();
        let ending = match surroundings.context.cancel().run_until_cancelled(work).await {
            Some(Ok(Ok(text))) => return Turn { ending: Ending::Answered, text },
            Some(Ok(Err(ending))) => ending,
            Some(Err(panic)) => Ending::of_panic(panic.as_ref()),
            None => Ending::Cancelled,
        };
        calls::close_open_calls(&mut self.messages, surroundings.supervisor);
        Turn { ending, text: Message::prose_of(&self.messages[began..]) }
    }

    async fn work(
        &mut self,
        schema: Option<&Schema>,
        surroundings: Surroundings<'_>,
    ) -> Result<String, Ending> {
        let (endpoint, model) =
            surroundings.router.endpoint_for(self.model.as_deref()).map_err(Ending::Fatal)?;
        let offered = builtin_tools().iter().chain(surroundings.extra_tools);
        let tools: Vec<_> = offered.filter(|tool| self.profile.allows(tool.name())).cloned().collect();
        let spec = |tool: &Arc<dyn Tool>| ToolSpec {
            name: tool.name().to_owned(),
            description: tool.description(),
            schema: tool.schema(),
        };
        let specs: Vec<_> = tools.iter().map(spec).collect();
        let system = self.system_prompt(schema);
        let mut exchange = Exchange { conversation: self, surroundings, endpoint, model, system };
        let prose = exchange.run_to_prose(&tools, &specs).await?;
        match schema {
            Some(schema) => structure::structure(&mut exchange, schema, &prose, &specs).await,
            None => Ok(prose),
        }
    }

    /// Holds nothing that differs between the agents of a fan-out, so that they share a cached prefix.
    fn system_prompt(&self, schema: Option<&Schema>) -> String {
        let shape = schema.map(structure::announcement).unwrap_or_default();
        let parts = [if self.has_user { "" } else { PREAMBLE }, &self.profile.prompt, &shape];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// Stops sending the older half, by size, of the tool results. False if none is left to drop.
    fn drop_old_results(&mut self) -> bool {
        let sizes =
            self.messages.iter().enumerate().skip(self.dropped_before).filter_map(|(index, message)| {
                match message {
                    Message::Tool { text, .. } if text.len() > DROPPED_RESULT.len() => {
                        Some((index, text.len()))
                    }
                    _ => None,
                }
            });
        let sizes: Vec<_> = sizes.collect();
        let mut to_drop = sizes.iter().map(|(_, size)| size).sum::<usize>() / 2;
        // The newest is the one that the model is about to use, so it goes last and alone.
        for (index, size) in sizes.iter().take(sizes.len().saturating_sub(1).max(1)) {
            self.dropped_before = index + 1;
            to_drop = to_drop.saturating_sub(*size);
            if to_drop == 0 {
                break;
            }
        }
        !sizes.is_empty()
    }
}

/// One turn's dealings with the model.
struct Exchange<'a> {
    conversation: &'a mut Conversation,
    surroundings: Surroundings<'a>,
    endpoint: &'a Endpoint,
    model: String,
    system: String,
}

impl Exchange<'_> {
    async fn run_to_prose(&mut self, tools: &[Arc<dyn Tool>], specs: &[ToolSpec]) -> Result<String, Ending> {
        let max_turns = self.conversation.profile.max_turns;
        let (mut guard, mut last_words) = (calls::DoomLoopGuard::default(), String::new());
        for _ in 0..max_turns {
            let Completion { mut message, stop, .. } = self.ask(specs, Demand::Anything).await?;
            for (index, call) in message.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
                call.id = format!("call_{}_{index}", self.conversation.messages.len());
            }
            // A model that has given its answer beside a last call often adds nothing after the result.
            let words = without_thinking(&message.text);
            if !words.trim().is_empty() {
                words.clone_into(&mut last_words);
            }
            let calls = message.calls.clone();
            self.record(Message::Assistant(message));
            match stop {
                Stop::Refused => return Err(Ending::refused()),
                Stop::OutputLimit if calls.is_empty() => return Err(Ending::cut_at_limit()),
                Stop::Finished if calls.is_empty() => return Ok(last_words),
                _ => {}
            }
            let first_result = self.conversation.messages.len();
            self.run_calls(&calls, stop == Stop::OutputLimit, tools).await;
            if guard.trips(&calls, &self.conversation.messages[first_result..]) {
                return Err(Ending::DoomLoop);
            }
        }
        Err(Ending::TurnCap(max_turns))
    }

    /// Asks the model, making room if its context is full. Prose that a failure cut short is recorded.
    async fn ask(&mut self, tools: &[ToolSpec], demand: Demand<'_>) -> Result<Completion, Fault> {
        loop {
            let Conversation { messages, dropped_before, usage, .. } = &mut *self.conversation;
            let query = Query {
                model: &self.model,
                system: &self.system,
                messages,
                dropped_before: *dropped_before,
                tools,
                demand,
            };
            let (mut fault, partial) =
                match self.endpoint.complete(&query, usage, self.surroundings.supervisor).await {
                    Ok(completion) => return Ok(completion),
                    Err(failure) => failure,
                };
            if fault.kind == FaultKind::ContextFull {
                if self.conversation.drop_old_results() {
                    let cause = "the context is full, so old tool results are dropped";
                    self.surroundings
                        .supervisor
                        .report(Progress::Waiting { delay: std::time::Duration::ZERO, cause });
                    continue;
                }
                fault.message = format!("the model's context is full: {}", fault.message);
            }
            if !partial.is_empty() {
                self.record(Message::assistant(partial));
            }
            return Err(fault);
        }
    }

    fn record(&mut self, message: Message) {
        self.surroundings.supervisor.report(Progress::Message(&message));
        self.conversation.messages.push(message);
    }
}
