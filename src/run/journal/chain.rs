//! The journals of a chain of resumes, loaded for replay. Their bytes stay as they were read, and
//! entries point into them.

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::sync::Mutex;
use std::time::SystemTime;

use foldhash::HashMap;

use super::entry::{EntryBody, EntryHead, read_terms};
use super::line::{Cursor, lines};
use super::{
    Entry, EntryKind, Progress, Record, Script, StepName, StoredScript, Terms, Transcripts, check_version,
    read_head,
};
use crate::agent::tools::footprint::{History, HistoryRecord};
use crate::run::places::{JOURNAL_SUFFIX, RETIRED_SUFFIX, RunPaths};
use crate::run::worktrees::TreeMark;
use crate::run::{Event, RunId, RunInfo, StoreError};

/// A shorter text is stored again rather than referred to.
const SHORTEST_SHARED_TEXT: usize = 1024;
/// Added to the place of an entry that no script was given.
const UNDELIVERED: u32 = 1 << 31;

/// The run that the chain of this run began with.
pub fn first_run_of(places: &RunPaths, id: &RunId) -> Result<RunId, StoreError> {
    let first_of = |info: RunInfo| info.first_run.as_deref().and_then(RunId::parse);
    if let (Some(header), _) = read_head(places, id, 1)? {
        return Ok(first_of(header.info).unwrap_or_else(|| id.clone()));
    }
    // The first line is damaged, and others may still tell.
    let (_, bytes) = read_journal(places, id)?;
    let first = lines(&bytes).find_map(|line| match Record::parse(&bytes[line])? {
        Record::End(summary) => first_of(summary.info),
        // Only going back in time ensures that forged ids cannot lead in a circle.
        Record::Replays(replays) if replays.run < *id => first_run_of(places, &replays.run).ok(),
        _ => None,
    });
    Ok(first.unwrap_or_else(|| id.clone()))
}

/// The runs that began with this one, the oldest first.
pub fn chain_of(places: &RunPaths, first_run: &RunId) -> Result<Vec<RunId>, StoreError> {
    let mut ids = places.runs_with(&[JOURNAL_SUFFIX, RETIRED_SUFFIX])?;
    ids.retain(|id| {
        id == first_run || id > first_run && first_run_of(places, id).is_ok_and(|first| first == *first_run)
    });
    Ok(ids)
}

fn read_journal(places: &RunPaths, id: &RunId) -> Result<(SystemTime, Vec<u8>), StoreError> {
    let ((path, mut file), mut bytes) = (places.open_journal(id)?, Vec::new());
    let modified = file.read_to_end(&mut bytes).and_then(|_| file.metadata()?.modified());
    check_version(id, &bytes)?;
    Ok((modified.map_err(StoreError::at(&path))?, bytes))
}

pub struct Chain {
    pub first_run: RunId,
    /// The oldest first.
    pub runs: Vec<ChainRun>,
    /// In the order that they reached the latest run's script, then the rest as they reached the one
    /// before, and so on.
    pub entries: Vec<ChainEntry>,
    /// Of every step that has entered a worktree.
    pub marks: Vec<TreeMark>,
    pub damaged_lines: usize,
    /// The paths of borrowed entries, each as it would stand between quotes.
    moved_paths: Vec<u8>,
    transcripts: Mutex<Transcripts>,
}

pub struct ChainRun {
    pub id: RunId,
    /// None if its first line is damaged.
    pub info: Option<RunInfo>,
    /// Before version 2, nothing was kept of what a step changed.
    pub knows_changes: bool,
    /// When it last wrote to its journal or touched it.
    pub modified: SystemTime,
    /// Whether it has a part of the workspace's history, and whether that includes a listing.
    pub has_history: bool,
    pub has_listing: bool,
    /// The runs whose journals are needed to read this one.
    pub refers_to: BTreeSet<RunId>,
    bytes: Vec<u8>,
    script: Option<Box<StoredScript>>,
    ended: Option<Range<usize>>,
    /// Each entry's number and index while the chain is loaded, sorted.
    numbers: Vec<(u64, u32)>,
}

