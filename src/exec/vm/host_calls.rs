//! A call of `agent`, `shell` or `ask` on its way to the host, and the answer on its way back.

use std::{borrow::Cow, cell::OnceCell, sync::Arc};

use foldhash::HashSet;

use super::{Vm, tasks::TaskId};
use crate::{
    exec::{
        Answer, Call, CallId, CallKind, Effect, MAX_PROSE_BYTES,
        fault::{Cause, Fault, Result, raise},
        library::{self, read_options, strings},
        types::Type,
        value::{Text, Value},
    },
    frontend::{CallOptions, Command, GivenOptions, GivenParameters},
    ir::{NameId, Op, PreparedCall, Primitive},
};

const MAX_SUMMARY_CHARS: usize = 2000;
/// How much of a refused command its error shows.
const MAX_SHOWN_COMMAND: usize = 200;
/// The text of a failed agent begins with this.
const FAILURE_PREFIX: &str = "error: ";

#[derive(Default)]
pub struct HostCalls {
    /// Indexed by `CallId`; None once answered.
    waiting: Vec<Option<Waiting>>,
    last_options: Arc<CallOptions>,
    /// Read when the first command is checked.
    given_parameters: OnceCell<GivenParameters>,
    artifact_folder: String,
    published: HashSet<String>,
}

/// Where a call was awaited.
pub(super) struct CallSite {
    pub task: TaskId,
    pub path: String,
    pub line: u32,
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
    on_failure: OnFailure,
    /// Text is not cut: it goes to an artifact or to another node of a package, or a person wrote it.
    is_whole: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum OnFailure {
    GiveText,
    /// Raises `WorkflowError` with the same text.
    RaiseText,
    /// Raises `WorkflowError` with the cause alone.
    RaiseCause,
}

pub(super) struct Delivery {
    pub task: TaskId,
    /// `Missing` if it did not fit in memory.
    pub text: Value,
    kind: AnswerKind,
    publish: Option<Box<str>>,
}

#[derive(Clone, Copy)]
enum AnswerKind {
    Text,
    Json,
    Command { code: i32 },
    FailureText,
    Error,
}

impl HostCalls {
    pub fn new(artifact_folder: String) -> Self {
        Self { artifact_folder, ..Self::default() }
    }
}

impl Vm {
    /// `subject` is the prompt, command or question, and `details` the options or choices.
    pub(super) fn start_call(
        &mut self,
        primitive: Primitive,
        site: CallSite,
        [subject, details]: [Value; 2],
    ) -> Result<()> {
        let (prompt, kind) = match primitive {
            Primitive::Shell => {
                self.command(subject).map(|command| (command.shown(), CallKind::Command(command)))?
            }
            Primitive::Ask => {
                (self.heap.expect_str(subject, "the question of ask() ")?.to_owned(), self.question(details)?)
            }
            _ => (self.heap.expect_str(subject, "the prompt of agent() ")?.to_owned(), CallKind::Agent),
        };
        let given = match details {
            Value::Int(index) if (index as usize) < self.program.prepared_calls.len() => {
                return self.start_prepared(index as usize, site, prompt);
            }
            _ if primitive == Primitive::Ask => GivenOptions::default(),
            _ => self.scope(|vm| {
                let options = vm.hold(details);
                vm.printing(|vm| read_options(&vm.heap, primitive.name(), vm[options]))
            })?,
        };
        let GivenOptions { shared, label, publish, check } = given;
        let (on_failure, is_whole) = match kind {
            CallKind::Agent => {
                (if check { OnFailure::RaiseText } else { OnFailure::GiveText }, publish.is_some())
            }
            _ => (OnFailure::RaiseCause, true),
        };
        let mut bytes = 0;
        if *self.calls.last_options != shared {
            bytes += size_of::<CallOptions>() + shared.schema.as_ref().map_or(0, String::len);
            bytes +=
                shared.tools.iter().flatten().map(|tool| size_of::<String>() + tool.len()).sum::<usize>();
            self.calls.last_options = Arc::new(shared);
        }
        let (id, options) = (CallId(self.calls.waiting.len()), self.calls.last_options.clone());
        let call = Call { id, path: site.path, kind, prompt, label, line: site.line, options };
        let handling = Handling { publish: publish.map(Into::into), on_failure, is_whole };
        self.send(call, Waiting { task: site.task, bytes, handling })
    }

