//! A cheap sign that something in the project has changed.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::cache::Monitor;
use crate::app::ledger::Ledger;
use crate::events::{RequestId, RunId, Seq, Time};
use crate::workspace::lock;
use crate::workspace::paths::RunDir;

/// While two of these are equal, so is all that can be seen of the project.
#[derive(Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Pulse {
    /// How many events the backlog's log has.
    pub backlog: u64,
    pub is_night_at_work: bool,
    /// When a run that is now down was last at work.
    pub last_ended: Time,
    pub live: Vec<LivePulse>,
}

/// Where a live run is.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
pub struct LivePulse {
    pub run: RunId,
    /// Its latest event.
    pub seq: Seq,
    /// Moves on each second, as the run's clocks do.
    pub alive_at: Time,
    /// The latest lines of each reply that is arriving.
    pub streaming: Vec<(RequestId, String)>,
}

impl Monitor {
    pub fn pulse(&self) -> Result<Pulse> {
        let mut pulse = Pulse::default();
        let apart = self.with_ledger(|ledger| {
            pulse.backlog = ledger?.backlog.length;
            pulse.is_night_at_work = ledger?.is_at_work();
            ledger.map(runs_in_worktrees)
        })?;
        let mut runs = apart.transpose()?.unwrap_or_default();

        let in_place = self.project.dir.checkout().lock();
        if self.project.is_busy() {
            runs.extend(self.project.last_run()?);
        } else {
            pulse.last_ended = lock::last_held(&in_place)
                .map(Time::from)
                .unwrap_or_default();
        }
        for run in runs {
            let alive_at = lock::last_held(&run.lock())
                .map(Time::from)
                .unwrap_or_default();
            if lock::holder(&run.lock()).is_none() {
                pulse.last_ended = pulse.last_ended.max(alive_at);
                continue;
            }
            pulse.live.push(self.with_run(&run, |reader| LivePulse {
                run: run.id().clone(),
                seq: reader.state().seq,
                alive_at,
                streaming: reader.moment().streaming,
            }));
        }
        Ok(pulse)
    }
}

/// Those that may change without a word in the backlog's log.
fn runs_in_worktrees(ledger: &Ledger) -> Result<Vec<RunDir>> {
    let mut ids = ledger.runs.ids()?;
    ids.retain(|run| run.item().is_none());
    let started = ledger
        .backlog
        .items()
        .iter()
        .filter(|item| item.grant.is_some());
    ids.extend(started.filter_map(|item| item.run().cloned()));
    let runs = ids
        .iter()
        .filter_map(|run| ledger.runs.project(run).worktree_run());
    Ok(runs.collect())
}
