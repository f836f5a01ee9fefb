//! Run flags on their way into the backlog's log, and out of it.

use anyhow::Result;

use crate::config::{self, Override};
use crate::error::usage;
use crate::events::backlog::{ItemSettings, Limits};
use crate::events::settings::Budget;
use crate::events::{Money, Settings, Text};

/// Whether a setting belongs to the machine, and so to no log.
fn is_the_machines(flag: &Override) -> bool {
    ["providers.", "briefing.", "sandbox.", "forge."]
        .iter()
        .any(|section| flag.key.starts_with(section))
}

pub fn to_logged(overrides: &[Override]) -> Vec<(Text, Text)> {
    let logged = overrides.iter().filter(|flag| !is_the_machines(flag));
    logged
        .map(|flag| (flag.key.as_str().into(), flag.value.as_str().into()))
        .collect()
}

pub fn from_logged(flags: &[(Text, Text)]) -> Vec<Override> {
    let overrides = flags.iter().map(|(key, value)| Override {
        key: key.to_string(),
        value: value.to_string(),
    });
    overrides.collect()
}

pub fn limits_of(budget: &Budget) -> Limits {
    Limits {
        tokens: budget.max_tokens,
        money: budget
            .max_cost
            .map(|dollars| Money::from_dollars(dollars).0),
    }
}

/// The flags that give a run exactly these limits, whatever the project's settings say.
pub fn budget_flags(limits: Limits) -> [Override; 2] {
    let flag = |key: &str, value: Option<String>| Override {
        key: key.to_owned(),
        value: value.unwrap_or("null".to_owned()),
    };
    [
        flag(
            "budget.max_tokens",
            limits.tokens.map(|tokens| tokens.max(1).to_string()),
        ),
        flag(
            "budget.max_cost",
            limits.money.map(|money| Money(money).dollars().to_string()),
        ),
    ]
}

pub fn for_item(overrides: &[Override]) -> Result<ItemSettings> {
    if let Some(flag) = overrides.iter().find(|flag| is_the_machines(flag)) {
        let message = format!(
            "{} belongs to the machine, and not to an item",
            flag.key.escape_debug()
        );
        return Err(usage(
            message,
            "give it to `clk backlog run`, or to `clk configure`",
        ));
    }
    let budget = config::overridden(&Settings::default(), overrides)?.budget;
    Ok(ItemSettings {
        flags: to_logged(overrides),
        cap: limits_of(&budget),
    })
}
