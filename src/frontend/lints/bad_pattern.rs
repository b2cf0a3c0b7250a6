use super::{Context, Rule};
use crate::frontend::flow::FactKind;

pub static RULE: Rule = Rule {
    code: "bad-pattern",
    summary: "a regular expression that does not compile",
    explanation: "A pattern is compiled when it is first used, which is usually after the agents have answered. This\n\
        checks each pattern whose text is known.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    answer = await agent("List the calls of `connect`.")
    return str(len(re.findall(r"connect(", answer)))
"#;

const MENDED: &str = r#"async def main():
    answer = await agent("List the calls of `connect`.")
    return str(len(re.findall(r"connect\(", answer)))
"#;

fn check(context: &mut Context<'_>) {
    let library = context.environment.library;
    for fact in &context.facts.seen {
        if let FactKind::Pattern { text, has_flags } = &fact.kind
            && let Some(error) = library.pattern_error(text.pattern(), false)
            // Which flags they are is not known, and `VERBOSE` changes the syntax.
            && (!has_flags || library.pattern_error(text.pattern(), true).is_some())
        {
            let help = "put `\\` before a special character that is only text, or use `re.escape`";
            context.report(
                fact.is_certain,
                fact.span,
                format!("this regular expression is invalid: {error}"),
                help,
            );
        }
    }
}
