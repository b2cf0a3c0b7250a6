//! Keeps `git stash` out of agents' worktrees. All worktrees of a repository share one stash, so
//! a `pop` would take another agent's edits, or the user's.
//!
//! A script that comes first on `PATH` refuses it, and says what to do instead. A git that is called
//! by its full path, or from a hook, gets a setting that only `git stash` reads and that it cannot
//! parse. Merges and rebases call `git stash` themselves, so the script lifts the setting for them.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use super::Result;
use super::program::{add_settings, program_path};

const SETTINGS_FILE: &str = "config";
/// Confinement keeps the stash's files read-only, so `git gc` could not pack its ref.
const SETTINGS: &str = "[stash]
showStat = \"git stash is refused in this worktree; to merge or rebase, call git by its plain name\"
[gc]
packRefs = false
";

/// Writes the script and the settings.
pub(crate) fn write_stash_guard(folder: &Path) -> Result<()> {
    let program = program_path()?;
    let program = shlex::bytes::try_quote(program.as_os_str().as_bytes()).unwrap_or_default();
    fs::create_dir_all(folder)?;
    fs::write(folder.join(SETTINGS_FILE), SETTINGS)?;
    let mut script =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o755).open(folder.join("git"))?;
    Ok(script
        .write_all(&[b"#!/bin/sh\ngit=", &*program, b"\n", include_bytes!("stash_guard.sh")].concat())?)
}

/// Makes a shell and all that it starts use the guard in `folder`.
pub(crate) fn use_stash_guard(shell: &mut Command, folder: &Path) -> io::Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = [folder.to_owned()].into_iter().chain(std::env::split_paths(&path));
    shell.env("PATH", std::env::join_paths(folders).map_err(io::Error::other)?);
    // A login shell sets PATH anew, and keeps the functions that it inherits.
    shell.env("BASH_FUNC_git%%", r#"() { "$KINFLOW_GIT" "$@"; }"#).env("KINFLOW_GIT", folder.join("git"));
    let count =
        add_settings(shell, [("includeIf.gitdir:**/worktrees/kin-wf-*.path", folder.join(SETTINGS_FILE))]);
    shell.env("KINFLOW_STASH_SETTING", format!("GIT_CONFIG_VALUE_{}", count - 1));
    Ok(())
}
