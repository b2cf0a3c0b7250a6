//! The time that limits are measured in.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::lock;

/// No signal announces SIGSTOP or a paused virtual machine. So a thread reads the time this often,
/// and a gap between two readings counts for [`LONGEST_GAP`] at most.
const READING_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_GAP: Duration = Duration::from_millis(300);

struct Readings {
    last: Instant,
    total: Duration,
    longest_gap: Duration,
}

impl Readings {
    fn add(&mut self, now: Instant) -> Duration {
        self.total += now.saturating_duration_since(self.last).min(self.longest_gap);
        self.last = now;
        self.total
    }
}

/// The time for which this process has run since the first call. It leaves out Ctrl-Z, SIGSTOP and
/// the machine's sleep.
pub fn awake_time() -> Duration {
    static READINGS: LazyLock<Mutex<Readings>> = LazyLock::new(|| {
        let reader = std::thread::Builder::new().name("clock".to_owned()).spawn(|| {
            loop {
                std::thread::sleep(READING_INTERVAL);
                awake_time();
            }
        });
        // Without the thread every wait would look like a suspension.
        let longest_gap = if reader.is_ok() { LONGEST_GAP } else { Duration::MAX };
        Mutex::new(Readings { last: Instant::now(), total: Duration::ZERO, longest_gap })
    });
    let mut readings = lock(&READINGS);
    readings.add(Instant::now())
}

/// Sleeps for `limit` of [`awake_time`].
pub async fn sleep_awake(limit: Duration) {
    let began = awake_time();
    while let Some(left) = time_left(limit, awake_time() - began) {
        tokio::time::sleep(left).await;
    }
}

/// What `work` gives, if it ends within `limit` of [`awake_time`].
pub async fn timeout_awake<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        result = work => Some(result),
        () = sleep_awake(limit) => None,
    }
}

fn time_left(limit: Duration, spent: Duration) -> Option<Duration> {
    limit.checked_sub(spent).filter(|left| !left.is_zero())
}

/// A run's clock: [`awake_time`], less the time for which anyone holds it. Clones share their holds.
#[derive(Debug, Clone, Default)]
pub struct Clock(Arc<watch::Sender<Holds>>);

#[derive(Debug, Clone, Copy, Default)]
struct Holds {
    open: usize,
    /// The awake time at which the first of the open holds was taken.
    open_since: Duration,
    /// The length of the earlier holds. Time in which several were open counts once.
    ended: Duration,
}

/// Keeps a [`Clock`] still until it is dropped.
#[derive(Debug)]
#[must_use = "the clock runs again when this is dropped"]
pub struct ClockHold(Clock);

impl Clock {
    /// Only the difference between two readings has a meaning.
    pub fn now(&self) -> Duration {
        let holds = self.0.borrow();
        if holds.open > 0 { holds.open_since } else { awake_time() }.saturating_sub(holds.ended)
    }

    /// Stops the clock: for a question, a pause, or the wait for a usage limit.
    pub fn hold(&self) -> ClockHold {
        self.0.send_modify(|holds| {
            if holds.open == 0 {
                holds.open_since = awake_time();
            }
            holds.open += 1;
        });
        ClockHold(self.clone())
    }

    /// Sleeps until this clock has run for `limit`.
    pub async fn sleep(&self, limit: Duration) {
        let (began, mut changes) = (self.now(), self.0.subscribe());
        loop {
            // The sender lives as long as `self`, so this cannot fail.
            let _ = changes.wait_for(|holds| holds.open == 0).await;
            let Some(left) = time_left(limit, self.now().saturating_sub(began)) else { return };
            tokio::time::sleep(left).await;
        }
    }
}

impl Drop for ClockHold {
    fn drop(&mut self) {
        self.0.0.send_modify(|holds| {
            holds.open -= 1;
            if holds.open == 0 {
                holds.ended += awake_time() - holds.open_since;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_gap_between_readings_is_a_suspension() {
        let began = Instant::now();
        let mut readings = Readings { last: began, total: Duration::ZERO, longest_gap: LONGEST_GAP };
        assert_eq!(readings.add(began + READING_INTERVAL), READING_INTERVAL);
        assert_eq!(readings.add(began + Duration::from_secs(3600)), READING_INTERVAL + LONGEST_GAP);
    }

    #[tokio::test]
    async fn the_clock_stands_still_until_the_last_hold_ends() {
        let clock = Clock::default();
        let (first, second) = (clock.hold(), clock.hold());
        let stopped_at = clock.now();
        let mut sleep = Box::pin(clock.sleep(Duration::from_millis(5)));
        drop(first);
        assert!(timeout_awake(Duration::from_millis(50), &mut sleep).await.is_none());
        assert_eq!(clock.now(), stopped_at);
        drop(second);
        sleep.await;
        assert!(clock.now() >= stopped_at + Duration::from_millis(5));
    }
}
