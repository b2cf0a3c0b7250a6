//! A runner on the agent that the `kinflow` binary uses.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::agent::{Config, ModelFlags, Router};
use crate::harness::nested_tasks;
use crate::run::Runner;

/// Why [`Runner::built_in`] failed. `Display` says what to change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

impl Runner {
    /// A runner that works as `kinflow run` does, with its tools and subagents. It reads the user's
    /// config, keys and profiles, and keeps worktrees in the user's state folder.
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
        let config = Config::load().map_err(SetupError)?;
        let flags = ModelFlags {
            model: Some(model.into()),
            base_url: base_url.map(String::from),
            idle_timeout: None,
        };
        let router = router(&workspace, flags, &config).map_err(SetupError)?;
        Ok(Self::on_router(workspace, router, &config))
    }

    pub(crate) fn on_router(workspace: PathBuf, router: Router, config: &Config) -> Self {
        let (model, base_url) = (router.model().map(String::from), router.base_url().map(String::from));
        let lacks_web_search = model.is_some() && router.converses(None) && config.web.search.is_none();
        Self { model, base_url, lacks_web_search, ..Self::configured(workspace, Arc::new(router), config) }
    }
}

/// The built-in agent, with the tool that starts subagents.
pub fn router(workspace: &Path, flags: ModelFlags, config: &Config) -> Result<Router, String> {
    Ok(Router::new(flags, config)?.with_extra_tools(nested_tasks(workspace.to_owned())))
}
