//! Paths as git and the write log give them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(crate) fn path_from(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The paths of a list in which each ends with a NUL.
pub(crate) fn paths_in(list: &[u8]) -> impl Iterator<Item = &Path> {
    list.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(path_from)
}
