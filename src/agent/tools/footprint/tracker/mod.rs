//! Keeps the [`History`] of a workspace up with its files. Its methods block on the disk.

mod downtime;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use tokio_util::sync::CancellationToken;

pub use self::downtime::Downtime;
use super::digest;
use super::history::{Author, GIT_STATE, History, HistoryRecord, Version};
use crate::git::{FileChange, FileVersion, Scanner, Snapshot};
use crate::lock;

/// A scan is not instantaneous either, so one that ended this lately will do before a command.
const FRESH_SCAN: Duration = Duration::from_millis(20);
const LONGEST_COMMAND: usize = 2000;
const MOST_NAMED_FILES: usize = 1000;

/// Where a run keeps its part of the history.
pub trait HistorySink: Send + Sync {
    /// Hands the records to the kernel before it returns.
    fn append(&self, records: &[HistoryRecord]);
    /// Keeps the version of every file, for [`Downtime::listing`].
    fn store_listing(&self, listing: &[u8]);
}

pub struct ChangeTracker {
    root: PathBuf,
    scanner: Scanner,
    chain_began: SystemTime,
    /// These three can be used on the engine's thread, which must not wait for a scan.
    length: AtomicU64,
    has_open_commands: AtomicBool,
    has_lookups: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    history: History,
    sink: Option<Arc<dyn HistorySink>>,
    unwritten: Vec<HistoryRecord>,
    unwritten_listing: Option<Vec<u8>>,
    latest: Option<Scan>,
    /// Files that the next scan must look at even if the snapshots agree: those that were seen
    /// between the two, and the ignored ones that file tools wrote.
    watched: HashSet<PathBuf>,
    commands_begun: u64,
}

struct Scan {
    snapshot: Snapshot,
    git_state: Version,
    began: Instant,
    ended: Instant,
}

impl Scan {
    fn version_of(&self, path: &Path) -> Version {
        if path == Path::new(GIT_STATE) { self.git_state } else { self.snapshot.version_of(path) }
    }

    fn files(&self) -> impl Iterator<Item = (PathBuf, FileVersion)> {
        let files = self.snapshot.iter();
        files.chain(self.git_state.map(|version| (GIT_STATE.into(), version)))
    }
}

impl State {
    fn record(&mut self, record: HistoryRecord) {
        self.history.apply(record.clone());
        self.unwritten.push(record);
    }

    fn record_change(
        &mut self,
        path: &Path,
        before: Version,
        after: Version,
        by: impl FnOnce(&History) -> Author,
    ) {
        if before != after && !self.history.outputs.contains(path) {
            let (change, by) = (FileChange { path: path.to_owned(), before, after }, by(&self.history));
            self.record(HistoryRecord::Changed { at: self.history.length(), change, by });
        }
    }

    fn record_touched(&mut self, paths: impl Iterator<Item = PathBuf>) {
        let paths = paths.filter(|path| !self.history.outputs.contains(path));
        let paths: Vec<_> =
            paths.take(MOST_NAMED_FILES).map(|path| path.to_string_lossy().into_owned()).collect();
        if !paths.is_empty() {
            self.record(HistoryRecord::Touched { at: self.history.length(), paths });
        }
    }

    /// Takes note of a file's present version, which running commands may have given it.
    fn observe(&mut self, path: &Path, now: Version) {
        let scanned = || Some(Some(self.latest.as_ref()?.version_of(path)?));
        if let Some(known) = self.history.current(path).or_else(scanned).filter(|known| *known != now) {
            self.record_change(path, known, now, |history| history.author_of(path));
            self.watched.insert(path.to_owned());
        }
    }
}

impl ChangeTracker {
    /// Making one touches no file.
    pub fn new(root: &Path, history: History, chain_began: SystemTime) -> Self {
        Self {
            root: root.to_owned(),
            scanner: Scanner::new(root),
            chain_began,
            length: history.length().into(),
            has_open_commands: false.into(),
            has_lookups: false.into(),
            state: Mutex::new(State { history, ..State::default() }),
        }
    }

    /// From here on the history is stored, beginning with what was found before the run had a journal.
    pub fn store_in(&self, sink: Arc<dyn HistorySink>) {
        self.update(|state| state.sink = Some(sink));
    }

    pub fn has_open_commands(&self) -> bool {
        self.has_open_commands.load(Relaxed)
    }

