//! What the user chose and approved for a run, kept where no project can forge it.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use super::places::{RunPaths, create_private_file, create_private_folder};
use super::{RunId, Script};
use crate::agent::Workers;
use crate::settings::{AgentChoices, Choices, Settings, StepChoices};

const FILE: &str = "launch.json";
/// A query parameter whose name holds one of these is taken for a credential.
const CREDENTIAL_WORDS: [&str; 6] = ["key", "token", "secret", "pass", "auth", "sig"];

/// The endpoint and mode of an approved run. It holds no credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    #[serde(flatten)]
    pub agents: AgentChoices,
    #[serde(flatten)]
    pub steps: StepChoices,
    pub workers: Option<Workers>,
    /// A credential was taken out of the address, which does not work without it.
    #[serde(default)]
    pub lacks_credential: bool,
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
    /// `model` and `base_url` are those in effect. Time limits are kept only if they were given
    /// for this run, so that a change to the config still counts.
    pub fn new(
        settings: &Settings,
        model: Option<&str>,
        base_url: Option<&str>,
        workers: Option<Workers>,
    ) -> Self {
        let stripped = base_url.and_then(without_credential);
        let lacks_credential = stripped.is_some();
        let Choices { agents, steps, .. } = settings.given.clone();
        let agents = AgentChoices {
            model: model.map(String::from),
            base_url: stripped.or(base_url.map(String::from)),
            effort: settings.models.effort,
            mode: Some(settings.tools.mode),
            ..agents
        };
        Self { agents, steps, workers, lacks_credential }
    }

    pub(super) fn save(self, places: &RunPaths, id: &RunId, script: &Script) -> io::Result<()> {
        let folder = places.trusted(id)?;
        create_private_folder(&folder)?;
        let stored = Stored { launch: self, workspace: places.workspace.clone(), digest: digest(script)? };
        create_private_file(&folder.join(FILE))?.write_all(&serde_json::to_vec(&stored)?)
    }

    /// None unless this user approved this very script in this folder.
    pub(super) fn load(places: &RunPaths, id: &RunId, script: &Script) -> Option<Self> {
        let bytes = std::fs::read(places.trusted(id).ok()?.join(FILE)).ok()?;
        let stored: Stored = serde_json::from_slice(&bytes).ok()?;
        (stored.workspace == places.workspace && stored.digest == digest(script).ok()?)
            .then_some(stored.launch)
    }
}

/// None if the address holds no credential.
fn without_credential(address: &str) -> Option<String> {
    let whole = Url::parse(address).ok()?;
    let mut stripped = whole.clone();
    stripped.set_username("").and(stripped.set_password(None)).ok()?;
    let is_credential = |pair: &str| {
        let name = pair.split('=').next().unwrap_or_default().to_lowercase();
        CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
    };
    if let Some(query) = whole.query() {
        let kept: Vec<_> = query.split('&').filter(|pair| !is_credential(pair)).collect();
        stripped.set_query((!kept.is_empty()).then(|| kept.join("&")).as_deref());
    }
    (stripped != whole).then(|| stripped.into())
}

fn digest(script: &Script) -> io::Result<String> {
    Ok(hex::encode(Sha256::digest(serde_json::to_vec(script)?)))
}
