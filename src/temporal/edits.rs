//! An agent's edits: packed up on the worker, and put in place by the coordinator.

use std::path::{Path, PathBuf};

use super::payloads::LARGEST_PAYLOAD;
use super::protocol::{ARTIFACTS, Code, EditedState};
use super::{Result, TemporalError, bundle};
use crate::agent::tools::ToolContext;
use crate::git::{CheckoutState, ObjectId, Repository, ignored_work, paths_in};

/// With a pack of the objects that the coordinator lacks. None if the checkout is as it was given.
/// `given_refs` are the commits that its refs pointed at, and `write_log` is the workspace's.
pub fn gather(
    repository: &Repository,
    code: &Code,
    given_refs: &[ObjectId],
    write_log: &[u8],
) -> Result<Option<(EditedState, Vec<u8>)>> {
    let status = repository.status()?;
    let (base, state) = (code.state, bundle::capture(repository, &status)?);
    // Only HEAD, the index and the files travel. The reflogs hold nothing but this agent's steps.
    if state.head == base.head
        && let Some(commit) = repository.commit_in_reflogs(&[given_refs, &[base.head]].concat())?
    {
        return Err(TemporalError::StrayCommit(commit));
    }
    // An untracked file that the agent has had git ignore would otherwise come back as deleted.
    let gone = repository
        .changes_between(base.files, state.files)?
        .into_iter()
        .filter(|change| change.after.is_none());
    let written = paths_in(write_log).map(|path| repository.folder().join(&code.subfolder).join(path));
    let mut unstored = Vec::from_iter(ignored_work(repository.folder(), &status.ignored, written));
    unstored.retain(|path| !path.starts_with(code.subfolder.join(ARTIFACTS)));
    unstored.extend(gone.map(|change| change.path));
    unstored.retain(|path| {
        let is_file = repository.folder().join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
        is_file && !repository.has_path(state.files, path)
    });
    let everything = repository.tree_with_files(state.files, &unstored)?;
    if state == base && everything == base.files {
        return Ok(None);
    }
    let parent = repository.commit_state(state, "Uncommitted changes")?;
    let tip = repository.commit(everything, &[parent], "Ignored files that the agent wrote")?;
    let pack = repository.pack(tip, &[base.head, base.files], LARGEST_PAYLOAD + 1)?;
    Ok(Some((EditedState { state, everything, tip }, pack)))
}

/// Makes the same changes to the files, the index and the branch of a checkout, or fails and makes
/// none. With a `message`, what the agent left uncommitted is committed.
///
/// The agent could not see the ignored files here, so it replaces none. Returns those that it would have.
pub fn apply(
    repository: &Repository,
    base: CheckoutState,
    edited: EditedState,
    message: Option<&str>,
    context: &ToolContext,
) -> Result<Vec<PathBuf>> {
    let CheckoutState { mut head, mut staged, files } = edited.state;
    if let Some(message) = message {
        // The index comes first, since it may hold content that no file has.
        for tree in [staged, files] {
            if repository.tree_of(head)? != tree {
                head = repository.commit(tree, &[head], message)?;
            }
        }
        staged = files;
    }
    let changes_git = head != base.head || staged != base.staged;
    if changes_git {
        let now = repository.capture(&repository.status()?)?;
        if now.head != base.head || now.staged != base.staged {
            return Err(TemporalError::ChangedMeanwhile);
        }
        if !repository.contains(head, base.head) {
            return Err(TemporalError::LeftHistory);
        }
    }
    let ignored = repository
        .changes_between(edited.state.files, edited.everything)?
        .into_iter()
        .map(|change| change.path);
    let is_taken = |path: &PathBuf| {
        !repository.has_path(base.files, path) && repository.folder().join(path).symlink_metadata().is_ok()
    };
    let left_out: Vec<_> = ignored.filter(is_taken).collect();
    let target = repository.tree_without(edited.everything, &left_out)?;

    let (workspace, mut paths) = (context.workspace(), Vec::new());
    let subfolder = repository.subfolder(workspace.real_root()?).unwrap_or(Path::new(""));
    for change in repository.changes_between(base.files, target)? {
        context.check_write(&repository.folder().join(&change.path).to_string_lossy())?;
        paths.extend(change.path.strip_prefix(subfolder).map(Path::to_owned));
    }
    workspace.change_files(&paths, || {
        repository.apply_changes(base.files, target)?;
        if changes_git { repository.move_head(base.head, head, staged) } else { Ok(()) }
    })?;
    Ok(left_out)
}

/// Keeps edits that have no place in a checkout, as one commit on top of the agent's own.
pub fn set_aside(repository: &Repository, edited: EditedState, branch: &str, message: &str) -> Result<()> {
    let commit = repository.commit(edited.everything, &[edited.state.head], message)?;
    Ok(repository.set_ref(&format!("refs/heads/{branch}"), commit)?)
}
