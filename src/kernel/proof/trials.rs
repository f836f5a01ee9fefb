//! The commands that have been tried, each on exactly one tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::events::{
    CommandKind, CommandReport, CommitId, Digest, Exit, Measurements, RunResult, Screenshot, Text,
    TrialTree,
};
use crate::text::abridged;

/// How much of a command's output goes into an assessment.
const QUOTED_BYTES: usize = 4000;

/// A result, or else the trial that it waits for.
pub type Pending<T> = ControlFlow<Box<Trial>, T>;

/// A command that is to run in a scratch copy of `tree`.
#[derive(Clone, Debug)]
pub struct Trial {
    pub kind: CommandKind,
    pub line: Text,
    pub tree: TrialTree,
    /// Set if it has less time than other commands.
    pub timeout_s: Option<u64>,
}

/// What came of a [`Trial`].
#[derive(Clone, Debug)]
pub struct TrialRun {
    pub exit: Exit,
    pub output: Text,
    pub measured: Measurements,
    screenshots: Vec<Screenshot>,
    /// The commit that its tree was made from.
    commit: CommitId,
}

/// Every result so far. No command is asked for twice on the same files, except as a second opinion.
#[derive(Clone, Debug, Default)]
pub struct Trials {
    runs: BTreeMap<(Text, Digest), Vec<Arc<TrialRun>>>,
    /// Lines that the owner would not have run.
    declined: BTreeSet<Text>,
}

impl Trial {
    pub fn new(kind: CommandKind, line: &Text, tree: TrialTree) -> Self {
        Self {
            kind,
            line: line.clone(),
            tree,
            timeout_s: None,
        }
    }
}

impl TrialRun {
    fn new(commit: &CommitId, report: &CommandReport) -> Self {
        Self {
            exit: report.exit,
            output: report.output.clone(),
            measured: report.measured.clone(),
            screenshots: report.screenshots.clone(),
            commit: commit.clone(),
        }
    }

    pub fn passed(&self) -> bool {
        self.exit.is_success()
    }

    /// A command that was not allowed to run has neither passed nor failed.
    pub fn failed(&self) -> bool {
        !self.passed() && self.exit != Exit::Refused
    }

    /// pytest and unittest exit 5 when there is nothing to run.
    pub fn found_no_tests(&self) -> bool {
        let tests = self.measured.tests;
        self.exit == Exit::Code(5) && tests.is_none_or(|tests| tests.passed + tests.failed == 0)
    }

    pub fn quoted_output(&self) -> Text {
        abridged(&self.output, QUOTED_BYTES).into()
    }

    pub fn result(&self) -> RunResult {
        RunResult {
            exit: self.exit,
            output: self.quoted_output(),
            screenshots: self.screenshots.clone(),
        }
    }

    /// One line on how `line` went.
    pub fn summary(&self, line: &str) -> String {
        if self.found_no_tests() {
            return format!("`{line}` ran no test (exit 5)");
        }
        let mut summary = if self.passed() {
            format!("`{line}` passed")
        } else {
            format!("`{line}` failed ({})", self.exit)
        };
        if let Some(tests) = self.measured.tests {
            summary += &format!(": {} passed, {} failed", tests.passed, tests.failed);
        }
        summary
    }
}

impl Trials {
    pub fn record(&mut self, line: &Text, tree: &TrialTree, report: &CommandReport) {
        let runs = self.runs.entry((line.clone(), tree.identity)).or_default();
        runs.push(Arc::new(TrialRun::new(&tree.commit, report)));
    }

    pub fn record_declined(&mut self, line: &Text) {
        self.declined.insert(line.clone());
    }

    /// The owner is asked again after each resume.
    pub fn forget_declined(&mut self) {
        self.declined.clear();
    }

    /// Failures of the work may have been for want of something that has been installed since.
    pub fn forget_failures_except_on(&mut self, base: &CommitId) {
        let still_holds = |run: &Arc<TrialRun>| run.passed() || run.commit == *base;
        self.runs.retain(|_, runs| runs.iter().all(still_holds));
    }

    pub fn first_run(&self, trial: &Trial) -> Pending<Arc<TrialRun>> {
        self.nth_run(trial, 0)
    }

    /// For telling a flaky test from a broken one.
    pub fn second_run(&self, trial: &Trial) -> Pending<Arc<TrialRun>> {
        self.nth_run(trial, 1)
    }

    fn nth_run(&self, trial: &Trial, index: usize) -> Pending<Arc<TrialRun>> {
        let runs = self.runs.get(&(trial.line.clone(), trial.tree.identity));
        if let Some(run) = runs.and_then(|runs| runs.get(index)) {
            return ControlFlow::Continue(run.clone());
        }
        if self.declined.contains(&trial.line) {
            let declined = TrialRun::new(&trial.tree.commit, &CommandReport::declined());
            return ControlFlow::Continue(Arc::new(declined));
        }
        ControlFlow::Break(Box::new(trial.clone()))
    }
}
