//! Sharing a night's budget out among its runs.
//!
//! Each run gets a grant as its own hard limit, and the log has the grant before the run starts. So
//! the runs together cannot pass the budget, whichever process dies.

use super::fold::{Backlog, Night};
use super::item::Item;
use crate::events::backlog::{Amount, Limits, Resource};

/// A smaller grant would cut a model's replies short. In tokens, and in millionths of a dollar.
const SMALLEST_SHARE: Amount = Amount {
    tokens: 200_000,
    money: 1_000_000,
};

/// What is left of a night's budget, at one moment.
pub struct Purse<'a> {
    backlog: &'a Backlog,
    /// Neither spent nor granted.
    free: Limits,
    live: u32,
    jobs: u32,
    /// What an item should be given, to go by the dearest so far.
    usual: Amount,
}

impl<'a> Purse<'a> {
    pub fn new(backlog: &'a Backlog, night: &Night) -> Self {
        let mut purse = Self {
            backlog,
            free: night.rules.budget.less(night.spent),
            live: 0,
            jobs: night.rules.jobs,
            usual: SMALLEST_SHARE,
        };
        for item in backlog.items() {
            if let Some(grant) = item.grant {
                purse.free = purse
                    .free
                    .less(Amount::from_fn(|resource| grant.of(resource).unwrap_or(0)));
                purse.live += 1;
            }
            if item.fate.is_none() {
                let ample = item.spent + item.spent;
                purse.usual =
                    Amount::from_fn(|resource| purse.usual.of(resource).max(ample.of(resource)));
            }
        }
        purse
    }

    pub fn has_live_runs(&self) -> bool {
        self.live > 0
    }

    pub fn has_free_job(&self) -> bool {
        self.live < self.jobs
    }

    /// For an item that is to begin or go on. Beside others it gets enough to finish, or nothing.
    pub fn grant(&self, item: &Item) -> Option<Limits> {
        let wanted = self.share(self.usual).within(self.backlog.room_of(item));
        let grant = wanted.within(self.free);
        let is_enough = grant == wanted || !self.has_live_runs();
        let is_empty = [self.free.tokens, self.free.money].contains(&Some(0));
        (is_enough && !is_empty).then_some(grant)
    }

    /// For an item that has run short of `resource`. `None` unless that is more than it had left.
    pub fn top_up(&self, item: &Item, resource: Resource) -> Option<Limits> {
        let had = item.spent + Amount::from_fn(|resource| item.unspent.of(resource).unwrap_or(0));
        let grant = self
            .share(self.usual + had)
            .within(self.backlog.room_of(item))
            .within(self.free);
        let is_more = grant
            .of(resource)
            .is_none_or(|granted| Some(granted) > item.unspent.of(resource));
        is_more.then_some(grant)
    }

    /// An equal part for each free job, and at least `needed`.
    fn share(&self, needed: Amount) -> Limits {
        let free_jobs = u64::from(self.jobs.saturating_sub(self.live).max(1));
        Limits::from_fn(|resource| {
            Some((self.free.of(resource)? / free_jobs).max(needed.of(resource)))
        })
    }
}
