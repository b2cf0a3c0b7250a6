//! The docs' scripts are checked and run, their commands are parsed, and their links lead somewhere.

mod common;

use std::{
    fs,
    path::{Path, PathBuf},
};

use common::Sandbox;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension() == Some("md".as_ref())).chain([root().join("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// The words after `kinflow` of each command on a page.
fn commands(page: &str) -> Vec<Vec<String>> {
    let lines = blocks(page, "sh").into_iter().flat_map(str::lines);
    let words =
        lines.filter_map(|line| shlex::split(line.rsplit_once(" -- ").map_or(line, |(_, command)| command)));
    words
        .filter(|words| words.first().is_some_and(|first| first == "kinflow"))
        .map(|words| words[1..].to_vec())
        .collect()
}

fn as_strs(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}

#[test]
fn scripts_have_no_warnings_and_run() {
    // The lints' page shows faulty scripts on purpose, and is tested with the lints.
    for (path, page) in pages().into_iter().filter(|(path, _)| !path.ends_with("lints.md")) {
        for script in blocks(&page, "python").into_iter().filter(|script| script.contains("def main")) {
            let sandbox = Sandbox::new();
            let checked = sandbox.kinflow(&["check", sandbox.script(script), "--json"]);
            assert_eq!(checked.json["diagnostics"], serde_json::json!([]), "{}", path.display());
            assert_eq!(
                sandbox.simulate(script, &["a.py", "b.py"]).ending(),
                ("done", 0),
                "{}",
                path.display()
            );
        }
    }
}

#[test]
fn commands_use_flags_that_exist() {
    let sandbox = Sandbox::new();
    // Temporal's flags are behind a feature, and `scripts/test-temporal` runs them.
    for (path, page) in
        pages().into_iter().filter(|(path, _)| cfg!(feature = "temporal") || !path.ends_with("scaling.md"))
    {
        for words in commands(&page) {
            let parsed = sandbox.kinflow(&[&as_strs(&words)[..], &["--help"]].concat());
            assert_eq!(parsed.code, Some(0), "{}: kinflow {words:?}: {}", path.display(), parsed.stderr);
        }
    }
}

#[test]
fn the_readmes_simulated_runs_succeed() {
    let mut runs = commands(&fs::read_to_string(root().join("README.md")).unwrap());
    runs.retain(|words| words.iter().any(|word| word == "--simulate"));
    assert!(!runs.is_empty());
    for words in runs {
        let sandbox = Sandbox::new();
        for file in words.iter().filter(|word| root().join(word).is_file()) {
            sandbox.write(file, fs::read(root().join(file)).unwrap());
        }
        let finished = sandbox.kinflow(&as_strs(&words));
        assert_eq!(finished.code, Some(0), "kinflow {words:?}: {}", finished.stderr);
    }
}

#[test]
fn links_lead_to_files_and_headings() {
    let anchor = |heading: &str| {
        heading
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (path, page) in pages() {
        let prose: String =
            page.split("```").step_by(2).flat_map(|text| text.split('`').step_by(2)).collect();
        for link in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{} links to {link}", path.display());
            if !wanted.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text
                    .lines()
                    .filter(|line| line.starts_with('#'))
                    .map(|line| line.trim_start_matches(['#', ' ']));
                assert!(
                    headings.any(|heading| anchor(heading) == wanted),
                    "{} links to {link}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    for (path, _) in pages().into_iter().filter(|(path, _)| !path.ends_with("README.md")) {
        assert!(
            readme.contains(&format!("](docs/{}) |", path.file_name().unwrap().display())),
            "{}",
            path.display()
        );
    }
}

#[test]
fn benchmark_scripts_pass_the_checker() {
    let scripts = root().join("benches/scripts");
    let checked =
        Sandbox::new().kinflow(&["check", scripts.to_str().unwrap(), "--max-agents", "1000000", "--json"]);
    assert_eq!(checked.json["diagnostics"], serde_json::json!([]), "{}", checked.stdout);
}
