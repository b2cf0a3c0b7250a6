//! Questions for the user of an MCP client.
//!
//! Up to protocol 2025-11-25 a server may send one at any time. From 2026-07-28 on it can only
//! answer a tool call with one, and the client then makes the call again with the answer.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use rmcp::model::{
    BooleanSchema, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema, EnumSchema,
    PrimitiveSchemaDefinition, ProtocolVersion, StringSchema,
};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::sync::{mpsc, oneshot};

use crate::agent::tools::{Answer, Approver, Decision, Gate, PermissionRequest, Question};
use crate::frontend::printable;
use crate::lock;

const APPROVE: &str = "approve";
const FOR_RUN: &str = "for_run";
const ANSWER: &str = "answer";
/// Claude Code shows no more of a question, and has no key to unfold the rest.
const LINES_SURELY_SHOWN: usize = 3;
/// Of a longer text the question has only the start, and the file all of it.
const LONGEST_DETAIL: usize = 20_000;

/// How the client can be asked.
#[derive(Clone, Default)]
pub(super) enum Elicitation {
    #[default]
    Unsupported,
    ByRequest(Peer<RoleServer>),
    InAReply,
}

/// A form that waits for a tool call whose reply can carry it.
pub(super) struct QueuedForm {
    pub form: ElicitRequestParams,
    pub answer: oneshot::Sender<ElicitResult>,
}

/// The user of the client, as runs and agents ask them.
pub struct ClientUser {
    elicitation: Mutex<Elicitation>,
    /// Whether the latest question of the present call reached nobody.
    was_unanswered: AtomicBool,
    sender: mpsc::UnboundedSender<QueuedForm>,
    queued: tokio::sync::Mutex<mpsc::UnboundedReceiver<QueuedForm>>,
}

impl Elicitation {
    pub fn of(context: &RequestContext<RoleServer>) -> Self {
        let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
        let is_modern = |version: ProtocolVersion| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str();
        // A client that names no mode means forms.
        if !elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
            Self::Unsupported
        } else if context.protocol_version().is_some_and(is_modern) {
            Self::InAReply
        } else {
            Self::ByRequest(context.peer.clone())
        }
    }

    pub fn is_supported(&self) -> bool {
        !matches!(self, Self::Unsupported)
    }

    /// None if the question reached nobody.
    pub async fn ask(
        &self,
        title: &str,
        detail: &str,
        fields: ElicitationSchema,
        queue: &mpsc::UnboundedSender<QueuedForm>,
    ) -> Option<ElicitResult> {
        let detail = detail.split('\n').map(printable).collect::<Vec<_>>().join("\n");
        let is_long = detail.len() > LONGEST_DETAIL || detail.lines().nth(LINES_SURELY_SHOWN - 1).is_some();
        // It lasts until the answer comes.
        let copy = (is_long && self.is_supported()).then(|| copy_of(&detail).ok()).flatten();
        let detail = match &copy {
            Some(copy) => {
                let start = &detail[..detail.floor_char_boundary(LONGEST_DETAIL)];
                let cut = if start.len() < detail.len() { "\n[cut]" } else { "" };
                format!("The whole text is also in {}\n{start}{cut}", copy.path().display())
            }
            None => detail,
        };
        let message = format!("{}\n{detail}", printable(title)).trim_end().to_owned();
        let form =
            ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema: fields };
        match self {
            Self::Unsupported => None,
            Self::ByRequest(peer) => peer.create_elicitation(form).await.ok(),
            Self::InAReply => {
                let (answer, answered) = oneshot::channel();
                queue.send(QueuedForm { form, answer }).ok()?;
                answered.await.ok()
            }
        }
    }
}

fn copy_of(text: &str) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("kinflow-").suffix(".txt").tempfile()?;
    writeln!(file, "{text}").map(|()| file)
}

/// It has a field, since a client may accept a form without one by itself. `standing` names what
/// can also be allowed for the rest of the run.
pub(super) fn approval_fields(standing: Option<&str>) -> ElicitationSchema {
    let checkbox = |name: &str, title: String, default| {
        (
            name.to_owned(),
            PrimitiveSchemaDefinition::Boolean(BooleanSchema::new().title(title).with_default(default)),
        )
    };
    let for_run = standing
        .map(|what| checkbox(FOR_RUN, format!("Allow {} for the rest of the run", printable(what)), false));
    ElicitationSchema::new(
        [checkbox(APPROVE, "Approve".to_owned(), true)].into_iter().chain(for_run).collect(),
    )
}

