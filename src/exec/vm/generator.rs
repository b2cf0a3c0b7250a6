//! Generators and coroutines: frames that leave the stack and come back.

use super::{Exit, Frame, Role, Vm, call::too_deep};
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::{Generator, Id, MAX_DEPTH, Progress},
        types::Type,
        value::Value,
    },
    ir::{Op, Program, Reg},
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

    /// Puts a generator's frame on the stack, unless it has finished.
    #[inline(always)]
    pub(super) fn enter_generator(&mut self, id: Id<Generator>, sent: Value) -> Result<bool> {
        let generator = &mut self.heap[id];
        let (next, to) = match generator.progress {
            Progress::Suspended { next, to } => (next, Some(to)),
            Progress::Fresh if matches!(sent, Value::None) => (0, None),
            Progress::Fresh => raise!(TypeError, "can't send non-None value to a just-started generator"),
            Progress::Running => raise!(ValueError, "generator already executing"),
            Progress::Finished => return Ok(false),
        };
        if self.frames.len() >= MAX_DEPTH {
            return Err(too_deep());
        }
        let base = self.stack.top() + 1;
        self.stack.set_top(base + generator.registers.len());
        self.stack[base - 1] = Value::Generator(id);
        let registers = self.stack.window(base);
        copy(&generator.registers, registers);
        if let Some(to) = to {
            registers[to.index()] = sent;
        }
        generator.progress = Progress::Running;
        self.frames.push(Frame {
            function: generator.function,
            next,
            base: base as u32,
            to: Reg(0),
            role: Role::Generator,
        });
        Ok(true)
    }

    /// Suspends the top frame, and hands the item to the loop or `yield from` that resumed it.
    /// Returns the item if that was not script code above `floor`.
    #[inline(never)]
    pub(super) fn yield_item(
        &mut self,
        program: &Program,
        item: Value,
        floor: usize,
    ) -> Result<Option<Value>> {
        loop {
            let Frame { next, to, base, .. } = *self.frame();
            if let Value::Generator(id) = self.pop_frame() {
                let generator = &mut self.heap[id];
                generator.progress = Progress::Suspended { next, to };
                copy(self.stack.window(base as usize), &mut generator.registers);
            }
            if self.frames.len() == floor {
                return Ok(Some(item));
            }
            let caller = self.frame();
            match program.function(caller.function).code[caller.next as usize - 1] {
                Op::Next { to, target, .. } => {
                    caller.next = target.0;
                    self.set(to, item);
                }
                Op::NextPair { first, second, target, .. } => {
                    self.unpack(item, &[first, second], None)?;
                    self.frame().next = target.0;
                }
                // A `yield from`, which runs again when its own generator is resumed.
                _ => {
                    caller.next -= 1;
                    continue;
                }
            }
            return Ok(None);
        }
    }

    /// Ends a frame that is not a plain one. Returns its result, unless the caller is a loop.
    #[inline(never)]
    pub(super) fn end_special_frame(
        &mut self,
        program: &Program,
        result: Value,
        floor: usize,
    ) -> Result<Option<Value>> {
        match self.pop_frame() {
            Value::Generator(generator) => {
                self.heap[generator] = Generator::default();
                let caller = self.frames[floor..]
                    .last()
                    .map(|caller| program.function(caller.function).code[caller.next as usize - 1]);
                Ok(matches!(caller, None | Some(Op::YieldFrom { .. })).then_some(result))
            }
            instance => self.heap.check_initialized(instance, result).map(Some),
        }
    }

    /// Runs a generator to its next `yield`, for a builtin.
    #[inline]
    pub fn resume(&mut self, id: Id<Generator>, input: Input) -> Result<Resumed> {
        let floor = self.frames.len();
        let exit = self.nested(|vm| match input {
            Input::Send(sent) if vm.enter_generator(id, sent)? => vm.execute(floor),
            Input::Send(_) => Ok(Exit::Returned(Value::None)),
            Input::Throw(fault) => vm.throw_into(id, fault, floor),
        });
        match exit? {
            Exit::Yielded(value) => Ok(Resumed::Yielded(value)),
            Exit::Returned(value) => Ok(Resumed::Returned(value)),
            Exit::Awaiting(_) | Exit::Paused => raise!(RuntimeError, "a generator cannot await"),
        }
    }

    /// Raises at the generator's `yield`, or in the generator that its `yield from` waits for.
    #[cold]
    fn throw_into(&mut self, id: Id<Generator>, mut fault: Fault, floor: usize) -> Result<Exit> {
        let generator = &mut self.heap[id];
        let (next, sent) = match generator.progress {
            Progress::Suspended { next, to } => (next, generator.registers[to.index()]),
            Progress::Running => raise!(ValueError, "generator already executing"),
            Progress::Fresh | Progress::Finished => {
                *generator = Generator::default();
                return Err(fault);
            }
        };
        let (program, function) = (self.program.clone(), generator.function);
        // What `to` already holds is sent, since the `yield` is not going to assign it.
        self.enter_generator(id, sent)?;
        if let Op::YieldFrom { to, source, .. } = program.function(function).code[next as usize] {
            (self.frame().next, self.frame().to) = (next + 1, to);
            if let Value::Generator(inner) = self.get(source) {
                let is_closing = self.is_fault(&fault, Type::GeneratorExit);
                fault = match self.resume(inner, Input::Throw(fault)) {
                    Ok(Resumed::Returned(_)) if is_closing => Fault::bare(Type::GeneratorExit),
                    Ok(Resumed::Returned(result)) => {
                        self.set(to, result);
                        return self.execute(floor);
                    }
                    Ok(Resumed::Yielded(item)) => {
                        self.frame().next = next;
                        return self.yield_item(&program, item, floor).map(|_| Exit::Yielded(item));
                    }
                    Err(fault) => fault,
                };
            }
        }
        self.unwind(fault, floor)?;
        self.execute(floor)
    }
}

/// Frames are a few values long, where a loop beats a call of `memcpy`.
#[inline(always)]
fn copy(from: &[Value], to: &mut [Value]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from);
}
pub(super) fn already_awaited() -> Fault {
    fault!(RuntimeError, "cannot reuse already awaited coroutine")
}
