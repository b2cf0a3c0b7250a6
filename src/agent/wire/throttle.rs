//! The backoff that all requests to one model share.
//!
//! Under a rate limit everyone pauses, and the number of requests in flight narrows and widens
//! again as a TCP window does. When several different requests fail and none succeeds, the provider
//! is suspect: one request at a time tests it while the others wait, until it answers or is given up.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Fault, FaultKind};
use crate::lock;

const TRIES: u32 = 5;
/// Enough doublings to outlast a limit that is counted by the minute.
const RATE_LIMITED_TRIES: u32 = 10;
/// For a server that has never answered: most likely it is not running.
const FIRST_CONTACT_TRIES: u32 = 3;
/// A longer `Retry-After` is a spent allowance, not a busy moment.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// Fewer failing requests than this may be the fault of their prompts.
const WITNESSES: usize = 4;
/// Failures, one after another, that end a suspect provider's run.
const ROUNDS: u32 = 9;
const PROBES_IN_A_ROW: u32 = 3;

pub(super) struct Throttle {
    first_delay: Duration,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    next_id: u64,
    in_flight: usize,
    /// None until the provider pushes back.
    window: Option<f64>,
    /// Up to here the window doubles with each round of replies; from here on it grows by one.
    threshold: f64,
    paused_until: Option<Instant>,
    has_answered: bool,
    /// The requests that have failed since the last answer, up to [`WITNESSES`].
    witnesses: Vec<u64>,
    /// Failures since the last answer. Those of requests that were in flight together are one.
    rounds: u32,
    /// Changes with each round, so that a request can tell whether it was sent in this one.
    epoch: u64,
    /// Who tests a suspect provider, and how often it has.
    prober: Option<(u64, u32)>,
    /// The end of every request with a lower id. Later ones, of another run, start afresh.
    verdict: Option<(u64, String)>,
}

/// One request, over all its tries.
pub(super) struct Ticket<'a> {
    throttle: &'a Throttle,
    id: u64,
    failures: u32,
    rate_limits: u32,
    /// The epoch in which it was sent, while it is in flight.
    flying: Option<u64>,
}

pub(super) enum Next {
    RetryIn(Duration),
    /// This request has had its tries.
    GiveUp(u32),
    /// So has the provider.
    EndTheRun(String),
}

impl Throttle {
    pub fn new(first_delay: Duration) -> Self {
        Self { first_delay, state: Mutex::default(), changed: Notify::new() }
    }

