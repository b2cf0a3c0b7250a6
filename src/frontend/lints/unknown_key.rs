use foldhash::HashSet;

use super::{ARGS_IS_TEXT, Context, Rule, suggestion};
use crate::frontend::{
    flow::{DictOrigin, Fact, FactKind},
    nearest,
};

pub static RULE: Rule = Rule {
    code: "unknown-key",
    summary: "a key that a dict or an agent's answer does not have",
    explanation: "A model may add keys that a schema does not declare, so this is an error only under\n\
        `\"additionalProperties\": False`. It also finds a key other than `ref` and `summary` on the handle\n\
        that `publish` gives, a key that the script's own dict was never given, and a key on an answer\n\
        that is prose.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"SCHEMA = {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}

async def main():
    answer = await agent("Summarize the design.", {"schema": SCHEMA})
    return answer["sumary"]
"#;

const MENDED: &str = r#"SCHEMA = {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}

async def main():
    answer = await agent("Summarize the design.", {"schema": SCHEMA})
    return answer["summary"]
"#;

const NEEDS_SCHEMA: &str = "an agent answers with a dict only when it is given a `schema`";

fn check(context: &mut Context<'_>) {
    let facts = context.facts;
    let is_data_test = |fact: &&Fact<'_>| matches!(fact.kind, FactKind::TestedForData { is_prose: false });
    let useful_tests: HashSet<_> = facts.seen.iter().filter(is_data_test).map(|fact| fact.span).collect();
    for fact in &facts.seen {
        match &fact.kind {
            FactKind::MissingKey { key, known, origin, raises, is_doubtful } if !context.is_full() => {
                let known = known.iter().map(String::as_str);
                let (is_certain, message) = match origin {
                    DictOrigin::Answer { is_closed } => {
                        (*is_closed, format!("the schema declares no key `{key}`"))
                    }
                    DictOrigin::Handle => {
                        (true, format!("an agent with `publish` gives a handle, which has no key `{key}`"))
                    }
                    DictOrigin::Command => (true, format!("the result of `shell` has no key `{key}`")),
                    DictOrigin::Script => {
                        let is_misspelt = key.len() > 2 && nearest(key, known.clone()).is_some();
                        let is_never_written = !facts.written_texts.contains(key.as_str());
                        // A helper may take several kinds of dict, and read a key only of those that have it.
                        let is_never_found = !facts.found_keys.contains(&fact.span);
                        if !(is_never_written || *raises && (is_misspelt || is_never_found))
                            || known.len() == 0 && !raises
                        {
                            continue;
                        }
                        (false, format!("this dict has no key `{key}`"))
                    }
                };
                let help = match known.len() {
                    0 if *is_doubtful => "nothing in the script sets that key: check its name".to_owned(),
                    0 => "it is empty here: assign the key first, or write `.get(key)`".to_owned(),
                    _ => suggestion(key, known, "its keys are"),
                };
                context.report(
                    is_certain && *raises && !is_doubtful && fact.is_certain,
                    fact.span,
                    message,
                    help,
                );
            }
            FactKind::KeyOfString { of, is_always } => {
                let help = match context.source.slice(*of) {
                    "args" => ARGS_IS_TEXT.to_owned(),
                    _ => format!(
                        "{NEEDS_SCHEMA}; looping over a dict gives its keys; a stage gets `(previous, item, index)`, in that order"
                    ),
                };
                let message = format!(
                    "{} {} a string, which has no keys",
                    context.quoted(*of),
                    if *is_always { "is" } else { "may be" }
                );
                context.report(fact.is_certain && *is_always, fact.span, message, help);
            }
            FactKind::TestedForData { is_prose: true } if !useful_tests.contains(&fact.span) => {
                let message = format!(
                    "{} is always a string here, so this test never passes",
                    context.quoted(fact.span)
                );
                context.report(false, fact.span, message, NEEDS_SCHEMA);
            }
            _ => {}
        }
    }
}
