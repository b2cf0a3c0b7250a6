//! The runs of a workspace, kept up to date by reading only what has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError, channel};
use std::time::{Duration, Instant};

use crate::run::{RunId, RunStore, RunSummary, StoreError, StoredRun};

const REFRESH: Duration = Duration::from_millis(250);
/// A large run takes much memory, and a held key passes over many.
const MOST_LOADING: usize = 3;

pub struct WatchedRuns {
    pub store: RunStore,
    /// The oldest first.
    pub summaries: BTreeMap<RunId, RunSummary>,
    /// Why some run is not listed.
    pub problem: Option<String>,
    /// Why each of these runs cannot be read.
    pub unreadable: BTreeMap<RunId, String>,
    /// The live runs and the selected one.
    open: BTreeMap<RunId, StoredRun>,
    loading: BTreeMap<RunId, Receiver<Result<StoredRun, StoreError>>>,
    refreshed: Option<Instant>,
}

impl WatchedRuns {
    pub fn new(store: RunStore) -> Self {
        let (summaries, problem, open, loading, unreadable, refreshed) = Default::default();
        Self { store, summaries, problem, open, loading, unreadable, refreshed }
    }

    pub fn refresh(&mut self, selected: Option<&RunId>) {
        if self.refreshed.is_none_or(|refreshed| refreshed.elapsed() >= REFRESH) {
            if let Err(error) = self.read_changes() {
                self.problem = Some(error.to_string());
            }
            self.open.retain(|id, run| run.state.status.is_live() || Some(id) == selected);
            self.refreshed = Some(Instant::now());
        }
    }

    /// The run as it is now. It stays open until another is asked for, or for as long as it lives.
    #[cfg(feature = "viewer")]
    pub fn follow(&mut self, id: &RunId) -> Result<&StoredRun, StoreError> {
        use std::collections::btree_map::Entry;
        if !self.open.contains_key(id) {
            self.open.retain(|_, run| run.state.status.is_live());
        }
        let run = match self.open.entry(id.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(self.store.open(id)?),
        };
        run.refresh()?;
        Ok(run)
    }

    /// Brings the summaries up to date.
    pub fn read_changes(&mut self) -> Result<(), StoreError> {
        let ids = BTreeSet::from_iter(self.store.ids()?);
        self.summaries.retain(|id, _| ids.contains(id));
        self.open.retain(|id, _| ids.contains(id));
        self.unreadable.retain(|id, _| ids.contains(id));
        for id in ids {
            if self.summaries.get(&id).is_none_or(|run| run.status.is_live())
                && !self.unreadable.contains_key(&id)
            {
                match self.summarize(&id) {
                    Ok(summary) => drop(self.summaries.insert(id, summary)),
                    Err(error) => self.give_up_on(id, &error),
                }
            }
        }
        Ok(())
    }

    fn summarize(&mut self, id: &RunId) -> Result<RunSummary, StoreError> {
        if !self.open.contains_key(id) {
            if let Some(ended) = self.store.last_line(id) {
                return Ok(ended);
            }
            if self.store.is_alive(id) {
                self.open.insert(id.clone(), self.store.open(id)?);
            }
        }
        match self.open.get_mut(id) {
            Some(run) => run.refresh().map(|()| run.summary()),
            None => self.store.summary(id),
        }
    }

    fn give_up_on(&mut self, id: RunId, error: &impl ToString) {
        self.problem = Some(error.to_string());
        self.summaries.remove(&id);
        self.unreadable.insert(id, error.to_string());
    }

    /// Reads the run's whole journal, the first time. After `patience`, that goes on by itself.
    pub fn load(&mut self, id: &RunId, patience: Duration) {
        let is_unfinished = |opened: &Receiver<_>| matches!(opened.try_recv(), Err(TryRecvError::Empty));
        self.loading.retain(|other, opened| other == id || is_unfinished(opened));
        let has_room = self.loading.len() < MOST_LOADING || self.loading.contains_key(id);
        if self.open.contains_key(id) || !has_room {
            return;
        }
        let opened = self.loading.remove(id).unwrap_or_else(|| {
            let ((sender, opened), store, id) = (channel(), self.store.clone(), id.clone());
            std::thread::spawn(move || drop(sender.send(store.open(&id))));
            opened
        });
        match opened.recv_timeout(patience) {
            Ok(Ok(run)) => drop(self.open.insert(id.clone(), run)),
            Ok(Err(error)) => self.give_up_on(id.clone(), &error),
            Err(RecvTimeoutError::Disconnected) => self.give_up_on(id.clone(), &"a run could not be read"),
            Err(RecvTimeoutError::Timeout) => drop(self.loading.insert(id.clone(), opened)),
        }
    }

    pub fn get(&self, id: Option<&RunId>) -> Option<&StoredRun> {
        self.open.get(id?)
    }
}
