//! Carries a run's events to its card.
//!
//! A simulated agent takes about as long as folding its events into a state would. So the run's
//! thread only copies events into a batch, and the thread that draws does the folding.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use super::{Card, view};
use crate::run::{CancellationToken, Event, EventSink, Outcome, PhaseStatus, RunState, RunStore};
use crate::ui::ending::HAS_FOLDED;
use crate::ui::rows::{hang, row, styled};
use crate::ui::scene::Scene;
use crate::ui::stage::Stage;
use crate::ui::text::safe_line;
use crate::ui::theme::WAITING;

const EVENTS_IN_BATCH: usize = 1024;
/// More than a row can show.
const LONGEST_TEXT: usize = 1024;

pub struct Feed {
    stage: &'static Stage,
    store: RunStore,
    cancel: CancellationToken,
    /// The run's title and phases, for the folded card.
    outline: RunState,
    batch: Batch,
    batches: Option<Sender<Batch>>,
    has_ended: Arc<AtomicBool>,
}

#[derive(Default)]
pub struct Batch {
    events: Vec<(u64, Packed)>,
    texts: String,
}

/// The events that come by the thousand, with only what a card shows of them.
enum Packed {
    Queued { agent: usize, label: Range<u32> },
    Started(usize),
    Finished(usize),
    Replayed(usize),
    Log(Range<u32>),
    Other { json: Range<u32> },
}

impl Batch {
    fn keep(&mut self, text: &str) -> Range<u32> {
        let start = self.texts.len() as u32;
        self.texts.push_str(text);
        start..self.texts.len() as u32
    }

    fn push(&mut self, ms: u64, event: &Event<'_>) {
        let mut keep_start = |text: &str| self.keep(&text[..text.floor_char_boundary(LONGEST_TEXT)]);
        let packed = match event {
            Event::AgentQueued { agent, label, .. } => {
                Packed::Queued { agent: *agent, label: keep_start(label) }
            }
            Event::AgentStarted { agent, .. } => Packed::Started(*agent),
            Event::AgentFinished { agent, .. } => Packed::Finished(*agent),
            Event::AgentReplayed { agent, .. } => Packed::Replayed(*agent),
            Event::Log { message } => Packed::Log(keep_start(message)),
            other => Packed::Other { json: self.keep(&serde_json::to_string(other).unwrap_or_default()) },
        };
        self.events.push((ms, packed));
    }

    pub fn apply_to(self, state: &mut RunState) {
        let text = |range: Range<u32>| self.texts.get(range.start as usize..range.end as usize).unwrap_or("");
        for (ms, packed) in self.events {
            let (label, path, prompt) = Default::default();
            let event = match packed {
                Packed::Queued { agent, label } => {
                    Event::AgentQueued { agent, path, line: 0, label: text(label).into(), phase: None }
                }
                Packed::Started(agent) => Event::AgentStarted { agent, label, prompt, not_replayed: None },
                Packed::Finished(agent) => Event::AgentFinished { agent, label },
                Packed::Replayed(agent) => Event::AgentReplayed { agent, label },
                Packed::Log(message) => Event::Log { message: text(message).into() },
                Packed::Other { json } => match serde_json::from_str(text(json)) {
                    Ok(event) => event,
                    Err(_) => continue,
                },
            };
            state.apply(ms, &event);
        }
    }
}

impl Feed {
    pub fn new(stage: &'static Stage, store: RunStore, cancel: CancellationToken) -> Self {
        let (outline, batch, batches, has_ended) = Default::default();
        Self { stage, store, cancel, outline, batch, batches, has_ended }
    }

    fn raise_card(&mut self) {
        let (sender, batches) = channel();
        self.batches = Some(sender);
        let card = Card {
            state: self.outline.clone(),
            batches,
            began: Instant::now(),
            has_ended: self.has_ended.clone(),
            store: self.store.clone(),
            cancel: self.cancel.clone(),
        };
        self.stage.update(|scene| scene.cards.push(card));
    }

    fn remove_card(&self, then: impl FnOnce(&mut Scene)) {
        self.has_ended.store(true, Relaxed);
        self.stage.update(|scene| {
            scene.remove_card(|card| Arc::ptr_eq(&card.has_ended, &self.has_ended));
            then(scene);
        });
    }

    fn fold(&mut self, ms: u64, outcome: &Outcome) {
        self.batches = None;
        let phases = self.outline.trail.iter().filter(|phase| phase.status != PhaseStatus::Upcoming).count();
        let info = &self.outline.info;
        self.remove_card(|scene| scene.print(view::folded(info, outcome, phases, ms, scene.look())));
        HAS_FOLDED.store(true, Relaxed);
    }
}

impl EventSink for Feed {
    fn event(&mut self, ms: u64, event: &Event<'_>) {
        match event {
            Event::RunStarted(_) => {
                self.outline.apply(ms, event);
                return self.raise_card();
            }
            Event::RunEnded(outcome) => return self.fold(ms, outcome),
            Event::Notice { message } => {
                return self.stage.update(|scene| {
                    scene.print(hang(
                        row![styled("note: ", WAITING)],
                        row![safe_line(message)],
                        scene.look().width,
                    ));
                });
            }
            Event::Phase { .. } => self.outline.apply(ms, event),
            _ => {}
        }
        self.batch.push(ms, event);
        if self.batch.events.len() >= EVENTS_IN_BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if let Some(batches) = self.batches.as_ref().filter(|_| !self.batch.events.is_empty()) {
            let Batch { events, texts } = &self.batch;
            let next =
                Batch { events: Vec::with_capacity(events.len()), texts: String::with_capacity(texts.len()) };
            let _ = batches.send(std::mem::replace(&mut self.batch, next));
        }
    }
}

/// A run that was dropped, or that panicked, has no last event.
impl Drop for Feed {
    fn drop(&mut self) {
        if !self.has_ended.load(Relaxed) {
            self.remove_card(|_| {});
        }
    }
}
