//! What later runs are told of this one.

use super::status;
use crate::kernel::{Fate, State};
use crate::projections::words;
use crate::text::{headline, printable};

/// How many of its decisions, and of the owner's messages, it keeps.
const LATEST: usize = 4;
/// How many of its attempts, and of its open questions.
const LATEST_ATTEMPTS: usize = 12;

/// Its idea, how it ended, what was decided, tried and left open, and what the owner said, a line each.
pub fn of(state: &State) -> String {
    let on_one_line = |text: &str| headline(&printable(text).replace('\n', " "), 240);
    let mut memo = format!("Idea: {}\n", on_one_line(&state.idea.statement));
    memo += &format!(
        "It ended {}, on {}",
        status::label(state, false),
        words::branch(&state.branch)
    );
    // The cause may hold the holdout's figure, which no agent is to see.
    let end = state
        .ended()
        .filter(|_| state.settings.metric.holdout.is_none());
    if let Some(end) = end.filter(|end| !end.status.is_success()) {
        memo += &format!(": {}", words::first_line(&end.cause));
    }
    memo.push('\n');
    for decision in state.decisions.iter().rev().take(LATEST).rev() {
        memo += &format!("Decided: {}\n", on_one_line(decision));
    }
    let attempts = state.refinement.experiments.iter();
    let telling = attempts.filter(|tried| tried.fate != Fate::NoChange || tried.finding.is_some());
    for tried in Vec::from_iter(telling.rev().take(LATEST_ATTEMPTS))
        .iter()
        .rev()
    {
        let (hypothesis, result) = (on_one_line(&tried.hypothesis), on_one_line(&tried.result));
        memo += &format!(
            "Tried, {}: {hypothesis} Result: {}\n",
            tried.fate,
            headline(&result, 100)
        );
        if let Some(finding) = tried.marked_finding() {
            memo += &format!("Found: {}\n", on_one_line(&finding));
        }
    }
    if let Some(answer) = state.refinement.answer() {
        memo += &format!("Its answer: {}\n", on_one_line(&answer));
    }
    let open = state.refinement.open_questions();
    for question in &open[open.len().saturating_sub(LATEST_ATTEMPTS)..] {
        memo += &format!("Left open: {}\n", on_one_line(question));
    }
    let said = Vec::from_iter(state.owner_input.iter().rev().take(LATEST));
    for input in said.iter().rev() {
        memo += &format!("The owner said: {}\n", on_one_line(&input.text));
    }
    memo
}
