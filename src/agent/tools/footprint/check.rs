//! Whether what a step read still holds. All of it blocks on the disk.

use std::cell::LazyCell;
use std::fmt;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::history::{Author, GIT_STATE};
use super::{ChangeTracker, Footprint, digest};
use crate::agent::Profiles;
use crate::agent::tools::setup::setup_state;
use crate::agent::tools::workspace::{
    ANY_RUNS_ARTIFACTS, FILE_READ, PROFILE_USED, SETUP, UNSEEN_READS, WORKERS_MODE,
};
use crate::agent::tools::{Mode, ToolSettings, Workspace, builtin, summarize_call, whole_workspace};
use crate::git::FileVersion;

/// Why a recorded answer cannot be replayed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Staleness {
    Untracked,
    /// Something was refused under this mode, and the run now has another.
    RefusedUnder(Mode),
    /// Something was refused for want of anyone to ask, and now there is someone.
    Unasked,
    /// Names the first thing read that differs now.
    Changed(String),
    /// It may have read any file, and these differ now.
    FilesChanged(Vec<PathBuf>),
}

impl fmt::Display for Staleness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Untracked => formatter.write_str("it changed something, and its record does not say what"),
            Self::RefusedUnder(mode) => write!(formatter, "it was refused something under --mode {mode}"),
            Self::Unasked => formatter.write_str("it was refused something that can now be asked for"),
            Self::Changed(what) => write!(formatter, "{what} changed"),
            Self::FilesChanged(files) => {
                write!(formatter, "its commands may have read any file, and {} changed", named_files(files))
            }
        }
    }
}

/// The first few of these paths, for a message.
pub fn named_files<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    const SHOWN: usize = 10;
    let mut paths = paths.into_iter();
    let name = |path: &PathBuf| {
        if path == Path::new(GIT_STATE) { "git's refs or index".into() } else { path.display().to_string() }
    };
    let shown = paths.by_ref().take(SHOWN).map(name).collect::<Vec<_>>().join(", ");
    match paths.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// One step's reads, about to be judged.
pub struct ReadCheck<'a> {
    pub workspace: &'a Workspace,
    pub settings: &'a ToolSettings,
    pub cancel: &'a CancellationToken,
    pub footprint: &'a Footprint,
    /// All that its tools told it. It is asked for only if a search gives another result now.
    pub tool_results: &'a dyn Fn() -> String,
}

