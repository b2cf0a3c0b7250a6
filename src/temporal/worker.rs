//! Takes calls from a task queue, and runs each in a checkout of its run's code.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::pin::pin;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::activities::{
    ActivityContext, ActivityDefinitions, ActivityError, ActivityImplementer, ExecutableActivity,
};
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};
use tokio_util::sync::CancellationToken;

use super::checkouts::{Checkout, Checkouts};
use super::connection::{connect, explain};
use super::payloads::{Envelope, LARGEST_PAYLOAD, PayloadStore};
use super::protocol::{CallLog, Edits, HEARTBEAT_INTERVAL, Report, RunAgent, Task, earlier_message_count};
use super::supervisor::CallSupervisor;
use super::{Result, TemporalError, lock};
use crate::agent::tools::{Mode, ToolSettings, Workspace};
use crate::agent::{Agent, Control, Outcome, PromptForecast, Reply, Workers};

/// How long a cancelled agent has to stop its processes and say what it touched.
const GRACE: Duration = Duration::from_secs(4);

/// One process that runs other machines' agents.
pub struct Worker {
    pub workers: Workers,
    pub agent: Arc<dyn Agent>,
    pub tools: Arc<ToolSettings>,
    /// A folder in a clone of the runs' repository. It is fetched into, and its files are left alone.
    pub clone: PathBuf,
    /// Where the checkouts go.
    pub state_folder: PathBuf,
    pub max_parallel: usize,
    /// Gets a line for each call.
    pub log: Arc<dyn Fn(&str) + Send + Sync>,
}

pub struct CallRunner {
    worker: Worker,
    store: PayloadStore,
    checkouts: Checkouts,
    abandon: CancellationToken,
    /// The run whose call came last, and the prompts of its calls, so that those share a cache.
    forecast: Mutex<(String, Arc<PromptForecast>)>,
}

impl Worker {
    /// Serves until `drain` fires and the calls in flight are done. If `abandon` fires too, they
    /// are stopped, and go to other workers.
    pub async fn serve(self, drain: CancellationToken, abandon: CancellationToken) -> Result<()> {
        // A worker without its key would end every run that reached it.
        self.agent.check_model(None).map_err(TemporalError::Model)?;
        let checkouts = Checkouts::new(&self.clone, &self.state_folder)?;
        let Some(connected) = drain.run_until_cancelled(connect(&self.workers)).await else { return Ok(()) };
        let client = connected?.client;

        let slots = || FixedSizeSlotSupplier::new(self.max_parallel);
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots())
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
            .local_activity_task_slot_supplier(slots())
            .nexus_task_slot_supplier(slots());
        let (Workers { address, queue }, log) = (self.workers.clone(), self.log.clone());
        let (count, mode) = (self.max_parallel, self.tools.mode);
        let options = WorkerOptions::new(&queue)
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL / 2)
            // The default hashes the whole executable.
            .deployment_options(WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").into()))
            .register_activities(CallRunner {
                worker: self,
                store: PayloadStore::new(client.clone()),
                checkouts,
                abandon,
                forecast: Mutex::default(),
            });
        // Left on, the SDK tells the server about this machine and its cloud provider.
        let quiet = RuntimeOptions::builder()
            .disable_environment_info(true)
            .build()
            .map_err(TemporalError::WorkerFailed)?;
        let runtime = Runtime::from_current_tokio(quiet)
            .map_err(|error| TemporalError::WorkerFailed(explain(&error)))?;
        let mut worker = temporalio_sdk::Worker::new(&runtime, client, options.build())
            .map_err(|error| TemporalError::WorkerFailed(explain(&error)))?;

        log(&format!("serving the queue {queue} at {address}: {count} agents at once, in {mode} mode"));
        let (shut_down, mut running) = (worker.shutdown_handle(), pin!(worker.run()));
        let ended = match drain.run_until_cancelled(&mut running).await {
            Some(ended) => ended,
            None => {
                shut_down();
                running.await
            }
        };
        ended.map_err(|error| TemporalError::WorkerFailed(explain(&error)))
    }
}

