//! Runs the real binary in a scratch folder, with nothing of this machine's environment but PATH.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub mod mock_model;
mod script;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use mock_model::MockModel;
pub use script::script;
use serde_json::Value;
use tempfile::TempDir;

pub const DUMMY_KEY: &str = "dummy-key-for-tests";

/// Variables that, set to 1, keep the agent CLIs from calling home.
pub const QUIET: [&str; 5] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_MODELS_FETCH",
];

/// Polls until `found` gives something. The deadline is generous because machines are loaded.
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A workspace, a home folder and a temp folder.
pub struct Sandbox {
    root: TempDir,
    pub workspace: PathBuf,
    pub home: PathBuf,
}

#[derive(Debug)]
pub struct Finished {
    /// None if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Standard output as JSON, or null.
    pub json: Value,
}

/// A process that is killed if the test ends first.
pub struct Started(Option<Child>);

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [workspace, home, _] = ["work", "home", "tmp"].map(|name| {
            let folder = root.path().canonicalize().unwrap().join(name);
            std::fs::create_dir(&folder).unwrap();
            folder
        });
        Self { root, workspace, home }
    }

    /// A relative path starts in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    /// Writes the user's `config.toml`.
    pub fn configure(&self, toml: &str) {
        self.write(self.home.join(".config/kinflow/config.toml"), toml);
    }

    /// Writes a [`script`] outside the workspace, and returns its path from there.
    pub fn script(&self, text: &str) -> &'static str {
        self.write("../flow.py", script(text));
        "../flow.py"
    }

    /// Any program, in the workspace and in the clean environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.workspace)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
            .env("HOME", &self.home)
            .env("TMPDIR", self.root.path().join("tmp"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("OPENAI_API_KEY", DUMMY_KEY).env("ANTHROPIC_API_KEY", DUMMY_KEY);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_kinflow"));
        command.args(words);
        command
    }

    pub fn kinflow(&self, words: &[&str]) -> Finished {
        Started::new(&mut self.command(words)).finish()
    }

    pub fn kinflow_with_input(&self, words: &[&str], input: &str) -> Finished {
        let mut started = Started::new(self.command(words).stdin(Stdio::piped()));
        // It may refuse the flags and exit before it reads.
        let _ = started.child().stdin.take().unwrap().write_all(input.as_bytes());
        started.finish()
    }

    /// `kinflow run SCRIPT --simulate --json`
    pub fn simulate(&self, text: &str, more: &[&str]) -> Finished {
        self.kinflow(&[&["run", self.script(text), "--simulate", "--json"], more].concat())
    }

    /// Starts `kinflow run SCRIPT --yes --json` on a mock model.
    pub fn start(&self, model: &MockModel, text: &str, more: &[&str]) -> Started {
        Started::new(
            self.command(&["run", self.script(text), "--yes", "--json"])
                .args(model.flags("openai"))
                .args(more),
        )
    }

    pub fn run(&self, model: &MockModel, text: &str, more: &[&str]) -> Finished {
        self.start(model, text, more).finish()
    }

    pub fn journal(&self, run_id: &str) -> PathBuf {
        self.workspace.join(format!(".kin/runs/{run_id}.workflow.jsonl"))
    }

    /// Needs `git` installed. Returns standard output.
    pub fn git(&self, words: &[&str]) -> String {
        let finished = Started::new(self.program("git").args(words)).finish();
        assert_eq!(finished.code, Some(0), "git {words:?}: {}", finished.stderr);
        finished.stdout
    }

    /// Makes the workspace a repository with `a.txt` in its one commit.
    pub fn make_repository(&self) {
        self.write("a.txt", "one\n");
        for words in [
            "init -q -b main",
            "config user.name t",
            "config user.email t@example.com",
            "add -A",
            "commit -qm first",
        ] {
            self.git(&words.split(' ').collect::<Vec<_>>());
        }
    }
}

impl Started {
    pub fn new(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(&mut self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(self.child()), signal).unwrap();
    }

    pub fn kill(mut self) -> Finished {
        self.child().kill().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Finished {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Finished {
            code: output.status.code(),
            json: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Finished {
    #[track_caller]
    fn text(&self, key: &str) -> &str {
        match self.json[key].as_str() {
            Some(text) => text,
            None => panic!("no {key} in {self:#?}"),
        }
    }

    #[track_caller]
    pub fn result(&self) -> &str {
        self.text("result")
    }

    #[track_caller]
    pub fn error(&self) -> &str {
        self.text("error")
    }

    #[track_caller]
    pub fn run_id(&self) -> &str {
        self.text("run_id")
    }

    /// The status and the exit code.
    #[track_caller]
    pub fn ending(&self) -> (&str, i32) {
        (self.text("status"), self.code.unwrap_or(-1))
    }

    /// Live, replayed and failed.
    #[track_caller]
    pub fn agents(&self) -> [u64; 3] {
        self.text("status");
        ["live", "replayed", "failed"].map(|key| self.json["agents"][key].as_u64().unwrap())
    }
}
