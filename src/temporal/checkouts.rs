//! The folders that a worker's agents work in: one for each agent in flight, used again and again.
//!
//! Each is a repository of its own that borrows the objects of the worker's clone. So it can have
//! the run's branches, and nothing that an agent does reaches the clone.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::git::{Git, copy_index};
use super::parcel::{Parcel, Post};
use super::protocol::{Code, Task};
use super::{Result, lock, off_thread, snapshot};
use crate::agent::tools::{Workspace, write_beneath};

const ARTIFACTS: &str = ".kin/artifacts";
const REMEMBERED_SHIPMENTS: usize = 32;

pub struct Checkouts {
    clone: Git,
    /// Removed when the worker ends, or else by the next one that starts.
    folder: TempDir,
    _claim: File,
    /// Where a checkout goes whose work could not be sent.
    kept: PathBuf,
    idle: Mutex<Vec<Checkout>>,
    /// The latest shipments, with their refs. Its lock also lets one fetch run at a time.
    unpacked: tokio::sync::Mutex<VecDeque<(Parcel, Arc<str>)>>,
}

pub struct Checkout {
    pub git: Git,
    folder: TempDir,
    /// None once an agent may have changed it.
    code: Option<Code>,
    artifacts: BTreeMap<String, Parcel>,
}

impl Checkouts {
    pub fn new(clone: &Path, state_folder: &Path) -> Result<Self> {
        let clone = Git::around(clone).map_err(|cause| {
            format!(
                "a worker needs a clone of the runs' repository; start it in one, or give -C DIR ({cause})"
            )
        })?;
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
        let (folder, _claim) =
            make().map_err(|error| format!("cannot work in {}: {error}", all.display()))?;
        let (idle, unpacked) = Default::default();
        Ok(Self { clone, folder, _claim, kept: state_folder.join("unsent"), idle, unpacked })
    }

    /// A checkout with the task's code and artifacts, and nothing else.
    pub async fn take(&self, task: &Task, post: &Post) -> Result<Checkout> {
        let mut checkout = self.most_like(&task.code)?;
        if checkout.code.as_ref() != Some(&task.code) {
            let references = self.unpack(&task.code.shipment, post).await?;
            let (clone, code) = (self.clone.clone(), task.code.clone());
            checkout =
                off_thread(move || checkout.switch_to(code, &clone, &references).map(|()| checkout)).await?;
        }
        if checkout.artifacts != task.artifacts {
            let root = checkout.git.root.join(&task.code.subfolder);
            let failed = |error| format!("cannot write the artifacts: {error}");
            checkout
                .artifacts
                .keys()
                .try_for_each(|path| fs::remove_file(root.join(path)))
                .map_err(failed)?;
            for (path, parcel) in &task.artifacts {
                write_beneath(&root, Path::new(path), &post.receive(parcel).await?).map_err(failed)?;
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
        let folder = TempDir::with_prefix_in("", &self.folder).map_err(|error| error.to_string())?;
        Ok(Checkout {
            git: Git::at(folder.path().join("checkout")),
            folder,
            code: None,
            artifacts: BTreeMap::new(),
        })
    }

    async fn unpack(&self, shipment: &Parcel, post: &Post) -> Result<Arc<str>> {
        let mut unpacked = self.unpacked.lock().await;
        if let Some((_, references)) = unpacked.iter().find(|(known, _)| known == shipment) {
            return Ok(references.clone());
        }
        let (clone, bytes) = (self.clone.clone(), post.receive(shipment).await?);
        let references: Arc<str> = off_thread(move || snapshot::unpack(&clone, &bytes)).await?.into();
        unpacked.truncate(REMEMBERED_SHIPMENTS - 1);
        unpacked.push_front((shipment.clone(), references.clone()));
        Ok(references)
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
    pub fn workspace(&self, task: &Task) -> Workspace {
        let root: PathBuf = self.git.root.iter().chain(Path::new(&task.code.subfolder)).collect();
        Workspace::new(root, Some(&task.run_id)).with_write_log(self.write_log())
    }

    /// It lies beside the checkout, where no agent can write.
    pub fn write_log(&self) -> PathBuf {
        self.folder.path().join("written")
    }

    /// Nothing in `.git` outlives a switch. An index that no agent can reach does, so that files
    /// which stay the same are not written again.
    fn switch_to(&mut self, code: Code, clone: &Git, references: &str) -> Result<()> {
        let (git, state) = (&self.git, &code.state);
        let (objects, shallow) = (clone.path_of("objects")?, clone.path_of("shallow")?);
        let (own, saved_index) = (git.root.join(".git"), self.folder.path().join("index"));
        let failed = |error: io::Error| format!("cannot make a checkout in {}: {error}", git.root.display());
        remove_folder(&own).and_then(|()| fs::create_dir_all(&git.root)).map_err(failed)?;
        let format = if state.head.len() == 40 { "--object-format=sha1" } else { "--object-format=sha256" };
        git.text(&["init", "--quiet", "--template=", format])?;
        let fill = || {
            fs::write(own.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
            fs::write(own.join("packed-refs"), references)?;
            if shallow.exists() {
                fs::copy(&shallow, own.join("shallow"))?;
            }
            fs::write(self.write_log(), "")
        };
        fill().map_err(failed)?;
        match &code.branch {
            Some(branch) => {
                git.text(&["symbolic-ref", "--", "HEAD", branch])?;
                git.text(&["update-ref", "HEAD", &state.head])?
            }
            None => git.text(&["update-ref", "--no-deref", "HEAD", &state.head])?,
        };
        let with_saved_index = git.with_index(saved_index.clone());
        with_saved_index.text(&[
            "-c",
            "core.splitIndex=false",
            "read-tree",
            "--reset",
            "-u",
            &state.files,
        ])?;
        with_saved_index.text(&["clean", "-ffdxq"])?;
        copy_index(&saved_index, &own.join("index"))?;
        if state.staged != state.files {
            git.text(&["read-tree", "--reset", &state.staged])?;
        }
        // This also refuses a subfolder that is a link, or that lies outside the checkout.
        let ignore_rules = Path::new(&code.subfolder).join(ARTIFACTS).join(".gitignore");
        write_beneath(&git.root, &ignore_rules, b"*\n").map_err(failed)?;
        self.artifacts.clear();
        self.code = Some(code);
        Ok(())
    }
}

fn remove_folder(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_dir_all(path) } else { Ok(()) }
}
