//! The folders that a worker's agents work in: one for each agent in flight, used again and again.
//!
//! Each is a repository of its own that borrows the objects of the worker's clone. So it can have
//! the run's branches, and nothing that an agent does reaches the clone.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, DirBuilder, File};
use std::io;

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::bundle::{self, Refs};
use super::payloads::{Bytes, PayloadStore};
use super::protocol::{ARTIFACTS, Code, EditedState, Task};
use super::{Result, TemporalError, edits, lock, off_thread, repository_around};
use crate::agent::tools::{Workspace, write_beneath};
use crate::git::BorrowedCheckout;

const REMEMBERED_BUNDLES: usize = 32;

pub struct Checkouts {
    clone: PathBuf,
    /// Removed when the worker ends, or else by the next one that starts.
    folder: TempDir,
    _claim: File,
    /// Where a checkout goes whose work could not be sent.
    kept: PathBuf,
    idle: Mutex<Vec<Checkout>>,
    /// The latest bundles, with their refs. Its lock also lets one fetch run at a time.
    unpacked: tokio::sync::Mutex<VecDeque<(Bytes, Arc<Refs>)>>,
}

pub struct Checkout {
    folder: TempDir,
    /// None once an agent may have changed it.
    code: Option<Code>,
    refs: Arc<Refs>,
    artifacts: BTreeMap<String, Bytes>,
}

impl Checkouts {
    pub fn new(clone: &Path, state_folder: &Path) -> Result<Self> {
        let clone = repository_around(clone).map_err(TemporalError::WorkerOutsideGit)?.folder().to_owned();
        let all = state_folder.join("workers");
        let make = || -> io::Result<_> {
            DirBuilder::new().recursive(true).mode(0o700).create(&all)?;
            // No other worker may find the new folder before it is claimed.
            let turn = File::open(&all)?;
            turn.lock()?;
            for other in all.read_dir()?.flatten().map(|entry| entry.path()) {
                if File::open(&other).is_ok_and(|folder| folder.try_lock().is_ok()) {
                    // Its worker was killed, and others have done its calls again.
                    let _ = fs::remove_dir_all(other);
                }
            }
            let folder = TempDir::with_prefix_in("", all.canonicalize()?)?;
            let claim = File::open(&folder)?;
            claim.lock()?;
            Ok((folder, claim))
        };
        let (folder, _claim) = make().map_err(|error| TemporalError::NoFolder(all.clone(), error))?;
        let (idle, unpacked) = Default::default();
        Ok(Self { clone, folder, _claim, kept: state_folder.join("unsent"), idle, unpacked })
    }

    /// A checkout with the task's code and artifacts, and nothing else.
    pub async fn take(&self, task: &Task, store: &PayloadStore) -> Result<Checkout> {
        let mut checkout = self.most_like(&task.code)?;
        if checkout.code.as_ref() != Some(&task.code) {
            checkout.refs = self.unpack(&task.code.bundle, store).await?;
            let (clone, code) = (self.clone.clone(), task.code.clone());
            checkout = off_thread(move || checkout.switch_to(code, &clone).map(|()| checkout)).await?;
        }
        if checkout.artifacts != task.artifacts {
            let root = checkout.root().join(&task.code.subfolder);
            checkout.artifacts.keys().try_for_each(|path| fs::remove_file(root.join(path)))?;
            for (path, bytes) in &task.artifacts {
                write_beneath(&root, Path::new(path), &store.receive(bytes).await?)?;
            }
            checkout.artifacts = task.artifacts.clone();
        }
        Ok(checkout)
    }

    fn most_like(&self, code: &Code) -> Result<Checkout> {
        let mut idle = lock(&self.idle);
        let same = idle.iter().position(|checkout| checkout.code.as_ref() == Some(code));
        if let Some(index) = same.or(idle.len().checked_sub(1)) {
            return Ok(idle.swap_remove(index));
        }
        let folder = TempDir::with_prefix_in("", &self.folder)?;
        Ok(Checkout { folder, code: None, refs: Arc::default(), artifacts: BTreeMap::new() })
    }

    async fn unpack(&self, bundle: &Bytes, store: &PayloadStore) -> Result<Arc<Refs>> {
        let mut unpacked = self.unpacked.lock().await;
        if let Some((_, refs)) = unpacked.iter().find(|(known, _)| known == bundle) {
            return Ok(refs.clone());
        }
        let (clone, bytes) = (self.clone.clone(), store.receive(bundle).await?);
        let refs = Arc::new(off_thread(move || bundle::unpack(&repository_around(&clone)?, &bytes)).await?);
        unpacked.truncate(REMEMBERED_BUNDLES - 1);
        unpacked.push_front((bundle.clone(), refs.clone()));
        Ok(refs)
    }

    pub fn give_back(&self, mut checkout: Checkout, may_have_changed: bool) {
        if may_have_changed {
            checkout.code = None;
        }
        lock(&self.idle).push(checkout);
    }

    /// Takes a checkout out of service, and says where it stays.
    pub fn keep(&self, checkout: Checkout) -> PathBuf {
        let folder = checkout.folder.keep();
        let place = self.kept.join(folder.file_name().unwrap_or_default());
        let moved = DirBuilder::new().recursive(true).mode(0o700).create(&self.kept);
        moved.and_then(|()| fs::rename(&folder, &place)).map_or(folder, |()| place).join("checkout")
    }
}

impl Checkout {
    fn root(&self) -> PathBuf {
        self.folder.path().join("checkout")
    }

    /// It lies beside the checkout, where no agent can write.
    fn write_log(&self) -> PathBuf {
        self.folder.path().join("written")
    }

    pub fn workspace(&self, task: &Task) -> Workspace {
        let root: PathBuf = self.root().iter().chain(&task.code.subfolder).collect();
        Workspace::new(root, Some(&task.run_id)).with_write_log(self.write_log())
    }

    /// What an agent has changed since the checkout held `code`, with a pack of its objects.
    pub async fn edits(&self, code: &Code) -> Result<Option<(EditedState, Vec<u8>)>> {
        let (root, write_log, code) = (self.root(), self.write_log(), code.clone());
        let given_refs: Vec<_> = self.refs.iter().map(|(_, id)| *id).collect();
        off_thread(move || {
            edits::gather(&repository_around(&root)?, &code, &given_refs, &fs::read(write_log)?)
        })
        .await
    }

    fn switch_to(&mut self, code: Code, clone: &Path) -> Result<()> {
        repository_around(clone)?.lend_to(&BorrowedCheckout {
            folder: &self.root(),
            saved_index: &self.folder.path().join("index"),
            refs: &self.refs,
            head_ref: code.branch.as_deref(),
            state: code.state,
        })?;
        fs::write(self.write_log(), "")?;
        // This also refuses a subfolder that is a link, or that lies outside the checkout.
        write_beneath(&self.root(), &code.subfolder.join(ARTIFACTS).join(".gitignore"), b"*\n")?;
        self.artifacts.clear();
        self.code = Some(code);
        Ok(())
    }
}
