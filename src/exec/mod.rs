//! The interpreter. It does no I/O: it returns effects and is resumed with their results.

mod host;

use std::sync::Arc;

pub use host::{AgentCall, AgentOptions, Answer, CallId, Effect, Settings, Step, Stop, StopReason};

use crate::{frontend::Library, ir::Program};

/// One run of one program.
pub struct Machine {
    effects: Vec<Effect>,
}

impl Machine {
    pub fn new(_program: Arc<Program>, _settings: Settings) -> Self {
        Self { effects: Vec::new() }
    }

    /// Runs ready tasks, in the order that they became ready.
    pub fn run(&mut self) -> Step {
        Step::Idle
    }

    /// Moves the effects so far to the end of `into`.
    pub fn take_effects(&mut self, into: &mut Vec<Effect>) {
        into.append(&mut self.effects);
    }

    /// Makes the task that waits for this call ready. Its code runs in the next [`Self::run`],
    /// and it runs until it is idle before the next answer is looked at, so the order of answers
    /// alone decides what the script does, however they are batched.
    pub fn resolve(&mut self, _call: CallId, _answer: Answer<'_>) {}
}

/// The names that the interpreter binds.
pub struct Builtins;

impl Library for Builtins {
    fn declaration(&self, _owner: &str, _name: &str) -> Option<&'static str> {
        None
    }

    fn names(&self, _owner: &str) -> Vec<&'static str> {
        Vec::new()
    }

    fn has_member(&self, _name: &str) -> bool {
        false
    }
}
