//! The backlog with its live runs' present figures, and the project's other runs.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::cache::Monitor;
use super::overview::{RunList, RunOverview};
use crate::actors::now;
use crate::app::error::CommandError;
use crate::app::ledger::Ledger;
use crate::app::lookup::all_runs;
use crate::app::queries::providers::{DefaultModel, default_model};
use crate::app::runs::worktree::owners_place;
use crate::events::backlog::{Amount, NightEnd};
use crate::events::{Money, RunId};
use crate::kernel::backlog::{Item, ItemStatus, Night};
use crate::projections::views::backlog::ItemView;
use crate::workspace::git::Repo;
use crate::workspace::paths::RunDir;

/// Every item, and the night.
#[derive(Default, Serialize, JsonSchema)]
pub struct Morning {
    /// Those that need the owner first. Within a status, they are in the order of their turns.
    pub items: Vec<MorningItem>,
    /// `None` before the first.
    pub night: Option<NightView>,
}

/// An item, whose `tokens`, `cost` and `requirements` are those of this moment.
#[derive(Serialize, JsonSchema)]
pub struct MorningItem {
    #[serde(flatten)]
    pub item: ItemView,
    /// Its run, while a process is working on that.
    pub live: Option<RunOverview>,
}

/// The latest night. Money is in dollars, and what it has spent counts the live runs.
#[derive(Serialize, JsonSchema)]
pub struct NightView {
    pub is_at_work: bool,
    /// `None` while it is at work, and after a crash.
    pub end: Option<NightEnd>,
    pub jobs: u32,
    pub tokens: u64,
    pub max_tokens: Option<u64>,
    pub cost: f64,
    pub max_cost: Option<f64>,
    /// Whether `cost` leaves out a model with no known price.
    pub has_unpriced_calls: bool,
    pub time_s: u64,
    pub max_time_s: Option<u64>,
}

/// Which runs to list.
#[derive(Clone, Copy, PartialEq)]
pub enum RunKinds {
    All,
    OutsideBacklog,
}

/// What a newcomer must know before the first run.
#[derive(Serialize, JsonSchema)]
pub struct Setup {
    /// Whether there is a branch with a commit, which items and worktrees need.
    pub can_have_backlog: bool,
    /// The provider and model that a run would use. With none, it is a dry run.
    pub model: Option<String>,
    /// What is wrong with the settings.
    pub error: Option<CommandError>,
}

impl MorningItem {
    /// Whether it has begun, and waits for a night to take it up again.
    pub fn is_paused(&self) -> bool {
        self.item.status == ItemStatus::Running && self.item.can_start
    }

    /// A live item's question or command waits for the owner as much as a blocked item does.
    pub fn needs_owner(&self) -> bool {
        self.item.status == ItemStatus::NeedsYou
            || self.live.as_ref().is_some_and(RunOverview::waits_for_owner)
    }
}

/// An item as the backlog's log has it, with what it takes to bring that up to date.
pub(super) struct Reported {
    view: ItemView,
    pub run: Option<RunDir>,
    is_started: bool,
    /// Whether it was started by a night that has since crashed.
    is_orphaned: bool,
    spent: Amount,
    spent_by_run: Amount,
}

impl Reported {
    pub fn of(ledger: &Ledger, item: &Item) -> Self {
        Self {
            view: ItemView::of(&ledger.backlog, item),
            run: item
                .run()
                .and_then(|run| ledger.runs.project(run).worktree_run()),
            is_started: item.grant.is_some(),
            is_orphaned: item.grant.is_some() && !ledger.is_at_work(),
            spent: item.spent,
            spent_by_run: item.spent_by_run(),
        }
    }
}

