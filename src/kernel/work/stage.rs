//! A stage of the workflow: one agent works until its validation passes, or it gives up.

use super::gate::{self, TestFloor};
use super::kind::{Check, IfItFails, Judgment, Move, Profile, Work, has_tries_left};
use super::proof::assess as evidence;
use crate::events::{
    AgentName, Assignment, CommandKind, Ending, Event, FailureReason, Origin, Purpose, QaVerdict,
    ReworkCause, Role, TaskId, Text,
};
use crate::kernel::run::{RunPhase, StageState, State};
use crate::kernel::task::{Powers, Task};
use crate::text::{count, list};

const NOTHING_DELIVERED: &str = "The stage has delivered nothing: no change, post or verdict. \
                                 Do the work, or give up with ACTION: blocked.";

/// One attempt at a stage.
pub struct Stage;

/// Starts as many of the stages that can run as there is room for.
pub fn start(state: &State) -> Vec<Move> {
    let running = state
        .tasks
        .values()
        .filter(|task| *task.purpose() == Purpose::Stage);
    let slots = state.settings.workflow.max_parallel.max(1) as usize;
    let free_slots = slots.saturating_sub(running.count());
    let retried = state
        .stages
        .failed()
        .filter(|stage| has_new_role(state, stage));

    let mut moves = Vec::new();
    let mut newcomers = Vec::new();
    for stage in retried.chain(state.stages.ready()).take(free_slots) {
        let cause = stage.since;
        let agent = &stage.spec.agent;
        if !state.roster.contains_key(agent) && !newcomers.contains(&agent) {
            newcomers.push(agent);
            moves.push(Move::Log {
                cause,
                event: cast_default_role(agent),
            });
        }
        moves.push(Move::Start {
            cause,
            assignment: assignment(state, stage),
        });
    }
    moves
}

/// A role that was changed since the stage failed deserves a try before the chief is asked again.
pub fn has_new_role(state: &State, stage: &StageState) -> bool {
    let recast_at = state.recast_at.get(&stage.spec.agent);
    recast_at.is_some_and(|at| *at > stage.last_prompt)
}

fn cast_default_role(name: &AgentName) -> Event {
    let role = Role {
        name: name.clone(),
        ..Role::default()
    };
    Event::RoleCast {
        by: None,
        role: role.into(),
    }
}

fn assignment(state: &State, stage: &StageState) -> Assignment {
    let spec = &stage.spec;
    let task = state.next_task(&spec.id);
    let fresh = Assignment::new(
        task,
        Purpose::Stage,
        Some(spec.agent.clone()),
        spec.objective.clone(),
    );
    Assignment {
        isolation: spec.isolation.unwrap_or(state.settings.workflow.isolation),
        exchange: stage.exchange.clone().unwrap_or(fresh.exchange),
        ..fresh
    }
}

impl Work for Stage {
    fn profile(&self) -> Profile {
        Profile {
            phase: RunPhase::Building,
            powers: Powers::Build,
            if_it_fails: IfItFails::RunGoesOn,
        }
    }

    fn judge(&self, state: &State, task: &Task) -> Judgment {
        if task.turn.has_news() {
            return check_blind_edits(state, task).unwrap_or_else(Judgment::report_back);
        }
        if task.deliveries.verdict == Some(QaVerdict::Revise) && task.agent() == AgentName::qa() {
            return Judgment::fail(FailureReason::Veto, state.blackboard.remarks_of(task));
        }
        let Some(stage) = state.stages.get(&task.id().stage) else {
            return Judgment::fail(FailureReason::Dropped, "it left the workflow");
        };
        if is_checked_by_gate(state, task, stage) {
            return match check_by_gate(state, task) {
                Check::Needed(judgment) => judgment,
                Check::Passed(proof) => accept_with_outputs(state, task, stage, proof),
                Check::Failed(why) => Judgment::object(why),
            };
        }
        let Some(validation) = &stage.spec.validation else {
            return match what_was_delivered(task) {
                Some(what) => {
                    accept_with_outputs(state, task, stage, format!("{what}; it has no validation"))
                }
                None => Judgment::object(NOTHING_DELIVERED),
            };
        };
        match task.turn.commands(CommandKind::Validation).next() {
            None => Judgment::Check(CommandKind::Validation, validation.clone()),
            Some(run) if run.exit.is_success() => {
                accept_with_outputs(state, task, stage, run.summary())
            }
            // The validation may be the very check that is disputed, and qa rules between stages.
            Some(_) if is_disputing(state, task) && !stage.by_owner => {
                Judgment::accept("its validation fails, and it disputes a check")
            }
            Some(_) => Judgment::report_back(),
        }
    }

    fn record_start(&self, state: &mut State, assignment: &Assignment) {
        state.stages.start(&assignment.task, &assignment.exchange);
    }

