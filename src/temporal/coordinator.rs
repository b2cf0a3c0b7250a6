//! The agent that sends each call to a worker, and brings the answer and the edits home.

use std::collections::BTreeMap;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use temporalio_client::errors::{ActivityResultError, StartActivityError};
use temporalio_client::tonic::Code as RpcCode;
use temporalio_client::{
    ActivityCancelOptions, ActivityHandle, ActivityIdReusePolicy, ActivityStartOptions, Client,
    PendingActivityState, RetryPolicy,
};
use temporalio_common::error::IncomingError;
use tokio::sync::OnceCell;

use super::connection::{connect, explain};
use super::parcel::Post;
use super::protocol::{HEARTBEAT_TIMEOUT, Report, RunAgent, Task};
use super::source::{Pinned, Source};
use super::{Result, digest};
use crate::agent::tools::Mode;
use crate::agent::{Agent, Assignment, Control, Outcome, Progress, Reply, Request, Running, Workers};

/// How many workers may be lost over one call, or unable to set it up.
const MOST_ATTEMPTS: u32 = 5;
/// It ends the calls of a run that was killed and never resumed.
const LONGEST_CALL: Duration = Duration::from_secs(7 * 24 * 3600);
const FIRST_LOOK: Duration = Duration::from_secs(5);
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(60);

/// An [`Agent`] whose calls run on [`super::Worker`]s. It connects at the first call.
pub struct Coordinator {
    workers: Workers,
    model: Option<String>,
    source: Source,
    post: OnceCell<Result<Post>>,
}

/// How one activity ended.
enum Ended {
    Reported(Box<Report>),
    /// With no report from a worker.
    Otherwise(Reply),
}

impl Agent for Coordinator {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            self.call(request, control).await.unwrap_or_else(|cause| Reply::Fatal(cause).into())
        })
    }
}

impl Coordinator {
    /// `workspace` is the runs' own. Calls that name no model use `model`, or else the worker's.
    pub fn new(workers: Workers, workspace: &Path, model: Option<String>) -> Result<Self> {
        Ok(Self { workers, model, source: Source::new(workspace)?, post: OnceCell::new() })
    }

    async fn call(&self, request: &Request, control: &Control) -> Result<Outcome> {
        let assignment =
            control.supervisor.assignment().ok_or("only a workflow's calls can go to workers")?;
        let prepare = async {
            let post = self.post(control).await?;
            Ok::<_, String>((post, self.source.pin(&control.workspace, &assignment.run_id, post).await?))
        };
        let Some(prepared) = control.cancel.run_until_cancelled(prepare).await else {
            return Ok(Reply::Cancelled.into());
        };
        let (post, pinned) = prepared?;
        let id_of = |attempt: u32, generation: u64| {
            let key = digest(format!("{} {attempt} {}", self.workers.queue, assignment.identity));
            format!("kinflow-{key}-{generation}")
        };

        // An activity of an earlier run is used if it can be. If not, the call gets the next id, which
        // a later resume finds in the same way.
        for generation in 0u64.. {
            if control.cancel.is_cancelled() {
                break;
            }
            let id = id_of(request.attempt, generation);
            let task = match self.task(request, control, assignment, &pinned, post).await {
                Ok(task) => post.seal(&assignment.run_id, "the prompt", task).await,
                Err(cause) => Err(cause),
            };
            let task = match task {
                Ok(task) => task,
                Err(cause) => return Ok(Outcome::failed(cause)),
            };
            let options = self.options(&id, request);
            let (handle, is_new) = match post.client.start_activity(RunAgent, task, options).await {
                Ok(handle) => (handle, true),
                Err(StartActivityError::AlreadyStarted { run_id, .. }) => {
                    (post.client.get_activity_handle(RunAgent, id, Some(run_id)), false)
                }
                Err(error) => return Err(format!("Temporal did not take a call: {}", explain(&error))),
            };
            match self.follow(&handle, request, control, post).await? {
                Ended::Otherwise(reply) if is_new => return Ok(reply.into()),
                Ended::Otherwise(_) => {}
                Ended::Reported(mut report) => {
                    report.outcome.footprint.bring_home(&pinned.whole_digest, control.settings.mode);
                    // A failure is asked again, unless the earlier run had gone on to its next attempt.
                    let is_settled = is_new
                        || matches!(report.outcome.reply, Reply::Text(_) | Reply::Json(_))
                        || exists(id_of(request.attempt.saturating_add(1), 0), post).await;
                    if is_new || is_settled && self.still_holds(&report, &pinned, control).await {
                        return self.accept(*report, request, control, assignment, post).await;
                    }
                    if let Some(edits) = report.edits.map(Arc::new) {
                        let branch =
                            self.source.set_aside(&edits, &report.run_id, request.name(), post).await?;
                        say(control, &format!("an earlier run's unfinished work is on the branch {branch}"));
                    }
                }
            }
        }
        Ok(Reply::Cancelled.into())
    }

