//! What has become of the files between two runs of a chain.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use ignore::WalkBuilder;
use tokio_util::sync::CancellationToken;

use super::{ChangeTracker, Scan, change_time};
use crate::agent::tools::footprint::history::{
    Author, GIT_STATE, History, HistoryRecord, Mention, Version, mention_of, unseen_version,
};
use crate::git::{FileChange, FileVersion};

/// How long a command may outlive the last sign of life of a run that was killed.
const KILL_MARGIN: Duration = Duration::from_millis(250);

/// What is known of the time since the latest run of a chain.
pub struct Downtime {
    /// The latest run's last sign of life.
    pub began: SystemTime,
    /// What was given to [`super::HistorySink::store_listing`].
    pub listing: Option<Vec<u8>>,
    /// What merges of the chain's worktrees have done to the files, in order.
    pub merged: Vec<FileChange>,
}

impl ChangeTracker {
    /// Finds what has become of the files since the latest run. Call it before anything else.
    pub fn catch_up(&self, downtime: &Downtime, cancel: &CancellationToken) -> io::Result<()> {
        self.update(|state| {
            let open_write = state.history.open_write.clone();
            let listed = downtime.listing.as_deref().filter(|_| state.history.is_listed).map(parse_listing);
            if state.history.is_listed && listed.is_none() {
                state.history.is_listed = false;
                state.record_touched(std::iter::once("the list of the workspace's files".into()));
            }
            let needs_scan =
                listed.is_some() || !downtime.merged.is_empty() && self.has_lookups.load(Relaxed);
            let scan = needs_scan.then(|| self.take_scan(state, cancel)).transpose()?;

            let mut known: HashMap<PathBuf, Version> = HashMap::new();
            let unfinished = open_write.iter().map(|(_, change)| change);
            known.extend(
                downtime.merged.iter().rev().chain(unfinished).map(|each| (each.path.clone(), each.before)),
            );
            if let Some((listed, scan)) = listed.as_ref().zip(scan.as_ref()) {
                known.extend(
                    scan.files()
                        .filter(|(path, _)| !listed.contains_key(path.as_path()))
                        .map(|(path, _)| (path, None)),
                );
                let differs =
                    listed.iter().filter(|&(path, version)| scan.version_of(path) != Some(*version));
                known.extend(differs.map(|(path, version)| (path.to_path_buf(), Some(*version))));
            }
            known.extend(
                state.history.paths().map(|path| (path.to_owned(), state.history.current(path).flatten())),
            );
            // Git's state comes last, since a merge is known by its files.
            let mut known: Vec<_> = known.into_iter().collect();
            known.sort_by(|(one, _), (other, _)| {
                (one == Path::new(GIT_STATE), one).cmp(&(other == Path::new(GIT_STATE), other))
            });

            let merged: HashSet<_> =
                downtime.merged.iter().map(|change| (change.path.as_path(), change.after)).collect();
            let mut has_merge = false;
            for (path, before) in known {
                let is_git_state = path == Path::new(GIT_STATE);
                if is_git_state && scan.is_none() {
                    continue;
                }
                let after = self.present_version(state, scan.as_ref(), &path)?;
                if before == after {
                    continue;
                }
                let writer =
                    open_write.as_ref().filter(|(_, change)| change.path == path).map(|(step, _)| step);
                let author = if merged.contains(&(path.as_path(), after)) || is_git_state && has_merge {
                    has_merge = true;
                    Author::Merge
                } else {
                    self.author_before_a_kill(&state.history, &path, writer, downtime.began)
                };
                // The user's change may lie on top of one that the killed run had no time to record.
                let commands = state.history.open_commands.values();
                let commands = commands.filter(|command| mention_of(&path, &command.text) == Mention::Write);
                let writers: Vec<_> = commands.map(|command| &command.step).chain(writer).cloned().collect();
                if author == Author::Outside && !writers.is_empty() {
                    state.record_change(&path, before, unseen_version(), |_| Author::Steps(writers));
                    state.record_change(&path, unseen_version(), after, |_| author);
                } else {
                    state.record_change(&path, before, after, |_| author);
                }
            }
            if state.history.open_write.is_some() {
                state.record(HistoryRecord::NotWritten);
            }
            let was_killed_in_a_command = !state.history.open_commands.is_empty();
            while let Some(&command) = state.history.open_commands.keys().next() {
                state.record(HistoryRecord::CommandEnded { command });
            }
            let Some(scan) = scan else { return Ok(()) };
            if state.history.is_listed {
                let since =
                    downtime.began + if was_killed_in_a_command { KILL_MARGIN } else { Duration::ZERO };
                let mut ignored = self.ignored_files_changed(&scan, since, cancel)?;
                ignored.retain(|path| state.history.current(path).is_none());
                state.record_touched(ignored.into_iter());
            } else {
                self.list(state, &scan);
            }
            state.latest = Some(scan);
            Ok(())
        })
    }

