//! Opening repositories, and the `git` program for those that libgit2 gets wrong.

use std::path::Path;
use std::process::{Command, Stdio};

use git2::{AttrCheckFlags, AttrValue, Repository};

use super::{ToolSettings, path_from};

/// The repository that `folder` is in. Opening fails if the stand-in for `commondir` is removed at
/// that very moment, so one failure is not believed.
pub(crate) fn repository_around(folder: &Path) -> Result<Repository, git2::Error> {
    Repository::discover(folder).or_else(|_| Repository::discover(folder))
}

/// Like [`repository_around`], but `folder` must be the checkout or the git folder itself.
pub(crate) fn repository_at(folder: &Path) -> Result<Repository, git2::Error> {
    Repository::open(folder).or_else(|_| Repository::open(folder))
}

/// libgit2 skips clean and smudge filters (LFS) and `working-tree-encoding`, cannot fetch what a
/// partial clone lacks, and misreads sparse and split indexes. In a linked worktree it does not see
/// that history is shallow.
pub(crate) fn needs_git_program(repository: &Repository) -> bool {
    let (Ok(config), Ok(index)) = (repository.config(), repository.index()) else { return true };
    let has_entry = |pattern| config.entries(Some(pattern)).is_ok_and(|mut entries| entries.next().is_some());
    if config.get_bool("core.sparseCheckout").unwrap_or(false) || has_entry(r"^remote\..*\.promisor$") {
        return true;
    }
    if repository.is_worktree() && repository.commondir().join("shallow").exists() {
        return true;
    }
    // Installing LFS defines its filter for every repository, so look for one that uses a filter.
    let attributes = ["working-tree-encoding"].into_iter().chain(has_entry(r"^filter\.").then_some("filter"));
    let attributes: Vec<_> = attributes.collect();
    let sets_one = |file: &Path| {
        let rules = std::fs::read(file).unwrap_or_default();
        attributes.iter().any(|name| memchr::memmem::find(&rules, format!("{name}=").as_bytes()).is_some())
    };
    let is_set_for_every_file = |name: &&str| {
        let value = repository.get_attr(Path::new("any"), name, AttrCheckFlags::default());
        value.is_ok_and(|value| matches!(AttrValue::from_string(value), AttrValue::String(_)))
    };
    let checkout = repository.workdir().unwrap_or(repository.path());
    sets_one(&repository.commondir().join("info/attributes"))
        || config.get_path("core.attributesFile").is_ok_and(|file| sets_one(&file))
        || attributes.iter().any(is_set_for_every_file)
        || (index.iter().filter(|entry| entry.path.ends_with(b".gitattributes")))
            .any(|entry| sets_one(&checkout.join(path_from(&entry.path))))
}

/// `git` in `folder`, with no hook, prompt or background work, and blind to any repository that
/// the environment names.
pub(crate) fn git_command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    for setting in [
        "core.hooksPath=/dev/null",
        "core.fsmonitor=false",
        "core.ignoreStat=false",
        "color.ui=false",
        "gc.auto=0",
        "maintenance.auto=false",
    ] {
        command.args(["-c", setting]);
    }
    forget_ambient_repository(&mut command);
    // It may start a filter.
    ToolSettings::default().hide_keys_from(&mut command);
    command.args(["--no-optional-locks", "--literal-pathspecs"]).current_dir(folder).stdin(Stdio::null());
    command
}

/// A git hook that starts kinflow passes these on. They would point an agent in a worktree at the
/// user's own index.
pub(super) fn forget_ambient_repository(command: &mut Command) {
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"] {
        command.env_remove(variable);
    }
    command.env("GIT_TERMINAL_PROMPT", "0");
}

/// The command's output, or what it said when it failed.
pub(crate) fn run_git(command: &mut Command) -> Result<Vec<u8>, git2::Error> {
    let output = command.output().map_err(|error| {
        git2::Error::from_str(&format!("the `git` program is needed, and did not start: {error}"))
    })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(git2::Error::from_str(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim()))
}
