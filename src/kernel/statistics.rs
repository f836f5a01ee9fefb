//! Telling a gain from noise, by measurements that were taken in pairs.
//!
//! The two measurements of a pair are neighbours in time, so a drift moves both alike. If a change does
//! nothing, their difference is as likely to be positive as negative, however skewed the noise is.

/// The odds that a change must reach, against its doing nothing, if it is the only candidate.
const ODDS: f64 = 1000.0;
/// The variance of the gains that the test expects, in units of the noise's variance.
const PRIOR: f64 = 16.0;
/// With fewer pairs, a metric that is rounded to a few values would pass by luck.
const MIN_PAIRS: usize = 6;
/// From so many pairs on, a mean below that share of the deviation is not worth pursuing.
const HOPELESS: [(usize, f64); 4] = [(2, -0.7), (4, 0.0), (8, 0.3), (12, 0.5)];
/// A change that is worse by this many spreads of the metric looks like a loser.
const LOSING_SPREADS: f64 = 3.0;
/// No drift is expected to explain a loss of this share of the metric.
const BEYOND_DRIFT: f64 = 0.5;
/// Student's t for an interval of 95%, from two pairs on.
const T_95: [f64; 9] = [12.71, 4.31, 3.19, 2.78, 2.58, 2.45, 2.37, 2.31, 2.27];
/// The most pairs that an interval is made from.
pub const INTERVAL_PAIRS: usize = T_95.len() + 1;

/// What the pairs so far show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    Gain,
    NoGain,
    TooLittle,
}

/// Which of two trees a measurement is of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Old,
    New,
}

impl Side {
    /// Old, new, new, old, and so on: neither side is always the first of its pair.
    pub fn of_turn(measured_so_far: usize) -> Self {
        match measured_so_far % 4 {
            0 | 3 => Self::Old,
            _ => Self::New,
        }
    }
}

/// Whether a change's first measurement spares it the test. `loss` is against the old work's earlier
/// `value`. A moderate one counts once a fresh measurement of that work has shown it to be no drift.
pub fn is_clear_loss(loss: f64, fresh_loss: Option<f64>, value: f64, spread: f64) -> bool {
    let is_wide = |loss: f64| loss > LOSING_SPREADS * spread;
    is_wide(loss) && (loss > BEYOND_DRIFT * value.abs() || fresh_loss.is_some_and(is_wide))
}

/// A sequential t-test on each pair's gain. It may be asked after every pair: for a change that
/// does nothing, the chance that the odds ever reach `n` is at most 1 in `n`, by Ville's inequality.
pub fn weigh(gains: &[f64], candidates: u32) -> Evidence {
    let is_hopeless = |(pairs, share): &(usize, f64)| {
        gains.len() >= *pairs && mean(gains) <= share * deviation(gains)
    };
    if HOPELESS.iter().any(is_hopeless) {
        Evidence::NoGain
    } else if gains.len() >= MIN_PAIRS && odds(gains) >= ODDS * f64::from(candidates) {
        Evidence::Gain
    } else {
        Evidence::TooLittle
    }
}

/// The Bayes factor of a normal prior on the gain, whatever the scale of the noise.
fn odds(gains: &[f64]) -> f64 {
    let pairs = gains.len() as f64;
    let sum: f64 = gains.iter().sum();
    let squares: f64 = gains.iter().map(|gain| gain * gain).sum();
    let width = 1.0 + pairs * PRIOR;
    let unexplained = 1.0 - PRIOR * sum * sum / (width * squares);
    unexplained.powf(-pairs / 2.0) / width.sqrt()
}

/// Half the width of the mean's 95% interval. `None` for a single value.
pub fn margin_of_error(values: &[f64]) -> Option<f64> {
    let t = T_95.get(values.len().checked_sub(2)?)?;
    Some(t * deviation(values) / (values.len() as f64).sqrt())
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// From the lowest to the highest.
pub fn range(values: &[f64]) -> f64 {
    let highest = values.iter().copied().reduce(f64::max);
    let lowest = values.iter().copied().reduce(f64::min);
    highest.unwrap_or_default() - lowest.unwrap_or_default()
}

fn deviation(values: &[f64]) -> f64 {
    let mean = mean(values);
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (squares / (values.len() - 1) as f64).sqrt()
}
