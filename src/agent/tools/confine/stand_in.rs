//! Empty stand-ins for protected places that do not exist. A mount needs something to cover.
//!
//! They carry the sticky bit, which tells them from the user's own files even after a crash.
//! Removing one would lift its mount in every namespace, so each user holds a shared lock on it
//! and only the last removes it.

use std::ffi::CStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, FlockOperation, Mode, OFlags};

use crate::agent::tools::protected::StandIn;

const STICKY: u32 = 0o1000;
/// No stand-in file is longer. One that is has since been written to by the user.
const LONGEST_CONTENT: u64 = 2;

/// Both are one answer, because another command may remove a stand-in at any moment.
pub(in super::super) fn is_absent_or_stand_in(path: &Path) -> bool {
    match path.symlink_metadata() {
        Err(_) => true,
        Ok(metadata) if metadata.mode() & STICKY == 0 => false,
        Ok(metadata) if metadata.is_dir() => {
            !fs::read_dir(path).is_ok_and(|mut entries| entries.any(|entry| entry.is_ok()))
        }
        Ok(metadata) => metadata.len() <= LONGEST_CONTENT,
    }
}

/// Creates the stand-in unless another command did, and holds it until the file is closed.
pub(super) fn claim(path: &Path, kind: StandIn) -> io::Result<File> {
    for _ in 0..100 {
        match create(path, kind) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let Ok(file) = File::open(path) else { continue };
        file.lock_shared()?;
        // Its last user may have removed it while this one waited for the lock.
        let locked = file.metadata()?.ino();
        if path.symlink_metadata().is_ok_and(|current| current.ino() == locked) {
            return Ok(file);
        }
    }
    Err(io::Error::other(format!("{} keeps disappearing", path.display())))
}

fn create(path: &Path, kind: StandIn) -> io::Result<()> {
    let (StandIn::File(content), Some(folder)) = (kind, path.parent()) else {
        return DirBuilder::new().mode(STICKY | 0o755).create(path);
    };
    // git stops if it finds `commondir` empty, so the file appears whole.
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content.as_bytes())?;
    draft.as_file().set_permissions(Permissions::from_mode(STICKY | 0o644))?;
    draft.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}

/// Safe to call after `fork`, as is [`remove_if_unused`].
pub(super) fn lock(path: &CStr, operation: FlockOperation) -> rustix::io::Result<OwnedFd> {
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    rustix::fs::flock(&file, operation)?;
    Ok(file)
}

pub(super) fn remove_if_unused(path: &CStr) -> rustix::io::Result<()> {
    let file = lock(path, FlockOperation::NonBlockingLockExclusive)?;
    let status = rustix::fs::fstat(&file)?;
    let is_folder = FileType::from_raw_mode(status.st_mode).is_dir();
    if status.st_mode & STICKY == 0 || status.st_ino != rustix::fs::lstat(path)?.st_ino {
        return Ok(());
    }
    let has_content = !is_folder && status.st_size as u64 > LONGEST_CONTENT;
    let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    if has_content || rustix::fs::unlinkat(CWD, path, flags).is_err() {
        // The user has put something in it, so it is theirs now.
        rustix::fs::fchmod(&file, Mode::from_raw_mode(status.st_mode & 0o777))?;
    }
    Ok(())
}
