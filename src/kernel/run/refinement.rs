//! Ralph and autoresearch: what was tried, and what was measured.

use super::experiment::{Experiment, Fate, is_same_question};
use super::readings::{Confirmation, Number, Reading};
use crate::events::{FailureReason, LoopMode, Settings, TaskId, Text, TreeId};
use crate::protocol::limit::Limit;
use crate::text::count;

/// The record of a run's loop.
#[derive(Clone, Debug, Default)]
pub struct Refinement {
    /// The metric before the first iteration that stands.
    pub baseline: Option<Reading>,
    /// How long it took to measure that three times, and each limit and the holdout once.
    pub baseline_ms: u64,
    /// Whether the metric has ever given two values for one tree.
    pub is_noisy: bool,
    /// The metric of the work that stands, as that grew.
    measurements: Vec<Measurement>,
    /// Each `--limit`, with what its command gave for work that no iteration has improved on yet.
    pub limit_values: Vec<(Text, f64)>,
    /// In the order in which they ended.
    pub experiments: Vec<Experiment>,
    /// How many of them had ended when anything but an iteration last changed the tree.
    outdated: usize,
    /// What the metric printed for the latest attempt that was measured and not kept, after its label.
    pub losing_output: Option<(String, Text)>,
}

/// The metric of one tree that the run's branch has had.
#[derive(Clone, Debug)]
struct Measurement {
    tree: TreeId,
    reading: Reading,
    output: Text,
    /// The kept iteration that made the tree. `None` if a stage or the owner did.
    iteration: Option<TaskId>,
    /// Whether the tree has anything new but an iteration's work.
    has_other_work: bool,
    confirmation: Option<Confirmation>,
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

    pub fn longest_iteration_ms(&self) -> u64 {
        let experiments = self.experiments.iter();
        let durations = experiments.map(|tried| tried.finished.ms_since(tried.started));
        durations.max().unwrap_or(0)
    }

    pub fn first_kept(&self) -> Option<&Experiment> {
        self.kept().next()
    }

    /// The experiments that differ from each other only by what iterations did.
    pub fn comparable(&self) -> &[Experiment] {
        &self.experiments[self.outdated..]
    }

    /// Something other than an iteration has changed the tree.
    fn outdate_attempts(&mut self) {
        self.outdated = self.experiments.len();
    }

    /// What the next iteration must beat.
    pub fn standing(&self) -> Option<Reading> {
        self.measurements.last().map(|latest| latest.reading)
    }

    pub fn best(&self) -> Option<f64> {
        self.standing().map(|reading| reading.value)
    }

    /// What the metric printed for the work that stands.
    pub fn standing_output(&self) -> Option<&Text> {
        self.measurements.last().map(|latest| &latest.output)
    }

    /// Of the work that stands.
    pub fn confirmation(&self) -> Option<&Confirmation> {
        self.measurements.last()?.confirmation.as_ref()
    }

    /// Whether [`Self::best`] is the metric of `tree`.
    pub fn has_measured(&self, tree: &TreeId) -> bool {
        self.measurements
            .last()
            .is_some_and(|latest| latest.tree == *tree)
    }

    /// The metric was measured on `tree`, outside any iteration.
    pub fn record_baseline(&mut self, reading: Reading, output: Text, tree: &TreeId) {
        if self.baseline.is_none() || self.kept().next().is_none() {
            self.baseline = Some(reading);
        }
        self.is_noisy |= reading.spread > 0.0;
        self.outdate_attempts();
        self.measurements.push(Measurement {
            tree: tree.clone(),
            reading,
            output,
            iteration: None,
            has_other_work: true,
            confirmation: None,
        });
    }

    /// `tree` is the branch's, now that the experiment has ended.
    pub fn record_experiment(
        &mut self,
        experiment: Experiment,
        measured: Option<(Reading, Text)>,
        tree: &TreeId,
    ) {
        match measured {
            Some((reading, output)) if experiment.is_kept() => {
                self.measurements.push(Measurement {
                    tree: tree.clone(),
                    reading,
                    output,
                    iteration: Some(experiment.task.clone()),
                    has_other_work: experiment.is_overtaken,
                    confirmation: None,
                });
                self.limit_values.clear();
            }
            Some((_, output)) => self.losing_output = Some((experiment.label(), output)),
            None => {}
        }
        let outdates_others = experiment.is_kept() && experiment.is_overtaken;
        self.experiments.push(experiment);
        if outdates_others {
            self.outdate_attempts();
        }
    }

    pub fn record_confirmation(&mut self, confirmation: Confirmation) {
        if let Some(latest) = self.measurements.last_mut() {
            latest.confirmation = Some(confirmation);
        }
    }

