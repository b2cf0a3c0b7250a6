//! What a worktree holds beyond the commit that it started from.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::error::Result;
use super::record::Part;
use super::tree::Tree;

use crate::git::{CheckoutState, ObjectId, Repository, Status, ignored_work, patch_that_adds, paths_in};

/// The work in one part.
#[derive(Default)]
pub(super) struct Work {
    pub status: Status,
    /// The new commits that its branch and HEAD point at.
    pub tips: Vec<ObjectId>,
    /// New commits that the agent left behind, and its stashes.
    pub stray_commits: Vec<ObjectId>,
    /// What no commit would carry, relative to the whole checkout: ignored files, files that git
    /// does not watch, and folders that git takes for other repositories.
    pub loose: Vec<PathBuf>,
}

impl Work {
    pub fn is_empty(&self) -> bool {
        self.status.is_clean()
            && self.tips.is_empty()
            && self.stray_commits.is_empty()
            && self.loose.is_empty()
    }
}

impl Tree {
    /// The state of each part, and whether any of them holds work. It asks git no more than it must,
    /// since it runs after every step.
    pub fn capture(&self) -> Result<(Vec<CheckoutState>, bool)> {
        let (mut states, mut has_work) = (Vec::new(), false);
        for part in &self.record.parts {
            let repository = Repository::at(&self.place_of(part), super::confined_command)?;
            let status = repository.status()?;
            let state = repository.capture(&status)?;
            has_work = has_work
                || !status.is_clean()
                || !repository.contains(part.base, state.head)
                || !self.work_given(part, &repository, status)?.is_empty();
            states.push(state);
        }
        Ok((states, has_work))
    }

    pub fn work_in(&self, part: &Part, repository: &Repository) -> Result<Work> {
        let status = if self.has_files(part) { repository.status()? } else { Status::default() };
        self.work_given(part, repository, status)
    }

    /// For each part.
    pub fn work(&self) -> Result<Vec<Work>> {
        self.record.parts.iter().map(|part| self.work_in(part, &self.open(part)?)).collect()
    }

    fn work_given(&self, part: &Part, repository: &Repository, status: Status) -> Result<Work> {
        let is_new = |&commit: &ObjectId| !repository.contains(part.base, commit);
        let mut work = Work { status, ..Work::default() };
        work.tips.extend(repository.target_of(&self.branch_ref()).filter(is_new));
        if !self.has_files(part) {
            return Ok(work);
        }
        let head = repository.head()?;
        work.tips.retain(|&branch| !repository.contains(head, branch));
        work.tips.extend(Some(head).filter(is_new));
        work.stray_commits = self.stray_commits(repository, part.base, &work.tips)?;
        work.loose = self.loose_files(part, repository, &work.status)?;
        Ok(work)
    }

    fn stray_commits(
        &self,
        repository: &Repository,
        base: ObjectId,
        tips: &[ObjectId],
    ) -> Result<Vec<ObjectId>> {
        // What an amend, a rebase or a reset replaced counts only if nothing has taken its place.
        let moves = repository.reflog("HEAD")?.into_iter();
        let left = moves.filter(|entry| tips.is_empty() || entry.message.contains("checkout: moving from"));
        // An unconfined git with an environment of its own does stash.
        let mark = format!(" {}: ", self.branch());
        let stashes =
            repository.reflog("refs/stash")?.into_iter().filter(|entry| entry.message.contains(&mark));
        let mut stray = Vec::new();
        for commit in left.filter_map(|entry| entry.from).chain(stashes.map(|entry| entry.to)) {
            if ![base].iter().chain(tips).chain(&stray).any(|&tip| repository.contains(tip, commit)) {
                stray.push(commit);
            }
        }
        Ok(stray)
    }

    fn loose_files(&self, part: &Part, repository: &Repository, status: &Status) -> Result<Vec<PathBuf>> {
        let log = if self.write_log().exists() { fs::read(self.write_log())? } else { Vec::new() };
        let place = self.place_of(part);
        let written = paths_in(&log).map(|path| self.path().join(&self.record.subfolder).join(path));
        let mut loose = ignored_work(&place, &status.ignored, written);
        loose.extend(status.nested_repositories.iter().cloned());
        for entry in repository.index_entries()? {
            let is_filled_by_agent = entry.submodule_commit().is_some()
                && self.record.parts.iter().all(|known| known.path != part.path.join(&entry.path))
                && place.join(&entry.path).read_dir().is_ok_and(|mut entries| entries.next().is_some());
            if is_filled_by_agent || entry.is_unwatched && place.join(&entry.path).is_file() {
                loose.insert(entry.path);
            }
        }
        Ok(loose.iter().map(|path| part.path.join(path)).collect())
    }

    /// Sorted, and relative to the checkout.
    pub fn changed_files(&self, works: &[Work]) -> Result<Vec<PathBuf>> {
        let mut files = BTreeSet::new();
        for (part, work) in self.record.parts.iter().zip(works) {
            let repository = self.open(part)?;
            for &commit in work.tips.iter().chain(&work.stray_commits) {
                let changes = repository.changes_between(part.base, commit)?;
                files.extend(changes.iter().map(|change| part.path.join(&change.path)));
            }
            files.extend(work.status.changed.iter().map(|change| part.path.join(&change.path)));
            files.extend(work.loose.iter().cloned());
        }
        Ok(files.into_iter().collect())
    }

    /// All of its work, as a patch against the commit that it started from.
    pub fn diff(&self) -> Result<Vec<u8>> {
        let mut patch = Vec::new();
        for part in &self.record.parts {
            let repository = self.open(part)?;
            let work = self.work_in(part, &repository)?;
            let state = self.has_files(part).then(|| repository.capture(&work.status)).transpose()?;
            let commits = work.tips.iter().chain(&work.stray_commits).copied();
            let mut versions: Vec<_> =
                commits.filter(|&tip| state.is_none_or(|state| state.head != tip)).collect();
            versions.extend(state.map(|state| state.files));
            for version in versions {
                patch.extend(repository.patch(part.base, version, &part.path)?);
            }
            for change in work.status.changed.iter().filter(|change| change.has_content_only_in_index()) {
                let path = part.path.join(&change.path);
                writeln!(patch, "Another version is only staged: {}", path.display())?;
            }
            for path in work.loose {
                match self.read_plain_file(&path) {
                    Some(content) => patch.extend(patch_that_adds(&path, &content)?),
                    None => writeln!(patch, "Only in the worktree: {}", path.display())?,
                }
            }
        }
        Ok(patch)
    }

    /// None for a folder, and for a path through a link, which could lead to any file of the user's.
    pub fn read_plain_file(&self, relative: &Path) -> Option<Vec<u8>> {
        let path = self.path().join(relative);
        (path.is_file() && path.canonicalize().ok()? == path).then(|| fs::read(path).ok()).flatten()
    }
}
