//! Run ids, and where a run's files are.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, iter};

use serde::{Deserialize, Serialize};

use super::StoreError;

pub const ARTIFACTS: &str = ".kin/artifacts";
pub const JOURNAL_SUFFIX: &str = ".workflow.jsonl";
/// The journal of a run that was cleaned away, while a later run of its chain still needs it.
pub const RETIRED_SUFFIX: &str = ".retired.jsonl";
pub const LISTING_SUFFIX: &str = ".files";
pub const TRANSCRIPTS_SUFFIX: &str = ".transcripts.jsonl";

/// Crockford's base 32, which sorts as its numbers do.
const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// A run's name: nine digits of time and five random ones. Ids sort by age, and are safe in a path
/// or a branch name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    pub(super) const LENGTH: usize = 14;

    /// A new id.
    pub fn generate() -> Self {
        // Runs that one process starts within a millisecond still sort in order.
        static LATEST: AtomicU64 = AtomicU64::new(0);
        let now = unix_ms();
        LATEST.fetch_max(now, Ordering::Relaxed);
        let time = LATEST.fetch_add(1, Ordering::Relaxed);
        let time = (0..9).rev().map(|place| (time >> (5 * place)) as usize % 32);
        let mut dice = fastrand::Rng::with_seed(fastrand::u64(..) ^ u64::from(std::process::id()));
        let chance = iter::repeat_with(|| dice.usize(..32)).take(5);
        Self(time.chain(chance).map(|digit| char::from(DIGITS[digit])).collect())
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_valid = text.len() == Self::LENGTH && text.bytes().all(|byte| DIGITS.contains(&byte));
        is_valid.then(|| Self(text.to_owned()))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// When it was made.
    pub(super) fn unix_ms(&self) -> u64 {
        let value = |digit: u8| DIGITS.iter().position(|&known| known == digit).unwrap_or(0) as u64;
        self.0.bytes().take(9).fold(0, |time, digit| time * 32 + value(digit))
    }

    /// Relative to the workspace, as scripts and agents see it.
    pub(super) fn artifact_folder(&self) -> String {
        format!("{ARTIFACTS}/{self}")
    }
}

impl TryFrom<String> for RunId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a run id")
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

pub fn unix_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

#[derive(Clone, Debug)]
pub struct RunPaths {
    pub workspace: PathBuf,
    /// The user's state folder, where agents cannot write.
    pub state_folder: Option<PathBuf>,
}

impl RunPaths {
    pub fn runs(&self) -> PathBuf {
        self.workspace.join(".kin/runs")
    }

    pub fn journal(&self, id: &RunId) -> PathBuf {
        self.run_file(id, JOURNAL_SUFFIX)
    }

    pub fn retired_journal(&self, id: &RunId) -> PathBuf {
        self.run_file(id, RETIRED_SUFFIX)
    }

    /// Opens a run's journal, retired or not.
    pub fn open_journal(&self, id: &RunId) -> Result<(PathBuf, File), StoreError> {
        let open = |path: PathBuf| match open_unless_link(&path) {
            Ok(file) => Ok((path, file)),
            Err(error) => Err(StoreError::at(&path)(error)),
        };
        open(self.journal(id)).or_else(|error| open(self.retired_journal(id)).map_err(|_| error))
    }

    /// The runs that have a file with one of these suffixes, the oldest first.
    pub fn runs_with(&self, suffixes: &[&str]) -> Result<Vec<RunId>, StoreError> {
        let folder = self.runs();
        let files = match std::fs::read_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files.map_err(StoreError::at(&folder))?,
        };
        let id_of = |file: std::fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            RunId::parse(suffixes.iter().find_map(|suffix| name.strip_suffix(suffix))?)
        };
        let mut ids: Vec<RunId> = files.flatten().filter_map(id_of).collect();
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    /// The version of each of the workspace's files, as the run first found them.
    pub fn listing(&self, id: &RunId) -> PathBuf {
        self.run_file(id, LISTING_SUFFIX)
    }

    /// A run holds the lock on its journal for as long as it lives.
    pub fn is_alive(&self, id: &RunId) -> bool {
        open_unless_link(&self.journal(id)).is_ok_and(|journal| is_locked(&journal))
    }

    /// A file until its content is whole.
    pub fn draft(&self, id: &RunId) -> PathBuf {
        self.run_file(id, ".draft")
    }

    pub fn transcripts(&self, id: &RunId) -> PathBuf {
        self.run_file(id, TRANSCRIPTS_SUFFIX)
    }

    /// A run ends when this file appears.
    pub fn cancel_request(&self, id: &RunId) -> PathBuf {
        self.run_file(id, ".cancel")
    }

    pub fn artifacts(&self, id: &RunId) -> PathBuf {
        self.workspace.join(id.artifact_folder())
    }

    /// For what a project must not be able to forge: the launch record and decisions.
    pub fn trusted(&self, id: &RunId) -> io::Result<PathBuf> {
        let missing = || io::Error::other("there is no state folder: set HOME or XDG_STATE_HOME");
        Ok(self.state_folder.as_ref().ok_or_else(missing)?.join("runs").join(id.as_str()))
    }

    fn run_file(&self, id: &RunId, suffix: &str) -> PathBuf {
        self.workspace.join(format!(".kin/runs/{id}{suffix}"))
    }
}

pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Makes a private folder in `.kin` that hides itself from git. The rest of `.kin` is meant to be
/// committed, so a clone may bring a link that would send prompts and answers elsewhere.
pub fn create_ignored_folder(folder: &Path) -> io::Result<()> {
    if let Some(link) = folder.ancestors().take(2).find(|path| path.is_symlink()) {
        return Err(io::Error::other(format!(
            "{} is a symbolic link; make it a real folder",
            link.display()
        )));
    }
    create_private_folder(folder)?;
    let mut options = OpenOptions::new();
    let mut rules =
        options.append(true).create(true).custom_flags(libc::O_NOFOLLOW).open(folder.join(".gitignore"))?;
    if rules.metadata()?.len() == 0 {
        rules.write_all(b"*\n")?;
    }
    Ok(())
}

/// A link in a run's place could lead to a device that never ends.
pub fn open_unless_link(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW).open(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(path)
}

/// Writes a value as JSON. Nobody sees the file until it is complete.
pub fn write_whole(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().ok_or(io::ErrorKind::NotFound)?)?;
    draft.write_all(&serde_json::to_vec(value)?)?;
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}

pub fn is_locked(journal: &File) -> bool {
    match journal.try_lock_shared() {
        Ok(()) => journal.unlock().is_err(),
        Err(TryLockError::WouldBlock | TryLockError::Error(_)) => true,
    }
}

/// Whether `path` still leads to this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity =
        |metadata: io::Result<std::fs::Metadata>| metadata.ok().map(|each| (each.dev(), each.ino()));
    identity(file.metadata()) == identity(path.symlink_metadata())
}
