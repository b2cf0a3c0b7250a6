//! The one thread that a command runs on, and the signals that stop it.
//!
//! No thread waits for signals, since starting one costs a tenth of a short run. The runtime hears
//! of a signal when it is next idle. A script may keep it busy, so runs also watch [`signalled`].

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::run::CancellationToken;

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static INTERRUPTED: OnceLock<CancellationToken> = OnceLock::new();

/// Runs a future to its end on this thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, String> {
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

/// A token that Ctrl-C and SIGTERM cancel, in each [`block_on`] that follows.
pub fn cancel_on_signal() -> Result<CancellationToken, String> {
    // With a handler, a write past the limit on file size fails instead of killing the process.
    for (number, flag) in [(SIGINT, signalled()), (SIGTERM, signalled()), (SIGXFSZ, Arc::default())] {
        signal_hook::flag::register(number, flag).map_err(cannot_listen)?;
    }
    Ok(INTERRUPTED.get_or_init(CancellationToken::new).child_token())
}

/// Set by the first Ctrl-C or SIGTERM after [`cancel_on_signal`].
pub fn signalled() -> Arc<AtomicBool> {
    SIGNALLED.clone()
}

/// Waits for a Ctrl-C or SIGTERM that comes after this call.
pub fn next_signal() -> impl Future<Output = Result<(), String>> {
    let listeners = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()));
    async {
        let (mut interrupt, mut terminate) =
            (listeners.0.map_err(cannot_listen)?, listeners.1.map_err(cannot_listen)?);
        tokio::select! { _ = interrupt.recv() => Ok(()), _ = terminate.recv() => Ok(()) }
    }
}

fn cannot_listen(error: io::Error) -> String {
    format!("cannot listen for signals: {error}")
}
