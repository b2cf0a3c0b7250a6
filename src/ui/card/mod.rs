//! The live card of one run.

mod batch;
mod feed;
pub mod parts;
pub mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::time::Instant;

use self::batch::Batch;
pub use self::feed::Feed;
use super::panel::RunsPanel;
use super::rows::Row;
use super::theme::Look;
use crate::run::{CancellationToken, RunId, RunState, RunStore};

pub struct Card {
    state: RunState,
    batches: Receiver<Batch>,
    began: Instant,
    has_ended: Arc<AtomicBool>,
    store: RunStore,
    cancel: CancellationToken,
}

impl Card {
    /// Applies the events that have come since the last frame.
    pub fn catch_up(&mut self) {
        // The run waits for this frame before it can fold the card, and needs none of the rest.
        for batch in self.batches.try_iter().take_while(|_| !self.has_ended.load(Relaxed)) {
            batch.apply_to(&mut self.state);
        }
        self.state.elapsed_ms = self.began.elapsed().as_millis() as u64;
    }

    /// `way_to_panel` is what to press or type to see every agent.
    pub fn rows(&self, way_to_panel: &str, look: Look) -> Vec<Row> {
        view::live(&self.state, self.cancel.is_cancelled(), way_to_panel, look)
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub fn panel(&self) -> RunsPanel {
        RunsPanel::over_card(self.store.clone(), RunId::parse(&self.state.info.run_id))
    }
}
