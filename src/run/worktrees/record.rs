//! What is stored about a worktree: its record, and the marks that a run's journal keeps.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::git::{CheckoutState, OWN_REFS, ObjectId, any_path};
use crate::run::Event;
use crate::run::{KeptWorktree, RunId};

/// How a step in a tree ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepOutcome {
    Succeeded,
    /// A command ran to its end with a code other than 0. Only the script knows whether that is a failure.
    ExitedNonZero,
    Failed,
    /// By a cancel, a cap or a kill.
    Stopped,
}

/// How the work in a tree has ended, taken as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TreeOutcome {
    Running,
    Succeeded,
    Failed,
    Stopped,
    /// Its last agent succeeded. The last command after it did not run to its end, or else it exited
    /// with a code other than 0 and the script called `fail` or never returned.
    CheckFailed,
    /// An earlier version of kinflow made the tree, or no step has used it.
    Unknown,
}

/// It lies beside the checkout, where no agent can write.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TreeRecord {
    pub run_id: RunId,
    pub number: u32,
    pub name: Option<String>,
    /// Of its first agent.
    pub label: String,
    /// The workspace inside the checkout.
    #[serde(with = "any_path")]
    pub subfolder: PathBuf,
    /// The checkout itself, then its submodules, parents first.
    pub parts: Vec<Part>,
    /// The resumed runs that took it over, each with the tree's number there.
    #[serde(default)]
    pub taken_over_by: Vec<(RunId, u32)>,
    /// The steps whose work it holds, in order. A rewind drops the last ones.
    #[serde(default)]
    pub steps: Vec<RecordedStep>,
    #[serde(default)]
    pub steps_begun: u32,
    /// Each part as the last step left it. Empty while a step runs, and so after a kill.
    #[serde(default)]
    pub left_as: Vec<CheckoutState>,
    /// The user may have changed the tree after this many steps, so it is not rewound that far.
    #[serde(default)]
    pub user_edit_after: Option<u32>,
    /// The script of its latest run returned, and had not called `fail`.
    #[serde(default)]
    pub script_succeeded: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct RecordedStep {
    pub number: u32,
    pub is_agent: bool,
    pub outcome: StepOutcome,
}

/// A linked worktree of the repository or of one of its submodules.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Part {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// The common git folder.
    #[serde(with = "any_path")]
    pub repository: PathBuf,
    pub base: ObjectId,
}

impl Part {
    pub fn is_submodule(&self) -> bool {
        self.path.parent().is_some()
    }
}

impl TreeRecord {
    pub fn branch(&self) -> String {
        format!("{OWN_REFS}{}/{}", self.run_id, self.number)
    }

    /// Each run that has it, with its number there. The latest comes last.
    pub fn runs(&self) -> impl Iterator<Item = (&RunId, u32)> {
        let later = self.taken_over_by.iter().map(|(run, number)| (run, *number));
        [(&self.run_id, self.number)].into_iter().chain(later)
    }

    pub fn latest_run(&self) -> &RunId {
        self.taken_over_by.last().map_or(&self.run_id, |(run, _)| run)
    }

    pub fn has_step(&self, number: u32) -> bool {
        self.steps.iter().any(|step| step.number == number)
    }

    pub fn outcome(&self) -> TreeOutcome {
        let Some(last) = self.steps.last() else { return TreeOutcome::Unknown };
        let last_agent = self.steps.iter().rfind(|step| step.is_agent);
        match (last_agent.map_or(StepOutcome::Succeeded, |agent| agent.outcome), last.outcome) {
            (StepOutcome::Failed, _) => TreeOutcome::Failed,
            (StepOutcome::Stopped, _) | (_, StepOutcome::Stopped) => TreeOutcome::Stopped,
            (_, StepOutcome::ExitedNonZero) if self.script_succeeded => TreeOutcome::Succeeded,
            (_, StepOutcome::ExitedNonZero | StepOutcome::Failed) => TreeOutcome::CheckFailed,
            (_, StepOutcome::Succeeded) => TreeOutcome::Succeeded,
        }
    }
}

/// Which tree a step worked in and, once the step has ended, how it left the tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeMark {
    pub(super) branch: String,
    pub(super) step: u32,
    /// The commit that the tree started from.
    pub(super) base: ObjectId,
    /// False only once the step has ended and left the tree clean.
    pub(super) has_work: bool,
    /// False only once the step has ended and left the tree as it found it.
    pub(super) is_change: bool,
    /// For each part. Empty until the step has ended, and if the tree could not be read then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) left_as: Vec<CheckoutState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) kept: Option<KeptWorktree>,
}

impl TreeMark {
    /// What was reported when the step left the tree, whatever has become of the tree since.
    pub fn kept(&self) -> Option<KeptWorktree> {
        self.kept.clone()
    }

    pub fn step_changed_tree(&self) -> bool {
        self.is_change
    }

    /// Tells the views that this call works in the tree.
    pub fn event_for(&self, agent: usize) -> Event<'_> {
        Event::AgentInWorktree { agent, branch: self.branch().into() }
    }

    pub fn branch(&self) -> &str {
        &self.branch
    }
}
