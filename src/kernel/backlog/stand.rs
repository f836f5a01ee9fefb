//! How an item stands: whether it can go on, and if not, what it waits for.

use schemars::JsonSchema;
use serde::Serialize;
use strum::IntoStaticStr;

use super::fold::Backlog;
use super::item::{Fate, Item};
use crate::events::backlog::{Limits, Resource, RunReport};
use crate::events::{ItemNumber, Status};

/// How often a run may crash under one night's process. Any other setback rests it at once.
const MAX_CRASHES: u32 = 3;

/// Where an item is. [`ItemStatus`] is the owner's coarser word for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stand {
    /// It comes after this item, which is not ready.
    After(ItemNumber),
    /// It needs a run: its first, or one in place of its last.
    ToBegin,
    ToResume,
    /// Its run needs more of this than the night had granted it.
    ShortOf(Resource),
    Live,
    /// It was cut short, and goes on under the night's next process.
    Resting,
    /// Its process gave an error, and is tried again by the night's next.
    Broken,
    Ready,
    /// An agent has given up, or has asked the owner.
    Asking,
    /// An item that it comes after has changed.
    InDoubt,
    Failed,
    Accepted,
    Rejected,
}

/// The status that `clk backlog list` gives an item. docs/backlog.md defines each.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ItemStatus {
    NeedsYou,
    Ready,
    Failed,
    Running,
    Waiting,
    Accepted,
    Rejected,
}

impl ItemStatus {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_open(self) -> bool {
        !matches!(self, Self::Accepted | Self::Rejected)
    }
}

impl Stand {
    /// Whether it lacks only its turn in a night.
    pub fn can_be_started(self) -> bool {
        matches!(
            self,
            Self::After(_)
                | Self::ToBegin
                | Self::ToResume
                | Self::ShortOf(_)
                | Self::Resting
                | Self::Broken
        )
    }

    pub fn status(self) -> ItemStatus {
        match self {
            Self::After(_) | Self::ToBegin => ItemStatus::Waiting,
            Self::ToResume | Self::ShortOf(_) | Self::Live | Self::Resting => ItemStatus::Running,
            Self::Ready => ItemStatus::Ready,
            Self::Asking | Self::InDoubt => ItemStatus::NeedsYou,
            Self::Broken | Self::Failed => ItemStatus::Failed,
            Self::Accepted => ItemStatus::Accepted,
            Self::Rejected => ItemStatus::Rejected,
        }
    }
}

impl Backlog {
    pub fn stand_of(&self, item: &Item) -> Stand {
        let stand = self.own_stand(item);
        if stand != Stand::ToBegin {
            return stand;
        }
        let holds_it_up = |earlier: &&Item| {
            !matches!(
                self.own_stand(earlier),
                Stand::Ready | Stand::Accepted | Stand::Rejected
            )
        };
        let mut direct = item
            .spec
            .after
            .iter()
            .filter_map(|number| self.item(*number));
        // Those further back are looked up only then, since a long chain has many.
        let holder = direct
            .find(holds_it_up)
            .or_else(|| self.before(item).into_iter().find(holds_it_up));
        holder.map_or(Stand::ToBegin, |earlier| Stand::After(earlier.number))
    }

    fn own_stand(&self, item: &Item) -> Stand {
        match item.fate {
            _ if item.grant.is_some() => return Stand::Live,
            Some(Fate::Accepted(_)) => return Stand::Accepted,
            Some(Fate::Rejected) => return Stand::Rejected,
            None if item.doubt.is_some() => return Stand::InDoubt,
            None => {}
        }
        let Some(report) = item.report.as_ref().filter(|_| item.rebuild.is_none()) else {
            return Stand::ToBegin;
        };
        let is_rested = match report.status {
            _ if report.error.is_some() && item.setbacks > 0 => return Stand::Broken,
            None => item.setbacks >= MAX_CRASHES,
            Some(Status::Stopped | Status::Interrupted) => item.setbacks > 0,
            Some(_) => false,
        };
        if is_rested {
            return Stand::Resting;
        }
        if !item.has_begun() {
            return Stand::ToBegin;
        }
        self.stand_by_report(item, report)
    }

    fn stand_by_report(&self, item: &Item, report: &RunReport) -> Stand {
        let has_news = item.words_heard < item.words.len();
        match (report.status, report.lacked) {
            (Some(Status::BudgetSpent), Some(resource)) if self.is_at_cap(item, resource) => {
                Stand::Failed
            }
            (Some(Status::BudgetSpent), Some(resource)) => Stand::ShortOf(resource),
            _ if has_news => Stand::ToResume,
            (None | Some(Status::Stopped | Status::Interrupted | Status::Planned), _) => {
                Stand::ToResume
            }
            (Some(Status::Done), _) => Stand::Ready,
            _ if !report.questions.is_empty() => Stand::Asking,
            _ => Stand::Failed,
        }
    }

    /// What the item's own cap and the night's cap on each item leave it.
    pub(super) fn room_of(&self, item: &Item) -> Limits {
        let of_night = self.night.as_ref().map(|night| night.rules.item_cap);
        item.spec
            .settings
            .cap
            .within(of_night.unwrap_or_default())
            .less(item.spent)
    }

    /// Whether its caps leave it no more than it had when it ran short.
    fn is_at_cap(&self, item: &Item, resource: Resource) -> bool {
        let room = self.room_of(item).of(resource);
        room.is_some_and(|room| room <= item.unspent.of(resource).unwrap_or(0))
    }
}
