//! One digest of everything that a program could have read in the workspace.
//!
//! Stored journals hold these digests, so the way that one is taken must not change.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use ignore::DirEntry;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::footprint::digest;
use super::walk::Walk;
use super::{ToolError, Workspace};
use crate::lock;

/// A larger file is judged by its size and times, since hashing it would cost more than it saves.
pub(super) const LARGEST_HASHED_FILE: u64 = 16 << 20;

pub(super) fn size_and_times(metadata: &Metadata) -> String {
    let modified = (metadata.mtime(), metadata.mtime_nsec());
    format!("{} {modified:?} {}.{}", metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

/// Files count by content, ignored ones (build output, dependencies) by size and times, and git by
/// its refs and index.
pub(super) fn current_digest(workspace: &Workspace, cancel: &CancellationToken) -> String {
    // A digest that could not be taken must equal no other.
    try_digest(workspace, cancel).unwrap_or_else(|_| format!("unknown {}", fastrand::u64(..)))
}

fn try_digest(workspace: &Workspace, cancel: &CancellationToken) -> Result<String, ToolError> {
    let walk =
        |include_ignored| Walk { workspace, start: Path::new(""), only: None, include_ignored, cancel };
    let unignored = Mutex::new(HashSet::new());
    walk(false)
        .visit(|| |path: &Path, _: &DirEntry| lock(&unignored).extend([path.as_os_str().to_owned()]))?;
    let unignored = &std::mem::take(&mut *lock(&unignored));

    let files = &Mutex::new(Vec::<[u8; 32]>::new());
    walk(true).visit(|| {
        let mut content = Vec::new();
        move |path: &Path, entry: &DirEntry| {
            content.clear();
            let by_content = unignored.contains(path.as_os_str());
            let state = describe_file(workspace, path, entry, by_content, &mut content).unwrap_or_default();
            let hasher = Sha256::new().chain_update(path.as_os_str().as_bytes()).chain_update([0]);
            let file = hasher.chain_update(state).chain_update([0]).chain_update(&content).finalize();
            lock(files).push(file.into());
        }
    })?;
    let mut files = lock(files);
    files.sort_unstable();
    files.extend(crate::git::version_1_state(workspace.real_root()?));
    Ok(digest(files.as_flattened()))
}

fn describe_file(
    workspace: &Workspace,
    path: &Path,
    entry: &DirEntry,
    by_content: bool,
    content: &mut Vec<u8>,
) -> Option<String> {
    if entry.path_is_symlink() {
        return Some(format!("link {:?}", entry.path().read_link().ok()?));
    }
    if !by_content || !entry.file_type()?.is_file() {
        return Some(size_and_times(&entry.metadata().ok()?));
    }
    let (file, metadata) = workspace.open_file(path).ok()?;
    if metadata.len() > LARGEST_HASHED_FILE {
        return Some(size_and_times(&metadata));
    }
    file.take(metadata.len()).read_to_end(content).ok()?;
    Some((metadata.mode() & 0o100).to_string())
}
