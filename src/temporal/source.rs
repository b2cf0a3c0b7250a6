//! The coordinator's repository: the code that goes out, and the edits that come in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Mutex;

use super::payloads::{Bytes, PayloadStore};
use super::protocol::{Code, Edits};
use super::{Result, TemporalError, bundle, edits, off_thread, repository_around};
use crate::agent::Control;
use crate::agent::tools::Mode;
use crate::git::{CheckoutState, OWN_REFS};

pub struct Source {
    pub workspace: PathBuf,
    /// The run, and the workspace as its first call found it or as an agent's edits left it. Its
    /// lock also lets one agent's edits in at a time.
    pinned: Mutex<Option<(String, Arc<Pinned>)>>,
    /// By run and state. Fresh worktrees all have the same.
    bundles: Mutex<HashMap<(String, CheckoutState), Bytes>>,
}

/// The files that calls are given, and what ties their reads to those files.
pub struct Pinned {
    pub code: Code,
    /// Empty for a worktree, whose steps are judged by its commits.
    pub whole_digest: String,
    /// In the history of the workspace's changes.
    pub position: u64,
}

impl Source {
    pub fn new(workspace: &Path) -> Result<Self> {
        repository_around(workspace).map_err(TemporalError::RunOutsideGit)?;
        Ok(Self {
            workspace: std::path::absolute(workspace)?,
            pinned: Mutex::default(),
            bundles: Mutex::default(),
        })
    }

    /// The code for a call in this workspace or worktree.
    pub async fn pin(&self, control: &Control, run_id: &str, store: &PayloadStore) -> Result<Arc<Pinned>> {
        if control.folder() != self.workspace {
            let code = self.code_of(control.folder(), run_id, store).await?;
            return Ok(Arc::new(Pinned { code, whole_digest: String::new(), position: 0 }));
        }
        let mut pinned = self.pinned.lock().await;
        if let Some((_, pinned)) = pinned.as_ref().filter(|(run, _)| run == run_id) {
            return Ok(pinned.clone());
        }
        let (position, workspace) =
            (control.tool_context("").note_workspace_state().await, control.workspace.clone());
        let whole_digest = off_thread(move || Ok(workspace.whole_digest())).await?;
        let code = self.code_of(&self.workspace, run_id, store).await?;
        Ok(pinned.insert((run_id.to_owned(), Arc::new(Pinned { code, whole_digest, position }))).1.clone())
    }

    async fn code_of(&self, folder: &Path, run_id: &str, store: &PayloadStore) -> Result<Code> {
        let folder = folder.canonicalize()?;
        let look = move || {
            let repository = repository_around(&folder)?;
            let subfolder = repository.subfolder(&folder).unwrap_or(Path::new("")).to_owned();
            Ok((
                bundle::capture(&repository, &repository.status()?)?,
                repository.head_ref()?,
                subfolder,
                repository,
            ))
        };
        let not_sent = |cause| TemporalError::CheckoutNotSent(Box::new(cause));
        let (state, branch, subfolder, repository) = off_thread(look).await.map_err(not_sent)?;

        let (mut bundles, key) = (self.bundles.lock().await, (run_id.to_owned(), state));
        if let Some(bundle) = bundles.get(&key).cloned() {
            return Ok(Code { state, branch, subfolder, bundle });
        }
        let bytes = off_thread(move || bundle::pack(&repository, state)).await.map_err(not_sent)?;
        let bundle = match store.send(run_id, "the uncommitted changes and unpushed commits", &bytes).await {
            Err(error @ TemporalError::TooLarge(_)) => Err(TemporalError::TooMuchUnpushed(Box::new(error))),
            sent => sent,
        }?;
        bundles.insert(key, bundle.clone());
        Ok(Code { state, branch, subfolder, bundle })
    }

    /// Puts the edits of the agent `name` where it would have made them, had it run here.
    /// Returns the ignored files that are left out, since one of their name is here.
    pub async fn apply(
        &self,
        base: CheckoutState,
        edits: &Edits,
        name: &str,
        commits_them: bool,
        control: &Control,
        store: &PayloadStore,
    ) -> Result<Vec<PathBuf>> {
        let folder = control.folder().to_owned();
        let is_users_checkout = folder == self.workspace;
        if is_users_checkout && control.settings.mode != Mode::Auto {
            return Err(TemporalError::NotInAutoMode);
        }
        let (pack, edited) = (store.receive(&edits.pack).await?, edits.edited);
        let mut pinned = if is_users_checkout { Some(self.pinned.lock().await) } else { None };
        if let Some(pinned) = &mut pinned {
            **pinned = None;
        }
        let (context, message) = (control.tool_context(name), commits_them.then(|| message_for(name)));
        if edited.everything != edited.state.files {
            // Or ignored files that the agent wrote could pass for build output.
            context.expect_unseen_writes()?;
        }
        let apply = move || {
            let repository = repository_around(&folder)?;
            repository.unpack(&pack)?;
            edits::apply(&repository, base, edited, message.as_deref(), &context)
        };
        off_thread(apply).await
    }

    /// Keeps edits on a branch of their own, and returns its name.
    pub async fn set_aside(
        &self,
        edits: &Edits,
        run_id: &str,
        name: &str,
        store: &PayloadStore,
    ) -> Result<String> {
        let (pack, edited) = (store.receive(&edits.pack).await?, edits.edited);
        let branch = format!("{OWN_REFS}{run_id}/aside-{}", edited.tip.short());
        let (folder, message) = (self.workspace.clone(), message_for(name));
        let keep = move || {
            let repository = repository_around(&folder)?;
            repository.unpack(&pack)?;
            edits::set_aside(&repository, edited, &branch, &message).map(|()| branch)
        };
        off_thread(keep)
            .await
            .map_err(|cause| TemporalError::EditsLost { name: name.to_owned(), cause: Box::new(cause) })
    }
}

fn message_for(name: &str) -> String {
    format!("Work of the agent {name}\n")
}
