//! The project's instructions for agents: `AGENTS.md` or `CLAUDE.md`, with the files that it imports.

use std::collections::HashSet;
use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::builtin::{LoadedFile, load_and_record, load_file};
use super::text::looks_binary;
use super::{ToolContext, ToolError, ToolSettings, Workspace};

const MAIN_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// For all files together. Every request of every agent pays for them.
const MOST_BYTES: usize = 64_000;
const DEEPEST_IMPORT: usize = 5;
const MOST_IMPORTS: usize = 200;

/// The text to add to the system prompt of an agent that has tools, if the project has any. The
/// files count as read, and so does the absence of one.
pub async fn project_instructions(context: &ToolContext) -> Option<String> {
    let collect = |context: &ToolContext| {
        let workspace = context.workspace();
        let mut found = Instructions::collect(workspace, &|path| load_and_record(context, path).1);
        // A worktree lacks a file that is not committed.
        let is_elsewhere =
            context.settings().project.as_ref().is_some_and(|project| project != workspace.root());
        if found.text.is_empty() && is_elsewhere {
            context.record_setup("instructions");
            found = Instructions::of_project(context.settings());
        }
        found.notices.into_iter().for_each(|notice| context.record_notice(notice));
        Ok(found.text)
    };
    let text = context.off_thread(collect).await.ok().filter(|text| !text.is_empty())?;
    context.note_tool_result("read_file", &text);
    Some(format!("Follow this project's instructions.{text}"))
}

#[derive(Default)]
pub(super) struct Instructions {
    pub text: String,
    notices: Vec<String>,
}

type Loader<'a> = &'a dyn Fn(&str) -> Result<LoadedFile, ToolError>;

impl Instructions {
    /// Those in the run's own folder, wherever the agent works.
    pub fn of_project(settings: &ToolSettings) -> Self {
        let Some(project) = &settings.project else { return Self::default() };
        let workspace = Workspace::new(project, None);
        Self::collect(&workspace, &|path| load_file(&workspace, path).1)
    }

    fn collect(workspace: &Workspace, load: Loader<'_>) -> Self {
        let mut collector =
            Collector { workspace, load, visited: HashSet::new(), found: Self::default(), room: MOST_BYTES };
        MAIN_FILES.iter().any(|name| collector.add_file(Path::new(name), 0));
        collector.found
    }
}

struct Collector<'a> {
    workspace: &'a Workspace,
    load: Loader<'a>,
    visited: HashSet<PathBuf>,
    found: Instructions,
    room: usize,
}

impl Collector<'_> {
    /// Adds a file and then its imports. Returns whether it has any text.
    fn add_file(&mut self, path: &Path, depth: usize) -> bool {
        let Some((real, content)) = self.read(path, depth == 0) else { return false };
        let kept = &content[..content.floor_char_boundary(self.room)];
        if kept.len() < content.len() {
            self.found.notices.push(format!(
                "the project's instructions pass {} KB in {}, and agents get no more than that; shorten them",
                MOST_BYTES / 1000,
                real.display()
            ));
        }
        self.room -= kept.len();
        if !kept.is_empty() {
            let mark =
                if kept.len() < content.len() { "\n[cut here; read the file for the rest]" } else { "" };
            let _ = write!(self.found.text, "\n\n# {}\n{kept}{mark}", real.display());
        }
        for import in imports(kept).filter(|_| depth < DEEPEST_IMPORT) {
            self.add_file(&real.parent().unwrap_or(Path::new("")).join(import), depth + 1);
        }
        !content.is_empty()
    }

    /// Where the path leads and its text, unless it has been added already. An import that is no
    /// file is prose, such as `@alice`.
    fn read(&mut self, path: &Path, is_main: bool) -> Option<(PathBuf, String)> {
        let (workspace, name) = (self.workspace, path.to_string_lossy());
        let real = workspace.resolve(&name).ok();
        if self.visited.len() > MOST_IMPORTS || !self.visited.insert(real.clone().unwrap_or(path.to_owned()))
        {
            return None;
        }
        let mut bytes = Vec::new();
        let read = (self.load)(&name).map_err(|error| error.0).and_then(|file| {
            file.content
                .take(2 * MOST_BYTES as u64 + 8)
                .read_to_end(&mut bytes)
                .map_err(|error| error.to_string())
        });
        let fault = match read {
            Ok(_) if looks_binary(&bytes) => "it is not UTF-8 text".to_owned(),
            Ok(_) => {
                let text =
                    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
                return Some((real?, text.trim().to_owned()));
            }
            Err(fault) => fault,
        };
        let found = workspace.root().join(path).symlink_metadata();
        if found.is_ok_and(|metadata| is_main || !metadata.is_dir()) {
            self.found.notices.push(format!("{name} is left out of the project's instructions: {fault}"));
        }
        None
    }
}

/// The paths that follow an `@` at the start of a word, outside code.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_block = false;
    let prose = text.lines().filter(move |line| {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        is_in_block ^= is_fence;
        !is_in_block && !is_fence
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let paths = words.filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
    let paths = paths.map(|path| path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']));
    paths.filter(|path| !path.is_empty() && !path.starts_with('~'))
}