    fn record_end(&self, state: &mut State, task: &Task, ending: &Ending) {
        gate::record_builders_pass(state, task, ending);
        if ending.failure_reason() == Some(FailureReason::Veto) {
            state.reviews.vetoes += 1;
        }
        state.stages.finish(task, ending, state.seq);
        if state.proves() && ending.is_accepted() {
            record_answer_to_proof(state, task);
        }
    }

    /// A stage that does not depend on the undone one keeps the turns that are paid for.
    fn rests_on_undone_work(&self, state: &State, task: &Task) -> bool {
        let stage = state.stages.get(&task.id().stage);
        stage.is_some_and(StageState::has_unmet_dependencies)
    }
}

/// Otherwise a command in each turn, such as `true`, would keep the work from ever being checked,
/// and the watchdog from seeing it fail in the same way.
fn check_blind_edits(state: &State, task: &Task) -> Option<Judgment> {
    let stage = state.stages.get(&task.id().stage)?;
    if !state.exchanges.is_editing_blind(task) {
        return None;
    }
    if is_checked_by_gate(state, task, stage) {
        return match check_by_gate(state, task) {
            Check::Needed(judgment) => Some(judgment),
            Check::Passed(_) | Check::Failed(_) => None,
        };
    }
    let validation = stage.spec.validation.as_ref()?;
    let has_run = |kind| task.turn.commands(kind).any(|run| run.line == *validation);
    let is_checked = has_run(CommandKind::Validation) || has_run(CommandKind::Work);
    (!is_checked).then(|| Judgment::Check(CommandKind::Validation, validation.clone()))
}

fn check_by_gate(state: &State, task: &Task) -> Check {
    if state.proves() {
        evidence::check_stage(state, task)
    } else {
        gate::check(state, task, TestFloor::Baseline)
    }
}

fn record_answer_to_proof(state: &mut State, task: &Task) {
    if task.has_built() {
        state.proof.record_building();
    }
    // It may have answered in words alone, and qa must read those too.
    let stage = state.stages.get(&task.id().stage);
    if stage.is_some_and(|stage| stage.rework == Some(ReworkCause::Veto)) {
        state.reviews.opinion = None;
    }
}

/// If `task` was a stage's accepted attempt, the stage is to be done again.
pub fn record_undo(state: &mut State, task: &TaskId) {
    if !state.stages.has_accepted(task) {
        return;
    }
    state.stages.reopen(&task.stage, state.seq);
    // Both were of the stage's work. A finished run keeps them, as what it ended with.
    if !state.is_finished() {
        state.reviews.opinion = None;
        state.refinement.forget_measurements_of(task);
    }
}

fn what_was_delivered(task: &Task) -> Option<String> {
    if !task.work.is_empty() {
        return Some(format!(
            "changed {}",
            count(task.work.paths().len(), "file")
        ));
    }
    let other = task.deliveries.any;
    other.then(|| "delivered a post, proposal or verdict".to_owned())
}

fn is_disputing(state: &State, task: &Task) -> bool {
    let mut disputes = state.proof.disputes.iter();
    disputes.any(|dispute| dispute.by == *task.id() && dispute.ruling.is_none())
}

fn is_checked_by_gate(state: &State, task: &Task, stage: &StageState) -> bool {
    let has_gate = if state.proves() {
        !is_disputing(state, task)
    } else {
        state.gate.pinned.is_some()
    };
    if !has_gate {
        return false;
    }
    if stage.rework == Some(ReworkCause::Gate) {
        return true;
    }
    // The author should be the first to hear of a failure. The bundled workflow has no validation
    // of its own, and a small model would only copy its mistake in a later stage.
    let hears_it_best = match state.stages.origin {
        Some(Origin::Bundled) => state.stages.unfinished().len() == 1,
        Some(Origin::Chief) => task.has_small_model() && state.stages.all().len() == 1,
        Some(Origin::Owner) | None => false,
    };
    hears_it_best && stage.spec.validation.is_none() && what_was_delivered(task).is_some()
}

/// A stage that has passed is asked once for the posts that later stages expect of it.
fn accept_with_outputs(state: &State, task: &Task, stage: &StageState, proof: String) -> Judgment {
    let outputs = stage.spec.outputs.iter();
    let missing = list(outputs.filter(|key| !has_produced(state, task, key)));
    if missing.is_empty() {
        Judgment::accept(proof)
    } else if has_tries_left(task) {
        Judgment::object(format!(
            "Later stages expect a POST with the line PRODUCES: {missing}. Send it."
        ))
    } else {
        Judgment::accept(format!("{proof}; it did not post {missing}"))
    }
}

/// By a post, or by a file of that name.
fn has_produced(state: &State, task: &Task, key: &Text) -> bool {
    let mut posts = state.blackboard.by(task);
    let is_posted =
        posts.any(|post| post.produces.contains(key) || post.slug.as_ref() == Some(key));
    let name: &str = key;
    is_posted || task.work.paths().any(|path| &**path == name)
}
