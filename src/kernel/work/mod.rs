//! The kinds of work, and the order in which a run takes them up.
//!
//! Each kind has one file, which says when it starts, judges it, and records what came of it.
//! CONTRIBUTING.md shows how to add one.

mod answer;
mod chief;
mod conclusion;
mod confirmation;
mod contest;
mod find_gate;
mod gate;
mod iteration;
mod iteration_record;
mod kind;
mod metric_baseline;
mod pairs;
mod post;
mod proof;
mod review;
mod rework;
mod ruling;
mod search;
mod stage;
mod survey;

pub use chief::rule_on_chiefs_reply;
use chief::{cast, cycle, recover};
pub use iteration::{ends_with_the_budget, open_questions};
use kind::Work;
pub use kind::{IfItFails, Judgment, Move};
pub use metric_baseline::METRIC_BASELINE;
use proof::{add_tests, assess, baseline, dispute, mend, probe, requirements, specify, verdict};
pub use proof::{shortfall, tree_with_drafts};
pub use ruling::rule_on_reply;
pub use search::start_of;

use crate::events::{Assignment, Claim, FailureReason, Job, Purpose, RulesVersion, Seq, TaskId};
use crate::kernel::run::{RunPhase, State};
use crate::kernel::task::{Start, Task};

/// The version of the rules that this clk decides by. Raise it with any change that makes a
/// recorded run diverge, so that `replay --verify` does not hold older runs to the new rules.
pub const RULES: RulesVersion = RulesVersion(3);

pub fn kind_of(purpose: &Purpose) -> &'static dyn Work {
    match purpose {
        Purpose::Survey => &survey::Survey,
        Purpose::FindGate => &find_gate::FindGate,
        Purpose::GateBaseline => &gate::GateBaseline,
        Purpose::Gate => &gate::Gate,
        Purpose::MetricBaseline => &metric_baseline::MetricBaseline,
        Purpose::Cast => &cast::Cast,
        Purpose::Stage => &stage::Stage,
        Purpose::Recovery { .. } => &recover::Recovery,
        Purpose::Review => &review::Review,
        Purpose::Iteration { .. } => &iteration::Iteration,
        Purpose::Answer { .. } => &answer::Answer,
        Purpose::Baseline => &baseline::Baseline,
        Purpose::Specify { .. } => &specify::Specify,
        Purpose::Dispute { .. } => &dispute::Dispute,
        Purpose::AddTests => &add_tests::AddTests,
        Purpose::Assess => &assess::Assess,
        Purpose::Cycle { .. } => &cycle::Cycle,
        Purpose::Probe => &probe::Probe,
        Purpose::Confirm => &confirmation::Confirm,
    }
}

/// Says what its kind of work needs done now. No moves means that it is content.
type Starter = fn(&State) -> Vec<Move>;

/// The whole course of a run that is held to requirements.
const PROVING: &[Starter] = &[
    survey::start,
    find_gate::pin_owners_gate,
    find_gate::start_before_work,
    baseline::start,
    requirements::list_spec,
    cast::start,
    requirements::fall_back_on_idea,
    requirements::heed_owner,
    add_tests::start,
    specify::start,
    dispute::start,
    start_stages,
    rework::follow_up_owners_words,
    find_gate::start,
    assess::start,
    add_tests::show_failed,
    verdict::end_if_provider_failed,
    verdict::end_if_parked,
    mend::start,
    review::start,
    cycle::start,
    review::answer_veto,
    verdict::end_if_short,
    iteration::start,
    add_tests::show_the_rest,
    probe::start,
    verdict::end_run,
];

/// How every other run begins, as far as its stages can take it.
const BEGINNING: &[Starter] = &[
    survey::start,
    find_gate::pin_owners_gate,
    find_gate::start_before_work,
    gate::start_baseline,
    cast::start,
    start_stages,
];

/// What follows when no stage can run any more.
fn ending(state: &State) -> &'static [Starter] {
    let has_stuck_stages = state.stages.unfinished().len() > 0;
    match state.job {
        Job::Build | Job::Plan if has_stuck_stages => &[iteration::start_around_failures],
        Job::Build | Job::Plan => &[
            rework::follow_up_owners_words,
            find_gate::start,
            gate::start,
            review::start,
            review::answer_veto,
            iteration::start,
        ],
        Job::Workflow(_) if has_stuck_stages => &[],
        // The owner's workflow is exactly what runs, unless they have forked it to say something.
        Job::Workflow(_) if state.is_fork => &[rework::follow_up_owners_words, gate::start],
        Job::Workflow(_) => &[gate::start],
        Job::Loop(_) => &[iteration::start, gate::start],
    }
}

/// The work to begin now.
///
/// With no task live, the whole course is gone through from its start, and the first kind that is
/// not content has its way. So a resume, a rework or an undo needs no special path back.
pub fn next_moves(state: &State) -> Vec<Move> {
    if state.tasks.is_empty() {
        let course = if state.proves() {
            PROVING.to_vec()
        } else {
            [BEGINNING, ending(state)].concat()
        };
        let due = course
            .iter()
            .map(|start| start(state))
            .find(|moves| !moves.is_empty());
        return due.unwrap_or_else(|| conclusion::end_run(state));
    }
    match state.phase {
        RunPhase::Building | RunPhase::Recovering => start_stages(state),
        RunPhase::Preparing
        | RunPhase::Casting
        | RunPhase::Specifying
        | RunPhase::Checking
        | RunPhase::Reviewing
        | RunPhase::Refining => Vec::new(),
    }
}

fn start_stages(state: &State) -> Vec<Move> {
    let mut moves = stage::start(state);
    moves.extend(recover::start(state));
    moves
}

/// The task that `assignment` becomes, if event `seq` starts it.
pub fn new_task(state: &State, assignment: Assignment, seq: Seq) -> Task {
    let powers = kind_of(&assignment.purpose).profile().powers;
    let start = Start {
        seq,
        at: state.now,
        head: state.head.clone(),
        tree: state.tree.clone(),
    };
    let mut task = Task::new(assignment, powers, start);
    task.head_start = search::changes_to_start(state, &task);
    task
}

/// An agent may always give up. All else is for the task's kind to say.
pub fn judge(state: &State, task: &Task) -> Judgment {
    let Some(Claim::Blocked(reason)) = &task.turn.claim else {
        return kind_of(task.purpose()).judge(state, task);
    };
    let reason = if reason.is_empty() {
        "no reason given"
    } else {
        reason
    };
    Judgment::fail(FailureReason::Blocked, format!("blocked: {reason}"))
}

/// The owner has taken back the work of `task`, which was a stage or an iteration.
pub fn record_undo(state: &mut State, task: &TaskId) {
    stage::record_undo(state, task);
    iteration::record_undo(state, task);
    gate::record_undo(state);
}
