//! The processes of a night's items, and the reports that follow their ends.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::work::run_of;
use crate::app::ledger::Ledger;
use crate::app::logs::fold;
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::app::subprocess::{Role, Subprocess};
use crate::config::Override;
use crate::events::backlog::{Amount, ItemEvent, RunReport};
use crate::events::{Event, ItemNumber, Text};
use crate::kernel::backlog::Item;
use crate::projections::views::run_report;
use crate::workspace::git::Repo;

/// The processes that a night has started and not yet heard the end of. Dropping it ends them.
pub struct Crew<'a> {
    project: &'a Project,
    flags: Vec<Override>,
    processes: BTreeMap<ItemNumber, Subprocess<()>>,
    /// What one item has warned of need not be said again for the next.
    heard: Vec<Notice>,
}

impl<'a> Crew<'a> {
    pub fn new(project: &'a Project, flags: Vec<Override>) -> Self {
        Self {
            project,
            flags,
            processes: BTreeMap::new(),
            heard: Vec::new(),
        }
    }

    pub fn heard_already(&mut self, warnings: &[String]) {
        self.heard
            .extend(warnings.iter().cloned().map(Notice::Warning));
    }

    /// For an item whose start is in the log.
    pub fn start(&mut self, ledger: &Ledger, number: ItemNumber) -> Result<()> {
        let run = ledger.item(number)?.run().context("the item has no run")?;
        let own = self.project.with_dir(ledger.runs.project(run));
        self.processes
            .insert(number, Subprocess::spawn(Role::Item, &own, &self.flags)?);
        Ok(())
    }

    pub fn stop(&self) {
        self.processes.values().for_each(Subprocess::stop);
    }

    pub fn kill(&mut self) {
        self.processes.values_mut().for_each(Subprocess::kill);
    }

    /// Logs the report of each item whose process is gone, whichever night started that. Returns
    /// those items.
    pub fn collect(
        &mut self,
        ledger: &mut Ledger,
        observer: &mut dyn Observer,
    ) -> Result<Vec<ItemNumber>> {
        let started = ledger
            .backlog
            .items()
            .iter()
            .filter(|item| item.grant.is_some());
        let mut reported = Vec::new();
        for item in Vec::from_iter(started.cloned()) {
            let mut error = None;
            if let Some(process) = self.processes.get_mut(&item.number) {
                let result = process.poll()?;
                for notice in process.notices() {
                    if !self.heard.contains(notice) {
                        self.heard.push(notice.clone());
                        observer.notice(notice.clone());
                    }
                }
                let Some(result) = result else { continue };
                error = result
                    .err()
                    .filter(|_| !process.was_killed())
                    .map(|error| error.to_string().into());
                self.processes.remove(&item.number);
            } else if item
                .run()
                .is_some_and(|run| self.project.with_dir(ledger.runs.project(run)).is_busy())
            {
                continue;
            }
            let report = report_on(self.project, ledger, &item, error);
            ledger.log_of(item.number, ItemEvent::Reported(Box::new(report)))?;
            reported.push(item.number);
        }
        Ok(reported)
    }
}

fn report_on(project: &Project, ledger: &Ledger, item: &Item, error: Option<Text>) -> RunReport {
    let Some(run) = run_of(ledger, item) else {
        return RunReport {
            error,
            ..RunReport::default()
        };
    };
    let mut sittings = 0;
    let folded = fold(&run.log(), |envelope, _| {
        sittings += u32::from(matches!(
            envelope.event,
            Event::RunStarted(_) | Event::Resumed { .. }
        ));
    });
    let mut report = run_report::of(&folded.state, sittings);
    report.error = error;
    let repo = Repo::open(project.root());
    report.size = repo
        .and_then(|repo| repo.size_between(&report.base, &report.head))
        .ok();
    if let Some(damage) = folded.damage {
        // What cannot be read may have been spent.
        let grant = item.grant.unwrap_or_default();
        report.spent =
            item.spent_by_run() + Amount::from_fn(|resource| grant.of(resource).unwrap_or(0));
        report.error = Some(format!("{damage:#}").into());
    }
    report
}
