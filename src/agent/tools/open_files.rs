//! The limit on open files, which a wide run would soon reach.

use std::sync::{LazyLock, OnceLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// macOS reports no hard limit, but refuses a soft one above this.
const HIGHEST_LIMIT: u64 = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
/// Pipes, and the locks on the placeholders of protected places.
const FILES_PER_COMMAND: u64 = 16;

static INHERITED_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Raises this process's soft limit on open files as far as it may go.
pub fn raise_open_file_limit() {
    let inherited = *INHERITED_LIMIT.get_or_init(|| getrlimit(Resource::Nofile));
    let wanted = inherited.maximum.unwrap_or(u64::MAX).min(HIGHEST_LIMIT);
    if inherited.current.is_some_and(|current| current < wanted) {
        // If this fails, fewer commands run at once.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..inherited });
    }
}

/// Gives a child the user's own limit back: a program that calls `select`, or closes every possible
/// file, fails or crawls under a high one. It is safe to call after `fork`.
pub(super) fn restore_open_file_limit() {
    if let Some(&inherited) = INHERITED_LIMIT.get() {
        let _ = setrlimit(Resource::Nofile, inherited);
    }
}

/// Waits until another command can start without running out of files. Half of them are left for
/// connections, searches and journals.
pub(super) async fn command_slot() -> Option<SemaphorePermit<'static>> {
    static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(HIGHEST_LIMIT);
        Semaphore::new((limit / 2 / FILES_PER_COMMAND).max(1) as usize)
    });
    SLOTS.acquire().await.ok()
}
