//! Generated programs give the same result here as on CPython.
//!
//! `LANGUAGE_PYTHON` names another interpreter than `python3`, `LANGUAGE_SEED` another seed, and
//! `LANGUAGE_SCALE` multiplies the number of programs.

use std::{panic::catch_unwind, process::Command};

use crate::{exec::Builtins, frontend::Library};
use serde::Deserialize;

use super::script::{self, PLAIN, STRESSED};

#[derive(Deserialize)]
struct Case {
    /// The generated part of the script.
    shown: String,
    script: String,
    expected: String,
    /// The outcome must only begin with `expected`, an exception's type.
    type_only: bool,
    raises: bool,
}

/// Runs a file of this folder on CPython, and returns what it prints.
pub fn cpython(file: &str, arguments: &[&str]) -> Vec<u8> {
    let python = std::env::var("LANGUAGE_PYTHON").unwrap_or_else(|_| "python3".into());
    let output = Command::new(&python)
        .args(["-B", "-W", "ignore", file])
        .args(arguments)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/exec/tests"))
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("PYTHONHASHSEED", "0")
        .output()
        .unwrap_or_else(|error| panic!("these tests need {python}, 3.11 or later: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn setting(name: &str) -> usize {
    std::env::var(name).map_or(1, |value| value.parse().expect("a number"))
}

fn difference(index: usize, case: &Case) -> Option<String> {
    let limits = if index.is_multiple_of(4) { STRESSED } else { PLAIN };
    let outcome =
        catch_unwind(|| script::compile(&case.script).map(|program| script::run(&program, limits).outcome()));
    let found = match outcome {
        // A diagnostic before the run is right for a program that fails.
        Ok(Err(_)) if case.raises => return None,
        Ok(Ok(found) | Err(found)) => found,
        Err(_) => "a panic".into(),
    };
    let agrees = if case.type_only { found.starts_with(&case.expected) } else { found == case.expected };
    (!agrees).then(|| format!("{}\n  CPython: {}\n  kinflow: {found}\n", case.shown, case.expected))
}

fn compare(generator: &str, count: usize, input: &str) {
    let (seed, count) = (setting("LANGUAGE_SEED"), count * setting("LANGUAGE_SCALE"));
    let printed = cpython("generators/oracle.py", &[generator, &seed.to_string(), &count.to_string(), input]);
    let cases: Vec<Case> = serde_json::from_slice(&printed).expect("the oracle prints JSON");
    assert!(cases.iter().filter(|case| !case.raises).count() > count / 10, "too few programs succeed");
    let mut differences =
        Vec::from_iter(cases.iter().enumerate().filter_map(|(index, case)| difference(index, case)));
    differences.sort_by_key(String::len);
    let shown = differences[..differences.len().min(20 * setting("LANGUAGE_SCALE"))].join("\n");
    assert!(differences.is_empty(), "{} of {count} differ:\n\n{shown}", differences.len());
}

macro_rules! generators {
    ($($name:ident: $count:literal,)*) => {
        $(#[test]
        fn $name() {
            compare(stringify!($name), $count, "");
        })*
    };
}

generators! {
    arithmetic: 400,
    float_text: 200,
    format_specs: 400,
    format_templates: 200,
    percent: 300,
    string_methods: 400,
    slices: 200,
    sorting: 100,
    containers: 100,
    json_reading: 200,
    json_writing: 200,
    regex_matching: 400,
    regex_syntax: 300,
    expressions: 300,
    statements: 150,
}

/// With arguments of the right types and of others.
#[test]
fn every_declared_builtin() {
    let declarations = Builtins.owners().into_iter().flat_map(|owner| {
        let declaration = move |name| Some((owner, Builtins.declaration(owner, name)?));
        Builtins.names(owner).into_iter().filter_map(declaration)
    });
    compare("builtins", 2000, &serde_json::to_string(&Vec::from_iter(declarations)).expect("strings"));
}
