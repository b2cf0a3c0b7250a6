//! `write_file`, `edit_file` and `write_plan`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::read::{load_and_record, load_file};
use super::{Builtin, ToolContext, ToolError, ToolResult, Workspace};
use crate::agent::tools::credentials::refuse_credentials;
use crate::agent::tools::edit_lock::EditLock;
use crate::agent::tools::workspace::explain;
use crate::agent::tools::{Action, Decision, Mode, Refusal};

const LARGEST_FILE: usize = 64 << 20;

/// Creates or replaces a file, and makes its folders.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    #[serde(alias = "file_path")]
    path: String,
    content: String,
}

impl Builtin for WriteFile {
    const NAME: &str = "write_file";
    const RUNS_TOGETHER: bool = false;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        let Self { path, content } = self;
        let report = format!("wrote {} bytes to {path}", content.len());
        let replace = move |old: &OldFile| match (&old.content, old.knowledge) {
            (Some(_), Knowledge::Outdated) => Err(ToolError::new(
                "the file has changed since you read it, and this would undo that change; read it again first",
            )),
            (Some(old), Knowledge::Current) => Ok(in_the_form_of(old, &content)),
            _ => Ok(content.clone().into_bytes()),
        };
        change_file(context, path, report, replace).await
    }
}

/// `read_file` hides a BOM and CRLF line endings, so a model that rewrites a file cannot keep them itself.
fn in_the_form_of(old: &[u8], content: &str) -> Vec<u8> {
    const BOM: &str = "\u{feff}";
    let mark = if old.starts_with(BOM.as_bytes()) && !content.starts_with(BOM) { BOM } else { "" };
    let crlf_endings = memmem::find_iter(old, b"\r\n").count();
    let is_mostly_crlf = crlf_endings * 2 > memchr::memchr_iter(b'\n', old).count();
    [mark, &if is_mostly_crlf { with_crlf(content) } else { content.to_owned() }].concat().into_bytes()
}

fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

/// Saves a Markdown plan as `plans/<name>.md`. Name that path in your answer.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WritePlan {
    #[serde(alias = "title")]
    name: Option<String>,
    #[serde(alias = "plan")]
    content: String,
}

impl Builtin for WritePlan {
    const NAME: &str = "write_plan";
    const RUNS_TOGETHER: bool = false;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        let name: String = self.name.unwrap_or_default().to_lowercase().chars().take(50).collect();
        let words = name.trim_end_matches(".md").split(|character: char| !character.is_alphanumeric());
        let stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        let stem = if stem.is_empty() { "plan" } else { &stem };

        // Planners work side by side and pick the same names, so each revises only its own plans.
        let folder = context.workspace().folder()?;
        let is_own = |path: &String| context.state().plans.contains(path);
        let numbered = (2..10_000).map(|number| format!("plans/{stem}-{number}.md"));
        for path in [format!("plans/{stem}.md")].into_iter().chain(numbered) {
            let may_replace = is_own(&path);
            if !may_replace && folder.exists(&path) {
                continue;
            }
            let (content, taken) = (self.content.clone(), ToolError::new("taken"));
            let refusal = taken.clone();
            let create = move |old: &OldFile| match old.content {
                Some(_) if !may_replace => Err(refusal.clone()),
                _ => Ok(content.clone().into_bytes()),
            };
            let report =
                match change_file(context, path.clone(), format!("saved the plan as {path}"), create).await {
                    Err(error) if error == taken => continue,
                    outcome => outcome?,
                };
            context.state().plans.push(path);
            return Ok(report);
        }
        Err(ToolError::new("too many plans have this name"))
    }
}

/// Replaces exact text, given without line numbers. It must occur once, unless `replace_all`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    #[serde(alias = "file_path")]
    path: String,
    #[serde(alias = "old_text", alias = "old")]
    old_string: String,
    #[serde(alias = "new_text", alias = "new")]
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl Builtin for EditFile {
    const NAME: &str = "edit_file";
    const RUNS_TOGETHER: bool = false;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        if self.old_string.is_empty() {
            return Err(ToolError::new("old_string is empty; use write_file to create a file"));
        }
        let report = format!("edited {}", self.path);
        change_file(context, self.path.clone(), report, move |old| self.apply(old.content.as_deref())).await
    }
}

impl EditFile {
    /// Works on bytes, so that whatever the edit does not touch stays as it was.
    fn apply(&self, content: Option<&[u8]>) -> Result<Vec<u8>, ToolError> {
        let path = &self.path;
        let content = content
            .ok_or_else(|| ToolError(format!("{path} does not exist; use write_file to create it")))?;
        // Models see and write LF. The place that is edited decides which ending the new lines get.
        let old = match with_crlf(&self.old_string) {
            crlf if memmem::find(content, crlf.as_bytes()).is_some() => crlf,
            _ => self.old_string.clone(),
        };
        let places: Vec<usize> = memmem::find_iter(content, old.as_bytes()).collect();
        let Some(&first) = places.first() else {
            return Err(ToolError(format!(
                "old_string is not in {path}; read the file and copy the text exactly"
            )));
        };
        if !self.replace_all && memmem::find(&content[first + 1..], old.as_bytes()).is_some() {
            return Err(ToolError(format!(
                "old_string is in {path} {} times; add lines around it, or set replace_all",
                places.len().max(2)
            )));
        }
        let line_end = memchr::memchr(b'\n', &content[first..]).map(|after| first + after);
        let line_end = line_end.or_else(|| memchr::memrchr(b'\n', content));
        let uses_crlf = line_end.is_some_and(|at| content[..at].ends_with(b"\r"));
        let new = if uses_crlf { with_crlf(&self.new_string) } else { self.new_string.clone() };
        if places.len().saturating_mul(new.len()) > LARGEST_FILE {
            return Err(ToolError(format!("the edit would make {path} larger than 64 MiB")));
        }

        let (mut edited, mut copied) = (Vec::with_capacity(content.len()), 0);
        for place in places {
            edited.extend(&content[copied..place]);
            edited.extend(new.as_bytes());
            copied = place + old.len();
        }
        edited.extend(&content[copied..]);
        Ok(edited)
    }
}

