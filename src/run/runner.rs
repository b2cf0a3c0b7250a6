//! The library's entry point: compiles a script, and runs it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{
    Caps, Event, EventSink, Execution, Outcome, Rejection, RunId, RunSettings, RunStore, Script, Workflow,
};
use crate::agent::tools::Gate;
use crate::agent::{Agent, Approver, Mode, Profile, Profiles};
use crate::exec::Builtins;
use crate::frontend::{Environment, Source};
use crate::ir;

/// Compiles, plans and runs workflows in one workspace, on one agent. Clones are cheap, and any
/// number of runs may go on at once.
///
/// ```
/// use std::sync::Arc;
///
/// use kinflow::agent::Simulator;
/// use kinflow::{RunRequest, Runner, Source};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let runner = Runner::new(folder.path(), Arc::new(Simulator::default()));
/// let source = Source::new("hello.py", "async def main():\n    return await agent('Hello ' + args)\n");
/// let workflow = runner.compile(source, false)?;
///
/// let first = runner.run(&workflow, RunRequest::new("Ada")).await;
/// assert_eq!(first.result.as_deref(), Some("[simulated] Hello Ada"));
///
/// let again = runner.run(&workflow, RunRequest { resume: first.run_id, ..RunRequest::new("Ada") }).await;
/// assert_eq!((again.agents.live, again.agents.replayed), (0, 1));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Runner {
    /// The limits of each run.
    pub caps: Caps,
    pub(crate) agent: Arc<dyn Agent>,
    pub(crate) settings: RunSettings,
}

/// What belongs to one run. Fields will be added: end a literal with `..RunRequest::default()`.
#[derive(Default)]
pub struct RunRequest {
    /// The script's `args`.
    pub args: String,
    /// The parameters of `main`, by name, as `--param` gives them: a list or a dict is JSON text.
    pub params: Vec<(String, String)>,
    /// One line that says what the run is for.
    pub goal: Option<String>,
    /// The run whose answers to replay: its id, a unique prefix of that, or `last`. The script and
    /// its `args` may have changed since.
    pub resume: Option<String>,
    /// What a resume does with a step that is partly undone. Without it, such a step rejects the run.
    pub edits: Option<super::EditsChoice>,
    /// Gets every event. [`Self::on_event`] sets it to a closure.
    pub events: Option<Box<dyn EventSink>>,
    /// Cancel a clone of it to stop the run. The answers so far are kept for a resume.
    pub cancel: CancellationToken,
    /// For a caller who must know the id beforehand.
    pub id: Option<RunId>,
    /// Start nothing until `kinflow runs approve`. It needs [`Runner::with_state_folder`].
    pub waits_for_approval: bool,
    /// Whether the runner's approver is asked to go on at a cap. By default a cap ends the run.
    pub attended: Option<bool>,
    /// Told to the user as the run starts, and listed in its outcome.
    pub notices: Vec<String>,
}

impl RunRequest {
    /// A fresh run with these `args`.
    pub fn new(args: impl Into<String>) -> Self {
        Self { args: args.into(), ..Self::default() }
    }

    /// A copy of all that decides which calls the script makes.
    pub(crate) fn for_rehearsal(&self) -> Self {
        let Self { args, params, resume, cancel, .. } = self;
        Self {
            edits: self.edits,
            params: params.clone(),
            resume: resume.clone(),
            cancel: cancel.clone(),
            ..Self::new(args)
        }
    }

    /// Calls `watcher` with each event and the milliseconds since the run started. It is called on
    /// the run's own task, and must not block.
    ///
    /// ```
    /// use kinflow::RunRequest;
    /// use kinflow::run::Event;
    ///
    /// let request = RunRequest::new("src/auth.py").on_event(|ms, event| {
    ///     if let Event::AgentFailed { label, cause, .. } = event {
    ///         eprintln!("{label} failed after {ms} ms: {cause}");
    ///     }
    /// });
    /// ```
    #[must_use]
    pub fn on_event(self, watcher: impl FnMut(u64, &Event<'_>) + Send + 'static) -> Self {
        Self { events: Some(Box::new(watcher)), ..self }
    }
}

impl Runner {
    /// A runner with the bundled profiles and the default caps. It reads nothing of the user's, and
    /// writes only in the `.kin` folder of `workspace`, where the agents work.
    pub fn new(workspace: impl Into<PathBuf>, agent: Arc<dyn Agent>) -> Self {
        let execution = if agent.is_simulated() { Execution::Simulated(None) } else { Execution::Local };
        Self::from_settings(agent, RunSettings { execution, ..RunSettings::new(workspace) })
    }

    pub(crate) fn from_settings(agent: Arc<dyn Agent>, settings: RunSettings) -> Self {
        Self { caps: settings.caps, agent, settings }
    }

