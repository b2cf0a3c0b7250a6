//! Commands: workflows and prompts that go by a name, from the project, the user or the binary.

mod file;
mod line;
mod save;

use std::collections::BTreeSet;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use self::file::FileProblem;
use crate::frontend::{Source, WorkflowParameter, declared_parameters, nearest, suggestion};
use crate::run::{Packages, ScriptResolver};

pub(super) use line::{split_command, split_parameters};
pub(super) use save::SaveError;

const FOLDER: &str = ".kin/commands";
const LONGEST_NAME: usize = 64;
const NAMING_RULE: &str =
    "a command's name has up to 64 letters, digits, `-` and `_`, a letter or digit first";

/// The first line of each is a docstring that describes it.
const BUNDLED: [(&str, &str); 8] = [
    ("critique", include_str!("../../../workflows/critique.py")),
    ("deep-research", include_str!("../../../workflows/deep-research.py")),
    ("fix", include_str!("../../../workflows/fix.py")),
    ("migrate", include_str!("../../../workflows/migrate.py")),
    ("research", include_str!("../../../workflows/research.py")),
    ("review-branch", include_str!("../../../workflows/review-branch.py")),
    ("revise", include_str!("../../../workflows/revise.py")),
    ("security-review", include_str!("../../../workflows/security-review.py")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandScope {
    Project,
    User,
    Bundled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandKind {
    Workflow,
    /// A message for the model, in which `$ARGUMENTS` stands for the text after the name.
    Prompt,
}

#[derive(Clone, Debug)]
pub struct SavedCommand {
    pub description: String,
    pub kind: CommandKind,
    /// The body, on the lines that it has in its file.
    pub source: Source,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("there is no command `{name}`; {advice}")]
    Unknown { name: String, advice: String },
    #[error("cannot use {file}: {problem}")]
    Broken { file: String, problem: FileProblem },
    #[error("rename the file: {NAMING_RULE}")]
    Misnamed,
    #[error(
        "{0} is a prompt, for `kinflow chat`; if it holds a script, put `kind: workflow` in its front matter"
    )]
    IsPrompt(String),
}

/// Where a name leads.
#[derive(Clone, Debug)]
pub struct FoundCommand {
    pub name: String,
    pub scope: CommandScope,
    /// None for a bundled one.
    pub path: Option<PathBuf>,
    /// A broken file keeps its name, so that another script never runs in its place.
    pub command: Result<SavedCommand, CommandError>,
}

/// The commands that a workspace can name: the project's, over the user's, over the bundled ones.
/// Files are read when they are asked for, so a new one needs no restart.
#[derive(Clone, Debug)]
pub struct Commands {
    workspace: PathBuf,
    home: Option<PathBuf>,
}

impl Commands {
    pub fn new(workspace: &Path, home: Option<&Path>) -> Self {
        Self { workspace: workspace.to_owned(), home: home.map(Path::to_owned) }
    }

    pub fn find(&self, name: &str) -> Option<FoundCommand> {
        if !is_valid_name(name) {
            return None;
        }
        let found = |scope, path, command| FoundCommand { name: name.to_owned(), scope, path, command };
        for (scope, folder, shown) in self.folders() {
            let file = format!("{name}.md");
            let path = folder.join(&file);
            let error = path.symlink_metadata().err().map(|error| error.kind());
            if !matches!(error, Some(ErrorKind::NotFound | ErrorKind::NotADirectory)) {
                let command = SavedCommand::read(&path, &shown.join(file));
                return Some(found(scope, Some(path), command));
            }
        }
        let (_, script) = BUNDLED.iter().find(|(bundled, _)| *bundled == name)?;
        let description = file::docstring_summary(script).unwrap_or_default();
        let command =
            SavedCommand { description, kind: CommandKind::Workflow, source: Source::new(name, script) };
        Some(found(CommandScope::Bundled, None, Ok(command)))
    }

