//! The one thread that a command runs on, and the signals that stop it.
//!
//! No thread waits for signals, since starting one costs a tenth of a short run. The runtime hears
//! of a signal when it is next idle. A script may keep it busy, so runs also watch [`signalled`].

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use futures::future::select_all;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use super::CliError;
use crate::run::CancellationToken;

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static INTERRUPTED: OnceLock<CancellationToken> = OnceLock::new();

/// Runs a future to its end on this thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, CliError> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| format!("cannot start: {error}"))?;
    if let Some(interrupted) = INTERRUPTED.get() {
        runtime.spawn(async {
            // Listening comes first, so that no signal falls between the two.
            let next = next_signal();
            if SIGNALLED.load(Ordering::SeqCst) || next.await.is_ok() {
                interrupted.cancel();
            }
        });
    }
    let value = runtime.block_on(future);
    // A tool that was cut off may still hold a thread, and the process is about to exit.
    runtime.shutdown_background();
    Ok(value)
}

/// A token that Ctrl-C, SIGTERM and SIGHUP cancel, in each [`block_on`] that follows.
pub fn cancel_on_signal() -> Result<CancellationToken, CliError> {
    for &number in stopping_signals() {
        signal_hook::flag::register(number, signalled()).map_err(cannot_listen)?;
    }
    // With a handler, a write past the limit on file size fails instead of killing the process.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map_err(cannot_listen)?;
    Ok(INTERRUPTED.get_or_init(CancellationToken::new).child_token())
}

/// Set by the first such signal after [`cancel_on_signal`].
pub fn signalled() -> Arc<AtomicBool> {
    SIGNALLED.clone()
}

/// Waits for a stopping signal that comes after this call.
pub fn next_signal() -> impl Future<Output = Result<(), CliError>> {
    let listeners: io::Result<Vec<_>> =
        stopping_signals().iter().map(|&number| signal(SignalKind::from_raw(number))).collect();
    async {
        let mut listeners = listeners.map_err(cannot_listen)?;
        select_all(listeners.iter_mut().map(|listener| Box::pin(listener.recv()))).await;
        Ok(())
    }
}

/// Under `nohup`, SIGHUP is ignored, and must stay so.
fn stopping_signals() -> &'static [c_int] {
    static IGNORES_HANGUP: LazyLock<bool> = LazyLock::new(|| is_ignored(SIGHUP));
    if *IGNORES_HANGUP { &[SIGINT, SIGTERM] } else { &[SIGINT, SIGTERM, SIGHUP] }
}

#[expect(unsafe_code, reason = "no safe call tells how a signal is handled")]
fn is_ignored(number: c_int) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn cannot_listen(error: io::Error) -> String {
    format!("cannot listen for signals: {error}")
}