    /// Says that an answer rests on a search or a listing, and returns the length of the history.
    pub fn note_lookup(&self) -> u64 {
        self.has_lookups.store(true, Relaxed);
        self.length.load(Relaxed)
    }

    pub fn read<T>(&self, look: impl FnOnce(&History) -> T) -> T {
        look(&self.state().history)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state();
        let result = change(state);
        self.store(state);
        result
    }

    fn store(&self, state: &mut State) {
        self.length.store(state.history.length(), Relaxed);
        self.has_open_commands.store(!state.history.open_commands.is_empty(), Relaxed);
        let Some(sink) = &state.sink else { return };
        if let Some(listing) = state.unwritten_listing.take() {
            sink.store_listing(&listing);
        }
        if !state.unwritten.is_empty() {
            sink.append(&std::mem::take(&mut state.unwritten));
        }
    }

    fn version_of(&self, path: &Path) -> io::Result<Version> {
        FileVersion::of_file(&self.root.join(path))
    }

    fn changed_at(&self, path: &Path) -> Option<SystemTime> {
        self.root.join(path).symlink_metadata().ok().as_ref().and_then(change_time)
    }

    pub(super) fn observe(&self, path: &Path) -> io::Result<Version> {
        self.update(|state| self.version_of(path).inspect(|&now| state.observe(path, now)))
    }

    pub fn accept(&self, step: &str) {
        self.update(|state| {
            state.record(HistoryRecord::Accepted { at: state.history.length(), step: step.to_owned() })
        });
    }

    /// Runs `change`, which may touch only these files, and records what it did as the step's work.
    /// With its result comes whether that could be seen.
    pub(super) fn change_files<T>(
        &self,
        step: &str,
        paths: &[PathBuf],
        change: impl FnOnce() -> T,
    ) -> (T, bool) {
        let versions = || paths.iter().map(|path| self.version_of(path)).collect::<io::Result<Vec<_>>>();
        self.update(|state| {
            // What the earlier searches saw can be told from this change only if all else is known.
            if !state.history.is_listed && self.has_lookups.load(Relaxed) {
                // Without a listing, those searches only count as stale sooner.
                let _ = self.scan(state, &CancellationToken::new());
            }
            let Ok(before) = versions() else { return (change(), false) };
            paths.iter().zip(&before).for_each(|(path, &version)| state.observe(path, version));
            if let ([path], &[before]) = (paths, before.as_slice()) {
                let change = FileChange { path: path.clone(), before, after: None };
                state.record(HistoryRecord::Writing { step: step.to_owned(), change });
                self.store(state);
            }
            let result = change();
            let after = versions().ok();
            for ((path, before), &after) in paths.iter().zip(before).zip(after.iter().flatten()) {
                state.record_change(path, before, after, |_| Author::Steps(vec![step.to_owned()]));
                state.watched.insert(path.clone());
            }
            if state.history.open_write.is_some() {
                state.record(HistoryRecord::NotWritten);
            }
            (result, after.is_some())
        })
    }

    /// Looks at all the files, and returns the length of the history.
    pub(super) fn refresh(&self, cancel: &CancellationToken) -> io::Result<u64> {
        self.update(|state| self.scan_unless_fresh(state, cancel).map(|()| state.history.length()))
    }

    /// Returns the command's number and the length of the history. `is_wanted` is asked last of all.
    pub(super) fn begin_command(
        &self,
        step: &str,
        text: &str,
        cancel: &CancellationToken,
        is_wanted: impl FnOnce() -> bool,
    ) -> io::Result<(u64, u64)> {
        self.update(|state| {
            self.scan_unless_fresh(state, cancel)?;
            state.commands_begun += 1;
            if is_wanted() {
                let text = text[..text.floor_char_boundary(LONGEST_COMMAND)].to_owned();
                state.record(HistoryRecord::CommandBegan {
                    command: state.commands_begun,
                    step: step.to_owned(),
                    text,
                });
            }
            Ok((state.commands_begun, state.history.length()))
        })
    }

    /// Ends one command of the step, or all of them.
    pub(super) fn end_commands(&self, step: &str, only: Option<u64>, exited: Instant) -> io::Result<()> {
        self.update(|state| {
            let open = state.history.open_commands.iter();
            let ended = open
                .filter(|(number, command)| command.step == step && only.is_none_or(|only| only == **number));
            let ended: Vec<u64> = ended.map(|(number, _)| *number).collect();
            let is_seen = ended.is_empty() || state.latest.as_ref().is_some_and(|scan| scan.began > exited);
            let scanned = if is_seen { Ok(()) } else { self.scan(state, &CancellationToken::new()) };
            ended.into_iter().for_each(|command| state.record(HistoryRecord::CommandEnded { command }));
            scanned
        })
    }

