//! Following symlinks, and writing without following them.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::fchown;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::footprint::digest;

/// Where a path really leads.
pub(super) struct Followed {
    pub real: PathBuf,
    /// The symlinks on the way.
    pub links: Vec<PathBuf>,
}

/// Like `canonicalize`, but the end of the path need not exist. `base` must be free of symlinks.
pub(super) fn follow(base: &Path, path: &Path) -> io::Result<Followed> {
    fn extend(followed: &mut Followed, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(followed.real.pop()),
                _ => {
                    followed.real.push(component);
                    let Ok(target) = followed.real.read_link() else { continue };
                    if followed.links.len() == 40 {
                        return Err(Errno::LOOP.into());
                    }
                    followed.links.push(followed.real.clone());
                    followed.real.pop();
                    extend(followed, &target)?;
                }
            }
        }
        Ok(())
    }
    let mut followed = Followed { real: base.to_owned(), links: Vec::new() };
    extend(&mut followed, path)?;
    Ok(followed)
}

/// Where an absolute path really leads, or the path itself if its symlinks go in a circle.
pub(super) fn real_path(path: &Path) -> PathBuf {
    follow(Path::new("/"), path).map_or_else(|_| path.to_owned(), |followed| followed.real)
}

/// Replaces or creates `root/relative` in one step, so that a kill leaves the old file or the new.
/// It follows no symlink, so none that appears after `relative` was vetted can redirect it.
/// Writers of one file must take turns.
pub(crate) fn write_beneath(root: &Path, relative: &Path, content: &[u8]) -> io::Result<()> {
    let (Some(parent), Some(name)) = (relative.parent(), relative.file_name()) else {
        return Err(Errno::ISDIR.into());
    };
    if !relative.components().all(|component| matches!(component, Component::Normal(_))) {
        return Err(Errno::INVAL.into());
    }
    let as_folder = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut folder = rustix::fs::open(root, as_folder, Mode::empty())?;
    for component in parent {
        // If this fails for any reason but "it exists", so does the open.
        let made = rustix::fs::mkdirat(&folder, component, Mode::from_raw_mode(0o777));
        folder = rustix::fs::openat(&folder, component, as_folder | OFlags::NOFOLLOW, Mode::empty())
            .map_err(|error| made.err().filter(|&made| made != Errno::EXIST).unwrap_or(error))?;
    }
    let old = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    let old_mode = old.map(|old| Mode::from_raw_mode(old.st_mode & 0o777));
    if old_mode.is_some_and(|mode| !mode.contains(Mode::WUSR)) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is marked read-only"));
    }

    // It is named after its target, so that the write which follows a kill clears the old draft away.
    let draft = OsString::from(format!(".kinflow-{}.tmp", digest(name.as_encoded_bytes())));
    let _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty());
    let fresh = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = old_mode.unwrap_or(Mode::from_raw_mode(0o666));
    let mut file = File::from(rustix::fs::openat(&folder, &draft, fresh, mode)?);
    let mut finish = || {
        file.write_all(content)?;
        if let Some(old) = old {
            // Only root may give a file away; for anyone else the owner stays as it is.
            let _ = fchown(&file, Some(old.st_uid), Some(old.st_gid));
            rustix::fs::fchmod(&file, mode)?;
        }
        Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?)
    };
    finish().inspect_err(|_: &io::Error| {
        let _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty());
    })
}
