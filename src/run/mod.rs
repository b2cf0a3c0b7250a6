//! Running a workflow: its [`Caps`], its [`Plan`], its [`Event`]s and its [`Outcome`].
//!
//! A run keeps its journal and artifacts in the workspace's `.kin` folder, and prints nothing.

pub(crate) mod artifacts;
mod budget;
pub(crate) mod call;

mod control;
mod ending;
mod engine;
pub(crate) mod event;
mod executor;
mod intake;
pub(crate) mod journal;
pub(crate) mod launch;
pub(crate) mod outcome;
mod package;
pub(crate) mod places;
pub(crate) mod plan;
mod preflight;
mod questions;
mod recorder;
pub(crate) mod replay;
mod runner;
mod settings;
mod start;
pub(crate) mod state;
pub(crate) mod store;
pub(crate) mod stored_run;
#[cfg(test)]
mod tests;
mod turns;
mod watch;
mod workflow;
pub(crate) mod worktrees;

pub use crate::settings::Caps;
pub use event::{Event, EventSink, PendingApproval, QuestionKind, RunInfo, StepKind};
pub use outcome::{AgentCounts, Failure, KeptWorktree, Outcome, ResumeAdvice, Status};
pub use places::RunId;
pub use plan::{Plan, PlannedCall, PlannedCount, ResumePlan};
pub use replay::EditsChoice;
pub use runner::{RunRequest, Runner};
pub use state::{
    AgentRow, AgentStatus, CostRow, Costs, Pause, PhaseRow, PhaseStatus, Reuse, RunState, Totals,
};
pub use store::StoreError;
#[doc(no_inline)]
pub use tokio_util::sync::CancellationToken;
pub use workflow::{Rejection, Workflow};

pub(crate) use control::{Control, ControlError, Taken};

pub(crate) use event::Timed;
pub(crate) use journal::{RunSummary, Script, Simulation};
pub(crate) use launch::Launch;
pub(crate) use package::{
    PACKAGE_INSTRUCTIONS, Package, PackageDraft, PackageFolder, PackageReport, PackageScope, Packages,
    PlannedNode, Revision,
};
pub(crate) use plan::{PlannedKind, PlannedStep, counted};
pub(crate) use settings::{Execution, RunSettings, ScriptResolver};
pub(crate) use start::{RehearsalEnd, Rehearsed};
pub(crate) use store::RunStore;
pub(crate) use stored_run::{AgentDetail, StoredRun};
pub(crate) use worktrees::{Merged, WorktreeError, WorktreeState, WorktreeStore, Worktrees};
