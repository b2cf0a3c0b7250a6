//! The open files of a live run, which any thread may append to.
//!
//! Each stays open, as do those of the earlier runs of its chain. So whatever is deleted while the
//! run lives, as by `git clean`, can be written again.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use super::artifact_folder::ArtifactFolder;
use super::line::push_record;
use super::transcripts::transcript_line;
use super::{Chain, Record, chain_of};
use crate::agent::Message;
use crate::agent::tools::Workspace;
use crate::agent::tools::footprint::{HistoryRecord, HistorySink, ProgressLine};
use crate::run::places::{RunPaths, create_ignored_folder, create_private_file, is_at, open_unless_link};
use crate::run::{RunId, StoreError};

/// Linux backs a write of megabytes with huge pages, which are slow to get on a virtual machine.
const LARGEST_WRITE: usize = 256 << 10;
/// A folder's time can miss a deletion, so each file is looked for this often.
const THOROUGH_CHECKS: Duration = Duration::from_secs(1);

pub struct RunFiles {
    places: RunPaths,
    id: RunId,
    workspace: Workspace,
    has_progress: AtomicBool,
    open: Mutex<OpenFiles>,
}

struct OpenFiles {
    journal: OpenFile,
    /// Made for the first line.
    transcripts: Option<OpenFile>,
    /// Those that are only read.
    others: Vec<OpenFile>,
    artifacts: ArtifactFolder,
    /// After a write has failed there are no more, since what followed a torn line would be lost with it.
    has_failed: bool,
    unreported: Option<StoreError>,
    folder_time: Option<SystemTime>,
    checked: Instant,
}

struct OpenFile {
    path: PathBuf,
    file: Arc<File>,
}

impl OpenFile {
    /// The file appears locked and with its content, or not at all.
    fn create(path: PathBuf, draft: &Path, mut content: impl io::Read) -> io::Result<Self> {
        let mut file = create_private_file(draft)?;
        // Where the file system has no locks, the run still works, and reads as running.
        let _ = file.lock();
        let made = io::copy(&mut content, &mut file).and_then(|_| std::fs::rename(draft, &path));
        made.inspect_err(|_| drop(std::fs::remove_file(draft)))?;
        Ok(Self { path, file: Arc::new(file) })
    }

    fn append(&self, bytes: &[u8]) -> Result<(), StoreError> {
        let written = bytes.chunks(LARGEST_WRITE).try_for_each(|piece| (&*self.file).write_all(piece));
        written.map_err(StoreError::at(&self.path))
    }

    fn restore(&mut self, draft: &Path, is_locked: bool) -> io::Result<()> {
        if is_at(&self.file, &self.path) {
            return Ok(());
        }
        (&*self.file).rewind()?;
        let restored = Self::create(self.path.clone(), draft, &*self.file)?;
        if !is_locked {
            restored.file.unlock()?;
        }
        *self = restored;
        Ok(())
    }
}

impl RunFiles {
    /// `head` is the first lines of the journal.
    pub fn create(
        places: &RunPaths,
        id: &RunId,
        workspace: &Workspace,
        head: &[u8],
        chain: Option<&Chain>,
    ) -> Result<Arc<Self>, StoreError> {
        let (folder, path) = (places.runs(), places.journal(id));
        workspace
            .real_root()
            .map_err(|error| StoreError::at(&folder)(io::Error::other(error.to_string())))?;
        create_ignored_folder(&folder).map_err(StoreError::at(&folder))?;
        // Of two resumes that start together, the second must see the first.
        let turn = chain.and_then(|_| File::open(&folder).ok()).filter(|folder| folder.lock().is_ok());
        let earlier: Vec<&RunId> = chain.iter().flat_map(|chain| &chain.runs).map(|run| &run.id).collect();
        if let Some(chain) = chain
            && let Some(rival) =
                chain_of(places, &chain.first_run)?.into_iter().find(|run| !earlier.contains(&run))
        {
            return Err(StoreError::Live(rival));
        }
        let journal =
            OpenFile::create(path.clone(), &places.draft(id), head).map_err(StoreError::at(&path))?;
        drop(turn.map(|folder| folder.unlock()));

        let open = |path: PathBuf| Some(OpenFile { file: Arc::new(open_unless_link(&path).ok()?), path });
        let of_run = |run: &&RunId| {
            [places.journal(run), places.retired_journal(run), places.transcripts(run), places.listing(run)]
        };
        let open = Mutex::new(OpenFiles {
            journal,
            transcripts: None,
            others: earlier.iter().flat_map(of_run).filter_map(open).collect(),
            artifacts: ArtifactFolder::new(
                places.artifacts(id),
                earlier.last().map(|run| places.artifacts(run)),
            ),
            has_failed: false,
            unreported: None,
            folder_time: None,
            checked: Instant::now(),
        });
        let (places, id, workspace) = (places.clone(), id.clone(), workspace.clone());
        Ok(Arc::new(Self { places, id, workspace, has_progress: false.into(), open }))
    }

