use super::{Context, Rule, a_value_of};
use crate::frontend::flow::{Atom, Expected, Fact, FactKind, ITERATOR, Mismatch, Snapshot};

pub static RULE: Rule = Rule {
    code: "bad-call",
    summary: "wrong arguments to a primitive, a builtin or a helper",
    explanation: "It checks the number and names of arguments, the types that the primitives and common builtins take, the\n\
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
            FactKind::Mismatch { callee, signature, mismatch, is_thunk } => {
                report_mismatch(context, fact, callee, signature, mismatch, *is_thunk)
            }
            FactKind::WrongType { found, expected } if let Some((rule, help)) = wording(*expected, found) => {
                context.report(
                    fact.is_certain,
                    fact.span,
                    format!("{rule}, not {}", a_value_of(found)),
                    help,
                );
            }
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
    is_thunk: bool,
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
        ("parallel", Mismatch::UnknownKeyword { .. }) => {
            "remove it: the run limits how many agents work at once, and a failed branch gives None"
                .to_owned()
        }
        ("<lambda>", Mismatch::Missing(name)) => {
            format!(
                "a thunk gets no arguments, and a stage at most `(previous, item, index)`; bind a loop variable as `{name}={name}`"
            )
        }
        (_, Mismatch::Missing(name)) if name == "self" => {
            "call it on an instance, not on the class".to_owned()
        }
        (_, Mismatch::Missing(name)) if is_thunk => {
            format!("a thunk gets no arguments: write `lambda {name}={name}: {callee}({name})`")
        }
        (_, Mismatch::TooMany { allowed, given })
            if allowed + 1 == *given
                && !signature.contains("(self")
                && context.module.class_members().any(|member| member == callee) =>
        {
            format!("it is declared as `{signature}`; a method's first parameter is `self`")
        }
        _ => format!("it is declared as `{signature}`"),
    };
    context.report(fact.is_certain, fact.span, message, help);
}

/// The rule in words, and what to write instead. None for what `bad-operation` reports.
fn wording(expected: Expected, found: &str) -> Option<(&'static str, &'static str)> {
    let is_function = matches!(found, "function" | "method");
    Some(match expected {
        Expected::Awaitable if is_function => ("`await` needs a call", "call it: `await thunk()`"),
        Expected::Awaitable if matches!(found, "list" | "tuple" | ITERATOR) => {
            ("`await` needs one call", "for several, write `await parallel(calls)`")
        }
        Expected::Awaitable => (
            "`await` needs a call that waits",
            "drop it: only `agent`, `parallel`, `pipeline` and an `async def` are awaited",
        ),
        Expected::Callable => {
            ("a call needs a function", "drop the parentheses, or rename the variable that hides it")
        }
        Expected::Prompt if found == "tuple" => {
            ("a prompt is a string", "remove the commas between its parts, or join them")
        }
        Expected::Prompt => ("a prompt is a string", "write an f-string, with `json.dumps(value)` for data"),
        Expected::Options => ("`opts` is a dict", "write it as in `{\"agentType\": \"explorer\"}`"),
        Expected::Thunks => {
            ("`parallel` takes a list of thunks", "write `parallel([lambda: agent(...), ...])`")
        }
        Expected::Thunk => (
            "a thunk is a function",
            "write `lambda: agent(...)`, without `await`; of a dict of thunks, pass `.values()`",
        ),
        Expected::Items => {
            ("`pipeline` takes its items first", "write `pipeline(items, first_stage, second_stage)`")
        }
        Expected::Stage => {
            ("a stage is a function", "give each as an argument of its own: `pipeline(items, first, second)`")
        }
        Expected::AddedToText => (
            "`+` joins a string to a string",
            match found {
                "list" => "write `items + [text]` for a list, or `text + \", \".join(items)` for a string",
                "dict" => "take a field, such as a handle's `[\"ref\"]`, or write `json.dumps(value)`",
                _ if is_function => "call it, with parentheses",
                _ => "write an f-string, or `str(value)`",
            },
        ),
        Expected::JoinedItem if found == "list" => {
            ("`join` takes strings", "flatten the lists first: `[x for xs in lists for x in xs]`")
        }
        Expected::JoinedItem => {
            ("`join` takes strings", "convert each item, as in `\", \".join(str(x) for x in items)`")
        }
        Expected::JsonText => (
            "`json.loads` takes a string",
            "drop the call: an agent with a `schema` answers with data that is parsed already",
        ),
        Expected::JsonValue => (
            "`json.dumps` takes dicts, lists, strings and numbers",
            "convert it first: a set with `sorted(items)`, an iterator with `list(items)`, an instance to a dict",
        ),
        Expected::Affix => (
            "`startswith` and `endswith` take a string or a tuple",
            "write the choices in parentheses: `(\"a\", \"b\")`",
        ),
        Expected::SearchedText => {
            ("a regular expression searches a string", "take a field, or search `json.dumps(value)`")
        }
        Expected::Sized if found == ITERATOR => {
            ("`len` takes a string or a collection", "make it a list first: `list(value)`")
        }
        Expected::Sized => ("`len` takes a string or a collection", "check what it was assigned"),
        Expected::RangeBound => (
            "`range` takes whole numbers",
            match found {
                "float" => "divide with `//`, or write `math.ceil(value)`",
                "str" => "convert it with `int(...)`",
                _ => "write `range(len(items))`, or loop over the items themselves",
            },
        ),
        Expected::SummedItem => (
            "`sum` adds numbers",
            "convert each item with `int(...)`, or take its field; `join` puts strings together",
        ),
        Expected::SortedItem => (
            "sorting, `min` and `max` need items with an order",
            "say what to order by, as in `key=lambda item: item[\"score\"]`",
        ),
        Expected::SetItem => (
            "a set holds strings, numbers and tuples",
            "collect one field of each, or keep them in a dict by that field",
        ),
        _ => return None,
    })
}

fn check_options(context: &mut Context<'_>, fact: &Fact<'_>, options: &Snapshot) {
    for field in &options.entries {
        let (fits, wanted): (Test, _) = match &*field.key {
            "agentType" | "model" | "worktree" => (Atom::is_str, "a string"),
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
        if let Some(found) = field.content.value.misfit(|atom| *atom == Atom::None || fits(atom)) {
            let message =
                format!("the option `{}` cannot be {}", field.key, context.quoted(field.content.span));
            let advice = if found == "tuple" { "; a comma after a value makes it a tuple" } else { "" };
            context.report(
                fact.is_certain && field.is_certain,
                field.content.span,
                message,
                format!("write {wanted}{advice}"),
            );
        }
    }
}