pub struct ChainEntry {
    pub kind: EntryKind,
    pub number: u64,
    /// None for most entries of a wide fan-out, which is the case to keep quick.
    pub terms: Option<Box<Terms>>,
    run: u32,
    /// How many runs have followed the latest one that used it, and its place in that run.
    order: (u32, u32),
    line: Range<usize>,
    written_path: Range<usize>,
    /// In `moved_paths`, if it was borrowed.
    moved_path: Option<Range<u32>>,
    body: usize,
}

/// The state of one journal's loading.
#[derive(Default)]
struct Loading {
    age: u32,
    delivered: u32,
    /// By path, the entries of the calls that have not ended.
    open: HashMap<Vec<u8>, usize>,
    /// Version 1 copied entries from run to run under their numbers.
    copies: HashMap<(u64, Vec<u8>), u32>,
    /// By number, the entries of this journal, if it has version 1.
    carried: HashMap<u64, u32>,
    first_own_entry: u64,
    /// The `started` entries that a later one has replaced.
    ended: Vec<usize>,
}

impl Chain {
    /// `ids` are those that [`chain_of`] gives.
    pub fn load(places: &RunPaths, first_run: RunId, ids: &[RunId]) -> Result<(Self, History), StoreError> {
        let (runs, entries, marks, damaged_lines, moved_paths) = Default::default();
        let transcripts = Mutex::new(Transcripts::new(places.clone()));
        let mut chain = Self { first_run, runs, entries, marks, damaged_lines, moved_paths, transcripts };
        let (mut history, mut loading) = (History::default(), Loading::default());
        for (position, id) in ids.iter().enumerate() {
            let (modified, bytes) = read_journal(places, id)?;
            loading = Loading {
                age: (ids.len() - position) as u32,
                copies: loading.copies,
                ended: loading.ended,
                ..Loading::default()
            };
            chain.add_run(id, modified, bytes, &mut loading, &mut history);
        }
        if !loading.ended.is_empty() {
            loading.ended.iter().for_each(|&index| chain.entries[index].order.0 = 0);
            chain.entries.retain(|entry| entry.order.0 > 0);
        }
        if !chain.entries.is_sorted_by_key(|entry| entry.order) {
            chain.entries.sort_by_key(|entry| entry.order);
        }
        Ok((chain, history))
    }

