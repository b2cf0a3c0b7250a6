//! A script's `ask`, and a package's approval.

use super::{Attempt, RunningStep};
use crate::agent::tools::Question;
use crate::agent::{Outcome, Reply};
use crate::run::PendingApproval;
use crate::run::call::Call;
use crate::run::event::QuestionKind;
use crate::run::questions::Response;

impl RunningStep {
    pub(super) async fn ask(&self, call: &Call, choices: &[String]) -> Attempt {
        let text = &call.request.prompt;
        if !self.executor.execution.is_real() {
            return self.simulate_answer(call, choices).map_or_else(Outcome::failed, Outcome::text).into();
        }
        let question = PendingApproval {
            kind: QuestionKind::Ask,
            choices: choices.to_vec(),
            ..PendingApproval::new(text)
        };
        Attempt::from(match self.put(question, text).await {
            None => Reply::Cancelled.into(),
            Some(Response::Text(answer)) => Outcome::text(answer),
            Some(Response::Unanswered) => Outcome::failed(format_args!("the question {}", self.timed_out())),
            Some(_) => Outcome::failed("the user declined to answer"),
        })
    }

    pub(super) async fn ask_approval(&self, call: &Call, question: &str) -> Attempt {
        let (text, is_real) = (&call.request.prompt, self.executor.execution.is_real());
        let response = if is_real {
            let context =
                text.strip_suffix(question).map(str::trim_end).filter(|context| !context.is_empty());
            let context = context.map(String::from);
            self.put(PendingApproval { context, ..PendingApproval::new(question) }, text).await
        } else {
            let rejects = matches!(self.executor.fixed_answer(call), Some(Ok(answer)) if answer == "reject");
            Some(if rejects { Response::Rejected } else { Response::Approved })
        };
        Attempt::from(match response {
            None => Reply::Cancelled.into(),
            Some(Response::Approved) => {
                Outcome::text(if is_real { "approved" } else { "[simulated] approved" })
            }
            Some(Response::Unanswered) => {
                Outcome::failed(format_args!("APPROVAL_TIMEOUT: the approval {}", self.timed_out()))
            }
            Some(_) => Outcome::failed("APPROVAL_REJECTED: the approval was rejected"),
        })
    }

    async fn put(&self, question: PendingApproval, text: &str) -> Option<Response> {
        let question = PendingApproval { agent: Some(self.number), ..question };
        self.cancel.run_until_cancelled(self.executor.questions.ask(question, Some(text))).await
    }

    fn timed_out(&self) -> String {
        let seconds = self.executor.questions.timeout.as_secs_f64();
        format!("timed out after {seconds} s with no answer; raise --approval-timeout")
    }

    fn simulate_answer(&self, call: &Call, choices: &[String]) -> Result<String, String> {
        let Some(fixed) = self.executor.fixed_answer(call).transpose()? else {
            return Ok(choices
                .first()
                .cloned()
                .unwrap_or_else(|| format!("[simulated] {}", call.request.prompt)));
        };
        let text = fixed.as_str().map_or_else(|| fixed.to_string(), String::from);
        let accepted = Question::new("", choices.to_vec()).accept(&text);
        accepted.map_err(|error| format!("--answers cannot give {text:?}: {error}"))
    }
}
