//! What differs from HEAD in a checkout, and committing it.
//!
//! The `git` program decides what has changed. libgit2 drops a `!name` rule that undoes a rule of
//! another ignore file, and so takes new work for an ignored file.

use std::fs;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{
    FileMode, IndexEntryExtendedFlag, IndexEntryFlag, Oid, Repository, RepositoryState, Signature,
    StatusOptions,
};

use super::checkout::{folder_of, git_in, parse_id};
use super::{Result, refused};
use crate::agent::tools::{path_from, paths_in, run_git};

/// A path in the index.
pub struct Tracked {
    pub path: PathBuf,
    /// The commit, if it is a submodule.
    pub submodule: Option<Oid>,
    /// It is marked `assume-unchanged` or `skip-worktree`, so git would not notice an edit.
    pub is_unwatched: bool,
}

/// Each path of `git status`, after the letter that compares its file with the index.
fn status(repository: &Repository) -> Result<Vec<(u8, PathBuf)>> {
    let arguments = ["status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty"];
    let output = run_git(git_in(repository).args(arguments))?;
    let entries = output.split(|&byte| byte == 0);
    Ok(entries.filter_map(|entry| Some((*entry.get(1)?, path_from(entry.get(3..)?).to_owned()))).collect())
}

/// The paths that differ from HEAD or are untracked, but for changes inside submodules. A
/// repository of its own is one path that ends with `/`.
pub fn uncommitted(repository: &Repository) -> Result<Vec<PathBuf>> {
    match status(repository) {
        Ok(entries) => Ok(entries.into_iter().map(|(_, path)| path).collect()),
        // So that an idle agent's tree is removed on a machine without `git` too.
        Err(_) if has_nothing_new(repository) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// Not even an ignored file.
fn has_nothing_new(repository: &Repository) -> bool {
    let mut options = StatusOptions::new();
    options.include_untracked(true).include_ignored(true).include_unreadable(true);
    repository.statuses(Some(&mut options)).is_ok_and(|statuses| statuses.is_empty())
}

/// The ignored files. A folder that is ignored as a whole is one path.
pub fn ignored(repository: &Repository) -> Result<Vec<PathBuf>> {
    let arguments = ["ls-files", "-z", "-oi", "--exclude-standard", "--directory", "--no-empty-directory"];
    Ok(paths_in(&run_git(git_in(repository).args(arguments))?).map(Path::to_owned).collect())
}

pub fn tracked(repository: &Repository) -> Result<Vec<Tracked>> {
    if let Ok(index) = repository.index() {
        let entries = index.iter().map(|entry| Tracked {
            path: path_from(&entry.path).into(),
            submodule: (entry.mode == u32::from(FileMode::Commit)).then_some(entry.id),
            is_unwatched: entry.flags & IndexEntryFlag::VALID.bits() != 0
                || entry.flags_extended & IndexEntryExtendedFlag::SKIP_WORKTREE.bits() != 0,
        });
        return Ok(entries.collect());
    }
    // libgit2 cannot parse a sparse or split index.
    let output = run_git(git_in(repository).args(["ls-files", "-z", "--stage", "-v"]))?;
    let entries = output.split(|&byte| byte == 0).filter_map(|entry| {
        let (fields, path) = entry.split_at(memchr::memchr(b'\t', entry)?);
        let mut fields = str::from_utf8(fields).ok()?.split(' ');
        let (tag, mode, id) = (fields.next()?, fields.next()?, fields.next()?);
        Some(Tracked {
            path: path_from(&path[1..]).into(),
            submodule: parse_id(repository, id).ok().filter(|_| mode == "160000"),
            is_unwatched: matches!(tag, "h" | "s" | "S"),
        })
    });
    Ok(entries.collect())
}

pub fn is_repository_entry(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/")
}

/// The tree of the files as they are now. The index stays as it is.
pub fn snapshot(repository: &Repository) -> Result<Oid> {
    let own_index = repository.path().join("index");
    let copy = tempfile::NamedTempFile::new_in(repository.path())?;
    fs::copy(&own_index, &copy)?;
    // git trusts an entry's times only if the index is newer, so the copy must not look newer.
    copy.as_file().set_modified(own_index.metadata()?.modified()?)?;
    stage_everything(repository, copy.path())
}

/// Not `git add -A`, which runs git inside nested repositories, under a config that an agent may have written.
fn stage_everything(repository: &Repository, index: &Path) -> Result<Oid> {
    let mut changes = status(repository)?;
    changes.retain(|(letter, path)| *letter != b' ' && !is_repository_entry(path));
    let (deleted, present): (Vec<_>, Vec<_>) = changes.into_iter().partition(|(letter, _)| *letter == b'D');
    for (changes, action) in [(deleted, "--force-remove"), (present, "--add")] {
        let mut list = tempfile::tempfile_in(repository.path())?;
        let entries: Vec<_> = changes.iter().map(|(_, path)| path.as_os_str().as_bytes()).collect();
        list.write_all(&entries.join(&0))?;
        list.rewind()?;
        let arguments = ["update-index", action, "--replace", "-z", "--stdin"];
        run_git(git_in(repository).env("GIT_INDEX_FILE", index).args(arguments).stdin(list))?;
    }
    let tree = run_git(git_in(repository).env("GIT_INDEX_FILE", index).arg("write-tree"))?;
    parse_id(repository, &String::from_utf8_lossy(&tree))
}

/// Commits whatever is uncommitted, on the worktree's HEAD.
pub fn commit_everything(repository: &Repository, message: &str) -> Result<()> {
    let (folder, lock) = (folder_of(repository).display(), repository.path().join("index.lock"));
    if lock.exists() {
        return refused(format!("{folder} is locked; if no git runs there, delete {}", lock.display()));
    }
    if repository.state() != RepositoryState::Clean
        || repository.index().is_ok_and(|index| index.has_conflicts())
    {
        return refused(format!("{folder} is in the middle of a merge or rebase; finish that first"));
    }
    let tree = repository.find_tree(stage_everything(repository, &repository.path().join("index"))?)?;
    let head = repository.head()?.peel_to_commit()?;
    if tree.id() != head.tree_id() {
        let author = signature(repository)?;
        repository.commit(Some("HEAD"), &author, &author, message, &tree, &[&head])?;
    }
    Ok(())
}

pub fn signature(repository: &Repository) -> Result<Signature<'static>> {
    Ok(repository.author_from_env().or_else(|_| Signature::now("kinflow", "kinflow@localhost"))?)
}
