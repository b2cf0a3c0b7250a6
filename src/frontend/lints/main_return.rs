use super::{Context, Rule, a_value_of};
use crate::frontend::flow::{Atom, FactKind};

pub static RULE: Rule = Rule {
    code: "main-return",
    summary: "a path on which `main()` does not return a string",
    explanation: "The string that `main()` returns is the run's whole result, and anything else fails the run at its\n\
        very end. It is an error when no path returns a string.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    answer = await agent("List the risks.")
    return {"risks": answer}
"#;

const MENDED: &str = r#"async def main():
    answer = await agent("List the risks.")
    return json.dumps({"risks": answer})
"#;

fn check(context: &mut Context<'_>) {
    let mut wrong = Vec::new();
    let mut may_succeed = !context.facts.is_complete();
    for fact in &context.facts.seen {
        let FactKind::MainResult(result) = &fact.kind else { continue };
        let Some(value) = result else {
            wrong.push((
                fact.span,
                "`main` can reach its end without returning a string".to_owned(),
                "end every path with `return` and a string",
            ));
            continue;
        };
        let Some(found) = value.misfit(|atom| matches!(atom, Atom::Str(_))) else {
            may_succeed = true;
            continue;
        };
        let help = match found {
            "None" => "return a string that says what happened",
            "function" | "method" => "call it, with parentheses",
            "dict" => "return `json.dumps(value)`, or one of its fields",
            "list" | "tuple" => "return `json.dumps(items)`, or join them with `\"\\n\".join(...)`",
            _ => "return `str(value)`, or an f-string",
        };
        wrong.push((
            fact.span,
            format!("`main` must return a string, and this is {}", a_value_of(found)),
            help,
        ));
    }
    for (span, message, help) in wrong {
        context.report(!may_succeed, span, message, help);
    }
}
