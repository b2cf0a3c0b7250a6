//! The merges of a repository's worktrees, which a resume counts as the run's own edits.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::git::{FileChange, ObjectId, Repository, TreeChange};
use crate::run::RunId;

/// The merge of one tree. Paths are relative to the checkout.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct MergeRecord {
    pub branch: String,
    /// The tree's steps, whose work it brought.
    pub steps: Vec<u32>,
    /// The tree's commits that have all their content in the checkout since.
    pub tips: Vec<ObjectId>,
    /// The checkout's HEAD afterwards.
    pub commit: ObjectId,
    /// What it changed in HEAD.
    pub committed: Vec<TreeChange>,
    /// What it changed in the checkout's files. Empty if the user merged by hand.
    pub files: Vec<FileChange>,
}

impl MergeRecord {
    pub fn is_in_effect(&self, repository: &Repository, head: ObjectId) -> bool {
        is_in_effect(&self.committed, || repository.contains(head, self.commit), repository, head)
    }
}

/// False after a reset or a revert, and on a branch that lacks the changes. It outlives a rebase.
pub(super) fn is_in_effect(
    changes: &[TreeChange],
    is_in_history: impl FnOnce() -> bool,
    repository: &Repository,
    head: ObjectId,
) -> bool {
    let all_are = |side: fn(&TreeChange) -> _| {
        changes.iter().all(|change| repository.file_entry_at(head, &change.path) == side(change))
    };
    all_are(|change| change.after) || is_in_history() && !all_are(|change| change.before)
}

/// One file for the trees that each run made, so that a resume reads only those of its chain.
pub(super) struct MergeLog(pub PathBuf);

impl MergeLog {
    pub fn append(&self, run: &RunId, record: &MergeRecord) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        // The first line end closes a line that a kill has torn.
        let line = [b"\n", &*serde_json::to_vec(&(jiff::Timestamp::now(), record))?].concat();
        OpenOptions::new().append(true).create(true).open(self.file(run.as_str()))?.write_all(&line)
    }

    /// The merges of the trees that these runs made, or of one of them, oldest first.
    pub fn read<'a>(
        &self,
        runs: impl IntoIterator<Item = &'a str>,
        branch: Option<&str>,
    ) -> Vec<MergeRecord> {
        let field = branch.map(|branch| format!(r#""branch":"{branch}""#)).unwrap_or_default();
        let mut records: Vec<(jiff::Timestamp, MergeRecord)> = Vec::new();
        for text in runs.into_iter().filter_map(|run| fs::read(self.file(run)).ok()) {
            let text = String::from_utf8_lossy(&text);
            records.extend(
                text.lines()
                    .filter(|line| line.contains(&field))
                    .filter_map(|line| serde_json::from_str(line).ok()),
            );
        }
        records.sort_by_key(|(time, _)| *time);
        records.into_iter().map(|(_, record)| record).collect()
    }

    fn file(&self, run: &str) -> PathBuf {
        self.0.join(Path::new(run).with_extension("jsonl"))
    }
}
