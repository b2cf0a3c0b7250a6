//! Appends to a run's journal, and holds the lock that says the run is alive.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use tokio::task::JoinHandle;

use super::line::push_record;
use super::{Header, NewEntry, Record, ReplayedRecord, Script};
use crate::run::places::{Places, create_ignored_folder, create_private_file};
use crate::run::replay::Replay;
use crate::run::{RunId, StoreError};

/// Large enough to spread the cost of a write, small enough to stay in the processor's cache.
const BATCH_BYTES: usize = 64 << 10;

/// The default journal keeps nothing.
#[derive(Default)]
pub struct Journal {
    /// None once a write has failed, since whatever followed a torn line would be lost with it.
    file: Option<Arc<File>>,
    path: PathBuf,
    buffer: Vec<u8>,
    next_entry: u64,
    wants_sync: bool,
    has_synced: bool,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Journal {
    /// The journal appears locked and with every result of the runs before it, or not at all.
    pub fn create(
        places: &Places,
        id: &RunId,
        header: Header,
        script: Script,
        replay: Option<&Replay>,
    ) -> Result<Self, StoreError> {
        let (folder, draft, path) = (places.runs(), places.draft(id), places.journal(id));
        create_ignored_folder(&folder).map_err(StoreError::at(&folder))?;
        let file = create_private_file(&draft).map_err(StoreError::at(&path))?;
        let next_entry = header.first_entry;
        let mut buffer = Vec::new();
        push_record(&mut buffer, &Record::Run(header));
        push_record(&mut buffer, &Record::Script(script));
        let mut begin = || {
            // Where the file system has no locks, the run still works, and reads as running.
            let _ = file.lock();
            (&file).write_all(&buffer)?;
            buffer.clear();
            if let Some(replay) = replay {
                let mut writer = BufWriter::with_capacity(BATCH_BYTES, &file);
                replay.carry(&mut writer)?;
                writer.flush()?;
                push_record(&mut buffer, &Record::Carried);
            }
            std::fs::rename(&draft, &path)
        };
        if let Err(error) = begin() {
            let _ = std::fs::remove_file(&draft);
            return Err(StoreError::at(&path)(error));
        }
        Ok(Self { file: Some(Arc::new(file)), path, buffer, next_entry, ..Self::default() })
    }

    pub fn push_entry(&mut self, entry: &NewEntry<'_>) {
        entry.push(&mut self.buffer, self.next_entry);
        self.next_entry = self.next_entry.saturating_add(1);
    }

    pub fn push_replayed(&mut self, record: &ReplayedRecord<&str>) {
        record.push(&mut self.buffer);
    }

    pub fn push(&mut self, record: &impl Serialize) {
        push_record(&mut self.buffer, record);
    }

    pub fn has_full_batch(&self) -> bool {
        self.buffer.len() >= BATCH_BYTES
    }

    /// Hands what was pushed to the kernel, where the death of this process cannot lose it.
    pub fn write(&mut self) -> Result<(), StoreError> {
        let written = self.file.as_deref().map_or(Ok(()), |mut file| file.write_all(&self.buffer));
        self.buffer.clear();
        self.check(written)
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
            self.check(synced.unwrap_or(Ok(())))?;
        }
        if let Some(file) = self.file.clone().filter(|_| std::mem::take(&mut self.wants_sync)) {
            let is_first = !std::mem::replace(&mut self.has_synced, true);
            let folder = self.path.parent().filter(|_| is_first).map(PathBuf::from);
            self.syncing = Some(tokio::task::spawn_blocking(move || {
                // Not every file system can sync a folder.
                let _ = folder.map(|folder| File::open(folder)?.sync_all());
                file.sync_data()
            }));
        }
        Ok(())
    }

    /// Writes, waits for the syncs that are due, and lets go of the lock.
    pub async fn close(&mut self) -> Result<(), StoreError> {
        self.write()?;
        self.sync_in_background()?;
        while let Some(syncing) = self.syncing.take() {
            let synced = syncing.await.unwrap_or(Ok(()));
            self.check(synced)?;
            self.sync_in_background()?;
        }
        // A child between its fork and its exec would otherwise hold the lock a little longer.
        let _ = self.file.take().map(|file| file.unlock());
        Ok(())
    }

    fn check(&mut self, result: io::Result<()>) -> Result<(), StoreError> {
        result.map_err(|error| {
            self.file = None;
            StoreError::at(&self.path)(error)
        })
    }
}
