//! The one way by which a run asks a person.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use futures::future::BoxFuture;

use super::permission::Grant;
use super::{Answer, Approver, Clock, Decision, PermissionRequest, Question};
use crate::lock;

/// Lets one question through at a time, stops the clock while it is open, and remembers what was
/// allowed for the rest of the run. The default gate has nobody to ask.
#[derive(Default)]
pub struct Gate {
    approver: Option<Arc<dyn Approver>>,
    /// Shared by all runs that ask the same person.
    turn: Arc<tokio::sync::Mutex<()>>,
    clock: Clock,
    granted: Mutex<BTreeSet<Grant>>,
    /// Weak, since it asks through this gate too.
    relay: OnceLock<Weak<dyn PermissionRelay>>,
}

/// Opens a request for permission to other processes while the approver is asked.
pub trait PermissionRelay: Send + Sync {
    /// The first decision, theirs or that of `approver`.
    fn relay<'a>(
        &'a self,
        request: &'a PermissionRequest,
        approver: BoxFuture<'a, Decision>,
    ) -> BoxFuture<'a, Decision>;
}

impl Gate {
    pub fn new(approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..Self::default() }
    }

    /// A gate to the same person, with a new clock and nothing allowed yet.
    pub fn for_run(&self) -> Self {
        Self { approver: self.approver.clone(), turn: Arc::clone(&self.turn), ..Self::default() }
    }

    pub fn relay_through(&self, relay: Weak<dyn PermissionRelay>) {
        self.relay.get_or_init(|| relay);
    }

    pub fn has_approver(&self) -> bool {
        self.approver.is_some()
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub async fn ask(&self, request: &PermissionRequest) -> Decision {
        let Some(approver) = &self.approver else { return Decision::NobodyToAsk };
        let needed = request.action.grants();
        let is_granted =
            || !needed.is_empty() && needed.iter().all(|grant| lock(&self.granted).contains(grant));
        if is_granted() {
            return Decision::AllowForRun;
        }
        // The answer to an earlier question in the queue may cover this one.
        let prompt = async { if is_granted() { Decision::AllowForRun } else { approver.ask(request).await } };
        let (_hold, asking) = (self.clock.hold(), self.wait_for_person(prompt));
        let decision = match self.relay.get().and_then(Weak::upgrade) {
            Some(relay) => relay.relay(request, Box::pin(asking)).await,
            None => asking.await,
        };
        if decision == Decision::AllowForRun {
            lock(&self.granted).extend(needed);
        }
        decision
    }

    pub async fn confirm(&self, question: &str) -> Decision {
        let Some(approver) = &self.approver else { return Decision::NobodyToAsk };
        self.wait_for_person(async { approver.confirm(question).await }).await
    }

    /// A given answer is one of the question's choices, if it has any. Any other counts as declined.
    pub async fn answer(&self, question: &Question) -> Answer {
        let Some(approver) = &self.approver else { return Answer::NobodyToAsk };
        match self.wait_for_person(async { approver.answer(question).await }).await {
            Answer::Given(reply) => question.accept(&reply).map_or(Answer::Declined, Answer::Given),
            other => other,
        }
    }

    /// Runs any other prompt in its turn, with the clock stopped.
    pub async fn wait_for_person<T>(&self, prompt: impl Future<Output = T>) -> T {
        let _hold = self.clock.hold();
        let _turn = self.turn.lock().await;
        prompt.await
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Gate").field("has_approver", &self.has_approver()).finish()
    }
}
