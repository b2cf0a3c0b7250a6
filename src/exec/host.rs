//! What passes between the interpreter and whoever runs it.

use std::sync::Arc;

use crate::frontend::{CallOptions, Command};

/// How much of a prose answer the script gets.
pub const MAX_PROSE_BYTES: usize = 32 << 10;

pub struct Settings {
    /// The script's `args`.
    pub args: String,
    /// The script's `MAX_AGENTS`.
    pub max_agents: u64,
    /// In bytes.
    pub max_memory: usize,
    /// The folder that `publish` and `ref` name in their paths, without a trailing slash.
    pub artifact_folder: String,
    /// Asked about once a millisecond while script code runs, inside builtins too. False ends the
    /// script with [`StopReason::Interrupted`]. The interpreter has no clock; this is its stand-in.
    pub keep_going: Box<dyn FnMut() -> bool + Send>,
}

/// Why [`Machine::run`](super::Machine::run) returned. Effects may be waiting in every case.
#[derive(Debug)]
pub enum Step {
    /// There is more to run; the host may tend to other work first.
    Paused,
    /// Every task waits for an answer.
    Idle,
    /// `main()` returned this string, or a dict or list with this JSON text.
    Finished(String),
    Stopped(Box<Stop>),
}

/// How a script ended without a result.
#[derive(Debug)]
pub struct Stop {
    pub reason: StopReason,
    /// The frames with their source lines, outermost first, ending in a newline.
    pub traceback: String,
    /// The line that was running.
    pub line: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum StopReason {
    /// An uncaught exception, as `KeyError: 'name'`.
    Raised(String),
    /// [`Settings::max_memory`] would be passed.
    OutOfMemory,
    /// [`Settings::keep_going`] said no.
    Interrupted,
}

/// Something that the host must do, in the order given.
#[derive(Debug)]
pub enum Effect {
    /// Answer it with [`Machine::resolve`](super::Machine::resolve).
    Call(Call),
    /// The script called `fail` with this reason, and goes on.
    Fail(String),
    /// Write an artifact, whose name is valid. The script already has its path.
    Publish {
        name: String,
        contents: String,
    },
    /// A package's node will not run: its route was not taken, or a node before it failed.
    Skipped {
        node: String,
    },
    Phase(String),
    Log(String),
    /// A branch or stage raised and became None. Not sent when the cause is an
    /// [`Answer::Failure`] or [`Answer::Refused`], which the host knows of.
    Dropped {
        path: String,
        cause: String,
        traceback: String,
    },
}

/// Counts up from 0, in the order that calls are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub usize);

/// One step that a script waits for.
#[derive(Debug)]
pub struct Call {
    pub id: CallId,
    /// The structural call path, such as `parallel#0[3]/pipeline#0[2:1]/agent#0`. Unique in a run.
    pub path: String,
    pub kind: CallKind,
    /// The agent's prompt, the question, or the command as a shell would read it.
    pub prompt: String,
    pub label: Option<String>,
    /// The line of the call. Inside a called workflow, the line of the run's own script that called it.
    pub line: u32,
    /// Calls that follow each other with equal options share one allocation.
    pub options: Arc<CallOptions>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallKind {
    Agent,
    Command(Command),
    /// With no choices, any text is an answer.
    Question {
        choices: Vec<String>,
    },
    /// A package's approval. The prompt is the outputs that lead to it, and then this question.
    Approval {
        question: String,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Answer<'a> {
    /// A person's answer, or an agent's whole prose. The interpreter cuts the prose to 32 KB on its way
    /// to the script, not to an artifact.
    Text(&'a str),
    /// A schema value as JSON text, so that big integers, `1.0` and key order survive.
    Json(&'a str),
    /// A command ran to its end.
    Command { code: i32, output: &'a str },
    /// The cause, and then any partial output. An agent's call gives it as text after `error: `, unless
    /// it has `check`; any other call raises `WorkflowError`.
    Failure(&'a str),
    /// Raises `WorkflowError` with this message: a schema that was not met, an unknown profile.
    Refused(&'a str),
}
