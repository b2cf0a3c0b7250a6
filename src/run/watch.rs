//! A run's clocks, and the checks that must hold even while script code keeps the engine busy.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::RunSettings;
use super::budget::{Budget, Cap};
use super::ending::Ending;
use crate::agent::tools::{Gate, awake_time};

/// How often a run looks for requests from other processes.
pub const TICK: Duration = Duration::from_millis(50);

pub struct RunMonitor {
    began: Instant,
    /// Its clock leaves out the time that does not count against `--timeout`.
    gate: Arc<Gate>,
    gate_time_at_start: Duration,
    budget: Arc<Budget>,
    cancel: CancellationToken,
    cancel_request: Option<PathBuf>,
    interrupt: Option<Arc<AtomicBool>>,
    workspace: PathBuf,
    workspace_identity: Option<(u64, u64)>,
    now_ms: AtomicU64,
    /// Counts the answers delivered. Reading the clock for each would cost more than some take.
    turn: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    next_tick: Duration,
    timed_turn: Option<u64>,
    /// How long script code has run in `timed_turn`, up to `measured_at`.
    busy: Duration,
    measured_at: Duration,
    /// Why script code was interrupted.
    verdict: Option<Ending>,
}

impl RunMonitor {
    pub fn new(
        settings: &RunSettings,
        gate: Arc<Gate>,
        budget: Arc<Budget>,
        cancel: CancellationToken,
        cancel_request: Option<PathBuf>,
    ) -> Self {
        Self {
            began: Instant::now(),
            gate_time_at_start: gate.clock().now(),
            gate,
            budget,
            cancel,
            cancel_request,
            interrupt: settings.interrupt.clone(),
            workspace: settings.workspace.clone(),
            workspace_identity: identity_of(&settings.workspace),
            now_ms: AtomicU64::new(0),
            turn: AtomicU64::new(0),
            state: Mutex::new(State { next_tick: TICK, ..State::default() }),
        }
    }

    /// The time since the run began, when the clock was last read.
    pub fn now_ms(&self) -> u64 {
        self.now_ms.load(Relaxed)
    }

    pub fn read_clock(&self) -> Duration {
        let now = self.began.elapsed();
        self.now_ms.store(now.as_millis() as u64, Relaxed);
        now
    }

    /// The time that counts against `--timeout`.
    pub fn counted_time(&self) -> Duration {
        self.gate.clock().now().saturating_sub(self.gate_time_at_start)
    }

    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// Reads the clock, and says whether the run is cancelled, out of time or without its workspace.
    pub fn check(&self) -> Option<Ending> {
        let now = self.read_clock();
        let mut state = self.state();
        let is_tick = now >= state.next_tick;
        if is_tick {
            state.next_tick = now + TICK;
        }
        let is_requested =
            || self.cancel_request.as_ref().is_some_and(|file| std::fs::remove_file(file).is_ok());
        if is_tick && is_requested() || self.interrupt.as_ref().is_some_and(|flag| flag.load(Relaxed)) {
            self.cancel.cancel();
        }
        if self.cancel.is_cancelled() {
            return Some(Ending::Cancelled);
        }
        if is_tick && let Err(ending) = self.check_workspace() {
            return Some(ending);
        }
        let timeout = self.budget.caps().timeout;
        (now > timeout && self.counted_time() > timeout).then_some(Ending::Cap(Cap::Time))
    }

    /// Whatever is written after a rename would make a new folder under the old name.
    pub fn check_workspace(&self) -> Result<(), Ending> {
        if self.workspace_identity.is_some() && identity_of(&self.workspace) != self.workspace_identity {
            return Err(Ending::WorkspaceMoved(self.workspace.clone()));
        }
        Ok(())
    }

    /// The script gets an answer, and a new allowance of time with it.
    pub fn begin_turn(&self) {
        self.turn.store(self.turn.load(Relaxed) + 1, Relaxed);
    }

    /// The script goes on with its turn after the engine did other work, which is not held against it.
    pub fn resume_turn(&self) {
        self.state().measured_at = awake_time();
    }

    /// Without this a loop could fill the disk. The price is fixed: the time that writing really
    /// takes would let gigabytes through on a fast disk, and stop a sound script on a slow one.
    pub fn charge_for_artifact(&self, bytes: usize) {
        const BYTES_PER_MICROSECOND: u64 = 100;
        const SMALLEST_FILE: usize = 4096;
        self.state().busy += Duration::from_micros(bytes.max(SMALLEST_FILE) as u64 / BYTES_PER_MICROSECOND);
    }

    /// For the interpreter to ask while script code runs, and the engine when it pauses.
    pub fn keep_going(&self) -> bool {
        // An interrupted script cannot go on, so a person is asked for more time at its next pause.
        let will_ask = |ending: &Ending| matches!(ending, Ending::Cap(_)) && self.budget.asks_at_caps();
        let verdict = self.check().filter(|ending| !will_ask(ending));
        let (now, turn, stall) = (awake_time(), Some(self.turn.load(Relaxed)), self.budget.caps().stall);
        let mut state = self.state();
        let since = std::mem::replace(&mut state.measured_at, now);
        let is_same_turn = std::mem::replace(&mut state.timed_turn, turn) == turn;
        state.busy = if is_same_turn { state.busy + now.saturating_sub(since) } else { Duration::ZERO };
        state.verdict = verdict.or((state.busy > stall).then_some(Ending::Cap(Cap::Stall)));
        state.verdict.is_none()
    }

    pub fn take_verdict(&self) -> Option<Ending> {
        self.state().verdict.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }
}

fn identity_of(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
