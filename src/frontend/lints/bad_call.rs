use super::{Context, Rule, a_value_of};
use crate::frontend::{
    OptionKind,
    flow::{Atom, Expected, Fact, FactKind, ITERATOR, Mismatch, Snapshot},
    options_of,
};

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
            FactKind::Options(primitive, options) => check_options(context, fact, primitive, options),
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
            "drop it: only `agent`, `shell`, `ask`, `workflow`, `parallel`, `pipeline` and an `async def` are awaited",
        ),
        Expected::Callable => {
            ("a call needs a function", "drop the parentheses, or rename the variable that hides it")
        }
        Expected::Prompt if found == "tuple" => {
            ("a prompt is a string", "remove the commas between its parts, or join them")
        }
        Expected::Prompt => ("a prompt is a string", "write an f-string, with `json.dumps(value)` for data"),
        Expected::CommandWord => {
            ("each item of a command is a string", "write `str(value)`, or `*items` for a list")
        }
        Expected::Question => ("a question is a string", "write an f-string"),
        Expected::Choices => ("`choices` is a list", "write it as in `choices=[\"yes\", \"no\"]`"),
        Expected::Choice => ("a choice is a string", "write `str(value)`, and convert the answer back"),
        Expected::Args => (
            "a workflow's `args` is a string",
            "give parameters as keywords, as in `workflow(\"name\", path=path)`, or join the items into a string",
        ),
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
            "JSON holds dicts, lists, strings and numbers",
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

fn check_options(context: &mut Context<'_>, fact: &Fact<'_>, primitive: &str, options: &Snapshot) {
    for option in options_of(primitive) {
        let Some(field) = options.field(option.name) else { continue };
        let Snapshot { value, span, items, .. } = &field.content;
        let wrong_item = || items.iter().find_map(|item| item.value.misfit(Atom::is_str));
        if let Some(found) = value
            .misfit(|atom| *atom == Atom::None || fits(option.kind, atom))
            .or_else(|| matches!(option.kind, OptionKind::Names(_)).then(wrong_item)?)
        {
            let message = format!("the option `{}` cannot be {}", field.key, context.quoted(*span));
            let advice = if found == "tuple" { "; a comma after a value makes it a tuple" } else { "" };
            let help = format!("write {}{advice}", option.kind.description());
            context.report(fact.is_certain && field.is_certain, *span, message, help);
        }
    }
}

fn fits(kind: OptionKind, atom: &Atom) -> bool {
    match kind {
        // `bad-artifact` checks the name.
        OptionKind::Shown(_) | OptionKind::ArtifactName(_) => true,
        OptionKind::Text(_) => atom.is_str(),
        OptionKind::Choice(choices, _) => {
            matches!(atom, Atom::Str(text) if text.exact().is_none_or(|text| choices.contains(&text)))
        }
        OptionKind::Schema(_) => matches!(atom, Atom::Dict(..)),
        OptionKind::Names(_) => matches!(atom, Atom::List(_, "list" | "tuple")),
        OptionKind::Flag(_) => matches!(atom, Atom::Bool(_)),
        OptionKind::Seconds(_) => {
            matches!(atom, Atom::Int(None | Some(1..)) | Atom::Bool(_) | Atom::Other("float"))
        }
        OptionKind::Count(_) => matches!(atom, Atom::Int(None | Some(0..)) | Atom::Bool(_)),
    }
}
