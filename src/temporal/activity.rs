//! The activity that carries one call to a worker, as the coordinator starts and follows it.

use std::time::Duration;

use temporalio_client::errors::{ActivityResultError, StartActivityError};
use temporalio_client::tonic::Code as RpcCode;
use temporalio_client::{
    ActivityCancelOptions, ActivityHandle, ActivityIdReusePolicy, ActivityStartOptions, Client,
    PendingActivityState, RetryPolicy,
};
use temporalio_common::error::IncomingError;

use super::connection::explain;
use super::payloads::{Envelope, PayloadStore};
use super::protocol::{HEARTBEAT_TIMEOUT, Report, RunAgent, Task};
use super::{Result, TemporalError, pause};
use crate::agent::{Assignment, Control, Progress, Reply};

/// How many workers may be lost over one call, or unable to set it up.
const MOST_ATTEMPTS: u32 = 5;
/// It ends the calls of a run that was killed and never resumed.
const LONGEST_CALL: Duration = Duration::from_secs(7 * 24 * 3600);
const FIRST_LOOK: Duration = Duration::from_secs(5);
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(60);

pub struct CallActivity<'a> {
    handle: ActivityHandle<Client, RunAgent>,
    store: &'a PayloadStore,
    /// The agent's.
    name: &'a str,
    /// False if an earlier run, or an attempt that was restarted, had started it.
    pub is_new: bool,
}

pub enum ActivityEnd {
    Reported(Box<Report>),
    /// No worker has reported.
    Unreported(Reply),
}

impl<'a> CallActivity<'a> {
    /// Starts the activity of this id, or attaches to it.
    pub async fn start(
        store: &'a PayloadStore,
        queue: &str,
        id: &str,
        name: &'a str,
        task: Envelope<Task>,
    ) -> Result<Self> {
        let options = ActivityStartOptions::with_schedule_to_close_timeout(queue, id, LONGEST_CALL)
            .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(
                RetryPolicy::builder().maximum_attempts(MOST_ATTEMPTS).backoff_coefficient(1.5).build(),
            )
            .summary(name[..name.floor_char_boundary(50)].to_owned());
        let (handle, is_new) = match store.client.start_activity(RunAgent, task, options.build()).await {
            Ok(handle) => (handle, true),
            Err(StartActivityError::AlreadyStarted { run_id, .. }) => {
                // Its run may have been killed while it was paused.
                pause::clear_marker(&store.client, id).await;
                (store.client.get_activity_handle(RunAgent, id, Some(run_id)), false)
            }
            Err(error) => return Err(TemporalError::NotTaken(explain(&error))),
        };
        Ok(Self { handle, store, name, is_new })
    }

    pub async fn exists(store: &PayloadStore, id: String) -> bool {
        store.client.get_activity_handle(RunAgent, id, None).describe(Default::default()).await.is_ok()
    }

    /// Waits for the end. A cancelled call is waited for too: it may have edits to return.
    pub async fn follow(&self, control: &Control, assignment: &Assignment) -> Result<ActivityEnd> {
        let pass_on_cancellation = async {
            control.cancel.run_until_cancelled(self.show_progress(control)).await;
            // It fails if the activity has just ended, or if waiting for it is about to fail too.
            let _ = self.handle.cancel(ActivityCancelOptions::default()).await;
            std::future::pending().await
        };
        let pauses = assignment.is_paused.clone();
        tokio::select! {
            ended = self.end(control) => ended,
            never = pass_on_cancellation => never,
            never = pause::mirror_pauses(&self.store.client, self.handle.activity_id(), pauses) => match never {},
        }
    }

    async fn end(&self, control: &Control) -> Result<ActivityEnd> {
        let name = self.name;
        let reply = loop {
            break match self.handle.result().await {
                Ok(report) => return Ok(ActivityEnd::Reported(Box::new(self.store.open(report).await?))),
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
                ) => Reply::Failed(format!("subagent {name} lost its worker, up to {MOST_ATTEMPTS} times")),
                Err(ActivityResultError::ActivityFailed(error)) => {
                    Reply::Fatal(format!("no worker could run subagent {name}: {}", error.failure().message))
                }
                Err(error) => {
                    return Err(TemporalError::LostTrack { name: name.to_owned(), cause: explain(&error) });
                }
            };
        };
        Ok(ActivityEnd::Unreported(reply))
    }

    /// Tells the card where a slow call is. It never returns.
    async fn show_progress(&self, control: &Control) {
        let (mut wait, mut shown) = (FIRST_LOOK, String::new());
        loop {
            tokio::time::sleep(wait).await;
            wait = LONGEST_BETWEEN_LOOKS.min(wait * 2);
            let Ok(activity) = self.handle.describe(Default::default()).await else { continue };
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
}
