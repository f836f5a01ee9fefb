//! Where to find the files as they were at any event of a run.

use crate::events::{
    ApplierOutcome, ApplierRequest, Change, CommitId, Effect, Envelope, Event, Outcome, Seq, TaskId,
};
use crate::kernel::State;

/// A fold that notes each event that changed files. It keeps none of their content.
#[derive(Default)]
pub struct FileTrail {
    marks: Vec<Mark>,
}

struct Mark {
    seq: Seq,
    task: Option<TaskId>,
    /// Whether it happened in the task's own worktree, and not on the run's branch.
    is_in_worktree: bool,
    /// `None` if files were only written.
    head: Option<CommitId>,
}

/// A tree at one moment: a commit, and the events that had written on top of it, in order.
#[derive(Debug, PartialEq)]
pub struct TreeRecipe {
    pub commit: CommitId,
    pub writes: Vec<Seq>,
}

impl FileTrail {
    pub fn apply(&mut self, envelope: &Envelope, state: &State) {
        let event = &envelope.event;
        let mut mark = |is_in_worktree, head| {
            self.marks.push(Mark {
                seq: envelope.seq,
                task: event.task().cloned(),
                is_in_worktree,
                head,
            })
        };
        if let Some(update) = event.branch_update() {
            mark(false, Some(update.head.clone()));
        }
        if let Some(update) = event.worktree_update() {
            mark(true, Some(update.head.clone()));
        }
        if has_written(event) {
            let task = event.task().and_then(|task| state.tasks.get(task));
            mark(task.is_some_and(|task| task.worktree.is_some()), None);
        }
    }

    /// The tree that `task` was working in just after event `at`. `None` before the first commit.
    pub fn at(&self, at: Seq, task: Option<&TaskId>) -> Option<TreeRecipe> {
        let so_far = &self.marks[..self.marks.partition_point(|mark| mark.seq <= at)];
        let is_own = |mark: &Mark| mark.task.as_ref() == task;
        let latest_own = so_far.iter().rfind(|mark| is_own(mark));
        let is_in_worktree = latest_own.is_some_and(|mark| mark.is_in_worktree);

        let mut writes = Vec::new();
        for mark in so_far.iter().rev() {
            if mark.is_in_worktree != is_in_worktree || (is_in_worktree && !is_own(mark)) {
                continue;
            }
            let Some(commit) = mark.head.clone() else {
                writes.insert(0, mark.seq);
                continue;
            };
            return Some(TreeRecipe { commit, writes });
        }
        None
    }
}

fn has_written(event: &Event) -> bool {
    match applier_outcome(event) {
        Some(ApplierOutcome::Written | ApplierOutcome::Applied { .. }) => true,
        Some(ApplierOutcome::Ran(report)) => !report.is_in_view && !report.changes.is_empty(),
        _ => false,
    }
}

/// What one of a [`TreeRecipe`]'s writes changed. `request` is what that event answers.
pub fn written<'a>(event: &'a Event, request: Option<&'a Effect>) -> &'a [Change] {
    match (applier_outcome(event), request) {
        (Some(ApplierOutcome::Ran(report)), _) => &report.changes,
        (_, Some(Effect::Applier(ApplierRequest::Write { changes, .. }))) => changes,
        (_, Some(Effect::Applier(ApplierRequest::Apply(step)))) => &step.changes,
        _ => &[],
    }
}

fn applier_outcome(event: &Event) -> Option<&ApplierOutcome> {
    match event {
        Event::Completed {
            outcome: Outcome::Applier(outcome),
            ..
        } => Some(outcome),
        _ => None,
    }
}
