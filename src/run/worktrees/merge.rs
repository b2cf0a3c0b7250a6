//! Showing a worktree's work, and bringing it into the user's checkout.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use git2::build::CheckoutBuilder;
use git2::{CheckoutNotificationType, DiffFormat, DiffOptions, Oid, Patch, Repository, RepositoryState};
use serde::Serialize;

use super::checkout::{self, contains, folder_of, parse_id};
use super::tree::Tree;
use super::{Result, WorktreeError};
use crate::agent::tools::{git_command, needs_git_program, path_from, run_git, write_beneath};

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
        for &tip in work.tips.iter().filter(|&&tip| Some(tip) != head) {
            versions.push(repository.find_commit(tip)?.tree_id());
        }
        if has_files {
            versions.push(checkout::snapshot(&repository, false)?);
        }
        for version in versions {
            write_patch(&repository, [base, version], &part.path, &mut patch)?;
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

fn write_patch(repository: &Repository, trees: [Oid; 2], folder: &Path, patch: &mut Vec<u8>) -> Result<()> {
    let [old_prefix, new_prefix] =
        ["a", "b"].map(|side| Path::new(side).join(folder).join("").display().to_string());
    if needs_git_program(repository) {
        let mut command = git_command(folder_of(repository));
        command.args([
            "diff-tree",
            "-p",
            "-M",
            &format!("--src-prefix={old_prefix}"),
            &format!("--dst-prefix={new_prefix}"),
        ]);
        patch.extend(run_git(command.args(trees.map(|tree| tree.to_string())))?);
        return Ok(());
    }
    let (old, new) = (repository.find_tree(trees[0])?, repository.find_tree(trees[1])?);
    let mut options = DiffOptions::new();
    options.old_prefix(old_prefix)?.new_prefix(new_prefix)?;
    let mut diff = repository.diff_tree_to_tree(Some(&old), Some(&new), Some(&mut options))?;
    diff.find_similar(None)?;
    Ok(diff.print(DiffFormat::Patch, |_, _, line| {
        patch.extend(b"+- ".iter().find(|&&origin| char::from(origin) == line.origin()));
        patch.extend(line.content());
        true
    })?)
}

pub fn merge(tree: &Tree, user: &Repository) -> Result<Merged> {
    if user.state() != RepositoryState::Clean {
        return Err(WorktreeError::Refused(
            "your checkout is in the middle of a merge or rebase; finish that first".into(),
        ));
    }
    let mut merged = Merged { branch: tree.branch(), ..Merged::default() };
    let label: String = tree.record.label.chars().filter(|letter| !letter.is_control()).take(60).collect();
    let (mut loose, mut by_program) = (Vec::new(), needs_git_program(user));
    // Submodules first, so that their parents record the new commits.
    for part in tree.record.parts.iter().rev() {
        let (repository, has_files) = tree.open(part)?;
        if has_files {
            checkout::commit_everything(&repository, &format!("Keep the work of agent: {label}\n"))?;
            by_program |= needs_git_program(&repository);
        }
        let work = tree.work_in(part)?;
        loose.extend(work.loose);
        if part.path.parent().is_some() {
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
            let merge_commit = if by_program { merge_by_program } else { merge_in_memory };
            merged.conflicts = merge_commit(user, tip, &message)?;
            if !merged.conflicts.is_empty() {
                merged.notes = vec![format!("to resolve by hand, run `git merge {tip}`")];
                return Ok(merged);
            }
        }
    }
    for path in loose {
        copy_if_absent(&tree.path(), folder_of(user), &path, &mut merged.notes);
    }
    Ok(merged)
}

/// Returns the conflicts. With any, nothing has changed.
fn merge_in_memory(user: &Repository, tip: Oid, message: &str) -> Result<Vec<String>> {
    let (ours, theirs) = (user.head()?.peel_to_commit()?, user.find_commit(tip)?);
    if contains(user, ours.id(), tip) {
        return Ok(Vec::new());
    }
    let result = if contains(user, tip, ours.id()) {
        theirs
    } else {
        let mut index = user.merge_commits(&ours, &theirs, None)?;
        if index.has_conflicts() {
            let entries =
                index.conflicts()?.flatten().filter_map(|sides| sides.our.or(sides.their).or(sides.ancestor));
            return Ok(entries.map(|entry| path_from(&entry.path).display().to_string()).collect());
        }
        let (files, author) = (user.find_tree(index.write_tree_to(user)?)?, checkout::signature(user)?);
        user.find_commit(user.commit(None, &author, &author, message, &files, &[&ours, &theirs])?)?
    };

    let mut in_the_way: Vec<PathBuf> = Vec::new();
    let mut options = CheckoutBuilder::new();
    options.safe().overwrite_ignored(false).notify_on(CheckoutNotificationType::CONFLICT).notify(
        |_, path, _, _, _| {
            in_the_way.extend(path.map(Path::to_owned));
            true
        },
    );
    let checked_out = user.checkout_tree(result.as_object(), Some(&mut options));
    drop(options);
    if let Some(path) = in_the_way.first() {
        let path = path.display();
        return Err(WorktreeError::Refused(format!(
            "the merge would overwrite your changes to {path}; commit or stash them first"
        )));
    }
    checked_out?;
    user.head()?.set_target(result.id(), message.trim_end())?;
    Ok(Vec::new())
}

fn merge_by_program(user: &Repository, tip: Oid, message: &str) -> Result<Vec<String>> {
    let git = |arguments: &[&str]| run_git(git_command(folder_of(user)).args(arguments));
    // The user's config must not turn this into a squash, a stash or a merge that waits for a commit.
    let plain =
        ["merge", "-q", "--ff", "--commit", "--no-squash", "--no-autostash", "--no-overwrite-ignore", "-m"];
    let Err(failure) = git(&[&plain[..], &[message, &tip.to_string()]].concat()) else {
        return Ok(Vec::new());
    };
    if !user.path().join("MERGE_HEAD").exists() {
        return Err(failure.into());
    }
    let conflicts = git(&["diff", "--name-only", "--diff-filter=U"]);
    git(&["merge", "--abort"])?;
    let conflicts: Vec<String> = String::from_utf8_lossy(&conflicts?).lines().map(str::to_owned).collect();
    if conflicts.is_empty() { Err(failure.into()) } else { Ok(conflicts) }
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
