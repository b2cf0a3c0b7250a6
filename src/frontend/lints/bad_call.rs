use super::{Context, Rule, a_value_of};
use crate::frontend::flow::{Atom, Expected, Fact, FactKind, Mismatch, Snapshot, Value};

pub static RULE: Rule = Rule {
    code: "bad-call",
    summary: "wrong arguments to a primitive, a builtin or a helper",
    explanation: "It checks the number and names of arguments, the types that the primitives, `join` and a string's `+` take, the\n\
        values of an agent's options, and that what is called or awaited can be. A thunk gets no\n\
        arguments. A stage gets as many of `(previous, item, index)` as it requires.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    reviews = await parallel([lambda f: agent(f"Review {f}.") for f in args.split()])
    return str(reviews)
"#;

const MENDED: &str = r#"async def main():
    reviews = await parallel([lambda f=f: agent(f"Review {f}.") for f in args.split()])
    return str(reviews)
"#;

type Test = fn(&Atom) -> bool;

fn check(context: &mut Context<'_>) {
    for fact in &context.facts.seen {
        match &fact.kind {
            FactKind::Mismatch { callee, signature, mismatch } => {
                report_mismatch(context, fact, callee, signature, mismatch)
            }
            FactKind::Expectation { value, expected } => check_type(context, fact, value, *expected),
            FactKind::Options(options) => check_options(context, fact, options),
            _ => {}
        }
    }
}

fn report_mismatch(
    context: &mut Context<'_>,
    fact: &Fact<'_>,
    callee: &str,
    signature: &str,
    mismatch: &Mismatch,
) {
    let subject = if callee == "<lambda>" { "the lambda".to_owned() } else { format!("`{callee}`") };
    let message = match mismatch {
        Mismatch::TooMany { allowed: 1, given } => {
            format!("{subject} takes 1 positional argument, and is given {given}")
        }
        Mismatch::TooMany { allowed, given } => {
            format!("{subject} takes {allowed} positional arguments, and is given {given}")
        }
        Mismatch::Missing(name) => format!("{subject} is called without `{name}`"),
        Mismatch::Twice(name) => format!("{subject} is given `{name}` twice"),
        Mismatch::UnknownKeyword { name, .. } => format!("{subject} takes no keyword `{name}`"),
    };
    let help = match (callee, mismatch) {
        (_, Mismatch::UnknownKeyword { similar: Some(similar), .. }) => format!("did you mean `{similar}`?"),
        ("parallel", Mismatch::TooMany { .. }) => "put the thunks in one list: `parallel([a, b])`".to_owned(),
        ("<lambda>", Mismatch::Missing(name)) => {
            format!(
                "a thunk gets no arguments, and a stage at most `(previous, item, index)`; bind a loop variable as `{name}={name}`"
            )
        }
        _ => format!("it is declared as `{signature}`"),
    };
    context.report(fact.is_certain, fact.span, message, help);
}

fn is_str(atom: &Atom) -> bool {
    matches!(atom, Atom::Str(_))
}

/// What passes, the rule in words, and what to write instead.
fn demand(expected: Expected, value: &Value) -> (Test, &'static str, &'static str) {
    match expected {
        Expected::Awaitable if value.any(Atom::is_callable) => {
            (|_| false, "`await` needs a call", "call it: `await thunk()`")
        }
        Expected::Awaitable if value.any(|atom| matches!(atom, Atom::List(..))) => {
            (|_| false, "`await` needs one call", "for several, write `await parallel(calls)`")
        }
        Expected::Awaitable => (
            |_| false,
            "`await` needs a call that waits",
            "drop it: only `agent`, `parallel`, `pipeline` and an `async def` are awaited",
        ),
        Expected::Callable => (
            Atom::is_callable,
            "a call needs a function",
            "drop the parentheses, or rename the variable that hides it",
        ),
        Expected::Prompt => {
            (is_str, "a prompt is a string", "write an f-string, with `json.dumps(value)` for data")
        }
        Expected::Options => (
            |atom| matches!(atom, Atom::Dict(..) | Atom::None),
            "`opts` is a dict",
            "write it as in `{\"agentType\": \"explorer\"}`",
        ),
        Expected::Thunks => (
            |atom| matches!(atom, Atom::List(..)),
            "`parallel` takes a list of thunks",
            "write `parallel([lambda: agent(...), ...])`",
        ),
        Expected::Thunk => {
            (Atom::is_callable, "a thunk is a function", "write `lambda: agent(...)`, without `await`")
        }
        Expected::Items => (
            |atom| matches!(atom, Atom::List(..) | Atom::Dict(..) | Atom::Str(_) | Atom::Other(_)),
            "`pipeline` takes its items first",
            "write `pipeline(items, first_stage, second_stage)`",
        ),
        Expected::Stage => (
            Atom::is_callable,
            "a stage is a function",
            "give each as an argument of its own: `pipeline(items, first, second)`",
        ),
        Expected::AddedToText => {
            (is_str, "`+` joins a string to a string", "write an f-string, or `str(value)`")
        }
        Expected::JoinedItem => {
            (is_str, "`join` takes strings", "convert each item, as in `\", \".join(str(x) for x in items)`")
        }
    }
}

fn check_type(context: &mut Context<'_>, fact: &Fact<'_>, value: &Value, expected: Expected) {
    let (fits, rule, help) = demand(expected, value);
    // Elsewhere a deferred call lacks its `await`, but as a stage it is simply the wrong thing.
    let is_call = expected == Expected::Stage && value.all(|atom| matches!(atom, Atom::Pending(_)));
    if let Some(found) = value.misfit(fits).or(is_call.then_some("call")) {
        context.report(fact.is_certain, fact.span, format!("{rule}, not {}", a_value_of(found)), help);
    }
}

fn check_options(context: &mut Context<'_>, fact: &Fact<'_>, options: &Snapshot) {
    for field in &options.entries {
        let (fits, wanted): (Test, _) = match &*field.key {
            "agentType" | "model" | "worktree" => (is_str, "a string"),
            "isolation" => (
                |atom| matches!(atom, Atom::Str(text) if text.exact().is_none_or(|text| text == "worktree")),
                "\"worktree\"",
            ),
            "schema" => (|atom| matches!(atom, Atom::Dict(..)), "a JSON Schema as a dict"),
            "check" => (|atom| matches!(atom, Atom::Bool(_)), "True or False"),
            "timeout" => (
                |atom| matches!(atom, Atom::Int(None | Some(1..)) | Atom::Bool(_) | Atom::Other("float")),
                "a number of seconds above zero",
            ),
            "retries" => (
                |atom| matches!(atom, Atom::Int(None | Some(0..)) | Atom::Bool(_)),
                "a whole number from 0 up",
            ),
            _ => continue,
        };
        if field.content.value.misfit(|atom| *atom == Atom::None || fits(atom)).is_some() {
            let message =
                format!("the option `{}` cannot be {}", field.key, context.quoted(field.content.span));
            context.report(
                fact.is_certain && field.is_certain,
                field.content.span,
                message,
                format!("write {wanted}"),
            );
        }
    }
}
