//! The backoff that all requests to one model share.
//!
//! Under a rate limit everyone pauses, and the number of requests in flight narrows and widens
//! again as a TCP window does. When several different requests fail and none succeeds, the provider
//! is suspect: one request at a time tests it while the others wait, until it answers or is given up.
//! One that has answered before is given minutes for that, and the tries of its requests do not count.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::limit::{LONGEST_RETRY_WAIT, clock_time};
use super::{Fault, FaultKind};
use crate::agent::tools::awake_time;
use crate::lock;

const TRIES: u32 = 5;
/// Enough doublings to outlast a limit that is counted by the minute.
const RATE_LIMITED_TRIES: u32 = 10;
/// For a server that has never answered: most likely it is not running.
const FIRST_CONTACT_TRIES: u32 = 3;
/// How long a server that has answered and then gone down is waited for.
pub(super) const OUTAGE_TIME: Duration = Duration::from_secs(300);
/// Fewer failing requests than this may be the fault of their prompts.
const FAILURES_TO_SUSPECT: usize = 4;
/// Failures, one after another, that end a suspect provider's run.
const ROUNDS: u32 = 9;
const PROBES_IN_A_ROW: u32 = 3;

pub(super) struct Throttle {
    first_delay: Duration,
    outage_time: Duration,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    next_id: u64,
    tickets: usize,
    in_flight: usize,
    /// None until the provider pushes back.
    window: Option<f64>,
    /// Up to here the window doubles with each round of replies; from here on it grows by one.
    threshold: f64,
    paused_until: Option<Instant>,
    /// Why, for those who wait.
    pause_cause: String,
    answers: u64,
    /// When the outage began, in awake time.
    down_since: Option<Duration>,
    /// The end of a usage limit, and what the server said of it.
    limit: Option<(Timestamp, String)>,
    /// The requests that have failed since the last answer, up to [`FAILURES_TO_SUSPECT`].
    failed_requests: Vec<u64>,
    /// Failures since the last answer. Those of requests that were in flight together are one.
    rounds: u32,
    /// Changes with each round, so that a request can tell whether it was sent in this one.
    epoch: u64,
    /// Who tests a suspect provider, and how often it has.
    prober: Option<(u64, u32)>,
    /// The end of every request with a lower id. Later ones, of another run, start afresh.
    given_up: Option<(u64, String)>,
}

/// One request, over all its tries.
pub(super) struct Ticket<'a> {
    throttle: &'a Throttle,
    id: u64,
    failures: u32,
    rate_limits: u32,
    /// How many answers the provider had given when this request first failed.
    answers_at_first_failure: Option<u64>,
    /// The epoch in which it was sent, while it is in flight.
    sent_in: Option<u64>,
}

pub(super) enum Next {
    /// With what is waited for.
    RetryIn(Duration, String),
    /// This request has had its tries.
    GiveUp(u32),
    /// The provider is given up.
    EndTheRun(String),
}

impl Throttle {
    pub fn new(first_delay: Duration, outage_time: Duration) -> Self {
        Self { first_delay, outage_time, state: Mutex::default(), changed: Notify::new() }
    }

    /// The usage limit that is in force, with its end.
    pub fn limit(&self) -> Option<(Timestamp, String)> {
        self.state().limit.clone().filter(|(end, _)| *end > Timestamp::now())
    }

    pub fn set_limit(&self, end: Timestamp, cause: String) {
        let mut state = self.state();
        state.forget_failures();
        state.limit = Some((end, cause));
    }