    fn add_run(
        &mut self,
        id: &RunId,
        modified: SystemTime,
        bytes: Vec<u8>,
        loading: &mut Loading,
        history: &mut History,
    ) {
        let mut run = ChainRun {
            id: id.clone(),
            info: None,
            knows_changes: true,
            modified,
            has_history: false,
            has_listing: false,
            refers_to: BTreeSet::new(),
            bytes: Vec::new(),
            script: None,
            ended: None,
            numbers: Vec::new(),
        };
        self.entries.reserve(bytes.len() / 200);
        let mut lines = lines(&bytes);
        for line in lines.by_ref() {
            let mut cursor = Cursor { bytes: &bytes[..line.end], at: line.start };
            if let Some(head) = EntryHead::read(&mut cursor) {
                self.add_entry(&mut run, head, line, cursor, loading);
            } else if cursor.expect(r#"{"type":"run_ended""#).is_some() {
                run.ended = Some(line);
            } else if cursor.expect(r#"{"type":"agent_"#).is_none()
                && let Some(record) = Record::parse(&bytes[line])
            {
                self.add_record(&mut run, record, loading, history);
            }
        }
        self.damaged_lines += lines.damaged;
        run.numbers.sort_unstable();
        self.runs.push(ChainRun { bytes, ..run });
    }

    #[inline]
    fn add_entry(
        &mut self,
        run: &mut ChainRun,
        head: EntryHead,
        line: Range<usize>,
        mut cursor: Cursor<'_>,
        loading: &mut Loading,
    ) {
        let (EntryHead { kind, number, path }, index) = (head, self.entries.len());
        let is_delivered = kind != EntryKind::Started && number >= loading.first_own_entry;
        if kind == EntryKind::Started {
            loading.open.insert(cursor.bytes[path.clone()].to_vec(), index);
        } else if !run.knows_changes {
            let key = (number, cursor.bytes[EntryHead::hash_before(&path)].to_vec());
            let original = loading.copies.get(&key).copied().filter(|_| !is_delivered);
            run.numbers.push((number, original.unwrap_or(index as u32)));
            loading.carried.insert(number, original.unwrap_or(index as u32));
            if original.is_some() {
                return;
            }
            loading.copies.insert(key, index as u32);
        } else {
            run.numbers.push((number, index as u32));
            if !loading.open.is_empty() {
                loading.ended.extend(loading.open.remove(&cursor.bytes[path.clone()]));
            }
        }
        let order =
            if is_delivered { loading.next_place() } else { (loading.age, UNDELIVERED | index as u32) };
        let (mut terms, run, body) = (read_terms(&mut cursor), self.runs.len() as u32, cursor.at);
        // The checksum keeps out damage, but not a line that kinflow did not write.
        if matches!(kind, EntryKind::Answer | EntryKind::Simulated) && !EntryBody::has_value(&cursor) {
            terms = Some(Box::new(Terms::unreadable()));
        }
        self.entries.push(ChainEntry {
            kind,
            number,
            terms,
            run,
            order,
            line,
            written_path: path,
            moved_path: None,
            body,
        });
    }

    fn add_record(
        &mut self,
        run: &mut ChainRun,
        record: Record,
        loading: &mut Loading,
        history: &mut History,
    ) {
        match record {
            Record::Run(header) => {
                (run.knows_changes, loading.first_own_entry) = (header.version >= 2, header.first_entry);
                run.info = Some(header.info);
            }
            Record::Script(script) => {
                run.refers_to.extend(script.runs_referred_to().cloned());
                run.script = Some(script);
            }
            Record::SameResult { run: other } => drop(run.refers_to.insert(other)),
            Record::Replays(replays) => {
                if let Ok(origin) = self.runs.binary_search_by(|other| other.id.cmp(&replays.run)) {
                    let numbers = std::mem::take(&mut self.runs[origin].numbers);
                    let from_first =
                        &numbers[numbers.partition_point(|(number, _)| *number < replays.entry)..];
                    for (_, index) in
                        from_first.iter().take_while(|(number, _)| number - replays.entry < replays.count)
                    {
                        self.deliver_again(*index, replays.path.as_deref(), loading);
                    }
                    self.runs[origin].numbers = numbers;
                }
                run.refers_to.insert(replays.run);
            }
            Record::Replayed { entry, path, .. } => {
                let Some(&index) = loading.carried.get(&entry) else { return };
                self.deliver_again(index, path.as_deref(), loading);
            }
            Record::Tree { path, mark, .. } => {
                if let Some(&index) = loading.open.get(&*super::escaped(&path)) {
                    self.entries[index].terms.get_or_insert_default().tree = Some(mark.clone());
                }
                self.marks.push(mark);
            }
            Record::History { record } => {
                run.has_history = true;
                run.has_listing |= record == HistoryRecord::Listed;
                history.apply(record);
            }
            Record::End(_) | Record::Entry(_) | Record::Event(_) => {}
        }
    }

    fn deliver_again(&mut self, index: u32, path: Option<&str>, loading: &mut Loading) {
        let entry = &mut self.entries[index as usize];
        entry.order = loading.next_place();
        if let Some(path) = path {
            let start = self.moved_paths.len() as u32;
            self.moved_paths.extend_from_slice(&super::escaped(path));
            entry.moved_path = Some(start..self.moved_paths.len() as u32);
        }
    }

    pub fn run_of(&self, index: usize) -> &ChainRun {
        &self.runs[self.entries[index].run as usize]
    }

    #[inline]
    pub fn hash(&self, index: usize) -> &[u8] {
        &self.run_of(index).bytes[EntryHead::hash_before(&self.entries[index].written_path)]
    }

    /// The path that it goes by, as it stands between its quotes.
    #[inline]
    pub fn path(&self, index: usize) -> &[u8] {
        match &self.entries[index].moved_path {
            Some(moved) => &self.moved_paths[moved.start as usize..moved.end as usize],
            None => self.written_path(index),
        }
    }

    /// The path of the call that paid for it, whichever calls have borrowed it since.
    #[inline]
    pub fn written_path(&self, index: usize) -> &[u8] {
        &self.run_of(index).bytes[self.entries[index].written_path.clone()]
    }

    pub fn is_moved(&self, index: usize) -> bool {
        self.entries[index].moved_path.is_some()
    }

    pub fn moved_path(&self, index: usize) -> String {
        serde_json::from_slice(&[b"\"", self.path(index), b"\""].concat()).unwrap_or_default()
    }

    pub fn terms(&self, index: usize) -> Option<&Terms> {
        self.entries[index].terms.as_deref()
    }

    /// Whether it is of a run whose answers were made up.
    pub fn is_simulated(&self, index: usize) -> bool {
        self.entries[index].kind == EntryKind::Simulated
            || self.run_of(index).info.as_ref().is_some_and(|info| info.simulated)
    }

    /// None if kinflow did not write the line.
    #[inline]
    pub fn body(&self, index: usize) -> Option<EntryBody<'_>> {
        let entry = &self.entries[index];
        EntryBody::read(Cursor { bytes: &self.run_of(index).bytes[..entry.line.end], at: entry.body })
    }

