//! The seven primitives, and the values that a run is given.

use super::{Native, call_options::check_artifact_name, json, native::members};
use crate::exec::{
    Effect,
    fault::{Result, raise},
    heap::{Flavor, Heap, Id, Table},
    value::Value,
    vm::{Held, Primitive, Vm, is_awaitable},
};

members!(GLOBALS: functions of [""] {
    "agent(prompt, opts=None, **options)" => calling(agent),
    "parallel(thunks)" => calling(parallel),
    "pipeline(items, *stages)" => calling(pipeline),
    "publish(name, data) -> str" => calling(publish),
    "ref(name) -> str" => calling(artifact_path),
    "phase(title) -> None" => calling(phase),
    "log(*values, sep=' ') -> None" => calling(|vm, [values, separator]| log(vm, values, separator)),
    "print(*values, sep=' ', end='\\n', flush=False) -> None" => calling(|vm, [values, separator, _, _]| log(vm, values, separator)),
    "args: str" => constant(|vm| vm.heap.string(&vm.args)),
    "MAX_AGENTS: int" => constant(|vm| Ok(vm.heap.int(vm.max_agents.into()))),
    "json: module" => module,
    "math: module" => module,
    "re: module" => module,
});

// Only a lowered package can name this owner.
members!(PACKAGE: functions of ["package"] {
    "graph(nodes)" => calling(|vm, [nodes]| Ok(vm.pending(Primitive::Graph, vm[nodes], Value::Missing))),
    "excerpt(output, heading) -> str" => pure(excerpt),
});

pub static AGENT: &Native = &GLOBALS.natives[0];
pub static PARALLEL: &Native = &GLOBALS.natives[1];
pub static PIPELINE: &Native = &GLOBALS.natives[2];

/// What a person is shown of an output that they are to approve. Empty for a node that gave none.
fn excerpt(heap: &mut Heap, [output, heading]: [Value; 2]) -> Result<Value> {
    const LONGEST: usize = 8 << 10;
    let Value::Dict(output) = output else { return heap.string("") };
    let (heading, text) = (heap.display(heading)?, heap.output_text(output)?);
    let start = &text[..text.floor_char_boundary(LONGEST)];
    let rest = if start.len() < text.len() { "\n[`kinflow runs show` has the rest]" } else { "" };
    heap.string(&format!("{heading}:\n{}{rest}\n\n", start.trim_end()))
}

impl Heap {
    /// The output of a package's node, for a person: its text, its JSON or its artifact's path.
    pub fn output_text(&self, output: Id<Table>) -> Result<String> {
        match (self.lookup_str(output, "type"), self.lookup_str(output, "value")) {
            (Some(Value::Str(kind)), Some(value)) if &self[kind] != "text" => json::to_text(self, value),
            (_, value) => self.display(value.or(self.lookup_str(output, "path")).unwrap_or(Value::None)),
        }
    }
}

fn agent(vm: &mut Vm, [prompt, options, keywords]: [Held; 3]) -> Result<Value> {
    let options = match (vm[options].not_none(), vm[keywords]) {
        (Some(Value::Dict(options)), Value::Dict(keywords)) => {
            let merged = vm.heap.copy_table(options, Flavor::Plain)?;
            vm.heap.merge(merged, keywords).map(|()| Value::Dict(merged))?
        }
        (options, keywords) => options.unwrap_or(keywords),
    };
    Ok(vm.pending(Primitive::Agent, vm[prompt], options))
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

fn phase(vm: &mut Vm, [title]: [Held; 1]) -> Result<Value> {
    let title = vm.heap.display(vm[title])?;
    let bytes = title.len();
    vm.emit(Effect::Phase(title), bytes).map(|()| Value::None)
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
