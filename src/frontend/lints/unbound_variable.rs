use super::{Context, Rule};
use crate::frontend::{
    ast::{ScopeId, Variable},
    flow::FactKind,
};

pub static RULE: Rule = Rule {
    code: "unbound-variable",
    summary: "a variable that is read before it can have been assigned",
    explanation: "A name that a function assigns anywhere is local to the whole function, and hides any outer variable\n\
        or primitive of that name. So `total += 1` needs `global` or `nonlocal`, and `args = args.strip()`\n\
        fails. A variable that only some paths assign is not reported.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    args = args.strip() or "src"
    return await agent(f"Review {args}.")
"#;

const MENDED: &str = r#"async def main():
    target = args.strip() or "src"
    return await agent(f"Review {target}.")
"#;

fn check(context: &mut Context<'_>) {
    for fact in &context.facts.seen {
        if let FactKind::Unbound(name) = fact.kind
            && let Some(variable) = name.variable.filter(|_| !context.is_full())
        {
            let help = help(context, context.module.variable(variable));
            context.report(
                fact.is_certain,
                fact.span,
                format!("`{}` is read before it is assigned", name.text),
                help,
            );
        }
    }
}

fn help(context: &Context<'_>, Variable { name, scope }: &Variable) -> String {
    let parent = context.module.scope(*scope).parent;
    let outer = parent.and_then(|parent| context.visible_from(parent).find(|outer| outer.name == *name));
    match outer {
        Some(outer) => {
            let keyword = if outer.scope == ScopeId(0) { "global" } else { "nonlocal" };
            format!(
                "assigning `{name}` makes it local to this function; for the outer one, begin the function with `{keyword} {name}`"
            )
        }
        None if context.environment.library.declaration("", name).is_some() => {
            format!(
                "this function assigns `{name}`, which hides the predefined `{name}` in all of it; rename the variable"
            )
        }
        None => "assign or define it above this line".to_owned(),
    }
}
