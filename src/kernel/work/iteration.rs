//! An iteration of ralph or autoresearch: one change, kept only if it is measured to be a gain.
//!
//! An iteration may have several candidates. They work at once, and the best of them is kept.

use super::contest::{self, Assessment};
use super::gate::{self, TestFloor};
use super::kind::{Check, IfItFails, Judgment, Move, Profile, Work};
use super::proof::assess as evidence;
use super::{confirmation, iteration_record, metric_baseline, search};
use crate::events::settings::{Search, Strictness};
use crate::events::{
    AgentName, Assignment, Candidate, CommandKind, Ending, FailureReason, Isolation, Job, LoopMode,
    Purpose, Settings, Status, TaskId, Text,
};
use crate::kernel::run::{Fate, RunPhase, StageState, State, budget};
use crate::kernel::task::{Powers, Task, TaskPhase};

/// One try at a gain, or one candidate for it.
pub struct Iteration;

/// Starts the next iteration, until the loop is over.
pub fn start(state: &State) -> Vec<Move> {
    let index = state.refinement.iterations() + 1;
    if is_over(state) {
        return measure_what_followed(state);
    }
    let mode = match state.job {
        Job::Loop(LoopMode::Ralph) if !is_measurable(state) => {
            let cause = "ralph has nothing to measure by: the project has no test command, \
                         and no --validate or --metric was given";
            return vec![Move::end_run(state, Status::Unverified, cause)];
        }
        Job::Loop(mode) => mode,
        _ if is_measurable(state) => LoopMode::Ralph,
        _ => return Vec::new(),
    };
    let baseline = metric_baseline::start(state, isolation(state));
    if !baseline.is_empty() {
        return baseline;
    }
    let size = state
        .settings
        .loops
        .parallel
        .clamp(1, Candidate::MOST.into());
    let starts = search::choose_starts(state, size as usize);
    let start_one = |(place, start_from)| {
        let candidate = (size > 1).then_some(Candidate(place));
        let assignment = Assignment {
            start_from,
            ..assignment(state, mode, index, candidate)
        };
        Move::start(state, assignment)
    };
    (0..).zip(starts).map(start_one).collect()
}

fn is_over(state: &State) -> bool {
    let (refinement, settings) = (&state.refinement, &state.settings);
    let has_had_its_share = if settings.loops.until_budget {
        is_budget_used_up(state)
    } else {
        refinement.iterations() >= settings.max_iterations
    };
    has_had_its_share || refinement.has_plateaued(settings) || state.has_ralph_given_up()
}

/// Another iteration must leave time for the last measurements and the gate.
fn is_budget_used_up(state: &State) -> bool {
    let experiments = &state.refinement.experiments;
    let needed_ms = state.refinement.longest_iteration_ms() + confirmation::least_time_ms(state);
    let left_ms = budget::time_left_ms(state);
    let is_late = !experiments.is_empty() && left_ms.is_some_and(|left_ms| left_ms < needed_ms);
    let mut latest = experiments
        .iter()
        .rev()
        .take(state.settings.loops.parallel as usize);
    is_late || latest.any(|tried| tried.failure == Some(FailureReason::OutOfBudget))
}

/// Whether a call that the budget cannot bear ends the loop in good order, and does not pause the run.
pub fn ends_with_the_budget(state: &State, task: &Task) -> bool {
    state.settings.loops.until_budget
        && matches!(task.purpose(), Purpose::Iteration { .. })
        && state.refinement.iterations() > 0
}

/// A stage after the last iteration may have moved the metric that the run is about to report.
fn measure_what_followed(state: &State) -> Vec<Move> {
    if state.refinement.baseline.is_none() {
        return Vec::new();
    }
    let baseline = metric_baseline::start(state, isolation(state));
    if baseline.is_empty() {
        return confirmation::start(state);
    }
    baseline
}

