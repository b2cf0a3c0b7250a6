//! Runs each `test_` function of the files in `cases/`, plainly and under a collector that never rests.

use std::sync::Arc;

use super::{
    differential::cpython,
    script::{self, Limits, PLAIN, STRESSED},
};
use crate::{exec::StopReason, ir::Program};

fn run_file(text: &str) {
    let text = format!("{}\n{text}", include_str!("cases/prelude.py"));
    let tests = text.lines().filter_map(|line| {
        let (keywords, rest) = line.split_once("def test_")?;
        Some(format!("{}test_{}()", if keywords.is_empty() { "" } else { "await " }, rest.split_once('(')?.0))
    });
    let tests = Vec::from_iter(tests);
    assert!(!tests.is_empty());
    let mut failures = String::new();
    for test in tests {
        let program =
            script::compile(&format!("{text}\nasync def main():\n    {test}\n    return 'passed'\n"));
        let program = program.unwrap_or_else(|diagnostics| panic!("{diagnostics}"));
        if let Some(stop) =
            [PLAIN, STRESSED].into_iter().find_map(|limits| script::run(&program, limits).result.err())
        {
            failures += &format!("{}{:?}\n\n", stop.traceback, stop.reason);
        }
        stop_on_the_way(&program, &test);
    }
    assert!(failures.is_empty(), "{failures}");
}

/// A limit may stop a script at any point, and nothing may catch that.
fn stop_on_the_way(program: &Arc<Program>, test: &str) {
    for polls in
        std::iter::successors(Some(1), |polls| Some(polls + 1 + polls / 8)).take_while(|&polls| polls < 2000)
    {
        let run = script::run(program, Limits { polls, ..STRESSED });
        match run.result {
            Ok(_) => return assert!(run.polls <= polls, "{test} went on after {polls} polls"),
            Err(stop) => assert_eq!(stop.reason, StopReason::Interrupted, "{test} after {polls} polls"),
        }
    }
}

macro_rules! files {
    (like_cpython: [$($same:ident),*], own: [$($own:ident),*]) => {
        files!($($same)* $($own)*);

        #[test]
        fn cpython_passes_the_same_cases() {
            cpython("run_cases.py", &[$(stringify!($same)),*]);
        }
    };
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            run_file(include_str!(concat!("cases/", stringify!($name), ".py")));
        })*
    };
}

files! {
    like_cpython: [functions, generators, control_flow, matching, classes, containers, library, python_312],
    own: [differences, primitives]
}
