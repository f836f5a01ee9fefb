//! Which providers count as set up, and what is known of their models.

use serde_json::json;

use super::testing::providers;
use crate::events::{Money, Price, ProviderName};

#[test]
fn a_paid_provider_is_usable_only_once_chosen() {
    let command = "providers.claude.command=/bin/sh";
    let key = "providers.claude.api_key=sk-0123456789";
    assert_eq!(providers(&[command, key]).usable(), []);
    for choice in [
        "default_provider=claude",
        "fallback=claude,codex",
        "providers.claude.model=opus",
    ] {
        let usable = providers(&[command, key, choice]).usable();
        assert_eq!(usable, [ProviderName::new("claude")], "{choice}");
    }
}

#[test]
fn only_a_vendors_own_service_needs_a_key() {
    for (flag, is_ready) in [
        ("default_provider=openai", false),
        ("default_provider=ollama", true),
        ("default_provider=openwebui", true),
    ] {
        let usable = providers(&[flag, "model=m"]).usable();
        assert_eq!(!usable.is_empty(), is_ready, "{flag}");
    }
}

#[test]
fn a_price_is_the_users_or_else_the_listed_one() {
    let pricing = json!({"gpt-4o": {"input_per_1k": 0.001, "output_per_1k": 0.002}});
    let providers = providers(&[&format!("providers.openai.pricing_by_model={pricing}")]);
    for (name, output_price) in [
        ("gpt-4o", Some(Money(2_000_000))),
        ("gpt-5-2025-08-07", Some(Money(10_000_000))),
        ("gpt-5-unheard-of", None),
    ] {
        let model = providers.model(&ProviderName::new("openai"), Some(name));
        assert_eq!(model.unwrap().price.map(|price| price.output), output_price);
    }
}

#[test]
fn a_listed_model_has_its_own_context_and_room_to_reason() {
    let limits = |name| {
        let model = providers(&[])
            .model(&ProviderName::new("openai"), Some(name))
            .unwrap();
        (model.context_tokens, model.max_output_tokens)
    };
    assert_eq!(limits("gpt-5"), (272_000, 32_000));
    assert_eq!(limits("gpt-4-turbo"), (128_000, 4096));
    assert_eq!(limits("unheard-of"), (128_000, 8192));
}

#[test]
fn the_output_cap_is_at_most_a_quarter_of_the_context() {
    let providers = providers(&["providers.openai.context_tokens=8192"]);
    let model = providers.model(&ProviderName::new("openai"), Some("any"));
    assert_eq!(model.unwrap().max_output_tokens, 2048);
}

#[test]
fn the_setting_model_serves_the_default_provider_alone() {
    let providers = providers(&["default_provider=ollama", "model=smol"]);
    let ollama = ProviderName::new("ollama");
    let model = providers.model(&ollama, None).unwrap();
    assert_eq!(model.price, Some(Price::default()));
    assert!(providers.model(&ProviderName::new("openai"), None).is_err());
    assert_eq!(providers.usable(), [ollama]);
}
