//! Takes calls from a task queue, and runs each in a checkout of its run's code.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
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
use super::edits::{self, Gathered};
use super::parcel::{Envelope, Post};
use super::protocol::{Edits, HEARTBEAT_INTERVAL, Report, RunAgent, Task};
use super::{Result, lock, off_thread};
use crate::agent::tools::{Footprint, Mode, ToolSettings, Workspace};
use crate::agent::{Agent, Allowance, Control, Outcome, Progress, Reply, Supervisor, Usage, Workers};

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

pub struct Service {
    worker: Worker,
    post: Post,
    checkouts: Checkouts,
    abandon: CancellationToken,
}

impl Worker {
    /// Serves until `drain` fires and the calls in flight are done. If `abandon` fires too, they
    /// are stopped, and go to other workers.
    pub async fn serve(self, drain: CancellationToken, abandon: CancellationToken) -> Result<()> {
        // A worker without its key would end every run that reached it.
        self.agent.check_model(None)?;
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
            .register_activities(Service {
                worker: self,
                post: Post::new(client.clone()),
                checkouts,
                abandon,
            });
        // Left on, the SDK tells the server about this machine and its cloud provider.
        let quiet = RuntimeOptions::builder().disable_environment_info(true).build()?;
        let runtime = Runtime::from_current_tokio(quiet).map_err(|error| explain(&error))?;
        let mut worker = temporalio_sdk::Worker::new(&runtime, client, options.build())
            .map_err(|error| explain(&error))?;

        log(&format!("serving the queue {queue} at {address}: {count} agents at once, in {mode} mode"));
        let (shut_down, mut running) = (worker.shutdown_handle(), pin!(worker.run()));
        let ended = match drain.run_until_cancelled(&mut running).await {
            Some(ended) => ended,
            None => {
                shut_down();
                running.await
            }
        };
        ended.map_err(|error| format!("the worker stopped: {}", explain(&error)))
    }
}

impl ActivityImplementer for Service {
    fn register_all(self: Arc<Self>, definitions: &mut ActivityDefinitions) {
        definitions.register_activity::<RunAgent>(self);
    }
}

impl ExecutableActivity for RunAgent {
    type Implementer = Service;
    const REQUIRES_INSTANCE: bool = true;

    fn definition() -> Self {
        Self
    }

    /// An error is the worker's own trouble, and Temporal offers the call again.
    fn execute(
        service: Option<Arc<Service>>,
        context: ActivityContext,
        task: Envelope<Task>,
    ) -> BoxFuture<'static, Result<Envelope<Report>, ActivityError>> {
        async move {
            let service = service.ok_or_else(ActivityError::cancelled)?;
            let cancel = service.abandon.child_token();
            let ended = tokio::select! {
                ended = service.answer(task, &cancel) => ended,
                never = keep_in_touch(&context, &cancel) => match never {},
            };
            ended.map_err(|cause| {
                (service.worker.log)(&format!("gave a call back: {cause}"));
                std::io::Error::other(cause).into()
            })
        }
        .boxed()
    }
}

async fn keep_in_touch(context: &ActivityContext, cancel: &CancellationToken) -> std::convert::Infallible {
    loop {
        tokio::select! {
            () = context.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
            () = tokio::time::sleep(HEARTBEAT_INTERVAL) => drop(context.record_heartbeat(()).await),
        }
    }
}

impl Service {
    async fn answer(&self, task: Envelope<Task>, cancel: &CancellationToken) -> Result<Envelope<Report>> {
        let (task, began) = (self.post.open(task).await?, Instant::now());
        let tally = Arc::new(Tally::new(task.allowance));
        let (mut outcome, mut edits, mut timed_out) = (Reply::Cancelled.into(), None, false);
        if let Some(checkout) = cancel.run_until_cancelled(self.checkouts.take(&task, &self.post)).await {
            let checkout = checkout?;
            (outcome, timed_out) = self.run(&task, checkout.workspace(&task), &tally, cancel).await;
            edits = self.collect_edits(&task, checkout, &mut outcome).await;
        }
        if self.abandon.is_cancelled() && outcome.reply == Reply::Cancelled {
            return Err("the worker was stopped".into());
        }
        let ending = match &outcome.reply {
            Reply::Text(_) | Reply::Json(_) => "done",
            Reply::Failed(cause) | Reply::Fatal(cause) | Reply::SchemaUnmet { cause, .. } => {
                cause.lines().next().unwrap_or_default()
            }
            Reply::Cancelled if timed_out => "timed out",
            Reply::Cancelled => "cancelled",
        };
        let (run_id, seconds) = (&task.run_id, began.elapsed().as_secs_f64());
        (self.worker.log)(&format!("{run_id} {} ({seconds:.1} s): {ending}", task.request.name()));

        // The answer matters more than the record of how it came about.
        if serde_json::to_vec(&outcome).is_ok_and(|json| json.len() > super::parcel::LARGEST_PARCEL / 2) {
            outcome.transcript.clear();
        }
        let (subagents, was_held_back) = (tally.subagents.load(Relaxed), tally.was_held_back.load(Relaxed));
        let base = task.code.state.clone();
        let report =
            Report { run_id: run_id.clone(), base, outcome, edits, subagents, was_held_back, timed_out };
        let sealed = self.post.seal(run_id, "the agent's answer", report).await;
        self.post.forget_what_is_stored();
        sealed
    }

