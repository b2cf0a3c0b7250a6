//! How tools say what they read and did.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::history::{GIT_STATE, Mention, Version, mention_of};
use super::{ChangeTracker, ConversationLog, Details, FileWrite, Footprint, ProgressLine, digest};
use crate::agent::Profile;
use crate::agent::tools::setup::setup_state;
use crate::agent::tools::workspace::{FILE_READ, PROFILE_USED, SETUP, UNSEEN_READS};
use crate::agent::tools::{Mode, ToolContext, ToolError, Workspace};
use crate::git::{FileChange, FileVersion};

impl ToolContext {
    /// What the step has read and done so far, its subagents included.
    pub fn footprint(&self) -> Footprint {
        self.workspace().step().footprint()
    }

    /// Adds what was read and done somewhere else.
    pub fn absorb(&self, footprint: Footprint) {
        self.workspace().step().add(footprint);
    }

    fn record(&self, details: Details) {
        self.absorb(Footprint::of(details));
    }

    /// `read` is `kind:subject`. For a file this blocks on the disk.
    pub(in crate::agent::tools) fn record_read(&self, read: &str, mut digest: String) {
        let (workspace, mut footprint) = (self.workspace(), Footprint::default());
        match read.split_once(':').unwrap_or((read, "")) {
            (FILE_READ, path) => {
                // Nothing is edited in a read-only run.
                if self.settings().mode != Mode::ReadOnly
                    && let Some(version) = workspace.observe(path)
                {
                    digest = format!("{digest} {}", version.map(String::from).unwrap_or_default());
                }
            }
            (PROFILE_USED | SETUP | UNSEEN_READS, _) => {}
            _ => {
                let looked_at = Some(workspace.tracker().map_or(0, ChangeTracker::note_lookup));
                footprint = Footprint::of(Details { looked_at, ..Details::default() });
            }
        }
        footprint.reads.insert((workspace.without_run_id(read), digest));
        self.absorb(footprint);
    }

    /// Ties the answer to the profile of a subagent.
    pub fn record_profile(&self, profile: &Profile) {
        self.record_profile_digest(&profile.name, digest(profile.digest()));
    }

    /// Ties the answer to there being no usable profile of this name.
    pub fn record_missing_profile(&self, name: &str) {
        self.record_profile_digest(name, String::new());
    }

    fn record_profile_digest(&self, name: &str, digest: String) {
        let home = self.settings().home.clone().unwrap_or_default();
        self.record_read(&format!("{PROFILE_USED}:{name}:{}", home.display()), digest);
    }

    /// Ties the answer to a fact of the run's set-up, such as `tool:web_search`.
    pub fn record_setup(&self, subject: &str) {
        let state = setup_state(subject, self.settings(), self.workspace());
        self.record_read(&format!("{SETUP}:{subject}"), digest(state));
    }

    /// Ties the answer to the whole workspace as it is now. Call it before starting a program that
    /// cannot write, and whose reads cannot be seen.
    pub async fn record_unseen_reads(&self) {
        self.addresses().note_private_read();
        if self.settings().mode == Mode::ReadOnly && self.workspace().tracker().is_none() {
            let take =
                |context: &Self| Ok(context.workspace().current_digest(UNSEEN_READS, context.cancel()));
            self.record_read(UNSEEN_READS, self.off_thread(take).await.unwrap_or_default());
        } else {
            let ran_at = Some(self.note_workspace_state().await);
            self.record(Details { ran_at, used_git: true, ..Details::default() });
        }
    }

    /// Looks at all the files, and returns the position in their history that stands for this moment.
    pub async fn note_workspace_state(&self) -> u64 {
        let cancel = self.cancel().clone();
        self.workspace().with_tracker(move |tracker, _| tracker.refresh(&cancel)).await.unwrap_or(0)
    }

    /// Call it before starting a program that could write. `text` is its command line, if it has one.
    pub async fn watch_command(&self, text: &str) -> CommandWatch {
        self.addresses().note_private_read();
        let (workspace, cancel, owned) = (self.workspace().clone(), self.cancel().clone(), text.to_owned());
        let begun = workspace.with_tracker(move |tracker, workspace| {
            let step = workspace.step();
            tracker.begin_command(step.name(), &owned, &cancel, || !step.is_over())
        });
        let (command, at) = begun.await.unzip();
        let used_git = mention_of(Path::new(GIT_STATE), text) != Mention::None;
        let details = Details { ran_at: Some(at.unwrap_or(0)), used_git, ..Details::default() };
        self.absorb(Footprint { wrote: true, ..Footprint::of(details) });
        workspace.forget_digests();
        CommandWatch { workspace, command }
    }

