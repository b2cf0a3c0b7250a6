//! The reference in docs/language.md and the type stubs come from the tables. `LANGUAGE_UPDATE=1` rewrites them.

use crate::{
    exec::{Builtins, stubs},
    frontend::{Library, options_table},
};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/language.md");
const STUBS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stubs/__builtins__.pyi");
const MARKER: &str = "<!-- The rest is generated: LANGUAGE_UPDATE=1 cargo test --lib reference -->\n";

fn reference() -> String {
    let mut text = format!("\n### Options\n\n{}", options_table());
    for owner in Builtins.owners() {
        let mut declarations = Builtins.own_declarations(owner);
        declarations.sort_by_key(|declaration| declaration.to_lowercase());
        let title = if owner.is_empty() { "Global names".into() } else { format!("`{owner}`") };
        text += &format!("\n### {title}\n\n```python\n{}\n```\n", declarations.join("\n"));

        let is_exception = |name: &&str| {
            Builtins.declaration(owner, name).is_some_and(|found| found.ends_with("-> BaseException"))
        };
        let exceptions = Vec::from_iter(Builtins.names(owner).into_iter().filter(is_exception));
        if !exceptions.is_empty() {
            text += &format!("\nExceptions: `{}`.\n", exceptions.join("`, `"));
        }
    }
    text
}

fn expect_current(path: &str, expected: &str) {
    if std::env::var_os("LANGUAGE_UPDATE").is_some() {
        std::fs::write(path, expected).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == expected, "{path} is out of date; see {MARKER}");
}

#[test]
fn the_page_lists_every_option_and_builtin() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(MARKER).expect("the page has its marker");
    expect_current(PAGE, &format!("{prose}{MARKER}{}", reference()));
}

#[test]
fn the_stubs_are_current() {
    expect_current(STUBS, &stubs());
}
