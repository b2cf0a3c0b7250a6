//! A runner on the agent that the `kinflow` binary uses.

use std::path::PathBuf;
use std::sync::Arc;

use crate::agent::{Profiles, Router};
use crate::harness::nested_tasks;
use crate::run::Launch;
use crate::run::Runner;
use crate::run::{Execution, RunSettings};
use crate::settings::{Settings, Sources};

/// Why [`Runner::built_in`] failed. `Display` says what to change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

impl Runner {
    /// A runner that works as `kinflow run` does, with its tools and subagents. It reads the user's
    /// config, environment, keys and profiles, and keeps worktrees in the user's state folder.
    ///
    /// `model` is `openai:NAME`, `anthropic:NAME`, `claude-code`, `codex` or `opencode`. Without a
    /// `base_url`, its provider's address comes from the environment or the config. Nothing is sent
    /// before a run's first call.
    ///
    /// ```no_run
    /// use kinflow::Runner;
    /// use kinflow::agent::Mode;
    ///
    /// let runner = Runner::built_in(".", "openai:qwen3", Some("http://127.0.0.1:8080/v1"))?;
    /// let runner = runner.with_mode(Mode::ReadOnly);
    /// # Ok::<(), kinflow::SetupError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the user's config cannot be read, or the model or the address is malformed. A missing key
    /// is reported by the first run that needs it.
    pub fn built_in(
        workspace: impl Into<PathBuf>,
        model: &str,
        base_url: Option<&str>,
    ) -> Result<Self, SetupError> {
        let workspace = std::path::absolute(workspace.into())
            .map_err(|error| SetupError(format!("cannot find the workspace: {error}")))?;
        let mut sources = Sources::default();
        sources.flags.agents.model = Some(model.into());
        sources.flags.agents.base_url = base_url.map(String::from);
        let settings = Settings::resolve(&workspace, sources).map_err(SetupError)?;
        let router = router(&settings).map_err(SetupError)?;
        let run_settings = on_router(&settings, &router);
        Ok(Self::from_settings(Arc::new(router), run_settings))
    }
}

/// The built-in agent, with the tool that starts subagents.
pub fn router(settings: &Settings) -> Result<Router, String> {
    let router = Router::from_settings(settings.models.clone(), &|name| std::env::var(name).ok())?;
    Ok(router.with_extra_tools(nested_tasks(settings.workspace.clone())))
}

/// For runs on this machine, with nobody to ask.
pub fn on_router(settings: &Settings, router: &Router) -> RunSettings {
    RunSettings {
        model: router.model().map(String::from),
        launch: Some(Launch::new(settings, router.model(), router.base_url(), None)),
        lacks_web_search: router.model().is_some()
            && !router.has_own_web_search(None)
            && settings.tools.web.search.is_none(),
        ..on_any_agent(settings, Execution::Local)
    }
}

/// With the user's profiles and saved workflows, and nobody to ask.
pub fn on_any_agent(settings: &Settings, execution: Execution) -> RunSettings {
    let (workspace, home) = (settings.workspace.clone(), settings.tools.home.clone());
    let usual = RunSettings::new(&workspace);
    RunSettings {
        execution,
        state_folder: settings.state_folder.clone(),
        caps: settings.caps,
        profiles: Arc::new(Profiles::discover(&workspace, home.as_deref())),
        tools: Arc::new(settings.tools.clone()),
        saved: Some(crate::harness::Commands::new(&workspace, home.as_deref()).into_resolver()),
        approval_timeout: settings.steps.approval_timeout.unwrap_or(usual.approval_timeout),
        node_timeout: settings.steps.node_timeout.unwrap_or(usual.node_timeout),
        ..usual
    }
}
