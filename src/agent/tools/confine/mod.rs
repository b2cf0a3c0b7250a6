//! Kernel confinement of commands.

#[cfg(target_os = "linux")]
mod linux;
mod policy;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod stand_in;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use tokio::process::Command;

#[cfg(target_os = "linux")]
use self::linux::Sandbox;
use self::policy::Policy;
#[cfg(not(target_os = "linux"))]
use self::seatbelt::Sandbox;
#[cfg(not(target_os = "linux"))]
pub(super) use self::seatbelt::is_absent_or_stand_in;
#[cfg(target_os = "linux")]
pub(super) use self::stand_in::is_absent_or_stand_in;
use super::{Supervised, ToolContext, ToolError, supervisor};

/// What a program may write, besides a private temp folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// No file and, since a request can write just as well, no network.
    Nothing,
    /// The workspace and what a commit needs, less their protected places.
    Workspace,
    /// A person approved it, and it runs as they would run it.
    Anything,
}

/// The means to start a program in the workspace. It must outlive the program.
pub(super) struct Confinement {
    sandbox: Option<Sandbox>,
    scratch: Arc<Scratch>,
    root: PathBuf,
}

impl Confinement {
    /// Unless the reach is [`Reach::Anything`], ask [`probe_confinement`] first.
    pub async fn prepare(reach: Reach, context: &ToolContext) -> Result<Self, ToolError> {
        let prepare = move |context: &ToolContext| {
            let root = context.workspace().real_root()?.to_owned();
            Self::prepare_now(reach, root, context)
                .map_err(|error| ToolError(format!("the command could not be prepared: {error}")))
        };
        context.off_thread(prepare).await
    }

    fn prepare_now(reach: Reach, root: PathBuf, context: &ToolContext) -> io::Result<Self> {
        let existing = context.notes().scratch.clone();
        let scratch = existing.map_or_else(|| Scratch::new().map(Arc::new), Ok)?;
        context.notes().scratch = Some(Arc::clone(&scratch));
        let policy = match reach {
            Reach::Nothing => Some(Policy::read_only(&root, &scratch)),
            Reach::Workspace => Some(Policy::editing(&root, &scratch, context.settings())?),
            Reach::Anything => None,
        };
        Ok(Self { sandbox: policy.as_ref().map(Sandbox::prepare).transpose()?, scratch, root })
    }

    /// A command for `program`, to be completed and handed to [`Self::spawn`].
    pub fn command(&self, program: &Path) -> Command {
        let mut command = match &self.sandbox {
            Some(sandbox) => sandbox.command(program).into(),
            None => Command::new(program),
        };
        command.current_dir(&self.root).env("PWD", &self.root).env("TMPDIR", self.scratch.temp_folder());
        command
    }

    pub fn spawn(&self, command: Command) -> io::Result<Supervised> {
        match &self.sandbox {
            Some(sandbox) => Supervised::launch(command, sandbox.launch()).map_err(Sandbox::explain),
            None => Supervised::spawn(command),
        }
    }
}

/// One agent's private folder, removed when the agent and its commands are gone.
pub(super) struct Scratch {
    _owner: tempfile::TempDir,
    real: PathBuf,
}

impl Scratch {
    fn new() -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let private = std::fs::Permissions::from_mode(0o700);
        let owner = tempfile::Builder::new().prefix("kinflow-").permissions(private).tempdir()?;
        let scratch = Self { real: owner.path().canonicalize()?, _owner: owner };
        std::fs::create_dir(scratch.temp_folder())?;
        std::fs::create_dir(scratch.ignored_folder())?;
        std::fs::write(scratch.ignored_folder().join(".gitignore"), "*\n")?;
        Ok(scratch)
    }

    /// The commands' `TMPDIR`.
    fn temp_folder(&self) -> PathBuf {
        self.real.join("tmp")
    }

    /// Shown in place of a protected folder that does not exist. `git clean` and `git stash -u`
    /// would fail on an empty folder that they cannot remove, but leave an ignored one alone.
    fn ignored_folder(&self) -> PathBuf {
        self.real.join("ignored")
    }
}

/// What confines commands on this machine, or why nothing can and how to change that. The first
/// call runs a confined command, and blocks for a few milliseconds.
pub fn probe_confinement() -> Result<&'static str, &'static str> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let attempt = || -> io::Result<()> {
        let scratch = Scratch::new()?;
        let sandbox = Sandbox::prepare(&Policy::read_only(&scratch.temp_folder(), &scratch))?;
        let mut command = sandbox.command(Path::new("/bin/sh"));
        command
            .args(["-c", ": > writable && ! (: > ../read-only)"])
            .env_clear()
            .current_dir(scratch.temp_folder());
        let _lifeline = supervisor::attach(&mut command, sandbox.launch())?;
        let status = command.stdin(Stdio::null()).stderr(Stdio::null()).status().map_err(Sandbox::explain)?;
        if status.success() {
            Ok(())
        } else {
            Err(io::Error::other(format!("a trial command ended with {status}")))
        }
    };
    match OUTCOME.get_or_init(|| attempt().map_err(|error| error.to_string())) {
        Ok(()) => Ok(Sandbox::NAME),
        Err(reason) => Err(reason),
    }
}