    /// Forgets each measurement that the work of `undone` was part of.
    pub fn forget_measurements_of(&mut self, undone: &TaskId) {
        self.outdate_attempts();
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
        let mut experiments = self.experiments.iter();
        // A gain that the owner has taken back was progress at the time.
        let was_kept = |tried: &Experiment| matches!(tried.fate, Fate::Kept | Fate::Undone);
        let last_step = experiments.rfind(|tried| was_kept(tried) || tried.is_progress);
        let since = self.iterations() - last_step.map_or(0, |step| step.index);
        since >= settings.loops.plateau && !settings.loops.until_budget
    }

    /// In how many of the latest iterations no candidate saw anything worth trying.
    pub fn declined_in_a_row(&self) -> u32 {
        // To give up on a change that has been made says nothing of other changes.
        let is_declined = |tried: &Experiment| {
            tried.failure == Some(FailureReason::Blocked) && tried.fate == Fate::NoChange
        };
        let last_other = self.experiments.iter().rfind(|tried| !is_declined(tried));
        self.iterations() - last_other.map_or(0, |other| other.index)
    }

    /// The questions that experiments have opened or taken up, and that none has answered.
    pub fn open_questions(&self) -> Vec<Text> {
        let mut open: Vec<Text> = Vec::new();
        for experiment in &self.experiments {
            open.retain(|question| !experiment.answers(question));
            let unanswered = experiment
                .question
                .iter()
                .filter(|own| !experiment.answers(own));
            for new in unanswered.chain(&experiment.next_questions) {
                if !open.iter().any(|question| is_same_question(question, new)) {
                    open.push(new.clone());
                }
            }
        }
        open
    }

    /// Autoresearch's latest answer to its goal. Failing that, its latest finding, a sourced one first.
    pub fn answer(&self) -> Option<String> {
        let research = || {
            let latest_first = self.experiments.iter().rev();
            latest_first.filter(|tried| tried.mode == LoopMode::Autoresearch)
        };
        let stated = research().find_map(|tried| Some(tried.marked(tried.answer.as_ref()?)));
        let sourced = research().filter(|tried| tried.is_sourced);
        stated.or_else(|| {
            sourced
                .chain(research())
                .find_map(Experiment::marked_finding)
        })
    }

    /// What the loop has achieved. `None` if no iteration has run.
    pub fn gains(&self) -> Option<String> {
        let mode = self.experiments.last()?.mode.name();
        let kept = self.kept().count();
        let iterations = count(self.iterations(), "iteration");
        let mut text = format!("{mode} kept {kept} of {iterations}");
        let Some((first, best)) = self.baseline.zip(self.best()).filter(|_| kept > 0) else {
            return Some(text);
        };
        let as_it_went = format!("from {} to {}", Number(first.value), Number(best));
        text += &match self.confirmation().map(|confirmed| &confirmed.metric) {
            Some(Ok(estimate)) if estimate.gain <= 0.0 => {
                format!(", but measured anew the metric is no better: it went {estimate}")
            }
            Some(Ok(estimate)) => format!(", and the metric went {estimate}"),
            Some(Err(why)) => {
                format!(", and the metric went {as_it_went} (not confirmed, since {why})")
            }
            None => format!(", and the metric went {as_it_went}"),
        };
        match self
            .confirmation()
            .and_then(|confirmed| confirmed.holdout.as_ref())
        {
            Some(Ok(estimate)) => text += &format!("; the holdout went {estimate}"),
            Some(Err(why)) => text += &format!("; there is no holdout figure, since {why}"),
            None => {}
        }
        if self.has_other_work_since_first_gain() {
            text += &format!("; that includes commits that are not {mode}'s");
        }
        Some(text)
    }

    fn has_other_work_since_first_gain(&self) -> bool {
        let measurements = self.measurements.iter();
        let from_first_gain = measurements.skip_while(|measured| measured.iteration.is_none());
        from_first_gain.skip(1).any(|later| later.has_other_work)
    }

    /// The limits that the work that stands does not keep, each with its value.
    pub fn broken_limits(&self) -> impl Iterator<Item = &(Text, f64)> {
        let is_broken = |(text, value): &&(Text, f64)| {
            Limit::parse(text).is_some_and(|limit| !limit.allows(*value))
        };
        self.limit_values.iter().filter(is_broken)
    }

    /// The same, and whether a plateau or its budget has ended it.
    pub fn summary(&self, settings: &Settings) -> Option<String> {
        let mut summary = self.gains()?;
        if self.has_plateaued(settings) {
            let unkept = settings.loops.plateau;
            summary += &format!("; it reached a plateau: {unkept} unkept in a row");
        }
        let last_failure = self.experiments.last()?.failure;
        if last_failure == Some(FailureReason::OutOfBudget) {
            summary += "; its budget is spent";
        }
        Some(summary)
    }
}
