//! The rules by which an exchange is nudged or tripped.

use std::collections::BTreeSet;

use super::limits::{self, allowance};
use crate::events::settings::Strictness;
use crate::events::{ExchangeId, Remedy, Rule, Time, Trip, WatchdogVerdict};
use crate::kernel::run::{Exchange, RecoveryTrigger, StageState, State, Streak, TurnMark};
use crate::kernel::task::{Powers, Task};
use crate::protocol::fingerprint::fingerprint;
use crate::text::{count, duration, headline, list};

const SAME_FAILURE_TREES: u64 = 6;
const RETURNS_TO_A_TREE: u32 = 3;

/// A rule that is broken, and what shows it.
struct Breach {
    rule: Rule,
    evidence: String,
}

/// The verdict that is due. No dispatch overtakes it.
pub fn verdict(state: &State) -> Option<WatchdogVerdict> {
    if !limits::is_watching(state) {
        return None;
    }
    let mut working = state.tasks.values().filter(|task| task.ending().is_none());
    working
        .find_map(|task| on_task(state, task))
        .or_else(|| {
            state
                .stages
                .failed()
                .find_map(|stage| on_failed_stage(state, stage))
        })
        .or_else(|| scan(state))
}

fn on_task(state: &State, task: &Task) -> Option<WatchdogVerdict> {
    let id = &task.assignment.exchange;
    if let Some(breach) = ran_too_long(state, task) {
        // The harness's own checks have no stage to park.
        let remedy = if task.powers == Powers::Measure {
            Remedy::Halt
        } else {
            Remedy::Abandon
        };
        return Some(trip(state, id, breach, remedy));
    }
    let exchange = state.exchanges.get(id)?;
    let remedy = if exchange.trips == 0 {
        Remedy::Park
    } else {
        Remedy::Abandon
    };
    if let Some(breach) = out_of_leeway(state, task, exchange) {
        return Some(trip(state, id, breach, remedy));
    }
    // The chief's change gets one turn to show its worth.
    if !task.is_about_to_call() || exchange.was_just_replanned {
        return None;
    }
    let breach = same_failure(exchange)
        .or_else(|| same_tree(&exchange.streak))
        .or_else(|| too_many_idle_turns(state, task, exchange));
    if let Some(breach) = breach {
        return Some(trip(state, id, breach, remedy));
    }
    let streak = &exchange.streak;
    let is_last_chance = streak.idle > 0 && streak.idle == idle_turns_allowed(state, exchange);
    (is_last_chance && !streak.nudged).then(|| WatchdogVerdict::Nudge(id.clone()))
}

fn has_passed(state: &State, deadline: Option<Time>) -> bool {
    deadline.is_some_and(|deadline| state.now >= deadline)
}

fn ran_too_long(state: &State, task: &Task) -> Option<Breach> {
    if !has_passed(state, limits::solo_deadline(state, task)) {
        return None;
    }
    let what = match task.open.as_ref()?.effect.command() {
        Some(command) => format!("`{}`", headline(&command.line, 80)),
        None => "a model call".to_owned(),
    };
    let limit = duration(state.settings.watchdog.solo_limit_s.saturating_mul(1000));
    Some(Breach {
        rule: Rule::Solo,
        evidence: format!("{what} in {} ran for {limit}", task.id()),
    })
}

fn out_of_leeway(state: &State, task: &Task, exchange: &Exchange) -> Option<Breach> {
    let streak = &exchange.streak;
    let leeway = limits::leeway(state, task);
    let has_no_time = leeway.answering_ms == 0 && !streak.turns.is_empty();
    if has_passed(state, limits::exchange_deadline(state, task))
        || (task.is_about_to_call() && has_no_time)
    {
        let limit = duration(limits::time_limit_ms(state, exchange));
        return Some(Breach {
            rule: Rule::ExchangeTime,
            evidence: format!(
                "{limit} of answering in {} brought no progress",
                all_turns(streak)
            ),
        });
    }
    let token_limit = limits::allowance_of_turns(exchange, state.settings.watchdog.max_tokens);
    if task.is_about_to_call() && streak.tokens >= token_limit {
        return Some(Breach {
            rule: Rule::ExchangeTokens,
            evidence: format!(
                "{} tokens in {} brought no progress",
                streak.tokens,
                all_turns(streak)
            ),
        });
    }
    (task.is_about_to_call() && leeway.turns == 0).then(|| Breach {
        rule: Rule::ExchangeTurns,
        evidence: format!("{} brought no progress", all_turns(streak)),
    })
}

