//! The folder that agents work in, and which paths in it they may name.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use tokio::sync::watch;

use super::footprint::{ChangeTracker, StepLog, digest};
use super::paths::{follow, write_beneath};
use super::protected::{has_protected_name, is_in_protected_place};
use super::{ToolError, ToolSettings};
use crate::lock;

/// Stands for the artifact folder of whichever run is looking.
pub(super) const ANY_RUNS_ARTIFACTS: &str = ".kin/artifacts/<run>";
pub(super) const FILE_READ: &str = "file";
pub(super) const UNSEEN_READS: &str = "workspace";
/// Its subject is `NAME:HOME`, since the user's home folder has profiles too.
pub(super) const PROFILE_USED: &str = "profile";
pub(super) const SETUP: &str = "setup";
/// A read that never holds.
pub(super) const WORKERS_MODE: &str = "workers-mode";

/// The folder that agents work in, as one step of a run sees it. Making one touches no file.
#[derive(Clone, Debug)]
pub struct Workspace {
    root: PathBuf,
    /// This run's artifact folder, relative to the root.
    artifacts: Option<String>,
    /// The artifact folders of earlier runs that stand for this run's.
    old_artifacts: Vec<String>,
    write_log: Option<PathBuf>,
    programs: Option<PathBuf>,
    step: Arc<StepLog>,
    shared: Arc<Shared>,
}

/// What all the steps in one folder share.
#[derive(Debug, Default)]
struct Shared {
    opened: OnceLock<Opened>,
    /// None in a worktree, whose changes git keeps, and outside a run.
    tracker: OnceLock<ChangeTracker>,
    needs_scan: AtomicBool,
    digests: Mutex<HashMap<String, Arc<OnceLock<String>>>>,
    one_edit_at_a_time: Mutex<()>,
    /// Each write and command under way holds a receiver.
    activity: watch::Sender<()>,
}

#[derive(Debug)]
struct Opened {
    real_root: PathBuf,
    folder: Dir,
    /// The device and the inode of `folder`.
    identity: (u64, u64),
}

impl Workspace {
    /// In the write log: any file may have been written.
    pub(crate) const ANY_FILE: &str = "/";

    /// With a `run_id`, tools can read that run's artifacts, `.kin/artifacts/<run_id>/`.
    pub fn new(root: impl Into<PathBuf>, run_id: Option<&str>) -> Self {
        Self {
            root: root.into(),
            artifacts: run_id.map(|run_id| format!(".kin/artifacts/{run_id}")),
            old_artifacts: Vec::new(),
            write_log: None,
            programs: None,
            step: Arc::default(),
            shared: Arc::default(),
        }
    }

    /// Before each write, the file tools append its relative path and a NUL to `log`.
    pub(crate) fn with_write_log(self, log: PathBuf) -> Self {
        Self { write_log: Some(log), ..self }
    }

    /// Commands find the programs in this folder before any others.
    pub(crate) fn with_programs(self, folder: PathBuf) -> Self {
        Self { programs: Some(folder), ..self }
    }

    pub(crate) fn programs(&self) -> Option<&Path> {
        self.programs.as_deref()
    }

    /// The same folder for one step, in whose log all that is read and done through it gathers.
    pub(crate) fn for_step(&self, step: Arc<StepLog>) -> Self {
        Self { step, ..self.clone() }
    }

    /// For a conversation that began in an earlier run, and names that run's artifacts.
    pub(crate) fn with_old_artifacts(self, old_artifacts: Vec<String>) -> Self {
        Self { old_artifacts, ..self }
    }

    fn with_own_artifacts(&self, text: &str) -> String {
        let replace = |text: String, old: &String| {
            self.artifact_folder().map_or(text.clone(), |own| text.replace(old, own))
        };
        self.old_artifacts.iter().filter(|old| text.contains(*old)).fold(text.to_owned(), replace)
    }

    pub(crate) fn step(&self) -> &Arc<StepLog> {
        &self.step
    }

    /// The tracker of this folder's changes, which `make` gives if there is none yet.
    pub(crate) fn track_changes(&self, make: impl FnOnce() -> ChangeTracker) -> &ChangeTracker {
        self.shared.tracker.get_or_init(make)
    }

