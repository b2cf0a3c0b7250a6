//! Reads a setting's value from text. An error says what to write instead.

use std::time::Duration;

use crate::agent::Dollars;

/// No sum of times this long overflows a clock.
const MOST_SECONDS: f64 = 1e15;

pub fn text(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds: f64| {
        Duration::try_from_secs_f64(if seconds.is_finite() { seconds.min(MOST_SECONDS) } else { seconds })
            .ok()
    });
    time.filter(|time| !time.is_zero()).ok_or_else(|| "give a number of seconds above zero".into())
}

pub fn whole_number(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "give a whole number".into())
}

pub fn count<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let count = text.parse::<u64>().ok().filter(|&count| count > 0).and_then(|count| count.try_into().ok());
    count.ok_or_else(|| "give a whole number above zero".into())
}

pub fn dollars(text: &str) -> Result<Dollars, String> {
    let amount =
        text.strip_prefix('$').unwrap_or(text).parse::<f64>().ok().filter(|amount| amount.is_finite());
    let amount = amount.map(Dollars::from).filter(|&amount| amount > Dollars::ZERO);
    amount.ok_or_else(|| "give a number of US dollars above zero, such as 2.50".into())
}