/// Under soft priority, a failed stage does not hold up the refinement of what passes the gate.
pub fn start_around_failures(state: &State) -> Vec<Move> {
    let needs_owner = |stage: &StageState| {
        stage.flag.is_some()
            || stage.rework.is_some()
            || stage.failure_reason() == Some(FailureReason::Provider)
    };
    let may_refine = state.settings.watchdog.pending_priority == Strictness::Soft
        && state.settings.max_iterations > 0
        && state.gate.pinned.is_some()
        && state.stages.last_author.is_some()
        && !state.stages.unfinished().any(needs_owner);
    if !may_refine {
        return Vec::new();
    }
    match state.gate.result_on(&state.tree) {
        None => vec![gate::run_on_present_tree(state)],
        Some(result) if result.passed => start(state),
        Some(_) => Vec::new(),
    }
}

fn is_measurable(state: &State) -> bool {
    let has_checks = state
        .proof
        .requirements
        .iter()
        .any(|known| !state.checks_of(known).is_empty());
    let has_command = state.gate.pinned.is_some() || state.settings.metric.command.is_some();
    has_command || has_checks || state.dry_run
}

/// A tree search starts from attempts that lost, which a pause must not leave in the owner's tree.
fn isolation(state: &State) -> Isolation {
    let loops = &state.settings.loops;
    if loops.parallel > 1 || loops.search == Search::Tree {
        return Isolation::Worktree;
    }
    state.settings.workflow.isolation
}

fn assignment(
    state: &State,
    mode: LoopMode,
    index: u32,
    candidate: Option<Candidate>,
) -> Assignment {
    let name = match candidate {
        Some(candidate) => format!("{}-{index}-{candidate}", mode.name()),
        None => format!("{}-{index}", mode.name()),
    };
    let purpose = Purpose::Iteration { mode, index };
    let goal = state.idea.statement.clone();
    Assignment {
        isolation: isolation(state),
        candidate,
        ..Assignment::new(
            state.next_task(&name),
            purpose,
            Some(AgentName::ralph()),
            goal,
        )
    }
}

impl Work for Iteration {
    fn profile(&self) -> Profile {
        Profile {
            phase: RunPhase::Refining,
            powers: Powers::Build,
            if_it_fails: IfItFails::AnotherFollows,
        }
    }

    fn judge(&self, state: &State, task: &Task) -> Judgment {
        let (proof, size) = match assess(state, task) {
            Assessment::Gain { proof, size } => (proof, size),
            Assessment::NoGain(why) => return Judgment::fail(FailureReason::Short, why),
            Assessment::Unsettled(judgment) => return judgment,
        };
        if let Some(winner) = kept_rival(state, task) {
            let why = format!("candidate {winner} was kept instead");
            return Judgment::fail(FailureReason::Short, why);
        }
        // The head of the merge queue must not wait for those who wait for the queue.
        if task.heads_merge_queue() || beats_all_rivals(state, task, size) {
            Judgment::accept(proof)
        } else {
            Judgment::Wait
        }
    }

    fn record_end(&self, state: &mut State, task: &Task, ending: &Ending) {
        gate::record_builders_pass(state, task, ending);
        iteration_record::record(state, task, ending);
    }

    fn commit_subject(&self, task: &Task) -> String {
        task.hypothesis()
    }

    fn timeout_s(&self, settings: &Settings, task: &Task, command: CommandKind) -> u64 {
        match (task.purpose(), command) {
            (
                Purpose::Iteration {
                    mode: LoopMode::Autoresearch,
                    ..
                },
                CommandKind::Work | CommandKind::Metric,
            ) => settings.loops.experiment_timeout_s,
            _ => settings.commands.timeout_s,
        }
    }
}

/// If `task` was a kept iteration, later ones must no longer beat its metric.
pub fn record_undo(state: &mut State, task: &TaskId) {
    let mut experiments = state.refinement.experiments.iter_mut();
    if let Some(experiment) = experiments.rfind(|experiment| experiment.task == *task) {
        experiment.fate = Fate::Undone;
        experiment.result = format!("the owner took it back; {}", experiment.result).into();
        state.refinement.forget_measurements_of(task);
    }
}

