//! Whether an iteration's change beats the work that stands, by the metric.

use super::kind::Judgment;
use super::pairs::Pairs;
use crate::events::settings::Metric;
use crate::events::{CommandKind, Text, TrialTree};
use crate::kernel::run::{Number, Reading, State};
use crate::kernel::statistics::{self, Evidence, Side, mean, range};
use crate::kernel::task::Task;
use crate::protocol::limit::Limit;
use crate::text::count;

/// Where the test cannot be finished, a change must be better by this many spreads.
const WINNING_SPREADS: f64 = 2.0;

/// Whether an iteration is worth keeping, its rivals aside.
pub enum Assessment {
    /// `size` is 0 if there is no metric.
    Gain {
        proof: String,
        size: f64,
    },
    NoGain(String),
    /// What must happen before anyone can say.
    Unsettled(Judgment),
}

/// The change is measured once where it was made. Only a noisy metric takes more than that, or a
/// commit of the owner's.
pub fn assess(state: &State, task: &Task, line: &Text) -> Assessment {
    let metric = &state.settings.metric;
    let contest = match Contest::of(state, task, line) {
        Ok(contest) => contest,
        Err(assessment) => return assessment,
    };
    let first = contest.first;
    let is_noisy = is_noisy(state);
    let pairs = Pairs::of(task, line);
    let next = |pairs: &Pairs| measure_next(state, task, line, pairs);

    let has_lost = if is_noisy {
        contest.has_clearly_lost(pairs.as_ref().ok())
    } else {
        contest.lead() <= 0.0
    };
    if has_lost {
        let (first, best) = (Number(first), Number(contest.best.value));
        return Assessment::NoGain(format!("the metric is {first}, no better than {best}"));
    }
    if let Err(assessment) = keep_limits(metric, task) {
        return assessment;
    }
    match pairs {
        _ if !is_noisy => gain(metric, contest.best.value, first, ""),
        Err((Side::New, why)) => Assessment::NoGain(why),
        Err((Side::Old, why)) => {
            let why_few = format!("since in a copy of the project {why}");
            contest.by_margin(&Pairs::default(), &why_few)
        }
        Ok(pairs) if pairs.is_half_way() => next(&pairs),
        Ok(pairs) => {
            let candidates = state.settings.loops.parallel.max(1);
            contest
                .by_test(&pairs, candidates)
                .unwrap_or_else(|| next(&pairs))
        }
    }
}

fn is_noisy(state: &State) -> bool {
    state.refinement.is_noisy || state.settings.metric.noisy
}

/// One side has the task's work, and the other lacks only that.
fn measure_next(state: &State, task: &Task, line: &Text, pairs: &Pairs) -> Assessment {
    let head = state.head_of(task);
    let old = if task.worktree.is_none() && task.is_overtaken() {
        // The owner's commit may lie between two of its own.
        task.work.reversed().tree_after(head)
    } else {
        TrialTree::of(task.base())
    };
    Assessment::Unsettled(pairs.measure_next(line, old, TrialTree::of(head)))
}

/// What the task's work measures, going by all that its last turn has seen.
pub fn reading_of(state: &State, task: &Task) -> Option<Reading> {
    let line = state.settings.metric.command.as_ref()?;
    let mut values = vec![measure_in_place(task, line).ok()?];
    if is_noisy(state) {
        values.extend(Pairs::of(task, line).unwrap_or_default().new);
    }
    let mut reading = Reading::of(&values)?;
    // Noise mostly grows and shrinks with what is measured.
    if let Some(best) = state
        .refinement
        .standing()
        .filter(|_| values.len() < Reading::RUNS)
    {
        let scale = Some(reading.value / best.value).filter(|scale| scale.is_finite());
        reading.spread = best.spread * scale.unwrap_or(1.0).abs();
    }
    Some(reading)
}

