//! What the property tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every machine. `MORE_CASES=20` tries twenty times as many.
pub fn seeded(cases: u32) -> Config {
    let more = std::env::var("MORE_CASES").map_or(1, |times| times.parse().unwrap());
    Config {
        cases: cases * more,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
