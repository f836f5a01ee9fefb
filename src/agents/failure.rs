//! Sorts the error of a server or a program into a kind of failure, and words it for the owner.
//!
//! A reply's own text never comes here, so a model cannot talk clk into a kind of failure.

use std::time::SystemTime;

use serde_json::Value;

use super::reset;
use crate::config::{SHORTEST_SECRET, provider_variable};
use crate::events::{Failure, FailureKind, ProviderName, REDACTION_MARK};
use crate::text::headline;

/// How much of a vendor's message is kept.
const MAX_CHARS: usize = 500;

// What vendors say for each cause, in lower case.
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit balance is too low",
    "out of credits",
    "quota exceeded. check your plan",
];
const BAD_KEY: &[&str] = &[
    "invalid_api_key",
    "authentication_error",
    "api key not valid",
    "not logged in",
    "no api key",
    "set an auth method",
    "invalid auth method",
];
const USED_UP: &[&str] = &[
    "usage limit",
    "usage_limit",
    "ve hit your",
    "daily quota",
    "free-models-per-day",
    "requestsperday",
    "quota will reset",
];
const NO_MODEL: &[&str] = &[
    "model_not_found",
    "model not found",
    "not a valid model",
    "--list-models",
    "requires more system memory",
];
const TOO_LONG: &[&str] = &[
    "context_length",
    "context length",
    "context_size",
    "context size",
    "context window",
    "prompt is too long",
    "exceeds the maximum number of tokens",
    "exceeds the maximum length",
    "maximum prompt length",
    "model token limit",
    "range of input length",
    "input is too long",
];
/// It comes as a 429, and is still over the limit after any wait.
const OVER_A_MINUTES_LIMIT: &[&str] = &["request too large"];
const NOT_IN_PLAN: &[&str] = &["limit: 0\\n", "limit: 0,", "limit: 0\n"];
const BUSY: &[&str] = &[
    "overloaded",
    "high demand",
    "at capacity",
    "connection error",
    "connection refused",
    "error sending request",
    "fetch failed",
];

/// Why a call failed, in more detail than a [`FailureKind`] where the owner must act.
enum Cause {
    NoCredit,
    BadKey,
    NoModel,
    WrongAddress,
    Other(FailureKind),
}

/// `status` is `None` for an error inside an answer that began well. `sign_in` is the command that
/// signs a program in.
pub fn classify(
    provider: &ProviderName,
    status: Option<u16>,
    body: &str,
    sign_in: Option<&str>,
) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let status = status.map(u64::from).or(json["error"]["code"].as_u64());
    let what = match status {
        Some(status) => format!("HTTP {status}"),
        None => "an error".to_owned(),
    };
    let words = one_line(message_in(&json).unwrap_or(body));
    let message = format!("{provider} answered with {what}: {words}");

    let key = provider_variable(provider, "api_key");
    let model = provider_variable(provider, "model");
    let endpoint = provider_variable(provider, "endpoint");
    let setup = |fix: String| Failure::new(FailureKind::Setup, format!("{message}; {fix}"));
    let mut failure = match cause(status, body) {
        Cause::NoCredit => setup(format!("add credit to the account of the key in {key}")),
        Cause::BadKey => setup(match sign_in {
            Some(command) => format!("sign in with `{command}`, or set {key} to a valid key"),
            None => format!("set {key} to a valid key"),
        }),
        Cause::NoModel => setup(format!("check {model} (or --model) and {endpoint}")),
        Cause::WrongAddress => setup(format!(
            "set {endpoint} to the API's own address; clk follows no redirect"
        )),
        Cause::Other(kind @ FailureKind::ContextOverflow) => {
            let context = provider_variable(provider, "context_tokens");
            let cap = provider_variable(provider, "max_output_tokens");
            Failure::new(
                kind,
                format!("{message}; {context} and {cap} set a request's size"),
            )
        }
        Cause::Other(kind) => Failure::new(kind, message),
    };
    failure.retry_at = reset::in_words(body, SystemTime::now().into());
    failure
}

/// The order matters: vendors send 429 for a spent account too, and 400 for almost anything.
fn cause(status: Option<u64>, body: &str) -> Cause {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        _ if status == Some(402) || says(NO_CREDIT) => Cause::NoCredit,
        _ if matches!(status, Some(401 | 403)) || says(BAD_KEY) => Cause::BadKey,
        _ if says(NOT_IN_PLAN) => Cause::NoModel,
        _ if says(OVER_A_MINUTES_LIMIT) => Cause::Other(FailureKind::ContextOverflow),
        _ if says(USED_UP) => Cause::Other(FailureKind::UsageWindow),
        Some(429) => Cause::Other(FailureKind::RateLimit),
        _ if status == Some(413) || says(TOO_LONG) => Cause::Other(FailureKind::ContextOverflow),
        _ if status == Some(404) || says(NO_MODEL) => Cause::NoModel,
        Some(300..400 | 405) => Cause::WrongAddress,
        Some(408 | 409 | 500..600) => Cause::Other(FailureKind::Overload),
        Some(400..500) => Cause::Other(FailureKind::Refused),
        _ if says(&["rate_limit"]) => Cause::Other(FailureKind::RateLimit),
        _ if says(BUSY) => Cause::Other(FailureKind::Overload),
        _ => Cause::Other(FailureKind::CutStream),
    }
}

fn message_in(error: &Value) -> Option<&str> {
    let places = [
        &error["error"]["message"],
        &error["error"],
        &error["detail"],
        &error["message"],
    ];
    places.into_iter().find_map(Value::as_str)
}

pub fn silence(provider: &ProviderName, seconds: u64) -> Failure {
    let variable = provider_variable(provider, "timeout_s");
    Failure::new(
        FailureKind::Silence,
        format!("{provider} sent nothing for {seconds} s; {variable} sets that limit"),
    )
}

/// Some servers quote the key that they refuse. It is taken out before their words are cut short,
/// because the log's redaction would not know half a key.
pub fn without_key(words: &str, key: Option<&str>) -> String {
    match key {
        Some(key) if key.len() >= SHORTEST_SECRET => words.replace(key, REDACTION_MARK),
        _ => words.to_owned(),
    }
}

/// A vendor's words as one short line with no control codes.
pub fn one_line(text: &str) -> String {
    let words: Vec<_> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .take(MAX_CHARS)
        .collect();
    headline(&words.join(" "), MAX_CHARS)
}
