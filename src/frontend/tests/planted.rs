//! Plants one bug at a time in twenty correct scripts, at every place where its pattern fits.
//!
//! The table is a snapshot, so a change in what is caught shows in review. The scripts and the
//! patterns were written by a model.

use std::fmt::Write;

use fancy_regex::Regex;

use super::{diagnostics, scripts_in};

/// The bug, the code that counts as finding it, and how to plant it.
const BUGS: &[(&str, &str, &str, &str)] = &[
    ("misspelt variable", "unknown-name", r"(?<=\bin )([a-z_]{4,})(?=[\])\n:]| if)", "${1}z"),
    (
        "misspelt option",
        "unknown-option",
        r#"\b(agentType|label|schema|timeout|retries|isolation|publish|check)(?=":|=)"#,
        "${1}s",
    ),
    (
        "misspelt profile",
        "unknown-profile",
        r#""(explorer|critic|critic-code|researcher|coder|planner|security-auditor)""#,
        "\"${1}s\"",
    ),
    ("misspelt method", "unknown-method", r"\.([a-z]{3,})\(", ".${1}z("),
    ("default not bound", "late-binding", r"lambda (\w+=\w+(, )?)+:", "lambda:"),
    ("default made a parameter", "bad-call", r"lambda (\w+)=\w+", "lambda $1"),
    ("await dropped", "missing-await", r"await ", ""),
    ("await on a plain call", "bad-call", r"(?m)^( +)(phase|log|publish)\(", "${1}await $2("),
    (
        "Python's name for a type",
        "invalid-schema",
        r#""(string|integer|boolean|array|object|number)""#,
        "\"py$1\"",
    ),
    ("misspelt key", "unknown-key", r#"(?<=[\w\]])\[(["'])(\w+)\1\](?! =)"#, "[$1${2}z$1]"),
    (
        "filter for None dropped",
        "unchecked-none",
        r" if (isinstance\(\w+, dict\)|\w+( is not None)?)(?=[\])}])",
        "",
    ),
    (
        "test for None dropped",
        "unchecked-none",
        r"if (not (report|all\(handles\))|answer is None|outcome is not None|logic is None or security is None):",
        "if args == 'x':",
    ),
    ("guard for None dropped", "unchecked-none", r"(?<=if )(\w+) and (?=(not )?\1)", ""),
    ("last return is no string", "main-return", r"\n    return (.*)\n\z", "\n    return $1,\n"),
    ("last return dropped", "main-return", r"\n    return (.*)\n\z", "\n    log($1)\n"),
    ("fan-out too wide", "too-many-agents", r"(?<=for [n_] in )range\(\d\)", "range(70)"),
    ("folder in an artifact's name", "bad-artifact", r#"(publish\(f?"|"publish": f?")"#, "${1}out/"),
    ("ref to another name", "bad-artifact", r"ref\('", "ref('old-"),
    ("publish from a worktree", "bad-artifact", r#""isolation": "worktree""#, "$0, \"publish\": \"edit\""),
    ("parameter added to a helper", "bad-call", r"def (?!main)(\w+)\((?=\w)", "def $1(extra, more, most, "),
    (
        "thunks run one by one",
        "sequential-agents",
        r"await parallel\(\[\s*lambda [^:]*: (agent\((?s:.*?))\]\)\n",
        "[await $1]\n",
    ),
];

#[test]
fn planted_bugs_are_caught() {
    let scripts = scripts_in("src/frontend/tests/scripts");
    assert_eq!(scripts.len(), 20);
    let (mut table, mut missed) = (String::from("caught  planted  bug\n"), String::new());
    let (mut all_caught, mut all_planted) = (0, 0);
    for (bug, code, pattern, replacement) in BUGS {
        let pattern = Regex::new(pattern).unwrap();
        let (mut caught, mut planted) = (0, 0);
        for (name, text) in &scripts {
            for captures in pattern.captures_iter(text.as_str()).map(Result::unwrap) {
                let place = captures.get(0).unwrap();
                let mut mutant = text[..place.start()].to_owned();
                captures.expand(replacement, &mut mutant);
                mutant += &text[place.end()..];
                planted += 1;
                if diagnostics(&mutant).iter().any(|found| found.code == *code) {
                    caught += 1;
                } else {
                    writeln!(missed, "{name}:{}: {bug}", text[..place.end()].lines().count()).unwrap();
                }
            }
        }
        writeln!(table, "{caught:>6}  {planted:>7}  {bug} ({code})").unwrap();
        (all_caught, all_planted) = (all_caught + caught, all_planted + planted);
    }
    insta::with_settings!({ snapshot_path => "../../../tests/snapshots/check", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("planted", format!("{table}{all_caught:>6}  {all_planted:>7}  in all\n\nmissed:\n{missed}"));
    });
}
