//! Binding a call's arguments to the parameters of a script's function.

use super::call::Arguments;
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::Heap,
        text::same_bytes,
        value::{Record, Value},
    },
    ir::Function,
};

/// Fills the parameters and captured cells of a fresh frame.
#[inline(always)]
pub(super) fn bind(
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
        match (
            parameters.names.iter().position(|name| same_bytes(name.as_bytes(), keyword.as_bytes())),
            extra_keywords,
        ) {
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
