//! The backlog's state, and how each event changes it.

use std::collections::{BTreeMap, BTreeSet};

use super::item::{Item, is_setback};
use crate::events::backlog::{
    Amount, BacklogEvent, Entry, ItemEvent, NightEnd, NightRules, RunReport,
};
use crate::events::{ItemNumber, ProviderName, Status, Time};

/// All that a backlog's log says. It is made only by [`Backlog::apply`].
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    items: Vec<Item>,
    /// The latest, finished or not.
    pub night: Option<Night>,
    /// The providers that a run has found at their usage limit, and until when.
    pub limited: BTreeMap<ProviderName, Time>,
    /// The accepted items, in the order in which they were.
    pub accepted: Vec<ItemNumber>,
    /// How many events it is the fold of.
    pub length: u64,
}

/// One budget's worth of work, however many processes it takes.
#[derive(Clone, Debug, Default)]
pub struct Night {
    pub rules: NightRules,

    /// As far as the runs have reported.
    pub spent: Amount,
    /// How long it had been at work at `alive_at`.
    pub active_ms: u64,
    pub alive_at: Time,
    pub is_winding_down: bool,
    /// How many runs in a row were interrupted, or could not begin.
    pub interruptions: u32,
    /// `None` while it is at work, or has crashed.
    pub end: Option<NightEnd>,
}

impl Night {
    pub fn is_finished(&self) -> bool {
        self.end == Some(NightEnd::Finished)
    }

    pub fn is_out_of_time(&self, now: Time) -> bool {
        let active_ms = self.active_ms + now.ms_since(self.alive_at);
        self.rules
            .max_time_s
            .is_some_and(|limit_s| active_ms / 1000 >= limit_s)
    }

    fn pass_time(&mut self, now: Time) {
        self.active_ms += now.ms_since(self.alive_at);
        self.alive_at = now;
    }

    fn record_report(&mut self, report: &RunReport, spent: Amount) {
        self.spent = self.spent + spent;
        if report.error.is_some() || report.status == Some(Status::Interrupted) {
            self.interruptions += 1;
        } else if !is_setback(report) {
            self.interruptions = 0;
        }
    }
}

impl Backlog {
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// The items in the order in which they take their turns.
    pub fn queue(&self) -> Vec<&Item> {
        let mut queue = Vec::from_iter(&self.items);
        queue.sort_by_key(|item| item.place);
        queue
    }

    pub fn item(&self, number: ItemNumber) -> Option<&Item> {
        self.items.get((number.0 as usize).checked_sub(1)?)
    }

    fn item_mut(&mut self, number: ItemNumber) -> Option<&mut Item> {
        self.items.get_mut((number.0 as usize).checked_sub(1)?)
    }

    /// The number that the next item will get.
    pub fn next_number(&self) -> ItemNumber {
        ItemNumber(self.items.len() as u32 + 1)
    }

    /// The items that `item` comes after, directly or through others, in the order of their numbers.
    pub fn before(&self, item: &Item) -> Vec<&Item> {
        let mut found = BTreeSet::from_iter(item.spec.after.iter().copied());
        let mut before = Vec::new();
        while let Some(earlier) = found.pop_last().and_then(|number| self.item(number)) {
            found.extend(&earlier.spec.after);
            before.push(earlier);
        }
        before.reverse();
        before
    }

    pub fn apply(&mut self, Entry { at, event }: &Entry) {
        self.length += 1;
        match event {
            BacklogEvent::Added(spec) => {
                self.items.push(Item::new(self.next_number(), spec.clone()))
            }
            BacklogEvent::NightBegan(rules) => {
                self.night = Some(Night::default());
                self.take_night_up(rules, *at);
            }
            BacklogEvent::NightResumed(rules) => self.take_night_up(rules, *at),
            BacklogEvent::StillAtWork => self.with_night(|night| night.pass_time(*at)),
            BacklogEvent::WindDownOrdered => self.with_night(|night| night.is_winding_down = true),
            BacklogEvent::NightEnded(end) => self.with_night(|night| {
                night.pass_time(*at);
                night.end = Some(*end);
            }),
            BacklogEvent::Item(number, event) => self.apply_to_item(*number, event),
        }
    }

    fn with_night(&mut self, change: impl FnOnce(&mut Night)) {
        if let Some(night) = &mut self.night {
            change(night);
        }
    }

    fn take_night_up(&mut self, rules: &NightRules, now: Time) {
        let night = self.night.get_or_insert_default();
        night.rules = rules.clone();
        night.alive_at = now;
        night.is_winding_down = false;
        night.interruptions = 0;
        night.end = None;
        for item in &mut self.items {
            item.setbacks = 0;
        }
    }

    fn apply_to_item(&mut self, number: ItemNumber, event: &ItemEvent) {
        let Some(item) = self.item(number) else {
            return;
        };
        match event {
            ItemEvent::Reported(report) => {
                let spent = item.spent_until(report);
                self.with_night(|night| night.record_report(report, spent));
                self.limited.extend(report.limited.iter().cloned());
            }
            ItemEvent::Moved { before } => self.move_item(number, *before),
            ItemEvent::CalledUp => self.call_up(number),
            ItemEvent::Accepted(_) => self.accepted.push(number),
            ItemEvent::Rejected => self.cast_doubt(number, "was rejected", |_| true),
            ItemEvent::SentBack { .. } | ItemEvent::Reviewed { .. } => {
                self.cast_doubt(number, "was sent back", |later| {
                    later.run().is_some() && later.rebuild.is_none()
                });
            }
            _ => {}
        }
        if let Some(item) = self.item_mut(number) {
            item.apply(event);
        }
    }

    fn move_item(&mut self, moved: ItemNumber, before: Option<ItemNumber>) {
        if before == Some(moved) {
            return;
        }
        let mut queue = Vec::from_iter(self.queue().iter().map(|item| item.number));
        queue.retain(|number| *number != moved);
        let place = queue.iter().position(|number| Some(*number) == before);
        queue.insert(place.unwrap_or(queue.len()), moved);
        for (place, number) in queue.into_iter().enumerate() {
            if let Some(item) = self.item_mut(number) {
                item.place = place;
            }
        }
    }

    fn call_up(&mut self, number: ItemNumber) {
        let first = self.queue().first().map(|item| item.number);
        self.move_item(number, first);
        self.with_night(|night| {
            if !night.rules.only.is_empty() {
                night.rules.only.push(number);
            }
        });
    }

    /// On the open items that come after `changed`, as far as they are `concerned`.
    fn cast_doubt(
        &mut self,
        changed: ItemNumber,
        what_happened: &str,
        concerned: impl Fn(&Item) -> bool,
    ) {
        let mut affected = BTreeSet::from([changed]);
        for later in &mut self.items {
            if later.fate.is_some()
                || !later
                    .spec
                    .after
                    .iter()
                    .any(|earlier| affected.contains(earlier))
            {
                continue;
            }
            affected.insert(later.number);
            if concerned(later) {
                later.doubt =
                    Some(format!("item {changed}, which it comes after, {what_happened}").into());
            } else if later.run().is_none() {
                // The earlier item may have been taken up again after its rejection.
                later.doubt = None;
            }
        }
    }
}
