use super::{Context, Rule, is_read_only};
use crate::frontend::flow::FactKind;

pub static RULE: Rule = Rule {
    code: "unused-result",
    summary: "a read-only answer that is paid for and dropped",
    explanation: "An agent with one of the bundled read-only profiles has no effect but its answer. Always a\n\
        warning. A variable whose name begins with `_` may go unread, and an agent with `publish` keeps\n\
        its answer as an artifact.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    layout = await agent("Map the modules.", {"agentType": "explorer"})
    return await agent("Propose a refactoring.")
"#;

const MENDED: &str = r#"async def main():
    layout = await agent("Map the modules.", {"agentType": "explorer"})
    return await agent(f"Propose a refactoring of these modules: {layout}")
"#;

fn check(context: &mut Context<'_>) {
    let facts = context.facts;
    for fact in &facts.seen {
        if let FactKind::Discarded { run } = fact.kind
            && let options = &facts.runs[run as usize].options
            && is_read_only(options)
            && options.has("publish") == Some(false)
        {
            let help = "put it in a later prompt or in the result, or remove the call";
            context.report(false, fact.span, "this answer is paid for and never used".into(), help);
        }
    }
}
