//! Whether a run of some tests is better than any before it in its exchange.
//!
//! It goes by the tests and the tree. How a command was spelt says nothing, since an agent can
//! spell it anew each time.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{CommandKind, Digest, TestCounts, Text};
use crate::kernel::task::CommandRun;

/// The best that an exchange's tests have been.
#[derive(Clone, Debug, Default)]
pub struct TestProgress {
    fewest_failing: BTreeMap<TestSet, u32>,
    /// The numbers that an agent's own runs have come down to. One more test makes a new set, and
    /// must not let the same descent count again.
    lows: BTreeSet<u32>,
    /// The tests that have failed and never passed, each with the size of the run that it was in.
    failing: BTreeMap<Text, u32>,
    /// Each test counts once, however often it is broken and mended.
    mended: BTreeSet<Text>,
    /// And so does each tree, however flaky its tests are.
    trees: BTreeSet<Digest>,
}

/// Runs whose numbers of failures can be compared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum TestSet {
    /// Those of one check, which no builder chooses.
    OfCheck(Text),
    /// An agent's own runs of this many tests.
    OfSize(u32),
    /// All of an agent's own runs that have a failure. Mending a file may change their size.
    Failing,
}

impl TestProgress {
    /// Returns whether the run, which was on `tree`, is progress.
    pub fn record(&mut self, run: &CommandRun, tree: Digest) -> bool {
        let Some(tests) = run.measured.tests else {
            return false;
        };
        // Such counts are only the command's own words, echoed.
        if run.measured.fingerprint.is_none() {
            return false;
        }
        // A run that breaks before any test fails is no new low.
        if tests.failed == 0 && !run.exit.is_success() {
            return false;
        }
        let size = tests.passed.saturating_add(tests.failed);
        let mut is_better = self.mends_a_test(run, tests, size);
        if run.kind == CommandKind::Work {
            let mut is_lower = self.is_new_low(TestSet::OfSize(size), tests.failed);
            is_lower |= tests.failed > 0 && self.is_new_low(TestSet::Failing, tests.failed);
            is_better |= is_lower && self.lows.insert(tests.failed);
        } else {
            is_better |= self.is_new_low(TestSet::OfCheck(run.line.clone()), tests.failed);
        }
        is_better && self.trees.insert(tree)
    }

    fn is_new_low(&mut self, set: TestSet, failed: u32) -> bool {
        let fewest = self.fewest_failing.entry(set).or_insert(failed);
        let is_lower = failed < *fewest;
        *fewest = failed.min(*fewest);
        is_lower
    }

    fn mends_a_test(&mut self, run: &CommandRun, tests: TestCounts, size: u32) -> bool {
        let results = run.measured.results.clone().unwrap_or_default();
        let passed: BTreeSet<_> = results.passed.iter().collect();
        // A quiet runner names only the tests that fail.
        let passes = |test: &Text, its_size: &mut u32| {
            passed.contains(&**test)
                || (passed.is_empty() && tests.failed == 0 && *its_size == size)
        };
        let mended_before = self.mended.len();
        self.mended
            .extend(self.failing.extract_if(.., passes).map(|(test, _)| test));
        for test in results
            .failed
            .iter()
            .filter(|test| !self.mended.contains(*test))
        {
            self.failing.insert(test.into(), size);
        }
        self.mended.len() > mended_before
    }
}
