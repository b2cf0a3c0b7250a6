//! Keeps `git stash` out of agents' worktrees. All worktrees of a repository share one stash, so
//! a `pop` would take another agent's edits, or the user's.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::Result;
use super::program::program_path;

/// Writes a `git` that refuses to stash in an agent's worktree, and else runs the real one.
/// `folder` is for the front of a command's `PATH`.
pub(crate) fn write_stash_guard(folder: &Path) -> Result<()> {
    let program = program_path()?;
    let program = shlex::bytes::try_quote(program.as_os_str().as_bytes()).unwrap_or_default();
    fs::create_dir_all(folder)?;
    let mut script =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o755).open(folder.join("git"))?;
    Ok(script
        .write_all(&[b"#!/bin/sh\ngit=", &*program, b"\n", include_bytes!("stash_guard.sh")].concat())?)
}
