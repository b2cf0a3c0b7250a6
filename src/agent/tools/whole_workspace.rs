//! One digest of everything that a program could have read in the workspace.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use git2::Repository;
use ignore::DirEntry;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::footprint::digest;
use super::walk::Walk;
use super::{ToolError, Workspace, repository_around};
use crate::lock;

/// A larger file is judged by its size and times, since hashing it would cost more than it saves.
pub(super) const LARGEST_HASHED_FILE: u64 = 16 << 20;

pub(super) fn size_and_times(metadata: &Metadata) -> String {
    let modified = (metadata.mtime(), metadata.mtime_nsec());
    format!("{} {modified:?} {}.{}", metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

/// Files count by content, ignored ones (build output, dependencies) by size and times, and git by
/// its refs and index.
pub(super) fn current_digest(workspace: &Workspace) -> String {
    // A digest that could not be taken must equal no other.
    try_digest(workspace).unwrap_or_else(|_| format!("unknown {}", fastrand::u64(..)))
}

fn try_digest(workspace: &Workspace) -> Result<String, ToolError> {
    let cancel = &CancellationToken::new();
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
    if let Ok(repository) = repository_around(workspace.real_root()?) {
        files.push(git_state(&repository)?);
    }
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

fn git_state(repository: &Repository) -> Result<[u8; 32], git2::Error> {
    // Branches of isolated agents come and go with every run.
    let mut references: Vec<String> = (repository.references()?.flatten())
        .filter(|reference| !reference.name_bytes().starts_with(b"refs/heads/kin-wf/"))
        .chain(repository.head())
        .map(|reference| format!("{} {:?}", reference.name_bytes().escape_ascii(), reference.target()))
        .collect();
    references.sort();
    let mut hasher = Sha256::new().chain_update(references.join("\n"));
    match repository.index() {
        Ok(index) => index.iter().for_each(|entry| {
            hasher.update(&entry.path);
            hasher.update(entry.id.as_bytes());
        }),
        // libgit2 cannot parse a sparse or split index.
        Err(_) => hasher.update(std::fs::read(repository.path().join("index")).unwrap_or_default()),
    }
    Ok(hasher.finalize().into())
}
