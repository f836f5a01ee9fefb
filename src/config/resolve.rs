//! Adds layers up to settings and providers, and checks what no single value shows.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::json;
use super::key::Key;
use super::layers::{GivenValue, Layers};
use super::provider::{Mode, ProviderConfig, ProviderKind, unknown_provider};
use super::source::Source;
use crate::error::usage;
use crate::events::settings::Budget;
use crate::events::{ProviderName, Settings};

/// `base` with the layers' settings laid over it.
pub fn settings(layers: &Layers, base: &Settings) -> Result<Settings> {
    let mut object = json!(base);
    for given in &layers.values {
        if let Key::Setting(path) = &given.key {
            json::put(&mut object, path.split('.'), given.value.clone());
        }
    }
    let settings = Settings::deserialize(object)?;
    if settings.metric.command.is_some() && settings.metric.goal.is_none() {
        let command = layers.get(&Key::parse("metric.command"));
        let source = command.map_or(&Source::Flag, |given| &given.source);
        return Err(usage(
            format!("`metric.command` (from {source}) has no goal"),
            "add --minimize or --maximize, or set metric.goal",
        ));
    }
    check_loop(&settings)?;
    Ok(settings)
}

/// Refuses the settings of a loop that would do nothing, or never end.
fn check_loop(settings: &Settings) -> Result<()> {
    let (metric, budget) = (&settings.metric, &settings.budget);
    let needs_metric = [
        ("--holdout", metric.holdout.is_some()),
        ("--limit", !metric.limits.is_empty()),
    ];
    if let Some((what, _)) = needs_metric.iter().find(|(_, is_set)| *is_set)
        && metric.command.is_none()
    {
        let hint = "add --metric CMD, with --minimize or --maximize";
        return Err(usage(format!("{what} needs a metric"), hint));
    }
    if settings.loops.until_budget && *budget == Budget::default() {
        let hint = "add --max-cost, --max-tokens or --max-time";
        return Err(usage("--until-budget needs a budget", hint));
    }
    Ok(())
}

/// Every provider's block. It is an error if a provider that does not exist is named anywhere.
pub fn providers(layers: &Layers) -> Result<BTreeMap<ProviderName, ProviderConfig>> {
    let mut blocks = BTreeMap::new();
    for name in layers.provider_names() {
        blocks.insert(name.clone(), json!({ "type": name }));
    }
    for GivenValue { key, value, source } in layers.in_force() {
        if let Key::Provider(name, field) = key {
            let Some(block) = blocks.get_mut(name) else {
                let context = format!(" (from {source}), and it has no `type`");
                return Err(unknown_provider(name, &context, blocks.keys()));
            };
            block[field] = value.clone();
        } else if key.names_providers() {
            for name in texts_in(value) {
                if !blocks.contains_key(&ProviderName::new(name)) {
                    let context = format!(" (from {source})");
                    return Err(unknown_provider(name, &context, blocks.keys()));
                }
            }
        }
    }

    let mut providers = BTreeMap::new();
    for (name, block) in blocks {
        let mut provider = ProviderConfig::deserialize(block)?;
        if provider.api_key.is_none() && is_codex_as_api(&name, &provider) {
            provider.api_key = openai_api_key(layers);
        }
        providers.insert(name, provider);
    }
    Ok(providers)
}

/// A text, or the texts in a list.
fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        single => Vec::from_iter(single.as_str()),
    }
}

/// Only the API takes OpenAI's key. The program would bill it in place of the subscription.
fn is_codex_as_api(name: &str, provider: &ProviderConfig) -> bool {
    provider.kind == ProviderKind::Codex
        && name == provider.kind.name()
        && provider.mode == Some(Mode::Api)
}

/// The key of `openai`, if it came from OpenAI's own variable and so is meant for OpenAI itself.
fn openai_api_key(layers: &Layers) -> Option<String> {
    let given = layers.get(&Key::parse("providers.openai.api_key"))?;
    if !given.source.is_variable("OPENAI_API_KEY") {
        return None;
    }
    given.value.as_str().map(str::to_owned)
}
