//! Removes old runs. What a kept run of the same chain still needs of one is retired instead: it is
//! listed no longer, and goes with the last run that needs it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::{RunStore, StoreError};
use crate::run::RunId;
use crate::run::journal::{Chain, first_run_of};
use crate::run::places::{JOURNAL_SUFFIX, LISTING_SUFFIX, RETIRED_SUFFIX, TRANSCRIPTS_SUFFIX, unix_ms};

#[derive(Debug, Default, Serialize)]
pub struct Cleaned {
    pub removed: Vec<RunId>,
    pub kept: usize,
}

impl RunStore {
    /// Removes runs but for the `keep` newest, those younger than `older_than`, and the chains of
    /// those that are alive. It never touches a worktree.
    pub fn clean(
        &self,
        keep: usize,
        older_than: Option<Duration>,
        is_dry_run: bool,
    ) -> Result<Cleaned, StoreError> {
        let (places, listed) = (&self.places, self.ids()?);
        let is_young = |id: &&RunId| {
            older_than.is_some_and(|age| u128::from(unix_ms().saturating_sub(id.unix_ms())) < age.as_millis())
        };
        let mut kept: BTreeSet<RunId> =
            listed.iter().take(keep).chain(listed.iter().filter(is_young)).cloned().collect();
        let mut chains = BTreeMap::<RunId, Vec<RunId>>::new();
        for id in places.runs_with(&[JOURNAL_SUFFIX, RETIRED_SUFFIX])? {
            chains.entry(first_run_of(places, &id).unwrap_or_else(|_| id.clone())).or_default().push(id);
        }
        let (mut needed, mut needed_transcripts) = (BTreeSet::new(), BTreeSet::new());
        for (first_run, ids) in &chains {
            // A live run holds the files of its chain open, and would write them again.
            if ids.iter().any(|id| places.is_alive(id)) {
                kept.extend(ids.iter().cloned());
            }
            if ids.iter().any(|id| kept.contains(id)) && ids != std::slice::from_ref(first_run) {
                let (chain, _) = Chain::load(places, first_run.clone(), ids)?;
                needed.extend(needed_runs(&chain, &kept));
                // Version 1 copied entries, and left their transcripts where they were.
                needed_transcripts
                    .extend(chain.entries.iter().filter_map(|entry| entry.terms.as_ref()?.origin.clone()));
            }
        }
        let (still_listed, removed): (Vec<_>, _) = listed.into_iter().partition(|id| kept.contains(id));
        if !is_dry_run {
            let unwanted = chains.values().flatten().filter(|id| !kept.contains(id));
            unwanted.into_iter().try_for_each(|id| self.remove(id, needed.contains(id)))?;
            self.remove_leftovers(&needed_transcripts)?;
        }
        Ok(Cleaned { removed, kept: still_listed.len() })
    }

    fn remove(&self, id: &RunId, is_needed: bool) -> Result<(), StoreError> {
        let places = &self.places;
        for folder in [Some(places.artifacts(id)), places.trusted(id).ok()].iter().flatten() {
            unless_missing(folder, std::fs::remove_dir_all(folder))?;
        }
        let (journal, retired) = (places.journal(id), places.retired_journal(id));
        let mut files = vec![places.cancel_request(id)];
        if is_needed {
            unless_missing(&journal, std::fs::rename(&journal, retired))?;
        } else {
            files.extend([journal, retired]);
        }
        files.iter().try_for_each(|file| unless_missing(file, std::fs::remove_file(file)))
    }

    /// The files of runs that have no journal, and the drafts of processes that died.
    fn remove_leftovers(&self, needed_transcripts: &BTreeSet<RunId>) -> Result<(), StoreError> {
        let (places, mut files) = (&self.places, Vec::new());
        for id in places.runs_with(&[TRANSCRIPTS_SUFFIX, LISTING_SUFFIX])? {
            if places.open_journal(&id).is_err() {
                files.push(places.listing(&id));
                files.extend((!needed_transcripts.contains(&id)).then(|| places.transcripts(&id)));
            }
        }
        // A run has a draft for an instant before it has a journal.
        let is_dead = |id: &RunId| unix_ms().saturating_sub(id.unix_ms()) > 3_600_000 && !places.is_alive(id);
        files.extend(places.runs_with(&[".draft"])?.into_iter().filter(is_dead).map(|id| places.draft(&id)));
        files.iter().try_for_each(|file| unless_missing(file, std::fs::remove_file(file)))
    }
}

/// The runs that the kept ones refer to, or that have a call's latest entry or a part of the
/// workspace's history.
fn needed_runs(chain: &Chain, kept: &BTreeSet<RunId>) -> BTreeSet<RunId> {
    let mut needed = BTreeSet::new();
    for run in &chain.runs {
        needed.extend(run.has_history.then(|| run.id.clone()));
        needed.extend(run.refers_to.iter().filter(|_| kept.contains(&run.id)).cloned());
    }
    let mut seen = HashSet::new();
    for index in 0..chain.entries.len() {
        let is_latest = seen.insert((chain.path(index), chain.is_simulated(index)));
        if is_latest || kept.contains(&chain.run_of(index).id) {
            needed.extend(chain.steps(index).into_iter().map(|step| step.run));
        }
    }
    needed
}

fn unless_missing(path: &Path, removed: io::Result<()>) -> Result<(), StoreError> {
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(StoreError::at(path)(error)),
        _ => Ok(()),
    }
}
