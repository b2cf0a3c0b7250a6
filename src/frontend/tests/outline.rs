//! The count of agents, and the tree of calls.

use crate::frontend::Source;
use crate::frontend::outline::{Count, Known, Outline, StepKind};

use super::{compile, script};

fn outline(body: &str) -> (Source, Outline) {
    let compiled = compile(&script(body));
    (compiled.program.source, compiled.outline)
}

fn count(body: &str) -> String {
    let (source, Outline { agents: Count { min, max, cause }, .. }) = outline(&format!("{body}\nreturn ''"));
    let Some(cause) = cause else { return min.to_string() };
    let (max, by) =
        (max.map_or(String::new(), |max| max.to_string()), if cause.by_answer { "answer" } else { "input" });
    format!("{min}..{max} by {by} on line {}", source.line_of(cause.span.start))
}

#[test]
fn counts_are_exact_a_range_or_name_what_they_depend_on() {
    let cases = [
        ("pass", "0"),
        ("agent('never awaited')", "0"),
        ("await parallel([lambda: agent('a') for _ in range(2, 11, 2) for _ in 'a b'.split()])", "10"),
        ("await pipeline({'a': 1, 'b': 2}, agent, lambda a: parallel([agent(a), agent(a)]))", "6"),
        (
            "calls = [agent('a')]\nfor n in range(3):\n    calls.append(agent('b'))\nawait parallel(calls)",
            "4",
        ),
        ("await agent('a') if await agent('b') else await agent('c')", "2"),
        ("await parallel([agent(word) for word in args.split()[:5]])", "0..5 by input on line 2"),
        (
            "found = await parallel([agent(w) for w in args.split()])\nawait pipeline(found, agent)",
            "0.. by input on line 2",
        ),
        ("plan = await agent('a')\nawait pipeline(plan.splitlines(), agent)", "1.. by answer on line 3"),
        ("for _ in range(3):\n    if await agent('a'):\n        break", "1..3 by answer on line 3"),
        (
            "found = await pipeline('a b'.split(), agent)\nawait pipeline([f for f in found if f], agent)",
            "2..4 by answer on line 3",
        ),
        ("while await agent('a'):\n    pass", "1.. by answer on line 2"),
        (
            "async def again():\n    await agent('a')\n    await again()\nawait again()",
            "1.. by answer on line 4",
        ),
    ];
    let wrong: Vec<_> = cases
        .iter()
        .map(|(body, expected)| (body, expected, count(body)))
        .filter(|(_, a, b)| **a != b)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_tree_holds_phases_and_each_calls_options() {
    let (_, outline) = outline(
        "def review(name):\n    return agent(name, {'agentType': 'critic', 'label': name, 'schema': {'type': 'object'}})\n\
         phase('review')\nreturn str(await parallel([review(name) for name in ['a', 'b']]))",
    );
    let [phase, parallel] = &outline.steps[..] else { panic!("{outline:#?}") };
    assert_eq!(
        (&phase.kind, &parallel.kind),
        (&StepKind::Phase(Known::Text("review".into())), &StepKind::Parallel)
    );
    let StepKind::Agent(call) = &parallel.steps[0].kind else { panic!("{outline:#?}") };
    assert_eq!(
        (&call.profile, &call.label, &call.model),
        (&Known::Text("critic".into()), &Known::Varies, &Known::Absent)
    );
    assert_eq!(
        (call.has_schema, call.isolated, parallel.steps[0].agents.exact()),
        (Some(true), Some(false), Some(2))
    );
}

#[test]
fn a_lines_count_is_certain_unless_an_answer_has_a_say() {
    let (source, outline) = outline(
        "for word in args.split():
             await agent(word, agentType='coder')
         if (await shell('make'))['code']:
             await agent('fix')
         await workflow('review', args)
         return await parallel([agent(line) for line in (await ask('Which?')).split()])"
            .replace("\n         ", "\n")
            .as_str(),
    );
    assert_eq!(Vec::from_iter(outline.certain_agent_lines(&source)), [3, 6]);
}
