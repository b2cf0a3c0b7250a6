//! What a step read and did, so that a resumed run can tell whether its answer still holds.
//!
//! A step's reads gather in its [`Footprint`]. The changes of all steps go into one [`History`] of
//! the workspace, since a change is judged by those that came after it.

mod check;
mod history;
mod recording;
mod step_log;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) use self::check::{ReadCheck, Staleness, named_files};
pub(crate) use self::history::{Edits, History, HistoryRecord};
pub(crate) use self::recording::CommandWatch;
pub(crate) use self::step_log::{ConversationLog, FileWrite, ProgressLine, ProgressSink, StepLog};
pub(crate) use self::tracker::{ChangeTracker, Downtime, HistorySink};
use super::Mode;
#[cfg(feature = "temporal")]
use super::workspace::{SETUP, UNSEEN_READS, WORKERS_MODE};

/// 128 bits of SHA-256, which keep a journal with many reads small.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// What a step and its subagents read and did. An empty one allocates nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Footprint {
    /// Pairs of `kind:subject` and the digest of what was found. After a space, the digest of a
    /// file may have the file's version.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) reads: BTreeSet<(String, String)>,
    /// It wrote, or ran a command that could write.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wrote: bool,
    /// The mode under which a write or a command was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Mode>,
    /// Boxed, since a wide fan-out moves many empty footprints about.
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<Box<Details>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Details {
    /// The length of the [`History`] before its first search or listing.
    #[serde(skip_serializing_if = "Option::is_none")]
    looked_at: Option<u64>,
    /// The length of the [`History`] before its first program whose reads cannot be seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    ran_at: Option<u64>,
    /// One of its commands names git, and so may have read refs or the index.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    used_git: bool,
    /// It changed something outside the files, as through an MCP tool.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    external: bool,
    /// It changed something of which nothing is known.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    untracked: bool,
    /// The first write or command that was refused for want of anyone to ask.
    #[serde(skip_serializing_if = "Option::is_none")]
    unasked: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    notices: BTreeSet<String>,
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        self.reads.is_empty() && !self.wrote && self.refused.is_none() && self.more.is_none()
    }

    fn of(details: Details) -> Self {
        Self { more: Some(Box::new(details)), ..Self::default() }
    }

    fn has(&self, test: impl FnOnce(&Details) -> bool) -> bool {
        self.more.as_deref().is_some_and(test)
    }

    /// Says that the step changed something of which nothing is known, so that it is never replayed.
    pub fn note_untracked_effect(&mut self) {
        self.merge(Self { wrote: true, ..Self::of(Details { untracked: true, ..Details::default() }) });
    }

    pub fn has_untracked_effect(&self) -> bool {
        self.has(|details| details.untracked)
    }

    /// Whether it may have read any file, and changed nothing but files.
    pub fn has_unseen_reads(&self) -> bool {
        self.has(|details| details.ran_at.is_some() && !details.external)
    }

    pub fn has_lookups(&self) -> bool {
        self.has(|details| details.looked_at.is_some())
    }

    /// The first write or command that was refused for want of anyone to ask.
    pub fn unasked(&self) -> Option<&str> {
        self.more.as_ref()?.unasked.as_deref()
    }

    /// What the user should be told once in a run.
    pub fn notices(&self) -> impl Iterator<Item = &str> {
        self.more.iter().flat_map(|details| &details.notices).map(String::as_str)
    }

    /// Makes a footprint from another machine one that can be checked here. `whole_workspace` is
    /// this machine's [`super::Workspace::whole_digest`] of the files that were sent there.
    #[cfg(feature = "temporal")]
    pub fn adapt_from_worker(&mut self, whole_workspace: &str, mode: Mode) {
        let count = self.reads.len();
        self.reads.retain(|(read, _)| read != UNSEEN_READS);
        if self.reads.len() < count {
            self.reads.insert((UNSEEN_READS.to_owned(), whole_workspace.to_owned()));
        }
        // The workers' set-up cannot be seen from here.
        self.reads.retain(|(read, _)| read.split(':').next() != Some(SETUP));
        // Only read-only mode binds a worker. What its own mode is by now, nobody here can tell.
        if mode != Mode::ReadOnly && self.refused.is_some() {
            self.reads.insert((WORKERS_MODE.to_owned(), "unknown".to_owned()));
        }
    }

    /// Says that another machine read the files as they were when
    /// [`super::ToolContext::note_workspace_state`] gave this position.
    #[cfg(feature = "temporal")]
    pub fn place_at(&mut self, position: u64) {
        if let Some(details) = &mut self.more {
            details.looked_at = details.looked_at.and(Some(position));
            details.ran_at = details.ran_at.and(Some(position));
        }
    }

    /// Adds what a subagent or another attempt read and did. False if none of it is new.
    pub fn merge(&mut self, other: Self) -> bool {
        let before = (self.reads.len(), self.wrote, self.refused);
        self.reads.extend(other.reads);
        self.wrote |= other.wrote;
        self.refused = self.refused.or(other.refused);
        let has_new_details = other.more.is_some_and(|other| self.more.get_or_insert_default().merge(*other));
        has_new_details || before != (self.reads.len(), self.wrote, self.refused)
    }
}

impl Details {
    fn merge(&mut self, other: Self) -> bool {
        let before = self.clone();
        let earliest = |one: Option<u64>, other| one.into_iter().chain(other).min();
        self.looked_at = earliest(self.looked_at, other.looked_at);
        self.ran_at = earliest(self.ran_at, other.ran_at);
        self.used_git |= other.used_git;
        self.external |= other.external;
        self.untracked |= other.untracked;
        self.unasked = self.unasked.take().or(other.unasked);
        self.notices.extend(other.notices);
        *self != before
    }
}
