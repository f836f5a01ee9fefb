//! A further cycle: the chief is told what is not met yet, and plans the stages that are to meet it.

use crate::events::{AgentName, Ending, FailureReason, Purpose, Resumption};
use crate::kernel::run::{RunPhase, State};
use crate::kernel::task::{Powers, Task};
use crate::kernel::work::kind::{IfItFails, Judgment, Move, Profile, Work, has_tries_left};
use crate::kernel::work::proof::{shortfall, verdict};

/// How many cycles in a row may meet nothing new.
const FRUITLESS_CYCLES: u32 = 2;

/// One more plan, after the stages of the last have run.
pub struct Cycle;

/// While more work could help, and recent cycles have. Otherwise work that falls short ends the run.
pub fn start(state: &State) -> Vec<Move> {
    let Some(assessment) = state.current_assessment() else {
        return Vec::new();
    };
    if !shortfall::can_be_mended(state, assessment) && verdict::owed_stages(state).is_empty() {
        return Vec::new();
    }
    let cycles = &state.proof.cycles;
    let is_fruitless = cycles.current() - cycles.last_gain >= FRUITLESS_CYCLES;
    if is_fruitless || verdict::why_chief_gave_up(state).is_some() {
        return verdict::end_run(state);
    }
    let index = cycles.current() + 1;
    let name = format!("cycle-{index}");
    vec![Move::consult(
        state,
        &name,
        Purpose::Cycle { index },
        AgentName::chief(),
    )]
}

impl Work for Cycle {
    fn profile(&self) -> Profile {
        Profile {
            phase: RunPhase::Casting,
            powers: Powers::Plan,
            if_it_fails: IfItFails::NobodyStepsIn,
        }
    }

    fn judge(&self, state: &State, task: &Task) -> Judgment {
        if task.turn.was_refused() && has_tries_left(task) {
            Judgment::report_back()
        } else if task.deliveries.has_replanned {
            Judgment::accept("the chief has planned another cycle")
        } else if state.proof.open_dispute().is_some() {
            Judgment::accept("the chief disputes a check")
        } else if task.turn.awaits_results() {
            Judgment::report_back()
        } else {
            Judgment::fail(FailureReason::Short, "the chief has planned nothing more")
        }
    }

    fn record_end(&self, state: &mut State, task: &Task, ending: &Ending) {
        if ending.failure_reason() != Some(FailureReason::Dropped) {
            state.proof.cycles.replans += 1;
        }
        if task.deliveries.has_replanned {
            state.proof.cycles.has_tried_mending = false;
            state
                .stages
                .retry_failures(Resumption::Continued, state.seq);
        }
    }
}
