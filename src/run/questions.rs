//! Puts a run's questions to a person, one at a time. Each is open to the run's approver and to
//! every other process at once, and the first response stands.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::oneshot;

use super::control::Declined;
use super::event::QuestionKind;
use super::executor::Reports;
use super::{Event, PendingApproval};
use crate::agent::tools::{
    Answer, Decision, PermissionRelay, PermissionRequest, Question, ToolSettings, sleep_awake,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Approved,
    /// With all that the question's `standing_permission` names.
    ApprovedForRun,
    Rejected,
    Text(String),
    /// Its time ran out, or it reached nobody.
    Unanswered,
}

pub struct Questions {
    tools: Arc<ToolSettings>,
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
    pub fn new(
        tools: Arc<ToolSettings>,
        reports: Reports,
        timeout: Duration,
        begins_with_approval: bool,
    ) -> Arc<Self> {
        let state = Mutex::new(State { next_number: u32::from(!begins_with_approval), open: None });
        let questions = Arc::new(Self { tools, reports, timeout, turn: tokio::sync::Mutex::new(()), state });
        questions.tools.gate.relay_through(Arc::<Self>::downgrade(&questions));
        questions
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    /// `for_approver` is the question's text for the run's approver, if that is asked.
    pub async fn ask(&self, question: PendingApproval, for_approver: Option<&str>) -> Response {
        let _hold = self.tools.gate.clock().hold();
        let _turn = self.turn.lock().await;
        let here = async {
            tokio::select! {
                biased;
                Some(response) = self.ask_approver(&question, for_approver) => response,
                () = sleep_awake(self.timeout) => Response::Unanswered,
            }
        };
        self.open(question.clone(), here).await
    }

    /// Gives the question its number, and keeps it open to other processes until one of them or
    /// `here` responds. The caller holds the turn.
    async fn open(&self, mut question: PendingApproval, here: impl Future<Output = Response>) -> Response {
        let (sender, from_elsewhere) = oneshot::channel();
        {
            let mut state = self.state();
            question.number = state.next_number;
            state.next_number += 1;
            state.open = Some((question.clone(), sender));
        }
        let mut closing = Closing { questions: self, response: Response::Rejected };
        self.reports.event(Event::ApprovalRequested(Cow::Owned(question)));
        closing.response = tokio::select! {
            biased;
            Ok(response) = from_elsewhere => response,
            response = here => response,
        };
        closing.response.clone()
    }

    async fn ask_approver(&self, question: &PendingApproval, text: Option<&str>) -> Option<Response> {
        if question.kind == QuestionKind::Ask {
            return match self.tools.gate.answer(&Question::new(text?, question.choices.clone())).await {
                Answer::Given(text) => Some(Response::Text(text)),
                Answer::Declined => Some(Response::Rejected),
                Answer::NobodyToAsk => None,
            };
        }
        match self.tools.gate.confirm(text?).await {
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
            (true, Response::Approved | Response::ApprovedForRun) => return Err(Declined::NeedsAnswer),
            (false, Response::Text(_)) => return Err(Declined::NeedsDecision),
            (true, Response::Text(text)) => {
                let accepted = Question::new("", question.choices.clone()).accept(&text);
                Response::Text(accepted.map_err(|error| Declined::NotAChoice(error.to_string()))?)
            }
            (false, Response::ApprovedForRun) if question.standing_permission.is_none() => Response::Approved,
            (_, response) => response,
        };
        drop(state);
        self.close(&response).and_then(|asker| asker.send(response).ok()).ok_or(Declined::AlreadyDecided)
    }

    /// Records the response, unless the question has one already.
    fn close(&self, response: &Response) -> Option<oneshot::Sender<Response>> {
        let (question, asker) = self.state().open.take()?;
        let (approved, answer) = match response {
            Response::Approved | Response::ApprovedForRun => (true, None),
            Response::Text(text) => (true, Some(text.clone().into())),
            Response::Rejected | Response::Unanswered => (false, None),
        };
        self.reports.event(Event::ApprovalDecided { number: question.number, approved, answer });
        Some(asker)
    }

    pub fn open_kind(&self) -> Option<QuestionKind> {
        self.state().open.as_ref().map(|(question, _)| question.kind)
    }
}

impl PermissionRelay for Questions {
    fn relay<'a>(
        &'a self,
        request: &'a PermissionRequest,
        mut approver: BoxFuture<'a, Decision>,
    ) -> BoxFuture<'a, Decision> {
        Box::pin(async move {
            // A request that is decided at once, as where nobody can be asked, is never shown.
            let _turn = tokio::select! {
                biased;
                decision = &mut approver => return decision,
                turn = self.turn.lock() => turn,
            };
            // The question goes into the journal.
            let keys = self.tools.secret_values();
            let blanked =
                |text: &str| keys.iter().fold(text.to_owned(), |text, key| text.replace(key, "[key]"));
            let question = PendingApproval {
                kind: QuestionKind::Permission,
                context: Some(blanked(request.detail())),
                standing_permission: request.standing_permission().map(|what| blanked(&what)),
                ..PendingApproval::new(blanked(&request.title()))
            };
            let here = async {
                match approver.await {
                    Decision::Allow => Response::Approved,
                    Decision::AllowForRun => Response::ApprovedForRun,
                    Decision::Refuse => Response::Rejected,
                    Decision::NobodyToAsk => Response::Unanswered,
                }
            };
            match self.open(question, here).await {
                Response::Approved => Decision::Allow,
                Response::ApprovedForRun => Decision::AllowForRun,
                Response::Rejected | Response::Text(_) => Decision::Refuse,
                Response::Unanswered => Decision::NobodyToAsk,
            }
        })
    }
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.questions.close(&self.response);
    }
}