impl ReadCheck<'_> {
    /// Judges a step that worked in the workspace itself by the files as they were before the changes
    /// that are still to come: those of the steps that `is_ahead` accepts and, with `merges`, of merges.
    pub fn in_workspace(&self, is_ahead: &dyn Fn(&str) -> bool, merges: bool) -> Result<(), Staleness> {
        self.check_conditions()?;
        let is_ahead = &|author: &Author| is_still_to_come(author, is_ahead, merges);
        let told = LazyCell::new(self.tool_results);
        self.check_reads(|read, then| {
            let (then, version) =
                then.split_once(' ').map_or((then, None), |(then, version)| (then, Some(version)));
            if self.workspace.current_digest(read, self.cancel) == then {
                return true;
            }
            let Some(tracker) = self.workspace.tracker() else { return false };
            match (read.split_once(':').unwrap_or((read, "")), version) {
                ((FILE_READ, path), Some(version)) => {
                    let (version, _) =
                        (FileVersion::try_from(version.to_owned()).ok(), self.workspace.observe(path));
                    let had =
                        |path: PathBuf| tracker.read(|history| history.had_before(&path, version, is_ahead));
                    self.workspace.resolve(path).is_ok_and(had)
                }
                ((FILE_READ | PROFILE_USED | UNSEEN_READS | WORKERS_MODE, _), _) => false,
                ((tool, arguments), _) => {
                    let Some(at) = self.footprint.more.as_ref().and_then(|details| details.looked_at) else {
                        return false;
                    };
                    let Some((excused, changed)) = self.changed_since(tracker, at, is_ahead) else {
                        return false;
                    };
                    let bears = self.bearing_on(tool, arguments, &told);
                    excused.iter().any(&bears) && !changed.iter().any(&bears)
                }
            }
        })
    }

    /// Judges the reads of a step's commands, as [`Self::in_workspace`] does those of its tools.
    pub fn unseen_in_workspace(
        &self,
        is_ahead: &dyn Fn(&str) -> bool,
        merges: bool,
    ) -> Result<(), Staleness> {
        let Some(details) = self.footprint.more.as_deref() else { return Ok(()) };
        let Some((at, tracker)) = details.ran_at.zip(self.workspace.tracker()) else { return Ok(()) };
        let changes = self.changed_since(tracker, at, &|author| is_still_to_come(author, is_ahead, merges));
        let (_, mut changed) = changes.ok_or_else(|| Staleness::Changed(describe(UNSEEN_READS)))?;
        changed.retain(|path| details.used_git || path != Path::new(GIT_STATE));
        if changed.is_empty() { Ok(()) } else { Err(Staleness::FilesChanged(changed)) }
    }

    /// Judges a step that worked in a worktree, given the files in which a new one would differ.
    pub fn in_worktree(&self, changed: &[PathBuf]) -> Result<(), Staleness> {
        self.check_conditions()?;
        let told = LazyCell::new(self.tool_results);
        self.check_reads(|read, then| match read.split_once(':').unwrap_or((read, "")) {
            (PROFILE_USED | WORKERS_MODE, _) => self.workspace.current_digest(read, self.cancel) == then,
            _ if changed.is_empty() => true,
            (UNSEEN_READS, _) => false,
            (FILE_READ, path) => {
                let real = self.workspace.resolve(path).unwrap_or_else(|_| path.into());
                // An absolute path leads into the worktree, so only its end can be compared.
                !changed.iter().any(|file| *file == real || real.is_absolute() && real.ends_with(file))
            }
            (tool, arguments) => !changed.iter().any(self.bearing_on(tool, arguments, &told)),
        })
    }

    /// What holds or not wherever the step worked, and whatever has become of its files.
    pub fn check_conditions(&self) -> Result<(), Staleness> {
        if self.footprint.has_untracked_effect() {
            return Err(Staleness::Untracked);
        }
        if let Some(refused) = self.footprint.refused.filter(|&refused| refused != self.settings.mode) {
            return Err(Staleness::RefusedUnder(refused));
        }
        if self.footprint.unasked().is_some() && self.settings.gate.has_approver() {
            return Err(Staleness::Unasked);
        }
        Ok(())
    }

    fn check_reads(&self, holds: impl Fn(&str, &str) -> bool) -> Result<(), Staleness> {
        let holds = |(read, then): &&(String, String)| match read.split_once(':') {
            Some((SETUP, subject)) => digest(setup_state(subject, self.settings, self.workspace)) == *then,
            _ => holds(read, then),
        };
        let stale = self.footprint.reads.iter().find(|read| !holds(read));
        stale.map_or(Ok(()), |(read, _)| Err(Staleness::Changed(describe(read))))
    }

    /// None if not all changes since then are known.
    fn changed_since(
        &self,
        tracker: &ChangeTracker,
        at: u64,
        is_ahead: &dyn Fn(&Author) -> bool,
    ) -> Option<(Vec<PathBuf>, Vec<PathBuf>)> {
        if !tracker.read(|history| history.is_listed) {
            return None;
        }
        if self.workspace.take_need_for_scan() {
            tracker.refresh(self.cancel).ok()?;
        }
        let owned = |paths: Vec<&Path>| paths.into_iter().map(Path::to_owned).collect();
        tracker.read(|history| {
            let (excused, changed) = history.changed_since(at, is_ahead);
            Some((owned(excused), owned(changed)))
        })
    }

    /// A search cannot be made again on files that are no longer there. But a file bears on its result
    /// only if the result names it, then or now.
    fn bearing_on<'t>(
        &self,
        tool: &'t str,
        arguments: &'t str,
        told: &'t str,
    ) -> impl Fn(&PathBuf) -> bool + use<'t> {
        let now =
            builtin::look_again(self.workspace, tool, &self.workspace.with_run_id(arguments), self.cancel);
        let now = now.map(|result| result.unwrap_or_else(|error| error.to_string()));
        move |path| {
            let Some(now) = &now else { return true };
            if path == Path::new(GIT_STATE) {
                return tool == "git";
            }
            // A listing shows a file in a subfolder as that subfolder.
            let names = path.iter().rev().take(if tool == "ls" { usize::MAX } else { 1 });
            names
                .map(|name| name.to_string_lossy())
                .any(|name| [now, told, arguments].iter().any(|text| text.contains(&*name)))
        }
    }
}

