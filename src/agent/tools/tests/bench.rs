//! A scratch workspace with one agent's tools.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::agent::tools::{
    Approver, Decision, Gate, Mode, PermissionRequest, ToolContext, ToolSettings, Workspace, builtin_tools,
};

pub struct Bench {
    _folder: tempfile::TempDir,
    /// Holds `work`, the workspace, and `home`.
    pub outside: PathBuf,
    pub root: PathBuf,
}

impl Bench {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let outside = folder.path().canonicalize().unwrap();
        let root = outside.join("work");
        std::fs::create_dir(&root).unwrap();
        std::fs::create_dir(outside.join("home")).unwrap();
        Self { _folder: folder, outside, root }
    }

    /// A repository with `a.txt` in its one commit.
    pub fn repository() -> Self {
        let bench = Self::new();
        bench.write("a.txt", "one\n");
        bench.init_repository(".");
        bench
    }

    pub fn init_repository(&self, folder: &str) {
        self.sh(&format!(
            "cd {folder} && git init -qb main && git config user.name Test && git config user.email test@example.com \
             && git add -A && git commit -qm first"
        ));
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    /// Runs a script as the user, in the workspace.
    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.root).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.outside.join("home"));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn settings(&self, mode: Mode) -> ToolSettings {
        ToolSettings { mode, home: Some(self.outside.join("home")), ..Default::default() }
    }

    pub fn agent(&self, mode: Mode) -> Agent {
        self.agent_with(self.settings(mode))
    }

    pub fn agent_with(&self, settings: ToolSettings) -> Agent {
        Agent::new(&Arc::new(Workspace::new(&self.root, Some("run-1"))), settings)
    }

    pub fn agent_asking(&self, mode: Mode, person: &Arc<Person>) -> Agent {
        self.agent_with(ToolSettings { gate: Arc::new(Gate::new(person.clone())), ..self.settings(mode) })
    }
}

pub struct Agent(pub ToolContext);

impl Agent {
    pub fn new(workspace: &Arc<Workspace>, settings: ToolSettings) -> Self {
        Self(ToolContext::new(workspace.clone(), Arc::new(settings), "tester", CancellationToken::new()))
    }

    /// The text that the model would see.
    pub async fn call(&self, tool: &str, arguments: Value) -> String {
        builtin_tools()
            .iter()
            .find(|builtin| builtin.name() == tool)
            .unwrap()
            .run(arguments, &self.0)
            .await
            .map_or_else(|error| format!("error: {error}"), |output| output.text)
    }

    pub async fn read(&self, path: &str) -> String {
        self.call("read_file", json!({"path": path})).await
    }

    pub async fn write(&self, path: &str, content: &str) -> String {
        self.call("write_file", json!({"path": path, "content": content})).await
    }

    pub async fn shell(&self, command: &str) -> String {
        self.call("shell", json!({"command": command})).await
    }
}

/// Answers every question with what a function says.
pub struct Person {
    answer: Box<dyn Fn() -> Decision + Send + Sync>,
    pub asked: Mutex<Vec<PermissionRequest>>,
}

impl Person {
    pub fn who(answer: impl Fn() -> Decision + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { answer: Box::new(answer), asked: Mutex::default() })
    }
}

impl Approver for Person {
    fn ask<'a>(&'a self, request: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
        self.asked.lock().unwrap().push(request.clone());
        Box::pin(async { (self.answer)() })
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

#[cfg(target_os = "linux")]
pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    use std::time::{Duration, Instant};
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

const IS_OWN_PROCESS: &str = "KINFLOW_TEST_IN_OWN_PROCESS";

/// The tools run in this process and hand its environment to commands, so this machine's keys,
/// endpoints and git settings are dropped before the first test starts.
#[allow(unsafe_code)]
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static CLEAN_THE_ENVIRONMENT: extern "C" fn() = {
    extern "C" fn clean() {
        if std::env::var_os(IS_OWN_PROCESS).is_some() {
            return;
        }
        let test_settings = ["RUST_", "INSTA_", "PROPTEST_", "LANGUAGE_", "FUZZ_", "KINFLOW_TEST_"];
        let is_kept = |name: &str| {
            ["PATH", "TMPDIR", "CI", "CARGO", "CARGO_MANIFEST_DIR"].contains(&name)
                || test_settings.iter().any(|prefix| name.starts_with(prefix))
        };
        // SAFETY: it runs before `main`, when there is no other thread.
        unsafe {
            for (name, _) in std::env::vars_os().filter(|(name, _)| !is_kept(&name.to_string_lossy())) {
                std::env::remove_var(name);
            }
            std::env::set_var("HOME", "/nonexistent");
        }
    }
    clean
};

/// For a test that needs its own environment or user. In the test runner it returns a command that
/// runs this test alone, with a clean environment, behind `wrapper`. In that process it returns nothing.
pub fn own_process(wrapper: &[&str]) -> Option<Command> {
    if std::env::var_os(IS_OWN_PROCESS).is_some() {
        return None;
    }
    let mut command = Command::new("env");
    command.args(wrapper).arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env(IS_OWN_PROCESS, "1");
    Some(command)
}

pub fn assert_passes(command: &mut Command) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// Makes this process one of a user who cannot read everything. The test binary may lie where only
/// root can reach it, so the user changes after it starts. Call it only in an [`own_process`].
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn leave_root() {
    if rustix::process::geteuid().is_root() {
        // SAFETY: these calls take no pointers, and the process runs one test alone.
        let results =
            unsafe { (libc::setgid(65_534), libc::setuid(65_534), libc::prctl(libc::PR_SET_DUMPABLE, 1)) };
        assert_eq!(results, (0, 0, 0));
    }
}