    /// The error names the commands, since a model cannot run `kinflow list`.
    pub fn get(&self, name: &str) -> Result<SavedCommand, CommandError> {
        let Some(found) = self.find(name) else {
            let names = self.names();
            let advice = suggestion(name, names.iter().map(String::as_str), "there are");
            return Err(CommandError::Unknown { name: super::headline(name, LONGEST_NAME), advice });
        };
        found.command
    }

    pub fn script(&self, name: &str) -> Result<Source, CommandError> {
        self.get(name)?.script()
    }

    /// For a script's `workflow(name)`.
    pub fn into_resolver(self) -> ScriptResolver {
        Arc::new(move |name| self.script(name).map_err(|error| error.to_string()))
    }

    /// By name, without those that another hides. Then the files that no name leads to.
    pub fn all(&self) -> Vec<FoundCommand> {
        let misnamed = self.files().filter(|(_, name, _)| !is_valid_name(name)).map(|(scope, name, path)| {
            FoundCommand { name, scope, path: Some(path), command: Err(CommandError::Misnamed) }
        });
        self.names().iter().filter_map(|name| self.find(name)).chain(misnamed).collect()
    }

    /// What to tell someone who asked for a name that no command or package has.
    pub fn advice_for(&self, unknown: &str) -> String {
        let mut names = self.names();
        let packages = Packages::new(&self.workspace, self.home.as_deref()).list();
        names.extend(packages.into_iter().map(|package| package.name));
        match nearest(unknown, names.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "`kinflow list` shows the names".to_owned(),
        }
    }

    fn names(&self) -> BTreeSet<String> {
        let saved = self.files().map(|(_, name, _)| name).filter(|name| is_valid_name(name));
        saved.chain(BUNDLED.map(|(name, _)| name.to_owned())).collect()
    }

    /// Each Markdown file that is meant as a command, with its name.
    fn files(&self) -> impl Iterator<Item = (CommandScope, String, PathBuf)> {
        self.folders().flat_map(|(scope, folder, _)| {
            std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(move |file| {
                let name = file.file_name().to_string_lossy().strip_suffix(".md")?.to_owned();
                let is_meant = !name.starts_with('.') && !name.eq_ignore_ascii_case("readme");
                is_meant.then(|| (scope, name, file.path()))
            })
        })
    }

    /// Each with the path to show for it, the nearest first. A project reaches up to the root of
    /// its repository and no further, since anyone may own a folder above that.
    fn folders(&self) -> impl Iterator<Item = (CommandScope, PathBuf, PathBuf)> {
        let mut below_home =
            self.workspace.ancestors().take_while(|folder| Some(*folder) != self.home.as_deref());
        let levels_to_root = below_home.position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let project = self.workspace.ancestors().zip(0..=levels_to_root).map(|(folder, levels)| {
            (CommandScope::Project, folder.join(FOLDER), Path::new(&"../".repeat(levels)).join(FOLDER))
        });
        project.chain(self.home.iter().map(|home| (CommandScope::User, home.join(FOLDER), home.join(FOLDER))))
    }
}

impl SavedCommand {
    /// The script of a workflow command.
    pub fn script(self) -> Result<Source, CommandError> {
        match self.kind {
            CommandKind::Workflow => Ok(self.source),
            CommandKind::Prompt => Err(CommandError::IsPrompt(self.source.name().to_owned())),
        }
    }

    /// It parses the script.
    pub fn parameters(&self) -> Vec<WorkflowParameter> {
        match self.kind {
            CommandKind::Workflow => declared_parameters(&self.source),
            CommandKind::Prompt => Vec::new(),
        }
    }

    /// The message that a prompt command sends.
    pub(super) fn prompt_with(&self, text: &str) -> String {
        let body = self.source.text().trim();
        match body.contains("$ARGUMENTS") || text.is_empty() {
            true => body.replace("$ARGUMENTS", text),
            false => format!("{body}\n\n{text}"),
        }
    }
}

impl fmt::Display for CommandScope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Project => "project",
            Self::User => "user",
            Self::Bundled => "bundled",
        })
    }
}

fn is_valid_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
