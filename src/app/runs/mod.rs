//! The commands that begin, steer, end or rewind a run.

pub mod approval;
mod cluster;
mod fork;
mod history;
mod item;
mod live;
mod offline;
mod outcome;
mod preflight;
mod repair;
mod request;
mod resume;
mod session;
mod start;
pub mod steer;
pub mod stop;
pub mod undo;
pub(super) mod worktree;

use anyhow::Result;
pub use history::summarize;
pub(super) use item::{ItemWork, work_on_item};
pub(super) use live::receivers;
pub use outcome::{Conclusion, FinishedRun, Plan};
pub(super) use preflight::check_for_night;
pub use request::{ForkRequest, ResumeRequest, RunAction, RunCommand, RunRequest, Work};

use self::steer::Said;
use super::feedback::Feedback;
use super::logs::state_of;
use super::lookup::{locate, locate_latest};
use super::observer::Observer;
use super::project::Project;
use crate::config::Override;
use crate::error::usage;
use crate::events::Job;
use crate::events::RunId;

/// The project in which the action is to be carried out. For a run in a worktree, that is not the
/// owner's.
pub fn place(project: &Project, action: &mut RunAction) -> Result<Project> {
    match action {
        RunAction::Start(_) => Ok(project.clone()),
        RunAction::StartInWorktree(_) if project.dir.worktree_run().is_some() => {
            Ok(project.clone())
        }
        RunAction::StartInWorktree(_) => worktree::reserve(project),
        RunAction::Resume(ResumeRequest { run, .. }) | RunAction::Fork(ForkRequest { run, .. }) => {
            let (place, name) = locate(project, run)?;
            *run = name;
            Ok(place)
        }
    }
}

/// Works on a run in this process, until it ends or pauses.
pub fn execute(
    project: &Project,
    command: RunCommand,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    let RunCommand {
        mut action,
        overrides,
    } = command;
    let project = &place(project, &mut action)?;
    let item = project.dir.worktree_run().and_then(|run| run.id().item());
    if let Some(item) = item.filter(|_| !matches!(action, RunAction::Fork(_))) {
        let hint = format!(
            "`clk say {item} \"TEXT\"` or `clk backlog redo {item} \"TEXT\"`, and then `clk backlog run`"
        );
        return Err(usage(
            format!("that run is item {item}'s, and goes on only under the backlog's budget"),
            hint,
        ));
    }
    match action {
        RunAction::StartInWorktree(request) => {
            let finished = start::start_in_worktree(project, request, overrides, observer);
            worktree::abandon(project)?;
            finished
        }
        RunAction::Start(request) => start::start_or_resume(project, request, overrides, observer),
        RunAction::Resume(request) => resume::resume(project, &request, overrides, observer),
        RunAction::Fork(request) => fork::fork(project, &request, overrides, observer),
    }
}

/// How a run has taken a review.
pub enum Redone {
    /// It is live, and goes on by itself.
    Told(Said),
    Worked(FinishedRun),
}

/// Nothing makes a finished run go on, so a fork from its end does that for any that is not live.
pub fn redo(
    project: &Project,
    run: &RunId,
    feedback: &Feedback,
    overrides: Vec<Override>,
    observer: &mut dyn Observer,
) -> Result<Redone> {
    let orders = feedback.to_orders()?;
    let (place, name) = locate(project, run)?;
    let dir = place.run(&name)?;
    if place.is_live(&dir) {
        let said = steer::say(&locate_latest(project, run)?, &orders, observer)?;
        return Ok(Redone::Told(said));
    }
    let state = state_of(&dir.log())?;
    if matches!(state.job, Job::Loop(_)) {
        return Err(usage(
            "a loop has no requirements, so it cannot be sent back",
            "begin another with `clk loop \"GOAL\"`",
        ));
    }
    let action = RunAction::Fork(ForkRequest {
        run: run.to_string(),
        at: state.seq,
        say: Some(orders),
    });
    execute(project, RunCommand { action, overrides }, observer).map(Redone::Worked)
}
