//! When a server says that it will take requests again, and waiting until then.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::reply::number;
use super::{Caller, FaultKind};
use crate::agent::Progress;

/// A longer `Retry-After` is a spent allowance, not a busy moment.
pub(super) const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(300);
/// A timer stands still while the machine sleeps, so a long wait looks at the time of day this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// The end of a usage limit, from the body of an error.
pub(crate) fn limit_end(body: &str) -> Option<Timestamp> {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let error = parsed.get("error").unwrap_or(&parsed);
    let in_seconds = || Timestamp::now().checked_add(seconds(number(&error["resets_in_seconds"])?)?).ok();
    // OpenRouter gives the same field for a limit by the minute, which is only a busy moment.
    let of_the_day =
        || timestamp(&error["metadata"]["headers"]["X-RateLimit-Reset"]).filter(|_| body.contains("per-day"));
    // Anthropic's words for a spend limit.
    let in_words = || {
        let rest = body.split_once("regain access on ")?.1;
        let time = jiff::civil::DateTime::strptime("%Y-%m-%d at %H:%M", rest.split_once(" UTC")?.0).ok()?;
        TimeZone::UTC.to_timestamp(time).ok()
    };
    in_seconds().or_else(|| timestamp(&error["resets_at"])).or_else(of_the_day).or_else(in_words)
}

pub(super) fn end_in_headers(headers: &HeaderMap, kind: FaultKind) -> Option<Timestamp> {
    let header = |name| headers.get(name)?.to_str().ok();
    let name = match kind {
        _ if header("anthropic-ratelimit-unified-status") == Some("rejected") => {
            "anthropic-ratelimit-unified-reset"
        }
        FaultKind::QuotaExhausted => "x-ratelimit-reset",
        _ => return None,
    };
    timestamp(&header(name)?.into())
}

/// A date, or the seconds or milliseconds since 1970.
fn timestamp(value: &Value) -> Option<Timestamp> {
    match number(value) {
        Some(count) if count > 1e11 => Timestamp::from_millisecond(count as i64).ok(),
        Some(count) => Timestamp::from_second(count.ceil() as i64).ok().filter(|_| count > 1e9),
        None => value.as_str()?.parse().ok(),
    }
}

fn seconds(count: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(count.min(1e10)).ok().filter(|_| !count.is_nan())
}

pub(super) fn retry_after(headers: &HeaderMap, body: &str) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let scaled = |text: &str, unit: f64| seconds(text.trim().parse::<f64>().ok()? * unit);
    let until = |date: &str| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        time.duration_since(Timestamp::now()).try_into().ok()
    };
    // Gemini has it in the body: "retryDelay": "33s".
    let in_body = || scaled(body.split_once("\"retryDelay\"")?.1.split('"').nth(1)?.strip_suffix('s')?, 1.0);
    header("retry-after-ms")
        .and_then(|text| scaled(text, 0.001))
        .or_else(|| header("retry-after").and_then(|text| scaled(text, 1.0).or_else(|| until(text))))
        .or_else(in_body)
}

/// In local time, with the date unless that is today's.
pub(super) fn clock_time(time: Timestamp) -> String {
    let zone = TimeZone::system();
    let (then, now) = (zone.to_datetime(time), zone.to_datetime(Timestamp::now()));
    then.strftime(if then.date() == now.date() { "%H:%M" } else { "%Y-%m-%d %H:%M" }).to_string()
}

/// Waits until a usage limit ends. No time limit of the run counts the wait.
pub(crate) async fn wait_out_limit(until: Timestamp, cause: &str, caller: Caller<'_>) {
    struct Waiting<'a>(Caller<'a>);

    impl Drop for Waiting<'_> {
        fn drop(&mut self) {
            self.0.supervisor.report(Progress::LimitLifted);
        }
    }

    let _hold = caller.context.settings().gate.clock().hold();
    caller.supervisor.report(Progress::WaitingForLimit { until, cause });
    let _waiting = Waiting(caller);
    while let Ok(left) = Duration::try_from(until.duration_since(Timestamp::now())) {
        tokio::time::sleep(left.min(CHECK_INTERVAL)).await;
    }
}
