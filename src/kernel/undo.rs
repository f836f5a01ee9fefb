//! What `clk undo` can take back, and when.

use super::run::State;
use super::task::Task;
use crate::events::{
    ApplierRequest, Change, CommitterOutcome, Effect, Ending, Envelope, Event, TaskId,
};

/// The accepted work that still stands, the latest last.
///
/// It is a fold of its own, since it holds whole files that no live run needs.
#[derive(Default)]
pub struct UndoHistory {
    standing: Vec<Undoable>,
}

/// An accepted task, with the changes that take its work back.
pub struct Undoable {
    pub task: TaskId,
    pub changes: Vec<Change>,
}

impl UndoHistory {
    /// `state` includes the event.
    pub fn apply(&mut self, envelope: &Envelope, state: &State) {
        let event = &envelope.event;
        if let Event::Undone { task, .. } = event {
            self.standing.retain(|accepted| accepted.task != *task);
            return;
        }
        let Some(task) = event.task().and_then(|id| state.tasks.get(id)) else {
            return;
        };
        let has_just_landed = match task.worktree {
            Some(_) => matches!(
                event.committer_outcome(),
                Some(CommitterOutcome::Committed(_))
            ),
            None => matches!(
                event,
                Event::TurnEnded {
                    ending: Some(Ending::Accepted(_)),
                    ..
                }
            ),
        };
        if has_just_landed && task.builds() && !task.work.is_empty() {
            self.standing.push(Undoable {
                task: task.id().clone(),
                changes: task.work.reversed().to_vec(),
            });
        }
    }

    /// What the next undo takes back.
    pub fn last(&self) -> Option<&Undoable> {
        self.standing.last()
    }
}

impl State {
    /// Why no undo can be ordered now: the log cannot say what the files or the branch hold.
    pub fn undo_obstacle(&self) -> Option<String> {
        let task = self.tasks.values().find(|task| is_in_mid_step(task))?;
        Some(format!("{} was cut off in the middle of a step", task.id()))
    }
}

fn is_in_mid_step(task: &Task) -> bool {
    let may_have_changed_files = task.open.as_ref().is_some_and(|open| match &open.effect {
        Effect::Compose | Effect::Call(_) | Effect::Approve(_) => false,
        Effect::Applier(ApplierRequest::Run(command)) => command.trial.is_none(),
        Effect::Applier(request) => !matches!(
            request,
            ApplierRequest::Read { .. } | ApplierRequest::Search { .. }
        ),
        Effect::Committer(_) => true,
    });
    let is_landing = task.ending().is_some_and(Ending::is_accepted);
    let tree_use = &task.tree_use;
    let is_unsettled = tree_use.uncollected.is_some() || tree_use.unapplied.is_some();
    may_have_changed_files || is_landing || is_unsettled
}