/// A file as a write finds it.
#[derive(PartialEq)]
struct OldFile {
    /// Where the path really leads.
    relative: PathBuf,
    /// None if it does not exist.
    content: Option<Vec<u8>>,
    knowledge: Knowledge,
}

/// What the agent knows of a file's content.
#[derive(Clone, Copy, PartialEq)]
enum Knowledge {
    NeverRead,
    Current,
    /// Something other than its own file tools has changed the file since it read it.
    Outdated,
}

impl OldFile {
    fn load(context: &ToolContext, path: &str, relative: PathBuf) -> Result<Self, ToolError> {
        let content = read_if_present(context.workspace(), &relative)?;
        let known = context.state().known_files.get(&relative).cloned();
        let knowledge = match known {
            None => Knowledge::NeverRead,
            // There is nothing left to undo.
            Some(_) if content.is_none() => Knowledge::Current,
            Some(digest) if digest == load_file(context.workspace(), path).0 => Knowledge::Current,
            Some(_) => Knowledge::Outdated,
        };
        Ok(Self { relative, content, knowledge })
    }
}

/// The one way that a file tool writes: past the mode, the protected places and, if need be, a person.
/// It returns `report` once the file is written.
async fn change_file(
    context: &ToolContext,
    path: String,
    report: String,
    change: impl Fn(&OldFile) -> Result<Vec<u8>, ToolError> + Send + Sync + 'static,
) -> ToolResult {
    let mode = context.settings().mode;
    if mode == Mode::ReadOnly {
        return Err(context.refuse(Refusal::ReadOnly { unconfined_because: None }).into());
    }
    let target = path.clone();
    let attempt = Arc::new(move |context: &ToolContext| -> Result<_, ToolError> {
        let (workspace, settings) = (context.workspace(), context.settings());
        let relative =
            workspace.resolve_for_writing(&path, settings).inspect_err(|_| context.record_refusal())?;
        let changed = OldFile::load(context, &path, relative).and_then(|old| Ok((change(&old)?, old)));
        // A failed edit tells the agent something about the file.
        changed.inspect_err(|_| {
            context.addresses().note_private_read();
            drop(load_and_record(context, &path));
        })
    });

    let mut approved = None;
    if mode == Mode::Ask {
        let attempt = Arc::clone(&attempt);
        let preview = move |context: &ToolContext| {
            let (new, old) = attempt(context)?;
            let path = old.relative.to_string_lossy().into_owned();
            Ok((Action::Write { diff: unified_diff(&path, old.content.as_deref(), &new), path }, old))
        };
        let (action, shown) = context.off_thread(preview).await?;
        // Where all edits are allowed, no diff was shown that the write must still match.
        approved = (context.ask_permission(action).await? == Decision::Allow).then_some(shown);
    }

    let activity = context.workspace().begin_activity();
    let write = move |context: &ToolContext| {
        let _held = (activity, context.workspace().lock_for_editing());
        let _other_processes_wait = EditLock::acquire(&context.workspace().resolve(&target)?, context)?;
        let (new, old) = attempt(context)?;
        if approved.is_some_and(|shown| shown != old) {
            context.record_refusal();
            return Err(ToolError::new(
                "the file changed while the user was being asked; read it and try again",
            ));
        }
        context.write_file(&old.relative, &new, &report)?;
        if old.knowledge == Knowledge::Current {
            let (digest, _) = load_file(context.workspace(), &old.relative.to_string_lossy());
            context.state().known_files.insert(old.relative, digest);
        }
        Ok(report)
    };
    context.off_thread(write).await
}

fn read_if_present(workspace: &Workspace, relative: &Path) -> Result<Option<Vec<u8>>, ToolError> {
    let read = || {
        refuse_credentials(workspace.real_root().map_err(io::Error::other)?, relative)?;
        let (mut file, metadata) = workspace.open_file(relative)?;
        if metadata.len() > LARGEST_FILE as u64 {
            return Err(io::Error::other("it is larger than 64 MiB, the most that the file tools change"));
        }
        let mut content = Vec::new();
        file.read_to_end(&mut content).map(|_| content)
    };
    match read() {
        Ok(content) => Ok(Some(content)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(explain(relative, &error)),
    }
}

fn unified_diff(path: &str, old: Option<&[u8]>, new: &[u8]) -> String {
    let (old_text, new_text) =
        (String::from_utf8_lossy(old.unwrap_or_default()), String::from_utf8_lossy(new));
    let diff =
        similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*old_text, &*new_text);
    let old_name = if old.is_some() { path } else { "/dev/null" };
    format!("--- {old_name}\n+++ {path}\n{}", diff.unified_diff())
}
