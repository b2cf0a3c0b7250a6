//! A command's file: front matter, and then a script or a prompt.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::{CommandError, CommandKind, SavedCommand};
use crate::frontend::{MAX_SOURCE_BYTES, Source};
use crate::harness::fences::fenced_blocks;

/// Leaves the front end room to refuse a script that is too large in its own words.
const LARGEST_FILE: u64 = 2 * MAX_SOURCE_BYTES as u64;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum FileProblem {
    #[error("{0}")]
    Unreadable(Arc<io::Error>),
    #[error("it must be a plain file of at most {} KiB", LARGEST_FILE >> 10)]
    NotPlain,
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotUtf8,
    #[error("it is empty")]
    Empty,
    #[error("`kind` must be workflow or prompt, not {0:?}")]
    UnknownKind(String),
    #[error("put the whole script in one fenced block, or in none")]
    SeveralBlocks,
    #[error("write its front matter between `---` lines, not `+++`")]
    TomlFrontMatter,
    #[error("its front matter has no closing `---`")]
    UnclosedFrontMatter,
}

impl SavedCommand {
    /// `shown` is what diagnostics and errors call the file.
    pub fn read(path: &Path, shown: &Path) -> Result<Self, CommandError> {
        let file = shown.to_string_lossy().into_owned();
        let command = read_plain_file(path).and_then(|text| parse(&Source::new(&file, &text)));
        command.map_err(|problem| CommandError::Broken { file, problem })
    }
}

fn read_plain_file(path: &Path) -> Result<String, FileProblem> {
    // Opening a pipe would wait for ever.
    let metadata = path.metadata().map_err(|error| FileProblem::Unreadable(error.into()))?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err(FileProblem::NotPlain);
    }
    std::fs::read_to_string(path).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => FileProblem::NotUtf8,
        _ => FileProblem::Unreadable(error.into()),
    })
}

fn parse(file: &Source) -> Result<SavedCommand, FileProblem> {
    if file.text().trim().is_empty() {
        return Err(FileProblem::Empty);
    }
    let (front_matter, body) = split(file.text())?;
    let kind = match field(front_matter, "kind").map(|kind| kind.to_lowercase()).as_deref() {
        Some("workflow") => CommandKind::Workflow,
        Some("prompt") | None => CommandKind::Prompt,
        Some(other) => return Err(FileProblem::UnknownKind(other.to_owned())),
    };
    let body = if kind == CommandKind::Workflow { script_in(body)? } else { body };
    let start = body.as_ptr().addr() - file.text().as_ptr().addr();
    let blank_lines = "\n".repeat(file.line_of(start as u32) as usize - 1);
    Ok(SavedCommand {
        description: field(front_matter, "description").unwrap_or_default(),
        kind,
        source: Source::new(file.name(), &(blank_lines + body)),
    })
}

/// The body is a script, whose prompts may hold fences, or else Markdown with the script in a block.
fn script_in(body: &str) -> Result<&str, FileProblem> {
    let count_mains = |text: &str| text.lines().filter(|line| line.starts_with("async def main")).count();
    let mut blocks = fenced_blocks(body);
    let fenced_mains: usize = blocks.iter().map(|(_, block)| count_mains(block)).sum();
    if !body.trim_start().starts_with("```") && (fenced_mains == 0 || fenced_mains < count_mains(body)) {
        return Ok(body);
    }
    if blocks.len() > 1 {
        blocks
            .retain(|(language, block)| language.to_lowercase().starts_with("py") || count_mains(block) > 0);
    }
    match blocks[..] {
        [(_, script)] => Ok(script),
        _ => Err(FileProblem::SeveralBlocks),
    }
}

/// The front matter, which may be absent, and the body.
fn split(text: &str) -> Result<(&str, &str), FileProblem> {
    let (first, rest) = text.trim_start().split_once('\n').unwrap_or_default();
    match first.trim_end() {
        "---" => {}
        "+++" => return Err(FileProblem::TomlFrontMatter),
        _ => return Ok(("", text)),
    }
    let mut end = 0;
    for line in rest.split_inclusive('\n') {
        if line.trim_end() == "---" {
            return Ok((&rest[..end], &rest[end + line.len()..]));
        }
        end += line.len();
    }
    Err(FileProblem::UnclosedFrontMatter)
}

/// Each field is read by itself, since a colon in a description is enough to spoil the whole as YAML.
fn field(front_matter: &str, key: &str) -> Option<String> {
    let mut lines = front_matter.lines();
    let first = lines
        .find_map(|line| line.split_once(':').filter(|(name, _)| name.trim_end().eq_ignore_ascii_case(key)))?
        .1;
    let continued = lines.take_while(|line| line.starts_with([' ', '\t']));
    let raw = [first].into_iter().chain(continued).collect::<Vec<_>>().join("\n");
    let value = serde_saphyr::from_str::<String>(&raw).unwrap_or(raw);
    Some(value.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The first line of the docstring that a script begins with.
pub(super) fn docstring_summary(script: &str) -> Option<String> {
    let (docstring, _) = script.trim_start().strip_prefix("\"\"\"")?.split_once("\"\"\"")?;
    docstring.trim().lines().next().map(String::from)
}

pub(super) fn render(description: Option<&str>, script: &str) -> String {
    // A JSON string is a YAML one.
    let description = description.map(|text| format!("description: {}\n", serde_json::Value::from(text)));
    let script = script.trim_start_matches('\n');
    let line_end = if script.ends_with('\n') { "" } else { "\n" };
    format!("---\nkind: workflow\n{}---\n{script}{line_end}", description.unwrap_or_default())
}
