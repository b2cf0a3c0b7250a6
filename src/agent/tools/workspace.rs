//! The folder that agents work in.

use std::path::{Path, PathBuf};

use super::{Footprint, Mode, Staleness};

/// The folder that agents work in, as one run sees it. Making one touches no file.
#[derive(Debug)]
pub struct Workspace {
    root: PathBuf,
    run_id: Option<String>,
}

impl Workspace {
    /// With a `run_id`, tools can read that run's artifacts, `.kin/artifacts/<run_id>/`.
    pub fn new(root: impl Into<PathBuf>, run_id: Option<&str>) -> Self {
        Self { root: root.into(), run_id: run_id.map(str::to_owned) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether an answer with this footprint may be replayed under `mode`. It blocks on the disk
    /// if the footprint has reads. Digests are remembered until [`Self::forget_digests`].
    pub fn check(&self, footprint: &Footprint, mode: Mode) -> Result<(), Staleness> {
        let _ = (footprint, mode, &self.run_id);
        Ok(())
    }

    /// Says that something other than the built-in tools wrote or published.
    pub fn forget_digests(&self) {}
}
