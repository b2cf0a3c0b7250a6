//! Calls: binding arguments to parameters, and entering frames.

use smallvec::SmallVec;

use super::{Exit, Frame, Held, Role, Vm};
use crate::{
    exec::{
        fault::{Cause, Fault, Result, fault, raise},
        heap::{Attributes, Generator, Heap, Instance, MAX_DEPTH, Progress, with_stack_room},
        library::{self, Body, Native},
        value::{Record, Value},
    },
    ir::{Function, FunctionId, FunctionKind, Program, Reg},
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
    #[inline(always)]
    fn function_id(&self, closure: Record) -> FunctionId {
        FunctionId(if let Value::Int(id) = self.field(closure, 0) { id as u32 } else { 0 })
    }

    pub fn new_instance(&mut self, class: Value) -> Value {
        Value::Instance(self.allocate(Instance { class, attributes: Attributes::default(), exception: None }))
    }

    pub(super) fn check_initialized(&self, instance: Value, result: Value) -> Result<Value> {
        match result {
            Value::None => Ok(instance),
            _ => raise!(TypeError, "__init__() should return None, not '{}'", self.type_name(result)),
        }
    }

    pub fn function_of(&self, closure: Record) -> &Function {
        self.program.function(self.function_id(closure))
    }
}

impl Vm {
    /// Calls a value and runs it to its end.
    pub fn call(&mut self, callee: Value, arguments: &[Value]) -> Result<Value> {
        match callee {
            Value::Native(id)
                if let Body::Pure(body) = id.get().body
                    && id.get().takes_directly(arguments.len())
                    && !arguments.iter().any(|argument| argument.is_lazy()) =>
            {
                body(&mut self.heap, arguments)
            }
            _ => self.call_with(callee, Arguments::positional(arguments)),
        }
    }

    fn call_with(&mut self, callee: Value, arguments: Arguments<'_>) -> Result<Value> {
        let floor = self.frames.len();
        self.nested(|vm| match vm.begin_call(callee, arguments)? {
            Some(result) => Ok(result),
            None => match vm.tick(4).and_then(|()| vm.execute(floor))? {
                Exit::Returned(result) => Ok(result),
                _ => raise!(RuntimeError, "a plain function was suspended"),
            },
        })
    }

