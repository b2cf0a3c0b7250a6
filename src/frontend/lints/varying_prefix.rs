use super::{Context, Rule};
use crate::frontend::flow::{AgentRun, Atom, Text};

pub static RULE: Rule = Rule {
    code: "varying-prefix",
    summary: "prompts of a fan-out that differ before a long part that they share",
    explanation: "Always a warning. A provider's cache holds the start of a prompt, and reading it costs about a tenth.\n\
        So calls pay once for what they share only as far as their first difference. A shared part counts as\n\
        long if it has 1,000 bytes of the script's own text, or is an earlier answer or a command's output\n\
        on a line of its own.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    diff = (await shell("git diff"))["output"]
    return await parallel([agent(f"Look for {flaw} in this change.\n\n{diff}") for flaw in args.split()])
"#;

const MENDED: &str = r#"async def main():
    diff = (await shell("git diff"))["output"]
    return await parallel([agent(f"{diff}\n\nLook for {flaw} in this change.") for flaw in args.split()])
"#;

const LONG: usize = 1000;
const ANSWER: &str = "\u{2}";

fn check(context: &mut Context<'_>) {
    let runs = &context.facts.runs;
    let repeated = runs.iter().filter(|run| run.is_repeated && run.prompt.texts().any(varies_too_early));
    let siblings = runs.windows(2).filter(|pair| part_too_early(&pair[0], &pair[1])).map(|pair| &pair[1]);
    // In a thread, the conversation so far comes first anyway.
    for run in repeated.chain(siblings).filter(|run| run.options.has("thread") != Some(true)) {
        let message =
            "these prompts differ before a long part that they share, so each call pays for all of it";
        let help =
            "put what is the same first and what varies last, as in `f\"{brief}\\n\\nYour item: {item}\"`";
        context.report(false, run.span, message.into(), help);
    }
}

/// The pattern, with gaps only for what varies.
fn marked(prompt: &Text) -> String {
    prompt.pattern().replace(Text::SHARED_ANSWER, ANSWER).replace(Text::SHARED, "?")
}

/// For one prompt that stands for many.
fn varies_too_early(prompt: &Text) -> bool {
    marked(prompt).split_once(Text::GAP).is_some_and(|(before, after)| is_worth_moving(before, after))
}

/// For two branches of one `parallel` that are each written out.
fn part_too_early(first: &AgentRun, second: &AgentRun) -> bool {
    let (Some(Atom::Str(a)), Some(Atom::Str(b))) = (first.prompt.only(), second.prompt.only()) else {
        return false;
    };
    if first.is_repeated || first.fan_out.is_none() || first.fan_out != second.fan_out {
        return false;
    }
    let [a, b] = [a, b].map(marked);
    let same = a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(x, y)| x == y).count());
    let (before, a, b) = (&a[..same], &a[same..], &b[same..]);
    // Long texts are known only in part, so their ends need not be alike.
    let middle = a.ceil_char_boundary(a.len().saturating_sub(LONG) / 2);
    let has_same_text = a.len() >= LONG && b.contains(&a[middle..a.floor_char_boundary(middle + LONG)]);
    let has_same_answer = first.depends_on == second.depends_on && answers_in(a) > 0 && answers_in(b) > 0;
    (has_same_text || has_same_answer) && is_worth_moving(before, a)
}

fn is_worth_moving(before: &str, after: &str) -> bool {
    let size = |text: &str| text.len() + LONG * answers_in(text);
    size(after) >= LONG && size(after) > size(&format!("\n{before}"))
}

/// The shared answers that fill a line, but for the first line, which may have begun earlier.
fn answers_in(text: &str) -> usize {
    text.split('\n').skip(1).filter(|line| line.trim() == ANSWER).count()
}
