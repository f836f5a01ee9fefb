//! The runners that name each test in their output.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::tally::{Tally, Verdict};
use crate::pattern::regex;

/// Reads a command's output line by line.
#[derive(Default)]
pub struct OutputReader {
    tally: Tally,
    /// TAP's and `node --test`'s tests. Other runners print such lines too.
    loose: Tally,
    /// The test binary that cargo is running.
    cargo_target: String,
    /// Go names the package after its tests.
    go_tests: Vec<(String, Verdict)>,
    /// unittest prints whatever a test does between its name and its verdict. So a test counts as
    /// passed if it began, the run came to its end, and nothing else was said of it.
    unittests: BTreeMap<String, Verdict>,
    latest_unittest: String,
    /// The packages in which `node --test` is listing its failures again.
    repeating: BTreeSet<String>,
    has_node_summary: bool,
    node_spec: Tally,
}

impl OutputReader {
    pub fn read_line(&mut self, line: &str) {
        // pnpm puts the package's folder and the script's name before each line.
        let (package, line) = match regex!(r"^(\S+) test[\w:-]*: (.*)").captures(line) {
            Some(found) => (
                format!("{}::", &found[1]),
                &line[found.get(2).map_or(0, |rest| rest.start())..],
            ),
            None => (String::new(), line),
        };
        self.cargo(line);
        self.nextest(line);
        self.go(line);
        self.unittest(line);
        self.ctest(line);
        self.tap(&package, line);
        self.node_spec(&package, line);
    }

    /// `has_reports` says whether a runner has written a report of its own.
    pub fn finish(mut self, has_reports: bool) -> Tally {
        let begun = mem::take(&mut self.unittests);
        for (id, _) in begun
            .iter()
            .filter(|(_, verdict)| **verdict == Verdict::Failed)
        {
            self.tally.merge(id, Verdict::Failed);
        }
        if self.has_node_summary {
            self.tally.absorb(self.node_spec);
        }
        if self.has_node_summary || (self.tally.is_empty() && !has_reports) {
            self.tally.absorb(self.loose);
        }
        self.tally
    }

    fn cargo(&mut self, line: &str) {
        if let Some(found) =
            regex!(r"^ +Running (?:unittests )?(\S+) \(.*/([^/]+)-[0-9a-f]+\)$").captures(line)
        {
            self.cargo_target = format!("{}({})::", &found[2], &found[1]);
        } else if regex!(r"^ +Doc-tests \S+$").is_match(line) {
            self.cargo_target.clear();
        } else if let Some(found) =
            regex!(r"^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b").captures(line)
        {
            // A doc test's line moves whenever the code above it changes.
            let name = regex!(r" ?\(line [0-9]+\)").replace(&found[1], "");
            let verdict = verdict(&found[2], "ok", "ignored");
            self.tally
                .add(&format!("{}{name}", self.cargo_target), verdict);
        }
    }

    fn nextest(&mut self, line: &str) {
        let status = regex!(
            r"^ +(PASS|LEAK|FLAKY \S+|SKIP|FAIL|TIMEOUT|SIG[A-Z]+|ABORT) +\[[^\]]*\] +(?:\([^)]*\) +)?(\S+) (\S+)$"
        );
        if let Some(found) = status.captures(line) {
            let verdict = match &found[1] {
                "SKIP" => Verdict::Skipped,
                word if word == "PASS" || word == "LEAK" || word.starts_with("FLAKY") => {
                    Verdict::Passed
                }
                _ => Verdict::Failed,
            };
            self.tally
                .merge(&format!("{}::{}", &found[2], &found[3]), verdict);
        }
    }

    fn go(&mut self, line: &str) {
        if let Some(found) = regex!(r"--- (PASS|FAIL|SKIP): (\S+) \([0-9.]+s\)$").captures(line) {
            self.go_tests
                .push((found[2].to_owned(), verdict(&found[1], "PASS", "SKIP")));
        } else if let Some(found) = regex!(r"^(ok|FAIL) *\t(\S+)[\t ]").captures(line) {
            let package = &found[2];
            let has_failed_test = self
                .go_tests
                .iter()
                .any(|(_, verdict)| *verdict == Verdict::Failed);
            if &found[1] == "FAIL" && !has_failed_test {
                self.tally.merge(package, Verdict::Failed);
            }
            for (name, verdict) in self.go_tests.drain(..) {
                self.tally.merge(&format!("{package}::{name}"), verdict);
            }
        }
    }

    fn unittest(&mut self, line: &str) {
        // Before Python 3.11, the part in brackets lacks the method.
        let id = |method: &str, place: &str| match place.strip_suffix(&format!(".{method}")) {
            Some(class) => format!("{class}.{method}"),
            None => format!("{place}.{method}"),
        };
        if let Some(found) =
            regex!(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): ([\w.]+) \(([\w.]+)\)").captures(line)
        {
            self.unittests
                .insert(id(&found[1], &found[2]), Verdict::Failed);
        } else if let Some(found) =
            regex!(r"(?:^|[^\w.])(\w+) \((\w+(?:\.\w+)+)\)(?: \.\.\.|$)").captures(line)
            && (found[1].starts_with("test") || line.contains(") ..."))
        {
            self.latest_unittest = id(&found[1], &found[2]);
            self.unittests
                .entry(self.latest_unittest.clone())
                .or_insert(Verdict::Passed);
        } else if regex!(r"^Ran [0-9]+ tests? in ").is_match(line) {
            for (id, verdict) in mem::take(&mut self.unittests) {
                self.tally.merge(&id, verdict);
            }
        }
        let is_skipped =
            regex!(r"^(?:\S.*\.\.\. )?(?:skipped ['\x22]|expected failure$)").is_match(line);
        if is_skipped && let Some(verdict) = self.unittests.get_mut(&self.latest_unittest) {
            *verdict = Verdict::Skipped;
        }
    }

