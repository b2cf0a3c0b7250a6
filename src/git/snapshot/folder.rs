//! Scanning one folder.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use tokio_util::sync::CancellationToken;

use super::rules::{RuleFile, Rules, are_same, is_ignored};
use super::tracked::Tracked;
use super::version::{FileVersion, Stamp};

pub(super) struct Folder {
    /// Sorted by name.
    pub files: Vec<ScannedFile>,
    pub subfolders: Vec<Subfolder>,
    /// None if it was too new to be relied on, as with a file's.
    stamp: Option<Stamp>,
    /// What the listing was made under.
    inherited: Inherited,
    has_rule_file: bool,
    rules: Rules,
}

#[derive(Clone)]
pub(super) struct ScannedFile {
    pub name: Box<OsStr>,
    pub version: FileVersion,
    stamp: Option<Stamp>,
}

/// A folder that is still to be scanned.
#[derive(Clone)]
pub(super) struct Subfolder {
    /// Relative to the root.
    pub path: PathBuf,
    pub inherited: Inherited,
}

#[derive(Clone)]
pub(super) struct Inherited {
    pub rules: Rules,
    /// The folder is ignored, so only its tracked files count.
    pub is_ignored: bool,
}

/// What all the folders of one scan share.
pub(super) struct Scan<'a> {
    pub root: &'a Path,
    pub tracked: &'a Tracked,
    pub has_same_tracked_files: bool,
    pub began: SystemTime,
    pub cancel: &'a CancellationToken,
}

impl Folder {
    pub fn file(&self, name: &OsStr) -> Option<&ScannedFile> {
        self.files.binary_search_by(|file| (*file.name).cmp(name)).ok().map(|place| &self.files[place])
    }
}

impl Scan<'_> {
    /// None if the folder is gone or closed to us. One that has not changed is `known` itself.
    pub fn folder(&self, place: &Subfolder, known: Option<&Arc<Folder>>) -> io::Result<Option<Arc<Folder>>> {
        let path = self.root.join(&place.path);
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = match rustix::fs::open(&path, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => return Ok(None),
            opened => opened?,
        };
        let (handle, stamp) = (opened.as_fd(), Stamp::at(opened.as_fd(), ".")?);
        if let Some(known) = known
            && self.has_same_names(known, stamp, &place.inherited, &path)
            && has_same_files(known, handle)?
        {
            return Ok(Some(known.clone()));
        }
        self.list(handle, stamp, place, known.map(Arc::as_ref)).map(|folder| Some(Arc::new(folder)))
    }

    fn has_same_names(
        &self,
        known: &Folder,
        stamp: Option<Stamp>,
        inherited: &Inherited,
        path: &Path,
    ) -> bool {
        let own_rules = || RuleFile::in_folder(path).load(inherited.rules.clone(), &known.rules);
        self.has_same_tracked_files
            && known.stamp.is_some_and(|known| Some(known) == stamp)
            && known.inherited.is_ignored == inherited.is_ignored
            && are_same(&known.inherited.rules, &inherited.rules)
            && (!known.has_rule_file || are_same(&own_rules(), &known.rules))
    }

    fn list(
        &self,
        handle: BorrowedFd<'_>,
        stamp: Option<Stamp>,
        place: &Subfolder,
        known: Option<&Folder>,
    ) -> io::Result<Folder> {
        let mut names: Vec<Box<OsStr>> = Vec::new();
        for entry in Dir::read_from(handle)? {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).into());
        }
        names.retain(|name| !is_left_out(name.as_bytes()));
        names.sort_unstable();

        let (path, inherited) = (self.root.join(&place.path), place.inherited.clone());
        let has_rule_file = names.iter().any(|name| &**name == ".gitignore");
        let mut rules = inherited.rules.clone();
        if has_rule_file {
            rules = RuleFile::in_folder(&path).load(rules, known.map_or(&None, |known| &known.rules));
        }
        let is_ignored =
            |name: &OsStr, is_folder| inherited.is_ignored || is_ignored(&rules, &path.join(name), is_folder);
        let tracked = self.tracked.folder(&place.path);
        let (mut files, mut subfolders) = (Vec::with_capacity(names.len()), Vec::new());
        for name in names {
            if self.cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let Some(stamp) = Stamp::at(handle, &*name)? else { continue };
            let is_tracked = tracked.is_some_and(|tracked| tracked.contains_key(&name));
            if stamp.file_type() == FileType::Directory {
                // A tracked name that is a folder is a submodule.
                let (path, is_ignored) = (place.path.join(&*name), !is_tracked && is_ignored(&name, true));
                if !is_ignored || self.tracked.folder(&path).is_some() {
                    subfolders
                        .push(Subfolder { path, inherited: Inherited { rules: rules.clone(), is_ignored } });
                }
            } else if is_tracked || !is_ignored(&name, false) {
                let unchanged =
                    known.and_then(|known| known.file(&name)).filter(|file| file.stamp == Some(stamp));
                let indexed = || self.tracked.version(tracked?, &name, &stamp);
                let version = match unchanged.map(|file| file.version).or_else(indexed) {
                    None => FileVersion::read(handle, &name, &stamp)?,
                    version => version,
                };
                files.extend(version.map(|version| ScannedFile {
                    name,
                    version,
                    stamp: self.reliable(Some(stamp)),
                }));
            }
        }
        let stamp = self.reliable(stamp);
        Ok(Folder { files, subfolders, stamp, inherited, has_rule_file, rules })
    }

    fn reliable(&self, stamp: Option<Stamp>) -> Option<Stamp> {
        stamp.filter(|stamp| stamp.is_older_than(self.began))
    }
}

fn has_same_files(known: &Folder, handle: BorrowedFd<'_>) -> io::Result<bool> {
    for file in &known.files {
        if file.stamp.is_none() || Stamp::at(handle, &*file.name)? != file.stamp {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The last are the drafts that the file tools rename into place.
fn is_left_out(name: &[u8]) -> bool {
    matches!(name, b"." | b".." | b".git")
        || name.eq_ignore_ascii_case(b".kin")
        || name.starts_with(b".kinflow-") && name.ends_with(b".tmp")
}
