//! Gathers the engine's lines into batches, and has the disk keep them.

use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use tokio::task::JoinHandle;

use super::line::push_record;
use super::{Entry, EntryKind, Record, Replays, RunFiles};
use crate::run::StoreError;

/// Large enough to spread the cost of a write, small enough to stay in the processor's cache.
const BATCH_BYTES: usize = 64 << 10;

/// The default journal keeps nothing.
#[derive(Default)]
pub struct Journal {
    pub files: Option<Arc<RunFiles>>,
    buffer: Vec<u8>,
    next_entry: u64,
    /// The latest record, while further replays can still join it.
    open_replays: Option<Replays>,
    wants_sync: bool,
    has_synced: bool,
    syncing: Option<JoinHandle<Result<(), StoreError>>>,
}

impl Journal {
    /// The first lines of a journal.
    pub fn head(records: [Record; 2]) -> Vec<u8> {
        let mut head = Vec::new();
        records.iter().for_each(|record| push_record(&mut head, record));
        head
    }

    pub fn new(files: Arc<RunFiles>) -> Self {
        let mut journal = Self::default();
        journal.files = Some(files);
        journal
    }

    /// Gives the entry its number.
    #[inline]
    pub fn push_entry(&mut self, entry: &mut Entry<'_>) {
        self.close_replays();
        entry.entry = self.next_entry;
        self.next_entry += u64::from(entry.ending != EntryKind::Started);
        entry.push(&mut self.buffer);
    }

    /// The latest record, if it is of plain replays that another could join.
    #[inline]
    pub fn open_replays(&mut self) -> Option<&mut Replays> {
        self.open_replays.as_mut().filter(|replays| replays.path.is_none() && replays.names.is_none())
    }

    pub fn push_replays(&mut self, replays: Replays) {
        self.close_replays();
        self.open_replays = Some(replays);
    }

    #[inline]
    fn close_replays(&mut self) {
        if self.open_replays.is_some() {
            push_record(&mut self.buffer, &self.open_replays.take().map(Record::Replays));
        }
    }

    /// The order of events among replays does not matter, so this leaves their record open.
    pub fn push(&mut self, record: &impl Serialize) {
        push_record(&mut self.buffer, record);
    }

    pub fn has_full_batch(&self) -> bool {
        self.buffer.len() >= BATCH_BYTES
    }

    /// Hands what was pushed to the kernel, where the death of this process cannot lose it.
    pub fn write(&mut self) -> Result<(), StoreError> {
        self.hand_over();
        self.files.as_ref().map_or(Ok(()), |files| files.take_failure())
    }

    /// As [`Self::write`], but leaves a failure for that to report.
    pub fn hand_over(&mut self) {
        self.close_replays();
        if let Some(files) = self.files.as_ref().filter(|_| !self.buffer.is_empty()) {
            files.append_lines(&self.buffer);
        }
        self.buffer.clear();
    }

    /// Says that something was pushed that would cost time or money to get again.
    pub fn want_sync(&mut self) {
        self.wants_sync = true;
    }

    /// Starts a sync of what has been written, on another thread, unless one is under way.
    pub fn sync_in_background(&mut self) -> Result<(), StoreError> {
        if let Some(syncing) = &mut self.syncing {
            let Some(synced) = syncing.now_or_never() else { return Ok(()) };
            self.syncing = None;
            synced.unwrap_or(Ok(()))?;
        }
        if let Some(files) = self.files.clone().filter(|_| std::mem::take(&mut self.wants_sync)) {
            let is_first = !std::mem::replace(&mut self.has_synced, true);
            self.syncing = Some(tokio::task::spawn_blocking(move || files.sync(is_first)));
        }
        Ok(())
    }

    /// Writes, waits for the syncs that are due, and lets go of the lock.
    pub async fn close(&mut self) -> Result<(), StoreError> {
        let closed = self.write_and_sync().await;
        self.files.take().inspect(|files| files.release());
        closed
    }

    async fn write_and_sync(&mut self) -> Result<(), StoreError> {
        self.write()?;
        self.files.as_ref().map_or(Ok(()), |files| files.restore(true))?;
        self.sync_in_background()?;
        while let Some(syncing) = self.syncing.take() {
            syncing.await.unwrap_or(Ok(()))?;
            self.sync_in_background()?;
        }
        Ok(())
    }
}

/// A run that is dropped is over, even if a step's thread still holds its files.
impl Drop for Journal {
    fn drop(&mut self) {
        self.files.take().inspect(|files| files.release());
    }
}
