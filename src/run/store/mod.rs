//! The runs of a workspace, as any process may list, read and remove them.

mod clean;

use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::journal::{Record, VERSION, chain_of, first_run_of, lines, read_head};
use super::places::{JOURNAL_SUFFIX, RunPaths, open_unless_link, unix_ms};
use super::watch::TICK;
use super::{Event, Launch, Outcome, RunId, RunInfo, RunSummary, Script, Status, StoredRun};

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
    /// This run is the one to resume, or a resume of it, and has not ended.
    #[error(
        "run {0} is still going, and a resume beside it would do its work twice; wait for it, or stop it with `kinflow runs cancel {0}`"
    )]
    Live(RunId),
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

impl StoreError {
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { path: path.to_owned(), source }
    }
}

#[derive(Clone, Debug)]
pub struct RunStore {
    pub(super) places: RunPaths,
}

impl RunStore {
    pub fn new(workspace: impl Into<PathBuf>, state_folder: Option<PathBuf>) -> Self {
        Self { places: RunPaths { workspace: workspace.into(), state_folder } }
    }

    /// The newest first.
    pub fn ids(&self) -> Result<Vec<RunId>, StoreError> {
        Ok(self.places.runs_with(&[JOURNAL_SUFFIX])?.into_iter().rev().collect())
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
        match read_head(&self.places, id, 2)? {
            (Some(header), Some(stored)) => {
                Ok((RunInfo { run_id: id.to_string(), ..header.info }, stored.whole(&self.places)))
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
        if let Some(Record::Event(timed)) = self.last_record(id, 2, r#"{"type":"run_ended","#)
            && let Event::RunEnded(outcome) = timed.event
            // With neither, the result is in an earlier journal.
            && (outcome.result.is_some() || outcome.error.is_some())
        {
            return Ok(outcome.into_owned());
        }
        Ok(self.open(id)?.outcome())
    }

    /// The summary that closes the journal of a run which has ended.
    pub fn last_line(&self, id: &RunId) -> Option<RunSummary> {
        let Record::End(summary) = self.last_record(id, 1, r#"{"type":"end","#)? else { return None };
        Some(RunSummary { info: RunInfo { run_id: id.to_string(), ..summary.info }, ..*summary })
    }

    /// The record that begins with `opening`, if it is among the journal's last `count` lines.
    fn last_record(&self, id: &RunId, count: usize, opening: &str) -> Option<Record> {
        let (_, file) = self.places.open_journal(id).ok()?;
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
        Record::parse(&rest[lines(rest).next()?])
    }

    /// The runs that began with the same run as this one, the oldest first.
    pub fn chain(&self, id: &RunId) -> Vec<RunSummary> {
        let runs = first_run_of(&self.places, id).and_then(|first| chain_of(&self.places, &first));
        let listed = runs.into_iter().flatten().filter(|id| self.places.journal(id).exists());
        listed.filter_map(|id| self.summary(&id).ok()).collect()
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
        open_unless_link(&folder.join(name))?.read_to_end(&mut content)?;
        Ok(content)
    }

    pub fn is_alive(&self, id: &RunId) -> bool {
        self.places.is_alive(id)
    }

    /// Returns when the run has ended or its process has died.
    pub async fn wait(&self, id: &RunId) -> Result<Outcome, StoreError> {
        while self.is_alive(id) && self.last_line(id).is_none() {
            tokio::time::sleep(TICK / 4).await;
        }
        self.outcome(id)
    }

    /// The endpoint and mode under which the user approved this script as this run.
    pub fn launch(&self, id: &RunId, script: &Script) -> Option<Launch> {
        Launch::load(&self.places, id, script)
    }
}
