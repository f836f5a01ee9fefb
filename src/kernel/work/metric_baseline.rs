//! Measuring the metric before the first iteration, to learn its value and its noise, and again
//! whenever anything but an iteration has changed the tree.

use super::confirmation;
use super::kind::{Judgment, Move, Profile, Work};
use crate::events::{
    Assignment, CommandKind, Ending, FailureReason, Isolation, Job, Purpose, Status, Text,
    TrialTree,
};
use crate::kernel::run::{Number, Reading, RunPhase, State};
use crate::kernel::task::{CommandRun, Task};
use crate::protocol::limit::Limit;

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
        match measure(state, task) {
            Ok(summary) => Judgment::accept(summary),
            Err(judgment) => judgment,
        }
    }

    fn record_end(&self, state: &mut State, task: &Task, ending: &Ending) {
        if ending.is_accepted()
            && let Some(reading) = Reading::of(&readings(state, task).unwrap_or_default())
            && let Some(output) = own_runs(state, task).last().map(|run| run.output.clone())
        {
            if state.refinement.baseline.is_none() {
                state.refinement.baseline_ms = state.now.ms_since(task.start.at);
            }
            state.refinement.limit_values = limit_values(state, task);
            state
                .refinement
                .record_baseline(reading, output, &state.tree);
        }
    }
}

/// The error is what must happen first, or the task's failure.
fn measure(state: &State, task: &Task) -> Result<String, Judgment> {
    let values = readings(state, task).map_err(|why| unusable(task, &why))?;
    let Some(Reading { value, spread }) =
        Reading::of(&values).filter(|_| values.len() >= Reading::RUNS)
    else {
        let line = state.settings.metric.command.clone().unwrap_or_default();
        return Err(Judgment::Check(CommandKind::Metric, line));
    };
    let reading = format!("{}, with a spread of {}", Number(value), Number(spread));
    // A mistake in a limit or the holdout would otherwise show only after the model has been paid.
    let broken_limits = try_limits(state, task)?;
    if state.refinement.baseline.is_some() {
        return Ok(format!("the metric is now {reading}{broken_limits}"));
    }
    try_holdout(state, task)?;
    Ok(format!("the metric starts at {reading}{broken_limits}"))
}

/// Returns a remark on each limit that the project breaks already.
fn try_limits(state: &State, task: &Task) -> Result<String, Judgment> {
    let mut remarks = String::new();
    for text in &state.settings.metric.limits {
        let Some(limit) = Limit::parse(text) else {
            continue;
        };
        let Some(run) = run_of(task, &limit) else {
            return Err(Judgment::Check(CommandKind::Metric, limit.command.into()));
        };
        let value = run
            .metric()
            .map_err(|why| unusable(task, &format!("--limit cannot be used: {why}")))?;
        if !limit.allows(value) {
            let value = Number(value);
            remarks +=
                &format!("; at {value} it breaks the limit `{text}`, which a change must meet");
        }
    }
    Ok(remarks)
}

fn limit_values(state: &State, task: &Task) -> Vec<(Text, f64)> {
    let with_value = |text: &Text| {
        let run = run_of(task, &Limit::parse(text)?)?;
        Some((text.clone(), run.metric().ok()?))
    };
    let limits = state.settings.metric.limits.iter();
    limits.filter_map(with_value).collect()
}

fn run_of<'a>(task: &'a Task, limit: &Limit) -> Option<&'a CommandRun> {
    let mut runs = task.turn.commands(CommandKind::Metric);
    runs.find(|run| &*run.line == limit.command)
}

/// It is tried in a scratch copy, as it will be at the end.
fn try_holdout(state: &State, task: &Task) -> Result<(), Judgment> {
    let Some(line) = &state.settings.metric.holdout else {
        return Ok(());
    };
    let pairs = confirmation::pairs_of(task, line).map_err(|why| {
        Judgment::fail(
            FailureReason::Short,
            format!("--holdout cannot be used: {why}"),
        )
    })?;
    if pairs.old.is_empty() {
        let head = state.head_of(task);
        return Err(pairs.measure_next(line, TrialTree::of(head), TrialTree::of(head)));
    }
    Ok(())
}

fn unusable(task: &Task, why: &str) -> Judgment {
    let place = match task.worktree {
        Some(_) => {
            "; it ran in a worktree, which has only committed files and what workflow.setup adds"
        }
        None => "",
    };
    Judgment::fail(FailureReason::Short, format!("{why}{place}"))
}

fn own_runs<'a>(state: &'a State, task: &'a Task) -> impl Iterator<Item = &'a CommandRun> {
    let line = state.settings.metric.command.as_ref();
    let runs = task.turn.commands(CommandKind::Metric);
    runs.filter(move |run| Some(&run.line) == line)
}

/// Every value that the task has measured, or why one of its runs gave none.
fn readings(state: &State, task: &Task) -> Result<Vec<f64>, String> {
    own_runs(state, task).map(CommandRun::metric).collect()
}
