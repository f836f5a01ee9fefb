//! Ralph and autoresearch: what was tried, and what was measured.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::events::{Candidate, CommitId, LoopMode, RefName, Settings, TaskId, Text, Time, TreeId};
use crate::text::count;

/// The record of a run's loop.
#[derive(Clone, Debug, Default)]
pub struct Refinement {
    pub baseline: Option<Baseline>,
    /// The metric of the work that stands, as that grew.
    measurements: Vec<Measurement>,
    /// In the order in which they ended.
    pub experiments: Vec<Experiment>,
}

/// The metric of one tree that the run's branch has had.
#[derive(Clone, Debug)]
struct Measurement {
    tree: TreeId,
    value: f64,
    /// The kept iteration that made the tree. `None` if a stage or the owner did.
    iteration: Option<TaskId>,
}

/// The metric before the first iteration that stands.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    pub median: f64,
    /// From the lowest measurement to the highest. A gain must exceed it.
    pub spread: f64,
}

impl Baseline {
    /// `None` if there are no values.
    pub fn of(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        Some(Self {
            median: *sorted.get(sorted.len() / 2)?,
            spread: sorted.last()? - sorted.first()?,
        })
    }
}

/// An iteration that has ended, or one of its candidates.
#[derive(Clone, Debug)]
pub struct Experiment {
    pub task: TaskId,
    pub mode: LoopMode,
    pub index: u32,
    pub candidate: Option<Candidate>,
    pub started: Time,
    pub finished: Time,
    pub question: Option<Text>,
    pub hypothesis: Text,
    /// The agent's conclusion. `result` is the harness's.
    pub finding: Option<Text>,
    /// A question that the finding opens.
    pub next_question: Option<Text>,
    pub metric: Option<f64>,
    pub fate: Fate,
    pub result: Text,
    /// The branch's head when it began, and when it ended.
    pub before: CommitId,
    pub after: CommitId,
    /// The ref that holds its work, if that was set aside.
    pub kept_as: Option<RefName>,
}

/// What became of an experiment's work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Fate {
    Kept,
    Reverted,
    /// It was kept, until the owner took it back.
    Undone,
    #[strum(serialize = "no change")]
    NoChange,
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

impl Experiment {
    /// Whether its work is on the run's branch.
    pub fn is_kept(&self) -> bool {
        self.fate == Fate::Kept
    }

    /// `3`, or `3b` for a candidate.
    pub fn label(&self) -> String {
        match self.candidate {
            Some(candidate) => format!("{}{candidate}", self.index),
            None => self.index.to_string(),
        }
    }

    /// Whether it came to a finding or a measurement on `question`.
    pub fn answers(&self, question: &str) -> bool {
        let has_result = self.finding.is_some() || self.metric.is_some();
        let asked = self.question.as_ref();
        has_result && asked.is_some_and(|asked| is_same_question(asked, question))
    }
}

impl Refinement {
    pub fn iterations(&self) -> u32 {
        self.experiments
            .last()
            .map_or(0, |experiment| experiment.index)
    }

    fn kept(&self) -> impl DoubleEndedIterator<Item = &Experiment> {
        self.experiments
            .iter()
            .filter(|experiment| experiment.is_kept())
    }

    /// What the next iteration must beat.
    pub fn best(&self) -> Option<f64> {
        self.measurements.last().map(|latest| latest.value)
    }

    /// Whether [`Self::best`] is the metric of `tree`.
    pub fn has_measured(&self, tree: &TreeId) -> bool {
        self.measurements
            .last()
            .is_some_and(|latest| latest.tree == *tree)
    }

    /// The metric was measured on `tree`, outside any iteration.
    pub fn record_baseline(&mut self, baseline: Baseline, tree: &TreeId) {
        if self.baseline.is_none() || self.kept().next().is_none() {
            self.baseline = Some(baseline);
        }
        self.measurements.push(Measurement {
            tree: tree.clone(),
            value: baseline.median,
            iteration: None,
        });
    }

    /// `tree` is the branch's, now that the experiment has ended.
    pub fn record_experiment(&mut self, experiment: Experiment, tree: &TreeId) {
        if experiment.is_kept()
            && let Some(value) = experiment.metric
        {
            self.measurements.push(Measurement {
                tree: tree.clone(),
                value,
                iteration: Some(experiment.task.clone()),
            });
        }
        self.experiments.push(experiment);
    }

    /// Forgets each measurement that the work of `undone` was part of.
    pub fn forget_measurements_of(&mut self, undone: &TaskId) {
        // An undo takes the latest work, so whatever followed the latest iteration included it.
        let last_iteration = self
            .measurements
            .iter()
            .rposition(|measurement| measurement.iteration.is_some());
        self.measurements
            .truncate(last_iteration.map_or(0, |index| index + 1));
        self.measurements
            .retain(|measurement| measurement.iteration.as_ref() != Some(undone));
        if self.measurements.is_empty() {
            self.baseline = None;
        }
    }

    pub fn has_plateaued(&self, settings: &Settings) -> bool {
        let last_kept = self.kept().next_back().map_or(0, |kept| kept.index);
        self.iterations().saturating_sub(last_kept) >= settings.loops.plateau
    }

    /// The questions that findings have opened, and that no later experiment has answered.
    pub fn open_questions(&self) -> Vec<Text> {
        let mut open: Vec<Text> = Vec::new();
        for experiment in &self.experiments {
            open.retain(|question| !experiment.answers(question));
            if let Some(new) = &experiment.next_question
                && !open.iter().any(|question| is_same_question(question, new))
            {
                open.push(new.clone());
            }
        }
        open
    }

    /// `None` if no iteration has run.
    pub fn summary(&self, settings: &Settings) -> Option<String> {
        let mode = self.experiments.last()?.mode.name();
        let kept = self.kept().count();
        let iterations = count(self.iterations(), "iteration");
        let mut summary = format!("{mode} kept {kept} of {iterations}");
        if kept > 0
            && let Some(baseline) = self.baseline
            && let Some(best) = self.best()
        {
            let first = Number(baseline.median);
            summary += &format!(", and the metric went from {first} to {}", Number(best));
        }
        if self.has_plateaued(settings) {
            let unkept = settings.loops.plateau;
            summary += &format!("; it reached a plateau: {unkept} unkept in a row");
        }
        Some(summary)
    }
}

/// Models restate a question rather than copy it.
fn is_same_question(one: &str, other: &str) -> bool {
    strsim::sorensen_dice(&one.to_lowercase(), &other.to_lowercase()) > 0.85
}
