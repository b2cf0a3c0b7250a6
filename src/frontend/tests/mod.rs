//! Scripts in, diagnostics out.

mod commands;
mod fuzz;
mod generated;
mod language;
mod limits;
mod lints;
mod outline;
mod parameters;
mod planted;
mod values;
mod workflows;

use std::path::Path;
use std::sync::LazyLock;

use crate::agent::Profiles;
use crate::exec::Builtins;
use crate::frontend::{self, Checked, Diagnostic, Environment, Source};
use crate::ir::{self, Compiled};
use crate::test_script::script;

fn environment() -> Environment<'static> {
    static PROFILES: LazyLock<Vec<String>> = LazyLock::new(|| Profiles::bundled().names());
    Environment { library: &Builtins, profiles: &PROFILES, max_agents: 64, resuming: false }
}

/// The workflows that a script can call.
const SAVED: [(&str, &str); 6] = [
    (
        "review",
        "async def main(depth=1):
             notes = await parallel([lambda: agent(f'Review {args}.', model='small') for _ in range(3)])
             return {'notes': [note for note in notes if note], 'depth': depth}",
    ),
    (
        "fix",
        "async def main(check, path='.'):
             await shell(['git', 'diff', path])
             await ask('Go on?')
             return await shell(check)",
    ),
    ("fix-docs", "async def main(check='make docs'):\n    return await workflow('fix', check=check)"),
    ("ping", "async def main():\n    return await workflow('pong')"),
    ("pong", "async def main():\n    return await workflow('ping')"),
    ("broken", "async def main():\n    return agnet"),
];

fn resolve(name: &str) -> Result<Source, String> {
    let saved = SAVED.iter().find(|(saved, _)| *saved == name);
    let unknown = || format!("there is no workflow `{name}`");
    saved.map(|(name, text)| Source::new(format!("{name}.py"), &script(text))).ok_or_else(unknown)
}

fn check(source: &Source) -> Checked {
    frontend::check(source, &environment(), &resolve)
}

/// A script that must have no error.
#[track_caller]
fn compile(text: &str) -> Compiled {
    let compiled = ir::compile(Source::new("flow.py", text), &environment(), &resolve);
    compiled.unwrap_or_else(|_| panic!("{text}{}", rendered(text)))
}

fn diagnostics(text: &str) -> Vec<Diagnostic> {
    check(&Source::new("flow.py", text)).diagnostics
}

fn rendered(text: &str) -> String {
    let source = Source::new("flow.py", text);
    frontend::render(&source, &check(&source).diagnostics, false)
}

fn fixed(text: &str) -> Option<String> {
    frontend::fix(text, |source| check(source).diagnostics)
}

/// Each source above its diagnostics.
fn snapshot(name: &str, sources: impl IntoIterator<Item = String>) {
    let cases: Vec<_> = sources.into_iter().map(|text| format!("{text}----\n{}", rendered(&text))).collect();
    insta::with_settings!({ snapshot_path => "../../../tests/snapshots/check", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, cases.join("\n========\n"));
    });
}

/// Snippets, set apart by lines of `---`, in which `#! error CODE` and `#! warning CODE` mark all
/// the lines that get a diagnostic.
#[track_caller]
fn expect_marked(snippets: &str) {
    let mut wrong = String::new();
    for text in split(snippets) {
        let source = Source::new("flow.py", &text);
        let marks = (1..).zip(text.lines()).flat_map(|(line, text)| {
            text.split("#! ").skip(1).map(move |mark| format!("{line} {}", mark.trim()))
        });
        let found = check(&source).diagnostics.into_iter().map(|found| {
            format!(
                "{} {} {}",
                source.line_of(found.span.start),
                if found.is_error() { "error" } else { "warning" },
                found.code
            )
        });
        if !marks.eq(found) {
            wrong += &format!("\n{text}----\n{}", rendered(&text));
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

fn split(snippets: &str) -> impl Iterator<Item = String> {
    snippets.split("---\n").map(script)
}

/// The name and text of each script in a folder of this repository.
fn scripts_in(folder: &str) -> Vec<(String, String)> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "py"));
    paths.sort();
    let read = |path: &Path| {
        (path.file_name().unwrap().to_string_lossy().into_owned(), std::fs::read_to_string(path).unwrap())
    };
    paths.iter().map(|path| read(path)).collect()
}

fn correct_scripts() -> Vec<(String, String)> {
    ["src/frontend/tests/scripts", "examples", "workflows"].into_iter().flat_map(scripts_in).collect()
}
