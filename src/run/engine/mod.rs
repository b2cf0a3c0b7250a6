//! The loop between the interpreter and the steps.
//!
//! It takes no task per step. All that can be done without waiting is done in [`Engine::work`],
//! where the results that are ready go to the journal in one write before the script sees any.

mod dispatch;
mod script;
mod steering;

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedReceiver;

use super::artifacts::Artifacts;
use super::budget::Cap;
use super::call::{Call, FinishedCall};
use super::control::Inbox;
use super::ending::{EndOfRun, Ending};
use super::executor::{Executor, Report, RunningStep};
use super::intake::Intake;
use super::recorder::Recorder;
use super::replay::Replay;
use super::turns::Turns;
use super::watch::{RunMonitor, TICK};
use super::worktrees::TreeMark;
use super::{Event, Outcome};
use crate::agent::tools::ClockHold;
use crate::agent::{Message, Reply};
use crate::exec::{CallId, Effect, Machine, Stop};

/// How long a busy run keeps its thread from other runs and from its agents' connections.
const SLICE_MS: u64 = 20;
/// How many quick actions go by between two readings of the clock.
const ACTIONS_PER_CHECK: u32 = 64;

pub struct Engine<'a> {
    pub recorder: Recorder,
    executor: Arc<Executor>,
    watch: Arc<RunMonitor>,
    machine: Machine,
    script: ScriptState,
    effects: Vec<Effect>,
    intake: Intake<'a>,
    artifacts: Artifacts,
    replay: Option<Replay>,
    /// The worktree of the call that was replayed last. The script waits until it is this run's.
    tree_to_take_over: Option<TreeMark>,

    /// Calls that wait for a permit.
    queue: VecDeque<Call>,
    /// Questions, which need none.
    questions: VecDeque<Call>,
    queued_bytes: usize,
    turns: Turns,
    /// The messages so far of each thread that has had a live call.
    threads: HashMap<String, Vec<Message>>,
    max_parallel: usize,
    permits_taken: usize,
    has_started_a_step: bool,
    running: HashMap<CallId, Arc<RunningStep>>,
    steps: FuturesUnordered<BoxFuture<'static, FinishedCall>>,
    reports: UnboundedReceiver<Report>,
    /// Results in the order of the journal, which the script has yet to see.
    results: VecDeque<StepResult>,
    /// How many of `results`, from the front, the kernel has.
    written_results: usize,

    inbox: Inbox,
    next_inbox_ms: u64,
    awaits_approval: bool,
    /// Set while a person has the run paused.
    pause: Option<ClockHold>,
    /// Set until a person has said whether to go on.
    reached_cap: Option<Cap>,
    ending: Option<Ending>,
    stop: Option<Box<Stop>>,
}

pub struct EngineParts<'a> {
    pub executor: Executor,
    pub reports: UnboundedReceiver<Report>,
    pub machine: Machine,
    pub intake: Intake<'a>,
    pub artifacts: Artifacts,
    pub replay: Option<Replay>,
    pub recorder: Recorder,
    pub inbox: Inbox,
}

#[derive(PartialEq, Eq)]
enum ScriptState {
    Ready,
    /// It has more to run, and has let the engine do other work first.
    Yielded,
    Idle,
}

struct StepResult {
    id: CallId,
    reply: Reply,
    exit_code: Option<i32>,
}

impl<'a> Engine<'a> {
    pub fn new(parts: EngineParts<'a>) -> Self {
        let EngineParts { executor, reports, machine, intake, artifacts, replay, recorder, inbox } = parts;
        Self {
            recorder,
            watch: executor.watch.clone(),
            machine,
            script: ScriptState::Ready,
            effects: Vec::new(),
            intake,
            artifacts,
            replay,
            tree_to_take_over: None,
            queue: VecDeque::new(),
            questions: VecDeque::new(),
            queued_bytes: 0,
            turns: Turns::default(),
            threads: HashMap::new(),
            max_parallel: executor.budget.caps().max_parallel.max(1),
            permits_taken: 0,
            has_started_a_step: false,
            running: HashMap::new(),
            steps: FuturesUnordered::new(),
            reports,
            results: VecDeque::new(),
            written_results: 0,
            inbox,
            next_inbox_ms: TICK.as_millis() as u64,
            awaits_approval: false,
            pause: None,
            reached_cap: None,
            ending: None,
            stop: None,
            executor: Arc::new(executor),
        }
    }