fn is_still_to_come(author: &Author, is_ahead: &dyn Fn(&str) -> bool, merges: bool) -> bool {
    match author {
        Author::Outside => false,
        Author::Merge => merges,
        Author::Steps(steps) | Author::AnyOf(steps) => steps.iter().any(|step| is_ahead(step)),
    }
}

impl Workspace {
    /// Whether these reads hold of the files just as they are now.
    #[cfg(any(test, feature = "temporal"))]
    pub fn check(&self, footprint: &Footprint, mode: Mode) -> Result<(), Staleness> {
        let (settings, cancel) =
            (&ToolSettings { mode, ..ToolSettings::default() }, &CancellationToken::new());
        let check = ReadCheck { workspace: self, settings, cancel, footprint, tool_results: &String::new };
        check.in_workspace(&|_| false, false)
    }

    /// One digest of everything that a program could read here.
    #[cfg(feature = "temporal")]
    pub fn whole_digest(&self) -> String {
        whole_workspace::current_digest(self, &CancellationToken::new())
    }

    /// The digest that a read would have now. It is remembered until [`Self::forget_digests`].
    pub(in crate::agent::tools) fn current_digest(&self, read: &str, cancel: &CancellationToken) -> String {
        let read = self.with_run_id(read);
        let compute = || match read.split_once(':').unwrap_or((&read, "")) {
            (FILE_READ, path) => builtin::load_file(self, path).0,
            (UNSEEN_READS, _) => whole_workspace::current_digest(self, cancel),
            (PROFILE_USED, subject) => self.digest_of_profile(subject).unwrap_or_default(),
            (tool, arguments) => builtin::look_again(self, tool, arguments, cancel)
                .map(|result| self.digest_of_result(result.as_deref()))
                .unwrap_or_default(),
        };
        // Any `publish` may change an artifact, and must not cost the other digests.
        if read.contains(".kin/artifacts") {
            return compute();
        }
        let digest = self.remembered_digest(&read).get_or_init(compute).clone();
        if cancel.is_cancelled() {
            self.forget_digests();
        }
        digest
    }

    fn digest_of_profile(&self, subject: &str) -> Option<String> {
        let (name, home) = subject.split_once(':')?;
        let profiles = Profiles::discover(self.root(), (!home.is_empty()).then_some(Path::new(home)));
        Some(digest(profiles.get(Some(name)).ok()?.digest()))
    }
}

fn describe(read: &str) -> String {
    match read.split_once(':').unwrap_or((read, "")) {
        (FILE_READ, path) => match path.split_once(ANY_RUNS_ARTIFACTS) {
            Some((_, name)) => format!("artifact {}", name.trim_start_matches('/')),
            None => path.to_owned(),
        },
        (UNSEEN_READS, _) => "its reads could not be seen, and the workspace".to_owned(),
        (PROFILE_USED, subject) => format!("the profile {}", subject.split(':').next().unwrap_or_default()),
        (SETUP, subject) => match subject.split_once(':') {
            Some(("tool", name)) => format!("whether the tool {name} can be used"),
            Some(("host", host)) => format!("whether the host {host} is allowed"),
            Some(("mcp", server)) => format!("the MCP server {server}"),
            _ => format!("the set-up of {subject}"),
        },
        (WORKERS_MODE, _) => "a worker refused it something, and the workers' mode may have".to_owned(),
        (tool, arguments) => {
            let arguments = serde_json::from_str(arguments).unwrap_or_default();
            format!("the result of `{}`", summarize_call(tool, &arguments))
        }
    }
}
