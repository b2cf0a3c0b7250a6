//! What a confined command may write, and what is hidden from it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::{Scratch, is_absent_or_stand_in};
use crate::agent::tools::ToolSettings;
use crate::agent::tools::credentials::{HiddenPlaces, paths_in_variable};
use crate::agent::tools::paths::{follow, real_path};
use crate::agent::tools::protected::{ProtectedPlaces, StandIn};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Writable,
    Protected(StandIn),
}

/// Everything is readable unless it is hidden, and nothing is writable unless a rule says so.
pub(super) struct Policy<'a> {
    /// The deepest rule above a path decides. Parents sort before their children.
    pub(super) rules: BTreeMap<PathBuf, Access>,
    /// Each hidden place, with the places inside it that stay readable.
    pub(super) hidden: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    pub(super) has_network: bool,
    pub(super) working_folder: &'a Path,
    pub(super) scratch: &'a Scratch,
}

impl<'a> Policy<'a> {
    pub fn read_only(root: &'a Path, scratch: &'a Scratch) -> Self {
        Self {
            rules: BTreeMap::from([(scratch.temp_folder(), Access::Writable)]),
            hidden: BTreeMap::new(),
            has_network: false,
            working_folder: root,
            scratch,
        }
    }

    pub fn editing(root: &'a Path, scratch: &'a Scratch, places: ProtectedPlaces) -> io::Result<Self> {
        let mut policy = Self { has_network: true, ..Self::read_only(root, scratch) };
        let writable = places.needed_for_commits.into_iter().chain([root.to_owned()]);
        policy.rules.extend(writable.map(|folder| (folder, Access::Writable)));
        for (place, stand_in) in places.protected {
            // A symlink on the way could be replaced, so it is protected along with its target.
            let followed = follow(Path::new("/"), &place)?;
            let links = followed.links.into_iter().map(|link| (link, StandIn::None));
            for (path, stand_in) in links.chain([(followed.real, stand_in)]) {
                policy.protect(path, stand_in);
            }
        }
        for folder in places.closed_folders.iter().map(|folder| real_path(folder)) {
            if is_absent_or_stand_in(&folder) || policy.writable_folder_above(&folder).is_none() {
                continue;
            }
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                if !entry.file_type()?.is_symlink() {
                    policy.rules.entry(entry.path()).or_insert(Access::Writable);
                }
            }
            policy.protect(folder, StandIn::None);
        }
        Ok(policy)
    }

    fn protect(&mut self, path: PathBuf, stand_in: StandIn) {
        if self.writable_folder_above(&path).is_some() {
            self.rules.entry(path).or_insert(Access::Protected(stand_in));
        }
    }

    /// Hides the user's credentials. `programs` is a folder that the command has on its PATH.
    pub fn hide_credentials(mut self, settings: &ToolSettings, programs: Option<&Path>) -> Self {
        let HiddenPlaces { mut hidden, passed } = HiddenPlaces::of(settings);
        let (root, home) = (self.working_folder, settings.home.as_deref().map(real_path));
        let holds_home = home.as_ref().is_some_and(|home| home.starts_with(root));
        let mut needed = paths_in_variable("PATH");
        needed.extend([root, &self.scratch.temp_folder()].into_iter().chain(programs).map(real_path));
        needed.extend(home);
        needed.extend(
            self.rules
                .iter()
                .filter(|(path, access)| **access == Access::Writable && !path.starts_with(root))
                .map(|(path, _)| path.clone()),
        );

        hidden.sort();
        for place in hidden {
            // git would take a project's file that looks empty for a change, and commit it.
            let is_of_project = place.starts_with(root) && !holds_home;
            let is_passed = passed.iter().any(|passed| place.starts_with(passed));
            let is_in_use = needed.contains(&place) || is_absent_or_stand_in(&place);
            if is_of_project || is_passed || is_in_use || self.is_hidden(&place) {
                continue;
            }
            // A worktree lies in the state folder, and a version manager's programs in the runtime folder.
            let entry_towards =
                |path: &PathBuf| Some(place.join(path.strip_prefix(&place).ok()?.iter().next()?));
            let shown = (needed.iter().filter_map(entry_towards).filter(|entry| entry.exists()))
                .chain(passed.iter().filter(|passed| passed.starts_with(&place)).cloned())
                .collect();
            // Under another name, the next command would find it uncovered.
            self.protect(place.clone(), StandIn::None);
            self.hidden.insert(place, shown);
        }
        self
    }

    pub(super) fn is_hidden(&self, path: &Path) -> bool {
        let deepest = path.ancestors().find_map(|place| self.hidden.get(place));
        deepest.is_some_and(|shown| !shown.iter().any(|shown| path.starts_with(shown)))
    }

    /// The rule that makes the parent of `path` writable, if it is.
    pub(super) fn writable_folder_above<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let deciding = path.ancestors().skip(1).find(|folder| self.rules.contains_key(*folder))?;
        (self.rules[deciding] == Access::Writable).then_some(deciding)
    }

    /// The folders between a protected place and its writable folder, from the top. Renaming one
    /// would make room for a new place under the protected name.
    pub(super) fn folders_leading_to<'p>(&self, protected: &'p Path) -> Vec<&'p Path> {
        let Some(top) = self.writable_folder_above(protected) else { return Vec::new() };
        let mut folders: Vec<_> = protected.ancestors().skip(1).take_while(|&folder| folder != top).collect();
        folders.reverse();
        folders
    }
}
