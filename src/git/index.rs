//! Reading the index, and making scratch ones.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::paths::words_and_path;
use super::{ObjectId, Repository, Result};

pub(super) const FOLDER_MODE: u32 = 0o40000;
pub(super) const SUBMODULE_MODE: u32 = 0o160000;

/// What a tree or the index has at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct StoredFile {
    pub(super) mode: u32,
    pub(super) id: ObjectId,
}

impl StoredFile {
    /// None for git's row of zeros.
    pub(super) fn parse(mode: &str, id: &str) -> Option<Self> {
        Some(Self {
            mode: u32::from_str_radix(mode, 8).ok().filter(|&mode| mode != 0)?,
            id: id.parse().ok()?,
        })
    }

    /// Neither a folder nor a submodule.
    pub(super) fn is_file(&self) -> bool {
        self.mode & 0o100000 != 0 && self.mode != SUBMODULE_MODE
    }
}

pub(crate) struct IndexEntry {
    pub path: PathBuf,
    /// It is marked `assume-unchanged` or `skip-worktree`, so git would not notice an edit.
    pub is_unwatched: bool,
    pub(super) stored: StoredFile,
    /// Of the file when it had the stored content.
    pub(super) stat: Option<IndexedStat>,
}

/// The index keeps 32 bits of each number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct IndexedStat {
    pub changed: (u32, u32),
    pub modified: (u32, u32),
    pub inode: u32,
    pub size: u32,
}

impl IndexEntry {
    pub fn submodule_commit(&self) -> Option<ObjectId> {
        (self.stored.mode == SUBMODULE_MODE).then_some(self.stored.id)
    }
}

impl Repository {
    pub(super) fn index_file(&self) -> PathBuf {
        self.git_folder().join("index")
    }

    /// The file that a git which is running, or was killed, holds the index with.
    pub fn index_lock(&self) -> Option<PathBuf> {
        Some(self.git_folder().join("index.lock")).filter(|lock| lock.exists())
    }

    pub fn index_entries(&self) -> Result<Vec<IndexEntry>> {
        Ok(parse_entries(&self.git("ls-files -z --stage -v").output()?))
    }

    pub(super) fn index_entries_with_stats(&self) -> Result<Vec<IndexEntry>> {
        Ok(parse_entries(&self.git("ls-files -z --stage -v --debug").output()?))
    }

    pub(super) fn entries_of(&self, index: &Path) -> Result<Vec<IndexEntry>> {
        Ok(parse_entries(&self.git("ls-files -z --stage -v").with_index(index).output()?))
    }

    /// The entries have no times, so git looks at their files' content.
    pub(super) fn add_entries<'a>(
        &self,
        index: &Path,
        entries: impl IntoIterator<Item = (&'a Path, StoredFile)>,
    ) -> Result<()> {
        let mut input = Vec::new();
        for (path, StoredFile { mode, id }) in entries {
            input
                .extend([format!("{mode:o} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
        }
        if input.is_empty() {
            return Ok(());
        }
        self.git("update-index --replace -z --index-info").with_index(index).input(input).run()
    }
}

/// With `--debug`, indented lines of numbers follow each entry.
fn parse_entries(mut listing: &[u8]) -> Vec<IndexEntry> {
    let mut entries = Vec::new();
    while let Some(end) = memchr::memchr(0, listing) {
        let (record, rest) = (&listing[..end], &listing[end + 1..]);
        let mut length = 0;
        while rest[length..].starts_with(b"  ") {
            length = memchr::memchr(b'\n', &rest[length..]).map_or(rest.len(), |end| length + end + 1);
        }
        entries.extend(parse_entry(record, &rest[..length]));
        listing = &rest[length..];
    }
    entries
}

fn parse_entry(record: &[u8], details: &[u8]) -> Option<IndexEntry> {
    let ([tag, mode, id, _stage], path) = words_and_path(record)?;
    Some(IndexEntry {
        path: path.to_owned(),
        is_unwatched: matches!(tag, "h" | "s" | "S"),
        stored: StoredFile::parse(mode, id)?,
        stat: parse_stat(details).filter(|_| tag == "H"),
    })
}

/// git does not promise this format. Numbers that are misread match no file, which is then hashed.
fn parse_stat(details: &[u8]) -> Option<IndexedStat> {
    let mut numbers = (details.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty()))
        .map(|digits| str::from_utf8(digits).ok()?.parse::<u32>().ok());
    let mut after = |skipped| numbers.nth(skipped).flatten();
    Some(IndexedStat {
        changed: (after(0)?, after(0)?),
        modified: (after(0)?, after(0)?),
        inode: after(1)?,
        size: after(2)?,
    })
}

/// A repository that never staged anything has no index, and then the copy has none.
pub(super) fn copy_index(index: &Path, copy: &Path) -> io::Result<()> {
    let Ok(metadata) = index.metadata() else { return Ok(()) };
    fs::copy(index, copy)?;
    // git trusts an entry's times only if the index is newer, so the copy must not look newer.
    File::open(copy)?.set_modified(metadata.modified()?)
}
