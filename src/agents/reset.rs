//! When a vendor says that a call may be tried again: in a header, or in the words of its error.

use jiff::civil::{self, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, ToSpan};
use reqwest::header::HeaderMap;

use crate::events::Time;
use crate::pattern::regex;

/// From `retry-after-ms`, or else from `Retry-After`, which holds seconds or a date.
pub fn in_headers(headers: &HeaderMap, now: Time) -> Option<Time> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| {
        let number: f64 = text(name)?.parse().ok()?;
        (number.is_finite() && number >= 0.0).then_some(number)
    };
    let seconds = number("retry-after");
    if let Some(wait_ms) = number("retry-after-ms").or(seconds.map(|seconds| seconds * 1000.0)) {
        // One more, because `now` is rounded down.
        return Some(now.plus_ms(wait_ms.ceil() as u64).plus_ms(1));
    }
    let date = httpdate::parse_http_date(text("retry-after")?).ok()?;
    Some(date.into())
}

pub fn in_words(words: &str, now: Time) -> Option<Time> {
    if let Some(time) = unix_time(words) {
        return Some(time);
    }
    let now = TimeZone::UTC.to_datetime(now.timestamp());
    let then = next_quota_day(words, now)
        .or_else(|| after_wait(words, now))
        .or_else(|| clock_time(words, now))
        .or_else(|| date_and_time(words))?;
    let then_ms = TimeZone::UTC.to_timestamp(then).ok()?.as_millisecond();
    Some(Time(then_ms.try_into().ok()?))
}

/// Gemini's daily quotas name a wait of seconds, and last until midnight on the Pacific coast.
fn next_quota_day(words: &str, now: DateTime) -> Option<DateTime> {
    const MIDNIGHT_THERE: civil::Time = civil::time(8, 0, 0, 0);
    let today = now.date().to_datetime(MIDNIGHT_THERE);
    let next = if today > now {
        today
    } else {
        today.tomorrow().ok()?
    };
    words.contains("PerDay").then_some(next)
}

/// `regain access on 2026-02-01 at 00:00 UTC`
fn date_and_time(words: &str) -> Option<DateTime> {
    let found = regex!(r"on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC").captures(words)?;
    format!("{}T{}", &found[1], &found[2]).parse().ok()
}

/// `"resets_at": 1767225600`, or OpenRouter's milliseconds
fn unix_time(words: &str) -> Option<Time> {
    if let Some(found) = regex!(r#"(?i)"X-RateLimit-Reset": ?"?(\d{13})"#).captures(words) {
        return found[1].parse().ok().map(Time);
    }
    let found = regex!(r#""resets_at": ?(\d+)"#).captures(words)?;
    let seconds: u64 = found[1].parse().ok()?;
    Some(Time(seconds.saturating_mul(1000)))
}

/// `try again in 2 hours 3 minutes`
fn after_wait(words: &str, now: DateTime) -> Option<DateTime> {
    let pattern = regex!(r"(?i)(?:try again in|retry in|reset after) ~?((?:[\d.]+ ?[a-z]+ ?)+)");
    let wait: Span = pattern.captures(words)?[1].trim().parse().ok()?;
    now.checked_add(wait).ok()
}

/// `try again at Jan 2nd, 2026 1:05 PM`: Codex's form, in UTC. It leaves out the date if that is
/// today, and always the seconds, so a minute is added.
fn clock_time(words: &str, now: DateTime) -> Option<DateTime> {
    let pattern = regex!(r"(?i)try again at (?:(\w+ \d+)[a-z]*, (\d{4}) )?(\d+:\d+ [AP]M)");
    let found = pattern.captures(words)?;
    let date = match found.get(1) {
        Some(day) => {
            let date = format!("{} {}", day.as_str(), &found[2]);
            civil::Date::strptime("%b %d %Y", date).ok()?
        }
        None => now.date(),
    };
    let time = civil::Time::strptime("%I:%M %p", &found[3]).ok()?;
    date.to_datetime(time).checked_add(1.minute()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_is_read_from_each_vendors_words() {
        for (words, seconds) in [
            (r#"{"resets_at":1234}"#, Some(1234)),
            (
                "Upgrade, or try again in 1 day 2 hours 3 minutes.",
                Some(93_780),
            ),
            ("Try again in ~5 min.", Some(300)),
            ("Your quota will reset after 1h2m3s.", Some(3723)),
            ("Please retry in 7s.", Some(7)),
            ("or try again at 1:05 PM.", Some(47_160)),
            ("Try again at Jan 2nd, 1970 12:00 AM.", Some(86_460)),
            (
                "You will regain access on 1970-01-03 at 00:00 UTC.",
                Some(172_800),
            ),
            (
                r#"{"X-RateLimit-Reset": "1000000000000"}"#,
                Some(1_000_000_000),
            ),
            (
                "Please retry in 7s. GenerateRequestsPerDayPerProject",
                Some(28_800),
            ),
            ("Try again later.", None),
        ] {
            let expected = seconds.map(|seconds| Time(seconds * 1000));
            assert_eq!(in_words(words, Time(0)), expected, "{words}");
        }
    }
}
