//! The worktrees of one repository, in the user's state folder.

use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use git2::{ErrorCode, Oid, Repository};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::checkout::folder_of;
use super::merge::{self, Merged};
use super::tree::{Record, Tree};
use super::{KeptWorktree, Result, RunId, WorktreeState, changes, refused};
use crate::agent::tools::repository_around;

/// The worktrees that runs have left of the repository around one folder.
pub struct WorktreeStore {
    repository: Repository,
    subfolder: PathBuf,
    folder: PathBuf,
}

#[derive(Debug, Clone, Serialize)]
pub struct WorktreeListing {
    #[serde(flatten)]
    pub worktree: KeptWorktree,
    pub run_id: RunId,
    pub name: Option<String>,
    pub state: WorktreeState,
}

impl WorktreeStore {
    pub fn open(workspace: &Path, state_folder: Option<&Path>) -> Result<Self> {
        let Some(state_folder) = state_folder else {
            return refused("there is no state folder to keep worktrees in; set HOME or XDG_STATE_HOME");
        };
        let workspace = workspace.canonicalize()?;
        let repository = match repository_around(&workspace) {
            Err(error) if error.code() == ErrorCode::NotFound => {
                return refused(format!(
                    "{} is in no git repository; go to the folder where the workflow ran, or name it with -C",
                    workspace.display()
                ));
            }
            found => found?,
        };
        let Ok(subfolder) = workspace.strip_prefix(folder_of(&repository).canonicalize()?) else {
            return refused("this folder is not in its repository's checkout");
        };
        let common = repository.commondir().canonicalize()?;
        let name = common.iter().rfind(|name| *name != ".git").unwrap_or_default().to_string_lossy();
        let name: String =
            name.chars().filter(|letter| letter.is_ascii_alphanumeric() || *letter == '-').take(30).collect();
        let digest = hex::encode(&Sha256::digest(common.as_os_str().as_bytes())[..6]);
        let folder = state_folder.join("worktrees").join(format!("{name}-{digest}"));
        Ok(Self {
            subfolder: subfolder.to_owned(),
            folder: folder.canonicalize().unwrap_or(folder),
            repository,
        })
    }

