//! Puts the stored files back where the version that wrote them had them.

use std::fs;
use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::common::mock_model::MockModel;
use crate::common::{Sandbox, Started};

pub struct Stored {
    pub sandbox: Sandbox,
    /// At the address that the runs were approved for.
    pub model: MockModel,
    /// What each run printed with `--json`.
    pub runs: Value,
}

impl Stored {
    pub fn restore(model: MockModel) -> Self {
        let (sandbox, here) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored"));
        let made = Started::new(sandbox.program("sh").arg(here.join("workspace.sh"))).finish();
        assert_eq!(made.code, Some(0), "{made:?}");

        let root = sandbox.workspace.parent().unwrap();
        let digest = |path: &Path, bytes| hex::encode(&Sha256::digest(path.to_str().unwrap())[..bytes]);
        let fill = |text: &str| {
            text.replace("@ROOT@", root.to_str().unwrap())
                .replace("@MODEL@", &model.base_url("anthropic"))
                .replace("chats/@DIGEST@", &format!("chats/{}", digest(&sandbox.workspace, 12)))
                .replace("@DIGEST@", &digest(&sandbox.workspace.join(".git"), 6))
        };
        let folder = here.join("version-1");
        for entry in ignore::WalkBuilder::new(&folder).standard_filters(false).build().map(Result::unwrap) {
            if entry.path().is_file() {
                let name =
                    entry.path().strip_prefix(&folder).unwrap().to_str().unwrap().replace("/dot-", "/.");
                let old = fs::read_to_string(entry.path()).unwrap();
                let lines = old
                    .split_inclusive('\n')
                    .map(|line| if line.contains('@') { reseal(fill(line)) } else { line.into() });
                sandbox.write(root.join(fill(&name)), lines.collect::<String>());
            }
        }
        let runs: Value = serde_json::from_str(&sandbox.read("../runs.json")).unwrap();
        // Of the worktree's checkout, only the agent's file is stored.
        sandbox.git(&[
            "-C",
            runs["worktree"]["worktrees"][0]["path"].as_str().unwrap(),
            "reset",
            "-q",
            "--hard",
        ]);
        Self { sandbox, model, runs }
    }

    pub fn id(&self, run: &str) -> &str {
        self.runs[run]["run_id"].as_str().unwrap()
    }
}

/// Gives a journal's line the checksum of its new text.
fn reseal(line: String) -> String {
    match line.rsplit_once(r#","crc":"#) {
        Some((body, _)) => format!("{body},\"crc\":\"{:08x}\"}}\n", crc32fast::hash(body.as_bytes())),
        None => line,
    }
}
