//! What a new run is told of the project's earlier ones.

use std::fs;

use anyhow::Result;

use super::ledger::Ledger;
use super::logs::state_of;
use super::lookup::all_runs;
use super::project::Project;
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
    let ledger = Ledger::find(&project.dir).unwrap_or(None);
    let backlog = ledger.map(|ledger| ledger.backlog).unwrap_or_default();
    let item = new_run.id().item().and_then(|number| backlog.item(number));

    let mut runs = all_runs(project)?;
    runs.retain(|run| run.id() != new_run.id());
    // The runs of the items that it builds on count as the latest.
    let built_on = Vec::from_iter(
        item.iter()
            .flat_map(|item| backlog.before(item))
            .filter_map(|earlier| earlier.run()),
    );
    runs.sort_by_key(|run| built_on.contains(&run.id()));
    let latest = runs.iter().rev().filter_map(|run| {
        Some(format!(
            "{}{}",
            memo_of(project, run)?,
            fate_of(run, &backlog)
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