    pub fn whole_entry(&self, index: usize) -> Entry<'static> {
        serde_json::from_slice(&self.run_of(index).bytes[self.entries[index].line.clone()])
            .unwrap_or_default()
    }

    /// The names that the entry's step had in the runs that it went on through, its own last.
    pub fn steps(&self, index: usize) -> Vec<StepName> {
        let own =
            self.body(index).map(|body| StepName { run: self.run_of(index).id.clone(), agent: body.agent });
        self.terms(index).iter().flat_map(|terms| terms.continues.clone()).chain(own).collect()
    }

    /// None if its transcript is damaged.
    pub fn progress(&self, index: usize) -> Option<Progress> {
        Progress::read(&mut crate::lock(&self.transcripts), &self.steps(index))
    }

    /// Leaves out of the script each long text that an earlier run has stored.
    pub fn share_texts(&self, mut script: Script) -> StoredScript {
        let holder = |length: usize, is_same: &dyn Fn(&Script) -> bool| {
            let holds = |run: &&ChainRun| run.script.as_ref().is_some_and(|stored| is_same(&stored.script));
            (length >= SHORTEST_SHARED_TEXT).then(|| self.runs.iter().rfind(holds))?.map(|run| run.id.clone())
        };
        let source_in = holder(script.source.len(), &|other| other.source == script.source);
        let args_in = holder(script.args.len(), &|other| other.args == script.args);
        let rest =
            script.params.iter().map(|(_, value)| value).chain(script.linked.values()).map(String::len).sum();
        let rest_in = holder(rest, &|other| other.params == script.params && other.linked == script.linked);
        source_in.iter().for_each(|_| script.source = String::new());
        args_in.iter().for_each(|_| script.args = String::new());
        rest_in.iter().for_each(|_| (script.params, script.linked) = Default::default());
        StoredScript { script, source_in, args_in, rest_in }
    }

    /// An earlier run that has stored this result, if the result is long.
    pub fn run_with_result(&self, result: &str) -> Option<&RunId> {
        let holds = |run: &&ChainRun| {
            let line = run.ended.clone().filter(|line| line.len() > result.len());
            let Some(Record::Event(timed)) = line.and_then(|line| Record::parse(&run.bytes[line])) else {
                return false;
            };
            matches!(timed.event, Event::RunEnded(outcome) if outcome.result.as_deref() == Some(result))
        };
        (result.len() >= SHORTEST_SHARED_TEXT).then(|| self.runs.iter().rfind(holds))?.map(|run| &run.id)
    }
}

impl Loading {
    fn next_place(&mut self) -> (u32, u32) {
        self.delivered += 1;
        (self.age, self.delivered)
    }
}
