//! What a night does next.

use std::collections::BTreeSet;

use super::fold::{Backlog, Night};
use super::item::Item;
use super::purse::Purse;
use super::stand::Stand;
use crate::events::backlog::{BacklogEvent, ItemEvent, Limits, NightEnd};
use crate::events::{RunId, Status, Time};

/// After so many interrupted runs in a row, the cause is the machine's, and would meet every item.
const MAX_INTERRUPTIONS: u32 = 3;

/// The night's next step.
#[derive(Debug, PartialEq)]
pub enum NightMove {
    /// Log this start, and then carry it out.
    Start(BacklogEvent),
    /// For a run to report.
    Wait,
    /// The time is up: stop the live runs.
    CallOff,
    End(NightEnd),
}

pub fn next_move(backlog: &Backlog, night: &Night, now: Time) -> NightMove {
    let purse = Purse::new(backlog, night);
    let (stands, left_out) = stands_in_turn(backlog, night);
    let due = most_due(&stands);
    let is_out_of_time = night.is_out_of_time(now);
    let may_start = purse.has_free_job()
        && !is_out_of_time
        && !night.is_winding_down
        && night.interruptions < MAX_INTERRUPTIONS;
    if may_start && let Some(start) = first_affordable(&due, &purse, now) {
        return NightMove::Start(start);
    }
    if purse.has_live_runs() {
        return if is_out_of_time {
            NightMove::CallOff
        } else {
            NightMove::Wait
        };
    }

    let resting = || stands.iter().filter(|(_, stand)| *stand == Stand::Resting);
    let was_stopped = |item: &Item| {
        item.report.as_ref().and_then(|report| report.status) == Some(Status::Stopped)
    };
    NightMove::End(if due.is_empty() && resting().next().is_none() {
        // A night that has finished forgets its budget, which the others are still to be held to.
        if left_out.iter().any(|(_, stand)| stand.can_be_started()) {
            NightEnd::PartFinished
        } else {
            NightEnd::Finished
        }
    } else if night.is_winding_down {
        NightEnd::Stopped
    } else if is_out_of_time || (!due.is_empty() && night.interruptions < MAX_INTERRUPTIONS) {
        NightEnd::BudgetSpent
    } else if due.is_empty() && resting().all(|(item, _)| was_stopped(item)) {
        NightEnd::Stopped
    } else {
        NightEnd::Interrupted
    })
}

type Stands<'a> = Vec<(&'a Item, Stand)>;

/// The items that the night is for, and then the others.
fn stands_in_turn<'a>(backlog: &'a Backlog, night: &Night) -> (Stands<'a>, Stands<'a>) {
    let mut wanted = BTreeSet::new();
    for named in night.rules.only.iter().filter_map(|n| backlog.item(*n)) {
        wanted.insert(named.number);
        wanted.extend(backlog.before(named).iter().map(|earlier| earlier.number));
    }
    let queue = backlog.queue().into_iter();
    queue
        .map(|item| (item, backlog.stand_of(item)))
        .partition(|(item, _)| wanted.is_empty() || wanted.contains(&item.number))
}

/// The items that could go on. While any that has begun is among them, none is that has not: the
/// budget goes to finishing.
fn most_due<'a>(stands: &[(&'a Item, Stand)]) -> Stands<'a> {
    let those = |is_wanted: fn(Stand) -> bool| {
        Vec::from_iter(
            stands
                .iter()
                .copied()
                .filter(|(_, stand)| is_wanted(*stand)),
        )
    };
    let begun = those(|stand| matches!(stand, Stand::ToResume | Stand::ShortOf(_)));
    if begun.is_empty() {
        those(|stand| stand == Stand::ToBegin)
    } else {
        begun
    }
}

fn first_affordable(due: &[(&Item, Stand)], purse: &Purse, now: Time) -> Option<BacklogEvent> {
    due.iter().find_map(|(item, stand)| {
        let grant = match stand {
            Stand::ShortOf(resource) => purse.top_up(item, *resource),
            _ => purse.grant(item),
        };
        Some(start(item, grant?, now))
    })
}

fn start(item: &Item, grant: Limits, now: Time) -> BacklogEvent {
    let present = item.run().filter(|_| item.rebuild.is_none());
    let run = present
        .cloned()
        .unwrap_or_else(|| RunId::beginning(now, Some(item.number)));
    BacklogEvent::Item(item.number, ItemEvent::Started { run, grant })
}
