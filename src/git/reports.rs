//! Patches, logs and blame, for a person or a model to read. The plumbing commands are used, on
//! which the user's display settings have no effect.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use git2::{ObjectType, Oid};

use super::index::{StoredFile, copy_index};
use super::program::GitCommand;
use super::{ObjectId, Repository, Result};

/// The most of a report that is read, where only a part of it is shown.
const LONGEST_REPORT: usize = 16 << 20;

/// A part of the checkout.
pub(crate) struct Scope<'a> {
    /// A file or folder. Empty for the whole checkout.
    pub path: &'a Path,
    /// Folders of this name, in any case and at any depth, are left out.
    pub hidden_folder: &'a str,
}

impl Scope<'_> {
    pub(super) fn pathspecs(&self) -> [OsString; 3] {
        ["--".into(), literal(self.path), format!(":(exclude,icase,glob)**/{}/**", self.hidden_folder).into()]
    }
}

fn literal(path: &Path) -> OsString {
    let mut pathspec = OsString::from(":(literal)");
    pathspec.push(Path::new(".").join(path));
    pathspec
}

/// The old side is a commit, or nothing where there is none.
pub(crate) enum DiffSides {
    Commits(Option<ObjectId>, ObjectId),
    Index(Option<ObjectId>),
    /// New files count too.
    Files(Option<ObjectId>),
}

#[derive(Clone, Copy)]
pub(crate) enum DiffFormat {
    Patch,
    LineCounts,
}

pub(crate) struct CommitSummary {
    pub id: ObjectId,
    pub first_parent: Option<ObjectId>,
    pub author: String,
    /// In the author's time zone.
    pub date: jiff::civil::Date,
    pub subject: Vec<u8>,
    pub message: String,
}

impl Repository {
    pub fn summary_of(&self, id: ObjectId) -> Result<CommitSummary> {
        let commit = self.library.find_commit(id.0)?;
        let author = commit.author();
        let local_time =
            author.when().seconds().saturating_add(i64::from(author.when().offset_minutes()) * 60);
        let local_time = jiff::Timestamp::from_second(local_time).unwrap_or_default();
        Ok(CommitSummary {
            id,
            first_parent: commit.parent_id(0).ok().map(ObjectId),
            author: String::from_utf8_lossy(author.name_bytes()).into_owned(),
            date: jiff::tz::Offset::UTC.to_datetime(local_time).date(),
            subject: commit.summary_bytes().unwrap_or_default().to_owned(),
            message: String::from_utf8_lossy(commit.message_bytes()).into_owned(),
        })
    }

    /// The newest commits that lead to `tip` and not to `stop`, and that change `path`.
    pub fn log(
        &self,
        tip: ObjectId,
        stop: Option<ObjectId>,
        path: &Path,
        most: usize,
    ) -> Result<Vec<ObjectId>> {
        let command = self.git("rev-list").arg(format!("--max-count={}", most.min(1 << 30))).ids([tip]);
        let command = command.args(stop.map(|stop| format!("^{stop}"))).arg("--");
        command.args(path.parent().map(|_| literal(path))).text()?.lines().map(str::parse).collect()
    }

    pub fn has_file(&self, commit: ObjectId, path: &Path) -> bool {
        self.entry_at(commit, path).is_some_and(|entry| entry.is_file())
    }

    /// The start of a file as a commit has it, if it has one there.
    pub fn file_at(&self, commit: ObjectId, path: &Path) -> Result<Option<Vec<u8>>> {
        let file = self.entry_at(commit, path).filter(StoredFile::is_file);
        file.map(|file| self.git("cat-file blob").ids([file.id]).output_up_to(LONGEST_REPORT)).transpose()
    }

    /// The commit and the length of each run of lines, in order.
    pub fn blame(&self, commit: ObjectId, path: &Path) -> Result<Vec<(ObjectId, usize)>> {
        let command = self.git("blame --incremental --no-textconv --no-ignore-revs-file").ids([commit]);
        // Only the head of a run is a commit and three numbers: the old line, the line and the length.
        let run = |line: &str| {
            let [commit, _, first, length] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some((first.parse::<usize>().ok()?, (commit.parse().ok()?, length.parse().ok()?)))
        };
        let runs: BTreeMap<_, _> = command.arg("--").arg(path).text()?.lines().filter_map(run).collect();
        Ok(runs.into_values().collect())
    }

    /// The start of a diff. Nothing in the repository is written.
    pub fn diff(&self, sides: DiffSides, format: DiffFormat, scope: &Scope<'_>) -> Result<Vec<u8>> {
        let old = |commit: Option<ObjectId>| commit.map_or_else(|| self.id_of_empty(ObjectType::Tree), Ok);
        let (scratch, index);
        let command = match sides {
            DiffSides::Commits(from, to) => self.comparison("diff-tree -r").ids([old(from)?, to]),
            DiffSides::Index(from) => self.comparison("diff-index --cached").ids([old(from)?]),
            DiffSides::Files(from) => {
                scratch = tempfile::tempdir()?;
                index = scratch.path().join("index");
                self.write_index_with_new_files(&index, scope)?;
                self.comparison("diff-index").with_index(&index).comparing_files().ids([old(from)?])
            }
        };
        let command = match format {
            DiffFormat::Patch => command.args(["-p", "--abbrev=7", "--no-indent-heuristic"]),
            DiffFormat::LineCounts => command.arg("--stat=200"),
        };
        command.args(scope.pathspecs()).output_up_to(LONGEST_REPORT)
    }

    /// The whole patch between two commits or trees, with `folder` before each path.
    pub fn patch(&self, from: ObjectId, to: ObjectId, folder: &Path) -> Result<Vec<u8>> {
        let prefixes = [("--src-prefix=", "a"), ("--dst-prefix=", "b")].map(|(flag, side)| {
            [OsString::from(flag), Path::new(side).join(folder).join("").into()]
                .into_iter()
                .collect::<OsString>()
        });
        self.comparison("diff-tree -p").args(prefixes).ids([from, to]).output()
    }

    fn comparison(&self, words: &str) -> GitCommand<'_> {
        self.git(words).args(["-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"])
    }

    /// A copy of the index that also has the untracked files, so that a diff shows them.
    fn write_index_with_new_files(&self, index: &Path, scope: &Scope<'_>) -> Result<()> {
        copy_index(&self.index_file(), index)?;
        let id = self.id_of_empty(ObjectType::Blob)?;
        let untracked =
            self.git("ls-files -z --others --exclude-standard").args(scope.pathspecs()).output()?;
        let entries = super::paths_in(&untracked).filter_map(|path| {
            let metadata =
                self.folder().join(path).symlink_metadata().ok().filter(|found| !found.is_dir())?;
            Some((path, StoredFile { mode: metadata.mode(), id }))
        });
        self.add_entries(index, entries)
    }

    fn id_of_empty(&self, kind: ObjectType) -> Result<ObjectId> {
        Ok(ObjectId(Oid::hash_object_ext(kind, b"", self.library.object_format())?))
    }
}

/// The patch that adds a file which git does not store.
pub(crate) fn patch_that_adds(path: &Path, content: &[u8]) -> Result<Vec<u8>> {
    Ok(git2::Patch::from_buffers(b"", Some(path), content, Some(path), None)?.to_buf()?.to_vec())
}
