//! One agent's private folder, removed when the agent and its commands are gone.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

pub(in super::super) struct Scratch {
    _owner: tempfile::TempDir,
    real: PathBuf,
}

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        let private = std::fs::Permissions::from_mode(0o700);
        let owner = tempfile::Builder::new().prefix("kinflow-").permissions(private).tempdir()?;
        let scratch = Self { real: owner.path().canonicalize()?, _owner: owner };
        std::fs::create_dir(scratch.temp_folder())?;
        Ok(scratch)
    }

    /// The commands' `TMPDIR`.
    pub(super) fn temp_folder(&self) -> PathBuf {
        self.real.join("tmp")
    }
}

#[cfg(target_os = "linux")]
mod covers {
    use std::collections::BTreeSet;
    use std::fs::{self, File};
    use std::hash::{DefaultHasher, Hash, Hasher};
    use std::io;
    use std::path::{Path, PathBuf};

    /// What a mount shows in place of something else. Each is made when it is first needed.
    impl super::Scratch {
        /// For a protected folder that does not exist. `git clean` and `git stash -u` would fail on
        /// an empty folder that they cannot remove, but leave an ignored one alone.
        pub(in super::super) fn ignored_folder(&self) -> io::Result<PathBuf> {
            let folder = self.real.join("ignored");
            if !folder.exists() {
                fs::create_dir_all(&folder)?;
                fs::write(folder.join(".gitignore"), "*\n")?;
            }
            Ok(folder)
        }

        /// For a hidden place: an empty file, or a folder with only a mount point for each of `shown`.
        pub(in super::super) fn cover_for(
            &self,
            hidden: &Path,
            shown: &BTreeSet<PathBuf>,
        ) -> io::Result<PathBuf> {
            let inside: Vec<_> = shown
                .iter()
                .filter_map(|path| Some((path.strip_prefix(hidden).ok()?, path.is_dir())))
                .collect();
            let (is_folder, mut hasher) = (hidden.is_dir(), DefaultHasher::new());
            (is_folder, &inside).hash(&mut hasher);
            let cover = self.real.join(format!("cover-{:x}", hasher.finish()));
            if !cover.exists() {
                create_empty(&cover, is_folder)?;
                inside
                    .iter()
                    .try_for_each(|(path, is_folder)| create_empty(&cover.join(path), *is_folder))?;
            }
            Ok(cover)
        }
    }

    fn create_empty(path: &Path, is_folder: bool) -> io::Result<()> {
        if is_folder {
            return fs::create_dir_all(path);
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create(path).map(drop)
    }
}
