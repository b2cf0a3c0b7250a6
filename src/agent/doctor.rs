//! Examines what agents depend on, and says how to mend what is wrong.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde::Serialize;
use serde_json::json;

use super::mcp::ServerHealth;
use super::program::{PROGRAMS, Program};
use super::router::Target;
use super::tools::{ToolSettings, Workspace, confined_command, probe_confinement, timeout_awake};
use super::wire::{Endpoint, nearest_models};
use super::{
    Agent, Control, Message, Outcome, Profile, Profiles, Reply, Request, Router, Schema, Setup, home_folder,
    state_folder,
};
use crate::git;

const VERSION_TIME: Duration = Duration::from_secs(20);
const PROBE_TIME: Duration = Duration::from_secs(300);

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

/// What is to be examined.
pub struct DoctorInput<'a> {
    pub workspace: &'a Path,
    /// Where the config is, or why it cannot be used.
    pub config: Result<String, String>,
    pub router: Result<Router, String>,
    pub tools: &'a ToolSettings,
    /// Whether to run one small agent, which costs money.
    pub probes: bool,
}

/// Without a probe it sends one request, for the endpoint's list of models, which costs nothing.
pub async fn examine(
    DoctorInput { workspace, config, router, tools, probes }: DoctorInput<'_>,
) -> Vec<Finding> {
    let mut findings = vec![finding("config", config, Health::Problem)];
    let (model, servers, programs) = tokio::join!(
        examine_model(&router, tools, probes),
        tools.mcp.examine(tools),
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
    findings.push(finding("git", examine_git(workspace), Health::Note));
    let unconfined = |reason| format!("none, so `--mode auto` asks before each command: {reason}");
    findings.push(finding(
        "confinement",
        probe_confinement().map(String::from).map_err(unconfined),
        Health::Note,
    ));
    let search = match &router {
        _ if tools.web.search.is_some() => Ok("a provider is set".to_owned()),
        Ok(router) if router.has_own_web_search(None) => {
            Ok("the model's own, if its server has one".to_owned())
        }
        _ => Err("no provider; set one under [web.search] in the config".to_owned()),
    };
    findings.push(finding("web search", search, Health::Note));
    findings.extend(servers.into_iter().map(|ServerHealth { name, result }| {
        finding(
            "mcp",
            result.map(|tools| format!("{name}: {tools}")).map_err(|error| error.to_string()),
            Health::Note,
        )
    }));
    let profiles = Profiles::discover(workspace, home_folder().as_deref());
    findings.extend(
        profiles.warnings().iter().map(|warning| finding("profiles", Err(warning.clone()), Health::Note)),
    );
    findings.extend(programs);
    findings
}

async fn examine_model(router: &Result<Router, String>, tools: &ToolSettings, probes: bool) -> Vec<Finding> {
    let routed = router.as_ref().map_err(String::clone).and_then(|router| Ok((router, router.route(None)?)));
    let (router, target) = match routed {
        Ok(routed) => routed,
        Err(detail) => return vec![finding("model", Err(detail), Health::Problem)],
    };
    let model = router.model().unwrap_or_default().to_owned();
    let mut findings = match target {
        Target::Api(endpoint, name) => examine_api(endpoint, model, &name).await,
        Target::Program(route) => {
            let found = route.program.find().map(|_| format!("{model}, with that CLI's own sign-in"));
            vec![finding("model", found.map_err(|error| error.to_string()), Health::Problem)]
        }
    };
    if findings.iter().all(|finding| finding.health != Health::Problem) {
        let price = router.check_price(None).map(|()| "known, so --max-cost works".to_owned());
        findings.push(finding("price", price, Health::Note));
        findings.push(if probes {
            finding("probe", probe(router, tools).await, Health::Problem)
        } else {
            finding(
                "probe",
                Err("no agent was run; `kinflow doctor --probe` runs a small one".to_owned()),
                Health::Note,
            )
        });
    }
    findings
}

async fn examine_api(endpoint: &Endpoint, model: String, name: &str) -> Vec<Finding> {
    let credentials = &endpoint.credentials;
    let origin = if credentials.has_key() {
        format!("from {}", credentials.origin())
    } else {
        "none is sent".to_owned()
    };
    let key = endpoint.check_key().map(|()| origin);
    let may_connect = key.is_ok();
    let mut findings =
        vec![finding("model", Ok(model), Health::Problem), finding("key", key, Health::Problem)];
    if may_connect {
        findings.push(examine_endpoint(endpoint, name).await);
    }
    findings
}

async fn examine_endpoint(endpoint: &Endpoint, model: &str) -> Finding {
    let address = endpoint.shown_address();
    let found = match endpoint.list_models().await {
        Err(detail) => return finding("endpoint", Err(detail), Health::Problem),
        Ok(None) => Err(format!("{address} lists no models; if runs fail, check the address")),
        Ok(Some(names)) if names.iter().any(|name| name == model) => {
            Ok(format!("{address} answers and has the model"))
        }
        // Aliases are not listed, and a server with one model takes any name.
        Ok(Some(names)) => {
            Err(format!("{address} answers, but does not list {model:?}. {}", nearest_models(names, model)))
        }
    };
    finding("endpoint", found, Health::Note)
}

/// Runs an agent that has to read a file and give what it holds under a schema.
async fn probe(router: &Router, tools: &ToolSettings) -> Result<String, String> {
    let (code, cannot_begin) =
        (fastrand::u32(1000..10_000), |error| format!("cannot make a folder to work in: {error}"));
    let folder = tempfile::tempdir().map_err(cannot_begin)?;
    std::fs::write(folder.path().join("code.txt"), format!("The code is {code}.\n")).map_err(cannot_begin)?;
    let profile =
        Profile { tools: Some(vec!["read_file".to_owned()]), max_turns: 4, ..Profile::new("probe", "") };
    let schema = json!({"type": "object", "properties": {"code": {"type": "integer"}}, "required": ["code"]});
    let setup = Setup { schema: Some(Arc::new(Schema::try_from(schema)?)), ..Setup::new(Arc::new(profile)) };
    let prompt = "Call read_file on code.txt. Then give the code that the file holds.".to_owned();
    let workspace = Arc::new(Workspace::new(folder.path(), None));
    let control = Control::new(Default::default(), workspace, Arc::new(tools.clone()), Arc::new(()));
    let request = Request::new(prompt, "probe".to_owned(), Arc::new(setup));
    let outcome = timeout_awake(PROBE_TIME, router.run(&request, &control)).await;
    let Outcome { reply, usage, transcript, .. } =
        outcome.ok_or_else(|| format!("the agent gave no answer in {} s", PROBE_TIME.as_secs()))?;
    let cost = usage.cost().map_or("at an unknown price".to_owned(), |cost| format!("for {cost}"));
    let spent = format!("{} tokens in and {} out, {cost}", usage.input_tokens, usage.output_tokens);
    let has_read = transcript
        .iter()
        .any(|message| matches!(message, Message::Tool { text, .. } if text.contains(&code.to_string())));
    let problem = match reply {
        Reply::Json(_) if has_read => return Ok(format!("an agent called a tool and met a schema: {spent}")),
        Reply::Json(_) | Reply::Text(_) => {
            "the model did not read the file, so check that it and its server can call tools".to_owned()
        }
        Reply::SchemaUnmet { cause, .. } => format!("the model did not meet the schema: {cause}"),
        Reply::Failed(cause) | Reply::Fatal(cause) => cause.lines().next().unwrap_or_default().to_owned(),
        Reply::Cancelled => "the agent was stopped".to_owned(),
    };
    Err(format!("{problem} ({spent})"))
}

/// Whether files could be made in `folder`, which need not exist yet.
fn examine_folder(folder: &Path) -> Result<String, String> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    match rustix::fs::access(nearest.join("."), rustix::fs::Access::WRITE_OK) {
        Ok(()) => Ok(folder.display().to_string()),
        Err(error) => Err(format!("cannot write in {}: {error}", nearest.display())),
    }
}

fn examine_git(workspace: &Path) -> Result<String, String> {
    let missing = |_| "`git` is not on PATH: install it, for worktrees and for the `git` tool";
    let version = git::program_version().map_err(missing)?;
    match git::Repository::around(workspace, confined_command) {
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
        let path = program.find().map_err(|error| error.to_string())?;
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
