//! What agent CLIs and MCP servers share as child processes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::watch;

const BYTES_KEPT: usize = 400;
const TIME_TO_DRAIN: Duration = Duration::from_millis(200);

/// A relative entry of `PATH` would find a project's own file, so it does not count. A name with a
/// slash is relative to `folder`.
pub fn find_executable(name: &str, folder: &Path) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let absolute = std::env::join_paths(std::env::split_paths(&path).filter(|entry| entry.is_absolute()));
    which::which_in(name, absolute.ok(), folder).ok()
}

/// The end of a process's standard error. The pipe is read all along, so that it never fills.
pub struct StderrTail(watch::Receiver<Tail>);

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    was_cut: bool,
}

impl StderrTail {
    pub fn follow(mut stream: ChildStderr) -> Self {
        let (sender, receiver) = watch::channel(Tail::default());
        tokio::spawn(async move {
            let mut buffer = vec![0; 8192];
            while let Ok(count @ 1..) = stream.read(&mut buffer).await {
                sender.send_modify(|tail| {
                    tail.bytes.extend(&buffer[..count]);
                    let excess = tail.bytes.len().saturating_sub(BYTES_KEPT);
                    tail.bytes.drain(..excess);
                    tail.was_cut |= excess > 0;
                });
            }
        });
        Self(receiver)
    }

    /// As one line. It waits briefly for the output of a process that has just ended.
    pub async fn text(&self) -> String {
        let mut changes = self.0.clone();
        let _ = tokio::time::timeout(TIME_TO_DRAIN, async { while changes.changed().await.is_ok() {} }).await;
        let tail = changes.borrow();
        // A word that was cut might be the end of a key.
        let text = String::from_utf8_lossy(&tail.bytes);
        text.split_whitespace().skip(usize::from(tail.was_cut)).collect::<Vec<_>>().join(" ")
    }
}
