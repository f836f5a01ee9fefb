//! Whether a run that proves is done, and if not, why.

use crate::events::{
    Ending, Event, FailureReason, ProofStatus, Purpose, ReworkCause, RunEnd, StageId, Status, Text,
};
use crate::kernel::run::{Opinion, Progress, StageState, Standing, State};
use crate::kernel::task::with_output;
use crate::kernel::work::conclusion::unfinished_stages;
use crate::kernel::work::kind::Move;
use crate::text::{headline, list};

pub fn end_run(state: &State) -> Vec<Move> {
    vec![Move::log(state, Event::RunEnded(verdict(state)))]
}

/// Refining or probing work that falls short would be money and time lost.
pub fn end_if_short(state: &State) -> Vec<Move> {
    if verdict(state).status == Status::Done {
        return Vec::new();
    }
    end_run(state)
}

/// With a provider out of reach, nobody can review or plan.
pub fn end_if_provider_failed(state: &State) -> Vec<Move> {
    let mut unfinished = state.stages.unfinished();
    let Some(stage) =
        unfinished.find(|stage| stage.failure_reason() == Some(FailureReason::Provider))
    else {
        return Vec::new();
    };
    let reason = stage
        .ending
        .as_ref()
        .map(|ending| &**ending.reason())
        .unwrap_or_default();
    let cause = format!("stage {} failed: {reason}", stage.spec.id);
    vec![Move::end_run(state, Status::Interrupted, cause)]
}

/// What the watchdog has parked is for the owner. A new plan would only go round again.
pub fn end_if_parked(state: &State) -> Vec<Move> {
    let is_parked =
        |stage: &StageState| stage.progress == Progress::Abandoned && stage.flag.is_some();
    if !state.stages.unfinished().any(is_parked) {
        return Vec::new();
    }
    Vec::from_iter(unfinished_stages(state).map(|end| Move::log(state, Event::RunEnded(end))))
}

/// The unfinished stages that keep the run from being done. One of the chief's does not, if every
/// requirement is proven without it. With weaker evidence, it is a sign of missing work.
pub fn owed_stages(state: &State) -> Vec<&StageId> {
    let is_all_proven = state
        .standings()
        .iter()
        .all(|standing| standing.status == ProofStatus::Proven);
    let is_owed = |stage: &&StageState| match stage.rework {
        Some(ReworkCause::Gate | ReworkCause::Veto) => false,
        Some(ReworkCause::Owner) => true,
        None => stage.by_owner || !is_all_proven,
    };
    state
        .stages
        .unfinished()
        .filter(is_owed)
        .map(|stage| &stage.spec.id)
        .collect()
}

/// Its words, if it would plan no further cycle and nothing has been gained since.
pub fn why_chief_gave_up(state: &State) -> Option<&Text> {
    let cycles = &state.proof.cycles;
    let index = cycles.current();
    match state.last_ending(&Purpose::Cycle { index })? {
        Ending::Failed(FailureReason::Blocked, why) if index > cycles.last_gain => Some(why),
        _ => None,
    }
}

fn verdict(state: &State) -> RunEnd {
    let standings = state.standings();
    if let Some(cause) = failure(state, &standings) {
        return RunEnd::new(Status::Failed, cause);
    }
    let weak: Vec<_> = standings
        .iter()
        .filter(|standing| !standing.status.is_enough(state.settings.proof.require))
        .collect();
    if let Some(first) = weak.first() {
        let ids = list(weak.iter().map(|standing| &standing.requirement.id));
        let cause = match first.status {
            ProofStatus::Unproven => format!("nothing proves {ids}: {}", first.reason),
            _ => format!("--require-proof admits only pinned checks, and none proves {ids}"),
        };
        return RunEnd::new(Status::Unverified, cause);
    }
    if standings.is_empty() {
        return RunEnd::new(Status::Unverified, "every requirement has been withdrawn");
    }
    let cause = match &state.gate.latest {
        Some(result) => format!("the gate {}", result.summary),
        None => "every check passes".to_owned(),
    };
    RunEnd::new(Status::Done, state.after_refinement(&cause))
}

/// All that is known to be wrong, the gravest first.
fn failure(state: &State, standings: &[Standing]) -> Option<String> {
    let assessment = state.current_assessment()?;
    let mut causes = Vec::new();
    let mut output = "";
    let unmet: Vec<_> = standings
        .iter()
        .filter(|standing| standing.status == ProofStatus::Unmet)
        .collect();
    if !unmet.is_empty() {
        let verb = if unmet.len() == 1 { "is" } else { "are" };
        causes.push(format!(
            "{} {verb} not met",
            list(unmet.iter().map(|standing| &standing.requirement.id))
        ));
    }
    if let Some(suite) = &assessment.suite
        && let Some(failure) = &suite.failure
    {
        causes.push(format!("the gate {}", suite.summary));
        output = failure;
    }
    if let Some(failure) = assessment
        .chiefs_gate
        .as_ref()
        .and_then(|gate| gate.failure.as_ref())
    {
        causes.push(format!("the chief's gate {failure}"));
    }
    if let Some(stage) = owed_stages(state)
        .first()
        .and_then(|id| state.stages.get(id))
    {
        let reason = stage
            .ending
            .as_ref()
            .map_or("it could not begin", |ending| ending.reason());
        causes.push(format!(
            "stage {} failed: {}",
            stage.spec.id,
            headline(reason, 300)
        ));
    }
    if let Some(Opinion::Vetoed(reasons)) = &state.reviews.opinion {
        causes.push(format!("qa objects: {}", headline(reasons, 300)));
    }
    if let Some(why) = why_chief_gave_up(state).filter(|_| !causes.is_empty()) {
        causes.push(format!("the chief is {}", headline(why, 300)));
    }
    (!causes.is_empty()).then(|| with_output(&causes.join("; "), output))
}
