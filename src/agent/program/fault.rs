//! What a CLI's error message means.

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::agent::wire::FaultKind;

const SIGNED_OUT: [&str; 4] = ["not logged in", "/login", "codex login", "providerautherror"];
const UNREACHABLE: [&str; 3] = ["connection refused", "connection failed", "connect to api"];
const LIMIT_REACHED: [&str; 3] = ["usage limit", "limit reached", "quota exceeded"];
/// What Claude Code and Codex write before the end of a limit.
const BEFORE_THE_TIME: [&str; 3] = ["resets ", "reset at ", "try again at "];
/// An end this recent is meant as it is, and not as that time tomorrow.
const JUST_PASSED: SignedDuration = SignedDuration::from_mins(5);
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

pub(super) fn classify(status: Option<u64>, message: &str) -> FaultKind {
    let text = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    // Such as "You've hit your weekly limit".
    let has_hit_limit = text.split_once("hit your").is_some_and(|(_, rest)| rest.contains("limit"));
    match status.and_then(|status| u16::try_from(status).ok()) {
        _ if has_hit_limit => FaultKind::QuotaExhausted,
        _ if says(&SIGNED_OUT) => FaultKind::BadKey,
        _ if says(&LIMIT_REACHED) && !text.contains("rate limit") && !text.contains("context") => {
            FaultKind::QuotaExhausted
        }
        None if says(&UNREACHABLE) => FaultKind::Unreachable,
        status => FaultKind::of(status.unwrap_or(500), message),
    }
}

/// The end of a usage limit in a CLI's own words: `resets 9:59pm (UTC)`, `resets Mon 3am`, or
/// `try again at Jan 7th, 2027 5:33 AM`. They leave out the seconds, so this is that minute's end.
pub(super) fn limit_end_in_words(message: &str, now: Timestamp, local: TimeZone) -> Option<Timestamp> {
    let lowered = message.to_ascii_lowercase();
    let phrase =
        BEFORE_THE_TIME.iter().find_map(|opening| message.get(lowered.find(opening)? + opening.len()..))?;
    let (phrase, zone) = phrase.split_once('(').unwrap_or((phrase, ""));
    let zone = zone.split_once(')').map_or(Ok(local), |(name, _)| TimeZone::get(name)).ok()?;
    let phrase = phrase.to_lowercase().replace(" am", "am").replace(" pm", "pm");
    let words: Vec<_> = phrase.split([' ', ',', '.']).filter(|word| !word.is_empty()).collect();
    let (position, time) = words.iter().enumerate().find_map(|(at, word)| Some((at, time_of_day(word)?)))?;
    let is_named_day = day_matcher(&words[..position])?;
    let days = std::iter::successors(Some(zone.to_datetime(now).date()), |day| day.tomorrow().ok());
    let end_on = |day: Date| {
        zone.to_timestamp(day.to_datetime(time)).ok()?.checked_add(SignedDuration::from_mins(1)).ok()
    };
    days.take(400)
        .filter(|day| is_named_day(*day))
        .filter_map(end_on)
        .find(|end| now.duration_since(*end) < JUST_PASSED)
}

fn time_of_day(word: &str) -> Option<Time> {
    let (clock, added) =
        word.strip_suffix("am").map(|clock| (clock, 0)).or(word.strip_suffix("pm").zip(Some(12)))?;
    let (hour, minute) = clock.split_once(':').unwrap_or((clock, "0"));
    Time::new(hour.parse::<i8>().ok()? % 12 + added, minute.parse().ok()?, 0, 0).ok()
}

/// Tests for the days that these words name: any day, a weekday, or a month and its day.
fn day_matcher(words: &[&str]) -> Option<impl Fn(Date) -> bool + use<>> {
    let number_in = |names: &[&str]| {
        let first = words.first()?;
        names.iter().position(|name| first.starts_with(name)).map(|index| index as i8 + 1)
    };
    let weekday = number_in(&WEEKDAYS).and_then(|number| Weekday::from_monday_one_offset(number).ok());
    let month_and_day = match number_in(&MONTHS) {
        Some(month) => Some((month, words.get(1)?.trim_end_matches(char::is_alphabetic).parse::<i8>().ok()?)),
        None => None,
    };
    Some(move |date: Date| {
        weekday.is_none_or(|weekday| weekday == date.weekday())
            && month_and_day.is_none_or(|named| named == (date.month(), date.day()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_limit_is_read_from_each_wording() {
        let zone = TimeZone::fixed(jiff::tz::offset(9));
        let now = "2027-01-04T03:30:20Z".parse::<Timestamp>().unwrap();
        for (message, expected) in [
            ("You've hit your 5-hour limit · resets 9:59pm (UTC)", Some("2027-01-04T22:00:00Z")),
            ("You've hit your session limit · resets 3am (UTC)", Some("2027-01-05T03:01:00Z")),
            ("You've hit your weekly limit · resets Wed 12:00am (UTC)", Some("2027-01-06T00:01:00Z")),
            ("You've hit your weekly limit · resets Jan 9 at 5pm (UTC)", Some("2027-01-09T17:01:00Z")),
            (
                "You’ve hit your usage limit. Upgrade (x) or try again at 12:30 PM.",
                Some("2027-01-04T03:31:00Z"),
            ),
            (
                "You’ve hit your usage limit, try again at Jan 7th, 2027 5:33 AM.",
                Some("2027-01-06T20:34:00Z"),
            ),
            ("You've hit your limit · resets 5pm (Nowhere/Else)", None),
            ("You’ve hit your usage limit. Try again at 12:29 PM.", Some("2027-01-04T03:30:00Z")),
            ("You've hit your limit · resets soon", None),
            ("You’ve hit your usage limit. Try again later.", None),
        ] {
            assert_eq!(classify(Some(429), message), FaultKind::QuotaExhausted, "{message}");
            assert_eq!(
                limit_end_in_words(message, now, zone.clone()),
                expected.map(|time| time.parse().unwrap()),
                "{message}"
            );
        }
    }
}
