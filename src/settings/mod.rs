//! Every setting, resolved once. A later source overrides an earlier one: the defaults, the config,
//! the environment, a stored launch, flags.

mod caps;
mod choices;
mod config;
#[cfg(test)]
mod tests;
pub mod values;

use std::path::{Path, PathBuf};

pub use caps::Caps;
use choices::Variables;
pub use choices::{AgentChoices, CapChoices, Choices, StepChoices};
use config::Config;
pub use config::config_path;
#[cfg(test)]
pub use config::{Tables, config_keys};

use crate::agent::mcp::McpServers;
use crate::agent::tools::ToolSettings;
use crate::agent::{ModelSettings, home_folder, state_folder};

/// What a command has to say about its settings. The config and the environment are read here.
#[derive(Default)]
pub struct Sources {
    pub flags: Choices,
    /// From the run that is resumed or run again.
    pub stored: Choices,
    /// A package has other defaults than a script.
    pub default_caps: Caps,
}

#[derive(Clone)]
pub struct Settings {
    pub workspace: PathBuf,
    pub state_folder: Option<PathBuf>,
    pub caps: Caps,
    pub steps: StepChoices,
    pub models: ModelSettings,
    /// With nobody to ask.
    pub tools: ToolSettings,
    /// What was chosen for this run alone, by a flag or a stored launch.
    pub given: Choices,
}

impl Settings {
    pub fn resolve(workspace: &Path, sources: Sources) -> Result<Self, String> {
        Self::resolve_with(workspace, sources, Config::load()?, &|name| std::env::var(name).ok())
    }

    /// What the config and the flags hold that may be a credential: headers, and passwords in addresses.
    #[cfg(feature = "viewer")]
    pub fn secrets(&self) -> Vec<String> {
        let endpoints = self.models.endpoints.values();
        let addresses =
            endpoints.clone().filter_map(|endpoint| endpoint.base_url.as_ref()).chain(&self.models.base_url);
        let passwords =
            addresses.filter_map(|address| url::Url::parse(address).ok()?.password().map(String::from));
        endpoints
            .flat_map(|endpoint| endpoint.headers.values().cloned())
            .chain(passwords)
            .chain(self.tools.mcp.secrets())
            .collect()
    }

    fn resolve_with(
        workspace: &Path,
        Sources { flags, mut stored, default_caps }: Sources,
        Config { choices: configured, tables }: Config,
        variables: Variables<'_>,
    ) -> Result<Self, String> {
        // The recorded address belongs to the recorded provider: another's key must not go there.
        if flags.agents.model.is_some() && flags.agents.provider() != stored.agents.provider() {
            stored.agents.base_url = None;
        }
        let given = flags.or(stored);
        let Choices { agents, caps, steps } = given.clone().or_environment(variables)?.or(configured);

        let (state_folder, usual) = (state_folder(), ModelSettings::default());
        let tools = ToolSettings {
            mode: agents.mode.unwrap_or_default(),
            web: tables.web,
            commands: tables.commands,
            mcp: McpServers::new(tables.mcp, workspace, state_folder.clone()),
            secret_variables: tables
                .endpoints
                .values()
                .filter_map(|each| each.key_variable.clone())
                .collect(),
            secret_paths: config_path().into_iter().collect(),
            home: home_folder(),
            project: Some(workspace.to_owned()),
            ..ToolSettings::default()
        };
        let models = ModelSettings {
            model: agents.model,
            base_url: agents.base_url,
            effort: agents.effort,
            idle_timeout: agents.idle_timeout.unwrap_or(usual.idle_timeout),
            max_wait: agents.max_wait.unwrap_or(usual.max_wait),
            endpoints: tables.endpoints,
            aliases: tables.models,
            prices: tables.prices,
        };
        let caps = caps.over(default_caps);
        Ok(Self { workspace: workspace.to_owned(), state_folder, caps, steps, models, tools, given })
    }
}
