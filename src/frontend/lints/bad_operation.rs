use super::{Context, Rule, a_value_of};
use crate::frontend::{
    flow::{Expected, FactKind},
    outline::Count,
};

pub static RULE: Rule = Rule {
    code: "bad-operation",
    summary: "an index, loop, unpacking or operator that the value's type does not allow",
    explanation: "An agent without a schema answers with a string, also when it was asked for a number or a list.\n\
        Some mistakes need not raise and are always warnings: a collection where its `len` belongs, a loop\n\
        that lacks its `enumerate`, a loop over a string as if it were a list, a list that is extended by the\n\
        characters of an answer, assigning the None that `append` or `sort` gives, and dropping the string\n\
        that `replace` or `strip` gives.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    score = await agent("Score the README from 0 to 10.")
    return "good" if score >= 7 else "poor"
"#;

const MENDED: &str = r#"SCHEMA = {"type": "object", "properties": {"score": {"type": "integer"}}, "required": ["score"]}

async def main():
    answer = await agent("Score the README from 0 to 10.", {"schema": SCHEMA})
    return "good" if answer["score"] >= 7 else "poor"
"#;

pub const ASK_FOR_A_NUMBER: &str =
    "convert it with `int(...)` or `float(...)`, or give the agent a `schema` with a number";

fn check(context: &mut Context<'_>) {
    // A script that catches the error may be trying the operation on purpose.
    for fact in context.facts.seen.iter().filter(|fact| !fact.is_caught) {
        let (raises, message, help) = match fact.kind {
            FactKind::WrongType { found, expected }
                if let Some((problem, help)) = wording(expected, found) =>
            {
                (true, format!("{} {problem}", a_value_of(found)), help)
            }
            FactKind::UnpackedWrongly { targets, items } => (
                true,
                format!("this unpacks {} into {targets}", counted(items)),
                "write one target for each value, or collect the others with `*rest`",
            ),
            FactKind::UnpackedText { is_known } => (
                is_known,
                "this unpacks a string, which gives its characters".to_owned(),
                "for pairs, loop over `d.items()`, `enumerate(items)` or `zip(a, b)`; for parts, use `split`",
            ),
            FactKind::UnpackedWithoutPosition { is_dict } => (
                false,
                match is_dict {
                    true => "this unpacks a dict, which gives its keys".to_owned(),
                    false => "the first target is named like a position, and gets no number".to_owned(),
                },
                "to number items, loop over `enumerate(items)`; for a dict's pairs, over `d.items()`",
            ),
            FactKind::InPlaceOfCount => (
                false,
                format!("{} is a collection, in a place that calls for a count", context.quoted(fact.span)),
                "write `len(...)`, or join the items, as in `\", \".join(items)`",
            ),
            FactKind::EqualToNumber { found } => (
                false,
                format!("{} never equals a number", a_value_of(found)),
                if found == "str" {
                    "write `len(...)` for its length, or `int(...)` for its value"
                } else {
                    "write `len(...)`"
                },
            ),
            FactKind::LoopOverText => (
                false,
                format!("{} is a string, so this takes each of its characters", context.quoted(fact.span)),
                "split it first, with `split()` or `splitlines()`; an agent gives a list only with a `schema`, and a parameter with `: list`",
            ),
            FactKind::ExtendedByText => (
                false,
                "this adds each character of the string as an item".to_owned(),
                "write `items.append(text)`, or extend by `text.splitlines()`",
            ),
            FactKind::AssignedNone { method } => (
                false,
                format!("`{method}` changes its object and gives None, which this assigns"),
                "call it as a statement of its own; `sorted(items)` and `items + [item]` give new lists",
            ),
            FactKind::DiscardedText { method } => (
                false,
                format!("`{method}` gives a new string, which this throws away"),
                "assign the result, as in `text = text.strip()`",
            ),
            _ => continue,
        };
        // One unpacking can be wrong in several ways.
        if raises || !context.found.iter().any(|earlier| earlier.span == fact.span) {
            context.report(raises && fact.is_certain, fact.span, message, help);
        }
    }
}

fn counted(items: Count) -> String {
    match (items.min, items.max) {
        (1, Some(1)) => "1 value".to_owned(),
        (min, Some(max)) if min == max => format!("{min} values"),
        (min, Some(max)) => format!("{min} to {max} values"),
        (min, None) => format!("{min} or more values"),
    }
}

/// What is wrong with the value, and what to write instead. None for what `bad-call` reports.
fn wording(expected: Expected, found: &str) -> Option<(&'static str, &'static str)> {
    let for_number = if found == "str" {
        ASK_FOR_A_NUMBER
    } else {
        "take the field that holds the number, or `len(value)`"
    };
    let for_subscript = match found {
        "dict" => "take a field first, or slice `json.dumps(value)`",
        "function" | "method" => "call it first, with parentheses",
        "exception" => "write `str(error)`",
        "instance" => "write `value.name` for an attribute",
        "None" | "int" | "float" | "bool" => "check what it was assigned",
        _ => "make it a list first: `list(value)`",
    };
    Some(match expected {
        Expected::Iterable if found == "int" => ("cannot be looped over or unpacked", "write `range(count)`"),
        Expected::Iterable if matches!(found, "function" | "method") => {
            ("cannot be looped over or unpacked", for_subscript)
        }
        Expected::Iterable => ("cannot be looped over or unpacked", "give a list here"),
        Expected::Indexable => ("cannot be indexed", for_subscript),
        Expected::Sliceable => ("cannot be sliced", for_subscript),
        Expected::Position if found == "float" => {
            ("cannot index a list", "divide with `//`, or write `int(index)`")
        }
        Expected::Position => (
            "cannot index a list",
            "loop over the list, and take the key from each item; `parallel` and `pipeline` give lists",
        ),
        Expected::SliceBound if found == "float" => {
            ("cannot bound a slice", "divide with `//`, or write `int(bound)`")
        }
        Expected::SliceBound => ("cannot bound a slice", for_number),
        Expected::Mapping => {
            ("cannot be merged into a dict", "an agent answers with a dict only when it is given a `schema`")
        }
        Expected::Container if found == "exception" => ("cannot be searched with `in`", "write `str(error)`"),
        Expected::Container => ("cannot be searched with `in`", "give a string or a collection here"),
        Expected::Calculated => ("cannot be used as a number", for_number),
        Expected::ComparedToNumber => ("cannot be compared with a number", for_number),
        Expected::AddedToDict => ("cannot be added to a dict", "merge dicts with `{**a, **b}`"),
        Expected::SoughtInText => (
            "cannot be looked for in a string",
            "for several words, write `any(word in text for word in words)`",
        ),
        Expected::Key => ("cannot be a dict's key", "use one of its fields, or `tuple(items)`"),
        Expected::Exception => ("cannot be raised", "write `raise WorkflowError(message)`"),
        _ => return None,
    })
}
