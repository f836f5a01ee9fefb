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

use super::lookup::locate;
use super::observer::Observer;
use super::project::Project;
use crate::error::usage;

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
    if let Some(item) = project.dir.worktree_run().and_then(|run| run.id().item()) {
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
