//! The short ways into and out of a frame. They need no `Vm`, so the inner loop can take them.

use super::{Frame, Role, Stack, call::too_deep};
use crate::{
    exec::{
        fault::{Result, raise},
        heap::{Generator, Heap, Id, MAX_DEPTH, Progress},
        value::{Record, Value},
    },
    ir::{Function, FunctionId, Reg},
};

impl Heap {
    #[inline(always)]
    pub(super) fn function_id(&self, closure: Record) -> FunctionId {
        FunctionId(if let Value::Int(id) = self.field(closure, 0) { id as u32 } else { 0 })
    }

    pub fn function_of(&self, closure: Record) -> &Function {
        self.program.function(self.function_id(closure))
    }
}

impl Stack {
    /// The usual call: a plain function, given only positional arguments. `argument` fetches each
    /// of those, and sees the registers below the new frame. Any other call changes nothing.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        heap: &Heap,
        closure: Record,
        count: usize,
        argument: impl Fn(&[Value], usize) -> Value,
    ) -> Option<Frame> {
        let id = heap.function_id(closure);
        let function = heap.program.function(id);
        if !function.direct_arity.contains(&count) || self.frames.len() >= MAX_DEPTH {
            return None;
        }
        let base = self.top();
        self.set_top(base + function.registers.len());
        let (below, registers) = self.split_at_mut(base);
        for (index, register) in registers[..count].iter_mut().enumerate() {
            *register = argument(below, index);
        }
        // The defaults that are needed, then the cells, end the closure and come next in the frame.
        let rest = function.parameters.positional - count + function.captures;
        for index in 0..rest {
            registers[count + index] = heap.field(closure, closure.len() - rest + index);
        }
        Some(self.push_frame(id, function.code.start.0, base, Role::Plain))
    }

    /// The same for a script's class with an `__init__`. The arguments are registers of the top frame.
    #[inline(never)]
    pub(super) fn construct(&mut self, heap: &mut Heap, class: Value, arguments: &[Reg]) -> Option<Frame> {
        let Value::Function(closure) = heap.initializer(class)? else { return None };
        if heap.builtin_base(class).is_exception() {
            return None;
        }
        let (instance, caller, top) = (heap.new_instance(class), self.frame().base as usize, self.top());
        self.extend([instance]);
        let argument = |below: &[Value], index: usize| match index {
            0 => instance,
            _ => below[caller + arguments[index - 1].index()],
        };
        let entered = self.enter(heap, closure, 1 + arguments.len(), argument);
        match entered {
            Some(_) => self.frame().role = Role::Initializer,
            None => self.set_top(top),
        }
        entered
    }

    /// Puts a generator's frame on the stack, unless it has finished.
    #[inline(always)]
    pub(super) fn resume(
        &mut self,
        heap: &mut Heap,
        id: Id<Generator>,
        sent: Value,
    ) -> Result<Option<Frame>> {
        let (next, to) = match heap[id].progress {
            Progress::Suspended { next, to } => (next, Some(to)),
            Progress::Fresh if matches!(sent, Value::None) => {
                (heap.program.function(heap[id].function).code.start.0, None)
            }
            Progress::Fresh => raise!(TypeError, "can't send non-None value to a just-started generator"),
            Progress::Running => raise!(ValueError, "generator already executing"),
            Progress::Finished => return Ok(None),
        };
        if self.frames.len() >= MAX_DEPTH {
            return Err(too_deep());
        }
        let (generator, base) = (&mut heap[id], self.top() + 1);
        generator.progress = Progress::Running;
        self.set_top(base + generator.registers.len());
        self[base - 1] = Value::Generator(id);
        let registers = self.window(base);
        copy(&generator.registers, registers);
        if let Some(to) = to {
            registers[to.index()] = sent;
        }
        Ok(Some(self.push_frame(generator.function, next, base, Role::Generator)))
    }

    /// Takes the top frame, a generator's, off the stack. It goes on at `next`, with what is sent in `to`.
    #[inline(always)]
    pub(super) fn suspend(&mut self, heap: &mut Heap, next: u32, to: Reg) {
        if let Value::Generator(id) = self.pop_frame() {
            let generator = &mut heap[id];
            generator.progress = Progress::Suspended { next, to };
            copy(self.window(self.top() + 1), &mut generator.registers);
        }
    }
}

/// Frames are a few values long, where a loop beats a call of `memcpy`.
#[inline(always)]
fn copy(from: &[Value], to: &mut [Value]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from);
}
