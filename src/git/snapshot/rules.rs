//! The ignore rules that hold in a folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::version::Stamp;

/// One file of rules, and those that it overrides.
pub(super) struct IgnoreRules {
    own: Gitignore,
    outer: Rules,
    /// Of the file when it was read.
    stamp: Option<Stamp>,
    content: Vec<u8>,
}

pub(super) type Rules = Option<Arc<IgnoreRules>>;

/// A file of rules, and the folder that its patterns start from.
pub(super) struct RuleFile {
    pub path: PathBuf,
    pub folder: PathBuf,
}

impl RuleFile {
    pub fn in_folder(folder: &Path) -> Self {
        Self { path: folder.join(".gitignore"), folder: folder.to_owned() }
    }

    /// Rules that have not changed stay the same `Arc`, by which a scan knows that a folder's
    /// listing still holds.
    pub fn load(&self, outer: Rules, known: &Rules) -> Rules {
        let stamp = Stamp::of(&self.path);
        let known = known.as_ref().filter(|known| are_same(&known.outer, &outer));
        if let Some(known) = known.filter(|known| known.stamp.is_some() && known.stamp == stamp) {
            return Some(known.clone());
        }
        let now = std::time::SystemTime::now();
        // A pipe of that name would never end.
        let content =
            self.path.is_file().then(|| std::fs::read(&self.path).ok()).flatten().unwrap_or_default();
        if let Some(known) = known.filter(|known| known.content == content) {
            return Some(known.clone());
        }
        let mut builder = GitignoreBuilder::new(&self.folder);
        for line in String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').lines() {
            // Like git, skip a line that is no pattern.
            let _ = builder.add_line(None, line);
        }
        let own = builder.build().unwrap_or_else(|_| Gitignore::empty());
        Some(Arc::new(IgnoreRules {
            own,
            outer,
            stamp: stamp.filter(|stamp| stamp.is_older_than(now)),
            content,
        }))
    }
}

pub(super) fn are_same(one: &Rules, other: &Rules) -> bool {
    one.as_ref().map(Arc::as_ptr) == other.as_ref().map(Arc::as_ptr)
}

pub(super) fn is_ignored(rules: &Rules, path: &Path, is_folder: bool) -> bool {
    let files = std::iter::successors(rules.as_deref(), |rules| rules.outer.as_deref());
    let mut matches = files.map(|rules| rules.own.matched(path, is_folder));
    matches.find(|found| !found.is_none()).as_ref().is_some_and(Match::is_ignore)
}
