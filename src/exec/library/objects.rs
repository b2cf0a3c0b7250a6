//! The members of exceptions, generators and properties.

use super::{iteration::yielded, list::wrong_receiver, native::members};
use crate::exec::{
    fault::{Cause, Fault, Result, raise},
    heap::{Exception, Heap},
    types::Type,
    value::{Text, Value},
    vm::{Held, Input, Resumed, Vm},
};

members!(OBJECT: methods of ["object"] {
    "__init__() -> None" => pure(|_, [_]| Ok(Value::None)),
});

members!(EXCEPTION: methods of ["BaseException"] {
    "__init__(*args) -> None" => pure(initialize),
    "args: tuple" => attribute(|heap, exception| Ok(this_exception(heap, exception)?.arguments)),
});

members!(STOP_ITERATION: methods of ["StopIteration"] {
    "value: object" => attribute(first_argument),
});

members!(GENERATOR: methods of ["generator"] {
    "close() -> None" => calling(close),
    "send(value, /)" => calling(|vm, [generator, value]| resume(vm, generator, Input::Send(vm[value])).and_then(yielded)),
    "throw(exception, /)" => calling(|vm, [generator, exception]| {
        let fault = vm.raise(vm[exception]);
        resume(vm, generator, Input::Throw(fault)).and_then(yielded)
    }),
});

members!(PROPERTY: methods of ["property"] {
    "setter(fset, /)" => pure(setter),
});

fn this_exception(heap: &mut Heap, receiver: Value) -> Result<&mut Exception> {
    let fault = wrong_receiver(heap, receiver, "BaseException");
    heap.exception_mut(receiver).ok_or(fault)
}

fn initialize(heap: &mut Heap, [exception, arguments]: [Value; 2]) -> Result<Value> {
    let arguments = arguments.or(heap.tuple(&[])?);
    this_exception(heap, exception)?.arguments = arguments;
    Ok(Value::None)
}

fn first_argument(heap: &mut Heap, exception: Value) -> Result<Value> {
    let arguments = this_exception(heap, exception)?.arguments;
    Ok(heap.quick_item(arguments, Value::Int(0)).unwrap_or(Value::None))
}

fn resume(vm: &mut Vm, generator: Held, input: Input) -> Result<Resumed> {
    match vm[generator] {
        Value::Generator(generator) => vm.resume(generator, input),
        other => Err(wrong_receiver(&vm.heap, other, "generator")),
    }
}

fn close(vm: &mut Vm, [generator]: [Held; 1]) -> Result<Value> {
    match resume(vm, generator, Input::Throw(Fault::bare(Type::GeneratorExit))) {
        Ok(Resumed::Yielded(_)) => raise!(RuntimeError, "generator ignored GeneratorExit"),
        Err(fault) if !vm.is_fault(&fault, Type::GeneratorExit) => Err(fault),
        _ => Ok(Value::None),
    }
}

fn setter(heap: &mut Heap, [property, setter]: [Value; 2]) -> Result<Value> {
    let Value::Property(property) = property else { return Err(wrong_receiver(heap, property, "property")) };
    Ok(Value::Property(heap.record([heap[property][0], setter])))
}

/// Where an error is in a text, in characters.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub position: usize,
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn new(text: &str, offset: usize) -> Self {
        let before = &text[..offset];
        Self {
            position: before.chars().count(),
            line: memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1,
            column: before[before.rfind('\n').map_or(0, |newline| newline + 1)..].chars().count() + 1,
        }
    }

    /// For a position that a script gives, which may be past the end.
    pub fn of_character(heap: &Heap, text: Text, position: Value) -> Result<Self> {
        let position = heap.expect_int(position)?.max(0) as usize;
        let place = Self::new(&heap[text], heap.char_offset(text, position.min(heap.char_count(text))));
        Ok(Self { position, column: place.column + position - place.position, ..place })
    }
}

/// A parser's exception. `text` is its whole message and `message` its `msg`; `source` is the
/// attribute that holds what was parsed.
pub(super) fn located_error(
    heap: &mut Heap,
    kind: Type,
    [text, message]: [&str; 2],
    source: (&str, Value),
    place: Option<Place>,
) -> Result<Value> {
    let (text, message) = (heap.string(text)?, heap.string(message)?);
    let exception = heap.new_exception(Value::Type(kind), &[text])?;
    let place = place.map(|place| [("pos", place.position), ("lineno", place.line), ("colno", place.column)]);
    let numbers = place.into_iter().flatten().map(|(name, number)| (name, number.into()));
    for (name, value) in numbers.chain([("msg", message), source]) {
        if let (Value::Instance(instance), Some(name)) = (exception, heap.name_id(name)) {
            heap[instance].attributes.set(name, value);
        }
    }
    Ok(exception)
}

/// Raises the exception, unless making it passed a limit.
pub(super) fn raised(exception: Result<Value>) -> Fault {
    exception.map_or_else(|fatal| fatal, |exception| Cause::Raised(exception).into())
}
