//! The places where a write could plant something that later runs with the user's trust.

use std::path::{Path, PathBuf};

use super::ToolSettings;
use super::paths::real_path;
use crate::git::Layout;

const PROJECT_FOLDERS: [&str; 4] = [".git", ".kin", ".claude/agents", ".agents/workflows"];
/// These name hooks and servers to start.
const PROJECT_FILES: [&str; 3] = [".claude/settings.json", ".claude/settings.local.json", ".mcp.json"];

/// What can stand in for a protected place that does not exist, so that nothing else can be
/// created there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StandIn {
    Folder,
    /// A file with this content, which must mean the same as no file.
    File(&'static str),
    None,
}

#[derive(Debug, Default)]
pub(super) struct ProtectedPlaces {
    /// The git folders that a commit in the workspace or its submodules writes to.
    pub needed_for_commits: Vec<PathBuf>,
    pub protected: Vec<(PathBuf, StandIn)>,
    /// Folders that take no new entry. A stand-in for a missing file in one would get committed.
    pub closed_folders: Vec<PathBuf>,
}

impl ProtectedPlaces {
    /// `root` must be free of symlinks.
    pub fn around(root: &Path, settings: &ToolSettings) -> Self {
        let bases = [root].into_iter().chain(settings.home.as_deref());
        let mut places =
            Self { closed_folders: bases.map(|base| base.join(".claude")).collect(), ..Self::default() };
        for folder in PROJECT_FOLDERS {
            places.protect(root.join(folder), StandIn::Folder);
        }
        for file in PROJECT_FILES {
            places.protect(root.join(file), StandIn::None);
        }
        for path in &settings.secret_paths {
            places.protect(path.clone(), StandIn::File(""));
        }
        // These matter when the workspace is the home folder, or holds it.
        let state = crate::agent::state_folder().filter(|state| !root.starts_with(real_path(state)));
        for folder in state.into_iter().chain(crate::agent::config_folder()) {
            places.protect(folder, StandIn::Folder);
        }
        if let Some(home) = &settings.home {
            places.protect(home.join(".gitconfig"), StandIn::File(""));
            for file in PROJECT_FILES {
                places.protect(home.join(file), StandIn::None);
            }
            for folder in PROJECT_FOLDERS[1..].iter().chain(&[".config/git"]) {
                places.protect(home.join(folder), StandIn::Folder);
            }
        }
        if let Some(layout) = Layout::around(root) {
            places.add_repository(&layout, root, 0);
        }
        places.protected.retain(|(path, _)| !places.needed_for_commits.contains(path));
        places
    }

    /// Only git's own, for git itself: a checkout or a merge must be able to write any tracked file.
    pub fn of_git(checkout: &Path) -> Self {
        let mut places = Self::default();
        if let Some(layout) = Layout::around(checkout) {
            places.add_repository(&layout, checkout, 0);
        }
        let git_folders = &places.needed_for_commits;
        places.protected.retain(|(path, _)| {
            !git_folders.contains(path)
                && (path.ends_with(".git")
                    || git_folders.iter().any(|folder| real_path(path).starts_with(folder)))
        });
        places
    }

    fn protect(&mut self, path: PathBuf, stand_in: StandIn) {
        self.protected.push((path, stand_in));
    }

    fn add_repository(&mut self, layout: &Layout, root: &Path, depth: usize) {
        let [checkout, own, common] =
            [&layout.checkout, &layout.git_folder, &layout.common_folder].map(|path| real_path(path));
        self.protect(checkout.join(".git"), StandIn::None);
        self.protect(common.join("hooks"), StandIn::Folder);
        self.protect(common.join("config"), StandIn::File(""));
        // `commondir` tells git to take its hooks and config from another folder. libgit2 takes a
        // path in it as relative only after `./`.
        self.protect(common.join("commondir"), StandIn::File("./"));
        for folder in [&own, &common] {
            self.protect(folder.join("config.worktree"), StandIn::File(""));
            self.protect(folder.join("modules"), StandIn::None);
        }
        self.protect(common.join("worktrees"), StandIn::None);
        if own != common {
            for file in [own.join("commondir"), own.join("gitdir"), common.join("HEAD"), common.join("index")]
            {
                self.protect(file, StandIn::None);
            }
        }
        // All worktrees share one stash, and git changes it only together with its log.
        if own.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"kin-wf-"))
            && common.join("logs/refs").is_dir()
        {
            self.protect(common.join("logs/refs/stash"), StandIn::File(""));
            self.protect(common.join("refs/stash"), StandIn::None);
        }
        self.protected.extend(layout.hooks.iter().map(|hooks| (hooks.clone(), StandIn::Folder)));
        self.protected.extend(layout.included_configs.iter().map(|file| (file.clone(), StandIn::File(""))));
        // The common folder as a whole, because every commit takes `packed-refs.lock` in it.
        self.needed_for_commits.extend([own, common]);

        for folder in layout.submodules.iter().filter(|_| depth < 8).map(|folder| real_path(folder)) {
            if folder.starts_with(root)
                && let Some(nested) = Layout::at(&folder)
                && self.may_be_a_submodule_folder(&nested, root)
            {
                self.add_repository(&nested, root, depth + 1);
            }
        }
    }

    /// A command can write `.gitmodules` and a `.git` file that points at any repository of the
    /// user's. That must not make the repository writable for the next command.
    fn may_be_a_submodule_folder(&self, nested: &Layout, root: &Path) -> bool {
        let known = || self.needed_for_commits.iter().map(PathBuf::as_path).chain([root]);
        [&nested.git_folder, &nested.common_folder]
            .map(|folder| real_path(folder))
            .iter()
            .all(|folder| known().any(|known| folder.starts_with(known)))
    }
}

/// The files and folders that no file tool writes in, with symlinks followed. `root` must be free
/// of symlinks.
pub(crate) fn protected_places(root: &Path, settings: &ToolSettings) -> Vec<PathBuf> {
    let places = ProtectedPlaces::around(root, settings);
    let paths = places.protected.iter().map(|(path, _)| path).chain(&places.needed_for_commits);
    // A bare repository may hold its own worktrees.
    paths.map(|path| real_path(path)).filter(|path| !root.starts_with(path)).collect()
}

pub(super) fn is_in_protected_place(real: &Path, root: &Path, settings: &ToolSettings) -> bool {
    let real = lowercase(real);
    protected_places(root, settings).iter().any(|place| real.starts_with(lowercase(place)))
}

/// Whether a path inside the workspace passes through a protected name, at any depth.
pub(super) fn has_protected_name(relative: &Path) -> bool {
    let relative = lowercase(relative);
    relative
        .ancestors()
        .any(|path| PROJECT_FOLDERS.iter().chain(&PROJECT_FILES).any(|name| path.ends_with(name)))
}

/// Some file systems ignore case.
fn lowercase(path: &Path) -> PathBuf {
    path.as_os_str().to_ascii_lowercase().into()
}
