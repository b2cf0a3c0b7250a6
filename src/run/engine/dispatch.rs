//! A live call from the queue to its result.

use std::sync::Arc;

use futures::FutureExt;

use super::script::with_tree_note;
use super::{Engine, ScriptState, StepResult};
use crate::agent::{Assignment, Outcome, Reply, Usage};
use crate::run::call::{Call, FinishedCall, Tree};
use crate::run::ending::Ending;
use crate::run::executor::{RunningStep, check_answer};
use crate::run::preflight::Refusal;
use crate::run::turns::Turns;
use crate::run::{Event, Execution};

const WIDE_FAN_OUT: usize = 256;

impl Engine<'_> {
    pub(super) fn enqueue(&mut self, mut call: Call) {
        self.queued_bytes += call.size();
        if let Some(forecast) = self.executor.forecast.as_ref().filter(|_| call.shared.is_agent) {
            forecast.add(&call.request);
        }
        if Turns::apply_to(&call) {
            call = match self.turns.enter(call, &self.executor.worktrees) {
                Ok(call) => call,
                Err(waiting) => return self.recorder.note_queued(waiting),
            };
        }
        if call.takes_permit() { &mut self.queue } else { &mut self.questions }.push_back(call);
    }

    /// Calls wait until the script is idle, so that replays come first and a script that is about to
    /// crash spends nothing. Only a wide fan-out starts sooner, while its calls are still in the cache.
    pub(super) fn next_to_dispatch(&mut self) -> Option<Call> {
        let may_wait = match self.script {
            // The checks may yet stop the resume, and a live step could change the files that they read.
            ScriptState::Idle if self.is_checking_replay() => return None,
            ScriptState::Idle if !self.questions.is_empty() => return self.questions.pop_front(),
            ScriptState::Idle => 0,
            ScriptState::Yielded if self.replay.is_none() => WIDE_FAN_OUT,
            _ => return None,
        };
        (self.queue.len() > may_wait && self.permits_taken < self.max_parallel)
            .then(|| self.queue.pop_front())?
    }

    pub(super) fn dispatch(&mut self, mut call: Call) {
        let is_agent = call.shared.is_agent;
        if is_agent && let Err(cap) = self.executor.budget.admit_agent() {
            self.queue.push_front(call);
            return self.end(Ending::Cap(cap));
        }
        self.queued_bytes -= call.size();
        if let Some(outcome) = self.executor.outcome_at_once(&call) {
            return self.finish_at_once(call, outcome);
        }
        if let Err(ending) = self.check_can_start(&call) {
            return self.end(ending);
        }
        self.recorder.started(&call);
        let record = self.recorder.begin(&mut call);
        if let Some(thread) = call.shared.thread.as_ref().filter(|_| self.executor.execution.is_real()) {
            let messages =
                self.threads.entry(thread.clone()).or_insert_with(|| self.recorder.replayed_thread(thread));
            call.request.earlier.get_or_insert_default().thread = Some(messages.clone());
        }
        let step = Arc::new(RunningStep::new(self.executor.clone(), &call, record, self.assignment(&call)));
        self.permits_taken += usize::from(call.takes_permit());
        self.has_started_a_step = true;
        self.running.insert(call.id, step.clone());
        self.steps.push(step.run(call, self.watch.now_ms()).boxed());
    }

    /// Finds what the checks before the run could not, since the script computed the option.
    fn check_can_start(&self, call: &Call) -> Result<(), Ending> {
        self.watch.check_workspace()?;
        if !call.shared.is_agent || !self.executor.execution.is_real() {
            return Ok(());
        }
        let (agent, model) = (&self.executor.agent, call.request.setup.chosen_model());
        let check = || {
            agent.check_model(model)?;
            if call.shared.thread.is_some() && !agent.can_continue(model) {
                return Err(Refusal::NoThreads.to_string());
            }
            self.executor.budget.caps().max_cost.map_or(Ok(()), |_| agent.check_price(model))
        };
        let has_begun = self.has_started_a_step || self.recorder.can_resume_help();
        check().map_err(if has_begun { Ending::Fatal } else { Ending::Rejected })
    }

    fn assignment(&self, call: &Call) -> Option<Assignment> {
        if !matches!(self.executor.execution, Execution::Workers(_)) {
            return None;
        }
        let round = self.replay.as_ref().map_or(0, |replay| replay.round(call));
        let (hash, path) = (call.hash.escape_ascii(), &call.request.path);
        let (id, artifacts) = (self.recorder.id(), self.artifacts.reachable_from(&call.request.prompt));
        let executor = self.executor.clone();
        Some(Assignment {
            run_id: id.to_string(),
            identity: format!("{} {hash} {round} {path}", self.recorder.first_run()),
            artifacts: artifacts.iter().map(|name| format!("{}/{name}", id.artifact_folder())).collect(),
            has_own_worktree: call.shared.tree == Tree::Own,
            allowance: Box::new(move || executor.budget.allowance()),
            is_paused: self.executor.budget.watch_holds(),
        })
    }

    fn finish_at_once(&mut self, call: Call, mut outcome: Outcome) {
        if call.shared.refusal.is_none() {
            self.recorder.started(&call);
        }
        check_answer(&mut outcome, &call.request);
        if outcome.usage != Usage::default() {
            self.recorder.announce(Event::AgentUsage { agent: call.id.0, usage: outcome.usage });
            self.end_on_error(self.executor.budget.spend(outcome.usage));
        }
        self.finish(FinishedCall::new(call, outcome, self.watch.now_ms()));
    }

    pub(super) fn finish_step(&mut self, finished: FinishedCall) {
        self.receive_reports();
        let FinishedCall { call, outcome, .. } = &finished;
        self.permits_taken -= usize::from(call.takes_permit());
        let step = self.running.remove(&call.id);
        // A step that failed may have left tool calls open, so its thread goes on without it.
        if let Some(thread) = call.shared.thread.as_ref().and_then(|name| self.threads.get_mut(name))
            && matches!(outcome.reply, Reply::Text(_) | Reply::Json(_))
        {
            thread.extend(call.request.earlier.iter().flat_map(|earlier| earlier.cut_off.clone()));
            thread.extend(step.iter().flat_map(|step| step.take_messages()));
        }
        self.recorder.after_wait(&self.executor.workspace);
        self.finish(finished);
    }

    pub(super) fn finish(&mut self, mut finished: FinishedCall) {
        self.recorder.finished(&mut finished, &self.artifacts);
        let FinishedCall { call, outcome: Outcome { mut reply, .. }, exit_code, tree, .. } = finished;
        if Turns::apply_to(&call) {
            self.turns.leave(call.id).into_iter().for_each(|next| self.queue.push_front(next));
        }
        match &mut reply {
            Reply::Fatal(message) => return self.end(Ending::Fatal(std::mem::take(message))),
            // Only the end of the run cancels a step.
            Reply::Cancelled if self.ending.is_some() => return,
            Reply::Cancelled => return self.end(Ending::Cancelled),
            Reply::Text(text) | Reply::Failed(text)
                if tree.is_some() && call.shared.is_agent && !call.shared.is_node() =>
            {
                *text = with_tree_note(text, tree.as_ref()).into_owned();
            }
            _ => {}
        }
        self.results.push_back(StepResult { id: call.id, reply, exit_code });
    }
}
