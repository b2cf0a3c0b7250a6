//! The docs are true: their commands run, their samples load and their links lead somewhere.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod model;
mod output;
mod page;
mod project;
mod samples;

use std::path::Path;

use common::Sandbox;
use page::{Page, check_each, pages, project, read};

fn has_heading(markdown: &str, anchor: &str) -> bool {
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    markdown.lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

#[test]
fn links_lead_to_files_and_headings() {
    check_each(&Page::manual(), |page| {
        let prose = page.prose();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let here = Path::new(&page.name);
            let target = if file.is_empty() { here.to_owned() } else { here.with_file_name(file) };
            if !project().join(&target).exists() || !(anchor.is_empty() || has_heading(&read(target), anchor))
            {
                return Err(format!("the link to {link} leads nowhere"));
            }
        }
        Ok(())
    });
}

#[test]
fn the_files_of_the_project_that_are_named_exist() {
    let folders = [".ci/", "benches/", "examples/", "scripts/", "tests/"];
    check_each(&Page::manual(), |page| {
        let words = page.code_spans().flat_map(str::split_whitespace);
        let mut paths = words.filter(|word| folders.iter().any(|folder| word.starts_with(folder)));
        let missing = paths.find(|path| !path.contains('*') && !project().join(path).exists());
        missing.map_or(Ok(()), |path| Err(format!("there is no {path}")))
    });
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read("README.md");
    for path in pages() {
        assert!(readme.contains(&format!("]({})", path.display())), "{}", path.display());
    }
}

#[test]
fn benchmark_scripts_pass_the_checker() {
    let scripts = project().join("benches/scripts");
    let checked =
        Sandbox::new().kinflow(&["check", scripts.to_str().unwrap(), "--max-agents", "1000000", "--json"]);
    assert_eq!(checked.json["diagnostics"], serde_json::json!([]), "{}", checked.stdout);
}

#[test]
fn every_command_has_a_man_page_with_its_usage_and_examples() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.kinflow(&["completions", "--man", "man"]).code, Some(0));
    for help in Page::help(&sandbox, &[]) {
        let name = help.name.trim_end_matches(" --help").replace(' ', "-");
        let page = sandbox.read(format!("man/{name}.1"));
        for part in [&format!(".TH {name} 1 \"\" \"kinflow "), "OPTIONS]", ".SH EXAMPLES\n"] {
            assert!(page.contains(part), "{name} lacks {part}:\n{page}");
        }
    }
}

#[test]
fn completions_offer_files_only_where_a_path_fits() {
    let script = Sandbox::new().kinflow(&["completions", "zsh"]).stdout;
    for rule in [":DIR:_files -/'", ":FILE:_files'", ":RUN_ID:'", ":SECONDS:'", ":MODE:(ask auto read-only)'"]
    {
        assert!(script.contains(rule), "{rule}");
    }
}
