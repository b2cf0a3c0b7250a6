//! Runs the call of one node: in its workspace, with its access, until its output is valid.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;
use tokio::sync::Mutex;

use super::Package;
use super::question::{self, Question};
use crate::agent::tools::{Mode, ToolSettings, Workspace};
use crate::agent::{Outcome, Profile, Progress, Reply, Request, Schema, Setup, Supervisor};
use crate::exec::MAX_PROSE_BYTES;
use crate::frontend::package::{AgentNode, FailureCode, Output, Task, check_packet};
use crate::run::flight::{Fleet, Report, Reporter, cause_of};
use crate::run::places::Places;
use crate::run::{Event, PendingApproval, RunId};

const EDITING_TOOLS: [&str; 3] = ["write_file", "edit_file", "write_plan"];

/// What the nodes of one run share.
pub struct Nodes {
    package: Package,
    places: Places,
    run: RunId,
    is_rehearsal: bool,
    /// The question that approves a whole run has the number 0.
    questions: AtomicU32,
    /// Readers that start together must not each make their named worktree.
    entering: Mutex<()>,
}

/// One node's call on its way.
struct Flight<'a> {
    fleet: &'a Fleet,
    reporter: &'a Arc<Reporter>,
    node: &'a AgentNode,
    request: Request,
    settings: Arc<ToolSettings>,
}

impl Nodes {
    pub fn new(package: Package, places: Places, run: RunId, is_rehearsal: bool) -> Self {
        Self { package, places, run, is_rehearsal, questions: AtomicU32::new(0), entering: Mutex::default() }
    }

    pub async fn run(
        &self,
        node: usize,
        request: &Request,
        fleet: &Fleet,
        reporter: &Arc<Reporter>,
    ) -> Outcome {
        let execution = self.package.execution(node);
        let node = match &execution.task {
            Task::Agent(node) => node,
            Task::Approval(approval) => {
                return self.approve(&approval.question, request, fleet, reporter).await;
            }
            Task::LoopEnd { .. } => return Outcome::failed("the end of a loop makes no call"),
        };
        let mut flight =
            Flight { fleet, reporter, node, request: request.clone(), settings: fleet.settings.clone() };
        let mut setup = self.setup(node, &request.setup, fleet);
        if self.is_rehearsal
            && let Some(pass) = execution.iteration.and_then(|_| self.pass_choice(node))
        {
            // That made-up answers never pass says nothing about the package.
            setup.schema = Schema::try_from(Output::choice_schema(&[pass])).ok().map(Arc::new);
        }
        flight.request.setup = Arc::new(setup);
        if !node.may_write() {
            flight.settings = Arc::new(ToolSettings { mode: Mode::ReadOnly, ..(*fleet.settings).clone() });
        }
        let Some(name) = node.workspace.as_deref().filter(|_| fleet.is_real) else {
            return flight.run(&fleet.workspace).await;
        };
        fleet.worktrees.keep_named_trees();
        let entering = self.entering.lock().await;
        let entered = fleet.enter_worktree(Some(name), request.name(), reporter).await;
        drop(entering);
        match entered {
            Ok(lease) => {
                let outcome = flight.run(&lease.workspace).await;
                fleet.leave_worktree(lease, reporter).await;
                outcome
            }
            Err(cause) => Outcome::failed(cause),
        }
    }

    fn setup(&self, node: &AgentNode, given: &Setup, fleet: &Fleet) -> Setup {
        let mut setup = given.clone();
        setup.model = self.package.model_of(node);
        setup.timeout =
            Some(node.timeout_ms.map_or(self.package.settings.node_timeout, Duration::from_millis));
        if !node.may_write() {
            let mut profile = Profile { name: "read_only".into(), ..(*setup.profile).clone() };
            profile.denied_tools.extend(EDITING_TOOLS.map(String::from));
            setup.profile = Arc::new(profile);
        }
        if !fleet.is_real && matches!(node.output, Some(Output::Json { schema: None })) {
            // The simulator answers in JSON only to a schema.
            setup.schema = Schema::try_from(json!({"type": ["object", "array"]})).ok().map(Arc::new);
        }
        setup
    }

    fn pass_choice(&self, node: &AgentNode) -> Option<String> {
        self.package.graph.executions.iter().find_map(|execution| match (&execution.task, &node.output) {
            (Task::LoopEnd { pass, .. }, Some(Output::Choice { .. })) => Some(pass.clone()),
            _ => None,
        })
    }

    async fn approve(
        &self,
        question: &str,
        request: &Request,
        fleet: &Fleet,
        reporter: &Reporter,
    ) -> Outcome {
        if !fleet.is_real {
            let simulated = (!self.is_rehearsal).then(|| fleet.agent.answer_at_once(request)).flatten();
            return match simulated.map(|outcome| outcome.reply) {
                Some(Reply::Text(answer)) if answer == "reject" => question::rejected(),
                _ => Outcome::text(format!("[simulated] {}", question::APPROVED)),
            };
        }
        let number = self.questions.fetch_add(1, Relaxed) + 1;
        let question = Question {
            places: &self.places,
            run: &self.run,
            name: request.name(),
            prompt: &request.prompt,
            pending: PendingApproval::new(number, question),
            patience: self.package.settings.approval_timeout,
        };
        question.ask(fleet, reporter).await
    }
}

