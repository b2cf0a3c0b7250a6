//! `read_file`.

use std::borrow::Cow;
use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, ToolContext, ToolError, Workspace};
use crate::agent::tools::credentials::refuse_credentials;
use crate::agent::tools::footprint::digest;
use crate::agent::tools::text::{PageLimit, looks_binary};
use crate::agent::tools::whole_workspace::{LARGEST_HASHED_FILE, size_and_times};
use crate::agent::tools::workspace::{FILE_READ, explain};
use crate::agent::tools::{Media, MediaType, ToolOutput};

const DEFAULT_LINES: u64 = 2000;
const NOT_UTF8: &str =
    "[the file is not UTF-8: \u{fffd} stands for bytes that edit_file keeps and write_file would lose]\n";

/// Reads a file or artifact: text, with a number and a tab before each line, a picture or a PDF.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    #[serde(alias = "file_path")]
    path: String,
    /// First line, from 1.
    offset: Option<u64>,
    /// Lines; default 2000.
    limit: Option<u64>,
    /// To go on in a very long line.
    skip_bytes: Option<u64>,
}

impl Builtin for ReadFile {
    const NAME: &str = "read_file";
    const RUNS_TOGETHER: bool = true;
    type Output = ToolOutput;

    async fn run(self, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let read = move |context: &ToolContext| {
            let (digest, file) = load_and_record(context, &self.path);
            if let Ok(relative) = context.workspace().resolve(&self.path) {
                context.state().known_files.insert(relative, digest);
            }
            let limit = context.state().page_limit;
            self.show(file?, limit).map_err(|error| explain(Path::new(&self.path), &error))
        };
        context.off_thread(read).await
    }
}

pub struct LoadedFile {
    size: u64,
    pub content: Box<dyn BufRead>,
}

pub fn load_and_record(context: &ToolContext, path: &str) -> (String, Result<LoadedFile, ToolError>) {
    let (digest, file) = load_file(context.workspace(), path);
    context.record_read(&format!("{FILE_READ}:{path}"), digest.clone());
    (digest, file)
}

/// A file with the digest of those very bytes. A failure has a digest too: that a file was missing
/// is something that an answer can rest on.
pub fn load_file(workspace: &Workspace, path: &str) -> (String, Result<LoadedFile, ToolError>) {
    let load = |relative: &Path| -> io::Result<(String, LoadedFile)> {
        refuse_credentials(workspace.real_root().map_err(io::Error::other)?, relative)?;
        let (mut file, metadata) = workspace.open_file(relative)?;
        let (size, is_artifact) = (metadata.len(), workspace.is_artifact(relative));
        // Every run writes its artifacts anew, so their times say nothing.
        if size > LARGEST_HASHED_FILE && !is_artifact {
            let content = Box::new(BufReader::with_capacity(64 << 10, file));
            return Ok((digest(size_and_times(&metadata)), LoadedFile { size, content }));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let digest = match str::from_utf8(&bytes) {
            Ok(text) if is_artifact => workspace.digest_of_result(Ok(text)),
            _ => digest(&bytes),
        };
        Ok((digest, LoadedFile { size, content: Box::new(Cursor::new(bytes)) }))
    };
    let relative = workspace.resolve_for_reading(path);
    match relative.and_then(|relative| load(&relative).map_err(|error| explain(Path::new(path), &error))) {
        Ok((digest, file)) => (digest, Ok(file)),
        Err(error) => (workspace.digest_of_result(Err(&error)), Err(error)),
    }
}

impl ReadFile {
    fn show(&self, mut file: LoadedFile, limit: PageLimit) -> io::Result<ToolOutput> {
        let Some(media_type) = MediaType::of(file.content.fill_buf()?) else {
            return self.page(file, limit).map(ToolOutput::from);
        };
        media_type.check_size(file.size).map_err(io::Error::other)?;
        let mut bytes = Vec::new();
        file.content.take(file.size).read_to_end(&mut bytes)?;
        Ok(Media::new(media_type, &bytes).map_err(io::Error::other)?.into_output())
    }

    fn page(&self, LoadedFile { size, mut content }: LoadedFile, limit: PageLimit) -> io::Result<String> {
        match content.fill_buf()? {
            [] => return Ok("[the file is empty]".to_owned()),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                return Err(io::Error::other("it is UTF-16; only UTF-8 is read"));
            }
            [0xef, 0xbb, 0xbf, ..] => content.consume(3),
            start if looks_binary(start) => {
                return Err(io::Error::other(format!("it is a binary file of {size} bytes, not text")));
            }
            _ => {}
        }
        let first = self.offset.unwrap_or(1).max(1);
        for number in 1..first {
            content.skip_until(b'\n')?;
            if content.fill_buf()?.is_empty() {
                return Err(io::Error::other(format!("it has only {number} lines")));
            }
        }
        let mut skipped = self.skip_bytes.unwrap_or(0);
        if skipped > 0 && skip_within_line(&mut content, skipped)? < skipped {
            return Err(io::Error::other(format!("line {first} is shorter than {skipped} bytes")));
        }

        let (mut page, mut line, mut is_utf8) = (String::new(), Vec::new(), true);
        let end = first.saturating_add(self.limit.unwrap_or(DEFAULT_LINES).clamp(1, limit.lines));
        for number in first.. {
            line.clear();
            let room = limit.bytes.saturating_sub(page.len()).max(1);
            if content.by_ref().take(room as u64).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let is_whole = line.ends_with(b"\n") || content.fill_buf()?.is_empty();
            if number == end || !is_whole && number > first {
                let _ = write!(page, "[the file has {size} bytes and goes on: read with offset {number}]");
                break;
            }
            // The cut may fall inside a character, whose first bytes then wait for the next page.
            let unfinished =
                line.utf8_chunks().last().filter(|_| !is_whole).map_or(0, |chunk| chunk.invalid().len());
            let text = String::from_utf8_lossy(&line[..line.len() - unfinished]);
            is_utf8 &= matches!(text, Cow::Borrowed(_));
            let _ = writeln!(page, "{number}\t{}", text.trim_end_matches(['\n', '\r']));
            if !is_whole {
                skipped += (line.len() - unfinished) as u64;
                let _ =
                    write!(page, "[this line goes on: read with offset {number} and skip_bytes {skipped}]");
                break;
            }
        }
        if !is_utf8 {
            page.insert_str(0, NOT_UTF8);
        }
        Ok(page)
    }
}

fn skip_within_line(content: &mut dyn BufRead, bytes: u64) -> io::Result<u64> {
    content.take(bytes).skip_until(b'\n').map(|skipped| skipped as u64)
}
