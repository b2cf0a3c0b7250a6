//! The primitives, and the values that a run is given.

use super::{Native, call_options::check_artifact_name, json, native::members, workflow_calls::workflow};
use crate::exec::{
    Effect,
    fault::{Result, raise},
    heap::Flavor,
    value::Value,
    vm::{Held, Primitive, Vm, is_awaitable},
};

// The primitives that wait come first, in the order of `Primitive`.
members!(GLOBALS: functions of [""] {
    "agent(prompt, opts=None, **options)" => calling(|vm, arguments| with_options(vm, Primitive::Agent, arguments)),
    "shell(command, opts=None, **options)" => calling(|vm, arguments| with_options(vm, Primitive::Shell, arguments)),
    "ask(question, choices=None)" => calling(ask),
    "workflow(name, /, args='', **parameters)" => calling(workflow),
    "parallel(thunks)" => calling(parallel),
    "pipeline(items, *stages)" => calling(pipeline),
    "publish(name, data) -> str" => calling(publish),
    "ref(name) -> str" => calling(artifact_path),
    "phase(title) -> None" => calling(|vm, [title]| tell(vm, title, Effect::Phase)),
    "fail(reason) -> None" => calling(|vm, [reason]| tell(vm, reason, Effect::Fail)),
    "log(*values, sep=' ') -> None" => calling(|vm, [values, separator]| log(vm, values, separator)),
    "print(*values, sep=' ', end='\\n', flush=False) -> None" => calling(|vm, [values, separator, _, _]| log(vm, values, separator)),
    "args: str" => constant(|vm| vm.heap.string(&vm.args)),
    "MAX_AGENTS: int" => constant(|vm| Ok(vm.heap.int(vm.max_agents.into()))),
    "json: module" => module,
    "math: module" => module,
    "re: module" => module,
});

// Only lowered code can name these two owners.
members!(RUN: functions of ["run"] {
    "parameters: dict" => constant(parameters),
});

members!(PACKAGE: functions of ["package"] {
    "max_parallel() -> int" => calling(|vm, []| Ok(vm.max_parallel_nodes.min(u32::MAX as usize).into())),
    "report_skipped(node) -> None" => calling(|vm, [node]| tell(vm, node, |node| Effect::Skipped { node })),
    "report_dropped(path, error) -> None" => calling(|vm, [path, error]| {
        let path = vm.heap.display(vm[path])?;
        vm.report_dropped(path, vm[error]).map(|()| Value::None)
    }),
});

pub fn native_of(primitive: Primitive) -> &'static Native {
    &GLOBALS.natives[primitive as usize]
}

fn parameters(vm: &mut Vm) -> Result<Value> {
    let json = vm.heap.text(if vm.parameters.is_empty() { "{}" } else { &vm.parameters })?;
    vm.heap.parse_json(json)
}

fn with_options(vm: &mut Vm, primitive: Primitive, [subject, options, keywords]: [Held; 3]) -> Result<Value> {
    let options = match (vm[options].not_none(), vm[keywords]) {
        (Some(Value::Dict(options)), Value::Dict(keywords)) => {
            let merged = vm.heap.copy_table(options, Flavor::Plain)?;
            vm.heap.merge(merged, keywords).map(|()| Value::Dict(merged))?
        }
        (options, keywords) => options.unwrap_or(keywords),
    };
    Ok(vm.pending(primitive, vm[subject], options))
}

fn ask(vm: &mut Vm, [question, choices]: [Held; 2]) -> Result<Value> {
    let choices = match vm[choices].not_none() {
        Some(text @ Value::Str(_)) => {
            return Err(vm.heap.wrong_type(text, "the choices of ask() ", "a list"));
        }
        Some(choices) => Value::List(vm.collect(choices)?),
        None => Value::Missing,
    };
    Ok(vm.pending(Primitive::Ask, vm[question], choices))
}

fn parallel(vm: &mut Vm, [thunks]: [Held; 1]) -> Result<Value> {
    if vm.heap.cursor(vm[thunks]).is_err() {
        raise!(TypeError, "parallel() takes a list of thunks, not {}", vm.heap.type_name(vm[thunks]));
    }
    let thunks = vm.collect(vm[thunks])?;
    let heap = &vm.heap;
    if let Some(index) =
        heap[thunks].iter().position(|&thunk| !heap.is_callable(thunk) && !is_awaitable(thunk))
    {
        let found = heap.type_name(heap[thunks][index]);
        raise!(
            TypeError,
            "parallel() takes thunks such as `lambda: agent(...)`, but item {index} is of type {found}"
        );
    }
    Ok(vm.pending(Primitive::Parallel, Value::List(thunks), Value::Missing))
}

fn pipeline(vm: &mut Vm, [items, stages]: [Held; 2]) -> Result<Value> {
    let items = vm.collect(vm[items])?;
    let all = vm.heap.sequence(vm[stages]).unwrap_or_default();
    if let Some(&stage) = all.iter().find(|&&stage| !vm.heap.is_callable(stage)) {
        let found = vm.heap.type_name(stage);
        raise!(
            TypeError,
            "each stage of pipeline() is a function, given as an argument of its own, but one is of type {found}"
        );
    }
    let stages = vm[stages].or(vm.heap.tuple(&[])?);
    Ok(vm.pending(Primitive::Pipeline, Value::List(items), stages))
}

fn publish(vm: &mut Vm, [name, data]: [Held; 2]) -> Result<Value> {
    let name = check_artifact_name(&vm.heap, vm[name])?.to_owned();
    let contents = match vm[data] {
        data @ (Value::Dict(_) | Value::List(_)) => json::to_text(&vm.heap, data)?,
        data if is_awaitable(data) => {
            raise!(TypeError, "publish() was given a call that has not run: write `await` before it")
        }
        data => vm.heap.display(data)?,
    };
    vm.publish(&name, contents)
}

fn artifact_path(vm: &mut Vm, [name]: [Held; 1]) -> Result<Value> {
    let name = check_artifact_name(&vm.heap, vm[name])?.to_owned();
    vm.artifact_path(&name)
}

/// Sends the host an effect that holds the value as text.
fn tell(vm: &mut Vm, value: Held, effect: fn(String) -> Effect) -> Result<Value> {
    let text = vm.heap.display(vm[value])?;
    let bytes = text.len();
    vm.emit(effect(text), bytes).map(|()| Value::None)
}

fn log(vm: &mut Vm, values: Held, separator: Held) -> Result<Value> {
    let (heap, mut message) = (&vm.heap, String::new());
    let separator =
        vm[separator].not_none().map_or(Ok(" "), |separator| heap.expect_str(separator, "sep "))?;
    for (index, &value) in heap.sequence(vm[values]).unwrap_or_default().iter().enumerate() {
        heap.write(&mut message, if index > 0 { separator } else { "" })?;
        heap.write_str(&mut message, value)?;
    }
    let bytes = message.len();
    vm.emit(Effect::Log(message), bytes).map(|()| Value::None)
}
