//! Running the `git` program, so that it starts no hook, asks nothing, and never runs an agent's
//! code unconfined.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;

use super::config::{self, ProgramSettings};
use super::{GitError, ObjectId, Repository, Result};

/// `PATH` without its relative folders, which would lead into the checkout.
static SEARCH_PATH: LazyLock<OsString> = LazyLock::new(|| {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths(std::env::split_paths(&path).filter(|folder| folder.is_absolute())).unwrap_or(path)
});

const FIXED_SETTINGS: [(&str, &str); 5] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.ignoreStat", "false"),
    ("submodule.recurse", "false"),
    ("color.ui", "false"),
];

const UPKEEP_SETTINGS: [(&str, &str); 5] = [
    // A commit would start git's upkeep in the background, to be killed with its locks held.
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // A confined `git gc` cannot write the logs of other worktrees, and finds their folders hidden.
    ("gc.reflogExpire", "never"),
    ("gc.reflogExpireUnreachable", "never"),
    ("gc.worktreePruneExpire", "never"),
];

/// What a command does with the checkout's files, and so whether it runs filters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FileAccess {
    None,
    /// It reads them, and writes nothing anywhere.
    Compare,
    /// It writes them, or stores them in the repository.
    Convert,
}

/// One run of `git`, being put together.
pub(super) struct GitCommand<'a> {
    repository: &'a Repository,
    arguments: Vec<OsString>,
    settings: Vec<(String, String)>,
    access: FileAccess,
    index: Option<&'a Path>,
    input: Vec<u8>,
}

impl Repository {
    /// `words` are split at spaces.
    pub(super) fn git(&self, words: &str) -> GitCommand<'_> {
        GitCommand {
            repository: self,
            arguments: words.split(' ').map(OsString::from).collect(),
            settings: Vec::new(),
            access: FileAccess::None,
            index: None,
            input: Vec::new(),
        }
    }

    /// The program is asked, since libgit2 does not follow every include.
    fn program_settings(&self) -> Result<&ProgramSettings> {
        if let Some(settings) = self.program_settings.get() {
            return Ok(settings);
        }
        let mut command = Command::new(program_path()?);
        self.point_at_repository(&mut command);
        let output = command.args(["config", "-z", "--get-regexp", config::PATTERN]).output();
        let output = output.map_err(GitError::NotStarted)?;
        // 1 means that nothing matched.
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(failure(&output.stderr));
        }
        Ok(self.program_settings.get_or_init(|| ProgramSettings::parse(&output.stdout, self.folder())))
    }

    fn point_at_repository(&self, command: &mut Command) {
        prepare_environment(command);
        command.env("PATH", &*SEARCH_PATH).current_dir(self.folder()).stdin(Stdio::null());
        for variable in ["GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_ICASE_PATHSPECS"] {
            command.env_remove(variable);
        }
        command.arg("--git-dir").arg(self.git_folder()).arg("--no-optional-locks");
    }
}

impl<'a> GitCommand<'a> {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn ids(self, ids: impl IntoIterator<Item = ObjectId>) -> Self {
        self.args(ids.into_iter().map(String::from))
    }

    pub fn setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    pub fn comparing_files(self) -> Self {
        Self { access: FileAccess::Compare, ..self }
    }

    pub fn converting_files(self) -> Self {
        Self { access: FileAccess::Convert, ..self }
    }

    /// In place of the checkout's own index.
    pub fn with_index(self, index: &'a Path) -> Self {
        Self { index: Some(index), ..self }.setting("core.splitIndex", "false")
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn run(self) -> Result<()> {
        self.output().map(drop)
    }

    pub fn output(self) -> Result<Vec<u8>> {
        self.output_up_to(usize::MAX)
    }

    /// The output without the end of its last line.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output()?).trim_end_matches('\n').to_owned())
    }

    /// The program is stopped once it has printed `limit` bytes.
    pub fn output_up_to(mut self, limit: usize) -> Result<Vec<u8>> {
        let (mut command, _confinement) = self.command()?;
        if !self.input.is_empty() {
            command.stdin(Stdio::piped());
        }
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        exchange(child.map_err(GitError::NotStarted)?, &self.input, limit)
    }

