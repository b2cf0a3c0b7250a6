//! Questions that any of the user's processes may answer. The first decision stands.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use super::RunId;
use super::places::{Places, create_private_folder};

const APPROVED: &str = "approved\n";
const REJECTED: &str = "rejected\n";

fn decision_path(places: &Places, id: &RunId, number: u32) -> io::Result<PathBuf> {
    Ok(places.trusted(id)?.join(format!("decision-{number}")))
}

/// False if the question already has a decision.
pub fn decide(places: &Places, id: &RunId, number: u32, approved: bool) -> io::Result<bool> {
    let folder = places.trusted(id)?;
    create_private_folder(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(if approved { APPROVED } else { REJECTED }.as_bytes())?;
    match draft.persist_noclobber(decision_path(places, id, number)?) {
        Ok(_) => Ok(true),
        Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(failed) => Err(failed.error),
    }
}

/// Removes a decision that was made before its question was asked.
pub fn discard(places: &Places, id: &RunId, number: u32) -> io::Result<()> {
    match std::fs::remove_file(decision_path(places, id, number)?) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// Whether the question was approved, once it has a decision.
pub fn decision(places: &Places, id: &RunId, number: u32) -> io::Result<Option<bool>> {
    match std::fs::read_to_string(decision_path(places, id, number)?) {
        Ok(text) => Ok(Some(text == APPROVED)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
