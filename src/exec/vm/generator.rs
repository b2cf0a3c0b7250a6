//! Generators: frames that leave the stack and come back.

use super::{Exit, Frame, Vm};
use crate::{
    exec::{
        fault::{Fault, Result, raise},
        heap::{Generator, Id, Progress},
        types::Type,
        value::Value,
    },
    ir::Op,
};

pub enum Input {
    Send(Value),
    Throw(Fault),
}

pub enum Resumed {
    Yielded(Value),
    Returned(Value),
}

impl Vm {
    /// Hands what a generator has yielded to the loop or `yield from` that resumed it. Returns the
    /// item if that was not script code above `floor`.
    pub(super) fn hand_over(&mut self, item: Value, floor: usize) -> Result<Option<Exit>> {
        while let Some(&Frame { next, to, .. }) = self.stack.frames[floor..].last() {
            let target = match self.program.code.ops[next as usize - 1] {
                Op::Next { target, .. } => {
                    self.set(to, item);
                    target
                }
                Op::NextPair { first, second, target, .. } => {
                    self.unpack(item, &[first, second])?;
                    target
                }
                // A `yield from`, which runs again when its own generator is resumed.
                _ => {
                    self.stack.suspend(&mut self.heap, next - 1, to);
                    continue;
                }
            };
            self.stack.frame().next = target.0;
            return Ok(None);
        }
        Ok(Some(Exit::Yielded(item)))
    }

    /// Runs a generator to its next `yield`, for a builtin.
    #[inline(always)]
    pub fn resume(&mut self, id: Id<Generator>, input: Input) -> Result<Resumed> {
        let floor = self.stack.frames.len();
        let exit = match input {
            Input::Send(sent) => self.nested(|vm| match vm.stack.resume(&mut vm.heap, id, sent)? {
                Some(_) => vm.execute(floor),
                None => Ok(Exit::Returned(Value::None)),
            }),
            Input::Throw(fault) => self.nested(|vm| vm.throw_into(id, fault, floor)),
        };
        match exit {
            Ok(Exit::Yielded(value)) => Ok(Resumed::Yielded(value)),
            Ok(Exit::Returned(value)) => Ok(Resumed::Returned(value)),
            Ok(Exit::Awaiting(_) | Exit::Paused) => raise!(RuntimeError, "a generator cannot await"),
            Err(fault) => Err(fault),
        }
    }

    /// Raises at the generator's `yield`, or in the generator that its `yield from` waits for.
    #[cold]
    fn throw_into(&mut self, id: Id<Generator>, mut fault: Fault, floor: usize) -> Result<Exit> {
        let generator = self.heap[id];
        let (next, sent) = match generator.progress {
            Progress::Suspended { next, to } => (next, self.stack[generator.base() + to.index()]),
            Progress::Running => raise!(ValueError, "generator already executing"),
            Progress::Fresh | Progress::Finished => {
                self.stack.retire(&mut self.heap, id);
                return Err(fault);
            }
        };

        // What `to` already holds is sent, since the `yield` is not going to assign it.
        self.stack.resume(&mut self.heap, id, sent)?;
        if let Op::YieldFrom { to, source, .. } = self.program.code.ops[next as usize] {
            (self.stack.frame().next, self.stack.frame().to) = (next + 1, to);
            if let Value::Generator(inner) = self.get(source) {
                let is_closing = self.is_fault(&fault, Type::GeneratorExit);
                fault = match self.resume(inner, Input::Throw(fault)) {
                    Ok(Resumed::Returned(_)) if is_closing => Fault::bare(Type::GeneratorExit),
                    Ok(Resumed::Returned(result)) => {
                        self.set(to, result);
                        return self.execute(floor);
                    }
                    Ok(Resumed::Yielded(item)) => {
                        self.stack.suspend(&mut self.heap, next, to);
                        return Ok(Exit::Yielded(item));
                    }
                    Err(fault) => fault,
                };
            }
        }
        self.unwind(fault, floor)?;
        self.execute(floor)
    }
}
