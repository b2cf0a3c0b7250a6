//! Wraps an agent's supervisor: adds up the usage and the subagents' failures, and keeps
//! keys out of what is reported.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

use super::secrets::Secrets;
use super::{
    CapReached, Message, NoRoomForSubagent, Outcome, Progress, PromptForecast, Reply, Supervisor, ToolCall,
    Usage,
};
use crate::lock;

pub(super) struct Meter<Caller> {
    caller: Caller,
    pub secrets: Arc<Secrets>,
    usage: Mutex<Usage>,
    failed_subagents: Mutex<Vec<FailedSubagent>>,
    /// The end of the streamed text, while it may be the start of a key.
    held_text: Mutex<String>,
}

struct FailedSubagent {
    prompt: String,
    cause: String,
    is_fatal: bool,
}

impl<Caller: Deref<Target: Supervisor>> Meter<Caller> {
    pub fn new(caller: Caller, secrets: Arc<Secrets>) -> Self {
        Self {
            caller,
            secrets,
            usage: Mutex::default(),
            failed_subagents: Mutex::default(),
            held_text: Mutex::default(),
        }
    }

    /// Gives the outcome the usage and the failures that were reported, and takes the keys out of it.
    pub fn settle(&self, outcome: &mut Outcome) {
        self.release_text();
        outcome.usage = *lock(&self.usage);
        for FailedSubagent { mut cause, is_fatal, .. } in lock(&self.failed_subagents).drain(..) {
            self.secrets.redact(&mut cause);
            if is_fatal {
                outcome.reply = Reply::Fatal(cause);
            } else {
                outcome.subagent_failures.push(cause);
            }
        }
        outcome.transcript.iter_mut().for_each(|message| self.redact_message(message));
        match &mut outcome.reply {
            Reply::Text(text) | Reply::Json(text) | Reply::Failed(text) | Reply::Fatal(text) => {
                self.secrets.redact(text);
            }
            Reply::SchemaUnmet { cause, raw } => {
                [cause, raw].into_iter().for_each(|text| self.secrets.redact(text))
            }
            Reply::Cancelled => {}
        }
    }

    fn release_text(&self) {
        let held = std::mem::take(&mut *lock(&self.held_text));
        if !held.is_empty() {
            self.caller.report(Progress::Text(&self.secrets.redacted(&held)));
        }
    }

    fn redact_message(&self, message: &mut Message) {
        let secrets = &self.secrets;
        let holds_key = |text: &str| matches!(secrets.redacted(text), Cow::Owned(_));
        match message {
            _ if secrets.is_empty() => {}
            Message::User { text } | Message::Tool { text, .. } => secrets.redact(text),
            Message::Assistant(message) => {
                secrets.redact(&mut message.text);
                message.calls.iter_mut().for_each(|call| secrets.redact(&mut call.arguments));
                // Signed reasoning cannot be edited.
                if message.original.iter().any(|item| holds_key(&item.to_string())) {
                    message.original.clear();
                }
                if let Some(preface) = message.preface.as_mut().filter(|preface| holds_key(&preface.system)) {
                    secrets.redact(&mut Arc::make_mut(preface).system);
                }
            }
        }
    }
}

impl<Caller: Deref<Target: Supervisor> + Send + Sync> Supervisor for Meter<Caller> {
    fn report(&self, progress: Progress<'_>) {
        let (caller, secrets) = (&self.caller, &self.secrets);
        match progress {
            Progress::Usage(usage) => {
                *lock(&self.usage) += usage;
                caller.report(progress);
            }
            Progress::SubagentStarted { prompt } => {
                let mut failed = lock(&self.failed_subagents);
                if let Some(tried) = failed.iter().position(|each| each.prompt == prompt && !each.is_fatal) {
                    failed.remove(tried);
                }
            }
            Progress::SubagentFailed { prompt, cause, is_fatal } => {
                let failed = FailedSubagent { prompt: prompt.to_owned(), cause: cause.to_owned(), is_fatal };
                lock(&self.failed_subagents).push(failed);
            }
            _ if secrets.is_empty() => caller.report(progress),
            Progress::Text(piece) => {
                let text = secrets.pass(&mut lock(&self.held_text), piece);
                if !text.is_empty() {
                    caller.report(Progress::Text(&text));
                }
            }
            Progress::ToolCall(line) => caller.report(Progress::ToolCall(&secrets.redacted(line))),
            Progress::Waiting { delay, cause } => {
                lock(&self.held_text).clear();
                caller.report(Progress::Waiting { delay, cause: &secrets.redacted(cause) });
            }
            Progress::WaitingForLimit { until, cause } => {
                lock(&self.held_text).clear();
                caller.report(Progress::WaitingForLimit { until, cause: &secrets.redacted(cause) });
            }
            Progress::Refused(reason) => caller.report(Progress::Refused(&secrets.redacted(reason))),
            Progress::Notice(text) => caller.report(Progress::Notice(&secrets.redacted(text))),
            Progress::Message(message) => {
                self.release_text();
                let mut message = message.clone();
                self.redact_message(&mut message);
                caller.report(Progress::Message(&message));
            }
            Progress::LimitLifted | Progress::Model(_) => caller.report(progress),
        }
    }

    fn before_request(&self) -> BoxFuture<'_, Result<(), CapReached>> {
        self.caller.before_request()
    }

    fn before_tool_call<'a>(&'a self, call: &'a ToolCall) -> BoxFuture<'a, ()> {
        self.caller.before_tool_call(call)
    }

    fn forecast(&self) -> Option<&PromptForecast> {
        self.caller.forecast()
    }

    fn admit_subagent(&self) -> Result<(), NoRoomForSubagent> {
        self.caller.admit_subagent()
    }
}
