use super::{Context, Rule, a_value_of};
use crate::frontend::{
    flow::{Atom, Fact, FactKind, Text, Value},
    is_artifact_name, nearest,
};

pub static RULE: Rule = Rule {
    code: "bad-artifact",
    summary: "an invalid artifact name, a `ref` that nothing publishes, or `publish` with `isolation`",
    explanation: "A name has 1 to 64 letters, digits, `.`, `_` and `-`, begins with a letter or digit, and has no\n\
        `..`. A worktree does not hold the run's artifacts, so an agent in one cannot publish.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    draft = await agent(f"Draft a plan for {args}.")
    return await agent("Grade the plan in " + publish("drafts/plan.md", draft))
"#;

const MENDED: &str = r#"async def main():
    draft = await agent(f"Draft a plan for {args}.")
    return await agent("Grade the plan in " + publish("plan.md", draft))
"#;

/// With more published names than this, each `ref` is taken on trust.
const MAX_COMPARED: usize = 500;

fn check(context: &mut Context<'_>) {
    for fact in &context.facts.seen {
        match &fact.kind {
            _ if context.is_full() => return,
            FactKind::Publish { name } => drop(is_valid(context, fact, name)),
            FactKind::Ref { name, published_before } if is_valid(context, fact, name) => {
                check_published(context, fact, name, *published_before);
            }
            FactKind::Options("agent", options)
                if options.has("publish") == Some(true) && options.is_isolated() == Some(true) =>
            {
                let span = options.field("publish").map_or(fact.span, |field| field.key_span);
                let help = "drop `publish`, and call `publish(name, answer)` on what the agent returns";
                context.report(fact.is_certain, span, "an agent in a worktree cannot publish".into(), help);
            }
            _ => {}
        }
    }
}

fn shown(name: &Text) -> String {
    name.filled("{…}")
}

fn is_valid(context: &mut Context<'_>, fact: &Fact<'_>, name: &Value) -> bool {
    if let Some(found) = name.misfit(|atom| matches!(atom, Atom::Str(_))) {
        let message = format!("an artifact's name is a string, not {}", a_value_of(found));
        context.report(fact.is_certain, fact.span, message, "the name comes first: `publish(name, data)`");
        return false;
    }
    let Some(invalid) = name.texts().find(|text| !is_artifact_name(&text.filled("x"))) else {
        return true;
    };
    let help = "use 1 to 64 letters, digits, `.`, `_` and `-`, with a letter or digit first and no `..`, as in `lane-1.md`";
    context.report(
        fact.is_certain && name.only().is_some(),
        fact.span,
        format!("`{}` is no valid artifact name", shown(invalid)),
        help,
    );
    false
}

fn check_published(context: &mut Context<'_>, fact: &Fact<'_>, name: &Value, published_before: usize) {
    let facts = context.facts;
    let Some(Atom::Str(name)) =
        name.only().filter(|_| facts.is_complete() && facts.published.len() <= MAX_COMPARED)
    else {
        return;
    };
    let (message, help) = match facts.published.iter().position(|published| published.may_equal(name)) {
        Some(index) if index < published_before || facts.has_unseen_calls => return,
        Some(_) => (
            format!("`{}` is not published yet", shown(name)),
            "move this below the call that publishes it".to_owned(),
        ),
        None => {
            let similar = nearest(name.pattern(), facts.published.iter().filter_map(Text::exact));
            let help = similar.map_or("call `publish(name, data)` first".to_owned(), |similar| {
                format!("did you mean `{similar}`?")
            });
            (format!("nothing publishes `{}`", shown(name)), help)
        }
    };
    context.report(fact.is_certain, fact.span, message, help);
}
