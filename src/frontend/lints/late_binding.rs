use std::collections::BTreeMap;

use super::{Context, Rule};
use crate::frontend::{
    Edit, Source, Span,
    ast::Function,
    flow::{Fact, FactKind, LateRead},
};

pub static RULE: Rule = Rule {
    code: "late-binding",
    summary: "a thunk that captures a loop variable and runs after the loop has moved on",
    explanation: "A function reads a variable when it runs, not when it is made, so every thunk from the loop sees\n\
        the last value. It is an error when `parallel` is certain to run two or more of them. `--fix`\n\
        binds the variable as a default.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    reviews = await parallel([lambda: agent(f"Review {f}.") for f in args.split()])
    return "\n".join(r for r in reviews if r)
"#;

const MENDED: &str = r#"async def main():
    reviews = await parallel([lambda f=f: agent(f"Review {f}.") for f in args.split()])
    return "\n".join(r for r in reviews if r)
"#;

fn check(context: &mut Context<'_>) {
    let mut by_function: BTreeMap<Span, Vec<(&Fact<'_>, &LateRead<'_>)>> = BTreeMap::new();
    for fact in &context.facts.seen {
        if let FactKind::LateRead(read) = &fact.kind {
            by_function.entry(read.definition).or_default().push((fact, read));
        }
    }
    for (definition, mut reads) in by_function {
        let is_certain = reads
            .iter()
            .any(|(fact, read)| fact.is_certain && read.is_certain_to_matter && read.was_set_before);
        let (first, function) = (reads[0].0.span, reads[0].1.function);
        reads.sort_by_key(|(_, read)| read.name.variable);
        reads.dedup_by_key(|(_, read)| read.name.variable);
        let listed = |show: fn(&str) -> String| {
            reads.iter().map(|(_, read)| show(&read.name.text)).collect::<Vec<_>>().join(", ")
        };
        let (names, defaults) = (listed(|name| format!("`{name}`")), listed(|name| format!("{name}={name}")));
        let message = format!("every function from this loop will see the last value of {names}");
        let help = match function.name.as_str() {
            "<lambda>" => format!("bind it now, as a default: `lambda {defaults}: ...`"),
            name => format!("bind it now, as a default: `def {name}({defaults}):`"),
        };
        let is_safe = reads.iter().all(|(_, read)| read.was_set_before);
        let fix = add_defaults(context.source, function, definition, &defaults).filter(|_| is_safe);
        context.report(is_certain, first, message, help).fix = Vec::from_iter(fix);
    }
}

/// None where the header is too unusual to edit by its text.
fn add_defaults(source: &Source, function: &Function, definition: Span, defaults: &str) -> Option<Edit> {
    let header = source.slice(Span { end: function.body.first()?.span.start, ..definition });
    if header.contains('#') || function.parameters.iter().any(|parameter| parameter.kind.is_extra()) {
        return None;
    }
    let mut parameters = header.rsplit_once(':')?.0;
    if function.name != "<lambda>" {
        parameters = parameters
            .split("->")
            .next()?
            .trim_end()
            .strip_suffix(')')
            .filter(|_| !header.contains(['"', '\'']))?;
    }
    let parameters = parameters.trim_end();
    let separator = match (function.parameters.is_empty(), parameters.chars().last()?) {
        (true, '(') => "",
        (true, _) | (_, ',') => " ",
        _ => ", ",
    };
    Some(Edit::insert(definition.start + parameters.len() as u32, format!("{separator}{defaults}")))
}
