//! The review: qa reads the work once the checks have had their say. It can veto, but never overrule.

use super::kind::{IfItFails, Judgment, Move, Profile, Work, has_tries_left};
use super::rework;
use crate::events::{
    AgentName, Assignment, CommandKind, Ending, FailureReason, Purpose, QaVerdict, ReworkCause,
    Status,
};
use crate::kernel::run::{Opinion, RunPhase, State};
use crate::kernel::task::{Powers, Task};
use crate::text::count;

/// qa's look at all that the stages have built.
pub struct Review;

/// Asks for a review of work that qa has not seen.
pub fn start(state: &State) -> Vec<Move> {
    let has_nothing_to_see = state
        .current_assessment()
        .is_some_and(|assessed| assessed.work.is_none());
    if state.reviews.opinion.is_some() || has_nothing_to_see {
        return Vec::new();
    }
    vec![Move::consult(
        state,
        "review",
        Purpose::Review,
        AgentName::qa(),
    )]
}

/// A veto goes back to a builder, or ends the run if there have been too many.
pub fn answer_veto(state: &State) -> Vec<Move> {
    let Some(Opinion::Vetoed(reasons)) = &state.reviews.opinion else {
        return Vec::new();
    };
    // Asking qa again about the same work would only get the same answer.
    let mut unfinished = state.stages.unfinished();
    if state.proves() && unfinished.any(|stage| stage.rework == Some(ReworkCause::Veto)) {
        return Vec::new();
    }
    if rework::is_veto_within_limit(state) {
        return vec![Move::log(
            state,
            rework::order(state, ReworkCause::Veto, reasons),
        )];
    }
    let times = count(state.reviews.vetoes, "time");
    let cause = format!("qa sent the work back {times}: {reasons}");
    vec![Move::end_run(state, Status::Failed, cause)]
}

impl Work for Review {
    fn profile(&self) -> Profile {
        Profile {
            phase: RunPhase::Reviewing,
            powers: Powers::Inspect,
            if_it_fails: IfItFails::NobodyStepsIn,
        }
    }

    fn judge(&self, state: &State, task: &Task) -> Judgment {
        // qa accepted before it could see that its own command fails.
        let mut commands = task.turn.commands(CommandKind::Work);
        let is_premature = commands.any(|run| !run.exit.is_success());
        // qa cannot overrule a check, so to call a proven requirement unmet is a veto.
        let mut reasons = state.objections_to_proven();
        match task.deliveries.verdict {
            Some(QaVerdict::Revise) => {
                reasons.push(state.blackboard.remarks_of(task).to_string());
                Judgment::fail(FailureReason::Veto, reasons.join("\n"))
            }
            _ if !reasons.is_empty() => Judgment::fail(FailureReason::Veto, reasons.join("\n")),
            Some(QaVerdict::Accept) if !is_premature => Judgment::accept("qa accepts"),
            _ if task.turn.awaits_results() => Judgment::report_back(),
            _ if has_tries_left(task) => Judgment::object(
                "Give your verdict: the line VERDICT: accept, \
                 or VERDICT: revise with what must change.",
            ),
            _ => Judgment::fail(FailureReason::Short, "qa gave no verdict"),
        }
    }

    fn record_end(&self, state: &mut State, task: &Task, ending: &Ending) {
        state.reviews.caveats = state
            .blackboard
            .words_of(task)
            .filter(|_| ending.is_accepted());
        let veto = match ending {
            Ending::Failed(FailureReason::Dropped, _) => {
                state.reviews.opinion = None;
                return;
            }
            Ending::Failed(FailureReason::Veto, reasons) => Some(reasons.clone()),
            Ending::Failed(..) => state.reviews.standing_veto.clone(),
            Ending::Accepted(_) => None,
        };
        state.reviews.standing_veto = veto.clone().filter(|_| state.proves());
        let opinion = match veto {
            Some(reasons) => {
                state.reviews.vetoes += 1;
                state.reviews.remember(reasons.clone());
                Opinion::Vetoed(reasons)
            }
            None if ending.is_accepted() => Opinion::Accepted,
            None => Opinion::Abstained,
        };
        state.reviews.opinion = Some(opinion);
        state.reviews.remember_unmet();
        state.record_judged_as_met();
    }

    fn record_start(&self, state: &mut State, _: &Assignment) {
        state.reviews.unmet.clear();
    }
}
