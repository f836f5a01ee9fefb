//! Reads a value as the type of the setting that it goes to, and refuses a senseless one.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::json;
use super::key::Key;
use super::provider::ProviderConfig;
use super::source::Source;
use super::value_type::{FieldType, ValueType};
use crate::error::usage;
use crate::events::{Candidate, Settings};
use crate::protocol::limit::Limit;
use crate::text::headline;

/// Limits under which nothing could run if they were zero.
const POSITIVE: &[&str] = &[
    "workflow.max_parallel",
    "validation.max_files_per_batch",
    "loops.plateau",
    "loops.parallel",
    "loops.experiment_timeout_s",
    "budget.max_tokens",
    "budget.max_time_s",
    "forge.poll_s",
    "watchdog.exchange_limit_s",
    "watchdog.max_turns",
    "watchdog.max_tokens",
    "watchdog.solo_limit_s",
    "watchdog.catch_budget",
    "commands.timeout_s",
    "context_tokens",
    "max_output_tokens",
    "timeout_s",
];

/// `given` as a valid value for `key`, which must exist. Text is converted to the key's type, so a
/// file may say `"8h"` as a flag does.
pub fn checked(key: &Key, given: &Value, source: &Source) -> Result<Value> {
    convert_and_check(key, given).map_err(|error| {
        let hint = match source {
            Source::Flag => "`clk configure --show` lists the settings and their values",
            _ => "correct it there, or remove it",
        };
        let message = format!("bad value for `{key}` (from {source}): {error}");
        usage(message, hint)
    })
}

fn convert_and_check(key: &Key, given: &Value) -> Result<Value> {
    let field = FieldType::of(key);
    let value = match given.as_str() {
        Some(text) => from_text(key, field, text).unwrap_or_else(|| given.clone()),
        None => given.clone(),
    };
    if let Err(error) = try_deserialize(key, &value) {
        let given = headline(&given.to_string(), 100);
        match field.value {
            // serde names the part that is wrong.
            ValueType::Object => bail!(error),
            ValueType::WholeNumber { max } if value.is_u64() => bail!("the limit is {max}"),
            expected => bail!("expected {expected}, not {given}"),
        }
    }
    check_sense(key, &value)?;
    Ok(value)
}

/// What `text` means for a field of this type, if it means anything.
fn from_text(key: &Key, field: FieldType, text: &str) -> Option<Value> {
    let lower = text.trim().to_lowercase();
    let text = if key.names_providers() {
        &lower
    } else {
        text.trim()
    };
    if field.is_optional && matches!(text, "" | "null") {
        return Some(Value::Null);
    }
    let as_json = serde_json::from_str(text).ok();
    match field.value {
        ValueType::Text => Some(json!(text)),
        ValueType::Switch => switch(&lower).map(Value::Bool),
        ValueType::WholeNumber { .. } | ValueType::Number if key.field().ends_with("_s") => {
            as_json.or_else(|| seconds(&lower))
        }
        ValueType::WholeNumber { .. } | ValueType::Number | ValueType::Object => as_json,
        ValueType::Choice(_) => as_json.or(Some(json!(lower))),
        ValueType::List => list(text).map(Value::from),
    }
}

fn switch(text: &str) -> Option<bool> {
    match text {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// `90s`, `20m`, `8h`.
fn seconds(text: &str) -> Option<Value> {
    let duration: jiff::SignedDuration = text.parse().ok()?;
    if duration.subsec_nanos() == 0 {
        Some(json!(duration.as_secs()))
    } else {
        Some(json!(duration.as_secs_f64()))
    }
}

/// A JSON list, or items between commas.
fn list(text: &str) -> Option<Vec<String>> {
    if text == "null" {
        return Some(Vec::new());
    }
    if let Ok(items) = serde_json::from_str(text) {
        return Some(items);
    }
    // A glob may begin with a bracket, but this is JSON with a mistake in it.
    if text.starts_with("[\"") {
        return None;
    }
    let items = text.split(',').map(|item| item.trim().to_owned());
    Some(items.filter(|item| !item.is_empty()).collect())
}

fn try_deserialize(key: &Key, value: &Value) -> serde_json::Result<()> {
    let mut object = json!({});
    json::put(&mut object, key.field().split('.'), value.clone());
    match key {
        Key::Setting(_) => {
            Settings::deserialize(object)?;
        }
        Key::Provider(..) => {
            ProviderConfig::deserialize(object)?;
        }
    }
    Ok(())
}

/// The rules that a type does not express. They hold for each item of a list or an object.
fn check_sense(key: &Key, value: &Value) -> Result<()> {
    match value {
        Value::Number(number) => check_number(key.field(), number.as_f64().unwrap_or_default()),
        Value::String(text) => check_text(key.field(), text),
        Value::Array(items) => items.iter().try_for_each(|item| check_sense(key, item)),
        Value::Object(fields) => fields.values().try_for_each(|item| check_sense(key, item)),
        Value::Null | Value::Bool(_) => Ok(()),
    }
}

fn check_number(field: &str, number: f64) -> Result<()> {
    ensure!(number >= 0.0, "it cannot be negative");
    if POSITIVE.contains(&field) {
        ensure!(number > 0.0, "it must be at least 1");
    }
    if field == "loops.parallel" {
        let most = Candidate::MOST;
        ensure!(number <= most.into(), "the limit is {most}");
    }
    Ok(())
}

fn check_text(field: &str, text: &str) -> Result<()> {
    match field {
        "metric.regex" => {
            regex::Regex::new(text)?;
        }
        "metric.limits" => ensure!(
            Limit::parse(text).is_some(),
            "a limit is a command and its bound, as in `python3 memory.py <= 200`"
        ),
        "gate.protect" | "gate.allow" => {
            globset::Glob::new(text)?;
        }
        "endpoint" => check_url(text, Some("`api_key`"))?,
        "executor.address" => check_url(text, Some("RAY_AUTH_TOKEN"))?,
        "briefing.webhook" => check_url(text, None)?,
        "forge.url" => check_url(text, Some("the forge's variable, such as GITEA_TOKEN"))?,
        _ => {}
    }
    Ok(())
}

/// An address is shown and logged, so it may hold no password if there is a `place_for_secret`.
fn check_url(text: &str, place_for_secret: Option<&str>) -> Result<()> {
    let url = reqwest::Url::parse(text).ok();
    let has_password = url.as_ref().is_some_and(|url| url.password().is_some());
    if has_password && let Some(place) = place_for_secret {
        bail!("put the secret in {place}");
    }
    ensure!(
        url.is_some_and(|url| matches!(url.scheme(), "http" | "https")),
        "expected a URL that begins with http:// or https://"
    );
    Ok(())
}
