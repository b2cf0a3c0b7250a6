//! `search_workspace`.

use std::cmp::Reverse;
use std::fmt::Write;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use ignore::DirEntry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Lookup, ToolError, ToolResult, Workspace};
use crate::agent::tools::text::{TermCounts, Terms, bounded, excerpt, looks_binary};
use crate::agent::tools::walk::{Unsearched, Walk};
use crate::lock;

/// Larger files are data or generated code.
const LARGEST_FILE: u64 = 1 << 20;
const LINES_PER_FILE: usize = 3;

/// Ranks files by some words and shows their best lines. For when you know no exact name to grep.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchWorkspace {
    query: String,
    path: Option<String>,
    /// Files; default 10.
    limit: Option<usize>,
}

impl Lookup for SearchWorkspace {
    const NAME: &str = "search_workspace";

    fn look(&self, workspace: &Workspace, cancel: &CancellationToken) -> ToolResult {
        let terms = &Terms::new(&self.query);
        if terms.is_empty() {
            return Err(ToolError::new("the query has no word; use grep to search for symbols"));
        }
        let start = &workspace.resolve_for_reading(self.path.as_deref().unwrap_or("."))?;
        let (matching, total) = (&Mutex::new(Vec::<(PathBuf, TermCounts)>::new()), &AtomicUsize::new(0));
        let (unsearched, too_large) = (&Unsearched::default(), Unsearched::default());
        let folders = Walk { workspace, start, only: None, include_ignored: false, cancel }.visit(|| {
            let (mut text, too_large) = (Vec::new(), &too_large);
            move |path: &Path, entry: &DirEntry| {
                if !entry.file_type().is_some_and(|kind| kind.is_file()) {
                    return;
                }
                match read_text(workspace, path, &mut text) {
                    Ok(Content::Text) => {}
                    Ok(Content::Binary) => return,
                    Ok(Content::TooLarge) => return too_large.add(path, "over 1 MiB, so use grep"),
                    Err(error) => return unsearched.add_failure(path, &error),
                }
                total.fetch_add(1, Ordering::Relaxed);
                let mut counts = terms.count(&text);
                counts.boost(&terms.count(path.as_os_str().as_encoded_bytes()));
                if counts.distinct() > 0 {
                    lock(matching).push((path.to_owned(), counts));
                }
            }
        })?;
        unsearched.absorb(folders);
        let mut matching = lock(matching);
        if matching.is_empty() {
            unsearched.absorb(too_large);
            return unsearched.answer(None, "[no file has any of these words]");
        }
        matching.sort_unstable_by(|left, right| left.0.as_os_str().cmp(right.0.as_os_str()));
        let counts: Vec<&TermCounts> = matching.iter().map(|(_, counts)| counts).collect();

        let (mut answer, mut text) = (String::new(), Vec::new());
        for index in terms.rank(&counts, total.load(Ordering::Relaxed), self.limit.unwrap_or(10).clamp(1, 50))
        {
            let path = &matching[index].0;
            let _ = writeln!(answer, "{}", path.display());
            if let Err(error) = read_text(workspace, path, &mut text) {
                unsearched.add_failure(path, &error);
            }
            for (number, line) in best_lines(&text, terms) {
                let _ = writeln!(answer, "  {number}: {}", excerpt(line.trim_ascii(), || 0));
            }
        }
        unsearched.answer(Some(bounded(answer, "lower the limit")), "")
    }
}

enum Content {
    Text,
    Binary,
    TooLarge,
}

fn read_text(workspace: &Workspace, path: &Path, text: &mut Vec<u8>) -> io::Result<Content> {
    text.clear();
    let (file, metadata) = workspace.open_file(path)?;
    let is_too_large = metadata.len() > LARGEST_FILE;
    file.take(if is_too_large { 8192 } else { metadata.len() }).read_to_end(text)?;
    Ok(match (looks_binary(text), is_too_large) {
        (true, _) => Content::Binary,
        (false, true) => Content::TooLarge,
        (false, false) => Content::Text,
    })
}

fn best_lines<'a>(text: &'a [u8], terms: &Terms) -> Vec<(usize, &'a [u8])> {
    let mut lines: Vec<_> = ((1..).zip(text.split(|&byte| byte == b'\n')))
        .map(|(number, line)| (Reverse(terms.count(line).distinct()), number, line))
        .filter(|&(Reverse(distinct), ..)| distinct > 0)
        .collect();
    lines.sort_unstable();
    let mut best: Vec<_> =
        lines.into_iter().take(LINES_PER_FILE).map(|(_, number, line)| (number, line)).collect();
    best.sort_unstable();
    best
}
