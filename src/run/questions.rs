//! Puts a run's questions to a person, one at a time. Each is open to the run's approver and to
//! every other process at once, and the first response stands.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::oneshot;

use super::control::Declined;
use super::event::QuestionKind;
use super::executor::Reports;
use super::{Event, PendingApproval};
use crate::agent::tools::{Answer, Decision, Gate, Question, sleep_awake};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Approved,
    Rejected,
    Text(String),
    TimedOut,
}

pub struct Questions {
    gate: Arc<Gate>,
    reports: Reports,
    pub timeout: Duration,
    turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

struct State {
    next_number: u32,
    open: Option<(PendingApproval, oneshot::Sender<Response>)>,
}

/// Tells the views that a question is closed, also when its step is stopped.
struct Closing<'a> {
    questions: &'a Questions,
    response: Response,
}

impl Questions {
    /// The number 0 is kept for the question that approves a whole run.
    pub fn new(gate: Arc<Gate>, reports: Reports, timeout: Duration, begins_with_approval: bool) -> Self {
        let state = State { next_number: u32::from(!begins_with_approval), open: None };
        Self { gate, reports, timeout, turn: tokio::sync::Mutex::new(()), state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    /// Gives `question` its number. `for_approver` is its text for the run's approver, if that is asked.
    pub async fn ask(&self, mut question: PendingApproval, for_approver: Option<&str>) -> Response {
        let _hold = self.gate.clock().hold();
        let _turn = self.turn.lock().await;
        let (sender, mut from_elsewhere) = oneshot::channel();
        {
            let mut state = self.state();
            question.number = state.next_number;
            state.next_number += 1;
            state.open = Some((question.clone(), sender));
        }
        let mut closing = Closing { questions: self, response: Response::Rejected };
        self.reports.event(Event::ApprovalRequested(Cow::Owned(question.clone())));
        closing.response = tokio::select! {
            biased;
            Ok(response) = &mut from_elsewhere => response,
            Some(response) = self.ask_approver(&question, for_approver) => response,
            () = sleep_awake(self.timeout) => Response::TimedOut,
        };
        closing.response.clone()
    }

    async fn ask_approver(&self, question: &PendingApproval, text: Option<&str>) -> Option<Response> {
        if question.kind == QuestionKind::Ask {
            return match self.gate.answer(&Question::new(text?, question.choices.clone())).await {
                Answer::Given(text) => Some(Response::Text(text)),
                Answer::Declined => Some(Response::Rejected),
                Answer::NobodyToAsk => None,
            };
        }
        match self.gate.confirm(text?).await {
            Decision::Allow | Decision::AllowForRun => Some(Response::Approved),
            Decision::Refuse => Some(Response::Rejected),
            Decision::NobodyToAsk => None,
        }
    }

    /// Takes a response from another process, to the question with this number or else the open one.
    pub fn respond(&self, number: Option<u32>, response: Response) -> Result<(), Declined> {
        let state = self.state();
        let is_meant = |question: &PendingApproval| number.is_none_or(|number| number == question.number);
        let Some((question, _)) = state.open.as_ref().filter(|(question, _)| is_meant(question)) else {
            let was_asked = number.is_some_and(|number| number < state.next_number);
            return Err(if was_asked { Declined::AlreadyDecided } else { Declined::NoQuestion });
        };
        let response = match (question.kind == QuestionKind::Ask, response) {
            (true, Response::Approved) => return Err(Declined::NeedsAnswer),
            (false, Response::Text(_)) => return Err(Declined::NeedsDecision),
            (true, Response::Text(text)) => {
                let accepted = Question::new("", question.choices.clone()).accept(&text);
                Response::Text(accepted.map_err(|error| Declined::NotAChoice(error.to_string()))?)
            }
            (_, response) => response,
        };
        drop(state);
        self.close(&response).and_then(|asker| asker.send(response).ok()).ok_or(Declined::AlreadyDecided)
    }

    /// Records the response, unless the question has one already.
    fn close(&self, response: &Response) -> Option<oneshot::Sender<Response>> {
        let (question, asker) = self.state().open.take()?;
        let (approved, answer) = match response {
            Response::Approved => (true, None),
            Response::Text(text) => (true, Some(text.clone().into())),
            Response::Rejected | Response::TimedOut => (false, None),
        };
        self.reports.event(Event::ApprovalDecided { number: question.number, approved, answer });
        Some(asker)
    }

    pub fn open_kind(&self) -> Option<QuestionKind> {
        self.state().open.as_ref().map(|(question, _)| question.kind)
    }
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.questions.close(&self.response);
    }
}
