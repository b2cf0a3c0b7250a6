//! Keeping a script as a command.

use std::io;
use std::path::{Path, PathBuf};

use super::{CommandScope, Commands, FOLDER, NAMING_RULE, file, is_valid_name};
use crate::agent::tools::write_beneath;
use crate::frontend::Source;
use crate::harness::builtin_commands::Builtin;
use crate::run::{Rejection, RunId, Runner, Status, StoreError};

/// A command that is ready to be written.
pub struct UnsavedCommand {
    /// Where its script comes from, such as `the script of run ID (review.py)`.
    origin: String,
    /// Its file, as the user knows it.
    pub shown: PathBuf,
    /// The run's goal or the file's docstring, unless the caller has better.
    pub description: Option<String>,
    script: String,
    root: PathBuf,
    relative: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SaveError {
    #[error("cannot save as {0:?}: {NAMING_RULE}")]
    BadName(String),
    #[error("/{0} is built into `kinflow chat`; choose another name")]
    BuiltIn(String),
    #[error("there is no home folder: set HOME")]
    NoHome,
    #[error(
        "no script has run cleanly yet; run one first, name a file with `kinflow save NAME FILE`, or name any run \
         with `kinflow save NAME --run RUN_ID`"
    )]
    NoCleanRun,
    #[error("the stored script of run {0} is damaged")]
    Damaged(RunId),
    #[error("run {0} is of a package, which has a name already")]
    OfPackage(RunId),
    #[error("{origin} has errors now, so it was not saved\n\n{rejection}")]
    Rejected { origin: String, rejection: Box<Rejection> },
    #[error("cannot write {}: {source}", path.display())]
    NotWritten { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A valid name, and where its file goes.
pub struct Destination<'a> {
    name: &'a str,
    scope: CommandScope,
    /// The folder to trust. The user's own may be a symlink; a project's could point anywhere.
    root: PathBuf,
    relative: PathBuf,
}

impl Commands {
    pub fn destination<'a>(&self, name: &'a str, scope: CommandScope) -> Result<Destination<'a>, SaveError> {
        if !is_valid_name(name) {
            return Err(SaveError::BadName(name.to_owned()));
        }
        if Builtin::named(name).is_some() {
            return Err(SaveError::BuiltIn(name.to_owned()));
        }
        let file = PathBuf::from(format!("{name}.md"));
        let (root, relative) = match scope {
            CommandScope::User => (self.home.as_ref().ok_or(SaveError::NoHome)?.join(FOLDER), file),
            _ => (self.workspace.clone(), Path::new(FOLDER).join(file)),
        };
        Ok(Destination { name, scope, root, relative })
    }
}

impl Destination<'_> {
    /// For the script of the first of `runs` in which nothing failed.
    pub fn for_first_clean_run(
        self,
        runner: &Runner,
        runs: impl IntoIterator<Item = RunId>,
    ) -> Result<UnsavedCommand, SaveError> {
        let store = runner.store();
        let is_clean = |id: &RunId| store.summary(id).is_ok_and(|run| run.status == Status::Done);
        let is_of_package = |id: &RunId| {
            store.head(id).is_ok_and(|(_, script)| script.is_some_and(|script| script.revision.is_some()))
        };
        let id = runs.into_iter().find(|id| is_clean(id) && !is_of_package(id));
        self.for_run(runner, id.ok_or(SaveError::NoCleanRun)?)
    }

    /// For the script of a run, however that ended.
    pub fn for_run(self, runner: &Runner, id: RunId) -> Result<UnsavedCommand, SaveError> {
        let (info, script) = runner.store().head(&id)?;
        let Some(script) = script else { return Err(SaveError::Damaged(id)) };
        if script.revision.is_some() {
            return Err(SaveError::OfPackage(id));
        }
        let origin = format!("the script of run {id} ({})", info.title());
        self.checked(runner, Source::new(script.name, &script.source), origin, info.goal)
    }

    pub fn for_file(self, runner: &Runner, source: Source) -> Result<UnsavedCommand, SaveError> {
        let (origin, description) = (source.name().to_owned(), file::docstring_summary(source.text()));
        self.checked(runner, source, origin, description)
    }

    /// The script is checked as it will be once saved, when a call of its new name is a cycle.
    fn checked(
        self,
        runner: &Runner,
        source: Source,
        origin: String,
        description: Option<String>,
    ) -> Result<UnsavedCommand, SaveError> {
        let Self { name, scope, root, relative } = self;
        let (mut runner, own_name, own_source) = (runner.clone(), name.to_owned(), source.clone());
        let others = runner.settings.saved.take();
        runner.settings.saved = others.map(|others| {
            std::sync::Arc::new(
                move |name: &str| if name == own_name { Ok(own_source.clone()) } else { others(name) },
            ) as _
        });
        let script = source.text().to_owned();
        if let Err(rejection) = runner.compile(source, true) {
            return Err(SaveError::Rejected { origin, rejection: rejection.into() });
        }
        let shown = if scope == CommandScope::User { root.join(&relative) } else { relative.clone() };
        Ok(UnsavedCommand { origin, shown, description, script, root, relative })
    }
}

impl UnsavedCommand {
    /// The question to ask first, if writing would replace a file.
    pub fn overwrite_question(&self) -> Option<String> {
        let exists = self.root.join(&self.relative).symlink_metadata().is_ok();
        exists.then(|| format!("{} exists. Overwrite it?", self.shown.display()))
    }

    /// Writes the file, and says what was saved where.
    pub fn write(&self) -> Result<String, SaveError> {
        let text = file::render(self.description.as_deref(), &self.script);
        std::fs::create_dir_all(&self.root)
            .and_then(|()| write_beneath(&self.root, &self.relative, text.as_bytes()))
            .map_err(|source| SaveError::NotWritten { path: self.shown.clone(), source })?;
        Ok(format!("saved {} to {}", self.origin, self.shown.display()))
    }
}
