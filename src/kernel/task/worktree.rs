//! A task's own git worktree, as the log records it.

use crate::events::{BranchUpdate, CommitId, TreeId};

/// Where a task's worktree stands. Only a task with `Isolation::Worktree` has one.
#[derive(Clone, Debug, Default)]
pub struct Worktree {
    /// The project's commit that the work lies on, and its tree.
    pub base: CommitId,
    pub base_tree: TreeId,
    pub head: CommitId,
    pub tree: TreeId,
    pub phase: WorktreePhase,
    /// Whether `workflow.setup` has run on its present dependencies.
    pub is_set_up: bool,
}

/// A worktree goes through these in order. Work that is sent back returns to `Working`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum WorktreePhase {
    #[default]
    Uncut,
    Working,
    /// At the head of the merge queue, and merged with all that has landed.
    CaughtUp,
    Landed,
    Removed,
}

impl Worktree {
    pub fn exists(&self) -> bool {
        !matches!(self.phase, WorktreePhase::Uncut | WorktreePhase::Removed)
    }

    /// Until then, it has no base and no head.
    pub(super) fn is_cut(&self) -> bool {
        self.phase != WorktreePhase::Uncut
    }

    pub(super) fn leave_queue(&mut self) {
        if self.phase == WorktreePhase::CaughtUp {
            self.phase = WorktreePhase::Working;
        }
    }

    pub(super) fn set_base(&mut self, base: &BranchUpdate) {
        self.base = base.head.clone();
        self.base_tree = base.tree.clone();
    }

    pub(super) fn set_head(&mut self, update: &BranchUpdate) {
        self.head = update.head.clone();
        self.tree = update.tree.clone();
    }
}
