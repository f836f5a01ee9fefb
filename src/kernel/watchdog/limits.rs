//! How much time and how many turns the watchdog allows, and when they run out.

use crate::events::Time;
use crate::kernel::run::{Exchange, State, budget};
use crate::kernel::task::{OpenRequest, Task};

/// How often the watchdog looks for overdue work.
const SCAN_INTERVAL_MS: u64 = 3_600_000;

/// What an exchange has left before it trips, unless it makes progress.
pub struct Leeway {
    pub turns: u64,
    pub answering_ms: u64,
}

pub(super) fn is_watching(state: &State) -> bool {
    state.settings.watchdog.enabled && is_working(state)
}

fn is_working(state: &State) -> bool {
    state.ended().is_none() && budget::due_end(state).is_none()
}

/// After a trip, the one recovery gets half of each limit.
pub(super) fn allowance(exchange: &Exchange, limit: u64) -> u64 {
    if exchange.trips == 0 {
        limit
    } else {
        limit.div_ceil(2)
    }
}

/// The same for turns and tokens, of which an agent that calls tools needs more for the same work.
pub(super) fn allowance_of_turns(exchange: &Exchange, limit: u64) -> u64 {
    const TURNS_WITH_TOOLS: u64 = 3;
    let factor = if exchange.has_tool_calls {
        TURNS_WITH_TOOLS
    } else {
        1
    };
    allowance(exchange, limit.saturating_mul(factor))
}

pub(super) fn time_limit_ms(state: &State, exchange: &Exchange) -> u64 {
    let limit_ms = state
        .settings
        .watchdog
        .exchange_limit_s
        .saturating_mul(1000);
    allowance(exchange, limit_ms)
}

pub fn leeway(state: &State, task: &Task) -> Leeway {
    let fresh = Exchange::default();
    let exchange = state
        .exchanges
        .get(&task.assignment.exchange)
        .unwrap_or(&fresh);
    let streak = &exchange.streak;
    let turns = allowance_of_turns(exchange, state.settings.watchdog.max_turns.into());
    Leeway {
        turns: turns.saturating_sub(streak.turns.len() as u64),
        answering_ms: time_limit_ms(state, exchange).saturating_sub(streak.answering_ms),
    }
}

/// When time alone will next make a verdict due, or spend the budget.
pub fn next_deadline(state: &State) -> Option<Time> {
    if !is_working(state) {
        return None;
    }
    let mut deadlines = Vec::new();
    deadlines.extend(budget::time_left_ms(state).map(|left| state.now.plus_ms(left)));
    if is_watching(state) {
        deadlines.push(next_scan(state));
        for task in state.tasks.values().filter(|task| task.ending().is_none()) {
            deadlines.extend(solo_deadline(state, task));
            deadlines.extend(exchange_deadline(state, task));
        }
    }
    deadlines.into_iter().min()
}

pub(super) fn next_scan(state: &State) -> Time {
    state.exchanges.last_scan.plus_ms(SCAN_INTERVAL_MS)
}

/// The task's open request, unless the process that was working on it has died.
fn request_under_way(task: &Task) -> Option<&OpenRequest> {
    task.open.as_ref().filter(|open| open.orphaned.is_none())
}

/// When the task's call or command will have run too long.
pub(super) fn solo_deadline(state: &State, task: &Task) -> Option<Time> {
    let request = request_under_way(task).filter(|open| open.is_long_running())?;
    let limit_ms = state.settings.watchdog.solo_limit_s.saturating_mul(1000);
    Some(request.working_since().plus_ms(limit_ms))
}

/// When the exchange's time runs out, if the task is answering in a turn after the first.
pub(super) fn exchange_deadline(state: &State, task: &Task) -> Option<Time> {
    let request = request_under_way(task).filter(|open| open.effect.call().is_some())?;
    let exchange = state.exchanges.get(&task.assignment.exchange)?;
    // The wait for a provider that is down is nobody's spin.
    if exchange.streak.turns.is_empty() || task.prompting.failed_calls > 0 {
        return None;
    }
    Some(
        request
            .working_since()
            .plus_ms(leeway(state, task).answering_ms),
    )
}
