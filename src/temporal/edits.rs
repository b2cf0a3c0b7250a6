//! An agent's edits: packed up on the worker, and put in place by the coordinator.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Result;
use super::git::{Git, Id};
use super::protocol::Edits;
use super::snapshot::State;
use crate::agent::tools::{ToolContext, Workspace, paths_in};

/// [`Edits`] before their pack is sent.
pub struct Gathered {
    pub state: State,
    pub everything: Id,
    pub tip: Id,
    pub pack: Vec<u8>,
}

/// None if the checkout is as it was given. `write_log` is the workspace's.
pub fn gather(git: &Git, base: &State, subfolder: &str, write_log: &[u8]) -> Result<Option<Gathered>> {
    let state = State::capture(git)?;
    if state.head == base.head {
        refuse_stray_commits(git, base)?;
    }
    // An untracked file that the agent has had git ignore would otherwise come back as deleted.
    let gone = git.bytes(
        &["diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", &base.files, &state.files],
        &[],
    )?;
    let written = paths_in(write_log).filter(|&path| path != Path::new(Workspace::ANY_FILE));
    let written = written.map(|path| Path::new(subfolder).join(path));
    let is_file = |path: &PathBuf| git.root.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
    let named: Vec<u8> = (written.chain(paths_in(&gone).map(Path::to_owned)).filter(is_file))
        .flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat())
        .collect();
    let mut everything = state.files.clone();
    if !named.is_empty() {
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        let git = git.with_index(scratch.path().join("index"));
        git.text(&["read-tree", &state.files])?;
        git.bytes(&["update-index", "--add", "-z", "--stdin"], &named)?;
        everything = git.id(&["write-tree"])?;
    }
    if state == *base && everything == base.files {
        return Ok(None);
    }
    let tip = git.commit(&everything, &state.as_commit(git)?, "Ignored files that the agent wrote")?;
    let pack = git.pack(&format!("{tip}\n^{}\n^{}\n", base.head, base.files))?;
    Ok(Some(Gathered { state, everything, tip, pack }))
}

/// Only HEAD, the index and the files travel. The checkout's reflog holds nothing but this agent's steps.
fn refuse_stray_commits(git: &Git, base: &State) -> Result<()> {
    let given = std::fs::read_to_string(git.root.join(".git/packed-refs")).unwrap_or_default();
    let ids = given.lines().filter_map(|line| Id::try_from(line.split(' ').next()?.to_owned()).ok());
    let known: String = ids.chain([base.head.clone()]).map(|id| format!("^{id}\n")).collect();
    match git.text_from(&["rev-list", "-1", "--reflog", "--stdin"], known.as_bytes())?.as_str() {
        "" => Ok(()),
        commit => Err(format!("it left the commit {commit} in a stash or on another branch")),
    }
}

/// Makes the same changes to the files, the index and the branch of a checkout, or fails and makes
/// none. With a `message`, what the agent left uncommitted is committed.
pub fn apply(
    git: &Git,
    base: &State,
    edits: &Edits,
    message: Option<&str>,
    context: &ToolContext,
) -> Result<()> {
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
    for path in
        paths_in(&git.bytes(&["diff-tree", "-r", "-z", "--name-only", &base.files, &edits.everything], &[])?)
    {
        context.check_write(&git.root.join(path).to_string_lossy()).map_err(|error| error.to_string())?;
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
