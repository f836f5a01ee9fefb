//! How many tests passed and failed, by what the test runners print.
//!
//! A command's whole output is searched for [`patterns`] while it runs, and [`count`] reads what
//! they matched. Text that differs from test to test is left out of a match, so that equal matches
//! can be kept as one.

use std::sync::LazyLock;

use regex::Regex;
use strum::{EnumIter, IntoEnumIterator};

use crate::events::{CommandReport, TestCounts};
use crate::exec::CommandOutput;
use crate::exec::{Match, Matches};
use crate::pattern::{compile, regex};

/// A kind of line that tells of tests.
#[derive(Clone, Copy, EnumIter)]
enum Line {
    NextestSummary,
    CargoSummary,
    /// Jest's, and Vitest's.
    JestSummary,
    MochaSummary,
    /// Its `Ran N tests`, or the verdict after that.
    UnittestSummary,
    NodeSummary,
    GoTest,
    /// pytest's summary, or whatever else says that some number passed or failed.
    AnySummary,
    PytestFailures,
    /// pytest 9 counts each of these among its failures.
    PytestSubtest,
    CtestSummary,
    TapTest,
}

impl Line {
    /// There is no `\b`, with which a search of text that is not ASCII is many times slower.
    /// In a workspace, pnpm puts the package and `test:` before each line.
    fn pattern(self) -> &'static str {
        match self {
            Self::NextestSummary => r"(?m)^ *Summary \[.*tests? run:.*",
            Self::CargoSummary => r"(?m)^test result: .*(?i:pass|fail|error|timed out)[a-z]*",
            Self::JestSummary => r"(?m)^(?:[^ \n]+ test:)? *Tests:? +[0-9].*",
            Self::MochaSummary => {
                r"(?m)^(?:[^ \n]+ test:)? *[0-9]+ (?:passing|failing)(?:[^0-9A-Za-z_\n]|$)"
            }
            Self::UnittestSummary => r"(?m)^(?:Ran [0-9]+ tests? in |OK|FAILED).*",
            Self::NodeSummary => r"(?m)^(?:[^ \n]+ test: )?[#ℹ] (?:pass|fail) +[0-9]+$",
            Self::GoTest => r"(?m)^ *--- (?:PASS|FAIL): ",
            Self::AnySummary => concat!(
                r"(?im)^(?:.*[^0-9a-z_\n])?[0-9]+ (?:tests? )?(?:passed|failed)",
                r"(?:[^0-9a-z_\n].*)?$",
                r"|^=* *[0-9]+ errors? in [0-9].*",
            ),
            Self::PytestFailures => r"(?m)^=* *[0-9]+ failed(?:,.*)? in [0-9.]+s",
            Self::PytestSubtest => r"(?m)^SUBFAIL(?:ED)?",
            Self::CtestSummary => {
                r"(?m)^[0-9]+% tests passed(?:, [0-9]+ tests? failed)? out of [0-9]+"
            }
            Self::TapTest => r"(?m)^(?:not )?ok [0-9]",
        }
    }
}

/// What to search a command's output for.
pub fn patterns() -> &'static [Regex] {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| Line::iter().map(|line| compile(line.pattern())).collect());
    &PATTERNS
}

