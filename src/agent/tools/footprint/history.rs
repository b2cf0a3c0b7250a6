//! Every known change to the workspace's files along a chain of resumes, and who made it. No I/O.
//!
//! The changes to one file that are in effect form a stack. When somebody outside the run puts an
//! earlier version back, the changes above that version are undone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::git::{FileChange, FileVersion};

/// Stands for git's HEAD, refs and index, as if they were one file.
pub(super) const GIT_STATE: &str = ".git";

/// None means that there is no file.
pub(super) type Version = Option<FileVersion>;

/// What a killed step may have made of a file before somebody else changed it.
pub(super) fn unseen_version() -> Version {
    FileVersion::try_from(super::digest("unseen")).ok()
}

/// Who made a change. A step goes by `RUN/NUMBER`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// The user, or anything else that is not the run.
    Outside,
    /// A merge of one of the chain's worktrees.
    Merge,
    /// Each of these steps.
    Steps(Vec<String>),
    /// At least one of these steps, whose commands ran at the same time.
    AnyOf(Vec<String>),
}

impl Author {
    fn steps(&self) -> &[String] {
        match self {
            Self::Steps(steps) | Self::AnyOf(steps) => steps,
            Self::Outside | Self::Merge => &[],
        }
    }
}

/// What a journal says of the files. `at` is a position in the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryRecord {
    Changed {
        at: u64,
        #[serde(flatten)]
        change: FileChange,
        by: Author,
    },
    /// Something outside the run changed these files, from versions that are not known.
    Touched {
        at: u64,
        paths: Vec<String>,
    },
    /// This run prints to this file, so a change to it means nothing.
    Output {
        path: String,
    },
    /// This run has stored the version of every file.
    Listed,
    /// A file tool is about to write. The next record says what came of it.
    Writing {
        step: String,
        change: FileChange,
    },
    /// The write has changed nothing.
    NotWritten,
    CommandBegan {
        command: u64,
        step: String,
        text: String,
    },
    CommandEnded {
        command: u64,
    },
    /// The user has said that the step's edits stay as they now are.
    Accepted {
        at: u64,
        step: String,
    },
}

#[derive(Debug)]
struct Change {
    at: u64,
    file: FileChange,
    by: Author,
    undone_at: Option<u64>,
}

#[derive(Debug, Default)]
struct FileHistory {
    current: Version,
    /// Indices of the changes that are in effect, the oldest first.
    stack: Vec<usize>,
}

#[derive(Debug)]
pub(super) struct OpenCommand {
    pub step: String,
    pub text: String,
}

#[derive(Debug, Default)]
pub struct History {
    changes: Vec<Change>,
    files: HashMap<PathBuf, FileHistory>,
    by_step: HashMap<String, Vec<usize>>,
    touched: Vec<(u64, PathBuf)>,
    accepted: HashMap<String, u64>,
    length: u64,
    pub(super) outputs: BTreeSet<PathBuf>,
    pub(super) is_listed: bool,
    pub(super) open_commands: BTreeMap<u64, OpenCommand>,
    pub(super) open_write: Option<(String, FileChange)>,
}

/// What has become of one step's changes.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Edits {
    /// The files that hold them still, perhaps with later edits on top.
    pub surviving: BTreeSet<PathBuf>,
    /// The files that are back at a version from before them.
    pub undone: BTreeSet<PathBuf>,
    /// False if every one of them may be the work of another step's command.
    pub is_certain: bool,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.surviving.is_empty() && self.undone.is_empty()
    }
}

impl History {
    pub fn apply(&mut self, record: HistoryRecord) {
        self.open_write = None;
        match record {
            HistoryRecord::Changed { at, change, by } => self.add(at, change, by),
            HistoryRecord::Touched { at, paths } => {
                self.length = self.length.max(at.saturating_add(1));
                self.touched.extend(paths.into_iter().map(|path| (at, path.into())));
            }
            HistoryRecord::Output { path } => self.outputs.extend([path.into()]),
            HistoryRecord::NotWritten => {}
            HistoryRecord::Listed => self.is_listed = true,
            HistoryRecord::Writing { step, change } => self.open_write = Some((step, change)),
            HistoryRecord::CommandBegan { command, step, text } => {
                self.open_commands.insert(command, OpenCommand { step, text });
            }
            HistoryRecord::CommandEnded { command } => drop(self.open_commands.remove(&command)),
            HistoryRecord::Accepted { at, step } => drop(self.accepted.insert(step, at)),
        }
    }

    fn add(&mut self, at: u64, file: FileChange, by: Author) {
        let (index, at) = (self.changes.len(), at.max(self.length));
        self.length = at.saturating_add(1);
        let history = self.files.entry(file.path.clone()).or_default();
        history.current = file.after;
        let restores = |&earlier: &usize| self.changes[earlier].file.before == file.after;
        match (by == Author::Outside).then(|| history.stack.iter().rposition(restores)).flatten() {
            Some(height) => {
                history.stack.drain(height..).for_each(|undone| self.changes[undone].undone_at = Some(at))
            }
            None => history.stack.push(index),
        }
        by.steps().iter().for_each(|step| self.by_step.entry(step.clone()).or_default().push(index));
        self.changes.push(Change { at, file, by, undone_at: None });
    }

