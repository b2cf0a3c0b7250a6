//! What the user chose and approved for a run, kept where no project can forge it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::places::{Places, create_private_file, create_private_folder};
use super::{RunId, Script};
use crate::agent::Workers;
use crate::agent::tools::Mode;

const FILE: &str = "launch.json";

/// The endpoint and mode of an approved run. It holds no key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// Only if a flag gave it, so that a change to the config still counts.
    pub idle_timeout: Option<Duration>,
    pub mode: Mode,
    pub workers: Option<Workers>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    launch: Launch,
    workspace: PathBuf,
    /// Of the script, its `args` and its caps: the approval is for these alone.
    digest: String,
}

impl Launch {
    pub(super) fn save(self, places: &Places, id: &RunId, script: &Script) -> io::Result<()> {
        let folder = places.trusted(id)?;
        create_private_folder(&folder)?;
        let stored = Stored { launch: self, workspace: places.workspace.clone(), digest: digest(script)? };
        create_private_file(&folder.join(FILE))?.write_all(&serde_json::to_vec(&stored)?)
    }

    /// None unless this user approved this very script in this folder.
    pub(super) fn load(places: &Places, id: &RunId, script: &Script) -> Option<Self> {
        let bytes = std::fs::read(places.trusted(id).ok()?.join(FILE)).ok()?;
        let stored: Stored = serde_json::from_slice(&bytes).ok()?;
        (stored.workspace == places.workspace && stored.digest == digest(script).ok()?)
            .then_some(stored.launch)
    }
}

fn digest(script: &Script) -> io::Result<String> {
    Ok(hex::encode(Sha256::digest(serde_json::to_vec(script)?)))
}
