//! Sorts a server's error into a kind of failure. A reply's own text never comes here.

use std::time::SystemTime;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use crate::{
    config::provider_variable,
    events::{Failure, FailureKind, ProviderName, Time, headline},
};

const MAX_CHARS: usize = 500;

const NO_CREDIT: &[&str] = &["insufficient_quota", "credit balance is too low"];
const BAD_KEY: &[&str] = &["invalid_api_key", "authentication_error", "api key not valid"];
const NO_MODEL: &[&str] = &["model_not_found", "model not found", "not a valid model", "requires more system memory"];
const TOO_LONG: &[&str] =
    &["context_length", "context length", "context_size", "context size", "context window", "prompt is too long"];

/// `status` is `None` for an error inside an answer that began well.
pub fn classify(provider: &ProviderName, status: Option<u16>, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let status = status.map(u64::from).or(json["error"]["code"].as_u64());
    let lower = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let [key, model, endpoint] = ["api_key", "model", "endpoint"].map(|field| provider_variable(provider, field));
    let setup = |fix: String| (FailureKind::Setup, format!("; {fix}"));
    let plain = |kind| (kind, String::new());
    let (kind, fix) = match status {
        _ if status == Some(402) || says(NO_CREDIT) => setup(format!("add credit to the account of the key in {key}")),
        _ if matches!(status, Some(401 | 403)) || says(BAD_KEY) => setup(format!("set {key} to a valid key")),
        Some(429) => plain(FailureKind::RateLimit),
        _ if status == Some(413) || says(TOO_LONG) => plain(FailureKind::ContextOverflow),
        _ if status == Some(404) || says(NO_MODEL) => setup(format!("check {model} (or --model) and {endpoint}")),
        Some(300..400 | 405) => setup(format!("set {endpoint} to the API's own address; clk follows no redirect")),
        Some(408 | 409 | 500..600) => plain(FailureKind::Overload),
        Some(400..500) => plain(FailureKind::Refused),
        _ if says(&["rate_limit"]) => plain(FailureKind::RateLimit),
        _ if says(&["overloaded"]) => plain(FailureKind::Overload),
        _ => plain(FailureKind::CutStream),
    };
    let places = [&json["error"]["message"], &json["error"], &json["detail"], &json["message"]];
    let words = places.into_iter().find_map(Value::as_str).unwrap_or(body);
    let what = status.map_or("an error".to_owned(), |status| format!("HTTP {status}"));
    Failure::new(kind, format!("{provider} answered with {what}: {}{fix}", one_line(words)))
}

/// A server's words, fit for a terminal.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    headline(&words.take(MAX_CHARS).collect::<Vec<_>>().join(" "), MAX_CHARS)
}

pub fn retry_at(headers: &HeaderMap) -> Option<Time> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name| text(name)?.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    match number("retry-after-ms").or_else(|| Some(number(RETRY_AFTER.as_str())? * 1000.0)) {
        // One more, because the present is rounded down.
        Some(ms) => Some(Time::from(SystemTime::now()).plus_ms(ms.ceil() as u64).plus_ms(1)),
        None => httpdate::parse_http_date(text(RETRY_AFTER.as_str())?).ok().map(Time::from),
    }
}
