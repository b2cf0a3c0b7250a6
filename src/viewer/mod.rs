//! The web page that shows a folder's runs: served live on loopback, or written to one file.
//!
//! `documents` turns the shared run state into JSON, and the modules in `page/` draw that JSON. The
//! server and the export differ only in how the documents reach the page.

mod access;
mod assets;
mod documents;
mod export;
mod keys;
mod launch;
mod records;
mod server;
#[cfg(test)]
mod tests;
mod text;

use std::path::PathBuf;

pub use self::export::export;
pub use self::server::Server;
use crate::run::{Plan, RunStore, Script};

/// The folder whose runs are shown.
pub struct Folder {
    pub workspace: PathBuf,
    pub state_folder: Option<PathBuf>,
    /// It may block, and must start no agent.
    pub plan_of: fn(&Script) -> Result<Plan, Box<dyn std::error::Error + Send + Sync>>,
}

impl Folder {
    fn store(&self) -> RunStore {
        RunStore::new(&self.workspace, self.state_folder.clone())
    }
}

/// Not to be guessed: 192 random bits, in hex.
fn random_token() -> std::io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}
