//! The loop between the interpreter and the agents.
//!
//! It takes no task per agent. All that can be done without waiting is done in [`Engine::work`],
//! where the results that are ready go to the journal in one write before the script sees any.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedReceiver;

use super::artifacts::Artifacts;
use super::call::{Call, Intake};
use super::ending::Ending;
use super::flight::{Exhausted, Fleet, Landing, Report, append_note, kept_events};
use super::journal::Value;
use super::ledger::Ledger;
use super::replay::Replay;
use super::turns::{SharedFolder, Turns};
use super::watch::{TICK, Watch};
use super::{Caps, Event, Outcome, StoreError};
use crate::agent::{self, Assignment, Mode, Reply, Usage};
use crate::exec::{Answer, CallId, Effect, Machine, Step, Stop, StopReason};

/// How long a busy run keeps its thread from other runs and from its agents' connections.
const SLICE_MS: u64 = 20;
/// How many quick steps go by between two looks at the clock.
const STEPS_PER_LOOK: u32 = 64;

const WIDE_FAN_OUT: usize = 256;

pub struct Engine<'a> {
    caps: Caps,
    fleet: &'a Fleet,
    watch: Arc<Watch>,
    machine: Machine,
    script: ScriptState,
    effects: Vec<Effect>,
    intake: Intake<'a>,
    artifacts: Artifacts,
    replay: Option<Replay>,
    ledger: Ledger,
    /// Calls that wait for a permit.
    queue: VecDeque<Call>,
    queued_bytes: usize,
    turns: Turns,
    flights: FuturesUnordered<BoxFuture<'a, Landing>>,
    reports: UnboundedReceiver<Report>,
    /// Results in the order of the journal, which the script has yet to see.
    results: VecDeque<Settled>,
    /// How many of `results`, from the front, the kernel has.
    written_results: usize,
    ending: Option<Ending>,
    stop: Option<Box<Stop>>,
}

/// What an engine is made of.
pub struct Parts<'a> {
    pub caps: Caps,
    pub fleet: &'a Fleet,
    pub watch: Arc<Watch>,
    pub machine: Machine,
    pub intake: Intake<'a>,
    pub artifacts: Artifacts,
    pub replay: Option<Replay>,
    pub ledger: Ledger,
    pub reports: UnboundedReceiver<Report>,
}

#[derive(PartialEq, Eq)]
enum ScriptState {
    Ready,
    Paused,
    Idle,
}

struct Settled {
    id: CallId,
    reply: Reply,
    reruns: Option<usize>,
}

impl<'a> Engine<'a> {
    pub fn new(parts: Parts<'a>) -> Self {
        let Parts { caps, fleet, watch, machine, intake, artifacts, replay, ledger, reports } = parts;
        Self {
            caps,
            fleet,
            watch,
            machine,
            script: ScriptState::Ready,
            effects: Vec::new(),
            intake,
            artifacts,
            replay,
            ledger,
            queue: VecDeque::new(),
            queued_bytes: 0,
            turns: Turns::default(),
            flights: FuturesUnordered::new(),
            reports,
            results: VecDeque::new(),
            written_results: 0,
            ending: None,
            stop: None,
        }
    }

    pub async fn run(&mut self) -> Outcome {
        self.look_around();
        while self.ending.is_none() {
            // Even after a bug of ours, agents must be stopped and their work accounted for.
            let is_busy = catch_unwind(AssertUnwindSafe(|| self.work())).unwrap_or_else(|_| {
                self.end(Ending::Fatal(
                    "kinflow hit a bug of its own while it ran the script; please report it".into(),
                ));
                false
            });
            if self.ending.is_some() {
                break;
            } else if is_busy {
                self.flush();
                tokio::task::yield_now().await;
                self.collect();
            } else if self.flights.is_empty() {
                self.end(Ending::Raised(
                    "the script is stuck: it awaits something that can never finish".into(),
                ));
            } else {
                self.wait().await;
            }
        }
        self.wind_down().await;
        let ending = self.ending.take().unwrap_or(Ending::Cancelled);
        let (status, text) = ending.conclude(&self.ledger.id, &self.caps, self.stop.as_deref());
        self.ledger.end(status, text).await
    }

    /// For a process that is about to exit, and would rather not spend time freeing it.
    pub fn leak_script_memory(self: Box<Self>) {
        std::mem::forget(self.machine);
    }

