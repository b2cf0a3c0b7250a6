use std::collections::BTreeMap;

use super::{Context, Rule};
use crate::frontend::{
    Edit, Source, Span,
    flow::{Atom, Fact, FactKind},
};

pub static RULE: Rule = Rule {
    code: "missing-await",
    summary: "a call that is used as if it were its result, or is never awaited",
    explanation: "`agent`, `parallel`, `pipeline` and an `async def` start nothing until they are awaited. Using\n\
        such a call as its result is an error where that is certain to happen; leaving it unused is a\n\
        warning. `--fix` adds the `await` where the call is in an async function and is awaited nowhere\n\
        else.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    answer = agent("List the risks.")
    return answer.strip()
"#;

const MENDED: &str = r#"async def main():
    answer = await agent("List the risks.")
    return answer.strip()
"#;

/// What became of the calls that one place in the source made.
#[derive(Default)]
struct Site<'a> {
    is_recorded: bool,
    is_consumed: bool,
    is_awaited: bool,
    can_await: bool,
    misuse: Option<&'a Fact<'a>>,
}

fn check(context: &mut Context<'_>) {
    let facts = context.facts;
    let mut sites: BTreeMap<Span, Site<'_>> = BTreeMap::new();
    for call in &facts.deferred {
        let site = sites.entry(call.span).or_default();
        site.is_recorded |= !call.is_silent;
        site.is_consumed |= call.is_consumed;
        site.is_awaited |= call.is_awaited;
        site.can_await = call.can_await;
    }
    for fact in &facts.seen {
        // A value that may also be something else may well be that when it is used.
        if let FactKind::Use { value, .. } = &fact.kind
            && value.all(|atom| matches!(atom, Atom::Pending(_) | Atom::Dropped(_)))
        {
            for atom in &value.atoms {
                let Atom::Pending(id) = atom else { continue };
                let misuse = &mut sites.entry(facts.deferred[*id].span).or_default().misuse;
                *misuse = misuse.filter(|first| first.is_certain || !fact.is_certain).or(Some(fact));
            }
        }
    }
    for (span, site) in sites {
        let (is_certain, message) = match site.misuse {
            Some(misuse) if misuse.span == span => {
                (misuse.is_certain, "this call is used as if it were its result".to_owned())
            }
            Some(misuse) => (
                misuse.is_certain,
                format!(
                    "this call is not awaited, and line {} uses it as its result",
                    context.line(misuse.span)
                ),
            ),
            None if site.is_recorded && !site.is_consumed && facts.is_complete => {
                (false, "this call is never awaited, so it never runs".to_owned())
            }
            None => continue,
        };
        let help = match site.can_await {
            true => "write `await` before it, or hand it to `parallel`",
            false => "only an `async def` can await: move this into one, and write `await` before the call",
        };
        let fix =
            if site.can_await && !site.is_awaited { add_await(context.source, span) } else { Vec::new() };
        context.report(is_certain, span, message, help).fix = fix;
    }
}

fn add_await(source: &Source, call: Span) -> Vec<Edit> {
    let after = &source.text()[call.end as usize..];
    if after.trim_start_matches(' ').starts_with(['[', '(']) || after.trim_start().starts_with('.') {
        return vec![Edit::insert(call.start, "(await "), Edit::insert(call.end, ")")];
    }
    vec![Edit::insert(call.start, "await ")]
}
