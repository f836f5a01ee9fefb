//! The run of a backlog's item, in the process that a night has started for it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::history::History;
use super::outcome::FinishedRun;
use super::session::Session;
use super::{resume, start};
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::config::Override;
use crate::events::{Idea, Job, Resumption};

/// What the backlog has for an item's run.
pub struct ItemWork {
    /// For a run that has no log yet: its idea, and what the owner says at its start.
    pub idea: Idea,
    pub first_orders: Option<String>,
    /// For one that has: what it has not heard.
    pub news: Option<String>,
    /// The worktrees of the items before it that have packages of their own.
    pub lenders: Vec<PathBuf>,
    pub overrides: Vec<Override>,
}

/// `project` is the run's own. `cut_branch` gives a new run its branch.
pub fn work_on_item(
    project: &Project,
    work: ItemWork,
    cut_branch: impl FnOnce() -> Result<()>,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    let run = project
        .dir
        .worktree_run()
        .context("an item works in a worktree")?;
    let session = Session::open(project, work.overrides, observer)?;
    let settings = &session.config.settings;
    if run.log().exists() {
        let history = History::read(run, observer)?;
        session.prepare_worktree(settings, Some(&history.state.head), work.lenders, observer)?;
        return resume::go_on(session, history, Resumption::SignedOff, work.news, observer);
    }
    cut_branch()?;
    session.prepare_worktree(settings, None, work.lenders, observer)?;
    start::begin(session, work.idea, Job::Build, work.first_orders, observer)
}
