//! What a run has changed, as git has it.

use anyhow::Result;

use crate::app::project::Project;
use crate::events::CommitId;
use crate::kernel::State;
use crate::projections::views::diff::DiffView;
use crate::workspace::git::{Repo, run_branch};

/// The commit that a run's diff leads to. Accepting an item also lands what the owner has committed
/// on its branch, so that is shown too.
pub fn tip(project: &Project, state: &State, is_live: bool) -> CommitId {
    let of_branch = || {
        Repo::open(project.dir.owners_root())
            .ok()?
            .tip_of(&run_branch(&state.run))
    };
    let is_for_review = state.run.item().is_some() && !is_live;
    let tip = is_for_review.then(of_branch).flatten();
    tip.unwrap_or_else(|| state.head.clone())
}

/// From the run's base to `tip`.
pub fn up_to(project: &Project, state: &State, tip: &CommitId) -> Result<DiffView> {
    if state.repo_baseline.is_none() {
        return Ok(DiffView::default());
    }
    let files = Repo::open(project.dir.owners_root())?.diff_between(&state.base(), tip)?;
    let untested = state
        .current_probe()
        .map_or(&[][..], |probe| &probe.untested);
    Ok(DiffView::new(files, untested))
}