    fn scan_unless_fresh(&self, state: &mut State, cancel: &CancellationToken) -> io::Result<()> {
        let is_fresh = |scan: &Scan| scan.ended.elapsed() < FRESH_SCAN.max(scan.ended - scan.began);
        if state.latest.as_ref().is_some_and(is_fresh) { Ok(()) } else { self.scan(state, cancel) }
    }

    /// Finds the files that this process has open only to write, as after `2> log.txt`.
    fn note_outputs(&self, state: &mut State) {
        let Some((root, open)) = self.root.canonicalize().ok().zip(std::fs::read_dir("/proc/self/fd").ok())
        else {
            return;
        };
        for link in
            open.flatten().filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o600 == 0o200))
        {
            let Ok(target) = link.path().read_link() else { continue };
            if let Some(path) =
                target.strip_prefix(&root).ok().filter(|path| !state.history.outputs.contains(*path))
            {
                state.record(HistoryRecord::Output { path: path.to_string_lossy().into_owned() });
            }
        }
    }

    fn take_scan(&self, state: &mut State, cancel: &CancellationToken) -> io::Result<Scan> {
        if state.latest.is_none() {
            self.note_outputs(state);
        }
        let began = Instant::now();
        let snapshot = self.scanner.snapshot(cancel)?;
        let git_state = self.scanner.git_state().and_then(|state| FileVersion::try_from(digest(state)).ok());
        Ok(Scan { snapshot, git_state, began, ended: Instant::now() })
    }

    fn scan(&self, state: &mut State, cancel: &CancellationToken) -> io::Result<()> {
        let scan = self.take_scan(state, cancel)?;
        let mut paths: BTreeSet<PathBuf> = state.watched.drain().collect();
        match &state.latest {
            Some(earlier) => {
                paths.extend(
                    earlier.snapshot.changes_to(&scan.snapshot).into_iter().map(|change| change.path),
                );
                paths.insert(GIT_STATE.into());
            }
            None => paths.extend(state.history.paths().map(Path::to_owned)),
        }
        for path in paths {
            let scanned = || state.latest.as_ref().and_then(|earlier| earlier.version_of(&path));
            let before = state.history.current(&path).unwrap_or_else(scanned);
            let after = self.present_version(state, Some(&scan), &path)?;
            state.record_change(&path, before, after, |history| history.author_of(&path));
        }
        if !state.history.is_listed {
            self.list(state, &scan);
        }
        state.latest = Some(scan);
        Ok(())
    }

    /// A file that a scan lacks may only be ignored.
    fn present_version(&self, state: &mut State, scan: Option<&Scan>, path: &Path) -> io::Result<Version> {
        if let Some(version) = scan.and_then(|scan| scan.version_of(path)) {
            return Ok(Some(version));
        }
        let version = if path == Path::new(GIT_STATE) { None } else { self.version_of(path)? };
        state.watched.extend(version.map(|_| path.to_owned()));
        Ok(version)
    }

    fn list(&self, state: &mut State, scan: &Scan) {
        if self.has_lookups.load(Relaxed) {
            let is_recent = |path: &PathBuf| {
                path != Path::new(GIT_STATE)
                    && state.history.current(path).is_none()
                    && self.changed_at(path).is_some_and(|changed| changed > self.chain_began)
            };
            let recent: Vec<_> = scan.files().map(|(path, _)| path).filter(is_recent).collect();
            state.record_touched(recent.into_iter());
        }
        let mut listing = Vec::new();
        for (path, version) in scan.files() {
            listing.extend_from_slice(String::from(version).as_bytes());
            listing.push(b' ');
            listing.extend_from_slice(path.as_os_str().as_bytes());
            listing.push(0);
        }
        state.unwritten_listing = Some(listing);
        state.record(HistoryRecord::Listed);
    }
}

impl std::fmt::Debug for ChangeTracker {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ChangeTracker").field("root", &self.root).finish_non_exhaustive()
    }
}

fn change_time(metadata: &std::fs::Metadata) -> Option<SystemTime> {
    let since_1970 = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_1970)
}