fn same_failure(exchange: &Exchange) -> Option<Breach> {
    let limit = allowance(exchange, SAME_FAILURE_TREES);
    let mut failures = exchange.streak.failures.values();
    let failure = failures.find(|failure| failure.trees.len() as u64 >= limit)?;
    let evidence = format!(
        "{} on {} ({}), in {}",
        failure.summary,
        count(failure.trees.len(), "different tree"),
        list(failure.trees.iter().map(|tree| format!("{tree:.8}"))),
        all_turns(&exchange.streak)
    );
    Some(Breach {
        rule: Rule::SameFailure,
        evidence,
    })
}

fn same_tree(streak: &Streak) -> Option<Breach> {
    let mut returns = streak.returns.iter();
    let (tree, _) = returns.find(|(_, times)| **times >= RETURNS_TO_A_TREE)?;
    let evidence = format!(
        "the work came back to tree {tree:.8} {RETURNS_TO_A_TREE} times, in {}",
        all_turns(streak)
    );
    Some(Breach {
        rule: Rule::SameTree,
        evidence,
    })
}

fn idle_turns_allowed(state: &State, exchange: &Exchange) -> usize {
    allowance(exchange, state.settings.watchdog.catch_budget.into()) as usize
}

fn too_many_idle_turns(state: &State, task: &Task, exchange: &Exchange) -> Option<Breach> {
    let streak = &exchange.streak;
    if streak.idle <= idle_turns_allowed(state, exchange) {
        return None;
    }
    let idle = &streak.turns[streak.turns.len() - streak.idle..];
    let mut evidence = format!(
        "{} in a row ({}) brought no progress, no evidence and no new tree beyond {:.10}",
        count(idle.len(), "idle turn"),
        who_and_where(idle),
        state.tree_of(task)
    );
    if let Some(failure) = &exchange.last_failure {
        evidence += &format!("; still {failure}");
    }
    Some(Breach {
        rule: Rule::IdleTurns,
        evidence,
    })
}

/// A recovery needs a failure that no earlier one has met, and there is a limit on them all.
fn on_failed_stage(state: &State, stage: &StageState) -> Option<WatchdogVerdict> {
    let id = stage.exchange.as_ref()?;
    let recoveries = &state.exchanges.get(id)?.recoveries;
    let name = &stage.spec.id;
    let tree = &state.tree;
    let reason = headline(stage.ending.as_ref()?.reason(), 160);
    let trigger = RecoveryTrigger::new(stage, tree);
    let breach = if recoveries
        .iter()
        .any(|earlier| is_same_trigger(earlier, &trigger))
    {
        Breach {
            rule: Rule::NoTrigger,
            evidence: format!(
                "{name} failed again in the same way on tree {tree:.10}, \
                 with no word from the owner: {reason}"
            ),
        }
    } else if recoveries.len() >= state.settings.recovery.max_per_stage as usize {
        let times = count(recoveries.len(), "time");
        Breach {
            rule: Rule::Inflation,
            evidence: format!(
                "the chief recast {times} and {name} still fails on tree {tree:.10}: {reason}"
            ),
        }
    } else {
        return None;
    };
    Some(trip(state, id, breach, Remedy::Abandon))
}

fn is_same_trigger(one: &RecoveryTrigger, other: &RecoveryTrigger) -> bool {
    let says_the_same = |one: &str, other: &str| fingerprint("", one) == fingerprint("", other);
    one.tree == other.tree
        && says_the_same(&one.reason, &other.reason)
        && says_the_same(&one.last_failure, &other.last_failure)
}

fn scan(state: &State) -> Option<WatchdogVerdict> {
    if state.now < limits::next_scan(state) {
        return None;
    }
    let never_started = state.stages.ready().filter(|stage| stage.ending.is_none());
    let unheard = state.owner_input.unheard();
    Some(WatchdogVerdict::Overdue {
        stages: never_started.map(|stage| stage.spec.id.clone()).collect(),
        owner_input: unheard.map(|input| input.text.clone()).collect(),
    })
}

fn trip(state: &State, exchange: &ExchangeId, breach: Breach, remedy: Remedy) -> WatchdogVerdict {
    WatchdogVerdict::Trip(Trip {
        exchange: exchange.clone(),
        rule: breach.rule,
        evidence: breach.evidence.into(),
        remedy: match state.settings.watchdog.stop_mode {
            Strictness::Soft => remedy,
            Strictness::Hard => Remedy::Halt,
        },
    })
}

fn all_turns(streak: &Streak) -> String {
    let turns = &streak.turns;
    format!("{} ({})", count(turns.len(), "turn"), who_and_where(turns))
}

/// Names turns by their agents and their places in the log.
fn who_and_where(turns: &[TurnMark]) -> String {
    const MOST_LISTED: usize = 5;
    let agents: BTreeSet<_> = turns.iter().map(|turn| &turn.agent).collect();
    let events = match turns {
        [first, .., last] if turns.len() > MOST_LISTED => format!("{} to {}", first.seq, last.seq),
        _ => list(turns.iter().map(|turn| turn.seq)),
    };
    format!("by {}, at events {events}", list(agents))
}