    /// The first ending stands, unless it was still letting agents finish.
    fn end(&mut self, ending: Ending) {
        if self.ending.as_ref().is_none_or(|first| first.lets_agents_finish() && !ending.lets_agents_finish())
        {
            self.ending = Some(ending);
        }
    }

    fn end_on_error(&mut self, result: Result<(), StoreError>) {
        if let Err(error) = result {
            self.end(error.into());
        }
    }

    fn look_around(&mut self) {
        if let Some(ending) = self.watch.check() {
            self.end(ending);
        }
    }

    /// Does what takes no waiting. True if it stopped only to let others have the thread.
    fn work(&mut self) -> bool {
        let slice_end = self.watch.now_ms() + SLICE_MS;
        let mut steps = 0;
        while self.ending.is_none() {
            let is_idle = self.script == ScriptState::Idle;
            if is_idle && self.written_results > 0 {
                self.deliver();
            } else if self.ledger.journal.has_full_batch() {
                self.write_results();
            } else if is_idle && self.results.is_empty() && self.replay_one() {
                // The script has its answer.
            } else if self.may_dispatch() {
                self.dispatch();
            } else if !is_idle {
                self.run_script();
            } else if !self.results.is_empty() {
                self.write_results();
            } else {
                return false;
            }
            steps += 1;
            if steps % STEPS_PER_LOOK == 0 {
                self.look_around();
            }
            if self.watch.now_ms() >= slice_end {
                return true;
            }
        }
        false
    }

    /// Calls wait until the script is idle, so that replays come first and a script that is about to
    /// crash spends nothing. Only a wide fan-out starts sooner, while its calls are still in the cache.
    fn may_dispatch(&self) -> bool {
        let may_wait = match self.script {
            ScriptState::Idle => 0,
            ScriptState::Paused if self.replay.is_none() => WIDE_FAN_OUT,
            _ => return false,
        };
        self.queue.len() > may_wait && self.flights.len() < self.caps.max_parallel.max(1)
    }

    fn run_script(&mut self) {
        if self.script == ScriptState::Paused {
            self.watch.resume_turn();
        }
        let step = self.machine.run();
        if matches!(step, Step::Paused) {
            // The interpreter learns the verdict when it next asks, and then names its line.
            self.watch.keep_going();
        }
        self.take_effects();
        match step {
            Step::Paused => self.script = ScriptState::Paused,
            Step::Idle => self.script = ScriptState::Idle,
            Step::Finished(result) => self.end(Ending::Returned(result)),
            Step::Stopped(stop) => {
                self.end(match &stop.reason {
                    StopReason::Raised(exception) => Ending::Raised(format!("{}{exception}", stop.traceback)),
                    StopReason::OutOfMemory => Ending::OutOfMemory,
                    StopReason::Interrupted => self.watch.take_verdict().unwrap_or(Ending::Stalled),
                });
                self.stop = Some(stop);
            }
        }
    }

    fn take_effects(&mut self) {
        let mut effects = std::mem::take(&mut self.effects);
        self.machine.take_effects(&mut effects);
        for effect in effects.drain(..) {
            match effect {
                Effect::Call(call) => {
                    let call = self.intake.take(call, &mut self.artifacts);
                    self.ledger.queued(&call);
                    let live = match &mut self.replay {
                        Some(replay) => replay.offer(call),
                        None => Some(call),
                    };
                    if let Some(call) = live {
                        self.queued_bytes += call.size();
                        self.queue.push_back(call);
                    }
                }
                Effect::Publish { .. } if self.ending.is_some() => {}
                Effect::Publish { name, contents } => {
                    let published = self.artifacts.publish(name, &contents);
                    self.watch.charge_for_artifact(contents.len());
                    self.end_on_error(published);
                    // On a slow disk, the artifacts of one pause can take minutes.
                    self.look_around();
                    self.fleet.workspace.forget_digests();
                }
                Effect::Phase(title) => {
                    self.intake.enter_phase(&title);
                    self.ledger.phase(&title);
                }
                Effect::Log(message) => self.ledger.log(&message),
                Effect::Dropped { path, cause, traceback } => self.ledger.dropped(path, &cause, traceback),
                #[allow(unreachable_patterns)]
                _ => {}
            }
        }
        self.effects = effects;
        if self.queued_bytes + self.ledger.failure_bytes > self.caps.max_memory_bytes() {
            self.end(Ending::OutOfMemory);
        }
    }

    fn write_results(&mut self) {
        let written = self.ledger.journal.write();
        self.end_on_error(written);
        self.written_results = self.results.len();
    }

