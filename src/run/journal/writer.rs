//! Appends to a run's journal, and holds the lock that says the run is alive.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use futures::FutureExt;
use serde::Serialize;
use tokio::task::JoinHandle;

use super::line::push_record;
use super::{Header, NewEntry, Record, Recorded, ReplayedRecord, Script, VERSION};
use crate::run::places::{Places, create_ignored_folder, create_private_file};
use crate::run::replay::Replay;
use crate::run::{RunId, RunInfo, StoreError};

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
    carrying: Option<thread::JoinHandle<io::Result<()>>>,
    wants_sync: bool,
    has_synced: bool,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Journal {
    /// The journal appears locked and with its first lines, or not at all. Earlier results are then
    /// copied on another thread. Nothing follows them until they are whole, so a journal that ends
    /// among them has nothing of its own, and stands for the one before it.
    pub fn create(
        places: &Places,
        id: &RunId,
        info: RunInfo,
        script: Script,
        replay: Option<&Replay>,
    ) -> Result<Self, StoreError> {
        let (folder, draft, path) = (places.runs(), places.draft(id), places.journal(id));
        create_ignored_folder(&folder).map_err(StoreError::at(&folder))?;
        let file = Arc::new(create_private_file(&draft).map_err(StoreError::at(&path))?);
        let next_entry = replay.map_or(0, |replay| replay.recorded.next_entry);
        let mut head = Vec::new();
        push_record(&mut head, &Record::Run(Header { version: VERSION, info, first_entry: next_entry }));
        push_record(&mut head, &Record::Script(script));
        // Where the file system has no locks, the run still works, and reads as running.
        let _ = file.lock();
        if let Err(error) = Pieces(&file).write_all(&head).and_then(|()| std::fs::rename(&draft, &path)) {
            let _ = std::fs::remove_file(&draft);
            return Err(StoreError::at(&path)(error));
        }
        let carrying = replay.map(|replay| {
            let (file, recorded, entries) =
                (file.clone(), replay.recorded.clone(), replay.entries_to_carry());
            // Half a copy would only keep a full disk full.
            let take_back = move |file: &File| drop(file.set_len(head.len() as u64));
            thread::Builder::new()
                .spawn(move || carry(&recorded, entries, &file).inspect_err(|_| take_back(&file)))
        });
        let carrying = carrying.transpose().map_err(StoreError::at(&path))?;
        Ok(Self { file: Some(file), path, next_entry, carrying, ..Self::default() })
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
        self.buffer.len() >= BATCH_BYTES && self.carrying.as_ref().is_none_or(thread::JoinHandle::is_finished)
    }

    /// Hands what was pushed to the kernel, where the death of this process cannot lose it.
    pub fn write(&mut self) -> Result<(), StoreError> {
        if let Some(carrying) = self.carrying.take() {
            self.check(
                carrying
                    .join()
                    .unwrap_or_else(|_| Err(io::Error::other("copying the earlier results failed"))),
            )?;
        }
        let written = self.file.as_deref().map_or(Ok(()), |file| Pieces(file).write_all(&self.buffer));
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

fn carry(recorded: &Recorded, entries: Vec<usize>, file: &File) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BATCH_BYTES, Pieces(file));
    recorded.carry(entries.into_iter(), &mut writer)?;
    let mut last_line = Vec::new();
    push_record(&mut last_line, &Record::Carried);
    writer.write_all(&last_line)?;
    writer.flush()
}

/// Linux backs a write of megabytes with huge pages, which are slow to get on a virtual machine.
struct Pieces<'a>(&'a File);

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(4 * BATCH_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
