//! Where a repository keeps the files that decide what git runs.

use std::path::{Path, PathBuf};

use super::repository::{open_around, open_at};

/// The paths are absolute, and may hold symlinks.
#[derive(Debug)]
pub(crate) struct Layout {
    pub checkout: PathBuf,
    pub git_folder: PathBuf,
    pub common_folder: PathBuf,
    /// From `core.hooksPath`.
    pub hooks: Option<PathBuf>,
    pub included_configs: Vec<PathBuf>,
    /// As `.gitmodules` has them, which an agent can write.
    pub submodules: Vec<PathBuf>,
}

impl Layout {
    /// Of the checkout that `folder` is in.
    pub fn around(folder: &Path) -> Option<Self> {
        Self::of(&open_around(folder).ok()?)
    }

    /// `folder` must be the checkout itself.
    pub fn at(folder: &Path) -> Option<Self> {
        Self::of(&open_at(folder).ok()?)
    }

    fn of(repository: &git2::Repository) -> Option<Self> {
        let (checkout, common, config) =
            (repository.workdir()?, repository.commondir(), repository.config().ok());
        let hooks = config.as_ref().and_then(|config| config.get_path("core.hooksPath").ok());
        let mut included_configs = Vec::new();
        if let Some(Ok(includes)) =
            config.as_ref().map(|config| config.entries(Some(r"^include(if\..*)?\.path$")))
        {
            let _ = includes
                .for_each(|entry| included_configs.extend(entry.value().map(|file| common.join(file))));
        }
        let submodules =
            checkout.join(".gitmodules").exists().then(|| repository.submodules().ok()).flatten();
        Some(Self {
            checkout: checkout.to_owned(),
            git_folder: repository.path().to_owned(),
            common_folder: common.to_owned(),
            hooks: hooks.map(|hooks| checkout.join(hooks)),
            included_configs,
            submodules: submodules
                .iter()
                .flatten()
                .map(|submodule| checkout.join(submodule.path()))
                .collect(),
        })
    }
}