impl Monitor {
    pub fn morning(&self) -> Result<Morning> {
        let found = self.with_ledger(|ledger| {
            let ledger = ledger?;
            let items = ledger.backlog.items().iter();
            let items = Vec::from_iter(items.map(|item| Reported::of(ledger, item)));
            Some((items, ledger.backlog.night.clone(), ledger.is_at_work()))
        })?;
        let Some((reported, mut night, is_at_work)) = found else {
            return Ok(Morning::default());
        };
        let mut items = Vec::new();
        for item in reported {
            let (item, unreported) = self.bring_up_to_date(item);
            items.push(item);
            if let Some(night) = &mut night {
                night.spent = night.spent + unreported;
            }
        }
        items.sort_by_key(|entry| {
            let item = &entry.item;
            (
                !entry.needs_owner(),
                item.status,
                entry.is_paused(),
                item.place,
            )
        });
        let has_unpriced_calls = items.iter().any(|entry| entry.item.cost.is_none());
        let night = night.map(|night| NightView::of(&night, is_at_work, has_unpriced_calls));
        Ok(Morning { items, night })
    }

    /// Reads the backlog and the newest run, so that a first question about them need not wait.
    /// That question meets any error again.
    pub fn read_ahead(&self) {
        let _ = self.morning();
        let _ = self.runs(None, 1, RunKinds::All);
    }

    /// Also returns what the item's run has spent since it last reported.
    pub(super) fn bring_up_to_date(&self, reported: Reported) -> (MorningItem, Amount) {
        let mut item = reported.view;
        item.can_start |= reported.is_orphaned;
        let started = reported
            .run
            .filter(|run| reported.is_started && run.log().exists());
        let Some(run) = started.map(|run| self.overview(&run)) else {
            return (MorningItem { item, live: None }, Amount::default());
        };
        let unreported = Amount::from_fn(|resource| {
            run.spent
                .of(resource)
                .saturating_sub(reported.spent_by_run.of(resource))
        });
        let spent = reported.spent + unreported;
        item.tokens = spent.tokens;
        item.cost = run.cost.map(|_| spent.cost().dollars());
        item.requirements.clone_from(&run.requirements);
        let live = Some(run).filter(|run| run.is_live);
        item.can_start &= live.is_none();
        (MorningItem { item, live }, unreported)
    }

    /// Up to `limit` of the runs that are older than `before`.
    pub fn runs(&self, before: Option<&RunId>, limit: usize, kinds: RunKinds) -> Result<RunList> {
        let mut runs = all_runs(&self.project)?;
        runs.retain(|run| kinds == RunKinds::All || run.id().item().is_none());
        runs.retain(|run| before.is_none_or(|before| run.id() < before));
        let newest = runs.iter().rev().take(limit);
        Ok(RunList {
            runs: newest.map(|run| self.overview(run)).collect(),
            older: runs.len().saturating_sub(limit),
        })
    }

    pub fn setup(&self) -> Setup {
        let project = &self.project;
        let model = default_model(project, &[]);
        let place = Repo::open(project.root()).and_then(|repo| owners_place(project, &repo));
        Setup {
            can_have_backlog: matches!(place, Ok(Some((Some(_), _)))),
            error: model.as_ref().err().map(CommandError::from),
            model: match model {
                Ok(DefaultModel::Model { provider, name }) => Some(format!("{provider}/{name}")),
                Ok(DefaultModel::DryRun) | Err(_) => None,
            },
        }
    }
}

impl NightView {
    fn of(night: &Night, is_at_work: bool, has_unpriced_calls: bool) -> Self {
        let is_running = is_at_work && night.end.is_none();
        let since_ms = if is_running {
            now().ms_since(night.alive_at)
        } else {
            0
        };
        let rules = &night.rules;
        Self {
            is_at_work,
            end: night.end,
            jobs: rules.jobs,
            tokens: night.spent.tokens,
            max_tokens: rules.budget.tokens,
            cost: night.spent.cost().dollars(),
            max_cost: rules.budget.money.map(|money| Money(money).dollars()),
            has_unpriced_calls,
            time_s: (night.active_ms + since_ms) / 1000,
            max_time_s: rules.max_time_s,
        }
    }
}
