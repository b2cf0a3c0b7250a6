//! `workflow(name, args, **parameters)`, which calls a script that was linked into the program.

use crate::{
    exec::{
        fault::{Result, raise},
        heap::{Heap, Id, Table},
        value::{Text, Value},
        vm::{Held, Primitive, Vm},
    },
    frontend::{ParameterType, WorkflowParameter, suggestion},
    ir::LinkedWorkflow,
};

pub(super) fn workflow(vm: &mut Vm, [name, args, parameters]: [Held; 3]) -> Result<Value> {
    let (heap, program) = (&vm.heap, vm.heap.program.clone());
    let name = heap.expect_str(vm[name], "the name of a workflow ")?;
    let Some(workflow) = program.workflows.iter().find(|workflow| workflow.name == name) else {
        raise!(WorkflowError, "the workflow `{name}` was not linked: give its name as a literal");
    };
    let args = Value::Str(heap.expect_text(vm[args].or(Value::Str(Text::EMPTY)), "the args of a workflow ")?);
    let given = if let Value::Dict(given) = vm[parameters] { given } else { vm.heap.empty_table() };
    let given = Value::Dict(converted(&mut vm.heap, workflow, given)?);
    let entry = Value::Function(vm.heap.record([Value::Int(workflow.entry.0.into()), Value::None]));
    let coroutine = vm.call(entry, &[args, given])?;
    let branches = vm.heap.empty_list();
    vm.heap.push(branches, coroutine)?;
    Ok(vm.pending(Primitive::Workflow, Value::List(branches), Value::Missing))
}

/// The given parameters, each as its declared type.
fn converted(heap: &mut Heap, workflow: &LinkedWorkflow, given: Id<Table>) -> Result<Id<Table>> {
    let LinkedWorkflow { name: called, parameters: declared, .. } = workflow;
    let checked = heap.empty_table();
    for entry in heap.entries(given)? {
        let name = heap.expect_str(entry.key, "keywords ")?;
        let Some(parameter) = declared.iter().find(|parameter| parameter.name == name) else {
            let names = declared.iter().map(|parameter| parameter.name.as_str());
            let advice = if declared.is_empty() {
                "it takes none".into()
            } else {
                suggestion(name, names, "it takes")
            };
            raise!(TypeError, "the workflow `{called}` has no parameter `{name}`; {advice}");
        };
        let Some(value) = as_declared(heap, parameter, entry.value)? else {
            let found = heap.type_name(entry.value);
            raise!(
                TypeError,
                "the workflow `{called}` takes `{parameter}`, and was given a value of type {found}"
            );
        };
        heap.insert(checked, entry.key, value)?;
    }
    match declared.iter().find(|p| p.default.is_none() && heap.lookup_str(checked, &p.name).is_none()) {
        Some(missing) => raise!(TypeError, "the workflow `{called}` needs its parameter `{}`", missing.name),
        None => Ok(checked),
    }
}

fn as_declared(heap: &mut Heap, parameter: &WorkflowParameter, value: Value) -> Result<Option<Value>> {
    Ok(match (parameter.kind, value) {
        (_, Value::None) => parameter.takes_none().then_some(value),
        (ParameterType::Float, Value::Int(_) | Value::Big(_)) => {
            Some(Value::float(heap.expect_float(value)?))
        }
        (ParameterType::List, Value::Tuple(_)) => {
            let list = heap.empty_list();
            heap.extend_with(list, value)?;
            Some(Value::List(list))
        }
        (ParameterType::Str, Value::Str(_))
        | (ParameterType::Int, Value::Int(_) | Value::Big(_))
        | (ParameterType::Float, Value::Float(_))
        | (ParameterType::Bool, Value::True | Value::False)
        | (ParameterType::List, Value::List(_))
        | (ParameterType::Dict, Value::Dict(_)) => Some(value),
        _ => None,
    })
}
