//! Gets an answer in a schema's shape from a model that did not give it so: by a forced call, and then
//! by asking in words.

use serde::de::IgnoredAny;

use super::Ending;
use super::answer::NOTE_TOOL;
use super::ending::{CUT_AT_LIMIT, REFUSED};
use super::exchange::{Demand, Exchange, NoReply};
use super::shape::{self, TOOL};
use crate::agent::message::Stop;
use crate::agent::schema::NO_JSON;
use crate::agent::wire::{FaultKind, Feature};
use crate::agent::{Message, ToolCall};

const ASKS_IN_WORDS: usize = 2;

/// An answer that did not meet the schema.
pub(super) struct SchemaMismatch {
    pub cause: String,
    raw: String,
}

impl Exchange<'_> {
    /// What the agent returns, now that the model has given this answer.
    pub(super) async fn in_shape(&mut self, answer: String) -> Result<String, Ending> {
        let Some(shape) = &self.shape else { return Ok(answer) };
        let last_words = self.last_reply().map_or("", |(_, reply)| &reply.text);
        let bare = [&answer, last_words]
            .into_iter()
            .map(unfenced)
            .find(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let mismatch = match bare.map(|raw| (shape.read(raw), raw)) {
            Some((Ok(json), _)) => return Ok(json),
            // It has kept to the part that the provider enforces, and needs to be told of the rest.
            Some((Err(cause), raw)) if self.endpoint.enforces_formats(&self.model) => {
                SchemaMismatch { cause, raw: raw.to_owned() }
            }
            _ => match self.force_call().await? {
                Some(Ok(json)) => return Ok(json),
                Some(Err(mismatch)) => mismatch,
                None => SchemaMismatch { cause: NO_JSON.to_owned(), raw: answer },
            },
        };
        self.ask_in_words(mismatch).await
    }

    /// The value of a reply's call of the recording tool. None if it has none, or still waits for results.
    pub(super) fn recorded_answer(
        &self,
        calls: &[ToolCall],
        is_cut: bool,
    ) -> Option<Result<String, SchemaMismatch>> {
        let shape = self
            .shape
            .as_ref()
            .filter(|_| calls.iter().all(|call| call.name == TOOL || call.name == NOTE_TOOL))?;
        let raw = shape::arguments_of(calls.iter().rfind(|call| call.name == TOOL)?);
        let value = if is_cut { Err(CUT_AT_LIMIT.to_owned()) } else { shape.read(raw) };
        Some(value.map_err(|cause| SchemaMismatch { cause, raw: raw.to_owned() }))
    }

    /// None if the model cannot be made to call the tool.
    async fn force_call(&mut self) -> Result<Option<Result<String, SchemaMismatch>>, Ending> {
        let abilities = self.endpoint.abilities(&self.model);
        let preface = self.preface_for(&abilities);
        if shape::is_offered_in(&preface) {
            self.record(Message::user(format!("Now record your final answer by calling {TOOL}.")));
        } else if abilities.has(Feature::ForcedCall) && !self.sends_reasoning(&preface) {
            self.record(Message::user("Now give your final answer in the form that is asked for."));
        } else {
            return Ok(None);
        }
        match self.ask(Demand::Call).await {
            Ok(()) => Ok(Some(self.read_last_reply())),
            Err(no_reply) if may_blame_the_demand(&no_reply) => {
                self.endpoint.remove_feature(&self.model, Feature::ForcedCall);
                Ok(None)
            }
            Err(no_reply) => Err(no_reply.into()),
        }
    }

    pub(super) async fn ask_in_words(&mut self, mut mismatch: SchemaMismatch) -> Result<String, Ending> {
        let schema = self.task.schema.map(|schema| schema.value().to_string()).unwrap_or_default();
        let mut is_enforced = true;
        for _ in 0..ASKS_IN_WORDS {
            let complaint = if mismatch.cause == NO_JSON {
                String::new()
            } else {
                format!("That does not fit: {}. ", mismatch.cause)
            };
            let request = "Give your final answer as JSON and nothing else, under this JSON Schema:";
            self.record(Message::user(format!("{complaint}{request}\n{schema}")));
            while let Err(no_reply) = self.ask(Demand::Words { is_enforced }).await {
                if !(std::mem::take(&mut is_enforced) && may_blame_the_demand(&no_reply)) {
                    return Err(no_reply.into());
                }
            }
            match self.read_last_reply() {
                Ok(json) => return Ok(json),
                Err(later) if later.cause == NO_JSON && mismatch.cause != NO_JSON => {}
                Err(later) => mismatch = later,
            }
        }
        Err(Ending::SchemaUnmet { cause: mismatch.cause, raw: mismatch.raw })
    }

    /// Reads the value in the last reply, whether or not that is a call. None of its calls is run.
    fn read_last_reply(&mut self) -> Result<String, SchemaMismatch> {
        let reply = self.last_reply().map(|(_, reply)| reply.clone()).unwrap_or_default();
        let raw = reply.calls.iter().find(|call| call.name == TOOL).map_or(&*reply.text, shape::arguments_of);
        let value = match (reply.stop, &self.shape) {
            (Stop::Refused, _) => Err(REFUSED.to_owned()),
            (Stop::OutputLimit, _) | (_, None) => Err(CUT_AT_LIMIT.to_owned()),
            (_, Some(shape)) => shape.read(raw),
        };
        for call in &reply.calls {
            let is_recorded = call.name == TOOL && value.is_ok();
            self.record(Message::tool(
                &call.id,
                if is_recorded { RECORDED } else { "error: not accepted" },
                !is_recorded,
            ));
        }
        value.map_err(|cause| SchemaMismatch { cause, raw: raw.to_owned() })
    }
}

pub(super) const RECORDED: &str = "Recorded.";

fn unfenced(text: &str) -> &str {
    let text = crate::agent::message::without_thinking(text).trim();
    text.strip_prefix("```json").and_then(|rest| rest.strip_suffix("```")).unwrap_or(text).trim()
}

/// The model has just answered, so "not found" is about what this request demands of it. OpenRouter
/// says that when none of a model's hosts takes a forced call.
fn may_blame_the_demand(no_reply: &NoReply) -> bool {
    match no_reply {
        NoReply::Fault(fault) => matches!(fault.kind, FaultKind::Rejected | FaultKind::NotFound),
        NoReply::Unsupported => true,
        NoReply::CapReached => false,
    }
}
