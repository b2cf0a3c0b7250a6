//! The short ways into and out of a frame. They need no `Vm`, so the inner loop can take them.

use super::{Frame, Role, Stack, call::too_deep, stack::copy};
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::{Generator, Heap, Id, MAX_DEPTH, Progress},
        value::{Record, Value},
    },
    ir::{ConstantId, Function, FunctionId, FunctionKind, Op, Reg},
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

    /// The same with keywords, which name the last of the arguments, for a function with keyword-only
    /// parameters, or for one that is not plain. The arguments are registers of the top frame, and
    /// `receiver` goes before them. The frame's registers are on top, from the place returned.
    #[inline(always)]
    fn bind_by_name(
        &mut self,
        heap: &Heap,
        closure: Record,
        receiver: Option<Value>,
        arguments: &[Reg],
        names: &[ConstantId],
    ) -> Option<usize> {
        let function @ Function { parameters, .. } = heap.function_of(closure);
        let (first, count) = (usize::from(receiver.is_some()), parameters.keywords.len());
        let (positional, named) = arguments.split_at(arguments.len() - names.len());
        let taken = first + positional.len();
        if count != parameters.count() || taken > parameters.positional || self.frames.len() >= MAX_DEPTH {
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
        Some(base)
    }

    /// Makes any call that [`Self::bind_by_name`] can bind, and says whether it did. Afterwards the
    /// top frame is the one to run. `following` is the instruction after the call.
    #[inline(never)]
    pub(super) fn call(
        &mut self,
        heap: &mut Heap,
        closure: Record,
        (arguments, names): (&[Reg], &[ConstantId]),
        following: &Op,
    ) -> bool {
        let Some(base) = self.bind_by_name(heap, closure, None, arguments, names) else { return false };
        let (id, function, caller) = (heap.function_id(closure), heap.function_of(closure), self.frame());
        match (function.kind, *following) {
            (FunctionKind::Plain, _) => {}
            // Nothing else can see a coroutine that is awaited at once, so none is made.
            (FunctionKind::Coroutine, Op::Await { to, value, is_of_call: true }) if value == caller.to => {
                (caller.next, caller.to) = (caller.next + 1, to);
            }
            _ => {
                let generator = self.make_generator(heap, id, base);
                let Frame { base, to, .. } = *self.frame();
                self.window(base as usize)[to.index()] = generator;
                return true;
            }
        }
        self.push_frame(id, function.code.start.0, base, Role::Plain);
        true
    }

    /// Makes a generator or coroutine of the registers from `base` on, which leave the stack.
    #[inline(always)]
    pub(super) fn make_generator(&mut self, heap: &mut Heap, id: FunctionId, base: usize) -> Value {
        let function = heap.program.function(id);
        let (bound, is_generator) =
            (function.parameters.count() + function.captures, function.kind == FunctionKind::Generator);
        let slots = self.park(heap, base, bound, if is_generator { function.registers.len() } else { bound });
        let id = heap.allocate(Generator { function: id, slots, progress: Progress::Fresh });
        self[slots.start()] = if is_generator { Value::Generator(id) } else { Value::Coroutine(id) };
        self[slots.start()]
    }

    /// An awaited coroutine is a call like any other: its frame goes on top of the task's.
    #[inline(never)]
    pub(super) fn enter_coroutine(&mut self, heap: &mut Heap, id: Id<Generator>) -> Result<()> {
        let (coroutine, base) = (heap[id], self.top());
        if coroutine.progress != Progress::Fresh {
            return Err(already_awaited());
        }
        self.unpark(coroutine, heap.program.function(coroutine.function).registers.len());
        self.retire(heap, id);
        self.start(heap, coroutine.function, base)
    }

    /// Starts a function on the registers from `base` on, unless calls are nested too deeply.
    #[inline]
    pub(super) fn start(&mut self, heap: &Heap, function: FunctionId, base: usize) -> Result<()> {
        if self.frames.len() >= MAX_DEPTH {
            self.set_top(base);
            return Err(too_deep());
        }
        self.push_frame(function, heap.program.function(function).code.start.0, base, Role::Plain);
        Ok(())
    }

    /// Calls a script's class with an `__init__`.
    #[inline(never)]
    pub(super) fn construct(
        &mut self,
        heap: &mut Heap,
        class: Value,
        arguments: &[Reg],
        names: &[ConstantId],
    ) -> Option<Frame> {
        let Value::Function(closure) = heap.initializer(class)? else { return None };
        if heap.builtin_base(class).is_exception() || heap.function_of(closure).kind != FunctionKind::Plain {
            return None;
        }
        let (instance, top) = (heap.new_instance(class), self.top());
        self.extend([instance]);
        let Some(base) = self.bind_by_name(heap, closure, Some(instance), arguments, names) else {
            self.set_top(top);
            return None;
        };
        let start = heap.function_of(closure).code.start.0;
        Some(self.push_frame(heap.function_id(closure), start, base, Role::Initializer))
    }

    /// Puts a generator's frame on the stack, unless it has finished.
    #[inline(always)]
    pub(super) fn resume(
        &mut self,
        heap: &mut Heap,
        id: Id<Generator>,
        sent: Value,
    ) -> Result<Option<Frame>> {
        let generator = heap[id];
        let next = match generator.progress {
            Progress::Suspended { next, to } if self.frames.len() < MAX_DEPTH => {
                self[generator.base() + to.index()] = sent;
                next
            }
            _ => match self.first_instruction(heap, generator, sent)? {
                Some(next) => next,
                None => return Ok(None),
            },
        };
        heap[id].progress = Progress::Running;
        Ok(Some(self.push_frame(generator.function, next, generator.base(), Role::Generator)))
    }

    /// Where a generator begins that cannot simply go on. None if it has finished.
    #[cold]
    #[inline(never)]
    fn first_instruction(&self, heap: &Heap, generator: Generator, sent: Value) -> Result<Option<u32>> {
        match generator.progress {
            Progress::Finished => Ok(None),
            Progress::Running => raise!(ValueError, "generator already executing"),
            Progress::Fresh if sent != Value::None => {
                raise!(TypeError, "can't send non-None value to a just-started generator")
            }
            Progress::Fresh if self.frames.len() < MAX_DEPTH => {
                Ok(Some(heap.program.function(generator.function).code.start.0))
            }
            Progress::Fresh | Progress::Suspended { .. } => Err(too_deep()),
        }
    }

    /// Takes the top frame, a generator's, off the stack. It goes on at `next`, with what is sent in `to`.
    #[inline(always)]
    pub(super) fn suspend(&mut self, heap: &mut Heap, next: u32, to: Reg) {
        if let Some(frame) = self.frames.pop()
            && let Value::Generator(id) = self[frame.base as usize - 1]
        {
            heap[id].progress = Progress::Suspended { next, to };
        }
    }

    /// Ends the top frame, a generator's.
    #[inline(never)]
    pub(super) fn finish_generator(&mut self, heap: &mut Heap) {
        if let Value::Generator(id) = self.pop_frame() {
            self.retire(heap, id);
        }
    }
}

#[cold]
pub(super) fn already_awaited() -> Fault {
    fault!(RuntimeError, "cannot reuse already awaited coroutine")
}
