//! The agent that sends each call to a worker, and takes in the answer and the edits.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::activity::{ActivityEnd, CallActivity};
use super::connection::connect;
use super::payloads::{Envelope, PayloadStore};
use super::protocol::{ACTIVITY_NAME, ARTIFACTS, Report, Task, earlier_message_count};
use super::source::{Pinned, Source};
use super::{Result, TemporalError, digest};
use crate::agent::tools::Mode;
use crate::agent::tools::footprint::named_files;
use crate::agent::{Agent, Assignment, Control, Effort, Outcome, Progress, Reply, Request, Running, Workers};

/// An [`Agent`] whose calls run on [`super::Worker`]s. It connects at the first call.
pub struct Coordinator {
    workers: Workers,
    model: Option<String>,
    effort: Option<Effort>,
    source: Source,
    /// A failure to connect is kept as text, since every waiting call fails with it.
    store: OnceCell<Result<PayloadStore, String>>,
}

/// One attempt at a call, which may take several activities: one for each time that it goes on.
struct RemoteCall<'a> {
    coordinator: &'a Coordinator,
    store: &'a PayloadStore,
    control: &'a Control,
    assignment: &'a Assignment,
    /// With the messages that it goes on from.
    request: Request,
}

/// What to do with a worker's report.
enum Verdict {
    Finish,
    /// Take it in, and have a worker go on from there.
    GoOn,
    Skip,
    /// Keep only its edits, on a branch.
    SetAside,
}

impl Agent for Coordinator {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            self.call(request, control).await.unwrap_or_else(|cause| Reply::Fatal(cause).into())
        })
    }

    fn can_continue(&self, _model: Option<&str>) -> bool {
        true
    }

    /// A worker whose agent cannot sends no messages to go on from.
    fn can_go_on(&self, _model: Option<&str>) -> bool {
        true
    }
}

impl Coordinator {
    /// `workspace` is the runs' own. Calls that choose no model or effort use these, or else the worker's.
    pub fn new(
        workers: Workers,
        workspace: &Path,
        model: Option<String>,
        effort: Option<Effort>,
    ) -> Result<Self> {
        Ok(Self { workers, model, effort, source: Source::new(workspace)?, store: OnceCell::new() })
    }

    async fn call(&self, request: &Request, control: &Control) -> Result<Outcome, String> {
        let assignment = control.supervisor.assignment().ok_or(TemporalError::NoAssignment)?;
        let connecting = self.store.get_or_init(|| self.connect(control));
        let Some(store) = control.cancel.run_until_cancelled(connecting).await else {
            return Ok(Reply::Cancelled.into());
        };
        let (store, mut request) = (store.as_ref()?, request.clone());
        let setup = Arc::make_mut(&mut request.setup);
        setup.effort = setup.chosen_effort().or(self.effort);
        if self.model.is_some() && setup.chosen_model().is_none_or(|model| model == "inherit") {
            setup.model.clone_from(&self.model);
        }
        Ok(RemoteCall { coordinator: self, store, control, assignment, request }.run().await?)
    }

    async fn connect(&self, control: &Control) -> Result<PayloadStore, String> {
        let (connected, Workers { address, queue }) = (connect(&self.workers).await?, &self.workers);
        if !connected.has_workers {
            let notice =
                format!("no worker yet; start `kinflow worker --temporal {address} --queue {queue}`");
            control.supervisor.report(Progress::Notice(&notice));
        }
        Ok(PayloadStore::new(connected.client))
    }
}

