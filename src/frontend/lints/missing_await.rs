use std::collections::BTreeMap;

use super::{Context, Rule};
use crate::frontend::{
    Edit, Source, Span,
    flow::{Atom, FactKind, Role},
};

pub static RULE: Rule = Rule {
    code: "missing-await",
    summary: "a call that is used as if it were its result, or is never awaited",
    explanation: "`agent`, `shell`, `ask`, `workflow`, `parallel`, `pipeline` and an `async def` start nothing until\n\
        they are awaited. Using\n\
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
struct Site {
    is_recorded: bool,
    is_consumed: bool,
    is_awaited: bool,
    can_await: bool,
    misuse: Option<Misuse>,
}

#[derive(Clone, Copy)]
struct Misuse {
    span: Span,
    is_certain: bool,
}

fn check(context: &mut Context<'_>) {
    let facts = context.facts;
    let mut sites: BTreeMap<Span, Site> = BTreeMap::new();
    for call in &facts.deferred {
        let site = sites.entry(call.span).or_default();
        site.is_recorded |= !call.is_silent;
        site.is_consumed |= call.is_consumed;
        site.is_awaited |= call.is_awaited;
        site.can_await = call.can_await;
    }
    for fact in &facts.seen {
        // A value that may also be something else may well be that when it is used.
        if let FactKind::Use { value, role } = &fact.kind
            && value.all(|atom| matches!(atom, Atom::Pending(_) | Atom::Dropped(_)))
        {
            for atom in &value.atoms {
                let Atom::Pending(id) = atom else { continue };
                let call = &facts.deferred[*id];
                // A call that is awaited in the end may be logged or tested for None before.
                let is_certain = match role {
                    Role::Tested if call.is_awaited => continue,
                    Role::Shown if call.is_awaited => false,
                    _ => fact.is_certain,
                };
                let misuse = &mut sites.entry(call.span).or_default().misuse;
                *misuse = misuse
                    .filter(|first| first.is_certain || !is_certain)
                    .or(Some(Misuse { span: fact.span, is_certain }));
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
            None if site.is_recorded
                && !site.is_consumed
                && facts.is_complete()
                && (site.can_await || !context.has_foreign_values) =>
            {
                (false, "this call is never awaited, so it never runs".to_owned())
            }
            None => continue,
        };
        let early_await = early_await(context.source, span);
        let help = match site.can_await {
            true if early_await.is_some() => {
                "`await` applies to all that follows it: write `(await call(...))` in parentheses"
            }
            true => "write `await` before it, or hand it to `parallel`",
            false => "only an `async def` can await: move this into one, and write `await` before the call",
        };
        let fix = match early_await {
            _ if !site.can_await || site.is_awaited => Vec::new(),
            Some(start) => vec![Edit::insert(start, "("), Edit::insert(span.end, ")")],
            None if is_followed(context.source, span) => {
                vec![Edit::insert(span.start, "(await "), Edit::insert(span.end, ")")]
            }
            None => vec![Edit::insert(span.start, "await ")],
        };
        context.report(is_certain, span, message, help).fix = fix;
    }
}

/// Whether an attribute, a subscript or a call follows.
fn is_followed(source: &Source, call: Span) -> bool {
    let after = &source.text()[call.end as usize..];
    after.trim_start_matches(' ').starts_with(['[', '(']) || after.trim_start().starts_with('.')
}

/// Where the `await` of `await call().strip()` starts.
fn early_await(source: &Source, call: Span) -> Option<u32> {
    let before = source.text()[..call.start as usize].trim_end_matches(' ').strip_suffix("await")?;
    is_followed(source, call).then_some(before.len() as u32)
}
