//! What a resume does before it spends anything: it finds the chain, sees what has become of the
//! files, and stops if it cannot know what the user wants.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::index::Index;
use super::{EarlierRuns, Replay};
use crate::agent::Agent;
use crate::agent::tools::footprint::{ChangeTracker, Downtime, Staleness, named_files};
use crate::agent::tools::{ToolSettings, Workspace};
use crate::run::journal::read_head;
use crate::run::journal::{Chain, EntryKind, chain_of, first_run_of};
use crate::run::places::{RunPaths, open_unless_link};
use crate::run::state::shortened;
use crate::run::worktrees::Worktrees;
use crate::run::{RunId, RunInfo, StoreError};

const SHOWN_STEPS: usize = 20;

pub struct ResumeSettings {
    /// That of the resumed run.
    pub run_id: RunId,
    pub workspace: Arc<Workspace>,
    pub tools: Arc<ToolSettings>,
    pub worktrees: Worktrees,
    /// Says whether a call could go on from a transcript.
    pub agent: Arc<dyn Agent>,
    pub is_simulated: bool,
    pub edits: Option<EditsChoice>,
    /// It fires when the replay is dropped too.
    pub cancel: CancellationToken,
}

/// What a resume does with a finished step of whose edits it cannot tell whether they stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EditsChoice {
    /// Replay the step, and leave the files as they are.
    Keep,
    /// Run the step again over what is left of its edits.
    Redo,
}

impl FromStr for EditsChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "keep" => Ok(Self::Keep),
            "redo" => Ok(Self::Redo),
            _ => Err("write keep or redo"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ResumeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the workspace's files cannot be compared with the earlier run's: {0}")]
    Files(#[from] std::io::Error),
    #[error("checking the recorded answers failed: {0}")]
    Crashed(#[from] tokio::task::JoinError),
    #[error(
        "the resume has stopped before any spend, since it cannot tell whether these steps' edits are to stand:\n{}\
         Add `--edits redo` to run them again over what is left of their edits, or `--edits keep` to replay \
         them and leave the files as they are.",
        listed(.0)
    )]
    UncertainEdits(Vec<UncertainStep>),
}

#[derive(Debug)]
pub struct UncertainStep {
    index: usize,
    label: String,
    kind: Uncertainty,
}

#[derive(Debug)]
enum Uncertainty {
    PartlyUndone {
        surviving: String,
        undone: String,
    },
    /// If the files are its work it must replay, and if not it only read, and must run again.
    MayHaveWritten {
        files: String,
        changed: Vec<PathBuf>,
    },
}

impl fmt::Display for UncertainStep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = &self.label;
        match &self.kind {
            Uncertainty::PartlyUndone { surviving, undone } => {
                write!(
                    formatter,
                    "{label:?} is partly undone: put back are {undone}; still edited are {surviving}"
                )
            }
            Uncertainty::MayHaveWritten { files, changed } => write!(
                formatter,
                "{label:?} ran commands beside another step while {files} changed, and may have read {}, which \
                 changed since",
                named_files(changed)
            ),
        }
    }
}

fn listed(uncertain_steps: &[UncertainStep]) -> String {
    let more = (uncertain_steps.len() > SHOWN_STEPS)
        .then(|| format!("  and {} more\n", uncertain_steps.len() - SHOWN_STEPS));
    uncertain_steps.iter().take(SHOWN_STEPS).map(|uncertain| format!("  {uncertain}\n")).chain(more).collect()
}

impl Replay {
    /// Loads all the runs of the chain that `resumed` is in. It blocks on the disk.
    pub fn open(places: &RunPaths, resumed: &RunId, settings: ResumeSettings) -> Result<Self, ResumeError> {
        let first_run = first_run_of(places, resumed)?;
        let ids = chain_of(places, &first_run)?;
        if let Some(live) = ids.iter().find(|id| stays_alive(places, id)) {
            return Err(StoreError::Live(live.clone()).into());
        }
        let began = SystemTime::UNIX_EPOCH + Duration::from_millis(first_run.unix_ms());
        let (chain, history) = Chain::load(places, first_run, &ids)?;
        let settings = ResumeSettings { cancel: settings.cancel.child_token(), ..settings };
        let workspace = &settings.workspace;
        let tracker = workspace.track_changes(|| ChangeTracker::new(workspace.root(), history, began));
        if chain.entries.iter().any(|entry| entry.terms.is_some()) {
            // The reads of a step that was killed are not in its entry.
            let may_have_looked = |index| {
                chain.terms(index).is_some_and(|terms| terms.can_go_on || terms.footprint.has_lookups())
            };
            if (0..chain.entries.len()).any(may_have_looked) {
                tracker.note_lookup();
            }
            tracker.catch_up(&downtime(places, &chain, &settings.worktrees), &settings.cancel)?;
        }

        let mut earlier = EarlierRuns::new(chain, settings);
        let uncertain_steps = earlier.uncertain_steps();
        match earlier.settings.edits {
            _ if uncertain_steps.is_empty() || earlier.settings.is_simulated => {}
            None => return Err(ResumeError::UncertainEdits(uncertain_steps)),
            Some(EditsChoice::Redo) => {}
            Some(EditsChoice::Keep) => earlier.accept(&uncertain_steps),
        }
        let (chain, settings) = (&earlier.chain, &earlier.settings);
        // A rehearsal goes by the id of the run that it resumes, and must change nothing.
        let is_real = !settings.is_simulated && settings.run_id != *resumed;
        if is_real && chain.entries.iter().any(|entry| entry.kind == EntryKind::Started) {
            settings.worktrees.remove_abandoned(&ids, &chain.marks);
        }
        Ok(Self::new(earlier, resumed.clone()))
    }

