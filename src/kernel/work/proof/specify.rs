//! Specifying: before a requirement is built, qa writes the checks that will prove it.

use std::ops::ControlFlow;

use super::draft::{Draft, is_still_drafting};
use crate::events::{
    AgentName, Ending, Event, FailureReason, Purpose, RequirementId, RequirementSource, Signal,
    Specification, Text,
};
use crate::kernel::run::{RequirementState, RunPhase, State};
use crate::kernel::task::{Powers, Task};
use crate::kernel::work::kind::{IfItFails, Judgment, Move, Profile, Work, has_tries_left};
use crate::protocol::reply::split_id;
use crate::text::{count, list};

/// The tests of more requirements than this do not fit in a reply.
const BATCH: usize = 12;

/// qa's turn at some requirements. If it gives nothing usable, the run goes on without.
pub struct Specify;

pub fn start(state: &State) -> Vec<Move> {
    let requirements: Vec<_> = unspecified(state).into_iter().take(BATCH).collect();
    if requirements.is_empty() {
        return Vec::new();
    }
    let mut names = (1..).map(|number| match number {
        1 => "specify".to_owned(),
        _ => format!("specify-{number}"),
    });
    let name = names
        .find(|name| state.next_task(name).attempt == 1)
        .unwrap_or_default();
    vec![Move::consult(
        state,
        &name,
        Purpose::Specify { requirements },
        AgentName::qa(),
    )]
}

/// The owner's failing command is the check of an idea that nobody has split up.
fn unspecified(state: &State) -> Vec<RequirementId> {
    let has_owners_check = |known: &RequirementState| {
        known.spec.source == RequirementSource::Idea && state.owners_check().is_some()
    };
    let requirements = state.proof.requirements.iter();
    requirements
        .filter(|known| !known.is_specified && !has_owners_check(known))
        .map(|known| known.spec.id.clone())
        .collect()
}

/// The task's own requirements, and those that qa has added meanwhile.
fn wanted(state: &State, task: &Task) -> Vec<RequirementId> {
    let Purpose::Specify { requirements } = task.purpose() else {
        return Vec::new();
    };
    let is_qas = |id: &RequirementId| {
        let known = state.proof.requirement(id);
        known.is_some_and(|known| known.spec.source == RequirementSource::Qa)
    };
    let mut wanted = unspecified(state);
    wanted.retain(|id| requirements.contains(id) || is_qas(id));
    wanted
}

impl Work for Specify {
    fn profile(&self) -> Profile {
        Profile {
            phase: RunPhase::Specifying,
            powers: Powers::Draft,
            if_it_fails: IfItFails::NobodyStepsIn,
        }
    }

    fn judge(&self, state: &State, task: &Task) -> Judgment {
        if is_still_drafting(task) {
            return Judgment::report_back();
        }
        let draft = Draft::of(task, &unspecified(state));
        let mut specification = match draft.vet(state, task) {
            ControlFlow::Break(trial) => return Judgment::Try(trial),
            ControlFlow::Continue(specification) => specification,
        };
        specification.judged.extend(draft.judged);
        let mut missing = wanted(state, task);
        missing.retain(|id| !covers(&specification, id));
        let is_whole = missing.is_empty() && draft.faults.is_empty();
        if !is_whole && (has_tries_left(task) || has_covered_more(task, &specification)) {
            return Judgment::Again(objections(draft.faults, &specification, &missing));
        }
        conclude(specification, &missing)
    }

    fn record_end(&self, state: &mut State, task: &Task, ending: &Ending) {
        if ending.failure_reason() != Some(FailureReason::Dropped) {
            for id in wanted(state, task) {
                state.proof.mark_specified(&id);
            }
        }
    }

    /// Checks are written for the base, which no undo changes.
    fn rests_on_undone_work(&self, _: &State, _: &Task) -> bool {
        false
    }
}

fn covers(specification: &Specification, id: &RequirementId) -> bool {
    let checked = specification.checks.iter().map(|(id, _)| id);
    let judged = specification.judged.iter().map(|(id, _)| id);
    checked.chain(judged).any(|covered| covered == id)
}

/// A long list may take several replies, and one that gets further uses up no try.
fn has_covered_more(task: &Task, specification: &Specification) -> bool {
    let ids = |signals: &[(Signal, Text)]| -> Vec<_> {
        let lines = signals
            .iter()
            .filter(|(signal, _)| matches!(signal, Signal::Check | Signal::Judged));
        lines.filter_map(|(_, line)| split_id(line).0).collect()
    };
    let earlier: Vec<_> = task
        .history
        .iter()
        .flat_map(|turn| ids(&turn.signals))
        .collect();
    let latest = ids(&task.turn.signals);
    latest
        .iter()
        .any(|id| !earlier.contains(id) && covers(specification, id))
}

fn objections(
    faults: Vec<String>,
    specification: &Specification,
    missing: &[RequirementId],
) -> Vec<String> {
    let mut objections = faults;
    objections.extend(
        specification
            .refusals
            .iter()
            .map(|refusal| format!("{refusal}.")),
    );
    if let Some(first) = missing.first() {
        objections.push(format!(
            "Nothing is pinned yet for {}. Each needs a line such as `CHECK: {first} command`, \
             with a command that fails now and passes once it is built. \
             Your files and your other checks are kept.",
            list(missing)
        ));
    }
    objections
}

fn conclude(specification: Specification, missing: &[RequirementId]) -> Judgment {
    let mut parts = Vec::new();
    if !specification.checks.is_empty() {
        parts.push(format!(
            "pinned {}",
            count(specification.checks.len(), "check")
        ));
    }
    if !specification.judged.is_empty() {
        parts.push(format!(
            "will judge {}",
            list(specification.judged.iter().map(|(id, _)| id))
        ));
    }
    let has_result = !parts.is_empty();
    if !missing.is_empty() {
        parts.push(format!("gave no usable check of {}", list(missing)));
    }
    let summary = format!("qa {}", parts.join("; ")).into();
    let ending = if has_result {
        Ending::Accepted(summary)
    } else {
        Ending::Failed(FailureReason::Short, summary)
    };
    let is_empty = specification == Specification::default();
    let events = (!is_empty).then(|| Event::Specified(specification.into()));
    Judgment::End(ending, Vec::from_iter(events))
}
