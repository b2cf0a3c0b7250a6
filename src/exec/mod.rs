//! The interpreter. It does no I/O: it returns effects and is resumed with their results.

mod fault;
mod heap;
mod host;
mod library;
mod ops;
#[cfg(test)]
mod tests;
mod text;
mod types;
mod value;
mod vm;

use std::sync::Arc;

pub use host::{Answer, Call, CallId, CallKind, Effect, MAX_PROSE_BYTES, Settings, Step, Stop, StopReason};
pub use library::{Builtins, stubs};

pub use crate::frontend::{CallOptions, Command, OutputCheck};
use crate::ir::Program;

/// One run of one program.
pub struct Machine(Box<vm::Vm>);

impl Machine {
    pub fn new(program: Arc<Program>, settings: Settings) -> Self {
        Self(Box::new(vm::Vm::new(program, settings)))
    }

    /// Sets the values of `main`'s parameters, before the first [`Self::run`]: the text that
    /// [`bind_parameters`](crate::frontend::bind_parameters) gave.
    pub fn set_parameters(&mut self, json: String) {
        self.0.parameters = json;
    }

    /// How many nodes of a package may run at once. The default is one.
    pub fn limit_nodes(&mut self, limit: usize) {
        self.0.max_parallel_nodes = limit;
    }

    /// Runs ready tasks, in the order that they became ready.
    pub fn run(&mut self) -> Step {
        self.0.run()
    }

    /// Moves the effects so far to the end of `into`.
    pub fn take_effects(&mut self, into: &mut Vec<Effect>) {
        self.0.take_effects(into);
    }

    /// Makes the task that waits for this call ready. Its code runs in the next [`Self::run`],
    /// and it runs until it is idle before the next answer is looked at, so the order of answers
    /// alone decides what the script does, however they are batched.
    pub fn resolve(&mut self, call: CallId, answer: Answer<'_>) {
        self.0.resolve(call, answer);
    }

    /// Collects garbage at every chance, which is slow. A test runs scripts this way to find values
    /// that the interpreter holds without telling the collector.
    #[cfg(test)]
    fn stress_collector(&mut self) {
        self.0.heap.budget.stress = true;
    }
}
