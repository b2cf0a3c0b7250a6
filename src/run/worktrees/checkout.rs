//! The git steps on one linked worktree, by libgit2 where it gets them right and else by `git`.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::build::CheckoutBuilder;
use git2::{FileMode, IndexAddOption, Oid, Repository, Signature, StatusOptions};

use super::{Result, WorktreeError};
use crate::agent::tools::{git_command, needs_git_program, path_from, paths_in, run_git};

/// Where a worktree's files in the git folder are put together or taken apart, out of git's sight.
const DRAFT: &str = "kinflow-draft";

pub fn folder_of(repository: &Repository) -> &Path {
    repository.workdir().unwrap_or(repository.path())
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
        run_git(
            git_command(folder_of(source))
                .args(["worktree", "add", "-q", "--no-checkout"])
                .arg(path)
                .arg(branch),
        )?;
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

/// The paths that differ from HEAD or are untracked, but for changes inside submodules. A
/// repository of its own is one path that ends with `/`.
pub fn uncommitted(repository: &Repository) -> Result<Vec<PathBuf>> {
    if needs_git_program(repository) {
        let arguments = ["status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty"];
        let output = run_git(git_command(folder_of(repository)).args(arguments))?;
        return Ok(output
            .split(|&byte| byte == 0)
            .filter_map(|entry| entry.get(3..))
            .map(|path| path_from(path).into())
            .collect());
    }
    let mut options = StatusOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true).include_unreadable(true);
    let statuses = repository.statuses(Some(&mut options))?;
    Ok(statuses.iter().map(|entry| path_from(entry.path_bytes()).to_owned()).collect())
}

/// The ignored files. A folder that is ignored as a whole is one path.
pub fn ignored(repository: &Repository) -> Result<Vec<PathBuf>> {
    if needs_git_program(repository) {
        let arguments =
            ["ls-files", "-z", "-oi", "--exclude-standard", "--directory", "--no-empty-directory"];
        let output = run_git(git_command(folder_of(repository)).args(arguments))?;
        return Ok(paths_in(&output).map(Path::to_owned).collect());
    }
    let mut options = StatusOptions::new();
    options.include_ignored(true).include_untracked(true).recurse_untracked_dirs(true);
    let statuses = repository.statuses(Some(&mut options))?;
    let paths = statuses
        .iter()
        .filter(|entry| entry.status().is_ignored())
        .map(|entry| path_from(entry.path_bytes()).to_owned());
    let is_empty_folder = |path: &PathBuf| {
        folder_of(repository).join(path).read_dir().is_ok_and(|mut entries| entries.next().is_none())
    };
    Ok(paths.filter(|path| !is_empty_folder(path)).collect())
}

/// Each path in the index, with its commit if it is a submodule.
pub fn tracked(repository: &Repository) -> Result<Vec<(PathBuf, Option<Oid>)>> {
    let is_submodule = |mode: u32| mode == u32::from(FileMode::Commit);
    if let Ok(index) = repository.index() {
        return Ok(index
            .iter()
            .map(|entry| (path_from(&entry.path).into(), is_submodule(entry.mode).then_some(entry.id)))
            .collect());
    }
    let output = run_git(git_command(folder_of(repository)).args(["ls-files", "-z", "--stage"]))?;
    let entries = output.split(|&byte| byte == 0).filter_map(|entry| {
        let (fields, path) = entry.split_at(memchr::memchr(b'\t', entry)?);
        let commit =
            fields.strip_prefix(b"160000 ").and_then(|rest| str::from_utf8(rest).ok()?.split(' ').next());
        Some((path_from(&path[1..]).into(), commit.and_then(|commit| parse_id(repository, commit).ok())))
    });
    Ok(entries.collect())
}

pub fn parse_id(repository: &Repository, text: &str) -> Result<Oid> {
    Ok(Oid::from_str_ext(text.trim(), repository.object_format())?)
}

/// The tree that `git add -A` would give. The index is written only if `stage` is set.
pub fn snapshot(repository: &Repository, stage: bool) -> Result<Oid> {
    if !needs_git_program(repository) {
        let mut index = repository.index()?;
        let mut skip_repositories = |path: &Path, _: &[u8]| i32::from(is_repository_entry(path));
        index.add_all(["*"], IndexAddOption::DEFAULT, Some(&mut skip_repositories))?;
        let tree = index.write_tree()?;
        if stage {
            index.write()?
        } else {
            index.read(true)?
        }
        return Ok(tree);
    }
    let own_index = repository.path().join("index");
    let copy = tempfile::NamedTempFile::new_in(repository.path())?;
    fs::copy(&own_index, &copy)?;
    // git trusts an entry's times only if the index is newer, so the copy must not look newer.
    copy.as_file().set_modified(own_index.metadata()?.modified()?)?;
    let index = if stage { &own_index } else { copy.path() };
    let git = |arguments: &[&str]| {
        run_git(git_command(folder_of(repository)).env("GIT_INDEX_FILE", index).args(arguments))
    };
    let is_sparse = repository.config()?.get_bool("core.sparseCheckout").unwrap_or(false);
    git(if is_sparse { &["add", "-A", "--sparse"] } else { &["add", "-A"] })?;
    parse_id(repository, &String::from_utf8_lossy(&git(&["write-tree"])?))
}

pub fn is_repository_entry(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/")
}

/// Commits whatever is uncommitted, on the worktree's HEAD.
pub fn commit_everything(repository: &Repository, message: &str) -> Result<()> {
    let (folder, lock) = (folder_of(repository).display(), repository.path().join("index.lock"));
    if lock.exists() {
        let lock = lock.display();
        return Err(WorktreeError::Refused(format!(
            "{folder} is locked; if no git runs there, delete {lock}"
        )));
    }
    if repository.state() != git2::RepositoryState::Clean
        || repository.index().is_ok_and(|index| index.has_conflicts())
    {
        return Err(WorktreeError::Refused(format!(
            "{folder} is in the middle of a merge or rebase; finish that first"
        )));
    }
    let (tree, head) =
        (repository.find_tree(snapshot(repository, true)?)?, repository.head()?.peel_to_commit()?);
    if tree.id() != head.tree_id() {
        let author = signature(repository)?;
        repository.commit(Some("HEAD"), &author, &author, message, &tree, &[&head])?;
    }
    Ok(())
}

pub fn signature(repository: &Repository) -> Result<Signature<'static>> {
    Ok(repository.author_from_env().or_else(|_| Signature::now("kinflow", "kinflow@localhost"))?)
}

pub fn contains(repository: &Repository, tip: Oid, commit: Oid) -> bool {
    tip == commit || repository.graph_descendant_of(tip, commit).unwrap_or(false)
}
