use super::{Context, Rule};
use crate::frontend::{
    Span,
    outline::{Step, StepKind},
};

pub static RULE: Rule = Rule {
    code: "too-many-agents",
    summary: "more calls than the cap allows",
    explanation: "The cap (`--max-agents`, 64 by default) ends a run and cannot be caught. It is an error when every\n\
        run needs more. It is a warning when only some paths do, and under `--resume`, where replayed\n\
        calls are free. A script can read the cap as `MAX_AGENTS`.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    votes = await parallel([lambda: agent(f"Is this a bug? {args}") for _ in range(100)])
    return str(votes)
"#;

const MENDED: &str = r#"async def main():
    votes = await parallel([lambda: agent(f"Is this a bug? {args}") for _ in range(min(100, MAX_AGENTS))])
    return str(votes)
"#;

fn check(context: &mut Context<'_>) {
    let (facts, cap) = (context.facts, context.environment.max_agents);
    let (total, stretch) = (facts.outline.agents, facts.widest_stretch);
    let agents = |count| if count == 1 { "1 agent".to_owned() } else { format!("{count} agents") };
    let message = match total.exact() {
        _ if total.min.max(stretch) <= cap || !facts.is_complete() => return,
        Some(count) => format!("the script runs {}, and the cap is {cap}", agents(count)),
        None if total.min > cap => {
            format!("the script runs at least {}, and the cap is {cap}", agents(total.min))
        }
        None => format!("the script may run {} or more, and the cap is {cap}", agents(stretch)),
    };
    let needed = total.max.unwrap_or(total.min).max(stretch);
    let help = format!("give each agent a batch of items, or raise the cap with `--max-agents {needed}`");
    let span = busiest(&facts.outline.steps).map_or(Span::default(), |step| step.span);
    context.report(total.min > cap && !context.environment.resuming, span, message, help);
}

/// The call of `agent` that runs most often.
fn busiest(steps: &[Step]) -> Option<&Step> {
    let (mut unvisited, mut calls) = (vec![steps], Vec::new());
    while let Some(steps) = unvisited.pop() {
        calls.extend(steps.iter().filter(|step| matches!(step.kind, StepKind::Agent(_))));
        unvisited.extend(steps.iter().map(|step| &step.steps[..]));
    }
    calls.into_iter().max_by_key(|step| step.agents.max.unwrap_or(step.agents.min))
}