    /// The position of the next change.
    pub(super) fn length(&self) -> u64 {
        self.length
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    /// None if no change to this file is known.
    pub(super) fn current(&self, path: &Path) -> Option<Version> {
        self.files.get(path).map(|file| file.current)
    }

    /// Whether the file had this version before changes that are all still to come: those of merges,
    /// and of steps that the resumed run has not reached.
    pub(super) fn had_before(
        &self,
        path: &Path,
        version: Version,
        is_ahead: &dyn Fn(&Author) -> bool,
    ) -> bool {
        let stack = self.files.get(path).into_iter().flat_map(|file| file.stack.iter().rev());
        let mut ahead = stack.map(|&index| &self.changes[index]).take_while(|change| is_ahead(&change.by));
        ahead.any(|change| change.file.before == version)
    }

    /// The files that have changed since a position: those that only changes still to come account
    /// for, and the others.
    pub(super) fn changed_since(
        &self,
        at: u64,
        is_ahead: &dyn Fn(&Author) -> bool,
    ) -> (Vec<&Path>, Vec<&Path>) {
        let mut then = BTreeMap::new();
        for change in &self.changes[self.changes.partition_point(|change| change.at < at)..] {
            then.entry(change.file.path.as_path()).or_insert(change.file.before);
        }
        let (mut excused, mut changed) = (Vec::new(), Vec::new());
        for (path, version) in then {
            if self.had_before(path, version, is_ahead) {
                excused.push(path);
            } else if self.current(path) != Some(version) {
                changed.push(path);
            }
        }
        changed.extend(self.touched.iter().filter(|(when, _)| *when >= at).map(|(_, path)| path.as_path()));
        (excused, changed)
    }

    /// Whether the step changed this file from this version. None if that cannot be known.
    pub fn has_write(&self, step: &str, path: &Path, before: Version) -> Option<bool> {
        let own = self.by_step.get(step).into_iter().flatten().map(|&index| &self.changes[index].file);
        match own.rev().find(|file| file.path == path && file.before == before) {
            Some(file) if file.after == unseen_version() => None,
            found => Some(found.is_some()),
        }
    }

    /// `steps` are the names of one step in the runs that it went on through, the oldest first.
    pub fn edits_of(&self, steps: &[String]) -> Edits {
        let accepted_at = steps.iter().filter_map(|step| self.accepted.get(step)).max().copied();
        let mut by_file = BTreeMap::<&Path, Vec<&Change>>::new();
        for &index in steps.iter().filter_map(|step| self.by_step.get(step)).flatten() {
            by_file.entry(&self.changes[index].file.path).or_default().push(&self.changes[index]);
        }
        // A file that it left as it found it, such as a temporary one, is no edit.
        by_file.retain(|_, changes| changes[0].file.before != changes[changes.len() - 1].file.after);
        // Whether the user has committed or staged the files does not say whether the edits stand.
        if by_file.len() > 1 {
            by_file.remove(Path::new(GIT_STATE));
        }
        let mut edits = Edits { is_certain: accepted_at.is_some(), ..Edits::default() };
        for (path, change) in
            by_file.iter().flat_map(|(path, changes)| changes.iter().map(move |each| (path, each)))
        {
            edits.is_certain |= matches!(change.by, Author::Steps(_));
            let is_undone =
                change.undone_at.is_some_and(|undone| accepted_at.is_none_or(|accepted| undone >= accepted));
            if is_undone { &mut edits.undone } else { &mut edits.surviving }.insert(path.to_path_buf());
        }
        edits
    }

    /// Who changed this file, going by the commands that are running. The system does not say which
    /// process wrote a file, so among several it is those that plainly write it, or else name it.
    pub(super) fn author_of(&self, path: &Path) -> Author {
        let mention = |command: &OpenCommand| mention_of(path, &command.text);
        let Some(strongest) = self.open_commands.values().map(mention).max() else { return Author::Outside };
        let likeliest = self.open_commands.values().filter(|command| mention(command) == strongest);
        let steps: BTreeSet<_> = likeliest.map(|command| command.step.clone()).collect();
        let is_certain = steps.len() == 1 || strongest == Mention::Write;
        let steps = steps.into_iter().collect();
        if is_certain { Author::Steps(steps) } else { Author::AnyOf(steps) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mention {
    None,
    Name,
    /// As a file that it writes.
    Write,
}

pub(super) fn mention_of(path: &Path, command: &str) -> Mention {
    let path = if path == Path::new(GIT_STATE) { "git".into() } else { path.to_string_lossy() };
    let is_in_name = |letter: char| letter.is_alphanumeric() || "._-/".contains(letter);
    let mention_at = |(start, _): (usize, &str)| {
        let before = command[..start].strip_suffix("./").unwrap_or(&command[..start]);
        if before.ends_with(is_in_name) || command[start + path.len()..].starts_with(is_in_name) {
            Mention::None
        } else if writes_what_follows(before) {
            Mention::Write
        } else {
            Mention::Name
        }
    };
    command.match_indices(&*path).map(mention_at).max().unwrap_or(Mention::None)
}

/// Whether a command line that has come this far writes the file that it names next.
fn writes_what_follows(start: &str) -> bool {
    let mut words = start.rsplit([';', '|', '&', '(', '\n']).next().unwrap_or_default().split_whitespace();
    let by_program = match words.next() {
        Some("tee" | "touch" | "rm" | "mv" | "truncate") => true,
        Some("sed" | "perl") => words.any(|word| word.starts_with("-i") || word == "-pi"),
        _ => false,
    };
    by_program || start.trim_end_matches([' ', '"', '\'']).ends_with('>')
}
