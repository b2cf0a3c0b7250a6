//! Compares the output that a page shows with what its commands printed.

use fancy_regex::Regex;

use crate::page::{Page, project};

/// Run ids, commit hashes, dates and times.
const VARYING: &str = r"\b1[0-9a-z]{13}\b|\b[0-9a-f]{7,40}\b|\d{4}-\d\d-\d\d[ T][\d:]+| *\b[\d.]+ ?m?s\b";

/// Each shown text is a part of the page's own, in order.
pub fn compare(page: &Page, mut outputs: Vec<(&str, String)>) -> Result<(), String> {
    let varying = Regex::new(VARYING).unwrap();
    outputs.retain(|(shown, printed)| {
        varying.replace_all(shown.trim(), "") != varying.replace_all(printed.trim(), "")
    });
    let Some((shown, printed)) = outputs.first() else { return Ok(()) };
    if std::env::var_os("KINFLOW_TEST_UPDATE").is_none() || !page.name.ends_with(".md") {
        return Err(format!(
            "a command is shown to print\n{shown}\nbut prints\n{printed}\nKINFLOW_TEST_UPDATE=1 rewrites it"
        ));
    }
    let mut markdown = page.markdown.clone();
    for (shown, printed) in outputs.iter().rev() {
        let start = shown.as_ptr().addr() - page.markdown.as_ptr().addr();
        let lines: String = printed.trim_end().lines().map(|line| format!("{line}\n")).collect();
        markdown.replace_range(start..start + shown.len(), &lines);
    }
    std::fs::write(project().join(&page.name), markdown).map_err(|error| error.to_string())
}
