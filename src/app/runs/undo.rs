//! Taking back the last accepted stage or iteration, as a new commit.
//!
//! The order is logged before any file is touched, and the result after the commit. An undo that
//! was killed in between is finished by the next command that would work on the run.

use std::fmt;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::offline::OfflineLog;
use crate::actors::now;
use crate::app::logs::fold;
use crate::app::lookup::locate;
use crate::app::observer::{Notice, Observer};
use crate::app::project::{LAST_RUN, Project};
use crate::error::usage;
use crate::events::{Change, CommitId, Event, RelPath, TaskId};
use crate::faults;
use crate::kernel::{State, UndoHistory};
use crate::text::list;
use crate::workspace::batch::{Attempt, Written};
use crate::workspace::git::{Repo, Stamp};
use crate::workspace::paths::RunDir;
use crate::workspace::{Rejection, batch, files};

/// What an undo has taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undone {
    pub task: TaskId,
    pub commit: CommitId,
    pub paths: Vec<RelPath>,
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            task,
            commit,
            paths,
        } = self;
        write!(
            f,
            "Undid {task} in commit {}: {}",
            commit.short(),
            list(paths)
        )
    }
}

/// Finishes an undo that was cut short, or else takes back one more step.
pub fn undo(project: &Project) -> Result<Undone> {
    if let Some(apart) = locate(project, LAST_RUN)?.0.dir.worktree_run() {
        let hint = format!(
            "take a commit back on its branch, clk/{}, with `git revert`",
            apart.id()
        );
        return Err(usage(
            "the last run worked in a worktree, and has no undo",
            hint,
        ));
    }
    let run = project.run(LAST_RUN)?;
    let _lock = project.lock_checkout()?;
    undo_step(project, &run)
}

/// For a run whose state has a pending undo. The caller holds the checkout's lock.
pub(super) fn finish_pending(
    project: &Project,
    run: &RunDir,
    observer: &mut dyn Observer,
) -> Result<()> {
    let undone =
        undo_step(project, run).context("an undo was cut short, and must be finished first")?;
    observer.notice(Notice::Warning(format!(
        "an undo was cut short, and is now finished. {undone}"
    )));
    Ok(())
}

fn undo_step(project: &Project, run: &RunDir) -> Result<Undone> {
    let mut history = UndoHistory::default();
    let state = fold(&run.log(), |envelope, state| history.apply(envelope, state)).whole()?;
    let Some(step) = history.last() else {
        return Err(usage(
            format!("run {} has no accepted step left to undo", run.id()),
            "`git log` and `git revert` reach further back",
        ));
    };
    let task = step.task.clone();
    let repo = Repo::open(project.root())?;
    repo.require_branch(&state.branch)
        .map_err(|error| usage(error.to_string(), "then run this command again"))?;
    let is_ordered = state.pending_undo.is_some();
    if !is_ordered {
        check_possible(&repo, &state, &task, &step.changes)?;
    }

    let known_head = state.head.clone();
    let mut log = OfflineLog::open(project, run, state)?;
    if !is_ordered {
        faults::point("before undoing")?;
        log.append(Event::UndoOrdered { task: task.clone() })?;
        faults::point("undo ordered")?;
    }
    if let Written::Nothing(Rejection { reason, .. }) =
        batch::write(&repo, &step.changes, Attempt::Redo)?
    {
        bail!("cannot undo {task}: {reason}\nhint: mend that, and `clk undo` finishes it");
    }
    let stamp = Stamp {
        run: run.id().clone(),
        request: format!("{}.{}.undo", task.stage, task.attempt),
        at: now(),
    };
    let update = repo.commit(
        &format!("[owner] Undo {task}"),
        &step.changes,
        &stamp,
        &known_head,
    )?;
    faults::point("undo committed")?;
    let undone = Undone {
        task: task.clone(),
        commit: update.head.clone(),
        paths: step
            .changes
            .iter()
            .map(|change| change.path.clone())
            .collect(),
    };
    log.append(Event::Undone { task, update })?;
    faults::point("undone")?;
    log.close()?;
    Ok(undone)
}

/// Every refusal comes before the order is logged, since the run cannot go on until it is obeyed.
fn check_possible(repo: &Repo, state: &State, task: &TaskId, changes: &[Change]) -> Result<()> {
    if let Some(obstacle) = state.undo_obstacle() {
        return Err(usage(
            format!("nothing can be undone now: {obstacle}"),
            "`clk resume` finishes that; then stop the run, and undo again",
        ));
    }
    // Such a task would later be taken back to the very work that is undone.
    let in_project = state.tasks.values().filter(|live| live.worktree.is_none());
    for live in in_project {
        let shared = list(
            changes
                .iter()
                .map(|change| &change.path)
                .filter(|path| live.work.get(path).is_some()),
        );
        if !shared.is_empty() {
            return Err(usage(
                format!(
                    "{} is unfinished, and has changed {shared} since {task}",
                    live.id()
                ),
                "let it finish with `clk resume`, or go back with `clk fork last --at SEQ`",
            ));
        }
    }
    // An undo by the first release, which logged no order, may have left some files done.
    let is_as_logged = |change: &Change| {
        files::read(repo.root(), &change.path)
            .is_ok_and(|found| found == change.before || found == change.after)
    };
    let changed_since = changes.iter().filter(|change| !is_as_logged(change));
    let paths = list(changed_since.map(|change| &change.path));
    if !paths.is_empty() {
        return Err(usage(
            format!("undoing {task} would overwrite later changes to {paths}"),
            "stash them, or merge by hand with `git revert`",
        ));
    }
    Ok(())
}