    /// Runs the script until the run has its ending.
    pub async fn run(&mut self) {
        self.check_limits();
        while self.ending.is_none() {
            if let Some(cap) = self.reached_cap {
                self.ask_at_cap(cap).await;
            } else if self.pause.is_some() {
                self.wait().await;
            } else if let Some(mark) = self.tree_to_take_over.take() {
                self.take_over(&mark).await;
            } else {
                self.work_or_wait().await;
            }
        }
    }

    async fn work_or_wait(&mut self) {
        // Even after a bug of ours, agents must be stopped and their work accounted for.
        let Ok(has_more) = catch_unwind(AssertUnwindSafe(|| self.work())) else {
            let message = "kinflow hit a bug of its own while it ran the script; please report it";
            return self.end(Ending::Fatal(message.into()));
        };
        if self.must_interrupt_work() {
            return;
        }
        if has_more {
            self.flush();
            tokio::task::yield_now().await;
            self.collect();
        } else if self.steps.is_empty() && !self.is_checking_replay() {
            self.end(Ending::Raised("the script is stuck: it awaits something that can never finish".into()));
        } else {
            self.wait().await;
        }
    }

    fn must_interrupt_work(&self) -> bool {
        self.ending.is_some() || self.reached_cap.is_some() || self.tree_to_take_over.is_some()
    }

    fn is_checking_replay(&self) -> bool {
        self.replay.as_ref().is_some_and(Replay::is_checking)
    }

    /// Does what takes no waiting. True if it stopped only to let others have the thread.
    fn work(&mut self) -> bool {
        let slice_end = self.watch.now_ms() + SLICE_MS;
        let mut actions = 0;
        while !self.must_interrupt_work() {
            let is_idle = self.script == ScriptState::Idle;
            if is_idle && self.written_results > 0 {
                self.deliver();
            } else if self.recorder.has_full_batch() {
                self.write_results();
            } else if is_idle && self.results.is_empty() && self.replay_one() {
                // The script has its answer.
            } else if let Some(call) = self.next_to_dispatch() {
                self.dispatch(call);
            } else if !is_idle {
                self.run_script();
            } else if !self.results.is_empty() {
                self.write_results();
            } else {
                return false;
            }
            actions += 1;
            if actions % ACTIONS_PER_CHECK == 0 {
                self.check_limits();
            }
            if self.watch.now_ms() >= slice_end {
                return true;
            }
        }
        false
    }

    /// Ends the run, unless it is at a cap that a person may raise. The first ending stands, unless it
    /// was still letting steps finish.
    pub fn end(&mut self, ending: Ending) {
        if matches!(ending, Ending::WorkspaceMoved(_)) {
            self.running.values().for_each(|step| step.cancel_after_request());
        }
        let budget = &self.executor.budget;
        match ending {
            Ending::Cap(cap) if cap.can_be_raised_live() && budget.asks_at_caps() => {
                self.reached_cap.get_or_insert(cap);
            }
            _ => {
                budget.stop_asking();
                self.reached_cap = None;
                if self
                    .ending
                    .as_ref()
                    .is_none_or(|first| first.lets_steps_finish() && !ending.lets_steps_finish())
                {
                    self.ending = Some(ending);
                }
            }
        }
        if self.ending.as_ref().is_some_and(|ending| !ending.lets_steps_finish()) {
            self.executor.cancel.cancel();
        }
        self.hold_or_release_requests();
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    fn end_on_error(&mut self, result: Result<(), impl Into<Ending>>) {
        if let Err(error) = result {
            self.end(error.into());
        }
    }

    fn check_limits(&mut self) {
        if let Some(ending) = self.watch.check() {
            self.end(ending);
        }
    }

    fn write_results(&mut self) {
        let written = self.recorder.write();
        self.end_on_error(written);
        self.written_results = self.results.len();
    }

    fn flush(&mut self) {
        let flushed = self.recorder.flush();
        self.end_on_error(flushed);
    }

    async fn take_over(&mut self, mark: &TreeMark) {
        let executor = self.executor.clone();
        match self.serve_until(executor.worktrees.take_over(mark)).await {
            Some(Ok(Some(kept))) if kept.is_first_report => {
                self.recorder.announce(Event::WorktreeKept(Cow::Owned(kept.worktree)));
            }
            Some(Err(error)) => {
                self.end(Ending::Fatal(format!(
                    "the worktree of a replayed step cannot be taken over: {error}"
                )));
            }
            _ => {}
        }
    }

    /// Awaits `work` while the script stands still, and steps and controls go on. None if the run ends first.
    pub async fn serve_until<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        while self.ending.is_none() {
            tokio::select! {
                biased;
                result = &mut work => return Some(result),
                () = self.wait() => {}
            }
        }
        None
    }

