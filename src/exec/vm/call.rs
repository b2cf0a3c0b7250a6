//! Calls of any callable, with any arguments.

use smallvec::SmallVec;

use super::{Exit, Held, Vm, bind::bind};
use crate::{
    exec::{
        fault::{Cause, Fault, Result, fault, raise},
        heap::{Heap, MAX_DEPTH},
        library::{self, Body, Native},
        value::{Record, Value},
    },
    frontend::with_stack_room,
    ir::FunctionKind,
};

#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub values: &'a [Value],
    /// Strings, which name the last of the values.
    pub names: &'a [Value],
}

impl<'a> Arguments<'a> {
    pub fn positional(values: &'a [Value]) -> Self {
        Self { values, names: &[] }
    }

    pub fn split(self) -> (&'a [Value], impl Iterator<Item = (Value, Value)>) {
        let (positional, named) = self.values.split_at(self.values.len() - self.names.len());
        (positional, self.names.iter().copied().zip(named.iter().copied()))
    }
}

impl Heap {
    #[cold]
    pub(super) fn initializer_returned(&self, result: Value) -> Fault {
        fault!(TypeError, "__init__() should return None, not '{}'", self.type_name(result))
    }
}

impl Vm {
    /// Calls a value and runs it to its end.
    #[inline(always)]
    pub fn call(&mut self, callee: Value, arguments: &[Value]) -> Result<Value> {
        match callee {
            Value::Function(closure)
                if self
                    .stack
                    .enter(&self.heap, closure, arguments.len(), |_, index| arguments[index])
                    .is_some() =>
            {
                self.finish_call()
            }
            _ => self.call_other(callee, arguments),
        }
    }

    /// Most often this is a builtin as a key or in a `map`: `len`, `str` or `counts.get`.
    fn call_other(&mut self, callee: Value, arguments: &[Value]) -> Result<Value> {
        let pair;
        let (native, values) = match (callee, arguments) {
            (Value::Method(method), &[argument])
                if let [receiver, Value::Native(id)] = self.heap.fields(method) =>
            {
                pair = [receiver, argument];
                (Some(id.get()), &pair[..])
            }
            _ => (library::native_of_value(callee), arguments),
        };
        match native {
            Some(native @ Native { body: Body::Pure(body), .. }) if native.takes_directly(values.len()) => {
                match body.call(&mut self.heap, values) {
                    Ok(result) => Ok(result),
                    Err(fault) if matches!(*fault.0, Cause::NeedsTexts(_) | Cause::NeedsItems(_)) => {
                        self.call_with(callee, Arguments::positional(arguments))
                    }
                    Err(fault) => Err(fault),
                }
            }
            _ => self.call_with(callee, Arguments::positional(arguments)),
        }
    }

    fn call_with(&mut self, callee: Value, arguments: Arguments<'_>) -> Result<Value> {
        self.nested(|vm| vm.begin_call(callee, arguments))?.map_or_else(|| self.finish_call(), Ok)
    }

    /// Runs the frame that a call has just pushed.
    fn finish_call(&mut self) -> Result<Value> {
        let floor = self.stack.frames.len() - 1;
        self.tick(4)?;
        match self.nested(|vm| vm.execute(floor)) {
            Ok(Exit::Returned(result)) => Ok(result),
            Ok(_) => raise!(RuntimeError, "a plain function was suspended"),
            Err(fault) => {
                // If the nesting was refused, the frame has not run.
                if !fault.is_fatal() && self.stack.frames.len() > floor {
                    self.stack.pop_frame();
                }
                Err(fault)
            }
        }
    }

