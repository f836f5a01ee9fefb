//! Measuring a loop's whole gain anew once it is over, and on the owner's holdout.
//!
//! The measurements that a change was kept for flatter it, since lucky ones are the more likely to win.

use super::kind::{Judgment, Move, Profile, Work};
use super::pairs::Pairs;
use crate::events::{CommandKind, Ending, FailureReason, Purpose, Text, TrialTree};
use crate::kernel::run::{Confirmation, Estimate, Reading, RunPhase, State, budget};
use crate::kernel::statistics::{INTERVAL_PAIRS, margin_of_error, mean, range};
use crate::kernel::task::Task;

/// Pairs of measurements, of the tree before the first gain and of the present one.
pub struct Confirm;

pub fn start(state: &State) -> Vec<Move> {
    let refinement = &state.refinement;
    let has_gain = refinement.first_kept().is_some() && refinement.has_measured(&state.tree);
    // The watchdog may have ended it, and would do so again.
    let has_failed = matches!(
        state.last_ending(&Purpose::Confirm),
        Some(Ending::Failed(reason, _)) if *reason != FailureReason::Dropped
    );
    if !has_gain || has_failed || refinement.confirmation().is_some() {
        return Vec::new();
    }
    vec![Move::measure(state, "confirm", Purpose::Confirm)]
}

/// For two pairs or more of each command, and for the gate that follows.
pub fn least_time_ms(state: &State) -> u64 {
    4 * state.refinement.baseline_ms + gate_time_ms(state)
}

/// An iteration includes a run of the gate.
fn gate_time_ms(state: &State) -> u64 {
    state.refinement.longest_iteration_ms()
}

impl Work for Confirm {
    fn profile(&self) -> Profile {
        Profile::measurement(RunPhase::Refining)
    }

    fn judge(&self, state: &State, task: &Task) -> Judgment {
        let metric = &state.settings.metric;
        let lines = metric.command.iter().chain(&metric.holdout);
        // They take turns, so that each has its share if time runs short.
        let next = lines
            .filter_map(|line| Some((line, pairs_of(task, line).ok()?)))
            .filter(|(line, pairs)| !are_enough(state, line, pairs))
            .min_by_key(|(_, pairs)| pairs.count());
        match (next, state.refinement.first_kept()) {
            (Some((line, pairs)), Some(first)) => pairs.measure_next(
                line,
                TrialTree::of(&first.before),
                TrialTree::of(&state.head),
            ),
            _ => Judgment::accept("the gain is measured anew"),
        }
    }

    fn record_end(&self, state: &mut State, task: &Task, ending: &Ending) {
        let metric = &state.settings.metric;
        let Some(line) = metric.command.as_ref().filter(|_| ending.is_accepted()) else {
            return;
        };
        let confirmation = Confirmation {
            metric: estimate(state, task, line),
            holdout: metric
                .holdout
                .as_ref()
                .map(|line| estimate(state, task, line)),
        };
        state.refinement.record_confirmation(confirmation);
    }
}

/// For a command that the task runs only in scratch copies.
pub fn pairs_of(task: &Task, line: &Text) -> Result<Pairs, String> {
    // A run in place is then one that the owner has declined.
    let mut declined = task.turn.commands(CommandKind::Metric);
    if let Some(run) = declined.find(|run| run.line == *line) {
        run.metric()?;
    }
    Pairs::of(task, line).map_err(|(_, why)| why)
}

fn are_enough(state: &State, line: &Text, pairs: &Pairs) -> bool {
    if pairs.is_half_way() || pairs.count() == 0 {
        return false;
    }
    let metric = &state.settings.metric;
    let is_steady = if metric.command.as_ref() == Some(line) {
        !state.refinement.is_noisy && !metric.noisy
    } else {
        pairs.count() >= Reading::RUNS && range(&pairs.old) + range(&pairs.new) == 0.0
    };
    let needed_ms = pairs.time_for_one_ms() + gate_time_ms(state);
    let is_late = budget::time_left_ms(state).is_some_and(|left_ms| left_ms < needed_ms);
    // One pair gives no interval, and would read as an exact figure.
    let must_end = is_late && pairs.count() > 1;
    is_steady || must_end || pairs.count() >= INTERVAL_PAIRS || pairs.are_at_limit(metric)
}

fn estimate(state: &State, task: &Task, line: &Text) -> Result<Estimate, String> {
    let pairs = pairs_of(task, line)?;
    let gains = pairs.gains(&state.settings.metric);
    let gain = mean(&gains);
    let margin = margin_of_error(&gains).filter(|_| range(&gains) > 0.0);
    Ok(Estimate {
        before: mean(&pairs.old),
        after: mean(&pairs.new),
        gain,
        interval: margin.map(|margin| (gain - margin, gain + margin)),
        pairs: pairs.count(),
    })
}
