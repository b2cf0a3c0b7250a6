//! Where a confined command may write.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::Scratch;
use crate::agent::tools::ToolSettings;
use crate::agent::tools::paths::follow;
use crate::agent::tools::protected::{Places, StandIn};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Writable,
    Protected(StandIn),
}

/// Everything is readable, and nothing is writable unless a rule says so.
#[derive(Debug)]
pub(super) struct Policy {
    /// The deepest rule above a path decides. Parents sort before their children.
    pub(super) rules: BTreeMap<PathBuf, Access>,
    pub(super) has_network: bool,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(super) working_folder: PathBuf,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(super) ignored_folder: PathBuf,
}

impl Policy {
    pub fn read_only(root: &Path, scratch: &Scratch) -> Self {
        Self {
            rules: BTreeMap::from([(scratch.temp_folder(), Access::Writable)]),
            has_network: false,
            working_folder: root.to_owned(),
            ignored_folder: scratch.ignored_folder(),
        }
    }

    pub fn editing(root: &Path, scratch: &Scratch, settings: &ToolSettings) -> io::Result<Self> {
        let mut policy = Self { has_network: true, ..Self::read_only(root, scratch) };
        let places = Places::around(root, settings);
        let writable = places.needed_for_commits.into_iter().chain([root.to_owned()]);
        policy.rules.extend(writable.map(|folder| (folder, Access::Writable)));
        for (place, stand_in) in places.protected {
            // A symlink on the way could be replaced, so it is protected along with its target.
            let followed = follow(Path::new("/"), &place)?;
            let links = followed.links.into_iter().map(|link| (link, StandIn::None));
            for (path, stand_in) in links.chain([(followed.real, stand_in)]) {
                if policy.writable_folder_above(&path).is_some() {
                    policy.rules.entry(path).or_insert(Access::Protected(stand_in));
                }
            }
        }
        Ok(policy)
    }

    /// The rule that makes the parent of `path` writable, if it is.
    pub(super) fn writable_folder_above<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let deciding = path.ancestors().skip(1).find(|folder| self.rules.contains_key(*folder))?;
        (self.rules[deciding] == Access::Writable).then_some(deciding)
    }

    /// The folders between a protected place and its writable folder, from the top. Renaming one
    /// would make room for a new place under the protected name.
    pub(super) fn folders_leading_to<'a>(&self, protected: &'a Path) -> Vec<&'a Path> {
        let Some(top) = self.writable_folder_above(protected) else { return Vec::new() };
        let mut folders: Vec<_> = protected.ancestors().skip(1).take_while(|&folder| folder != top).collect();
        folders.reverse();
        folders
    }
}