    pub fn ticket(&self) -> Ticket<'_> {
        let mut state = self.state();
        // A server outlives the runs that wait for it, and a new run gives it the whole time again.
        if state.tickets == 0 && state.down_since.is_some() {
            state.forget_failures();
        }
        state.tickets += 1;
        state.next_id += 1;
        Ticket {
            throttle: self,
            id: state.next_id,
            failures: 0,
            rate_limits: 0,
            answers_at_first_failure: None,
            sent_in: None,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Doubles with each failure, up to `most` times the first, less a little so that retries spread.
    fn backoff(&self, failures: u32, most: u32) -> Duration {
        let times = 2_u32.saturating_pow(failures.saturating_sub(1)).min(most);
        self.first_delay.saturating_mul(times).min(LONGEST_RETRY_WAIT).mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

impl State {
    fn is_suspect(&self) -> bool {
        self.failed_requests.len() >= FAILURES_TO_SUSPECT || self.down_since.is_some()
    }

    fn forget_failures(&mut self) {
        self.failed_requests.clear();
        (self.rounds, self.prober, self.down_since) = (0, None, None);
    }

    fn end_the_run(&mut self, reason: String) -> Next {
        *self = Self {
            next_id: self.next_id,
            tickets: self.tickets,
            in_flight: self.in_flight,
            epoch: self.epoch + 1,
            given_up: Some((self.next_id, reason.clone())),
            ..Self::default()
        };
        Next::EndTheRun(reason)
    }
}

impl Ticket<'_> {
    /// Waits until the request may be sent. `on_pause` hears of each pause that it sits out.
    pub async fn wait_for_turn(&mut self, on_pause: impl Fn(Duration, &str)) -> Result<(), String> {
        let mut announced = None;
        loop {
            let changed = self.throttle.changed.notified();
            let paused_until = {
                let mut state = self.throttle.state();
                if let Some((_, reason)) = state.given_up.as_ref().filter(|(last, _)| self.id <= *last) {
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
                    self.sent_in = Some(state.epoch);
                    return Ok(());
                }
                paused_until
            };
            let Some(until) = paused_until else {
                changed.await;
                continue;
            };
            if announced.replace(until).is_none() {
                let cause = self.throttle.state().pause_cause.clone();
                on_pause(until - Instant::now(), &cause);
            }
            let _ = tokio::time::timeout_at(until, changed).await;
        }
    }

    /// The provider gave a whole reply, or a refusal that shows it to be alive.
    pub fn answered(self) {
        let mut state = self.throttle.state();
        state.answers += 1;
        state.forget_failures();
        state.window =
            state.window.map(|window| window + if window < state.threshold { 1.0 } else { 1.0 / window });
    }

    /// The request is not in flight after all, and that says nothing of the provider's health.
    pub fn withdraw(&mut self) {
        let mut state = self.throttle.state();
        state.in_flight -= usize::from(self.sent_in.take().is_some());
        state.prober.take_if(|(id, _)| *id == self.id);
        self.throttle.changed.notify_waiters();
    }

    pub fn failed(&mut self, fault: &Fault) -> Next {
        let next = self.judge(fault);
        self.throttle.changed.notify_waiters();
        next
    }

    fn judge(&mut self, fault: &Fault) -> Next {
        let throttle = self.throttle;
        let mut state = throttle.state();
        let sent_in = self.sent_in.take();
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
        if !state.is_suspect() && !state.failed_requests.contains(&self.id) {
            state.failed_requests.push(self.id);
        }
        if state.prober.is_some_and(|(id, probes)| id == self.id && probes >= PROBES_IN_A_ROW) {
            state.prober = None;
        }

        let message = &fault.message;
        // If others have been answered since, it is this request that fails and not the server.
        let is_unanswered = *self.answers_at_first_failure.get_or_insert(state.answers) == state.answers;
        let is_down = match fault.kind {
            FaultKind::Unreachable => true,
            FaultKind::Unavailable | FaultKind::Overloaded => is_unanswered,
            FaultKind::RateLimited => false,
            _ => is_unanswered && state.is_suspect(),
        };
        let cause = if is_down && state.answers > 0 {
            let down_for = awake_time().saturating_sub(*state.down_since.get_or_insert_with(awake_time));
            let Some(left) = throttle.outage_time.checked_sub(down_for) else {
                let seconds = throttle.outage_time.as_secs();
                return state.end_the_run(format!(
                    "has been down for {seconds} s: {message}. Try again when it is back"
                ));
            };
            let end = clock_time(Timestamp::now().saturating_add(left).unwrap_or(Timestamp::MAX));
            format!("the server is down, and is waited for until {end}: {message}")
        } else {
            if let Some(end) = self.count_failure(&mut state, fault) {
                return end;
            }
            message.clone()
        };

        let delay = match fault.retry_after {
            Some(asked) => asked.max(throttle.first_delay / 8),
            None if is_rate_limit => throttle.backoff(self.rate_limits.max(state.rounds), 60),
            None if state.is_suspect() => throttle.backoff(state.rounds, 6),
            None => throttle.backoff(self.failures, 16),
        };
        if is_rate_limit || fault.retry_after.is_some() || state.is_suspect() {
            state.paused_until = state.paused_until.max(Some(Instant::now() + delay));
            state.pause_cause.clone_from(&cause);
        }
        Next::RetryIn(delay, cause)
    }

    /// None if the request may be sent again.
    fn count_failure(&mut self, state: &mut State, fault: &Fault) -> Option<Next> {
        let message = &fault.message;
        *(if fault.kind == FaultKind::RateLimited { &mut self.rate_limits } else { &mut self.failures }) += 1;
        if fault.kind == FaultKind::Unreachable && self.failures >= FIRST_CONTACT_TRIES {
            let reason = format!("cannot be reached: {message}. Check that it is running, and its address");
            return Some(state.end_the_run(reason));
        }
        if state.is_suspect() && state.down_since.is_none() && state.rounds >= ROUNDS && state.in_flight == 0
        {
            return Some(
                state.end_the_run(format!("fails every request: {message}. Try again when it has recovered")),
            );
        }
        let has_had_its_tries = self.failures >= TRIES || self.rate_limits >= RATE_LIMITED_TRIES;
        has_had_its_tries.then_some(Next::GiveUp(self.failures + self.rate_limits))
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.throttle.state().tickets -= 1;
        self.withdraw();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_outage_ends_the_run_when_its_time_is_up_and_not_after_some_tries() {
        let (outage_time, down) = (Duration::from_millis(200), Fault::new(FaultKind::Unreachable, "refused"));
        let throttle = Throttle::new(Duration::from_millis(1), outage_time);
        throttle.ticket().answered();
        let (mut ticket, began) = (throttle.ticket(), Instant::now());
        let reason = loop {
            ticket.wait_for_turn(|_, _| {}).await.unwrap();
            match ticket.failed(&down) {
                Next::RetryIn(..) => {}
                Next::GiveUp(tries) => panic!("it gave up after {tries} tries"),
                Next::EndTheRun(reason) => break reason,
            }
        };
        assert!(began.elapsed() >= outage_time && reason.contains("has been down"), "{reason}");
    }
}
