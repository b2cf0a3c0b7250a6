//! What is known of an agent on a CLI, from the CLI's events and from the calls of lent tools.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::Route;
use super::answer::AnswerSoFar;
use super::bill::Bill;
use super::fault::{classify, limit_end_in_words};
use crate::agent::conversation::DoomLoopGuard;
use crate::agent::tools::ToolContext;
use crate::agent::wire::{FaultKind, limit_end};
use crate::agent::{AssistantMessage, Ending, Message, Progress, Supervisor, ToolCall};

pub(super) struct Observed<'a> {
    route: &'a Route<'a>,
    pub context: &'a ToolContext,
    pub supervisor: &'a dyn Supervisor,
    pub transcript: Vec<Message>,
    pub answer: AnswerSoFar,
    /// A missing answer has been asked for once, by kinflow or by the CLI itself.
    pub was_asked_again: bool,
    guard: DoomLoopGuard,
    max_turns: u32,
    turns: u32,

    /// This and the following are of the latest process.
    pub bill: Bill<'a>,
    pub end: Option<ProcessEnd>,
    /// When a usage limit ends, if an event has said so.
    pub limit_end: Option<Timestamp>,
    fatal_retries: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ProcessEnd {
    /// The model's last reply is whole. It may still hold no answer.
    Finished,
    /// The last reply says that more was to follow.
    Unfinished,
    /// The last reply was cut at the length limit.
    Cut,
    UsageLimit {
        until: Timestamp,
        cause: String,
    },
    /// The agent has failed, or was cancelled.
    Stopped(Ending),
}

impl ProcessEnd {
    /// Whether the process must be ended without waiting for it.
    pub fn is_stopped(&self) -> bool {
        matches!(self, Self::Stopped(_) | Self::UsageLimit { .. })
    }
}

impl<'a> Observed<'a> {
    pub fn new(
        route: &'a Route<'a>,
        context: &'a ToolContext,
        supervisor: &'a dyn Supervisor,
        max_turns: u32,
    ) -> Self {
        Self {
            route,
            context,
            supervisor,
            transcript: Vec::new(),
            answer: AnswerSoFar::default(),
            was_asked_again: false,
            guard: DoomLoopGuard::default(),
            max_turns,
            turns: 0,
            bill: Bill::new(route, supervisor),
            end: None,
            limit_end: None,
            fatal_retries: 0,
        }
    }

    pub fn begin_process(&mut self) {
        self.bill = Bill::new(self.route, self.supervisor);
        (self.end, self.limit_end, self.fatal_retries) = (None, None, 0);
    }

    pub fn record(&mut self, message: Message) {
        self.supervisor.report(Progress::Message(&message));
        self.transcript.push(message);
    }

    /// Records the model's words, and returns them.
    pub fn record_words<'t>(&mut self, text: &'t Value) -> &'t str {
        let text = text.as_str().unwrap_or_default();
        if !text.is_empty() {
            self.supervisor.report(Progress::Text(text));
            self.record(Message::assistant(text));
        }
        text
    }

    pub fn record_call(&mut self, call: ToolCall) {
        self.record(Message::Assistant(AssistantMessage {
            calls: vec![call],
            ..AssistantMessage::default()
        }));
    }

    /// The call with this id, if it is one of the CLI's own. Lent ones have ids of their own.
    pub fn own_call(&self, id: &str) -> Option<ToolCall> {
        let mut calls = self.transcript.iter().rev().filter_map(|message| match message {
            Message::Assistant(message) => message.calls.first(),
            _ => None,
        });
        calls.find(|call| call.id == id).cloned()
    }

    pub fn record_result(&mut self, call: ToolCall, result: Message) {
        let is_looping = self.guard.trips(&[call], std::slice::from_ref(&result));
        self.record(result);
        if is_looping {
            self.stop(Ending::DoomLoop);
        }
    }

    pub fn record_lent_result(&mut self, call: ToolCall, result: Message) {
        self.record_result(call, result);
        if !self.route.program.reports_turns {
            self.count_turn();
        }
    }

    /// Counts a turn that called tools.
    pub fn count_turn(&mut self) {
        self.turns += 1;
        if self.turns >= self.max_turns {
            self.hit_turn_cap();
        }
    }

    pub fn hit_turn_cap(&mut self) {
        self.stop(Ending::TurnCap(self.max_turns));
    }

    /// The first reason to stop stands.
    pub fn end_with(&mut self, end: ProcessEnd) {
        if !self.end.as_ref().is_some_and(ProcessEnd::is_stopped) {
            self.end = Some(end);
        }
    }

    pub fn stop(&mut self, ending: Ending) {
        self.end_with(ProcessEnd::Stopped(ending));
    }

    /// The CLIs retry even a bad key. One retry is let pass, since it may follow a refreshed sign-in.
    pub fn retrying(&mut self, status: Option<u64>, message: &str, delay: Duration) {
        self.supervisor.report(Progress::Waiting { delay, cause: message });
        if classify(status, message).ends_the_run() {
            self.fatal_retries += 1;
            if self.fatal_retries > 1 {
                self.fail(status, message);
            }
        }
    }

    pub fn fail(&mut self, status: Option<u64>, message: &str) {
        let program = self.route.program;
        let line = message.split_whitespace().collect::<Vec<_>>().join(" ");
        let cause = format!("{}: {}", program.provider, line.trim_end_matches('.'));
        let kind = match self.limit_end {
            Some(_) if status == Some(429) => FaultKind::QuotaExhausted,
            _ => classify(status, message),
        };
        if kind == FaultKind::QuotaExhausted
            && let Some(until) = self
                .limit_end
                .or_else(|| limit_end(message))
                .or_else(|| limit_end_in_words(message, Timestamp::now(), TimeZone::system()))
        {
            return self.end_with(ProcessEnd::UsageLimit { until, cause });
        }
        self.stop(match kind {
            FaultKind::BadKey | FaultKind::Forbidden => {
                Ending::Fatal(format!("{cause}. Sign in with `{}`, or check its key", program.sign_in))
            }
            FaultKind::NotFound => Ending::Fatal(format!("{cause}. Check --model or opts.model")),
            FaultKind::Unreachable => Ending::Fatal(format!("{cause}. Check the network, and its address")),
            kind if kind.ends_the_run() => Ending::Fatal(cause),
            kind if kind.is_retried() => Ending::ProviderFailed(cause),
            _ => Ending::Failed(cause),
        });
    }
}
