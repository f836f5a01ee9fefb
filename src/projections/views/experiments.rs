//! What a run's loop tried, and the metric over its iterations.

use schemars::JsonSchema;
use serde::Serialize;

use crate::events::{RunId, TaskId, Text};
use crate::kernel::{Estimate, Experiment, Fate, State};
use crate::projections::words;

/// A run's loop, as `clk experiments` shows it.
#[derive(Serialize, JsonSchema)]
pub struct Experiments {
    pub run: RunId,
    /// `None` if no iteration has ended.
    pub summary: Option<String>,
    /// What autoresearch has concluded, and what it has left open.
    pub answer: Option<String>,
    pub open_questions: Vec<Text>,
    /// The whole gain, as measured anew once the loop was over.
    pub gain: Option<Estimate>,
    pub holdout: Option<Estimate>,
    pub goal: &'static str,
    pub experiments: Vec<ExperimentView>,
    pub series: Option<Series>,
}

/// An iteration that has ended, or one of its candidates.
#[derive(Serialize, JsonSchema)]
pub struct ExperimentView {
    /// Only this tells experiments apart: an iteration's candidates share its number.
    pub task: TaskId,
    /// `3`, or `3b` for a candidate.
    pub label: String,
    pub fate: Fate,
    pub metric: Option<f64>,
    pub hypothesis: Text,
    pub question: Option<Text>,
    pub finding: Option<Text>,
    /// Whether a command or a measurement stands behind the finding.
    pub is_sourced: bool,
    /// In a tree search, the label of the attempt that it started from.
    pub started_from: Option<String>,
    /// The harness's reason for its fate.
    pub result: Text,
}

/// The measurements of a loop that has a baseline and at least one iteration.
#[derive(Serialize, JsonSchema)]
pub struct Series {
    /// The baseline comes first.
    pub points: Vec<Point>,
    pub low: f64,
    pub high: f64,
    pub last_iteration: u32,
}

/// One measurement.
#[derive(Serialize, JsonSchema)]
pub struct Point {
    pub iteration: u32,
    pub value: f64,
    /// `None` for the baseline, which is iteration 0.
    pub experiment: Option<ExperimentView>,
}

/// A point's place in a plot, from 0 to 1 in each direction.
pub struct Position {
    pub across: f64,
    pub down: f64,
}

impl Experiments {
    pub fn of(state: &State) -> Self {
        let refinement = &state.refinement;
        let confirmation = refinement.confirmation().cloned();
        Self {
            answer: refinement.answer(),
            open_questions: refinement.open_questions(),
            gain: confirmation
                .clone()
                .and_then(|confirmed| confirmed.metric.ok()),
            holdout: confirmation.and_then(|confirmed| confirmed.holdout?.ok()),
            run: state.run.clone(),
            summary: refinement.summary(&state.settings),
            goal: words::goal(&state.settings),
            experiments: refinement
                .experiments
                .iter()
                .map(ExperimentView::of)
                .collect(),
            series: Series::of(state),
        }
    }
}

impl ExperimentView {
    fn of(experiment: &Experiment) -> Self {
        Self {
            task: experiment.task.clone(),
            label: experiment.label(),
            fate: experiment.fate,
            metric: experiment.metric,
            hypothesis: experiment.hypothesis.clone(),
            question: experiment.question.clone(),
            finding: experiment.finding.clone(),
            is_sourced: experiment.is_sourced,
            started_from: experiment.parent.clone(),
            result: experiment.result.clone(),
        }
    }

    pub fn is_kept(&self) -> bool {
        self.fate == Fate::Kept
    }
}

impl Series {
    pub fn of(state: &State) -> Option<Self> {
        let refinement = &state.refinement;
        // The loop's own baseline moves with the owner's commits, for as long as nothing is kept.
        let baseline = refinement.experiments.first()?.parent_metric?;
        let mut series = Self {
            points: vec![Point {
                iteration: 0,
                value: baseline,
                experiment: None,
            }],
            low: baseline,
            high: baseline,
            last_iteration: refinement.experiments.last()?.index,
        };
        for experiment in &refinement.experiments {
            let Some(value) = experiment.metric else {
                continue;
            };
            series.low = series.low.min(value);
            series.high = series.high.max(value);
            series.points.push(Point {
                iteration: experiment.index,
                value,
                experiment: Some(ExperimentView::of(experiment)),
            });
        }
        Some(series)
    }

    pub fn is_flat(&self) -> bool {
        self.high <= self.low
    }

    pub fn position(&self, point: &Point) -> Position {
        let across = f64::from(point.iteration) / f64::from(self.last_iteration.max(1));
        let down = if self.is_flat() {
            0.5
        } else {
            (self.high - point.value) / (self.high - self.low)
        };
        Position { across, down }
    }
}
