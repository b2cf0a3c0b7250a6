//! An `agent(...)` call on its way to the host, and the answer on its way back.

use std::{borrow::Cow, sync::Arc};

use foldhash::HashSet;

use super::{Vm, tasks::TaskId};
use crate::{
    exec::{
        AgentCall, AgentOptions, Answer, CallId, CallKind, Effect, MAX_PROSE_BYTES,
        fault::{Cause, Fault, Result, raise},
        library::{self, read_options},
        types::Type,
        value::{Text, Value},
    },
    frontend::GivenOptions,
    ir::{NameId, Op},
};

const MAX_SUMMARY_CHARS: usize = 2000;

pub struct AgentCalls {
    /// Indexed by `CallId`; None once answered.
    waiting: Vec<Option<Waiting>>,
    last_options: Arc<AgentOptions>,
    /// The `error: …` texts that failed agents returned.
    failures: HashSet<String>,
    artifact_folder: String,
    published: HashSet<String>,
}

struct Waiting {
    task: TaskId,
    /// What the host holds for this call.
    bytes: usize,
    handling: Handling,
}

/// What the script asked to have done with the answer.
struct Handling {
    publish: Option<Box<str>>,
    check: bool,
    /// Prose is not cut: it goes to an artifact, or to another node of a package.
    is_whole: bool,
}

pub(super) struct Delivery {
    pub task: TaskId,
    /// `Missing` if it did not fit in memory.
    pub text: Value,
    kind: AnswerKind,
    handling: Handling,
}

#[derive(Clone, Copy, PartialEq)]
enum AnswerKind {
    Text,
    Json,
    Failed,
    Refused,
}

impl AgentCalls {
    pub fn new(artifact_folder: String) -> Self {
        let (failures, published) = Default::default();
        Self { waiting: Vec::new(), last_options: Arc::default(), failures, artifact_folder, published }
    }
}

impl Vm {
    pub(super) fn start_agent(
        &mut self,
        task: TaskId,
        path: String,
        line: u32,
        [prompt, options]: [Value; 2],
        node: Option<usize>,
    ) -> Result<()> {
        let prompt = self.heap.expect_str(prompt, "the prompt of agent() ")?.to_owned();
        let GivenOptions { mut shared, label, publish, check } = read_options(&self.heap, "agent", options)?;
        shared.node = node;
        let agents = &mut self.agents;
        let mut bytes =
            size_of::<AgentCall>() + path.len() + prompt.len() + label.as_ref().map_or(0, String::len);
        if *agents.last_options != shared {
            bytes += size_of::<AgentOptions>() + shared.schema.as_ref().map_or(0, String::len);
            agents.last_options = Arc::new(shared);
        }
        let call = AgentCall {
            id: CallId(agents.waiting.len()),
            path,
            kind: CallKind::Agent,
            prompt,
            label,
            line,
            options: agents.last_options.clone(),
        };
        agents.waiting.push(Some(Waiting {
            task,
            bytes,
            handling: Handling {
                is_whole: publish.is_some() || node.is_some(),
                publish: publish.map(Into::into),
                check,
            },
        }));
        self.heap.budget.outside_bytes += bytes;
        self.effects.push(Effect::Call(call));
        self.heap.afford(bytes)
    }

    pub fn resolve(&mut self, call: CallId, answer: Answer<'_>) {
        let Some(Waiting { task, bytes, handling }) =
            self.agents.waiting.get_mut(call.0).and_then(Option::take)
        else {
            return;
        };
        self.heap.budget.outside_bytes -= bytes;
        let (kind, text) = match answer {
            Answer::Text(text) if !handling.is_whole => (AnswerKind::Text, within_prose_limit(text)),
            Answer::Text(text) => (AnswerKind::Text, text.into()),
            Answer::Json(text) => (AnswerKind::Json, text.into()),
            Answer::Failed(text) => (AnswerKind::Failed, within_prose_limit(text)),
            Answer::Failure(cause) => (
                AnswerKind::Failed,
                within_prose_limit(&format!("error: {}", cause.strip_prefix("error: ").unwrap_or(cause)))
                    .into_owned()
                    .into(),
            ),
            Answer::Command { code, output } => {
                (AnswerKind::Json, serde_json::json!({"code": code, "output": output}).to_string().into())
            }
            Answer::Refused(text) => (AnswerKind::Refused, text.into()),
        };
        let text = self.heap.text_from_host(&text).map_or(Value::Missing, Value::Str);
        self.scheduler.deliveries.push_back(Delivery { task, text, kind, handling });
    }