impl RemoteCall<'_> {
    /// An activity of an earlier run is used if it can be. If not, the call gets the next id, which a
    /// later resume finds in the same way.
    async fn run(mut self) -> Result<Outcome> {
        let Self { coordinator, store, control, assignment, .. } = self;
        let name = self.request.name().to_owned();
        for generation in 0u64.. {
            let pinning = coordinator.source.pin(control, &assignment.run_id, store);
            let Some(pinned) = control.cancel.run_until_cancelled(pinning).await.transpose()? else { break };
            let id = self.activity_id(self.request.attempt, generation);
            let task = match self.task(&id, &pinned).await {
                Ok(task) => task,
                Err(cause) => return Ok(Outcome::failed(cause)),
            };
            let activity = CallActivity::start(store, &coordinator.workers.queue, &id, &name, task).await?;
            let mut report = match activity.follow(control, assignment).await? {
                ActivityEnd::Reported(report) => *report,
                ActivityEnd::Unreported(reply) if activity.is_new => return Ok(reply.into()),
                ActivityEnd::Unreported(_) => continue,
            };
            let verdict = match activity.is_new {
                true if report.log.met_cap && report.outcome.reply == Reply::Cancelled => Verdict::GoOn,
                true => Verdict::Finish,
                false => self.judge_earlier(&report, generation, &pinned).await,
            };
            report.outcome.footprint.adapt_from_worker(&pinned.whole_digest, control.settings.mode);
            report.outcome.footprint.place_at(pinned.position);
            match (verdict, &report.edits) {
                (Verdict::Finish, _) => {
                    let timed_out = report.timed_out;
                    let outcome = self.take_in(report).await?;
                    if timed_out {
                        control.cancel.cancel();
                    }
                    return Ok(outcome);
                }
                (Verdict::GoOn, _) => {
                    let outcome = self.take_in(report).await?;
                    if !outcome.can_go_on() {
                        return Ok(outcome);
                    }
                    if control.supervisor.before_request().await.is_err() {
                        break;
                    }
                }
                (Verdict::SetAside, Some(edits)) => {
                    let branch = coordinator.source.set_aside(edits, &report.run_id, &name, store).await?;
                    let notice = format!("an earlier run's unfinished work is on the branch {branch}");
                    control.supervisor.report(Progress::Notice(&notice));
                }
                (Verdict::Skip | Verdict::SetAside, _) => {}
            }
        }
        Ok(Reply::Cancelled.into())
    }

    fn activity_id(&self, attempt: u32, generation: u64) -> String {
        let (queue, identity) = (&self.coordinator.workers.queue, &self.assignment.identity);
        format!("kinflow-{}-{generation}", digest(format!("{ACTIVITY_NAME} {queue} {attempt} {identity}")))
    }

    async fn task(&self, activity_id: &str, pinned: &Pinned) -> Result<Envelope<Task>> {
        let (run_id, mut artifacts) = (&self.assignment.run_id, BTreeMap::new());
        for path in &self.assignment.artifacts {
            let content = tokio::fs::read(self.coordinator.source.workspace.join(path)).await;
            let content = content
                .map_err(|error| TemporalError::NotSent { what: path.clone(), cause: error.to_string() })?;
            artifacts.insert(path.clone(), self.store.send(run_id, path, &content).await?);
        }
        let task = Task {
            run_id: run_id.clone(),
            activity_id: activity_id.to_owned(),
            request: self.request.clone(),
            code: pinned.code.clone(),
            artifacts,
            allowance: (self.assignment.allowance)(),
            is_read_only: self.control.settings.mode == Mode::ReadOnly,
        };
        self.store.wrap(run_id, "the prompt", task).await
    }

    /// For the report of an activity that this attempt did not start.
    async fn judge_earlier(&self, report: &Report, generation: u64, pinned: &Pinned) -> Verdict {
        let (attempt, known) = (self.request.attempt, earlier_message_count(&self.request));
        let exists =
            |attempt, generation| CallActivity::exists(self.store, self.activity_id(attempt, generation));
        let was_taken_in =
            known > report.earlier_messages && known >= report.earlier_messages + report.log.messages.len();
        if was_taken_in || report.run_id == self.assignment.run_id || exists(attempt, generation + 1).await {
            return Verdict::Skip;
        }
        if known != report.earlier_messages || !self.still_holds(report, pinned).await {
            return Verdict::SetAside;
        }
        let is_whole = match report.outcome.reply {
            Reply::Fatal(_) => false,
            Reply::Cancelled => report.timed_out,
            _ => !report.log.was_held_back,
        };
        // A failure is asked again, unless the earlier run had gone on to its next attempt.
        if is_whole && (report.is_answer() || exists(attempt.saturating_add(1), 0).await) {
            Verdict::Finish
        } else if report.log.can_go_on && report.outcome.can_go_on() && !report.log.was_held_back {
            Verdict::GoOn
        } else {
            Verdict::SetAside
        }
    }

    /// Whether what the agent read is the same in the files that the call would be given now.
    async fn still_holds(&self, report: &Report, pinned: &Pinned) -> bool {
        if report.base == pinned.code.state {
            return true;
        }
        let (workspace, mode) = (self.control.workspace.clone(), self.control.settings.mode);
        let mut footprint = report.outcome.footprint.clone();
        // No digest of the whole workspace as that agent saw it is known here.
        footprint.adapt_from_worker("unknown", mode);
        let check = move || !footprint.has_unseen_reads() && workspace.check(&footprint, mode).is_ok();
        tokio::task::spawn_blocking(check).await.unwrap_or(false)
    }

    /// Tells the run all that happened on the worker, and puts the edits in place.
    async fn take_in(&mut self, report: Report) -> Result<Outcome> {
        // A later step in the tree, or this one when it goes on, must find the edits as they were left.
        let commits_edits = self.assignment.has_own_worktree && !report.outcome.can_go_on();
        let Report { run_id, base, mut outcome, edits, log, .. } = report;
        let (name, source, supervisor) =
            (self.request.name(), &self.coordinator.source, &self.control.supervisor);
        // The run ends itself where a cap is reached, so these answers need no reading.
        let _ = (0..log.subagents).try_for_each(|_| supervisor.admit_subagent());
        for (model, usage) in &log.usage {
            model.iter().for_each(|model| supervisor.report(Progress::Model(model)));
            supervisor.report(Progress::Usage(*usage));
        }
        if log.was_held_back {
            let _ = supervisor.admit_subagent();
        }
        log.notices.iter().for_each(|notice| supervisor.report(Progress::Notice(notice)));
        if let Reply::Text(text) | Reply::Json(text) = &mut outcome.reply {
            let folder = |run_id: &str| format!("{ARTIFACTS}/{run_id}");
            *text = text.replace(&folder(&run_id), &folder(&self.assignment.run_id));
        }
        let context = self.control.tool_context(name);
        context.absorb(std::mem::take(&mut outcome.footprint));
        if let Some(edits) = edits {
            let set_aside = || source.set_aside(&edits, &self.assignment.run_id, name, self.store);
            match source.apply(base, &edits, name, commits_edits, self.control, self.store).await {
                Ok(left_out) if left_out.is_empty() => {}
                Ok(left_out) => {
                    let (files, branch) = (named_files(&left_out), set_aside().await?);
                    let notice = format!(
                        "subagent {name} did not replace {files}, which git ignores; its version is on the branch {branch}"
                    );
                    supervisor.report(Progress::Notice(&notice));
                }
                Err(cause) => {
                    let branch = set_aside().await?;
                    let mut failure =
                        format!("the edits of subagent {name} are on the branch {branch} only: {cause}");
                    if let Reply::Text(answer) | Reply::Json(answer) = &outcome.reply {
                        failure = format!("{failure}\n{answer}");
                    }
                    outcome = Outcome::failed(failure);
                }
            }
        }
        // Only now, or a resume could go on from messages whose edits are not here.
        log.messages.iter().for_each(|message| supervisor.report(Progress::Message(message)));
        for call in &log.begun_calls {
            supervisor.before_tool_call(call).await;
        }
        let earlier = self.request.earlier.get_or_insert_default();
        earlier.cut_off.extend(log.messages);
        earlier.begun_calls = log.begun_calls.into_iter().map(|call| call.id).collect();
        Ok(Outcome { footprint: context.footprint(), ..outcome })
    }
}
