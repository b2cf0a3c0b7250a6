//! Keeping a run's script as a command.

use std::path::{Path, PathBuf};

use super::{CommandScope, Commands, FOLDER, file, is_valid_name, naming_rule};
use crate::agent::tools::write_beneath;
use crate::frontend::Source;
use crate::harness::builtin_commands::Builtin;
use crate::run::{RunId, Runner, Status};

/// A command that is ready to be written.
pub struct Saving {
    run_id: RunId,
    /// The run's goal, or its script's name.
    title: String,
    /// Its file, as the user knows it.
    pub shown: PathBuf,
    /// The run's goal, unless the caller has better.
    pub description: Option<String>,
    script: String,
    root: PathBuf,
    relative: PathBuf,
}

impl Commands {
    /// Prepares to save the script of the first of `runs` in which nothing failed.
    pub fn saving_first_clean(
        &self,
        name: &str,
        scope: CommandScope,
        runner: &Runner,
        runs: impl IntoIterator<Item = RunId>,
    ) -> Result<Saving, String> {
        self.place_for(name, scope)?;
        let store = runner.store();
        let is_clean = |id: &RunId| store.summary(id).is_ok_and(|run| run.status == Status::Done);
        let is_of_package = |id: &RunId| {
            store.head(id).is_ok_and(|(_, script)| script.is_some_and(|script| script.revision.is_some()))
        };
        let id = runs.into_iter().find(|id| is_clean(id) && !is_of_package(id)).ok_or(
            "no script has run cleanly yet; run one first, or name any run with `kinflow save NAME --run RUN_ID`",
        )?;
        self.saving(name, scope, runner, id)
    }

    /// Prepares to save the script of a run, however that ended.
    pub fn saving(
        &self,
        name: &str,
        scope: CommandScope,
        runner: &Runner,
        run_id: RunId,
    ) -> Result<Saving, String> {
        let (root, relative) = self.place_for(name, scope)?;
        let (info, script) = runner.store().head(&run_id)?;
        let script = script.ok_or_else(|| format!("the stored script of run {run_id} is damaged"))?;
        if script.revision.is_some() {
            return Err(format!("run {run_id} is of a package, which has a name already"));
        }
        let script = script.source;
        if let Err(rejection) = runner.compile(Source::new(name, &script), true) {
            return Err(format!(
                "the script of run {run_id} has errors now, so it was not saved\n\n{rejection}"
            ));
        }
        let (title, description) = (info.title().to_owned(), info.goal);
        let shown = if scope == CommandScope::User { root.join(&relative) } else { relative.clone() };
        Ok(Saving { run_id, title, shown, description, script, root, relative })
    }

    /// The folder to trust, and the file's path below it. The user's own folder may be a symlink;
    /// a project's could point anywhere.
    fn place_for(&self, name: &str, scope: CommandScope) -> Result<(PathBuf, PathBuf), String> {
        if !is_valid_name(name) {
            return Err(format!("cannot save as {name:?}: {}", naming_rule()));
        }
        if Builtin::named(name).is_some() {
            return Err(format!("/{name} is built into `kinflow chat`; choose another name"));
        }
        let file = PathBuf::from(format!("{name}.md"));
        match (scope, &self.home) {
            (CommandScope::User, Some(home)) => Ok((home.join(FOLDER), file)),
            (CommandScope::User, None) => Err("there is no home folder: set HOME".to_owned()),
            _ => Ok((self.workspace.clone(), Path::new(FOLDER).join(file))),
        }
    }
}

impl Saving {
    /// The question to ask first, if writing would replace a file.
    pub fn overwrite_question(&self) -> Option<String> {
        let exists = self.root.join(&self.relative).symlink_metadata().is_ok();
        exists.then(|| format!("{} exists. Overwrite it?", self.shown.display()))
    }

    /// Writes the file, and says what was saved where.
    pub fn write(&self) -> Result<String, String> {
        let (text, shown) = (file::render(self.description.as_deref(), &self.script), self.shown.display());
        std::fs::create_dir_all(&self.root)
            .and_then(|()| write_beneath(&self.root, &self.relative, text.as_bytes()))
            .map_err(|error| format!("cannot write {shown}: {error}"))?;
        Ok(format!("saved the script of run {} ({}) to {shown}", self.run_id, self.title))
    }
}
