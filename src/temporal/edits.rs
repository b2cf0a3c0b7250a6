//! An agent's edits: packed up on the worker, and put in place by the coordinator.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Result;
use super::git::{Git, Id};
use super::protocol::Edits;
use super::snapshot::State;
use crate::agent::tools::Workspace;

/// [`Edits`] before their pack is sent.
pub struct Gathered {
    pub state: State,
    pub everything: Id,
    pub tip: Id,
    pub pack: Vec<u8>,
}

/// None if the checkout is as it was given. `write_log` is the workspace's.
pub fn gather(git: &Git, base: &State, subfolder: &str, write_log: &[u8]) -> Result<Option<Gathered>> {
    let written = write_log.split(|&byte| byte == 0).map(|path| Path::new(std::ffi::OsStr::from_bytes(path)));
    let mut named = Vec::new();
    for path in written.filter(|&path| path != Path::new(Workspace::ANY_FILE)) {
        let path = Path::new(subfolder).join(path);
        if git.root.join(&path).is_file() {
            named.extend([path.as_os_str().as_bytes(), b"\0"].concat());
        }
    }
    let (state, everything) = State::capture_with(git, &named)?;
    if state == *base && everything == base.files {
        return Ok(None);
    }
    let tip = git.commit(&everything, &state.as_commit(git)?, "Ignored files that the agent wrote")?;
    let pack = git.pack(&format!("{tip}\n^{}\n^{}\n", base.head, base.files))?;
    Ok(Some(Gathered { state, everything, tip, pack }))
}

/// Makes the same changes to the files, the index and the branch of a checkout, or fails and makes
/// none. With a `message`, what the agent left uncommitted is committed.
pub fn apply(git: &Git, base: &State, edits: &Edits, message: Option<&str>) -> Result<()> {
    let State { mut head, mut staged, files } = edits.state.clone();
    if let Some(message) = message {
        if git.id(&["rev-parse", &format!("{head}^{{tree}}")])? != files {
            head = git.commit(&files, &head, message)?;
        }
        staged = files;
    }
    let changes_git = head != base.head || staged != base.staged;
    if changes_git {
        let now = State::capture(git)?;
        if now.head != base.head || now.staged != base.staged {
            return Err("HEAD or the index has changed here meanwhile".into());
        }
        git.text(&["merge-base", "--is-ancestor", &base.head, &head])
            .map_err(|_| "it left the history that it was given")?;
    }
    let patch =
        git.bytes(&["diff-tree", "-p", "--binary", "--full-index", &base.files, &edits.everything], &[])?;
    if !patch.is_empty() {
        git.bytes(&["apply", "--whitespace=nowarn"], &patch)?;
    }
    if changes_git {
        git.text(&["update-ref", "-m", "kinflow: an agent on a worker", "HEAD", &head, &base.head])?;
        git.text(&["read-tree", "--reset", &staged])?;
    }
    Ok(())
}

/// Keeps edits that have no place in a checkout, as one commit on top of the agent's own.
pub fn set_aside(git: &Git, edits: &Edits, branch: &str, message: &str) -> Result<()> {
    let commit = git.commit(&edits.everything, &edits.state.head, message)?;
    git.text(&["update-ref", &format!("refs/heads/{branch}"), &commit]).map(drop)
}
