//! The run's running totals, against its budget.

use schemars::JsonSchema;
use serde::Serialize;

use super::fold::{Dashboard, Moment};
use crate::events::Money;
use crate::projections::words::{self, short_number, stopwatch};
use crate::text::count;

/// A running total, and the share of its budget that is gone.
#[derive(Serialize, JsonSchema)]
pub struct Total {
    pub amount: String,
    pub limit: Option<String>,
    pub share: Option<f64>,
    /// All of it in a few words: `12k/50k tokens`.
    pub text: String,
}

impl Total {
    fn new(amount: String, limit: Option<(String, f64)>, unit: &str) -> Self {
        let (limit, share) = limit.unzip();
        let of_limit = limit.as_ref().map(|limit| format!("/{limit}"));
        Self {
            text: format!("{amount}{}{unit}", of_limit.unwrap_or_default()),
            amount,
            limit,
            share,
        }
    }

    fn counting(number: usize, noun: &str) -> Self {
        Self {
            text: count(number, noun),
            ..Self::new(number.to_string(), None, "")
        }
    }
}

impl Dashboard {
    /// Time, tokens, cost, files and commits.
    pub fn totals(&self, moment: &Moment) -> [Total; 5] {
        let spent = &self.state.spending.total;
        let budget = &self.state.settings.budget;
        let active_ms = self.active_ms(moment);

        let max_ms = budget.max_time_s.map(|max_s| max_s.saturating_mul(1000));
        let max_time = max_ms.map(|max| (stopwatch(max), active_ms as f64 / max as f64));
        let max_tokens = budget
            .max_tokens
            .map(|max| (short_number(max), spent.tokens as f64 / max as f64));
        let max_cost = budget.max_cost.map(|max| {
            (
                Money::from_dollars(max).to_string(),
                spent.cost.dollars() / max,
            )
        });
        [
            Total::new(stopwatch(active_ms), max_time, ""),
            Total::new(short_number(spent.tokens), max_tokens, " tokens"),
            Total {
                amount: words::cost(spent),
                ..Total::new(spent.cost_text(), max_cost, "")
            },
            Total::counting(self.files.len(), "file"),
            Total::counting(self.commits.len(), "commit"),
        ]
    }
}