    /// What the user of the resumed run, which this describes, should know of the earlier ones.
    pub fn notices(&self, info: &RunInfo) -> Vec<String> {
        let (chain, resumed, mut notices) = (&self.earlier.chain, &self.resumed, Vec::new());
        let later: Vec<_> = chain.runs.iter().filter(|run| run.id > *resumed).collect();
        match later.as_slice() {
            [] => {}
            [only] => notices.push(format!(
                "run {resumed} was resumed before, as run {}; its answers replay too",
                only.id
            )),
            [.., last] => notices.push(format!(
                "run {resumed} was resumed {} times before, last as run {}; those runs' answers replay too",
                later.len(),
                last.id
            )),
        }
        match chain.damaged_lines {
            0 => {}
            1 => notices
                .push("1 line of the earlier journal is damaged; an answer in it is asked for again".into()),
            count => notices.push(format!(
                "{count} lines of the earlier journal are damaged; answers in them are asked for again"
            )),
        }
        let is_missing = |id: &&RunId| chain.runs.binary_search_by(|run| run.id.cmp(id)).is_err();
        if let Some(missing) = chain.runs.last().and_then(|run| run.refers_to.iter().find(is_missing)) {
            notices.push(format!("the journal of run {missing} is gone; its answers are asked for again"));
        }
        let Some(earlier) =
            chain.runs.iter().find(|run| run.id == *resumed).and_then(|run| run.info.as_ref())
        else {
            return notices;
        };
        if Path::new(&earlier.name).file_name() != Path::new(&info.name).file_name() {
            notices.push(format!(
                "run {resumed} was of {}; only the calls that the two have in common replay",
                earlier.name
            ));
        }
        if earlier.simulated && !info.simulated {
            notices.push(format!("run {resumed} was simulated, and a real run replays no simulated answer"));
        } else if let (Some(before), Some(now)) = (&earlier.model, &info.model)
            && before != now
        {
            notices.push(format!("replaying answers from the model {before}; only live calls go to {now}"));
        }
        notices
    }
}

/// A run that was just killed holds its lock until its process has exited. A child that was between
/// its fork and its exec holds it longer, and is waited for only once that process is gone.
fn stays_alive(places: &RunPaths, id: &RunId) -> bool {
    const INTERVAL: Duration = Duration::from_millis(10);
    let has_process = || {
        let process = read_head(places, id, 1).ok().and_then(|(header, _)| header?.process?.try_into().ok());
        let process = process.and_then(rustix::process::Pid::from_raw);
        process.is_some_and(|process| rustix::process::test_kill_process(process).is_ok())
    };
    for look in 0..100 {
        if !places.is_alive(id) {
            return false;
        } else if look == 5 && has_process() {
            break;
        }
        std::thread::sleep(INTERVAL);
    }
    true
}

fn downtime(places: &RunPaths, chain: &Chain, worktrees: &Worktrees) -> Downtime {
    let read_listing = |id: &RunId| {
        let mut listing = Vec::new();
        std::io::Read::read_to_end(&mut open_unless_link(&places.listing(id)).ok()?, &mut listing).ok()?;
        Some(listing)
    };
    Downtime {
        began: chain.runs.last().map_or(SystemTime::UNIX_EPOCH, |run| run.modified),
        listing: chain.runs.iter().rfind(|run| run.has_listing).and_then(|run| read_listing(&run.id)),
        merged: if chain.marks.is_empty() { Vec::new() } else { worktrees.merged_changes(&chain.marks) },
    }
}

impl EarlierRuns {
    fn uncertain_steps(&self) -> Vec<UncertainStep> {
        if self.edits.is_empty() {
            return Vec::new();
        }
        let (chain, by_path) = (&self.chain, Index::new(&self.chain, Chain::path));
        // A later answer in its place has settled the matter. A later attempt with none has not, and is
        // shown the edits.
        let is_latest = |index| {
            by_path.find(chain.path(index), chain).find(|&other| !chain.is_simulated(other)) == Some(index)
        };
        let uncertain = |(&index, edits): (&usize, &crate::agent::tools::footprint::Edits)| {
            let terms = chain.terms(index).filter(|terms| !terms.once && terms.never.is_none())?;
            if chain.entries[index].kind != EntryKind::Answer
                || edits.surviving.is_empty()
                || !is_latest(index)
            {
                return None;
            }
            let files = named_files(&edits.surviving);
            let kind = if !edits.undone.is_empty() {
                Uncertainty::PartlyUndone { surviving: files, undone: named_files(&edits.undone) }
            } else if !edits.is_certain
                && terms.footprint.has_unseen_reads()
                && let Err(Staleness::FilesChanged(changed)) =
                    self.with_check(index, &terms.footprint, |check| {
                        check.unseen_in_workspace(&|_| true, true)
                    })
            {
                Uncertainty::MayHaveWritten { files, changed }
            } else {
                return None;
            };
            Some(UncertainStep {
                index,
                label: shortened(chain.whole_entry(index).shown_label()).to_owned(),
                kind,
            })
        };
        let mut uncertain_steps: Vec<_> = self.edits.iter().filter_map(uncertain).collect();
        uncertain_steps.sort_by_key(|uncertain| uncertain.index);
        uncertain_steps
    }

    fn accept(&mut self, uncertain_steps: &[UncertainStep]) {
        let Some(tracker) = self.settings.workspace.tracker() else { return };
        for step in uncertain_steps.iter().filter_map(|uncertain| self.chain.steps(uncertain.index).pop()) {
            tracker.accept(&step.to_string());
        }
        self.find_edits();
    }
}