    fn start_prepared(&mut self, index: usize, site: CallSite, prompt: String) -> Result<()> {
        let PreparedCall { path, label, options, approval } = &self.program.prepared_calls[index];
        let call = Call {
            id: CallId(self.calls.waiting.len()),
            path: path.clone(),
            kind: approval.clone().map_or(CallKind::Agent, |question| CallKind::Approval { question }),
            prompt,
            label: Some(label.clone()),
            line: site.line,
            options: options.clone(),
        };
        let handling = Handling { publish: None, on_failure: OnFailure::RaiseCause, is_whole: true };
        self.send(call, Waiting { task: site.task, bytes: 0, handling })
    }

    fn send(&mut self, call: Call, mut waiting: Waiting) -> Result<()> {
        waiting.bytes += size_of::<Call>()
            + call.path.len()
            + call.prompt.len()
            + call.label.as_ref().map_or(0, String::len);
        waiting.bytes += match &call.kind {
            CallKind::Agent => 0,
            CallKind::Command(_) | CallKind::Approval { .. } => call.prompt.len(),
            CallKind::Question { choices } => {
                choices.iter().map(|choice| size_of::<String>() + choice.len()).sum()
            }
        };
        let bytes = waiting.bytes;
        self.calls.waiting.push(Some(waiting));
        self.heap.budget.outside_bytes += bytes;
        self.effects.push(Effect::Call(call));
        self.heap.afford(bytes)
    }

    /// The front end has found every command from the text. This holds the run to what it found.
    fn command(&self, value: Value) -> Result<Command> {
        let command = match (value, strings(&self.heap, value)?) {
            (Value::Str(script), _) => Command::Bash(self.heap[script].to_owned()),
            (_, Some(words)) if !words.is_empty() => Command::Program(words),
            _ => raise!(
                TypeError,
                "shell() takes a string, or a list of one or more strings; convert an item with str()"
            ),
        };
        let given = self
            .calls
            .given_parameters
            .get_or_init(|| serde_json::from_str(&self.parameters).unwrap_or_default());
        let shown = command.shown();
        self.heap.spend(self.program.commands.len() + shown.len() / 8)?;
        if shown.contains('\0') {
            raise!(ValueError, "embedded null byte");
        }
        if !self.program.commands.iter().any(|pattern| pattern.covers(&command, given)) {
            raise!(
                WorkflowError,
                "the script's text does not show the command `{}`: its program, and any script for a shell, \
                 must be a literal or a parameter of main() as it was given",
                &shown[..shown.floor_char_boundary(MAX_SHOWN_COMMAND)]
            );
        }
        Ok(command)
    }

    fn question(&self, choices: Value) -> Result<CallKind> {
        match choices.given().map(|choices| strings(&self.heap, choices)).transpose()? {
            None => Ok(CallKind::Question { choices: Vec::new() }),
            Some(Some(choices)) if !choices.is_empty() => Ok(CallKind::Question { choices }),
            Some(Some(_)) => {
                raise!(ValueError, "ask() was given no choices; leave `choices` out to take any text")
            }
            Some(None) => raise!(TypeError, "each choice of ask() is a string; convert it with str()"),
        }
    }

