//! What a metric has measured.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::kernel::statistics::range;
use crate::text::count;

/// The metric of one tree.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The median of its measurements.
    pub value: f64,
    /// From the lowest to the highest of the first few.
    pub spread: f64,
}

/// A loop's whole gain, as measured once the loop was over. An error says why there is no figure.
#[derive(Clone, Debug)]
pub struct Confirmation {
    pub metric: Result<Estimate, String>,
    pub holdout: Option<Result<Estimate, String>>,
}

/// One command's means before a loop and after it.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Estimate {
    pub before: f64,
    pub after: f64,
    /// Positive if the metric is better.
    pub gain: f64,
    /// The gain's 95% interval. `None` for a single pair, or if all pairs agree.
    pub interval: Option<(f64, f64)>,
    pub pairs: usize,
}

impl Reading {
    /// How many measurements a spread is taken from.
    pub const RUNS: usize = 3;

    pub fn exact(value: f64) -> Self {
        Self { value, spread: 0.0 }
    }

    /// `None` if there are no values.
    pub fn of(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        Some(Self {
            value: *sorted.get(sorted.len() / 2)?,
            spread: range(&values[..values.len().min(Self::RUNS)]),
        })
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", Number(self.before), Number(self.after))?;
        let Some((low, high)) = self.interval else {
            return Ok(());
        };
        let (gain, low, high) = (Number(self.gain), Number(low), Number(high));
        let pairs = count(self.pairs, "new pair");
        write!(
            f,
            " (a gain of {gain}; 95% interval {low} to {high}, from {pairs})"
        )
    }
}

/// Shows a measurement with six significant digits.
pub struct Number(pub f64);

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded: f64 = format!("{:.5e}", self.0).parse().unwrap_or(self.0);
        if rounded == 0.0 || (1e-5..1e15).contains(&rounded.abs()) {
            f.pad(&rounded.to_string())
        } else {
            f.pad(&format!("{rounded:e}"))
        }
    }
}
