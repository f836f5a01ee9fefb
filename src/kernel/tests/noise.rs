//! The sequential test against seeded noise. `--nocapture` prints the rates.

use std::f64::consts::{E, TAU};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::events::Digest;
use crate::events::settings::Metric;
use crate::kernel::run::Reading;
use crate::kernel::statistics::{Evidence, Side, is_clear_loss, margin_of_error, mean, weigh};

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        let seed = Digest::of(seed.to_le_bytes()).to_string().repeat(2);
        Self(TestRng::from_seed(
            RngAlgorithm::XorShift,
            &seed.as_bytes()[..16],
        ))
    }

    /// Above 0, and below 1.
    pub fn uniform(&mut self) -> f64 {
        (f64::from(self.0.next_u32()) + 0.5) / 2f64.powi(32)
    }

    pub fn gaussian(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
    }
}

/// Each has a deviation of 1, beside any drift.
#[derive(Clone, Copy, Debug)]
enum Noise {
    Gaussian,
    /// Log-normal, as timings with a long tail are.
    Skewed,
    /// On a level that wanders by 0.3 and climbs by 0.2 with each measurement.
    Drifting,
    /// Rounded, so that few values occur.
    Coarse,
}

const ALL: [Noise; 4] = [
    Noise::Gaussian,
    Noise::Skewed,
    Noise::Drifting,
    Noise::Coarse,
];

/// Whether a change with that true gain is kept, and after how many pairs.
fn contest(noise: Noise, gain: f64, candidates: u32, dice: &mut Dice) -> (bool, usize) {
    let mut level = 20.0;
    let mut measure = |side| {
        let error = match noise {
            Noise::Gaussian => dice.gaussian(),
            Noise::Skewed => dice.gaussian().exp() / (E * E - E).sqrt(),
            Noise::Drifting => {
                level += 0.2 + 0.3 * dice.gaussian();
                dice.gaussian()
            }
            Noise::Coarse => 2.0 * dice.uniform().round(),
        };
        level + error - if side == Side::New { gain } else { 0.0 }
    };
    let best = Reading::of(&[Side::Old; Reading::RUNS].map(&mut measure)).unwrap();
    let first = measure(Side::New);
    let mut gains = Vec::new();
    for pair in 0..Metric::default().max_repeats as usize {
        let sides = [2 * pair, 2 * pair + 1].map(Side::of_turn);
        let [one, other] = sides.map(&mut measure);
        if pair == 0
            && is_clear_loss(
                first - best.value,
                Some(first - one),
                best.value,
                best.spread,
            )
        {
            break;
        }
        gains.push(if sides[0] == Side::Old {
            one - other
        } else {
            other - one
        });
        match weigh(&gains, candidates) {
            Evidence::TooLittle => {}
            evidence => return (evidence == Evidence::Gain, gains.len()),
        }
    }
    (false, gains.len())
}

/// The share of iterations in which a candidate is kept.
fn share_kept(noise: Noise, gain: f64, candidates: u32, iterations: u32) -> f64 {
    let mut dice = Dice::new(7);
    let (mut kept, mut pairs) = (0, 0);
    for _ in 0..iterations {
        // All candidates are idle, or else one has the gain and is the one to find.
        let tried = if gain == 0.0 { candidates } else { 1 };
        let results =
            Vec::from_iter((0..tried).map(|_| contest(noise, gain, candidates, &mut dice)));
        kept += u32::from(results.iter().any(|(is_kept, _)| *is_kept));
        pairs += results[0].1;
    }
    let pairs = pairs as f64 / f64::from(iterations);
    println!(
        "{noise:?}, gain {gain}, {candidates} at once: {kept} of {iterations}, in {pairs:.1} pairs"
    );
    f64::from(kept) / f64::from(iterations)
}

#[test]
fn at_most_one_idle_iteration_in_a_thousand_is_kept() {
    for noise in ALL {
        for candidates in [1, 3] {
            assert!(share_kept(noise, 0.0, candidates, 50_000) <= 0.001);
        }
    }
}

#[test]
fn nineteen_in_twenty_gains_of_three_deviations_are_kept() {
    for noise in ALL {
        for candidates in [1, 3] {
            assert!(share_kept(noise, 3.0, candidates, 5000) >= 0.95);
        }
    }
}

#[test]
fn the_interval_holds_the_true_gain_nineteen_times_in_twenty() {
    let mut dice = Dice::new(7);
    for pairs in 2..=10 {
        let holds = |_: &u32| {
            let gains = Vec::from_iter((0..pairs).map(|_| dice.gaussian()));
            mean(&gains).abs() <= margin_of_error(&gains).unwrap()
        };
        let hits = (0..5000).filter(holds).count();
        assert!((4690..4810).contains(&hits), "{pairs} pairs: {hits}");
    }
}
