//! Holds the modules to the order in docs/architecture.md.

use std::{fs, path::Path};

/// Each module, and the ones that it may use.
const LAYERS: &[(&str, &[&str])] = &[
    ("frontend", &[]),
    ("ir", &["frontend"]),
    ("exec", &["frontend", "ir"]),
    ("git", &[]),
    ("agent", &["git"]),
    ("temporal", &["git", "agent"]),
    ("settings", &["frontend", "agent"]),
    ("run", &["frontend", "ir", "exec", "git", "agent", "settings"]),
    ("harness", &["frontend", "ir", "exec", "git", "agent", "settings", "run"]),
    ("ui", &["frontend", "ir", "git", "agent", "settings", "run", "harness"]),
    ("viewer", &["frontend", "ir", "git", "agent", "settings", "run", "ui"]),
    (
        "cli",
        &["frontend", "ir", "exec", "git", "agent", "settings", "run", "harness", "ui", "viewer", "temporal"],
    ),
];

/// Each file of a module but its tests, without its comments.
fn code_of(module: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module);
    let files = ignore::WalkBuilder::new(folder).filter_entry(|entry| entry.file_name() != "tests").build();
    let paths =
        files.map(|entry| entry.unwrap().into_path()).filter(|path| path.extension() == Some("rs".as_ref()));
    let code = |path: &Path| {
        let text = fs::read_to_string(path).unwrap();
        text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
    };
    let files: Vec<_> = paths.map(|path| (path.display().to_string(), code(&path))).collect();
    assert!(!files.is_empty(), "src/{module} has no code");
    files
}

/// The first name of each path that begins with `root::`, with groups such as `root::{a::b, c}` opened.
fn names_under(root: &str, code: &str) -> Vec<String> {
    let word =
        |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut names = Vec::new();
    for rest in code.split(&format!("{root}::")).skip(1) {
        let Some(group) = rest.strip_prefix('{') else {
            names.push(word(rest));
            continue;
        };
        names.push(word(group));
        let mut depth = 1;
        for (at, c) in group.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (c, depth) {
                (_, 0) => break,
                (',', 1) => names.push(word(&group[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

/// How many modules down from the crate's root a file is.
fn depth_of(path: &str) -> usize {
    let below_src = path.rsplit("/src/").next().unwrap();
    below_src.trim_end_matches("/mod.rs").split('/').count()
}

#[test]
fn modules_use_only_those_above_them() {
    for (module, allowed) in LAYERS {
        for (path, code) in code_of(module) {
            // As many `super`s as the file is deep lead to the crate's root too.
            let root = vec!["super"; depth_of(&path)].join("::");
            for used in [names_under("crate", &code), names_under(&root, &code)].concat() {
                let is_layer = LAYERS.iter().any(|(layer, _)| *layer == used);
                assert!(
                    !is_layer || used == *module || allowed.contains(&used.as_str()),
                    "{path} uses `{used}`"
                );
            }
        }
    }
}

#[test]
fn the_compiler_and_interpreter_have_no_io_and_no_clock() {
    for (path, code) in ["frontend", "ir", "exec"].into_iter().flat_map(code_of) {
        for used in names_under("std", &code) {
            assert!(
                !["env", "fs", "io", "net", "process", "time"].contains(&used.as_str()),
                "{path} uses `std::{used}`"
            );
        }
        assert_eq!(names_under("tokio", &code), [""; 0], "{path} uses tokio");
    }
}

#[test]
fn only_the_views_and_the_commands_print() {
    for (path, code) in
        ["frontend", "ir", "exec", "agent", "temporal", "run", "harness"].into_iter().flat_map(code_of)
    {
        assert!(
            !["println!", "print!", "dbg!"].iter().any(|printer| code.contains(printer)),
            "{path} prints"
        );
    }
}

#[test]
fn grouped_imports_are_seen() {
    assert_eq!(
        names_under("crate", "use crate::{ir::{Op, Reg}, run::Runner}; crate::ui::say()"),
        ["ir", "run", "ui"]
    );
}

#[test]
fn a_path_through_super_is_seen() {
    let root = vec!["super"; depth_of("/a/src/agent/tools/mod.rs")].join("::");
    assert_eq!(names_under(&root, "use super::super::run::Runner; use super::Mode;"), ["run"]);
    assert_eq!(depth_of("/a/src/agent/tools/job.rs"), 3);
}
