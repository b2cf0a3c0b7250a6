//! The short ways into and out of a frame. They need no `Vm`, so the inner loop can take them.

use super::{Frame, Role, Stack, call::too_deep};
use crate::{
    exec::{
        fault::{Result, raise},
        heap::{Generator, Heap, Id, MAX_DEPTH, Progress},
        value::{Record, Value},
    },
    ir::{ConstantId, Function, FunctionId, FunctionKind, Reg},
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

    /// The same with keywords, which name the last of the arguments, or for a function with keyword-only
    /// parameters. The arguments are registers of the top frame, and `receiver` goes before them.
    #[inline(never)]
    pub(super) fn enter_by_name(
        &mut self,
        heap: &Heap,
        closure: Record,
        receiver: Option<Value>,
        arguments: &[Reg],
        names: &[ConstantId],
    ) -> Option<Frame> {
        let id = heap.function_id(closure);
        let function @ Function { parameters, .. } = heap.program.function(id);
        let (first, count) = (usize::from(receiver.is_some()), parameters.keywords.len());
        let (positional, named) = arguments.split_at(arguments.len() - names.len());
        let taken = first + positional.len();
        let is_simple = function.kind == FunctionKind::Plain && count == parameters.count();
        if !is_simple || taken > parameters.positional || self.frames.len() >= MAX_DEPTH {
            return None;
        }
        let (caller, base) = (self.frame().base as usize, self.top());
        self.set_top(base + function.registers.len());
        let (below, registers) = self.split_at_mut(base);
        receiver.into_iter().for_each(|receiver| registers[0] = receiver);
        for (register, argument) in registers[first..].iter_mut().zip(positional) {
            *register = below[caller + argument.index()];
        }
        let (defaults, captures) = heap[closure][2..].split_at(parameters.defaults.len());
        let (mut used, mut is_complete) = (0, true);
        for index in taken..count {
            let given = names
                .iter()
                .position(|name| *name == parameters.keywords[index] && index >= parameters.positional_only);
            let default = || Some(defaults[parameters.defaults.iter().position(|&owner| owner == index)?]);
            match given.map(|at| below[caller + named[at].index()]).or_else(default) {
                Some(value) => registers[index] = value,
                None => is_complete = false,
            }
            used += usize::from(given.is_some());
        }
        if !is_complete || used < names.len() {
            self.set_top(base);
            return None;
        }
        copy(captures, &mut registers[count..]);
        Some(self.push_frame(id, function.code.start.0, base, Role::Plain))
    }

    /// The same for a script's class with an `__init__`.
    #[inline(never)]
    pub(super) fn construct(
        &mut self,
        heap: &mut Heap,
        class: Value,
        arguments: &[Reg],
        names: &[ConstantId],
    ) -> Option<Frame> {
        let Value::Function(closure) = heap.initializer(class)? else { return None };
        if heap.builtin_base(class).is_exception() {
            return None;
        }
        let (instance, top) = (heap.new_instance(class), self.top());
        self.extend([instance]);
        let entered = self.enter_by_name(heap, closure, Some(instance), arguments, names);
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
