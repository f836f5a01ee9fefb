//! Whether the work has broken anything: the gate's tests on the commit, against those on the base.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use super::case::Case;
use super::comparison::{
    Observed, fall_in_count, has_only_passes, is_forgiven, is_gone, observe, old_failures,
    regressions,
};
use super::trees::{AddedTests, Replacements};
use super::trials::{Pending, Trial, TrialRun, Trials};
use crate::events::{
    CommandKind, Gate, GateSource, Regression, RegressionKind, RelPath, SuiteResult, Text,
};

use crate::text::{count, list};

/// How many tests a summary names.
const MOST_NAMED: usize = 5;

/// The suite's result, with the runs that it rests on.
pub struct TriedSuite {
    pub result: SuiteResult,
    pub on_base: Arc<TrialRun>,
    pub on_commit: Arc<TrialRun>,
    /// The files that a release would have to name.
    pub awaiting_release: BTreeSet<RelPath>,
}

/// What stands against the work so far.
#[derive(Default)]
struct Objections {
    regressions: Vec<Regression>,
    /// What is wrong with a run as a whole.
    faults: Vec<String>,
    output: Option<Text>,
    awaiting_release: BTreeSet<RelPath>,
    /// Whether something is wrong that no release would lift.
    needs_mending: bool,
}

/// `left_out` takes away the tests of what is not built yet, which may keep others from compiling.
pub fn try_suite(
    case: &Case,
    trials: &Trials,
    gate: &Gate,
    left_out: &Replacements,
) -> Pending<TriedSuite> {
    let trial = |tree| Trial::new(CommandKind::Gate, &gate.command, tree);
    let on_base = trials.first_run(&trial(case.base_with(Replacements::new())))?;
    let now = observe(trials, &trial(case.commit_with(left_out.clone())), &on_base)?;
    let mut flaky = now.flaky.clone();
    let mut objections = Objections::default();
    objections.check_commit(case, gate, &on_base, &now);

    let added = match gate.source {
        GateSource::Project => AddedTests::Drop,
        GateSource::Owner | GateSource::Chief => AddedTests::Keep,
    };
    let mut old_tests = case.old_tests(added);
    if !objections.needs_mending && !old_tests.is_empty() {
        old_tests.extend(left_out.clone());
        let as_it_was = observe(trials, &trial(case.commit_with(old_tests)), &on_base)?;
        objections.check_old_tests(case, gate, &on_base, &as_it_was);
        flaky.extend(as_it_was.flaky);
    }

    objections.check_unread_tests(case);

    let old_failures = old_failures(gate, &on_base, &now.run);
    let result = SuiteResult {
        command: gate.command.clone(),
        summary: objections.summary(gate, &now.run, &old_failures).into(),
        tests: now.run.measured.tests,
        failure: objections.output,
        regressions: objections.regressions,
        old_failures,
        flaky: flaky.into_iter().collect(),
    };
    Continue(TriedSuite {
        result,
        on_base,
        on_commit: now.run,
        awaiting_release: objections.awaiting_release,
    })
}

impl Objections {
    fn check_commit(&mut self, case: &Case, gate: &Gate, on_base: &TrialRun, now: &Observed) {
        let regressions = regressions(on_base, now);
        let is_explained = !regressions.is_empty();
        for regression in regressions {
            let homes = case.homes_of(&regression.test);
            match regression.kind {
                RegressionKind::Fails => self.needs_mending = true,
                _ if case.may_be_released(&regression.test) => continue,
                _ if homes.is_empty() => self.needs_mending = true,
                _ => self.awaiting_release.extend(homes.into_iter().cloned()),
            }
            self.add(regression, &now.run);
        }
        let is_owners = gate.source == GateSource::Owner;
        let must_pass = is_owners || !is_explained || self.regressions.is_empty();
        if must_pass && !now.run.passed() && (is_owners || !is_forgiven(on_base, now)) {
            self.needs_mending = true;
            self.output = Some(now.run.quoted_output());
        } else if let Some(fall) = fall_in_count(on_base, &now.run) {
            self.check_count(case, fall, &now.run);
        }
    }

