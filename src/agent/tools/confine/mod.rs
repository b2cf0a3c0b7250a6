//! Kernel confinement of commands.

#[cfg(target_os = "linux")]
mod linux;
mod policy;
mod scratch;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod stand_in;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

#[cfg(target_os = "linux")]
use self::linux::Sandbox;
use self::policy::Policy;
pub(super) use self::scratch::Scratch;
#[cfg(not(target_os = "linux"))]
use self::seatbelt::Sandbox;
#[cfg(not(target_os = "linux"))]
pub(super) use self::seatbelt::is_absent_or_stand_in;
#[cfg(target_os = "linux")]
pub(super) use self::stand_in::is_absent_or_stand_in;
use super::credentials::hide_credential_variables;
use super::protected::ProtectedPlaces;
use super::{Supervised, ToolContext, ToolError, ToolSettings, supervisor};

/// What a program may write, besides a private temp folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteScope {
    /// No file and, since a request can write just as well, no network.
    Nothing,
    /// The workspace and what a commit needs, less their protected places.
    Workspace,
    /// A person approved it, and it runs as they would run it.
    Unconfined,
}

/// The means to start a program in a folder. It must outlive the program.
pub(super) struct Confinement {
    sandbox: Option<Sandbox>,
    scratch: Arc<Scratch>,
    root: PathBuf,
}

impl Confinement {
    /// Unless the scope is [`WriteScope::Unconfined`], ask [`probe_confinement`] first.
    pub async fn prepare(scope: WriteScope, context: &ToolContext) -> Result<Self, ToolError> {
        let prepare = move |context: &ToolContext| {
            let (root, settings) = (context.workspace().real_root()?, context.settings());
            let existing = context.state().scratch.clone();
            let scratch =
                existing.map_or_else(|| Scratch::new().map(Arc::new), Ok).map_err(ToolError::new)?;
            context.state().scratch = Some(Arc::clone(&scratch));
            let places = || ProtectedPlaces::around(root, settings);
            Self::new(scope, root, scratch, places, settings, context.workspace().programs())
                .map_err(ToolError::new)
        };
        context.off_thread(prepare).await
    }

    fn new(
        scope: WriteScope,
        root: &Path,
        scratch: Arc<Scratch>,
        protected_places: impl FnOnce() -> ProtectedPlaces,
        settings: &ToolSettings,
        programs: Option<&Path>,
    ) -> io::Result<Self> {
        let policy = match scope {
            WriteScope::Nothing => Some(Policy::read_only(root, &scratch)),
            WriteScope::Workspace => Some(Policy::editing(root, &scratch, protected_places())?),
            WriteScope::Unconfined => None,
        };
        let sandbox = policy
            .map(|policy| Sandbox::prepare(&policy.hide_credentials(settings, programs)))
            .transpose()?;
        Ok(Self { sandbox, scratch, root: root.to_owned() })
    }

    /// A command for `program`, to be completed and handed to [`Self::spawn`].
    pub fn command(&self, program: &Path, settings: &ToolSettings) -> Command {
        let mut command =
            self.sandbox.as_ref().map_or_else(|| Command::new(program), |sandbox| sandbox.command(program));
        match self.sandbox {
            Some(_) => hide_credential_variables(&mut command, settings),
            None => settings.hide_keys_from(&mut command),
        }
        command.current_dir(&self.root).env("PWD", &self.root).env("TMPDIR", self.scratch.temp_folder());
        command
    }

    pub fn spawn(&self, command: Command) -> io::Result<Supervised> {
        match &self.sandbox {
            Some(sandbox) => Supervised::launch(command.into(), sandbox.launch()).map_err(Sandbox::explain),
            None => Supervised::spawn(command.into()),
        }
    }
}

/// A confined command for a program that may run code from `checkout`, as git does with a filter.
/// Spawn it once, and hold the second value until it has ended. It blocks on the disk.
pub fn confined_command(
    program: &Path,
    checkout: &Path,
    may_write: bool,
) -> io::Result<(Command, Box<dyn Send>)> {
    probe_confinement().map_err(io::Error::other)?;
    let (root, scratch) = (checkout.canonicalize()?, Arc::new(Scratch::new()?));
    let settings = ToolSettings { home: crate::agent::home_folder(), ..ToolSettings::default() };
    let scope = if may_write { WriteScope::Workspace } else { WriteScope::Nothing };
    let confinement =
        Confinement::new(scope, &root, scratch, || ProtectedPlaces::of_git(&root), &settings, None)?;
    let mut command = confinement.command(program, &settings);
    let launch = confinement.sandbox.as_ref().map(Sandbox::launch);
    let parent_pipe = launch.map(|launch| supervisor::attach(&mut command, launch)).transpose()?;
    Ok((command, Box::new((parent_pipe, confinement))))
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
        let _parent_pipe = supervisor::attach(&mut command, sandbox.launch())?;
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
