//! Noting what an iteration has come to. This is part of the fold.

use std::sync::Arc;

use super::{contest, search};
use crate::events::settings::Search;
use crate::events::{CommandKind, Ending, LoopMode, Purpose, RulesVersion, Signal, Text};
use crate::kernel::run::{Experiment, Fate, State};
use crate::kernel::task::Task;

/// Under earlier rules, only a change that was kept was progress.
const FINDINGS_COUNT: RulesVersion = RulesVersion(3);

pub fn record(state: &mut State, task: &Task, ending: &Ending) {
    let &Purpose::Iteration { mode, index } = task.purpose() else {
        return;
    };
    let signal = |signal| task.deliveries.signals.get(&signal).cloned();
    let reading = contest::reading_of(state, task);
    let has_run = task
        .turns()
        .flat_map(|turn| turn.commands(CommandKind::Work))
        .any(|run| run.exit.has_run());
    let parent = search::start_of(state, task);
    let files = search::files_of(state, task);
    let mut experiment = Experiment {
        task: task.id().clone(),
        mode,
        index,
        candidate: task.assignment.candidate,
        started: task.start.at,
        finished: state.now,
        ended_at: state.seq,
        question: signal(Signal::Question),
        hypothesis: task.hypothesis().into(),
        finding: finding_of(state, task),
        next_questions: all_said(task, Signal::NextQuestion),
        answer: signal(Signal::AnswerSoFar),
        metric: reading.map(|reading| reading.value),
        is_sourced: has_run || reading.is_some(),
        is_progress: false,
        is_overtaken: task.is_overtaken(),
        fate: fate_of(task, ending),
        failure: match ending {
            Ending::Accepted(_) => None,
            Ending::Failed(reason, _) => Some(*reason),
        },
        result: ending.reason().clone(),
        before: task.base().clone(),
        after: state.head.clone(),
        kept_as: task.kept_as.clone(),
        parent: parent.map(Experiment::label),
        parent_metric: parent.map_or(state.refinement.best(), |parent| parent.metric),
        likeness: search::likeness(&files),
        files: Arc::new(files),
    };
    experiment.is_progress = has_new_finding(state, &experiment) || is_climbing(state, &experiment);
    let first_run = task.turn.commands(CommandKind::Metric).next();
    let measured = reading.zip(first_run.map(|run| run.output.clone()));
    state
        .refinement
        .record_experiment(experiment, measured, &state.tree);
}

fn fate_of(task: &Task, ending: &Ending) -> Fate {
    if ending.is_accepted() {
        Fate::Kept
    } else if task.kept_as.is_some() {
        Fate::Reverted
    } else {
        Fate::NoChange
    }
}

/// From all of the task's turns, each text once.
fn all_said(task: &Task, wanted: Signal) -> Vec<Text> {
    let mut texts = Vec::new();
    for (signal, text) in task.turns().flat_map(|turn| &turn.signals) {
        if *signal == wanted && !texts.contains(text) {
            texts.push(text.clone());
        }
    }
    texts
}

fn finding_of(state: &State, task: &Task) -> Option<Text> {
    let stated = task.deliveries.signals.get(&Signal::Finding).cloned();
    let mut posts = state.blackboard.by(task);
    stated.or_else(|| Some(posts.find(|post| &*post.kind == "finding")?.body.clone()))
}

fn has_new_finding(state: &State, experiment: &Experiment) -> bool {
    let mut earlier = state.refinement.experiments.iter();
    state.rules >= FINDINGS_COUNT
        && experiment.mode == LoopMode::Autoresearch
        && experiment.is_sourced
        && experiment.finding.is_some()
        && !earlier.any(|tried| tried.is_sourced && tried.finding == experiment.finding)
}

fn is_climbing(state: &State, experiment: &Experiment) -> bool {
    let spread = state.refinement.standing().map_or(0.0, |best| best.spread);
    let beats = |(old, new)| state.settings.metric.gain(old, new) > spread;
    state.settings.loops.search == Search::Tree
        && experiment
            .parent_metric
            .zip(experiment.metric)
            .is_some_and(beats)
}
