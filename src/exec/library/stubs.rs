//! Type stubs for the names that a script has without an import, from the interpreter's own tables.

use super::{Native, workflow::GLOBALS};
use crate::{
    frontend::{CallOption, OptionKind, options_of},
    ir::Primitive,
};

const HEAD: &str = "\
# The names that a kinflow script has without an import. Written by `kinflow check --stubs`.
# pyright reads this file from a project's root, or from its `stubPath`.

from collections import Counter as Counter
from collections import defaultdict as defaultdict
from typing import Any, Literal

class WorkflowError(Exception): ...
";

/// The text of a `__builtins__.pyi`.
pub fn stubs() -> String {
    // Python has a `print` of its own.
    let natives = GLOBALS.natives.iter().filter(|native| native.name != "print");
    let (modules, others): (Vec<_>, Vec<_>) = natives.partition(|native| native.is_module());
    let imports: String = modules.iter().map(|module| format!("import {0} as {0}\n", module.name)).collect();
    let definitions: String =
        others.into_iter().map(|native| format!("\n{}\n", definition(native))).collect();
    HEAD.replacen("from collections", &(imports + "from collections"), 1) + &definitions
}

fn definition(Native { name, declaration, .. }: &Native) -> String {
    let Some((parameters, result)) =
        declaration[name.len()..].strip_prefix('(').and_then(|rest| rest.rsplit_once(')'))
    else {
        return (*declaration).to_owned();
    };
    let mut typed = Vec::new();
    for parameter in parameters.split(", ") {
        match parameter.split_once('=') {
            _ if parameter == "/" => typed.push(parameter.to_owned()),
            _ if parameter == "**options" => {
                typed.extend(["*".to_owned()].into_iter().chain(options_of(name).map(keyword)))
            }
            Some((name, _)) => typed.push(format!("{name}: {} = ...", type_of(name))),
            None => typed.push(format!("{parameter}: {}", type_of(parameter))),
        }
    }
    let (keywords, result) = match Primitive::named(name) {
        Some(primitive) => ("async def", format!(" -> {}", result_of(primitive))),
        None => ("def", result.to_owned()),
    };
    let docs: String =
        options_of(name).map(|option| format!("    - `{}`: {}\n", option.name, option.doc)).collect();
    if docs.is_empty() {
        return format!("{keywords} {name}({}){result}: ...", typed.join(", "));
    }
    format!(
        "{keywords} {name}(\n    {},\n){result}:\n    \"\"\"Options:\n\n{docs}    \"\"\"",
        typed.join(",\n    ")
    )
}

fn type_of(parameter: &str) -> &'static str {
    match parameter {
        "prompt" | "question" | "name" | "args" | "sep" => "str",
        "command" => "str | list[str] | tuple[str, ...]",
        "opts" => "dict[str, Any] | None",
        _ => "Any",
    }
}

/// What awaiting it gives.
fn result_of(primitive: Primitive) -> &'static str {
    match primitive {
        Primitive::Agent | Primitive::Workflow => "Any",
        Primitive::Shell => "dict[Literal[\"code\", \"output\"], Any]",
        Primitive::Ask => "str",
        Primitive::Parallel | Primitive::Pipeline => "list[Any]",
    }
}

fn keyword(option: &CallOption) -> String {
    let kind = match option.kind {
        OptionKind::Text(_) | OptionKind::ArtifactName(_) => "str".to_owned(),
        OptionKind::Shown(_) => return format!("{}: object = ...", option.name),
        OptionKind::Choice(choices, _) => format!("Literal[\"{}\"]", choices.join("\", \"")),
        OptionKind::Schema(_) => "dict[str, Any]".to_owned(),
        OptionKind::Names(_) => "list[str] | tuple[str, ...]".to_owned(),
        OptionKind::Flag(_) => "bool".to_owned(),
        OptionKind::Seconds(_) => "float".to_owned(),
        OptionKind::Count(_) => "int".to_owned(),
    };
    format!("{}: {kind} | None = ...", option.name)
}