    /// What the `await` evaluates to.
    pub(super) fn result_of(&mut self, delivery: Delivery) -> Result<Value> {
        let Value::Str(text) = delivery.text else { return Err(Cause::OutOfMemory.into()) };
        let value = match delivery.kind {
            AnswerKind::Text => delivery.text,
            AnswerKind::Json => self.heap.parse_json(text)?,
            AnswerKind::Failed if !delivery.handling.check => {
                self.heap.budget.outside_bytes += text.len();
                self.agents.failures.insert(self.heap[text].to_owned());
                return Ok(delivery.text);
            }
            AnswerKind::Failed | AnswerKind::Refused => return Err(self.agent_error(delivery.text)),
        };
        match delivery.handling.publish {
            Some(name) => self.handle(&name, text, value),
            None => Ok(value),
        }
    }

    /// Publishes an answer, and returns `{"ref": ..., "summary": ...}`.
    fn handle(&mut self, name: &str, whole: Text, value: Value) -> Result<Value> {
        let path = self.publish(name, self.heap[whole].to_owned())?;
        let heap = &mut self.heap;
        let summary = match value {
            Value::Dict(table) if let Some(Value::Str(summary)) = heap.lookup_str(table, "summary") => {
                summary
            }
            _ => whole,
        };
        let summary = heap.substring(summary, 0..heap.char_count(summary).min(MAX_SUMMARY_CHARS));
        let handle = heap.empty_table();
        heap.insert_str(handle, "ref", path)?;
        heap.insert_str(handle, "summary", Value::Str(summary))?;
        Ok(Value::Dict(handle))
    }

    /// The name must be valid. Returns the artifact's path.
    pub fn publish(&mut self, name: &str, contents: String) -> Result<Value> {
        if self.agents.published.insert(name.to_owned()) {
            self.heap.budget.outside_bytes += size_of::<String>() + name.len();
        }
        let bytes = contents.len();
        self.emit(Effect::Publish { name: name.to_owned(), contents }, bytes)?;
        self.artifact_path(name)
    }

    pub fn artifact_path(&mut self, name: &str) -> Result<Value> {
        if !self.agents.published.contains(name) {
            raise!(
                WorkflowError,
                "no artifact named {name:?} has been published in this run; publish it before ref()"
            );
        }
        self.heap.string(&format!("{}/{name}", self.agents.artifact_folder))
    }

    pub(super) fn is_failure_text(&self, value: Value) -> bool {
        !self.agents.failures.is_empty()
            && matches!(value, Value::Str(text) if self.agents.failures.contains(&self.heap[text]))
    }

    /// A `WorkflowError` for a failure that the host has already recorded.
    fn agent_error(&mut self, message: Value) -> Fault {
        self.heap.new_exception(Value::Type(Type::WorkflowError), &[message]).map_or_else(
            |fatal| fatal,
            |exception| {
                self.heap
                    .exception_mut(exception)
                    .into_iter()
                    .for_each(|exception| exception.is_reported = true);
                Cause::Raised(exception).into()
            },
        )
    }

    /// "string indices must be integers" would hide that an agent failed, and why.
    #[cold]
    pub(super) fn blame_agent(&mut self, fault: Fault) -> Fault {
        if self.agents.failures.is_empty()
            || self.stack.frames.is_empty()
            || !matches!(*fault.0, Cause::Message(..))
        {
            return fault;
        }
        let op = self.current_op();
        let is_dict_method = |name: NameId| {
            let name = &self.program.names[name.index()];
            library::member(Type::Dict, name).is_some() && library::member(Type::Str, name).is_none()
        };
        let used = match op {
            Op::GetKey { from, .. } => from,
            Op::GetItem { from: of, key, .. } | Op::SetItem { of, key, .. } | Op::DeleteItem { of, key }
                if matches!(self.get(key), Value::Str(_)) =>
            {
                of
            }
            Op::Extend { items, .. } | Op::MergeKeywords { items, .. } => items,
            Op::GetAttribute { from, name, .. } if is_dict_method(name) => from,
            Op::CallMethod { name, arguments, .. } if is_dict_method(name) => {
                self.program.operands(&arguments)[0]
            }
            Op::CallBound { callee, arguments, .. }
                if self.linked.constants[callee.index()] == Value::Type(Type::Dict)
                    && let [argument] = *self.program.operands(&arguments) =>
            {
                argument
            }
            _ => return fault,
        };
        match self.get(used) {
            text @ Value::Str(cause) if self.is_failure_text(text) => {
                let message = format!("the agent failed, so its result is no dict: {}", &self.heap[cause]);
                self.heap.string(&message).map_or_else(|fatal| fatal, |message| self.agent_error(message))
            }
            _ => fault,
        }
    }
}

fn within_prose_limit(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_PROSE_BYTES {
        return text.into();
    }
    format!(
        "{}\n[truncated at 32KB; the whole answer is kept with the run]",
        &text[..text.floor_char_boundary(MAX_PROSE_BYTES)]
    )
    .into()
}