impl ActivityImplementer for CallRunner {
    fn register_all(self: Arc<Self>, definitions: &mut ActivityDefinitions) {
        definitions.register_activity::<RunAgent>(self);
    }
}

impl ExecutableActivity for RunAgent {
    type Implementer = CallRunner;
    const REQUIRES_INSTANCE: bool = true;

    fn definition() -> Self {
        Self
    }

    /// An error is the worker's own trouble, and Temporal offers the call again.
    fn execute(
        runner: Option<Arc<CallRunner>>,
        context: ActivityContext,
        task: Envelope<Task>,
    ) -> BoxFuture<'static, Result<Envelope<Report>, ActivityError>> {
        async move {
            let runner = runner.ok_or_else(ActivityError::cancelled)?;
            let cancel = runner.abandon.child_token();
            let ended = tokio::select! {
                ended = runner.answer(task, &cancel) => ended,
                never = send_heartbeats(&context, &cancel) => match never {},
            };
            ended.map_err(|cause| {
                (runner.worker.log)(&format!("gave a call back: {cause}"));
                std::io::Error::other(cause.to_string()).into()
            })
        }
        .boxed()
    }
}

async fn send_heartbeats(context: &ActivityContext, cancel: &CancellationToken) -> std::convert::Infallible {
    loop {
        tokio::select! {
            () = context.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
            () = tokio::time::sleep(HEARTBEAT_INTERVAL) => drop(context.record_heartbeat(()).await),
        }
    }
}

impl CallRunner {
    async fn answer(&self, task: Envelope<Task>, cancel: &CancellationToken) -> Result<Envelope<Report>> {
        let (task, began) = (self.store.open(task).await?, Instant::now());
        let mut report = Report {
            run_id: task.run_id.clone(),
            base: task.code.state,
            earlier_messages: earlier_message_count(&task.request),
            outcome: Reply::Cancelled.into(),
            edits: None,
            log: CallLog::default(),
            timed_out: false,
        };
        if let Err(cause) = self.check_model(&task) {
            report.outcome = Reply::Fatal(cause).into();
        } else if let Some(checkout) =
            cancel.run_until_cancelled(self.checkouts.take(&task, &self.store)).await
        {
            let checkout = checkout?;
            self.run(&task, checkout.workspace(&task), cancel, &mut report).await;
            report.edits = self.collect_edits(&task, checkout, &mut report.outcome).await;
        }
        if self.abandon.is_cancelled() && report.outcome.reply == Reply::Cancelled {
            return Err(TemporalError::WorkerAbandoned);
        }
        let (run_id, seconds) = (&task.run_id, began.elapsed().as_secs_f64());
        (self.worker.log)(&format!("{run_id} {} ({seconds:.1} s): {}", task.request.name(), ending(&report)));

        drop_unusable_messages(&task, &mut report);
        let wrapped = self.store.wrap(run_id, "the agent's answer", report).await;
        self.store.forget_what_is_stored();
        wrapped
    }

    fn check_model(&self, task: &Task) -> Result<(), String> {
        let (agent, model) = (&self.worker.agent, task.request.setup.chosen_model());
        agent.check_model(model)?;
        task.allowance.cost.map_or(Ok(()), |_| agent.check_price(model))
    }

    fn forecast_with(&self, task: &Task) -> Arc<PromptForecast> {
        let mut latest = lock(&self.forecast);
        if latest.0 != task.run_id {
            *latest = (task.run_id.clone(), Arc::default());
        }
        latest.1.add(&task.request);
        latest.1.clone()
    }

