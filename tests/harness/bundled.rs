use serde_json::{Value, json};

use crate::bench::assert_has;
use crate::common::{Finished, Sandbox};

const NAMES: [&str; 5] = ["critique", "security-review", "deep-research", "research", "revise"];
const DOWN: &str = "error: down";

/// Runs a bundled workflow on these answers. A later label overrides an earlier one.
fn run(name: &str, answers: &[Value]) -> Finished {
    let sandbox = Sandbox::new();
    let merged: Value = answers.iter().flat_map(|each| each.as_object().unwrap().clone()).collect();
    sandbox.write("answers.json", merged.to_string());
    sandbox.kinflow(&["run", name, "TOPIC", "--simulate", "--json", "--answers", "answers.json"])
}

fn lanes(titles: &[&str]) -> Value {
    json!({"lanes": titles.iter().map(|title| json!({"title": title, "brief": "look"})).collect::<Value>()})
}

#[test]
fn each_is_free_of_warnings_and_has_a_known_ir() {
    let sandbox = Sandbox::new();
    for name in NAMES {
        assert_eq!(sandbox.kinflow(&["check", name, "--json"]).json["diagnostics"], json!([]), "{name}");
        insta::with_settings!({snapshot_path => "../snapshots/bundled", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, sandbox.kinflow(&["ir", name]).stdout);
        });
    }
}

#[test]
fn whatever_fails_the_result_says_so() {
    let sandbox = Sandbox::new();
    for (name, seed) in NAMES.into_iter().flat_map(|name| (0..8).map(move |seed| (name, seed))) {
        let rate = ["0", "0.3", "0.3", "1"][seed % 4];
        let finished = sandbox.kinflow(&[
            "run",
            name,
            "x",
            "--simulate",
            "--json",
            "--seed",
            &seed.to_string(),
            "--fail-rate",
            rate,
        ]);
        match finished.ending().0 {
            "done" => assert_ne!(rate, "1"),
            "partial" => assert_has(finished.result(), &["failed"]),
            // Without a first draft there is nothing to return.
            _ => assert_eq!((name, finished.agents()), ("revise", [1, 0, 1]), "{finished:?}"),
        }
    }
}

#[test]
fn those_that_need_text_spend_nothing_without_it() {
    for name in ["deep-research", "research", "revise"] {
        let finished = Sandbox::new().kinflow(&["run", name, "--simulate", "--json"]);
        assert_eq!(finished.agents(), [0, 0, 0]);
        assert_has(finished.error(), &["give a"]);
        assert!(!finished.stderr.contains("To resume"), "{finished:?}");
    }
}

#[test]
fn the_reviews_sort_by_severity_and_never_take_a_failure_for_a_clean_bill() {
    let cases = [
        (
            "critique",
            "correctness, edge cases",
            "maintainability",
            json!({"dimension": "correctness", "evidence": "HOW"}),
        ),
        (
            "security-review",
            "AUTH, SECRETS",
            "SUPPLY_CHAIN, CONFIG",
            json!({"area": "AUTH", "attack_path": "HOW", "confirmed": false}),
        ),
    ];
    for (name, lane, other, particulars) in cases {
        let review =
            |found, findings| json!({"found_target": found, "checked": "a.py", "findings": findings});
        let finding = |severity| {
            let mut finding = json!({"severity": severity, "location": "a.py:1", "title": format!("{severity} bug"), "fix": "MEND"});
            finding.as_object_mut().unwrap().extend(particulars.as_object().unwrap().clone());
            finding
        };
        let clean = json!({"*": review(true, json!([]))});
        let finished = run(name, std::slice::from_ref(&clean));
        assert_eq!((finished.ending(), finished.agents()), (("done", 0), [3, 0, 0]));
        assert_has(finished.result(), &["TOPIC", "No findings."]);

        let found = run(
            name,
            &[clean.clone(), json!({lane: review(true, json!([finding("low"), finding("critical")]))})],
        );
        assert_has(found.result(), &["## Critical (1)", "a.py:1", "HOW", "MEND"]);
        assert!(found.result().find("critical bug") < found.result().find("low bug"));

        let holed = run(name, &[clean, json!({lane: DOWN, other: review(false, json!([]))})]);
        assert_has(
            holed.result(),
            &["Incomplete", &format!("- {lane}: the"), "failed", "nothing to read", "No findings in the"],
        );
        assert!(!run(name, &[json!({"*": DOWN})]).result().contains("No findings"));
    }
}