    /// With the outcome, whether the time limit ended it.
    async fn run(
        &self,
        task: &Task,
        workspace: Workspace,
        tally: &Arc<Tally>,
        cancel: &CancellationToken,
    ) -> (Outcome, bool) {
        let (agent, request) = (&self.worker.agent, &task.request);
        if let Err(cause) = agent.check_model(request.setup.model.as_deref()) {
            return (Reply::Fatal(cause).into(), false);
        }
        let mode = if task.is_read_only { Mode::ReadOnly } else { self.worker.tools.mode };
        let control = Control::new(
            cancel.child_token(),
            Arc::new(workspace),
            Arc::new(ToolSettings { mode, ..(*self.worker.tools).clone() }),
            tally.clone(),
        );
        // Left to Temporal, a crash would be paid for again on every retry.
        let mut running = Box::pin(async {
            let Ok(outcome) = AssertUnwindSafe(agent.run(request, &control)).catch_unwind().await else {
                let crashed = Outcome::failed(format_args!("subagent {} crashed", request.name()));
                return Outcome { footprint: unknown_footprint(), ..crashed };
            };
            outcome
        });
        let in_time = tokio::time::timeout(request.setup.timeout.unwrap_or(Duration::MAX), &mut running);
        let ended = cancel.run_until_cancelled(in_time).await;
        let timed_out = matches!(ended, Some(Err(_)));
        let outcome = match ended {
            Some(Ok(outcome)) => outcome,
            _ => {
                control.cancel.cancel();
                tokio::time::timeout(GRACE, &mut running).await.unwrap_or_else(|_| Outcome {
                    usage: *lock(&tally.usage),
                    footprint: unknown_footprint(),
                    ..Reply::Cancelled.into()
                })
            }
        };
        drop(running);
        control.workspace.wait_until_quiet().await;
        (outcome, timed_out)
    }

    /// Edits that cannot be sent stay on this machine, and the call fails with their place.
    async fn collect_edits(&self, task: &Task, checkout: Checkout, outcome: &mut Outcome) -> Option<Edits> {
        if !outcome.footprint.wrote {
            self.checkouts.give_back(checkout, false);
            return None;
        }
        let (git, code, write_log) = (checkout.git.clone(), task.code.clone(), checkout.write_log());
        let send = async {
            let gather = move || {
                let written = std::fs::read(write_log).map_err(|error| error.to_string())?;
                edits::gather(&git, &code.state, &code.subfolder, &written)
            };
            let Some(Gathered { state, everything, tip, pack }) = off_thread(gather).await? else {
                return Ok(None);
            };
            let pack = self.post.send(&task.run_id, "the edits", &pack).await?;
            Ok::<_, String>(Some(Edits { state, everything, tip, pack }))
        };
        match send.await {
            Ok(edits) => {
                self.checkouts.give_back(checkout, true);
                edits
            }
            Err(cause) => {
                let (name, place) = (task.request.name(), self.checkouts.keep(checkout));
                let worker = self.post.client.connection().identity();
                outcome.reply = Reply::Failed(format!(
                    "error: the work of subagent {name} stays in {} on the worker {worker}: {cause}",
                    place.display()
                ));
                None
            }
        }
    }
}

/// For an agent that could not say what it touched.
fn unknown_footprint() -> Footprint {
    let mut footprint = Footprint::default();
    footprint.wrote = true;
    footprint
}

/// Holds one call to what was left of its run's caps.
struct Tally {
    allowance: Allowance,
    usage: Mutex<Usage>,
    subagents: AtomicU64,
    was_held_back: AtomicBool,
}

impl Tally {
    fn new(allowance: Allowance) -> Self {
        let (usage, subagents, was_held_back) = Default::default();
        Self { allowance, usage, subagents, was_held_back }
    }
}

impl Supervisor for Tally {
    fn report(&self, progress: Progress<'_>) {
        if let Progress::Usage(usage) = progress {
            *lock(&self.usage) += usage;
        }
    }

    fn admit_subagent(&self) -> Result<()> {
        let below_cap = |count: u64| (count < self.allowance.agents).then_some(count + 1);
        let flag = if self.allowance.tokens.is_some_and(|left| lock(&self.usage).total() >= left) {
            "--max-tokens"
        } else if self.subagents.fetch_update(Relaxed, Relaxed, below_cap).is_err() {
            "--max-agents"
        } else {
            return Ok(());
        };
        self.was_held_back.store(true, Relaxed);
        Err(format!("the run has reached its {flag} cap"))
    }
}
