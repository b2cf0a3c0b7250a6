//! A builtin cannot collect garbage, so it may run out of memory where a collection would make room.

use super::Vm;
use crate::{
    exec::{
        fault::{Cause, Fault, Result},
        library::Body,
        value::Value,
    },
    ir::{Op, Operands},
};

impl Vm {
    /// Collects garbage and goes back to the instruction that failed, if that is worth a try and
    /// safe. Its frame must be on top.
    #[cold]
    pub(super) fn make_room(&mut self, fault: &Fault) -> Result<bool> {
        if !matches!(*fault.0, Cause::OutOfMemory) || self.has_made_room || !self.can_repeat() {
            return Ok(false);
        }
        self.collect_garbage()?;
        self.heap.budget.refuel()?;
        self.has_made_room = true;
        self.stack.frame().next -= 1;
        Ok(true)
    }

    /// Whether the instruction only makes a new value, and runs no script code for it.
    fn can_repeat(&mut self) -> bool {
        let op = self.current_op();
        let is_plain = |value: Value| !value.is_lazy() && !self.heap.is_callable(value);
        let are_plain =
            |operands: Operands| self.program.operands(&operands).iter().all(|&at| is_plain(self.get(at)));
        match op {
            Op::Add { left, right, in_place, .. } | Op::Binary { left, right, in_place, .. } => {
                is_plain(self.get(right))
                    && (!in_place || matches!(self.get(left), Value::Str(_) | Value::Tuple(_)))
            }
            Op::Format { .. } | Op::GetSlice { .. } => true,
            Op::CallMethod { arguments, .. } => {
                matches!(self.get(self.program.operands(&arguments)[0]), Value::Str(_))
                    && are_plain(arguments)
            }
            Op::CallBound { callee, arguments, .. } => {
                self.linked.callees[callee.index()].is_some_and(|native| {
                    (matches!(native.body, Body::Pure(_)) || matches!(native.name, "dumps" | "sorted"))
                        && are_plain(arguments)
                })
            }
            _ => false,
        }
    }
}
