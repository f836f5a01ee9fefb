//! Measuring two trees in turns, each in a scratch copy, so that both meet the same conditions.

use super::kind::Judgment;
use crate::events::settings::Metric;
use crate::events::{CommandKind, Text, TrialTree};
use crate::kernel::proof::Trial;
use crate::kernel::statistics::Side;
use crate::kernel::task::Task;

/// What one command has measured so far, in a task's present turn.
#[derive(Default)]
pub struct Pairs {
    pub old: Vec<f64>,
    pub new: Vec<f64>,
    took_ms: u64,
}

impl Pairs {
    /// The error says on which side a run gave no measurement, and why.
    pub fn of(task: &Task, line: &Text) -> Result<Self, (Side, String)> {
        let mut pairs = Self::default();
        let repeats = task.turn.repeats.iter();
        for repeat in repeats.filter(|repeat| repeat.run.line == *line) {
            let side = pairs.next_side();
            let value = repeat.run.metric().map_err(|why| (side, why))?;
            match side {
                Side::Old => pairs.old.push(value),
                Side::New => pairs.new.push(value),
            }
            pairs.took_ms += repeat.took_ms;
        }
        Ok(pairs)
    }

    fn next_side(&self) -> Side {
        Side::of_turn(self.old.len() + self.new.len())
    }

    /// The whole pairs.
    pub fn count(&self) -> usize {
        self.old.len().min(self.new.len())
    }

    /// How long a pair has taken, on average.
    pub fn time_for_one_ms(&self) -> u64 {
        self.took_ms / self.count().max(1) as u64
    }

    pub fn is_half_way(&self) -> bool {
        self.old.len() != self.new.len()
    }

    /// By how much the new side is better, in each whole pair.
    pub fn gains(&self, metric: &Metric) -> Vec<f64> {
        let pairs = self.old.iter().zip(&self.new);
        pairs.map(|(old, new)| metric.gain(*old, *new)).collect()
    }

    /// Whether they have taken all the repeats or all the time that they may.
    pub fn are_at_limit(&self, metric: &Metric) -> bool {
        self.count() >= metric.max_repeats as usize || self.took_ms / 1000 >= metric.repeat_time_s
    }

    pub fn measure_next(&self, line: &Text, old: TrialTree, new: TrialTree) -> Judgment {
        let tree = match self.next_side() {
            Side::Old => old,
            Side::New => new,
        };
        Judgment::Try(Box::new(Trial::new(CommandKind::Metric, line, tree)))
    }
}
