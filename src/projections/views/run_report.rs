//! What the backlog is told of a run.

use super::receipt::Receipt;
use super::status;
use crate::events::backlog::{Amount, RunReport};
use crate::events::{Ending, FailureReason, GateSource, Text};
use crate::kernel::State;
use crate::text::abridged;

const MAX_TEXT_BYTES: usize = 1500;

/// `sittings` is how often the run has begun or been resumed.
pub fn of(state: &State, sittings: u32) -> RunReport {
    let receipt = Receipt::of(state);
    let spend = state.committed_spend();
    let end = state.ended();
    RunReport {
        // A stop that a crash cut short is still the owner's stop.
        status: state.status(),
        cause: end.map(|end| shortened(&end.cause)).unwrap_or_default(),
        error: None,
        sittings,
        spent: Amount {
            tokens: spend.tokens,
            money: spend.cost.0,
        },
        has_unpriced_calls: spend.unpriced > 0,
        lacked: state.lacking_resource(),
        limited: state.availability.limited.clone().into_iter().collect(),
        base: state.base(),
        head: state.head.clone(),
        requirements: status::requirements(state),
        untested_changes: receipt.untested_changes.len(),
        questions: questions(state),
        checks: checks(&receipt),
        has_own_packages: state.proof.has_own_packages,
        size: None,
    }
}

fn shortened(text: &str) -> Text {
    abridged(text, MAX_TEXT_BYTES).into()
}

fn questions(state: &State) -> Vec<Text> {
    let asked = status::open_questions(state).map(|posting| shortened(&posting.post.draft.body));
    let mut questions = Vec::from_iter(asked);
    for stage in state.stages.unfinished() {
        if let Some(Ending::Failed(FailureReason::Blocked, why)) = &stage.ending
            && !questions.contains(&shortened(why))
        {
            questions.push(shortened(why));
        }
    }
    questions
}

fn checks(receipt: &Receipt) -> Vec<Text> {
    let of_requirements = receipt
        .requirements
        .iter()
        .flat_map(|required| &required.checks);
    let mut commands = Vec::from_iter(
        of_requirements
            .chain(&receipt.chiefs_gate)
            .map(|check| check.command.clone()),
    );
    let gate = receipt
        .gate
        .iter()
        .filter(|gate| gate.source != GateSource::Project);
    commands.extend(gate.map(|gate| gate.command.clone()));
    commands.sort();
    commands.dedup();
    commands
}
