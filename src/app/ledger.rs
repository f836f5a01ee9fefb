//! The backlog's log with its fold: the one way to read it and to append to it.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use crate::actors::now;
use crate::error::usage;
use crate::events::ItemNumber;
use crate::events::backlog::{BacklogEvent, Entry, ItemEvent};
use crate::faults;
use crate::kernel::backlog::{Backlog, Item};
use crate::log::backlog;
use crate::workspace::git::Repo;
use crate::workspace::lock;
use crate::workspace::paths::ProjectDir;
use crate::workspace::run_worktree::WorktreeRuns;
use crate::workspace::secrets::Secrets;

/// A project's backlog, as of its last [`Ledger::refresh`] or change. Any number of processes can
/// have one.
pub struct Ledger {
    pub runs: WorktreeRuns,
    pub backlog: Backlog,
    secrets: Secrets,
}

impl Ledger {
    /// `None` if the project has no repository.
    pub fn find(project: &ProjectDir) -> Result<Option<Self>> {
        let Some(runs) = WorktreeRuns::of(project) else {
            return Ok(None);
        };
        let mut ledger = Self {
            runs,
            backlog: Backlog::default(),
            secrets: Secrets::new(Vec::new()),
        };
        ledger.refresh()?;
        Ok(Some(ledger))
    }

    pub fn open(project: &ProjectDir) -> Result<Self> {
        // One that cannot be read has a cause of its own.
        Repo::existing(project.owners_root())?;
        Self::find(project)?.ok_or_else(|| {
            usage(
                "a backlog needs a git repository",
                "run `git init`, and make a first commit",
            )
        })
    }

    /// The same, keeping these out of what it appends.
    pub fn hiding(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    fn file(&self) -> PathBuf {
        self.runs.backlog().join("events.redb")
    }

    pub fn is_at_work(&self) -> bool {
        lock::holder(&self.runs.night_lock()).is_some()
    }

    pub fn item(&self, number: ItemNumber) -> Result<&Item> {
        item(&self.backlog, number)
    }

    /// Takes in what other processes have appended.
    pub fn refresh(&mut self) -> Result<()> {
        let entries = backlog::read_after(&self.file(), self.backlog.length).map_err(|error| {
            anyhow!(
                "cannot read {}: {error:#}\nhint: install a newer clk, or move the file away to \
                 begin an empty backlog; the items' branches stay",
                self.file().display()
            )
        })?;
        entries.iter().for_each(|entry| self.backlog.apply(entry));
        Ok(())
    }

    /// Appends what `decide` makes of the present backlog. No other process can come between.
    pub fn change(
        &mut self,
        decide: impl FnOnce(&Backlog) -> Result<Vec<BacklogEvent>>,
    ) -> Result<()> {
        fs::create_dir_all(self.runs.backlog())?;
        let turn = File::create(self.runs.backlog().join("writer"))?;
        turn.lock()?;
        self.refresh()?;
        let at = now();
        let entries = Vec::from_iter(
            decide(&self.backlog)?
                .into_iter()
                .map(|event| Entry { at, event }),
        );
        if entries.is_empty() {
            return Ok(());
        }
        faults::point("before the backlog's append")?;
        let stored = backlog::append(&self.file(), self.backlog.length, &entries, |text| {
            self.secrets.redact(text)
        });
        for entry in stored.context("cannot append to the backlog's log")? {
            self.backlog.apply(&entry);
        }
        Ok(faults::point("backlog appended")?)
    }

    pub fn log(&mut self, event: BacklogEvent) -> Result<()> {
        self.change(|_| Ok(vec![event]))
    }

    pub fn log_of(&mut self, item: ItemNumber, event: ItemEvent) -> Result<()> {
        self.log(BacklogEvent::Item(item, event))
    }
}

/// An error says that there is no such item.
pub fn item(backlog: &Backlog, number: ItemNumber) -> Result<&Item> {
    let unknown = || {
        usage(
            format!("there is no item {number}"),
            "`clk backlog list` shows them",
        )
    };
    backlog.item(number).ok_or_else(unknown)
}
