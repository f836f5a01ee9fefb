//! What later runs are told of this one.

use super::status;
use crate::kernel::State;
use crate::projections::words;
use crate::text::{headline, printable};

/// How many of its decisions, and of the owner's messages, it keeps.
const LATEST: usize = 4;

/// Its idea, how it ended, what was decided and what the owner said, a line each.
pub fn of(state: &State) -> String {
    let on_one_line = |text: &str| headline(&printable(text).replace('\n', " "), 240);
    let mut memo = format!("Idea: {}\n", on_one_line(&state.idea.statement));
    memo += &format!(
        "It ended {}, on {}",
        status::label(state, false),
        words::branch(&state.branch)
    );
    if let Some(end) = state.ended().filter(|end| !end.status.is_success()) {
        memo += &format!(": {}", words::first_line(&end.cause));
    }
    memo.push('\n');
    for decision in state.decisions.iter().rev().take(LATEST).rev() {
        memo += &format!("Decided: {}\n", on_one_line(decision));
    }
    let said = Vec::from_iter(state.owner_input.iter().rev().take(LATEST));
    for input in said.iter().rev() {
        memo += &format!("The owner said: {}\n", on_one_line(&input.text));
    }
    memo
}
