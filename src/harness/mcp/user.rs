//! Questions for the user of an MCP client.
//!
//! Up to protocol 2025-11-25 a server may send one at any time. From 2026-07-28 on it can only
//! answer a tool call with one, and the client then makes the call again with the answer.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use rmcp::model::{
    BooleanSchema, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    PrimitiveSchemaDefinition, ProtocolVersion,
};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use tempfile::NamedTempFile;
use tokio::sync::{mpsc, oneshot};

use crate::agent::tools::{Approver, Decision, Gate, PermissionRequest};
use crate::frontend::printable;
use crate::lock;

const FIELD: &str = "approve";
/// Claude Code shows no more of a question, and has no key to unfold the rest.
const LINES_SURELY_SHOWN: usize = 3;

/// How the client can be asked.
#[derive(Clone, Default)]
pub(super) enum Asking {
    #[default]
    Never,
    Directly(Peer<RoleServer>),
    InAReply,
}

/// A question that waits for a tool call to carry it.
pub(super) struct Question {
    pub form: ElicitRequestParams,
    pub answer: oneshot::Sender<bool>,
}

/// The user of the client, as agents ask them for permission.
pub struct ClientUser {
    asking: Mutex<Asking>,
    sender: mpsc::UnboundedSender<Question>,
    questions: tokio::sync::Mutex<mpsc::UnboundedReceiver<Question>>,
}

impl Asking {
    pub fn of(context: &RequestContext<RoleServer>) -> Self {
        let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
        let is_modern = |version: ProtocolVersion| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str();
        // A client that names no mode means forms.
        if !elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
            Self::Never
        } else if context.protocol_version().is_some_and(is_modern) {
            Self::InAReply
        } else {
            Self::Directly(context.peer.clone())
        }
    }

    /// None if the question reached nobody.
    pub async fn ask(
        &self,
        title: &str,
        detail: &str,
        queue: &mpsc::UnboundedSender<Question>,
    ) -> Option<bool> {
        let detail = detail.split('\n').map(printable).collect::<Vec<_>>().join("\n");
        let is_long = detail.lines().nth(LINES_SURELY_SHOWN - 1).is_some() && !matches!(self, Self::Never);
        // It lasts until the answer comes.
        let copy = is_long.then(|| copy_of(&detail).ok()).flatten();
        let pointer =
            copy.as_ref().map(|copy| format!("The whole text is also in {}\n", copy.path().display()));
        let message = &format!("{}\n{}{detail}", printable(title), pointer.unwrap_or_default());
        match self {
            Self::Never => None,
            Self::Directly(peer) => {
                peer.create_elicitation(form(message)).await.ok().map(|result| is_yes(&result))
            }
            Self::InAReply => {
                let (answer, answered) = oneshot::channel();
                queue.send(Question { form: form(message), answer }).ok()?;
                answered.await.ok()
            }
        }
    }
}

fn copy_of(text: &str) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("kinflow-").suffix(".txt").tempfile()?;
    writeln!(file, "{text}").map(|()| file)
}

/// It has a field, since a client may accept a form without one by itself.
fn form(message: &str) -> ElicitRequestParams {
    let field = PrimitiveSchemaDefinition::Boolean(BooleanSchema::new().title("Approve").with_default(true));
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: message.to_owned(),
        requested_schema: ElicitationSchema::new(BTreeMap::from([(FIELD.to_owned(), field)])),
    }
}

pub(super) fn is_yes(result: &ElicitResult) -> bool {
    let field = result.content.as_ref().and_then(|content| content.get(FIELD));
    result.action == ElicitationAction::Accept && field.is_none_or(|value| *value == true)
}

impl ClientUser {
    pub fn new() -> Arc<Self> {
        let (sender, questions) = mpsc::unbounded_channel();
        Arc::new(Self { asking: Mutex::default(), sender, questions: questions.into() })
    }

    pub fn gate(self: &Arc<Self>) -> Arc<Gate> {
        Arc::new(Gate::new(self.clone()))
    }

    pub(super) fn reach_by(&self, asking: Asking) {
        *lock(&self.asking) = asking;
    }

    /// The next question of an agent that still waits for its answer.
    pub(super) async fn next_question(&self) -> Option<Question> {
        let mut questions = self.questions.lock().await;
        loop {
            let question = questions.recv().await?;
            if !question.answer.is_closed() {
                return Some(question);
            }
        }
    }

    pub(super) fn ask_again(&self, question: Question) {
        let _ = self.sender.send(question);
    }
}

impl Approver for ClientUser {
    fn ask<'a>(&'a self, request: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
        let asking = lock(&self.asking).clone();
        Box::pin(async move {
            match asking.ask(&request.title(), request.detail(), &self.sender).await {
                Some(true) => Decision::Allow,
                Some(false) => Decision::Refuse,
                None => Decision::NobodyToAsk,
            }
        })
    }
}
