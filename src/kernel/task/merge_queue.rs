//! How the work in a task's worktree reaches the project.
//!
//! The queue is the hold on the project's tree. Its head catches up with the project, is checked
//! again if that changed anything, and lands. A conflict or a failed check sends it back to its
//! author, and the next one goes ahead.

use super::phase::TaskPhase;
use super::state::Task;
use super::turn::Note;
use super::worktree::WorktreePhase;
use crate::events::{CommitterOutcome, Merge};

impl Task {
    pub fn worktree_phase(&self) -> Option<WorktreePhase> {
        self.worktree.as_ref().map(|worktree| worktree.phase)
    }

    /// Whether work that has passed its checks must be merged before it can be accepted.
    pub fn must_catch_up(&self) -> bool {
        self.worktree_phase() == Some(WorktreePhase::Working) && !self.work.is_empty()
    }

    pub fn heads_merge_queue(&self) -> bool {
        self.worktree_phase() == Some(WorktreePhase::CaughtUp)
    }

    pub(super) fn take_worktree_outcome(&mut self, outcome: &CommitterOutcome) {
        let Some(worktree) = &mut self.worktree else {
            return;
        };
        match outcome {
            CommitterOutcome::WorktreeCut(update) => {
                worktree.set_base(update);
                worktree.set_head(update);
                worktree.phase = WorktreePhase::Working;
            }
            CommitterOutcome::CommittedInWorktree(update) => {
                worktree.set_head(update);
                self.tree_use.uncommitted.clear();
            }
            CommitterOutcome::CaughtUp(merge) => self.take_merge(merge),
            CommitterOutcome::Committed(_) => worktree.phase = WorktreePhase::Landed,
            CommitterOutcome::Rejected { reason, .. } => {
                worktree.leave_queue();
                let conflict = format!("Your work could not land: {reason}");
                self.turn.notes.push(Note::Conflict(conflict.into()));
                self.phase = TaskPhase::Judging;
            }
            CommitterOutcome::WorktreeRemoved { kept_as } => {
                worktree.phase = WorktreePhase::Removed;
                self.kept_as.clone_from(kept_as);
            }
            // A worktree is removed, never reverted.
            CommitterOutcome::Surveyed(_) | CommitterOutcome::Reverted { .. } => {}
        }
    }

    fn take_merge(&mut self, merge: &Merge) {
        let Some(worktree) = &mut self.worktree else {
            return;
        };
        if worktree.tree != merge.worktree.tree {
            // The merged tree's dependencies may be others too.
            worktree.is_set_up = false;
            self.turn.forget_checks();
            self.turn.notes.push(Note::Merged);
        }
        worktree.set_base(&merge.project);
        worktree.set_head(&merge.worktree);
        worktree.phase = if merge.conflicts.is_empty() {
            WorktreePhase::CaughtUp
        } else {
            WorktreePhase::Working
        };
        self.work.clear();
        self.work.add(&merge.changes);
        for conflict in &merge.conflicts {
            self.see(&conflict.file, &conflict.reason);
            self.turn
                .notes
                .push(Note::Conflict(conflict.reason.clone()));
        }
    }
}
