//! The `opts` of an agent call, checked before anything is spent.

use super::json;
use crate::{
    exec::{
        AgentOptions,
        fault::{Fault, Result, fault, raise},
        heap::Heap,
        value::Value,
    },
    frontend::{AGENT_OPTIONS, is_artifact_name, nearest},
};

#[derive(Default)]
pub struct CallOptions {
    pub shared: AgentOptions,
    pub label: Option<String>,
    pub publish: Option<String>,
    pub check: bool,
}

impl CallOptions {
    /// An option that is None counts as not given.
    pub fn read(heap: &Heap, options: Value) -> Result<Self> {
        let mut read = Self::default();
        let table = match options {
            Value::Missing => return Ok(read),
            Value::Dict(table) => table,
            _ => return Err(heap.wrong_type(options, "the opts of agent() ", "a dict")),
        };
        for entry in heap[table].entries() {
            read.set(heap, heap.expect_str(entry.key, "the name of an option ")?, entry.value.not_none())?;
        }
        read.shared.isolated |= read.shared.worktree.is_some();
        if read.shared.isolated && read.publish.is_some() {
            raise!(
                WorkflowError,
                "`publish` cannot go with a worktree, which does not hold the run's artifacts"
            );
        }
        Ok(read)
    }

    fn set(&mut self, heap: &Heap, name: &str, value: Option<Value>) -> Result<()> {
        let invalid = |expected: &str| -> Fault {
            let found = value.map_or(Ok(String::new()), |value| heap.repr(value)).unwrap_or_default();
            fault!(
                WorkflowError,
                "the option `{name}` must be {expected}, not {}",
                &found[..found.floor_char_boundary(80)]
            )
        };
        let text = || match value {
            Some(Value::Str(text)) => Ok(Some(heap[text].to_owned())),
            Some(_) => Err(invalid("a string")),
            None => Ok(None),
        };
        match (name, value) {
            ("label", _) => self.label = value.map(|label| heap.display(label)).transpose()?,
            ("phase", _) => self.shared.phase = value.map(|phase| heap.display(phase)).transpose()?,
            ("agentType", _) => self.shared.profile = text()?,
            ("model", _) => self.shared.model = text()?,
            ("worktree", _) => self.shared.worktree = text()?,
            ("isolation", _) => match text()?.as_deref() {
                None => {}
                Some("worktree") => self.shared.isolated = true,
                Some(_) => return Err(invalid("\"worktree\"")),
            },
            ("schema", Some(schema @ Value::Dict(_))) => {
                self.shared.schema = Some(json::to_text(heap, schema)?)
            }
            ("schema", Some(_)) => return Err(invalid("a JSON Schema dict")),
            ("publish", Some(artifact)) => {
                self.publish = Some(check_artifact_name(heap, artifact)?.to_owned())
            }
            ("check", Some(flag @ (Value::True | Value::False))) => self.check = flag == Value::True,
            ("check", Some(_)) => return Err(invalid("True or False")),
            ("timeout", Some(seconds)) => {
                let seconds =
                    heap.expect_float(seconds).ok().filter(|seconds| seconds.is_finite() && *seconds > 0.0);
                self.shared.timeout = Some(seconds.ok_or_else(|| invalid("a number of seconds above zero"))?);
            }
            ("retries", Some(count)) => {
                let count = count.small_int().and_then(|count| count.try_into().ok());
                self.shared.retries = count.ok_or_else(|| invalid("a whole number from 0 up"))?;
            }
            (_, None) if AGENT_OPTIONS.contains(&name) => {}
            _ => match nearest(name, AGENT_OPTIONS.iter().copied()) {
                Some(meant) => {
                    raise!(WorkflowError, "agent() has no option `{name}`; did you mean `{meant}`?")
                }
                None => raise!(
                    WorkflowError,
                    "agent() has no option `{name}`; it has {}",
                    AGENT_OPTIONS.join(", ")
                ),
            },
        }
        Ok(())
    }
}

pub(super) fn check_artifact_name(heap: &Heap, name: Value) -> Result<&str> {
    match name {
        Value::Str(text) if is_artifact_name(&heap[text]) => Ok(&heap[text]),
        _ => raise!(
            WorkflowError,
            "{} is no artifact name: use 1 to 64 letters, digits, `.`, `_` or `-`, a letter or digit first, and no `..`",
            heap.repr(name)?
        ),
    }
}