    pub fn ticket(&self) -> Ticket<'_> {
        let mut state = self.state();
        state.next_id += 1;
        Ticket { throttle: self, id: state.next_id, failures: 0, rate_limits: 0, flying: None }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Doubles with each failure, up to `most` times the first, less a little so that retries spread.
    fn backoff(&self, failures: u32, most: u32) -> Duration {
        let times = 2_u32.saturating_pow(failures.saturating_sub(1)).min(most);
        self.first_delay.saturating_mul(times).min(LONGEST_WAIT).mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

impl State {
    fn is_suspect(&self) -> bool {
        self.witnesses.len() >= WITNESSES
    }

    fn forget_failures(&mut self) {
        self.witnesses.clear();
        (self.rounds, self.prober) = (0, None);
    }

    fn end_the_run(&mut self, reason: String) -> Next {
        *self = Self {
            next_id: self.next_id,
            in_flight: self.in_flight,
            epoch: self.epoch + 1,
            verdict: Some((self.next_id, reason.clone())),
            ..Self::default()
        };
        Next::EndTheRun(reason)
    }
}

impl Ticket<'_> {
    /// Waits until the request may be sent. `on_pause` hears of each pause that it sits out.
    pub async fn take_off(&mut self, on_pause: impl Fn(Duration)) -> Result<(), String> {
        let mut announced = None;
        loop {
            let changed = self.throttle.changed.notified();
            let paused_until = {
                let mut state = self.throttle.state();
                if let Some((_, reason)) = state.verdict.as_ref().filter(|(last, _)| self.id <= *last) {
                    return Err(reason.clone());
                }
                let paused_until = state.paused_until.filter(|until| *until > Instant::now());
                let has_room = state.window.is_none_or(|window| state.in_flight < window as usize);
                let has_turn = state.prober.is_none_or(|(id, _)| id == self.id);
                if paused_until.is_none() && has_room && has_turn {
                    if state.is_suspect() {
                        state.prober.get_or_insert((self.id, 0)).1 += 1;
                    }
                    state.in_flight += 1;
                    self.flying = Some(state.epoch);
                    return Ok(());
                }
                paused_until
            };
            let Some(until) = paused_until else {
                changed.await;
                continue;
            };
            if announced.replace(until).is_none() {
                on_pause(until - Instant::now());
            }
            let _ = tokio::time::timeout_at(until, changed).await;
        }
    }

    /// The provider gave a whole reply, or a refusal that shows it to be alive.
    pub fn answered(self) {
        let mut state = self.throttle.state();
        state.has_answered = true;
        state.forget_failures();
        state.window =
            state.window.map(|window| window + if window < state.threshold { 1.0 } else { 1.0 / window });
    }

    pub fn failed(&mut self, fault: &Fault) -> Next {
        let next = self.judge(fault);
        self.throttle.changed.notify_waiters();
        next
    }

    fn judge(&mut self, fault: &Fault) -> Next {
        let throttle = self.throttle;
        let mut state = throttle.state();
        let sent_in = self.flying.take();
        state.in_flight -= usize::from(sent_in.is_some());
        let is_rate_limit = fault.kind == FaultKind::RateLimited;
        let pushes_back = is_rate_limit || fault.kind == FaultKind::Overloaded;
        if sent_in == Some(state.epoch) {
            state.epoch += 1;
            state.rounds += 1;
            if pushes_back && (state.rounds == 1 || state.window.is_none()) {
                state.threshold = (state.in_flight + 1) as f64 / 2.0;
            }
        }
        if pushes_back {
            // Those still in flight are as many as the provider has shown that it takes.
            state.window = Some(state.window.unwrap_or(f64::MAX).min(state.in_flight.max(1) as f64));
        }
        if !state.is_suspect() && !state.witnesses.contains(&self.id) {
            state.witnesses.push(self.id);
        }
        if state.prober.is_some_and(|(id, probes)| id == self.id && probes >= PROBES_IN_A_ROW) {
            state.prober = None;
        }

        *(if is_rate_limit { &mut self.rate_limits } else { &mut self.failures }) += 1;
        let message = &fault.message;
        let connection_tries = if state.has_answered { TRIES } else { FIRST_CONTACT_TRIES };
        if fault.kind == FaultKind::Unreachable && self.failures >= connection_tries {
            return state.end_the_run(format!(
                "cannot be reached: {message}. Check that it is running, and its address"
            ));
        }
        if let Some(wait) = fault.retry_after.filter(|wait| *wait > LONGEST_WAIT) {
            return state
                .end_the_run(format!("asks for a wait of {} s: {message}. Try again then", wait.as_secs()));
        }
        if state.is_suspect() && state.rounds >= ROUNDS && state.in_flight == 0 {
            return state
                .end_the_run(format!("fails every request: {message}. Try again when it has recovered"));
        }
        if self.failures >= TRIES || self.rate_limits >= RATE_LIMITED_TRIES {
            return Next::GiveUp(self.failures + self.rate_limits);
        }

        let delay = match fault.retry_after {
            Some(asked) => asked.max(throttle.first_delay / 8),
            None if is_rate_limit => throttle.backoff(self.rate_limits.max(state.rounds), 60),
            None if state.is_suspect() => throttle.backoff(state.rounds, 6),
            None => throttle.backoff(self.failures, 16),
        };
        if is_rate_limit || fault.retry_after.is_some() || state.is_suspect() {
            state.paused_until = state.paused_until.max(Some(Instant::now() + delay));
        }
        Next::RetryIn(delay)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut state = self.throttle.state();
        state.in_flight -= usize::from(self.flying.is_some());
        state.prober.take_if(|(id, _)| *id == self.id);
        self.throttle.changed.notify_waiters();
    }
}