    async fn run(&self, task: &Task, workspace: Workspace, cancel: &CancellationToken, report: &mut Report) {
        let (agent, request) = (&self.worker.agent, &task.request);
        let mode = if task.is_read_only { Mode::ReadOnly } else { self.worker.tools.mode };
        // Each call has a clock and MCP servers of its own.
        let tools = Arc::new(ToolSettings { mode, ..self.worker.tools.for_run() });
        let (client, can_go_on) = (self.store.client.clone(), agent.can_go_on(request.setup.chosen_model()));
        let supervisor = Arc::new(CallSupervisor::new(
            client,
            task,
            tools.gate.clone(),
            self.forecast_with(task),
            can_go_on,
        ));
        let control =
            Control::new(cancel.child_token(), Arc::new(workspace), tools.clone(), supervisor.clone());
        // Left to Temporal, a crash would be paid for again on every retry.
        let crashed = |_| Outcome::failed(format_args!("subagent {} crashed", request.name()));
        let running = AssertUnwindSafe(async { agent.run(request, &control).await }).catch_unwind();
        let mut running = Box::pin(running.map(|ended| ended.unwrap_or_else(crashed)));
        let limit = request.setup.timeout;
        let ended = tokio::select! {
            biased;
            outcome = &mut running => Some(outcome),
            () = cancel.cancelled() => None,
            () = tools.gate.clock().sleep(limit.unwrap_or_default()), if limit.is_some() => None,
        };
        report.timed_out = ended.is_none() && !cancel.is_cancelled();
        report.outcome = match ended {
            Some(outcome) => outcome,
            None => {
                control.cancel.cancel();
                tokio::time::timeout(GRACE, &mut running).await.unwrap_or_else(|_| Reply::Cancelled.into())
            }
        };
        drop(running);
        tools.mcp.shut_down().await;
        control.workspace.wait_until_quiet().await;
        report.outcome.footprint.merge(control.workspace.finish_step().await);
        report.log = supervisor.take_log();
        // An agent need not report as it goes.
        let unreported =
            std::mem::take(&mut report.outcome.transcript).into_iter().skip(report.log.messages.len());
        report.log.messages.extend(unreported);
    }

    /// Edits that cannot be sent stay on this machine, and the call fails with their place.
    async fn collect_edits(&self, task: &Task, checkout: Checkout, outcome: &mut Outcome) -> Option<Edits> {
        if !outcome.footprint.wrote {
            self.checkouts.give_back(checkout, false);
            return None;
        }
        let send = async {
            let Some((edited, pack)) = checkout.edits(&task.code).await? else { return Ok(None) };
            Ok::<_, TemporalError>(Some(Edits {
                edited,
                pack: self.store.send(&task.run_id, "the edits", &pack).await?,
            }))
        };
        match send.await {
            Ok(edits) => {
                self.checkouts.give_back(checkout, true);
                edits
            }
            Err(cause) => {
                let (name, place) = (task.request.name(), self.checkouts.keep(checkout));
                let (place, worker) = (place.display(), self.store.client.connection().identity());
                *outcome = Outcome::failed(format_args!(
                    "the work of subagent {name} stays in {place} on the worker {worker}: {cause}"
                ));
                None
            }
        }
    }
}

fn ending(report: &Report) -> &str {
    match &report.outcome.reply {
        Reply::Text(_) | Reply::Json(_) => "done",
        Reply::Failed(cause) | Reply::Fatal(cause) | Reply::SchemaUnmet { cause, .. } => {
            cause.lines().next().unwrap_or_default()
        }
        Reply::Cancelled if report.timed_out => "timed out",
        Reply::Cancelled if report.log.met_cap => "stopped at a cap",
        Reply::Cancelled => "cancelled",
    }
}

/// The run would go on from any messages of a call that was cut off. And an answer matters more
/// than the record of how it came about, unless a thread needs that record.
fn drop_unusable_messages(task: &Task, report: &mut Report) {
    let is_too_large =
        serde_json::to_vec(&report.log.messages).is_ok_and(|json| json.len() > LARGEST_PAYLOAD / 2);
    if is_too_large && task.request.earlier.as_ref().is_some_and(|earlier| earlier.thread.is_some()) {
        report.outcome = Outcome::failed(TemporalError::TooLarge("the thread's conversation".into()));
    }
    if is_too_large || report.outcome.can_go_on() && !report.log.can_go_on {
        report.log = CallLog {
            messages: Vec::new(),
            begun_calls: Vec::new(),
            can_go_on: false,
            met_cap: false,
            ..std::mem::take(&mut report.log)
        };
    }
}