/// The totals in what [`patterns`] matched. `None` if no test runner has spoken.
pub fn count(matches: &Matches) -> Option<TestCounts> {
    let all = |line: Line| matches.get(line as usize).map_or(&[][..], Vec::as_slice);
    let unittest = unittest(all(Line::UnittestSummary));
    // nextest repeats the `test result:` lines of failed tests, so its own summary comes first.
    let mut counts = last_summary(all(Line::NextestSummary))
        .or_else(|| sum_of_summaries(all(Line::CargoSummary)))
        .or_else(|| sum_of_summaries(all(Line::JestSummary)))
        .or_else(|| sum_of_summaries(all(Line::MochaSummary)))
        .or(unittest)
        .or_else(|| node(all(Line::NodeSummary)))
        .or_else(|| line_per_test(all(Line::GoTest), "FAIL"))
        .or_else(|| ctest(all(Line::CtestSummary)))
        .or_else(|| last_summary(all(Line::AnySummary)))
        .or_else(|| line_per_test(all(Line::TapTest), "not ok"))?;

    let subtests = all(Line::PytestSubtest).iter().map(|line| line.times).sum();
    let known_failures = [
        total(all(Line::CargoSummary), regex!(r"; ([0-9]+) failed")),
        total(all(Line::JestSummary), regex!(r"Tests:? +([0-9]+) failed")),
        total(all(Line::NodeSummary), regex!(r"fail +([0-9]+)")),
        total(all(Line::PytestFailures), regex!(r"^=* *([0-9]+)")).saturating_sub(subtests),
        // One of unittest's tests can fail several times, in its subtests.
        unittest.map_or(0, |counts| counts.failed.min(1)),
    ];
    counts.mendable = known_failures
        .into_iter()
        .find(|failed| *failed > 0)
        .unwrap_or(0);
    Some(counts)
}

/// The sum of the numbers that `pattern` captures in `text`.
fn sum_in(text: &str, pattern: &Regex) -> u32 {
    let numbers = pattern
        .captures_iter(text)
        .filter_map(|found| found[1].parse().ok());
    numbers.fold(0, u32::saturating_add)
}

/// The sum of the numbers that `pattern` captures, over every occurrence of every line.
fn total(lines: &[Match], pattern: &Regex) -> u32 {
    let sums = lines
        .iter()
        .map(|line| sum_in(&line.text, pattern).saturating_mul(line.times));
    sums.fold(0, u32::saturating_add)
}

fn counts(passed: u32, failed: u32) -> TestCounts {
    TestCounts {
        passed,
        failed,
        mendable: 0,
    }
}

/// Adds up each "N passed" and "N failed".
fn sum_of_summaries(lines: &[Match]) -> Option<TestCounts> {
    let passed = regex!(r"(?i)\b([0-9]+) (?:tests? )?pass");
    let failed = regex!(r"(?i)\b([0-9]+) (?:tests? )?(?:fail|error|timed out)");
    let has_number = |line: &Match| passed.is_match(&line.text) || failed.is_match(&line.text);
    lines
        .iter()
        .any(has_number)
        .then(|| counts(total(lines, passed), total(lines, failed)))
}

fn last_summary(lines: &[Match]) -> Option<TestCounts> {
    let text = lines.last()?.text.clone();
    sum_of_summaries(&[Match { text, times: 1 }])
}

fn unittest(lines: &[Match]) -> Option<TestCounts> {
    let is_ran = |line: &Match| line.text.starts_with("Ran ");
    let mut pairs = lines.array_windows();
    let [ran, verdict] = pairs.rfind(|[first, second]| is_ran(first) && !is_ran(second))?;
    let failures = regex!(r"(?:\(|, )(?:failures|errors|unexpected successes)=([0-9]+)");
    let failed = sum_in(&verdict.text, failures);
    let skipped = sum_in(&verdict.text, regex!(r"skipped=([0-9]+)"));
    let ran = sum_in(&ran.text, regex!(r"^Ran ([0-9]+)"));
    Some(counts(
        ran.saturating_sub(skipped).saturating_sub(failed),
        failed,
    ))
}

fn ctest(lines: &[Match]) -> Option<TestCounts> {
    let failed = total(lines, regex!(r"([0-9]+) tests? failed"));
    let all = total(lines, regex!(r"out of ([0-9]+)"));
    (!lines.is_empty()).then(|| counts(all.saturating_sub(failed), failed))
}

fn node(lines: &[Match]) -> Option<TestCounts> {
    let passed = regex!(r"pass +([0-9]+)");
    let failed = regex!(r"fail +([0-9]+)");
    let has_passed = lines.iter().any(|line| passed.is_match(&line.text));
    has_passed.then(|| counts(total(lines, passed), total(lines, failed)))
}

