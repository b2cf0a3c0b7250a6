//! Examines what agents depend on, and says how to mend what is wrong.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures::future::join_all;
use serde::Serialize;

use super::program::{PROGRAMS, Program};
use super::router::Target;
use super::tools::{probe_confinement, repository_around};
use super::wire::Endpoint;
use super::{Config, ModelFlags, Profiles, Router, home_folder, state_folder};

const VERSION_TIME: Duration = Duration::from_secs(20);
const MODELS_SHOWN: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub topic: &'static str,
    pub health: Health,
    /// What was found and, unless all is well, what to do. Never a key.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// Runs work, but something that some of them need is missing.
    Note,
    /// A run on the chosen model would fail.
    Problem,
}

fn finding(topic: &'static str, found: Result<String, String>, otherwise: Health) -> Finding {
    let health = if found.is_ok() { Health::Ok } else { otherwise };
    Finding { topic, health, detail: found.unwrap_or_else(|detail| detail) }
}

/// It sends one request, for the endpoint's list of models, which costs nothing.
pub async fn examine(flags: ModelFlags, workspace: &Path) -> Vec<Finding> {
    let loaded = Config::load();
    let place = match Config::path() {
        Some(path) if path.exists() => path.display().to_string(),
        Some(path) => format!("none; defaults can go in {}", path.display()),
        None => "none, since HOME is not set".to_owned(),
    };
    let mut findings = vec![finding("config", loaded.clone().map(|_| place), Health::Problem)];
    let config = loaded.unwrap_or_default();
    let (model, git, programs) = tokio::join!(
        examine_model(flags, &config),
        examine_git(workspace),
        join_all(PROGRAMS.iter().map(examine_program))
    );
    findings.extend(model);
    findings.push(finding("runs", examine_folder(&workspace.join(".kin")), Health::Problem));
    let state =
        state_folder().ok_or_else(|| "there is no state folder: set HOME or XDG_STATE_HOME".to_owned());
    let state = state.and_then(|folder| examine_folder(&folder));
    findings.push(finding(
        "state",
        state.map_err(|cause| format!("{cause}; worktrees need it")),
        Health::Note,
    ));
    findings.push(finding("git", git, Health::Note));
    let unconfined = |reason| format!("none, so `--mode auto` asks before each command: {reason}");
    findings.push(finding(
        "confinement",
        probe_confinement().map(String::from).map_err(unconfined),
        Health::Note,
    ));
    let search = config.web.search.map(|_| "a provider is set".to_owned());
    let no_search = "no provider; set one under [web.search] in the config";
    findings.push(finding("web search", search.ok_or(no_search.to_owned()), Health::Note));
    let profiles = Profiles::discover(workspace, home_folder().as_deref());
    findings.extend(
        profiles.warnings().iter().map(|warning| finding("profiles", Err(warning.clone()), Health::Note)),
    );
    findings.extend(programs);
    findings
}

async fn examine_model(flags: ModelFlags, config: &Config) -> Vec<Finding> {
    let problem = |detail| vec![finding("model", Err(detail), Health::Problem)];
    let router = match Router::new(flags, config) {
        Ok(router) => router,
        Err(detail) => return problem(detail),
    };
    let model = router.model().unwrap_or_default().to_owned();
    let (endpoint, name) = match router.route(None) {
        Ok(Target::Api(endpoint, name)) => (endpoint, name),
        Ok(Target::Program(route)) => {
            let found = route.program.find().map(|_| format!("{model}, with that CLI's own sign-in"));
            return vec![finding("model", found, Health::Problem)];
        }
        Err(detail) => return problem(detail),
    };
    let key = endpoint.check_key().map(|()| match (&endpoint.key, &endpoint.key_variable) {
        (Some(_), Some(variable)) => format!("from {variable}"),
        _ => "none is sent".to_owned(),
    });
    let may_connect = key.is_ok();
    let mut findings =
        vec![finding("model", Ok(model), Health::Problem), finding("key", key, Health::Problem)];
    if may_connect {
        findings.push(examine_endpoint(endpoint, &name).await);
    }
    findings
}

async fn examine_endpoint(endpoint: &Endpoint, model: &str) -> Finding {
    let address = endpoint.shown_address();
    let (found, otherwise) = match endpoint.list_models().await {
        Err(detail) => (Err(detail), Health::Problem),
        Ok(None) => (
            Err(format!("{address} answers, but lists no models; if runs fail, check the address")),
            Health::Note,
        ),
        Ok(Some(names)) if names.iter().any(|name| name == model) => {
            (Ok(format!("{address} answers and has the model")), Health::Note)
        }
        // Aliases are not listed, and a server with one model takes any name.
        Ok(Some(mut names)) => {
            names.sort_by_cached_key(|name| strsim::levenshtein(name, model));
            names.truncate(MODELS_SHOWN);
            (
                Err(format!(
                    "{address} answers, but does not list {model:?}; the nearest are: {}",
                    names.join(", ")
                )),
                Health::Note,
            )
        }
    };
    finding("endpoint", found, otherwise)
}

/// Whether files could be made in `folder`, which need not exist yet.
fn examine_folder(folder: &Path) -> Result<String, String> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    match rustix::fs::access(nearest.join("."), rustix::fs::Access::WRITE_OK) {
        Ok(()) => Ok(folder.display().to_string()),
        Err(error) => Err(format!("cannot write in {}: {error}", nearest.display())),
    }
}

async fn examine_git(workspace: &Path) -> Result<String, String> {
    let missing = |_| "`git` is not on PATH: install it, for agents that commit and for merging their work";
    let version = version_of(Path::new("git")).await.map_err(missing)?;
    match repository_around(workspace) {
        Ok(repository) if repository.head().is_ok() => {
            Ok(format!("{version}; this folder is in a repository"))
        }
        Ok(_) => {
            Err(format!("{version}; the repository has no commit: make one, for worktrees to start from"))
        }
        Err(_) => Err(format!(
            "{version}; this folder is in no repository, so edit agents take turns: `git init` gives them worktrees"
        )),
    }
}

async fn examine_program(program: &Program) -> Finding {
    let found = async {
        let path = program.find()?;
        let broken = |cause| {
            format!("{} does not run ({cause}): `npm install -g {}`", path.display(), program.package)
        };
        Ok(format!("{} at {}", version_of(&path).await.map_err(broken)?, path.display()))
    };
    finding(program.provider, found.await, Health::Note)
}

async fn version_of(program: &Path) -> Result<String, String> {
    let mut command = tokio::process::Command::new(program);
    command.arg("--version").stdin(Stdio::null()).kill_on_drop(true);
    let output =
        tokio::time::timeout(VERSION_TIME, command.output()).await.map_err(|_| "it gave no answer")?;
    let output = output.map_err(|error| error.to_string())?;
    let line = String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned();
    if output.status.success() { Ok(line) } else { Err(output.status.to_string()) }
}
