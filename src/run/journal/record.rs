//! What the lines of a journal say.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use serde::{Deserialize, Serialize};

use super::entry::{Entry, EntryHead};
use super::line::{Cursor, lines};
use crate::agent::Usage;
use crate::agent::tools::footprint::HistoryRecord;
use crate::run::places::RunPaths;
use crate::run::worktrees::TreeMark;
use crate::run::{AgentCounts, Caps, Event, Revision, RunId, RunInfo, Status, StoreError, Timed};

pub const VERSION: u64 = 2;

/// One line of a journal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Run(Header),
    Script(Box<StoredScript>),
    Replays(Replays),
    /// In version 1: an entry that this journal carried served a call.
    Replayed {
        entry: u64,
        path: Option<String>,
        agent: usize,
        #[serde(flatten)]
        names: Renamed,
        ms: u64,
    },
    /// A call has entered a worktree.
    Tree {
        agent: usize,
        path: String,
        mark: TreeMark,
    },
    History {
        record: HistoryRecord,
    },
    /// The result is long, and the same as that of this earlier run.
    SameResult {
        run: RunId,
    },
    /// The last line. A list of runs reads nothing else.
    End(Box<RunSummary>),
    #[serde(skip)]
    Entry(Box<Entry<'static>>),
    #[serde(untagged)]
    Event(Box<Timed<Event<'static>>>),
}

impl Record {
    /// None for a line of an unknown type.
    pub fn parse(line: &[u8]) -> Option<Self> {
        match EntryHead::read(&mut Cursor { bytes: line, at: 0 }) {
            Some(_) => serde_json::from_slice(line).ok().map(Self::Entry),
            None => serde_json::from_slice(line).ok(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    pub version: u64,
    #[serde(flatten)]
    pub info: RunInfo,
    /// The id of the run's process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<u32>,
    /// In version 1, entries with a lower number were copied from earlier runs.
    #[serde(default, skip_serializing)]
    pub first_entry: u64,
}

/// Consecutive entries of an earlier run served one call each. A resume of an unchanged script
/// writes few of these, however many calls it replays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replays {
    pub run: RunId,
    /// The first of them.
    pub entry: u64,
    pub count: u64,
    /// What to add to an entry's `agent` and `line` to get the call's.
    pub shift: (i64, i64),
    /// Set when the one call borrowed its entry, which goes by this path from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Set when the one call's differ from the entry's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub names: Option<Renamed>,
    pub ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renamed {
    pub label: Option<String>,
    pub phase: Option<String>,
}

/// A script as a journal has it. A long text that an earlier run of the chain has too is left empty.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoredScript {
    #[serde(flatten)]
    pub script: Script,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_in: Option<RunId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args_in: Option<RunId>,
    /// For `params` and `linked`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rest_in: Option<RunId>,
}

impl StoredScript {
    pub fn runs_referred_to(&self) -> impl Iterator<Item = &RunId> {
        [&self.source_in, &self.args_in, &self.rest_in].into_iter().flatten()
    }

    /// None if a run that it refers to is gone.
    pub fn whole(self, places: &RunPaths) -> Option<Script> {
        let Self { mut script, source_in, args_in, rest_in } = self;
        let script_of = |run| Some(read_head(places, &run, 2).ok()?.1?.script);
        if let Some(run) = source_in {
            script.source = script_of(run)?.source;
        }
        if let Some(run) = args_in {
            script.args = script_of(run)?.args;
        }
        if let Some(run) = rest_in {
            Script { params: script.params, linked: script.linked, .. } = script_of(run)?;
        }
        Some(script)
    }
}

/// The header and the script, as far as they are intact and among the first `count` lines.
pub fn read_head(
    places: &RunPaths,
    id: &RunId,
    count: usize,
) -> Result<(Option<Header>, Option<StoredScript>), StoreError> {
    let (path, file) = places.open_journal(id)?;
    let (mut journal, mut head) = (BufReader::new(file), Vec::new());
    for _ in 0..count {
        journal.read_until(b'\n', &mut head).map_err(StoreError::at(&path))?;
    }
    check_version(id, &head)?;
    let (mut header, mut script) = (None, None);
    for record in lines(&head).filter_map(|line| Record::parse(&head[line])) {
        match record {
            Record::Run(found) => header = Some(found),
            Record::Script(found) => script = Some(*found),
            _ => {}
        }
    }
    Ok((header, script))
}

/// Looks past the checksum, which a later version may compute in another way.
pub fn check_version(id: &RunId, journal: &[u8]) -> Result<(), StoreError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    match serde_json::Deserializer::from_slice(journal).into_iter().next() {
        Some(Ok(Versioned { version })) if version > VERSION => Err(StoreError::Newer(id.clone(), version)),
        _ => Ok(()),
    }
}

/// What a run ran. A stored approval holds a digest of its JSON, so a new field is left out when unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    pub source: String,
    pub args: String,
    pub caps: Caps,
    /// Set when `source` is a package's `WORKFLOW.yaml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub simulation: Option<Simulation>,
    /// The values for the parameters of `main`, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<(String, String)>,
    /// The source of each workflow that the script calls, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub linked: BTreeMap<String, String>,
}

/// How a simulator was tuned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Simulation {
    pub seed: u64,
    pub fail_rate: f64,
    /// What the file of fixed answers held.
    pub answers: Option<String>,
}

/// One row of a list of runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSummary {
    #[serde(flatten)]
    pub info: RunInfo,
    pub status: Status,
    pub elapsed_ms: u64,
    /// The latest phase.
    pub phase: Option<String>,
    /// How many different phases it has been in.
    pub phases_reached: usize,
    pub agents: AgentCounts,
    pub in_flight: u64,
    pub usage: Usage,
    /// What its replayed answers cost when they were paid for.
    pub saved: Usage,
}