fn assess(state: &State, task: &Task) -> Assessment {
    if task.turn.has_news() {
        return Assessment::Unsettled(Judgment::report_back());
    }
    if !has_changed_tree(state, task) {
        let failure = task
            .last_failed_command()
            .map(|run| format!("; {}", run.summary()));
        return Assessment::NoGain(format!(
            "the tree did not change{}",
            failure.unwrap_or_default()
        ));
    }
    if !is_measurable(state) {
        return Assessment::NoGain("there is no gate or metric to measure the change".to_owned());
    }
    if let Some(twin) = search::find_twin(state, task) {
        return Assessment::NoGain(format!(
            "it is not measured, since it is much the same as {twin}"
        ));
    }
    let check = if state.proves() {
        evidence::check_refinement(state, task)
    } else {
        gate::check(state, task, TestFloor::Latest)
    };
    match check {
        Check::Needed(judgment) => Assessment::Unsettled(judgment),
        Check::Passed(proof) => assess_metric(state, task, proof),
        Check::Failed(why) if has_had_its_repair(state, task) => Assessment::NoGain(why),
        Check::Failed(why) => Assessment::Unsettled(Judgment::object(why)),
    }
}

fn has_changed_tree(state: &State, task: &Task) -> bool {
    match &task.worktree {
        Some(worktree) => worktree.tree != worktree.base_tree,
        None => state.tree != task.start.tree && !task.work.is_empty(),
    }
}

/// An iteration that breaks the gate gets one more turn to mend it.
fn has_had_its_repair(state: &State, task: &Task) -> bool {
    let mut earlier_turns = task.history.iter();
    if state.proves() {
        return earlier_turns.any(|turn| turn.was_refused() && !turn.is_malformed());
    }
    earlier_turns.any(|turn| turn.commands(CommandKind::Gate).next().is_some())
}

fn assess_metric(state: &State, task: &Task, gate_proof: String) -> Assessment {
    let Some(line) = &state.settings.metric.command else {
        return Assessment::Gain {
            proof: gate_proof,
            size: 0.0,
        };
    };
    match contest::assess(state, task, line) {
        Assessment::Gain { proof, size } => Assessment::Gain {
            proof: format!("{proof}; {gate_proof}"),
            size,
        },
        other => other,
    }
}

fn kept_rival(state: &State, task: &Task) -> Option<Candidate> {
    let &Purpose::Iteration { index, .. } = task.purpose() else {
        return None;
    };
    let latest_first = state.refinement.experiments.iter().rev();
    let mut rivals = latest_first.take_while(|experiment| experiment.index == index);
    rivals.find(|rival| rival.is_kept())?.candidate
}

/// A rival that has not been measured yet is not beaten. Between equals, the earlier letter wins.
fn beats_all_rivals(state: &State, task: &Task, size: f64) -> bool {
    let rank = |task: &Task, size: f64| (-size, task.assignment.candidate);
    let is_beaten = |rival: &Task| match &rival.phase {
        TaskPhase::Ending(ending) => !ending.is_accepted(),
        TaskPhase::Judging if rival.open.is_none() && !rival.heads_merge_queue() => {
            match assess(state, rival) {
                Assessment::Gain { size: rivals, .. } => rank(task, size) < rank(rival, rivals),
                Assessment::NoGain(_) | Assessment::Unsettled(_) => false,
            }
        }
        _ => false,
    };
    let is_rival = |other: &&Task| other.purpose() == task.purpose() && other.id() != task.id();
    state.tasks.values().filter(is_rival).all(is_beaten)
}

/// What autoresearch has yet to answer: the questions in the brief, on the blackboard and in
/// earlier findings.
pub fn open_questions(state: &State) -> Vec<Text> {
    #[derive(Default, serde::Deserialize)]
    struct Brief {
        open_questions: Vec<serde_json::Value>,
    }
    let brief = state.brief.as_deref().unwrap_or_default();
    let brief: Brief = serde_json::from_str(brief).unwrap_or_default();
    let in_brief = brief
        .open_questions
        .iter()
        .filter_map(|question| question.as_str());
    let mut questions: Vec<_> = in_brief.map(Text::from).collect();
    for posting in &state.blackboard.postings {
        if posting.is_open_question() && !posting.is_for_owner() {
            questions.push(posting.post.draft.body.clone());
        }
    }
    let experiments = &state.refinement.experiments;
    questions.retain(|question| !experiments.iter().any(|done| done.answers(question)));
    questions.extend(state.refinement.open_questions());
    questions
}
