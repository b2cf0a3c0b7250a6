use foldhash::HashSet;

use super::{Context, Rule, is_read_only};
use crate::frontend::flow::{AgentRun, FactKind};

pub static RULE: Rule = Rule {
    code: "sequential-agents",
    summary: "independent calls that wait for each other",
    explanation: "Always a warning. It finds a `for` loop whose iterations do not use each other's answers, and a call\n\
        that does not use the answer before it in the same phase. It leaves alone the agents that may\n\
        depend on each other through the workspace: those in a worktree, those with a profile other than\n\
        the bundled read-only ones, and those without a profile whose prompt speaks of changing or running\n\
        something.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    reviews = []
    for f in args.split():
        reviews.append(await agent(f"Review {f}.", {"agentType": "critic"}))
    return "\n".join(reviews)
"#;

const MENDED: &str = r#"async def main():
    reviews = await parallel([
        lambda f=f: agent(f"Review {f}.", {"agentType": "critic"}) for f in args.split()
    ])
    return "\n".join(r or "(failed)" for r in reviews)
"#;

/// A prompt with one of these words may ask for a change that the next agent must see.
const CHANGING_WORDS: &str = "add apply build bump change commit create delete edit fix format generate implement \
    install merge migrate modify move patch refactor remove rename repair replace rewrite run save update \
    upgrade write";

fn check(context: &mut Context<'_>) {
    let facts = context.facts;
    let discarded = facts.seen.iter().filter_map(|fact| {
        if let FactKind::Discarded { run } = fact.kind { Some(run as usize) } else { None }
    });
    let discarded: HashSet<_> = discarded.collect();
    // An agent whose answer is dropped is run for its effects.
    let is_free = |index: usize| !discarded.contains(&index) && changes_nothing(&facts.runs[index]);
    let mut judged_loops = HashSet::default();
    for (index, run) in facts.runs.iter().enumerate() {
        if let Some(turns) = run.repeated_by.filter(|turns| turns.count.max.is_none_or(|max| max > 1)) {
            if !judged_loops.insert(turns.answers_before) {
                continue;
            }
            let is_in_loop = |other: &usize| {
                facts.runs[*other]
                    .repeated_by
                    .is_some_and(|other| other.answers_before == turns.answers_before)
            };
            let all: Vec<_> = (index..facts.runs.len()).take_while(is_in_loop).collect();
            let is_independent =
                |&other: &usize| facts.runs[other].depends_on <= turns.answers_before && is_free(other);
            if all.len() == turns.answers_per_turn as usize && all.iter().all(is_independent) {
                let message = format!(
                    "each iteration of the loop on line {} waits for the one before, without using its answer",
                    context.line(turns.span)
                );
                context.report(
                    false,
                    run.span,
                    message,
                    "run them together: `await parallel([lambda x=x: agent(...) for x in items])`",
                );
            }
        } else if let Some(before) = index.checked_sub(1).map(|before| &facts.runs[before])
            && (before.stretch, before.number + 1) == (run.stretch, run.number)
            && run.depends_on < before.number
            && is_free(index)
            && is_free(index - 1)
        {
            let message = format!(
                "this agent waits for the one on line {}, without using its answer",
                context.line(before.span)
            );
            context.report(
                false,
                run.span,
                message,
                "run them together: `a, b = await parallel([lambda: agent(...), lambda: agent(...)])`",
            );
        }
    }
}

fn changes_nothing(run: &AgentRun) -> bool {
    if run.options.is_isolated() != Some(false) || run.options.has("thread") != Some(false) {
        return false;
    }
    if run.options.has("agentType") != Some(false) {
        return is_read_only(&run.options);
    }
    let mut words = run.prompt.texts().flat_map(|text| text.pattern().split(|c: char| !c.is_alphabetic()));
    !words.any(|word| CHANGING_WORDS.split(' ').any(|changing| changing.eq_ignore_ascii_case(word)))
}
