//! Adding and removing one linked worktree, by libgit2 where it gets that right and else by `git`.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use git2::build::CheckoutBuilder;
use git2::{Oid, Repository};

use super::Result;
use crate::agent::tools::{git_command, needs_git_program, path_from, run_git};

/// Where a worktree's files in the git folder are put together or taken apart, out of git's sight.
const DRAFT: &str = "kinflow-draft";

pub fn folder_of(repository: &Repository) -> &Path {
    repository.workdir().unwrap_or(repository.path())
}

pub fn git_in(repository: &Repository) -> Command {
    git_command(folder_of(repository))
}

/// Held while branches and worktrees are added or removed, never during a checkout. Waiting for it
/// replaces failing on git's own lock files.
fn lock_repository(repository: &Repository) -> io::Result<File> {
    let folder = File::open(repository.commondir())?;
    // Some network file systems cannot lock a folder. There git's lock files still keep it whole.
    let _ = folder.lock();
    Ok(folder)
}

/// Checks `base` out at `path`, on a new branch.
pub fn add(source: &Repository, path: &Path, branch: &str, base: Oid) -> Result<Repository> {
    let by_program = needs_git_program(source);
    let config = source.config()?;
    let has_other_layout =
        ["refStorage", "worktreeConfig"].map(|name| config.get_entry(&format!("extensions.{name}")).is_ok());
    fs::create_dir_all(path)?;
    let lock = lock_repository(source)?;
    source.reference(&format!("refs/heads/{branch}"), base, false, "kinflow: add a worktree")?;
    if by_program || has_other_layout.contains(&true) {
        run_git(git_in(source).args(["worktree", "add", "-q", "--no-checkout"]).arg(path).arg(branch))?;
    } else {
        register(source, path, branch)?;
    }
    drop(lock);

    if by_program {
        run_git(git_command(path).args(["reset", "-q", "--hard", "--no-recurse-submodules"]))?;
    } else {
        Repository::open(path)?.checkout_head(Some(CheckoutBuilder::new().force()))?;
    }
    Ok(Repository::open(path)?)
}

/// Writes the files that gitrepository-layout(5) describes. libgit2's own way would check out under
/// the lock, and another agent's `git` stops if it sees these files half written.
fn register(source: &Repository, path: &Path, branch: &str) -> io::Result<()> {
    let common = source.commondir().canonicalize()?;
    let (draft, entry) = (common.join(DRAFT), common.join("worktrees").join(branch.replace('/', "-")));
    let line = |prefix: &str, path: &Path| [prefix.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat();
    remove_folder(&draft)?;
    fs::create_dir(&draft)?;
    fs::write(draft.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
    fs::write(draft.join("commondir"), "../..\n")?;
    fs::write(draft.join("gitdir"), line("", &path.join(".git")))?;
    fs::write(path.join(".git"), line("gitdir: ", &entry))?;
    fs::create_dir_all(common.join("worktrees"))?;
    fs::rename(draft, entry)
}

/// Makes the repository forget the worktree at `path`, and its branch if one is given.
pub fn unregister(source: &Repository, path: &Path, branch: Option<&str>) -> Result<()> {
    let _lock = lock_repository(source)?;
    let (draft, link) = (source.commondir().join(DRAFT), path.join(".git"));
    for entry in source.commondir().join("worktrees").read_dir().into_iter().flatten().flatten() {
        let Ok(target) = fs::read(entry.path().join("gitdir")) else { continue };
        let target = entry.path().join(path_from(target.trim_ascii_end()));
        if target == link || target.canonicalize().is_ok_and(|target| target == link) {
            remove_folder(&draft)?;
            fs::rename(entry.path(), &draft)?;
            remove_folder(&draft)?;
        }
    }
    if let Some(Ok(mut branch)) = branch.map(|branch| source.find_reference(&format!("refs/heads/{branch}")))
    {
        branch.delete()?;
    }
    Ok(())
}

pub fn remove_folder(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub fn parse_id(repository: &Repository, text: &str) -> Result<Oid> {
    Ok(Oid::from_str_ext(text.trim(), repository.object_format())?)
}

pub fn contains(repository: &Repository, tip: Oid, commit: Oid) -> bool {
    tip == commit || repository.graph_descendant_of(tip, commit).unwrap_or(false)
}
