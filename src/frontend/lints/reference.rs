//! The rules as documentation.

use std::fmt::Write;

use super::{RULES, Rule};

const INTRODUCTION: &str = include_str!("introduction.md");

impl Rule {
    /// What `kinflow check --explain` prints, in Markdown.
    pub fn explain(&self) -> String {
        let mut text = format!("## {}\n\nFinds {}.\n\n{}\n", self.code, self.summary, self.explanation);
        if let Some((wrong, mended)) = self.example {
            let _ = write!(text, "\n```python\n{wrong}```\n\nWrite instead:\n\n```python\n{mended}```\n");
        }
        text
    }
}

/// The text of docs/lints.md.
pub fn reference() -> String {
    let rows: String =
        RULES.iter().map(|rule| format!("| [{0}](#{0}) | {1} |\n", rule.code, rule.summary)).collect();
    let sections: Vec<_> = RULES.iter().map(|rule| rule.explain()).collect();
    format!("{INTRODUCTION}\n| code | finds |\n|---|---|\n{rows}\n{}", sections.join("\n"))
}