#[test]
fn research_scales_its_lanes_and_outlives_each_failure() {
    let findings = json!({"summary": "SUMMARY", "evidence": ["EVIDENCE"], "not_found": []});
    let with = |more| run("research", &[json!({"plan": lanes(&["a", "b"]), "lane *": findings}), more]);
    let single = with(json!({"plan": lanes(&["a"])}));
    assert_eq!(single.agents(), [3, 0, 0]);
    // The simulated writer repeats its prompt, which has the handle and not the payload.
    assert_has(single.result(), &["SUMMARY", "/lane-1.json"]);
    assert!(!single.result().contains("EVIDENCE") && !single.result().contains("Incomplete"));

    let wide = with(json!({"plan": lanes(&["a", "b", "c", "d", "e", "f"]), "answer": "ANSWER"}));
    assert_eq!(wide.agents(), [7, 0, 0]);
    assert_has(wide.result(), &["past the limit of 5 lanes: f", "ANSWER"]);
    assert_has(with(json!({"plan": DOWN})).result(), &["Planning failed", "SUMMARY"]);
    assert_has(
        with(json!({"lane 2: b": DOWN, "answer": "ANSWER"})).result(),
        &["explorer failed: b", "ANSWER"],
    );
    assert_has(with(json!({"answer": DOWN})).result(), &["writer failed", "SUMMARY"]);
    let nothing = with(json!({"lane *": DOWN}));
    assert_eq!(nothing.agents(), [3, 0, 2]);
    assert_has(nothing.result(), &["There is no answer"]);
}

#[test]
fn deep_research_follows_up_gaps_and_gates_its_citations() {
    let claims = |name: &str| json!({"claims": [{"claim": format!("FACT-{name}"), "url": format!("https://{name}.test")}], "obstacles": ""});
    let pages = |b: &str| json!({"pages": [{"url": "https://a.test", "verdict": "live"}, {"url": "https://b.test", "verdict": b}]});
    let usual = json!({
        "plan": lanes(&["a", "b"]), "lane 1*": claims("a"), "lane 2*": claims("b"), "gaps": lanes(&[]), "citations 1": pages("live"),
    });
    let with = |more| run("deep-research", &[usual.clone(), more]);
    let plain = with(json!({"report": "So [1] and [2], in x[7]."}));
    assert_eq!(
        plain.result(),
        "So [1] and [2], in x[7].\n\n## Sources\n\n- [1] https://a.test\n- [2] https://b.test"
    );
    assert_eq!(plain.agents(), [6, 0, 0]);

    let dead = with(json!({"citations 1": pages("dead")}));
    assert_has(dead.result(), &["https://b.test were left out", "FACT-a [1]"]);
    assert!(!dead.result().contains("FACT-b"));
    let followed = with(json!({"gaps": lanes(&["c", "d", "e"]), "follow-up *": claims("c")}));
    assert_eq!(followed.agents(), [8, 0, 0]);
    assert_has(followed.result(), &["FACT-c [3] (not verified)", "past the limit of 2 lanes: e"]);
    assert_has(with(json!({"report": "So [9]."})).result(), &["cites [9], and there is no such source"]);
    for (label, said) in [
        ("plan", "Planning failed"),
        ("lane 2*", "researcher failed: b"),
        ("gaps", "nobody challenged"),
        ("citations 1", "[1] https://a.test (not verified)"),
        ("report", "claims as they were found"),
    ] {
        assert_has(with(json!({label: DOWN})).result(), &["Incomplete", said, "FACT-a"]);
    }
    let nothing = with(json!({"lane 1*": {"claims": [], "obstacles": "no search"}, "lane 2*": DOWN}));
    assert_eq!(nothing.agents(), [3, 0, 1]);
    assert_has(nothing.result(), &["Nothing was found for: a. no search", "There is no report"]);
}

#[test]
fn revise_stops_at_a_pass_or_after_two_rounds() {
    let usual =
        json!({"*": {"changes": []}, "draft": "FIRST", "revision 1": "SECOND", "revision 2": "THIRD"});
    let with = |more| run("revise", &[usual.clone(), more]);
    let flaw = json!({"changes": ["CUT IT"]});
    let passed = with(json!({}));
    assert_eq!(
        (passed.result(), passed.agents()[0]),
        ("FIRST\n\n---\nDraft 1 passed on accuracy, completeness, clarity.", 4)
    );
    assert_has(with(json!({"clarity 1": flaw})).result(), &["SECOND", "Draft 2 passed"]);
    let stubborn = with(json!({"clarity *": flaw}));
    assert_eq!(stubborn.agents(), [9, 0, 0]);
    assert_has(stubborn.result(), &["THIRD", "not graded", "clarity: CUT IT"]);
    assert_has(
        with(json!({"accuracy 1": DOWN})).result(),
        &["NOT graded for accuracy", "passed on completeness, clarity"],
    );
    assert!(!with(json!({"*": DOWN})).result().contains("passed"));
    assert_has(
        with(json!({"clarity 1": flaw, "revision 1": DOWN})).result(),
        &["FIRST", "revision failed", "CUT IT"],
    );
    assert_eq!(with(json!({"draft": DOWN})).ending(), ("error", 1));
}
