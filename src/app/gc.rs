//! Deleting old runs.

use std::path::Path;

use anyhow::Result;

use super::ledger::Ledger;
use super::logs::fold;
use super::lookup::all_runs;
use super::project::Project;
use crate::actors::projector;
use crate::events::Status;
use crate::workspace::git::{Repo, Worktree};
use crate::workspace::lock::FileLock;
use crate::workspace::paths::{RunDir, names_in};
use crate::workspace::run_worktree::RunWorktree;
use crate::workspace::{Vault, items};

/// Which runs may go.
pub struct Selection {
    /// How many of the newest stay.
    pub keep: usize,
    /// Also those that could still be resumed, or cannot be read.
    pub include_unfinished: bool,
}

/// Runs that are ready to be deleted. It holds the checkout's lock while the owner is asked.
#[must_use]
pub struct OldRuns<'a> {
    project: &'a Project,
    pub runs: Vec<RunDir>,
    _lock: FileLock,
}

/// `None` if there is nothing to delete.
pub fn select<'a>(project: &'a Project, selection: &Selection) -> Result<Option<OldRuns<'a>>> {
    let mut runs = all_runs(project)?;
    runs.truncate(runs.len().saturating_sub(selection.keep));
    let backlog = Ledger::find(&project.dir)?
        .map(|ledger| ledger.backlog)
        .unwrap_or_default();
    let is_of_open_item = |run: &RunDir| {
        let item = run.id().item().and_then(|number| backlog.item(number));
        item.is_some_and(|item| item.fate.is_none() && item.run() == Some(run.id()))
    };
    runs.retain(|run| !is_of_open_item(run) && !project.is_live(run));
    runs.retain(|run| selection.include_unfinished || is_finished(run));
    if runs.is_empty() {
        return Ok(None);
    }
    Ok(Some(OldRuns {
        project,
        runs,
        _lock: project.lock_checkout()?,
    }))
}

fn is_finished(run: &RunDir) -> bool {
    let state = fold(&run.log(), |_, _| {}).state;
    state.status().is_some_and(Status::is_final)
}

impl OldRuns<'_> {
    pub fn delete(self) -> Result<()> {
        let repo = Repo::existing(self.project.root())?;
        for run in &self.runs {
            if let Some(repo) = &repo {
                for worktree in Worktree::left_by(run)? {
                    repo.remove_worktree(&worktree)?;
                }
                repo.forget(run.id())?;
                if let Some(own) = RunWorktree::of(run.project())? {
                    own.remove()?;
                }
                remove_runs_own(&Vault::of(repo).views(), run)?;
            }
            self.delete_files(run)?;
        }
        items::remove(&self.project.dir.checkout().gate_copy())?;
        projector::restore(&self.project.dir)?;
        Ok(())
    }

    /// The log goes last, so that a run which is half deleted can be deleted again.
    fn delete_files(&self, run: &RunDir) -> Result<()> {
        for shared in ["backups", "blackboard"] {
            remove_runs_own(&self.project.dir.path(shared), run)?;
        }
        for path in [
            run.worktrees(),
            run.leftovers(),
            run.inbox(),
            run.socket(),
            run.lock(),
            run.folder(),
        ] {
            items::remove(&path)?;
        }
        if run.project().worktree_run().is_some() {
            items::remove(&run.project().path(""))?;
        }
        Ok(())
    }
}

/// Removes what is named after the run, in a folder that all runs share.
fn remove_runs_own(folder: &Path, run: &RunDir) -> Result<()> {
    let prefix = format!("{}-", run.id());
    for name in names_in(folder)? {
        if name.starts_with(&prefix) {
            items::remove(&folder.join(name))?;
        }
    }
    Ok(())
}
