//! A model writes something, a checker judges it, and the model repairs it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::fences::fenced_blocks;
use super::workflow::GUIDE;
use crate::agent::tools::Workspace;
use crate::agent::{Agent, Control, Profile, Reply, Request, Setup, Supervisor, Usage};
use crate::frontend::Source;
use crate::run::{
    PACKAGE_INSTRUCTIONS, PackageDraft, PackageReport, PackageScope, Packages, RunRequest, Runner, Workflow,
};

const READING_TOOLS: [&str; 5] = ["read_file", "glob", "grep", "ls", "git"];
const MOST_TURNS: u32 = 20;

pub struct WritingTask<'a> {
    /// Who writes. It may read the runner's workspace.
    pub author: &'a dyn Agent,
    pub runner: &'a Runner,
    pub goal: &'a str,
    /// How often a rejected draft goes back.
    pub repairs: u32,
    pub cancel: &'a CancellationToken,
    /// Is told what the author reads, and when it has to wait.
    pub supervisor: Arc<dyn Supervisor>,
    /// Gets the diagnostics of each draft that goes back.
    pub on_rejected: &'a (dyn Fn(&str) + Sync),
}

pub struct Written<T> {
    pub value: Result<T, WritingError>,
    pub usage: Usage,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WritingError {
    #[error(
        "the model's last draft still has errors; give it more --repairs, or use a stronger model\n\n{0}"
    )]
    Rejected(String),
    #[error("the model wrote nothing: {0}")]
    Failed(String),
    #[error("cancelled while the model was writing")]
    Cancelled,
    /// The draft is paid for, so it is shown where it cannot be kept.
    #[error("{cause}\n\nThe model wrote:\n{answer}")]
    NotKept { cause: String, answer: String },
}

/// Has a script written that passes the runner's checks.
pub async fn write_script(task: &WritingTask<'_>) -> Written<Workflow> {
    let runner = task.runner;
    let instructions = format!(
        "You write the script for a workflow that reaches the user's goal; you do not pursue the goal yourself. Look at \
         the workspace only as far as you need to name its files. Answer with the whole script in one ```python block.\n\n\
         The profiles here are {}, and MAX_AGENTS is {}. This is how the tool that takes your script is described:\n\n{GUIDE}",
        Vec::from_iter(runner.settings.profiles.iter().map(|profile| profile.name.as_str())).join(", "),
        runner.caps.max_agents,
    );
    let mut has_gone_back = false;
    let check = async |answer: &str, can_go_back: bool| {
        let blocks = fenced_blocks(answer);
        let script = blocks.iter().rfind(|(_, body)| body.contains("def main")).or(blocks.first());
        let source = Source::new("workflow", script.map_or(answer, |(_, body)| body));
        let workflow = runner.compile(source, false).map_err(|rejection| rejection.to_string())?;
        if let Some(required) = workflow.program.parameters.iter().find(|each| each.default.is_none()) {
            return Err(format!("nobody will give `{}` a value: give it a default", required.name));
        }
        let preview = runner.preview(&workflow, RunRequest::default()).await.ok();
        match preview.and_then(|preview| preview.raised).filter(|_| can_go_back && !has_gone_back) {
            Some(error) => {
                has_gone_back = true;
                Err(format!(
                    "It raised in a rehearsal with made-up answers. If real ones cannot cause that, send it unchanged.\n\n{error}"
                ))
            }
            None => Ok(workflow),
        }
    };
    write_checked(task, &instructions, check).await
}

/// Has a package written that passes its checks, and keeps it among `packages`.
pub async fn write_package(
    task: &WritingTask<'_>,
    packages: &Packages,
    scope: PackageScope,
) -> Written<PackageReport> {
    let taken: Vec<_> = packages.list().into_iter().map(|package| package.name).collect();
    let mut instructions = PACKAGE_INSTRUCTIONS.to_owned();
    if !taken.is_empty() {
        instructions += &format!("\nThese ids are taken: {}.", taken.join(", "));
    }
    let check = async |answer: &str, _| {
        let draft = PackageDraft::from_blocks(&fenced_blocks(answer)).map_err(|error| error.to_string())?;
        Ok((draft, answer.to_owned()))
    };
    let Written { value, usage } = write_checked(task, &instructions, check).await;
    let keep = |(draft, answer): (PackageDraft, String)| {
        draft
            .write(packages, scope)
            .map_err(|cause| WritingError::NotKept { cause: cause.to_string(), answer })
    };
    Written { value: value.and_then(keep), usage }
}

/// `check` gets the model's whole answer and whether a repair is left. It returns what the answer
/// holds, or the diagnostics to send back.
async fn write_checked<T>(
    task: &WritingTask<'_>,
    instructions: &str,
    mut check: impl AsyncFnMut(&str, bool) -> Result<T, String>,
) -> Written<T> {
    let WritingTask { author, runner, goal, repairs, cancel, on_rejected, .. } = *task;
    let tools = Some(READING_TOOLS.map(String::from).to_vec());
    let profile = Profile { tools, max_turns: MOST_TURNS, ..Profile::new("author", instructions) };
    let setup = Arc::new(Setup::new(Arc::new(profile)));
    let mut request = Request::new(goal.to_owned(), "author".into(), setup);
    let control = Control::new(
        cancel.clone(),
        Arc::new(Workspace::new(&runner.settings.workspace, None)),
        runner.settings.tools.clone(),
        task.supervisor.clone(),
    );
    let mut usage = Usage::default();
    let value = loop {
        let outcome = author.run(&request, &control).await;
        usage += outcome.usage;
        let answer = match outcome.reply {
            Reply::Text(answer) | Reply::Json(answer) => answer,
            Reply::Failed(cause) | Reply::Fatal(cause) | Reply::SchemaUnmet { cause, .. } => {
                break Err(WritingError::Failed(cause));
            }
            Reply::Cancelled => break Err(WritingError::Cancelled),
        };
        let diagnostics = match check(&answer, request.attempt < repairs).await {
            Ok(value) => break Ok(value),
            Err(diagnostics) if request.attempt == repairs => break Err(WritingError::Rejected(diagnostics)),
            Err(diagnostics) => diagnostics,
        };
        on_rejected(&diagnostics);
        request.attempt += 1;
        // Each repair starts afresh with the latest draft alone: that works on every kind of model.
        request.prompt = format!(
            "{goal}\n\nYou answered:\n\n{answer}\n\nThe checker rejected that:\n\n{diagnostics}\n\nAnswer again, whole and mended."
        );
    };
    Written { value, usage }
}
