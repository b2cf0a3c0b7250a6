//! What the repository around a folder knows of its files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::rules::RuleFile;
use super::version::{FileVersion, Stamp};
use crate::git::index::{IndexEntry, IndexedStat};
use crate::git::{ObjectId, Repository};

/// The index as it was at one time. A file in it counts even if a rule ignores it.
#[derive(Default)]
pub(super) struct Tracked {
    /// By folder, relative to the root. Each folder above a tracked file is here.
    folders: HashMap<PathBuf, TrackedFolder>,
    stamp: Option<Stamp>,
    /// The index was written so lately that its stamp may hide a change.
    is_doubtful: bool,
    pub digest: [u8; 32],
}

/// By name, with the content that a file had at a certain stamp.
pub(super) type TrackedFolder = HashMap<Box<OsStr>, Option<(IndexedStat, ObjectId)>>;

impl Tracked {
    /// Without the `git` program, no file counts as tracked. Contents are needed only by a first scan.
    pub fn read(repository: &Repository, subfolder: &Path, with_contents: bool) -> Self {
        let (now, stamp) = (SystemTime::now(), Stamp::of(&repository.index_file()));
        let with_contents = with_contents && repository.library.object_format() == git2::ObjectFormat::Sha1;
        let entries =
            if with_contents { repository.index_entries_with_stats() } else { repository.index_entries() };
        let is_doubtful = entries.is_err() || stamp.is_some_and(|stamp| !stamp.is_older_than(now));
        let entries = entries.unwrap_or_default();
        // The index names a file's content after conversion, which nearly always changes its size.
        let objects = (with_contents && may_convert(repository, &entries)).then(|| repository.library.odb());
        let is_stored_as_it_is = |stat: &IndexedStat, id: ObjectId| match &objects {
            Some(Ok(objects)) => objects.read_header(id.0).is_ok_and(|(size, _)| size == stat.size as usize),
            unchecked => unchecked.is_none(),
        };

        let (mut folders, mut hasher) = (HashMap::<PathBuf, TrackedFolder>::default(), Sha256::new());
        for entry in &entries {
            hasher.update(entry.path.as_os_str().as_encoded_bytes());
            hasher.update(entry.stored.id.0.as_bytes());
        }
        let files = entries.iter().filter_map(|entry| {
            let path = entry.path.strip_prefix(subfolder).ok()?;
            Some((path.parent()?, path.file_name()?, entry))
        });
        for siblings in
            files.collect::<Vec<_>>().chunk_by(|one, other| one.0.as_os_str() == other.0.as_os_str())
        {
            for folder in siblings[0].0.ancestors().skip(1) {
                folders.entry(folder.to_owned()).or_default();
            }
            folders.entry(siblings[0].0.to_owned()).or_default().extend(siblings.iter().map(
                |&(_, name, entry)| {
                    let stat = entry.stat.filter(|stat| is_stored_as_it_is(stat, entry.stored.id));
                    (name.into(), stat.map(|stat| (stat, entry.stored.id)))
                },
            ));
        }
        Self { folders, stamp, is_doubtful, digest: hasher.finalize().into() }
    }

    pub fn is_current(&self, repository: &Repository) -> bool {
        !self.is_doubtful && self.stamp == Stamp::of(&repository.index_file())
    }

    pub fn folder(&self, path: &Path) -> Option<&TrackedFolder> {
        self.folders.get(path)
    }

    pub fn version(&self, folder: &TrackedFolder, name: &OsStr, stamp: &Stamp) -> Option<FileVersion> {
        let (indexed, id) = (*folder.get(name)?)?;
        stamp.is_indexed_as(indexed, self.stamp.as_ref()?).then(|| FileVersion::new(id.0, stamp))
    }
}

fn may_convert(repository: &Repository, entries: &[IndexEntry]) -> bool {
    let Ok(config) = repository.library.config() else { return true };
    config.get_entry("core.autocrlf").is_ok()
        || config.get_entry("core.attributesFile").is_ok()
        || repository.common_folder().join("info/attributes").exists()
        || entries.iter().any(|entry| entry.path.as_os_str().as_encoded_bytes().ends_with(b".gitattributes"))
}

/// The files of ignore rules that lie outside `subfolder`, the weakest first.
pub(super) fn outer_rule_files(repository: &Repository, checkout: &Path, subfolder: &Path) -> Vec<RuleFile> {
    let configured = repository.library.config().and_then(|config| config.get_path("core.excludesFile"));
    let global = configured.ok().or_else(ignore::gitignore::gitconfig_excludes_path);
    let general = global.into_iter().chain([repository.common_folder().join("info/exclude")]);
    let mut files: Vec<_> = general.map(|path| RuleFile { path, folder: checkout.to_owned() }).collect();
    let above: Vec<_> = subfolder.ancestors().skip(1).collect();
    files.extend(above.into_iter().rev().map(|folder| RuleFile::in_folder(&checkout.join(folder))));
    files
}
