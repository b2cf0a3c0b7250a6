use super::{Context, Rule, suggestion};
use crate::frontend::flow::FactKind;

pub static RULE: Rule = Rule {
    code: "unknown-choice",
    summary: "a comparison with a string that the schema or the choices do not allow",
    explanation: "Always a warning. Nothing raises: the comparison has the same outcome whatever the agent answers, so\n\
        a finding is dropped or a gate is passed without notice.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"SCHEMA = {"type": "object", "properties": {"risk": {"enum": ["low", "high"]}}, "required": ["risk"]}

async def main():
    answer = await agent("Rate the risk of this change.", {"schema": SCHEMA})
    return "Stop." if answer["risk"] == "HIGH" else "Go on."
"#;

const MENDED: &str = r#"SCHEMA = {"type": "object", "properties": {"risk": {"enum": ["low", "high"]}}, "required": ["risk"]}

async def main():
    answer = await agent("Rate the risk of this change.", {"schema": SCHEMA})
    return "Stop." if answer["risk"] == "high" else "Go on."
"#;

fn check(context: &mut Context<'_>) {
    for fact in &context.facts.seen {
        if let FactKind::UnknownChoice { text, choices } = &fact.kind
            && !context.is_full()
        {
            let help = match choices {
                Some(choices) => suggestion(text, choices.iter().map(|choice| &**choice), "it is one of"),
                None => "it is a bool: test it as it is, with no comparison".to_owned(),
            };
            context.report(false, fact.span, format!("the answer is never `{text}`"), help);
        }
    }
}