fn measure_in_place(task: &Task, line: &str) -> Result<f64, Assessment> {
    // The last one may be a repeat that the owner has declined.
    let runs = task.turn.commands(CommandKind::Metric);
    match runs.filter(|run| &*run.line == line).last() {
        Some(run) => run.metric().map_err(Assessment::NoGain),
        None => {
            let check = Judgment::Check(CommandKind::Metric, line.into());
            Err(Assessment::Unsettled(check))
        }
    }
}

fn keep_limits(metric: &Metric, task: &Task) -> Result<(), Assessment> {
    for text in &metric.limits {
        let Some(limit) = Limit::parse(text) else {
            continue;
        };
        let value = measure_in_place(task, limit.command)?;
        if !limit.allows(value) {
            let why = format!("it breaks the limit `{text}`, with {}", Number(value));
            return Err(Assessment::NoGain(why));
        }
    }
    Ok(())
}

fn change(old: f64, new: f64) -> String {
    format!("the metric went from {} to {}", Number(old), Number(new))
}

fn gain(metric: &Metric, old: f64, new: f64, remark: &str) -> Assessment {
    Assessment::Gain {
        proof: change(old, new) + remark,
        size: metric.gain(old, new),
    }
}

/// A change's first measurement, beside what the project measures without it.
struct Contest<'a> {
    metric: &'a Metric,
    first: f64,
    best: Reading,
}

impl<'a> Contest<'a> {
    fn of(state: &'a State, task: &Task, line: &Text) -> Result<Self, Assessment> {
        let mut first = measure_in_place(task, line)?;
        let mut best = state.refinement.standing().unwrap_or(Reading::exact(first));
        // The best so far was measured before the owner's commit, whose effect is not the task's.
        if task.is_overtaken() {
            let pairs = Pairs::of(task, line).map_err(|(_, why)| {
                Assessment::NoGain(format!(
                    "the project has changed, and in a copy of it {why}"
                ))
            })?;
            let Some((old, new)) = pairs.old.first().zip(pairs.new.first()) else {
                return Err(measure_next(state, task, line, &pairs));
            };
            (best.value, first) = (*old, *new);
        }
        Ok(Self {
            metric: &state.settings.metric,
            first,
            best,
        })
    }

    fn lead(&self) -> f64 {
        self.metric.gain(self.best.value, self.first)
    }

    fn has_clearly_lost(&self, pairs: Option<&Pairs>) -> bool {
        let fresh = pairs.and_then(|pairs| pairs.old.first());
        let fresh_loss = fresh.map(|old| self.metric.gain(self.first, *old));
        statistics::is_clear_loss(-self.lead(), fresh_loss, self.best.value, self.best.spread)
    }

    /// `None` if it takes another pair.
    fn by_test(&self, pairs: &Pairs, candidates: u32) -> Option<Assessment> {
        let (old, new) = (mean(&pairs.old), mean(&pairs.new));
        let taken = format!("{} of measurements", count(pairs.count(), "pair"));
        match statistics::weigh(&pairs.gains(self.metric), candidates) {
            Evidence::Gain => Some(gain(self.metric, old, new, &format!(", in {taken}"))),
            Evidence::NoGain => {
                let why = format!("{}, no gain beyond the noise in {taken}", change(old, new));
                Some(Assessment::NoGain(why))
            }
            Evidence::TooLittle if pairs.are_at_limit(self.metric) => {
                Some(self.by_margin(pairs, &format!("at its limit of {taken}")))
            }
            Evidence::TooLittle => None,
        }
    }

    /// Only a wide gap counts where there are too few measurements for the test.
    fn by_margin(&self, pairs: &Pairs, why_few: &str) -> Assessment {
        let (old, new) = match pairs.count() {
            0 => (self.best.value, self.first),
            _ => (mean(&pairs.old), mean(&pairs.new)),
        };
        let spread = self
            .best
            .spread
            .max(range(&pairs.old))
            .max(range(&pairs.new));
        if self.metric.gain(old, new) > WINNING_SPREADS * spread {
            return gain(
                self.metric,
                old,
                new,
                &format!(", by a wide margin but untested {why_few}"),
            );
        }
        Assessment::NoGain(format!("{}, within the noise {why_few}", change(old, new)))
    }
}
