//! A run's clock, and the limits that must hold even while script code keeps the engine busy.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::Caps;
use super::ending::Ending;
use crate::agent::tools::Gate;

/// How often a run looks for word from other processes.
pub const TICK: Duration = Duration::from_millis(100);

pub struct Watch {
    began: Instant,
    caps: Caps,
    gate: Arc<Gate>,
    cancel: CancellationToken,
    cancel_request: Option<PathBuf>,
    interrupt: Option<Arc<AtomicBool>>,
    now_ms: AtomicU64,
    /// Counts the answers delivered. Reading the clock for each would cost more than some take.
    turn: AtomicU64,
    state: Mutex<State>,
}

struct State {
    /// What the gate's clock read when the run began.
    gate_waited_before: Duration,
    /// Waits for approval, which do not pass through the gate.
    excused: Duration,
    next_tick: Duration,
    timed_turn: u64,
    /// How long script code has run in `timed_turn`, up to `resumed`.
    busy: Duration,
    resumed: Duration,
    /// Why script code was interrupted.
    verdict: Option<Ending>,
}

impl Watch {
    pub fn new(
        caps: Caps,
        gate: Arc<Gate>,
        cancel: CancellationToken,
        cancel_request: Option<PathBuf>,
        interrupt: Option<Arc<AtomicBool>>,
    ) -> Self {
        let (excused, busy, resumed) = Default::default();
        let gate_waited_before = gate.waited();
        let state = State {
            gate_waited_before,
            excused,
            next_tick: TICK,
            timed_turn: u64::MAX,
            busy,
            resumed,
            verdict: None,
        };
        let (now_ms, turn) = Default::default();
        Self {
            began: Instant::now(),
            caps,
            gate,
            cancel,
            cancel_request,
            interrupt,
            now_ms,
            turn,
            state: Mutex::new(state),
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

    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// Reads the clock, and says whether the run is cancelled or out of time.
    pub fn check(&self) -> Option<Ending> {
        let now = self.read_clock();
        let mut state = self.state();
        if now >= state.next_tick {
            state.next_tick = now + TICK;
            if self.cancel_request.as_ref().is_some_and(|request| std::fs::remove_file(request).is_ok()) {
                self.cancel.cancel();
            }
        }
        if self.interrupt.as_ref().is_some_and(|interrupt| interrupt.load(Relaxed)) {
            self.cancel.cancel();
        }
        if self.cancel.is_cancelled() {
            return Some(Ending::Cancelled);
        }
        let waited = || self.gate.waited().saturating_sub(state.gate_waited_before) + state.excused;
        (now > self.caps.timeout && now.saturating_sub(waited()) > self.caps.timeout)
            .then_some(Ending::TimedOut)
    }

    /// Takes time spent waiting for a person off the run's clock.
    pub fn excuse(&self, waited: Duration) {
        self.state().excused += waited;
    }

    /// The script gets an answer, and a new allowance of time with it.
    pub fn begin_turn(&self) {
        self.turn.store(self.turn.load(Relaxed) + 1, Relaxed);
    }

    /// The script goes on with its turn after a pause, which is not held against it.
    pub fn resume_turn(&self) {
        self.state().resumed = self.read_clock();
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
        let verdict = self.check();
        let (now, turn) = (self.read_clock(), self.turn.load(Relaxed));
        let mut state = self.state();
        let resumed = std::mem::replace(&mut state.resumed, now);
        let is_same_turn = std::mem::replace(&mut state.timed_turn, turn) == turn;
        state.busy = if is_same_turn { state.busy + now.saturating_sub(resumed) } else { Duration::ZERO };
        state.verdict = verdict.or((state.busy > self.caps.stall).then_some(Ending::Stalled));
        state.verdict.is_none()
    }

    pub fn take_verdict(&self) -> Option<Ending> {
        self.state().verdict.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }
}