    /// Replaces a file's content. `report` is what the tool will tell the model. It blocks.
    pub(in crate::agent::tools) fn write_file(
        &self,
        relative: &Path,
        content: &[u8],
        report: &str,
    ) -> Result<(), ToolError> {
        let workspace = self.workspace();
        workspace.change_files(&[relative.to_owned()], || {
            // The call was abandoned, and nothing could record the write any more.
            if workspace.step().is_over() {
                return Err(ToolError::new("cancelled"));
            }
            let before = FileVersion::of_file(&workspace.real_root()?.join(relative)).unwrap_or_default();
            let change = FileChange { path: relative.to_owned(), before, after: None };
            workspace.step().append(&ProgressLine::Writing(FileWrite { change, report: report.to_owned() }));
            workspace.write(relative, content)
        })
    }

    /// Call it before starting a program that has write tools of its own. In a worktree, every
    /// ignored file then counts as work.
    pub fn expect_unseen_writes(&self) -> Result<(), ToolError> {
        self.workspace().log_write(Workspace::ANY_FILE.as_ref())
    }

    /// Says that the step changed something outside the files, which must not be done again.
    pub fn record_external_effect(&self) {
        self.record(Details { external: true, ..Details::default() });
    }

    /// Says that a write or a command was refused.
    pub fn record_refusal(&self) {
        self.absorb(Footprint { refused: Some(self.settings().mode), ..Footprint::default() });
    }

    /// Says what was refused for want of anyone to ask. The first such text makes the run partial.
    pub fn record_unasked(&self, text: String) {
        self.record(Details { unasked: Some(text), ..Details::default() });
    }

    /// Something that the user should be told once in the run, also when the step is replayed.
    pub fn record_notice(&self, text: String) {
        self.record(Details { notices: [text].into(), ..Details::default() });
    }

    /// Where a subagent's conversation is kept, so that it can go on if the step is cut off.
    pub fn subagent_log(&self, profile: &str, prompt: &str) -> ConversationLog {
        self.workspace().step().subagent(profile, prompt)
    }
}

/// A program that could write is running. If this is dropped, it counts as running until its step ends.
pub struct CommandWatch {
    workspace: Arc<Workspace>,
    command: Option<u64>,
}

impl CommandWatch {
    /// Records what the program changed. Call it once the program has exited.
    pub async fn end(self) {
        if self.command.is_some() {
            self.workspace.end_commands(self.command).await;
        }
        self.workspace.forget_digests();
    }
}

impl Workspace {
    /// Runs `change`, which may touch only these files, as an edit of this step. It blocks.
    pub fn change_files<T>(&self, relative_paths: &[PathBuf], change: impl FnOnce() -> T) -> T {
        self.step().add(Footprint { wrote: true, ..Footprint::default() });
        let result = match self.tracker() {
            None => change(),
            Some(tracker) => {
                let (result, is_recorded) = tracker.change_files(self.step().name(), relative_paths, change);
                if !is_recorded {
                    self.note_untracked_effect();
                }
                result
            }
        };
        self.forget_digests();
        result
    }

    /// Takes a last look at what the step's commands did, and returns its footprint.
    pub async fn finish_step(self: &Arc<Self>) -> Footprint {
        self.step().end();
        if self.step().footprint().wrote {
            self.end_commands(None).await;
        }
        self.step().footprint()
    }

    async fn end_commands(self: &Arc<Self>, only: Option<u64>) {
        let exited = Instant::now();
        self.with_tracker(move |tracker, workspace| {
            tracker.end_commands(workspace.step().name(), only, exited)
        })
        .await;
    }

    /// Runs `work` on another thread. If the files cannot be looked at, the step is never replayed.
    async fn with_tracker<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&ChangeTracker, &Self) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        self.tracker()?;
        let workspace = self.clone();
        let done = tokio::task::spawn_blocking(move || Some(work(workspace.tracker()?, &workspace))).await;
        match done.ok().flatten() {
            Some(Ok(result)) => return Some(result),
            Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => self.note_untracked_effect(),
        }
        None
    }

    fn note_untracked_effect(&self) {
        let mut footprint = Footprint::default();
        footprint.note_untracked_effect();
        self.step().add(footprint);
    }

    /// The present version of a file that is no artifact.
    pub(super) fn observe(&self, path: &str) -> Option<Version> {
        let relative = self.resolve(path).ok().filter(|relative| !self.is_artifact(relative))?;
        match self.tracker() {
            Some(tracker) => tracker.observe(&relative).ok(),
            None => FileVersion::of_file(&self.real_root().ok()?.join(relative)).ok(),
        }
    }
}
