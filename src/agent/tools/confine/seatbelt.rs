//! Confinement on macOS, through `sandbox-exec`.
#![cfg_attr(target_os = "linux", expect(dead_code, reason = "on Linux only the profile's text is tested"))]

use std::ffi::OsString;
use std::fmt::Write;
use std::io;
use std::path::Path;
use std::process::Command;

use super::policy::{Access, Policy};
use crate::agent::tools::supervisor::{Launch, Unconfined};

/// Rules apply to paths whether or not they exist, so nothing has to stand in for one.
pub(in super::super) fn is_absent_or_stand_in(path: &Path) -> bool {
    path.symlink_metadata().is_err()
}

pub(super) struct Sandbox {
    profile: String,
    /// Paths travel as parameters, so that none can be read as part of the profile.
    parameters: Vec<OsString>,
}

impl Sandbox {
    pub const NAME: &str = "the macOS sandbox";

    pub fn prepare(policy: &Policy<'_>) -> io::Result<Self> {
        let profile = r#"(version 1)
(allow default)
(deny file-write* appleevent-send lsopen job-creation)
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-write* (literal "/dev/ptmx") (regex "^/dev/ttys[0-9]+$"))
"#;
        let mut sandbox = Self { profile: profile.to_owned(), parameters: Vec::new() };
        if !policy.has_network {
            sandbox.profile.push_str("(deny network*)\n");
        }
        // The last rule that matches wins, and parents come first.
        for (path, access) in &policy.rules {
            let verdict = if *access == Access::Writable { "allow" } else { "deny" };
            sandbox.add_rule(verdict, "file-write*", "subpath", path);
        }
        for path in policy.rules.keys() {
            for folder in policy.folders_leading_to(path).into_iter().chain([path.as_path()]) {
                sandbox.add_rule("deny", "file-write-unlink file-write-create", "literal", folder);
            }
        }
        for (hidden, shown) in &policy.hidden {
            sandbox.add_rule("deny", "file-read-data network-outbound", "subpath", hidden);
            for path in shown {
                sandbox.add_rule("allow", "file-read-data", "subpath", path);
            }
        }
        Ok(sandbox)
    }

    fn add_rule(&mut self, verdict: &str, operations: &str, filter: &str, path: &Path) {
        let name = format!("P{}", self.parameters.len());
        let _ = writeln!(self.profile, "({verdict} {operations} ({filter} (param \"{name}\")))");
        let mut parameter = OsString::from(format!("-D{name}="));
        parameter.push(path);
        self.parameters.push(parameter);
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("/usr/bin/sandbox-exec");
        command.arg("-p").arg(&self.profile).args(&self.parameters).arg("--").arg(program);
        command
    }

    pub fn launch(&self) -> impl Launch + use<> {
        Unconfined
    }

    pub fn explain(error: io::Error) -> io::Error {
        io::Error::other(format!("sandbox-exec did not start: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::Scratch;
    use super::*;
    use crate::agent::tools::protected::ProtectedPlaces;

    #[test]
    fn protected_places_are_denied_after_the_workspace_is_allowed() {
        let scratch = Scratch::new().unwrap();
        let root = Path::new("/no such \"folder\"");
        let policy =
            Policy::editing(root, &scratch, ProtectedPlaces::around(root, &Default::default())).unwrap();
        let sandbox = Sandbox::prepare(&policy).unwrap();
        let rule_for = |verdict: &str, path: &Path| {
            let suffix = format!("={}", path.display());
            let number = sandbox.parameters.iter().position(|text| text.to_string_lossy().ends_with(&suffix));
            sandbox
                .profile
                .find(&format!("({verdict} file-write* (subpath (param \"P{}\")))", number.unwrap()))
        };
        assert!(rule_for("allow", root).unwrap() < rule_for("deny", &root.join(".claude/agents")).unwrap());
        assert!(!sandbox.profile.contains("no such"));
    }
}
