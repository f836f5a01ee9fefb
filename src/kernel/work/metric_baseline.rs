//! Measuring the metric before the first iteration, to learn its value and its noise, and again
//! whenever anything but an iteration has changed the tree.

use super::kind::{Judgment, Move, Profile, Work};
use crate::events::{
    Assignment, CommandKind, Ending, FailureReason, Isolation, Job, Purpose, Status, Text,
};
use crate::kernel::run::{Number, Reading, RunPhase, State};
use crate::kernel::task::Task;

/// Several runs of the metric on one tree.
pub struct MetricBaseline;

/// The name of its stage.
pub const METRIC_BASELINE: &str = "metric";

/// It is measured in the same kind of tree as the iterations, or the owner's uncommitted files
/// would count as a gain. A metric that cannot be measured ends the run.
pub fn start(state: &State, isolation: Isolation) -> Vec<Move> {
    if state.settings.metric.command.is_none() || state.refinement.has_measured(&state.tree) {
        return Vec::new();
    }
    if let Some(Ending::Failed(reason, why)) = state.last_ending(&Purpose::MetricBaseline)
        && *reason != FailureReason::Dropped
    {
        let status = if state.job == Job::Build {
            Status::Failed
        } else {
            Status::Misconfigured
        };
        return vec![Move::end_run(state, status, why.clone())];
    }
    let task = state.next_task(METRIC_BASELINE);
    let assignment = Assignment {
        isolation,
        ..Assignment::new(task, Purpose::MetricBaseline, None, Text::default())
    };
    vec![Move::start(state, assignment)]
}

impl Work for MetricBaseline {
    fn profile(&self) -> Profile {
        Profile::measurement(RunPhase::Refining)
    }

    fn judge(&self, state: &State, task: &Task) -> Judgment {
        let values = match readings(task) {
            Ok(values) => values,
            Err(why) => return Judgment::fail(FailureReason::Short, why),
        };
        match Reading::of(&values) {
            Some(Reading { value, spread }) if values.len() >= Reading::RUNS => {
                let verb = match state.refinement.baseline {
                    Some(_) => "is now",
                    None => "starts at",
                };
                Judgment::accept(format!(
                    "the metric {verb} {}, with a spread of {}",
                    Number(value),
                    Number(spread)
                ))
            }
            _ => {
                let line = state.settings.metric.command.clone().unwrap_or_default();
                Judgment::Check(CommandKind::Metric, line)
            }
        }
    }

    fn record_end(&self, state: &mut State, task: &Task, ending: &Ending) {
        if ending.is_accepted()
            && let Some(reading) = Reading::of(&readings(task).unwrap_or_default())
            && let Some(run) = task.turn.commands(CommandKind::Metric).last()
        {
            state
                .refinement
                .record_baseline(reading, run.output.clone(), &state.tree);
        }
    }
}

/// Every value that the task has measured, or why one of its runs gave none.
fn readings(task: &Task) -> Result<Vec<f64>, String> {
    task.turn
        .commands(CommandKind::Metric)
        .map(|run| run.metric())
        .collect()
}