    fn deliver(&mut self) {
        let Some(Settled { id, reply, reruns }) = self.results.pop_front() else { return };
        self.written_results -= 1;
        if let (Some(replay), Some(index)) = (&mut self.replay, reruns) {
            replay.rerun_is_over(index);
        }
        let answer = match &reply {
            Reply::Text(text) => Answer::Text(text),
            Reply::Json(json) => Answer::Json(json),
            Reply::Failed(text) => Answer::Failed(text),
            Reply::SchemaUnmet { cause, .. } => Answer::Refused(cause),
            Reply::Fatal(_) | Reply::Cancelled => return,
        };
        self.machine.resolve(id, answer);
        self.watch.begin_turn();
        self.script = ScriptState::Ready;
    }

    fn replay_one(&mut self) -> bool {
        let Some(replay) = &mut self.replay else { return false };
        let release = replay.release(|call| {
            self.queued_bytes += call.size();
            self.queue.push_back(call);
        });
        let Some(release) = release else { return false };
        let Some((mut value, origin)) = replay.recorded.value(release.index) else {
            self.end(Ending::Fatal("the earlier journal holds an answer that kinflow did not write".into()));
            return true;
        };
        if let Some(origin) = origin {
            let (Value::Text(text) | Value::Json(text)) = &mut value;
            *text = Cow::Owned(text.replace(&origin.artifact_folder(), &self.ledger.id.artifact_folder()));
        }
        self.ledger.replayed(&release, replay.recorded.entries[release.index].number);
        let answer = match &value {
            Value::Text(text) => Answer::Text(text),
            Value::Json(json) => Answer::Json(json),
        };
        self.machine.resolve(release.claimant.id, answer);
        self.watch.begin_turn();
        self.script = ScriptState::Ready;
        true
    }

    fn dispatch(&mut self) {
        let Some(mut call) = self.queue.pop_front() else { return };
        if let Some(folder) = SharedFolder::of(&call, &self.fleet.worktrees) {
            self.ledger.note_queued(&mut call);
            let Some(admitted) = self.turns.take(folder, call) else { return };
            call = admitted;
        }
        self.queued_bytes -= call.size();
        if call.shared.is_agent
            && let Err(exhausted) = self.fleet.budget.admit()
        {
            return self.exhausted(exhausted);
        }
        // A package's node has its own model, checked before the run, and its own attempts.
        let is_node = call.shared.options.node.is_some();
        let at_once = match &call.shared.refusal {
            Some(cause) => Some(Reply::SchemaUnmet { cause: cause.clone(), raw: String::new() }.into()),
            None if call.shared.options.retries == 0 && !is_node && !self.fleet.isolates(&call) => {
                self.fleet.agent.answer_at_once(&call.request)
            }
            None => None,
        };
        if let Some(outcome) = at_once {
            self.ledger.started(&call);
            return self.land_at_once(call, outcome);
        }
        if !is_node && let Err(message) = self.fleet.agent.check_model(call.request.setup.model.as_deref()) {
            let has_begun = self.ledger.counts.live + self.ledger.counts.replayed > 0;
            return self.end(if has_begun { Ending::Fatal(message) } else { Ending::Rejected(message) });
        }
        self.ledger.started(&call);
        self.ledger.note_started(&mut call);
        let assignment = self.fleet.has_workers.then(|| Box::new(self.assignment(&call)));
        self.flights.push(self.fleet.fly(call, assignment, self.watch.now_ms()).boxed());
    }

    fn assignment(&self, call: &Call) -> Assignment {
        let round = self.replay.as_ref().map_or(0, |replay| replay.round(call));
        let (hash, path) = (call.hash.escape_ascii(), &call.request.path);
        let (folder, options) = (self.ledger.id.artifact_folder(), &call.shared.options);
        let artifacts = self.artifacts.reachable_from(&call.request.prompt);
        Assignment {
            run_id: self.ledger.id.to_string(),
            identity: format!("{} {hash} {round} {path}", self.ledger.first_run()),
            artifacts: artifacts.iter().map(|name| format!("{folder}/{name}")).collect(),
            has_own_worktree: options.isolated && options.worktree.is_none(),
            allowance: self.fleet.budget.allowance(),
        }
    }

