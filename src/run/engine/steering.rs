//! What a person decides while a run lives: its approval, its pauses, its caps and single agents.

use super::Engine;
use crate::exec::CallId;
use crate::run::budget::Cap;
use crate::run::call::FinishedCall;
use crate::run::control::{Control, Declined};
use crate::run::ending::Ending;
use crate::run::event::QuestionKind;
use crate::run::executor::stopped;
use crate::run::questions::Response;
use crate::run::watch::TICK;
use crate::run::{Caps, Event, PendingApproval};
use crate::settings::CapChoices;

const MOST_PATHS_SHOWN: usize = 5;

impl Engine<'_> {
    /// Waits for `kinflow runs approve`, and ends the run without it.
    pub async fn wait_for_approval(&mut self) {
        let (executor, question) = (self.executor.clone(), PendingApproval::new("Run this workflow?"));
        self.awaits_approval = true;
        match self.serve_until(executor.questions.ask(question, None)).await {
            None | Some(Response::Approved) => {}
            Some(Response::Unanswered) => self.end(Ending::Rejected(format!(
                "the workflow was not approved within {} s; raise --approval-timeout",
                executor.questions.timeout.as_secs_f64()
            ))),
            Some(_) => self.end(Ending::Rejected("the workflow was not approved".into())),
        }
        self.awaits_approval = false;
        self.receive_reports();
    }

    /// Pauses until a person raises the cap, or lets it end the run.
    pub(super) async fn ask_at_cap(&mut self, cap: Cap) {
        let executor = self.executor.clone();
        let caps = executor.budget.caps();
        if self.is_at(cap, &caps) {
            self.recorder.announce(Event::Paused { cap: Some(cap.flag().into()) });
            let raised = self.raised(cap);
            let (flag, now, then) = (cap.flag(), cap.amount(&caps), cap.amount(&raised));
            let text =
                format!("The run has reached its cap of {now} ({flag}). Raise it to {then} and go on?");
            let question = PendingApproval { kind: QuestionKind::Cap, ..PendingApproval::new(&text) };
            let response = self.serve_until(executor.questions.ask(question, Some(&text))).await;
            self.receive_reports();
            match response {
                None => return,
                // `kinflow runs continue` may have chosen another value meanwhile.
                Some(_) if !self.is_at(cap, &executor.budget.caps()) => {}
                Some(Response::Approved) => self.set_caps(cap.copy(&raised, executor.budget.caps())),
                Some(_) => {
                    executor.budget.stop_asking();
                    self.end(Ending::Cap(cap));
                }
            }
            self.pause = None;
            self.recorder.announce(Event::Continued);
        }
        self.reached_cap = None;
        self.hold_or_release_requests();
    }

    fn is_at(&self, cap: Cap, caps: &Caps) -> bool {
        match cap {
            Cap::Time => self.watch.counted_time() > caps.timeout,
            _ => self.executor.budget.is_reached(cap, caps),
        }
    }

    pub(super) fn raised(&self, cap: Cap) -> Caps {
        let waiting = self.queue.iter().chain(self.turns.waiting()).filter(|call| call.shared.is_agent);
        self.executor.budget.raised(cap, waiting.count() as u64)
    }

    fn set_caps(&mut self, caps: Caps) {
        self.executor.budget.set_caps(caps);
        self.max_parallel = caps.max_parallel.max(1);
        self.machine.limit_nodes(caps.max_parallel);
        self.recorder.announce(Event::CapsChanged { caps });
    }

    pub(super) fn hold_or_release_requests(&self) {
        self.executor.budget.hold_requests(self.pause.is_some() || self.reached_cap.is_some());
    }

    /// Takes the requests of other processes. Each reply follows the record of what it changed.
    pub(super) fn take_controls(&mut self) {
        if self.watch.now_ms() < self.next_inbox_ms {
            return;
        }
        self.next_inbox_ms = self.watch.now_ms() + TICK.as_millis() as u64;
        while let Some((control, reply_to)) = self.inbox.take() {
            let reply = self.apply(control);
            self.receive_reports();
            self.flush();
            reply_to.send(&reply);
        }
    }

    fn apply(&mut self, control: Control) -> Result<(), Declined> {
        let questions = &self.executor.questions;
        match control {
            Control::Cancel => self.end(Ending::Cancelled),
            Control::Decide { number, approved: true } => questions.respond(number, Response::Approved)?,
            Control::Decide { number, approved: false } => questions.respond(number, Response::Rejected)?,
            Control::AllowForRun { number } => questions.respond(Some(number), Response::ApprovedForRun)?,
            Control::Answer { number, text } => questions.respond(number, Response::Text(text))?,
            _ if self.awaits_approval => return Err(Declined::NotStarted),
            _ if self.executor.cancel.is_cancelled() => return Err(Declined::Ending),
            Control::Pause => self.pause(),
            Control::Continue(choices) => self.go_on(&choices)?,
            Control::Stop { agent } => self.stop_step(self.find_step(&agent)?),
            Control::Restart { agent } => match self.running.get(&self.find_step(&agent)?) {
                None => return Err(Declined::AgentNotStarted(agent)),
                Some(step) if step.is_question => return Err(Declined::IsQuestion(agent)),
                Some(step) => step.restart(),
            },
        }
        Ok(())
    }

    fn pause(&mut self) {
        if self.pause.is_none() && self.reached_cap.is_none() {
            self.pause = Some(self.executor.tools.gate.clock().hold());
            self.hold_or_release_requests();
            self.recorder.announce(Event::Paused { cap: None });
        }
    }

    fn go_on(&mut self, choices: &CapChoices) -> Result<(), Declined> {
        let old = self.executor.budget.caps();
        let caps = choices.over(old);
        if caps != old && self.ending.is_some() {
            return Err(Declined::Ending);
        }
        if caps.max_memory_mib != old.max_memory_mib {
            return Err(Declined::FixedCap(Cap::Memory.flag().into()));
        }
        if caps.max_cost.is_some() && !self.executor.budget.knows_cost() {
            return Err(Declined::NoPrice);
        }
        if let Some(cap) = self.reached_cap.filter(|&cap| self.is_at(cap, &caps)) {
            return Err(Declined::StillAtCap(cap.flag().into()));
        }
        if caps != old {
            self.set_caps(caps);
        }
        if self.executor.questions.open_kind() == Some(QuestionKind::Cap) {
            self.executor.questions.respond(None, Response::Approved)?;
        } else if self.pause.take().is_some() {
            self.hold_or_release_requests();
            self.recorder.announce(Event::Continued);
        }
        Ok(())
    }

    /// The running or queued step with this path, or else this label, or else this number.
    fn find_step(&self, name: &str) -> Result<CallId, Declined> {
        let queued = self.queue.iter().chain(&self.questions).chain(self.turns.waiting());
        let steps = (self.running.iter().map(|(id, step)| (*id, step.path.as_str(), step.label.as_str())))
            .chain(queued.map(|call| (call.id, call.request.path.as_str(), call.label())));
        let mut steps: Vec<_> = steps.collect();
        steps.sort_unstable();
        if let Some((id, ..)) = steps.iter().find(|(_, path, _)| *path == name) {
            return Ok(*id);
        }
        let labelled: Vec<_> = steps.iter().filter(|(.., label)| *label == name).collect();
        match labelled[..] {
            [(id, ..)] => Ok(*id),
            [] => (steps.iter().map(|(id, ..)| *id))
                .find(|id| name.parse() == Ok(id.0))
                .ok_or_else(|| Declined::NoSuchAgent(name.to_owned())),
            _ => {
                let paths = labelled.iter().take(MOST_PATHS_SHOWN).map(|(_, path, _)| (*path).to_owned());
                Err(Declined::SeveralAgents { name: name.to_owned(), paths: paths.collect() })
            }
        }
    }

    fn stop_step(&mut self, id: CallId) {
        if let Some(step) = self.running.get(&id) {
            return step.stop();
        }
        let from_queue = [&mut self.queue, &mut self.questions]
            .into_iter()
            .find_map(|queue| queue.remove(queue.iter().position(|call| call.id == id)?));
        let Some(call) = from_queue.or_else(|| self.turns.withdraw(id)) else { return };
        self.queued_bytes -= call.size();
        self.recorder.started(&call);
        let outcome = stopped(&call);
        self.finish(FinishedCall {
            was_stopped: true,
            ..FinishedCall::new(call, outcome, self.watch.now_ms())
        });
    }
}