/// For a runner that prints a line for each test, and `failure` in those of the failed ones.
fn line_per_test(lines: &[Match], failure: &str) -> Option<TestCounts> {
    let mut counts = TestCounts::default();
    for line in lines {
        if line.text.contains(failure) {
            counts.failed = counts.failed.saturating_add(line.times);
        } else {
            counts.passed = counts.passed.saturating_add(line.times);
        }
    }
    (!lines.is_empty()).then_some(counts)
}

/// The report of a command that has changed nothing, with its tests counted.
pub fn report(output: CommandOutput) -> CommandReport {
    let mut report = CommandReport::new(output.exit, output.text);
    report.measured.tests = count(&output.matches);
    report
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::find_matches;

    fn count_in(output: &str) -> Option<TestCounts> {
        count(&find_matches(patterns(), output))
    }

    /// `expected` is the passed, the failed and the mendable.
    #[track_caller]
    fn check(output: &str, expected: [u32; 3]) {
        let found = count_in(output).unwrap();
        assert_eq!([found.passed, found.failed, found.mendable], expected);
    }

    #[test]
    fn the_summaries_of_cargo_add_up_unless_nextest_has_its_own() {
        let suites = "test result: ok. 3 passed; 0 failed; 1 ignored\n\
                      test result: FAILED. 1 passed; 2 failed\n";
        check(suites, [4, 2, 2]);
        check(&suites.repeat(3), [12, 6, 6]);
        let nextest = "test result: FAILED. 0 passed; 1 failed\n  \
                       Summary [ 0.1s] 9 tests run: 8 passed, 1 failed";
        check(nextest, [8, 1, 1]);
    }

    #[test]
    fn pythons_runners_are_understood() {
        check(
            "=== \x1b[31m3 failed\x1b[0m, 5 passed, 2 errors in 0.12s ===",
            [5, 5, 3],
        );
        check("2 failed in 0.1s", [0, 2, 2]);
        check(
            "Ran 7 tests in 0.001s\r\n\r\nFAILED (failures=1, errors=1, skipped=2)",
            [3, 2, 1],
        );
        check("Ran 1 test in 0.001s\n\nFAILED (failures=3)", [0, 3, 1]);
        check(
            "Ran 1 test in 0.1s\n\nOK\nRan 2 tests in 0.1s\n\nOK",
            [2, 0, 0],
        );
    }

    #[test]
    fn javascripts_runners_are_understood() {
        check(
            "Test Suites: 1 failed, 1 total\nTests:       2 failed, 6 passed, 8 total",
            [6, 2, 2],
        );
        check(
            " Test Files  1 passed (1)\n      Tests  1 failed | 4 passed (5)",
            [4, 1, 1],
        );
        check("  4 passing (9ms)\n  1 failing", [4, 1, 0]);
        check("ok 1 - a\nℹ pass 3\nℹ fail 4", [3, 4, 4]);
    }

    #[test]
    fn a_line_for_each_test_is_counted_however_many_there_are() {
        check(
            "--- PASS: TestA (0.00s)\n--- FAIL: TestB (0.00s)\nFAIL",
            [1, 1, 0],
        );
        let tap: String = (1..=30_000)
            .map(|n| format!("ok {n} - case {n}\n"))
            .collect();
        check(&(tap + "not ok 30001 - last"), [30_000, 1, 0]);
    }

    #[test]
    fn the_failures_of_an_unknown_runner_need_not_become_passes() {
        check("1 passed\n3 failed", [0, 3, 0]);
    }

    #[test]
    fn subtests_workspaces_and_percentages_are_understood() {
        check(
            &("SUBFAILED(n=1) a.py::t\n".repeat(3) + "3 failed, 1 passed in 0.1s"),
            [1, 3, 0],
        );
        check(
            "a test: Tests:  3 passed, 3 total\nb test:   Tests  2 passed (2)",
            [5, 0, 0],
        );
        check("67% tests passed, 1 tests failed out of 3", [2, 1, 0]);
    }

    #[test]
    fn other_output_has_no_counts() {
        assert_eq!(
            count_in("error: could not compile due to 2 errors\nOK\nv2 passed"),
            None
        );
    }
}
