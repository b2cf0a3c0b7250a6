//! The front matter of `WORKFLOW.md`.

use super::shape::unknown_field;
use super::yaml;
use crate::frontend::{Diagnostic, Source, Span};

pub const MAX_MANIFEST_BYTES: usize = 64 << 10;
const FIELDS: [&str; 2] = ["name", "description"];
const MAX_DESCRIPTION_CHARS: usize = 1024;

/// Checks the manifest of the package `id`, and returns its description.
pub fn description(source: &Source, id: &str) -> Result<String, Vec<Diagnostic>> {
    let mut diagnostics = Vec::new();
    let description = read(source, id, &mut diagnostics);
    description.filter(|_| diagnostics.is_empty()).ok_or(diagnostics)
}

fn read(source: &Source, id: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<String> {
    let example = format!("begin with the lines `---`, `name: {id}`, `description: …` and `---`");
    let Some(front_matter) = front_matter(source.text()) else {
        let missing =
            Diagnostic::error("invalid-manifest", Span::default(), "WORKFLOW.md has no front matter");
        diagnostics.push(missing.with_help(example));
        return None;
    };
    let document = yaml::parse(front_matter, diagnostics)?;
    let root = document.root();
    let fields = root.value.as_object().into_iter().flatten().map(|(field, _)| field.as_str());
    let unknown = fields.filter(|field| !FIELDS.contains(field)).take(10);
    diagnostics.extend(unknown.map(|field| unknown_field(root, field, &FIELDS)));
    if root.value["name"] != id {
        let message = format!("`name` must be the package's id, `{id}`");
        diagnostics.push(root.get("name").error("id-mismatch", message));
    }
    let is_valid = |text: &&str| !text.trim().is_empty() && text.chars().count() <= MAX_DESCRIPTION_CHARS;
    let description = root.value["description"].as_str().filter(is_valid);
    if description.is_none() {
        let message = format!("`description` must be text of 1 to {MAX_DESCRIPTION_CHARS} characters");
        diagnostics.push(root.get("description").error("invalid-manifest", message).with_help(example));
    }
    description.map(|text| text.trim().to_owned())
}

/// From the start of the file, so that places in it are places in the file: `---` also opens YAML.
fn front_matter(text: &str) -> Option<&str> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let mut length = lines.next().filter(|line| is_fence(line))?.len();
    for line in lines {
        if is_fence(line) {
            return Some(&text[..length]);
        }
        length += line.len();
    }
    None
}