    /// Waits until a step has news or it is time to check the limits. It loses nothing if it is dropped.
    async fn wait(&mut self) {
        if self.ending.is_none() {
            let fresh = self.queue.iter().rev().take_while(|call| !call.is_noted).count();
            self.queue.range_mut(self.queue.len() - fresh..).for_each(|call| self.recorder.note_queued(call));
        }
        self.flush();
        let checking = self.replay.as_mut().filter(|replay| self.ending.is_none() && replay.is_checking());
        let (mut finished, mut report) = (None, None);
        tokio::select! {
            biased;
            () = self.watch.cancelled(), if !self.executor.cancel.is_cancelled() => {}
            Some(call) = self.steps.next() => finished = Some(call),
            Some(news) = self.reports.recv() => report = Some(news),
            Some(checked) = async { Some(checking?.checked().await) } => {
                report = checked.err().map(|error| Report::Ending(Ending::CannotResume(error.to_string())));
            }
            () = tokio::time::sleep(TICK) => {}
        }
        self.watch.read_clock();
        report.into_iter().for_each(|report| self.receive(report));
        finished.into_iter().for_each(|finished| self.finish_step(finished));
        self.collect();
    }

    /// Takes all that is ready.
    fn collect(&mut self) {
        self.check_limits();
        while let Some(Some(finished)) = self.steps.next().now_or_never() {
            self.finish_step(finished);
        }
        self.receive_reports();
        self.take_controls();
    }

    fn receive_reports(&mut self) {
        while let Ok(report) = self.reports.try_recv() {
            self.receive(report);
        }
    }

    fn receive(&mut self, report: Report) {
        match report {
            Report::Event(event) => self.recorder.announce(*event),
            Report::Notice(text) => self.recorder.notice(text),
            Report::Ending(ending) => self.end(ending),
        }
    }

    /// Sees every step to its end, and closes the run. Whatever they answer meanwhile is kept for a resume.
    pub async fn conclude(&mut self) -> Outcome {
        self.receive_reports();
        while !self.steps.is_empty() {
            self.wait().await;
        }
        let has_returned = matches!(self.ending, Some(Ending::Returned(_)));
        for worktree in self.executor.worktrees.finish(has_returned && !self.recorder.has_called_fail()).await
        {
            self.recorder.announce(Event::WorktreeKept(Cow::Owned(worktree)));
        }
        self.executor.tools.mcp.shut_down().await;
        let (ending, caps) = (self.ending.take().unwrap_or(Ending::Cancelled), self.executor.budget.caps());
        let raised_caps = if let Ending::Cap(cap) = ending { self.raised(cap) } else { caps };
        let end = EndOfRun {
            caps,
            raised_caps,
            has_work: self.recorder.can_resume_help(),
            stop: self.stop.as_deref(),
        };
        let mut outcome = self.recorder.outcome_so_far();
        ending.conclude(&mut outcome, self.recorder.has_called_fail(), &end);
        self.recorder.end(outcome).await
    }

    /// For a process that is about to exit, and would rather not spend time freeing it.
    pub fn leak_script_memory(self: Box<Self>) {
        std::mem::forget(self.machine);
    }
}
