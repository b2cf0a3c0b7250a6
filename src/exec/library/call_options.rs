//! The `opts` of `agent` and `shell`, checked against the table before anything is spent.

use super::json;
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::Heap,
        value::Value,
    },
    frontend::{CallOption, GivenOptions, OptionKind, is_artifact_name, options_of, suggestion},
};

/// An option that is None counts as not given.
pub fn read_options(heap: &Heap, primitive: &str, options: Value) -> Result<GivenOptions> {
    let mut given = GivenOptions::default();
    let table = match options {
        Value::Missing => return Ok(given),
        Value::Dict(table) => table,
        _ => return Err(heap.wrong_type(options, &format!("the opts of {primitive}() "), "a dict")),
    };
    for entry in heap[table].entries() {
        let name = heap.expect_str(entry.key, "the name of an option ")?;
        let Some(option) = options_of(primitive).find(|option| option.name == name) else {
            let advice = suggestion(name, options_of(primitive).map(|option| option.name), "it has");
            raise!(WorkflowError, "{primitive}() has no option `{name}`; {advice}");
        };
        entry.value.not_none().map_or(Ok(()), |value| store(heap, option, value, &mut given))?;
    }
    if given.shared.isolated && given.publish.is_some() {
        raise!(WorkflowError, "`publish` cannot go with a worktree, which does not hold the run's artifacts");
    }
    Ok(given)
}

fn store(heap: &Heap, option: &CallOption, value: Value, given: &mut GivenOptions) -> Result<()> {
    match (option.kind, value) {
        (OptionKind::Text(store), Value::Str(text)) => store(given, heap[text].to_owned()),
        (OptionKind::Shown(store), _) => store(given, heap.display(value)?),
        (OptionKind::Choice(choices, store), Value::Str(text)) if choices.contains(&&heap[text]) => {
            store(given, heap[text].to_owned())
        }
        (OptionKind::ArtifactName(store), _) => store(given, check_artifact_name(heap, value)?.to_owned()),
        (OptionKind::Schema(store), Value::Dict(_)) => store(given, json::to_text(heap, value)?),
        (OptionKind::Names(store), _) if let Some(names) = strings(heap, value)? => store(given, names),
        (OptionKind::Flag(store), Value::True | Value::False) => store(given, value == Value::True),
        (OptionKind::Seconds(store), _)
            if let Some(seconds) = heap.expect_float(value).ok().filter(|s| s.is_finite() && *s > 0.0) =>
        {
            store(given, seconds)
        }
        (OptionKind::Count(store), _) if let Some(Ok(count)) = value.small_int().map(u32::try_from) => {
            store(given, count)
        }
        _ => return Err(invalid(heap, option, value)),
    }
    Ok(())
}

#[cold]
fn invalid(heap: &Heap, option: &CallOption, value: Value) -> Fault {
    let found = heap.repr(value).unwrap_or_else(|_| heap.type_name(value).to_owned());
    let (expected, found) = (option.kind.description(), &found[..found.floor_char_boundary(80)]);
    fault!(WorkflowError, "the option `{}` must be {expected}, not {found}", option.name)
}

/// Copies of the items of a list or tuple of strings. None for any other value.
pub fn strings(heap: &Heap, value: Value) -> Result<Option<Vec<String>>> {
    let Some(items) = heap.sequence(value) else { return Ok(None) };
    let (mut copies, mut bytes) = (Vec::new(), 0);
    for item in items {
        let Value::Str(text) = *item else { return Ok(None) };
        bytes += size_of::<String>() + text.len();
        heap.charge(1 + (text.len() >> 3), bytes)?;
        copies.push(heap[text].to_owned());
    }
    Ok(Some(copies))
}

pub(super) fn check_artifact_name(heap: &Heap, name: Value) -> Result<&str> {
    match name {
        Value::Str(text) if is_artifact_name(&heap[text]) => Ok(&heap[text]),
        _ => raise!(
            WorkflowError,
            "{} is no artifact name: use 1 to 64 letters, digits, `.`, `_` or `-`, a letter or digit first, and no `..`",
            heap.repr(name)?
        ),
    }
}
