//! The reference in docs/language.md is the declaration tables. `LANGUAGE_UPDATE=1` rewrites it.

use crate::{exec::Builtins, frontend::Library};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/language.md");
const MARKER: &str = "<!-- The rest is generated: LANGUAGE_UPDATE=1 cargo test --lib reference -->\n";

fn reference() -> String {
    let mut text = String::new();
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

#[test]
fn the_page_lists_every_builtin() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, listed) = page.split_once(MARKER).expect("the page has its marker");
    if std::env::var_os("LANGUAGE_UPDATE").is_some() {
        std::fs::write(PAGE, format!("{prose}{MARKER}{}", reference())).unwrap();
    } else {
        assert!(listed == reference(), "docs/language.md is out of date; see {MARKER}");
    }
}
