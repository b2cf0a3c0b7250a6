//! What the commands do differently for a package.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::flags::{self, RunnerFlags, Setup, seconds};
use crate::agent::home_folder;
use crate::agent::tools::Gate;
use crate::harness::{CommandScope, Commands};
use crate::run::{Package, PackageFolder, PackageScope, PackageSettings, Packages, Rejection, Workflow};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Packages")]
pub struct ScopeFlag {
    /// Look for the package only here; without it, the project's comes first
    #[arg(long, value_name = "project|user")]
    pub scope: Option<PackageScope>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Packages")]
pub struct PackageFlags {
    /// Give a parameter its value; repeat it for each
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = parameter)]
    pub parameters: Vec<(String, String)>,
    #[command(flatten)]
    pub scope: ScopeFlag,
    #[command(flatten)]
    pub timeouts: TimeoutFlags,
}

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Packages")]
pub struct TimeoutFlags {
    /// Time limit for each attempt of a node that has no timeoutMs [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    node_timeout: Option<Duration>,
    /// Time limit for a person to answer an approval node [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    approval_timeout: Option<Duration>,
}

fn parameter(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn packages() -> Result<Packages, String> {
    Ok(Packages::new(&flags::workspace()?, home_folder().as_deref()))
}

impl ScopeFlag {
    /// The package that a FILE or NAME means, if it means one.
    pub fn find(&self, target: &str) -> Result<Option<PackageFolder>, String> {
        if let Some(scope) = self.scope {
            let missing = || {
                format!("there is no package {target:?} in {scope} scope; `kinflow list` shows the packages")
            };
            return packages()?.find(target, Some(scope)).ok_or_else(missing).map(Some);
        }
        let path = Path::new(target);
        match PackageFolder::at(path) {
            None if !path.is_file() => by_name(target),
            by_path => Ok(by_path),
        }
    }
}

/// The nearer scope comes first, and within one a saved command before a package.
fn by_name(name: &str) -> Result<Option<PackageFolder>, String> {
    let Some(folder) = packages()?.find(name, None) else { return Ok(None) };
    let command = Commands::new(&flags::workspace()?, home_folder().as_deref()).find(name);
    let is_hidden = command.is_some_and(|command| match command.scope {
        CommandScope::Project => true,
        CommandScope::User => folder.scope == Some(PackageScope::User),
        CommandScope::Bundled => false,
    });
    Ok((!is_hidden).then_some(folder))
}

pub fn compile(folder: &PackageFolder) -> Result<Workflow, String> {
    let render = |rejections: Vec<Rejection>| {
        rejections.iter().map(Rejection::to_string).collect::<Vec<_>>().join("\n\n")
    };
    folder.compile().map_err(render)
}

impl TimeoutFlags {
    pub fn apply(&self, settings: &mut PackageSettings) {
        settings.node_timeout = self.node_timeout.unwrap_or(settings.node_timeout);
        settings.approval_timeout = self.approval_timeout.unwrap_or(settings.approval_timeout);
    }
}

impl PackageFlags {
    pub fn refuse_for_script(&self) -> Result<(), String> {
        if self.parameters.is_empty() && self.timeouts == TimeoutFlags::default() {
            return Ok(());
        }
        Err("--param, --node-timeout and --approval-timeout are for packages; a script takes TEXT as its `args`".into())
    }

    /// The runner for a package, and the `args` of its run. A plan can do without the parameters.
    pub fn setup(
        &self,
        package: &mut Package,
        flags: &RunnerFlags,
        gate: Arc<Gate>,
        needs_parameters: bool,
    ) -> Result<(Setup, String), String> {
        let mut parameters = self.parameters.clone();
        for name in package.graph.parameters.iter().filter(|_| !needs_parameters) {
            if parameters.iter().all(|(given, _)| given != name) {
                parameters.push((name.clone(), name.to_uppercase()));
            }
        }
        let args = package.args(&parameters)?;
        self.timeouts.apply(&mut package.settings);
        package.settings.overrides_runtimes = flags.agents.model.is_some();
        let mut flags = flags.clone();
        // An address belongs to one provider. Ignored, it would send the prompts to the usual one.
        if flags.agents.base_url.is_some() && flags.agents.model.is_none() {
            let runtime = package
                .only_runtime()
                .ok_or("the nodes have no one runtime that --base-url could be for; give --model too")?;
            flags.agents.model = Some(runtime.to_owned());
        }
        Ok((flags.setup(gate, |config| package.caps().configured(config))?, args))
    }
}