    /// The commit that a new worktree starts from, or why there can be none.
    pub(super) fn base(&self) -> Result<Oid> {
        let head = match self.repository.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => {
                return refused(
                    "the repository has no commit yet, and a worktree starts from HEAD; commit first",
                );
            }
            head => head?.peel_to_commit()?,
        };
        let subfolder = &self.subfolder;
        if subfolder.parent().is_some() && head.tree()?.get_path(subfolder).is_err() {
            return refused(format!(
                "{} is not in HEAD, where a worktree starts; commit it first",
                subfolder.display()
            ));
        }
        Ok(head.id())
    }

    pub(super) fn create(
        &self,
        run_id: &RunId,
        number: u32,
        name: Option<String>,
        label: String,
    ) -> Result<Tree> {
        let (base, subfolder) = (self.base()?, self.subfolder.clone());
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)
            .or_else(|error| refused(format!("cannot create {}: {error}", self.folder.display())))?;
        let folder = self.folder.canonicalize()?.join(format!("{run_id}-{number}"));
        let record = Record { run_id: run_id.clone(), number, name, label, subfolder, parts: Vec::new() };
        Tree::create(folder, record, &self.repository, base)
    }

    pub(super) fn has_uncommitted_changes(&self) -> bool {
        changes::uncommitted(&self.repository).is_ok_and(|paths| !paths.is_empty())
    }

    /// Oldest first.
    fn trees(&self) -> Vec<Tree> {
        let folders = self.folder.read_dir().into_iter().flatten().flatten();
        let mut trees: Vec<Tree> = folders.filter_map(|entry| Tree::load(entry.path())).collect();
        trees.sort_by_key(|tree| (tree.record.run_id.clone(), tree.record.number));
        trees
    }

    /// `target` is a branch, with or without `kin-wf/`; a path; or a run's id, its prefix or `last`.
    fn select(&self, target: Option<&str>) -> Result<Vec<Tree>> {
        let mut trees = self.trees();
        let Some(target) = target else { return Ok(trees) };
        let latest = trees.last().map(|tree| tree.record.run_id.to_string()).unwrap_or_default();
        let short = target.strip_prefix("kin-wf/").unwrap_or(target);
        let (run, number) = short.split_once('/').map_or((short, None), |(run, number)| (run, Some(number)));
        let run = if run == "last" { &latest } else { run };
        let path = Path::new(target).canonicalize().unwrap_or_else(|_| target.into());
        trees.retain(|tree| {
            let is_of_run = !run.is_empty() && tree.record.run_id.as_str().starts_with(run);
            is_of_run && number.is_none_or(|number| number == tree.record.number.to_string())
                || path == tree.path()
        });
        match (trees.first(), trees.last()) {
            (Some(first), Some(last)) if first.record.run_id == last.record.run_id => Ok(trees),
            (Some(_), _) => refused(format!("more than one run begins with {run}; give more of its id")),
            _ => refused(format!("no worktree matches {target}; `kinflow worktrees list` shows them")),
        }
    }

    /// The branches of all worktrees, or of those that `target` names.
    pub fn branches(&self, target: Option<&str>) -> Result<Vec<String>> {
        Ok(self.select(target)?.iter().map(Tree::branch).collect())
    }

    pub fn list(&self, target: Option<&str>) -> Result<Vec<WorktreeListing>> {
        let describe = |mut tree: Tree| WorktreeListing {
            state: tree.state(&self.repository),
            worktree: tree.as_kept(),
            run_id: tree.record.run_id.clone(),
            name: tree.record.name.take(),
        };
        Ok(self.select(target)?.into_iter().map(describe).collect())
    }

    fn find(&self, branch: &str) -> Result<Tree> {
        let folder = self.folder.join(branch.trim_start_matches("kin-wf/").replace('/', "-"));
        Tree::load(folder).map_or_else(|| refused(format!("{branch} has no worktree")), Ok)
    }

    fn claim(&self, branch: &str) -> Result<Tree> {
        let mut tree = self.find(branch)?;
        if !tree.claim() {
            return refused(format!(
                "{branch} is in use; wait for run {} to end, or cancel it",
                tree.record.run_id
            ));
        }
        if folder_of(&self.repository).starts_with(tree.path()) {
            return refused(format!(
                "this folder is the worktree of {branch}; go to your own checkout first"
            ));
        }
        Ok(tree)
    }

    /// All of a worktree's work as a patch against the commit that it started from.
    pub fn diff(&self, branch: &str) -> Result<Vec<u8>> {
        merge::diff(&self.find(branch)?)
    }

    /// Merges a worktree into the checkout, and then removes it unless `keep` is set.
    pub fn merge(&self, branch: &str, keep: bool) -> Result<Merged> {
        let mut tree = self.claim(branch)?;
        let mut merged = merge::merge(&tree, &self.repository)?;
        if merged.conflicts.is_empty() && !keep {
            merged.is_removed = tree.state(&self.repository) != WorktreeState::Unmerged;
            if merged.is_removed {
                tree.remove(false)?;
            } else {
                merged.notes.push(format!(
                    "{} holds work that a merge cannot carry, so it stays",
                    tree.path().display()
                ));
            }
        }
        Ok(merged)
    }

    pub fn remove(&self, branch: &str, force: bool) -> Result<()> {
        let mut tree = self.claim(branch)?;
        let is_unmerged = tree.state(&self.repository) == WorktreeState::Unmerged;
        if is_unmerged && !force {
            return refused(format!(
                "{branch} holds work that is not merged; merge it, or discard it with --force"
            ));
        }
        tree.remove(is_unmerged)
    }
}