    pub(crate) fn tracker(&self) -> Option<&ChangeTracker> {
        self.shared.tracker.get()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Says that the files may have changed.
    pub fn forget_digests(&self) {
        lock(&self.shared.digests).clear();
        self.shared.needs_scan.store(true, Relaxed);
    }

    pub(super) fn remembered_digest(&self, read: &str) -> Arc<OnceLock<String>> {
        Arc::clone(lock(&self.shared.digests).entry(read.to_owned()).or_default())
    }

    /// Whether [`Self::forget_digests`] was called since this was last asked.
    pub(super) fn take_need_for_scan(&self) -> bool {
        self.shared.needs_scan.swap(false, Relaxed)
    }

    /// Waits until no write or command of an abandoned tool call is left.
    pub async fn wait_until_quiet(&self) {
        self.shared.activity.closed().await;
    }

    pub(super) fn begin_activity(&self) -> watch::Receiver<()> {
        self.shared.activity.subscribe()
    }

    pub(super) fn artifact_folder(&self) -> Option<&str> {
        self.artifacts.as_deref()
    }

    pub(super) fn is_artifact(&self, relative: &Path) -> bool {
        self.artifact_folder().is_some_and(|folder| relative.starts_with(folder))
    }

    /// Takes the run id out of artifact paths, so that the next run finds the same text.
    pub(super) fn without_run_id(&self, text: &str) -> String {
        let text = self.with_own_artifacts(text);
        self.artifact_folder().map(|folder| text.replace(folder, ANY_RUNS_ARTIFACTS)).unwrap_or(text)
    }

    pub(super) fn with_run_id(&self, text: &str) -> String {
        text.replace(ANY_RUNS_ARTIFACTS, self.artifact_folder().unwrap_or(ANY_RUNS_ARTIFACTS))
    }

    pub(super) fn digest_of_result(&self, result: Result<&str, &ToolError>) -> String {
        match result {
            Ok(text) => digest(self.without_run_id(text)),
            Err(error) => digest(self.without_run_id(&format!("\0{error}"))),
        }
    }

    fn opened(&self) -> Result<&Opened, ToolError> {
        if let Some(opened) = self.shared.opened.get() {
            return Ok(opened);
        }
        let open = || {
            let real_root = self.root.canonicalize()?;
            let folder = Dir::open_ambient_dir(&real_root, cap_std::ambient_authority())?;
            let identity = real_root.metadata().map(|metadata| (metadata.dev(), metadata.ino()))?;
            Ok(Opened { real_root, folder, identity })
        };
        let opened = open().map_err(|error| explain(&self.root, &error))?;
        Ok(self.shared.opened.get_or_init(|| opened))
    }

    /// Fails once the path no longer leads to the folder that it led to at the first call, so that
    /// nothing lands in a new folder of the old name.
    pub(crate) fn real_root(&self) -> Result<&Path, ToolError> {
        let Opened { real_root, identity, .. } = self.opened()?;
        if real_root.metadata().is_ok_and(|metadata| (metadata.dev(), metadata.ino()) == *identity) {
            return Ok(real_root);
        }
        Err(ToolError(format!("the workspace {} was moved or deleted", real_root.display())))
    }

    /// The kernel keeps every path that is opened through this inside the workspace.
    pub(super) fn folder(&self) -> Result<&Dir, ToolError> {
        Ok(&self.opened()?.folder)
    }

    /// Where `path` really leads, relative to the root.
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf, ToolError> {
        let root = self.real_root()?;
        if path.len() > 4096 {
            return Err(ToolError::new("the path is longer than 4096 bytes"));
        }
        let path = &self.with_own_artifacts(path);
        let real = follow(root, Path::new(path)).map_err(|error| explain(Path::new(path), &error))?.real;
        real.strip_prefix(root).map(Path::to_owned).map_err(|_| {
            ToolError(format!(
                "{path} leads outside the workspace; give a path inside it, relative to its root"
            ))
        })
    }

    pub(super) fn resolve_for_reading(&self, path: &str) -> Result<PathBuf, ToolError> {
        let relative = self.resolve(path)?;
        if is_in_kin_folder(&relative) && !self.is_artifact(&relative) {
            return Err(ToolError(format!(
                "{path} is not readable: of .kin/, only this run's artifacts are"
            )));
        }
        Ok(relative)
    }

    pub(super) fn resolve_for_writing(
        &self,
        path: &str,
        settings: &ToolSettings,
    ) -> Result<PathBuf, ToolError> {
        let (root, relative) = (self.real_root()?, self.resolve(path)?);
        let as_given = Path::new(path).strip_prefix(root).unwrap_or(Path::new(path));
        if has_protected_name(&relative)
            || as_given.is_relative() && has_protected_name(as_given)
            || is_in_protected_place(&root.join(&relative), root, settings)
        {
            return Err(ToolError(format!(
                "{path} is protected: what is written there could later run with the user's trust"
            )));
        }
        Ok(relative)
    }

    /// Opens a regular file. It never waits, as opening a named pipe would.
    pub(super) fn open_file(&self, relative: &Path) -> io::Result<(File, std::fs::Metadata)> {
        open_regular_file(self.folder().map_err(io::Error::other)?, relative)
    }

    /// Held while a file is read, changed and written back, so that no agent undoes another's edit.
    pub(super) fn lock_for_editing(&self) -> MutexGuard<'_, ()> {
        lock(&self.shared.one_edit_at_a_time)
    }

    pub(super) fn log_write(&self, relative: &Path) -> Result<(), ToolError> {
        let Some(log) = &self.write_log else { return Ok(()) };
        let entry = [relative.as_os_str().as_bytes(), b"\0"].concat();
        let opened = File::options().append(true).create(true).open(log);
        opened.and_then(|mut file| file.write_all(&entry)).map_err(|error| explain(log, &error))
    }

    pub(super) fn write(&self, relative: &Path, content: &[u8]) -> Result<(), ToolError> {
        let root = self.real_root()?;
        self.log_write(relative)?;
        let written = write_beneath(root, relative, content);
        self.forget_digests();
        written.map_err(|error| explain(relative, &error))
    }
}

pub(super) fn open_regular_file(folder: &Dir, relative: &Path) -> io::Result<(File, std::fs::Metadata)> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(libc::O_NONBLOCK);
    let file = folder.open_with(or_dot(relative), &options)?.into_std();
    match file.metadata()? {
        metadata if metadata.is_file() => Ok((file, metadata)),
        metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

pub(super) fn or_dot(relative: &Path) -> &Path {
    if relative.as_os_str().is_empty() { Path::new(".") } else { relative }
}

pub(super) fn is_in_kin_folder(relative: &Path) -> bool {
    relative.iter().any(|name| name.eq_ignore_ascii_case(".kin"))
}

pub(super) fn explain(path: &Path, error: &io::Error) -> ToolError {
    let path = or_dot(path).display();
    ToolError(match error.kind() {
        io::ErrorKind::NotFound => format!("{path} does not exist"),
        io::ErrorKind::IsADirectory => format!("{path} is a folder"),
        _ => format!("{path}: {error}"),
    })
}
