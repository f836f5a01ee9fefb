//! What a new run is told of the project's earlier ones.

use std::fs;

use anyhow::Result;

use super::ledger::Ledger;
use super::logs::state_of;
use super::lookup::latest_runs;
use super::project::Project;
use crate::events::backlog::MAX_JOBS;
use crate::events::{ProviderName, Text, Time};
use crate::kernel::backlog::{Backlog, Fate};
use crate::projections::views::memo;
use crate::workspace::paths::RunDir;

/// How many of the latest runs are told of.
const REMEMBERED: usize = 6;

/// What a run's first event takes over from other runs.
pub struct Memory {
    pub memos: Vec<Text>,
    pub limited: Vec<(ProviderName, Time)>,
}

/// A log that cannot be read is passed over, since the new run can do without it.
pub fn gather(project: &Project, new_run: &RunDir) -> Result<Memory> {
    // Some of the latest may be live, and have nothing to tell yet.
    let mut runs = latest_runs(project, REMEMBERED + MAX_JOBS as usize)?;
    let has_items = runs
        .iter()
        .rev()
        .take(REMEMBERED)
        .chain([new_run])
        .any(|run| run.id().item().is_some());
    let ledger = has_items
        .then(|| Ledger::find(&project.dir).unwrap_or(None))
        .flatten();
    let empty = Backlog::default();
    let backlog = ledger.as_ref().map_or(&empty, |ledger| &ledger.backlog);
    let item = new_run.id().item().and_then(|number| backlog.item(number));

    // The runs of the items that it builds on count as the latest.
    for earlier in item.iter().flat_map(|item| backlog.before(item)) {
        let own = ledger
            .as_ref()
            .zip(earlier.run())
            .and_then(|(ledger, run)| ledger.runs.project(run).worktree_run());
        runs.retain(|run| Some(run.id()) != earlier.run());
        runs.extend(own);
    }
    let latest = runs.iter().rev().filter_map(|run| {
        Some(format!(
            "{}{}",
            memo_of(project, run)?,
            fate_of(run, backlog)
        ))
    });
    let mut memos = Vec::from_iter(latest.take(REMEMBERED).map(Text::from));
    memos.reverse();

    let limited = if item.is_some() {
        backlog.limited.clone().into_iter().collect()
    } else {
        Vec::new()
    };
    Ok(Memory { memos, limited })
}

/// A run has none on disk if it has crashed, or is of the first release.
fn memo_of(project: &Project, run: &RunDir) -> Option<String> {
    match fs::read_to_string(run.memo()) {
        Ok(memo) => Some(memo),
        Err(_) if project.is_live(run) => None,
        Err(_) => Some(memo::of(&state_of(&run.log()).ok()?)),
    }
}

fn fate_of(run: &RunDir, backlog: &Backlog) -> &'static str {
    let item = run.id().item().and_then(|number| backlog.item(number));
    match item
        .filter(|item| item.run() == Some(run.id()))
        .and_then(|item| item.fate.as_ref())
    {
        Some(Fate::Accepted(_)) => "The owner accepted it.\n",
        Some(Fate::Rejected) => "The owner rejected it.\n",
        None => "",
    }
}
