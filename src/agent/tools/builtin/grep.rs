//! `grep`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Lookup, ToolError, ToolResult, Workspace};
use crate::agent::tools::text::{bounded, excerpt};
use crate::agent::tools::walk::{Unsearched, Walk};
use crate::lock;

/// Searches files, and gives `path:line:text`. Skips binary and ignored files.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    /// A ripgrep regex, within one line.
    pattern: String,
    /// A file or folder.
    path: Option<String>,
    /// Such as `*.py`.
    #[serde(alias = "include")]
    glob: Option<String>,
    #[serde(default, alias = "-i")]
    ignore_case: bool,
    #[serde(default)]
    literal: bool,
    /// Lines around each match.
    #[serde(alias = "-C")]
    context: Option<usize>,
    #[serde(default)]
    files_only: bool,
    /// Lines; default 200.
    #[serde(alias = "head_limit")]
    limit: Option<usize>,
    #[serde(default)]
    include_ignored: bool,
}

impl Lookup for Grep {
    const NAME: &str = "grep";

    fn look(&self, workspace: &Workspace, cancel: &CancellationToken) -> ToolResult {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(self.ignore_case)
            .fixed_strings(self.literal)
            .multi_line(true)
            .crlf(true)
            .build(&self.pattern)
            .map_err(|error| {
                ToolError(format!("bad pattern (set `literal` to search for plain text): {error}"))
            })?;
        let context = self.context.unwrap_or(0).min(50);
        let mut searchers = SearcherBuilder::new();
        searchers
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(256 << 20))
            .before_context(context)
            .after_context(context);

        let limit = self.limit.unwrap_or(200).clamp(1, 2000);
        let found = &Mutex::new(Found::default());
        let start = &workspace.resolve_for_reading(self.path.as_deref().unwrap_or("."))?;
        let only = self.glob.as_deref().map(|glob| glob.trim_start_matches("./"));
        let unsearched = &Unsearched::default();
        let folders =
            Walk { workspace, start, only, include_ignored: self.include_ignored, cancel }.visit(|| {
                let (mut searcher, matcher) = (searchers.build(), matcher.clone());
                move |path: &Path, entry: &DirEntry| {
                    if !entry.file_type().is_some_and(|kind| kind.is_file()) {
                        return;
                    }
                    let file = match workspace.open_file(path) {
                        Ok((file, _)) => file,
                        Err(error) => return unsearched.add_failure(path, &error),
                    };
                    let room = if self.files_only { 0 } else { limit };
                    let mut sink = FileSink {
                        path,
                        matcher: &matcher,
                        found,
                        limit,
                        room,
                        lines: Vec::new(),
                        matches: 0,
                        is_binary: false,
                    };
                    let searched = searcher.search_file(&matcher, &file, &mut sink);
                    if self.files_only && sink.matches > 0 {
                        sink.lines.push(format!("{}:{}", path.display(), sink.matches));
                    }
                    if let Err(error) = searched {
                        unsearched.add(path, error);
                    } else if sink.is_binary && entry.depth() == 0 {
                        unsearched.add(path, "it is a binary file");
                    }
                    if sink.matches > 0 || !sink.lines.is_empty() {
                        lock(found).add(path, sink.lines, sink.matches, limit);
                    }
                }
            })?;
        unsearched.absorb(folders);
        unsearched.answer(lock(found).to_text(limit), "[no match]")
    }
}

/// The lines of the files that sort first, so that the answer does not depend on which thread wins.
#[derive(Default)]
struct Found {
    first_files: BTreeMap<String, Vec<String>>,
    kept_lines: usize,
    matches: u64,
    files: u64,
}

impl Found {
    fn has_room_for(&self, path: &str, limit: usize) -> bool {
        self.kept_lines <= limit
            || self.first_files.last_key_value().is_some_and(|(last, _)| path < last.as_str())
    }

    /// Keeps more than `limit` lines if there are more, which is how a cut shows.
    fn add(&mut self, path: &Path, lines: Vec<String>, matches: u64, limit: usize) {
        self.matches += matches;
        self.files += 1;
        if lines.is_empty() {
            return;
        }
        self.kept_lines += lines.len();
        self.first_files.entry(path.to_string_lossy().into_owned()).or_default().extend(lines);
        while let Some(last) =
            self.first_files.last_entry().filter(|last| self.kept_lines - last.get().len() > limit)
        {
            self.kept_lines -= last.remove().len();
        }
    }

    fn to_text(&self, limit: usize) -> Option<String> {
        const ADVICE: &str = "narrow the pattern, the path or the glob";
        if self.files == 0 {
            return None;
        }
        let lines: Vec<&str> = self.first_files.values().flatten().take(limit).map(String::as_str).collect();
        let mut text = bounded(lines.join("\n"), ADVICE);
        if self.kept_lines > limit {
            let _ =
                write!(text, "\n[{} matching lines in {} files in all; {ADVICE}]", self.matches, self.files);
        }
        Some(text)
    }
}

struct FileSink<'a> {
    path: &'a Path,
    matcher: &'a RegexMatcher,
    found: &'a Mutex<Found>,
    limit: usize,
    /// Zero once this file's lines are known not to be shown.
    room: usize,
    lines: Vec<String>,
    matches: u64,
    is_binary: bool,
}

impl FileSink<'_> {
    fn keep(&mut self, separator: char, number: Option<u64>, line: &[u8]) {
        if self.room == 0 || self.lines.len() > self.room {
            return;
        }
        let path = self.path.to_string_lossy();
        if self.lines.is_empty() && !lock(self.found).has_room_for(&path, self.limit) {
            self.room = 0;
            return;
        }
        let text = excerpt(line, || self.matcher.find(line).ok().flatten().map_or(0, |found| found.start()));
        self.lines.push(format!("{path}{separator}{}{separator}{text}", number.unwrap_or(0)));
    }
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches += 1;
        self.keep(':', found.line_number(), found.bytes());
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        self.keep('-', context.line_number(), context.bytes());
        Ok(true)
    }

    /// How much is searched before a NUL is noticed depends on the buffer that earlier files left.
    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        (self.matches, self.lines, self.is_binary) = (0, Vec::new(), true);
        Ok(false)
    }
}