    /// With no names to go by, any release of a changed file may explain a smaller number.
    fn check_count(&mut self, case: &Case, (before, after): (u32, u32), run: &TrialRun) {
        let mut changed = case.diff.files.iter().map(|file| &file.change);
        if changed.any(|change| change.before.is_some() && case.is_released(&change.path)) {
            return;
        }
        let rewritten = case.rewritten_tests();
        self.needs_mending |= rewritten.is_empty();
        self.awaiting_release.extend(rewritten);
        self.faults.push(format!(
            "the number of tests that pass fell from {before} to {after}"
        ));
        self.output = Some(run.quoted_output());
    }

    /// Where tests have names, they alone count here, and a threshold of coverage does not.
    fn check_old_tests(&mut self, case: &Case, gate: &Gate, on_base: &TrialRun, old: &Observed) {
        let rewritten = case.rewritten_tests();
        let mut is_broken = false;
        for Regression { test, .. } in regressions(on_base, old) {
            let is_known = self.regressions.iter().any(|known| known.test == test);
            // A released file runs as it is now, perhaps beside helpers that are too old for it.
            let is_released = case.is_named_in_released_file(&test)
                || case.is_released_by_name(&test)
                || case.may_be_released(&test) && is_gone(old, &test);
            if is_known || is_released || case.is_named_in_added_file(&test) {
                continue;
            }
            is_broken = true;
            let kind = RegressionKind::FailsAsItWas;
            self.add(Regression { test, kind }, &old.run);
        }
        let has_names = on_base.measured.results.is_some();
        let is_excused = gate.source != GateSource::Owner && is_forgiven(on_base, old);
        let fails_as_a_whole = match &old.run.measured.results {
            // The owner's command may be there to make tests pass that failed before.
            Some(results) => {
                let counts = |test| {
                    !old.flaky.contains(test)
                        && !case.is_named_in_added_file(test)
                        && !case.is_named_in_released_file(test)
                        && !case.is_released_by_name(test)
                };
                gate.source == GateSource::Owner && results.failed.iter().any(counts)
            }
            None => !has_names && !old.run.passed() && !is_excused && !has_only_passes(&old.run),
        };
        if fails_as_a_whole && !is_broken {
            let restored = list(case.old_tests(AddedTests::Keep).keys());
            self.faults.push(format!(
                "it fails with these files as they were before: {restored}"
            ));
            self.output = Some(old.run.quoted_output());
        }
        if is_broken || fails_as_a_whole {
            self.needs_mending |= rewritten.is_empty();
            self.awaiting_release.extend(rewritten);
        }
    }

    /// What the log cannot hold cannot be put back, so nothing shows that it still passes as it was.
    fn check_unread_tests(&mut self, case: &Case) {
        let unread = case.diff.unread_tests.iter();
        for path in unread.filter(|path| !case.is_released(path)) {
            let fault = format!("{path} has changed, and is too large or too secret to put back");
            self.output.get_or_insert_default();
            self.faults.push(fault);
            self.awaiting_release.insert(path.clone());
        }
    }

    fn add(&mut self, regression: Regression, run: &TrialRun) {
        self.regressions.push(regression);
        self.output = Some(run.quoted_output());
    }

    fn summary(&self, gate: &Gate, run: &TrialRun, old_failures: &[Text]) -> String {
        let mut parts = vec![run.summary(&gate.command)];
        if !self.regressions.is_empty() {
            let named = list(self.regressions.iter().take(MOST_NAMED).map(describe));
            parts.push(format!(
                "{}: {named}",
                count(self.regressions.len(), "regression")
            ));
        }
        parts.extend(self.faults.iter().cloned());
        if self.output.is_none() && !old_failures.is_empty() {
            parts.push("what fails now failed before the work".to_owned());
        }
        parts.join("; ")
    }
}

fn describe(Regression { test, kind }: &Regression) -> String {
    let fate = match kind {
        RegressionKind::Fails => "fails",
        RegressionKind::Skipped => "is skipped",
        RegressionKind::Missing => "is gone",
        RegressionKind::FailsAsItWas => "does not pass as it was written before",
    };
    format!("{test} {fate}")
}
