//! How a run ends, once no kind of work has anything left to do.

use super::kind::Move;
use crate::events::{Event, FailureReason, GateSource, Job, RunEnd, Status};
use crate::kernel::run::{Progress, StageState, State};
use crate::text::{count, list};

pub fn end_run(state: &State) -> Vec<Move> {
    let end = unfinished_stages(state).unwrap_or_else(|| finished_work(state));
    vec![Move::log(state, Event::RunEnded(end))]
}

/// No run with a stage that is not accepted is done.
pub fn unfinished_stages(state: &State) -> Option<RunEnd> {
    let unfinished = state.stages.unfinished();
    let (abandoned, waiting): (Vec<_>, Vec<_>) =
        unfinished.partition(|stage| stage.progress == Progress::Abandoned);
    if let Some(flag) = abandoned.iter().find_map(|stage| stage.flag.clone()) {
        return Some(RunEnd::new(Status::LoopDetected, flag));
    }
    let stage = abandoned.iter().chain(&waiting).next()?;
    let status = match stage.failure_reason() {
        Some(FailureReason::Provider) => Status::Interrupted,
        _ => Status::Failed,
    };
    let reason = stage
        .ending
        .as_ref()
        .map_or("it could not begin", |ending| ending.reason());
    let others = other_unfinished(state, stage);
    let cause = format!("stage {} failed{others}: {reason}", stage.spec.id);
    Some(RunEnd::new(status, cause))
}

fn other_unfinished(state: &State, stage: &StageState) -> String {
    const MOST_NAMED: usize = 8;
    let ids = state.stages.unfinished().map(|other| &other.spec.id);
    let others = list(ids.filter(|id| **id != stage.spec.id).take(MOST_NAMED));
    if others.is_empty() {
        return others;
    }
    format!(" (also unfinished: {others})")
}

/// If the gate has a result on the present tree, it passed: a failure ends the run before this.
fn finished_work(state: &State) -> RunEnd {
    if state.dry_run {
        let cause = if state.is_untouched() {
            "no model was called"
        } else {
            "no model was called, and the committed files are stubs"
        };
        return RunEnd::new(Status::DryRun, cause);
    }
    let Some(result) = state.gate.result_on(&state.tree) else {
        if matches!(state.job, Job::Workflow(_)) {
            let stages = count(state.stages.all().len(), "stage");
            return RunEnd::new(Status::Done, format!("{stages} accepted"));
        }
        let cause = if state.is_untouched() {
            "no file was changed, and there is no gate"
        } else {
            "the work is committed, but there is no gate to prove it"
        };
        return RunEnd::new(Status::Unverified, state.after_refinement(cause));
    };
    let pinned = state.gate.pinned.as_ref();
    let was_found_by_clk = pinned.is_some_and(|gate| gate.source == GateSource::Project);
    if was_found_by_clk && result.tests.is_some_and(|tests| tests.passed == 0) {
        let cause = format!("the gate ran no tests: {}", result.summary);
        return RunEnd::new(Status::Unverified, state.after_refinement(&cause));
    }
    let mut cause = format!("the gate {}", result.summary);
    if matches!(state.job, Job::Loop(_)) && state.has_ralph_given_up() {
        cause = format!("it sees nothing more to try; {cause}");
    }
    RunEnd::new(Status::Done, state.after_refinement(&cause))
}
