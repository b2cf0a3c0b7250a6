//! Raises a run's card, carries its events there, and folds it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use super::batch::Batch;
use super::{Card, view};
use crate::run::{CancellationToken, Event, EventSink, Outcome, RunState, RunStore};
use crate::ui::ending::{Shown, set_shown};
use crate::ui::rows::{hang, row, styled};
use crate::ui::scene::Scene;
use crate::ui::stage::Stage;
use crate::ui::text::notice;
use crate::ui::theme::WAITING;

pub struct Feed {
    stage: &'static Stage,
    store: RunStore,
    cancel: CancellationToken,
    /// The run's title, phases and log, for the folded card.
    outline: RunState,
    batch: Batch,
    batches: Option<Sender<Batch>>,
    has_ended: Arc<AtomicBool>,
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
        self.remove_card(|scene| scene.print(view::folded(&self.outline, outcome, ms, scene.look())));
        set_shown(Shown::Card);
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
                        row![notice(message)],
                        scene.look().width,
                    ));
                });
            }
            Event::Phase { .. } | Event::Log { .. } => self.outline.apply(ms, event),
            _ => {}
        }
        self.batch.push(ms, event);
        if self.batch.is_full() {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if let Some(batches) = self.batches.as_ref().filter(|_| !self.batch.is_empty()) {
            let _ = batches.send(self.batch.take());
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
