//! Ordering the edits that several processes make to one file.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use super::confine::is_absent_or_stand_in;
use super::{ToolContext, ToolError, awake_time};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Locks on folders, since an edit replaces the file and a lock file would litter the workspace.
pub(super) struct EditLock(Vec<File>);

impl EditLock {
    /// Locks the root, which covers a file whose folder is still to be made, and then the file's
    /// folder, where a run in another workspace meets this one. It blocks.
    pub fn acquire(relative: &Path, context: &ToolContext) -> Result<Self, ToolError> {
        let root = context.workspace().real_root()?;
        let parent =
            relative.parent().filter(|parent| !parent.as_os_str().is_empty()).map(|parent| root.join(parent));
        // Running commands hold a lock on each stand-in.
        let parent = parent.filter(|parent| parent.is_dir() && !is_absent_or_stand_in(parent));
        let (mut held, began) = (Self(Vec::new()), awake_time());
        for path in [root].into_iter().chain(parent.as_deref()) {
            let folder =
                File::open(path).map_err(|error| ToolError(format!("{}: {error}", path.display())))?;
            // Any other error is from a file system that has no locks on folders, such as NFS.
            while let Err(TryLockError::WouldBlock) = folder.try_lock() {
                if context.cancel().is_cancelled() || awake_time() - began > LONGEST_WAIT {
                    let path = path.display();
                    return Err(ToolError(format!(
                        "another process keeps {path} locked; nothing was written"
                    )));
                }
                std::thread::sleep(Duration::from_micros(fastrand::u64(200..2000)));
            }
            held.0.push(folder);
        }
        Ok(held)
    }
}

impl Drop for EditLock {
    fn drop(&mut self) {
        // A fork in another thread may share these files for a moment, so closing is not enough.
        for folder in &self.0 {
            let _ = folder.unlock();
        }
    }
}