    async fn post(&self, control: &Control) -> Result<&Post> {
        let connect = || async {
            let connected = connect(&self.workers).await?;
            if !connected.has_workers {
                let Workers { address, queue } = &self.workers;
                say(
                    control,
                    &format!("no worker yet; start `kinflow worker --temporal {address} --queue {queue}`"),
                );
            }
            Ok(Post::new(connected.client))
        };
        self.post.get_or_init(connect).await.as_ref().map_err(String::clone)
    }

    async fn task(
        &self,
        request: &Request,
        control: &Control,
        assignment: &Assignment,
        pinned: &Pinned,
        post: &Post,
    ) -> Result<Task> {
        let mut artifacts = BTreeMap::new();
        for path in &assignment.artifacts {
            let content = tokio::fs::read(self.source.workspace.join(path)).await;
            let content = content.map_err(|error| format!("cannot read {path}: {error}"))?;
            artifacts.insert(path.clone(), post.send(&assignment.run_id, path, &content).await?);
        }
        let mut request = request.clone();
        if request.setup.model.is_none() && self.model.is_some() {
            Arc::make_mut(&mut request.setup).model = self.model.clone();
        }
        Ok(Task {
            run_id: assignment.run_id.clone(),
            request,
            code: pinned.code.clone(),
            artifacts,
            allowance: assignment.allowance,
            is_read_only: control.settings.mode == Mode::ReadOnly,
        })
    }

    fn options(&self, id: &str, request: &Request) -> ActivityStartOptions {
        let name = request.name();
        ActivityStartOptions::with_schedule_to_close_timeout(&self.workers.queue, id, LONGEST_CALL)
            .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(
                RetryPolicy::builder().maximum_attempts(MOST_ATTEMPTS).backoff_coefficient(1.5).build(),
            )
            .summary(name[..name.floor_char_boundary(50)].to_owned())
            .build()
    }

    /// Waits for an activity to end. A cancelled one is waited for too: it may have edits to return.
    async fn follow(
        &self,
        handle: &ActivityHandle<Client, RunAgent>,
        request: &Request,
        control: &Control,
        post: &Post,
    ) -> Result<Ended> {
        let mut watching = pin!(async {
            control.cancel.run_until_cancelled(show_progress(handle, control)).await;
            // It fails if the activity has just ended, or if waiting for it is about to fail too.
            let _ = handle.cancel(ActivityCancelOptions::default()).await;
            std::future::pending().await
        });
        loop {
            let ended = tokio::select! { ended = handle.result() => ended, ended = &mut watching => ended };
            let name = request.name();
            let reply = match ended {
                Ok(report) => return Ok(Ended::Reported(Box::new(post.open(report).await?))),
                Err(ActivityResultError::Rpc(status))
                    if matches!(status.code(), RpcCode::Cancelled | RpcCode::DeadlineExceeded) =>
                {
                    continue;
                }
                Err(ActivityResultError::Cancelled { .. } | ActivityResultError::Terminated) => {
                    Reply::Cancelled
                }
                Err(_) if control.cancel.is_cancelled() => Reply::Cancelled,
                Err(
                    ActivityResultError::TimedOut(_)
                    | ActivityResultError::ActivityFailed(IncomingError::Timeout(_)),
                ) => Reply::Failed(format!(
                    "error: subagent {name} lost its worker, up to {MOST_ATTEMPTS} times"
                )),
                Err(ActivityResultError::ActivityFailed(error)) => {
                    Reply::Fatal(format!("no worker could run subagent {name}: {}", error.failure().message))
                }
                Err(error) => {
                    return Err(format!("Temporal lost track of subagent {name}: {}", explain(&error)));
                }
            };
            return Ok(Ended::Otherwise(reply));
        }
    }

