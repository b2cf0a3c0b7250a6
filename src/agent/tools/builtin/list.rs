//! `ls` and `glob`.

use std::collections::BinaryHeap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Mutex;

use ignore::DirEntry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Lookup, ToolResult, Workspace};
use crate::agent::tools::confine::is_absent_or_stand_in;
use crate::agent::tools::text::bounded;
use crate::agent::tools::walk::Walk;
use crate::agent::tools::workspace::{explain, or_dot};
use crate::lock;

const MOST_PATHS: usize = 1000;

/// Lists one folder, the root by default. Folders end with `/`, symlinks with `@`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ls {
    path: Option<String>,
}

impl Lookup for Ls {
    const NAME: &str = "ls";

    fn look(&self, workspace: &Workspace, _: &CancellationToken) -> ToolResult {
        let relative = workspace.resolve_for_reading(self.path.as_deref().unwrap_or("."))?;
        let entries =
            workspace.folder()?.read_dir(or_dot(&relative)).map_err(|error| explain(&relative, &error))?;
        let folder = workspace.real_root()?.join(&relative);
        let mut names = FirstNames::default();
        for entry in entries {
            let entry = entry.map_err(|error| explain(&relative, &error))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // kinflow's own traces come and go, and must not make a listing look changed.
            if name == ".kin" || name.starts_with('.') && is_absent_or_stand_in(&folder.join(&name)) {
                continue;
            }
            names.add(match entry.file_type() {
                Ok(kind) if kind.is_dir() => name + "/",
                Ok(kind) if kind.is_symlink() => name + "@",
                _ => name,
            });
        }
        Ok(names
            .into_text("use glob to find a part of them")
            .unwrap_or_else(|| "[the folder is empty]".to_owned()))
    }
}

/// Finds files by name. Skips ignored files.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    /// Such as `src/**/*.{ts,tsx}`. With no `/`, matches at any depth.
    pattern: String,
    /// Folder to start from.
    path: Option<String>,
    #[serde(default)]
    include_ignored: bool,
}

impl Lookup for Glob {
    const NAME: &str = "glob";

    fn look(&self, workspace: &Workspace, cancel: &CancellationToken) -> ToolResult {
        // The folders before the first wildcard are walked to, not searched for.
        let wildcard = self.pattern.find(['*', '?', '[', '{', '\\', '!']).unwrap_or(self.pattern.len());
        let (folders, only) = match self.pattern[..wildcard].rfind('/') {
            Some(slash) => (&self.pattern[..=slash], &self.pattern[slash..]),
            None => ("", self.pattern.as_str()),
        };
        let start = Path::new(self.path.as_deref().unwrap_or(".")).join(folders);
        let start = &workspace.resolve_for_reading(&start.to_string_lossy())?;
        let only = Some(only).filter(|&only| only != "/");
        let names = Mutex::new(FirstNames::default());
        let unsearched = Walk { workspace, start, only, include_ignored: self.include_ignored, cancel }
            .visit(|| |path: &Path, _: &DirEntry| lock(&names).add(path.to_string_lossy().into_owned()))?;
        unsearched
            .answer(std::mem::take(&mut *lock(&names)).into_text("narrow the pattern"), "[no file matches]")
    }
}

/// The names that sort first, and a count of all.
#[derive(Default)]
struct FirstNames {
    first: BinaryHeap<String>,
    total: usize,
}

impl FirstNames {
    fn add(&mut self, name: String) {
        self.total += 1;
        if self.first.len() < MOST_PATHS {
            self.first.push(name);
        } else if let Some(mut last) = self.first.peek_mut().filter(|last| name < **last) {
            *last = name;
        }
    }

    fn into_text(self, advice: &str) -> Option<String> {
        if self.total == 0 {
            return None;
        }
        let mut text = bounded(self.first.into_sorted_vec().join("\n"), advice);
        if self.total > MOST_PATHS {
            let _ = write!(text, "\n[{} in all; {advice}]", self.total);
        }
        Some(text)
    }
}