    /// Runs code that may come back to here, with Rust frames in between.
    #[inline(always)]
    pub(super) fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        with_stack_room(
            self.nesting,
            #[inline(always)]
            || {
                if self.nesting >= 2 * MAX_DEPTH {
                    return Err(too_deep());
                }
                self.nesting += 1;
                let result = body(self);
                self.nesting -= 1;
                result
            },
        )
    }

    /// The result, or None if a frame was pushed that will produce it.
    #[inline(always)]
    pub(super) fn begin_call(&mut self, callee: Value, arguments: Arguments<'_>) -> Result<Option<Value>> {
        if let Value::Function(closure) = callee {
            self.enter(closure, arguments)
        } else {
            self.begin_other_call(callee, arguments)
        }
    }

    fn begin_other_call(&mut self, callee: Value, arguments: Arguments<'_>) -> Result<Option<Value>> {
        match callee {
            Value::Native(id) if !id.get().is_module() => self.call_native(id.get(), arguments).map(Some),
            Value::Method(method) => {
                let [receiver, callee] = self.heap.fields(method);
                let values = prepended(receiver, arguments.values);
                self.nested(|vm| vm.begin_call(callee, Arguments { values: &values, ..arguments }))
            }
            Value::StaticMethod(wrapper) => self.nested(|vm| vm.begin_call(vm.heap[wrapper][0], arguments)),
            Value::Type(kind) if let Some(native) = library::constructor(kind) => {
                self.call_native(native, arguments).map(Some)
            }
            Value::Type(kind) if !kind.is_exception() => {
                raise!(TypeError, "cannot create '{}' instances", kind.name())
            }
            Value::Type(_) | Value::Class(_) => self.instantiate(callee, arguments).map(Some),
            _ => raise!(TypeError, "'{}' object is not callable", self.heap.type_name(callee)),
        }
    }

    fn instantiate(&mut self, class: Value, arguments: Arguments<'_>) -> Result<Value> {
        let is_exception = self.heap.builtin_base(class).is_exception();
        let instance = match is_exception {
            true => self.heap.new_exception(class, arguments.split().0)?,
            false => self.heap.new_instance(class),
        };
        let Some(initializer) = self.heap.initializer(class) else {
            return match (is_exception, arguments) {
                (true, Arguments { names: [], .. }) | (false, Arguments { values: [], .. }) => Ok(instance),
                (true, _) => {
                    raise!(TypeError, "{}() takes no keyword arguments", self.heap.class_name(class))
                }
                (false, _) => raise!(TypeError, "{}() takes no arguments", self.heap.class_name(class)),
            };
        };
        let values = prepended(instance, arguments.values);
        self.scope(|vm| {
            vm.hold(instance);
            let result = vm.call_with(initializer, Arguments { values: &values, ..arguments })?;
            if result == Value::None { Ok(instance) } else { Err(vm.heap.initializer_returned(result)) }
        })
    }

    fn enter(&mut self, closure: Record, arguments: Arguments<'_>) -> Result<Option<Value>> {
        let (id, base) = (self.heap.function_id(closure), self.stack.top());
        let function = self.program.function(id);
        self.stack.set_top(base + function.registers.len());
        if let Err(fault) = bind(&mut self.heap, function, closure, arguments, &mut self.stack[base..]) {
            self.stack.set_top(base);
            return Err(fault);
        }
        match function.kind {
            FunctionKind::Plain => self.stack.start(&self.heap, id, base).map(|()| None),
            _ => Ok(Some(self.stack.make_generator(&mut self.heap, id, base))),
        }
    }

    pub(super) fn call_native(&mut self, native: &Native, arguments: Arguments<'_>) -> Result<Value> {
        if self.program.special.str.or(self.program.special.repr).is_none() {
            return self.call_native_once(native, arguments);
        }
        self.scope(|vm| {
            let first = vm.held.len();
            vm.held.extend(arguments.values.iter().chain(arguments.names));
            let all = first..vm.held.len();
            vm.printing(|vm| {
                let all = SmallVec::<[Value; 8]>::from_slice(&vm.held[all.clone()]);
                let (values, names) = all.split_at(arguments.values.len());
                vm.call_native_once(native, Arguments { values, names })
            })
        })
    }

    fn call_native_once(&mut self, native: &Native, arguments: Arguments<'_>) -> Result<Value> {
        let mut bound;
        let mut slots = arguments.values;
        if !arguments.names.is_empty() || !native.takes_directly(slots.len()) {
            let (positional, named) = arguments.split();
            bound = [Value::Missing; _];
            slots = native.bind(&mut bound, &mut self.heap, positional.iter().copied(), named)?;
        }
        match native.body {
            Body::Pure(body) => body.call(&mut self.heap, slots).or_else(|fault| match *fault.0 {
                Cause::NeedsItems(iterator) => self.call_with_items(native, arguments, iterator),
                _ => Err(fault),
            }),
            Body::Calling(body) => {
                let arguments = Held::push_slots(&mut self.held, native, slots.iter().copied());
                self.call_holding(body, arguments)
            }
            _ => raise!(TypeError, "'{}' is not callable", native.name),
        }
    }

    /// Runs a builtin, and lets go of its arguments and of all that it held.
    #[inline(always)]
    pub(super) fn call_holding(
        &mut self,
        body: fn(&mut Self, Held) -> Result<Value>,
        arguments: Held,
    ) -> Result<Value> {
        let result = body(self, arguments);
        self.held.truncate(arguments.0);
        result
    }

    /// Calls again, with a list in place of the lazy iterator.
    #[cold]
    fn call_with_items(
        &mut self,
        native: &Native,
        arguments: Arguments<'_>,
        iterator: Value,
    ) -> Result<Value> {
        let Some(position) = arguments.values.iter().position(|&value| value == iterator) else {
            raise!(TypeError, "{}() needs a list here, not a lazy iterator", native.name);
        };
        self.scope(|vm| {
            let first = vm.held.len();
            vm.held.extend(arguments.values.iter().chain(arguments.names));
            vm.held[first + position] = Value::List(vm.collect(iterator)?);
            let all = vm.held[first..].to_vec();
            let (values, names) = all.split_at(arguments.values.len());
            vm.nested(|vm| vm.call_native(native, Arguments { values, names }))
        })
    }
}

#[cold]
pub(super) fn too_deep() -> Fault {
    fault!(RecursionError, "maximum recursion depth exceeded")
}

fn prepended(first: Value, rest: &[Value]) -> SmallVec<[Value; 8]> {
    std::iter::once(first).chain(rest.iter().copied()).collect()
}
