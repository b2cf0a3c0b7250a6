//! Writes a live step's progress to the run's files. It writes at once, from any thread: a tool must not
//! run before its call is stored.

use std::sync::{Arc, OnceLock};

use crate::agent::tools::Workspace;
use crate::agent::tools::footprint::{ProgressLine, ProgressSink, StepLog};
use crate::agent::{Message, Outcome, Reply, ToolCall};
use crate::run::call::Call;
use crate::run::journal::{Progress, Record, RunFiles, StepName};
use crate::run::worktrees::TreeMark;

pub struct LiveStep {
    name: StepName,
    path: String,
    files: Option<Arc<RunFiles>>,
    log: Arc<StepLog>,
    earlier_tree: Option<TreeMark>,
    /// The artifact folders of earlier runs, which its conversation may name.
    old_artifacts: Vec<String>,
    workspace: OnceLock<Arc<Workspace>>,
}

struct Transcript {
    files: Option<Arc<RunFiles>>,
    agent: usize,
}

impl ProgressSink for Transcript {
    fn append(&self, line: &ProgressLine<&Message>) {
        self.files.iter().for_each(|files| files.append_progress(self.agent, line));
    }
}

impl LiveStep {
    pub(super) fn new(
        name: StepName,
        files: Option<Arc<RunFiles>>,
        call: &mut Call,
        going_on: Option<Progress>,
        old_artifacts: Vec<String>,
    ) -> Self {
        let transcript = Transcript { files: files.clone(), agent: name.agent };
        for (subagent, result) in going_on.iter().flat_map(|progress| &progress.recovered) {
            transcript.append(&match subagent {
                Some(key) => ProgressLine::SubagentMessage(key.clone(), result),
                None => ProgressLine::Message(result),
            });
        }
        let mut log = StepLog::new(name.to_string(), Box::new(transcript));
        if let Some(Progress { own, subagents, footprint, .. }) = going_on {
            log = log.going_on(&own.cut_off, subagents, footprint);
            call.request.earlier = Some(Box::new(own));
        }
        let (path, earlier_tree) =
            (call.request.path.clone(), call.miss.as_mut().and_then(|miss| miss.tree.take()));
        Self {
            name,
            path,
            files,
            log: Arc::new(log),
            earlier_tree,
            old_artifacts,
            workspace: OnceLock::new(),
        }
    }

    pub fn message(&self, message: &Message) {
        self.log.message(message);
    }

    pub fn call_begun(&self, call: &ToolCall) {
        self.log.call_begun(call);
    }

    /// Says that another attempt begins with a new conversation.
    pub fn start_again(&self) {
        self.log.start_again();
    }

    /// The worktree that an earlier run left for this step to go back into.
    pub fn earlier_tree(&self) -> Option<&TreeMark> {
        self.earlier_tree.as_ref()
    }

    pub fn entered_tree(&self, mark: &TreeMark) {
        let record = Record::Tree { agent: self.name.agent, path: self.path.clone(), mark: mark.clone() };
        self.files.iter().for_each(|files| files.append_record(&record));
    }

    /// The folder as this step must use it, so that what it reads and does is recorded.
    pub fn workspace(&self, folder: &Workspace) -> Arc<Workspace> {
        let own =
            || Arc::new(folder.for_step(self.log.clone()).with_old_artifacts(self.old_artifacts.clone()));
        self.workspace.get_or_init(own).clone()
    }

    /// Takes a last look at the files, and gives the outcome the footprint of all the step's attempts.
    pub async fn finish(&self, outcome: &mut Outcome) {
        self.log.add(std::mem::take(&mut outcome.footprint));
        outcome.footprint = match self.workspace.get() {
            Some(workspace) => workspace.finish_step().await,
            None => self.log.footprint(),
        };
        if let Reply::Text(text) | Reply::Json(text) = &mut outcome.reply {
            let own = self.name.run.artifact_folder();
            for old in &self.old_artifacts {
                if text.contains(old) {
                    *text = text.replace(old, &own);
                }
            }
        }
    }
}
