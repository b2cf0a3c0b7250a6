//! The runs of a workspace, as any process may list, read, steer and remove them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::journal::{Record, Recorded, VERSION, check_version, lines};
use super::places::{JOURNAL_SUFFIX, Places, TRANSCRIPTS_SUFFIX, open_unless_link, unix_ms};
use super::stored_run::is_held;
use super::watch::TICK;
use super::{Event, Launch, Outcome, RunId, RunInfo, RunSummary, Script, Status, StoredRun, Timed, approval};

/// Why a stored run cannot be found or used. `Display` says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// No run goes by this name.
    #[error("there is no run {0:?} in this folder; `kinflow runs list` shows the runs")]
    Unknown(String),
    /// This prefix, and how many ids begin with it.
    #[error("{0:?} begins the ids of {1} runs; give more of it")]
    Ambiguous(String, usize),
    /// The run's journal has this later version of the format.
    #[error(
        "the journal of run {0} has version {1}, and this kinflow reads up to version {VERSION}; upgrade kinflow"
    )]
    Newer(RunId, u64),
    /// The run cannot be cancelled.
    #[error("run {0} is not running: it is {1}")]
    NotRunning(RunId, Status),
    /// The run has no question open.
    #[error("run {0} is not waiting for approval: it is {1}")]
    NotWaiting(RunId, Status),
    /// Somebody else answered the run's question first.
    #[error("run {0} already has a decision, and the first one stands")]
    Decided(RunId),
    /// A file of the run cannot be read or written.
    #[error("cannot use {}: {source}{}", path.display(), advice_on(source))]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
}

fn advice_on(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "; runs are kept there, so you must be able to read and write it"
        }
        _ => "",
    }
}

impl From<StoreError> for String {
    fn from(error: StoreError) -> Self {
        error.to_string()
    }
}

impl StoreError {
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { path: path.to_owned(), source }
    }
}

#[derive(Clone, Debug)]
pub struct RunStore {
    pub(super) places: Places,
}

#[derive(Debug, Default, Serialize)]
pub struct Cleaned {
    pub removed: Vec<RunId>,
    pub kept: usize,
}

impl RunStore {
    pub fn new(workspace: impl Into<PathBuf>, state_folder: Option<PathBuf>) -> Self {
        Self { places: Places { workspace: workspace.into(), state_folder } }
    }

    /// The newest first.
    pub fn ids(&self) -> Result<Vec<RunId>, StoreError> {
        self.ids_of(JOURNAL_SUFFIX)
    }