    /// Whether the agent makes its answers up.
    pub(crate) fn is_simulated(&self) -> bool {
        matches!(
            self.settings.execution,
            Execution::Simulated(_) | Execution::Rehearsal { of_simulated_run: true }
        )
    }

    /// This runner, with profiles that were discovered again.
    pub(crate) fn with_profiles(mut self, profiles: Profiles) -> Self {
        self.settings.profiles = Arc::new(profiles);
        self
    }

    /// Adds a profile that scripts can name as `agentType`, or replaces the one with its name.
    #[must_use]
    pub fn with_profile(mut self, profile: Profile) -> Self {
        Arc::make_mut(&mut self.settings.profiles).insert(profile);
        self
    }

    /// Sets what agents may do without asking.
    #[must_use]
    pub fn with_mode(mut self, mode: Mode) -> Self {
        Arc::make_mut(&mut self.settings.tools).mode = mode;
        self
    }

    /// Sets whom the built-in agent asks before a write or a command, and who answers a script's
    /// `ask`. Without one, whatever needs permission is refused.
    #[must_use]
    pub fn with_approver(mut self, approver: Arc<dyn Approver>) -> Self {
        Arc::make_mut(&mut self.settings.tools).gate = Arc::new(Gate::new(approver));
        self
    }

    /// Sets the folder, outside the workspace, for worktrees and controls. Without one, a call that
    /// asks for a worktree fails. `kinflow` itself uses `~/.local/state/kinflow`.
    #[must_use]
    pub fn with_state_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        self.settings.state_folder = Some(std::path::absolute(&folder).unwrap_or(folder));
        self
    }

    pub(crate) fn store(&self) -> RunStore {
        RunStore::new(&self.settings.workspace, self.settings.state_folder.clone())
    }

    /// Checks a script against this runner's profiles and caps, and compiles it. Nothing runs.
    ///
    /// A script that is certain to need more than [`Caps::max_agents`] is rejected, unless it is for
    /// `resuming` a run, where replayed calls are free.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use kinflow::{Runner, Source, agent::Simulator};
    /// # let runner = Runner::new(".", Arc::new(Simulator::default()));
    /// let source = Source::new("typo.py", "async def main():\n    return await agnet('Hello')\n");
    /// let problems = runner.compile(source, false).unwrap_err().diagnostics();
    /// assert_eq!((problems[0].line, problems[0].column), (2, 18));
    /// ```
    ///
    /// # Errors
    ///
    /// If the script is not valid, or is certain to fail.
    pub fn compile(&self, source: Source, resuming: bool) -> Result<Workflow, Rejection> {
        let no_saved =
            |name: &str| Err(format!("there is no workflow `{name}`: this runner has no saved ones"));
        self.compile_with(source, resuming, self.settings.saved.as_deref().map_or(&no_saved, |saved| saved))
    }

    /// Compiles what a run stored. It reads no file.
    pub(crate) fn compile_stored(&self, script: &Script, resuming: bool) -> Result<Workflow, Rejection> {
        if let Some(revision) = &script.revision {
            return revision.compile(script);
        }
        let linked = |name: &str| match script.linked.get(name) {
            Some(text) => Ok(Source::new(name, text)),
            None => Err(format!("the workflow `{name}` was not stored with the run")),
        };
        let source = Source::new(&script.name, &script.source);
        self.compile_with(source, resuming, &linked)
    }

    fn compile_with(
        &self,
        source: Source,
        resuming: bool,
        find_workflow: &dyn Fn(&str) -> Result<Source, String>,
    ) -> Result<Workflow, Rejection> {
        let profiles = &self.settings.profiles.names();
        let environment =
            Environment { library: &Builtins, profiles, max_agents: self.caps.max_agents, resuming };
        match ir::compile(source.clone(), &environment, find_workflow) {
            Ok(ir::Compiled { program, outline, warnings }) => Ok(Workflow {
                program: Arc::new(program),
                outline: Arc::new(outline),
                warnings,
                package: None,
            }),
            Err(diagnostics) => Err(Rejection { source, diagnostics }),
        }
    }

    /// Runs a workflow to its end, on a tokio runtime with its time and I/O drivers enabled. Whatever
    /// goes wrong is in the [`Outcome`].
    ///
    /// To stop it early, use [`RunRequest::cancel`]. A run whose future is dropped stops too, and
    /// can be resumed, but its agents get no time to finish.
    pub async fn run(&self, workflow: &Workflow, request: RunRequest) -> Outcome {
        Box::pin(self.preview_and_start(workflow, request)).await
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Runner");
        fields.field("workspace", &self.settings.workspace).field("caps", &self.caps).finish_non_exhaustive()
    }
}
