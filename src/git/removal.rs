//! Deleting folders.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cap_std::fs::Dir;

use crate::threads::{WAITING_THREADS, map_on_threads};

/// Enough that the threads end at about the same time.
const SUBFOLDERS_WANTED: usize = 16 * WAITING_THREADS;

/// Removes a folder with all that it holds, if it exists.
pub(crate) fn remove_folder(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// The same on several threads, which for a checkout takes about half the time.
pub(crate) fn remove_large_folder(path: &Path) -> io::Result<()> {
    // Through this handle no link leads out of the folder.
    if !path.is_symlink()
        && let Ok(root) = Dir::open_ambient_dir(path, cap_std::ambient_authority())
    {
        map_on_threads(&separate_subfolders(&root), WAITING_THREADS, |folder| root.remove_dir_all(folder));
    }
    // It meets again whatever the threads failed on.
    remove_folder(path)
}

/// Subfolders of which none is inside another.
fn separate_subfolders(root: &Dir) -> Vec<PathBuf> {
    let (mut unopened, mut innermost) = (VecDeque::from([PathBuf::from(".")]), Vec::new());
    while unopened.len() + innermost.len() < SUBFOLDERS_WANTED
        && let Some(folder) = unopened.pop_front()
    {
        let (known, entries) = (unopened.len(), root.read_dir(&folder).into_iter().flatten().flatten());
        let subfolders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        unopened.extend(subfolders.map(|entry| folder.join(entry.file_name())));
        if unopened.len() == known && folder != Path::new(".") {
            innermost.push(folder);
        }
    }
    unopened.into_iter().chain(innermost).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::remove_large_folder;

    #[test]
    fn all_of_a_folder_goes_and_nothing_that_it_links_to() {
        let scratch = tempfile::tempdir().unwrap();
        let [folder, outside, link] = ["folder", "outside", "link"].map(|name| scratch.path().join(name));
        fs::create_dir_all(outside.join("inner")).unwrap();
        fs::write(outside.join("inner/file"), "kept").unwrap();
        symlink(&outside, &link).unwrap();
        for count in [0, 3, 200] {
            fs::create_dir(&folder).unwrap();
            symlink(&outside, folder.join("link")).unwrap();
            for number in 0..count {
                let inner = folder.join(format!("{}/{number}/deeper", number % 7));
                fs::create_dir_all(&inner).unwrap();
                fs::write(inner.join("file"), "").unwrap();
                symlink(&outside, inner.with_file_name("link")).unwrap();
            }
            remove_large_folder(&folder).unwrap();
            assert!(!folder.exists());
        }
        remove_large_folder(&folder).unwrap();
        remove_large_folder(&link).unwrap();
        assert!(!link.is_symlink());
        assert_eq!(fs::read_to_string(outside.join("inner/file")).unwrap(), "kept");
    }
}
