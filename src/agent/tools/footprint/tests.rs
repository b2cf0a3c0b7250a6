//! The rules on the history of files, without any file.

use std::path::Path;

use super::history::{Author, Mention, mention_of};
use super::{History, HistoryRecord, digest};
use crate::git::{FileChange, FileVersion};

fn version(content: &str) -> Option<FileVersion> {
    FileVersion::try_from(digest(content)).ok()
}

/// Each change is its author (empty for the user), the file, and its content before and after.
fn history(changes: &[(&str, &str, &str, &str)]) -> History {
    let mut history = History::default();
    for &(step, path, before, after) in changes {
        let by = if step.is_empty() { Author::Outside } else { Author::Steps(vec![step.to_owned()]) };
        let change = FileChange { path: path.into(), before: version(before), after: version(after) };
        history.apply(HistoryRecord::Changed { at: history.length(), change, by });
    }
    history
}

/// How many of the step's files survive, and how many are undone.
fn fate(history: &History, step: &str) -> (usize, usize) {
    let edits = history.edits_of(&[step.to_owned()]);
    (edits.surviving.len(), edits.undone.len())
}

#[test]
fn a_revert_undoes_every_step_above_the_version_that_it_restores() {
    let history =
        history(&[("a", "f", "0", "1"), ("b", "f", "1", "2"), ("c", "f", "2", "3"), ("", "f", "3", "1")]);
    assert_eq!(["a", "b", "c"].map(|step| fate(&history, step)), [(1, 0), (0, 1), (0, 1)]);
}

#[test]
fn the_run_itself_undoes_nothing_and_neither_does_a_further_edit() {
    let history =
        history(&[("a", "f", "0", "1"), ("b", "f", "1", "0"), ("c", "g", "0", "1"), ("", "g", "1", "9")]);
    assert_eq!(["a", "b", "c"].map(|step| fate(&history, step)), [(1, 0); 3]);
}

#[test]
fn a_step_is_partly_undone_until_the_user_accepts_that() {
    let mut history = history(&[("a", "f", "0", "1"), ("a", "g", "0", "1"), ("", "g", "1", "0")]);
    assert_eq!(fate(&history, "a"), (1, 1));
    history.apply(HistoryRecord::Accepted { at: history.length(), step: "a".into() });
    assert_eq!(fate(&history, "a"), (2, 0));
}

#[test]
fn a_reader_is_excused_only_the_changes_that_are_still_to_come() {
    let history =
        history(&[("a", "f", "0", "1"), ("b", "g", "0", "1"), ("c", "h", "0", "1"), ("", "h", "1", "2")]);
    let is_ahead = |author: &Author| matches!(author, Author::Steps(steps) if steps[0] != "a");
    assert_eq!(
        history.changed_since(0, &is_ahead),
        (vec![Path::new("g")], vec![Path::new("f"), Path::new("h")])
    );
}

#[test]
fn a_command_names_a_file_only_by_its_whole_path() {
    let mention = |command| mention_of(Path::new("src/a.txt"), command);
    assert_eq!(mention("echo x >> './src/a.txt'"), Mention::Write);
    assert_eq!(mention("echo x | tee -a src/a.txt"), Mention::Write);
    assert_eq!(mention("sed -i s/a/b/ src/a.txt"), Mention::Write);
    assert_eq!(mention("touch log; sed s/a/b/ src/a.txt > log"), Mention::Name);
    assert_eq!(mention("echo x > src/a.txt.bak; cat lib/src/a.txt"), Mention::None);
}
