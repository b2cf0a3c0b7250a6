//! What the commands do differently for a package.

use std::path::Path;

use clap::Args;

use super::CliError;
use super::flags::{self, RunnerFlags};
use super::setup::{RunContext, Setup};
use crate::agent::home_folder;
use crate::harness::{CommandScope, Commands};
use crate::run::{PackageFolder, PackageScope, Packages, Rejection, Workflow};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Packages")]
pub struct ScopeFlag {
    /// Look for the package only here; without it, the project's comes first
    #[arg(long, value_name = "project|user")]
    pub scope: Option<PackageScope>,
}

pub fn packages() -> Result<Packages, CliError> {
    Ok(Packages::new(&flags::workspace()?, home_folder().as_deref()))
}

impl ScopeFlag {
    /// The package that a FILE or NAME means, if it means one.
    pub fn find(&self, target: &str) -> Result<Option<PackageFolder>, CliError> {
        if let Some(scope) = self.scope {
            let missing = || {
                format!("there is no package {target:?} in {scope} scope; `kinflow list` shows the packages")
            };
            return Ok(Some(packages()?.find(target, Some(scope)).ok_or_else(missing)?));
        }
        let path = Path::new(target);
        match PackageFolder::at(path) {
            None if !path.is_file() => by_name(target),
            by_path => Ok(by_path),
        }
    }
}

/// The nearer scope comes first, and within one a saved command before a package.
fn by_name(name: &str) -> Result<Option<PackageFolder>, CliError> {
    let Some(folder) = packages()?.find(name, None) else { return Ok(None) };
    let command = Commands::new(&flags::workspace()?, home_folder().as_deref()).find(name);
    let is_hidden = command.is_some_and(|command| match command.scope {
        CommandScope::Project => true,
        CommandScope::User => folder.scope == Some(PackageScope::User),
        CommandScope::Bundled => false,
    });
    Ok((!is_hidden).then_some(folder))
}

pub fn compile(folder: &PackageFolder) -> Result<Workflow, CliError> {
    let render = |rejections: Vec<Rejection>| {
        rejections.iter().map(Rejection::to_string).collect::<Vec<_>>().join("\n\n")
    };
    Ok(folder.compile().map_err(render)?)
}

pub fn setup(workflow: &Workflow, flags: &RunnerFlags, context: RunContext) -> Result<Setup, CliError> {
    let package = workflow.package.as_ref().ok_or("this is no package")?;
    let context = RunContext {
        default_caps: package.caps(),
        overrides_runtimes: flags.agents.model.is_some(),
        ..context
    };
    let mut flags = flags.clone();
    // An address belongs to one provider. Ignored, it would send the prompts to the usual one.
    if flags.agents.base_url.is_some() && flags.agents.model.is_none() {
        let runtime = package
            .only_runtime()
            .ok_or("the nodes have no one runtime that --base-url could be for; give --model too")?;
        flags.agents.model = Some(runtime.to_owned());
    }
    Setup::new(&flags, context)
}
