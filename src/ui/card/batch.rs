//! Events on their way from the run's thread to the one that draws.
//!
//! A simulated agent takes about as long as folding its events into a state would. So the run's
//! thread only packs them, with runs of like events as one, and the other does the folding.

use std::borrow::Cow;
use std::ops::Range;

use crate::agent::Usage;
use crate::run::{Event, RunState, StepKind};

const FULL_BYTES: usize = 16 << 10;
const FULL_EVENTS: usize = 1024;
/// More than a row can show.
const LONGEST_TEXT: usize = 1024;

#[derive(Default)]
pub struct Batch {
    events: Vec<(u64, Packed)>,
    /// The texts of the events, in their order.
    texts: String,
    text_lengths: Vec<u32>,
}

/// The events that come by the thousand keep only what a card shows of them.
enum Packed {
    Agents(Step, Range<usize>),
    Log,
    /// Any other event.
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Queued,
    Started,
    Finished,
    StartedAndFinished,
    Replayed,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.texts.len() >= FULL_BYTES || self.events.len() >= FULL_EVENTS
    }

    /// Leaves room for as much again.
    pub fn take(&mut self) -> Self {
        let next = Self {
            events: Vec::with_capacity(self.events.len()),
            texts: String::with_capacity(self.texts.len()),
            text_lengths: Vec::with_capacity(self.text_lengths.len()),
        };
        std::mem::replace(self, next)
    }

    pub fn push(&mut self, ms: u64, event: &Event<'_>) {
        match event {
            Event::AgentQueued { agent, kind: StepKind::Agent, label, .. } => {
                self.push_text(&label[..label.floor_char_boundary(LONGEST_TEXT)]);
                self.push_step(ms, Step::Queued, *agent);
            }
            Event::AgentStarted { agent, kind: StepKind::Agent, goes_on: false, .. } => {
                self.events.push((ms, Packed::Agents(Step::Started, *agent..agent + 1)))
            }
            Event::AgentFinished { agent, exit_code: None, .. } => {
                let started = self.events.pop_if(|(at, last)| {
                    *at == ms
                        && matches!(last, Packed::Agents(Step::Started, agents) if agents.start == *agent)
                });
                self.push_step(ms, started.map_or(Step::Finished, |_| Step::StartedAndFinished), *agent);
            }
            Event::AgentReplayed { agent, kind: StepKind::Agent, exit_code: None, saved, .. }
                if saved.total() == 0 =>
            {
                self.push_step(ms, Step::Replayed, *agent)
            }
            Event::Log { message } => {
                self.push_text(&message[..message.floor_char_boundary(LONGEST_TEXT)]);
                self.events.push((ms, Packed::Log));
            }
            other => {
                self.push_text(&serde_json::to_string(other).unwrap_or_default());
                self.events.push((ms, Packed::Json));
            }
        }
    }

    fn push_text(&mut self, text: &str) {
        self.texts.push_str(text);
        self.text_lengths.push(text.len() as u32);
    }

    fn push_step(&mut self, ms: u64, step: Step, agent: usize) {
        match self.events.last_mut() {
            Some((at, Packed::Agents(last, agents))) if (*at, *last, agents.end) == (ms, step, agent) => {
                agents.end += 1
            }
            _ => self.events.push((ms, Packed::Agents(step, agent..agent + 1))),
        }
    }

    pub fn apply_to(self, state: &mut RunState) {
        let (mut texts, mut lengths) = (self.texts.as_str(), self.text_lengths.into_iter());
        let mut next_text = || {
            let text;
            (text, texts) = texts.split_at(lengths.next().unwrap_or(0) as usize);
            text
        };
        for (ms, packed) in self.events {
            let mut apply = |event: Event<'_>| state.apply(ms, &event);
            match packed {
                Packed::Agents(step, agents) => {
                    agents.for_each(|agent| unpack(step, agent, &mut next_text, &mut apply));
                }
                Packed::Log => apply(Event::Log { message: next_text().into() }),
                Packed::Json => serde_json::from_str(next_text()).into_iter().for_each(apply),
            }
        }
    }
}

fn unpack<'a>(step: Step, agent: usize, label: impl FnOnce() -> &'a str, mut apply: impl FnMut(Event<'_>)) {
    const NONE: Cow<str> = Cow::Borrowed("");
    let (kind, exit_code) = (StepKind::Agent, None);
    if matches!(step, Step::Started | Step::StartedAndFinished) {
        apply(Event::AgentStarted {
            agent,
            kind,
            label: NONE,
            prompt: NONE,
            not_replayed: None,
            goes_on: false,
        });
    }
    match step {
        Step::Queued => {
            apply(Event::AgentQueued { agent, kind, path: NONE, line: 0, label: label().into(), phase: None })
        }
        Step::Finished | Step::StartedAndFinished => {
            apply(Event::AgentFinished { agent, label: NONE, exit_code })
        }
        Step::Replayed => {
            apply(Event::AgentReplayed { agent, kind, label: NONE, exit_code, saved: Usage::default() })
        }
        Step::Started => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn packing_changes_no_state() {
        const KINDS: [&str; 7] = [
            "agent_queued",
            "agent_started",
            "agent_finished",
            "agent_replayed",
            "agent_failed",
            "agent_activity",
            "log",
        ];
        let mut dice = fastrand::Rng::with_seed(9);
        for _ in 0..300 {
            let (mut direct, mut packed, mut batch) =
                (RunState::default(), RunState::default(), Batch::default());
            for index in 0..60 {
                let text = "é".repeat(dice.usize(..3));
                let event = json!({
                    "type": KINDS[dice.usize(..7).min(dice.usize(..7))], "agent": dice.usize(..3), "path": "", "line": 0,
                    "label": text, "prompt": "", "cause": text, "text": text, "message": text,
                    "kind": (["agent", "command"][dice.usize(..4) / 3]), "goes_on": dice.u8(..4) == 0,
                    "exit_code": (dice.u8(..4) == 0).then_some(1), "saved": {"input_tokens": dice.u8(..4) / 3},
                });
                let event = serde_json::from_value(event).unwrap();
                direct.apply(index / 8, &event);
                batch.push(index / 8, &event);
                if dice.u8(..10) == 0 || index == 59 {
                    batch.take().apply_to(&mut packed);
                    assert_eq!(json!(packed), json!(direct));
                }
            }
        }
    }
}