    fn open(&self) -> MutexGuard<'_, OpenFiles> {
        crate::lock(&self.open)
    }

    /// A failure is kept for [`Self::take_failure`], since a tool's thread cannot end the run.
    fn write(&self, write: impl FnOnce(&mut OpenFiles) -> Result<(), StoreError>) {
        let open = &mut *self.open();
        if !open.has_failed
            && let Err(error) = write(open)
        {
            (open.has_failed, open.unreported) = (true, Some(error));
        }
    }

    pub fn take_failure(&self) -> Result<(), StoreError> {
        self.open().unreported.take().map_or(Ok(()), Err)
    }

    /// Hands whole lines to the kernel, where the death of this process cannot lose them.
    pub fn append_lines(&self, lines: &[u8]) {
        self.write(|open| open.journal.append(lines));
    }

    pub fn append_record(&self, record: &Record) {
        let mut line = Vec::new();
        push_record(&mut line, record);
        self.append_lines(&line);
    }

    pub fn append_progress(&self, agent: usize, line: &ProgressLine<&Message>) {
        self.has_progress.fetch_or(matches!(line, ProgressLine::Message(Message::Assistant(_))), Relaxed);
        let line = transcript_line(agent, line);
        self.write(|open| match &open.transcripts {
            Some(transcripts) => transcripts.append(&line),
            None => self
                .add_file(open, self.places.transcripts(&self.id), &line)
                .map(|file| open.transcripts = Some(file)),
        });
    }

    /// Whether a model has taken a turn.
    pub fn has_progress(&self) -> bool {
        self.has_progress.load(Relaxed)
    }

    fn add_file(&self, open: &mut OpenFiles, path: PathBuf, content: &[u8]) -> Result<OpenFile, StoreError> {
        let restored = self.restore_in(open, true);
        let made =
            restored.and_then(|()| OpenFile::create(path.clone(), &self.places.draft(&self.id), content));
        made.map_err(StoreError::at(&path))
    }

    pub fn publish(&self, name: &str, contents: &str) -> Result<(), StoreError> {
        let artifacts = &mut self.open().artifacts;
        let published = self.check_workspace().and_then(|()| artifacts.publish(name, contents.as_bytes()));
        published.map_err(StoreError::at(&artifacts.path.join(name)))
    }

    /// Nothing may be made at the old path of a workspace that has moved.
    fn check_workspace(&self) -> io::Result<()> {
        self.workspace.real_root().map(drop).map_err(|error| io::Error::other(error.to_string()))
    }

    /// Writes again whatever has been deleted. If that fails, the next call tries again.
    pub fn restore(&self, thorough: bool) -> Result<(), StoreError> {
        // The files have moved with the workspace.
        if self.check_workspace().is_err() {
            return Ok(());
        }
        self.restore_in(&mut self.open(), thorough).map_err(StoreError::at(&self.places.runs()))
    }

    fn restore_in(&self, open: &mut OpenFiles, thorough: bool) -> io::Result<()> {
        self.check_workspace()?;
        let (folder, draft) = (self.places.runs(), self.places.draft(&self.id));
        let thorough = thorough || open.checked.elapsed() > THOROUGH_CHECKS;
        let folder_time = folder.metadata().and_then(|metadata| metadata.modified()).ok();
        if thorough || folder_time.is_none() || folder_time != open.folder_time {
            create_ignored_folder(&folder)?;
            open.others
                .iter_mut()
                .chain(&mut open.transcripts)
                .try_for_each(|file| file.restore(&draft, false))?;
            open.journal.restore(&draft, true)?;
            open.folder_time = folder_time;
        }
        if thorough {
            open.checked = Instant::now();
        }
        open.artifacts.restore(thorough)
    }

    /// If the process is killed, the journal's time says until when its commands were running.
    pub fn show_life(&self) {
        let _ = self.open().journal.file.set_modified(SystemTime::now());
    }

    /// Waits until the disk has what was written. The first time, that includes the files' names.
    pub fn sync(&self, is_first: bool) -> Result<(), StoreError> {
        if is_first {
            // Not every file system can sync a folder.
            let _ = File::open(self.places.runs()).and_then(|folder| folder.sync_all());
        }
        let journal = self.open().journal.file.clone();
        journal.sync_data().map_err(StoreError::at(&self.places.journal(&self.id)))
    }

    /// Says that the run lives no longer.
    pub fn release(&self) {
        let open = &mut *self.open();
        // A child between its fork and its exec would otherwise hold the lock a little longer.
        let _ = open.journal.file.unlock();
        open.has_failed = true;
    }
}

/// The workspace's tracker holds this, and the files hold the workspace.
impl HistorySink for std::sync::Weak<RunFiles> {
    fn append(&self, records: &[HistoryRecord]) {
        let mut lines = Vec::new();
        records
            .iter()
            .for_each(|record| push_record(&mut lines, &Record::History { record: record.clone() }));
        self.upgrade().inspect(|files| files.append_lines(&lines));
    }

    fn store_listing(&self, listing: &[u8]) {
        let Some(files) = self.upgrade() else { return };
        let path = files.places.listing(&files.id);
        files.write(|open| files.add_file(open, path, listing).map(|file| open.others.push(file)));
    }
}