    /// Whether a report that an earlier run never collected answers the call as it is made now.
    async fn still_holds(&self, report: &Report, pinned: &Pinned, control: &Control) -> bool {
        let is_whole = match report.outcome.reply {
            Reply::Fatal(_) => false,
            Reply::Cancelled => report.timed_out,
            _ => !report.was_held_back,
        };
        if !is_whole || report.base == pinned.code.state {
            return is_whole;
        }
        // The digest that stands for unseen reads is of today's files, which that agent did not see.
        let (workspace, mut footprint) = (control.workspace.clone(), report.outcome.footprint.clone());
        let mode = control.settings.mode;
        footprint.bring_home("unknown", mode);
        let check = tokio::task::spawn_blocking(move || workspace.check(&footprint, mode));
        matches!(check.await, Ok(Ok(())))
    }

    async fn accept(
        &self,
        report: Report,
        request: &Request,
        control: &Control,
        assignment: &Assignment,
        post: &Post,
    ) -> Result<Outcome> {
        let Report { run_id, base, mut outcome, edits, subagents, was_held_back, timed_out } = report;
        // The supervisor ends the run where a cap is reached, so its answers need no reading here.
        let supervisor = &control.supervisor;
        let _ = (0..subagents).try_for_each(|_| supervisor.admit_subagent());
        supervisor.report(Progress::Usage(outcome.usage));
        if was_held_back {
            let _ = supervisor.admit_subagent();
        }
        if let Reply::Text(text) | Reply::Json(text) = &mut outcome.reply
            && run_id != assignment.run_id
        {
            let folder = |run_id: &str| format!(".kin/artifacts/{run_id}");
            *text = text.replace(&folder(&run_id), &folder(&assignment.run_id));
        }
        if let Some(edits) = edits {
            let (name, edits) = (request.name(), Arc::new(edits));
            if let Err(cause) = self.source.take_in(base, &edits, name, control, assignment, post).await {
                let branch = self.source.set_aside(&edits, &assignment.run_id, name, post).await?;
                let failure =
                    format!("error: the edits of subagent {name} are on the branch {branch} only: {cause}");
                outcome.reply = Reply::Failed(match outcome.reply {
                    Reply::Text(answer) | Reply::Json(answer) => format!("{failure}\n{answer}"),
                    _ => failure,
                });
            }
        }
        if timed_out {
            control.cancel.cancel();
        }
        Ok(outcome)
    }
}

async fn exists(id: String, post: &Post) -> bool {
    post.client.get_activity_handle(RunAgent, id, None).describe(Default::default()).await.is_ok()
}

fn say(control: &Control, text: &str) {
    control.supervisor.report(Progress::Waiting { delay: Duration::ZERO, cause: text });
}

/// Tells the card where a slow call is. It never returns.
async fn show_progress(handle: &ActivityHandle<Client, RunAgent>, control: &Control) {
    let (mut pause, mut shown) = (FIRST_LOOK, String::new());
    loop {
        tokio::time::sleep(pause).await;
        pause = LONGEST_BETWEEN_LOOKS.min(pause * 2);
        let Ok(activity) = handle.describe(Default::default()).await else { continue };
        let line = match (activity.run_state(), activity.last_worker_identity(), activity.attempt()) {
            (PendingActivityState::Started, Some(worker), ..=1) => format!("on the worker {worker}"),
            (PendingActivityState::Started, Some(worker), _) => format!("moved to the worker {worker}"),
            (PendingActivityState::Scheduled, ..) => "waiting for a worker".to_owned(),
            _ => continue,
        };
        if line != shown {
            control.supervisor.report(Progress::ToolCall(&line));
            shown = line;
        }
    }
}