    fn command(&mut self) -> Result<(Command, Option<Box<dyn Send>>)> {
        let (repository, program) = (self.repository, program_path()?);
        let ProgramSettings { doubtful_filters, scripts_in_checkout } = repository.program_settings()?;
        self.settings.extend(scripts_in_checkout.iter().map(|key| (key.clone(), String::new())));
        let (mut command, mut confinement) = (Command::new(&program), None);
        if self.access == FileAccess::None {
            // Even writing an index runs them, on the files whose times say too little.
            self.replace_filters(doubtful_filters, "", "false");
        } else if !doubtful_filters.is_empty() {
            match (repository.confine)(&program, repository.folder(), self.access == FileAccess::Convert) {
                Ok((confined, guard)) => (command, confinement) = (confined, Some(guard)),
                // git then fails only if a file really has such a filter.
                Err(reason) => self.replace_filters(doubtful_filters, &refusal(&reason), "true"),
            }
        }
        repository.point_at_repository(&mut command);
        let settings = self.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        add_settings(&mut command, FIXED_SETTINGS.into_iter().chain(settings));
        command.envs(self.index.map(|index| ("GIT_INDEX_FILE", index))).args(&self.arguments);
        Ok((command, confinement))
    }

    fn replace_filters(&mut self, names: &[String], command: &str, required: &str) {
        for name in names {
            let settings =
                [("clean", command), ("smudge", command), ("process", command), ("required", required)];
            self.settings.extend(settings.map(|(key, value)| (format!("filter.{name}.{key}"), value.into())));
        }
    }
}

/// A filter that says why it does not run.
fn refusal(reason: &io::Error) -> String {
    let message = format!("a git filter could run an agent's code, and cannot be confined here: {reason}");
    format!("echo {} >&2; exit 1", shlex::try_quote(&message).unwrap_or_default())
}

fn exchange(mut child: Child, input: &[u8], limit: usize) -> Result<Vec<u8>> {
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut output, mut said) = (Vec::new(), Vec::new());
    let read = thread::scope(|scope| {
        if let Some(mut stdin) = stdin {
            // If git stops reading, it says why.
            scope.spawn(move || stdin.write_all(input));
        }
        scope.spawn(|| stderr.map(|mut stderr| stderr.read_to_end(&mut said)));
        stdout.map(|stdout| stdout.take(limit as u64).read_to_end(&mut output))
    });
    let status = child.wait()?;
    read.transpose()?;
    match () {
        () if status.success() || output.len() == limit => Ok(output),
        () if said.is_empty() => Err(GitError::Failed { said: format!("git ended with {status}") }),
        () => Err(failure(&said)),
    }
}

fn failure(said: &[u8]) -> GitError {
    let said = String::from_utf8_lossy(&said[..said.len().min(4000)]);
    let words: Vec<_> =
        said.split_whitespace().filter(|word| !matches!(*word, "error:" | "fatal:")).collect();
    GitError::Failed { said: words.join(" ") }
}

pub(super) fn program_path() -> Result<PathBuf> {
    static FOUND: LazyLock<which::Result<PathBuf>> =
        LazyLock::new(|| which::which_in("git", Some(&*SEARCH_PATH), "/"));
    FOUND.clone().map_err(|_| GitError::NotStarted(io::Error::other("it is not on PATH")))
}

/// What `git --version` says.
pub(crate) fn program_version() -> Result<String> {
    let output = Command::new(program_path()?).arg("--version").output().map_err(GitError::NotStarted)?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Sets the environment of a command that may run git.
pub(crate) fn prepare_environment(command: &mut Command) {
    // A git hook that starts kinflow passes these on. They would point at the user's own index.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"] {
        command.env_remove(variable);
    }
    command.env("GIT_TERMINAL_PROMPT", "0");
    add_settings(command, UPKEEP_SETTINGS);
}

/// Returns how many settings the environment holds now. Unlike `-c`, it takes a key that holds `=`.
pub(super) fn add_settings<'a>(
    command: &mut Command,
    settings: impl IntoIterator<Item = (&'a str, impl AsRef<OsStr>)>,
) -> u32 {
    const COUNT: &str = "GIT_CONFIG_COUNT";
    let own =
        command.get_envs().find(|(name, _)| *name == COUNT).map(|(_, count)| count.map(OsStr::to_owned));
    let count = own.unwrap_or_else(|| std::env::var_os(COUNT));
    let mut count = count.and_then(|count| count.to_str()?.parse::<u16>().ok()).map_or(0, u32::from);
    for (key, value) in settings {
        command.env(format!("GIT_CONFIG_KEY_{count}"), key).env(format!("GIT_CONFIG_VALUE_{count}"), value);
        count += 1;
    }
    command.env(COUNT, count.to_string());
    count
}