    fn land_at_once(&mut self, call: Call, mut outcome: agent::Outcome) {
        let agent = call.id.0;
        if let Some(schema) = &call.request.setup.schema {
            outcome.hold_to(schema);
        }
        if outcome.usage != Usage::default() {
            self.receive(Report::Event(Event::AgentUsage { agent, usage: outcome.usage }));
            self.fleet.budget.spend(outcome.usage).unwrap_or_else(|exhausted| self.exhausted(exhausted));
        }
        let has_transcript = !outcome.transcript.is_empty();
        outcome.transcript.drain(..).for_each(|message| self.receive(Report::Message(agent, message)));
        self.land(Landing {
            call,
            outcome,
            started_ms: self.watch.now_ms(),
            has_transcript,
            was_held_back: false,
            note: None,
        });
    }

    fn land(&mut self, mut landing: Landing) {
        if landing.outcome.footprint.wrote {
            self.fleet.workspace.forget_digests();
        }
        let is_unattended = self.fleet.has_workers || !self.fleet.settings.gate.has_approver();
        if is_unattended && landing.outcome.footprint.refused == Some(Mode::Ask) {
            self.ledger.refused_unasked(&landing.call);
        }
        let mentions_artifacts = match &landing.outcome.reply {
            Reply::Text(text) | Reply::Json(text) => self.artifacts.is_mentioned_in(text),
            _ => false,
        };
        self.ledger.landed(&mut landing, mentions_artifacts);
        if let Some(note) = &landing.note {
            append_note(&mut landing.outcome.reply, note);
        }
        if let Some(folder) = SharedFolder::of(&landing.call, &self.fleet.worktrees)
            && let Some(next) = self.turns.give_up(&folder)
        {
            self.queue.push_front(next);
        }
        match landing.outcome.reply {
            Reply::Fatal(message) => self.end(Ending::Fatal(message)),
            Reply::Cancelled if self.ending.is_some() => {}
            Reply::Cancelled => self.end(Ending::Cancelled),
            reply => {
                let reruns = landing.call.miss.and_then(|miss| miss.reruns);
                self.results.push_back(Settled { id: landing.call.id, reply, reruns });
            }
        }
    }

    fn exhausted(&mut self, exhausted: Exhausted) {
        self.end(match exhausted {
            Exhausted::Agents => Ending::TooManyAgents,
            Exhausted::Tokens => Ending::TooManyTokens,
        });
    }

    fn receive(&mut self, report: Report) {
        match report {
            Report::Event(event) => self.ledger.announce(event),
            Report::Message(agent, message) => {
                let appended = self.ledger.transcripts.append(agent, &message);
                self.end_on_error(appended);
            }
            Report::Exhausted(exhausted) => self.exhausted(exhausted),
        }
    }

    fn receive_reports(&mut self) {
        while let Ok(report) = self.reports.try_recv() {
            self.receive(report);
        }
    }

    fn land_after_flight(&mut self, landing: Landing) {
        self.receive_reports();
        self.ledger.journal.want_sync();
        // Anyone may have edited the files while the agent worked.
        self.fleet.workspace.forget_digests();
        self.land(landing);
    }

    /// Takes all that is ready.
    fn collect(&mut self) {
        self.look_around();
        while let Some(Some(landing)) = self.flights.next().now_or_never() {
            self.land_after_flight(landing);
        }
        self.receive_reports();
    }

    fn flush(&mut self) {
        let flushed = self.ledger.flush();
        self.end_on_error(flushed);
    }

    /// Waits until an agent has news or it is time to look around.
    async fn wait(&mut self) {
        if self.ending.is_none() {
            let fresh = self.queue.iter().rev().take_while(|call| !call.is_noted).count();
            self.queue.range_mut(self.queue.len() - fresh..).for_each(|call| self.ledger.note_queued(call));
        }
        self.flush();
        let is_stopping = self.fleet.cancel.is_cancelled();
        let (landing, report) = tokio::select! {
            biased;
            () = self.watch.cancelled(), if !is_stopping => (None, None),
            landing = self.flights.next() => (landing, None),
            report = self.reports.recv() => (None, report),
            () = tokio::time::sleep(TICK) => (None, None),
        };
        self.watch.read_clock();
        report.into_iter().for_each(|report| self.receive(report));
        landing.into_iter().for_each(|landing| self.land_after_flight(landing));
        self.collect();
    }

    /// Sees every flight to its end. Whatever they answer meanwhile is kept for a resume.
    async fn wind_down(&mut self) {
        while !self.flights.is_empty() {
            if !self.ending.as_ref().is_some_and(Ending::lets_agents_finish) {
                self.fleet.cancel.cancel();
            }
            self.wait().await;
        }
        for event in self.fleet.worktrees.finish().await.into_iter().flat_map(kept_events) {
            self.ledger.announce(event);
        }
    }
}
