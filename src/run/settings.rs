//! All that is decided before a [`Runner`](super::Runner) is made.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::{Caps, Launch, Simulation};
use crate::agent::tools::ToolSettings;
use crate::agent::{Profiles, Workers};
use crate::frontend::Source;

/// Finds the saved or bundled script that `workflow(name)` names, or says why there is none.
pub type ScriptResolver = Arc<dyn Fn(&str) -> Result<Source, String> + Send + Sync>;

#[derive(Clone)]
pub struct RunSettings {
    /// The folder that agents work in. Runs are kept in its `.kin`.
    pub workspace: PathBuf,
    /// Where controls, worktrees and what `kinflow runs resume` needs are kept.
    pub state_folder: Option<PathBuf>,
    /// What [`Runner::caps`](super::Runner::caps) starts as.
    pub caps: Caps,
    pub profiles: Arc<Profiles>,
    /// The permission mode and the gate, among others.
    pub tools: Arc<ToolSettings>,
    pub execution: Execution,
    /// The model of the calls that name none, for the record.
    pub model: Option<String>,
    /// Stored with each real run.
    pub launch: Option<Launch>,
    /// How long a question waits for its answer.
    pub approval_timeout: Duration,
    /// For each attempt of a package's node that has no `timeoutMs`.
    pub node_timeout: Duration,
    /// A package's nodes run on the run's own model, whatever runtime they declare.
    pub overrides_runtimes: bool,
    /// A person can be asked whether to go on at a cap.
    pub attended: bool,
    /// The agent has no web search of its own, and the config names no provider.
    pub lacks_web_search: bool,
    pub saved: Option<ScriptResolver>,
    /// Cancels the runs once it is set, as a signal handler can do while a script has the thread.
    pub interrupt: Option<Arc<AtomicBool>>,
    /// The process exits right after the run, so the script's memory need not be freed.
    pub exits_after_run: bool,
}

/// Where a run's steps are carried out.
#[derive(Clone, Debug, PartialEq)]
pub enum Execution {
    Local,
    /// The agent sends its calls to other machines.
    Workers(Workers),
    /// Answers are made up, no command runs and nobody is asked. It holds the simulator's tuning.
    Simulated(Option<Simulation>),
    /// As in a simulated run, but nothing is written, and a resume replays what the rehearsed run would.
    Rehearsal {
        of_simulated_run: bool,
    },
}

impl Execution {
    /// Whether steps really run: agents spend, commands start and people are asked.
    pub fn is_real(&self) -> bool {
        matches!(self, Self::Local | Self::Workers(_))
    }

    pub fn is_rehearsal(&self) -> bool {
        matches!(self, Self::Rehearsal { .. })
    }
}

impl RunSettings {
    /// The defaults, which hold nothing of the user's.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        const HALF_AN_HOUR: Duration = Duration::from_secs(30 * 60);
        let workspace = workspace.into();
        Self {
            workspace: std::path::absolute(&workspace).unwrap_or(workspace),
            state_folder: None,
            caps: Caps::default(),
            profiles: Arc::new(Profiles::bundled()),
            tools: Arc::default(),
            execution: Execution::Local,
            model: None,
            launch: None,
            approval_timeout: HALF_AN_HOUR,
            node_timeout: HALF_AN_HOUR,
            overrides_runtimes: false,
            attended: false,
            lacks_web_search: false,
            saved: None,
            interrupt: None,
            exits_after_run: false,
        }
    }
}
