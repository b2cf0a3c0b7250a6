use super::{ARGS_IS_TEXT, Context, Rule, suggestion};
use crate::frontend::{
    flow::{DictOrigin, FactKind},
    nearest,
};

pub static RULE: Rule = Rule {
    code: "unknown-key",
    summary: "a key that the agent's schema does not declare",
    explanation: "A model may add keys that a schema does not declare, so this is an error only under\n\
        `\"additionalProperties\": False`. It also finds a key other than `ref` and `summary` on the handle\n\
        that `publish` gives, a misspelt key of the script's own dicts, and a key on an answer that is\n\
        prose.",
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

fn check(context: &mut Context<'_>) {
    for fact in &context.facts.seen {
        match &fact.kind {
            FactKind::MissingKey { key, known, origin, raises } if !context.is_full() => {
                let known = known.iter().map(String::as_str);
                let (is_certain, message) = match origin {
                    DictOrigin::Answer { is_closed } => {
                        (*is_closed, format!("the schema declares no key `{key}`"))
                    }
                    DictOrigin::Handle => {
                        (true, format!("an agent with `publish` gives a handle, which has no key `{key}`"))
                    }
                    DictOrigin::Command => (true, format!("the result of `shell` has no key `{key}`")),
                    DictOrigin::Script
                        if *raises && key.len() > 2 && nearest(key, known.clone()).is_some() =>
                    {
                        (false, format!("this dict has no key `{key}`"))
                    }
                    DictOrigin::Script => continue,
                };
                context.report(
                    is_certain && *raises && fact.is_certain,
                    fact.span,
                    message,
                    suggestion(key, known, "its keys are"),
                );
            }
            FactKind::KeyOfString { of } => {
                let help = match context.source.slice(*of) {
                    "args" => ARGS_IS_TEXT,
                    _ => {
                        "an agent answers with a dict only when it is given a `schema`; looping over a dict gives its keys; a stage gets `(previous, item, index)`, in that order"
                    }
                };
                context.report(
                    fact.is_certain,
                    fact.span,
                    format!("{} is a string, which has no keys", context.quoted(*of)),
                    help,
                );
            }
            _ => {}
        }
    }
}
