use super::{Context, Rule};

pub static RULE: Rule = Rule {
    code: "partly-checked",
    summary: "a script that is too much work to check to its end",
    explanation: "Always a warning. Each call of a helper is followed, within a budget that grows with the size of the\n\
        script. Helpers that each call several other helpers can use it up. From that statement on, only\n\
        syntax and names are checked, and a plan cannot count the agents from the text.",
    example: None,
    check,
};

fn check(context: &mut Context<'_>) {
    if let Some(span) = context.facts.abandoned_at {
        let message =
            "the analysis ran out of budget here, so from here on only syntax and names are checked";
        context.report(
            false,
            span,
            message.into(),
            "try the script with `--simulate`, or have its helpers call each other less often",
        );
    }
}
