//! One task: its phases, its turns, its changes, and its way through the merge queue.
//!
//! Nothing here knows the run that a task is part of, or what kind of work it does.

mod changes;
pub(super) mod commit_message;
mod dropped_definitions;
mod merge_queue;
mod outcomes;
mod phase;
pub(super) mod reply_plan;
mod request;
pub(super) mod retry;
mod side_work;
mod state;
mod turn;
mod worktree;

pub use changes::ChangeSet;
pub use phase::{Chore, Mishap, TaskPhase};
pub use request::OpenRequest;
pub use state::{Powers, Start, Task};
pub use turn::{CommandRun, Note, Repeat, Turn, with_output};
