use super::{Context, Rule, a_value_of};
use crate::frontend::flow::{Atom, DICT_VIEW, FactKind, ITERATOR};

pub static RULE: Rule = Rule {
    code: "main-return",
    summary: "a path on which `main()` does not return a string, a dict or a list",
    explanation: "What `main()` returns is the run's whole result: a string, or a dict or list as JSON. Anything else\n\
        fails the run at its very end. It is an error when no path returns one of these.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    answer = await agent("List the risks.")
    log(answer)
"#;

const MENDED: &str = r#"async def main():
    answer = await agent("List the risks.")
    return {"risks": answer}
"#;

fn check(context: &mut Context<'_>) {
    let mut wrong = Vec::new();
    let mut may_succeed = !context.facts.is_complete();
    for fact in &context.facts.seen {
        let FactKind::MainResult(result) = &fact.kind else { continue };
        let Some(value) = result else {
            wrong.push((
                fact.span,
                "`main` can reach its end without returning a result".to_owned(),
                "end every path with `return` and a string, a dict or a list",
            ));
            continue;
        };
        let Some(found) = value.misfit(Atom::is_result) else {
            may_succeed = true;
            continue;
        };
        let help = match found {
            "None" => "return a string that says what happened",
            "function" | "method" => "call it, with parentheses",
            "tuple" => "write a list, in square brackets; a comma after a value makes it a tuple",
            "set" | ITERATOR | DICT_VIEW => "return `list(items)`, or join them with `\"\\n\".join(...)`",
            _ => "return `str(value)`, or an f-string",
        };
        wrong.push((
            fact.span,
            format!("`main` must return a string, a dict or a list, and this is {}", a_value_of(found)),
            help,
        ));
    }
    for (span, message, help) in wrong {
        context.report(!may_succeed, span, message, help);
    }
}
