//! What a run has changed, as git has it.

use anyhow::Result;

use crate::app::project::Project;
use crate::events::CommitId;
use crate::kernel::State;
use crate::projections::views::diff::DiffView;
use crate::workspace::git::Repo;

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
