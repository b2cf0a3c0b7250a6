//! What a file holds, in a few bytes.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use git2::{ObjectFormat, ObjectType, Oid};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::git::index::IndexedStat;

/// A larger file is judged by its size and time, since hashing it would cost more than it saves.
const LARGEST_HASHED_FILE: u64 = 16 << 20;

const PLAIN: u8 = 0;
const EXECUTABLE: u8 = 1;
const LINK: u8 = 2;

/// A file's content and kind. The content goes by its git name, so the index spares reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct FileVersion(pub(super) [u8; 16]);

/// What `lstat` says. A file that changes gets another stamp, unless the clock has not moved on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    changed: (i64, u32),
    modified: (i64, u32),
    inode: u64,
    pub size: u64,
    mode: u32,
}

impl Stamp {
    /// None if nothing is there.
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    pub fn at(folder: BorrowedFd<'_>, name: impl rustix::path::Arg) -> io::Result<Option<Self>> {
        match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(Self {
                changed: (stat.st_ctime as i64, stat.st_ctime_nsec as u32),
                modified: (stat.st_mtime as i64, stat.st_mtime_nsec as u32),
                inode: stat.st_ino as u64,
                size: stat.st_size as u64,
                mode: stat.st_mode as u32,
            })),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn of(path: &Path) -> Option<Self> {
        Self::at(CWD, path).ok().flatten()
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    /// Whether any change after `moment` gives another stamp. File times move in ticks of up to
    /// 10 ms, and on file systems that keep no fractions, of up to two seconds.
    pub fn is_older_than(&self, moment: SystemTime) -> bool {
        let tick = Duration::from_millis(if self.changed.1 == 0 { 2000 } else { 20 });
        let changed = Duration::new(self.changed.0.try_into().unwrap_or(0), self.changed.1);
        moment.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|moment| changed + tick < moment)
    }

    /// Whether the index, with this stamp of its own, vouches for the file's content.
    pub fn is_indexed_as(&self, indexed: IndexedStat, index: &Self) -> bool {
        let own = IndexedStat {
            changed: (self.changed.0 as u32, self.changed.1),
            modified: (self.modified.0 as u32, self.modified.1),
            inode: self.inode as u32,
            size: self.size as u32,
        };
        own == indexed && self.changed < index.modified && self.size <= LARGEST_HASHED_FILE
    }
}

impl FileVersion {
    /// None if there is no file or link at `path`.
    pub fn of_file(path: &Path) -> io::Result<Option<Self>> {
        Stamp::at(CWD, path)?.map_or(Ok(None), |stamp| Self::read(CWD, path.as_os_str(), &stamp))
    }

    pub(super) fn read(folder: BorrowedFd<'_>, name: &OsStr, stamp: &Stamp) -> io::Result<Option<Self>> {
        let outline = || format!("\0{} {:?}", stamp.size, stamp.modified).into_bytes();
        let content = match stamp.file_type() {
            FileType::Symlink => {
                rustix::fs::readlinkat(folder, name, Vec::new()).map(|to| Ok(to.into_bytes()))
            }
            FileType::RegularFile if stamp.size > LARGEST_HASHED_FILE => Ok(Ok(outline())),
            FileType::RegularFile => {
                let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                rustix::fs::openat(folder, name, flags, Mode::empty()).map(|file| {
                    let mut content = Vec::with_capacity(stamp.size as usize);
                    File::from(file).take(stamp.size).read_to_end(&mut content).map(|_| content)
                })
            }
            _ => return Ok(None),
        };
        let content = match content {
            Err(Errno::NOENT) => return Ok(None),
            // It cannot be read, or something else has just taken its place.
            Err(Errno::ACCESS | Errno::PERM | Errno::LOOP | Errno::INVAL) => outline(),
            content => content??,
        };
        Ok(Some(Self::new(content_id(&content)?, stamp)))
    }

    pub(super) fn new(content: Oid, stamp: &Stamp) -> Self {
        let kind = match stamp.file_type() {
            FileType::Symlink => LINK,
            _ if stamp.mode & 0o100 != 0 => EXECUTABLE,
            _ => PLAIN,
        };
        let mut bytes = [kind; 16];
        bytes[..15].copy_from_slice(&content.as_bytes()[..15]);
        Self(bytes)
    }
}

fn content_id(content: &[u8]) -> io::Result<Oid> {
    Oid::hash_object_ext(ObjectType::Blob, content, ObjectFormat::Sha1).map_err(io::Error::other)
}

impl FromStr for FileVersion {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl TryFrom<String> for FileVersion {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<FileVersion> for String {
    fn from(version: FileVersion) -> Self {
        version.to_string()
    }
}

impl fmt::Display for FileVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}
