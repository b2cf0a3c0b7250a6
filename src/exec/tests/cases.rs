//! Runs each `test_` function of the files in `cases/`, plainly and under a collector that never rests.

use super::{
    differential::cpython,
    script::{self, PLAIN, STRESSED},
};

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
    }
    assert!(failures.is_empty(), "{failures}");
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