    /// Runs code that may come back to here, with Rust frames in between.
    #[inline]
    pub(super) fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting >= 2 * MAX_DEPTH {
            return Err(too_deep());
        }
        self.nesting += 1;
        let result = with_stack_room(self.nesting, || body(self));
        self.nesting -= 1;
        result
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
            vm.heap.check_initialized(instance, result)
        })
    }
    /// The usual call: a plain function, given exactly its positional parameters. `first`, unless it
    /// is `Missing`, comes before the arguments, which are the top frame's registers.
    #[inline(always)]
    pub(super) fn enter_directly(
        &mut self,
        program: &Program,
        closure: Record,
        first: Value,
        arguments: &[Reg],
    ) -> bool {
        let (id, skipped) = (self.heap.function_id(closure), usize::from(!first.is_missing()));
        let (function, count) = (program.function(id), skipped + arguments.len());
        if function.direct_arity != Some(count) || self.frames.len() >= MAX_DEPTH {
            return false;
        }
        let (caller, base) = (self.frame().base as usize, self.stack.top());
        self.stack.set_top(base + function.registers.len());
        let (below, registers) = self.stack.split_at_mut(base);
        if skipped == 1 {
            registers[0] = first;
        }
        for (index, argument) in arguments.iter().enumerate() {
            registers[skipped + index] = below[caller + argument.index()];
        }
        for index in 0..function.captures {
            registers[count + index] = self.heap.field(closure, closure.len() - function.captures + index);
        }
        self.frames.push(Frame { function: id, next: 0, base: base as u32, to: Reg(0), role: Role::Plain });
        true
    }

    /// The same for a script's class with an `__init__`.
    pub(super) fn construct_directly(&mut self, program: &Program, class: Value, arguments: &[Reg]) -> bool {
        let Some(Value::Function(closure)) = self.heap.initializer(class) else { return false };
        if self.heap.builtin_base(class).is_exception() {
            return false;
        }
        let (instance, top) = (self.heap.new_instance(class), self.stack.top());
        self.stack.extend([instance]);
        let entered = self.enter_directly(program, closure, instance, arguments);
        if entered {
            self.frame().role = Role::Initializer
        } else {
            self.stack.set_top(top)
        }
        entered
    }

    fn enter(&mut self, closure: Record, arguments: Arguments<'_>) -> Result<Option<Value>> {
        let (id, base) = (self.heap.function_id(closure), self.stack.top());
        let function = self.program.function(id);
        self.stack.set_top(base + function.registers.len());
        if let Err(fault) = bind(&mut self.heap, function, closure, arguments, &mut self.stack[base..]) {
            self.stack.set_top(base);
            return Err(fault);
        }
        if function.kind == FunctionKind::Plain {
            return self.push_frame(id, 0, base).map(|()| None);
        }
        let is_generator = function.kind == FunctionKind::Generator;
        let frame =
            Generator { function: id, registers: self.stack[base..].to_vec(), progress: Progress::Fresh };
        self.stack.set_top(base);
        let frame = self.heap.allocate(frame);
        Ok(Some(if is_generator { Value::Generator(frame) } else { Value::Coroutine(frame) }))
    }

    /// Makes a frame of the registers from `base` on.
    #[inline]
    pub(super) fn push_frame(&mut self, function: FunctionId, next: u32, base: usize) -> Result<()> {
        if self.frames.len() >= MAX_DEPTH {
            self.stack.set_top(base);
            return Err(too_deep());
        }
        self.frames.push(Frame { function, next, base: base as u32, to: Reg(0), role: Role::Plain });
        Ok(())
    }

    pub(super) fn call_native(&mut self, native: &Native, arguments: Arguments<'_>) -> Result<Value> {
        let bound;
        let mut slots = arguments.values;
        if !arguments.names.is_empty() || !native.takes_directly(slots.len()) {
            let (positional, named) = arguments.split();
            bound = native.bind(&mut self.heap, positional, named)?;
            slots = &bound;
        }
        match native.body {
            Body::Pure(body) => body(&mut self.heap, slots).or_else(|fault| match *fault.0 {
                Cause::NeedsItems(iterator) => self.call_with_items(native, arguments, iterator),
                _ => Err(fault),
            }),
            Body::Calling(body) => self.call_holding(native, body, slots),
            _ => raise!(TypeError, "'{}' is not callable", native.name),
        }
    }

    #[inline]
    pub(super) fn call_holding(
        &mut self,
        native: &Native,
        body: fn(&mut Self, Held) -> Result<Value>,
        slots: &[Value],
    ) -> Result<Value> {
        self.scope(|vm| {
            let first = Held(vm.held.len());
            vm.held
                .extend((0..native.slots()).map(|slot| slots.get(slot).copied().unwrap_or(Value::Missing)));
            body(vm, first)
        })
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

/// Fills the parameters and captured cells of a fresh frame.
#[inline(always)]
fn bind(
    heap: &mut Heap,
    function: &Function,
    closure: Record,
    arguments: Arguments<'_>,
    registers: &mut [Value],
) -> Result<()> {
    let parameters = &function.parameters;
    if arguments.names.is_empty()
        && arguments.values.len() == parameters.positional
        && parameters.positional == parameters.count()
    {
        let captures = &heap[closure][closure.len() - function.captures..];
        let values = arguments.values.iter().chain(captures);
        registers.iter_mut().zip(values).for_each(|(register, &value)| *register = value);
        return Ok(());
    }
    bind_in_full(heap, function, closure, arguments, registers)
}

fn bind_in_full(
    heap: &mut Heap,
    function: &Function,
    closure: Record,
    arguments: Arguments<'_>,
    registers: &mut [Value],
) -> Result<()> {
    let parameters = &function.parameters;
    registers[..parameters.count()].fill(Value::Missing);
    let (positional, named) = arguments.split();
    let (taken, extra) = positional.split_at(positional.len().min(parameters.positional));
    registers.iter_mut().zip(taken).for_each(|(register, &value)| *register = value);
    if parameters.extra_positional {
        registers[parameters.names.len()] = heap.tuple(extra)?;
    }
    let extra_keywords = parameters.extra_keywords.then(|| heap.empty_table());
    if let Some(table) = extra_keywords {
        registers[parameters.count() - 1] = Value::Dict(table);
    }
    let name = &function.qualified_name;
    for (key, value) in named {
        let keyword = heap.expect_str(key, "keywords ")?;
        match (parameters.names.iter().position(|name| name == keyword), extra_keywords) {
            (Some(index), _) if index >= parameters.positional_only => {
                if !std::mem::replace(&mut registers[index], value).is_missing() {
                    raise!(TypeError, "{name}() got multiple values for argument '{keyword}'");
                }
            }
            (_, Some(table)) => heap.insert(table, key, value)?,
            (Some(_), None) => {
                raise!(
                    TypeError,
                    "{name}() got some positional-only arguments passed as keyword arguments: '{keyword}'"
                )
            }
            (None, None) => raise!(TypeError, "{name}() got an unexpected keyword argument '{keyword}'"),
        }
    }
    if !extra.is_empty() && !parameters.extra_positional {
        return Err(too_many_arguments(function, positional.len()));
    }
    let (defaults, captures) = heap[closure][2..].split_at(parameters.defaults.len());
    parameters
        .defaults
        .iter()
        .zip(defaults)
        .for_each(|(&index, &default)| registers[index] = registers[index].or(default));
    if registers[taken.len()..parameters.names.len()].iter().any(|value| value.is_missing()) {
        return Err(missing_arguments(function, registers));
    }
    registers[parameters.count()..].iter_mut().zip(captures).for_each(|(register, &cell)| *register = cell);
    Ok(())
}

#[cold]
fn too_many_arguments(function: &Function, given: usize) -> Fault {
    let takes = match (function.parameters.required_positional(), function.parameters.positional) {
        (1, 1) => "1 positional argument".to_owned(),
        (least, most) if least == most => format!("{most} positional arguments"),
        (least, most) => format!("from {least} to {most} positional arguments"),
    };
    fault!(
        TypeError,
        "{}() takes {takes} but {given} {} given",
        function.qualified_name,
        if given == 1 { "was" } else { "were" }
    )
}

#[cold]
fn missing_arguments(function: &Function, registers: &[Value]) -> Fault {
    let parameters = &function.parameters;
    let missing = |range: std::ops::Range<usize>| -> Vec<String> {
        range
            .filter(|&index| registers[index].is_missing())
            .map(|index| format!("'{}'", parameters.names[index]))
            .collect()
    };
    let (kind, names) = match missing(0..parameters.positional) {
        names if names.is_empty() => ("keyword-only", missing(parameters.positional..parameters.names.len())),
        names => ("positional", names),
    };
    let listed = match &names[..] {
        [first, second] => format!("arguments: {first} and {second}"),
        [earlier @ .., _, last] if !earlier.is_empty() => {
            format!("arguments: {}, and {last}", names[..names.len() - 1].join(", "))
        }
        _ => format!("argument: {}", names.concat()),
    };
    fault!(TypeError, "{}() missing {} required {kind} {listed}", function.qualified_name, names.len())
}
