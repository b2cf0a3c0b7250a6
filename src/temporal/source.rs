//! The coordinator's repository: the code that goes out, and the edits that come in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Mutex;

use super::git::Git;
use super::parcel::{LARGEST_PARCEL, Parcel, Post, too_large};
use super::protocol::{Code, Edits};
use super::snapshot::{self, State};
use super::{Result, edits, off_thread};
use crate::agent::tools::{Mode, Workspace};
use crate::agent::{Assignment, Control};

pub struct Source {
    pub workspace: PathBuf,
    git: Git,
    /// The run, and the workspace as its first call found it or as an agent's edits left it. Its
    /// lock also lets one agent's edits in at a time.
    pinned: Mutex<Option<(String, Arc<Pinned>)>>,
    /// By run and state. Fresh worktrees all have the same.
    shipments: Mutex<HashMap<(String, State), Parcel>>,
}

pub struct Pinned {
    pub code: Code,
    /// Empty for a worktree, whose agents are never replayed.
    pub whole_digest: String,
}

impl Source {
    pub fn new(workspace: &Path) -> Result<Self> {
        let git = Git::around(workspace).map_err(|cause| {
            format!("workers get a run's files through git, so --temporal needs a repository ({cause})")
        })?;
        let workspace = std::path::absolute(workspace).map_err(|error| error.to_string())?;
        Ok(Self { workspace, git, pinned: Mutex::default(), shipments: Mutex::default() })
    }

    /// The code for a call in this workspace or worktree.
    pub async fn pin(&self, workspace: &Arc<Workspace>, run_id: &str, post: &Post) -> Result<Arc<Pinned>> {
        if workspace.root() != self.workspace {
            let code = self.code_of(workspace.root(), run_id, post).await?;
            return Ok(Arc::new(Pinned { code, whole_digest: String::new() }));
        }
        let mut pinned = self.pinned.lock().await;
        if let Some((_, pinned)) = pinned.as_ref().filter(|(run, _)| run == run_id) {
            return Ok(pinned.clone());
        }
        let whole = workspace.clone();
        let whole_digest = off_thread(move || Ok(whole.whole_digest())).await?;
        let code = self.code_of(&self.workspace, run_id, post).await?;
        Ok(pinned.insert((run_id.to_owned(), Arc::new(Pinned { code, whole_digest }))).1.clone())
    }

    async fn code_of(&self, folder: &Path, run_id: &str, post: &Post) -> Result<Code> {
        let folder = folder.to_owned();
        let look = move || {
            let git = Git::around(&folder)?;
            let subfolder = Git::at(folder).text(&["rev-parse", "--show-prefix"])?;
            let branch = git.text(&["symbolic-ref", "--quiet", "HEAD"]).ok();
            Ok((State::capture(&git)?, branch, subfolder, git))
        };
        let refused = |cause| format!("this checkout cannot go to workers: {cause}");
        let (state, branch, subfolder, git) = off_thread(look).await.map_err(refused)?;

        let (mut shipments, key) = (self.shipments.lock().await, (run_id.to_owned(), state.clone()));
        if let Some(shipment) = shipments.get(&key).cloned() {
            return Ok(Code { state, branch, subfolder, shipment });
        }
        let packed = state.clone();
        let bytes = off_thread(move || snapshot::pack(&git, &packed)).await.map_err(refused)?;
        let what = "the uncommitted changes and unpushed commits";
        if bytes.len() > LARGEST_PARCEL {
            return Err(format!("{}; commit and push them, or have git ignore them", too_large(what)));
        }
        let shipment = post.send(run_id, what, &bytes).await?;
        shipments.insert(key, shipment.clone());
        Ok(Code { state, branch, subfolder, shipment })
    }

    /// Puts an agent's edits where it would have made them, had it run here.
    pub async fn take_in(
        &self,
        base: State,
        edits: &Arc<Edits>,
        name: &str,
        control: &Control,
        assignment: &Assignment,
        post: &Post,
    ) -> Result<()> {
        let folder = control.workspace.root().to_owned();
        let is_users_checkout = folder == self.workspace;
        if is_users_checkout && control.settings.mode != Mode::Auto {
            return Err("a worker's edits enter your own checkout only under --mode auto; \
                give the run that, or give the agent `isolation: \"worktree\"`"
                .into());
        }
        let pack = post.receive(&edits.pack).await?;
        let mut pinned = if is_users_checkout { Some(self.pinned.lock().await) } else { None };
        if let Some(pinned) = &mut pinned {
            **pinned = None;
        }
        let context = control.tool_context(name);
        if edits.everything != edits.state.files {
            // Or a worktree that holds only ignored files would pass for clean.
            context.expect_unseen_writes().map_err(|error| error.to_string())?;
        }
        // The next agent in a shared worktree must find the changes as they were left.
        let (edits, message) = (edits.clone(), assignment.has_own_worktree.then(|| message_for(name)));
        let apply = move || {
            let git = Git::around(&folder)?;
            git.unpack(&pack)?;
            edits::apply(&git, &base, &edits, message.as_deref(), &context)
        };
        off_thread(apply).await
    }

    /// Keeps edits on a branch of their own, and returns its name.
    pub async fn set_aside(
        &self,
        edits: &Arc<Edits>,
        run_id: &str,
        name: &str,
        post: &Post,
    ) -> Result<String> {
        let pack = post.receive(&edits.pack).await?;
        let branch = format!("kin-wf/{run_id}/aside-{}", &edits.tip[..8]);
        let (git, edits, message) = (self.git.clone(), edits.clone(), message_for(name));
        let keep = move || {
            git.unpack(&pack)?;
            edits::set_aside(&git, &edits, &branch, &message).map(|()| branch)
        };
        off_thread(keep)
            .await
            .map_err(|cause| format!("the edits of subagent {name} could not be kept: {cause}"))
    }
}

fn message_for(name: &str) -> String {
    format!("Work of the agent {name}\n")
}
