//! Generators and coroutines: frames that leave the stack and come back.

use super::{Exit, Vm};
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::{Generator, Id, Progress},
        types::Type,
        value::Value,
    },
    ir::{Op, Reg},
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
    /// An awaited coroutine is a call like any other: its frame goes on top of the task's.
    pub(super) fn enter_coroutine(&mut self, id: Id<Generator>) -> Result<()> {
        let coroutine = std::mem::take(&mut self.heap[id]);
        if coroutine.progress != Progress::Fresh {
            return Err(already_awaited());
        }
        let base = self.stack.top();
        self.stack.extend(coroutine.registers);
        self.push_frame(coroutine.function, 0, base)
    }

    /// Runs a generator to its next `yield`. The caller keeps the generator reachable.
    pub fn resume(&mut self, id: Id<Generator>, input: Input) -> Result<Resumed> {
        let generator = &mut self.heap[id];
        let (next, delivery) = match (generator.progress, input) {
            (Progress::Running, _) => raise!(ValueError, "generator already executing"),
            (Progress::Finished, Input::Send(_)) => return Ok(Resumed::Returned(Value::None)),
            (Progress::Fresh | Progress::Finished, Input::Throw(fault)) => {
                *generator = Generator::default();
                return Err(fault);
            }
            (Progress::Fresh, Input::Send(Value::None)) => (0, Ok(None)),
            (Progress::Fresh, _) => {
                raise!(TypeError, "can't send non-None value to a just-started generator")
            }
            (Progress::Suspended { next, to }, Input::Send(value)) => (next, Ok(Some((to, value)))),
            (Progress::Suspended { next, .. }, Input::Throw(fault)) => (next, Err(fault)),
        };
        let (floor, base, function) = (self.frames.len(), self.stack.top(), generator.function);
        self.stack.extend(&generator.registers);
        self.push_frame(function, next, base)?;
        let generator = &mut self.heap[id];
        generator.registers.clear();
        generator.progress = Progress::Running;

        let exit = self.nested(|vm| {
            match delivery {
                Ok(sent) => sent.into_iter().for_each(|(to, value)| vm.set(to, value)),
                Err(fault) => {
                    if let Some(exit) = vm.throw_here(fault, floor)? {
                        return Ok(exit);
                    }
                }
            }
            vm.execute(floor)
        });
        self.heap[id].progress = Progress::Finished;
        match exit {
            Ok(Exit::Yielded(value)) => {
                let frame = *self.frame();
                let generator = &mut self.heap[id];
                generator.registers.extend_from_slice(&self.stack[base..]);
                generator.progress = Progress::Suspended { next: frame.next, to: frame.to };
                self.pop_frame();
                Ok(Resumed::Yielded(value))
            }
            Ok(Exit::Returned(value)) => Ok(Resumed::Returned(value)),
            Ok(Exit::Awaiting(_) | Exit::Paused) => raise!(RuntimeError, "a generator cannot await"),
            Err(fault) if self.is_fault(&fault, Type::StopIteration) => {
                raise!(RuntimeError, "generator raised StopIteration")
            }
            Err(fault) => {
                // The limit on nesting may have refused before the frame ran.
                if !fault.is_fatal() && self.frames.len() > floor {
                    self.pop_frame();
                }
                Err(fault)
            }
        }
    }

    /// Raises at the top frame's `yield`, or in the generator that its `yield from` waits for.
    fn throw_here(&mut self, mut fault: Fault, floor: usize) -> Result<Option<Exit>> {
        let frame = *self.frame();
        if let Some(&Op::YieldFrom { to, source, .. }) =
            self.program.function(frame.function).code.get(frame.next as usize)
        {
            self.frame().next += 1;
            if let Value::Generator(inner) = self.get(source) {
                let is_closing = self.is_fault(&fault, Type::GeneratorExit);
                fault = match self.resume(inner, Input::Throw(fault)) {
                    Ok(Resumed::Returned(_)) if is_closing => Fault::bare(Type::GeneratorExit),
                    Ok(resumed) => return Ok(self.pass_on(resumed, to)),
                    Err(fault) => fault,
                };
            }
        }
        self.unwind(fault, floor).map(|()| None)
    }

    /// Ends one round of a `yield from`.
    pub(super) fn pass_on(&mut self, resumed: Resumed, to: Reg) -> Option<Exit> {
        match resumed {
            Resumed::Yielded(value) => {
                let frame = self.frame();
                (frame.next, frame.to) = (frame.next - 1, to);
                Some(Exit::Yielded(value))
            }
            Resumed::Returned(value) => {
                self.set(to, value);
                None
            }
        }
    }
}

pub(super) fn already_awaited() -> Fault {
    fault!(RuntimeError, "cannot reuse already awaited coroutine")
}
