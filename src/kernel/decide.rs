//! What a run does next.

use super::round::Round;
use super::run::{Lifecycle, State, budget};
use super::task::retry::{FailedCall, RetryDecision};
use super::task::{Mishap, Powers, Task};
use super::watchdog;
use super::work::{self, IfItFails};
use crate::events::{AgentName, Draft, Event, FailureReason, Party, RunEnd, Status, Text};

/// What needs attention, the most urgent first. Each but the last changes what all tasks may do, and
/// so is decided alone.
enum Due<'a> {
    /// The run has ended, or the watchdog has a verdict to give, which no dispatch may overtake.
    Nothing,
    End(RunEnd),
    /// What is to be done about a task's mishap, or about its being out of date.
    Intervention(&'a Task, Event),
    Ruling(&'a Task),
    Work,
}

fn what_is_due(state: &State) -> Due<'_> {
    if let Some(end) = budget::due_end(state) {
        return Due::End(end);
    }
    if state.ended().is_some() || watchdog::verdict(state).is_some() {
        return Due::Nothing;
    }
    let tasks = state.tasks_in_order();
    for task in &tasks {
        if let Some(event) = intervention(state, task) {
            return Due::Intervention(task, event);
        }
    }
    match tasks.into_iter().find(|task| task.awaits_ruling()) {
        Some(task) => Due::Ruling(task),
        None => Due::Work,
    }
}

/// The conductor's next messages. They are valid only directly after `state.seq`.
pub fn decide(state: &State) -> Vec<Draft> {
    let mut round = Round::new(state);
    match what_is_due(state) {
        Due::Nothing => {}
        Due::End(end) => round.wind_down(end),
        Due::Intervention(task, event) => round.log(task.last, event),
        Due::Ruling(task) if task.agent().is_chief() => {}
        Due::Ruling(task) => {
            for event in work::rule_on_reply(state, task) {
                round.log(task.last, event);
            }
        }
        Due::Work => {
            for task in state.tasks_in_order() {
                round.advance(task);
            }
            if !matches!(state.lifecycle, Lifecycle::FinishingTasks) {
                round.make_moves(work::next_moves(state));
            } else if state.tasks.is_empty() {
                round.log(state.milestone, Event::RunEnded(RunEnd::stopped()));
            }
            round.end_if_out_of_budget();
        }
    }
    round.into_drafts()
}

/// The chief's next messages: the roles, workflow and brief in its reply, as far as they are sound.
/// They are valid only directly after `state.seq`, and the conductor waits for them.
pub fn decide_for_chief(state: &State) -> Vec<Draft> {
    // This spares the chief a look at the whole run after every event.
    if !state.tasks.values().any(Task::awaits_ruling) {
        return Vec::new();
    }
    match what_is_due(state) {
        Due::Ruling(task) if task.agent().is_chief() => {
            let chief = Party::Agent(AgentName::chief());
            let draft = |event| Draft::new(chief.clone(), event).caused_by(task.last);
            work::rule_on_chiefs_reply(state, task)
                .into_iter()
                .map(draft)
                .collect()
        }
        _ => Vec::new(),
    }
}

fn intervention(state: &State, task: &Task) -> Option<Event> {
    if let Some(mishap) = &task.mishap {
        return Some(after_mishap(state, task, mishap));
    }
    let began_before_undo = task.start.seq < state.last_undo && task.ending().is_none();
    if began_before_undo && work::kind_of(task.purpose()).rests_on_undone_work(state, task) {
        let details = "the owner took back the work that it had begun on".into();
        return Some(abort(task, FailureReason::Dropped, details));
    }
    None
}

fn after_mishap(state: &State, task: &Task, mishap: &Mishap) -> Event {
    let if_it_fails = work::kind_of(task.purpose()).profile().if_it_fails;
    match mishap {
        Mishap::CallFailed { provider, failure } => {
            let call = FailedCall {
                task,
                provider,
                provider_has_answered: state.availability.answered.contains(provider),
                failure,
                now: state.now,
            };
            after_failed_call(
                task,
                call.decide(&state.settings.provider_retry),
                if_it_fails,
            )
        }
        Mishap::SetupFailed { summary } => {
            let cause = format!("the worktree's set-up {summary}").into();
            match if_it_fails {
                IfItFails::AnotherFollows => halt(cause),
                IfItFails::RunGoesOn | IfItFails::NobodyStepsIn => {
                    abort(task, FailureReason::Short, cause)
                }
            }
        }
        // With no commit, revert or measurement to rely on, nothing more can be done safely.
        Mishap::Broke { performer, reason }
            if *performer == Party::Committer || task.powers == Powers::Measure =>
        {
            halt(reason.clone())
        }
        Mishap::Broke { reason, .. } => abort(task, FailureReason::Broke, reason.clone()),
    }
}

fn after_failed_call(task: &Task, decision: RetryDecision, if_it_fails: IfItFails) -> Event {
    use IfItFails::{AnotherFollows, NobodyStepsIn, RunGoesOn};
    use RetryDecision::{NeedsOwner, ProviderGaveOut, RequestRefused, Retry};

    match (decision, if_it_fails) {
        (Retry(retry), _) => {
            let task = task.id().clone();
            Event::RetryOrdered { task, retry }
        }
        // A halt keeps the task's turns for the resume.
        (NeedsOwner(cause) | ProviderGaveOut(cause), _)
        | (RequestRefused(cause), NobodyStepsIn) => halt(cause),
        (RequestRefused(cause), RunGoesOn | AnotherFollows) => {
            abort(task, FailureReason::Provider, cause)
        }
    }
}

fn abort(task: &Task, reason: FailureReason, details: Text) -> Event {
    let task = task.id().clone();
    Event::TaskAborted {
        task,
        reason,
        details,
    }
}

fn halt(cause: Text) -> Event {
    Event::Halted(RunEnd::new(Status::Interrupted, cause))
}
