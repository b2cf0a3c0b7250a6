//! A project's `.mcp.json`, which counts only once the user has trusted its exact content.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::McpServerConfig;
use crate::agent::tools::write_beneath;

pub(super) const FILE_NAME: &str = ".mcp.json";
const LARGEST_FILE: u64 = 1 << 20;
/// Other clients add fields of their own, and give `timeout` in other units.
const SHARED_FIELDS: [&str; 6] = ["command", "args", "env", "cwd", "url", "headers"];

/// The file as it was read once, so that what is shown, trusted and started is the same.
pub struct ProjectServers {
    path: PathBuf,
    text: String,
    pub(super) servers: BTreeMap<String, Result<McpServerConfig, String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct UnreadableProjectFile {
    path: PathBuf,
    cause: String,
}

#[derive(Deserialize)]
struct Content {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, Map<String, Value>>,
}

impl ProjectServers {
    /// None where the workspace has no such file.
    pub fn read(workspace: &Path) -> Result<Option<Self>, UnreadableProjectFile> {
        let path = workspace.join(FILE_NAME);
        let unreadable = |cause: String| UnreadableProjectFile { path: path.clone(), cause };
        match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(unreadable(error.to_string())),
            // Opening a pipe would wait for ever.
            Ok(file) if !file.is_file() || file.len() > LARGEST_FILE => {
                return Err(unreadable("it must be a plain file of at most 1 MiB".to_owned()));
            }
            Ok(_) => {}
        }
        let text = std::fs::read_to_string(&path).map_err(|error| unreadable(error.to_string()))?;
        let content: Content = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| unreadable(error.to_string()))?;
        let servers = content.servers.into_iter().map(|(name, fields)| (name, definition(fields))).collect();
        Ok(Some(Self { path, text, servers }))
    }

    /// What would be started or connected to, a server a line. It is made from what was parsed, so
    /// that no padding or repeated key in the file can hide anything.
    pub fn definitions(&self) -> String {
        let line = |(name, definition): (_, &Result<McpServerConfig, String>)| match definition {
            Ok(definition) => format!("{name:?}: {}\n", serde_json::json!(definition.transport)),
            Err(cause) => format!("{name:?} cannot be used: {cause}\n"),
        };
        self.servers.iter().map(line).collect()
    }

    pub fn is_trusted(&self, state_folder: &Path) -> bool {
        let trusted = std::fs::read_to_string(state_folder.join(record_path(&self.path)));
        trusted.is_ok_and(|digest| digest == self.digest())
    }

    /// Trusts this content in this folder, in place of any earlier content.
    pub fn trust(&self, state_folder: &Path) -> io::Result<()> {
        std::fs::create_dir_all(state_folder)?;
        write_beneath(state_folder, &record_path(&self.path), self.digest().as_bytes())
    }

    /// Whether there was any trust to take back.
    pub fn revoke_trust(workspace: &Path, state_folder: &Path) -> io::Result<bool> {
        match std::fs::remove_file(state_folder.join(record_path(&workspace.join(FILE_NAME)))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        }
    }

    fn digest(&self) -> String {
        hex::encode(Sha256::digest(&self.text))
    }
}

/// The same content in another folder would start that folder's programs, so trust goes by path too.
fn record_path(file: &Path) -> PathBuf {
    Path::new("trusted").join(hex::encode(Sha256::digest(file.as_os_str().as_encoded_bytes())))
}

fn definition(mut fields: Map<String, Value>) -> Result<McpServerConfig, String> {
    match fields.get("type").and_then(Value::as_str) {
        None | Some("stdio" | "http" | "streamable-http") => {}
        Some(other) => return Err(format!("its `type` is {other:?}; kinflow speaks \"stdio\" and \"http\"")),
    }
    fields.retain(|name, _| SHARED_FIELDS.contains(&name.as_str()));
    serde_json::from_value(fields.into()).map_err(|error| error.to_string())
}
