//! One run on tokio: caps, cache, journal, artifacts and events. Nothing here prints.

mod approval;
mod artifacts;
mod call;
mod caps;
mod ending;
mod engine;
mod event;
mod flight;
mod journal;
mod launch;
mod ledger;
mod outcome;
mod package;
mod places;
mod plan;
mod replay;
mod runner;
mod state;
mod store;
mod stored_run;
mod turns;
mod watch;
mod worktrees;

pub use caps::Caps;
pub use ending::resume_hint;
pub use event::{Event, EventSink, PendingApproval, RunInfo, Timed};
pub use journal::{RunSummary, Script};
pub use launch::Launch;
pub use outcome::{AgentCounts, Failure, KeptWorktree, Outcome, Status};
pub use package::{
    PACKAGE_INSTRUCTIONS, Package, PackageDraft, PackageFolder, PackageListing, PackageReport, PackageScope,
    PackageSettings, Packages, PlannedNode, Revision,
};
pub use places::RunId;
#[cfg(feature = "cli")]
pub(crate) use plan::counted;
pub use plan::{
    Plan, PlannedAgent, PlannedCall, PlannedCount, PlannedKind, PlannedStep, RehearsalSummary, ResumePlan,
};
pub use runner::{Rejection, RunRequest, Runner, Workflow};
pub use state::{AgentRow, AgentStatus, PhaseRow, PhaseStatus, RunState, Totals};
pub use store::{Cleaned, RunStore, StoreError};
pub use stored_run::{AgentDetail, StoredRun};
pub use tokio_util::sync::CancellationToken;
pub use worktrees::{
    Kept, Lease, Merged, WorktreeError, WorktreeListing, WorktreeState, WorktreeStore, Worktrees,
};