    fn ids_of(&self, suffix: &str) -> Result<Vec<RunId>, StoreError> {
        let folder = self.places.runs();
        let files = match std::fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            files => files.map_err(StoreError::at(&folder))?,
        };
        let id_of = |file: io::Result<std::fs::DirEntry>| {
            RunId::parse(file.ok()?.file_name().to_str()?.strip_suffix(suffix)?)
        };
        let mut ids: Vec<RunId> = files.filter_map(id_of).collect();
        ids.sort_unstable_by(|one, other| other.cmp(one));
        Ok(ids)
    }

    /// Takes an id, a unique prefix of one, or `last`: the newest run that was not rejected.
    pub fn resolve(&self, wanted: &str) -> Result<RunId, StoreError> {
        let unknown = || StoreError::Unknown(wanted.to_owned());
        if let Some(id) = RunId::parse(wanted) {
            return self.places.journal(&id).exists().then_some(id).ok_or_else(unknown);
        }
        let mut ids = self.ids()?;
        if wanted == "last" {
            let has_started =
                |id: &RunId| self.last_line(id).is_none_or(|run| run.status != Status::Rejected);
            // A run from the future, which a clone could bring, would be the last one for ever.
            let soon = unix_ms() + 60_000;
            return ids.into_iter().filter(|id| id.unix_ms() < soon).find(has_started).ok_or_else(unknown);
        }
        ids.retain(|id| !wanted.is_empty() && id.as_str().starts_with(wanted));
        match ids.len() {
            0 | 1 => ids.pop().ok_or_else(unknown),
            count => Err(StoreError::Ambiguous(wanted.to_owned(), count)),
        }
    }

    pub fn open(&self, id: &RunId) -> Result<StoredRun, StoreError> {
        StoredRun::open(&self.places, id)
    }

    /// What a run ran. Unless they are damaged, this reads only the first two lines of its journal.
    pub fn head(&self, id: &RunId) -> Result<(RunInfo, Option<Script>), StoreError> {
        let (path, mut head) = (self.places.journal(id), Vec::new());
        let mut journal = BufReader::new(open_unless_link(&path).map_err(StoreError::at(&path))?);
        for _ in 0..2 {
            journal.read_until(b'\n', &mut head).map_err(StoreError::at(&path))?;
        }
        check_version(id, &head)?;
        let mut records = lines(&head).filter_map(|line| serde_json::from_slice(&head[line]).ok());
        match (records.next(), records.next()) {
            (Some(Record::Run(header)), Some(Record::Script(script))) => {
                Ok((RunInfo { run_id: id.to_string(), ..header.info }, Some(script)))
            }
            _ => self.open(id).map(|run| (run.state.info, run.script)),
        }
    }

    /// For a run that has ended, this reads only the end of its journal.
    pub fn summary(&self, id: &RunId) -> Result<RunSummary, StoreError> {
        self.last_line(id).map_or_else(|| Ok(self.open(id)?.summary()), Ok)
    }

    /// How a run ended, or what is known of one that has not.
    pub fn outcome(&self, id: &RunId) -> Result<Outcome, StoreError> {
        match self.last_record(id, 2, r#"{"type":"run_ended","#) {
            Some(Record::Event(Timed { event: Event::RunEnded(outcome), .. })) => Ok(outcome.into_owned()),
            _ => Ok(self.open(id)?.outcome()),
        }
    }

    /// The summary that closes the journal of a run which has ended.
    pub fn last_line(&self, id: &RunId) -> Option<RunSummary> {
        let Record::End(summary) = self.last_record(id, 1, r#"{"type":"end","#)? else { return None };
        Some(RunSummary { info: RunInfo { run_id: id.to_string(), ..summary.info }, ..summary })
    }

    /// The record that begins with `opening`, if it is among the journal's last `count` lines.
    fn last_record(&self, id: &RunId, count: usize, opening: &str) -> Option<Record> {
        let file = open_unless_link(&self.places.journal(id)).ok()?;
        let (length, mut wanted) = (file.metadata().ok()?.len(), 2048);
        let tail = loop {
            let mut tail = vec![0; length.min(wanted) as usize];
            file.read_exact_at(&mut tail, length.saturating_sub(wanted)).ok()?;
            if wanted >= length || memchr::memchr_iter(b'\n', &tail).nth(count).is_some() {
                break tail;
            }
            wanted *= 8;
        };
        let rest = &tail[memchr::memmem::rfind(&tail, opening.as_bytes())?..];
        serde_json::from_slice(&rest[lines(rest).next()?]).ok()
    }

    /// The runs that began with the same run as this one, the oldest first.
    pub fn chain(&self, id: &RunId) -> Vec<RunSummary> {
        let first_of = |run: &RunSummary| run.info.first_run.clone().unwrap_or(run.info.run_id.clone());
        let first = self.summary(id).ok().as_ref().map(first_of);
        let runs = self.ids().unwrap_or_default().into_iter().rev().filter_map(|id| self.summary(&id).ok());
        runs.filter(|run| Some(first_of(run)) == first).collect()
    }

    /// The content of what a run published under this name.
    pub fn artifact(&self, id: &RunId, name: &str) -> io::Result<Vec<u8>> {
        if name.starts_with('.') || name.contains('/') {
            return Err(ErrorKind::NotFound.into());
        }
        let folder = self.places.artifacts(id);
        if folder.ancestors().take(3).any(Path::is_symlink) {
            return Err(io::Error::other("its folder is a symbolic link"));
        }
        let mut content = Vec::new();
        io::Read::read_to_end(&mut open_unless_link(&folder.join(name))?, &mut content)?;
        Ok(content)
    }

    pub fn is_alive(&self, id: &RunId) -> bool {
        open_unless_link(&self.places.journal(id)).is_ok_and(|journal| is_held(&journal))
    }

    /// Returns when the run has ended or its process has died.
    pub async fn wait(&self, id: &RunId) -> Result<Outcome, StoreError> {
        while self.is_alive(id) && self.last_line(id).is_none() {
            tokio::time::sleep(TICK / 4).await;
        }
        self.outcome(id)
    }

    /// Asks a run to stop, whichever process it is in.
    pub fn cancel(&self, id: &RunId) -> Result<(), StoreError> {
        let status = self.summary(id)?.status;
        if !status.is_live() {
            return Err(StoreError::NotRunning(id.clone(), status));
        }
        let request = self.places.cancel_request(id);
        match File::create_new(&request) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(StoreError::at(&request)(error)),
            _ => Ok(()),
        }
    }

    /// Answers the question that the run waits on now.
    pub fn decide(&self, id: &RunId, approved: bool) -> Result<(), StoreError> {
        let state = self.open(id)?.state;
        let pending = state.approval.ok_or_else(|| StoreError::NotWaiting(id.clone(), state.status))?;
        self.decide_question(id, pending.number, approved)
    }

    /// Answers the question that was shown, even if the run has gone on to another.
    pub fn decide_question(&self, id: &RunId, number: u32, approved: bool) -> Result<(), StoreError> {
        let folder = self.places.state_folder.as_deref().unwrap_or(Path::new("~"));
        let is_first =
            approval::decide(&self.places, id, number, approved).map_err(StoreError::at(folder))?;
        if is_first { Ok(()) } else { Err(StoreError::Decided(id.clone())) }
    }

    /// The endpoint and mode under which the user approved this script as this run.
    pub fn launch(&self, id: &RunId, script: &Script) -> Option<Launch> {
        Launch::load(&self.places, id, script)
    }

    /// Removes runs but for the `keep` newest, those younger than `older_than`, those that are
    /// alive, and whatever these still need. It never touches a worktree.
    pub fn clean(
        &self,
        keep: usize,
        older_than: Option<Duration>,
        is_dry_run: bool,
    ) -> Result<Cleaned, StoreError> {
        let is_young = |id: &RunId| {
            older_than.is_some_and(|age| u128::from(unix_ms().saturating_sub(id.unix_ms())) < age.as_millis())
        };
        let (mut needed_runs, mut needed_transcripts) = (BTreeSet::new(), BTreeSet::new());
        let mut cleaned = Cleaned::default();
        // A run needs only older ones, so one pass from the newest finds them all.
        for (position, id) in self.ids()?.into_iter().enumerate() {
            if position >= keep && !is_young(&id) && !needed_runs.contains(&id) && !self.is_alive(&id) {
                cleaned.removed.push(id);
                continue;
            }
            cleaned.kept += 1;
            if self.last_line(&id).is_none_or(|run| run.info.resumed_from.is_some()) {
                let recorded = Recorded::read(&self.places, &id)?;
                needed_transcripts
                    .extend((0..recorded.entries.len()).filter_map(|index| recorded.terms(index)?.origin));
                needed_runs.extend(recorded.relies_on);
                // What it carried is about to become the only copy.
                let _ = open_unless_link(&self.places.journal(&id)).and_then(|journal| journal.sync_data());
            }
        }
        if !is_dry_run {
            cleaned.removed.iter().try_for_each(|id| self.remove(id))?;
            self.remove_leftovers(&needed_transcripts)?;
        }
        Ok(cleaned)
    }

    fn remove(&self, id: &RunId) -> Result<(), StoreError> {
        for folder in [Some(self.places.artifacts(id)), self.places.trusted(id).ok()].iter().flatten() {
            unless_missing(folder, std::fs::remove_dir_all(folder))?;
        }
        for file in [self.places.cancel_request(id), self.places.journal(id)] {
            unless_missing(&file, std::fs::remove_file(&file))?;
        }
        Ok(())
    }

    /// Transcripts that no journal refers to, and the drafts of processes that died.
    fn remove_leftovers(&self, needed_transcripts: &BTreeSet<RunId>) -> Result<(), StoreError> {
        let is_orphan = |id: &RunId| !needed_transcripts.contains(id) && !self.places.journal(id).exists();
        let orphans = self.ids_of(TRANSCRIPTS_SUFFIX)?.into_iter().filter(is_orphan);
        // A draft is unlocked for an instant after it is made.
        let drafts = self
            .ids_of(".draft")?
            .into_iter()
            .filter(|id| unix_ms().saturating_sub(id.unix_ms()) > 3_600_000);
        let files =
            orphans.map(|id| self.places.transcripts(&id)).chain(drafts.map(|id| self.places.draft(&id)));
        files.into_iter().try_for_each(|file| unless_missing(&file, std::fs::remove_file(&file)))
    }
}

fn unless_missing(path: &Path, removed: io::Result<()>) -> Result<(), StoreError> {
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(StoreError::at(path)(error)),
        _ => Ok(()),
    }
}
