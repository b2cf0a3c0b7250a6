//! What an agent read and did, so that a resumed run can tell whether its answer still holds.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Mode;
#[cfg(feature = "temporal")]
use super::workspace::{UNSEEN_READS, WORKERS_MODE};

/// 128 bits of SHA-256, which keep a journal with many reads small.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// What an agent and its children read and did. An empty one allocates nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Footprint {
    /// Pairs of `kind:subject` and the digest of what was found. A subject that changed while the
    /// agent worked is here twice, and so never holds.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) reads: BTreeSet<(String, String)>,
    /// It wrote, or ran a command that could write.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wrote: bool,
    /// The mode under which a write or a command was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Mode>,
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        self.reads.is_empty() && !self.wrote && self.refused.is_none()
    }

    /// Makes a footprint from another machine one that can be checked here. `whole_workspace` is
    /// this machine's [`super::Workspace::whole_digest`] of the files that were sent there.
    #[cfg(feature = "temporal")]
    pub fn bring_home(&mut self, whole_workspace: &str, mode: Mode) {
        let count = self.reads.len();
        self.reads.retain(|(read, _)| read != UNSEEN_READS);
        if self.reads.len() < count {
            self.reads.insert((UNSEEN_READS.to_owned(), whole_workspace.to_owned()));
        }
        // Only read-only mode binds a worker. What its own mode is by now, nobody here can tell.
        if mode != Mode::ReadOnly && self.refused.is_some() {
            self.reads.insert((WORKERS_MODE.to_owned(), "unknown".to_owned()));
        }
    }

    /// Adds what a child, or an earlier attempt, read and did.
    pub fn merge(&mut self, mut other: Self) {
        self.reads.append(&mut other.reads);
        self.wrote |= other.wrote;
        self.refused = self.refused.or(other.refused);
    }
}

/// Why a recorded answer cannot be replayed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Staleness {
    Wrote,
    /// Something was refused under this mode, and the run now has another.
    RefusedUnder(Mode),
    /// Names the first thing read that differs now.
    Changed(String),
}

impl fmt::Display for Staleness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wrote => formatter.write_str("it wrote files or ran a command that could write"),
            Self::RefusedUnder(mode) => write!(formatter, "it was refused something under --mode {mode}"),
            Self::Changed(what) => write!(formatter, "{what} changed"),
        }
    }
}
