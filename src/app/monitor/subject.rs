//! The item or run that a name stands for, and what can be done to it now.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::cache::Monitor;
use super::morning::{MorningItem, Reported};
use super::overview::RunOverview;
use super::reader::RunReader;
use crate::app::ledger::Ledger;
use crate::app::lookup::{all_runs, locate};
use crate::app::project::LAST_RUN;
use crate::events::{ItemNumber, Job, RunId, Status};
use crate::kernel::backlog::{Backlog, Item, ItemStatus};
use crate::workspace::paths::RunDir;

/// The error of asking for something that is not there.
#[derive(Debug, thiserror::Error)]
#[error("there is no {0}")]
pub struct NotFound(pub String);

/// An item, a run, or an item with its present run.
#[derive(Serialize, JsonSchema)]
pub struct Subject {
    pub item: Option<MorningItem>,
    /// `None` for an item that has not begun.
    pub run: Option<RunOverview>,
    pub can: Abilities,
    pub neighbours: Neighbours,
    #[serde(skip)]
    pub dir: Option<RunDir>,
}

/// The open items that an item is tied to.
#[derive(Default, Serialize, JsonSchema)]
pub struct Neighbours {
    /// Those on whose work it is built, which must land with it.
    pub earlier: Vec<ItemNumber>,
    /// Those that are built on its own.
    pub later: Vec<ItemNumber>,
}

/// The commands that apply to a [`Subject`] as it stands. Each checks again for itself.
#[derive(Default, Serialize, JsonSchema)]
pub struct Abilities {
    pub accept: bool,
    pub reject: bool,
    pub publish: bool,
    pub redo: bool,
    pub start: bool,
    pub say: bool,
    pub stop: bool,
    pub resume: bool,
    pub verify: bool,
}

impl Subject {
    /// Its item's id, or else its run's.
    pub fn name(&self) -> String {
        let of_item = self.item_number().map(|item| item.to_string());
        of_item
            .or(self.dir.as_ref().map(|dir| dir.id().to_string()))
            .unwrap_or_default()
    }

    pub fn item_number(&self) -> Option<ItemNumber> {
        self.item.as_ref().map(|entry| entry.item.id)
    }

    pub fn require_run(&self) -> Result<&RunDir> {
        let none = || NotFound("run of that item yet".to_owned());
        Ok(self.dir.as_ref().ok_or_else(none)?)
    }
}

impl Monitor {
    /// `name` is an item's id, a run's whole id, or `last`. It is never taken for a path.
    pub fn subject(&self, name: &str) -> Result<Subject> {
        let (item, dir) = match name.parse() {
            Ok(number) => {
                let item = self.reported(number)?;
                let item = item.ok_or_else(|| NotFound(format!("item {number}")))?;
                let dir = item.run.clone().filter(|run| run.log().exists());
                (Some(item), dir)
            }
            Err(_) => {
                let dir = self.run_named(name)?;
                let item = dir
                    .id()
                    .item()
                    .map(|number| self.reported(number))
                    .transpose()?;
                let is_present =
                    |item: &Reported| item.run.as_ref().is_some_and(|run| run.id() == dir.id());
                (item.flatten().filter(is_present), Some(dir))
            }
        };
        let item = item.map(|item| self.bring_up_to_date(item).0);
        let mut can = Abilities::default();
        let run = dir.as_ref().map(|dir| {
            self.with_run(dir, |reader| {
                can = Abilities::of_run(reader);
                RunOverview::of(reader)
            })
        });
        let mut neighbours = Neighbours::default();
        if let Some(item) = &item {
            can = can.for_item(item);
            let of = |ledger: &Ledger| Neighbours::of(&ledger.backlog, item.item.id);
            neighbours = self.with_ledger(|ledger| ledger.map(of).unwrap_or_default())?;
        }
        Ok(Subject {
            item,
            run,
            can,
            neighbours,
            dir,
        })
    }

    fn reported(&self, number: ItemNumber) -> Result<Option<Reported>> {
        let of = |ledger: &Ledger| Some(Reported::of(ledger, ledger.backlog.item(number)?));
        self.with_ledger(|ledger| ledger.and_then(of))
    }

    fn run_named(&self, name: &str) -> Result<RunDir> {
        let found = if name == LAST_RUN {
            locate(&self.project, name)?.0.last_run()?
        } else {
            let id = RunId::new(name);
            all_runs(&self.project)?
                .into_iter()
                .find(|run| *run.id() == id)
        };
        Ok(found.ok_or_else(|| NotFound(format!("run {name}")))?)
    }
}

impl Neighbours {
    fn of(backlog: &Backlog, number: ItemNumber) -> Self {
        let earlier = backlog.item(number).map(|item| backlog.before(item));
        let later = backlog
            .items()
            .iter()
            .filter(|other| other.spec.after.contains(&number));
        let if_open = |item: &Item| item.fate.is_none().then_some(item.number);
        Self {
            earlier: earlier.into_iter().flatten().filter_map(if_open).collect(),
            later: later.filter_map(if_open).collect(),
        }
    }
}

impl Abilities {
    fn of_run(reader: &RunReader) -> Self {
        let state = reader.state();
        let is_live = reader.is_live();
        // An item's run goes on only under the backlog's budget.
        let is_owners = state.run.item().is_none() && reader.damage.is_none();
        let can_go_on = is_owners && !state.status().is_some_and(Status::is_closed);
        let has_evidence = state.proves() || state.gate.pinned.is_some();
        Self {
            redo: is_owners && !matches!(state.job, Job::Loop(_)) && state.repo_baseline.is_some(),
            say: can_go_on,
            stop: is_live,
            resume: can_go_on && !is_live,
            verify: !is_live && has_evidence && state.repo_baseline.is_some(),
            ..Self::default()
        }
    }

    fn for_item(self, entry: &MorningItem) -> Self {
        let item = &entry.item;
        let is_live = entry.live.is_some();
        let is_ready = item.status == ItemStatus::Ready;
        Self {
            accept: is_ready,
            reject: item.status.is_open() && !is_live,
            publish: is_ready,
            redo: item.status != ItemStatus::Accepted,
            start: item.can_start,
            say: item.status.is_open() && !is_ready,
            ..self
        }
    }
}
