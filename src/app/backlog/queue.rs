//! Changing the order in which items take their turns.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::app::ledger::{self, Ledger};
use crate::app::project::Project;
use crate::error::usage;
use crate::events::ItemNumber;
use crate::events::backlog::{BacklogEvent, ItemEvent};
use crate::kernel::backlog::Night;

/// Where in the queue an item is to go.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    First,
    Last,
    Before(ItemNumber),
}

pub fn move_item(project: &Project, number: ItemNumber, to: Place) -> Result<String> {
    Ledger::open(&project.dir)?.change(|backlog| {
        ledger::item(backlog, number)?;
        let before = match to {
            Place::First => backlog.queue().first().map(|first| first.number),
            Place::Last => None,
            Place::Before(other) => Some(ledger::item(backlog, other)?.number),
        };
        Ok(vec![BacklogEvent::Item(
            number,
            ItemEvent::Moved { before },
        )])
    })?;
    Ok(match to {
        Place::First => format!("Item {number} is first."),
        Place::Last => format!("Item {number} is last."),
        Place::Before(other) => format!("Item {number} is just before item {other}."),
    })
}

/// Has the night that is at work take these items next.
pub fn call_up(ledger: &mut Ledger, numbers: &[ItemNumber]) -> Result<String> {
    ledger.change(|backlog| {
        let is_ending = |night: &Night| night.is_winding_down || night.end.is_some();
        if backlog.night.as_ref().is_none_or(is_ending) {
            return Err(usage(
                "the night is just beginning or ending",
                "try again in a moment",
            ));
        }
        let mut events = Vec::new();
        // Each goes to the front, so the first must go last.
        for number in numbers.iter().rev() {
            let stand = backlog.stand_of(ledger::item(backlog, *number)?);
            if !stand.can_be_started() {
                return Err(usage(
                    format!("item {number} is {}", stand.status().name()),
                    format!("`clk backlog show {number}` says how it stands"),
                ));
            }
            events.push(BacklogEvent::Item(*number, ItemEvent::CalledUp));
        }
        Ok(events)
    })?;
    let lines = numbers
        .iter()
        .map(|number| format!("Item {number} goes on as soon as a job is free.\n"));
    Ok(lines.collect())
}