    fn ctest(&mut self, line: &str) {
        let result = regex!(
            r"^ *[0-9]+/[0-9]+ +Test +#[0-9]+: (.+?) \.*(?:\*\*\*| +)(Passed|Skipped|Not Run \(Disabled\)|[A-Z].*?) +[0-9.]+ sec$"
        );
        if let Some(found) = result.captures(line) {
            let word = found[2].replace("Not Run (Disabled)", "Skipped");
            self.tally
                .add(&found[1], verdict(&word, "Passed", "Skipped"));
        }
    }

    fn tap(&mut self, package: &str, line: &str) {
        if let Some(found) =
            regex!(r"^ *(ok|not ok) [0-9]+ (?:- )?(.+?)(?i: # (skip|todo).*)?$").captures(line)
        {
            let verdict = match found.get(3) {
                Some(_) => Verdict::Skipped,
                None => verdict(&found[1], "ok", ""),
            };
            self.loose.add(&format!("{package}{}", &found[2]), verdict);
        }
        self.has_node_summary |= regex!(r"^[#ℹ] duration_ms ").is_match(line);
    }

    fn node_spec(&mut self, package: &str, line: &str) {
        if line.starts_with("✖ failing tests:") {
            self.repeating.insert(package.to_owned());
        } else if let Some(found) =
            regex!(r"^ *([✔✖﹣]) (.+) \([0-9.]+ms\)( # .*)?$").captures(line)
            && !self.repeating.contains(package)
        {
            let mark = if found.get(3).is_some() {
                "﹣"
            } else {
                &found[1]
            };
            self.node_spec
                .add(&format!("{package}{}", &found[2]), verdict(mark, "✔", "﹣"));
        }
    }
}

/// For an output that is at hand as a whole.
pub fn in_output(output: &str) -> Option<crate::events::TestResults> {
    let mut reader = OutputReader::default();
    output.lines().for_each(|line| reader.read_line(line));
    reader.finish(false).finish()
}

/// Any other word means a failure.
fn verdict(word: &str, passed: &str, skipped: &str) -> Verdict {
    if word == passed {
        Verdict::Passed
    } else if word == skipped {
        Verdict::Skipped
    } else {
        Verdict::Failed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `expected` is the passed, the failed and the skipped, each with `|` between the ids.
    #[track_caller]
    fn check(output: &str, expected: [&str; 3]) {
        let results = in_output(output).unwrap_or_default();
        let lists = [results.passed, results.failed, results.skipped];
        assert_eq!(
            lists.map(|ids| Vec::from_iter(ids.iter()).join("|")),
            expected
        );
    }

    #[test]
    fn cargos_tests_go_by_their_target_and_not_by_their_line() {
        check(
            "     Running unittests src/lib.rs (target/debug/deps/calc-0a1b)\n\
             test t::a ... ok\ntest t::b - should panic ... FAILED\ntest t::c ... ignored, slow\n   \
             Doc-tests calc\ntest src/lib.rs - f (line 3) ... ok\ntest src/lib.rs - f (line 9) ... ok",
            [
                "calc(src/lib.rs)::t::a|src/lib.rs - f|src/lib.rs - f #2",
                "calc(src/lib.rs)::t::b",
                "calc(src/lib.rs)::t::c",
            ],
        );
    }

    #[test]
    fn a_go_package_that_does_not_build_has_failed() {
        check(
            "--- PASS: TestA (0.00s)\n    --- SKIP: TestA/x (0.00s)\nok  \tm/a\t0.1s\nFAIL\tm/b [build failed]",
            ["m/a::TestA", "m/b", "m/a::TestA/x"],
        );
    }

    #[test]
    fn unittests_may_print_and_have_docstrings() {
        let begun = "test_a (t.T.test_a) ... noise\nok\ntest_b (t.T)\nSays why. ... skipped 'no'\n\
                     test_c (t.T.test_c) ... FAIL\nFAIL: test_c (t.T.test_c) (n=1)\n";
        check(
            &format!("{begun}Ran 3 tests in 0.1s"),
            ["t.T.test_a", "t.T.test_c", "t.T.test_b"],
        );
        check(begun, ["", "t.T.test_c", ""]);
    }

    #[test]
    fn each_package_of_a_workspace_has_its_own_names() {
        check(
            "a test: ok 1 - adds\nb test: not ok 1 - adds\na test:     ok 2 - later # SKIP",
            ["a::adds", "b::adds", "a::later"],
        );
    }

    #[test]
    fn nodes_list_of_failures_is_no_second_run() {
        check(
            "✔ adds (0.5ms)\n✖ divides (1.2ms)\n﹣ later (0.1ms) # SKIP\nℹ duration_ms 4\n✖ failing tests:\n✖ divides (1.2ms)",
            ["adds", "divides", "later"],
        );
    }
}
