//! What a model costs, where the catalogue does not say or the user knows better.

use crate::config::ProviderConfig;
use crate::events::{Money, Price, Usage};

/// Claude Code's aliases, at their dearest recent model, in US dollars for a million tokens of
/// input, cached input and output. It reports the true cost afterwards.
const ALIASES: [(&str, [f64; 3]); 3] = [
    ("opus", [5.0, 0.5, 25.0]),
    ("sonnet", [3.0, 0.3, 15.0]),
    ("haiku", [1.0, 0.1, 5.0]),
];

/// Writing to a cache costs a quarter more than plain input.
const CACHE_WRITE_SURCHARGE_DIVISOR: u64 = 4;

/// The price that the user set for `model`, or for all of the provider's models.
pub fn configured(config: &ProviderConfig, model: &str) -> Option<Price> {
    let by_model = config.pricing_by_model.as_ref();
    let of_model = by_model.and_then(|prices| prices.get(model));
    let pricing = of_model.or(config.pricing.as_ref())?;
    let per_thousand = [
        pricing.input_per_1k,
        pricing.cached_input_per_1k.unwrap_or(pricing.input_per_1k),
        pricing.output_per_1k,
    ];
    Some(per_million(per_thousand.map(|rate| rate.0 * 1000.0)))
}

pub fn of_alias(model: &str) -> Option<Price> {
    let (_, rates) = ALIASES.iter().find(|(alias, _)| *alias == model)?;
    Some(per_million(*rates))
}

/// A [`Price`] has no rate for cache writes, so a budget would otherwise miss their surcharge.
pub fn with_cache_writes(price: &Price, usage: &Usage, written_tokens: u64) -> Money {
    let written = price.of(&Usage {
        input_tokens: written_tokens,
        ..Usage::default()
    });
    let mut cost = price.of(usage);
    cost += Money(written.0.div_ceil(CACHE_WRITE_SURCHARGE_DIVISOR));
    cost
}

pub fn per_million(dollars: [f64; 3]) -> Price {
    let [input, cached_input, output] = dollars.map(Money::from_dollars);
    Price {
        input,
        cached_input,
        output,
    }
}
