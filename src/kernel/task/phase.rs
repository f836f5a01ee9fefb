//! Where a task stands.

use std::collections::VecDeque;

use crate::events::{
    Change, Edits, Ending, Failure, Party, Prompt, ProviderName, Step, Text, Transition,
};

/// What a task does next. A turn goes through these from top to bottom.
///
/// A measurement has no agent, and so begins at `Judging`. A task that is sent back to its agent
/// returns to `Composing`. One that is aborted goes to `Ending` from wherever it is.
#[derive(Clone, Debug)]
pub enum TaskPhase {
    /// It needs a prompt.
    Composing,
    /// It has a prompt, and needs a reply.
    Calling(Box<Prompt>),
    /// It has a reply, and the kernel has yet to plan the steps.
    Replied,
    /// The reply's remaining steps, of which there is at least one.
    Acting(VecDeque<Step>),
    /// A step's file actions have been worked out, and are to be written before `later` steps.
    Writing {
        changes: Vec<Change>,
        later: VecDeque<Step>,
    },
    /// It has asked other agents something.
    AwaitingAnswers,
    /// Its checks run, and its kind of work says whether it is over.
    Judging,
    /// It is over, and stays only until its work has landed or been set aside.
    Ending(Ending),
}

/// Upkeep of a task's files that must be done before its phase can go on.
#[derive(Clone, Debug)]
pub enum Chore {
    Apply(Transition),
    CollectEdits(Edits),
    Commit,
    CutWorktree,
    SetUpWorktree,
}

/// A bad outcome that the kernel has yet to decide on: a retry, the task's end, or the run's.
#[derive(Clone, Debug)]
pub enum Mishap {
    CallFailed {
        provider: ProviderName,
        failure: Failure,
    },
    /// The command that prepares a worktree failed.
    SetupFailed { summary: Text },
    /// An actor kept panicking on the task's request.
    Broke { performer: Party, reason: Text },
}
