use super::{Context, Rule, a_value_of, suggestion};
use crate::frontend::{
    ParameterType, WorkflowParameter,
    flow::{Atom, Fact, FactKind, Keyword},
    link::{LinkError, name_in},
};

pub static RULE: Rule = Rule {
    code: "bad-workflow",
    summary: "a call of `workflow` that cannot be linked, or whose parameters do not fit",
    explanation: "The name is a literal, and the workflow is checked and linked when its caller is. An unknown name, an\n\
        error in that workflow, a cycle and an unknown parameter are errors anywhere. A parameter has the\n\
        type of its annotation or default, and is a string if it has neither.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main(kind="review"):
    return await workflow(kind, args)
"#;

const MENDED: &str = r#"async def main():
    return await workflow("review", args)
"#;

fn check(context: &mut Context<'_>) {
    let (sites, callees) = (context.sites, context.callees);
    for name in sites.handed_on.iter().filter(|name| name.text == "workflow") {
        let help = "call it with a literal name, as in `lambda item: workflow(\"review\", item)`";
        context.report(true, name.span, "`workflow` can only be called, not handed on".into(), help);
    }
    for call in sites.calls_of("workflow") {
        let span = call.arguments.first().map_or(call.span, |first| first.span);
        let (message, help) = match name_in(call).and_then(|name| Some((name, callees.get(name)?))) {
            Some((_, Ok(_))) => continue,
            Some((name, Err(error))) => explain(name, error),
            None => (
                "the first argument of `workflow` must be a name, as a literal".to_owned(),
                "write one call for each name, and choose between them with `if`".to_owned(),
            ),
        };
        context.report(true, span, message, help);
    }
    for fact in &context.facts.seen {
        if let FactKind::WorkflowCall { name, keywords, is_open } = &fact.kind
            && let Some(callee) = callees.named(name)
        {
            keywords.iter().for_each(|keyword| check_given(context, fact, name, &callee.parameters, keyword));
            let is_given =
                |parameter: &WorkflowParameter| keywords.iter().any(|given| *given.name == parameter.name);
            for missing in
                callee.parameters.iter().filter(|p| p.default.is_none() && !is_given(p) && !is_open)
            {
                let message = format!("`{name}` is called without its parameter `{}`", missing.name);
                context.report(fact.is_certain, fact.span, message, format!("write `{}=...`", missing.name));
            }
        }
    }
}

fn explain(name: &str, error: &LinkError) -> (String, String) {
    match error {
        LinkError::NotFound(cause) => (format!("the workflow `{name}` cannot be called"), cause.clone()),
        LinkError::Cycle(names) => (
            format!("these workflows call each other in a cycle: {}", names.join(" -> ")),
            "repeat the work with a loop, or move the shared part into a workflow of its own".to_owned(),
        ),
        LinkError::Faulty { place, message } => (
            format!("the workflow `{name}` has an error at {place}: {message}"),
            format!("`kinflow check {name}` shows it"),
        ),
        LinkError::TooDeep(limit) => (
            format!("workflows call each other more than {limit} levels deep"),
            "call the inner ones from a script further out".to_owned(),
        ),
        LinkError::TooMany(limit) => (
            format!("the script calls more than {limit} different workflows"),
            "make one workflow with a parameter of those that are alike".to_owned(),
        ),
    }
}

fn check_given(
    context: &mut Context<'_>,
    fact: &Fact<'_>,
    name: &str,
    declared: &[WorkflowParameter],
    given: &Keyword,
) {
    let Some(parameter) = declared.iter().find(|parameter| parameter.name == *given.name) else {
        let help = match declared {
            [] => "it takes only `args`".to_owned(),
            _ => {
                suggestion(&given.name, declared.iter().map(|parameter| parameter.name.as_str()), "it takes")
            }
        };
        context.report(true, given.name_span, format!("`{name}` has no parameter `{}`", given.name), help);
        return;
    };
    let fits = |atom: &Atom| match (parameter.kind, atom) {
        (_, Atom::None) => parameter.takes_none(),
        (ParameterType::Str, Atom::Str(_))
        | (ParameterType::Int | ParameterType::Float, Atom::Int(_))
        | (ParameterType::Float, Atom::Other("float"))
        | (ParameterType::Bool, Atom::Bool(_))
        | (ParameterType::List, Atom::List(_, "list" | "tuple"))
        | (ParameterType::Dict, Atom::Dict(..) | Atom::Other("Counter")) => true,
        _ => false,
    };
    if let Some(found) = given.content.value.misfit(fits) {
        let wanted = a_value_of(parameter.kind.name());
        let message =
            format!("the parameter `{}` of `{name}` is {wanted}, not {}", parameter.name, a_value_of(found));
        let help =
            format!("convert the value, or annotate the parameter with its type; it is `{parameter}` now");
        context.report(fact.is_certain, given.content.span, message, help);
    }
}
