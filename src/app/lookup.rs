//! From a name that the owner gives to a run, whether that works in place, in a worktree or for an item.

use std::path::Path;

use anyhow::Result;

use super::ledger::Ledger;
use super::project::{LAST_RUN, Project};
use crate::error::usage;
use crate::events::ItemNumber;
use crate::workspace::lock;
use crate::workspace::paths::{LOG_FILE, ProjectDir, RunDir};
use crate::workspace::run_worktree::WorktreeRuns;

/// The project that has the run, and the run's name in it. `name` is an item's id, or anything that
/// [`Project::log`] takes.
pub fn locate(project: &Project, name: &str) -> Result<(Project, String)> {
    Ok(match in_worktree(project, name)? {
        Some(dir) => (project.with_dir(dir), LAST_RUN.to_owned()),
        None => (project.clone(), name.to_owned()),
    })
}

/// The project whose last run is the one that is named, for the commands that can reach no other.
pub fn locate_latest(project: &Project, name: &str) -> Result<Project> {
    let (place, name) = locate(project, name)?;
    if name != LAST_RUN && place.run(&name)?.id() != place.run(LAST_RUN)?.id() {
        return Err(usage(
            format!("run {name} is not live, and a later one has worked here since"),
            format!("take it up with `clk resume {name}`"),
        ));
    }
    Ok(place)
}

/// The item that has this id, if one has.
pub fn item_named(project: &Project, name: &str) -> Result<Option<ItemNumber>> {
    let Ok(number) = name.parse() else {
        return Ok(None);
    };
    let ledger = Ledger::find(&project.dir)?;
    Ok(ledger.and_then(|ledger| Some(ledger.backlog.item(number)?.number)))
}

/// The project's runs, wherever they work, oldest first.
pub fn all_runs(project: &Project) -> Result<Vec<RunDir>> {
    latest_runs(project, usize::MAX)
}

/// The last `number` of those.
pub fn latest_runs(project: &Project, number: usize) -> Result<Vec<RunDir>> {
    let owner = ProjectDir::new(project.dir.owners_root());
    let mut runs = Vec::from_iter(owner.each_run()?.rev().take(number));
    if let Some(apart) = WorktreeRuns::of(&project.dir) {
        runs.extend(
            apart
                .all()?
                .rev()
                .take(number)
                .filter_map(|dir| dir.worktree_run()),
        );
    }
    runs.sort_by(|one, other| one.id().cmp(other.id()));
    Ok(runs.split_off(runs.len().saturating_sub(number)))
}

fn in_worktree(project: &Project, name: &str) -> Result<Option<ProjectDir>> {
    let runs = WorktreeRuns::of(&project.dir).filter(|_| project.dir.worktree_run().is_none());
    let Some(runs) = runs else {
        return Ok(None);
    };
    if name == LAST_RUN {
        return last_in_worktree(project, &runs);
    }
    if let Some(number) = item_named(project, name)? {
        let ledger = Ledger::open(&project.dir)?;
        let mut projects = ledger
            .item(number)?
            .runs
            .iter()
            .map(|run| runs.project(run));
        let begun = projects.rfind(|dir| dir.worktree_run().is_some_and(|run| run.log().exists()));
        let not_begun = || {
            usage(
                format!("item {number} has no run"),
                format!("`clk backlog show {number}` says how it stands"),
            )
        };
        return begun.map(Some).ok_or_else(not_begun);
    }
    if Path::new(name).is_file() || Path::new(name).join(LOG_FILE).is_file() {
        return Ok(None);
    }
    let mut matching = all_runs(project)?;
    matching.retain(|run| run.id().starts_with(name));
    match &matching[..] {
        [first, rest @ ..] if rest.is_empty() || **first.id() == *name => Ok(first
            .project()
            .worktree_run()
            .map(|_| first.project().clone())),
        [] => Ok(None),
        _ => Err(usage(
            format!("several runs begin with {name}"),
            "`clk runs` lists them",
        )),
    }
}

/// The newest that the owner began, if it was at work later than any in place. An item's run is the
/// last only where there is no other.
fn last_in_worktree(project: &Project, runs: &WorktreeRuns) -> Result<Option<ProjectDir>> {
    let newest_first =
        || Ok::<_, anyhow::Error>(runs.all()?.rev().filter_map(|dir| dir.worktree_run()));
    let owners = newest_first()?.find(|run| run.id().item().is_none());
    let last = match (project.last_run()?, owners) {
        (None, None) => newest_first()?.next(),
        (None, apart) => apart,
        (Some(in_place), apart) => {
            let is_later =
                |run: &RunDir| lock::last_held(&run.lock()) > lock::last_held(&in_place.lock());
            apart.filter(|run| !project.is_busy() && is_later(run))
        }
    };
    Ok(last.map(|run| run.project().clone()))
}