impl Flight<'_> {
    async fn run(&mut self, workspace: &Arc<Workspace>) -> Outcome {
        let (policy, prompt_length) = (self.node.retry_policy(), self.request.prompt.len());
        let (mut outcome, mut failure) = self.attempt(workspace).await;
        while let Some((code, cause)) = &failure
            && self.request.attempt + 1 < policy.max_attempts
            && policy.on.as_ref().is_none_or(|codes| codes.contains(code))
            && self.fleet.may_try_again()
        {
            let backoff = (policy.initial_backoff_ms << self.request.attempt).min(policy.max_backoff_ms);
            self.request.attempt += 1;
            let news = format!(
                "attempt {} of {} follows {}: {cause}",
                self.request.attempt + 1,
                policy.max_attempts,
                code.as_str()
            );
            let delay = Duration::from_millis(backoff);
            self.reporter.report(Progress::Waiting { delay, cause: &news });
            if self.fleet.cancel.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
                break;
            }
            self.reporter.report(Progress::ToolCall(&format!("attempt {}", self.request.attempt + 1)));
            self.request.prompt.truncate(prompt_length);
            if *code == FailureCode::OutputInvalid {
                self.request.prompt += &format!("\n\nAn earlier attempt's output was refused: {cause}");
            }
            let earlier = outcome;
            (outcome, failure) = self.attempt(workspace).await;
            outcome.usage += earlier.usage;
            outcome.footprint.merge(earlier.footprint);
        }
        self.note_refusals(&mut outcome);
        match (failure, &mut outcome.reply) {
            (Some((code, _)), Reply::SchemaUnmet { cause, .. }) => {
                *cause = format!("{}: {cause}", code.as_str())
            }
            (Some((code, _)), Reply::Failed(text)) => {
                *text = format!("error: {}: {}", code.as_str(), text.trim_start_matches("error: "));
            }
            _ => {}
        }
        outcome
    }

    async fn attempt(&self, workspace: &Arc<Workspace>) -> (Outcome, Option<(FailureCode, String)>) {
        let (mut outcome, timed_out) =
            self.fleet.attempt_with(&self.request, workspace, &self.settings, self.reporter).await;
        self.hold_to_output(&mut outcome, workspace.root());
        let code = match &outcome.reply {
            Reply::SchemaUnmet { .. } => FailureCode::OutputInvalid,
            _ if timed_out => {
                let limit = self.request.setup.timeout.unwrap_or_default().as_secs_f64();
                let setting =
                    if self.node.timeout_ms.is_some() { "its `timeoutMs`" } else { "--node-timeout" };
                outcome.reply =
                    Reply::Failed(format!("error: it timed out after {limit} s; raise {setting}"));
                FailureCode::Timeout
            }
            _ => FailureCode::ExitNonzero,
        };
        let failure = cause_of(&outcome.reply).map(|cause| (code, cause.to_owned()));
        (outcome, failure)
    }

    /// Checks what a schema cannot.
    fn hold_to_output(&self, outcome: &mut Outcome, root: &Path) {
        let (Reply::Text(answer) | Reply::Json(answer)) = &mut outcome.reply else { return };
        let checked = match &self.node.output {
            _ if !self.fleet.is_real => {
                // A simulated answer repeats its inputs, and so would double along a chain.
                if let Reply::Text(answer) = &mut outcome.reply {
                    answer.truncate(answer.floor_char_boundary(MAX_PROSE_BYTES));
                }
                return;
            }
            Some(Output::Json { schema: None }) => {
                return Schema::try_from(json!({})).iter().for_each(|anything| outcome.hold_to(anything));
            }
            Some(Output::DecisionPacket {}) => check_packet(answer),
            Some(Output::Artifact { path }) => check_artifact(root, path),
            _ => Ok(()),
        };
        if let Err(cause) = checked {
            outcome.reply = Reply::SchemaUnmet { cause, raw: std::mem::take(answer) };
        }
    }

    fn note_refusals(&self, outcome: &mut Outcome) {
        if !self.node.may_write() {
            // It would be refused the same under any `--mode`, so its answer may still replay.
            outcome.footprint.refused = None;
        } else if let Some(mode @ (Mode::Ask | Mode::ReadOnly)) = outcome.footprint.refused {
            let name = self.request.name();
            let message = format!(
                "`{name}` was refused a write or a command under --mode {mode}; --mode auto allows them"
            );
            self.reporter.send(Report::Event(Event::Notice { message: message.into() }));
        }
    }
}

fn check_artifact(root: &Path, path: &str) -> Result<(), String> {
    let file = root.join(path);
    let is_inside =
        file.canonicalize().is_ok_and(|real| root.canonicalize().is_ok_and(|root| real.starts_with(root)));
    if is_inside && file.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Ok(());
    }
    Err(format!("the artifact {path} is not a plain file in the workspace"))
}