fn answer_fields(choices: &[String]) -> ElicitationSchema {
    let field = match choices {
        [] => PrimitiveSchemaDefinition::String(StringSchema::new().title("Answer")),
        _ => PrimitiveSchemaDefinition::Enum(EnumSchema::builder(choices.to_vec()).title("Answer").build()),
    };
    ElicitationSchema::new(BTreeMap::from([(ANSWER.to_owned(), field)]))
        .with_required(vec![ANSWER.to_owned()])
}

fn field<'a>(result: &'a ElicitResult, name: &str) -> Option<&'a Value> {
    result.content.as_ref()?.get(name)
}

pub(super) fn is_approval(result: &ElicitResult) -> bool {
    result.action == ElicitationAction::Accept && field(result, APPROVE).is_none_or(|value| *value == true)
}

fn decision_of(result: Option<ElicitResult>) -> Decision {
    match result {
        None => Decision::NobodyToAsk,
        Some(result) if !is_approval(&result) => Decision::Refuse,
        Some(result) if field(&result, FOR_RUN).is_some_and(|value| *value == true) => Decision::AllowForRun,
        Some(_) => Decision::Allow,
    }
}

impl ClientUser {
    pub fn new() -> Arc<Self> {
        let (sender, queued) = mpsc::unbounded_channel();
        Arc::new(Self {
            elicitation: Mutex::default(),
            was_unanswered: AtomicBool::default(),
            sender,
            queued: queued.into(),
        })
    }

    pub fn gate(self: &Arc<Self>) -> Arc<Gate> {
        Arc::new(Gate::new(self.clone()))
    }

    pub(super) fn reach_by(&self, elicitation: Elicitation) {
        self.was_unanswered.store(!elicitation.is_supported(), Relaxed);
        *lock(&self.elicitation) = elicitation;
    }

    pub(super) fn is_out_of_reach(&self) -> bool {
        self.was_unanswered.load(Relaxed)
    }

    /// The next form whose asker still waits for its answer.
    pub(super) async fn next_form(&self) -> Option<QueuedForm> {
        let mut queued = self.queued.lock().await;
        loop {
            let form = queued.recv().await?;
            if !form.answer.is_closed() {
                return Some(form);
            }
        }
    }

    pub(super) fn queue_again(&self, form: QueuedForm) {
        let _ = self.sender.send(form);
    }

    /// A client with no person at it dismisses every form, so a dismissal is nobody's answer.
    async fn elicit(&self, title: &str, detail: &str, fields: ElicitationSchema) -> Option<ElicitResult> {
        let elicitation = lock(&self.elicitation).clone();
        self.was_unanswered.store(!elicitation.is_supported(), Relaxed);
        let result = elicitation.ask(title, detail, fields, &self.sender).await;
        let answer = result.filter(|result| result.action != ElicitationAction::Cancel);
        self.was_unanswered.store(answer.is_none(), Relaxed);
        answer
    }

    async fn elicit_text(&self, text: &str, fields: ElicitationSchema) -> Option<ElicitResult> {
        let (title, detail) = text.split_once('\n').unwrap_or((text, ""));
        self.elicit(title, detail, fields).await
    }
}

impl Approver for ClientUser {
    fn ask<'a>(&'a self, request: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
        Box::pin(async move {
            let fields = approval_fields(request.standing_permission().as_deref());
            decision_of(self.elicit(&request.title(), request.detail(), fields).await)
        })
    }

    fn confirm<'a>(&'a self, question: &'a str) -> BoxFuture<'a, Decision> {
        Box::pin(async move { decision_of(self.elicit_text(question, approval_fields(None)).await) })
    }

    fn answer<'a>(&'a self, question: &'a Question) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            let Some(result) = self.elicit_text(&question.text, answer_fields(&question.choices)).await
            else {
                return Answer::NobodyToAsk;
            };
            match field(&result, ANSWER).and_then(Value::as_str) {
                Some(text) if result.action == ElicitationAction::Accept => Answer::Given(text.to_owned()),
                _ => Answer::Declined,
            }
        })
    }
}
