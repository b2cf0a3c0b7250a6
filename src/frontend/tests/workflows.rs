//! Linking the workflows that a script calls.

use super::{compile, environment, expect_marked, script, snapshot};
use crate::frontend::outline::{Count, Known, StepKind};
use crate::frontend::{self, Source};

#[test]
fn a_call_is_held_to_the_callees_parameters_and_result() {
    expect_marked(
        r#"
        await workflow("review", args, dept=2)  #! error bad-workflow
        await workflow("review", depth="2")  #! error bad-workflow
        await workflow("review", {"depth": 2})  #! error bad-call
        await workflow("fix")  #! error bad-workflow
        if False:
            await workflow("revew")  #! error bad-workflow
            await pipeline(["review"], workflow)  #! error bad-workflow
        return ""
        ---
        report = await workflow("review", args, depth=len(args))
        log(report["note"])  #! warning unknown-key
        log(report["notes"].strip())  #! error unknown-method
        log((await workflow("fix-docs"))["status"])  #! error unknown-key
        return report
        ---
        return await parallel([workflow("review", str(n)) for n in range(30)])  #! error too-many-agents
        "#,
    );
}

#[test]
fn a_cycle_or_an_error_in_a_callee_is_named() {
    let bodies = [
        "return await workflow('ping')",
        "return await workflow('broken')",
        "return await workflow('absent')",
    ];
    snapshot("unlinked-workflows", bodies.map(script));
}

#[test]
fn the_outline_takes_in_the_callees() {
    let compiled = compile(&script(
        "await parallel([workflow('review', w) for w in 'a b'.split()])\nreturn await workflow('fix-docs')",
    ));
    let (outline, uses) = (&compiled.outline, &compiled.outline.uses);
    assert_eq!(outline.agents, Count::exactly(6));
    assert_eq!(outline.steps[1].kind, StepKind::Workflow("fix-docs".into()));
    assert_eq!(outline.steps[1].steps[0].steps[1].kind, StepKind::Question(Known::Text("Go on?".into())));
    assert_eq!(uses.workflows, ["review", "fix-docs", "fix"]);
    assert_eq!((Vec::from_iter(&uses.models), uses.questions.len()), (vec![&"small".to_owned()], 1));
    assert_eq!(compiled.program.workflows.len(), 3);
}

#[test]
fn an_endless_or_doubling_chain_is_refused_or_linked_quickly() {
    let chain = |length: usize| {
        let resolve = |name: &str| {
            let body = match name.len() < length {
                true => {
                    format!("await workflow('{name}x')\nreturn [await workflow('{name}x'), await shell('a')]")
                }
                false => "return await agent('a')".to_owned(),
            };
            Ok(Source::new(name, &script(&body)))
        };
        let environment = frontend::Environment { max_agents: u64::MAX, ..environment() };
        frontend::check(
            &Source::new("flow.py", &script("return await workflow('x')")),
            &environment,
            &resolve,
        )
    };
    assert!(chain(usize::MAX).module.is_none());
    assert_eq!(chain(16).callees.len(), 16);
}
