//! The one actor that moves the run's branch and its worktrees.

use std::path::Path;

use anyhow::{Context as _, Result};

use super::mail::Request;
use super::repo_handle::RepoHandle;
use super::worker::{Context, Performer, Worker};
use super::workload::Performance;
use crate::checks;
use crate::events::{Change, CommitId, CommitterOutcome, CommitterRequest, Ending, Transition};
use crate::kernel::Task;
use crate::workspace::Vault;
use crate::workspace::batch::{self, Attempt, Written};
use crate::workspace::git::{Repo, Stamp, Worktree, survey};
use crate::workspace::merge::CatchUp;

/// Each of its commits carries its request's id, so a request that comes again finds it.
#[derive(Default)]
pub(super) struct Committer {
    repo: RepoHandle,
}

impl Worker for Committer {}

impl Performer for Committer {
    type Request = CommitterRequest;
    type Outcome = CommitterOutcome;

    fn perform(
        &mut self,
        cx: &Context,
        request: &Request<CommitterRequest>,
    ) -> Result<Performance<CommitterOutcome>> {
        let project = self.repo.get(|| survey::init(&cx.resources.project))?;
        if request.what != CommitterRequest::Survey {
            project.require_branch(&cx.state.branch)?;
        }
        let work = GitWork {
            cx,
            project,
            task: request.task(&cx.state)?,
            stamp: request.stamp(&cx.state),
        };
        let outcome = match &request.what {
            CommitterRequest::Survey => work.survey(),
            CommitterRequest::Commit { message, changes } => {
                work.commit(message, changes).context("cannot commit")
            }
            CommitterRequest::Revert {
                commits,
                changes,
                side,
            } => {
                let attempt = Transition {
                    changes: changes.clone(),
                    side: side.clone(),
                };
                work.revert(commits, &attempt).context("cannot revert")
            }
            CommitterRequest::CutWorktree { from } => {
                work.cut_worktree(from).context("cannot make a worktree")
            }
            CommitterRequest::CatchUp { message, changes } => work
                .catch_up(message, changes)
                .context("cannot merge a worktree's work"),
            CommitterRequest::Land { message, changes } => work
                .land(message, changes, request.delivery.into())
                .context("cannot land a worktree's work"),
            CommitterRequest::RemoveWorktree => {
                work.remove_worktree().context("cannot remove a worktree")
            }
        };
        outcome.map(Performance::Done)
    }
}

/// What all of the committer's work on one request needs.
struct GitWork<'a> {
    cx: &'a Context,
    project: &'a Repo,
    task: &'a Task,
    stamp: Stamp,
}

impl GitWork<'_> {
    fn worktree(&self) -> Worktree {
        Worktree::of(&self.cx.resources.run, self.task.id())
    }

    fn survey(&self) -> Result<CommitterOutcome> {
        let resources = &self.cx.resources;
        let settings = &self.cx.state.settings;
        checks::survey(
            self.project,
            settings,
            &resources.path_var,
            &resources.secrets,
            &self.stamp,
        )
    }

    fn commit(&self, message: &str, changes: &[Change]) -> Result<CommitterOutcome> {
        let Some(logged) = &self.task.worktree else {
            return self.commit_in_project(message, changes);
        };
        let worktree = self.worktree().open()?;
        let update = worktree.commit(message, changes, &self.stamp, &logged.head)?;
        Ok(CommitterOutcome::CommittedInWorktree(update))
    }

    fn commit_in_project(&self, message: &str, changes: &[Change]) -> Result<CommitterOutcome> {
        // What the owner kept out of git stays out, even if an agent has rewritten `.gitignore`.
        let baseline = self.cx.state.repo_baseline.clone().unwrap_or_default();
        let mut changes = changes.to_vec();
        changes.retain(|change| {
            let path = Path::new(&*change.path);
            change.before.is_none()
                || !baseline.was_ignored(path)
                || self.project.is_committed(path)
        });
        let update = self
            .project
            .commit(message, &changes, &self.stamp, &self.cx.state.head)?;
        Ok(CommitterOutcome::Committed(update))
    }

    fn revert(&self, commits: &[CommitId], work: &Transition) -> Result<CommitterOutcome> {
        let shelf = Vault::of(self.project).shelf();
        self.project
            .revert(commits, work, &shelf, &self.stamp, &self.cx.state.head)
    }

    fn cut_worktree(&self, settled_head: &CommitId) -> Result<CommitterOutcome> {
        let mut in_project = self
            .cx
            .state
            .tasks
            .values()
            .filter(|task| task.worktree.is_none());
        // With no attempt under way on the branch, the owner's latest commits can come along too.
        let from = if in_project.all(|task| task.work.is_empty()) {
            self.project.head()?
        } else {
            settled_head.clone()
        };
        let worktree = self.project.cut(&self.worktree(), &from)?;
        Ok(CommitterOutcome::WorktreeCut(worktree.standing_at(&from)?))
    }

    fn catch_up(&self, message: &str, changes: &[Change]) -> Result<CommitterOutcome> {
        let logged = self.task.worktree.as_ref().context("the task has none")?;
        let catch_up = CatchUp {
            project: self.project,
            project_head: &self.cx.state.head,
            worktree: &self.worktree().open()?,
            worktree_head: &logged.head,
            base: &logged.base,
            secrets: &self.cx.resources.secrets,
            stamp: &self.stamp,
        };
        let merge = catch_up.perform(message, changes)?;
        Ok(CommitterOutcome::CaughtUp(Box::new(merge)))
    }

    fn land(
        &self,
        message: &str,
        changes: &[Change],
        attempt: Attempt,
    ) -> Result<CommitterOutcome> {
        match batch::write(self.project, changes, attempt)? {
            Written::All => self.commit_in_project(message, changes),
            Written::Nothing(rejection) => Ok(rejection.into()),
        }
    }

    fn remove_worktree(&self) -> Result<CommitterOutcome> {
        let logged = self.task.worktree.as_ref().context("the task has none")?;
        let worktree = self.worktree();
        self.project.remove_worktree(&worktree)?;
        let has_landed = self.task.ending().is_some_and(Ending::is_accepted);
        let has_work_to_keep = logged.head != logged.base && !has_landed;
        Ok(CommitterOutcome::WorktreeRemoved {
            kept_as: has_work_to_keep.then_some(worktree.reference),
        })
    }
}
