//! Showing a worktree's work, and bringing it into the user's checkout.

use std::fs;
use std::io::Write;
use std::path::Path;

use git2::{Index, Oid, Patch, Repository, RepositoryState};
use serde::Serialize;

use super::checkout::{contains, folder_of, git_in, parse_id};
use super::tree::Tree;
use super::{Result, changes, refused};
use crate::agent::tools::{path_from, run_git, write_beneath};

/// How the merge of one worktree went.
#[derive(Debug, Default, Serialize)]
pub struct Merged {
    pub branch: String,
    /// If there are any, the merge stopped before it touched them, and the worktree is kept.
    pub conflicts: Vec<String>,
    pub is_removed: bool,
    pub notes: Vec<String>,
}

pub fn diff(tree: &Tree) -> Result<Vec<u8>> {
    let mut patch = Vec::new();
    for part in &tree.record.parts {
        let ((repository, has_files), work) = (tree.open(part)?, tree.work_in(part)?);
        let base = repository.find_commit(parse_id(&repository, &part.base)?)?.tree_id();
        let head = repository.refname_to_id("HEAD").ok().filter(|_| has_files);
        let mut versions = Vec::new();
        for &tip in work.tips.iter().chain(&work.stray_commits).filter(|&&tip| Some(tip) != head) {
            versions.push(repository.find_commit(tip)?.tree_id());
        }
        if has_files {
            versions.push(changes::snapshot(&repository)?);
        }
        for version in versions {
            patch.extend(patch_between(&repository, [base, version], &part.path)?);
        }
        for path in work.loose {
            match fs::read(tree.path().join(&path)) {
                Ok(content) => {
                    let mut added = Patch::from_buffers(b"", Some(&path), &content, Some(&path), None)?;
                    patch.extend(&*added.to_buf()?);
                }
                Err(_) => writeln!(patch, "Only in the worktree: {}", path.display())?,
            }
        }
    }
    Ok(patch)
}

/// `folder` is put before each path.
fn patch_between(repository: &Repository, trees: [Oid; 2], folder: &Path) -> Result<Vec<u8>> {
    let prefixes = [("--src-prefix", "a"), ("--dst-prefix", "b")]
        .map(|(flag, side)| format!("{flag}={}", Path::new(side).join(folder).join("").display()));
    let trees = trees.map(|tree| tree.to_string());
    Ok(run_git(git_in(repository).args(["diff-tree", "-p", "-M"]).args(prefixes).args(trees))?)
}

pub fn merge(tree: &Tree, user: &Repository) -> Result<Merged> {
    if user.state() != RepositoryState::Clean {
        return refused("your checkout is in the middle of a merge or rebase; finish that first");
    }
    let mut merged = Merged { branch: tree.branch(), ..Merged::default() };
    let label: String = tree.record.label.chars().filter(|letter| !letter.is_control()).take(60).collect();
    let mut loose = Vec::new();
    // Submodules first, so that their parents record the new commits.
    for part in tree.record.parts.iter().rev() {
        let (repository, has_files) = tree.open(part)?;
        if has_files {
            changes::commit_everything(&repository, &format!("Keep the work of agent: {label}\n"))?;
        }
        let work = tree.work_in(part)?;
        loose.extend(work.loose);
        if part.is_submodule() {
            if let Some(&tip) = work.tips.last() {
                // The agent may have left its branch, and only a branch keeps commits from being pruned.
                if work.tips.len() == 1 {
                    repository.reference(
                        &format!("refs/heads/{}", merged.branch),
                        tip,
                        true,
                        "kinflow: keep",
                    )?;
                }
                let submodule = part.path.display();
                merged.notes.push(format!(
                    "{submodule} has new commits on {}; run `git submodule update`",
                    merged.branch
                ));
            }
            continue;
        }
        for tip in work.tips {
            let message = format!("Merge {}: {label}\n", merged.branch);
            merged.conflicts = merge_commit(user, tip, &message)?;
            if !merged.conflicts.is_empty() {
                merged.notes = vec![format!("to resolve by hand, run `git merge {tip}`")];
                return Ok(merged);
            }
        }
        let head = user.refname_to_id("HEAD")?;
        for commit in work.stray_commits.into_iter().filter(|&commit| !contains(user, head, commit)) {
            merged
                .notes
                .push(format!("the agent set work aside, which is not merged; see `git show {commit}`"));
        }
    }
    for path in loose {
        copy_if_absent(&tree.path(), folder_of(user), &path, &mut merged.notes);
    }
    Ok(merged)
}

/// Returns the conflicts. With any, nothing has changed.
fn merge_commit(user: &Repository, tip: Oid, message: &str) -> Result<Vec<String>> {
    let (ours, theirs) = (user.head()?.peel_to_commit()?, user.find_commit(tip)?);
    if contains(user, ours.id(), tip) {
        return Ok(Vec::new());
    }
    let result = if contains(user, tip, ours.id()) {
        theirs
    } else {
        // libgit2 looks for attributes in the index too, and cannot parse a sparse or split one.
        if user.index().is_err() {
            user.set_index(&mut Index::new_ext(user.object_format())?)?;
        }
        let mut index = user.merge_commits(&ours, &theirs, None)?;
        if index.has_conflicts() {
            let entries =
                index.conflicts()?.flatten().filter_map(|sides| sides.our.or(sides.their).or(sides.ancestor));
            return Ok(entries.map(|entry| path_from(&entry.path).display().to_string()).collect());
        }
        let (files, author) = (user.find_tree(index.write_tree_to(user)?)?, changes::signature(user)?);
        user.find_commit(user.commit(None, &author, &author, message, &files, &[&ours, &theirs])?)?
    };
    fast_forward(user, result.id())?;
    Ok(Vec::new())
}

/// `git` checks every path before it touches one. libgit2's checkout overwrites a staged change, and
/// can stop half way at a folder that holds an ignored file.
fn fast_forward(user: &Repository, commit: Oid) -> Result<()> {
    // The user's config must not turn this into a squash or a stash.
    let plain =
        ["--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures"];
    match run_git(git_in(user).args(["merge", "-q"]).args(plain).arg(commit.to_string())) {
        Ok(_) => Ok(()),
        Err(error) => {
            let words: Vec<_> = error.message().trim_start_matches("error:").split_whitespace().collect();
            refused(words.join(" "))
        }
    }
}

fn copy_if_absent(worktree: &Path, user: &Path, path: &Path, notes: &mut Vec<String>) {
    let is_plain_file = worktree.join(path).canonicalize().is_ok_and(|real| real == worktree.join(path));
    if is_plain_file
        && user.join(path).symlink_metadata().is_err()
        && fs::read(worktree.join(path)).and_then(|content| write_beneath(user, path, &content)).is_ok()
    {
        notes.push(format!("copied {}, which git ignores", path.display()));
    }
}
