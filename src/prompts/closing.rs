//! The end of a prompt: what holds for this turn only. It is kept out of the messages, so that the
//! next prompt begins with exactly those and a provider can read them from its cache.

use super::texts::Style;
use crate::events::Acting;
use crate::kernel::{State, Task, watchdog};
use crate::text::{count, duration};

/// A conversation with tools keeps every closing, so it hears of its deadline only when that is near.
const FEW_TURNS: u64 = 10;

/// The owner's new words, the watchdog's nudge and the time, each after a blank line.
pub fn closing(state: &State, task: &Task, style: Style, acting: Acting) -> String {
    let mut text = String::new();
    // In the first turn, the opening has the owner's words.
    if !task.history.is_empty() {
        for input in state.owner_input.unheard() {
            let words = &input.text;
            text += &format!("\n\nThe owner has just said, and this comes first: {words}");
        }
    }
    let exchange = &task.assignment.exchange;
    if state.exchanges.is_nudged(exchange) {
        let idle = count(state.exchanges.idle_turns(exchange), "turn");
        text += &format!(
            "\n\nA nudge from the watchdog: the last {idle} brought no progress and nothing new. \
             One more stops this work as a loop. Do something different, or give up with ACTION: \
             blocked."
        );
    }
    let leeway = watchdog::leeway(state, task);
    let is_time_news = acting.is_text() || task.history.is_empty() || leeway.turns <= FEW_TURNS;
    if style == Style::Full && is_time_news {
        text += &format!("\n\nThe time is {}.", state.now);
        if state.settings.watchdog.enabled {
            text += &format!(
                " Deadline: show progress within {}, or {} of your own time.",
                count(leeway.turns, "turn"),
                duration(leeway.answering_ms)
            );
        }
    }
    text
}