    /// A run that was killed could not look at what its last write and its commands had done.
    fn author_before_a_kill(
        &self,
        history: &History,
        path: &Path,
        writer: Option<&String>,
        died: SystemTime,
    ) -> Author {
        let is_named =
            history.open_commands.values().any(|command| mention_of(path, &command.text) != Mention::None);
        let deadline = if is_named || writer.is_some() { died + KILL_MARGIN } else { died };
        // Deleting a file changes the time of its folder.
        if path.ancestors().find_map(|path| self.changed_at(path)).is_none_or(|changed| changed > deadline) {
            return Author::Outside;
        }
        writer.map_or_else(|| history.author_of(path), |step| Author::Steps(vec![step.clone()]))
    }

    /// Ignored files that have changed since `since`, but for those in a place where the chain's own
    /// commands built something.
    fn ignored_files_changed(
        &self,
        scan: &Scan,
        since: SystemTime,
        cancel: &CancellationToken,
    ) -> io::Result<Vec<PathBuf>> {
        let scanned_folders: HashSet<PathBuf> =
            scan.files().filter_map(|(path, _)| path.parent().map(Path::to_owned)).collect();
        let scanned_folders: HashSet<&Path> =
            scanned_folders.iter().flat_map(|folder| folder.ancestors()).collect();
        let place_of = |path: &Path| {
            path.ancestors().take_while(|place| !scanned_folders.contains(place)).last().map(Path::to_owned)
        };
        let (mut changed, mut built) = (Vec::new(), HashSet::new());
        let is_searched =
            |entry: &ignore::DirEntry| entry.file_name() != ".git" && entry.file_name() != ".kin";
        for entry in
            WalkBuilder::new(&self.root).standard_filters(false).filter_entry(is_searched).build().flatten()
        {
            if cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let Ok(path) = entry.path().strip_prefix(&self.root) else { continue };
            if scanned_folders.contains(path) || scan.version_of(path).is_some() {
                continue;
            }
            let Ok(metadata) = entry.metadata() else { continue };
            let times = [metadata.created().ok(), change_time(&metadata)];
            if times.iter().flatten().any(|time| (self.chain_began..=since).contains(time)) {
                built.extend(place_of(path));
            } else if !metadata.is_dir() && times[1].is_some_and(|time| time > since) {
                changed.push(path.to_owned());
            }
        }
        changed.retain(|path| place_of(path).is_none_or(|place| !built.contains(&place)));
        Ok(changed)
    }
}

fn parse_listing(listing: &[u8]) -> HashMap<&Path, FileVersion> {
    let files = listing.split(|&byte| byte == 0).filter_map(|line| {
        let (version, path) = line.split_at(memchr::memchr(b' ', line)?);
        let version = FileVersion::try_from(String::from_utf8_lossy(version).into_owned()).ok()?;
        Some((Path::new(OsStr::from_bytes(&path[1..])), version))
    });
    files.collect()
}
