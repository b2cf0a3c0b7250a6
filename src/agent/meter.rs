//! Stands between an agent and its caller: adds up the usage and the subagents' failures, and keeps
//! keys out of what passes.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::{Message, Outcome, Progress, Reply, Supervisor, Usage};
use crate::lock;

pub(super) struct Meter<Caller> {
    caller: Caller,
    keys: Arc<[String]>,
    usage: Mutex<Usage>,
    failed_subagents: Mutex<Vec<FailedSubagent>>,
}

struct FailedSubagent {
    prompt: String,
    cause: String,
    is_fatal: bool,
}

/// Local servers are given words such as `not-needed` for a key, and an answer may well hold those.
pub(super) fn looks_secret(key: &str) -> bool {
    key.len() >= 20 || (key.len() >= 10 && key.contains(|each: char| each.is_ascii_digit()))
}

impl<Caller> Meter<Caller> {
    pub fn new(caller: Caller, keys: Arc<[String]>) -> Self {
        Self { caller, keys, usage: Mutex::default(), failed_subagents: Mutex::default() }
    }

    /// Gives the outcome the usage and the failures that were reported, and takes the keys out of it.
    pub fn settle(&self, outcome: &mut Outcome) {
        outcome.usage = *lock(&self.usage);
        for FailedSubagent { mut cause, is_fatal, .. } in lock(&self.failed_subagents).drain(..) {
            self.redact(&mut cause);
            if is_fatal {
                outcome.reply = Reply::Fatal(cause);
            } else {
                outcome.subagent_failures.push(cause);
            }
        }
        outcome.transcript.iter_mut().for_each(|message| self.redact_message(message));
        match &mut outcome.reply {
            Reply::Text(text) | Reply::Json(text) | Reply::Failed(text) | Reply::Fatal(text) => {
                self.redact(text)
            }
            Reply::SchemaUnmet { cause, raw } => [cause, raw].into_iter().for_each(|text| self.redact(text)),
            Reply::Cancelled => {}
        }
    }

    fn redacted<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let present = self.keys.iter().filter(|key| text.contains(*key));
        present.fold(Cow::Borrowed(text), |text, key| text.replace(key, "[key]").into())
    }

    pub fn redact(&self, text: &mut String) {
        if let Cow::Owned(clean) = self.redacted(text) {
            *text = clean;
        }
    }

    fn redact_message(&self, message: &mut Message) {
        match message {
            Message::User { text } | Message::Tool { text, .. } => self.redact(text),
            Message::Assistant(message) => {
                self.redact(&mut message.text);
                message.calls.iter_mut().for_each(|call| self.redact(&mut call.arguments));
                message.reasoning.retain(|kept| matches!(self.redacted(&kept.to_string()), Cow::Borrowed(_)));
            }
        }
    }
}

impl<Caller: Deref<Target: Supervisor> + Send + Sync> Supervisor for Meter<Caller> {
    fn report(&self, progress: Progress<'_>) {
        match progress {
            Progress::Usage(usage) => {
                *lock(&self.usage) += usage;
                self.caller.report(progress);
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
            _ if self.keys.is_empty() => self.caller.report(progress),
            Progress::Text(text) => self.caller.report(Progress::Text(&self.redacted(text))),
            Progress::ToolCall(line) => {
                // The line is cut to length, and what is left of a key would not be recognised.
                let start = self.keys.iter().filter_map(|key| line.find(key.get(..10)?)).min();
                let cut = start.map(|start| format!("{}[key]", &line[..start]));
                self.caller.report(Progress::ToolCall(cut.as_deref().unwrap_or(line)));
            }
            Progress::Waiting { delay, cause } => {
                self.caller.report(Progress::Waiting { delay, cause: &self.redacted(cause) })
            }
            Progress::Message(message) => {
                let mut message = message.clone();
                self.redact_message(&mut message);
                self.caller.report(Progress::Message(&message));
            }
            _ => self.caller.report(progress),
        }
    }

    fn admit_subagent(&self) -> Result<(), String> {
        self.caller.admit_subagent()
    }
}