    pub fn resolve(&mut self, call: CallId, answer: Answer<'_>) {
        let Some(Waiting { task, bytes, handling }) =
            self.calls.waiting.get_mut(call.0).and_then(Option::take)
        else {
            return;
        };
        self.heap.budget.outside_bytes -= bytes;
        let (kind, text) = match answer {
            Answer::Text(text) if !handling.is_whole => (AnswerKind::Text, within_prose_limit(text.into())),
            Answer::Text(text) => (AnswerKind::Text, text.into()),
            Answer::Json(text) => (AnswerKind::Json, text.into()),
            Answer::Command { code, output } => (AnswerKind::Command { code }, output.into()),
            Answer::Failure(cause) => failure(cause, handling.on_failure),
            Answer::Refused(text) => (AnswerKind::Error, text.into()),
        };
        let text = self.heap.text_from_host(&text).map_or(Value::Missing, Value::Str);
        self.scheduler.deliveries.push_back(Delivery { task, text, kind, publish: handling.publish });
    }

    /// What the `await` evaluates to.
    pub(super) fn result_of(&mut self, delivery: Delivery) -> Result<Value> {
        let Value::Str(text) = delivery.text else { return Err(Cause::OutOfMemory.into()) };
        let value = match delivery.kind {
            AnswerKind::Text => delivery.text,
            AnswerKind::Json => self.heap.parse_json(text)?,
            AnswerKind::Command { code } => {
                self.dict_of([("code", Value::Int(code.into())), ("output", delivery.text)])?
            }
            AnswerKind::FailureText => {
                self.heap.mark_as_failure(text);
                return Ok(delivery.text);
            }
            AnswerKind::Error => return Err(self.reported_error(delivery.text)),
        };
        match delivery.publish {
            Some(name) => self.handle(&name, text, value),
            None => Ok(value),
        }
    }

    fn dict_of(&mut self, entries: [(&str, Value); 2]) -> Result<Value> {
        let table = self.heap.empty_table();
        entries.into_iter().try_for_each(|(key, value)| self.heap.insert_str(table, key, value))?;
        Ok(Value::Dict(table))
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
        self.dict_of([("ref", path), ("summary", Value::Str(summary))])
    }

    /// The name must be valid. Returns the artifact's path.
    pub fn publish(&mut self, name: &str, contents: String) -> Result<Value> {
        if self.calls.published.insert(name.to_owned()) {
            self.heap.budget.outside_bytes += size_of::<String>() + name.len();
        }
        let bytes = contents.len();
        self.emit(Effect::Publish { name: name.to_owned(), contents }, bytes)?;
        self.artifact_path(name)
    }

    pub fn artifact_path(&mut self, name: &str) -> Result<Value> {
        if !self.calls.published.contains(name) {
            raise!(
                WorkflowError,
                "no artifact named {name:?} has been published in this run; publish it before ref()"
            );
        }
        self.heap.string(&format!("{}/{name}", self.calls.artifact_folder))
    }

    /// A `WorkflowError` for a failure that the host has already recorded.
    fn reported_error(&mut self, message: Value) -> Fault {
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
        if !self.heap.has_failures()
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
            Op::GetKey { from: of, .. } | Op::SetKey { of, .. } => of,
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
            text @ Value::Str(cause) if self.heap.is_failure(text) => {
                let message = format!("the agent failed, so its result is no dict: {}", &self.heap[cause]);
                self.heap.string(&message).map_or_else(|fatal| fatal, |message| self.reported_error(message))
            }
            _ => fault,
        }
    }
}

fn failure(cause: &str, handling: OnFailure) -> (AnswerKind, Cow<'_, str>) {
    // An embedder's agent may have written the prefix itself.
    let cause = cause.strip_prefix(FAILURE_PREFIX).unwrap_or(cause);
    let text = if handling == OnFailure::RaiseCause {
        cause.into()
    } else {
        [FAILURE_PREFIX, cause].concat().into()
    };
    let kind = if handling == OnFailure::GiveText { AnswerKind::FailureText } else { AnswerKind::Error };
    (kind, within_prose_limit(text))
}

fn within_prose_limit(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.len() <= MAX_PROSE_BYTES {
        return text;
    }
    format!(
        "{}\n[truncated at 32KB; the whole answer is kept with the run]",
        &text[..text.floor_char_boundary(MAX_PROSE_BYTES)]
    )
    .into()
}
